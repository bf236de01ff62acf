"""Each arithmetic opcode against Python or numpy, on loaded operands and on constants."""

import itertools
import operator
import re

import numpy as np
import pytest

from tests.ir.spirv.language.shaders import LANES, assembly, check, glsl, outcomes, type_name

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "ui" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype(f"f{size}") for size in (2, 4, 8)]
COUNT = 16 * LANES
CONSTANT_SAMPLES = range(5, COUNT, 23)
ORDERS = {
    "LessThan": operator.lt,
    "LessThanEqual": operator.le,
    "GreaterThan": operator.gt,
    "GreaterThanEqual": operator.ge,
}


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


@pytest.fixture(params=["loaded", "constant"])
def verify(request):
    """Takes rows of (instructions, expected), and operands. The last instruction has no type."""

    def verify(rows, **operands):
        if request.param == "loaded":
            binary, groups, picks = loaded(rows, operands), COUNT // LANES, slice(None)
        else:
            binary, groups, picks = constant(rows, operands), 1, CONSTANT_SAMPLES
        results = [stored(np.zeros_like(expected)) + 77 for _, expected in rows]
        args = dict(enumerate([*results, *operands.values()]))
        for after in outcomes(binary, args, groups):
            for n, (text, expected) in enumerate(rows):
                assert_same(after[n][picks], stored(expected)[picks], text)

    return verify


def stored(array):
    return array.astype(np.uint32) if array.dtype == bool else array


def assert_same(actual, expected, text):
    np.testing.assert_array_equal(actual, expected, err_msg=text)
    if expected.dtype.kind == "f" and not re.search("OpFRem|OpFMod", text):
        zero = expected == 0
        assert (np.signbit(actual) == np.signbit(expected))[zero].all(), f"{text}: sign of zero"


def compute(rows, index):
    for n, (text, expected) in enumerate(rows):
        *before, last = re.sub(r"%([tw])\b", rf"%\g<1>{n}", text).split("; ")
        opcode, operands = last.split(" ", 1)
        yield from before
        yield f"%r{n} = {opcode} %{type_name(expected)} {operands}"
        if expected.dtype == bool:
            yield f"%s{n} = OpSelect %u32 %r{n} %u32_1 %u32_0"
        pointer = f"%StorageBuffer_{type_name(stored(expected))}"
        yield f"%p{n} = OpAccessChain {pointer} %b{n} %u32_0 {index}"
        yield f"OpStore %p{n} %{'s' if expected.dtype == bool else 'r'}{n}"


def buffer_types(rows, operands):
    return [type_name(stored(a)) for a in [*(expected for _, expected in rows), *operands.values()]]


def loaded(rows, operands):
    loads = [
        f"%{name} = OpLoad %{type_name(array)} %at{n}"
        for n, (name, array) in enumerate(operands.items(), len(rows))
    ]
    body = "\n".join([*loads, *compute(rows, "%id")])
    return assembly(body, buffers=buffer_types(rows, operands))


def constant(rows, operands):
    declarations, body = [], []
    for i in CONSTANT_SAMPLES:
        for name, array in operands.items():
            parts = [f"%{name}_{i}_{k}" for k in range(array[i].size)]
            for part, value in zip(parts, array[i].reshape(-1), strict=True):
                declarations.append(f"{part} = OpConstant %{type_name(value)} {literal(value)}")
            if array.ndim == 2:
                whole = f"OpConstantComposite %{type_name(array)} {' '.join(parts)}"
                declarations.append(f"%{name}_{i} = {whole}")
            else:
                declarations[-1] = declarations[-1].replace("_0 =", " =")
        names = "|".join([*operands, r"[prstw]\d+"])
        body += (re.sub(rf"%({names})\b", rf"%\1_{i}", x) for x in compute(rows, f"%u32_{i}"))
    types = buffer_types(rows, operands)
    return assembly("\n".join(body), "\n".join(declarations), buffers=types)


def literal(value):
    if value.dtype.kind != "f":
        return str(value)
    words = np.frombuffer(value.tobytes().ljust(4, b"\0"), np.uint32)
    return " ".join(f"!{word}" for word in words)


def random_bits(dtype, shape=COUNT, seed=0):
    size = np.prod(shape) * np.dtype(dtype).itemsize
    return np.frombuffer(np.random.default_rng(seed).bytes(size), dtype).reshape(shape).copy()


def pairs(edges, others):
    """Every pair of edge values, and then ordinary ones."""
    crossed = np.array(list(itertools.product(edges, repeat=2)), others.dtype)
    return np.concatenate([crossed, others])[:COUNT].T.copy()


def integer_pairs(dtype):
    top = 2 ** (8 * dtype.itemsize - 1)
    edges = wrap([0, 1, 2, 7, -1, -2, -7, top, top - 1, top + 1], dtype)
    return pairs(edges, random_bits(dtype, (COUNT, 2)))


