"""Emulates bit counts and reversal, which the EU has for u32 alone."""

from __future__ import annotations

from gen9.compiler.emulation.integers import halves
from ir.build.term import Term
from ir.types import u32, u64


def _dword(a: Term) -> Term:
    return a.view(a.type.unsigned).convert(u32)


def _zeros_before(first: Term, second: Term) -> Term:
    """The leading zeros of two dwords in a row."""
    count = first.op("leading_zeros")
    return count.replaced(first.compare("eq", 0), second.op("leading_zeros") + 32)


def count_ones(a: Term) -> Term:
    if a.type.size == 8:
        low, high = halves(a)
        return (low.op("count_ones") + high.op("count_ones")).convert(a.type)
    return _dword(a).op("count_ones").convert(a.type)


def leading_zeros(a: Term) -> Term:
    if a.type.size == 8:
        low, high = halves(a)
        return _zeros_before(high, low).convert(a.type)
    count = _dword(a).op("leading_zeros")
    return (count - (32 - a.type.bits) if a.type.size < 4 else count).convert(a.type)


def trailing_zeros(a: Term) -> Term:
    if a.type.size == 8:
        low, high = halves(a)
        return _zeros_before(low.op("reverse_bits"), high.op("reverse_bits")).convert(a.type)
    stopped = _dword(a) | 1 << a.type.bits if a.type.size < 4 else _dword(a)
    return stopped.op("reverse_bits").op("leading_zeros").convert(a.type)


def reverse_bits(a: Term) -> Term:
    if a.type.size == 8:
        low, high = (half.op("reverse_bits").convert(u64) for half in halves(a))
        return low << 32 | high
    mirrored = _dword(a).op("reverse_bits")
    return (mirrored >> 32 - a.type.bits if a.type.size < 4 else mirrored).convert(a.type)
