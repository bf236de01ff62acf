"""Conversions between the eleven types, defined for every input."""

from __future__ import annotations

from ir.types import Type, f16, f32, f64, i32, u16, u32, u64
from sim.engines.llvm import host
from sim.engines.llvm.text import Lanes, Vector

_EXPONENT_GAP = (127 - 15) << 23  # between the biases of f32 and f16, in an f32's exponent field
_DROPPED_BITS = 13  # of an f32's fraction, in an f16


def convert(v: Lanes, value: Vector, to: Type) -> Vector:
    source = value.numeric
    if source is to:
        return value
    if source is f16:
        return convert(v, _widen_f16(v, value), to)
    if to is f16:
        # An integer that an f32 cannot hold exactly is far beyond the greatest f16.
        return _narrow_to_f16(
            v, _round_to_odd(v, value) if source is f64 else convert(v, value, f32)
        )
    if source.is_float:
        if to.is_float:
            return v.cast("fpext" if to is f64 else "fptrunc", value, to)
        return _float_to_integer(v, value, to)
    if to.is_integer:
        return v.resize(value, to)
    if source.bits < 32:
        value = v.resize(value, i32)
    return v.cast("sitofp" if value.numeric.is_signed else "uitofp", value, to)


def _float_to_integer(v: Lanes, value: Vector, to: Type) -> Vector:
    """A saturating conversion. It is not `llvm.fptosi.sat`, which LLVM takes apart lane by lane."""
    limit = to.highest + 1
    fits = v.test("fcmp olt", value, limit)  # NaN does not
    safe = v.select(fits, value, v.number(value.type, 0))
    safe = v.select(v.test("fcmp ogt", safe, to.lowest), safe, v.number(value.type, to.lowest))
    wide = i32 if to.bits < 32 else to
    if v.count > 1 and to.bits == 64:
        result = v.view(_whole_part_by_halves(v, convert(v, safe, f64)), to)
    else:
        result = v.resize(v.cast("fptosi" if wide.is_signed else "fptoui", safe, wide), to)
    return v.select(v.test("fcmp oge", value, limit), to.highest, result)


def _whole_part_by_halves(v: Lanes, value: Vector) -> Vector:
    """Converts f64s to 64-bit integers in exact steps, since few CPUs do that to vectors."""
    whole = v.intrinsic("trunc", value)
    high = v.intrinsic("floor", v.binary("fmul", whole, 2.0**-32))
    low = v.binary("fsub", whole, v.binary("fmul", high, 2.0**32))
    # Doubles near this one are 1 apart, so its low bits take the integer.
    high, low = (v.view(v.binary("fadd", half, 1.5 * 2.0**52), u64) for half in (high, low))
    return v.binary("or", v.binary("shl", high, 32), v.binary("and", low, u32.all_ones))


def _round_to_odd(v: Lanes, value: Vector) -> Vector:
    """An f32 that rounds to the same f16 as the f64 does: inexact results get their low bit set."""
    nearest = v.cast("fptrunc", value, f32)
    got, wanted = (v.intrinsic("fabs", x) for x in (v.cast("fpext", nearest, f64), value))
    too_far = v.cast("zext", v.test("fcmp ogt", got, wanted), u32)
    inexact = v.cast("zext", v.test("fcmp one", got, wanted), u32)
    return v.view(v.binary("or", v.binary("sub", v.view(nearest, u32), too_far), inexact), f32)


def _has_hardware_f16(v: Lanes) -> bool:
    stated = v.body.module.hardware_f16
    return host.converts_f16() if stated is None else stated


def _half_type(v: Lanes) -> str:
    return f"<{v.count} x half>" if v.count else "half"


def _widen_f16(v: Lanes, value: Vector) -> Vector:
    if not _has_hardware_f16(v):
        return v.outlined(_widen_in_software, f32, value)
    half = v.body.emit(f"bitcast {v.typed(value)} to {_half_type(v)}")
    return Vector(f32, v.body.emit(f"fpext {_half_type(v)} {half} to {v.spell(f32)}"))


def _narrow_to_f16(v: Lanes, value: Vector) -> Vector:
    if not _has_hardware_f16(v):
        return v.outlined(_narrow_in_software, f16, value)
    half = v.body.emit(f"fptrunc {v.typed(value)} to {_half_type(v)}")
    return Vector(f16, v.body.emit(f"bitcast {_half_type(v)} {half} to {v.spell(f16)}"))


def _widen_in_software(v: Lanes, value: Vector) -> Vector:
    bits = v.resize(v.view(value, u16), u32)
    magnitude = v.binary("and", bits, 0x7FFF)
    moved = v.binary("shl", magnitude, _DROPPED_BITS)
    denormal = v.binary("fmul", v.cast("sitofp", magnitude, f32), 2.0**-24)
    result = v.binary("add", moved, _EXPONENT_GAP)
    result = v.select(v.test("icmp ult", magnitude, 0x0400), v.view(denormal, u32), result)
    not_finite = v.binary("or", moved, 0x7F800000)
    result = v.select(v.test("icmp uge", magnitude, 0x7C00), not_finite, result)
    return v.view(v.binary("or", result, v.binary("shl", v.binary("and", bits, 0x8000), 16)), f32)


def _narrow_in_software(v: Lanes, value: Vector) -> Vector:
    size = v.intrinsic("fabs", value)
    bits = v.view(size, u32)
    odd = v.binary("and", v.binary("lshr", bits, _DROPPED_BITS), 1)
    below_half = (1 << _DROPPED_BITS - 1) - 1
    rounded = v.binary("add", v.binary("add", bits, below_half - _EXPONENT_GAP), odd)
    result = v.binary("lshr", rounded, _DROPPED_BITS)
    # The f32s from 0.5 up are 2^-24 apart, as denormal f16s are, so adding 0.5 does the rounding.
    denormal = v.binary("sub", v.view(v.binary("fadd", size, 0.5), u32), f32.to_bits(0.5))
    result = v.select(v.test("fcmp olt", size, 2.0**-14), denormal, result)
    result = v.select(v.test("fcmp oge", size, 2.0**16), 0x7C00, result)
    result = v.select(v.test("fcmp uno", size, size), 0x7E00, result)
    sign = v.binary("and", v.binary("lshr", v.view(value, u32), 16), 0x8000)
    return v.view(v.resize(v.binary("or", result, sign), u16), f16)
