"""Narrows a factor of a 32-bit product to a word, where its range allows.

The multiplier takes 32 by 16 bits, so a product of two dwords takes twice as long, and on Broxton
needs a special layout. Later passes read the word in its place, so that it costs no instruction.
"""

from __future__ import annotations

from functools import partial

import ir
from ir.analysis.bounds import Bounds
from ir.analysis.values import Values, is_bare
from ir.opcodes import CONVERT, MUL
from ir.operands import typed
from ir.passes.editor import Editor


def _is_dword_product(step: ir.Instruction) -> bool:
    return (
        step.opcode is MUL
        and all(type(source) is ir.VReg for source in step.sources)
        and typed(step.results)[0].type in (ir.u32, ir.i32)
        and is_bare(step)
    )


def _narrow_factor(e: Editor, step: ir.Instruction) -> bool:
    values = Values(e.program)
    if not (_is_dword_product(step) and values.is_value(step.results[0])):
        return False
    a, b = typed(step.sources)
    for made in filter(None, map(values.definition, (a, b))):
        if made.opcode is CONVERT and typed(made.sources)[0].type.size < ir.u32.size:
            return False  # it was widened, and is read narrow anyway
    for wide, narrow in ((a, b), (b, a)):
        low, high = Bounds(e.program).range(narrow, e.block).ends(ir.i32)
        word = ir.u16 if low >= 0 else ir.i16
        if word.lowest <= low and high <= word.highest:
            widened = e.value("convert", narrow.type, e.value("convert", word, narrow))
            e.emit("mul", step.results, wide, widened)
            return True
    return False


def _narrow(program: ir.Program) -> ir.Program:
    if not any(map(_is_dword_product, program.instructions())):
        return program
    editor = Editor(program)
    return editor.rewrite(partial(_narrow_factor, editor))


narrow_products = ir.Pass("narrow-products", _narrow, needs=ir.Property.CALLS)
