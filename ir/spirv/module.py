"""Splits a SPIR-V binary into instructions."""

from __future__ import annotations

import array
import os
import struct
import sys
from collections.abc import Sequence
from typing import NamedTuple

import attrs

from ir.errors import Error, ParseError
from ir.location import Location
from ir.phrases import COMPILE_GLSL, GLSL_SUFFIXES
from ir.spirv.grammar import (
    LITERAL_CHECKS,
    OPCODES,
    Opcode,
    OperandError,
    check_count,
    id_positions,
    string_end,
)

MAX_MODULE_BYTES = 16 << 20
MAX_INSTRUCTIONS = 1_000_000
MAGIC = 0x07230203
_BYTE_ORDERS = {MAGIC.to_bytes(4, "little"): "little", MAGIC.to_bytes(4, "big"): "big"}
# How the names start of the instruction sets that only describe the code.
NOTE_SETS = ("NonSemantic.", "DebugInfo", "OpenCL.DebugInfo.")
_HEADER_WORDS = 5
_VERSIONS = {1 << 16 | minor << 8: (1, minor) for minor in range(7)}


class Inst(NamedTuple):
    """One instruction. An id that it lacks is 0, and `offset` is in words."""

    name: str
    type_id: int
    result_id: int
    operands: tuple[int, ...]
    offset: int


@attrs.frozen(eq=False)
class Module:
    """A module's instructions, whose operands fit their opcodes. Nothing more has been checked."""

    file: str
    version: tuple[int, int]
    bound: int
    word_count: int
    instructions: list[Inst] = attrs.field(repr=False)
    definitions: dict[int, Inst] = attrs.field(repr=False)
    # Where `file` is assembly text: the line of the instruction at each offset.
    lines: dict[int, int] = attrs.field(factory=dict, repr=False)

    def location(self, inst: Inst) -> Location:
        return self._location_at(inst.offset)

    def string(self, id: int) -> str:
        """The text of an OpString, or the name in an OpExtInstImport."""
        return read_string(self.definitions[id].operands, 0)[0]

    def error(self, inst: Inst, message: str) -> ParseError:
        return self.error_at(inst.offset, f"Op{inst.name}: {message}")

    def error_at(self, offset: int, message: str) -> ParseError:
        return ParseError(f"word {offset}: {message}", self._location_at(offset))

    def _location_at(self, offset: int) -> Location:
        if self.lines:
            return Location(self.file, self.lines.get(offset))
        return Location(self.file, byte_offset=4 * offset)


Source = bytes | bytearray | memoryview | str | os.PathLike[str] | Module


def has_magic_number(data: bytes) -> bool:
    return data[:4] in _BYTE_ORDERS


def read_string(operands: Sequence[int], start: int) -> tuple[str, int]:
    """The string at `start`, and the index of the operand after it."""
    try:
        end = string_end(operands, start)
    except OperandError as error:
        raise Error(f"an instruction {error}") from None
    data = struct.pack(f"<{end - start}I", *operands[start:end])
    return data[: data.index(0)].decode(errors="replace"), end


def read_module(data: Source, *, file: str = "<spirv>") -> Module:
    """Reads bytes, or the file at a path, in either byte order. `file` names bytes in errors."""
    if isinstance(data, Module):
        return data
    file, content = _load(data, file)
    words = _words(file, content)
    if words[1] not in _VERSIONS:
        raise _error(file, 1, f"the version is {words[1]:#010x}; we read SPIR-V 1.0 to 1.6")
    module = Module(file, _VERSIONS[words[1]], words[3], len(words), [], {})
    at, end = _HEADER_WORDS, len(words)
    while at < end:
        count, number = divmod(words[at], 1 << 16)
        opcode = OPCODES.get(number)
        name = opcode.name if opcode else f"Unknown{number}"
        try:
            if len(module.instructions) == MAX_INSTRUCTIONS:
                raise OperandError(f"is past the limit of {MAX_INSTRUCTIONS:,} instructions")
            if count == 0:
                raise OperandError("has a word count of 0")
            if at + count > end:
                left = end - at
                raise OperandError(f"takes {count} words, but {left} are left; is it truncated?")
            operands = tuple(words[at + 1 : at + count])
            inst = _decode(module, opcode, operands, at) if opcode else None
        except OperandError as error:
            raise _error(file, at, f"Op{name} {error}") from None
        module.instructions.append(inst or Inst(name, 0, 0, operands, at))
        at += count
    return module


