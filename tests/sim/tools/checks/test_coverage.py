"""`coverage=True`: the source lines that never ran."""

import json
import linecache
from pathlib import Path

import numpy as np
import pytest

import gen9
import ir
import sim
from benchmarks.peers import compile_glsl
from tests import oracles
from tests.sim.cli.command import gen9sim


def branching():
    k = ir.KernelBuilder("k", workgroup_size=16, width=8)
    out, n, i = k.buffer("out", ir.u32), k.uniform("n", ir.u32), k.global_id(0)
    with k.if_(i >= n):
        out[i] = 111
    with k.else_():
        out[i] = 222
    k.assert_(n < 100)
    out[i] += 333
    return k.finish()


def check(kernel, n, groups=2, coverage=True):
    return sim.check(kernel, {"out": np.zeros(32, np.uint32), "n": n}, groups, coverage=coverage)


def missed(report):
    return [linecache.getline(at.file, at.line).strip() for at in report.lines_not_run]


@pytest.mark.parametrize("form", [lambda p: p, gen9.compile], ids=["ir", "compiled"])
def test_an_arm_that_no_invocation_takes(form):
    kernel = form(branching())
    assert missed(check(kernel, 31)) == []
    assert "out[i] = 222" in missed(check(kernel, 0))
    assert missed(check(kernel, 32)) == ["out[i] = 111"]


def test_the_lines_after_a_failed_assert():
    assert {"out[i] = 111", "out[i] += 333"} <= set(missed(check(branching(), 100)))


def test_an_empty_grid_runs_nothing():
    assert {"out[i] = 111", "out[i] = 222"} <= set(missed(check(branching(), 0, groups=0)))


def test_a_report_lists_them_only_on_request():
    assert "| out[i] = 111" in str(report := check(branching(), 32))
    assert "1 line never ran" in str(report) and not report.findings
    assert "every line ran" in str(check(branching(), 31))
    report = check(branching(), 32, coverage=False)
    assert (report.lines_not_run, str(report)) == (None, "no findings")


def test_a_function_that_is_never_called():
    k = ir.KernelBuilder("k", workgroup_size=1)

    @k.function(ir.u32, returns=ir.u32)
    def unused(a):
        return a * 444

    k.buffer("out", ir.u32)[0] = k.uniform("n", ir.u32)
    assert "return a * 444" in missed(check(k.finish(), 0, groups=1))


SHADER = """#version 450
layout(local_size_x = 8) in;
layout(binding = 0) buffer Out { uint words[]; };
uint twice(uint a) {
    return 2 * a;
}
void main() {
    uint i = gl_GlobalInvocationID.x;
    for (uint n = 0; n < words[i]; n++)
        words[i] -= twice(n);
    if (i > 7)
        words[i] = 1;
}
"""


def test_a_shader_in_the_command(tmp_path, monkeypatch):
    oracles.program("glslang")
    monkeypatch.chdir(tmp_path)
    Path("k.comp").write_text(SHADER)
    result = gen9sim("check k.comp 0=zeros:16 --coverage --json")
    lines = {at["line"] for at in json.loads(result.stdout)["lines_not_run"]}
    assert (result.exit_code, lines) == (0, {5, 10, 12})


def test_a_kernel_without_lines_is_refused():
    oracles.program("glslang")
    with pytest.raises(sim.ArgumentError, match="coverage needs source lines"):
        sim.check(ir.from_spirv(compile_glsl(SHADER)), {0: np.zeros(8, np.uint32)}, coverage=True)
