"""Packs a run's arguments so that their memory travels to each worker once, not with each task.

Memory goes in blocks, named by their digest. A task carries only the blocks that its worker may
lack, and a worker that lacks another asks for it.
"""

from __future__ import annotations

import ctypes
import hashlib
import io
import pickle
import weakref
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from sim.errors import ArgumentError, MemoryFor
from sim.runtime.binding.buffers import Array
from sim.runtime.binding.names import Arguments
from sim.runtime.exports import AS_GIVEN, view_exports
from sim.tools.arguments import array_extents

_SMALL_BYTES = 2**14  # a block that is cheaper to send than to ask for

_known = weakref.WeakValueDictionary[bytes, Array]()  # which a forked worker inherits
_latest: list[Array] = []  # keeps the blocks of a worker's last task


class MissingBlocks(Exception):
    """A worker lacks the blocks whose digests are this error's `args`."""


class Parcel(NamedTuple):
    """Arguments, as a pickle whose arrays are views of blocks. It carries those in `blocks`."""

    pickled: bytes
    digests: tuple[bytes, ...]
    blocks: Mapping[bytes, Array]

    def carrying(self, digests: Collection[bytes]) -> Parcel:
        """The parcel with only these blocks, and the small ones."""
        blocks = self.blocks.items()
        kept = {key: block for key, block in blocks if key in digests or block.size <= _SMALL_BYTES}
        return self._replace(blocks=kept)

    def unpack(self) -> dict[Any, Any]:
        """The arguments, which the caller must not change."""
        found = {key: self.blocks.get(key, _known.get(key)) for key in self.digests}
        blocks = {key: block for key, block in found.items() if block is not None}
        if len(self.blocks) < len(self.digests) or not all(key in _known for key in blocks):
            _latest[:] = blocks.values()
            _known.update(blocks)
        if missing := found.keys() - blocks.keys():
            raise MissingBlocks(*missing)
        # Blocks with equal contents are still different memory.
        own = [
            blocks[key].view() if self.digests.index(key) == n else blocks[key].copy()
            for n, key in enumerate(self.digests)
        ]

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, view: Any) -> Array:
                number, offset, shape, dtype, strides = view
                return np.ndarray(shape, dtype, own[number], offset, strides)

        args: dict[Any, Any] = Unpickler(io.BytesIO(self.pickled)).load()
        return args


@MemoryFor("a copy of the arguments")
def pack(args: Arguments) -> Parcel:
    """Copies the arguments into a parcel. Arrays that share memory will share it when unpacked."""
    values = {
        key: value if type(value) in AS_GIVEN else view_exports(value, f"argument {key!r}")
        for key, value in args.items()
    }
    digests, blocks, views = [], {}, {}
    for number, (start, end, arrays) in enumerate(array_extents(values)):
        extent = (ctypes.c_uint8 * (end - start)).from_address(start)
        memory = np.frombuffer(memoryview(extent), np.uint8)
        digests.append(digest := hashlib.sha256(memory.data).digest())
        if (block := _known.get(digest)) is None:
            block = _known[digest] = memory.copy()
        blocks[digest] = block
        for _, array in arrays:
            offset = array.ctypes.data - start
            views[id(array)] = number, offset, array.shape, array.dtype, array.strides

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: object) -> object:
            return views.get(id(value))

    try:
        Pickler(stream := io.BytesIO()).dump(values)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise ArgumentError(
            f"args must hold arrays, numbers, images and samplers: {error}"
        ) from None
    return Parcel(stream.getvalue(), tuple(digests), blocks)


def forget_blocks() -> None:
    """Frees the blocks that this process kept as a worker."""
    _latest.clear()
