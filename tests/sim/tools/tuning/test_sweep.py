import itertools
import json
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import gen9
import ir
import sim
from sim.tools.tuning.page import render
from sim.tools.tuning.table import format_table
from tests.sim.tools.tuning.kernels import row_sums, squares, squares_args
from tests.surface.command import key_paths

pytestmark = pytest.mark.filterwarnings("error")


def tune(space, count=256, build=squares, groups=None, **options):
    groups = groups or (lambda size=16, per=1: count // size // per)
    options = {"widths": 16, "jobs": 1, **options}
    return sim.tune(build, space, squares_args(count), groups, **options)


def wrong_ones(report, name):
    return {row.parameters[name] for row in report.rows if row.reason}


@pytest.fixture(scope="module")
def report():
    return tune({"size": [2, 512]}, count=4096, widths=[8, 16], sample=2)


def test_rows_are_ranked_with_causes_and_the_illegal_come_last(report):
    *ranked, illegal = report.rows
    assert report.best is ranked[0] and str(report.best) == "size=512 at SIMD16"
    assert [row.estimated_cycles for row in ranked] == sorted(r.estimated_cycles for r in ranked)
    assert [row.cause is None for row in ranked] == [True, False, False]
    assert (illegal.parameters, illegal.width, illegal.estimated_cycles) == ({"size": 512}, 8, None)
    assert "448" in illegal.reason and "size=512 at SIMD8 is illegal" in str(report)


def test_no_parameters_is_a_comparison_of_widths():
    args = squares_args(64)
    tuned, compared = (
        sim.tune(squares(), {}, args, 4, jobs=1),
        sim.compare_widths(squares(), args, 4),
    )
    cycles = [{row.width: row.estimated_cycles for row in each.rows} for each in (tuned, compared)]
    assert cycles[0] == cycles[1] and not args["y"].any()


def test_any_refusal_of_the_users_own_is_a_reason():
    def build(shared, width):
        assert shared != 1, "one is too few"
        return ir.with_width(squares(shared=shared), width)

    rows = tune({"shared": [0, 1, 20_000]}, build=build).rows
    assert rows[0].reason is None and "one is too few" in rows[1].reason
    assert "shared" in rows[2].reason


def test_machine_code_has_its_own_width_only():
    build = lambda per: gen9.compile(squares(per=per))  # noqa: E731
    assert len(tune({"per": [1]}, build=build, widths=[8, 16, 32]).rows) == 1


@pytest.mark.parametrize("sample", [None, 2])
def test_the_minority_is_blamed_even_for_an_element_that_no_sample_has(sample):
    space = [{"per": 1, "wrong_at": 3}, {"per": 1, "wrong_at": None}, {"per": 2, "wrong_at": None}]
    with pytest.warns(RuntimeWarning, match=r"y\[3\] is 17, where 2 other runs give 16"):
        assert wrong_ones(tune(space, sample=sample), "wrong_at") == {3}


def test_a_grid_that_is_too_small_does_not_win():
    with pytest.warns(RuntimeWarning, match="wrong"):
        assert wrong_ones(tune({"size": [16, 32, 48]}, sample=2), "size") == {48}


def test_with_no_majority_nobody_is_blamed_until_the_answer_is_given():
    with pytest.warns(RuntimeWarning, match="no answer has a majority"):
        report = tune({"wrong_at": [None, 3]})
    assert not wrong_ones(report, "wrong_at") and "may be wrong" in report.verdict
    assert not tune({"wrong_at": [None, 3]}, ignore=["y"]).warnings
    with pytest.warns(RuntimeWarning, match="should be 16"):
        report = tune({"wrong_at": [None, 3]}, expected={"y": np.arange(1, 257) ** 2})
    assert wrong_ones(report, "wrong_at") == {3}


def test_a_sum_may_be_reordered_but_not_cut_short():
    rows = np.random.default_rng(0).standard_normal((64, 1000), np.float32)
    rows[:, 0] -= rows.sum(axis=1) * (np.arange(64) < 4)  # these cancel
    space = [{"backwards": b, "skip": s} for b, s in [(False, 0), (True, 0), (False, 1)]]
    with pytest.warns(RuntimeWarning):
        args = {"rows": rows, "sums": np.zeros(64, np.float32)}
        assert wrong_ones(sim.tune(row_sums, space, args, 4, widths=16, jobs=1), "skip") == {1}


def test_samples_of_a_shared_total_are_not_called_wrong():
    @ir.kernel
    def count(k, total: ir.u32[:]):
        total.atomic_add(0, 1)

    space, args = {"workgroup_size": [8, 16, 32]}, {"total": np.zeros(1, np.uint32)}
    groups = lambda workgroup_size: 256 // workgroup_size  # noqa: E731
    report = sim.tune(count, space, args, groups, widths=8, sample=2, jobs=1)
    assert all(row.is_checked and row.sample for row in report.rows)


@pytest.mark.slow
def test_a_slow_variant_is_suspected_by_its_sample():
    """It is neither a leader nor a witness, and all that its sample writes is right."""
    groups = lambda size: 3000 if size == 2 else 2**13 // size  # noqa: E731
    space = [{"size": 2**n, "per": 1} for n in range(10)]
    assert not all(row.is_checked for row in tune(space, 2**13, sample=2).rows)
    with pytest.warns(RuntimeWarning):
        assert wrong_ones(tune(space, 2**13, groups=groups, sample=2), "size") == {2}


@pytest.mark.slow
def test_sampling_is_automatic_and_keeps_the_estimates():
    @ir.kernel(workgroup_size=16)
    def spin(k, x: ir.f32[:], *, uneven=False):
        i = k.global_id(0)
        for _ in range(i // 32 if uneven else x.shape[0] // 64):
            x[i] = x[i] * 0.5 + 1.0

    args, options = {"x": np.ones(2**15, np.float32)}, {"widths": 16, "ignore": "x", "jobs": 1}
    some, whole = (
        sim.tune(spin, {"uneven": [False, True]}, args, 2**11, sample=sample, **options)
        for sample in ("auto", None)
    )
    assert some.best.sample.workgroups < 200 and whole.best.sample is None
    for one, other in zip(some.rows, whole.rows, strict=True):
        assert one.estimated_cycles == pytest.approx(other.estimated_cycles, rel=0.02)


@pytest.mark.slow
def test_workgroups_that_wait_for_each_other_run_whole():
    @ir.kernel(workgroup_size=1)
    def chain(k, done: ir.u32[:]):
        i = k.workgroup_id(0)
        for _ in range(done.shape[0]):
            done.atomic_add(i, 0)
        while i > 0 and done.atomic_add(i - 1, 0) == 0:
            pass
        done.atomic_add(i, 1)

    best = sim.tune(chain, {}, {"done": np.zeros(1200, np.uint32)}, 1200, widths=8).best
    assert best.sample is None


def test_arguments_may_depend_on_the_variant_and_share_memory():
    def args(size):
        x = np.arange(64, dtype=np.uint32)
        return {"x": x, "y": memoryview(x)}

    expected = {"x": np.arange(64) ** 2}
    report = sim.tune(squares, {"size": [16]}, args, 4, widths=16, expected=expected)
    assert report.best.reason is None


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        ({"size": []}, {}, "no values"),
        ([], {}, "empty"),
        ({"size": 16}, {}, r"single value 16; give a list, as in \[16\]"),
        ({"size": "16"}, {}, "single value"),
        (16, {}, "the space is 16"),
        ({"sise": [16]}, {}, "did you mean 'size'"),
        ({"size": range(1000), "per": range(1000)}, {}, "1,000,000 variants"),
        ({"size": itertools.count()}, {}, "more than 10,000"),
        ([{"size": 1}, {"per": 1}], {}, "different parameters"),
        ({"width": [8]}, {}, "leave one out"),
        ({"size": [16]}, {"groups": lambda tile: 1}, "groups needs 'tile'"),
        ({"size": [16]}, {"build": lambda size, per: 1}, "build needs 'per'"),
        ({"size": [16]}, {"build": lambda size: None}, "NoneType"),
        ({"size": [16]}, {"ignore": ["z"]}, "no variant has a buffer 'z'"),
        ({"size": [16]}, {"sample": "some"}, "sample is 'some'"),
        ({"size": [16]}, {"jobs": 0}, "jobs is 0"),
        ({"size": [4096, 8192]}, {}, "no variant is legal"),
        ({"workgroup_size": [32]}, {}, "does not take workgroup_size"),
    ],
)
def test_a_bad_call(space, options, message):
    with pytest.raises(ir.Error, match=message):
        tune(space, **options)


