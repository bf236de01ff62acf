"""Compiles the interpreter once per install, and loads it ever after.

It keeps what numba's `cache=True` keeps, but through `sim.cache_dir`. numba's own cache has one
folder setting for the whole process, watches one source file, has no checksum, and imports most of
the compiler before it loads anything.
"""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import os
import pickle
import sys
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np

import ir
from sim import cache_dir
from sim.llvm import host

_lock = threading.RLock()
_work: Callable[..., None] | None = None

if hasattr(os, "register_at_fork"):  # a child must not inherit half a compile
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def is_loaded() -> bool:
    return _work is not None


def is_ready() -> bool:
    """Whether the interpreter can run without being compiled first. This doesn't import numba."""
    return is_loaded() or cache_dir.has_entry(_entry_name())


def load_work() -> Callable[..., None]:
    """`schedule.work` as machine code. It does not check its arguments' types."""
    global _work
    with _lock:
        if _work is None:
            stored = cache_dir.read_entry(_entry_name())
            _work = _compile() if stored is None else _rebuild(stored)
        return _work


@functools.cache
def _entry_name() -> str:
    """Depends on all that the machine code does."""
    package, ir_package = Path(__file__).parents[1], Path(ir.__file__).parent
    sources = [package / name for name in ("interpreter", "llvm", "protocol.py")]
    sources += [ir_package / name for name in ("opcodes.py", "types.py")]
    for name in ("numba", "llvmlite"):
        spec = importlib.util.find_spec(name)
        assert spec is not None and spec.origin is not None
        sources += Path(spec.origin).parent.glob("_version.py")
    settings = sorted(
        (name, value)
        for name, value in os.environ.items()
        if name.startswith("NUMBA_") and not name.endswith(("_CACHE_DIR", "_NUM_THREADS"))
    )
    machine = host.triple(), host.cpu_name(), host.features()
    versions = sys.implementation.cache_tag, getattr(sys, "abiflags", ""), np.__version__
    key = repr((cache_dir.source_digest(*sources), settings, machine, versions))
    return f"interpreter-{hashlib.sha256(key.encode()).hexdigest()[:32]}"


def _compile() -> Callable[..., None]:
    import numba

    if numba.config.DISABLE_JIT:
        raise ir.UnsupportedError(
            'the interpreter needs numba\'s JIT: unset NUMBA_DISABLE_JIT, or pass engine="native"'
        )
    print(
        f"gen9sim: compiling the interpreter, once, into {cache_dir.cache_dir()}",
        file=sys.stderr,
        flush=True,
    )
    from numba.core.serialize import dumps

    from sim.interpreter.schedule import compile_work

    result = compile_work()
    cache_dir.write_entry(_entry_name(), dumps(result._reduce()))
    work: Callable[..., None] = result.entry_point
    return work


def _rebuild(stored: bytes) -> Callable[..., None]:
    from numba.core.compiler import CompileResult
    from numba.core.compiler_lock import global_compiler_lock
    from numba.core.registry import cpu_target

    with global_compiler_lock:
        result = CompileResult._rebuild(cpu_target.target_context, *pickle.loads(stored))
    work: Callable[..., None] = result.entry_point
    return work
