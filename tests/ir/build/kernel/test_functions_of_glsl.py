"""The builder's forms of GLSL's built-in functions, against numpy and Python."""

import math

import numpy as np
import pytest

import gen9
import ir
import sim
from tests.ir.build.kernel.running import type_of

SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 0.5, 1.5, 2.5, -2.5, 1e-3, -0.3, 0.99]
ORDINARY = [*SPECIAL, 7.25, -9, 10.5]
EXTREME = [*ORDINARY, 88, -80, 200, -200, 6e4]
INVERTIBLE = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
UNARY = {name: getattr(np, name) for name in ("exp", "log", "radians", "degrees", *INVERTIBLE[3:])}
UNARY |= {f"a{name}": getattr(np, f"arc{name}") for name in INVERTIBLE}


@pytest.fixture(autouse=True)
def _quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def computed(formula, *inputs, compiled=False):
    """The arrays that `formula(k, *values)` gives, as a list, for each element of the inputs."""
    k = ir.KernelBuilder(workgroup_size=len(inputs[0]))
    i, args = k.global_id(0), {f"in{n}": array for n, array in enumerate(inputs)}
    results = []
    for n, value in enumerate(formula(k, *(k.buffer(n, type_of(a))[i] for n, a in args.items()))):
        value = value.cast(ir.u8) if value.type is bool else value
        k.buffer(f"out{n}", value.type)[i] = value
        results.append(args.setdefault(f"out{n}", np.zeros(len(inputs[0]), value.type.dtype)))
    program = k.finish()
    sim.run(gen9.compile(program) if compiled else program, args, engine="interpreter")
    return results


def assert_close(found, expected, ulps, name=""):
    expected, info = np.asarray(expected).astype(found.dtype), np.finfo(found.dtype)
    np.testing.assert_allclose(found, expected, ulps * info.eps, info.tiny, err_msg=name)
    zeros = expected == 0
    assert (np.signbit(found) == np.signbit(expected))[zeros].all(), name


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_transcendental_functions(dtype):
    x = np.array(EXTREME, dtype)
    found = computed(lambda k, a: [getattr(k, name)(a) for name in UNARY], x)
    for (name, reference), result in zip(UNARY.items(), found, strict=True):
        assert_close(result, reference(x.astype(float)), 4, name)
    y, x = (np.array(a, dtype).ravel() for a in np.meshgrid(SPECIAL, SPECIAL))
    angle, tangent = computed(lambda k, b, a: [k.atan2(b, a), k.tan(a)], y, x)
    assert_close(angle, np.arctan2(y.astype(float), x), 4)
    assert_close(tangent, np.tan(x.astype(float)), 4)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_exact_functions(dtype):
    x = np.array([*EXTREME, np.finfo(dtype).smallest_subnormal], dtype)
    n = np.resize(np.int32([0, 3, -5, 40, -2000, 2000]), len(x))

    def formula(k, a, e):
        plain = [getattr(k, name)(a) for name in ("isnan", "isinf", "isfinite", "sign", "round")]
        return [*plain, *k.modf(a), *k.frexp(a), k.ldexp(a, e), k.ldexp(a, 2), k.step(1, a)]

    expected = [np.isnan(x), np.isinf(x), np.isfinite(x), np.sign(x), np.round(x), *np.modf(x)]
    expected += [*np.frexp(x), np.ldexp(x, n), np.ldexp(x, 2), ~(x < 1)]
    for number, pair in enumerate(zip(computed(formula, x, n), expected, strict=True)):
        np.testing.assert_array_equal(*pair, str(number))


def test_interpolation_and_remainders_when_compiled():
    x = np.float32([-7.5, -1, 0, 0.25, 1, 1.75, 2, 9])
    found = computed(
        lambda k, a: [k.mod(a, 2), k.mod(a, -2), k.mix(2, 6, a), k.smoothstep(0, 2, a), k.exp(a)],
        x,
        compiled=True,
    )
    t = np.clip(x / 2, 0, 1)
    expected = [x % 2, x % -2, 2 + 4 * x, t * t * (3 - 2 * t), np.exp(x)]
    np.testing.assert_allclose(found, expected, 3e-7)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.uint8, np.int64])
def test_bits(dtype):
    info = np.iinfo(dtype)
    x = np.array([0, 1, 6, 0x58, info.max, info.min, info.max - 1, info.min + 8], dtype)

    def formula(k, a):
        fields = [k.bitfield_extract(a, 2, 3), k.bitfield_extract(a, 0, info.bits)]
        return [k.find_lsb(a), k.find_msb(a), k.sign(a), k.bitfield_insert(a, 13, 1, 3), *fields]

    def reference(a):
        field = a >> 2 & 7
        field -= 8 * (field > 3 and info.min < 0)
        searches = (a & -a).bit_length() - 1, max(a, ~a).bit_length() - 1
        return [*searches, (a > 0) - (a < 0), a & ~14 | 10, field, a]

    found = zip(*(array.tolist() for array in computed(formula, x)), strict=True)
    assert list(map(list, found)) == list(map(reference, x.tolist()))


def test_carries_and_packing():
    a, b = np.uint32([0, 5, 2**32 - 1, 0x3C00C000]), np.uint32([0, 9, 1, 2**32 - 1])

    def formula(k, x, y):
        halves, colour = k.unpack_half2x16(x), k.unpack_unorm4x8(x)
        packed = k.pack_unorm4x8(colour), k.pack_half2x16((1, -2.0))
        return [*k.add_carry(x, y), *k.sub_borrow(x, y), halves.y, colour.w, *packed]

    expected = [a + b, a.astype(int) + b >> 32, a - b, a < b, a.view(np.float16)[1::2]]
    expected += [(a >> 24).astype(np.float32) / np.float32(255), a, [0xC0003C00] * 4]
    for pair in zip(computed(formula, a, b), expected, strict=True):
        np.testing.assert_array_equal(*pair)


def test_math_and_numpy_reach_them_from_plain_python():
    def formula(x):
        fraction, exponent = math.frexp(x)
        special = 1.0 if math.isnan(x) or np.isinf(x) else np.sign(x)
        total = math.exp(x) + math.log(x) + math.tanh(x) + math.atan2(x, 2) + np.arcsinh(x)
        return total + math.ldexp(fraction, exponent + 1) + special + math.modf(x)[0]

    @ir.kernel(workgroup_size=3)
    def kernel(k, a: ir.f32[:]):
        a[k.global_id(0)] = formula(a[k.global_id(0)])

    a = np.float32([0.25, 1, 3.5])
    expected = [formula(x) for x in a.tolist()]
    sim.run(kernel(), {"a": a}, engine="interpreter")
    np.testing.assert_allclose(a, expected, 1e-6)


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda k: k.exp(k.const(1, ir.f64)), r"exp does not take ir.f64.*x.cast\(ir.f32\)"),
        (lambda k: k.log(k.global_id()), "log does not take ir.u32"),
        (lambda k: k.atan2(1.0), r"k.atan2\(y, x\)"),
        (lambda k: k.ldexp(1.0, 0.5), "exponent does not take ir.f32"),
        (lambda k: k.bitfield_extract(k.global_id(), 30, 3), "within 32"),
        (lambda k: k.pack_half2x16(k.vector(1.0, 2, 3)), "vector of 2"),
    ],
)
def test_mistakes(mistake, advice):
    with pytest.raises(ir.BuildError, match=f"test_functions_of_glsl.py.*{advice}"):
        mistake(ir.KernelBuilder())
