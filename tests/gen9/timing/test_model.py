"""The whole model: its calibration, its choice of width, and its page."""

from pathlib import Path

import numpy as np
import pytest

import gen9
import ir
from benchmarks import clpeak
from gen9 import timing
from gen9.timing.constants import TABLE
from sim.runtime.launch import Launch
from sim.tools.profiling import measure

PAGE = Path(__file__).parents[3] / "docs/internals/timing-model.md"


def rows_under(heading):
    section = PAGE.read_text(encoding="utf-8").split(f"## {heading}\n")[1].split("\n## ")[0]
    return [line[2:-2].split(" | ") for line in section.splitlines() if line.startswith("| ")][1:]


def test_the_page_has_every_constant():
    assert rows_under("Constants") == [[row.meaning, str(row.value), row.source] for row in TABLE]


@pytest.mark.parametrize("kind", clpeak.SHAPES)
def test_clpeak_s_figures_are_met(kind):
    for chip in clpeak.CHIPS:
        best = max(clpeak.estimated(chip, kind, width) for width in clpeak.WIDTHS)
        assert best == pytest.approx(chip.published[kind], rel=0.15), chip.name


def chains(width, count, workgroup_size):
    k = ir.KernelBuilder("chains", workgroup_size=workgroup_size, width=width)
    data, i = k.buffer("data", ir.f32), k.local_id(0)
    values = [k.var(data[i] + n) for n in range(count)]
    with k.range(64, unroll=False):
        for value in values:
            value.set(k.fma(value, value, value))
    data[i] = sum(values[1:], values[0].get())
    return gen9.compile(k.finish())


@pytest.mark.parametrize(
    ("count", "workgroup_size", "workgroups", "best"),
    [
        (8, 64, 3, 8),  # narrow threads spread a small grid over more EUs
        (34, 256, 1000, 16),  # SIMD32 spills, and SIMD8 fills 32 of 56 slots
        (1, 64, 1000, 32),  # one chain needs more lanes to cover its latency
    ],
)
def test_each_width_can_win(count, workgroup_size, workgroups, best):
    estimates = {}
    for width in (8, 16, 32):
        binary = chains(width, count, workgroup_size)
        args = {"data": np.zeros(workgroup_size, np.float32)}
        sample = measure(Launch(binary, args, 1, None, None, None, None)).activity
        estimates[width] = timing.estimate(binary, sample.scaled(workgroups))
    first, second, _ = sorted(estimates, key=lambda width: estimates[width].cycles)
    assert first == best
    assert estimates[second].cycles > estimates[first].cycles * (1 + timing.MARGIN)
