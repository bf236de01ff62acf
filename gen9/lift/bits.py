"""Integer opcodes that the IR has in another form: shifts, bit fields, carries and high halves."""

from __future__ import annotations

from collections.abc import Callable

import ir
from gen9.lift.emitter import Number
from gen9.lift.operation import Operation, has_modifiers
from ir.types import i32, i64, u32


def _dwords(op: Operation, count: int) -> list[Number]:
    return [op.e.converted(source, u32) for source in op.integer_sources(count)]


def _shift(op: Operation) -> None:
    e, opcode, (value, count) = op.e, op.instruction.opcode, op.integer_sources(2)
    if opcode == "asr" and not value.type.is_signed:
        opcode = "shr"
    if has_modifiers(value):
        value = e.converted(value, value.type if value.type.size >= 4 else i32)
    if has_modifiers(count):
        count = e.converted(count, u32)
    is_wide = 8 in (value.type.size, op.type.size)
    if op.instruction.saturate or op.writes_accumulator or op.target.type is not op.type:
        count = e.value("and", u32, count, 63 if is_wide else 31)
        op.deliver(e.value(opcode, ir.u64 if value.type is ir.u64 else i64, value, count))
    elif op.type.is_float or value.type.size > max(op.type.size, 4):
        op.deliver(e.value(opcode, value.type if value.type.size >= 4 else i32, value, count))
    else:
        op.finish(opcode, value, count)


def _average(op: Operation) -> None:
    total = op.e.value("add", i64, op.e.value("add", i64, *op.integer_sources(2)), 1)
    op.deliver(op.e.value("asr", i64, total, 1))


def _mach(op: Operation) -> None:
    """Adds the rest of a product to what `mul` left in the accumulator; gives the high half."""
    e, accumulator = op.e, op.operands.wide_accumulator
    a, b = (e.converted(source, i64) for source in op.integer_sources(2))
    rest = e.value("mul", i64, a, e.value("and", i64, b, ~0xFFFF))
    product = e.value("add", i64, rest, accumulator)
    _keep(op, product)
    op.deliver(e.value("asr" if op.type.is_signed else "shr", i64, product, 32))


def _with_carry(op: Operation) -> None:
    e, (a, b) = op.e, _dwords(op, 2)
    exact = e.value("add" if op.instruction.opcode == "addc" else "sub", i64, a, b)
    _keep(op, e.value("and", i64, e.value("shr", i64, exact, 32), 1), always=True)
    op.deliver(exact)


def _keep(op: Operation, value: Number, always: bool = False) -> None:
    """Leaves something other than the result in the accumulator."""
    if always or op.writes_accumulator:
        op.e.emit("mov", op.operands.wide_accumulator, value, predicate=op.predicate)
    op.writes_accumulator = False


def _counted(opcode: str) -> Callable[[Operation], None]:
    def lift(op: Operation) -> None:
        (source,) = op.integer_sources(1)
        unsigned = op.e.converted(op.e.converted(source, source.type.unsigned), u32)
        op.deliver(op.e.value(opcode, u32, unsigned))

    return lift


def _first_bit(op: Operation) -> None:
    """From the low or the high end; all ones if there is none. A sign counts as no bit."""
    e, (source,) = op.e, op.integer_sources(1)
    from_top, value = op.instruction.opcode == "fbh", e.converted(source, u32)
    if from_top and source.type.is_signed:
        value = e.value("xor", u32, value, e.value("asr", u32, value, 31))
    position = e.value("leading_zeros" if from_top else "trailing_zeros", u32, value)
    op.deliver(e.value("select", u32, e.compare("eq", value, 0), -1, position))


def _field_mask(op: Operation) -> None:
    e, (width, start) = op.e, _dwords(op, 2)
    op.deliver(e.value("shl", u32, e.value("sub", u32, e.value("shl", u32, 1, width), 1), start))


def _insert_field(op: Operation) -> None:
    e, (mask, field, base) = op.e, _dwords(op, 3)
    placed = e.value("shl", u32, field, e.value("trailing_zeros", u32, mask))
    changed = e.value("and", u32, e.value("xor", u32, placed, base), mask)
    op.deliver(e.value("xor", u32, base, changed))


def _extract_field(op: Operation) -> None:
    e, (width, start, value) = op.e, _dwords(op, 3)
    right, width = "asr" if op.type.is_signed else "shr", e.value("and", u32, width, 31)
    spare = e.value("sub", u32, 32, width)
    field = e.value(
        right, u32, e.value("shl", u32, e.value(right, u32, value, start), spare), spare
    )
    op.deliver(e.value("select", u32, e.compare("eq", width, 0), 0, field))


INTEGER: dict[str, Callable[[Operation], None]] = {
    **dict.fromkeys(("shl", "shr", "asr"), _shift),
    **dict.fromkeys(("addc", "subb"), _with_carry),
    **dict.fromkeys(("fbh", "fbl"), _first_bit),
    "avg": _average,
    "mach": _mach,
    "lzd": _counted("leading_zeros"),
    "cbit": _counted("count_ones"),
    "bfrev": _counted("reverse_bits"),
    "bfi1": _field_mask,
    "bfi2": _insert_field,
    "bfe": _extract_field,
}
