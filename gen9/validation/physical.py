"""Holds a program in physical registers to the EU's rules."""

from __future__ import annotations

from collections.abc import Iterator

import attrs

import ir
from gen9.machine.instruction import Instruction
from gen9.machine.selection import machine_register, select
from gen9.profiles import Profile
from gen9.validation import eu
from gen9.validation.eu.subject import Operand
from gen9.validation.rule import Fault
from ir.opcodes import SELECT
from ir.validation.sites import Site

TWO_FLAGS = "TwoFlags"
_ANY_FLAG = ir.PhysicalFlag(0)


def faults(program: ir.Program, profile: Profile) -> Iterator[Fault]:
    for block in program.all_blocks():
        previous = None
        for position, instruction in enumerate(block.instructions):
            machine = machine_form(instruction)
            for breach in breaches(instruction, machine, previous, program.device):
                if breach.counts_under(profile):
                    yield Fault(*breach, Site(block, position))
            previous = machine


def machine_form(instruction: ir.Instruction) -> Instruction | None:
    """The machine instruction that the EU's rules judge in place of an IR instruction."""
    has_flag = instruction.predicate or instruction.modifier or instruction.opcode is SELECT
    return select(_with_any_flag(instruction) if has_flag else instruction)


def breaches(
    instruction: ir.Instruction,
    machine: Instruction | None,
    previous: Instruction | None,
    device: ir.DeviceInfo,
) -> Iterator[eu.Breach]:
    """Yields the rules that an IR instruction breaks, given its machine form and the one before."""
    flags = {user.flag for user in (instruction.predicate, instruction.modifier) if user}
    if sum(isinstance(flag, ir.PhysicalFlag) for flag in flags) > 1:
        yield eu.Breach(
            TWO_FLAGS, "the predicate and the conditional modifier share one field; use one flag"
        )
    if machine is None:
        yield from eu.operand_breaches(list(_operands(instruction)))
        return
    yield from eu.breaches(machine, device)
    if previous:
        yield from eu.pair_breaches(previous, machine)


def _with_any_flag(instruction: ir.Instruction) -> ir.Instruction:
    """The instruction with f0 for each flag. Flags may be virtual, and others are judged apart."""
    predicate, modifier = instruction.predicate, instruction.modifier
    return attrs.evolve(
        instruction,
        sources=[
            _ANY_FLAG if isinstance(s, ir.VFlag | ir.FlagImm | ir.PhysicalFlag) else s
            for s in instruction.sources
        ],
        predicate=attrs.evolve(predicate, flag=_ANY_FLAG) if predicate else None,
        modifier=attrs.evolve(modifier, flag=_ANY_FLAG) if modifier else None,
    )


def _operands(instruction: ir.Instruction) -> Iterator[Operand]:
    lanes = instruction.exec_size
    for position, result in enumerate(instruction.results):
        if register := machine_register(result, lanes, is_source=False):
            yield Operand(f"result {position}", register, lanes, is_destination=True)
    for position, source in enumerate(instruction.sources):
        if register := machine_register(source, lanes, is_source=True):
            yield Operand(f"src{position}", register, lanes)
