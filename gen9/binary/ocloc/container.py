"""Finds the device binary in ocloc's ELF file, and names the containers that we do not read."""

from __future__ import annotations

import io

import ir
from gen9.binary.g9bin import MAGIC
from gen9.binary.ocloc.cursor import Cursor, corrupt

COMPILE_HINT = "compile with `ocloc compile -device skl -file FILE.cl`"

_ELF_MAGIC = b"\x7fELF"
_DEVICE_MAGIC = b"CTNI"
_ARCHIVE_MAGIC = b"!<arch>\n"
_SPIRV = "a SPIR-V module, which has no machine code"
_OTHER_FORMATS = {
    _ARCHIVE_MAGIC: "a fat binary (an archive for several devices)",
    b"\x03\x02\x23\x07": _SPIRV,
    b"\x07\x23\x02\x03": _SPIRV,
    b"BC\xc0\xde": "LLVM bitcode, which has no machine code",
}

_DEVICE_BINARY_SECTION = 0xFF000005
_OPENCL_FILE_TYPES = range(0xFF01, 0xFF06)
_ZEBIN_FILE_TYPES = range(0xFF11, 0xFF14)
_ZEBIN_MACHINES = ("EM_INTELGT", "EM_INTEL205", 205)


def is_container(data: bytes) -> bool:
    """Whether the bytes start as a file of compiled kernels does, of a kind we read or not."""
    return data.startswith((_ELF_MAGIC, _DEVICE_MAGIC, _ARCHIVE_MAGIC))


def refuse_other_formats(data: bytes, file: str) -> None:
    for magic, description in _OTHER_FORMATS.items():
        if data.startswith(magic):
            raise ir.UnsupportedError(f"{file} is {description}; {COMPILE_HINT}")


def device_binary(data: bytes, file: str) -> Cursor:
    """The device binary, from just after its magic number."""
    refuse_other_formats(data, file)
    if data.startswith(MAGIC):
        raise ir.UnsupportedError(f"{file} is a .g9bin file; read it with gen9.load_binary")
    if not is_container(data):
        raise ir.ParseError(
            f"this is not the output of ocloc; {COMPILE_HINT}, or wrap raw code in gen9.Binary",
            ir.Location(file, byte_offset=0),
        )
    cursor = Cursor(data, file, 0, len(data))
    if data.startswith(_ELF_MAGIC):
        offset, size = _section(data, file)
        cursor.part(offset, "what precedes the device binary")
        cursor = cursor.part(size, "the device binary")
    if cursor.take(4, "the magic number") != _DEVICE_MAGIC:
        raise corrupt("the device binary has the wrong magic number", file, cursor.offset - 4)
    return cursor


def _section(data: bytes, file: str) -> tuple[int, int]:
    """The offset and size of the device binary."""
    from elftools.common.exceptions import ELFError
    from elftools.common.utils import struct_parse
    from elftools.elf.elffile import ELFFile

    stream, offset = io.BytesIO(data), 0
    try:
        elf = ELFFile(stream)
        if elf["e_type"] in _ZEBIN_FILE_TYPES or elf["e_machine"] in _ZEBIN_MACHINES:
            raise ir.UnsupportedError(
                f"{file} is in the zebin format; {COMPILE_HINT} and `--format patchtokens`"
            )
        if elf["e_type"] not in _OPENCL_FILE_TYPES:
            raise ir.UnsupportedError(f"{file} is a plain ELF file, not ocloc's; {COMPILE_HINT}")
        # Headers only: a section object would parse its contents, by whatever type it claims.
        for index in range(elf["e_shnum"]):
            offset = elf["e_shoff"] + index * elf["e_shentsize"]
            header = struct_parse(elf.structs.Elf_Shdr, stream, offset)
            if header["sh_type"] == _DEVICE_BINARY_SECTION:
                return header["sh_offset"], header["sh_size"]
    except (ELFError, OverflowError, ValueError, TypeError):
        offset = min(offset or stream.tell(), len(data))
        raise corrupt("the ELF headers cannot be read", file, offset) from None
    raise ir.UnsupportedError(
        f"{file} is an OpenCL object or library with no machine code; {COMPILE_HINT}"
    )
