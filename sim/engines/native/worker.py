"""The LLVM function that a worker calls to run a chunk of workgroups."""

from __future__ import annotations

from typing import NamedTuple

from sim.engines.abi import Control, Report
from sim.engines.native.faults import check_steps
from sim.engines.native.frame import ALIGNMENT, Frame
from sim.engines.native.phases import emit_phases
from sim.engines.native.plan import Plan
from sim.engines.native.runtime import Seat
from sim.engines.native.thread import ThreadEmitter

ENTRY = "work"
# It runs %count workgroups, x fastest, from the one at (%x, %y, %z). %report is a `Seat`.
_PARAMETERS = (
    "ptr %control, ptr noalias %report, ptr noalias %scratch, i64 %x, i64 %y, i64 %z, i64 %count"
)
_COUNTERS = ("steps", "arrived", "barrier", "last_end", "fault.kind", "fault.origin")


class Source(NamedTuple):
    text: str
    scratch_bytes: int


def emit_worker(plan: Plan, contended: frozenset[int]) -> Source:
    """`contended` are the buffers on which atomics must be the host's."""
    frame = Frame(plan, contended)
    thread = ThreadEmitter(frame)
    frame.prologue += [f"%{name} = alloca i64\nstore i64 0, ptr %{name}" for name in _COUNTERS]
    thread.emit()
    emit_phases(frame)
    _emit_groups(frame)
    function = [
        f"define void @{ENTRY}({_PARAMETERS}) nounwind {{",
        "entry:",
        *frame.prologue,
        "br label %row",
        *frame.code.lines,
        "}",
    ]
    text = "\n".join([frame.module.text(), *frame.routines.definitions.values(), *function])
    return Source(text, frame.scratch_bytes)


def _emit_groups(frame: Frame) -> None:
    """Along a row only x changes, which keeps that loop short."""
    code = frame.code
    columns, rows = (frame.control(Control.GROUPS + axis) for axis in range(2))
    code.start("row")
    code.do("%row.x = phi i64 [%x, %entry], [0, %row.next]")
    code.do("%row.y = phi i64 [%y, %entry], [%row.next_y, %row.next]")
    code.do("%row.z = phi i64 [%z, %entry], [%row.next_z, %row.next]")
    code.do("%row.count = phi i64 [%count, %entry], [%row.rest, %row.next]")
    code.do("%group.1 = trunc i64 %row.y to i32\n%group.2 = trunc i64 %row.z to i32")
    past = code.emit("add i64 %row.x, %row.count")
    end = code.call("i64", "llvm.smin.i64", f"i64 {past}", f"i64 {columns}")
    code.do(f"%row.rest = sub i64 {past}, {end}")
    code.do(f"%row.start = trunc i64 %row.x to i32\n%row.end = trunc i64 {end} to i32")
    code.jump("group")

    code.start("group")
    code.do("%group.0 = phi i32 [%row.start, %row], [%group.after, %group.next]")
    code.do("store i64 0, ptr %steps")
    code.jump("group.start")

    code.start("group.done")
    check_steps(frame, code.emit("load i64, ptr %last_end"))
    word = frame.word("%report", Seat.STEPS_LEFT)
    left, steps = code.emit(f"load volatile i64, ptr {word}"), code.emit("load i64, ptr %steps")
    # Clearing memory is no step, but takes time in which Ctrl-C must be heard.
    cleared = frame.kernel.shared_bytes + frame.threads * frame.zeroed_bytes
    steps = code.emit(f"add i64 {steps}, {cleared // ALIGNMENT}")
    code.do(f"store volatile i64 {code.emit(f'sub i64 {left}, {steps}')}, ptr {word}")
    code.jump("group.next")
    code.start("group.next")
    code.do("%group.after = add nuw i32 %group.0, 1")
    code.branch(code.emit("icmp ne i32 %group.after, %row.end"), "group", "row.next")

    code.start("row.next")
    below = code.emit("add i64 %row.y, 1")
    wraps = code.emit(f"icmp eq i64 {below}, {rows}")
    code.do(f"%row.next_y = select i1 {wraps}, i64 0, i64 {below}")
    code.do(f"%row.next_z = add i64 %row.z, {code.emit(f'zext i1 {wraps} to i64')}")
    code.branch(code.emit("icmp ne i64 %row.rest, 0"), "row", "finish")
    code.start("finish")
    code.do("ret void")
    _emit_exits(frame, columns, rows)


def _emit_exits(frame: Frame, columns: str, rows: str) -> None:
    code = frame.code
    code.start("fault")
    for slot, word in (("%fault.kind", Report.FAULT), ("%fault.origin", Report.FAULT_ORIGIN)):
        code.do(f"store i64 {code.emit(f'load i64, ptr {slot}')}, ptr {frame.report(word)}")
    code.jump("stopped")
    code.start("stopped")
    number = "%row.z"
    # Frozen, or LLVM would keep the number up to date in the loop.
    column = code.emit(f"zext i32 {code.emit('freeze i32 %group.0')} to i64")
    for count, position in ((rows, "%row.y"), (columns, column)):
        number = code.emit(f"add i64 {code.emit(f'mul i64 {number}, {count}')}, {position}")
    code.do(f"store i64 {number}, ptr {frame.report(Report.FAULT_GROUP)}")
    code.do("ret void")
    code.start("never")
    code.do("unreachable")
