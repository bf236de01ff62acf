"""Emulates products, quotients and remainders at the sizes that the EU lacks."""

from __future__ import annotations

from gen9.compiler.emulation.floats import rough_reciprocal
from ir.build.term import Term
from ir.types import f64, i16, i32, i64, u32, u64


def halves(a: Term) -> tuple[Term, Term]:
    """The low and the high dword of a 64-bit value."""
    a = a.view(u64)
    return a.convert(u32), (a >> 32).convert(u32)


def _full_product(a: Term, b: Term) -> Term:
    return a.op("mul", b, into=i64 if a.type.is_signed else u64)


def _low_product(a: tuple[Term, Term], b: tuple[Term, Term]) -> Term:
    """The low 64 bits of a product, from the halves of each factor."""
    product = _full_product(a[0], b[0])
    pairs = ((a[0], b[1]), (a[1], b[0]))
    crossed = [x * y for x, y in pairs if 0 not in (x.known_bits, y.known_bits)]
    return product + (sum(crossed[1:], crossed[0]).convert(u64) << 32) if crossed else product


def multiply_qwords(a: Term, b: Term) -> Term:
    return _low_product(halves(a), halves(b))


def multiply_high(a: Term, b: Term) -> Term:
    type = a.type
    if type.size < 4:
        wide = i16 if type.size == 1 else i32
        return (a.convert(wide) * b.convert(wide) >> type.bits).convert(type)
    if type.size == 4:
        return (_full_product(a, b) >> 32).convert(type)
    (a_low, a_high), (b_low, b_high) = halves(a), halves(b)
    first = _full_product(a_high, b_low) + (_full_product(a_low, b_low) >> 32)
    second = _full_product(a_low, b_high) + (first & u32.all_ones)
    high = (_full_product(a_high, b_high) + (first >> 32) + (second >> 32)).view(type)
    # Taken as unsigned, a negative factor is 2**64 too great.
    return high - (a >> 63 & b) - (b >> 63 & a) if type.is_signed else high


def subtract_saturating(a: Term, b: Term) -> Term:
    """A saturating a - b that negates nothing.

    The EU subtracts by adding -b, which wraps in b's type before the sum is clamped.
    """
    return ~(~a).op("add", b, saturate=True) if a.type.is_signed else a.max(b) - b


def narrow_quotient(a: Term, b: Term) -> Term:
    type = a.type
    if not type.is_signed:
        return a.convert(u32).op("quotient", b.convert(u32)).convert(type)
    quotient = a.convert(i32).op("quotient", b.convert(i32))
    # Only x / 0 passes these bounds, whose low bits are its result. The least value over -1 wraps.
    return quotient.max(type.lowest).min(type.highest + (1 << type.bits)).convert(type)


def narrow_remainder(a: Term, b: Term) -> Term:
    wide = i32 if a.type.is_signed else u32
    return a.convert(wide).op("remainder", b.convert(wide)).convert(a.type)


def _divide_nearly(a: Term, b: Term) -> tuple[Term, Term, Term]:
    """Two parts whose sum is the u64 quotient or one less, and what they leave of a.

    The reciprocal errs low by more than any rounding here can undo, so no remainder is negative,
    and by less than 2**-32, so each part gains 32 bits.
    """
    divisor, b_halves = b.convert(f64), halves(b)
    reciprocal = rough_reciprocal(divisor, -divisor, shortfall=2.0**-45)
    first = (a.convert(f64) * reciprocal).convert(u64)
    rest = a - _low_product(halves(first), b_halves)
    second = (rest.convert(f64) * reciprocal).convert(u32)
    return first, second, rest - _low_product((second, second.constant(0)), b_halves)


def _magnitude(a: Term) -> Term:
    return abs(a).view(u64) if a.type.is_signed else a


def qword_quotient(a: Term, b: Term) -> Term:
    divisor = _magnitude(b)
    first, second, rest = _divide_nearly(_magnitude(a), divisor)
    quotient = first + second.convert(u64)
    quotient = quotient.replaced(rest.compare("ge", divisor), quotient + 1).view(a.type)
    if not a.type.is_signed:
        return quotient.replaced(b.compare("eq", 0), u64.highest)
    sign = (a ^ b) >> 63
    return ((quotient ^ sign) - sign).replaced(b.compare("eq", 0), sign ^ i64.highest)


def qword_remainder(a: Term, b: Term) -> Term:
    divisor = _magnitude(b)
    _, _, rest = _divide_nearly(_magnitude(a), divisor)
    rest = rest.min(rest - divisor).view(a.type)  # the difference wraps if it is not due
    if a.type.is_signed:
        rest = rest.replaced(a.compare("lt", 0), -rest)
    return rest.replaced(b.compare("eq", 0), -1)
