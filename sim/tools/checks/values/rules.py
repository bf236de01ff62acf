"""Which bits of a result are unset, given its operands'.

A rule may call a bit unset that is not; each is exact where programs use it to discard bits.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import NamedTuple

from ir.types import u32
from sim.lir import opcodes as lir
from sim.lir.code import Const, Op, Space, SpaceKind, Value, Var, like
from sim.tools.checks.values.shadows import Shadow, ShadowBuilder, bits_type

_ROW_BYTES = 32


class ShadowedValue(NamedTuple):
    """An operand of an op, with its shadow and its value number."""

    value: Value
    shadow: Shadow | None
    identity: Hashable  # equal for operands with equal bits


class ValueNumbering:
    """Tells which values of a block are the same, since some idioms cancel an unset value out."""

    def __init__(self) -> None:
        self._identities: dict[int, Hashable] = {}
        self._definitions: dict[Hashable, tuple[lir.Opcode, list[ShadowedValue]]] = {}
        self._rows: dict[Space, dict[int, object]] = defaultdict(dict)  # each one's last store

    def identity(self, value: Value) -> Hashable:
        if isinstance(value, Const):
            return value.bits, value.lanes
        return self._identities.get(value.number, value.number)

    def note(self, op: Op, operands: list[ShadowedValue]) -> None:
        identity: Hashable = object()
        if op.space and op.space.kind is SpaceKind.REGISTERS and op.opcode in (lir.LOAD, lir.STORE):
            identity = self._access(op, op.space) or identity
        elif op.opcode in (lir.MOV, lir.BITCAST):
            identity = operands[0].identity
        elif op.opcode in (lir.AND, lir.XOR):
            self._definitions[identity] = op.opcode, operands
        if op.result is not None:
            self._identities[op.result.number] = identity

    def merge(
        self, a: ShadowedValue, b: ShadowedValue
    ) -> tuple[ShadowedValue, ShadowedValue, ShadowedValue] | None:
        """The mask, field and base, if `a ^ b` is `base ^ ((base ^ field) & mask)`."""
        for base, change in ((a, b), (b, a)):
            for mask, difference in self._either_way(lir.AND, change):
                for field, same in self._either_way(lir.XOR, difference):
                    if same.identity == base.identity and self._still_holds(mask):
                        return mask, field, base
        return None

    def _still_holds(self, operand: ShadowedValue) -> bool:
        return self.identity(operand.value) == operand.identity

    def _either_way(self, opcode: lir.Opcode, operand: ShadowedValue) -> list[list[ShadowedValue]]:
        found, operands = self._definitions.get(operand.identity, (None, []))
        return [operands, operands[::-1]] if found is opcode else []

    def _access(self, op: Op, space: Space) -> Hashable:
        offsets, type, rows = op.args[0], op.access_type, self._rows[space]
        if not isinstance(offsets, Const):
            if op.result is None:
                rows[-1] = object()
            return None
        each = offsets.each
        touched = range(min(each) // _ROW_BYTES, (max(each) + type.size - 1) // _ROW_BYTES + 1)
        if op.result is None:
            rows.update(dict.fromkeys(touched, object()))
        return space, offsets, type.size, *map(rows.get, (-1, *touched))


_Rule = Callable[[ShadowBuilder, Var, list[ShadowedValue]], Value]
_ORDERINGS = (lir.CMP_LT, lir.CMP_LE, lir.CMP_GT, lir.CMP_GE)
_CANCELLING = frozenset((lir.XOR, lir.SUB, lir.CMP_EQ, lir.CMP_NE, *_ORDERINGS))


def propagate(
    code: ShadowBuilder, numbering: ValueNumbering, op: Op, args: list[ShadowedValue]
) -> Shadow | None:
    """Emits the shadow of an op's result. Call it before the op, which may overwrite an operand."""
    result, opcode, type = op.result, op.opcode, args[-1].value.type
    assert result is not None
    is_float = type is not None and type.is_float
    if opcode in (lir.MOV, lir.BITCAST, lir.NOT) or (is_float and opcode in (lir.NEG, lir.ABS)):
        return args[0].shadow
    if opcode in _CANCELLING and not is_float and args[0].identity == args[1].identity:
        return None
    if opcode is lir.XOR and (merge := numbering.merge(*args)):
        return _merge(code, *merge)
    if opcode.is_cross_lane:
        return _ACROSS_LANES[opcode](code, result, *args)
    if opcode is lir.SELECT:
        return _select(code, *args)
    is_exact = not is_float and not (result.type and result.type.is_float)
    rule = _INTEGER.get(opcode, _everything) if is_exact else _everything
    return Shadow(rule(code, result, args), code.first_origin(*(arg.shadow for arg in args)))


