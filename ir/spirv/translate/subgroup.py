"""Subgroup operations. None depends on the dispatch width, which is at most one word of ballot."""

from __future__ import annotations

import functools
from collections.abc import Callable

from ir.build.scalars import FeatureError, MalformedError, Scalar, Scalars, view
from ir.identities import Number, Truth
from ir.operands import MAX_CHANNELS, FlagImm, Imm, VFlag, VReg
from ir.spirv.translate.values import Value, components, each
from ir.types import u32

_REDUCE, _INCLUSIVE_SCAN, _EXCLUSIVE_SCAN, _CLUSTERED_REDUCE = range(4)
_PARTITIONED = (6, 7, 8)
_QUAD = 4
_Limit = tuple[str, Number]  # a domain, and the operand that must lie in it
_ZERO, _ONE, _ALL_ONES = Imm.of(0), Imm.of(1), Imm.of(-1)


def _truth(operand: object) -> Truth:
    if not isinstance(operand, VFlag | FlagImm):
        raise MalformedError("an operand is not a boolean where one is needed")
    return operand


def _integer(operand: object) -> Number:
    if not isinstance(operand, VReg | Imm) or operand.type.is_float:
        raise MalformedError("an operand is not an integer where one is needed")
    return operand


def _index(s: Scalars, operand: Value) -> Number:
    """A lane's number, or a distance between lanes, of any width."""
    return s.convert(view(_integer(operand), operand.type.unsigned), u32)


def _cluster_size(operand: Value) -> int:
    if not isinstance(_integer(operand), Imm) or operand.bits.bit_count() != 1:
        raise MalformedError("its cluster size must be a constant power of two")
    return int(min(operand.bits, MAX_CHANNELS))


def _as_number(s: Scalars, function: Callable[[Number], Number], x: Scalar) -> Scalar:
    """Applies a function of numbers. A boolean goes through it as all ones or zero."""
    if isinstance(x, VReg | Imm):
        return function(x)
    return s.test("ne", function(s.select(_truth(x), _ALL_ONES, _ZERO)), 0)


def _lane(s: Scalars) -> Number:
    return s.value("subgroup_lane", u32)


def _first_lane(s: Scalars) -> Number:
    return s.op("trailing_zeros", s.value("ballot", u32, FlagImm(True)))


# Shuffles


def _read(s: Scalars, value: Value, lane: Number, *limits: _Limit) -> Value:
    def shuffle(number: Number) -> Number:
        result: Number = s.value("shuffle", number.type, number, lane)
        for domain, operand in limits:
            result = s.within(domain, result, operand)
        return result

    return each(lambda x: _as_number(s, shuffle, x), value)


def _read_named(s: Scalars, value: Value, lane: Number) -> Value:
    """Reads a lane that the shader names, and that may therefore not exist."""
    return _read(s, value, lane, ("lane", lane))


def _shuffle(s: Scalars, value: Value, lane: Value) -> Value:
    return _read_named(s, value, _index(s, lane))


def _broadcast(s: Scalars, value: Value, lane: Value) -> Value:
    index = _index(s, lane)
    return _read(s, value, index, ("lane", index), ("uniform", index))


def _broadcast_first(s: Scalars, value: Value) -> Value:
    return _read(s, value, _first_lane(s))


def _relative(opcode: str) -> Callable[[Scalars, Value, Value], Value]:
    return lambda s, value, distance: _read_named(
        s, value, s.op(opcode, _lane(s), _index(s, distance))
    )


def _read_in_cluster(s: Scalars, value: Value, position: Number, size: int, limit: _Limit) -> Value:
    start = s.op("and", _lane(s), -size)
    return _read(s, value, s.op("or", start, s.op("and", position, size - 1)), limit)


def _rotate(s: Scalars, value: Value, distance: Value, cluster: Value = None) -> Value:
    source = s.op("add", _lane(s), _index(s, distance))
    if cluster is None:
        return _read(s, value, source)  # a shuffle wraps at the width
    size = _cluster_size(cluster)
    return _read_in_cluster(s, value, source, size, ("cluster", _index(s, cluster)))


def _quad_broadcast(s: Scalars, value: Value, position: Value) -> Value:
    index = _index(s, position)
    return _read_in_cluster(s, value, index, _QUAD, ("quad", index))


def _quad_swap(s: Scalars, value: Value, direction: Value) -> Value:
    if not isinstance(_integer(direction), Imm) or direction.bits > 2:
        raise MalformedError("its direction must be the constant 0, 1 or 2")
    return _read(s, value, s.op("xor", _lane(s), direction.bits + 1))


