"""Every use that gen9sim makes of a private or undocumented name of numba or llvmlite.

Any release may move such a name. So setup.cfg bounds both packages, and
`tests/sim/engines/test_compat.py` says which name has moved and refuses one in any other module.
Importing this module imports neither package.
"""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import importlib.util
import operator
import pickle
import sys
import threading
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

# The global locks, as the module and the path in it to the `threading.RLock`.
_LOCKS = {
    "numba.core.compiler_lock": "global_compiler_lock._lock",
    "llvmlite.binding.ffi": "lib._lock._lock",
}
# Without numba's runtime nothing counts references, and jitted code cannot allocate.
_BARE = {"error_model": "numpy", "_nrt": False}

_importing = threading.RLock()  # only taken inside `sheltered`, so no fork finds it held


def global_locks() -> Iterator[Any]:
    """The global lock of each of the two packages that has been imported."""
    for module, path in _LOCKS.items():
        with contextlib.suppress(AttributeError):  # it is not imported yet
            yield operator.attrgetter(path)(sys.modules.get(module))


# numba: compiling, storing and loading a function


class LoadedFunction(NamedTuple):
    """A function that numba compiled, loaded into this process."""

    call: Callable[..., None]  # for Python; it does not check its arguments' types
    address: int  # for machine code, in the C convention; 0 unless compiled as a callback
    owner: object  # which keeps the code loaded


def numba_version_file() -> Path:
    """A file that differs between numba's releases. Finding it does not import numba."""
    spec = importlib.util.find_spec("numba")
    assert spec is not None and spec.origin is not None
    return Path(spec.origin).with_name("_version.py")


def import_numba() -> None:
    """Imports numba, one thread at a time: its circular imports could show a half-made module."""
    with _importing:
        importlib.import_module("numba.core.registry")


def compiler_lock() -> contextlib.AbstractContextManager[object]:
    """numba's lock for all of its compiler, which one thread may take more than once."""
    import_numba()
    from numba.core.compiler_lock import global_compiler_lock

    lock: contextlib.AbstractContextManager[object] = global_compiler_lock
    return lock


def is_jit_disabled() -> bool:
    import_numba()
    from numba.core import config

    return bool(config.DISABLE_JIT)


def jit_helper(function: Callable[..., Any]) -> Any:
    """Marks a function that only other jitted functions call, and so needs no wrappers."""
    import numba

    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_BARE)(function)


def compile_function(
    function: Callable[..., None], signature: tuple[Any, ...], *, is_callback: bool
) -> bytes:
    """Compiles a function for one signature, to bytes that `load_function` takes in any process.

    It runs without the GIL. Machine code can call it if it `is_callback`.
    """
    import numba
    from numba.core.serialize import dumps

    jitted = numba.njit(signature, nogil=True, no_cfunc_wrapper=not is_callback, **_BARE)(function)
    return bytes(dumps((is_callback, jitted.overloads[signature]._reduce())))


def load_function(stored: bytes) -> LoadedFunction:
    """Loads what `compile_function` gave, without importing the rest of numba's compiler."""
    import_numba()
    from numba.core.compiler import CompileResult
    from numba.core.registry import cpu_target

    with compiler_lock():
        is_callback, parts = pickle.loads(stored)
        result = CompileResult._rebuild(cpu_target.target_context, *parts)
        name = result.fndesc.llvm_cfunc_wrapper_name
        address = int(result.library.get_pointer_to_function(name)) if is_callback else 0
    return LoadedFunction(result.entry_point, address, result)


# numba: inside an intrinsic, which gets a `context` and an llvmlite `builder`


def array_data(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    """The pointer to an array's first element."""
    return context.make_array(array_type)(context, builder, array).data


def emit_memset(builder: Any, pointer: Any, byte: int, count: Any) -> None:
    from numba.core import cgutils

    cgutils.memset(builder, pointer, count, byte)


def emit_memcpy(builder: Any, target: Any, source: Any, count: Any) -> None:
    from numba.core import cgutils

    cgutils.raw_memcpy(builder, target, source, count, 1)


def numba_target(context: Any) -> tuple[str, str]:
    """The triple and the CPU features that numba compiles for, which its settings can change."""
    triple, _, features = context.codegen().magic_tuple()
    return triple, features


def link_module(context: Any, module: Any) -> None:
    """Links a parsed LLVM module into the function that is being compiled."""
    context.active_code_library.add_llvm_module(module)


# llvmlite


def emit_object_unlocked(machine: Any, module: Any) -> bytes:
    """Does what `machine.emit_object` does, but outside the lock that llvmlite has for all of LLVM.

    LLVM allows that for a context and a machine that no other thread uses.
    """
    from llvmlite.binding import ffi

    with ffi.OutputString() as error:
        if not (buffer := ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn(machine, module, 1, error)):
            raise RuntimeError(str(error))
    start, size = ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer)
    try:
        return ctypes.string_at(start, size)
    finally:
        ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)


def new_pass_manager() -> Any:
    """A module pass manager that is freed when it is closed, which llvmlite's own is not."""
    return _pass_manager_class()()


@cache
def _pass_manager_class() -> type:
    from llvmlite.binding import ModulePassManager
    from llvmlite.binding.newpassmanagers import NewPassManager

    # The class inherits two methods of this name, and takes the one that frees nothing.
    return type("PassManager", (ModulePassManager,), {"_dispose": NewPassManager._dispose})
