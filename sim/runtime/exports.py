"""Views the memory that other libraries export, by the buffer protocol or DLPack, as arrays."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

import ir
from sim.errors import ArgumentError

# The commonest arguments, which need no look.
AS_GIVEN = frozenset({np.ndarray, int, float, bool, *(type.dtype.type for type in ir.Type)})

_HOST_DEVICES = (1, 3, 11)  # DLPack's CPU, and the host memory that CUDA or ROCm has pinned


def view_exports(value: Any, what: str) -> Any:
    """An argument with `view_export` applied to it, or to each thing in its lists and pairs."""
    if type(value) not in (list, tuple):
        return view_export(value, what)
    if AS_GIVEN.issuperset(map(type, value)):
        return value
    return type(value)(view_exports(each, what) for each in value)


def view_export(value: Any, what: str) -> Any:
    """The array that shares an object's memory. Bytes, and all that exports none, stay as they are.

    An error calls the object `what`.
    """
    if isinstance(value, np.ndarray | np.generic | bytes | bytearray):
        return value
    try:
        try:
            return _view_buffer(memoryview(value))
        except (TypeError, BufferError) as error:
            if hasattr(value, "__dlpack__"):
                return _view_tensor(value)
            if isinstance(error, TypeError):
                return value
            raise
    except MemoryError:
        raise
    except Exception as error:  # each library refuses with a class of its own
        kind = type(value).__name__
        raise ArgumentError(f"{what} is a {kind} that cannot be used in place: {error}") from None


def _view_buffer(buffer: memoryview) -> NDArray[Any]:
    array = np.asarray(buffer)
    return array.view(np.uint8) if array.dtype == "S1" else array


def _view_tensor(tensor: Any) -> NDArray[Any]:
    if tensor.__dlpack_device__()[0] not in _HOST_DEVICES:
        raise BufferError("it is not on the CPU; move it there, as with tensor.cpu()")
    if getattr(tensor, "requires_grad", False):
        raise BufferError("it needs gradients, which a kernel does not give; pass tensor.detach()")
    if getattr(tensor, "is_neg", bool)():  # torch would export the values before their negation
        raise BufferError("it is a negated view; pass tensor.resolve_neg()")
    try:
        array = np.from_dlpack(tensor)
    except (BufferError, RuntimeError) as error:
        dtype = getattr(tensor, "dtype", "unknown")
        raise BufferError(
            f"{str(error).rstrip('.')}; give a dense tensor of a dtype that numpy has, "
            f"where this one's is {dtype}"
        ) from None
    if not array.flags.writeable and hasattr(tensor, "__array__"):
        # DLPack before 1.0 cannot say that memory is writable, but the object's own array can.
        with contextlib.suppress(TypeError, ValueError, RuntimeError):
            own = np.asarray(tensor)
            places = ((a.ctypes.data, a.shape, a.strides, a.dtype) for a in (own, array))
            if next(places) == next(places):
                return own
    return array
