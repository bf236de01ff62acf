"""The timing model's estimates for ocloc's code, beside published measurements of Gen9 chips."""

from __future__ import annotations

import functools
from collections.abc import Mapping

import numpy as np

import gen9
from benchmarks.evidence import ocloc, published, shapes
from benchmarks.evidence.published import Chip
from benchmarks.evidence.shapes import GROUPS_RUN, Shape
from benchmarks.peers import PeerMissingError
from benchmarks.report import Cell, Table
from benchmarks.sections.settings import Settings
from benchmarks.workloads.workload import Arguments, Grid
from gen9 import timing
from sim.runtime.launch import Launch
from sim.tools import profiling
from sim.tools.profiling.counters import Measurement

_FIGURES = ["SIMD", "published", "estimated", "estimated / published", "estimated limit"]
_MAD, _FMA, _PLAIN = "mad({a}, {b}, {a})", "fma({a}, {b}, {a})", "{a} * {b} + {a}"
_CLPEAK_GROUP, _BENCHMARK_GROUP, _PRODUCT_GROUP = 256, 64, 256
# The element type, the step, the steps of a scalar invocation, and the workgroups for each EU.
_CLPEAK_CHAINS = {
    "float": ("float", _MAD, 2048, 2048),
    "half": ("half", _MAD, 2048, 2048),
    "double": ("double", _MAD, 2048, 512),
    "int": ("int", _PLAIN, 1024, 2048),
    "mad24": ("int", "mad24({a}, {b}, {a})", 1024, 2048),
}
_CLPEAK_BYTES = 2**31
# The element type, the vector's length, the step and the number of steps.
_BENCHMARK_CHAINS = {
    "f64": ("double", 1, _FMA, 256),
    "f32": ("float", 1, _FMA, 1024),
    "f16x2": ("half", 2, _FMA, 1024),
    "i64": ("long", 1, _PLAIN, 16),
    "i32": ("int", 1, _PLAIN, 1024),
    "i16x2": ("short", 2, _PLAIN, 256),
    "i8x4": ("char", 4, _PLAIN, 128),
}
_BENCHMARK_INVOCATIONS = 4096 * 4096
_PRODUCT = """
kernel void product(global const float *a, global const float *b, global float *c, uint n) {
    int column = get_global_id(0), row = get_global_id(1);
    float total = 0;
    for (uint j = 0; j < n; j++) total += a[row * n + j] * b[j * n + column];
    c[row * n + column] = total;
}"""


