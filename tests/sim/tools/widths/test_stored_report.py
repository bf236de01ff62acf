"""A saved report of each version stays a baseline. Never write report-v1.json again."""

import json
from pathlib import Path

import numpy as np
import pytest

import ir
import sim
from sim.tools.widths.page import render
from tests.surface.command import key_paths

VERSION_1 = Path(__file__).with_name("report-v1.json")
STORED = json.loads(VERSION_1.read_text())


def compared(more=""):
    """The stored report holds the source of its kernel."""
    text = "\n".join(STORED["sources"]["own.gir"]).replace("  end_thread", f"{more}  end_thread")
    args = {"out": np.zeros(1, np.uint32)}
    return sim.compare_widths(ir.parse(text, file="own.gir"), args, groups=3, sample=2)


def test_it_has_every_part_of_a_report():
    assert (STORED["format"], STORED["version"], STORED["kernel"]) == ("gen9sim-widths", 1, "own")
    assert STORED["sample"] == {"workgroups": 2, "of": 3}
    illegal, *legal = STORED["rows"]
    assert "512" in illegal["reason"] and illegal["counters"] is None
    assert all(row["lines"] and row["blocks"] and row["assembly"] for row in legal)
    [difference] = STORED["differences"]
    assert (difference["buffer"], difference["values"]) == ("out", ["16", "32"])
    assert STORED["verdict"].partition(" ")[0] in render(STORED)


def test_its_keys_are_still_written():
    assert set(key_paths(STORED)) <= set(key_paths(compared().to_json()))


def test_it_guards_its_kernel():
    """The margin is wide, since estimates and compiled code may change."""
    assert compared().regressions(VERSION_1, threshold=300) == []
    slower = compared("  atomic_store @out, 0, %n\n" * 50).regressions(VERSION_1, threshold=300)
    assert any(line.startswith("SIMD16: instructions rose") for line in slower)


def test_a_newer_report_asks_for_an_upgrade():
    with pytest.raises(sim.BaselineError, match=r"version 2.*up to 1; upgrade"):
        compared().regressions({"format": STORED["format"], "version": 2})
