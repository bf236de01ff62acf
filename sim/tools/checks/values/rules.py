"""Which bits of a result are unset, given its operands'.

A rule may call a bit unset that is not; each is exact where programs use it to discard bits.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from ir.types import u32
from sim.lir.code import Const, Op, Value, Var
from sim.tools.checks.values.code import Code, Shadow, bits_type, like
from sim.tools.checks.values.numbering import Numbering, Operand

_Rule = Callable[[Code, Var, list[Operand]], Value]
_ORDERINGS = ("lt", "le", "gt", "ge")
_CANCELLING = frozenset(("xor", "sub", *(f"cmp_{name}" for name in ("eq", "ne", *_ORDERINGS))))


def propagate(code: Code, numbering: Numbering, op: Op, args: list[Operand]) -> Shadow | None:
    """Call it before the op runs, which may overwrite an operand."""
    result, name, type = op.result, op.name, args[-1].value.type
    assert result is not None
    is_float = type is not None and type.is_float
    if name in ("mov", "bitcast", "not") or (is_float and name in ("neg", "abs")):
        return args[0].shadow
    if name in _CANCELLING and not is_float and args[0].identity == args[1].identity:
        return None
    if name == "xor" and (merge := numbering.merge(*args)):
        return _merge(code, *merge)
    if name in _ACROSS_LANES:
        return _ACROSS_LANES[name](code, result, *args)
    if name == "select":
        return _select(code, *args)
    is_exact = not is_float and not (result.type and result.type.is_float)
    rule = _INTEGER.get(name, _everything) if is_exact else _everything
    return Shadow(rule(code, result, args), code.first_origin(*(arg.shadow for arg in args)))


def _unset(operand: Operand) -> Value:
    value = operand.value
    return operand.shadow.bits if operand.shadow else Const(0, bits_type(value.type), value.lanes)


def _union(code: Code, values: list[Value]) -> Value:
    return functools.reduce(lambda a, b: code.alu("or", a, b), values)


def _either(code: Code, _: Var, args: list[Operand]) -> Value:
    return _union(code, [arg.shadow.bits for arg in args if arg.shadow])


def _everything(code: Code, result: Var, args: list[Operand]) -> Value:
    return code.spread(code.any(_either(code, result, args)), result.type)


def _upward(code: Code, bits: Value) -> Value:
    """A carry can reach every bit above the lowest unset one."""
    return code.alu("or", bits, code.alu("neg", bits))


def _sum(code: Code, result: Var, args: list[Operand]) -> Value:
    return _upward(code, _either(code, result, args))


def _crossed(code: Code, name: str, args: list[Operand], inverted: bool = False) -> Value:
    """Each operand's unset bits, combined with the other's bits that may be one (or zero)."""
    terms: list[Value] = []
    for own, other in (args, args[::-1]):
        if own.shadow:
            bits = code.bits(other.value)
            bits = code.alu("not", bits) if inverted else bits
            bits = code.alu("or", bits, other.shadow.bits) if other.shadow else bits
            terms.append(code.alu(name, own.shadow.bits, bits))
    return _union(code, terms)


def _moved(code: Code, name: str, operand: Operand, result: Var, *others: Value) -> Value:
    """The op itself, on the unset bits."""
    bits = _unset(operand)._replace(type=operand.value.type)
    return code.bits(code.value(name, result.type, result.lanes, bits, *others))


def _shift(name: str, code: Code, result: Var, args: list[Operand]) -> Value:
    value, count = args
    assert result.type is not None
    terms = [_moved(code, name, value, result, count.value)] if value.shadow else []
    if count.shadow:
        used = like(count.shadow.bits, max(result.type.bits, u32.bits) - 1)
        terms.append(code.spread(code.any(code.alu("and", count.shadow.bits, used)), result.type))
    return _union(code, terms)


def _equality(code: Code, result: Var, args: list[Operand]) -> Value:
    """One set bit that differs decides it."""
    unset = _either(code, result, args)
    differing = code.alu("xor", *(code.bits(arg.value) for arg in args))
    undecided = code.compare("eq", code.alu("or", differing, unset), unset)
    return code.alu("and", undecided, code.any(unset))


def _ordering(condition: str, code: Code, _: Var, args: list[Operand]) -> Value:
    """It is decided if the operands' extremes agree on it."""
    extremes = []
    for arg in args:
        type, bits = arg.value.type, code.bits(arg.value)
        assert type is not None
        if type.is_signed:
            bits = code.alu("xor", bits, like(bits, 1 << type.bits - 1))
        high = code.alu("or", bits, arg.shadow.bits) if arg.shadow else bits
        extremes.append((code.alu("xor", high, arg.shadow.bits) if arg.shadow else bits, high))
    (a_low, a_high), (b_low, b_high) = extremes
    return code.alu(
        "xor", code.compare(condition, a_low, b_high), code.compare(condition, a_high, b_low)
    )


