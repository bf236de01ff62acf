"""Building, validating, printing and parsing a program, and one ten times its size."""

from __future__ import annotations

import contextlib
import gc
import time
from collections.abc import Callable, Iterator

import gen9
import ir
from benchmarks.report import Cell, Table, Target
from benchmarks.sections.settings import Settings

# Linear work takes 10 times as long and quadratic work 100; the rest is room for CPU caches.
SLOWDOWN_ALLOWED = 15
MOST_REPEATS = 3


def instructions(k: ir.KernelBuilder, count: int) -> None:
    data, i = k.buffer("data", ir.u32), k.global_id(0)
    value = data[i]
    for n in range(count // 2):
        value = (value + n) ^ i
    data[i] = value


def nested_ifs(k: ir.KernelBuilder, count: int) -> None:
    data, i = k.buffer("data", ir.u32), k.global_id(0)
    total = k.var(0, ir.u32)
    with contextlib.ExitStack() as stack:
        for n in range(count):
            stack.enter_context(k.if_(i > n))
            total += 1
    data[i] = total


def chained_ifs(k: ir.KernelBuilder, count: int) -> None:
    data, i = k.buffer("data", ir.u32), k.global_id(0)
    total = k.var(0, ir.u32)
    for n in range(count):
        with k.if_(i > n):
            total += 1
    data[i] = total


Shape = Callable[[ir.KernelBuilder, int], None]
# Each is large enough for the garbage collector to run at both sizes.
SHAPES: dict[Shape, int] = {instructions: 10_000, nested_ifs: 2_000, chained_ifs: 2_000}


def measure(settings: Settings) -> Table:
    rows: list[list[Cell]] = []
    targets = []
    for shape, full_count in SHAPES.items():
        count, name = max(2, round(full_count * settings.scale)), shape.__name__.replace("_", " ")
        settings.progress(f"scaling: {name}")
        turns = [
            (_stages(shape, count, turn), _stages(shape, 10 * count, turn))
            for turn in range(min(settings.repeats, MOST_REPEATS))
        ]
        ratios = []
        for stage in turns[0][0]:
            small, large = (min(turn[size][stage] for turn in turns) for size in (0, 1))
            ratios.append(large / small)
            rows.append(
                [f"{stage} {name}", count, 1e3 * small, 10 * count, 1e3 * large, ratios[-1]]
            )
        figure = f"worst slowdown at 10 times the {name}"
        targets.append(Target(figure, max(ratios), "at most", SLOWDOWN_ALLOWED))
    columns = ["stage", "count", "ms", "10 times the count", "ms", "ratio"]
    return Table("Large programs", columns, rows, targets)


def _stages(shape: Shape, count: int, turn: int) -> dict[str, float]:
    seconds = {}

    @contextlib.contextmanager
    def timed(stage: str) -> Iterator[None]:
        gc.collect()
        # CPU time, as on a busy machine only a short stage can slip between other work.
        start = time.process_time()
        yield
        seconds[stage] = time.process_time() - start

    with timed("build"):
        # A new name each turn keeps a remembered verdict out of the time.
        k = ir.KernelBuilder(f"turn{turn}", workgroup_size=64)
        shape(k, count)
        program = k.finish()
    with timed("validate"):
        gen9.validate(program)
    with timed("print"):
        text = str(program)
    with timed("parse"):
        parsed = ir.parse(text)
    if parsed != program:
        raise AssertionError(f"{count} {shape.__name__} did not parse back to the same program")
    return seconds
