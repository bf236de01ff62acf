"""One workgroup: loops over its barrier phases, and over its threads in each."""

from __future__ import annotations

from sim.engines.abi import Fault
from sim.engines.native.faults import fail
from sim.engines.native.frame import Frame, aligned


def emit_phases(frame: Frame) -> None:
    """In each phase, every thread runs until it ends or reaches a barrier."""
    code, has_barriers = frame.code, bool(frame.plan.barriers)
    code.start("group.start")
    code.clear("%scratch", frame.kernel.shared_bytes)
    code.jump("phase")
    code.start("phase")
    if has_barriers:
        code.do("%first_phase = phi i1 [true, %group.start], [false, %phase.met]")
        code.do("store i64 0, ptr %arrived")
    code.jump("thread.begin")

    code.start("thread.begin")
    code.do("%thread = phi i32 [0, %phase], [%thread.after, %thread.ended]")
    index = code.emit("zext i32 %thread to i64")
    offset = code.emit(f"mul i64 {index}, {frame.context_bytes if has_barriers else 0}")
    contexts = code.at("%scratch", aligned(frame.kernel.shared_bytes))
    code.do(f"%context = getelementptr i8, ptr {contexts}, i64 {offset}")
    code.jump("thread.start")

    code.start("thread.waits")
    arrived = code.emit(f"add i64 {code.emit('load i64, ptr %arrived')}, 1")
    code.do(f"store i64 {arrived}, ptr %arrived")
    code.jump("thread.ended")
    code.start("thread.ended")
    code.do("%thread.after = add nuw i32 %thread, 1")
    more = code.emit(f"icmp ult i32 %thread.after, {frame.threads}")
    code.branch(more, "thread.begin", "phase.done" if has_barriers else "group.done")
    if not has_barriers:
        return

    code.start("phase.done")
    arrived = code.emit("load i64, ptr %arrived")
    cases = f"i64 0, label %group.done i64 {frame.threads}, label %phase.met"
    code.do(f"switch i64 {arrived}, label %phase.stuck [{cases}]")
    code.start("phase.met")
    code.jump("phase")
    code.start("phase.stuck")
    fail(frame, Fault.BARRIER, code.emit("load i64, ptr %barrier"))
