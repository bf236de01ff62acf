"""Checks on literal operands, where a corrupted one would otherwise be ignored or misread."""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from functools import partial

from ir.spirv.enums import AddressingModel, Decoration, ExecutionMode
from ir.spirv.grammar import OperandError

# Extensions take their numbers from this range, and we do not list them all.
_EXTENSION_NUMBERS = range(4096, 1 << 15)

_WITH_STRINGS = (Decoration.LinkageAttributes, Decoration.UserSemantic, Decoration.UserTypeGOOGLE)
_DECORATION_OPERANDS: dict[int, int] = {
    **{decoration: 0 for decoration in Decoration if decoration not in _WITH_STRINGS},
    **{
        Decoration[name]: 1
        for names in (
            "SpecId ArrayStride MatrixStride BuiltIn UniformId Stream Location Component Index",
            "Binding DescriptorSet Offset XfbBuffer XfbStride FuncParamAttr FPRoundingMode",
            "FPFastMathMode InputAttachmentIndex Alignment MaxByteOffset AlignmentId",
            "MaxByteOffsetId ArrayStrideIdEXT OffsetIdEXT CounterBuffer",
        )
        for name in names.split()
    },
}
_MODE_OPERANDS: dict[int, int] = {
    ExecutionMode[name]: count
    for count, names in (
        (3, "LocalSize LocalSizeHint LocalSizeId LocalSizeHintId"),
        (2, "FPFastMathDefault"),
        (1, "SubgroupSize SubgroupsPerWorkgroup SubgroupsPerWorkgroupId VecTypeHint"),
        (1, "DenormPreserve DenormFlushToZero SignedZeroInfNanPreserve"),
        (1, "RoundingModeRTE RoundingModeRTZ"),
    )
    for name in names.split()
}


def _check_parameters(kind: type[IntEnum], counts: dict[int, int], words: tuple[int, ...]) -> None:
    number, given = words[0], len(words) - 1
    if counts.get(number, given) != given:
        name = kind(number).name
        raise OperandError(f"gives {name} {given} operands, where it takes {counts[number]}")


def _check_decoration(at: int, operands: tuple[int, ...]) -> None:
    number = operands[at]
    if not (
        number in _DECORATION_OPERANDS or number in _WITH_STRINGS or number in _EXTENSION_NUMBERS
    ):
        raise OperandError(f"has {number}, which is no decoration")
    _check_parameters(Decoration, _DECORATION_OPERANDS, operands[at:])


def _check_mode(operands: tuple[int, ...]) -> None:
    _check_parameters(ExecutionMode, _MODE_OPERANDS, operands[1:])


def _check_memory_model(operands: tuple[int, ...]) -> None:
    if operands[0] not in set(AddressingModel):
        raise OperandError(f"has {operands[0]}, which is no addressing model")


def _check_signedness(operands: tuple[int, ...]) -> None:
    if operands[1] > 1:
        raise OperandError(f"has the signedness {operands[1]}, not 0 or 1")


def _check_weights(operands: tuple[int, ...]) -> None:
    if len(operands) not in (3, 5):
        raise OperandError("takes two branch weights or none")


LITERAL_CHECKS: dict[str, Callable[[tuple[int, ...]], None]] = {
    "Decorate": partial(_check_decoration, 1),
    "DecorateId": partial(_check_decoration, 1),
    "MemberDecorate": partial(_check_decoration, 2),
    "ExecutionMode": _check_mode,
    "ExecutionModeId": _check_mode,
    "MemoryModel": _check_memory_model,
    "TypeInt": _check_signedness,
    "BranchConditional": _check_weights,
}
