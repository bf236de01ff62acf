"""The kernels in examples/ agree with numpy at sizes that fill no tile or workgroup."""

import functools
import runpy
from pathlib import Path

import numpy as np
import pytest

from sim.testing import assert_matches

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return lambda name, function: runpy.run_path(str(EXAMPLES / f"{name}.py"))[function]


def random_words(count):
    return np.random.default_rng(count).integers(2**32, size=count, dtype=np.uint32)


@pytest.mark.parametrize(("tile", "rows"), [(8, 1), (16, 4)])
def test_gemm(load, tile, rows):
    a, b = np.float32(random_words(21 * 19) % 9), np.float32(random_words(19 * 35) % 9)
    args = {"a": a.reshape(21, 19), "b": b.reshape(19, 35), "c": np.ones((21, 35), np.float32)}
    kernel = functools.partial(load("gemm", "gemm"), tile=tile, rows=rows)
    assert_matches(kernel, lambda a, b: a @ b, args, (-(-35 // tile), -(-21 // tile)), widths=16)


def test_scan(load):
    scan = load("scan", "scan")
    for count in (0, 1, 700):
        args = {"values": random_words(count)}
        assert_matches(scan, lambda values: values.cumsum(dtype=np.uint32), args, widths=16)


def test_radix_sort(load):
    sort = load("radix_sort", "radix_sort")
    keys = np.tile(random_words(150), 2)
    assert_matches(sort, lambda keys: np.sort(keys), {"keys": keys}, widths=32, schedules=[1])
    assert sort(keys[:0]).size == 0


def test_sobel(load):
    picture = np.uint8(random_words(9 * 17) % 256).reshape(9, 17)
    args = {"picture": picture, "edges": np.zeros((9, 17), np.float32)}
    assert_matches(load("sobel", "sobel"), load("sobel", "sobel_in_numpy"), args, (2, 2), widths=8)
