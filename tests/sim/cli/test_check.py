import json
from pathlib import Path

import attrs
import numpy as np
import pytest

import ir
import sim
from tests.sim.cli.command import gen9sim

CHECK = "check k.gir out=zeros:16"


@pytest.fixture(autouse=True)
def kernel_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    k = ir.KernelBuilder("k", workgroup_size=16, width=8)
    out, i = k.buffer("out", ir.f32), k.local_id(0)
    with k.if_(i < k.uniform("n", ir.u32)):
        k.barrier()
    out[i // k.uniform("share", ir.u32)] = k.rcp(k.uniform("x", ir.f32))
    Path("k.gir").write_text(str(k.finish()))


def test_a_clean_kernel():
    result = gen9sim(f"{CHECK} n=16 share=1 x=1")
    assert (result.exit_code, result.stdout) == (0, "no findings\n")


def test_a_finding_quotes_its_line():
    result = gen9sim(f"{CHECK} n=3 share=1 x=1")
    headline, quoted, *_, last = result.stdout.splitlines()
    assert result.exit_code == 1
    assert "barrier-divergence: invocations 0-2 reached" in headline
    assert "| " in quoted and "barrier" in quoted
    assert last == "1 finding"


def test_python_prints_a_report_as_the_command_does():
    program = ir.parse(Path("k.gir").read_text(), file="k.gir")
    report = sim.check(program, {"out": np.zeros(16, np.float32), "n": 3, "share": 1, "x": 1})
    assert f"{report}\n" == gen9sim(f"{CHECK} n=3 share=1 x=1").stdout
    assert "glslang" not in str(report)


def test_spirv_without_lines_says_once_how_to_get_them():
    program = ir.parse(Path("k.gir").read_text())
    place = ir.Location("k.spv", byte_offset=20)  # all that such a module has
    blocks = [
        attrs.evolve(b, instructions=[attrs.evolve(i, location=place) for i in b.instructions])
        for b in program.blocks
    ]
    args = {"out": np.zeros(1, np.float32), "n": 3, "share": 1, "x": 1}
    report = sim.check(attrs.evolve(program, blocks=blocks), args)
    assert len(report.findings) > 1
    assert str(report).count("compile with glslang -g for source lines") == 1


def test_json():
    result = gen9sim(f"{CHECK} n=3 share=1 x=1 --json")
    [found] = json.loads(result.stdout)["findings"]
    assert result.exit_code == 1
    assert (found["kind"], found["workgroup"]) == ("barrier-divergence", [0, 0, 0])
    assert found["details"]["arrived"] == [0, 1, 2]
    assert found["location"]["line"] > 0


@pytest.mark.parametrize(
    ("values", "option", "kind"),
    [
        ("share=1 x=0", "--non-finite", "non-finite"),
        ("share=2 x=1", "--same-value-writes", "data-race"),
    ],
)
def test_checks_on_request(values, option, kind):
    assert gen9sim(f"{CHECK} n=16 {values}").exit_code == 0
    text = gen9sim(f"{CHECK} n=16 {values} {option} --json").stdout
    [found] = json.loads(text, parse_constant=pytest.fail)["findings"]
    assert found["kind"] == kind


@pytest.mark.parametrize("line", [CHECK, "check none.gir", f"{CHECK} n=1 share=1 x=1 --groups a"])
def test_a_wrong_call(line):
    assert gen9sim(line).exit_code == 2