def clpeak(settings: Settings) -> Table:
    lengths = published.CLPEAK_LENGTHS
    kernels = {("read", n): shapes.read(f"read_{n}", n, _CLPEAK_GROUP) for n in lengths}
    for test, (scalar, step, steps, _) in _CLPEAK_CHAINS.items():
        for n in lengths:
            name = f"{test}_{n}"
            kernels[test, n] = shapes.chain(name, scalar, n, step, steps // n, _CLPEAK_GROUP, 16)
    binaries = _build(settings, {s.name: s.source for s in kernels.values()}, "-cl-mad-enable")

    rows: list[list[Cell]] = []
    for chip, tests in published.CLPEAK.items() if binaries else ():
        for test, figures in tests.items():
            for length, figure in zip(lengths, figures, strict=True):
                if figure is None:
                    continue
                shape = kernels[test, length]
                binary = binaries[shape.name]
                if test == "read":
                    count = _CLPEAK_BYTES // shape.work
                else:
                    count = chip.eus * _CLPEAK_CHAINS[test][-1] * _CLPEAK_GROUP
                estimate = _estimate_shape(shape, binary, chip, count)
                rate = shape.work * count / estimate.seconds / 1e9
                rows.append([chip.name, test, length, *_figures(binary, figure, rate, estimate)])
    return Table("clpeak's vectors, in G/s", ["chip", "test", "length", *_FIGURES], rows)


def opencl_benchmark(settings: Settings) -> Table:
    group, count = _BENCHMARK_GROUP, _BENCHMARK_INVOCATIONS
    kernels = [shapes.chain(name, *how, group, None) for name, how in _BENCHMARK_CHAINS.items()]
    for pattern, apart in ("coalesced", False), ("strided", True):
        kernels.append(shapes.read(f"{pattern}_read", 1, group, apart=apart))
        kernels.append(shapes.write(f"{pattern}_write", group, apart=apart))
    binaries = _build(settings, {s.name: s.source for s in kernels}, "-cl-fast-relaxed-math")

    rows: list[list[Cell]] = []
    estimates = {
        shape.name: _estimate_shape(shape, binaries[shape.name], published.UHD_630, count)
        for shape in kernels
        if binaries
    }
    for shape in kernels if binaries else ():
        estimate = estimates[shape.name]
        seconds = estimate.seconds
        if shape.name.endswith("_read"):  # the published rates leave out the time of the store
            seconds -= estimates["coalesced_write"].seconds / shapes.ACCESSES
        figure, rate = published.OPENCL_BENCHMARK[shape.name], shape.work * count / seconds / 1e9
        rows.append([shape.name, *_figures(binaries[shape.name], figure, rate, estimate)])
    return Table("OpenCL-Benchmark on a UHD 630, in G/s", ["test", *_FIGURES], rows)


def matrix_product(settings: Settings) -> Table:
    """Runs whole grids, as workgroups share their data."""
    binary = _build(settings, {"product": _PRODUCT}, width=32).get("product")
    rows: list[list[Cell]] = []
    for chip, size, milliseconds, messages in published.PRODUCTS if binary else ():
        assert binary
        run = _run_product(binary, size)
        assert run.activity
        estimate = _estimate(binary, run.activity, chip)
        figures = _figures(binary, milliseconds, 1e3 * estimate.seconds, estimate)
        rows.append([chip.name, size, *figures, messages, run.profile.messages])
    columns = ["chip", "size", *_FIGURES, "published messages", "counted messages"]
    return Table("A matrix product, in ms", columns, rows)


@functools.cache
def _run_product(binary: gen9.Binary, size: int) -> Measurement:
    args: Arguments = {name: np.ones((size, size), np.float32) for name in "abc"}
    run = _run(binary, {**args, "n": size}, (size // _PRODUCT_GROUP, size), _PRODUCT_GROUP)
    np.testing.assert_array_equal(args["c"], size, "the product is wrong")
    return run


def _build(
    settings: Settings, sources: Mapping[str, str], options: str = "", width: int | None = None
) -> dict[str, gen9.Binary]:
    """Nothing, if ocloc is missing."""
    settings.progress(f"model: building {len(sources)}")
    try:
        return ocloc.build(sources, width, options)
    except PeerMissingError as error:
        settings.versions["ocloc"] = str(error)
        return {}


def _run(binary: gen9.Binary, args: Arguments, groups: Grid, size: int) -> Measurement:
    return profiling.measure(Launch(binary, args, groups, None, None, None, size))


def _estimate_shape(shape: Shape, binary: gen9.Binary, chip: Chip, count: int) -> timing.Estimate:
    activity = _run(binary, shape.args(), (GROUPS_RUN,), shape.workgroup_size).activity
    assert activity
    return _estimate(binary, activity.scaled(count / shape.workgroup_size / GROUPS_RUN), chip)


def _estimate(binary: gen9.Binary, activity: timing.Activity, chip: Chip) -> timing.Estimate:
    device = gen9.device(chip.device)
    eus = device.slices * device.subslices_per_slice * device.eus_per_subslice
    # A device cannot lack one EU, so such a chip gets a slower clock.
    return timing.estimate(binary, activity, device, chip.megahertz * chip.eus / eus)


def _figures(
    binary: gen9.Binary, theirs: float, ours: float, estimate: timing.Estimate
) -> list[Cell]:
    return [binary.width, theirs, ours, ours / theirs, estimate.bound]
