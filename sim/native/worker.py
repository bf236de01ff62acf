"""The LLVM function that a worker runs: claims workgroups and runs each."""

from __future__ import annotations

from typing import NamedTuple

from sim.native.faults import check_steps
from sim.native.frame import Frame
from sim.native.phases import emit_phases
from sim.native.plan import Plan
from sim.native.thread import ThreadEmitter
from sim.protocol import Control, Report

ENTRY = "work"
_PARAMETERS = "ptr %control, ptr noalias %report, ptr noalias %scratch"
_COUNTERS = ("steps", "total", "arrived", "barrier", "last_end", "fault.kind", "fault.origin")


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
        "br label %claim",
        *frame.code.lines,
        "}",
    ]
    text = "\n".join([frame.module.text(), *frame.helpers.definitions.values(), *function])
    return Source(text, frame.scratch_bytes)


def _emit_groups(frame: Frame) -> None:
    code, chunk = frame.code, frame.control(Control.CHUNK)
    end = frame.control(Control.END_GROUP)
    code.start("claim")
    counter = frame.word("%control", Control.NEXT_GROUP)
    code.do(f"%claimed = atomicrmw add ptr {counter}, i64 {chunk} monotonic")
    code.branch(code.emit(f"icmp slt i64 %claimed, {end}"), "chunk", "finish")

    code.start("chunk")
    past = code.emit(f"add i64 %claimed, {chunk}")
    past = code.call("i64", "llvm.smin.i64", f"i64 {past}", f"i64 {end}")
    rest = "%claimed"
    for axis in range(3):
        count = frame.control(Control.GROUPS + axis)
        code.do(f"%start.{axis} = trunc i64 {code.emit(f'urem i64 {rest}, {count}')} to i32")
        rest = code.emit(f"udiv i64 {rest}, {count}")
    code.jump("group")

    code.start("group")
    code.do("%number = phi i64 [%claimed, %chunk], [%number.next, %group.next]")
    for axis in range(3):
        code.do(f"%group.{axis} = phi i32 [%start.{axis}, %chunk], [%next.{axis}, %group.next]")
    code.do("store i64 0, ptr %steps")
    code.jump("group.start")

    code.start("group.done")
    check_steps(frame, code.emit("load i64, ptr %last_end"))
    total, steps = code.emit("load i64, ptr %total"), code.emit("load i64, ptr %steps")
    code.do(f"store i64 {code.emit(f'add i64 {total}, {steps}')}, ptr %total")
    code.jump("group.next")
    code.start("group.next")
    carry = "1"
    for axis in range(3):
        stepped = code.emit(f"add i32 %group.{axis}, {carry}")
        wraps = code.emit(f"icmp eq i32 {stepped}, {frame.group_count(axis)}")
        code.do(f"%next.{axis} = select i1 {wraps}, i32 0, i32 {stepped}")
        carry = code.emit(f"zext i1 {wraps} to i32")
    code.do("%number.next = add i64 %number, 1")
    code.branch(code.emit(f"icmp slt i64 %number.next, {past}"), "group", "claim")

    code.start("fault")
    for slot, word in (("%fault.kind", Report.FAULT), ("%fault.origin", Report.FAULT_ORIGIN)):
        code.do(f"store i64 {code.emit(f'load i64, ptr {slot}')}, ptr {frame.report(word)}")
    code.do(f"store i64 %number, ptr {frame.report(Report.FAULT_GROUP)}")
    code.do("ret void")
    code.start("finish")
    code.do(
        f"store i64 {code.emit('load i64, ptr %total')}, ptr {frame.report(Report.INSTRUCTIONS)}"
    )
    code.do("ret void")
    code.start("never")
    code.do("unreachable")
