"""Sees through an address that is sent nowhere when it fails a bound: that is a bounded access."""

from __future__ import annotations

from ir.addresses import NOWHERE
from ir.types import u32
from sim.lir import opcodes as lir
from sim.lir.code import SHARED_ADDRESS_BITS, Space, SpaceKind, Value
from sim.lir.promote.known_bits import constant_bits
from sim.lir.promote.values import Values


def unguarded(v: Values, space: Space, address: Value, size: int) -> tuple[Space, Value] | None:
    """Where an access of `size` bytes does the same with no guard, if anywhere."""
    kept, chosen = u32.all_ones, v.maker(address)
    if chosen and chosen.opcode is lir.AND and (bits := constant_bits(chosen.args[1])) is not None:
        kept, chosen = bits, v.maker(chosen.args[0])
    if (
        chosen is None
        or chosen.opcode is not lir.SELECT
        or constant_bits(chosen.args[2]) != NOWHERE.bits
    ):
        return None
    test = v.maker(chosen.args[0])
    if test is None or test.opcode is not lir.CMP_LT or test.args[0].type is not u32:
        return None
    offsets, limit = test.args
    (base, added), (inside, moved) = _parts(v, offsets), _parts(v, chosen.args[1])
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
    """As another value plus a constant."""
    maker = v.maker(value)
    if maker and maker.opcode is lir.ADD and (bits := constant_bits(maker.args[1])) is not None:
        return v.unsigned(maker.args[0]), bits
    return v.unsigned(value), 0


def _is_size_less(v: Values, limit: Value, space: Space, spare: int) -> bool:
    less = v.maker(limit)
    if less is None or less.opcode is not lir.SUB_SAT or less.args[0].type is not u32:
        return False
    size = v.maker(less.args[0])
    is_size = size is not None and (size.opcode, size.space) == (lir.SIZE, space)
    return is_size and constant_bits(less.args[1]) == spare
