"""Keeps a write of two registers from following `pow` or `div`, which are still writing then.

A small instruction from nearby goes between them, or else a nop.
"""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterable, Sequence

import ir
from gen9.compiler.operands import Register
from gen9.machine.instruction import GRF_BYTES
from ir.analysis.lanes import storage_key
from ir.analysis.values import PURE
from ir.opcodes import DIV, MOV, POW
from ir.operands import Operand
from ir.passes.rewrite import with_blocks, with_code
from ir.validation.operands import extent

_SLOW = (POW, DIV)
_FURTHEST = 12  # instructions that one may move to fill a gap
_FURTHEST_CONSTANT = 100  # down, for the move of a constant, which keeps no source live


def _writes_two_registers(instruction: ir.Instruction) -> bool:
    return any(
        result.offset % GRF_BYTES + extent(result, instruction.exec_size) > GRF_BYTES
        for result in instruction.results
        if isinstance(result, Register)
    )


def _keys(operands: Iterable[Operand]) -> set[int]:
    """The virtual registers and flags among some operands, and one key for all else."""
    return {storage_key(o) for o in operands if not isinstance(o, ir.Imm | ir.Null)}


def _is_filler(step: ir.Instruction) -> bool:
    return step.opcode in PURE and not (_writes_two_registers(step) or step.opcode in _SLOW)


def _moves_constant(step: ir.Instruction) -> bool:
    return step.opcode is MOV and isinstance(step.sources[0], ir.Imm)


def _may_pass(filler: ir.Instruction, others: Sequence[ir.Instruction]) -> bool:
    """Whether an instruction is independent of some others."""
    reads, writes = _keys(filler.reads()), _keys(filler.writes())
    for other in others:
        read, written = _keys(other.reads()), _keys(other.writes())
        if written & reads or (read | written) & writes:
            return False
    return True


def _take_filler(done: list[ir.Instruction], rest: deque[ir.Instruction]) -> ir.Instruction | None:
    """Removes a small instruction nearby that may stand between `done` and the `rest`."""
    ahead = list(itertools.islice(rest, _FURTHEST))
    for at, step in enumerate(ahead):
        if (
            at
            and ahead[at - 1].opcode not in _SLOW
            and _is_filler(step)
            and _may_pass(step, ahead[:at])
        ):
            del rest[at]
            return step
    for at in reversed(range(max(len(done) - _FURTHEST_CONSTANT, 1), len(done) - 1)):
        step = done[at]
        if (
            (at >= len(done) - _FURTHEST or _moves_constant(step))
            and done[at - 1].opcode not in _SLOW
            and _is_filler(step)
            and _may_pass(step, done[at + 1 :])
        ):
            return done.pop(at)
    return None


def _separate(program: ir.Program) -> ir.Program:
    if not any(step.opcode in _SLOW for step in program.instructions()):
        return program
    blocks, follows_math = [], False
    for block in program.blocks:
        done, rest = list[ir.Instruction](), deque(block.instructions)
        while rest:
            if follows_math and _writes_two_registers(rest[0]):
                nop = ir.Instruction(
                    MOV, [ir.Null()], [ir.Imm.of(0)], 1, no_mask=True, location=rest[0].location
                )
                done.append(_take_filler(done, rest) or nop)
            done.append(rest.popleft())
            follows_math = done[-1].opcode in _SLOW
        blocks.append(with_code(block, done))
    return with_blocks(program, blocks)


avoid_hazards = ir.Pass("avoid-hazards", _separate, needs=ir.Property.REGIONS)
