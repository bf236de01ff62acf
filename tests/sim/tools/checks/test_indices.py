"""What findings say of an index or an unset variable."""

import subprocess

import numpy as np
import pytest

import ir
import sim
from tests import oracles
from tests.sim.tools.checks.values.test_unset_values import shader

PAIR = "struct T { uint a[4]; uint b[4]; };"


def findings(program):
    args = {buffer.name: np.zeros(8, np.uint32) for buffer in program.buffers}
    return sim.check(program, args).findings


@pytest.mark.parametrize(
    ("declared", "code", "indexed"),
    [
        (f"{PAIR} shared T t;", "t.a[AT] = 1;", "t.a"),
        (f"{PAIR} shared T t;", "t.b[AT] = 1;", "t.b"),  # it leaves the memory too
        ("shared uint t[2][4];", "t[0][AT] = 1;", "t[0]"),
        (f"{PAIR} layout(binding = 1) buffer C {{ T t; }} c;", "c.t.a[AT] = 1;", "c.t.a"),
        (PAIR, "T t; t.a[AT] = 1; data[ID] = t.a[ID & 3];", "t.a"),
        ("", "uvec4 v = uvec4(ID); data[ID] = v[AT];", "v"),
        ("", "data[ID] = (uvec4(1, 2, 3, 4) * ID)[AT];", "a vector"),
    ],
)
def test_an_inner_index(declared, code, indexed):
    def wild(at):
        found = findings(shader(f"{declared} void main() {{ {code.replace('AT', at)} }}"))
        return [finding for finding in found if finding.kind == "out-of-bounds"]

    assert wild("ID & 3") == []
    (found,) = wild("ID")
    assert (found.invocation, found.count, found.location.line) == ((4, 0, 0), 4, 4)
    assert found.details.get("indexed") == indexed
    assert (found.details["index"], found.details["length"]) == (4, 4)


def test_only_enabled_lanes_count():
    assert not findings(shader("shared uint t[2][4]; void main() { if (ID < 4) t[0][ID] = 1; }"))


def test_an_offset_that_wraps():
    k = ir.KernelBuilder("wraps", workgroup_size=8)
    k.buffer("data", ir.u32)[k.local_id(0) + (1 << 30)] = 1
    for program in k.finish(), shader("void main() { data[ID + 0x40000000u] = 1; }"):
        (found,) = findings(program)
        assert (found.kind, found.element, found.count) == ("out-of-bounds", 1 << 30, 8)


@pytest.mark.parametrize(
    ("flag", "call", "source", "line"),
    [("-g", "", "t.v.y", 7), ("-gVS", "", "t.v.y", 8), ("-g", "f(t.v.y);", "r", 9)],
)
def test_an_unset_local_has_its_name_and_line(tmp_path, flag, call, source, line):
    (tmp_path / "k.comp").write_text(f"""#version 450
        layout(local_size_x = 1) in;
        layout(binding = 0) buffer B {{ uint data[]; }};
        struct T {{ uint n; uvec2 v; }};
        void f(out uint r) {{ if (data[0] == 1) r = 1; }}

        void main() {{
            T t;
            t.v.x = 1; {call}
            data[1] = t.v.y;
        }}""")
    command = [oracles.program("glslang"), "-V", flag, "k.comp", "-o", "k.spv"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    (found,) = findings(ir.from_spirv(tmp_path / "k.spv"))
    assert (found.details["source"], found.related.location.line) == (source, line)
