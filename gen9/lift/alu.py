"""Each ALU opcode in terms of the IR."""

from __future__ import annotations

from collections.abc import Callable

import ir
from gen9.lift import bits
from gen9.lift.emitter import NotModelledError
from gen9.lift.operation import Operation, has_modifiers
from ir.operands import SCALAR

_MATH = {
    "inv": ("rcp", 1),
    "log": ("log2", 1),
    "exp": ("exp2", 1),
    "sqt": ("sqrt", 1),
    "rsqt": ("rsqrt", 1),
    "sin": ("sin", 1),
    "cos": ("cos", 1),
    "fdiv": ("div", 2),
    "pow": ("pow", 2),
}
_MACROS = {"invm": ("div", 2), "rsqtm": ("sqrt", 1)}


def _same_as(opcode: str, count: int) -> Callable[[Operation], None]:
    return lambda op: op.finish(opcode, *op.sources(count))


def _logic(opcode: str, count: int) -> Callable[[Operation], None]:
    return lambda op: op.finish(opcode, *op.integer_sources(count))


def _mov(op: Operation) -> None:
    (source,) = op.raw_sources(1)
    if op.destination.is_null and not (op.condition or op.writes_accumulator):
        return  # it only waits for its source, and a flag that it named would stay in memory
    if source.type is op.type and not (has_modifiers(source) or op.instruction.saturate):
        op.finish("mov", source)
    else:
        op.deliver(op.modes.flushed(source))


def _sel(op: Operation) -> None:
    """Its predicate chooses a source, and its condition writes no flag."""
    if op.condition is None:
        choose, op.predicate = op.e.chosen_lanes(), None
        op.finish("select", *op.raw_sources(2), choose=choose)
        return
    condition, (a, b) = op.take_condition(), op.sources(2)
    if condition in ("lt", "le", "ge", "gt"):
        op.finish("min" if condition[0] == "l" else "max", a, b)
    else:
        op.finish("select", a, b, choose=op.e.compare(condition, a, b))


def _csel(op: Operation) -> None:
    a, b, tested = op.raw_sources(3)
    choose = op.e.compare(op.take_condition(), op.modes.flushed(tested), 0)
    op.finish("select", a, b, choose=choose)


def _cmp(op: Operation) -> None:
    modifier = ir.ConditionalModifier(op.take_condition(), op.instruction.flag)
    if op.writes_accumulator:
        raise NotModelledError("a comparison that writes the accumulator")
    op.e.emit("cmp", op.target, *op.sources(2), predicate=op.predicate, modifier=modifier)


def _mad(op: Operation) -> None:
    addend, a, b = op.sources(3)
    op.finish("fma", a, b, addend)


def _mac(op: Operation) -> None:
    a, b = op.sources(2)
    if a.type.is_float:
        op.finish("fma", a, b, op.operands.accumulator(op.type))
    else:
        op.finish("add", op.e.value("mul", ir.i64, a, b), op.operands.wide_accumulator)


def _lrp(op: Operation) -> None:
    weight, a, b = op.sources(3)
    e, type = op.e, weight.type
    op.finish("fma", weight, a, e.value("mul", type, e.value("sub", type, 1, weight), b))


def _math(op: Operation) -> None:
    function = op.instruction.function
    if function in _MATH:
        opcode, count = _MATH[function]
        op.finish(opcode, *op.sources(count))
    elif function in _MACROS and op.condition == "eo":
        # The exact result, with the early-out flag set so that the code skips its madm chain.
        (opcode, count), op.condition = _MACROS[function], None
        if op.modes.is_surely_directed:
            raise NotModelledError(f"math.{function} with directed rounding")
        op.finish(opcode, *op.sources(count))
        op.e.emit("flag_mov", op.instruction.flag, ir.FlagImm(True), predicate=op.predicate)
    elif function in ("iqot", "irem", "idiv"):
        _divide(op, function)
    else:
        raise NotModelledError(
            f"math.{function}" + " with no early-out flag" * (function in _MACROS)
        )


def _divide(op: Operation, function: str) -> None:
    e, sources = op.e, op.integer_sources(2)
    type = ir.i32 if sources[0].type.is_signed else ir.u32
    a, b = (e.converted(source, type) for source in sources)
    remainder = e.value("remainder", type, a, b) if function == "idiv" else None
    op.deliver(e.value("remainder" if function == "irem" else "quotient", type, a, b))
    if remainder:
        e.emit("convert", op.next_registers(), remainder, predicate=op.predicate)


def _smov(op: Operation) -> None:
    """A move of the lanes whose bits are set in the second source."""
    e, (source, lanes) = op.e, op.raw_sources(2)
    target, first, count = op.target, e.channel_offset, e.exec_size
    if not isinstance(lanes, ir.Imm) or isinstance(target, ir.Null) or op.predicate:
        raise NotModelledError("this form of smov")
    if lanes.bits >> count:
        raise NotModelledError("an smov of lanes beyond its execution size")
    values = e.value("convert", op.type, source)
    for lane, offset in enumerate(target.byte_offsets(count)):
        if lanes.bits >> lane & 1:
            e.use_lanes(1, first + lane, e.no_mask)
            value = values.view(offset=lane * op.type.size, region=SCALAR)
            e.emit("mov", target.view(offset=offset), value)


ALU: dict[str, Callable[[Operation], None]] = {
    "mov": _mov,
    "smov": _smov,
    "sel": _sel,
    "csel": _csel,
    "cmp": _cmp,
    "add": _same_as("add", 2),
    "mul": _same_as("mul", 2),
    "mad": _mad,
    "mac": _mac,
    "lrp": _lrp,
    "math": _math,
    "frc": _same_as("fract", 1),
    "rndd": _same_as("floor", 1),
    "rndu": _same_as("ceil", 1),
    "rndz": _same_as("trunc", 1),
    "rnde": _same_as("round_even", 1),
    "not": _logic("not", 1),
    **{name: _logic(name, 2) for name in ("and", "or", "xor")},
    **bits.INTEGER,
}
