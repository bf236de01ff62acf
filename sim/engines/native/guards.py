"""Spots comparisons such as `i < n`, which give one answer in nearly every whole thread.

A scalar test shows when they do, and a branch on one then needs no mask.
"""

from __future__ import annotations

from collections.abc import Sequence

from ir.types import u32
from sim.engines.llvm.alu import emit_alu
from sim.engines.native.vectors import Code, Guard, Vec
from sim.lir import opcodes as lir

_MIRRORED = {
    lir.CMP_LT: lir.CMP_GT,
    lir.CMP_LE: lir.CMP_GE,
    lir.CMP_GT: lir.CMP_LT,
    lir.CMP_GE: lir.CMP_LE,
}
# What all lanes must be, against the bound, and the answer that they then give.
_BELOW = {
    lir.CMP_LT: ("slt", "true"),
    lir.CMP_LE: ("sle", "true"),
    lir.CMP_GE: ("slt", "false"),
    lir.CMP_GT: ("sle", "false"),
}
_LOGIC = (lir.AND, lir.OR, lir.XOR, lir.NOT, lir.SELECT)


def guard_of(code: Code, opcode: lir.Opcode, args: Sequence[Vec]) -> Guard | None:
    """For an op that gives truths which may vary."""
    if opcode is lir.MOV:
        return args[0].guard
    if opcode in _BELOW:
        a, b = args
        return (
            _below(code, _MIRRORED[opcode], b, a)
            if a.shape.is_uniform
            else _below(code, opcode, a, b)
        )
    if opcode not in _LOGIC or not all(arg.guard or arg.shape.is_uniform for arg in args):
        return None
    first, *others = dict.fromkeys(arg.guard.test for arg in args if arg.guard)
    for other in others:
        first = code.emit(f"and i1 {first}, {other}")
    truths = [arg.guard.truth if arg.guard else arg.text for arg in args]
    return Guard(first, emit_alu(code, opcode, None, (None,) * len(args), 0, truths))


def _below(code: Code, opcode: lir.Opcode, rising: Vec, bound: Vec) -> Guard | None:
    type, stride = rising.type, rising.shape.stride
    if (
        type is None
        or type.size != u32.size
        or not (rising.shape.proven and bound.shape.is_uniform)
    ):
        return None
    if stride is None or stride <= 0:
        return None
    # In 64 bits, so a last lane below the bound cannot have wrapped.
    extend = "sext" if type.is_signed else "zext"
    first, limit = (code.emit(f"{extend} {value.typed} to i64") for value in (rising, bound))
    last = code.emit(f"add i64 {first}, {stride * (rising.lanes - 1)}")
    relation, truth = _BELOW[opcode]
    return Guard(code.emit(f"icmp {relation} i64 {last}, {limit}"), truth)
