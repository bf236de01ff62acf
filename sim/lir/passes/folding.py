"""Ops whose result follows from their constant arguments."""

from __future__ import annotations

from sim.lir.code import Const, Op, Value
from sim.lir.constants import COMMUTATIVE, evaluated

_ZERO_CHANGES_NOTHING = frozenset(("add", "sub", "or", "xor", "shl", "shr", "asr"))


def folded(op: Op) -> Value | None:
    """The constant or the argument that an op gives, if that is plain to see."""
    name, args = op.name, op.args
    if name == "mov":
        return args[0]
    constants = [arg for arg in args if isinstance(arg, Const)]
    if not constants or op.result is None or op.space is not None:
        return None
    if name == "select" and args[0] is constants[0] and isinstance(constants[0].bits, int):
        return args[1] if constants[0].bits else args[2]
    if any(value.type and value.type.is_float for value in (op.result, *args)):
        return None
    if len(constants) == len(args):
        return evaluated(name, op.result.type, constants)
    if len(args) == 2 and (args[1] is constants[0] or name in COMMUTATIVE):
        return _simplified(name, args[args[0] is constants[0]], constants[0])
    return None


def _simplified(name: str, other: Value, constant: Const) -> Value | None:
    bits, ones = constant.bits, constant.type.all_ones if constant.type else 1
    if (bits == 0 and name in _ZERO_CHANGES_NOTHING) or (name, bits) in (("mul", 1), ("and", ones)):
        return other
    if (name, bits) in (("mul", 0), ("and", 0), ("or", ones)):
        return constant
    return None
