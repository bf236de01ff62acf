import io
import json
import pickle
import sys

import numpy as np
import pytest

import gen9
import ir
import sim
from sim.tools.widths.sampling import Sample
from tests.sim.tools.widths.kernels import scale, scale_args, thread_width


@pytest.fixture(scope="module")
def report():
    return sim.compare_widths(scale(), scale_args(), 2)


@pytest.fixture(scope="module")
def binaries(report):
    return [row.binary for row in report.rows]


def test_straight_code_issues_each_instruction_once_a_thread(report):
    assert [row.width for row in report.rows] == [8, 16, 32]
    for row in report.rows:
        assert row.profile.instructions == row.binary.instruction_count * 128 // row.width
        assert (row.lane_utilization, row.spills, row.reason) == (1, 0, None)
    assert report.best == min(report.rows, key=lambda row: row.estimated_cycles).width
    assert report.best in report.tied
    assert "estimate" in report.verdict
    assert (report.differences, report.sample) == ((), None)


def test_arguments_are_untouched_and_an_array_bound_twice_stays_one():
    def build(width):
        k = ir.KernelBuilder("twice", workgroup_size=32, width=width)
        a, b, i = k.buffer("a", ir.u32), k.buffer("b", ir.u32), k.local_id(0)
        a[i] = width
        k.barrier()
        k.buffer("out", ir.u32)[i] = b[31 - i]
        return k.finish()

    both, out = np.zeros(32, np.uint32), np.zeros(64, np.uint32)[::2]
    found = sim.compare_widths(build, {"a": both, "b": both, "out": out}, widths=(8, 16))
    assert {d.buffer: d.values for d in found.differences}["out"] == (8, 16)
    assert not both.any() and not out.any()


def test_an_output_that_depends_on_the_width_is_flagged():
    found = sim.compare_widths(thread_width, {"out": np.zeros(32, np.uint32)})
    [difference] = found.differences
    assert (difference.element, difference.values, difference.count) == (5, (8, 16), 27)
    assert "out[5] is 8 at SIMD8 and 16 at SIMD16" in str(found)
    assert found.to_json()["differences"][0]["values"] == ["8", "16"]


def test_nan_payloads_are_no_difference():
    def build(width):
        k = ir.KernelBuilder("nan", workgroup_size=32, width=width)
        bits = k.const(np.uint32(0x7FC00000 + width))
        k.buffer("out", ir.f32)[k.local_id(0)] = bits.bitcast(ir.f32)
        return k.finish()

    assert not sim.compare_widths(build, {"out": np.zeros(128, np.uint8)}).differences


def test_a_workgroup_too_large_for_a_width():
    found = sim.compare_widths(scale(512), scale_args(512))
    narrow = found.rows[0]
    assert "512" in narrow.reason
    assert narrow.estimated_cycles is narrow.spills is narrow.lane_utilization is None
    assert found.best in (16, 32) and "failed" not in found.verdict
    assert "SIMD8 is illegal" in str(found) and "SIMD8" in found.to_html()


def test_a_run_that_fails_at_one_width(report, binaries):
    narrow, middle, _ = (row.profile.instructions // 2 for row in report.rows)
    assert middle < narrow
    with pytest.warns(RuntimeWarning, match="SIMD8 failed: .*step limit") as caught:
        found = sim.compare_widths(binaries, scale_args(), 2, max_steps=narrow - 1)
    assert [warning.filename for warning in caught] == [__file__]
    assert "the run failed at SIMD8" in found.verdict
    assert ["step limit" in (row.reason or "") for row in found.rows] == [True, False, False]
    with pytest.raises(sim.StepLimitError):
        sim.compare_widths(binaries, scale_args(), 2, max_steps=1)


def test_binaries_in_any_order_with_one_missing(report, binaries):
    found = sim.compare_widths([binaries[2], binaries[0]], scale_args(), 2)
    assert "no binary" in found.rows[1].reason
    assert found.rows[::2] == report.rows[::2]


def test_the_device_and_clock_are_the_callers(binaries):
    found = sim.compare_widths(binaries, scale_args(), 2, device="kbl-gt3", megahertz=500)
    assert "kbl-gt3 at 500 MHz" in str(found)
    assert found.rows[0].estimate.seconds == pytest.approx(found.rows[0].estimated_cycles / 500e6)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"widths": [12]}, "8, 16 and 32"),
        ({"sample": 0}, "sample is 0"),
        ({"sample": 0.5}, "sample is 0.5"),
        ({"megahertz": float("nan")}, "megahertz"),
        ({"groups": 0}, "at least one workgroup"),
        ({"progress": "yes"}, "progress"),
        ({"args": {}}, "missing"),
        ({"program": []}, "empty"),
        ({"program": "k.gir"}, "is a str"),
        ({"program": [scale()]}, "holds a Program"),
        ({"program": lambda width: scale(width=16)}, "SIMD8 is wanted"),
    ],
)
def test_a_wrong_call(binaries, options, words):
    with pytest.raises(sim.ArgumentError, match=words):
        sim.compare_widths(**{"program": binaries, "args": scale_args(), **options})


