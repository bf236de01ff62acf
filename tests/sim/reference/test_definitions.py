"""The definitions against values worked out from the IR reference, and against Python's own."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ir import f16, f32, f64, i8, i32, i64, u8, u32, u64
from ir.instruction import Condition
from ir.opcodes import OPCODES
from ir.types import ALL_TYPES
from sim.reference import arithmetic, memory, subgroups
from sim.reference.numbers import Source, nearest, ulp_distance
from sim.reference.samples import edge_values

NAN, INF = math.nan, math.inf


def source(value, type, **modifiers):
    return Source(np.array([value], type.dtype), **modifiers)


def result(name, type, *sources, saturate=False):
    return arithmetic.evaluate(OPCODES[name], type, sources, saturate=saturate)[0].item()


@pytest.mark.parametrize(
    ("name", "type", "values", "expected"),
    [
        ("add", u8, (200, 100), 44),
        ("mul_high", u64, (2**64 - 1, 2**64 - 1), 2**64 - 2),
        ("mul_high", i8, (-128, 3), -2),
        ("shl", u32, (1, 33), 2),
        ("shl", u64, (1, 33), 2**33),
        ("shl", u8, (1, 8), 0),
        ("shr", i8, (-128, 1), 64),
        ("asr", u8, (128, 9), 255),
        ("quotient", i32, (-7, 2), -3),
        ("quotient", i32, (-7, 0), -(2**31)),
        ("quotient", u32, (0, 0), 2**32 - 1),
        ("quotient", i64, (-(2**63), -1), -(2**63)),
        ("remainder", i32, (-7, 2), -1),
        ("remainder", u8, (7, 0), 255),
        ("leading_zeros", u8, (0,), 8),
        ("trailing_zeros", i32, (-8,), 3),
        ("reverse_bits", u8, (3,), 192),
        ("min", f32, (NAN, 2), 2.0),
        ("min", f32, (-0.0, 0.0), 0.0),
        ("max", f32, (-0.0, 0.0), -0.0),
        ("fma", f64, (1 + 2**-30, 1 - 2**-30, -1), -(2**-60)),
        ("fma", f16, (48, 1 + 3 * 2**-10, 2**-24), 48.15625),
        ("fma", f64, (1e308, 10, -INF), -INF),
        ("fma", f32, (-0.0, 1, -0.0), -0.0),
        ("rsqrt", f64, (2**-1074,), 2.0**537),
        ("rsqrt", f32, (-0.0,), -INF),
        ("pow", f32, (NAN, 0), 1.0),
        ("round_even", f32, (-0.5,), -0.0),
        ("fract", f32, (-1e-30,), 1.0),
    ],
)
def test_known_result(name, type, values, expected):
    assert repr(result(name, type, *(source(value, type) for value in values))) == repr(expected)


def test_conversions_round_once_and_clamp():
    assert result("convert", f32, source(2**63 + 2**39 + 1, u64)) == 2**63 + 2**40
    assert result("convert", f16, source(1 + 2**-11 + 2**-40, f64)) == 1 + 2**-10
    assert result("convert", f16, source(65520, u32)) == INF
    found = [result("convert", i64, source(value, f32)) for value in (NAN, INF, -1e30, -1.9)]
    assert found == [0, 2**63 - 1, -(2**63), -1]


def test_modifiers_apply_to_exact_values_below_64_bits():
    assert arithmetic.compare(Condition.lt, source(1, u32, negate=True), source(0, u32))
    assert not arithmetic.compare(Condition.lt, source(1, u64, negate=True), source(0, u64))
    assert result("mov", i8, source(-128, i8, absolute=True), saturate=True) == 127
    assert result("and", u8, source(1, u8, negate=True), source(3, u8)) == 2
    assert repr(result("mov", f32, source(0, f32, negate=True), saturate=True)) == "0.0"


def test_mixed_integers_are_unsigned_beside_a_u64():
    assert result("max", u64, source(0, u64), source(-1, i32)) == 2**64 - 1
    assert result("max", u64, source(0, u32), source(-1, i32)) == 0


@given(st.integers(-(2**200), 2**200), st.integers(1, 2**200), st.integers(0, 1200))
def test_nearest_agrees_with_pythons_division(numerator, denominator, shift):
    assert nearest(numerator, denominator << shift, f64) == numerator / (denominator << shift)


def test_ulp_distance():
    a = np.array([1, 0.0, NAN, NAN, 2**-149, INF], np.float32)
    b = np.array([1 + 2**-22, -0.0, -NAN, 1, 0, INF], np.float32)
    assert ulp_distance(a, b).tolist() == [2, 1, 0, INF, 1, 0]


@pytest.mark.parametrize("type", ALL_TYPES, ids=str)
def test_edge_values_fit_the_table_of_pairs(type):
    values = edge_values(type).tolist()
    assert len(values) <= 32
    if type.is_float:
        least = float(np.finfo(type.dtype).smallest_subnormal)
        assert {"0.0", "-0.0", "inf", "-inf", "nan", repr(least)} <= set(map(repr, values))
    else:
        assert {0, type.lowest, type.highest, 32, 65} <= set(values)


def test_subgroup_operations_skip_disabled_lanes():
    a = np.arange(1, 9, dtype=np.uint32)[None]
    enabled = a != 3

    def run(name, *sources):
        return subgroups.evaluate(OPCODES[name], enabled, *sources)[0].tolist()

    assert run("reduce_add", a, np.full_like(a, 4)) == [7] * 4 + [26] * 4
    assert run("exclusive_scan_mul", a) == [1, 1, 2, 2, 8, 40, 240, 1680]
    assert run("shuffle", a, a) == [2, 0, 4, 5, 6, 7, 8, 1]
    assert run("ballot", a < 6) == [0b11011] * 8


def test_memory_is_bounded_and_lanes_act_in_order():
    raw = np.zeros(6, np.uint8)
    memory.store(raw, np.array([1, 2, 5]), np.array([0x0201, 0x0403, 0x0605], np.uint16))
    assert raw.tolist() == [0, 1, 3, 4, 0, 0]
    assert memory.load(raw, np.array([2, 3, 2**32 - 1], np.uint32), u32).tolist() == [0x403, 0, 0]
    totals, ones = np.zeros(2, np.uint32), np.ones(5, np.uint32)
    offsets = np.array([0, 4, 0, 2, 0])
    old = memory.atomic(OPCODES["atomic_add"], u32, totals.view(np.uint8), offsets, [ones])
    assert (old.tolist(), totals.tolist()) == ([0, 0, 1, 0, 2], [3, 1])
