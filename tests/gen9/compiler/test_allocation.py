"""Scalars, copies, flags and registers."""

import numpy as np
import pytest

import gen9
import ir
import sim
from gen9.machine.messages import message_of
from ir.passes.out_of_ssa import lower_parallel_copies
from tests.gen9.compiler.expansion import kernel, opcodes_of, run

WIDTHS = (8, 16, 32)
LANES = np.arange(32, dtype=np.uint32)


def result(k, **arguments):
    binary, out = gen9.compile(k.finish()), np.zeros(32, np.uint32)
    sim.run(binary, {"out": out, **arguments})
    return binary, out


def start(width):
    k = ir.KernelBuilder("k", workgroup_size=32, width=width)
    return k, k.buffer("out", ir.u32), k.global_id(0)


def test_a_uniform_loop_runs_on_scalars():
    k, out, i = start(16)
    total = k.var(0)
    with k.range(k.uniform("n", ir.u32)) as j:
        total.set(total * 5 + j)
    out[i] = total + i
    binary, found = result(k, n=4)
    assert (found == 38 + LANES).all()
    code = gen9.decode(binary.code)
    assert {i.opcode for i in code if i.jip is not None} == {"jmpi"}
    assert {(i.exec_size, i.no_mask) for i in code if i.opcode == "mul"} == {(1, True)}


@pytest.mark.parametrize("width", WIDTHS)
def test_a_counter_that_lanes_leave_at_different_turns_is_no_scalar(width):
    k, out, i = start(width)
    count = k.var(0)
    with k.while_(lambda: count * count < i):
        count.set(count + 1)
    out[i] = count
    assert (result(k)[1] == np.ceil(np.sqrt(LANES))).all()


@pytest.mark.parametrize("width", WIDTHS)
def test_values_that_rotate_in_a_divergent_loop(width):
    k, out, i = start(width)
    a, b, c = (k.var(i + n) for n in (1, 2, 3))
    with k.range(i):
        for variable, value in zip((a, b, c), (b.get(), c.get(), a.get()), strict=True):
            variable.set(value)
    out[i] = a * 10000 + b * 100 + c
    a, b, c = (LANES + 1 + (LANES + n) % 3 for n in range(3))
    assert (result(k)[1] == a * 10000 + b * 100 + c).all()


def test_a_cycle_of_copies_takes_one_more_move():
    program = kernel(
        """buffer @out: u32 binding=0
        entry:
        %a = add %i, 1:u32
        %b = add %i, 2:u32
        %c = add %i, 3:u32
        %a, %b, %c, %d:u32 = parallel_copy %b, %c, %a, %a
        store @out, 0, %a
        store @out, 4, %b
        store @out, 8, %c
        store @out, 12, %d""",
        size=1,
    )
    lowered = lower_parallel_copies(program)
    assert opcodes_of(lowered).count("mov") == 5
    assert run(lowered, {"out": np.zeros(4, np.uint32)})["out"].tolist() == [2, 3, 1, 1]


@pytest.mark.parametrize("width", WIDTHS)
def test_more_flags_than_there_are_halves(width):
    k, out, i = start(width)
    flags, total = [i % (n + 2) == 0 for n in range(7)], k.var(0)
    with k.range(i):
        for n, flag in enumerate(flags):
            with k.if_(flag):
                total += n
                out[i] = total
    expected = LANES * sum(n * (LANES % (n + 2) == 0) for n in range(7))
    assert (result(k)[1] == expected).all()


@pytest.mark.parametrize(("width", "private"), [(8, 0), (16, 0), (32, 0), (16, 5000)])
def test_spilled_values_are_updated_under_divergence(width, private):
    """With the private array, the spills lie past the reach of a scratch message's offset."""
    k, out, i = start(width)
    if private:
        array = k.private("array", ir.u32, private)
        array[private - 1 - i] = i
        i = array[private - 1 - i]
    count = 1120 // width
    values = [k.var(i * (n + 3)) for n in range(count)]
    with k.range(i % 4):
        for n, value in enumerate(values):
            value.set(value + values[n - 1])
    out[i] = sum(value ^ n for n, value in enumerate(values))
    expected = [LANES * (n + 3) for n in range(count)]
    for turn in range(3):
        for n in range(count):
            expected[n] = expected[n] + np.where(turn < LANES % 4, expected[n - 1], 0)
    binary, found = result(k)
    assert (found == sum(value ^ n for n, value in enumerate(expected))).all()
    assert 14 <= binary.spills <= 60  # 140 registers are live, and 126 can hold them
    assert binary.scratch_bytes >= 32 * binary.spills + 4 * private * width


@pytest.mark.parametrize("width", WIDTHS)
def test_what_just_fits_does_not_spill(width):
    k, out, i = start(width)
    values = [k.var(i * (n + 3)) for n in range(832 // width)]
    with k.range(i % 4):
        for n, value in enumerate(values):
            value.set(value + values[n - 1])
    out[i] = sum(values)
    binary = gen9.compile(k.finish())
    assert (binary.spills, binary.scratch_bytes) == (0, 0)
    assert binary.grf_count > 104


def test_loaded_scalars_share_registers():
    k, out, i = start(8)
    table = k.buffer("table", ir.u32)
    weights, total = [table[n] for n in range(150)], k.var(i)
    with k.range(i % 4):
        for weight in weights:
            total.set(total * 3 ^ weight)
    out[i] = total
    binary = gen9.compile(k.finish())
    assert binary.spills == 0


def test_a_loop_takes_one_branch_a_turn():
    k, out, i = start(16)
    step, total = k.var(64), k.var(i)
    with k.while_(lambda: step > 0):
        total.set(total * 3 + step)
        step >>= 1
    out[i] = total
    binary, found = result(k)
    assert (found == LANES * 3**7 + sum(6**n for n in range(7))).all()
    assert [i.opcode for i in gen9.decode(binary.code) if i.jip is not None] == ["jmpi"]


@pytest.mark.parametrize("type", [ir.u32, ir.u64])
@pytest.mark.parametrize("width", WIDTHS)
def test_a_spill_or_fill_has_a_channel_for_each_dword_of_two_registers(width, type):
    k = ir.KernelBuilder("k", workgroup_size=32, width=width)
    x, i, count = k.buffer("x", type), k.global_id(0), 4400 // (width * type.size)
    values = [x[i + 32 * n] for n in range(count)]
    k.barrier()
    for n, value in enumerate(reversed(values)):
        x[i + 32 * n] = value
    binary = gen9.compile(k.finish())
    sent = [(i, message_of(i)) for i in gen9.decode(binary.code)]
    forms = {(m.size, i.exec_size, i.no_mask) for i, m in sent if m and m.is_block}
    assert forms
    assert forms <= {(32, 8, True), (64, 16, True), (128, 16, True)}
    data = np.arange(32 * count, dtype=type.dtype).reshape(count, 32) << type.bits - 16
    sim.run(binary, {"x": (found := data.copy())})
    np.testing.assert_array_equal(found, data[::-1])


def test_scratch_that_overflows_is_explained():
    k, out, i = start(32)
    array = k.private("array", ir.u32, 16384)
    values = [k.var(array[i + n]) for n in range(40)]
    with k.range(i % 4):
        for n, value in enumerate(values):
            value.set(value + values[n - 1])
    out[i] = sum(values)
    with pytest.raises(ir.UnsupportedError, match="private arrays and spills"):
        gen9.compile(k.finish())