def _select(code: Code, condition: Operand, a: Operand, b: Operand) -> Shadow:
    shadow = None
    if a.shadow or b.shadow:
        origins = [side.shadow.origin for side in (a, b) if side.shadow]
        origin = code.alu("select", condition.value, *origins) if origins[1:] else origins[0]
        shadow = Shadow(code.alu("select", condition.value, _unset(a), _unset(b)), origin)
    if condition.shadow is None:
        assert shadow is not None
        return shadow
    differing = code.alu("xor", code.bits(a.value), code.bits(b.value))
    doubtful = _union(code, [differing, *(side.shadow.bits for side in (a, b) if side.shadow)])
    otherwise = shadow.bits if shadow else like(doubtful, 0)
    return Shadow(
        code.alu("select", condition.shadow.bits, doubtful, otherwise),
        code.first_origin(condition.shadow, shadow),
    )


def _merge(code: Code, mask: Operand, field: Operand, base: Operand) -> Shadow | None:
    chosen = code.bits(mask.value)
    parts = [mask.shadow] if mask.shadow else []
    for shadow, kept in ((field.shadow, chosen), (base.shadow, code.alu("not", chosen))):
        if shadow:
            parts.append(Shadow(code.alu("and", shadow.bits, kept), shadow.origin))
    if not parts:
        return None
    return Shadow(_union(code, [part.bits for part in parts]), code.first_origin(*parts))


def _ballot(code: Code, result: Var, truths: Operand) -> Shadow:
    assert truths.shadow is not None
    bits, origin = code.value("ballot", u32, result.lanes, truths.shadow.bits), truths.shadow.origin
    # A lane that is not running is seldom the one to blame, and its origin may be anything.
    running = code.value("ballot", u32, result.lanes, code.among(truths.shadow.bits, None))
    blamed = code.alu("select", code.any(running), running, bits)
    lane = code.alu("and", code.alu("trailing_zeros", blamed), like(bits, truths.value.lanes - 1))
    return Shadow(bits, code.value("shuffle", u32, result.lanes, origin, lane))


def _shuffle(code: Code, result: Var, values: Operand, indices: Operand) -> Shadow | None:
    def moved(value: Value) -> Value:
        return code.value("shuffle", value.type, result.lanes, value, indices.value)

    shadow = values.shadow and Shadow(moved(values.shadow.bits), moved(values.shadow.origin))
    return lost_with(code, result, indices.shadow, shadow)


def lost_with(code: Code, result: Value, cause: Shadow | None, own: Shadow | None) -> Shadow | None:
    """A value's shadow, if it is wholly unset in the lanes where `cause` has an unset bit."""
    if cause is None:
        return own
    bits = code.spread(code.any(cause.bits), result.type)
    return Shadow(code.alu("or", bits, own.bits) if own else bits, code.first_origin(cause, own))


_ACROSS_LANES: dict[str, Callable[..., Shadow | None]] = {"ballot": _ballot, "shuffle": _shuffle}
_INTEGER: dict[str, _Rule] = {
    "and": lambda code, _, args: _crossed(code, "and", args),
    "or": lambda code, _, args: _crossed(code, "and", args, inverted=True),
    "xor": _either,
    "mul": lambda code, _, args: _upward(code, _crossed(code, "mul", args)),
    "convert": lambda code, result, args: _moved(code, "convert", args[0], result),
    "reverse_bits": lambda code, result, args: _moved(code, "reverse_bits", args[0], result),
    **dict.fromkeys(("add", "sub", "neg"), _sum),
    **dict.fromkeys(("cmp_eq", "cmp_ne"), _equality),
    **{name: functools.partial(_shift, name) for name in ("shl", "shr", "asr")},
    **{f"cmp_{name}": functools.partial(_ordering, name) for name in _ORDERINGS},
}
