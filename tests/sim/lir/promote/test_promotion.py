"""Compiled kernels come out of the register file, and still do what their bytes say."""

import warnings

import attrs
import numpy as np
import pytest

import gen9
import ir
import sim
from benchmarks.workloads import WORKLOADS
from sim.lir.code import SpaceKind
from sim.lir.promote import promote_registers
from sim.runtime.binaries import binary_facts
from sim.runtime.prepared import prepare
from sim.tools.shader_tools import compile_glsl
from tests import oracles
from tests.gen9.lift.snippets import assembled
from tests.sim.lir.promote import fuzz


def promoted_kernel(binary):
    program = binary_facts(binary).program(binary.workgroup_size, (), 1, None, False, ())
    return promote_registers(program, prepare(program).kernel)


def compiled(body, type="uint", width=None, size=64, declarations=""):
    oracles.program("glslang")
    source = f"""#version 450
        #extension GL_EXT_shader_explicit_arithmetic_types : enable
        #extension GL_KHR_shader_subgroup_arithmetic : enable
        layout(local_size_x = {size}) in;
        layout(binding = 0) buffer A {{ {type} a[]; }};
        layout(binding = 1) buffer B {{ {type} b[]; }};
        {declarations}
        void main() {{ uint i = gl_GlobalInvocationID.x; {body} }}"""
    return gen9.compile(ir.from_spirv(compile_glsl(source), width=width))


def native(binary, a, size=None):
    b = np.zeros(size or len(a), a.dtype)
    sim.run(binary, {0: a, 1: b}, len(a) // binary.workgroup_size[0], engine="native")
    return b


@pytest.mark.parametrize("width", [8, 16, 32])
@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload.name)
def test_a_workload_leaves_the_file_and_may_coarsen(workload, width):
    binary = gen9.compile(ir.with_width(workload.build(), width))
    kernel = promoted_kernel(binary)
    assert (kernel.register_bytes, kernel.width_matters, binary.lockstep) == (0, False, False)


@pytest.mark.parametrize("width", [8, 16, 32])
def test_reading_a_flag_before_the_end_does_not_keep_it_in_the_file(width):
    body = "uint v = a[i]; bool large = v > 5u; if (v == 77u) b[i] = (large ? i : 9u) / i;"
    binary = compiled(body, width=width)
    assert gen9.decode(binary.code)[-2].sources[0].arf.name == "f"
    kernel = promoted_kernel(binary)
    assert (kernel.register_bytes, kernel.width_matters) == (0, False)


