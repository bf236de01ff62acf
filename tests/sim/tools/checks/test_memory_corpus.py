"""The memory check on shaders, and its silence on kernels that are known to be sound."""

import numpy as np
import pytest

import gen9
import ir
import sim
from benchmarks.workloads import SMALL, WORKLOADS
from sim.conformance.amber.execution import Setting
from sim.conformance.amber.results import Status
from sim.conformance.amber.suite import find_scripts, run_script
from sim.testing.generator.choices import Choices
from sim.testing.generator.programs import random_launch
from sim.tools.shader_tools import compile_glsl
from tests import oracles
from tests.gen9.opencl.corpus import ocloc
from tests.shaders.cases import CASES
from tests.shaders.test_against_lavapipe import SHADERS, binary
from tests.sim.conformance.amber.scripts import need_tools
from tests.sim.kernels import each_width

WIDTHS = (8, 16, 32)
SHADER = """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Out { uvec2 pairs[]; };
layout(push_constant) uniform Table { uint table[4]; };
shared uint tile[64];
void main() {
    uint i = gl_LocalInvocationID.x;
    tile[i] = table[i % LIMIT];
    SYNC;
    pairs[i].y = tile[63 - i];
}
"""


def shader(width, limit="4", sync="barrier()"):
    oracles.program("glslang")
    source = SHADER.replace("LIMIT", limit).replace("SYNC", sync)
    return ir.from_spirv(compile_glsl(source), width=width)


def findings(kernel, words=128):
    return sim.check(kernel, {0: np.zeros(words, np.uint32)}, push_constants=bytes(16)).findings


@each_width
@pytest.mark.parametrize("form", [lambda program: program, gen9.compile], ids=["ir", "compiled"])
def test_shader_twins(form, width):
    clean = form(shader(width))
    assert findings(clean) == []
    race, *_ = findings(form(shader(width, sync="memoryBarrierShared()")))
    assert (race.kind, race.buffer) == ("data-race", "tile")
    assert {race.location.line, race.related.location.line} == {8, 10}
    (short,) = findings(clean, words=126)
    assert (short.kind, short.location.line, short.element) == ("out-of-bounds", 10, 127)
    assert short.details["length"] == 126


@pytest.mark.parametrize("options", ["", "-cl-intel-greater-than-4GB-buffer-required"])
def test_an_ocloc_binary_with_32_and_64_bit_addresses(options):
    source = """kernel void shifted(global int *out, global const int *data, int shift) {
        int i = get_global_id(0);
        out[i] = data[i + shift];
    }"""
    kernel = gen9.load_ocloc(ocloc(source, options))
    for shift, expected in (0, []), (3, [("data", 32, 3)]), (-2, [("data", -2, 2)]):
        args = {"out": np.zeros(32, np.int32), "data": np.zeros(32, np.int32), "shift": shift}
        report = sim.check(kernel, args, workgroup_size=32)
        assert [(found.buffer, found.element, found.count) for found in report.findings] == expected


def test_a_uniform_array_is_bounded():
    (found,) = findings(shader(16, limit="5"))
    assert (found.kind, found.location.line, found.element) == ("out-of-bounds", 8, 4)


@pytest.mark.parametrize(("turn", "workload"), list(enumerate(WORKLOADS)), ids=lambda _: "")
def test_workloads_are_clean(turn, workload):
    problem, program = workload.problem(SMALL), workload.build(WIDTHS[turn % 3])
    for kernel in (program, gen9.compile(program)):
        args = problem.fresh_args()
        assert sim.check(kernel, args, problem.groups).findings == []
        problem.check(args)


@pytest.mark.parametrize(("turn", "name"), list(enumerate(SHADERS)))
@pytest.mark.slow
def test_shaders_are_clean(turn, name):
    case = CASES[name]()
    program = ir.from_spirv(
        binary(name, "spv1.5", "plain"), width=WIDTHS[turn % 3], specialization=case.specialization
    )
    args = case.buffers | case.uniform_buffers
    assert sim.check(program, args, case.groups, push_constants=case.push_constants).findings == []


def test_random_programs_have_no_race():
    for seed in range(12):
        launch = random_launch(Choices.seeded(seed), statements=25)
        report = sim.check(launch.program, launch.fresh_arguments(), launch.groups)
        assert [found for found in report.findings if found.kind == "data-race"] == [], seed


def test_the_memory_model_scripts_race_only_where_they_ignore_the_flag(monkeypatch, tmp_path):
    """One script reads plain data even if its flag is unset, and then nothing orders that read."""
    need_tools()
    found = []

    def check(*args, engine, **options):
        found.extend(sim.check(*args, **options).findings)

    def races(path):
        found.clear()
        settings = [Setting(8, "interpreter"), Setting(16, "interpreter", compiled=True)]
        assert run_script(path, settings, threads=1).status is Status.passed
        return [race.kind for race in found]

    monkeypatch.setattr(sim, "run", check)
    read, ignoring = "uint data = buf.arr[i1].data;", 0
    for path in find_scripts([oracles.shared("cts", "memory_model")]):
        if read in (text := path.read_text()):
            assert races(path) == ["data-race"] * 2
            path, ignoring = tmp_path / path.name, ignoring + 1
            path.write_text(
                text.replace(read, "uint data = 0u; if (flag != 0u) data = buf.arr[i1].data;")
            )
        assert races(path) == []
    assert ignoring == 1
