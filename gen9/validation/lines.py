"""Rules for one instruction, terminator or block header."""

from __future__ import annotations

from collections.abc import Iterator

from gen9.machine.instruction import FLAG_HALF_BITS
from gen9.profiles import Profile
from gen9.validation.rule import Line, one_of
from ir.instruction import PredicateMode
from ir.operands import MAX_CHANNELS, Imm, Null, PhysicalFlag, RegisterOperand, Span, Surface
from ir.program import Program
from ir.types import ALL_TYPES, Type

_TYPED = (RegisterOperand, Imm, Null)


def execution_size(line: Line, profile: Profile) -> Iterator[str]:
    if line.instruction and line.instruction.exec_size not in profile.execution_sizes:
        yield (
            f"the execution size is {line.instruction.exec_size}; "
            f"the {profile.name} profile allows {one_of(profile.execution_sizes)}"
        )


def physical_flags(line: Line, profile: Profile) -> Iterator[str]:
    for flag in line.operands:
        if not isinstance(flag, PhysicalFlag):
            continue
        name = f"f{flag.register}.{flag.half}"
        if flag.register not in (0, 1) or flag.half not in (0, 1):
            yield f"there is no flag {name}; Gen9 has f0.0, f0.1, f1.0 and f1.1"
        elif flag.half * FLAG_HALF_BITS + (channels := _flag_channels(line, flag)) > MAX_CHANNELS:
            yield (
                f"{name} has bits for channels 0 to {FLAG_HALF_BITS - 1}, but this uses channel "
                f"{channels - 1}; use f{flag.register}.0"
            )


def _flag_channels(line: Line, flag: PhysicalFlag) -> int:
    """One more than the last channel whose bit the line uses."""
    instruction, predicate = line.instruction, line.site.predicate
    end = instruction.channel_offset + instruction.exec_size if instruction else line.program.width
    if predicate is None or predicate.flag != flag:
        return end
    if predicate.mode is PredicateMode.first and line.operands.count(flag) == 1:
        return 1
    return end + -end % predicate.group


def binding_table_indices(line: Line, profile: Profile) -> Iterator[str]:
    for surface in line.operands:
        if isinstance(surface, Surface) and not (
            0 <= surface.index < profile.binding_table_size
            or surface.index in profile.special_surfaces
        ):
            allowed = one_of((f"0 to {profile.binding_table_size - 1}", *profile.special_surfaces))
            yield (
                f"the binding-table index is {surface.index}; "
                f"the {profile.name} profile allows {allowed}"
            )


def operand_types(line: Line, profile: Profile) -> Iterator[str]:
    if has_every_type(line.program, profile):
        return
    for operand in line.operands:
        if isinstance(operand, Span):
            operand = operand.start
        if isinstance(operand, _TYPED) and (why := lacks_type(line.program, profile, operand.type)):
            yield f"an operand is {operand.type}; {why}"


def has_every_type(program: Program, profile: Profile) -> bool:
    return program.device.types == profile.types == ALL_TYPES


def lacks_type(program: Program, profile: Profile, type: Type) -> str:
    """Why the program may not use a type; empty if it may."""
    if type not in program.device.types:
        return f"device {program.device.name!r} has no such type"
    if type not in profile.types:
        return f"the {profile.name} profile allows {one_of(profile.types)}"
    return ""
