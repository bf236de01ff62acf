"""Compiles the interpreter and its hooks once per install, and loads them ever after.

It keeps what numba's `cache=True` keeps, but through `sim.cache`. numba's own cache has one
folder setting for the whole process, watches one source file, has no checksum, and imports most of
the compiler before it loads anything.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
import pickle
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import ir
from sim.cache.entries import has_entry, read_entry, turn_to_make, write_entry
from sim.cache.folder import cache_dir
from sim.cache.names import entry_name, source_digest
from sim.llvm import host

_lock = threading.RLock()
_loaded: dict[str, Any] = {}  # numba's compile results, by the module that gave them
_SCHEDULE = "sim.interpreter.schedule"

if hasattr(os, "register_at_fork"):  # a child must not inherit half a compile
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def is_loaded() -> bool:
    return _SCHEDULE in _loaded


def is_ready() -> bool:
    """Whether the interpreter can run without being compiled first. This doesn't import numba."""
    return is_loaded() or has_entry(_entry_name(_SCHEDULE, "interpreter"))


def load_work() -> Callable[..., None]:
    """`schedule.work` as machine code. It does not check its arguments' types."""
    work: Callable[..., None] = load(_SCHEDULE, "interpreter").entry_point
    return work


def load(module: str, title: str) -> Any:
    """numba's compile result from the `compiled()` of a module, which only a cold cache imports.

    The code may depend on the module's own package and on the interpreter.
    """
    with _lock:
        if module not in _loaded:
            _loaded[module] = _read_or_compile(module, title)
        return _loaded[module]


def _read_or_compile(module: str, title: str) -> Any:
    name = _entry_name(module, title)
    if (stored := read_entry(name)) is None:
        with turn_to_make(name):
            if (stored := read_entry(name)) is None:
                return _compile(module, title)
    return _rebuild(stored)


@functools.cache
def _entry_name(module: str, title: str) -> str:
    """Depends on all that the machine code does."""
    package, ir_package = Path(__file__).parents[1], Path(ir.__file__).parent
    sources = [package / name for name in ("interpreter", "llvm", "protocol.py")]
    sources += [ir_package / name for name in ("opcodes.py", "types.py")]
    if module != _SCHEDULE:
        sources.append(package.joinpath(*module.split(".")[1:-1]))
    spec = importlib.util.find_spec("numba")
    assert spec is not None and spec.origin is not None
    sources += Path(spec.origin).parent.glob("_version.py")
    settings = sorted(
        (name, value)
        for name, value in os.environ.items()
        if name.startswith("NUMBA_") and not name.endswith(("_CACHE_DIR", "_NUM_THREADS"))
    )
    versions = sys.implementation.cache_tag, getattr(sys, "abiflags", ""), np.__version__
    return entry_name(title, source_digest(*sources), settings, host.description(), versions)


def _compile(module: str, title: str) -> Any:
    import numba

    if numba.config.DISABLE_JIT:
        raise ir.UnsupportedError(
            'the interpreter needs numba\'s JIT: unset NUMBA_DISABLE_JIT, or pass engine="native"'
        )
    print(
        f"gen9sim: compiling the {title}, once, into {cache_dir()}",
        file=sys.stderr,
        flush=True,
    )
    from numba.core.serialize import dumps

    result = importlib.import_module(module).compiled()
    write_entry(_entry_name(module, title), dumps(result._reduce()))
    return result


def _rebuild(stored: bytes) -> Any:
    from numba.core.compiler import CompileResult
    from numba.core.compiler_lock import global_compiler_lock
    from numba.core.registry import cpu_target

    with global_compiler_lock:
        return CompileResult._rebuild(cpu_target.target_context, *pickle.loads(stored))
