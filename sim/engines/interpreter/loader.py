"""Compiles the interpreter and its hooks once per install, and loads them ever after.

It keeps what numba's `cache=True` keeps, but through `sim.engines.cache`. numba's own cache has one
folder setting for the whole process, watches one source file, has no checksum, and imports most of
the compiler before it loads anything.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import ir
from sim.engines import compat
from sim.engines.cache.entries import has_entry, read_entry, turn_to_make, write_entry
from sim.engines.cache.folder import cache_dir, tell
from sim.engines.cache.names import entry_name, has_changed, source_digest, source_path
from sim.engines.llvm import host
from sim.engines.processes import call_in_process
from sim.engines.threads import Task, sheltered
from sim.errors import MemoryFor

_loaded: dict[str, compat.LoadedFunction] = {}  # by the module that gave each
_SCHEDULE = "sim.engines.interpreter.schedule"
_INTERLEAVING = "sim.engines.interpreter.interleaving"
# What decides the interpreter's code, and any hook's.
_SOURCES = (
    "ir/addresses.py",
    "ir/message.py",
    "ir/operands.py",
    "ir/ordering.py",
    "ir/types.py",
    "sim/lir/opcodes.py",
    "sim/engines/abi.py",
    "sim/engines/compat.py",
    "sim/engines/interpreter",
    "sim/engines/llvm",
)


@functools.cache
def import_llvm() -> None:
    """Imports llvmlite out of reach of Ctrl-C, since it cannot finish an import that was cut short.

    Call this before anything else imports it.
    """
    with _loading("LLVM"):
        sheltered(host.description)


def is_loaded() -> bool:
    return _SCHEDULE in _loaded


def is_ready() -> bool:
    """Whether the interpreter can run without being compiled first. This doesn't import numba."""
    return is_loaded() or has_entry(_entry_name(_SCHEDULE, "interpreter"))


def load_work() -> Callable[..., None]:
    """Loads `schedule.work` as machine code. It does not check its arguments' types."""
    return load(_SCHEDULE, "interpreter").call


def load_interleave() -> Callable[..., None]:
    """Loads `interleaving.interleave` as machine code. It does not check its arguments' types."""
    return load(_INTERLEAVING, "seeded scheduler").call


def load(module: str, title: str) -> compat.LoadedFunction:
    """Loads the function that a module's `compiled()` gives. Only a cold cache imports the module.

    A hook is a module or package named `jit`. Its code may depend on the `abi.py` beside it, and on
    `_SOURCES`.
    """
    if module not in _loaded:
        stored = _read_or_compile(module, title)
        with _loading(f"the {title}"):
            sheltered(functools.partial(_load_once, module, stored))
    return _loaded[module]


@contextlib.contextmanager
def _loading(what: str) -> Iterator[None]:
    """Turns a library's failure to load for lack of memory into an error that says so."""
    with MemoryFor(f"loading {what}"):
        try:
            yield
        except (ImportError, OSError) as error:
            if "failed to map segment" in f"{error} {error.__context__}":  # in glibc's words
                raise MemoryError from None
            raise


def _read_or_compile(module: str, title: str) -> bytes:
    name = _entry_name(module, title)
    if (stored := read_entry(name)) is None:
        with turn_to_make(name):
            if (stored := read_entry(name)) is None:
                write_entry(name, stored := _compile(module, title))
    return stored


def source_paths(module: str) -> list[Path]:
    """The files and folders whose text decides the machine code of a module's `compiled()`."""
    paths = [*map(source_path, _SOURCES)]
    if module not in (_SCHEDULE, _INTERLEAVING):
        hook = source_path(module.replace(".", "/"))
        paths += hook if hook.is_dir() else hook.with_suffix(".py"), hook.with_name("abi.py")
    return [*paths, compat.numba_version_file()]


@functools.cache
def _entry_name(module: str, title: str) -> str:
    """The cache entry's name, a digest of all that decides the machine code."""
    import_llvm()
    settings = sorted(
        (name, value)
        for name, value in os.environ.items()
        if name.startswith("NUMBA_") and not name.endswith(("_CACHE_DIR", "_NUM_THREADS"))
    )
    versions = sys.implementation.cache_tag, getattr(sys, "abiflags", ""), np.__version__
    digest = source_digest(*source_paths(module))
    return entry_name(title, digest, settings, host.description(), versions)


def _compile(module: str, title: str) -> bytes:
    where = f", once, into {folder}" if (folder := cache_dir()) else ""
    tell(f"compiling the {title}{where}")
    compiled = functools.partial(_compiled, module)
    if has_changed(
        *source_paths(module)
    ):  # another process would not have the layouts that we have
        return sheltered(compiled)
    Task(functools.partial(sheltered, compat.import_numba)).start_or_run()  # ready for the result
    return call_in_process(compiled, f"compiling the {title}")


def _compiled(module: str) -> bytes:
    if compat.is_jit_disabled():
        raise ir.UnsupportedError(
            'the interpreter needs numba\'s JIT: unset NUMBA_DISABLE_JIT, or pass engine="native"'
        )
    stored: bytes = importlib.import_module(module).compiled()
    return stored


def _load_once(module: str, stored: bytes) -> None:
    with compat.compiler_lock():
        if module not in _loaded:
            _loaded[module] = compat.load_function(stored)
