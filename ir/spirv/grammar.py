"""Each SPIR-V opcode's name, which of its operands are ids, and checks on its literals.

A signature has one letter for each operand. Those after `|` may be left out, and `*` repeats the
letter before it.

    t  the result's type     i  an id       m  a memory-access mask and what it selects
    r  the result's id       n  a literal   x  a mask, then ids to the end
    s  a string              p  an id and a literal
    c  a switch case         a  a tensor-addressing mask and the ids that it selects
    o  an opcode and its operands, as in OpSpecConstantOp
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import partial
from typing import NamedTuple

from ir.spirv.enums import AddressingModel, Decoration, ExecutionMode
from ir.spirv.opcode_rows import ROWS

_ALIGNED = 0x2
_MEMORY_ACCESS_IDS = 0x8 | 0x10 | 0x10000 | 0x20000
_TENSOR_ADDRESSING_IDS = 0x7


class OperandError(Exception):
    """Operands that do not fit their opcode. The caller knows the place, and reports it."""


class Opcode(NamedTuple):
    """A SPIR-V opcode, and the form of its operands."""

    number: int
    name: str
    has_type: bool
    has_result: bool
    letters: str  # of the operands after the type and result
    required: int  # how many of `letters` must be there
    repeats: bool  # whether the last letter does
    leading_ids: slice | None  # its ids, if they all come before any literal or string
    one_word_each: bool


def _leading_ids(letters: str) -> slice | None:
    rest = letters.lstrip("i")
    if rest.strip("ns"):
        return None
    return slice(len(letters) - len(rest) if rest else None)


def _opcode(number: int, name: str, signature: str) -> Opcode:
    operands = signature.lstrip("-tr")
    letters = operands.replace("|", "").rstrip("*")
    return Opcode(
        number,
        name,
        has_type="t" in signature,
        has_result="r" in signature,
        letters=letters,
        required=len(operands.partition("|")[0]),
        repeats=operands.endswith("*"),
        leading_ids=_leading_ids(letters),
        one_word_each=not letters.strip("in"),
    )


OPCODES = {
    number: _opcode(number, name, signature)
    for first, signature, *names in map(str.split, ROWS.strip().splitlines())
    for number, name in enumerate(names, int(first))
}
OPCODES_BY_NAME = {opcode.name: opcode for opcode in OPCODES.values()}


def string_end(operands: Sequence[int], start: int) -> int:
    """The index after the string that starts at `start`."""
    for index in range(start, len(operands)):
        if 0 in operands[index].to_bytes(4, sys.byteorder):
            return index + 1
    raise OperandError("has a string with no terminating zero")


def check_count(opcode: Opcode, count: int) -> None:
    """Checks the number of operands of an opcode that takes one word for each."""
    if count < opcode.required:
        raise OperandError(f"has too few operands: {count}, where it needs {opcode.required}")
    if count > len(opcode.letters) and not opcode.repeats:
        raise OperandError(f"has too many operands: {count}, where it takes {len(opcode.letters)}")


def id_positions(opcode: Opcode, operands: Sequence[int], case_words: int = 1) -> Sequence[int]:
    """The indexes of the operands that are ids. A switch's literals take `case_words` words."""
    count = len(operands)
    if (
        count <= len(opcode.letters)
        and (known := _fixed_positions(opcode.number, count)) is not None
    ):
        return known
    return _scanned_positions(opcode, operands, case_words)


@functools.cache
def _fixed_positions(number: int, count: int) -> tuple[int, ...] | None:
    """The indexes of the ids, if the count of operands decides them, as when each is one word."""
    opcode = OPCODES[number]
    letters = opcode.letters[:count]
    if count < opcode.required or letters.strip("in"):
        return None
    return tuple(at for at, letter in enumerate(letters) if letter == "i")


def _scanned_positions(opcode: Opcode, operands: Sequence[int], case_words: int) -> list[int]:
    found: list[int] = []
    letters, count = opcode.letters, len(operands)
    at = step = 0
    while at < count:
        if step >= len(letters) and not opcode.repeats:
            raise OperandError(f"has too many operands: {count} words, where it takes {at}")
        letter = letters[min(step, len(letters) - 1)]
        step += 1
        if letter == "i":
            found.append(at)
            at += 1
        elif letter == "n":
            at += 1
        elif letter == "s":
            at = string_end(operands, at)
        elif letter == "o":
            found += (at + 1 + index for index in _inner_ids(operands[at], operands[at + 1 :]))
            at = count
        else:
            first, end, at = _ids_in_group(letter, operands, at, case_words)
            found += range(first, end)
    if at > count or step < opcode.required:
        raise OperandError("has too few operands")
    return found


def _ids_in_group(
    letter: str, operands: Sequence[int], at: int, case_words: int
) -> tuple[int, int, int]:
    """Where the ids of an operand of several words start and end, and where the operand ends."""
    if letter == "p":
        return at, at + 1, at + 2
    if letter == "c":
        first, ids = at + case_words, 1
    elif letter == "m":
        first = at + 1 + bool(operands[at] & _ALIGNED)
        ids = (operands[at] & _MEMORY_ACCESS_IDS).bit_count()
    elif letter == "a":
        first, ids = at + 1, (operands[at] & _TENSOR_ADDRESSING_IDS).bit_count()
    else:
        first, ids = at + 1, len(operands) - at - 1
    return first, first + ids, first + ids


def _inner_ids(number: int, operands: Sequence[int]) -> Sequence[int]:
    inner = OPCODES.get(number)
    if inner is None or not inner.has_type or not inner.one_word_each:
        raise OperandError(f"names opcode {number}, which cannot make a specialization constant")
    return id_positions(inner, operands)


# Literals are checked where a corrupted one would otherwise be ignored or misread.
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
