"""Reads a table of a few small integers from the bit fields of an immediate, with no message."""

from __future__ import annotations

import ir
from gen9.compiler.operands import Register
from ir.analysis.bounds import Indices
from ir.declarations import Uniform
from ir.operands import Operand, Typed, typed
from ir.passes.constant_folding import read_table
from ir.passes.editor import Editor


def emit_field(e: Editor, table: Uniform, offset: Operand, type: ir.Type) -> Typed | None:
    """Emits the dword at an offset, if one index that cannot stray chooses among 32 bits."""
    indices = Indices(e.program)
    base, steps = indices.chain(offset)
    if type.size != ir.i32.size or len(steps) != 1 or not isinstance(base, ir.Imm):
        return None
    index, _, stride = typed(steps[0].sources[1:4])
    if not (isinstance(index, Register) and isinstance(stride, ir.Imm) and stride.bits):
        return None
    tests, reach = indices.chain_tests(offset)
    starts = range(base.bits, reach.greatest + 1, stride.bits)
    is_inside = not tests[0].are_needed and reach.greatest + type.size <= table.size
    if not (is_inside and 0 < len(starts) <= type.bits):
        return None
    numbers = [int(read_table(table, start, ir.i32).value) for start in starts]
    is_signed = min(numbers) < 0
    bits = max(max(*numbers, ~min(numbers)).bit_length() + is_signed, 1)
    if bits * len(numbers) > type.bits:
        return None
    # The first field is the highest, so that one shift drops those before it and one the rest.
    below = type.bits - bits
    packed = sum(number % 2**bits << below - at * bits for at, number in enumerate(numbers))
    top = e.op("shl", ir.Imm.of(packed), e.op("mul", e.convert(index, ir.u32), bits))
    field = e.op("asr", e.view(top, ir.i32), below) if is_signed else e.op("shr", top, below)
    return e.view(field, type)
