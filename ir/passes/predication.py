"""Predication: an operation whose result a `select` may put in a variable writes it directly."""

from __future__ import annotations

from collections import Counter

import attrs

from ir import opcodes
from ir.analysis.lanes import is_plain, storage_key
from ir.blocks import Block
from ir.instruction import Instruction, Predicate
from ir.operands import PACKED, Imm, VFlag, VReg
from ir.passes.base import Pass
from ir.passes.rewrite import with_blocks, with_code
from ir.program import Program, Property

# Each stays one instruction, whatever its operands.
_SIMPLE = frozenset(opcodes.OPCODES[n] for n in ("add", "sub", "and", "or", "xor", "shl", "shr"))
_SIMPLE_ON_FLOATS = frozenset({opcodes.MUL, opcodes.FMA})


def _is_whole(operand: object) -> bool:
    return (
        type(operand) is VReg
        and operand.type.size == 4
        and not (operand.offset or operand.negate or operand.absolute)
        and operand.region == PACKED
    )


def _find_update(step: Instruction, width: int) -> tuple[VReg, Predicate] | None:
    """The new value and the lanes of a `select` that leaves its result as it is in the others."""
    if step.opcode is not opcodes.SELECT or step.saturate or step.predicate or step.modifier:
        return None
    (variable,), (flag, yes, no) = step.results, step.sources
    new = yes if no == variable else no if yes == variable else None
    if type(flag) is VFlag and _is_whole(variable) and _is_whole(new) and is_plain(step, width):
        assert isinstance(new, VReg)
        return new, Predicate(flag, invert=new is no)
    return None


def _is_simple(step: Instruction, width: int) -> bool:
    result = step.results[0]
    if not (isinstance(result, VReg) and _is_whole(result)) or step.predicate or step.modifier:
        return False
    return (
        (step.opcode in _SIMPLE or (step.opcode in _SIMPLE_ON_FLOATS and result.type.is_float))
        and is_plain(step, width)
        and all(type(source) in (VReg, Imm) for source in step.sources)
    )


def _predicate_block(block: Block, reads: Counter[int], width: int) -> Block:
    code: list[Instruction | None] = list(block.instructions)
    written: dict[int, int] = {}  # the last place at which each register is
    for at, step in enumerate(block.instructions):
        update = _find_update(step, width)
        if update and reads[update[0].index] == 1 and update[0].index in written:
            made = written[update[0].index]
            maker, variable = code[made], step.results[0]
            assert isinstance(variable, VReg)
            if (
                maker
                and _is_simple(maker, width)
                and all(
                    written.get(storage_key(s), -1) < made for s in maker.sources if type(s) is VReg
                )
            ):
                result = variable.view(maker.results[0].type)  # type: ignore[union-attr]
                code[made], code[at] = (
                    None,
                    attrs.evolve(maker, results=(result,), predicate=update[1]),
                )
        for result_key in map(storage_key, step.results):
            written[result_key] = at
    return with_code(block, [step for step in code if step])


def _predicate_updates(program: Program) -> Program:
    width = program.width
    if not any(_find_update(step, width) for step in program.instructions()):
        return program
    reads = Counter(storage_key(s) for step in program.instructions() for s in step.sources)
    return with_blocks(program, [_predicate_block(block, reads, width) for block in program.blocks])


predicate_updates = Pass("predicate-updates", _predicate_updates, needs=Property.BLOCK_PARAMETERS)
