"""An `assert`'s hook in native code: the lowest lane that fails leaves its values in the report."""

from __future__ import annotations

from collections.abc import Sequence

from sim.engines.abi import Fault, Report
from sim.engines.llvm.text import element_type
from sim.engines.native.frame import Frame
from sim.engines.native.vectors import Vec


def emit_assert(frame: Frame, origin: int, failing: Vec, values: Sequence[Vec]) -> None:
    code = frame.code
    failed, rest = code.new_label(), code.new_label()
    code.branch(code.emit(f"xor i1 {code.any(failing)}, true"), rest, failed, likely=True)
    code.start(failed)
    lane = code.call("i32", "llvm.cttz.i32", f"i32 {code.bits(failing)}", "i1 true")
    index = code.emit(f"add i32 {frame.local_index().text}, {lane}")
    code.do(f"store i32 {index}, ptr {frame.report(Report.FAULT_INVOCATION)}")
    for position, value in enumerate(values):
        word = frame.word("%report", Report.FAULT_VALUES + position)
        bits, type = code.lane(value, lane), element_type(value.type)
        if value.type is None:
            bits, type = code.emit(f"zext i1 {bits} to i32"), "i32"
        code.do(f"store {type} {bits}, ptr {word}")  # the low bytes of a word that is zero
    code.do(f"store i64 {int(Fault.ASSERTION)}, ptr %fault.kind")
    code.do(f"store i64 {origin}, ptr %fault.origin")
    code.jump("fault")
    code.start(rest)
