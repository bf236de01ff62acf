"""Rounding to a whole number, which the EU has for f32 alone."""

from __future__ import annotations

from gen9.compiler.emulation.doubles import SIGN
from ir.build.term import Term
from ir.types import f16, f32, f64, i64, u64

_ALL_WHOLE = 2.0**52  # no f64 from here up has a fraction


def round_half(opcode: str, a: Term) -> Term:
    """Exact in f32, `fract` too, so that the result is rounded once."""
    return a.convert(f32).op(opcode).convert(f16)


def round_double(opcode: str, a: Term) -> Term:
    if opcode == "fract":
        return a - round_double("floor", a)
    magnitude = abs(a)
    whole = (
        magnitude + _ALL_WHOLE - _ALL_WHOLE
        if opcode == "round_even"
        else a.convert(i64).convert(f64)
    )
    if opcode == "floor":
        whole = whole.replaced(whole.compare("gt", a), whole - 1)
    elif opcode == "ceil":
        whole = whole.replaced(whole.compare("lt", a), whole + 1)
    signed = whole.view(u64) | a.view(u64) & SIGN
    return a.replaced(magnitude.compare("lt", _ALL_WHOLE), signed.view(f64))
