"""Turns any valid program into one that names only virtual registers, and uses them regularly.

Afterwards:

- there is no physical register or flag, payload, message or mixed type, and no surface but that of
  all shared memory; nothing jumps to the entry block;
- an instruction is plain, or runs under NoMask from channel 0;
- terminators, block parameters and plain instructions name only lane variables, but for a `mov`
  of unsigned integers to or from another register, at stride 0, 1, 2 or 4;
- a NoMask instruction is such a `mov` of at most four bytes, a `cmp` of u32, or simple arithmetic,
  a load or a store on whole temporaries;
- predicates are in lane mode;
- NoMask code writes all of a register that is no lane variable before any other use: in the
  entry block or, for a temporary, just before that use.
"""

from __future__ import annotations

import attrs

from gen9.compiler.virtualize.edges import with_regular_edges
from gen9.compiler.virtualize.entry import with_plain_entry
from gen9.compiler.virtualize.instructions import has_packed_lanes, with_regular_instructions
from ir.analysis.lanes import is_own_element, is_plain
from ir.blocks import Branch
from ir.instruction import Predicate, PredicateMode
from ir.operands import FlagImm, Format, Imm, Null, Operand, Symbol, VFlag, VReg
from ir.passes.base import Pass
from ir.program import Program, Property

__all__ = ["virtualize"]


def _virtualize(program: Program) -> Program:
    may_mix = bool(program.properties & (Property.TYPES | Property.REGIONS))
    if program.properties is not Property.CALLS:
        program = attrs.evolve(program, properties=Property.CALLS)
    program = with_plain_entry(program)
    if not may_mix and _is_high_level(program):
        return program
    return with_regular_instructions(with_regular_edges(program), may_mix)


def _is_high_level(program: Program) -> bool:
    """A quick look that spares most programs the analyses."""
    width, registers = program.width, program.registers
    if any(uniform.surface is not None for uniform in program.uniforms):
        return False
    if not all(has_packed_lanes(register, width) for register in registers):
        return False
    operands: list[Operand] = []
    predicates: list[Predicate] = []
    for block in program.blocks:
        assert block.terminator is not None
        operands += (*block.parameters, *block.terminator.reads())
        if isinstance(block.terminator, Branch):
            predicates.append(block.terminator.predicate)
        for instruction in block.instructions:
            if not is_plain(instruction, width):
                return False
            operands += instruction.results + instruction.sources
            if instruction.predicate:
                predicates.append(instruction.predicate)
            if instruction.modifier:
                operands.append(instruction.modifier.flag)
    for operand in operands:
        if isinstance(operand, VReg):
            if not is_own_element(operand, registers[operand.index].type):
                return False
        elif not isinstance(operand, (Imm, Symbol, VFlag, Null, FlagImm, Format)):
            return False
    return all(p.mode is PredicateMode.lane and isinstance(p.flag, VFlag) for p in predicates)


virtualize = Pass("virtualize", _virtualize, needs=Property.CALLS)
