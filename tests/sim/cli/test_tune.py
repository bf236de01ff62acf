import json
from pathlib import Path

import numpy as np
import pytest

from tests import oracles
from tests.sim.cli.command import gen9sim
from tests.sim.tools.tuning.kernels import squares

ARGS = "x=x.npy y=zeros:256 --expect y=y.npy --jobs 1"
SHADER = """#version 450
layout(%s) in;
layout(constant_id = 3) const uint PER = 1;
layout(binding = 0) buffer X { uint x[]; };
layout(binding = 1) buffer Y { uint y[]; };
void main() {
    for (uint n = 0; n < PER; n++) {
        uint i = gl_GlobalInvocationID.x * PER + n;
        y[i] = x[i] * x[i];
    }
}
"""
OPENCL = """kernel void squares(global uint *x, global uint *y) {
    for (int n = 0; n < PER; n++) { int i = get_global_id(0) * PER + n; y[i] = x[i] * x[i]; }
}"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("k.gir").write_text(str(squares()))
    np.save("x.npy", x := np.arange(256, dtype=np.uint32))
    np.save("y.npy", x * x)


def launches(line):
    done = gen9sim(f"tune {line} {ARGS} --json")
    assert done.exit_code == 0, done.output
    rows = json.loads(done.stdout)["rows"]
    assert [row["reason"] for row in rows] == [None] * len(rows)
    return sorted((row["workgroup_size"][0], row["groups"][0]) for row in rows)


def test_workgroup_sizes_and_the_files():
    line = (
        "k.gir --vary workgroup_size=8,64 --width 8 --global-size 256 --save r.json --html r.html"
    )
    assert launches(line) == [(8, 32), (64, 4)]
    assert json.loads(Path("r.json").read_text())["verdict"][:30] in Path("r.html").read_text()


@pytest.mark.parametrize(
    ("layout", "name"),
    [
        ("local_size_x = SIZE", "SIZE"),
        ("local_size_x_id = 0", "workgroup_size"),
        pytest.param("local_size_x = 4", "workgroup_size"),
        pytest.param("local_size_x = 4", "workgroup_size --target-env vulkan1.0"),
    ],
)
def test_a_shader(layout, name):
    oracles.program("glslang")
    Path("k.comp").write_text(SHADER % layout)
    name, _, more = name.partition(" ")
    line = f"k.comp --vary {name}=16,32 --vary PER=2 --width 16 --groups 255/{name}/PER {more}"
    assert launches(line) == [(16, 8), (32, 4)]


@pytest.mark.slow
def test_opencl():
    oracles.program("ocloc")
    Path("k.cl").write_text(OPENCL)
    line = "k.cl --vary PER=1,2 --vary workgroup_size=16,32 --global-size 256/PER"
    assert launches(line) == [(16, 8), (16, 16), (32, 4), (32, 8)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("k.gir --vary TILE", "NAME=VALUE"),
        ("k.gir --vary TILE=1,2", "no specialization constant or macro"),
        ("k.gir --groups 256/TILE", "'TILE', which is not varied"),
        ("k.gir --groups print(1)", "is not a grid"),
        ("k.gir --groups 9**9**9", "is not a grid"),
        ("k.gir --groups 1/0", "divides by zero"),
        ("k.gir --vary width=8 --width 16", "both varied and fixed"),
        ("k.gir --save k.gir", "k.gir"),
        ("own.comp --vary SIZE=8", "#ifndef SIZE"),
        ("missing.comp --vary SIZE=8", "missing.comp"),
    ],
)
def test_a_wrong_call(options, message):
    Path("own.comp").write_text("#define SIZE 4\n")
    done = gen9sim(f"tune {options} {ARGS}")
    assert done.exit_code == 2 and message in done.stderr


def test_workgroup_size_does_not_override_a_varied_constant():
    oracles.program("glslang")
    Path("k.comp").write_text(SHADER % "local_size_x_id = 0")
    line = "k.comp --vary workgroup_size=16 --vary 0=16,32 --vary PER=2 --width 16 --groups 8"
    same, other = json.loads(gen9sim(f"tune {line} {ARGS} --json").stdout)["rows"]
    assert same["reason"] is None
    assert "constant 0 is 32, but workgroup_size makes it 16" in other["reason"]
