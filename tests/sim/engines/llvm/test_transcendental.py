"""Sweeps of the f32 range, judged by numpy's f64 functions."""

import itertools

import numpy as np
import pytest

from ir.types import f32
from tests.sim.engines.llvm.jit import apply, assert_same_bits

REFERENCES = {"exp2": np.exp2, "log2": np.log2, "sin": np.sin, "cos": np.cos, "pow": np.power}
EDGES = [
    0,
    1e-45,
    1e-38,
    0.5,
    1,
    1.5,
    2,
    3,
    127.99999,
    128,
    149,
    150,
    2**24 - 1,
    3e38,
    np.inf,
    np.nan,
]
EDGES = np.array([*EDGES, *(-x for x in EDGES)], np.float32)


def worst_error_in_ulp(name, *arrays):
    got = apply(name, f32, [(f32, array) for array in arrays])
    with np.errstate(all="ignore"):
        exact = REFERENCES[name](*(array.astype(np.float64) for array in arrays))
        rounded = exact.astype(np.float32)
        ordinary = np.isfinite(rounded) & (exact != 0)
        assert_same_bits(got[~ordinary], rounded[~ordinary])
        ulp = np.ldexp(1.0, np.maximum(np.frexp(exact)[1] - 24, -149))
        return (abs(got - exact) / ulp)[ordinary].max()


def sweep(stride):
    return np.arange(0, 1 << 32, stride, dtype=np.uint32).view(np.float32)


@pytest.mark.parametrize("name", ["exp2", "log2", "sin", "cos"])
def test_whole_range(name):
    near_one = np.linspace(0.5, 2, 200_000, dtype=np.float32)
    assert worst_error_in_ulp(name, np.concatenate([sweep(4099), near_one, EDGES])) <= 2


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_angles_that_nearly_cancel(name):
    multiples = np.arange(1, 300_000) * (np.pi / 2)
    nearest_of_all = np.ldexp(16367173.0, np.arange(70, 76))
    assert worst_error_in_ulp(name, np.concatenate([multiples, nearest_of_all]).astype("f4")) <= 2


def test_pow_over_every_size_of_result():
    x = np.concatenate([abs(sweep(16411)), np.linspace(0.99, 1.01, 100_000, dtype=np.float32)])
    with np.errstate(all="ignore"):
        y = np.random.default_rng(0).uniform(-155, 130, len(x)) / np.log2(x)
    assert worst_error_in_ulp("pow", x, y.astype(np.float32)) <= 2
    assert worst_error_in_ulp("pow", -x, np.rint(y).astype(np.float32)) <= 2


def test_pow_special_cases():
    x, y = np.array(list(itertools.product(EDGES, repeat=2))).T
    assert worst_error_in_ulp("pow", x, y) <= 2


@pytest.mark.parametrize("name", REFERENCES)
def test_neighbouring_lanes_do_not_matter(name):
    random = np.random.default_rng(1)
    arguments = [(f32, random.permutation(sweep(400_009))) for _ in range(REFERENCES[name].nin)]
    assert_same_bits(apply(name, f32, arguments, lanes=16), apply(name, f32, arguments, lanes=0))
