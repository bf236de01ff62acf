"""Whole kernels, compiled: they give the right results, in bytes that are legal and repeatable.

Widths and engines rotate over the shaders. GEN9SIM_ALL_VARIANTS=1 runs every combination.
"""

import functools
import gc
import itertools
import os
import subprocess
import sys

import numpy as np
import pytest

import gen9
import ir
import sim
from benchmarks.machine import ROOT
from benchmarks.workloads import SMALL, WORKLOADS, named
from sim.tools.shader_tools import compile_glsl
from tests import oracles
from tests.shaders.cases import CASES
from tests.variants import ALL_VARIANTS

pytestmark = pytest.mark.filterwarnings("error::sim.OutOfBoundsWarning")

EVERYTHING = ALL_VARIANTS
WIDTHS = (8, 16, 32)
ENGINES = ("interpreter", "native")
LOW_POWER = ("broxton", "gemini lake")
NAMES = [workload.name for workload in WORKLOADS]


@pytest.fixture(autouse=True)
def _collect_between_tests_only():
    """Compiling makes many objects and few cycles; to look for them meanwhile costs a fifth."""
    gc.disable()
    yield
    gc.enable()


@functools.cache
def spirv(path):
    oracles.program("glslang")
    return compile_glsl(path)


def shader_path(name):
    return ROOT / "tests" / "shaders" / f"{name}.comp"


@pytest.fixture
def check_legal(tmp_path):
    def check(binary):
        gen9.validate(binary)
        code = tmp_path / "code"
        code.write_bytes(binary.code)
        command = [oracles.program("iga64"), "-p=9", "-d", code]
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        read = [line for line in done.stdout.splitlines() if line.strip() and line[-1] != ":"]
        assert len(read) == binary.instruction_count
        assert "illegal" not in done.stdout

    return check


def check_workload(workload, binary, engines):
    problem = workload.problem(SMALL)
    for engine in engines:
        args = problem.fresh_args()
        sim.run(binary, args, problem.groups, engine=engine)
        problem.check(args)


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("source", ["builder", "glsl"])
@pytest.mark.parametrize("name", NAMES)
def test_workload_gives_numpys_result(name, source, width, check_legal):
    workload = named(name)
    if source == "builder":
        binary = gen9.compile(workload.build(width))
    else:
        binary = gen9.compile(ir.from_spirv(spirv(workload.glsl), width=width))
    assert binary.width == width
    check_workload(workload, binary, ENGINES)
    check_legal(binary)


@pytest.mark.parametrize(
    ("name", "device", "width"),
    list(zip(NAMES, itertools.cycle(LOW_POWER), itertools.cycle(WIDTHS))),
)
def test_workload_on_a_low_power_part(name, device, width, check_legal):
    binary = gen9.compile(named(name).build(width, gen9.device(device)))
    assert binary.device.low_power
    check_workload(named(name), binary, ["interpreter"])
    check_legal(binary)


def shader_variants():
    """The low-power parts have their own rules for 64-bit types, so some shaders go to them."""
    if EVERYTHING:
        return list(itertools.product(sorted(CASES), WIDTHS, ("skylake", "broxton")))
    devices = itertools.cycle(("skylake", "broxton", "skylake", "gemini lake"))
    return list(zip(sorted(CASES), itertools.cycle(WIDTHS), devices, strict=False))


def buffers_after(kernel, name, engine):
    case = CASES[name]()
    args = case.buffers | case.uniform_buffers
    sim.run(kernel, args, case.groups, engine=engine, push_constants=case.push_constants)
    return {
        (key, n): (np.sort(array) if key in case.unordered else array).tobytes()
        for key, bound in case.buffers.items()
        for n, array in enumerate(bound if isinstance(bound, list) else [bound])
    }


@pytest.mark.parametrize(("name", "width", "device"), shader_variants())
def test_shader_gives_the_bits_that_it_gave_before(name, width, device, check_legal):
    program = ir.from_spirv(
        spirv(shader_path(name)),
        width=width,
        device=gen9.device(device),
        specialization=CASES[name]().specialization,
    )
    if (name, device) == ("depth_splat", "broxton"):
        with pytest.raises(ir.UnsupportedError, match=r"64-bit atomic.*does not exist on Broxton"):
            gen9.compile(program)
        return
    binary = gen9.compile(program, pipeline=gen9.PIPELINE.without("contract"))
    expected = buffers_after(program, name, "interpreter")
    for engine in ENGINES if EVERYTHING else ["interpreter"]:
        found = buffers_after(binary, name, engine)
        assert [key for key in expected if found[key] != expected[key]] == [], engine
    check_legal(binary)


COMPILE_FILES = """
import sys, gen9, ir
for path in sys.argv[1:]:
    print(gen9.compile(ir.from_spirv(path, width=16)).to_bytes().hex())
"""


def test_other_processes_give_the_same_bytes(tmp_path):
    sources = [named("reduction").glsl, *map(shader_path, ("hash_table", "scan_subgroup"))]
    paths = [tmp_path / f"{source.stem}.spv" for source in sources]
    for path, source in zip(paths, sources, strict=True):
        path.write_bytes(spirv(source))
    here = [gen9.compile(ir.from_spirv(str(path), width=16)).to_bytes().hex() for path in paths]
    # In another order too, so that nothing depends on what was compiled before.
    for seed, order in (("1", 1), ("2", -1)):
        done = subprocess.run(
            [sys.executable, "-c", COMPILE_FILES, *paths[::order]],
            env={**os.environ, "PYTHONHASHSEED": seed},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        assert done.stdout.split()[::order] == here
