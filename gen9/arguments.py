"""What a binary takes from its caller, and where its threads expect to find it."""

from __future__ import annotations

from typing import Literal, TypeAlias

import attrs

import ir


@attrs.frozen
class BufferArgument:
    """Memory that the code reaches by binding-table index `surface`, or by its 64-bit address.

    With no `type` it takes any array. One with `contents` is the binary's own, such as constant
    data: the caller does not give it, and each run starts from those bytes.
    """

    name: str
    type: ir.Type | None = None
    surface: int | None = attrs.field(default=None, kw_only=True)
    read_only: bool = attrs.field(default=False, kw_only=True)
    contents: bytes | None = attrs.field(default=None, kw_only=True, repr=False)


@attrs.frozen
class ValueArgument:
    """A scalar, or `length` elements. A struct is its bytes, as u8."""

    name: str
    type: ir.Type
    length: int = 1


@attrs.frozen
class SharedArgument:
    """OpenCL's local pointer: shared memory whose size in bytes the caller gives."""

    name: str
    alignment: int = 4


Argument: TypeAlias = BufferArgument | ValueArgument | SharedArgument

FieldKind: TypeAlias = Literal[
    "local_id",  # a u16 for each channel, of axis `index`
    "argument",  # a value's bytes from byte `index` on; a buffer's address; a shared offset
    "workgroup_size",  # of axis `index`
    "num_workgroups",  # of axis `index`
    "global_size",  # of axis `index`
    "dimensions",  # how many axes the dispatch has
    "scratch_address",  # the 64-bit address of byte `index` of the thread's scratch memory
]


@attrs.frozen
class PayloadField:
    """Something that a thread finds at byte `offset` of its general registers when it starts."""

    kind: FieldKind
    offset: int
    size: int = 4  # in bytes; `local_id` has none of its own
    argument: str = attrs.field(default="", kw_only=True)
    index: int = attrs.field(default=0, kw_only=True)


def simulated_address(position: int) -> int:
    """The address of the buffer at this position among a binary's arguments.

    Each has 4 GiB to itself, so the high dword tells them apart. Position -1 is scratch memory.
    """
    return position + 2 << 32
