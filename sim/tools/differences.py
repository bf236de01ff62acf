"""Where the buffers of two runs differ, NaN payloads aside."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import ir
from sim.runtime.binding.buffers import Array
from sim.runtime.binding.names import ArgumentNames, Arguments

_USUAL_RTOL = {2: 2e-3, 4: 1e-5, 8: 1e-12}  # by a float's size


class Tolerance(NamedTuple):
    """For floats. With no `rtol`, it goes by their type."""

    rtol: float | None
    atol: float


class Difference(NamedTuple):
    buffer: str
    element: int
    expected: Any
    found: Any


def buffers_of(program: ir.Program, args: Arguments) -> dict[str, Array]:
    """Flat arrays by declared name. Raw bytes are seen as the buffer's type, if it has one."""
    values = ArgumentNames(program.buffers, program.uniforms).resolve(args)
    arrays = {}
    for buffer in program.buffers:
        if (value := values.get(buffer.name)) is None:
            continue
        array = np.ravel(value) if isinstance(value, np.ndarray) else np.frombuffer(value, np.uint8)
        if buffer.type and array.dtype == np.uint8 and array.size % buffer.type.size == 0:
            array = array.view(buffer.type.dtype)
        arrays[buffer.name] = array
    return arrays


def first_difference(expected: dict[str, Array], found: dict[str, Array]) -> Difference | None:
    for name, array in expected.items():
        if (wrong := unlike(array, found[name])).any():
            element = int(wrong.argmax())
            return Difference(name, element, array[element], found[name][element])
    return None


def unlike(expected: Array, found: Array, tolerance: Tolerance | None = None) -> Array:
    """For each element of two flat arrays, whether it differs. With no tolerance, bits count."""
    if not expected.size:
        return np.zeros(len(expected), bool)
    if found.dtype.names:
        fields = [unlike(expected[name], found[name], tolerance) for name in found.dtype.names]
        return np.asarray(np.any(fields, axis=0))
    if found.dtype.kind not in "fc":
        wrong = expected != found
    elif tolerance is None:
        old, new = (np.ravel(a).view(f"V{a.itemsize}").reshape(a.shape) for a in (expected, found))
        with np.errstate(invalid="ignore"):
            wrong = (old != new) & ~(np.isnan(expected) & np.isnan(found))
    else:
        rtol, atol = tolerance
        rtol = _USUAL_RTOL[found.real.itemsize] if rtol is None else rtol
        with np.errstate(all="ignore"):
            old, new = (a.astype(np.result_type(a, np.float64)) for a in (expected, found))
            wrong = ~np.isclose(new, old, rtol, atol, equal_nan=True)
    return np.asarray(wrong.reshape(len(expected), -1).any(axis=1))
