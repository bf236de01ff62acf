"""A kernel's arguments, as its OpenCL source declares them."""

from __future__ import annotations

import re

import ir
from gen9.binary.arguments import Argument, BufferArgument, SharedArgument, ValueArgument
from gen9.binary.ocloc.tokens import Token
from ir.declarations import Member

_TYPES = {
    "char": ir.i8,
    "uchar": ir.u8,
    "short": ir.i16,
    "ushort": ir.u16,
    "int": ir.i32,
    "uint": ir.u32,
    "long": ir.i64,
    "ulong": ir.u64,
    "half": ir.f16,
    "float": ir.f32,
    "double": ir.f64,
}
_BUILT_IN = re.compile(rf"(?:atomic_)?({'|'.join(_TYPES)})(2|3|4|8|16)?")
_SPELLING = re.compile(r"(.*);([0-9]{1,5})")  # a type's name and its size: "float4*;8"


def _description(token: Token) -> tuple[int, list[str]]:
    """The position; then the address space, access, name, type and qualifiers."""
    body = token.body
    position, *sizes = body.words(6, "an argument's description")
    return position, [body.text(size, "an argument's text") for size in sizes]


def declares_pipe(token: Token) -> bool:
    """The other tokens take a pipe for a plain buffer."""
    _, (*_, qualifiers) = _description(token)
    return "pipe" in qualifiers.split()


def declared_argument(token: Token) -> tuple[int, Argument]:
    """The position and the argument that an ARGUMENT_INFO token describes."""
    position, (space, _, name, spelling, qualifiers) = _description(token)
    name = name or f"arg{position}"
    if not (parts := _SPELLING.fullmatch(spelling)):
        raise token.error(f"argument {name!r} has the type {spelling!r}")
    # The file has a typedef's name only, so it is as opaque as a struct.
    built_in = _BUILT_IN.fullmatch(parts[1].removesuffix("*").strip())
    element = _TYPES[built_in[1]] if built_in else None
    if space == "__local":
        return position, SharedArgument(name)
    if space in ("__global", "__constant"):
        read_only = space == "__constant" or "const" in qualifiers.split()
        layout = []
        if built_in and element and built_in[2]:
            lanes = int(built_in[2])
            stride = (4 if lanes == 3 else lanes) * element.size
            layout = [Member("[][]", element, 0, (0, lanes), (stride, element.size))]
        return position, BufferArgument(name, element, read_only=read_only, layout=layout)
    if space != "__private":
        raise token.error(f"argument {name!r} is in the address space {space!r}")
    if built_in and element:
        return position, ValueArgument(name, element, int(built_in[2] or 1))
    return position, ValueArgument(name, ir.u8, int(parts[2]))
