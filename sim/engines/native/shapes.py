"""Lane shapes: how a value differs from one lane to the next."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ir.types import Type
from sim.lir import opcodes as lir
from sim.lir.code import Const, Op, SpaceKind


class Shape(NamedTuple):
    """A pattern across lanes: lane i holds lane 0's value plus `i * stride`, wrapping.

    The stride is None if there is no such pattern. A proven shape is held in one scalar. One that
    is only likely is held in a vector, and memory accesses test for it at run time.
    """

    stride: int | None
    proven: bool
    constant: int | None = None  # the bits, if all lanes hold a value known at compile time

    @property
    def is_uniform(self) -> bool:
        return self.proven and self.stride == 0


UNIFORM = Shape(0, True)
CONSECUTIVE = Shape(1, True)
VARYING = Shape(None, False)
ZERO = Shape(0, True, 0)


def meet(a: Shape, b: Shape) -> Shape:
    """The narrowest shape that fits both."""
    if a == b:
        return a
    return Shape(a.stride, a.proven and b.proven) if a.stride == b.stride else VARYING


def blended(shape: Shape) -> Shape:
    """The shape of a variable after a write that leaves some lanes as they were."""
    return Shape(shape.stride, False) if shape.stride else VARYING


def constant_shape(constant: Const) -> Shape:
    bits, type = constant.bits, constant.type
    if isinstance(bits, int):
        return Shape(0, True, bits)
    if type is None or type.is_float:
        return VARYING
    stride = bits[1] - bits[0]
    if all(b == (bits[0] + i * stride) & type.all_ones for i, b in enumerate(bits)):
        return _wrapped(stride, True, type)
    return VARYING


def _local_id_shape(component: int, size: tuple[int, int, int], lanes: int) -> Shape:
    """The shape of one component of the local id, for threads of `lanes` lanes."""
    inner = (1, size[0], size[0] * size[1])[component]
    if size[component] == 1:
        return ZERO
    if inner % lanes == 0:
        return UNIFORM
    is_outermost = all(n == 1 for n in size[component + 1 :])
    return CONSECUTIVE if inner == 1 and (is_outermost or size[component] % lanes == 0) else VARYING


def result_shape(op: Op, args: Sequence[Shape], size: tuple[int, int, int], lanes: int) -> Shape:
    """The shape of an op's result, in the lanes that matter to it."""
    assert op.result is not None
    opcode = op.opcode
    if opcode is lir.MOV:
        return args[0]
    if op.result.lanes == 1 or opcode in (
        lir.WORKGROUP_ID,
        lir.NUM_WORKGROUPS,
        lir.SUBGROUP_ID,
        lir.BALLOT,
    ):
        return UNIFORM
    if opcode in (lir.LOCAL_ID, lir.GLOBAL_ID):
        shape = _local_id_shape(op.axis, size, lanes)
        return shape if opcode is lir.LOCAL_ID else shape._replace(constant=None)
    if opcode is lir.LOCAL_INDEX:
        return CONSECUTIVE
    if opcode is lir.SHUFFLE:
        return UNIFORM if args[0].is_uniform or args[1].is_uniform else VARYING
    if opcode is lir.ENABLED or opcode.is_atomic:
        return VARYING
    if op.space is not None and op.space.kind is SpaceKind.PRIVATE:
        return VARYING
    if all(arg.stride == 0 for arg in args):
        return Shape(0, all(arg.proven for arg in args))
    type, source = op.result.type, op.args[-1].type
    if op.space or type is None or source is None or type.is_float or source.is_float:
        return VARYING
    if opcode is lir.SELECT:
        return _selected(*args)
    if opcode is lir.CONVERT and args[0].stride is not None:
        # Widening breaks the pattern where the narrow value wraps.
        return _wrapped(args[0].stride, args[0].proven and type.size <= source.size, type)
    return _arithmetic(opcode, args, type, lanes)


def _wrapped(stride: int, proven: bool, type: Type) -> Shape:
    return Shape(int(type.signed.from_bits(stride)), proven)


def _selected(condition: Shape, a: Shape, b: Shape) -> Shape:
    if condition.is_uniform and a.stride == b.stride:
        return meet(a, b)._replace(constant=None)
    if a.stride is None or b.stride is None or (a.stride and b.stride and a.stride != b.stride):
        return VARYING
    return blended(a if a.stride else b)


def _arithmetic(opcode: lir.Opcode, args: Sequence[Shape], type: Type, lanes: int) -> Shape:
    a, b = args[0], args[-1]
    if a.stride == 0 and opcode in (lir.MUL, lir.MIN, lir.MAX, lir.AND, lir.OR, lir.XOR):
        a, b = b, a
    if a.stride is None or b.stride is None:
        return VARYING
    proven = a.proven and b.proven
    if opcode in (lir.ADD, lir.SUB):
        return _wrapped(
            a.stride + b.stride if opcode is lir.ADD else a.stride - b.stride, proven, type
        )
    if opcode in (lir.NEG, lir.NOT):
        return _wrapped(-a.stride, proven, type)
    if b.stride != 0:
        return VARYING
    known = b.constant
    if known is not None and opcode in lir.SHIFTS:
        known = 1 << (known & (63 if type.size == 8 else 31))
    if opcode in (lir.MUL, lir.SHL):
        return VARYING if known is None else _wrapped(a.stride * known, proven, type)

    # The rest keep a pattern except near a boundary, which most threads do not straddle.
    reach = abs(a.stride) * lanes
    if opcode in (lir.QUOTIENT, lir.SHR, lir.ASR):
        if known and a.stride % known == 0:
            return Shape(a.stride // known, False)
        return Shape(0, False) if known is None or known >= reach else VARYING
    if opcode is lir.AND and known is not None and (known & -known) >= reach:
        return Shape(0, False)
    if opcode in (lir.AND, lir.REMAINDER) and known is not None and known + 1 < reach:
        return VARYING
    if opcode in (lir.MIN, lir.MAX, lir.AND, lir.OR, lir.XOR, lir.REMAINDER):
        return Shape(a.stride, False)
    return VARYING
