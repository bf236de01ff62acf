import json
from pathlib import Path

import pytest

import gen9
import ir
from tests import oracles
from tests.gen9.opencl.corpus import ocloc
from tests.sim.cli.command import gen9sim
from tests.sim.tools.widths.kernels import scale

ARGS = "x=zeros:128 y=zeros:128 --groups 2"
SUBGROUPS = """#version 450
#extension GL_KHR_shader_subgroup_basic : require
layout(local_size_x = 32) in;
layout(binding = 0) buffer Out { uint values[]; };
void main() { values[gl_GlobalInvocationID.x] = gl_SubgroupSize; }
"""
OPENCL = """kernel __attribute__((intel_reqd_sub_group_size(%d)))
void twice(global uint *x) { x[get_global_id(0)] *= 2; }"""


@pytest.fixture(autouse=True)
def kernel_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("k.gir").write_text(str(scale()))


def test_the_files_and_the_baseline():
    first = gen9sim(f"widths k.gir {ARGS} --save r.json --html r.html --json")
    assert first.exit_code == 0
    assert json.loads(first.stdout) == json.loads(Path("r.json").read_text())
    assert "SIMD32" in Path("r.html").read_text(encoding="utf-8")
    same = gen9sim(f"widths k.gir {ARGS} --baseline r.json --threshold 0")
    assert same.exit_code == 0 and "No worse" in same.stdout and "estimated cycles" in same.stdout
    Path("k.gir").write_text(str(scale(repeats=6)))
    worse = gen9sim(f"widths k.gir {ARGS} --baseline r.json --width 8")
    assert worse.exit_code == 1 and "SIMD8: instructions rose from" in worse.stdout
    assert sorted(path.name for path in Path().iterdir()) == ["k.gir", "r.html", "r.json"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--baseline k.gir", "not whole JSON"),
        ("--baseline none.json", "cannot read none.json"),
        ("--threshold 3", "is for --baseline"),
        ("--baseline k.gir --threshold nan", "threshold is nan"),
        ("--html no/r.html", "no folder"),
        ("--save k.gir", "it is the source file k.gir"),
        ("--device skx", "no device"),
        ("k.gir", "only as binaries"),
    ],
)
def test_a_wrong_call(options, words):
    result = gen9sim(f"widths k.gir {options} {ARGS}")
    assert result.exit_code == 2 and words in result.stderr


def test_saved_binaries_and_a_sample():
    for width in (8, 32):
        gen9.compile(ir.with_width(scale(), width)).save(f"k{width}.g9bin")
    report = json.loads(
        gen9sim(f"widths k32.g9bin k8.g9bin {ARGS} --groups 3 --sample 2 --json").stdout
    )
    assert [row["reason"] is None for row in report["rows"]] == [True, False, True]
    assert report["sample"] == {"workgroups": 2, "of": 3}
    assert "two binaries are SIMD8" in gen9sim(f"widths k8.g9bin k8.g9bin {ARGS}").stderr


def test_a_shader_is_translated_at_each_width():
    oracles.program("glslang")
    Path("s.comp").write_text(SUBGROUPS)
    result = gen9sim("widths s.comp 0=zeros:32")
    assert result.exit_code == 0
    assert "[0] is 8 at SIMD8 and 16 at SIMD16" in " ".join(result.stdout.split())


def test_ocloc_binaries_with_a_workgroup_too_large_for_one():
    for width in (8, 16):
        Path(f"k{width}.bin").write_bytes(ocloc(OPENCL % width))
    result = gen9sim("widths k8.bin k16.bin x=zeros:512 --workgroup-size 512 --html r.html --json")
    report = json.loads(result.stdout)
    assert "512" in report["rows"][0]["reason"]
    assert (report["best"], report["rows"][1]["resources"]["threads_per_workgroup"]) == (16, 32)
