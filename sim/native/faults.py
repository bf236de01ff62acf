"""Leaving a worker early: for a fault, or at the step limit."""

from __future__ import annotations

from sim.native.frame import Frame
from sim.protocol import Control, Fault


def fail(frame: Frame, fault: Fault, origin: int | str) -> None:
    frame.code.do(f"store i64 {int(fault)}, ptr %fault.kind")
    frame.code.do(f"store i64 {origin}, ptr %fault.origin")
    frame.code.jump("fault")


def check_steps(frame: Frame, origin: int | str) -> None:
    code, word = frame.code, frame.word("%control", Control.STEP_LIMIT)
    steps, limit = code.emit("load i64, ptr %steps"), code.emit(f"load volatile i64, ptr {word}")
    within, over = code.new_label(), code.new_label()
    code.branch(code.emit(f"icmp sle i64 {steps}, {limit}"), within, over, likely=True)
    code.start(over)
    fail(frame, Fault.STEP_LIMIT, origin)
    code.start(within)
