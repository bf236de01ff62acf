"""Describes an access: what it does, and which element of which array it reaches."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import gen9
import ir
from gen9.binary.arguments import PRIVATE_STAND_IN, STAND_IN
from gen9.machine.control_flow import graph_of
from gen9.machine.messages import Kind, Message, message_of
from ir.addresses import CLAMP_SPAN, CLAMPED, NOWHERE, OUTSIDE
from ir.declarations import DESCRIPTOR_BYTES, Buffer, Member
from ir.message import Message as SurfaceMessage
from ir.message import MessageKind
from ir.records import field_at, holds_records, record_shape
from sim.lir import opcodes as lir
from sim.lir.code import Op, Space, SpaceKind
from sim.lir.images import DESCRIPTORS
from sim.runtime.addresses import buffer_at, chooses_buffer, range_at
from sim.runtime.launch import Launch
from sim.runtime.texels import level_at, spell_texel
from sim.tools.checks.memory.abi import AccessKind, SiteRole

_USES = {
    lir.LOAD: AccessKind.READ,
    lir.STORE: AccessKind.WRITE,
    lir.ATOMIC_LOAD: AccessKind.ATOMIC_READ,
}


class MemorySite(NamedTuple):
    """A place where the memory check has a hook: an access, or something that orders accesses."""

    number: int
    role: SiteRole
    op: Op
    indices: frozenset[int] = frozenset()  # the origins of the `index`es behind an access's offset
    block: int = 0  # the number of its block

    @property
    def space(self) -> Space:
        assert self.op.space is not None
        return self.op.space

    @property
    def size(self) -> int:
        return self.op.access_type.size

    @property
    def use(self) -> AccessKind:
        return _USES.get(self.op.opcode, AccessKind.ATOMIC_WRITE)

    def instruction(self, launch: Launch) -> ir.Instruction | None:
        piece = launch.prepared.kernel.origins[self.op.origin]
        return piece if isinstance(piece, ir.Instruction) else None

    def message(self, launch: Launch) -> Message | None:
        """The message of the machine instruction, if it is a `send`."""
        location = launch.prepared.kernel.origins[self.op.origin].location
        if launch.binary is None or location is None or location.byte_offset is None:
            return None
        binary = launch.binary
        instruction = graph_of(binary.name, binary.code, binary.width).code[location.byte_offset]
        return message_of(instruction) if instruction.send else None

    def may_be_subgroup_block(self, launch: Launch) -> bool:
        """Whether it may be an OpenCL subgroup block access, where each lane has its own part."""
        if launch.binary is None or launch.binary.producer == "gen9sim":
            return False
        message = self.message(launch)
        return message is not None and "block" in message.kind.name

    def is_hole(self, launch: Launch) -> bool:
        """Whether it loads an unused dword between two that another compiler has merged."""
        binary, load = launch.binary, self.instruction(launch)
        if binary is None or binary.producer == "gen9sim" or self.op.opcode is not lir.LOAD:
            return False
        if load is None or load.location is None or not isinstance(load.results[0], ir.Grf):
            return False
        from gen9.lift.unused_reads import holes  # only machine code pays for the lifter

        unused = holes(binary.name, binary.code, binary.width).get(
            load.location.byte_offset or 0, 0
        )
        target = load.results[0]
        first = target.number * binary.device.grf_bytes
        return all(unused >> first + byte & 1 for byte in target.byte_offsets(load.exec_size))

    def alignment(self, launch: Launch) -> int:
        """The bytes to which its offsets must be aligned. Byte messages may start anywhere."""
        if launch.binary:
            message = self.message(launch)
            return 1 if message is None or message.kind is Kind.byte_scattered else self.size
        instruction = self.instruction(launch)
        moves_bytes = instruction is not None and any(
            isinstance(source, SurfaceMessage)
            and source.kind in (MessageKind.byte_read, MessageKind.byte_write)
            for source in instruction.sources
        )
        return 1 if moves_bytes or self.space.kind is SpaceKind.REGISTERS else self.size


_ADDRESSES = 1 << 32
_GUARDED_BYTES = 128  # from `NOWHERE` on; an offset that is nearer to zero is a negative index


class Element(NamedTuple):
    """An element of an array, as the user knows it. Machine code may lose its name or index."""

    noun: str
    name: str | None = None
    index: int | None = None  # type: ignore[assignment]
    length: int | None = None
    texel: tuple[int, ...] = ()  # its coordinates, in an image
    shape: tuple[int, ...] = ()  # of an array that declares its dimensions
    field: str = ""  # the scalar in a record, as ".pos[2]"

    def __str__(self) -> str:
        if self.name is None:
            return self.noun
        if self.texel and self.index is not None:
            return f"{spell_texel(self.texel)} of {self.name!r}"
        if self.noun == "mapping" and self.name.startswith("0x"):
            return (
                f"element {self.index} of " * (self.index is not None)
                + f"the mapping at {self.name}"
            )
        if self.index is None:
            return f"{self.noun} {self.name!r}"
        is_inside = self.shape and 0 <= self.index < math.prod(self.shape)
        indices = np.unravel_index(self.index, self.shape) if is_inside else (self.index,)
        return f"{self.name}[{', '.join(map(str, indices))}]{self.field}"


IN_NO_BUFFER = Element("a 64-bit address that is in no buffer")


def signed(offset: int) -> int:
    """Reads a 32-bit offset as signed, as it is after a negative index."""
    return offset - _ADDRESSES if offset >= _ADDRESSES // 2 else offset


def element_at(launch: Launch, site: MemorySite, offset: int) -> Element:
    """Names the element that an access reaches at a byte offset."""
    space, program = site.space, launch.program
    if space.kind is SpaceKind.UNIFORM and space.name == DESCRIPTORS:
        return Element("an image")
    if level := level_at(launch, space, offset):
        if offset % _ADDRESSES == OUTSIDE.bits:
            return Element("image", level.name)
        texel, number = level.texel_at(offset % _ADDRESSES)
        return Element("image", level.name, number, math.prod(level.sizes), texel)
    if space.kind is SpaceKind.ADDRESS:
        return _at_address(launch, site, offset)
    if launch.binary and is_stand_in(launch, site):
        return _in_shared_memory(launch.binary, site, NOWHERE.bits)
    if is_stand_in(launch, site, PRIVATE_STAND_IN):
        return Element("a private array")
    if space.kind is SpaceKind.BUFFER:
        return _in_buffer(launch, site, offset)
    if launch.binary and space.kind is SpaceKind.SHARED:
        return _in_shared_memory(launch.binary, site, offset)
    if launch.binary and any(array.name == space.name for array in program.private_arrays):
        # Lanes' copies are interleaved in scratch memory, so an offset does not tell an index.
        return Element("a private array in scratch memory")
    for noun, declarations in (
        ("uniform", program.uniforms),
        ("shared array", program.shared_arrays),
        ("private array", program.private_arrays),
    ):
        for declared in declarations:
            if declared.name == space.name:
                if holds_records(declared.layout):
                    return _in_records(
                        noun, space.name, signed(offset), declared.size, declared.layout
                    )
                index = signed(offset) // declared.type.size
                return Element(
                    noun, space.name, index, declared.length, shape=getattr(declared, "shape", ())
                )
    return _element_by_offset("memory", space.name, signed(offset), space.size, site.size)


def in_buffer(
    launch: Launch, site: MemorySite, address: int, *, strays: bool = False
) -> tuple[MemorySite, int] | None:
    """An access by address as one at an offset in a bound buffer, if that is what it is.

    One that `strays` from a buffer counts too, but not a write to a read-only array.
    """
    reached = range_at(launch, address)
    if strays and reached and address + site.size <= reached.end:
        return None
    # A pointer just below a buffer came from that buffer, by a negative index.
    is_pointer = not (reached or chooses_buffer(launch, site.op))
    if not (found := (reached or strays) and buffer_at(launch, address + is_pointer * 2**31)):
        return None
    space = Space(SpaceKind.BUFFER, found[0], 0, launch.prepared.kernel.buffers[found[0]].name)
    return site._replace(op=site.op._replace(space=space)), address % _ADDRESSES


def _at_address(launch: Launch, site: MemorySite, address: int) -> Element:
    if found := in_buffer(launch, site, address):
        return element_at(launch, *found)
    if (mapped := range_at(launch, address)) is None:
        return Element("memory")
    size = mapped.array.itemsize if mapped.array.itemsize > 1 else site.size
    offset = address - mapped.address
    return _element_by_offset("mapping", mapped.name, offset, mapped.array.nbytes, size)


def is_stand_in(launch: Launch, site: MemorySite, name: str = STAND_IN) -> bool:
    """Whether `gen9.compile` put this access in place of one outside shared or private memory."""
    buffers = launch.prepared.kernel.buffers
    is_own = site.space.kind is SpaceKind.BUFFER and buffers[site.space.start].contents
    return bool(launch.binary and is_own) and site.space.name.startswith(name)


def _element_by_offset(noun: str, name: str, offset: int, size: int, element_bytes: int) -> Element:
    return Element(noun, name, offset // element_bytes, size // element_bytes)


def _in_records(noun: str, name: str, offset: int, size: int, layout: Sequence[Member]) -> Element:
    shape, stride = record_shape(layout)
    element = _element_by_offset(noun, name, offset, size, stride)
    return element._replace(shape=shape, field=field_at(layout, offset % stride))


def _is_guarded(binary: gen9.Binary, offset: int) -> bool:
    """Whether `gen9.compile` put this offset in place of one that left its array."""
    return binary.producer == "gen9sim" and (
        (offset - NOWHERE.bits) % _ADDRESSES < _GUARDED_BYTES
        or CLAMPED.bits <= offset % _ADDRESSES < _ADDRESSES - CLAMP_SPAN
    )


def _in_buffer(launch: Launch, site: MemorySite, offset: int) -> Element:
    position, binary, message = site.space.start, launch.binary, site.message(launch)
    buffers = launch.prepared.kernel.buffers
    if offset >= launch.buffers.arrays[position].nbytes:
        offset = signed(offset)
    if message and message.a64 and 0 <= offset - signed(NOWHERE.bits) < _GUARDED_BYTES:
        return IN_NO_BUFFER
    buffer, array = buffers[position], launch.buffers.arrays[position]
    if buffer.describes:
        return _in_described(buffer, offset - array.nbytes)
    untyped_bytes = array.itemsize if array.itemsize > 1 else site.size
    element_bytes = buffer.type.size if buffer.type else untyped_bytes
    element = _element_by_offset("buffer", buffer.name, offset, array.nbytes, element_bytes)
    if holds_records(buffer.layout):
        element = _in_records("buffer", buffer.name, offset, array.nbytes, buffer.layout)
    if binary and _is_guarded(binary, offset):
        return element._replace(index=None)
    return (
        element._replace(shape=array.shape)
        if buffer.shape and element.length == array.size
        else element
    )


def _in_described(table: Buffer, excess: int) -> Element:
    """`gen9.compile` sends a stray lane as far past its table as its buffer's entry is inside."""
    if 0 <= (entry := excess // DESCRIPTOR_BYTES) < len(table.describes):
        return Element("buffer", table.describes[entry])
    return Element("a buffer that does not exist")


def _in_shared_memory(binary: gen9.Binary, site: MemorySite, offset: int) -> Element:
    if signed(offset) < 0:
        offset |= 1 << 28  # lifting clears this bit, with which Intel's compiler tags a pointer
    arrays = sorted(binary.debug.shared_arrays, key=lambda array: array.offset)
    if _is_guarded(binary, offset) and arrays:
        if len(arrays) > 1:
            return Element(f"one of the shared arrays {', '.join(repr(a.name) for a in arrays)}")
        return Element("shared array", arrays[0].name, None, arrays[0].size // arrays[0].type.size)
    if arrays:  # only the last has no guard
        name, type, start, size = next(
            (a for a in arrays if offset < a.offset + a.size), arrays[-1]
        )
        return _element_by_offset(
            "shared array", name, signed((offset - start) % _ADDRESSES), size, type.size
        )
    pointers = [a.name for a in binary.arguments if isinstance(a, gen9.SharedArgument)]
    name = pointers[0] if len(pointers) == 1 and not binary.shared_bytes else site.space.name
    return _element_by_offset("shared array", name, signed(offset), site.space.size, site.size)
