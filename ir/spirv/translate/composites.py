"""Building and taking apart composites, and linear algebra."""

from __future__ import annotations

from collections.abc import Sequence

from ir.operands import FlagImm, VFlag
from ir.spirv.module import Inst
from ir.spirv.translate.context import PURE, Context
from ir.spirv.translate.scalars import Scalar, Scalars, Truth
from ir.spirv.translate.types import Kind, Repeated, parts
from ir.spirv.translate.values import Value, components, each, zero

_UNDEFINED_COMPONENT = 0xFFFFFFFF


def chosen(s: Scalars, condition: Truth, a: Scalar, b: Scalar) -> Scalar:
    if isinstance(a, VFlag | FlagImm):
        assert isinstance(b, VFlag | FlagImm)
        return s.combine(
            "or", s.combine("and", condition, a), s.combine("and", s.invert(condition), b)
        )
    assert not isinstance(b, VFlag | FlagImm)
    return s.select(condition, a, b)


@PURE.of("Select")
def select(context: Context, inst: Inst) -> Value:
    return each(lambda *scalars: chosen(context.s, *scalars), *context.operands(inst))


@PURE.of("CopyObject", "CopyLogical", "ExpectKHR")
def _copy(context: Context, inst: Inst) -> Value:
    return context.value(inst.operands[0])


@PURE.of("CompositeConstruct")
def _construct(context: Context, inst: Inst) -> Value:
    type, members = context.result_type(inst), context.operands(inst)
    if isinstance(type, Repeated) and type.kind is Kind.vector:
        return tuple(scalar for member in members for scalar in components(member))
    return tuple(members)


@PURE.of("CompositeConstructReplicateEXT")
def _replicate(context: Context, inst: Inst) -> Value:
    return (context.value(inst.operands[0]),) * len(parts(context.result_type(inst)))


@PURE.of("CompositeExtract")
def _extract(context: Context, inst: Inst) -> Value:
    value = context.value(inst.operands[0])
    for index in inst.operands[1:]:
        value = value[index]
    return value


@PURE.of("CompositeInsert")
def _insert(context: Context, inst: Inst) -> Value:
    def replaced(composite: Value, path: Sequence[int]) -> Value:
        if not path:
            return context.value(inst.operands[0])
        i = path[0]
        return (*composite[:i], replaced(composite[i], path[1:]), *composite[i + 1 :])

    return replaced(context.value(inst.operands[1]), inst.operands[2:])


@PURE.of("VectorShuffle")
def _shuffle(context: Context, inst: Inst) -> Value:
    both = context.value(inst.operands[0]) + context.value(inst.operands[1])
    unset = zero(parts(context.result_type(inst))[0])
    return tuple(unset if i == _UNDEFINED_COMPONENT else both[i] for i in inst.operands[2:])


def _transposed(matrix: Value) -> Value:
    return tuple(zip(*matrix, strict=True))


def _applied(s: Scalars, matrix: Value, vector: Value) -> Value:
    return tuple(s.dot(row, vector) for row in _transposed(matrix))


@PURE.of("Transpose")
def _transpose(context: Context, inst: Inst) -> Value:
    return _transposed(*context.operands(inst))


@PURE.of("Dot", "OuterProduct", "VectorTimesMatrix", "MatrixTimesVector", "MatrixTimesMatrix")
def _product(context: Context, inst: Inst) -> Value:
    s, (a, b) = context.s, context.operands(inst)
    match inst.name:
        case "Dot":
            return s.dot(a, b)
        case "OuterProduct":
            return tuple(tuple(s.op("mul", x, y) for x in a) for y in b)
        case "VectorTimesMatrix":
            return tuple(s.dot(a, column) for column in b)
        case "MatrixTimesVector":
            return _applied(s, a, b)
    return tuple(_applied(s, a, column) for column in b)