# Votes


def _elect(s: Scalars) -> Truth:
    return s.test("eq", _lane(s), _first_lane(s))


def _all(s: Scalars, predicate: Value) -> Truth:
    return s.truth("vote_all", _truth(predicate))


def _any(s: Scalars, predicate: Value) -> Truth:
    return s.truth("vote_any", _truth(predicate))


def _all_equal(s: Scalars, value: Value) -> Truth:
    """Whether a value is the same in all lanes.

    Floats compare as numbers: -0 equals +0, and a NaN equals nothing.
    """
    scalars = components(value)
    same: Truth = FlagImm(True)
    for own, first in zip(scalars, _broadcast_first(s, scalars), strict=True):
        if isinstance(own, VReg | Imm):
            same = s.combine("and", same, s.test("eq", own, first))
        else:
            same = s.combine("and", same, s.invert(s.combine("xor", _truth(own), first)))
    return _all(s, same)


def _quad_vote(name: str) -> Callable[[Scalars, Value], Value]:
    return lambda s, predicate: _combine(name, s, _CLUSTERED_REDUCE, predicate, Imm.of(_QUAD))


# Ballots


def _whole_subgroup(s: Scalars) -> Number:
    return s.op("shr", _ALL_ONES, s.op("sub", MAX_CHANNELS, s.value("subgroup_size", u32)))


def _mask(s: Scalars, builtin_name: str) -> Number:
    if builtin_name == "SubgroupEqMask":
        return s.op("shl", _ONE, _lane(s))
    from_own_lane = builtin_name in ("SubgroupGeMask", "SubgroupLtMask")
    upper = s.op("shl", Imm.of(-1 if from_own_lane else -2), _lane(s))
    if builtin_name in ("SubgroupLtMask", "SubgroupLeMask"):
        return s.op("not", upper)
    return s.op("and", upper, _whole_subgroup(s))


def lane_mask(s: Scalars, builtin_name: str) -> tuple[Number, ...]:
    """The uvec4 of a built-in mask, such as SubgroupEqMask or SubgroupGeMask."""
    return _mask(s, builtin_name.removesuffix("KHR")), _ZERO, _ZERO, _ZERO


def _ballot(s: Scalars, predicate: Value) -> tuple[Number, ...]:
    return s.value("ballot", u32, _truth(predicate)), _ZERO, _ZERO, _ZERO


def _ballot_bits(s: Scalars, ballot: Value, mask: Number) -> Number:
    if not isinstance(ballot, tuple) or len(ballot) != 4:
        raise MalformedError("a ballot must be a vector of four 32-bit integers")
    return s.op("and", view(_integer(ballot[0]), u32), mask)


def _inverse_ballot(s: Scalars, ballot: Value) -> Truth:
    bit = _ballot_bits(s, ballot, _mask(s, "SubgroupEqMask"))
    return s.test("ne", s.within("uniform", bit, ballot[0]), 0)


def _bit_extract(s: Scalars, ballot: Value, index: Value) -> Truth:
    lane = _index(s, index)
    # A flag has no domain, so both numbers that decide it have one.
    bit = s.within("lane", _ballot_bits(s, ballot, s.op("shl", _ONE, lane)), lane)
    size = s.within("lane", s.value("subgroup_size", u32), lane)
    return s.combine("and", s.test("ne", bit, 0), s.test("lt", lane, size))


def _bit_count(s: Scalars, group_operation: int, ballot: Value) -> Number:
    if group_operation == _CLUSTERED_REDUCE:
        raise MalformedError("a ballot's bits cannot be counted by clusters")
    scans = {_INCLUSIVE_SCAN: "SubgroupLeMask", _EXCLUSIVE_SCAN: "SubgroupLtMask"}
    mask = _mask(s, scans[group_operation]) if group_operation in scans else _whole_subgroup(s)
    return s.op("count_ones", _ballot_bits(s, ballot, mask))


def _find_lsb(s: Scalars, ballot: Value) -> Number:
    bits = _ballot_bits(s, ballot, _whole_subgroup(s))
    lowest = s.select(s.test("eq", bits, 0), _ALL_ONES, s.op("trailing_zeros", bits))
    return s.within("ballot", lowest, bits)


def _find_msb(s: Scalars, ballot: Value) -> Number:
    bits = _ballot_bits(s, ballot, _whole_subgroup(s))
    return s.within("ballot", s.op("sub", 31, s.op("leading_zeros", bits)), bits)


# Arithmetic

