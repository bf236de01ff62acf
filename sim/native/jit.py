"""A kernel's native code: from this process's memory, from the disk cache, or compiled."""

from __future__ import annotations

import marshal
from collections import OrderedDict
from functools import cache, lru_cache
from pathlib import Path

from sim.cache.bound import keeps_kernels
from sim.cache.entries import read_entry, write_entry
from sim.cache.names import KERNEL, entry_name, source_digest
from sim.lanecode import Kernel
from sim.llvm import host
from sim.native import codegen
from sim.native.codegen import Library, object_code
from sim.native.linking import split_routines

# All the source that decides a kernel's object code, from the folder that holds the packages.
GENERATOR = (
    "ir/analysis/liveness.py",
    "ir/bit_sets.py",
    "ir/types.py",
    "sim/atomics.py",
    "sim/constants.py",
    "sim/lanecode.py",
    "sim/llvm",
    "sim/native",
    "sim/protocol.py",
)
KERNELS_KEPT = 256
_ROUTINES_KEPT = 256
_MARSHAL_VERSION = 2  # which every Python that shares the cache reads


class NativeKernel:
    """The worker function at `address` stays loaded for as long as this lives."""

    def __init__(self, entry: bytes) -> None:
        function, scratch_bytes, objects = marshal.loads(entry)
        self.scratch_bytes: int = scratch_bytes
        self._library = Library(*objects)
        self.address = self._library.address(function)


_kept: OrderedDict[str, NativeKernel] = OrderedDict()  # by entry; the one used longest ago is first


def compile_kernel(kernel: Kernel, may_fuse: bool, contended: frozenset[int]) -> NativeKernel:
    if native := load_cached(kernel, may_fuse, contended):
        return native
    entry = _generate(kernel, may_fuse, contended)
    name = entry_name(KERNEL, _toolchain(), kernel, may_fuse, contended)
    if keeps_kernels():
        write_entry(name, entry)
    return _keep(name, NativeKernel(entry))


def load_cached(kernel: Kernel, may_fuse: bool, contended: frozenset[int]) -> NativeKernel | None:
    """What `compile_kernel` would give, if that takes no compile."""
    name = entry_name(KERNEL, _toolchain(), kernel, may_fuse, contended)
    if native := _kept.pop(name, None):
        return _keep(name, native)
    if keeps_kernels() and (entry := read_entry(name)):
        return _keep(name, NativeKernel(entry))
    return None


def load_library(title: str, text: str) -> Library:
    """LLVM text of our own, compiled once for each install. `title` is lower-case words."""
    return Library(_shared_object(title, text))


@lru_cache(maxsize=_ROUTINES_KEPT)
def _shared_object(title: str, text: str) -> bytes:
    name = entry_name(title, source_digest(Path(codegen.__file__)), host.description(), text)
    if (code := read_entry(name)) is None:
        write_entry(name, code := object_code(text))
    return code


def _generate(kernel: Kernel, may_fuse: bool, contended: frozenset[int]) -> bytes:
    _import_generator()
    from sim.native.fusion import choose_plan
    from sim.native.worker import ENTRY, emit_worker

    text, scratch_bytes = emit_worker(choose_plan(kernel, may_fuse), contended)
    text, routines = split_routines(text)
    # An entry has its own copy of each routine, so that it is of use whatever else is deleted.
    objects = [object_code(text), *(_shared_object("routine", routine) for routine in routines)]
    return marshal.dumps((ENTRY, scratch_bytes, objects), _MARSHAL_VERSION)


@cache
def _import_generator() -> None:
    """A process that finds all its kernels on disk never does."""
    import sim.native.fusion
    import sim.native.worker  # noqa: F401

    _toolchain.cache_clear()  # the files may have changed since they were digested


def _keep(name: str, native: NativeKernel) -> NativeKernel:
    _kept[name] = native
    while len(_kept) > KERNELS_KEPT:
        _kept.popitem(last=False)
    return native


@cache
def _toolchain() -> object:
    root = Path(__file__).parents[2]
    return source_digest(*(root / path for path in GENERATOR)), host.description()
