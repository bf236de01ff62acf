"""Every verb that runs a kernel takes a saved case's arguments and grid from its comments."""

import json
from pathlib import Path

import numpy as np
import pytest

import ir
from sim.testing import Case
from tests.sim.cli.command import gen9sim


@pytest.fixture(autouse=True)
def case_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    k = ir.KernelBuilder("scale", workgroup_size=2)
    y, i = k.buffer("y", ir.u32), k.global_id(0)
    y[i] *= k.uniform("a", ir.u32)
    Case(k.finish(), {"y": np.uint32([1, 2, 3, 4]), "a": 10}, groups=2).save("bug.gir")


def report(line):
    return json.loads(gen9sim(f"{line} --json").stdout)


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("", [10, 20, 30, 40]),
        ("--width 32", [10, 20, 30, 40]),
        ("a=2", [2, 4, 6, 8]),
        ("0=zeros:5", [0] * 5),
        ("--groups 1", [10, 20, 3, 4]),
        ("--push-constants three.bin", [3, 6, 9, 12]),
    ],
)
def test_run_and_what_replaces_a_part_of_the_case(more, expected):
    Path("three.bin").write_bytes(np.uint32(3).tobytes())
    assert report(f"run bug.gir --engine interpreter {more}")["buffers"] == {"y": expected}


def test_its_buffer_can_be_saved():
    gen9sim("run bug.gir --engine interpreter --save y=y.npy")
    assert np.load("y.npy").tolist() == [10, 20, 30, 40]


def test_check():
    assert report("check bug.gir")["findings"] == []
    [finding] = report("check bug.gir --groups 3")["findings"][:1]
    assert (finding["kind"], finding["element"]) == ("out-of-bounds", 4)


def test_debug():
    stepped = gen9sim("debug bug.gir --batch -ex run")
    assert "the kernel has ended" in stepped.stdout
    entries = report("debug bug.gir --trace 3")["entries"]
    assert any(40 in entry["writes"].values() for entry in entries)


def test_widths():
    found = report("widths bug.gir --width 16")
    assert (found["groups"], found["best"]) == ([2, 1, 1], 16)


@pytest.mark.parametrize("verb", ["run", "check", "debug", "widths"])
def test_a_damaged_comment_is_refused_with_its_line(verb):
    text = Path("bug.gir").read_text()
    Path("bug.gir").write_text(text.replace("1 2 3 4", "1 2 3"))
    line = text[: text.index("// argument @y")].count("\n") + 1
    result = gen9sim(f"{verb} bug.gir")
    assert result.exit_code == 2
    assert f"bug.gir:{line}: argument 'y' has 3 values; give 4" in result.stderr
