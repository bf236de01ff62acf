"""VkScript's sections and commands."""

import pytest

from sim.conformance.amber.results import Status
from sim.tools import shader_tools
from tests.sim.conformance.amber.scripts import GLSL, VK_ADD_TEN, need_tools, passes, stops
from tests.sim.conformance.amber.test_pipelines import TWO_ENTRIES


def test_uniforms_layouts_and_sizes():
    passes(
        """# a comment
[require]
shaderFloat64
VK_KHR_storage_buffer_storage_class
fence_timeout 100
fbsize 8 8
framebuffer R8G8B8A8_UNORM
[comment]
anything at all
[compute shader]
#version 450
layout(binding = 0) buffer Out { float o[]; };
layout(set = 1, binding = 2) uniform U { mat2 u; };
layout(push_constant) uniform P { mat2 p; mat2 q; };
void main() { o[0] = u[1].x; o[1] = p[1].y; o[2] = q[0].y; o[3] = o.length(); }
[test]
ssbo 0:0 6
uniform ubo 1:2 mat2 0 1 2 \\
    3 4
uniform mat2x2 0 5 6 7 8
uniform mat2x2 16 9 10 11 12
compute 1 1 1
probe ssbo float 0 0 == 3 8 10 6 0 0
uniform mat2x2 0 0 0 0 -1
ssbo 0 subdata float 28 1.5
compute 1 1 1
probe ssbo float 0 0 == 3 -1 10 8 0 0 0 1.5
"""
    )


def test_entry_points():
    runs = (
        f"compute entrypoint {name}\ncompute 1 1 1\nprobe ssbo uint 0 0 == {value}\n"
        for name, value in (("two", 8), ("one", 7))
    )
    passes(f"[compute shader spirv]\n{TWO_ENTRIES}[test]\nssbo 0 1\n{''.join(runs)}")


def test_a_shader_in_hexadecimal():
    need_tools()
    words = " ".join(f"0x{byte:02x}" for byte in shader_tools.compile_glsl(GLSL))
    passes(VK_ADD_TEN.replace(f"]\n{GLSL}", f" spirv hex]\n{words}\n"))


@pytest.mark.parametrize(
    ("data", "tolerance", "holds", "fails"),
    [
        ("int8_t 0 -3", "", "== -3", "!= -3"),
        ("uint64_t 0 3", "", "< 4", "< 3"),
        ("i16vec2 0 1 2", "", "<= 1 2", "<= 1 1"),
        ("dvec3 0 1 2 3", "", "> 0 1 2", "> 0 1 3"),
        ("u8vec 0 1 2 3 4", "", ">= 1 2 3 4", ">= 1 2 3 5"),
        ("double 0 1", "", "~= 1.000000001", "~= 1.0000001"),
        ("float 0 1", "tolerance 0.5", "~= 1.5", "== 1.5"),
        ("float 0 90", "tolerance 10%", "~= 100", "~= 101"),
        ("vec4 0 0 0 1 0", "tolerance 1, 2, 50%, 0", "~= 1 2 2 0", "~= 1 2 2 0.1"),
        ("dmat2 0 0 0 0 0", "tolerance 1 2 3 4", "~= 1 2 1 2", "~= 1 2 3 2"),
    ],
)
def test_probes(data, tolerance, holds, fails):
    text = f"[test]\nssbo 3 subdata {data}\n{tolerance}\nprobe ssbo {data.split()[0]} 0:3 0 "
    passes(text + holds)
    stops(text + fails, "probe", "expected")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("probe ssbo uint 1 0 == 0", "no buffer at 1"),
        ("probe ssbo uint 0 16 == 0", "reach byte 20"),
        ("probe ssbo uvec2 0 0 == 11", "multiple of 2"),
        ("ssbo 0 subdata uint 2 0", "multiple of 4"),
        ("ssbo 0 subdata float 0 0", "one type"),
        ("ssbo 0:x 4", "SET:BINDING"),
        ("tolerance 1 2", "1 or 4"),
        ("prob ssbo", "did you mean 'probe'"),
        ("[tests]", "did you mean 'test'"),
        ("[test", "no closing"),
        ("[compute shader spirv]", "second compute shader"),
    ],
)
def test_mistakes(line, message):
    stops(VK_ADD_TEN + line, line, message)


def test_a_shader_error_has_the_line_of_the_script():
    stops("\n\n" + VK_ADD_TEN.replace("+= 10", "+= ten"), "ten", "undeclared")


@pytest.mark.parametrize(
    "text",
    [
        "[vertex shader passthrough]",
        "[vertex data]",
        "draw rect 0 0 1 1",
        "probe all rgb 0 0 0",
        "front.compareOp VK_COMPARE_OP_LESS",
        "[require]\nCooperativeMatrixFeaturesKHR.cooperativeMatrix",
        "ssbo 1 4000000000",
    ],
)
def test_unsupported(text):
    stops(VK_ADD_TEN + text, text.split("\n")[-1], "", Status.unsupported)