def test_a_sample_of_even_work_scales_to_the_whole(binaries):
    told = []
    whole = sim.compare_widths(binaries, scale_args(6400), 100)
    part = sim.compare_widths(
        binaries, scale_args(6400), 100, sample=7, progress=lambda *now: told.append(now)
    )
    for exact, scaled in zip(whole.rows, part.rows, strict=True):
        assert scaled.profile == exact.profile
        assert scaled.estimated_cycles == pytest.approx(exact.estimated_cycles)
        assert (exact.width, 7, 7) in told
    assert part.to_json()["sample"] == {"workgroups": 7, "of": 100}
    assert all("sample of 7 of 100" in text for text in (str(part), part.verdict, part.to_html()))
    assert sim.compare_widths(binaries, scale_args(), 2, sample=2).sample is None


def test_a_sample_covers_the_rows_and_columns_of_a_grid():
    chosen = [group.start for group in Sample(64, 64 * 64).groups()]
    assert [number // 64 for number in chosen] == list(range(64))
    assert {number % 64 // 4 for number in chosen} == set(range(16))


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_only_on_a_terminal(binaries, monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stream)
    sim.compare_widths(binaries, scale_args(), 2)
    assert ("SIMD32" in stream.getvalue()) == is_terminal


def test_the_table_fits_and_names_stay_text():
    name = "[red]x[/blue]:smile:\x1b" + "y" * 100
    text = str(sim.compare_widths(scale(name=name), scale_args(), 2))
    assert text.startswith("[red]x[/blue]:smile:?y")
    assert max(map(len, text.splitlines())) <= 80


def test_the_json_has_the_source_and_the_assembly(report):
    saved = json.loads(json.dumps(report.to_json(), allow_nan=False))
    assert saved == report.to_json()
    row = saved["rows"][1]
    assert len(row["assembly"]) == report.rows[1].binary.instruction_count
    assert sum(line["issued"] for line in row["assembly"]) == row["counters"]["instructions"]
    quoted = [saved["sources"][line["file"]][line["line"] - 1].strip() for line in row["lines"]]
    assert "y[i] = value" in quoted


def test_a_report_pickles(report):
    copy = pickle.loads(pickle.dumps(report))
    assert copy == report
    assert copy.to_json() == report.to_json()
    assert isinstance(copy.rows[0].binary, gen9.Binary)


def test_a_wild_access_warns_once_at_the_callers_line(binaries):
    with pytest.warns(sim.OutOfBoundsWarning) as caught:
        sim.compare_widths(binaries, scale_args(4), 2)
    assert [warning.filename for warning in caught] == [__file__]


def test_a_reason_leaves_the_listing_out():
    k = ir.KernelBuilder("cluster", workgroup_size=32, width=16)
    x, i = k.buffer("x", ir.f32), k.global_id(0)
    x[i] = k.reduce_add(x[i], cluster=16)
    found = sim.compare_widths(k.finish(), {"x": np.ones(32, np.float32)}, widths=(8, 16))
    assert found.rows[0].reason.endswith("build the kernel with width=8 instead")


def test_a_sample_counts_what_its_workgroups_share_once():
    k = ir.KernelBuilder("lookup", workgroup_size=64)
    table, j = k.buffer("table", ir.f32), k.local_id(0)
    k.buffer("out", ir.f32)[k.global_id(0)] = table[j] + table[j + 64]
    program, groups = k.finish(), 4000
    args = {"table": np.ones(1 << 20, np.float32), "out": np.zeros(64 * groups, np.float32)}
    whole, part = (
        sim.compare_widths(program, args, groups, widths=32, sample=n) for n in (None, 1)
    )
    assert part.sample.workgroups == 2
    assert part.rows[0].estimate.bounds["DRAM"] == whole.rows[0].estimate.bounds["DRAM"] > 0
