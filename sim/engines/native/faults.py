"""Leaving a worker early: for a fault, at the step limit, or because the run is stopped."""

from __future__ import annotations

from sim.engines.abi import Fault
from sim.engines.native.frame import Frame
from sim.engines.native.runtime import PAUSE_CONVENTION, Seat


def fail(frame: Frame, fault: Fault, origin: int | str) -> None:
    frame.code.do(f"store i64 {int(fault)}, ptr %fault.kind")
    frame.code.do(f"store i64 {origin}, ptr %fault.origin")
    frame.code.jump("fault")


def check_steps(frame: Frame, origin: int | str) -> None:
    """Now and then, and at the step limit, asks the runtime whether to go on."""
    code, word = frame.code, frame.word("%report", Seat.STEPS_LEFT)
    steps, left = code.emit("load i64, ptr %steps"), code.emit(f"load volatile i64, ptr {word}")
    within, over = code.new_label(), code.new_label()
    code.branch(code.emit(f"icmp sle i64 {steps}, {left}"), within, over, likely=True)
    code.start(over)
    pause = code.emit(f"load ptr, ptr {frame.word('%report', Seat.PAUSE)}")
    call = f"call {PAUSE_CONVENTION} i1 {pause}(ptr %report, i64 {steps}, i64 {origin})"
    code.branch(code.emit(call), within, "stopped")
    code.start(within)