def _error(file: str, offset: int, message: str) -> ParseError:
    return ParseError(f"word {offset}: {message}", Location(file, byte_offset=4 * offset))


def _load(data: object, file: str) -> tuple[str, bytes]:
    content: bytes | None
    if isinstance(data, bytes | bytearray | memoryview):
        content = bytes(data) if memoryview(data).nbytes <= MAX_MODULE_BYTES else None
    elif isinstance(data, str | os.PathLike):
        file = os.fsdecode(data)
        content = _read_file(file)
    else:
        raise Error(f"a SPIR-V module is bytes or a path, not {type(data).__name__}")
    if content is None:
        limit = f"{MAX_MODULE_BYTES >> 20} MiB"
        raise _error(file, MAX_MODULE_BYTES // 4, f"the module is over the limit of {limit}")
    return file, content


def _read_file(file: str) -> bytes | None:
    """The bytes of a file, or None if they are over the limit, since a pipe may have no end."""
    chunks: list[bytes] = []
    size = 0
    try:
        with open(file, "rb") as stream:
            while size <= MAX_MODULE_BYTES and (chunk := stream.read(1 << 18)):
                chunks.append(chunk)
                size += len(chunk)
    except (OSError, ValueError) as error:
        if "\n" in file or file.lstrip().startswith("#version"):
            raise Error(
                f"a SPIR-V module is bytes or a path, not the text of a shader; {COMPILE_GLSL}"
            ) from None
        reason = getattr(error, "strerror", None) or error
        hint = f"; {COMPILE_GLSL}" * file.lower().endswith(GLSL_SUFFIXES)
        raise Error(f"cannot read {file!r}: {reason}{hint}") from None
    return b"".join(chunks) if size <= MAX_MODULE_BYTES else None


def _words(file: str, content: bytes) -> array.array[int]:
    if len(content) >= 4 and not has_magic_number(content):
        raise _error(
            file,
            0,
            f"this is not a SPIR-V binary: it starts with {content[:4]!r}, not the magic number; "
            f"{COMPILE_GLSL}, and assembly with spirv-as",
        )
    count, spare = divmod(len(content), 4)
    if spare or count < _HEADER_WORDS:
        place = "a word" if spare else "its header"
        raise _error(file, count, f"the module ends inside {place}; is it truncated?")
    words = array.array("I", content)
    if _BYTE_ORDERS[content[:4]] != sys.byteorder:
        words.byteswap()
    return words


def _decode(module: Module, opcode: Opcode, words: tuple[int, ...], offset: int) -> Inst:
    name, has_type, has_result = opcode.name, opcode.has_type, opcode.has_result
    leading = has_type + has_result
    if len(words) < leading:
        raise OperandError("has too few operands: it needs a result id")
    for id_ in words[:leading]:
        if not 0 < id_ < module.bound:
            raise OperandError(f"has the id {id_}, but ids are from 1 and below {module.bound}")
    operands = words[leading:]
    # The size of a switch's case depends on the selector's type, which validation looks up.
    if opcode.one_word_each or name == "Switch":
        check_count(opcode, len(operands))
    else:
        id_positions(opcode, operands)
    if name in LITERAL_CHECKS:
        LITERAL_CHECKS[name](operands)
    type_id = words[0] if has_type else 0
    result_id = words[leading - 1] if has_result else 0
    inst = Inst(name, type_id, result_id, operands, offset)
    if result_id and (first := module.definitions.setdefault(result_id, inst)) is not inst:
        raise OperandError(f"defines %{result_id}, which word {first.offset} defined already")
    return inst
