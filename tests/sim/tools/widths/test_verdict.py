"""Each kernel is built to have one cause, and the verdict must name it and its line."""

from pathlib import Path

import numpy as np

import sim
from gen9.timing import MARGIN
from tests.sim.tools.widths import kernels


def line_with(comment):
    lines = Path(kernels.__file__).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if f"# {comment}" in line)


def compare(program, groups=600, **options):
    args = {name: np.zeros(groups * 64, np.float32) for name in "xy"}
    return sim.compare_widths(program, {**args, "n": 50}, groups, sample=2, **options)


def test_spills_and_their_loop():
    program = kernels.many_live_values()
    report = compare(program, widths=(16, 32))
    spills, line = report.rows[1].spills, line_with("spilling loop")
    assert report.tied == (16,) and spills > 0
    assert f"SIMD32 spills {spills} registers in the loop at line {line}" in report.verdict
    assert "SIMD32: spills rose from 0" in "".join(report.regressions(_without_spills(report)))


def _without_spills(report):
    saved = report.to_json()
    saved["rows"][1]["resources"]["spills"] = 0
    return saved


def test_divergence():
    report = compare(kernels.one_lane_in_32_works())
    assert report.tied == (8,)
    assert f"divergence, most at line {line_with('rare branch')}" in report.verdict


def test_a_small_workgroup_is_not_called_divergence():
    report = compare(kernels.arithmetic(8))
    assert report.tied == (8,)
    assert "a workgroup of 8 does not fill its threads" in report.verdict


def test_too_few_threads():
    report = compare(kernels.arithmetic(64), groups=1)
    assert report.tied == (8,)
    assert "too few threads to keep the EUs busy (4 against 8)" in report.verdict


def test_hidden_latency():
    report = compare(kernels.pointer_chase())
    assert report.tied == (32,)
    assert "hides less latency" in report.verdict
    assert f"line {line_with('dependent load')}" in report.verdict


def test_a_tie_names_what_binds_them_all():
    report = compare(kernels.shared_stride(8))
    cycles = {row.width: row.estimated_cycles for row in report.rows}
    assert report.tied == (8, 16, 32)
    assert cycles[report.best] == min(cycles.values()) >= max(cycles.values()) / (1 + MARGIN)
    assert "tie" in report.verdict
    assert f"bank conflicts at line {line_with('strided read')}" in report.verdict


def test_a_large_stream_is_bound_by_dram():
    groups = 100_000
    report = sim.compare_widths(kernels.scale(), kernels.scale_args(groups * 64), groups, sample=2)
    assert 32 in report.tied
    assert "DRAM bandwidth" in report.verdict


def test_shared_memory_is_named_only_where_it_keeps_workgroups_waiting():
    program = kernels.reversal(16384)  # each of the three subslices holds one workgroup
    assert "shared memory" not in compare(program, groups=3).verdict
    crowded = compare(program, groups=60, widths=(8, 16))
    assert crowded.tied == (8, 16) and "shared memory limits occupancy" in crowded.verdict


def test_narrow_messages_are_not_called_scattered():
    report = compare(kernels.neighbouring_loads(), widths=(8, 16))
    assert report.rows[0].profile.lines_per_message == 1
    assert "SIMD8 uses only part of a cache line" in report.verdict


def test_a_private_array_s_traffic_is_named():
    report = compare(kernels.private_table(), groups=200)
    assert "the scratch traffic of private arrays" in report.verdict
