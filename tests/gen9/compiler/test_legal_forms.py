"""What the EU's rules cost in instructions, and that the copies which they need stay fresh."""

import re

import numpy as np
import pytest

import gen9
import ir
import sim

X = np.arange(1.0, 33.0)


def builder(width, type=ir.f64):
    k = ir.KernelBuilder("k", workgroup_size=32, width=width)
    return k, k.buffer("x", type), k.uniform("a", type), k.global_id(0)


def code_and_result(k, x=X, a=3.0):
    binary, x = gen9.compile(k.finish()), x.copy()
    gen9.validate(binary)
    sim.run(binary, {"x": x, "a": a}, groups=1, engine="interpreter")
    return binary.disassemble(), x


@pytest.mark.parametrize("width", [8, 16, 32])
def test_one_broadcast_serves_every_part_and_every_use(width):
    k, x, a, i = builder(width)
    x[i] = k.fma(k.fma(k.fma(a, x[i], 0.5), -a, 0.5), x[i], k.abs(a))
    code, found = code_and_result(k, a=-3.0)
    assert len(re.findall(r"mov .*:df .*:df", code)) == 2
    np.testing.assert_array_equal(found, ((-3 * X + 0.5) * 3 + 0.5) * X + 3)


def test_a_loop_broadcasts_its_constants_and_uniforms_beforehand():
    k, x, a, i = builder(16)
    with k.range(a.cast(ir.u32)):
        x[i] = k.fma(x[i], a, 0.5)
    code, found = code_and_result(k)
    before_the_loop = code[: code.index("mad")].rpartition(":\n")[0]
    assert len(re.findall(r"mov \(8.*:df .*:df", before_the_loop)) == 2
    np.testing.assert_array_equal(found, ((X * 3 + 0.5) * 3 + 0.5) * 3 + 0.5)


def test_a_scalar_that_changes_is_broadcast_again():
    k, x, a, i = builder(16)
    gain, expected = k.var(a), X
    with k.range(a.cast(ir.u32)):
        for _ in range(2):
            x[i] = k.fma(x[i], gain.get(), x[i])
            gain.set(gain.get() + 1)
    for factor in range(3, 9):
        expected = expected * factor + expected
    np.testing.assert_array_equal(code_and_result(k)[1], expected)


def test_more_constants_than_are_kept_at_once_need_no_spill():
    k, x, a, i = builder(32)
    t, coefficients = x[i], [n + 0.5 for n in range(60)]
    with k.range(a.cast(ir.u32)):
        total = t
        for coefficient in coefficients:
            total = k.fma(total, t, coefficient)
        x[i] = total
    signs = np.resize([1.0, -1.0, 0.0], 32)
    code, found = code_and_result(k, signs)
    assert "scratch" not in code
    np.testing.assert_array_equal(found, signs**61 + np.polyval(coefficients, signs))


def test_f32_is_packed_into_f16_by_one_mov_for_each_eight_lanes():
    k, x, a, i = builder(16, ir.f32)
    half = (x[i] + a).cast(ir.f16)
    x[i] = (half * half).cast(ir.f32)
    code, found = code_and_result(k, (X / 7).astype(np.float32))
    assert re.findall(r"mov \((\d+).*<(\d)>:hf ", code) == [("8", "1")] * 2
    np.testing.assert_array_equal(found, ((X / 7).astype(np.float32) + 3).astype(np.float16) ** 2)


def test_math_on_a_uniform_f16_has_eight_lanes():
    k, x, a, i = builder(16, ir.f16)
    x[i] = x[i] + k.sqrt(a)
    code, found = code_and_result(k, X.astype(np.float16), 9.0)
    assert re.findall(r"math.sqt \((\d+)", code) == ["8"]
    np.testing.assert_array_equal(found, X + 3)


def test_an_i16_is_widened_before_it_is_subtracted():
    k, x, a, i = builder(16, ir.i32)
    x[i] = a - x[i].cast(ir.i16).cast(ir.i32)
    code, found = code_and_result(k, np.arange(-32768, -32736, dtype=np.int32), 1)
    assert not re.search(r"-r\S+:w", code)
    np.testing.assert_array_equal(found, 32769 - np.arange(32))


@pytest.mark.parametrize(("type", "is_fused"), [(ir.i32, True), (ir.u32, False)])
def test_only_a_signed_difference_sets_its_own_flag(type, is_fused):
    k, x, a, i = builder(16, type)
    difference = x[i] - a
    x[i] = k.select(difference == 0, a, difference)
    code, found = code_and_result(k, (start := X.astype(type.dtype)), 3)
    assert ("cmp" not in code) == is_fused
    np.testing.assert_array_equal(found, np.where(start == 3, 3, start - 3))


def test_a_fraction_is_clamped_by_a_mov():
    k, x, a, i = builder(16, ir.f32)
    x[i] = k.clamp(k.fract(x[i] * a), 0.0, 1.0)
    code, found = code_and_result(k, (X / 8).astype(np.float32))
    assert re.findall(r"(\w+) \(16\S+ +\(sat\)", code) == ["mov"]
    np.testing.assert_array_equal(found, X * 3 / 8 % 1)
