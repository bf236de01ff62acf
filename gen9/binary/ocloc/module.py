"""Splits a device binary into its program-scope data and its kernels."""

from __future__ import annotations

import re
from pathlib import PurePath
from typing import NamedTuple

import ir
from gen9 import devices
from gen9.binary.ocloc.container import COMPILE_HINT
from gen9.binary.ocloc.cursor import Cursor
from gen9.binary.ocloc.tokens import IGNORED_TAGS, Tag, Token, read_token

_GEN9 = 12
_OTHER_CORES = {
    9: "Gen7 (Ivy Bridge)",
    10: "Gen7.5 (Haswell)",
    11: "Gen8 (Broadwell)",
    13: "Gen10 (Cannon Lake)",
    14: "Gen10",
    15: "Gen11 (Ice Lake)",
    16: "Gen11 (Elkhart Lake)",
    17: "Gen12",
    18: "Gen12 (Tiger Lake)",
    0xC05: "Xe-HP",
    0xC07: "Xe-HPG (Arc)",
    0xC08: "Xe-HPC (Ponte Vecchio)",
}
_SYMBOL_HOLDER = "Intel_Symbol_Table_Void_Program"  # listed as a kernel, but not one
POINTER_BYTES = 8


class Segment(NamedTuple):
    """Names a block of program-scope data."""

    is_constant: bool
    number: int

    @property
    def name(self) -> str:
        # Keywords of OpenCL C, so that no argument has the same name.
        return ("__constant" if self.is_constant else "__global") + str(self.number or "")


class Relocation(NamedTuple):
    """The pointer at `offset` in `holder` lacks the address of `target`."""

    holder: Segment
    offset: int
    target: Segment


class Kernel(NamedTuple):
    name: str
    code: bytes
    surface_heap: Cursor
    tokens: list[Token]


class Module(NamedTuple):
    file: str
    device: ir.DeviceInfo
    segments: dict[Segment, bytes]
    relocations: list[Relocation]
    kernels: list[Kernel]


def read_module(cursor: Cursor, device: ir.DeviceInfo | None = None) -> Module:
    _, core, pointer_bytes, count, _, token_bytes = cursor.words(6, "the program header")
    if core != _GEN9:
        name = _OTHER_CORES.get(core, f"an unknown generation (core family {core})")
        raise ir.UnsupportedError(f"{cursor.file} is for {name}, not Gen9; {COMPILE_HINT}")
    if pointer_bytes != POINTER_BYTES:
        raise ir.UnsupportedError(
            f"{cursor.file} has {8 * pointer_bytes}-bit pointers; compile it with `-64`"
        )
    segments, relocations = _program_data(cursor.part(token_bytes, "the program's patch list"))
    kernels = [_kernel(cursor) for _ in range(count)]
    kernels = [kernel for kernel in kernels if kernel.name != _SYMBOL_HOLDER]
    return Module(cursor.file, device or _part_named(cursor.file), segments, relocations, kernels)


def _part_named(file: str) -> ir.DeviceInfo:
    """The part that a file's name shows, or else Skylake. No field of the file names one."""
    name, families = PurePath(file).name.lower(), "|".join(devices.gen9_families())
    named = [devices.device(each) for each in re.findall(rf"_({families})(?![a-z0-9])", name)]
    # ocloc's own suffix outweighs what comes before it, which is the name of the source.
    if "_gen9lp" in name:
        return devices.device("glk")  # the low-power parts all have the same limits
    if "_gen9core" in name:
        named = [part for part in named if not part.low_power]
    return named[-1] if named else devices.device("skl")


def _program_data(cursor: Cursor) -> tuple[dict[Segment, bytes], list[Relocation]]:
    segments: dict[Segment, bytes] = {}
    pointers = []
    while cursor.left:
        token = read_token(cursor)
        if token.tag in (Tag.CONSTANT_DATA, Tag.GLOBAL_DATA):
            is_constant = token.tag == Tag.CONSTANT_DATA
            *_, number, size = token.words(2 if is_constant else 3)
            # The data follows the token, outside its size.
            segments[Segment(is_constant, number)] = cursor.take(size, "program-scope data")
        elif token.tag in (Tag.POINTER_IN_CONSTANTS, Tag.POINTER_IN_GLOBALS):
            pointers.append(token)
        elif token.tag not in IGNORED_TAGS:
            raise ir.UnsupportedError(
                f"{cursor.file} has the program patch token {token.tag}, which is not supported"
            )
    return segments, [_relocation(token, segments) for token in pointers]


def _relocation(token: Token, segments: dict[Segment, bytes]) -> Relocation:
    number, low, high, target_is_constant, target_number = token.words(5)
    holder = Segment(token.tag == Tag.POINTER_IN_CONSTANTS, number)
    target = Segment(bool(target_is_constant), target_number)
    offset = high << 32 | low
    if target not in segments or offset + POINTER_BYTES > len(segments.get(holder, b"")):
        raise token.error("a relocation lies outside the program's data")
    return Relocation(holder, offset, target)


def _kernel(cursor: Cursor) -> Kernel:
    # The checksum is not verified, so that code which was patched by hand loads.
    header = cursor.words(10, "a kernel header")
    name_bytes, token_bytes, heap_bytes, general, dynamic, surface, code_bytes = header[3:]
    name = cursor.text(name_bytes, "a kernel's name")
    code = cursor.part(heap_bytes, "a kernel's code heap").take(code_bytes, "a kernel's code")
    cursor.part(general + dynamic, "a kernel's state")
    surface_heap = cursor.part(surface, "a kernel's surface heap")
    patch_list = cursor.part(token_bytes, "a kernel's patch list")
    tokens = []
    while patch_list.left:
        tokens.append(read_token(patch_list))
    return Kernel(name, code, surface_heap, tokens)