@pytest.mark.parametrize(("type", "dtype"), [("uint", np.uint32), ("uint64_t", np.uint64)])
def test_an_array_in_scratch_is_private_again(type, dtype):
    binary = compiled(
        f"{type} w[200]; for (uint j = 0; j < uint(a[0]); j++) w[j] = a[i] << j; b[i] = w[i % 6];",
        type,
    )
    kernel = promoted_kernel(binary)
    accesses = [op for op in kernel.ops() if op.space and op.space.kind is SpaceKind.PRIVATE]
    # The store stands in four copies of the body and in the loop for the last turns.
    assert [(op.result or op.args[1]).type.size for op in accesses] == [dtype().itemsize] * 6
    assert not kernel.width_matters
    a = np.arange(64, dtype=dtype) * dtype(np.iinfo(dtype).max // 100) + dtype(6)
    np.testing.assert_array_equal(native(binary, a), a << np.arange(64, dtype=dtype) % 6)


def test_a_branch_on_a_row_parts_the_lanes_of_a_coarsened_thread():
    k = ir.KernelBuilder("rows", workgroup_size=(8, 4), width=8)
    counts, x, y = k.buffer("counts", ir.u32), k.local_id(0), k.local_id(1)
    with k.range(0, y + 1, unroll=False):
        counts[y * 8 + x] += 1
    binary = gen9.compile(k.finish())
    kernel = promoted_kernel(binary)
    assert (kernel.register_bytes, kernel.width_matters) == (0, False)
    found = np.zeros(32, np.uint32)
    sim.run(binary, {"counts": found}, engine="native")
    np.testing.assert_array_equal(found, np.arange(32) // 8 + 1)


@pytest.mark.parametrize("shared", [False, True])
def test_a_read_of_many_scalars_may_coarsen(shared):
    array, fill = ("s", "s[i] = a[i]; barrier();") if shared else ("a", "")
    terms = " + ".join(f"{array}[{n}] * (i >> {n})" for n in range(8))
    binary = compiled(f"{fill} b[i] = {terms};", declarations="shared uint s[64];")
    kernel = promoted_kernel(binary)
    assert (kernel.register_bytes, kernel.width_matters) == (0, False)
    a, i = np.arange(64, dtype=np.uint32) ** 3 + 1, np.arange(64)
    np.testing.assert_array_equal(native(binary, a), sum(a[n] * (i >> n) for n in range(8)))


def test_a_guarded_qword_is_one_access_with_the_same_bounds():
    binary = compiled("b[i] = a[i] + 1.0;", "double")
    ops = [(op.opcode.name, op.space) for op in promoted_kernel(binary).ops() if op.space]
    assert [name for name, _ in ops] == ["load", "store"]
    a = np.arange(64.0)
    with pytest.warns(sim.OutOfBoundsWarning):
        np.testing.assert_array_equal(native(binary, a, 50), a[:50] + 1)


@pytest.mark.parametrize("divisor", [3, 7, 48, 641, 0x7FFFFFFF])
def test_a_division_by_a_constant_is_exact(divisor):
    binary = compiled(f"b[i] = a[i] / {divisor}u ^ a[i] % {divisor}u << 20;")
    last = 0xFFFFFFFF // divisor * divisor
    a = (np.add.outer([0, divisor, last, 1 << 32], np.arange(-8, 8)).ravel()).astype(np.uint32)
    np.testing.assert_array_equal(native(binary, a), a // divisor ^ a % divisor << 20)


def test_subgroup_operations_keep_their_threads():
    binary = compiled("if (a[i] % 3 != 0) b[i] = subgroupInclusiveAdd(a[i]);")
    assert promoted_kernel(binary).width_matters
    a = np.arange(64, dtype=np.uint32)
    sums = (a * (a % 3 != 0)).reshape(-1, 8).cumsum(axis=1).ravel()
    np.testing.assert_array_equal(native(binary, a), sums * (a % 3 != 0))


def test_a_binary_that_may_count_on_lockstep_keeps_its_threads():
    # Each thread reads what the one before it wrote, which coarsening would run too late.
    binary = compiled("b[i + 8] = b[i] + a[i];")
    a = np.ones(64, np.uint32)
    assert native(binary, a, 72)[-1] < 8
    marked = attrs.evolve(binary, lockstep=True)
    np.testing.assert_array_equal(native(marked, a, 72), np.arange(72) // 8)


@pytest.mark.parametrize("size", [16, 24, 40])
def test_a_predicated_store_stays_within_a_regrouped_workgroup(size):
    code = """mov (8) r4.0<1>:ud r1.0<8;8,1>:uw
              shl (8) r5.0<1>:ud r4.0<8;8,1>:ud 2:uw
              cmp (8) (gt)f0.0 null<1>:ud r4.0<8;8,1>:ud 2:uw
              (f0.0) sends (8) null r5 r4 0x4C 0x02026E00
              (W) mov (8) r127.0<1>:ud r0.0<8;8,1>:ud
              (W) send (8) null r127 0x27 0x02000010 {EOT}"""
    binary = gen9.Binary(
        assembled(code),
        workgroup_size=size,
        arguments=[gen9.BufferArgument("out", ir.u32, surface=0)],
        payload=[gen9.PayloadField("local_id", offset=32)],
        lockstep=False,
    )
    assert not promoted_kernel(binary).width_matters
    out, ids = np.zeros(64, np.uint32), np.arange(64)
    sim.run(binary, {"out": out}, engine="native")
    np.testing.assert_array_equal(out, ids * ((ids > 2) & (ids < size)))


@pytest.mark.parametrize("culprit", [3, 19])
@pytest.mark.parametrize("body", ["b[i] = a[a[i]];", "b[a[i]] = i;"])
def test_a_warning_names_the_half_that_went_out_of_bounds(body, culprit):
    binary, a = compiled(body, width=32, size=32), np.arange(32, dtype=np.uint32)
    a[culprit] = 99
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for engine in ("interpreter", "native"):
            sim.run(binary, {0: a, 1: np.zeros_like(a)}, engine=engine)
    expected, found = (str(warning.message) for warning in caught)
    assert found == expected
    assert f"(16|M{culprit // 16 * 16})" in found


def test_both_engines_warn_alike_of_a_block_that_strays():
    binary = compiled("b[i] = a[62] + a[63] + a[64] + a[65];")
    assert "block read" in binary.disassemble()
    a, b = np.ones(64, np.uint32), np.zeros(64, np.uint32)
    with pytest.warns(sim.OutOfBoundsWarning) as expected:
        sim.run(binary, {0: a, 1: b}, engine="interpreter")
    with pytest.warns(sim.OutOfBoundsWarning) as found:
        assert (native(binary, a) == 2).all()
    assert str(found[0].message) == str(expected[0].message)


@pytest.mark.parametrize("seed", [0, 1, 3, 5, 7, 8])
def test_random_programs(seed):
    fuzz.check_compiled(seed)


@pytest.mark.parametrize("seed", [9, 10, 11])
def test_spoilt_binaries_keep_their_wrong_answers(seed):
    assert fuzz.check_spoilt(seed, copies=3)
