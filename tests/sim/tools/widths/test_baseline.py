import copy

import pytest

import sim
from tests.sim.tools.widths.kernels import scale, scale_args


@pytest.fixture(scope="module")
def report():
    return sim.compare_widths(scale(), scale_args(), 2)


def test_a_report_is_no_worse_than_itself(report, tmp_path):
    report.save(tmp_path / "r.json")
    assert (
        report.regressions(tmp_path / "r.json", threshold=0)
        == report.regressions(report, threshold=0)
        == []
    )


def test_the_threshold_is_in_percent(report):
    saved = report.to_json()
    saved["rows"][1]["estimate"]["cycles"] /= 1.1
    assert report.regressions(saved, threshold=10.1) == []
    [line] = report.regressions(saved, threshold=9.9)
    assert line.startswith("SIMD16: estimated cycles rose") and line.endswith("(+10.0%)")


def test_more_instructions_are_worse_and_fewer_are_not(report):
    longer = sim.compare_widths(scale(repeats=6), scale_args(), 2, widths=8)
    assert "SIMD8: instructions rose" in longer.regressions(report)[0]
    assert report.regressions(longer) == []


def test_a_width_that_became_illegal(report):
    large = sim.compare_widths(scale(512), scale_args(1024), 2, widths=(8, 16))
    assert "SIMD8: was legal, and now is not" in large.regressions(report, threshold=1e6)[0]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format": "other"}, "not a width report"),
        ({"version": 2}, "format version 2"),
        ({"rows": []}, "damaged"),
        ({"rows": [3]}, "damaged"),
        ({"groups": [2]}, "damaged"),
        ({"kernel": "blur"}, "its kernel is 'blur', not 'scale'"),
        ({"device": "glk"}, "its device is"),
        ({"groups": [9, 1, 1]}, "9 workgroups, not 2"),
        ({"sample": {"workgroups": 1, "of": 2}}, "its sample is 1"),
    ],
)
def test_a_baseline_that_cannot_be_used(report, change, words):
    with pytest.raises(sim.BaselineError, match=words):
        report.regressions({**report.to_json(), **change})


@pytest.mark.parametrize("value", [None, "9", float("nan"), -1, True, 10**400])
def test_a_damaged_figure_never_passes(report, value):
    saved = copy.deepcopy(report.to_json())
    saved["rows"][2]["resources"]["spills"] = value
    with pytest.raises(sim.BaselineError, match="damaged: 'spills'"):
        report.regressions(saved)