def test_a_stored_report_still_reads_and_its_keys_are_still_written(report):
    """Never write report-v1.json again."""
    stored = json.loads(Path(__file__).with_name("report-v1.json").read_text())
    assert (stored["format"], stored["version"]) == ("gen9sim-tuning", 1)
    assert set(key_paths(stored)) <= set(key_paths(json.loads(json.dumps(report.to_json()))))
    assert "size=512 at SIMD16" in format_table(stored) and "<svg" in render(stored)


def test_the_users_text_stays_text():
    text = "<img src=x>[/bold]"
    report = tune({"note": [text]}, build=lambda note: squares())
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.feed(report.to_html())
    assert "img" not in tags and "svg" in tags and text in str(report)


@ir.kernel(workgroup_size=16)
def distances(k, out: ir.f32[:], *, near=5.0, far=1e30):
    i = k.global_id(0)
    out[i] = near if i == 7 else far


def tune_distances(space, out, **options):
    return sim.tune(distances, space, {"out": out}, len(out) // 16, widths=16, jobs=1, **options)


@pytest.mark.parametrize("count", [64, 16384])
def test_a_large_filler_does_not_hide_a_wrong_value(count):
    right = np.where(np.arange(count) == 7, 5, 1e30)
    with pytest.warns(RuntimeWarning, match=r"out\[7\] is 900.0, where it should be 5.0"):
        report = tune_distances(
            {"near": [5.0, 900.0]}, np.zeros(count, "f4"), expected={"out": right}
        )
    assert wrong_ones(report, "near") == {900.0}


def test_a_buffer_that_is_rightly_unchanged_is_not_wrong():
    assert not tune({"per": [1, 2]}, expected={"x": squares_args(256)["x"]}).rows[-1].reason
    report = tune_distances({"near": [1.0, 1.000001], "far": [1.0]}, np.ones(16, "f4"))
    assert not report.warnings and not wrong_ones(report, "near")


def test_arguments_that_already_hold_the_result_give_a_warning():
    args = squares_args(64)
    sim.run(squares(), args, groups=4)
    with pytest.warns(RuntimeWarning, match="no variant changes any buffer"):
        sim.tune(squares, {"size": [4, 16]}, args, 4, widths=16, jobs=1)


def test_a_buffer_cannot_be_both_expected_and_ignored():
    with pytest.raises(sim.ArgumentError, match="'y' is both expected and ignored"):
        tune({}, expected={"y": np.zeros(256)}, ignore="y")
