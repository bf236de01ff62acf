"""What a `surface_message` asks for, and how its payload and response are laid out."""

from __future__ import annotations

import enum

import attrs

from ir.types import Type, u32

DWORD_BYTES = 4
QWORD_BYTES = 8
MOST_COMPONENTS = 4  # the dwords that a read or a write moves for each lane
BLOCK_DWORDS = (4, 8, 16)  # the sizes of a block read
BLOCK_OFFSET_BYTE = 8  # where its header has its offset

# The rows of a sampler message, in order: a depth to compare with, a level of detail, coordinates
# u, v and r, a cube's layer, and gradients and offsets. Rows that are left off the end are zero.
_GRADIENTS = "u dudx dudy v dvdx dvdy r drdx drdy layer"
SAMPLER_PARAMETERS = {
    operation: tuple(names.split())
    for operation, names in {
        "ld": "u v lod r",
        "ld_lz": "u v r",
        "resinfo": "lod",
        "sample_l": "lod u v r layer",
        "sample_l_c": "depth lod u v r layer",
        "sample_lz": "u v r layer",
        "sample_c_lz": "depth u v r layer",
        "sample_d": _GRADIENTS,
        "sample_d_c": f"depth {_GRADIENTS}",
        "gather4": "u v r layer",
        "gather4_c": "depth u v r layer",
        "gather4_po": "u v offu offv r",
        "gather4_po_c": "depth u v offu offv r",
    }.items()
}
TYPED_PARAMETERS = ("u", "v", "r", "lod")
MOST_SAMPLER_PAYLOAD = 11  # registers, with the header
# In a sampler's header: a dword with three signed offsets of 4 bits, a bit for each channel that is
# not returned, and the channel to gather; then the address of sampler 0, in a table of states.
CONTROL_DWORD, OFFSET_BITS, MASK_BIT, GATHERED_BIT = 2, (8, 4, 0), 12, 16
STATES_DWORD, SAMPLER_STATE_BYTES = 3, 16
OFFSET_NAMES = ("offu", "offv", "offr")
SURFACE_MASK, SAMPLER_BIT = 0xFF, 8  # of a descriptor
DESCRIPTOR_SAMPLERS = 16  # for further ones, a header moves the address of sampler 0


class MessageKind(enum.Enum):
    """What a `Message` does: move dwords, bytes or whole registers or texels, or act atomically."""

    read = "read"
    write = "write"
    byte_read = "byte_read"
    byte_write = "byte_write"
    atomic = "atomic"
    spill = "spill"
    fill = "fill"
    typed_read = "typed_read"
    typed_write = "typed_write"
    typed_atomic = "typed_atomic"
    sampler = "sampler"
    block_read = "block_read"


_TYPED = (MessageKind.typed_read, MessageKind.typed_write, MessageKind.typed_atomic)
_READS = (
    *(MessageKind.read, MessageKind.byte_read, MessageKind.fill),
    *(MessageKind.typed_read, MessageKind.sampler, MessageKind.block_read),
)


@attrs.frozen
class Message:
    """A request to the data port or to the sampler.

    The payload is an optional one-register header, a byte address for each of `lanes` lanes, then
    the data. Data and response hold a dword for each lane, one whole component after another.
    In a 64-bit atomic, addresses, data and response are all a qword for each lane. With `a64`, the
    message goes to `MEMORY`, and each address is a qword.

    A spill or fill has a header and no addresses: it moves `registers` whole registers to or from
    byte `offset` of the thread's scratch memory.

    A block read has a header and no addresses: lane n reads the nth dword from the byte offset
    in dword 2 of the header.

    A typed or sampler message goes to an image, and has `parameters` rows in place of addresses.
    `control` and `sampler` repeat what a sampler's header says, for a run does not read that.
    If the instruction has a descriptor too, in a0.0, that and the header choose among the elements
    of the image and of the sampler.
    """

    kind: MessageKind
    lanes: int = 8
    components: int = 0b0001  # read and write: bit c moves the dword at address + 4c
    type: Type = u32  # byte messages: the size moved; atomics: the type operated on
    atomic: str = ""  # the name of an atomic opcode, as in "atomic_add"
    header: bool = False
    offset: int = 0
    registers: int = 1
    a64: bool = attrs.field(default=False, kw_only=True)
    operation: str = attrs.field(default="", kw_only=True)  # of the sampler, as in "sample_l"
    parameters: int = attrs.field(default=1, kw_only=True)
    sampler: int = attrs.field(default=0, kw_only=True)  # a slot
    control: int = attrs.field(default=0, kw_only=True)

    @property
    def is_for_image(self) -> bool:
        return self.kind is MessageKind.sampler or self.kind in _TYPED

    @property
    def is_atomic(self) -> bool:
        return self.kind is MessageKind.atomic or self.kind is MessageKind.typed_atomic

    @property
    def only_reads(self) -> bool:
        return self.kind in _READS

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """All the rows that a message for an image may have before its data."""
        return (
            TYPED_PARAMETERS if self.kind in _TYPED else SAMPLER_PARAMETERS.get(self.operation, ())
        )

    @property
    def channels(self) -> list[int]:
        """The numbers of the bits that are set in `components`."""
        return [channel for channel in range(4) if self.components >> channel & 1]

    @property
    def moves_registers(self) -> bool:
        return self.kind is MessageKind.spill or self.kind is MessageKind.fill

    @property
    def lane_bytes(self) -> int:
        """The room that a lane takes in each component."""
        wide = self.kind is MessageKind.atomic and self.type.size == QWORD_BYTES
        return QWORD_BYTES if wide else DWORD_BYTES

    @property
    def address_bytes(self) -> int:
        """The room that a lane takes in the addresses."""
        return QWORD_BYTES if self.a64 else self.lane_bytes

    def address_registers(self, grf_bytes: int) -> int:
        """The length of the addresses in registers."""
        if self.kind is MessageKind.block_read:
            return 0
        return -(-self.lanes * self.address_bytes // grf_bytes)

    def registers_per_component(self, grf_bytes: int) -> int:
        return -(-self.lanes * self.lane_bytes // grf_bytes)

    @property
    def data_components(self) -> int:
        """How many components of data follow the addresses in the payload."""
        if self.is_atomic:
            return {"atomic_load": 0, "atomic_compare_exchange": 2}.get(self.atomic, 1)
        if self.kind in (MessageKind.write, MessageKind.typed_write):
            return self.components.bit_count()
        return int(self.kind is MessageKind.byte_write)

    @property
    def further_rows(self) -> int:
        """How many rows of the payload follow the addresses, or the first parameter."""
        return self.parameters - 1 + self.data_components

    @property
    def response_components(self) -> int:
        """How many components the response has. An atomic may also leave its response out."""
        if self.kind in (MessageKind.read, MessageKind.typed_read, MessageKind.sampler):
            return self.components.bit_count()
        if self.is_atomic:
            return int(self.atomic != "atomic_store")
        return int(self.kind in (MessageKind.byte_read, MessageKind.block_read))

    def payload_length(self, grf_bytes: int) -> int:
        """The length of the payload in registers, over both of its spans."""
        if self.moves_registers:
            return self.header + (self.registers if self.kind is MessageKind.spill else 0)
        rest = self.further_rows * self.registers_per_component(grf_bytes)
        return self.header + self.address_registers(grf_bytes) + rest

    def response_length(self, grf_bytes: int) -> int:
        """The length of the response in registers."""
        if self.kind is MessageKind.fill:
            return self.registers
        return self.response_components * self.registers_per_component(grf_bytes)
