"""Conversions that the EU makes in two steps."""

from __future__ import annotations

from ir.build.term import Term
from ir.types import Type, f16, f32, f64, i16, i32, u32, u64

_BELOW_F32 = (1 << 29) - 1  # the bits of an f64's fraction that an f32 lacks


def is_direct(source: Type, result: Type) -> bool:
    if source.size == 1 or result.size == 1:
        other = result if source.size == 1 else source
        return other.size in (2, 4) and other is not f16
    return not (f16 in (source, result) and 8 in (source.size, result.size))


def _rounded_to_odd(a: Term) -> Term:
    """An f64 at f32's precision, with its last bit set if any was lost: safe to round again."""
    bits = a.view(u64)
    return (((bits & _BELOW_F32) + _BELOW_F32 | bits) & ~_BELOW_F32).view(f64)


def convert(a: Term, result: Type, saturate: bool) -> Term:
    source = a.type
    if f16 in (source, result):
        # An integer that f32 must round is past f16's range already.
        return (_rounded_to_odd(a) if source is f64 else a).convert(f32).convert(result)
    if source.size == result.size:
        return a.convert(i16).convert(result, saturate=True) if saturate else a.view(result)
    if source.size == 1:
        return a.convert(i32 if source.is_signed else u32).convert(result, saturate=saturate)
    dword = a.convert(i32 if result.is_signed else u32, saturate=saturate)
    return dword.convert(result, saturate=saturate or source.is_float)
