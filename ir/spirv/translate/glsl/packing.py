"""Packs a vector into the bits of one scalar, first component lowest, and unpacks it."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence

from ir.build.term import Term
from ir.spirv.translate.glsl.signatures import Instruction, Tree, common_type
from ir.spirv.translate.scalars import MalformedError
from ir.types import Type, f16, f32, f64, i8, i16, i32, u8, u16, u32

# Between a component and the field that holds it; the type is the field's.
_Coding = Callable[[Term, Type], Term]


def _require(tree: Tree, type: Type) -> None:
    common_type(tree, (type,) if type.is_float else (type.unsigned, type.signed))


def _pack(component: Type, field: Type, whole: Type, encode: _Coding) -> Instruction:
    count = whole.size // field.size

    def instruction(operands: tuple[Tree, ...], result_types: Sequence[Type]) -> Tree:
        (vector,) = operands
        _require(vector, component)
        if not isinstance(vector, tuple) or len(vector) != count:
            raise MalformedError(f"its operand must be a vector of {count} components")
        fields = (encode(x, field).bits().convert(whole.unsigned) for x in vector)
        placed = (bits << n * field.bits for n, bits in enumerate(fields))
        return functools.reduce(operator.or_, placed).view(whole)

    return instruction


def _unpack(whole: Type, field: Type, decode: _Coding) -> Instruction:
    def instruction(operands: tuple[Tree, ...], result_types: Sequence[Type]) -> Tree:
        (packed,) = operands
        _require(packed, whole)
        if isinstance(packed, tuple):
            raise MalformedError("its operand must be a scalar")
        fields = (packed.bits() >> start for start in range(0, whole.bits, field.bits))
        return tuple(decode(bits.convert(field.unsigned).view(field), field) for bits in fields)

    return instruction


def _to_normalized(x: Term, field: Type) -> Term:
    """Clamping the integer, not the float, makes 0 of a NaN."""
    steps = (x * field.highest).op("round_even").convert(i32)
    return steps.clamp(-field.highest if field.is_signed else 0, field.highest).convert(field)


def _from_normalized(steps: Term, field: Type) -> Term:
    x = steps.convert(f32) / field.highest
    return x.op("max", -1) if field.is_signed else x


INSTRUCTIONS: dict[str, Instruction] = {
    "PackSnorm4x8": _pack(f32, i8, u32, _to_normalized),
    "PackUnorm4x8": _pack(f32, u8, u32, _to_normalized),
    "PackSnorm2x16": _pack(f32, i16, u32, _to_normalized),
    "PackUnorm2x16": _pack(f32, u16, u32, _to_normalized),
    "PackHalf2x16": _pack(f32, f16, u32, Term.convert),
    "PackDouble2x32": _pack(u32, u32, f64, Term.view),
    "UnpackSnorm4x8": _unpack(u32, i8, _from_normalized),
    "UnpackUnorm4x8": _unpack(u32, u8, _from_normalized),
    "UnpackSnorm2x16": _unpack(u32, i16, _from_normalized),
    "UnpackUnorm2x16": _unpack(u32, u16, _from_normalized),
    "UnpackHalf2x16": _unpack(u32, f16, lambda half, field: half.convert(f32)),
    "UnpackDouble2x32": _unpack(f64, u32, Term.view),
}
