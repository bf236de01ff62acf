"""Sees through an address that is sent nowhere when it fails a bound: that is a bounded access."""

from __future__ import annotations

from ir.addresses import NOWHERE
from ir.types import u32
from sim.lir import opcodes as lir
from sim.lir.code import SHARED_ADDRESS_BITS, Space, SpaceKind, Value, constant_bits
from sim.lir.promote.values import Values


def unguarded(v: Values, space: Space, address: Value, size: int) -> tuple[Space, Value] | None:
    """Where an access of `size` bytes does the same with no guard, if anywhere."""
    masked, kept = v.match_constant(address, lir.AND) or (address, u32.all_ones)
    chosen = v.match(masked, lir.SELECT)
    if not chosen or constant_bits(chosen[2]) != NOWHERE.bits:
        return None
    test = v.match(chosen[0], lir.CMP_LT)
    if not test or test[0].type is not u32:
        return None
    offsets, limit = test
    (base, added), (inside, moved) = _parts(v, offsets), _parts(v, chosen[1])
    start = (moved - added) & u32.all_ones
    if base != inside:
        return None
    if space.kind is SpaceKind.BUFFER:
        is_own = kept == u32.all_ones and not start and _is_size_less(v, limit, space, size - 1)
        return (space, offsets) if is_own else None
    bound = constant_bits(limit)
    if space.kind is not SpaceKind.SHARED or not bound or start + bound + size - 1 > space.size:
        return None
    lands_at = NOWHERE.bits & kept & SHARED_ADDRESS_BITS
    if ~kept & (1 << space.size.bit_length()) - 1 or lands_at < space.size:
        return None
    return Space(space.kind, space.start + start, bound + size - 1, space.name), offsets


def _parts(v: Values, value: Value) -> tuple[Value, int]:
    """A value as another value plus a constant."""
    base, added = v.match_constant(value, lir.ADD) or (value, 0)
    return v.unsigned(base), added


def _is_size_less(v: Values, limit: Value, space: Space, spare: int) -> bool:
    """Whether the limit is the size of the space, less `spare` bytes."""
    total, less = v.match_constant(limit, lir.SUB_SAT) or (None, 0)
    size = v.def_of(total) if total and total.type is u32 and less == spare else None
    return size is not None and (size.opcode, size.space) == (lir.SIZE, space)
