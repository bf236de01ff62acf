"""Rules for the payload layout: each entry has room of its own for what it receives."""

from __future__ import annotations

from collections.abc import Hashable

from ir.declarations import RegisterClass
from ir.operands import PACKED, Grf, VReg
from ir.program import Program
from ir.types import u16, u32
from ir.validation.codes import Code
from ir.validation.context import Context
from ir.validation.registers import check_bytes, storage

_HEADER_BYTES = 8 * u32.size


def payload_entries(program: Program) -> list[tuple[str, VReg | Grf, int]]:
    """The name, register and size in bytes of each entry that the layout has."""
    layout, id_bytes = program.payload, max(program.width, 1) * u16.size
    entries = (
        ("header", layout.header, _HEADER_BYTES),
        ("local_id_x", layout.local_id_x, id_bytes),
        ("local_id_y", layout.local_id_y, id_bytes),
        ("local_id_z", layout.local_id_z, id_bytes),
        ("uniforms", layout.uniforms, max(program.push_constant_bytes, 0)),
    )
    return [(name, entry, size) for name, entry, size in entries if entry is not None]


def check_payload(context: Context) -> None:
    program = context.program
    context.place = program.location
    taken: list[tuple[str, Hashable, int, int]] = []
    for name, entry, size in payload_entries(program):
        with context.about(f"payload entry {name}"):
            if not check_bytes(context, entry, size):
                continue
            shown = context.show(entry)
            if entry.negate or entry.absolute or entry.region != PACKED:
                context.fault(
                    Code.InvalidPayloadEntry, f"{shown} takes no region, negate or absolute here"
                )
            if (
                isinstance(entry, VReg)
                and program.registers[entry.index].kind is not RegisterClass.payload
            ):
                context.fault(Code.InvalidPayloadEntry, f"declare {shown} with kind='payload'")
            owner, start = storage(context, entry)
            for other, other_owner, other_start, other_end in taken:
                if owner == other_owner and max(start, other_start) < min(start + size, other_end):
                    context.fault(Code.InvalidPayloadEntry, f"{shown} overlaps {other}; move one")
            taken.append((name, owner, start, start + size))