_COMBINERS = {
    **{f"{kind}{op}": op.lower() for kind in "IF" for op in ("Add", "Mul")},
    **{f"{kind}{op}": op.lower() for kind in "SUF" for op in ("Min", "Max")},
    **{f"{kind}{op}": op.lower() for kind in ("Bitwise", "Logical") for op in ("And", "Or", "Xor")},
}


def _as_combined(name: str, x: Value) -> Scalar:
    """An operand in the type that the operation works in."""
    if name.startswith("Logical"):
        return _truth(x)
    if not name.startswith("F"):
        return view(_integer(x), x.type.signed if name.startswith("S") else x.type.unsigned)
    if not isinstance(x, VReg | Imm) or x.type.is_integer:
        raise MalformedError("an operand is not a float where one is needed")
    return x


def _combine(
    name: str, s: Scalars, group_operation: int, value: Value, cluster: Value = None
) -> Value:
    if (cluster is not None) != (group_operation == _CLUSTERED_REDUCE):
        raise MalformedError("a cluster size goes with ClusteredReduce, and with nothing else")
    scans = {_INCLUSIVE_SCAN: "scan", _EXCLUSIVE_SCAN: "exclusive_scan"}

    def across_lanes(x: Number) -> Number:
        total: Number
        if group_operation in scans:
            total = s.value(f"{scans[group_operation]}_{_COMBINERS[name]}", x.type, x)
        else:
            size = 0 if cluster is None else _cluster_size(cluster)
            total = s.value(f"reduce_{_COMBINERS[name]}", x.type, x, Imm.of(size))
        total = s.within("all_nan", total, total) if name in ("FMin", "FMax") else total
        return total if cluster is None else s.within("cluster", total, _index(s, cluster))

    return each(lambda x: _as_number(s, across_lanes, _as_combined(name, x)), value)


# Each function takes the emitter, then the group operation if there is one, then the id operands.
_GROUPED: dict[str, Callable[..., Value]] = {
    "GroupNonUniformBallotBitCount": _bit_count,
    **{f"GroupNonUniform{name}": functools.partial(_combine, name) for name in _COMBINERS},
}
_UNSCOPED: dict[str, Callable[..., Value]] = {
    "GroupNonUniformQuadAllKHR": _quad_vote("LogicalAnd"),
    "GroupNonUniformQuadAnyKHR": _quad_vote("LogicalOr"),
    "SubgroupBallotKHR": _ballot,
    "SubgroupFirstInvocationKHR": _broadcast_first,
    "SubgroupReadInvocationKHR": _shuffle,
    "SubgroupAllKHR": _all,
    "SubgroupAnyKHR": _any,
    "SubgroupAllEqualKHR": _all_equal,
}
_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "GroupNonUniformElect": _elect,
    "GroupNonUniformAll": _all,
    "GroupNonUniformAny": _any,
    "GroupNonUniformAllEqual": _all_equal,
    "GroupNonUniformBroadcast": _broadcast,
    "GroupNonUniformBroadcastFirst": _broadcast_first,
    "GroupNonUniformBallot": _ballot,
    "GroupNonUniformInverseBallot": _inverse_ballot,
    "GroupNonUniformBallotBitExtract": _bit_extract,
    "GroupNonUniformBallotFindLSB": _find_lsb,
    "GroupNonUniformBallotFindMSB": _find_msb,
    "GroupNonUniformShuffle": _shuffle,
    "GroupNonUniformShuffleXor": _relative("xor"),
    "GroupNonUniformShuffleUp": _relative("sub"),
    "GroupNonUniformShuffleDown": _relative("add"),
    "GroupNonUniformQuadBroadcast": _quad_broadcast,
    "GroupNonUniformQuadSwap": _quad_swap,
    "GroupNonUniformRotateKHR": _rotate,
    **_GROUPED,
    **_UNSCOPED,
}

OPERATIONS = frozenset(_FUNCTIONS)
TAKES_GROUP_OPERATION = frozenset(_GROUPED)
WITHOUT_SCOPE = frozenset(_UNSCOPED)


def subgroup_operation(
    s: Scalars, name: str, group_operation: int | None, args: list[Value]
) -> Value:
    """Emits the operation `Op<name>`. `args` are its id operands after the scope."""
    if name not in TAKES_GROUP_OPERATION:
        return _FUNCTIONS[name](s, *args)
    if group_operation in _PARTITIONED:
        raise FeatureError("partitioned subgroup operations")
    if group_operation not in (_REDUCE, _INCLUSIVE_SCAN, _EXCLUSIVE_SCAN, _CLUSTERED_REDUCE):
        raise MalformedError(f"there is no group operation {group_operation}")
    return _FUNCTIONS[name](s, group_operation, *args)
