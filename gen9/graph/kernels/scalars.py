"""What each elementwise operator does to one element."""

from __future__ import annotations

import math
from collections.abc import Callable

import ir
from ir.build.kernel.values import Value
from ir.graph.model import Operator

_LN2 = math.log(2)
_LN2_REST = _LN2 - ir.f32.from_bits(ir.f32.to_bits(_LN2))
_SIGN_BIT = 1 << 31


def extreme(k: ir.KernelBuilder, operator: Operator, a: Value, b: Value) -> Value:
    """The lesser of two for an operator that takes minima, or else the greater."""
    least = operator.name in ("minimum", "reduce_min")
    return _with_nan_mode(k, operator, k.min(a, b) if least else k.max(a, b), a, b)


def _with_nan_mode(k: ir.KernelBuilder, operator: Operator, result: Value, *of: Value) -> Value:
    """The chip's min and max ignore a NaN, so only propagating one takes work."""
    if result.type == ir.f32 and operator.get("nan_mode") == "propagate":
        for value in of:
            result = k.select(value == value, result, value)
    return result


def _clamp(k: ir.KernelBuilder, operator: Operator, x: Value) -> Value:
    low, high = (k.const(operator.get(bound), x.type) for bound in ("low", "high"))
    return _with_nan_mode(k, operator, k.min(k.max(x, low), high), x)


def _mul(k: ir.KernelBuilder, operator: Operator, a: Value, b: Value) -> Value:
    if not (shift := operator.get("shift")):
        return a * b
    # The half that rounds is added after most of the shift, where it cannot overflow.
    halves: Value = (a.cast(ir.i64) * b.cast(ir.i64)) >> (shift - 1)
    return ((halves + 1) >> 1).cast(a.type)


def _exp(k: ir.KernelBuilder, x: Value) -> Value:
    power = x * (1 / _LN2)
    rough = k.exp2(power)
    # What the rounding of `power` lost is so small that its exponential is 1 + lost.
    lost = k.fma(power, -_LN2_REST, k.fma(power, -_LN2, x))
    mended = k.fma(rough, lost, rough)
    return k.select(mended == mended, mended, rough)


def _sigmoid(k: ir.KernelBuilder, x: Value) -> Value:
    small = _exp(k, -abs(x))  # never overflows
    return k.select(x < 0, small, 1.0) / (small + 1)


def _tanh(k: ir.KernelBuilder, x: Value) -> Value:
    size, square = abs(x), x * x
    # Lambert's continued fraction x / (1 + x² / (3 + x² / (5 + ...))), cut off after 9.
    shortfall = k.fma(square, -14, -315) / k.fma(k.fma(square, 15, 420), square, 945)
    near_zero = k.fma(size * square, shortfall, size)
    far = 1 - 2 / (k.exp2(size * (2 / _LN2)) + 1)
    magnitude = k.select(size < 0.75, near_zero, far)
    return (magnitude.bitcast(ir.u32) | (x.bitcast(ir.u32) & _SIGN_BIT)).bitcast(ir.f32)


FORMULAS: dict[str, Callable[..., Value]] = {
    "add": lambda k, _, a, b: a + b,
    "sub": lambda k, _, a, b: a - b,
    "mul": _mul,
    "maximum": extreme,
    "minimum": extreme,
    "negate": lambda k, _, x: -x,
    "abs": lambda k, _, x: abs(x),
    "exp": lambda k, _, x: _exp(k, x),
    "log": lambda k, _, x: k.log2(x) * _LN2,
    "reciprocal": lambda k, _, x: k.rcp(x),
    "rsqrt": lambda k, _, x: k.rsqrt(x),
    "sigmoid": lambda k, _, x: _sigmoid(k, x),
    "tanh": lambda k, _, x: _tanh(k, x),
    "clamp": _clamp,
}