def _unset(operand: ShadowedValue) -> Value:
    value = operand.value
    return operand.shadow.bits if operand.shadow else Const(0, bits_type(value.type), value.lanes)


def _union(code: ShadowBuilder, values: list[Value]) -> Value:
    return functools.reduce(lambda a, b: code.alu(lir.OR, a, b), values)


def _either(code: ShadowBuilder, _: Var, args: list[ShadowedValue]) -> Value:
    return _union(code, [arg.shadow.bits for arg in args if arg.shadow])


def _everything(code: ShadowBuilder, result: Var, args: list[ShadowedValue]) -> Value:
    return code.spread(code.any(_either(code, result, args)), result.type)


def _upward(code: ShadowBuilder, bits: Value) -> Value:
    """Spreads unset bits upward, since a carry can reach every bit above the lowest."""
    return code.alu(lir.OR, bits, code.alu(lir.NEG, bits))


def _sum(code: ShadowBuilder, result: Var, args: list[ShadowedValue]) -> Value:
    return _upward(code, _either(code, result, args))


def _crossed(
    code: ShadowBuilder, opcode: lir.Opcode, args: list[ShadowedValue], inverted: bool = False
) -> Value:
    """Each operand's unset bits, combined with the other's bits that may be one (or zero)."""
    terms: list[Value] = []
    for own, other in (args, args[::-1]):
        if own.shadow:
            bits = code.unsigned(other.value)
            bits = code.alu(lir.NOT, bits) if inverted else bits
            bits = code.alu(lir.OR, bits, other.shadow.bits) if other.shadow else bits
            terms.append(code.alu(opcode, own.shadow.bits, bits))
    return _union(code, terms)


def _moved(
    code: ShadowBuilder, opcode: lir.Opcode, operand: ShadowedValue, result: Var, *others: Value
) -> Value:
    """Applies the op itself to the unset bits."""
    bits = _unset(operand)._replace(type=operand.value.type)
    return code.unsigned(code.value(opcode, result.type, result.lanes, bits, *others))


def _shift(
    opcode: lir.Opcode, code: ShadowBuilder, result: Var, args: list[ShadowedValue]
) -> Value:
    value, count = args
    assert result.type is not None
    terms = [_moved(code, opcode, value, result, count.value)] if value.shadow else []
    if count.shadow:
        used = like(count.shadow.bits, max(result.type.bits, u32.bits) - 1)
        terms.append(code.spread(code.any(code.alu(lir.AND, count.shadow.bits, used)), result.type))
    return _union(code, terms)


def _equality(code: ShadowBuilder, result: Var, args: list[ShadowedValue]) -> Value:
    """The rule for equality, which one set bit that differs decides."""
    unset = _either(code, result, args)
    differing = code.alu(lir.XOR, *(code.unsigned(arg.value) for arg in args))
    undecided = code.compare(lir.CMP_EQ, code.alu(lir.OR, differing, unset), unset)
    return code.alu(lir.AND, undecided, code.any(unset))


def _ordering(
    condition: lir.Opcode, code: ShadowBuilder, _: Var, args: list[ShadowedValue]
) -> Value:
    """The rule for an ordering, which is decided if the operands' extremes agree on it."""
    extremes = []
    for arg in args:
        type, bits = arg.value.type, code.unsigned(arg.value)
        assert type is not None
        if type.is_signed:
            bits = code.alu(lir.XOR, bits, like(bits, 1 << type.bits - 1))
        high = code.alu(lir.OR, bits, arg.shadow.bits) if arg.shadow else bits
        extremes.append((code.alu(lir.XOR, high, arg.shadow.bits) if arg.shadow else bits, high))
    (a_low, a_high), (b_low, b_high) = extremes
    return code.alu(
        lir.XOR, code.compare(condition, a_low, b_high), code.compare(condition, a_high, b_low)
    )


