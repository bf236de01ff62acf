"""What a `surface_message` asks for, and how its payload and response are laid out."""

from __future__ import annotations

import enum

import attrs

from ir.types import Type, u32

DWORD_BYTES = 4


class MessageKind(enum.Enum):
    read = "read"
    write = "write"
    byte_read = "byte_read"
    byte_write = "byte_write"
    atomic = "atomic"


@attrs.frozen
class Message:
    """A data-port request.

    The payload is an optional one-register header, a byte address for each of `lanes` lanes, then
    the data. Data and response hold a dword for each lane, one whole component after another.
    """

    kind: MessageKind
    lanes: int = 8
    components: int = 0b0001  # read and write: bit c moves the dword at address + 4c
    type: Type = u32  # byte messages: the size moved; atomics: the type operated on
    atomic: str = ""  # the name of an atomic opcode, as in "atomic_add"
    header: bool = False

    def registers_per_component(self, grf_bytes: int) -> int:
        return -(-self.lanes * DWORD_BYTES // grf_bytes)

    @property
    def data_components(self) -> int:
        if self.kind is MessageKind.atomic:
            return {"atomic_load": 0, "atomic_compare_exchange": 2}.get(self.atomic, 1)
        if self.kind is MessageKind.write:
            return self.components.bit_count()
        return int(self.kind is MessageKind.byte_write)

    @property
    def response_components(self) -> int:
        """An atomic may also leave its response out."""
        if self.kind is MessageKind.read:
            return self.components.bit_count()
        if self.kind is MessageKind.atomic:
            return int(self.atomic != "atomic_store")
        return int(self.kind is MessageKind.byte_read)

    def payload_length(self, grf_bytes: int) -> int:
        """In registers, over both payload spans."""
        return self.header + (1 + self.data_components) * self.registers_per_component(grf_bytes)

    def response_length(self, grf_bytes: int) -> int:
        return self.response_components * self.registers_per_component(grf_bytes)
