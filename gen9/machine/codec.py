"""Machine code to instructions, and back."""

from __future__ import annotations

import functools
from collections.abc import Iterable

import ir
from gen9.machine import compaction, layout
from gen9.machine.bits import FormatError
from gen9.machine.instruction import Instruction
from gen9.machine.pack import pack
from gen9.machine.unpack import unpack


def decode(code: bytes) -> tuple[Instruction, ...]:
    """The instructions in Gen9 machine code, legal or not.

    Raises `ir.ParseError`, with the byte offset, for bytes that are no instruction.
    """
    code = checked_code(code)
    instructions = []
    offset = 0
    while offset < len(code):
        instructions.append(decode_one(code, offset))
        offset += instructions[-1].size
    return tuple(instructions)


def checked_code(code: object) -> bytes:
    """The bytes of anything that has some, such as an array."""
    try:
        return code if isinstance(code, bytes) else memoryview(code).tobytes()  # type: ignore[arg-type]
    except TypeError:
        hint = "give bytes, such as a binary's .code"
        if isinstance(code, ir.Program):
            hint = "give gen9.compile(program).code"
        raise ir.Error(f"the machine code is a {type(code).__name__}; {hint}") from None


def decode_one(code: bytes, offset: int) -> Instruction:
    """The instruction that starts at a byte offset."""
    raw = bytes(code[offset : offset + 16]) if offset >= 0 else b""
    size = 8 if layout.COMPACTED.read(int.from_bytes(raw, "little")) else 16
    raw = raw[:size]
    try:
        if len(raw) < size:
            raise FormatError(f"the code ends {len(raw)} bytes into an instruction")
        return _decoded(raw)
    except FormatError as error:
        place = ir.Location("code", byte_offset=offset)
        raise ir.ParseError(f"cannot decode [{raw.hex(' ')}]: {error}", place) from None


def encode(instructions: Iterable[Instruction]) -> bytes:
    """The machine code of some instructions, legal or not. Branch offsets are written as they are.

    Raises `ir.BuildError`, naming the field, for an instruction that does not fit the format.
    """
    code = bytearray()
    for index, instruction in enumerate(
        instructions if isinstance(instructions, Iterable) else [instructions]
    ):
        if not isinstance(instruction, Instruction):
            raise ir.BuildError(
                f"cannot encode a {type(instruction).__name__}; give instructions from "
                "gen9.decode, or turn a program into machine code with gen9.compile"
            )
        try:
            code += _encoded(instruction)
        except FormatError as error:
            place = f"instruction {index} ({instruction.opcode}, at byte {len(code):#x})"
            raise ir.BuildError(f"cannot encode {place}: {error}") from None
    return bytes(code)


def _full_word(raw: bytes) -> int:
    word = int.from_bytes(raw, "little")
    return compaction.expand(word) if len(raw) == 8 else word


@functools.lru_cache(maxsize=2048)
def _decoded(raw: bytes) -> Instruction:
    return unpack(_full_word(raw), raw)


def _encoded(inst: Instruction) -> bytes:
    bits = pack(inst)
    word = bits.word
    if inst.origin and ((decoded := _decoded(inst.origin)) is inst or decoded == inst):
        original = _full_word(inst.origin)
        word = word & bits.meaningful | original & ~bits.meaningful
        if inst.compacted and word == original:
            return inst.origin  # the short form has don't-care bits of its own
    if inst.compacted:
        word = compaction.compact(word, bits.meaningful)
    return word.to_bytes(inst.size, "little")