def _select(
    code: ShadowBuilder, condition: ShadowedValue, a: ShadowedValue, b: ShadowedValue
) -> Shadow:
    shadow = None
    if a.shadow or b.shadow:
        origins = [side.shadow.origin for side in (a, b) if side.shadow]
        origin = code.alu(lir.SELECT, condition.value, *origins) if origins[1:] else origins[0]
        shadow = Shadow(code.alu(lir.SELECT, condition.value, _unset(a), _unset(b)), origin)
    if condition.shadow is None:
        assert shadow is not None
        return shadow
    differing = code.alu(lir.XOR, code.unsigned(a.value), code.unsigned(b.value))
    doubtful = _union(code, [differing, *(side.shadow.bits for side in (a, b) if side.shadow)])
    otherwise = shadow.bits if shadow else like(doubtful, 0)
    return Shadow(
        code.alu(lir.SELECT, condition.shadow.bits, doubtful, otherwise),
        code.first_origin(condition.shadow, shadow),
    )


def _merge(
    code: ShadowBuilder, mask: ShadowedValue, field: ShadowedValue, base: ShadowedValue
) -> Shadow | None:
    chosen = code.unsigned(mask.value)
    parts = [mask.shadow] if mask.shadow else []
    for shadow, kept in ((field.shadow, chosen), (base.shadow, code.alu(lir.NOT, chosen))):
        if shadow:
            parts.append(Shadow(code.alu(lir.AND, shadow.bits, kept), shadow.origin))
    if not parts:
        return None
    return Shadow(_union(code, [part.bits for part in parts]), code.first_origin(*parts))


def _ballot(code: ShadowBuilder, result: Var, truths: ShadowedValue) -> Shadow:
    assert truths.shadow is not None
    bits, origin = (
        code.ballot(truths.shadow.bits, result.lanes),
        truths.shadow.origin,
    )
    # A lane that is not running is seldom the one to blame, and its origin may be anything.
    running = code.ballot(code.among(truths.shadow.bits, None), result.lanes)
    blamed = code.alu(lir.SELECT, code.any(running), running, bits)
    lane = code.alu(
        lir.AND, code.alu(lir.TRAILING_ZEROS, blamed), like(bits, truths.value.lanes - 1)
    )
    return Shadow(bits, code.shuffle(origin, lane))


def _shuffle(
    code: ShadowBuilder, result: Var, values: ShadowedValue, indices: ShadowedValue
) -> Shadow | None:
    def moved(value: Value) -> Value:
        return code.shuffle(value, indices.value)

    shadow = values.shadow and Shadow(moved(values.shadow.bits), moved(values.shadow.origin))
    return unset_where(code, result, indices.shadow, shadow)


def unset_where(
    code: ShadowBuilder, result: Value, cause: Shadow | None, own: Shadow | None
) -> Shadow | None:
    """A value's shadow, if it is wholly unset in the lanes where `cause` has an unset bit."""
    if cause is None:
        return own
    bits = code.spread(code.any(cause.bits), result.type)
    return Shadow(code.alu(lir.OR, bits, own.bits) if own else bits, code.first_origin(cause, own))


_ACROSS_LANES: dict[lir.Opcode, Callable[..., Shadow | None]] = {
    lir.BALLOT: _ballot,
    lir.SHUFFLE: _shuffle,
}
_INTEGER: dict[lir.Opcode, _Rule] = {
    lir.AND: lambda code, _, args: _crossed(code, lir.AND, args),
    lir.OR: lambda code, _, args: _crossed(code, lir.AND, args, inverted=True),
    lir.XOR: _either,
    lir.MUL: lambda code, _, args: _upward(code, _crossed(code, lir.MUL, args)),
    lir.CONVERT: lambda code, result, args: _moved(code, lir.CONVERT, args[0], result),
    lir.REVERSE_BITS: lambda code, result, args: _moved(code, lir.REVERSE_BITS, args[0], result),
    **dict.fromkeys((lir.ADD, lir.SUB, lir.NEG), _sum),
    **dict.fromkeys((lir.CMP_EQ, lir.CMP_NE), _equality),
    **{opcode: functools.partial(_shift, opcode) for opcode in lir.SHIFTS},
    **{opcode: functools.partial(_ordering, opcode) for opcode in _ORDERINGS},
}
