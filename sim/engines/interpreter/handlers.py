"""The LLVM text that runs packed ops, eight lanes at a time.

Each handler is a small function that ends by jumping to the next op's. Unlike the arms of one
switch, these compile in linear time, and the CPU predicts each jump apart. The last op of a segment
returns the lanes that take its branch.
"""

from __future__ import annotations

from collections.abc import Callable

from ir.types import i32, u32
from sim.engines.interpreter import memory
from sim.engines.interpreter.catalog import NUMBERS, Handler
from sim.engines.interpreter.layout import CHUNK_LANES, MASK, MAX_LANES, Site, Word, stored_type
from sim.engines.interpreter.operands import Operands
from sim.engines.llvm.alu import emit_alu
from sim.engines.llvm.lanes import Vector
from sim.engines.llvm.text import Module, constant
from sim.lir import opcodes as lir

RUN_OPS = "gen9sim.run_ops"  # i32 (ptr frame, ptr op)
SET_MASK = "gen9sim.set_mask"  # void (ptr frame, i32 channels)


def _alu(v: Operands, handler: Handler) -> None:
    types = handler.arguments
    args = [v.read(field, type).text for field, type in zip("abc", types, strict=False)]
    result = emit_alu(v.body, handler.opcode, handler.type, types, CHUNK_LANES, args)
    v.write(Vector(handler.type, result), handler.masked)
    v.run_next()


def _system_value(v: Operands, handler: Handler) -> None:
    """The running thread's part of table `a`, with a dword for each invocation, plus word `b`."""
    row = v.element(v.slot("a"), u32, v.word("%frame", Word.FIRST_INVOCATION))
    addend = v.emit(f"trunc i64 {v.word(v.slot('b'), 0)} to i32")
    v.write(v.binary("add", v.load(row, u32), v.splat(addend, u32)), handler.masked)
    v.run_next()


def _broadcast(v: Operands, handler: Handler) -> None:
    type = stored_type(handler.type)
    v.write(v.splat(v.scalar(v.slot("a"), type), type))
    v.run_next()


def _shuffle(v: Operands, handler: Handler) -> None:
    """`a` is all of the values, not only this chunk's."""
    type, values = stored_type(handler.type), v.slot("a")
    indices = v.binary("and", v.read("b", u32), MAX_LANES - 1)
    addresses = [v.element(values, type, v.widen(v.lane(indices, i))) for i in range(CHUNK_LANES)]
    v.write(v.gather(addresses, type))
    v.run_next()


def _truth_bits(v: Operands, lanes: int) -> str:
    """The first lanes of truth value `a`, as an i32."""
    truths, bits = v.slot("a"), "0"
    for first in range(0, lanes, CHUNK_LANES):
        chunk = v.test("icmp slt", v.load(v.offset(truths, first * i32.size), i32), 0)
        byte = v.emit(f"zext i8 {v.packed(chunk)} to i32")
        bits = v.emit(f"or i32 {bits}, {v.emit(f'shl i32 {byte}, {first}')}")
    return bits


def _present_truths(v: Operands) -> str:
    """`b` is no offset, but how many of the 32 lanes `a` lacks."""
    present = v.emit(f"lshr i32 -1, {v.field('b')}")
    return v.emit(f"and i32 {_truth_bits(v, MAX_LANES)}, {present}")


def _ballot(v: Operands, handler: Handler) -> None:
    v.write(v.splat(_present_truths(v), u32))
    v.run_next()


def _fence(v: Operands, handler: Handler) -> None:
    v.do("fence seq_cst")
    v.run_next()


def _hook(v: Operands, handler: Handler) -> None:
    """`a` and `b` are as for a ballot, and `window` is the `Site`."""
    site = v.slot("window")
    function = v.word(site, Site.FUNCTION)
    v.branch(v.emit(f"icmp ne i64 {function}, 0"), "armed", "done")
    lanes = v.widen(_present_truths(v))
    v.branch(v.emit(f"icmp ne i64 {lanes}, 0"), "call", "done")
    frame, place = (v.emit(f"ptrtoint ptr {pointer} to i64") for pointer in ("%frame", site))
    callee = v.emit(f"inttoptr i64 {function} to ptr")
    v.do(f"call void {callee}(i64 {frame}, i64 {place}, i64 {lanes})")
    v.do("br label %done")
    v.do("done:")
    v.run_next()


_DEFINITIONS: dict[lir.Opcode | str, Callable[[Operands, Handler], None]] = {
    lir.LOAD: memory.load,
    lir.STORE: memory.store,
    "system_value": _system_value,
    "broadcast": _broadcast,
    lir.SHUFFLE: _shuffle,
    lir.BALLOT: _ballot,
    lir.FENCE: _fence,
    lir.HOOK: _hook,
    "leave": lambda v, _: v.do("ret i32 -1"),
    "choose_of_8": lambda v, _: v.do(f"ret i32 {_truth_bits(v, CHUNK_LANES)}"),
    "choose_of_32": lambda v, _: v.do(f"ret i32 {_truth_bits(v, MAX_LANES)}"),
}


def _define(module: Module, head: str, v: Operands) -> None:
    module.declare("\n".join((f"define {head} nounwind {{", *v.body.lines, "}")))


def _define_set_mask(module: Module) -> None:
    v = Operands(module)
    channels = v.splat("%channels", u32)
    for first in range(0, MAX_LANES, CHUNK_LANES):
        bits = Vector(u32, constant(u32, v.count, tuple(1 << first + i for i in range(v.count))))
        truths = v.test("icmp eq", v.binary("and", channels, bits), bits)
        v.store(v.offset("%frame", MASK + first * u32.size), v.cast("sext", truths, u32))
    v.do("ret void")
    _define(module, f"void @{SET_MASK}(ptr %frame, i32 %channels) alwaysinline", v)


def module_text(hardware_f16: bool) -> str:
    module = Module(hardware_f16)
    names: dict[tuple[str, ...], str] = {}  # handlers with the same text share one function
    table = []
    for handler, number in NUMBERS.items():
        v = Operands(module)
        define = _DEFINITIONS.get(handler.kind)
        (define or (memory.atomic if handler.opcode.is_atomic else _alu))(v, handler)
        text = tuple(v.body.lines)
        if text not in names:
            names[text] = f"@gen9sim.{handler.kind}.{number}"
            _define(module, f"internal i32 {names[text]}(ptr %frame, ptr %op)", v)
        table.append(f"ptr {names[text]}")
    module.declare(
        f"@gen9sim.handlers = internal constant [{len(table)} x ptr] [{', '.join(table)}]"
    )
    v = Operands(module)
    v.run("%op")
    _define(module, f"i32 @{RUN_OPS}(ptr %frame, ptr %op) alwaysinline", v)
    _define_set_mask(module)
    return module.text()
