"""Every GLSL.std.450 instruction, from assembly, against numpy."""

import attrs
import numpy as np
import pytest

import ir
from ir.spirv.translate.glsl import NUMBERED
from tests.ir.spirv.glsl.cases import CASES, wide
from tests.ir.spirv.glsl.running import everyday, run, translate

FRAGMENT_ONLY = {"InterpolateAtCentroid": 1, "InterpolateAtSample": 2, "InterpolateAtOffset": 2}
# One variant of each instruction, f32 if it has one.
ONE_OF_EACH = list(
    {key[0]: key for key in sorted(CASES, key=lambda key: "32" in key[1].split("-")[0])}.values()
)


def errors_in_ulps(actual, expected):
    """Zero for the nearest value, and infinite for a wrong NaN, infinity or sign of zero."""
    nearest = expected.exact.astype(expected.dtype)
    if expected.dtype.kind != "f":
        return np.where(actual == nearest, 0, np.inf)
    limits, exact = np.finfo(expected.dtype), expected.exact.astype(wide(actual).dtype)
    scale = abs(exact) if expected.scale is None else np.float64(expected.scale)
    exponent = np.frexp(np.clip(scale, limits.tiny, limits.max))[1]
    ulp = np.ldexp(wide(limits.eps), exponent - 1)
    errors = np.nan_to_num(abs(wide(actual) - exact) / ulp, nan=np.inf)
    errors[(actual == nearest) | np.isnan(actual) & np.isnan(nearest)] = 0
    if expected.signed_zeros and expected.scale is None:
        errors[(actual == 0) & (np.signbit(actual) != np.signbit(nearest))] = np.inf
    return errors


@np.errstate(all="ignore")
def check(key, engine="interpreter", constant=False):
    operands, *expectations = CASES[key]()
    if constant:
        first = expectations[0].exact.astype(expectations[0].dtype)
        wanted = (first != 0, *map(np.isfinite, (first, *operands)))
        ordinary = np.hstack([each.reshape(len(first), -1) for each in wanted]).all(axis=1)
        rows = np.repeat(np.flatnonzero(ordinary)[-1], 64)
        operands = [x[rows] for x in operands]
        expectations = [attrs.evolve(each, exact=each.exact[rows]) for each in expectations]
    like = [each.exact.astype(each.dtype) for each in expectations]
    results = run(key[0], operands, like, engine=engine, constant=constant)
    for actual, expected in zip(results, expectations, strict=True):
        errors = errors_in_ulps(actual, expected).reshape(len(actual), -1).max(axis=1)
        row = errors.argmax()
        assert errors[row] <= expected.ulps, (
            f"{key[0]} of {[x[row] for x in operands]} is {actual[row]}, not {expected.exact[row]}"
        )


@pytest.mark.parametrize("key", CASES, ids="-".join)
def test_instruction(key):
    check(key)


@pytest.mark.parametrize("key", ONE_OF_EACH, ids="-".join)
def test_instruction_on_the_native_engine(key):
    check(key, engine="native")


@pytest.mark.parametrize("key", ONE_OF_EACH, ids="-".join)
def test_instruction_on_constants(key):
    """The emitter folds some steps of a formula, and emits the others with immediates."""
    check(key, constant=True)


def test_every_instruction_has_a_case():
    through_pointers, reserved = {35: "Modf", 51: "Frexp"}, 47
    names = {number: name for number, (name, _) in NUMBERED.items()} | through_pointers
    assert sorted([*names, reserved]) == list(range(1, 82))
    assert {name for name, _ in CASES} == set(names.values()) - set(FRAGMENT_ONLY)


@pytest.mark.parametrize("name", FRAGMENT_ONLY)
def test_interpolation_is_refused_by_name(name):
    x = everyday(np.float32)
    with pytest.raises(ir.Error, match=name):
        translate(name, [x] * FRAGMENT_ONLY[name], [x])


F32, F64, I32 = (everyday(dtype) for dtype in (np.float32, np.float64, np.int32))
VEC2, VEC3, MAT2X3 = (everyday(np.float32, *shape) for shape in ((2,), (3,), (2, 3)))


@pytest.mark.parametrize(
    ("name", "operands", "result", "complaint"),
    [
        ("Sin", [F64], F64, "f64 where f16 or f32 is needed"),
        ("Floor", [I32], I32, "i32 where f16 or f32 or f64 is needed"),
        ("SAbs", [F32], F32, "an operand is f32"),
        ("FMin", [F32, F64], F32, "mix f32 and f64"),
        ("FMin", [VEC2, VEC3], VEC2, "differ in their number of components"),
        ("FMix", [VEC2, VEC2, F32], VEC2, "differ in their number of components"),
        ("Ldexp", [F32, F32], F32, "an operand is f32"),
        ("Cross", [VEC2, VEC2], VEC2, "vectors of 3 components"),
        ("Refract", [VEC2, VEC2, VEC2], VEC2, "must be a scalar"),
        ("Determinant", [MAT2X3], F32, "square matrix"),
        ("PackHalf2x16", [VEC3], I32, "vector of 2 components"),
        ("Sqrt", [F32], I32, r"gives \(f32\), but its result type holds \(i32\)"),
    ],
)
def test_wrong_types_are_refused(name, operands, result, complaint):
    with pytest.raises(ir.Error, match=f"{name}: .*{complaint}"):
        translate(name, operands, [result])
