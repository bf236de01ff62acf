"""The architecture page's recipes work when they are followed."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import gen9
import ir
import sim
from sim.tools.checks import running
from tests.test_docs import ROOT, run_page

PAGE = ROOT / "docs/internals/architecture.md"
POISON = 0xDEADBEEF
USES_THE_OPCODE = """
import ir, numpy, sim.cli
k = ir.KernelBuilder(workgroup_size=1)
x = k.buffer("x", ir.u32)
x[0] = k.and_not(x[0], 0b0110)
values = numpy.uint32([0b1100])
sim.run(ir.parse(str(k.finish())), {"x": values})
assert values[0] == 0b1000
sim.cli.main("validate-ops --op and_not --width 16 --jobs 1".split())
"""


def patched_files():
    """Each file of the page's diff, with its new line."""
    edits = re.findall(r"^--- (.*)\n (.*\n)\+(.*\n)", PAGE.read_text(encoding="utf-8"), re.M)
    for name, above, added in edits:
        text = (ROOT / name).read_text(encoding="utf-8")
        assert text.count(above) == 1, name
        yield name, text.replace(above, above + added)


def test_the_opcodes_lines_have_their_places():
    assert len(dict(patched_files())) == 7


def test_the_paths_exist():
    paths = re.findall(r"`((?:ir|gen9|sim|tests)/[\w./]*)`", PAGE.read_text(encoding="utf-8"))
    assert len(paths) > 50
    assert [path for path in paths if not (ROOT / path).exists()] == []


@pytest.mark.slow
def test_the_opcode_runs_everywhere(tmp_path):
    for package in ("ir", "gen9", "sim"):
        shutil.copytree(ROOT / package, tmp_path / package)
    for name, text in patched_files():
        (tmp_path / name).write_text(text, encoding="utf-8")
    environment = {**os.environ, "GEN9SIM_CACHE_DIR": str(tmp_path / "cache")}
    command = [sys.executable, "-c", USES_THE_OPCODE]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "all passed" in done.stdout, done.stdout + done.stderr


def test_the_pass_keeps_the_results():
    page, x = run_page(PAGE), np.arange(8, dtype=np.uint32)
    sim.run(page["stages"]["allocate-registers"], {"x": x})
    assert x.tolist() == [*range(0, 40, 5)]


@pytest.mark.parametrize("compiled", [False, True])
def test_the_check_finds_what_it_should(monkeypatch, compiled):
    check, others = run_page(PAGE)["PoisonCheck"], running._checks
    monkeypatch.setattr(running, "_checks", lambda *args: [check(), *others(*args)])
    k = ir.KernelBuilder(f"copy_{compiled}", workgroup_size=8)
    x, y, i = k.buffer("x", ir.u32), k.buffer("y", ir.u32), k.global_id(0)
    value = x[i]
    with k.if_(i != 3):
        y[i] = value
    kernel = gen9.compile(k.finish()) if compiled else k.finish()
    args = {name: np.zeros(16, np.uint32) for name in "xy"}
    args["x"][3] = POISON
    assert not sim.check(kernel, args, 2).findings
    args["x"][[10, 12]] = POISON
    (finding,) = sim.check(kernel, args, 2).findings
    assert (finding.workgroup, finding.invocation, finding.count) == ((1, 0, 0), (2, 0, 0), 2)
    assert finding.location.file == __file__
