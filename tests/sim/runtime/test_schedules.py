"""`schedule=`: seeded interleavings of threads and workgroups."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gen9
import ir
import sim
from tests.sim import kernels

each_form = pytest.mark.parametrize("built", [lambda p: p, gen9.compile], ids=["ir", "binary"])


@each_form
@pytest.mark.parametrize("planted", [0, 1000])
def test_the_waiting_arm_of_a_scan_runs(built, planted):
    kernel = built(kernels.look_back(planted))

    def is_right(seed):
        args = kernels.look_back_args(100)
        sim.run(kernel, args, 100, schedule=seed)
        return np.array_equal(args["y"], kernels.look_back_reference(args["x"]))

    assert is_right(None)
    assert [is_right(seed) for seed in range(5)] == [not planted] * 5


def threads_in_order(seed, **options):
    args = kernels.tickets_args(3, rounds=2)
    sim.run(kernels.tickets(rounds=2), args, 3, schedule=seed, **options)
    return (args["order"][::8] // 8).tolist()


def test_a_seed_gives_one_run_everywhere():
    assert threads_in_order(None) == [0, 1, 0, 1, 2, 3, 2, 3, 4, 5, 4, 5]
    # Recorded, so that a host or a change that gives another run is noticed.
    recorded = [5, 4, 4, 5, 2, 3, 0, 1, 0, 3, 1, 2]
    assert threads_in_order(7) == threads_in_order(np.int64(7), threads=4) == recorded
    assert len({tuple(threads_in_order(seed)) for seed in (0, 1, 2, 3, 2**64 - 1)}) == 5


def grid_barrier(size, shared_words):
    k = ir.KernelBuilder("grid_barrier", workgroup_size=size, width=8)
    count = k.buffer("count", ir.u32)
    if shared_words:
        k.shared("tile", ir.u32, shared_words)[0] = 1
    with k.if_(k.local_id(0) == 0):
        count.atomic_add(0, 1)
        with k.while_(lambda: count.atomic_load(0) < k.num_workgroups(0)):
            pass
    return k.finish()


# The default part has three subslices, each with 56 threads and 64 KiB of shared memory.
@pytest.mark.parametrize(
    ("size", "shared_words", "resident"), [(8, 0, 168), (128, 0, 9), (8, 8192, 6)]
)
def test_as_many_workgroups_are_resident_as_the_part_holds(size, shared_words, resident):
    kernel, count = grid_barrier(size, shared_words), np.zeros(1, np.uint32)
    sim.run(kernel, {"count": count}, resident, schedule=1, max_steps=20_000)
    count[0] = 0
    with pytest.raises(sim.StepLimitError):
        sim.run(kernel, {"count": count}, resident + 1, schedule=1, max_steps=20_000)
    assert count[0] == resident


def test_workgroups_start_in_order(capsys):
    k = ir.KernelBuilder("starts", workgroup_size=1)
    k.print("{}", k.workgroup_id(0))
    k.buffer("count", ir.u32).atomic_add(0, 1)
    sim.run(k.finish(), {"count": np.zeros(1, np.uint32)}, 200, schedule=3)
    assert capsys.readouterr().out.split() == [str(n) for n in range(200)]


@each_form
def test_a_spin_on_a_plain_load_ends(built):
    k = ir.KernelBuilder("handover", workgroup_size=16, width=8)
    flag = k.buffer("flag", ir.u32)
    with k.if_(k.local_id(0) < 8), k.while_(lambda: flag[0] == 0):
        flag[1] = 1
    with k.if_(k.local_id(0) == 8):
        with k.while_(lambda: flag[1] == 0):
            flag[2] = 1
        flag[0] = 1
    kernel = built(k.finish())
    for seed in range(4):
        words = np.zeros(3, np.uint32)
        sim.run(kernel, {"flag": words}, schedule=seed, max_steps=100_000)
        assert words[0] == words[1] == 1


@settings(max_examples=25)
@given(sim.testing.cases(), st.integers(0, 2**64 - 1))
def test_a_kernel_that_cannot_see_the_order_gives_the_same_bits(case, seed):
    results = []
    for schedule in (None, seed):
        args = {name: np.copy(value) for name, value in case.args.items()}
        sim.run(case.program, args, case.groups, engine="interpreter", schedule=schedule)
        results.append([array.tobytes() for array in args.values()])
    assert results[0] == results[1]


def test_a_barrier_that_is_never_met_is_blamed_on_its_workgroup():
    k = ir.KernelBuilder("early", workgroup_size=16, width=8)
    with k.if_((k.workgroup_id(0) != 5) | (k.local_id(0) < 8)):
        k.barrier()
    with pytest.raises(sim.ExecutionError, match=r"workgroup \(5, 0, 0\).* can never meet"):
        sim.run(k.finish(), groups=9, schedule=2)


@pytest.mark.parametrize("seed", [-1, 2**64, 1.0, "1", True])
def test_what_is_no_seed_is_refused(seed):
    with pytest.raises(sim.ArgumentError, match="give a seed"):
        threads_in_order(seed)


def test_the_native_engine_is_refused():
    with pytest.raises(sim.ArgumentError, match="only the interpreter"):
        threads_in_order(1, engine="native")
