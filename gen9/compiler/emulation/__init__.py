"""Rewrites the lane-by-lane operations that the EU lacks into those it has, with the same results.

It takes and leaves simple form, but for `mul` of two dwords into a 64-bit result. No expansion
branches, so each works under any mask and at any execution size.
"""

from __future__ import annotations

from functools import partial

import attrs

from gen9.compiler import unsupported
from gen9.compiler.emulation.expansions import SHIFTS, compares_bytes, expansion_of
from gen9.compiler.emulation.floats import directed_fraction
from ir.analysis.lanes import is_plain
from ir.analysis.values import Values, is_bare
from ir.build.term import Term
from ir.instruction import Instruction
from ir.opcodes import ADD, CMP, CONVERT, FRACT, MOV, MUL, SHL, SUB
from ir.operands import Arf, Grf, Imm, Indirect, Null, RegisterOperand, Typed, VReg, typed
from ir.passes.base import Pass
from ir.passes.editor import Editor
from ir.program import Program, Property
from ir.types import Type, i16, i32, i64, u32, u64

_LONGEST_SCALING = 8  # bits; a longer shift more likely packs, which regions can do
_REGISTERS = (VReg, Grf, Arf, Indirect)
_VALUES = (*_REGISTERS, Imm)


def _is_simple(instruction: Instruction) -> bool:
    opcode, result = instruction.opcode, instruction.results[0]
    sources = [source for source in instruction.sources if isinstance(source, _VALUES)]
    types = [source.type for source in sources]
    if opcode is not MOV and any(
        isinstance(source, RegisterOperand) and (source.negate or source.absolute)
        for source in sources
    ):
        return False
    if opcode is CMP:
        return isinstance(result, Null) and types[0] is types[1]
    if instruction.modifier or not isinstance(result, _REGISTERS):
        return False
    if instruction.saturate and not (
        opcode in (ADD, SUB, CONVERT) and result.type.is_integer and types[0].is_integer
    ):
        return False
    alike = types[:1] if opcode in SHIFTS else types
    return opcode is CONVERT or all(type is result.type for type in alike)


def _begin(editor: Editor, instruction: Instruction) -> list[Term]:
    """An instruction's sources as terms, with the editor set to compute from them."""
    if not _is_simple(instruction):
        raise unsupported(
            instruction.location,
            f"{instruction.opcode.name} cannot be emulated with modifiers, mixed types or "
            "a discarded result; run simplify_instructions first",
        )
    # Temporaries that are no lane variables are written whole, so that they are live no earlier.
    editor.no_mask = not is_plain(instruction, editor.width)
    return [Term(editor, source) for source in instruction.sources if isinstance(source, _VALUES)]


def _deliver(editor: Editor, instruction: Instruction, value: Term) -> None:
    """Writes an expansion's value to the instruction's result."""
    (result,), computed = instruction.results, value.operand
    assert isinstance(result, _REGISTERS)
    is_last_written = isinstance(computed, VReg) and (
        len(editor.program.registers) <= computed.index == len(editor.registers) - 1
    )
    if is_last_written and editor.no_mask == instruction.no_mask and not instruction.predicate:
        type = editor.registers.pop().type
        editor.code[-1] = attrs.evolve(editor.code[-1], results=(result.view(type),))
    else:
        editor.use_lanes_of(instruction)
        editor.emit("mov", result, value.view(result.type).operand, predicate=instruction.predicate)


def _multiply_dwords(editor: Editor, instruction: Instruction) -> bool:
    """Emits a 64-bit product of two numbers that were dwords as one `mul`, as an address needs."""
    result, (a, b) = typed(instruction.results)[0], typed(instruction.sources)
    if result.type not in (u64, i64) or not is_bare(instruction):
        return False
    if instruction.opcode is SHL:
        if not (isinstance(b, Imm) and b.bits < _LONGEST_SCALING):
            return False
        b = Imm(1 << b.bits, u64)
    values = Values(editor.program)

    def dword(factor: Typed, type: Type) -> Typed | None:
        if isinstance(factor, Imm):
            number = i64.from_bits(factor.bits)
            return Imm.of(number, type) if type.lowest <= number <= type.highest else None
        made = values.definition(factor)
        if not (made and made.opcode is CONVERT and is_bare(made)):
            return None
        (source,) = typed(made.sources)
        is_whole = source.type is type and typed(made.results)[0].type.is_integer
        return source if is_whole and values.is_stable(source) else None

    if isinstance(result, VReg) and isinstance(a, VReg) and values.is_value(result):
        for type, wide in ((u32, u64), (i32, i64)):
            if (x := dword(a, type)) and (y := dword(b, type)):
                editor.emit("mul", result.view(wide), x, y)
                return True
    return False


def _expand(editor: Editor, instruction: Instruction) -> bool:
    if instruction.opcode in (MUL, SHL) and _multiply_dwords(editor, instruction):
        return True
    expansion = expansion_of(instruction)
    if instruction.opcode is FRACT and not expansion and editor.float_mode.rounds_to_zero:
        expansion = directed_fraction
    if expansion:
        _deliver(editor, instruction, expansion(*_begin(editor, instruction)))
        return True
    if compares_bytes(instruction):
        words = [source.convert(i16).operand for source in _begin(editor, instruction)]
        editor.code.append(attrs.evolve(instruction, results=(Null(i16),), sources=words))
        return True
    return False


def _widens(instruction: Instruction) -> bool:
    if instruction.opcode is not MUL:
        return False
    result, source = instruction.results[0], instruction.sources[0]
    return (
        isinstance(result, _VALUES) and isinstance(source, _VALUES) and result.type != source.type
    )


def _emulate(program: Program) -> Program:
    editor = Editor(program)
    blocks = editor.rewrite_blocks(partial(_expand, editor))
    mixes = any(_widens(instruction) for block in blocks for instruction in block.instructions)
    properties = program.properties | Property.TYPES if mixes else program.properties
    return editor.finish(blocks, properties=properties)


emulate_arithmetic = Pass("emulate-arithmetic", _emulate, needs=Property.CALLS)
