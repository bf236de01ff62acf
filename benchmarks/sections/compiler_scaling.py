"""Compiling a program of 5,000 instructions, and one of 50,000, in six shapes."""

from __future__ import annotations

import gc
import time
from collections.abc import Callable

import numpy as np

import gen9
import ir
import sim
from benchmarks.report import Cell, Table, Target
from benchmarks.sections.compiler_time import WIDTH
from benchmarks.sections.scaling import MOST_REPEATS, SLOWDOWN_ALLOWED
from benchmarks.sections.settings import Settings

_INSTRUCTIONS = 5_000
_INVOCATIONS = 32

# A shape has a step for each number, and no two steps are alike for the compiler to share.
Shape = Callable[[ir.KernelBuilder, range], None]


def straight_line(k: ir.KernelBuilder, steps: range) -> None:
    data, i = k.buffer("data", ir.u32), k.global_id(0)
    value = data[i]
    for n in steps:
        place = i + n * _INVOCATIONS
        value = (value ^ data[place]) + n
        data[place] = value


def chained_ifs(k: ir.KernelBuilder, steps: range) -> None:
    data, i = k.buffer("data", ir.u32), k.global_id(0)
    value = k.var(data[i])
    for n in steps:
        with k.if_((value ^ n) & 3 != 0):
            value += data[i + n * _INVOCATIONS]
    data[i] = value


def nested_loops(k: ir.KernelBuilder, steps: range) -> None:
    data, i = k.buffer("data", ir.u32), k.global_id(0)
    value = k.var(data[i])
    for n in steps:
        with k.range(value & 3) as outer, k.range(outer + 1) as inner:
            value += (value >> 3) ^ (inner + n)
    data[i] = value


def heavy_spilling(k: ir.KernelBuilder, steps: range) -> None:
    """Each step's value is needed again after the last, so the live set grows with the size."""
    data, i = k.buffer("data", ir.u32), k.global_id(0)
    values = [data[i]]
    for n in steps:
        values.append((values[-1] >> 3) ^ (values[-1] + n))
    total = values.pop()
    for value in reversed(values):
        total = (total ^ value) + (total >> 5)
    data[i] = total


def long_loop(k: ir.KernelBuilder, steps: range) -> None:
    """One loop has all the steps, each with an invariant and an address that follows the count."""
    data, i = k.buffer("data", ir.u32), k.global_id(0)
    value = k.var(data[i])
    with k.range(value & 1) as turn:
        for n in steps:
            value += (value >> 3) ^ data[i + (turn + n) * _INVOCATIONS] ^ (i + n)
    data[i] = value


def private_arrays(k: ir.KernelBuilder, steps: range) -> None:
    """Each step has an array of its own, which a counted loop fills."""
    data, i = k.buffer("data", ir.u32), k.global_id(0)
    value = k.var(data[i])
    for n in steps:
        array = k.private(f"array{n}", ir.u32, 4)
        with k.range(4) as index:
            array[index] = (value >> index) + n
        value += array[value & 3]
    data[i] = value


SHAPES: list[Shape] = [
    straight_line,
    chained_ifs,
    nested_loops,
    heavy_spilling,
    long_loop,
    private_arrays,
]


def measure(settings: Settings) -> Table:
    rows: list[list[Cell]] = []
    targets = []
    gen9.compile(build(straight_line, range(1)))  # imports the passes
    for shape in SHAPES:
        name = shape.__name__.replace("_", " ")
        settings.progress(f"compiler: {name}")
        per_step = _size(build(shape, range(1, 3))) - _size(build(shape, range(1, 2)))
        steps = max(1, round(_INSTRUCTIONS * settings.scale / per_step))
        samples: dict[int, list[float]] = {steps: [], 10 * steps: []}
        compiled = {}
        first = 1
        for _ in range(min(settings.repeats, MOST_REPEATS)):
            for count, seconds in samples.items():
                # New constants each time keep remembered verdicts and encodings out of the time.
                numbers, first = range(first, first + count), first + count
                program = build(shape, numbers)
                gc.collect()
                start = time.process_time()
                binary = gen9.compile(program)
                seconds.append(time.process_time() - start)
                compiled[count] = program, binary
        row: list[Cell] = [name]
        for count, (program, binary) in compiled.items():
            _check(program, binary, first + 1)
            row += [_size(program), binary.spills, 1e3 * min(samples[count])]
        ratio = min(samples[10 * steps]) / min(samples[steps])
        rows.append([*row, ratio])
        figure = f"slowdown of gen9.compile at 10 times the {name}"
        targets.append(Target(figure, ratio, "at most", SLOWDOWN_ALLOWED))
    columns = [
        "shape",
        "instructions",
        "spills",
        "ms",
        "10 times the steps",
        "spills",
        "ms",
        "ratio",
    ]
    return Table("Compiling large programs", columns, rows, targets)


def build(shape: Shape, steps: range) -> ir.Program:
    k = ir.KernelBuilder(shape.__name__, workgroup_size=_INVOCATIONS, width=WIDTH)
    shape(k, steps)
    return k.finish()


def _size(program: ir.Program) -> int:
    return sum(1 for _ in program.instructions())


def _check(program: ir.Program, binary: gen9.Binary, rows: int) -> None:
    expected = np.random.default_rng(9).integers(0, 2**32, rows * _INVOCATIONS, np.uint32)
    found = expected.copy()
    sim.run(program, {"data": expected}, engine="interpreter")
    sim.run(binary, {"data": found}, engine="interpreter")
    np.testing.assert_array_equal(found, expected, f"{program.name} gave a wrong result, compiled")
