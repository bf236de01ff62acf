"""The tensor operators. Each takes its operands, as float64 or int64, then its attributes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sim.reference.numbers import Array

_LARGER = {"propagate": np.maximum, "ignore": np.fmax}
_SMALLER = {"propagate": np.minimum, "ignore": np.fmin}


def _mul(a: Array, b: Array, shift: int) -> Any:
    return (a * b + (1 << shift - 1)) >> shift if shift else a * b


def _clamp(x: Array, low: float, high: float, nan_mode: str) -> Any:
    return _SMALLER[nan_mode](_LARGER[nan_mode](x, low), high)


def _windows(
    x: Array,
    kernel: Sequence[int],
    pad: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int],
    outside: float,
) -> Array:
    """The sliding windows of an image, from [N, H, W, C] to [N, OH, OW, C, KH, KW]."""
    top, bottom, left, right = pad
    padded = np.pad(x, [(0, 0), (top, bottom), (left, right), (0, 0)], constant_values=outside)
    span = tuple((size - 1) * step + 1 for size, step in zip(kernel, dilation, strict=True))
    windows = np.lib.stride_tricks.sliding_window_view(padded, span, axis=(1, 2))
    return windows[:, :: stride[0], :: stride[1], :, :: dilation[0], :: dilation[1]]


def _conv2d(x: Array, weight: Array, bias: Array, **geometry: Sequence[int]) -> Any:
    windows = _windows(x, weight.shape[1:3], outside=0, **geometry)
    return np.einsum("nyxcij,oijc->nyxo", windows, weight) + bias


def _max_pool2d(x: Array, nan_mode: str, **geometry: Sequence[int]) -> Any:
    never_wins = np.nan if nan_mode == "ignore" else -np.inf
    windows = _windows(x, dilation=(1, 1), outside=never_wins, **geometry)
    return _LARGER[nan_mode].reduce(windows, (4, 5))


DEFINITIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": _mul,
    "maximum": lambda a, b, nan_mode: _LARGER[nan_mode](a, b),
    "minimum": lambda a, b, nan_mode: _SMALLER[nan_mode](a, b),
    "negate": np.negative,
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "clamp": _clamp,
    "reduce_sum": lambda x, axis: x.sum(axis, keepdims=True),
    "reduce_max": lambda x, axis, nan_mode: _LARGER[nan_mode].reduce(x, axis, keepdims=True),
    "reduce_min": lambda x, axis, nan_mode: _SMALLER[nan_mode].reduce(x, axis, keepdims=True),
    "matmul": np.matmul,
    "conv2d": _conv2d,
    "max_pool2d": _max_pool2d,
    "reshape": lambda x, shape: x.reshape(shape),
    "transpose": lambda x, perms: x.transpose(perms),
}


def evaluate(name: str, operands: Sequence[Array], **attributes: Any) -> Array:
    """Applies an operator in 64 bits, and rounds or wraps to the operands' type at the end."""
    dtype = operands[0].dtype
    wide = [x.astype(np.float64 if dtype.kind == "f" else np.int64) for x in operands]
    with np.errstate(all="ignore"):
        return np.asarray(DEFINITIONS[name](*wide, **attributes)).astype(dtype)
