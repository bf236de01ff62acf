"""`compile`, and the other verbs on what it saves."""

import json
from pathlib import Path

import numpy as np
import pytest

import gen9
import ir
import sim
from tests.gen9.binary.ocloc.samples import SCALE, compiled
from tests.sim.cli.command import gen9sim
from tests.sim.conformance.amber.scripts import need_tools

X = np.arange(16, dtype=np.float32)
RUN = "x=x.npy y=zeros:16 a=0.5 --groups 2"
SHADER = """#version 450
layout(local_size_x = 4) in;
layout(constant_id = 0) const int STEP = 1;
layout(set = 1, binding = 2) buffer Data { int data[]; };
void main() { data[gl_GlobalInvocationID.x] = STEP * int(gl_GlobalInvocationID.x); }
"""


def scale():
    k = ir.KernelBuilder("scale", workgroup_size=8)
    x, y, i = k.buffer("x", ir.f32), k.buffer("y", ir.f32, binding=4), k.global_id(0)
    y[i] = x[i] * k.uniform("a", ir.f32)
    return k.finish()


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scale.gir").write_text(str(scale()))
    np.save("x.npy", X)
    assert gen9sim("compile scale.gir -o scale.g9bin").exit_code == 0


@pytest.mark.parametrize("arguments", [RUN, "0=x.npy 0:4=zeros:16 a=0.5 --groups 2"])
def test_a_saved_binary_runs_as_its_source_does(arguments):
    result = gen9sim(f"run scale.g9bin {arguments} --json")
    assert json.loads(result.stdout) == {"buffers": {"y": list(X / 2)}, "warnings": []}


def test_the_report_describes_the_saved_binary():
    options = "scale.gir --width 16 --device bxt"
    report = json.loads(gen9sim(f"compile {options} -o out --json").stdout)
    binary = gen9.load_binary("out")
    assert (binary.width, binary.device) == (16, gen9.device("bxt"))
    assert report == {
        "kernel": "scale",
        "width": 16,
        "device": binary.device.name,
        "instruction_count": len(gen9.decode(binary.code)),
        "code_bytes": len(binary.code),
        "grf_count": binary.grf_count,
        "spills": 0,
        "scratch_bytes": 0,
        "shared_bytes": 0,
        "output": "out",
        "dumps": {},
    }
    before = set(Path().iterdir())
    text = " ".join(gen9sim(f"compile {options}").stdout.split())
    assert f"instructions {binary.instruction_count} " in text
    assert set(Path().iterdir()) == before
    assert gen9sim("validate out").stdout == "out, kernel scale: valid\n"


def test_each_listed_stage_is_dumped_and_runs():
    names = gen9sim("compile --list-stages").stdout.splitlines()
    stages = json.loads(gen9sim("compile scale.gir --dump all --json").stdout)["dumps"]
    assert list(stages) == names == ["input", *(each.name for each in gen9.PIPELINE)]
    assert ir.parse(gen9sim("compile scale.gir --dump input").stdout) == scale()
    last = ir.parse(gen9sim(f"compile scale.gir --dump {names[-1]}").stdout)
    assert ir.Property.REGISTERS in last.properties
    y = np.zeros(16, np.float32)
    sim.run(last, {"x": X, "y": y, "a": 3}, groups=2)
    np.testing.assert_array_equal(y, 3 * X)


def test_a_shader_with_a_specialization_constant():
    need_tools()
    Path("count.comp").write_text(SHADER)
    assert gen9sim("compile count.comp --spec STEP=3 --device glk -o c.g9bin").exit_code == 0
    assert gen9.load_binary("c.g9bin").device == gen9.device("glk")
    report = json.loads(gen9sim("run c.g9bin 1:2=zeros:3 --json").stdout)
    assert list(report["buffers"].values()) == [[0, 3, 6]]
    assert report["warnings"][0].startswith("count.comp:5")


def test_intels_code_is_saved_unchanged():
    Path("intel.bin").write_bytes(compiled(SCALE))
    assert gen9sim("compile intel.bin -o intel.g9bin").exit_code == 0
    assert gen9.load_binary("intel.g9bin") == gen9.load_ocloc("intel.bin")
    result = gen9sim("run intel.g9bin 0=x.npy 1=zeros:16 2=2 --workgroup-size 16 --json")
    assert json.loads(result.stdout)["buffers"] == {"y": list(2 * X)}


def test_disasm():
    code = gen9.load_binary("scale.g9bin").code
    assert gen9sim("disasm scale.g9bin").stdout == "// kernel scale\n" + gen9.disassemble(code)
    assert "// scale.gir:" in gen9sim("disasm scale.g9bin --source").stdout
    (kernel,) = json.loads(gen9sim("disasm scale.g9bin --source --json").stdout)["kernels"]
    store = [each for each in kernel["instructions"] if "write" in each["comment"]][-1]
    assert "store" in str(scale()).splitlines()[store["location"]["line"] - 1]


@pytest.mark.parametrize(
    ("line", "code", "text"),
    [
        ("compile", 2, "give a KERNEL"),
        ("compile missing.gir", 2, "missing.gir"),
        ("compile x.npy", 2, "x.npy"),
        ("compile scale.gir --dump imput", 2, "did you mean 'input'"),
        ("compile scale.gir --device skx", 2, "no device 'skx'"),
        ("compile scale.gir --device 0x8A52 -o scale.g9bin", 1, "UnsupportedGeneration"),
        ("compile scale.gir -o scale.gir", 2, "it is the source file scale.gir"),
        ("compile scale.gir -o nowhere/k.g9bin", 2, "cannot write nowhere/k.g9bin"),
        ("compile scale.g9bin --dump all", 2, "no stages"),
        ("compile scale.g9bin --width 16", 2, "--width cannot"),
        ("run scale.g9bin --kernel other", 2, "it holds 'scale'"),
        (f"run scale.g9bin {RUN} 2=1", 2, "no argument 2"),
        *((f"{verb} cut.g9bin", 2, "truncated") for verb in ("run", "validate", "disasm")),
        *((f"{verb} text.g9bin", 2, "not a .g9bin") for verb in ("compile", "disasm")),
    ],
)
def test_a_refusal_changes_no_file(line, code, text):
    Path("cut.g9bin").write_bytes(Path("scale.g9bin").read_bytes()[:100])
    Path("text.g9bin").write_text("kernel")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = gen9sim(line)
    assert result.exit_code == code
    assert text in result.output
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
