"""The EU's rules, for machine instructions. A rule's docstring gives its reason."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import ir
from gen9.machine.align1 import as_align1
from gen9.machine.instruction import Instruction
from gen9.profiles import Profile
from gen9.validation.eu import (
    controls,
    low_power,
    math,
    operands,
    sends,
    sources,
    three_source,
    types,
)
from gen9.validation.eu.subject import THREE_SOURCE, Operand, OperandRule, Rule, Subject


class Breach(NamedTuple):
    code: str
    message: str

    def counts_under(self, profile: Profile) -> bool:
        return profile.precautions or self.code not in PRECAUTIONS


_EVERY: dict[str, Rule] = {
    "MisalignedChannelOffset": controls.channel_offset,
    "InvalidPhysicalFlag": controls.flag_bits,
}
_REGION: dict[str, OperandRule] = {
    "RegionNotEncodable": operands.region_encoding,
    "RegionTooWide": operands.region_width,
    "RegionStrides": operands.region_strides,
    "RowCrossesRegister": operands.rows,
}
_PLACE: dict[str, OperandRule] = {
    "OperandSpan": operands.span,
    "MisalignedOperand": operands.alignment,
    "OperandPastRegisterFile": operands.inside_file,
    "InvalidArchitectureRegister": operands.architecture_register,
    "IndirectAddressRange": operands.indirect_address,
}
_ARITHMETIC: dict[str, Rule] = {
    "NullSource": sources.not_null,
    "ArchitectureRegisterInSrc1": sources.architecture_register,
    "ImmediatePosition": sources.immediate_position,
    "ImmediateType": sources.immediate_type,
    "VectorImmediateDestination": sources.vector_immediate,
    "OpcodeType": types.opcode_types,
    "SourceTypeMix": types.source_mix,
    "NoDirectConversion": types.conversion,
    "MultiplyOperandOrder": types.multiply_order,
    "MixedFloatLimit": types.mixed_float,
    "PackedByteDestination": types.packed_bytes,
    "DestinationStride": types.destination_stride,
    "DestinationAlignment": types.destination_alignment,
    "SourceModifierNotAllowed": controls.source_modifiers,
    "SaturateNotAllowed": controls.saturation,
    "DwordMultiplyModifier": controls.dword_multiply,
    "ConditionRequired": controls.condition_needed,
    "ConditionNotAllowed": controls.condition_allowed,
    "ControlWriteWithoutSwitch": controls.control_register,
}
_THREE_SOURCE: dict[str, Rule] = {
    "ThreeSourceOperand": three_source.operands,
    "ThreeSourceRegion": three_source.regions,
    "ThreeSourceType": three_source.types,
}
_MATH: dict[str, Rule] = {
    "MathType": math.types,
    "MathExecutionSize": math.execution_size,
    "MathOperand": math.operands,
    "MathUnevenSplit": math.even_split,
}
_SEND: dict[str, Rule] = {
    "SendOperand": sends.operands,
    "SendLength": sends.lengths,
    "SendPastRegisterFile": sends.inside_file,
    "SendOverlap": sends.overlap,
    "NarrowBlockMessage": sends.block_channels,
    "EndOfThreadPayload": sends.end_of_thread,
}
_LOW_POWER: dict[str, Rule] = {
    "LowPowerRegion": low_power.regions,
    "LowPowerOperand": low_power.operands,
    "LowPowerDependencyControl": low_power.options,
}
_AFTER_MATH = "WideWriteAfterMath"
UNREAD_FLAG = "UnreadFlagAtEndOfThread"

CODES = (
    *_EVERY,
    *_REGION,
    *_PLACE,
    *_ARITHMETIC,
    *_THREE_SOURCE,
    *_MATH,
    *_SEND,
    *_LOW_POWER,
    _AFTER_MATH,
)

# Rules that compilers keep to, but whose breach changes no value, so that the code still runs.
PRECAUTIONS = frozenset({UNREAD_FLAG})

# Their operands, if any, hold addresses or name a notification: they have no lanes.
_FLOW = frozenset({"jmpi", "call", "calla", "ret", "brc", "brd", "wait"})


def breaches(instruction: Instruction, device: ir.DeviceInfo) -> list[Breach]:
    """The rules that an instruction breaks by itself."""
    subject = Subject(_plain(instruction))
    found = _apply(_EVERY, subject)
    if instruction.send:
        return found + _apply(_SEND, subject)
    if subject.opcode in _FLOW or not instruction.sources:
        return found + _each(_PLACE, [operand._replace(lanes=1) for operand in subject.operands])
    is_three_source = subject.opcode in THREE_SOURCE
    # Align16 and three-source instructions have no region fields to get wrong.
    if not (is_three_source or instruction.align16):
        spelt = low_power.with_plain_rows(subject) if device.low_power else subject.operands
        found += _each(_REGION, spelt)
    found += _each(_PLACE, subject.operands)
    found += _apply(_ARITHMETIC, subject)
    if is_three_source:
        found += _apply(_THREE_SOURCE, subject)
    if subject.opcode == "math":
        found += _apply(_MATH, subject)
    if device.low_power:
        found += _apply(_LOW_POWER, subject)
    return found


def operand_breaches(operands: list[Operand]) -> list[Breach]:
    """The rules that these break, whatever uses them."""
    return _each(_REGION, operands) + _each(_PLACE, operands)


def pair_breaches(previous: Instruction, instruction: Instruction) -> Iterator[Breach]:
    """The rules that an instruction breaks by what it follows."""
    if previous.function:
        for message in math.after_two_passes(previous, _plain(instruction)):
            yield Breach(_AFTER_MATH, message)


def _plain(instruction: Instruction) -> Instruction:
    return (as_align1(instruction) or instruction) if instruction.align16 else instruction


def _apply(rules: dict[str, Rule], subject: Subject) -> list[Breach]:
    return [Breach(code, message) for code, rule in rules.items() for message in rule(subject)]


def _each(rules: dict[str, OperandRule], operands: list[Operand]) -> list[Breach]:
    return [
        Breach(code, message)
        for code, rule in rules.items()
        for operand in operands
        for message in rule(operand)
    ]
