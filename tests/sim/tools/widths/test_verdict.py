"""Each kernel is built to have one cause, and the verdict must name it and its line."""

import html
import re
from pathlib import Path

import attrs
import numpy as np

import gen9
import ir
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
    needed = report.rows[1].resources.peak_pressure
    assert 48 * 4 < needed < 48 * 4 + 20
    [advice] = report.advice
    assert f"need {needed} GRFs" in advice and f"{-(-(needed - 128) // 4)} fewer 32-bit" in advice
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
    assert "the grid decides this, as 1 workgroup cannot fill the GPU" in report.verdict


def test_a_small_grid_is_named_only_where_it_decides():
    small, large = (compare(kernels.pointer_chase(), groups) for groups in (2, 2000))
    assert small.tied != large.tied == (32,)
    assert "2 workgroups cannot fill the GPU, and with many more SIMD32 would win" in small.verdict
    assert "grid" not in large.verdict


def test_the_verdict_and_the_heat_map_have_the_same_hottest_line():
    report = compare(kernels.long_chain(), widths=(8, 16))
    line, share = re.search(r"line (\d+) is its hottest, with (\d+%)", report.verdict).groups()
    shown = re.search(r'data-hottest=""><td>(\d+)</td><td[^>]*>(\d+%)', report.to_html())
    assert (line, share) == shown.groups() and int(line) == line_with("long chain")
    instruction = max(report.to_json()["rows"][0]["assembly"], key=lambda i: i["estimated_cycles"])
    assert instruction["location"]["line"] != int(line)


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


def test_private_arrays_are_told_apart_in_a_loaded_binary():
    binary = gen9.compile(ir.with_width(kernels.private_tables(), 16))
    report = compare([gen9.load_binary(binary.to_bytes())], groups=10)
    row, invocations, line = report.rows[1], 640, line_with("busy reads")
    assert [(a.name, a.scratch_bytes, a.bytes, a.location.line) for a in row.private_arrays] == [
        ("table", 512 * 4 * 16, invocations * 150 * 4, line),
        ("rare", 256 * 4 * 16, invocations * 51 * 4, line),
    ]
    assert (row.spills, row.profile.private_bytes) == (0, invocations * 201 * 4)
    assert row.estimate.bounds["scratch"] > 10 * row.estimate.bounds["data port"]
    assert "private arrays 'table' and 'rare'" in report.verdict
    [advice] = report.advice
    assert f"most for 'table' at line {line}" in advice and "make them smaller" in advice
    assert advice in " ".join(str(report).split()) and advice in html.unescape(report.to_html())
    saved = report.to_json()
    assert saved["advice"] == [advice] and saved["rows"][1]["private_arrays"][1]["name"] == "rare"

    bare = attrs.evolve(binary, debug=type(binary.debug)())
    [arrays] = compare([bare], groups=10).rows[1].private_arrays
    assert (arrays.name, arrays.bytes) == (None, invocations * 201 * 4)
