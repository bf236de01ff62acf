"""A saved run becomes the docs' tables and chart. The runs here are made up."""

import json
import re
from xml.etree import ElementTree

import attrs
import pytest
from click.testing import CliRunner

from benchmarks import figures
from benchmarks.machine import ROOT
from benchmarks.report import Table, Target
from benchmarks.sections.speed import HELD_OUT_TITLE, NATIVE_TITLE
from benchmarks.times import Times

PAGE = """# Benchmarks

## Figures

Words.

### Setup

| part | value |
| --- | ---: |
| Python | old |
| Oclgrind | 21 |

### Targets

### The native engine

| stale |

### Another

| kept |
"""


def against_lavapipe(title, **ratios):
    times = Times({name: {"gen9sim": 1.0, "lavapipe": ratio} for name, ratio in ratios.items()})
    target = Target(title, times.ratio("lavapipe", "gen9sim"), "at least", 3)
    return times.table(title, [("lavapipe", "gen9sim")], [target])


RUN = [against_lavapipe(NATIVE_TITLE, a=2.0, b=8.0), against_lavapipe(HELD_OUT_TITLE, c=0.999)]


@pytest.fixture
def page(tmp_path):
    path = tmp_path / "page.md"
    path.write_text(PAGE)
    return path


def refresh(page, tables):
    run = page.with_name("run.json")
    run.write_text(json.dumps({"setup": {"Python": "new"}, "tables": [*map(attrs.asdict, tables)]}))
    result = CliRunner().invoke(figures.main, [str(run), "--page", str(page)])
    assert result.exit_code == 0, result.output
    return page.read_text()


def test_a_run_replaces_its_own_figures_and_keeps_the_rest(page):
    text = refresh(page, RUN)
    headings = [line[4:] for line in text.splitlines() if line.startswith("### ")]
    assert headings == ["Setup", "Targets", NATIVE_TITLE, "Another"]
    assert "stale" not in text
    assert "\nWords.\n\n### Setup\n\n| part" in text
    assert "| Python | new |\n| Oclgrind | 21 |\n" in text
    assert refresh(page, RUN) == text
    later = refresh(page, [Table("Later", ["x"], [[1]], [Target("cost", 2.0, "at most", 1)])])
    assert "| 4 | at least 3 | met |" in later
    assert "| cost | 2 | at most 1 | missed |" in later


def test_bars_run_from_one_on_the_scale_of_the_grid(page):
    refresh(page, [RUN[0], against_lavapipe(HELD_OUT_TITLE, a=2.0, b=8.0, c=0.999, d=0.5)])
    root = ElementTree.parse(page.with_name("speed.svg"))
    one, ten = sorted({float(line.get("d")[1:].split()[0]) for line in root.findall(".//{*}path")})
    spans = [(float(bar.get("x")), float(bar.get("width"))) for bar in root.findall(".//{*}rect")]
    ends = [10 ** ((end - one) / (ten - one)) for x, width in spans for end in (x, x + width)]
    assert ends == pytest.approx([1, 8, 1, 2, 0.999, 1, 0.5, 1], rel=0.01)
    texts = {text.text for text in root.findall(".//{*}text")}
    assert {"Untuned shaders: geometric mean 1.6", "0.99"} <= texts


def test_a_run_without_the_held_out_set_draws_no_chart(page):
    refresh(page, RUN[:1])
    assert not page.with_name("speed.svg").exists()


def test_another_file_is_refused(page):
    result = CliRunner().invoke(figures.main, [str(page), "--page", str(page)])
    assert result.exit_code == 2
    assert page.read_text() == PAGE


def test_the_readme_repeats_the_recorded_figures():
    readme, recorded = (
        (ROOT / name).read_text() for name in ("README.md", "docs/internals/benchmarks.md")
    )
    figure = re.compile(r"[0-9.]+(?= times)")
    headline = figure.findall(readme.partition("## Speed")[2].partition("\n## ")[0])
    measured = dict(re.findall(r"^\| ([^|]+) \| (\S+) \| at (?:least|most) ", recorded, re.M))
    public = figure.findall(recorded.partition("## Other kernels")[2].partition("\n## ")[0])
    assert headline[0] == public[0]
    assert measured["held out: times as fast as lavapipe"] in headline
    held_out = {value for name, value in measured.items() if re.match("held.out", name)}
    assert set(headline) <= {*public, *held_out}
