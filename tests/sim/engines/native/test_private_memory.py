"""Private arrays give the same results whether or not they are interleaved."""

import numpy as np
import pytest

import ir
import sim
from sim.engines.native.private_memory import can_interleave
from sim.lir.lower import lower
from tests.sim.kernels import each_width


@each_width
@pytest.mark.parametrize("type", [ir.u8, ir.f16, ir.u32, ir.f64])
def test_uniform_varying_and_stray_indices(width, type):
    k = ir.KernelBuilder("k", workgroup_size=44, width=width)
    data, at, i = k.buffer("data", type), k.buffer("at", ir.u32), k.local_id(0)
    before, table = k.private("before", ir.u8, 3), k.private("table", type, 5)
    after, far = k.private("after", type, 1), k.uniform("far", ir.u32)
    before[2] = 9
    with k.range(6) as j, k.if_((i + j) % 3 != 0):
        table[j] = data[i * 5 + j % 5]
    k.barrier()
    table[at[i]] += 1
    table[far] = 77
    with k.range(5) as j:
        data[i * 5 + j] = table[j] + table[far] + after[0] + before[2].cast(type)
    program = k.finish()
    assert can_interleave(lower(program))

    values = np.arange(220).reshape(44, 5).astype(type.dtype)
    wraps = 2**27 // type.size  # its byte offset, times 32 lanes, is 2**32
    picks = np.resize(np.array([0, 1, 2, 3, 4, 5, wraps, 4 * wraps], np.uint32), 44)
    lane, index = np.indices(values.shape)
    expected = values * ((lane + index) % 3 != 0) + (index == picks[:, None]) + 9
    with pytest.warns(sim.OutOfBoundsWarning):
        sim.run(program, {"data": values, "at": picks, "far": 4 * wraps}, engine="native")
    np.testing.assert_array_equal(values, expected)


@pytest.mark.parametrize(
    ("offset", "type", "interleaves", "expected"),
    [(4, ir.u32, True, 0x55667788), (2, ir.u32, False, 0x77881122), (2, ir.u16, False, 0x1122)],
)
def test_only_whole_elements_are_interleaved(offset, type, interleaves, expected):
    b = ir.Builder(workgroup_size=8)
    out, table = b.add_buffer("out", type), b.add_private_array("table", ir.u32, 2)
    entry, at, value = b.add_block("entry"), b.add_register(ir.u32), b.add_register(type)
    b.emit(entry, "store", (), table, ir.Imm.of(0), ir.Imm.of(0x11223344))
    b.emit(entry, "store", (), table, ir.Imm.of(4), ir.Imm.of(0x55667788))
    b.emit(entry, "mov", at, ir.Imm.of(offset // 2))
    b.emit(entry, "shl", doubled := b.add_register(ir.u32), at, ir.Imm.of(1))
    b.emit(entry, "load", value, table, doubled)
    b.emit(entry, "store", (), out, ir.Imm.of(0), value)
    b.set_terminator(entry, ir.EndThread())
    program, result = b.finish(), np.zeros(1, type.dtype)
    sim.run(program, {"out": result}, engine="native")
    assert (can_interleave(lower(program)), result[0]) == (interleaves, expected)
