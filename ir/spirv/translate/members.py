"""The layout of a block as the program records it, for binding to hold numpy records to."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from ir.declarations import Member
from ir.spirv.translate.limits import MAX_LAYOUT_PARTS
from ir.spirv.translate.types import Layout, Repeated, ScalarType, Struct
from ir.types import u32


def block_layout(blocks: Sequence[Struct]) -> tuple[Member, ...]:
    """The layout of a binding that has these blocks. One packed array of scalars needs none."""
    members: list[Member] = []
    for number, block in enumerate(dict.fromkeys(blocks)):
        own = members_of(block, Member.plain_name(block.name) + (f"#{number}" if number else ""))
        match own:
            case [Member(type=type, offset=0, strides=[stride])] if stride == type.size:
                return ()
            case []:
                return ()
        members += own
    return tuple(members)


def members_of(type: Layout, path: str = "") -> tuple[Member, ...]:
    """The scalar members of a type, or none if it has too many parts to list."""
    parts = list(itertools.islice(_parts(type, path, 0, (), ()), MAX_LAYOUT_PARTS + 1))
    return tuple(filter(None, parts)) if len(parts) <= MAX_LAYOUT_PARTS else ()


def _parts(
    type: Layout, path: str, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]
) -> Iterator[Member | None]:
    """A None for each struct lets the caller stop in a vast nest of empty ones."""
    if isinstance(type, ScalarType):
        yield Member(path, type.type or u32, offset, shape, strides)
    elif isinstance(type, Repeated):
        shape, strides = (*shape, type.length or 0), (*strides, max(type.stride, 1))
        yield from _parts(type.element, path + "[]", offset, shape, strides)
    elif isinstance(type, Struct):
        yield None
        taken: set[str] = set()
        for number, member in enumerate(type.members):
            name = Member.plain_name(type.member_names[number])
            if not name or name in taken:
                name = f"{name}#{number}"
            taken.add(name)
            start = offset + type.offsets[number]
            yield from _parts(member, f"{path}.{name}", start, shape, strides)
