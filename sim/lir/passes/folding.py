"""Ops whose result follows from their constant arguments."""

from __future__ import annotations

from sim.lir import opcodes as lir
from sim.lir.code import Const, Op, Value
from sim.lir.constants import evaluated

_ZERO_CHANGES_NOTHING = frozenset((lir.ADD, lir.SUB, lir.OR, lir.XOR, lir.SHL, lir.SHR, lir.ASR))


def folded(op: Op) -> Value | None:
    """The constant or the argument that an op gives, if that is plain to see."""
    opcode, args = op.opcode, op.args
    if opcode is lir.MOV:
        return args[0]
    constants = [arg for arg in args if isinstance(arg, Const)]
    if not constants or op.result is None or op.space is not None:
        return None
    if opcode is lir.SELECT and args[0] is constants[0] and isinstance(constants[0].bits, int):
        return args[1] if constants[0].bits else args[2]
    if any(value.type and value.type.is_float for value in (op.result, *args)):
        return None
    if len(constants) == len(args):
        return evaluated(opcode, op.result.type, constants)
    if len(args) == 2 and (args[1] is constants[0] or opcode.is_commutative):
        return _simplified(opcode, args[args[0] is constants[0]], constants[0])
    return None


def _simplified(opcode: lir.Opcode, other: Value, constant: Const) -> Value | None:
    bits, ones = constant.bits, constant.type.all_ones if constant.type else 1
    if (bits == 0 and opcode in _ZERO_CHANGES_NOTHING) or (opcode, bits) in (
        (lir.MUL, 1),
        (lir.AND, ones),
    ):
        return other
    if (opcode, bits) in ((lir.MUL, 0), (lir.AND, 0), (lir.OR, ones)):
        return constant
    return None
