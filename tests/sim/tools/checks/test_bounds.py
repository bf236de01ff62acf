import numpy as np
import pytest

import gen9
import ir
import sim
from tests.gen9.opencl.corpus import ocloc
from tests.sim.kernels import each_width, saxpy
from tests.sim.tools.checks.machine_code import compile_alone

SIZE = 40


def shifted_read(memory, shift, width=16, type=ir.f32):
    k = ir.KernelBuilder("shifted", workgroup_size=SIZE, width=width)
    array = data = k.buffer("data", type)
    out, i = k.buffer("out", type), k.local_id(0)
    behind = data
    if memory != "data":
        array, behind = (getattr(k, memory)(name, type, SIZE) for name in (memory, "behind"))
        with k.range(0, SIZE) as n:
            array[n] = behind[n] = data[n]
        k.barrier()
    out[i] = array[i.cast(ir.i32) + shift] + behind[i]
    return k.finish()


def findings(kernel, type=ir.f32):
    return sim.check(kernel, {n: np.zeros(SIZE, type.dtype) for n in ("data", "out")}).findings


@each_width
@pytest.mark.parametrize("memory", ["data", "shared", "private"])
def test_each_array_is_bounded_apart(memory, width):
    assert findings(shifted_read(memory, 0, width)) == []
    for shift, index, invocation in (2, SIZE, SIZE - 2), (-2, -2, 0):
        (found,) = findings(shifted_read(memory, shift, width))
        assert (found.kind, found.buffer, found.element) == ("out-of-bounds", memory, index)
        assert (found.invocation, found.count) == ((invocation, 0, 0), 2)
        assert found.details == {"access": "read", "index": index, "length": SIZE}
        assert found.location.file == __file__


@pytest.mark.parametrize("type", [ir.u8, ir.f64])
def test_the_index_counts_elements(type):
    (found,) = findings(shifted_read("data", 1, type=type), type)
    assert f"read of data[{SIZE}], but the buffer has length {SIZE}" in str(found)


@each_width
def test_compiled_buffer(width):
    assert findings(compile_alone(shifted_read("data", 0, width))) == []
    (found,) = findings(compile_alone(shifted_read("data", -20, width)))
    assert (found.buffer, found.element, found.count) == ("data", -20, 20)
    assert found.location.file == __file__
    assert "send" in found.instruction


@pytest.mark.parametrize("memory", ["shared", "private"])
def test_a_compiled_guard_loses_the_index(memory):
    assert findings(compile_alone(shifted_read(memory, 0))) == []
    (found,) = findings(compile_alone(shifted_read(memory, 2)))
    assert (found.kind, found.element, found.count) == ("out-of-bounds", None, 2)
    assert f"{memory} array" in found.message


def test_a_write_to_an_empty_buffer():
    k = ir.KernelBuilder("fill", workgroup_size=8)
    k.buffer("out", ir.u32)[k.global_id(0)] = 1
    (found,) = sim.check(k.finish(), {"out": np.zeros(0, np.uint32)}, 2).findings
    assert (found.details["access"], found.details["length"], found.count) == ("write", 0, 16)


def raw(opcode, offset):
    b = ir.Builder("raw", workgroup_size=1, width=8)
    out = b.add_buffer("out", ir.u32)
    results = () if opcode == "store" else ir.Null(ir.u32)
    entry = b.add_block("entry")
    b.emit(entry, opcode, results, out, ir.Imm.of(offset), ir.Imm.of(1))
    b.set_terminator(entry, ir.EndThread())
    return b.finish()


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("opcode", ["store", "atomic_add"])
def test_misaligned(opcode, compiled):
    def run(offset):
        kernel = compile_alone(raw(opcode, offset)) if compiled else raw(opcode, offset)
        report = sim.check(kernel, {"out": np.zeros(4, np.uint32)})
        return [(found.kind, found.details["offset"]) for found in report.findings]

    assert run(4) == []
    is_byte_scattered = compiled and opcode == "store"
    assert run(6) == ([] if is_byte_scattered else [("undefined", 6)])


def test_buffers_are_written_back_and_wrong_arguments_raise():
    x, y = np.arange(64, dtype=np.float32), np.ones(128, np.float32)
    assert sim.check(saxpy(), {"x": x, "y": y[::2], "a": 2}).findings == []
    np.testing.assert_array_equal(y[::2], 2 * x + 1)
    assert sim.check(saxpy(), {"x": x, "y": y, "a": 2}, 0).findings == []
    with pytest.raises(sim.ArgumentError, match="'y'"):
        sim.check(saxpy(), {"x": x, "a": 2})


def test_the_halves_of_a_simd32_access_fold():
    source = """__attribute__((intel_reqd_sub_group_size(32)))
    kernel void two(global uint *out) {
        uint i = get_global_id(0);
        out[i + 100] = 1;
        out[i + 200] = 2;
    }"""
    binary = gen9.load_ocloc(ocloc(source))
    found = sim.check(binary, {"out": np.zeros(8, np.uint32)}, workgroup_size=32).findings
    assert [(finding.element, finding.count) for finding in found] == [(100, 32), (200, 32)]
