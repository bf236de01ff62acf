"""Every lane-by-lane operation as LLVM text. Both engines use it, so they give the same bits.

No input gives poison or a trap, and a result does not depend on the lane count.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeAlias

from ir.types import ALL_TYPES, INTEGER_TYPES, Type, f16, f32, f64
from sim.engines.llvm import floats, integers, transcendental
from sim.engines.llvm.convert import convert
from sim.engines.llvm.lanes import Lanes, Vector
from sim.engines.llvm.text import Body
from sim.lir import opcodes as lir
from sim.lir.opcodes import LaneType

Signature: TypeAlias = tuple[lir.Opcode, LaneType, tuple[LaneType, ...]]
_Emitter: TypeAlias = Callable[..., Vector]
_Rows: TypeAlias = Iterator[tuple[Signature, _Emitter]]


def _through(wide: Type, emitter: _Emitter, v: Lanes, *args: Vector) -> Vector:
    """An f16 operation, done in a type so much wider that rounding twice does no harm."""
    result = emitter(v, *(convert(v, arg, wide) for arg in args))
    return result if result.type is None else convert(v, result, f16)


def _moves() -> _Rows:
    for t in (None, *ALL_TYPES):
        yield (lir.MOV, t, (t,)), lambda v, a: a
        yield (lir.SELECT, t, (None, t, t)), Lanes.select
    for to in ALL_TYPES:
        for source in ALL_TYPES:
            yield (lir.CONVERT, to, (source,)), partial(convert, to=to)
            if source.bits == to.bits:
                yield (lir.BITCAST, to, (source,)), partial(Lanes.view, to=to)


def _integer_rows() -> _Rows:
    for t in (None, *INTEGER_TYPES):
        for opcode, emitter in integers.LOGIC.items():
            yield (opcode, t, (t,) if opcode is lir.NOT else (t, t)), emitter
    for t in INTEGER_TYPES:
        for table, result, arity in (
            (integers.UNARY, t, 1),
            (integers.BINARY, t, 2),
            (integers.COMPARISONS, None, 2),
        ):
            for opcode, emitter in table.items():
                yield (opcode, result, (t,) * arity), emitter


def _float_rows(t: Type) -> _Rows:
    tables = [
        (floats.UNARY, t, 1),
        (floats.BINARY, t, 2),
        (floats.TERNARY, t, 3),
        (floats.COMPARISONS, None, 2),
    ]
    if t is not f64:
        tables += [(transcendental.UNARY, t, 1), (transcendental.BINARY, t, 2)]
    for table, result, arity in tables:
        for opcode, emitter in table.items():
            if t is f16:
                emitter = partial(_through, f64 if opcode is lir.FMA else f32, emitter)
            yield (opcode, result, (t,) * arity), emitter


_EMITTERS: dict[Signature, _Emitter] = dict(
    (*_moves(), *_integer_rows(), *_float_rows(f16), *_float_rows(f32), *_float_rows(f64))
)
# These two touch only the sign bit, even of a NaN.
_EMITTERS[lir.NEG, f16, (f16,)] = lambda v, a: v.binary("xor", a, v.bits(f16, 0x8000))
_EMITTERS[lir.ABS, f16, (f16,)] = lambda v, a: v.binary("and", a, v.bits(f16, 0x7FFF))

SIGNATURES: tuple[Signature, ...] = tuple(_EMITTERS)


def emit_alu(
    body: Body,
    opcode: lir.Opcode,
    result_type: LaneType,
    argument_types: Sequence[LaneType],
    lanes: int,
    args: Sequence[str],
) -> str:
    """Emits one of `SIGNATURES` without starting a block; 0 lanes means plain scalars.

    The arguments and the result are names or literals, without their types.
    """
    emitter = _EMITTERS[opcode, result_type, tuple(argument_types)]
    return emitter(Lanes(body, lanes), *map(Vector, argument_types, args)).text
