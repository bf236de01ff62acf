"""The instructions that only compute: arithmetic, conversions, composites and linear algebra."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ir.build.glsl import core
from ir.build.scalars import FeatureError, MalformedError, Scalar, Scalars, view
from ir.float_mode import LEAST_NORMAL
from ir.identities import Number, Truth
from ir.operands import FlagImm, Imm, VFlag
from ir.spirv.enums import Decoration
from ir.spirv.module import Inst
from ir.spirv.translate.context import PURE, Context
from ir.spirv.translate.types import PHYSICAL, Kind, PointerType, Repeated, number_type, parts
from ir.spirv.translate.values import Pointer, Value, components, each, physical_pointer, zero
from ir.types import Type, f16, f32, i16, u16, u32, u64

_TO_NEAREST, _TOWARD_ZERO, _TOWARD_POSITIVE = 0, 1, 2


def _taken_as(kind: str, number: Number) -> Number:
    """A number as an opcode takes it.

    `kind` is F, S or U, as in the opcode's name; I keeps an integer's signedness.
    """
    if number.type.is_float != (kind == "F"):
        raise MalformedError(f"it takes {'floats' if kind == 'F' else 'integers'}")
    if kind in "SU":
        return view(number, number.type.signed if kind == "S" else number.type.unsigned)
    return number


def _lane_wise(name: str, kind: str, function: Callable[..., Scalar]) -> None:
    def handler(context: Context, inst: Inst) -> Value:
        def apply(*numbers: Number) -> Scalar:
            return function(context.s, *(_taken_as(kind, number) for number in numbers))

        return each(apply, *context.operands(inst))

    PURE[name] = handler


def _opcode(name: str, arity: int = 2) -> Callable[..., Scalar]:
    def apply(s: Scalars, *numbers: Number) -> Scalar:
        if len(numbers) != arity:
            raise MalformedError(f"it takes {arity} operands")
        return s.op(name, *numbers)

    return apply


def _shift(name: str) -> Callable[..., Scalar]:
    def apply(s: Scalars, a: Number, count: Number) -> Number:
        return s.within("shift", s.op(name, a, count), view(count, count.type.unsigned))

    return apply


def _signed_division(formula: Callable[..., Value]) -> Callable[..., Scalar]:
    return lambda s, a, b: s.within("signed_division", formula(s, a, b), a, b)


def _signed_modulo(s: Scalars, a: Number, b: Number) -> Number:
    if isinstance(b, Imm) and b.value > 0 and b.bits.bit_count() == 1:
        return s.op("and", a, b.bits - 1)
    rest, top = s.op("remainder", a, b), a.type.bits - 1
    sign = s.op("or", s.op("asr", b, top), 1)
    signs_differ = s.test("lt", s.op("mul", rest, sign), 0)
    return s.select(signs_differ, s.op("add", rest, b), rest)


def _quantize(s: Scalars, a: Number) -> Number:
    rounded = s.convert(s.convert(a, f16), f32)
    sign = view(s.op("and", view(a, u32), 1 << 31), f32)
    return s.select(s.test("lt", s.absolute(rounded), LEAST_NORMAL[f16]), sign, rounded)


def _comparison(condition: str, inverted: bool = False) -> Callable[..., Scalar]:
    def apply(s: Scalars, a: Number, b: Number) -> Truth:
        truth = s.test(condition, a, b)
        return s.invert(truth) if inverted else truth

    return apply


def _ordered_unequal(s: Scalars, a: Number, b: Number) -> Truth:
    return s.combine("or", s.test("lt", a, b), s.test("gt", a, b))


def _unordered_equal(s: Scalars, a: Number, b: Number) -> Truth:
    return s.invert(_ordered_unequal(s, a, b))


def _distance(s: Scalars, a: Number, b: Number) -> Number:
    return s.op("sub", s.op("max", a, b), s.op("min", a, b))


def _saturating(name: str) -> Callable[..., Scalar]:
    return lambda s, a, b: s.value(name, a.type, a, view(b, a.type), saturate=True)


def _average(rounds_up: bool) -> Callable[..., Scalar]:
    """Half of a sum that cannot overflow."""

    def apply(s: Scalars, a: Number, b: Number) -> Number:
        half = s.op("asr" if a.type.is_signed else "shr", s.op("xor", a, b), 1)
        if rounds_up:
            return s.op("sub", s.op("or", a, b), half)
        return s.op("add", s.op("and", a, b), half)

    return apply


def _times_low_word(s: Scalars, a: Number, b: Number) -> Number:
    return s.op("mul", a, s.convert(s.convert(b, i16 if b.type.is_signed else u16), a.type))


_LANE_WISE: dict[str, tuple[str, Callable[..., Scalar]]] = {
    **{f"{k}{op}": (k, _opcode(op.lower())) for k in "IF" for op in ("Add", "Sub", "Mul")},
    **{f"Bitwise{op}": ("I", _opcode(op.lower())) for op in ("And", "Or", "Xor")},
    "UDiv": ("U", _opcode("quotient")),
    "SDiv": ("S", _signed_division(_opcode("quotient"))),
    "FDiv": ("F", _opcode("div")),
    "UMod": ("U", _opcode("remainder")),
    "SRem": ("S", _signed_division(_opcode("remainder"))),
    "SMod": ("S", _signed_division(_signed_modulo)),
    "FRem": ("F", core.float_remainder("trunc")),
    "FMod": ("F", core.float_remainder("floor")),
    "FmaKHR": ("F", _opcode("fma", 3)),
    "SNegate": ("S", Scalars.negate),
    "FNegate": ("F", Scalars.negate),
    "VectorTimesScalar": ("F", _opcode("mul")),
    "MatrixTimesScalar": ("F", _opcode("mul")),
    "ShiftLeftLogical": ("I", _shift("shl")),
    "ShiftRightLogical": ("I", _shift("shr")),
    "ShiftRightArithmetic": ("I", _shift("asr")),
    "Not": ("I", _opcode("not", 1)),
    "BitReverse": ("I", _opcode("reverse_bits", 1)),
    "BitFieldInsert": ("U", core.bit_field(core.insert_field)),
    "BitFieldUExtract": ("U", core.bit_field(core.extract_unsigned)),
    "BitFieldSExtract": ("U", core.bit_field(core.extract_signed)),
    "QuantizeToF16": ("F", _quantize),
    "IsNan": ("F", core.is_nan),
    "IsInf": ("F", core.is_infinite),
    "IEqual": ("I", _comparison("eq")),
    "INotEqual": ("I", _comparison("ne")),
    "FOrdEqual": ("F", _comparison("eq")),
    "FUnordNotEqual": ("F", _comparison("ne")),
    "FOrdNotEqual": ("F", _ordered_unequal),
    "FUnordEqual": ("F", _unordered_equal),
    "UCountLeadingZerosINTEL": ("U", _opcode("leading_zeros", 1)),
    "UCountTrailingZerosINTEL": ("U", _opcode("trailing_zeros", 1)),
}
for _letter, _kind in ("IS", "UU"):
    _LANE_WISE[f"Abs{_letter}SubINTEL"] = _kind, _distance
    _LANE_WISE[f"{_letter}AddSatINTEL"] = _kind, _saturating("add")
    _LANE_WISE[f"{_letter}SubSatINTEL"] = _kind, _saturating("sub")
    _LANE_WISE[f"{_letter}AverageINTEL"] = _kind, _average(rounds_up=False)
    _LANE_WISE[f"{_letter}AverageRoundedINTEL"] = _kind, _average(rounds_up=True)
    _LANE_WISE[f"{_letter}Mul32x16INTEL"] = _kind, _times_low_word
for _name, _condition, _opposite in (
    ("LessThan", "lt", "ge"),
    ("LessThanEqual", "le", "gt"),
    ("GreaterThan", "gt", "le"),
    ("GreaterThanEqual", "ge", "lt"),
):
    for _prefix in ("S", "U", "FOrd"):
        _LANE_WISE[_prefix + _name] = _prefix[0], _comparison(_condition)
    _LANE_WISE["FUnord" + _name] = "F", _comparison(_opposite, inverted=True)
for _name, _row in _LANE_WISE.items():
    _lane_wise(_name, *_row)


@PURE.of("LogicalAnd", "LogicalOr", "LogicalNotEqual", "LogicalEqual")
def _logical(context: Context, inst: Inst) -> Value:
    s, name = context.s, {"LogicalAnd": "and", "LogicalOr": "or"}.get(inst.name, "xor")
    value = each(lambda a, b: s.combine(name, a, b), *context.operands(inst))
    return each(s.invert, value) if inst.name == "LogicalEqual" else value


@PURE.of("LogicalNot")
def _logical_not(context: Context, inst: Inst) -> Value:
    return each(context.s.invert, *context.operands(inst))


@PURE.of("Any", "All")
def _any_or_all(context: Context, inst: Inst) -> Value:
    total, *rest = context.value(inst.operands[0])
    for truth in rest:
        total = context.s.combine("or" if inst.name == "Any" else "and", total, truth)
    return total


@PURE.of("BitCount")
def _bit_count(context: Context, inst: Inst) -> Value:
    s, type = context.s, number_type(context.result_type(inst))
    return each(lambda a: s.convert(s.op("count_ones", a), type), *context.operands(inst))


@PURE.of("IAddCarry", "ISubBorrow", "UMulExtended", "SMulExtended")
def _extended(context: Context, inst: Inst) -> Value:
    s, kind = context.s, "S" if inst.name == "SMulExtended" else "U"
    a, b = (each(lambda x: _taken_as(kind, x), value) for value in context.operands(inst))
    if inst.name.endswith("MulExtended"):
        low = each(lambda x, y: s.op("mul", x, y), a, b)
        return low, each(lambda x, y: s.op("mul_high", x, y), a, b)
    formula = core.add_with_carry if inst.name == "IAddCarry" else core.subtract_with_borrow
    pairs = each(lambda x, y: formula(s, x, y), a, b)
    return tuple(zip(*pairs, strict=True)) if isinstance(a, tuple) else pairs


_CONVERSIONS = {
    "ConvertFToU": "FU",
    "ConvertFToS": "FS",
    "ConvertSToF": "SF",
    "ConvertUToF": "UF",
    "UConvert": "UU",
    "SConvert": "SS",
    "FConvert": "FF",
}


@PURE.of(*_CONVERSIONS)
def _convert(context: Context, inst: Inst) -> Value:
    s, source, result = context.s, _CONVERSIONS[inst.name][0], _CONVERSIONS[inst.name][1]
    type = _taken_as(result, Imm(0, number_type(context.result_type(inst)))).type
    rounding = context.annotations.literal(inst.result_id, Decoration.FPRoundingMode)
    if rounding and inst.name != "FConvert":
        raise FeatureError("a rounding mode on an integer conversion")

    def convert(number: Number) -> Number:
        nearest = s.convert(_taken_as(source, number), type)
        if number.type.is_float and type.is_integer:
            return s.within("to_integer", nearest, number)
        if rounding == _TO_NEAREST and s.float_mode.rounds_to_zero and type.size < number.type.size:
            return _round_to_nearest(s, number, nearest)
        return _round_directed(s, number, nearest, rounding) if rounding else nearest

    return each(convert, *context.operands(inst))


def _round_to_nearest(s: Scalars, exact: Number, cut: Number) -> Number:
    """Moves a float that was rounded toward zero one step out, if that is nearer."""
    bits = view(cut, cut.type.unsigned)
    next_bits = s.op("add", bits, 1)
    low, high = (s.absolute(s.convert(view(n, cut.type), exact.type)) for n in (bits, next_bits))
    high = s.op("min", high, 4 / LEAST_NORMAL[cut.type])  # what infinity stands for
    middle, size = s.op("mul", s.op("add", low, high), 0.5), s.absolute(exact)
    is_odd_tie = s.combine("and", s.test("eq", size, middle), s.test("ne", s.op("and", bits, 1), 0))
    is_past = s.combine("or", s.test("gt", size, middle), is_odd_tie)
    return view(s.select(is_past, next_bits, bits), cut.type)


def _round_directed(s: Scalars, exact: Number, nearest: Number, rounding: int) -> Number:
    """Moves a float by one step if rounding to nearest went the wrong way."""
    back, bits = s.convert(nearest, exact.type), view(nearest, nearest.type.signed)
    if rounding == _TOWARD_ZERO:
        wrong = s.test("gt", s.absolute(back), s.absolute(exact))
        step: Number = Imm.of(-1, bits.type)
    else:
        upward = rounding == _TOWARD_POSITIVE
        wrong = s.test("lt" if upward else "gt", back, exact)
        step = s.select(s.test("ge" if upward else "lt", bits, 0), Imm(1, bits.type), -1)
    return view(s.select(wrong, s.op("add", bits, step), bits), nearest.type)


@PURE.of("Bitcast")
def _bitcast(context: Context, inst: Inst) -> Value:
    s, result = context.s, context.result_type(inst)
    value = context.value(inst.operands[0])
    type = u64 if isinstance(result, PointerType) else number_type(result)
    sources = components(_address_in(s, value) if isinstance(value, Pointer) else value)
    bits = sources[0].type.bits
    pieces = [view(source, source.type.unsigned) for source in sources]
    if bits > type.bits:
        shifts = range(0, bits, type.bits)
        pieces = [s.convert(s.op("shr", p, n), type.unsigned) for p in pieces for n in shifts]
    elif bits < type.bits:
        narrow, pieces = pieces, []
        for start in range(0, len(narrow), type.bits // bits):
            joined: Number = Imm(0, type.unsigned)
            for i in range(type.bits // bits):
                piece = s.convert(narrow[start + i], type.unsigned)
                joined = s.op("or", joined, s.op("shl", piece, i * bits))
            pieces.append(joined)
    numbers = tuple(view(piece, type) for piece in pieces)
    if isinstance(result, PointerType):
        (address,) = numbers
        return physical_pointer(result, address)
    return numbers[0] if len(numbers) == 1 else numbers


@PURE.of("ConvertUToPtr")
def _to_pointer(context: Context, inst: Inst) -> Value:
    (number,) = context.operands(inst)
    address = context.s.convert(_taken_as("U", number), u64)
    return physical_pointer(context.result_type(inst), address)


@PURE.of("ConvertPtrToU")
def _from_pointer(context: Context, inst: Inst) -> Value:
    address = _address_in(context.s, context.value(inst.operands[0]))
    return context.s.convert(address, number_type(context.result_type(inst)))


def _address_in(s: Scalars, pointer: Pointer) -> Number:
    if pointer.storage != PHYSICAL:
        raise MalformedError("only a PhysicalStorageBuffer pointer has an address")
    return s.op("add", pointer.base, pointer.offset)


@PURE.of("SDot", "UDot", "SUDot", "SDotAccSat", "UDotAccSat", "SUDotAccSat")
def _integer_dot(context: Context, inst: Inst) -> Value:
    s, kinds = context.s, inst.name.partition("Dot")[0]
    type = _taken_as(kinds[0], Imm(0, number_type(context.result_type(inst)))).type

    def widened(kind: str, value: Value) -> list[Number]:
        if not isinstance(value, tuple):
            value = [s.convert(s.op("shr", value, n), Type.u8) for n in range(0, 32, 8)]
        return [s.convert(_taken_as(kind, number), type) for number in value]

    a, b = (context.value(id) for id in inst.operands[:2])
    total = s.dot(widened(kinds[0], a), widened(kinds[-1], b))
    if not inst.name.endswith("AccSat"):
        return total
    result, addend = context.builder.add_register(type), view(context.value(inst.operands[2]), type)
    s.emit("add", result, total, addend, saturate=True)
    return result


# Composites and linear algebra

_UNDEFINED_COMPONENT = 0xFFFFFFFF


def choose(s: Scalars, condition: Truth, a: Scalar, b: Scalar) -> Scalar:
    """Emits the choice between two numbers, or between two flags."""
    if isinstance(a, VFlag | FlagImm):
        assert isinstance(b, VFlag | FlagImm)
        return s.combine(
            "or", s.combine("and", condition, a), s.combine("and", s.invert(condition), b)
        )
    assert not isinstance(b, VFlag | FlagImm)
    return s.select(condition, a, b)


@PURE.of("Select")
def select(context: Context, inst: Inst) -> Value:
    return each(lambda *scalars: choose(context.s, *scalars), *context.operands(inst))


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
    if context.s.in_function and _UNDEFINED_COMPONENT in inst.operands[2:]:
        s = context.s
        unset = s.value("undef", unset.type) if isinstance(unset, Imm) else s.truth("undef")
    return tuple(unset if i == _UNDEFINED_COMPONENT else both[i] for i in inst.operands[2:])


def _transpose_matrix(matrix: Value) -> Value:
    return tuple(zip(*matrix, strict=True))


def _matrix_times_vector(s: Scalars, matrix: Value, vector: Value) -> Value:
    return tuple(s.dot(row, vector) for row in _transpose_matrix(matrix))


@PURE.of("Transpose")
def _transpose(context: Context, inst: Inst) -> Value:
    return _transpose_matrix(*context.operands(inst))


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
            return _matrix_times_vector(s, a, b)
    return tuple(_matrix_times_vector(s, a, column) for column in b)
