"""Names the array and the element at a byte offset, as the user knows them."""

from __future__ import annotations

from typing import NamedTuple

import gen9
from gen9.binary.arguments import STAND_IN, simulated_address
from ir.addresses import NOWHERE
from sim.lir.code import Const, SpaceKind
from sim.runtime.launch import Launch
from sim.tools.checks.memory.sites import Site

_ADDRESSES = 1 << 32
_GUARDED_BYTES = 128  # from `NOWHERE` on; an offset that is nearer to zero is a negative index


class Element(NamedTuple):
    """Machine code may have lost the name or the index."""

    noun: str
    name: str | None = None
    index: int | None = None  # type: ignore[assignment]
    length: int | None = None

    def __str__(self) -> str:
        if self.name is None:
            return self.noun
        return f"{self.noun} {self.name!r}" if self.index is None else f"{self.name}[{self.index}]"


STRAY = Element("a 64-bit address that is in no buffer")


def signed(offset: int) -> int:
    return offset - _ADDRESSES if offset >= _ADDRESSES // 2 else offset


def element_at(launch: Launch, site: Site, offset: int) -> Element:
    space, program = site.space, launch.program
    if launch.binary and is_stand_in(launch, site):
        return _in_shared_memory(launch.binary, site, NOWHERE.bits)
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
                index = signed(offset) // declared.type.size
                return Element(noun, space.name, index, declared.length)
    return _counted("memory", space.name, signed(offset), space.size, site.size)


def is_stand_in(launch: Launch, site: Site) -> bool:
    """Whether `gen9.compile` put this write in place of some access outside shared memory."""
    buffers = launch.prepared.kernel.buffers
    is_own = site.space.kind is SpaceKind.BUFFER and buffers[site.space.start].contents
    return bool(launch.binary and is_own) and site.space.name.startswith(STAND_IN)


def _counted(noun: str, name: str, offset: int, size: int, element_bytes: int) -> Element:
    return Element(noun, name, offset // element_bytes, size // element_bytes)


def _is_guarded(binary: gen9.Binary, offset: int) -> bool:
    """Whether `gen9.compile` put this offset in place of one that left its array."""
    return binary.producer == "gen9sim" and (offset - NOWHERE.bits) % _ADDRESSES < _GUARDED_BYTES


def _in_buffer(launch: Launch, site: Site, offset: int) -> Element:
    position, binary, message = site.space.start, launch.binary, site.message(launch)
    buffers = launch.prepared.kernel.buffers
    if offset >= launch.buffers.arrays[position].nbytes:
        offset = signed(offset)
    if binary and message and message.a64 and offset < 0:
        above = _buffer_above(binary, site.space.name)
        if isinstance(site.op.args[0], Const) or above is None:
            return STRAY
        position = [buffer.name for buffer in buffers].index(above)
    buffer, array = buffers[position], launch.buffers.arrays[position]
    untyped_bytes = array.itemsize if array.itemsize > 1 else site.size
    element_bytes = buffer.type.size if buffer.type else untyped_bytes
    element = _counted("buffer", buffer.name, offset, array.nbytes, element_bytes)
    if binary and _is_guarded(binary, offset):
        return element._replace(index=None)
    return element


def _buffer_above(binary: gen9.Binary, name: str) -> str | None:
    """A negative index borrows from an address's high dword, which is what picks the buffer."""
    addresses = {
        argument.name: simulated_address(position)
        for position, argument in enumerate(binary.arguments)
        if isinstance(argument, gen9.BufferArgument)
    }
    return next((n for n, at in addresses.items() if at == addresses[name] + _ADDRESSES), None)


def _in_shared_memory(binary: gen9.Binary, site: Site, offset: int) -> Element:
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
        return _counted(
            "shared array", name, signed((offset - start) % _ADDRESSES), size, type.size
        )
    pointers = [a.name for a in binary.arguments if isinstance(a, gen9.SharedArgument)]
    name = pointers[0] if len(pointers) == 1 and not binary.shared_bytes else site.space.name
    return _counted("shared array", name, signed(offset), site.space.size, site.size)
