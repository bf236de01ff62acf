"""Removes `print` and `assert`, as a release build does."""

from __future__ import annotations

import attrs

from ir.blocks import Block
from ir.opcodes import Trait
from ir.passes.base import Pass
from ir.program import Program


def _strip_block(block: Block) -> Block:
    kept = [i for i in block.instructions if not i.opcode.has(Trait.DEBUGS)]
    return block if len(kept) == len(block.instructions) else attrs.evolve(block, instructions=kept)


def _strip(program: Program) -> Program:
    if not any(i.opcode.has(Trait.DEBUGS) for i in program.instructions()):
        return program
    functions = [attrs.evolve(f, blocks=map(_strip_block, f.blocks)) for f in program.functions]
    return attrs.evolve(program, blocks=map(_strip_block, program.blocks), functions=functions)


strip_debugging = Pass("strip-debugging", _strip)