def float_pairs(dtype):
    info = np.finfo(dtype)
    edges = [0, -0.0, 1, -1, 2.5, np.inf, -np.inf, np.nan, info.max, info.smallest_subnormal]
    return pairs(edges, np.random.default_rng(0).normal(0, 40, (COUNT, 2)).astype(dtype))


def wrap(numbers, dtype):
    size = np.dtype(dtype).itemsize
    return (np.array(numbers, object) % 2 ** (8 * size)).astype(f"u{size}").view(dtype)


def signed(array):
    return array.view(f"i{array.itemsize}").astype(object)


def unsigned(array):
    return array.view(f"u{array.itemsize}").astype(object)


# The opcode decides what is signed, so each runs on both kinds of type.
@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_arithmetic(verify, dtype):
    a, b = integer_pairs(dtype)
    width, name = 8 * dtype.itemsize, type_name(a)
    d = np.where((b == 0) | ((signed(a) == -(2 ** (width - 1))) & (signed(b) == -1)), 3, b)
    sa, sb, sd, ua, ub, ud = (view(x) for view in (signed, unsigned) for x in (a, b, d))
    quotient = abs(sa) // abs(sd) * np.sign(sa * sd)
    exact = {
        "OpIAdd %a %b": sa + sb,
        "OpISub %a %b": sa - sb,
        "OpIMul %a %b": sa * sb,
        "OpSNegate %a": -sa,
        "OpSDiv %a %d": quotient,
        "OpSRem %a %d": sa - quotient * sd,
        "OpSMod %a %d": sa % sd,
        f"OpSDiv %a %{name}_4": abs(sa) // 4 * np.sign(sa),
        f"OpSRem %a %{name}_4": abs(sa) % 4 * np.sign(sa),
        f"OpSMod %a %{name}_4": sa % 4,
        "OpBitwiseAnd %a %b": ua & ub,
        "OpBitwiseOr %a %b": ua | ub,
        "OpBitwiseXor %a %b": ua ^ ub,
        "OpNot %a": ~ua,
    }
    if dtype.kind == "u":
        exact |= {"OpUDiv %a %d": ua // ud, "OpUMod %a %d": ua % ud}
    rows = [(text, wrap(value, dtype)) for text, value in exact.items()]
    opposite = f"{'i' if dtype.kind == 'u' else 'u'}{dtype.itemsize}"
    rows += [("OpSDiv %a %d", wrap(quotient, opposite)), ("OpIAdd %a %b", wrap(sa + sb, opposite))]
    rows += [("OpIEqual %a %b", a == b), ("OpINotEqual %a %b", a != b)]
    for order, holds in ORDERS.items():
        rows += [(f"OpS{order} %a %b", holds(sa, sb)), (f"OpU{order} %a %b", holds(ua, ub))]
    verify(rows, a=a, b=b, d=d)


@pytest.mark.parametrize("dtype", INTEGERS[:4], ids=str)
def test_carries_and_wide_products(verify, dtype):
    a, b = integer_pairs(dtype)
    ua, ub, width = unsigned(a), unsigned(b), 8 * dtype.itemsize
    wide = {
        "OpIAddCarry": ua + ub,
        "OpISubBorrow": (ua - ub) % 2**width + ((ua < ub).astype(object) << width),
        "OpUMulExtended": ua * ub,
        "OpSMulExtended": signed(a) * signed(b),
    }
    rows = [
        (f"%t = {op} %pair{type_name(a)} %a %b; OpCompositeExtract %t {half}", wrap(part, dtype))
        for op, value in wide.items()
        for half, part in enumerate((value, value >> width))
    ]
    verify(rows, a=a, b=b)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_shifts_and_bit_fields(verify, dtype):
    a, b = integer_pairs(dtype)
    width = 8 * dtype.itemsize
    shift = random_bits(np.uint8) % width
    count = random_bits(np.uint16, seed=1) % (width + 1 - shift)
    shift[::3], count[::3] = np.resize([[0, width], [0, 0], [width - 1, 1]], (86, 2)).T
    by, size, ua = unsigned(shift), unsigned(count), unsigned(a)
    mask = (1 << size) - 1
    field = ua >> by & mask
    exact = {}
    for name in ("narrow", "wide"):
        exact |= {
            f"OpShiftLeftLogical %a %{name}": ua << by,
            f"OpShiftRightLogical %a %{name}": ua >> by,
            f"OpShiftRightArithmetic %a %{name}": signed(a) >> by,
            f"OpBitFieldUExtract %a %{name} %count": field,
            f"OpBitFieldSExtract %a %{name} %count": field - ((field << 1) & (mask + 1)),
            f"OpBitFieldInsert %a %b %{name} %count": ua & ~(mask << by)
            | (unsigned(b) & mask) << by,
        }
    exact["OpBitReverse %a"] = [int(f"{x:0{width}b}"[::-1], 2) for x in ua]
    rows = [(text, wrap(value, dtype)) for text, value in exact.items()]
    rows += [("OpBitCount %a", wrap([x.bit_count() for x in ua], t)) for t in (dtype, np.int32)]
    verify(rows, a=a, b=b, narrow=shift, wide=shift.astype(np.int64), count=count)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_float_arithmetic(verify, dtype):
    a, b = float_pairs(dtype)
    name, unordered = type_name(a), np.isnan(a) | np.isnan(b)
    # Quarters, so that a remainder is exact however it is computed.
    x = (random_bits(np.int8) / 4).astype(dtype)
    y = np.resize(np.array([2, -2, 0.5, -8, 4], dtype), COUNT)
    rows = [
        ("OpFAdd %a %b", a + b),
        ("OpFSub %a %b", a - b),
        ("OpFMul %a %b", a * b),
        ("OpFDiv %a %b", a / b),
        ("OpFNegate %a", -a),
        (f"OpFAdd %a %{name}_0", a + 0),
        (f"OpFSub %{name}_0 %a", 0 - a),
        (f"OpFMul %a %{name}_0", a * 0),
        ("OpFSub %a %a", a - a),
        ("OpFRem %x %y", np.fmod(x, y)),
        ("OpFMod %x %y", np.mod(x, y)),
        ("OpIsNan %a", np.isnan(a)),
        ("OpIsInf %a", np.isinf(a)),
        ("OpFOrdEqual %a %a", ~np.isnan(a)),
    ]
    for order, holds in (ORDERS | {"Equal": operator.eq, "NotEqual": operator.ne}).items():
        rows += [
            (f"OpFOrd{order} %a %b", holds(a, b) & ~unordered),
            (f"OpFUnord{order} %a %b", holds(a, b) | unordered),
            (f"%t = OpFOrd{order} %bool %a %b; OpLogicalNot %t", ~holds(a, b) | unordered),
        ]
    verify(rows, a=a, b=b, x=x, y=y)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_conversions_from_integers(verify, dtype):
    _, a = integer_pairs(dtype)
    if dtype.itemsize == 8:
        a[[5, 28]] = 2**60 + 2**36 + 1  # Rounds the wrong way if it goes through a double.
    as_signed, as_unsigned = (a.view(f"{kind}{dtype.itemsize}") for kind in "iu")
    others = [other for other in INTEGERS if other.itemsize != dtype.itemsize]
    rows = [("OpSConvert %a", as_signed.astype(other)) for other in others]
    rows += [("OpUConvert %a", as_unsigned.astype(other)) for other in others if other.kind == "u"]
    rows += [("OpConvertSToF %a", as_signed.astype(other)) for other in FLOATS]
    rows += [("OpConvertUToF %a", as_unsigned.astype(other)) for other in FLOATS]
    verify(rows, a=a)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_conversions_from_floats(verify, dtype):
    _, a = float_pairs(dtype)
    a[28] = 1 + 2**-11 + 2**-40  # Rounds the wrong way if it goes to a half through a float.
    rows, operands = [("OpFConvert %a", a.astype(to)) for to in FLOATS if to != dtype], {"a": a}
    for to in INTEGERS:
        for opcode, kind in [("OpConvertFToS", "i"), ("OpConvertFToU", "u")][
            : 1 + (to.kind == "u")
        ]:
            limit = min(float(np.iinfo(f"{kind}{to.itemsize}").max), float(np.finfo(dtype).max))
            x = np.random.default_rng(0).uniform(-0.99 * (kind == "i"), 0.99, COUNT) * limit
            x = operands[f"in{kind}{to.itemsize}"] = x.astype(dtype)
            rows.append((f"{opcode} %in{kind}{to.itemsize}", wrap([int(v) for v in x], to)))
    verify(rows, **operands)


def test_quantize_to_half(verify):
    """Values that a half holds, or that overflow or underflow it whichever way they round."""
    a = random_bits(np.float16).astype(np.float32)
    a[abs(a) < 2**-14] = 1
    expected = a.copy()
    a[5::23] = [1e6, -1e6, np.inf, np.nan, 1e-9, -1e-9, 2**-16, -(2**-16), 65504, 2**-14, -0.0]
    expected[5::23] = [np.inf, -np.inf, np.inf, np.nan, 0, -0.0, 0, -0.0, 65504, 2**-14, -0.0]
    verify([("OpQuantizeToF16 %a", expected)], a=a)


def test_bitcasts_regroup_components(verify):
    shapes = {"a": ("u8", 1), "b": ("f4", 2), "c": ("i2", 4), "d": ("i1", 4), "e": ("f2", 2)}
    shapes |= {"f": ("i4", 1), "g": ("f8", 2), "h": ("u4", 4), "i": ("i1", 2), "j": ("f2", 1)}
    operands = {k: random_bits(t, (COUNT, n)).squeeze() for k, (t, n) in shapes.items()}
    for array in operands.values():
        array[np.isnan(array)] = 1
    rows = [
        (f"OpBitcast %{name}", array.reshape(COUNT, -1).view(other.dtype).squeeze())
        for (name, array), (_, other) in itertools.permutations(operands.items(), 2)
        if array.nbytes == other.nbytes
    ]
    verify(rows, **operands)


def test_logic(verify):
    a = random_bits(np.uint32, (COUNT, 3)) % 2
    a, b = a[:, 0].copy(), a[:, 1:].copy()
    p, q = a == 1, b == 1
    one = "%t = OpINotEqual %bool %a %u32_0; "
    two = "%t = OpINotEqual %v2bool %b %null_v2u32; "
    rows = [(f"{two}OpAny %t", q.any(1)), (f"{two}OpAll %t", q.all(1))]
    rows += [(f"{one}OpLogicalNot %t", ~p), (f"{one}OpSelect %t %false %true", ~p)]
    rows += [(f"{one}OpSelect %t %b %null_v2u32", b * p[:, None])]
    rows += [(f"{two}OpSelect %t %null_v2u32 %b", b * 0)]
    operations = {"And": np.logical_and, "Or": np.logical_or, "Equal": np.equal}
    for name, holds in (operations | {"NotEqual": np.not_equal}).items():
        rows += [(f"{one}OpLogical{name} %t %{str(x).lower()}", holds(p, x)) for x in (True, False)]
        rows += [(f"{one}%w = OpIEqual %bool %c %u32_1; OpLogical{name} %t %w", holds(p, q[:, 0]))]
    verify(rows, a=a, b=b, c=b[:, 0].copy())


@pytest.mark.parametrize(
    ("element", "count", "result"),
    [(1, "packed", 4), (1, "packed", 1), (1, 4, 2), (2, 3, 4), (2, 2, 8), (4, 2, 4), (8, 2, 8)],
)
def test_integer_dot_products(verify, element, count, result):
    a, b = random_bits(f"u{element}", (2, COUNT, 4 if count == "packed" else count))
    suffix = " PackedVectorFormat4x8Bit" * (count == "packed")
    # Overflow before the last addition is undefined, so the saturating forms get small factors.
    shrink = max(0, (16 * element + 3 - 8 * result + 1) // 2)
    x, y = wrap(signed(a) >> shrink, a.dtype), b >> shrink
    total, top = random_bits(f"u{result}", seed=1), 2 ** (8 * result - 1)
    total[::2] = np.resize(wrap([-1, top, top - 1], total.dtype), COUNT // 2)
    rows = []
    for kind, first, second in [
        ("S", signed, signed),
        ("U", unsigned, unsigned),
        ("SU", signed, unsigned),
    ]:
        rows.append(
            (f"Op{kind}Dot %a %b{suffix}", wrap((first(a) * second(b)).sum(1), total.dtype))
        )
        limits = np.iinfo(f"{'u' if kind == 'U' else 'i'}{result}")
        name, left = ("y", y) if kind == "U" else ("x", x)
        exact = (first(left) * second(y)).sum(1) + first(total)
        clamped = wrap(np.clip(exact, limits.min, limits.max), total.dtype)
        rows.append((f"Op{kind}DotAccSat %{name} %y %total{suffix}", clamped))
    vectors = {"a": a, "b": b, "x": x, "y": y}
    if count == "packed":
        vectors = {name: array.view(np.uint32).ravel() for name, array in vectors.items()}
    verify(rows, total=total, **vectors)


@pytest.mark.parametrize("mode", ["RTE", "RTZ"])
def test_a_rounding_mode_on_a_conversion(mode):
    a = np.float32([1 + 3 * 2**-12, -1 - 3 * 2**-12, 1e6, 2.5] * 4)
    halves = [1, -1, 65504, 2.5] if mode == "RTZ" else [1 + 2**-10, -1 - 2**-10, np.inf, 2.5]
    body = "%x = OpLoad %f32 %at1\n%r = OpFConvert %f16 %x\nOpStore %at0 %r"
    decoration = f"OpDecorate %r FPRoundingMode {mode}"
    binary = assembly(body, decorations=decoration, buffers=["f16", "f32"])
    check(binary, {0: np.float16(halves * 4)}, {1: a})


def test_precise_keeps_a_product_apart_from_its_sum():
    x = np.full(LANES, 1 + 2**-12, np.float32)
    body = "precise float y = x[id] * x[id] - 1; x[id] = y;"
    check(glsl(body, "layout(binding = 1) buffer X { float x[]; };"), {1: x * x - 1}, {1: x})
