"""What the timing model is told; chosen workgroups, progress and threads; Intel's code."""

import functools
import shutil

import numpy as np
import pytest

import gen9
import ir
import sim
from sim.engines.abi import Report
from sim.runtime.launch import Launch
from sim.runtime.running import run_interpreter
from sim.tools.profiling import measure
from tests.gen9.binary.ocloc.samples import compiled


@functools.cache
def looping():
    """Each invocation goes round as often as `trips` says, then writes its workgroup's id."""
    k = ir.KernelBuilder("looping", workgroup_size=16)
    trips, out, bins = (k.buffer(name, ir.u32) for name in ("trips", "out", "bins"))
    i = k.global_id(0) + k.workgroup_id(1) * k.num_workgroups(0) * 16
    with k.range(0, trips[i]) as n:
        bins.atomic_add(n * i % 64, 1)
    k.barrier()
    out[i] = 1 + k.workgroup_id(0) + 100 * k.workgroup_id(1)
    return gen9.compile(k.finish())


def launch(trips, groups, threads=None):
    args = {"trips": np.uint32(trips), "out": np.zeros(len(trips), np.uint32)}
    args["bins"] = np.zeros(64, np.uint32)
    return Launch(looping(), args, groups, threads, None, None, None), args


def test_every_thread_count_gives_the_same_counts():
    trips = np.random.default_rng(1).integers(0, 9, 16 * 300)
    one, many = (measure(launch(trips, 300, threads)[0]) for threads in (1, 5))
    assert one == many
    # The scheduler keeps a count of its own, for the step limit.
    report = run_interpreter(launch(trips, 300)[0])
    assert one.profile.instructions == report[Report.INSTRUCTIONS]
    assert (
        sum(e.active_lanes for e in one.activity.instructions.values())
        == report[Report.ACTIVE_LANES]
    )
    assert {at: e.issued for at, e in one.activity.instructions.items()} == {
        at: counters.instructions for at, counters in one.by_offset.items()
    }


def test_traffic_counts_each_line_once():
    activity = measure(launch([3] * 64, 4)[0]).activity
    assert (activity.workgroups, activity.workgroup_size) == (4, (16, 1, 1))
    assert activity.bytes_read == activity.bytes_written == 64 * 4 + 64 * 4  # `bins` is both
    assert activity.longest_thread == 1


def test_the_longest_thread():
    short, long = (measure(launch([n] * 16, 1)[0]).profile.instructions / 2 for n in (1, 50))
    activity = measure(launch([1] * 24 + [50] * 8 + [1] * 32, 4, threads=1)[0]).activity
    assert activity.longest_thread == pytest.approx(long / ((7 * short + long) / 8))


@pytest.mark.parametrize("threads", [1, 3])
def test_chosen_workgroups_keep_their_ids(threads):
    (run, args), done = launch([1] * 16 * 200, (10, 20), threads), []
    chosen = [range(150, 200), range(3, 5), range(10, 40, 10), range(0)]
    measured = measure(run, chosen, done.append)
    numbers = [n for numbers in chosen for n in numbers]
    expected = [1 + n % 10 + 100 * (n // 10) if n in numbers else 0 for n in range(200)]
    assert args["out"][::16].tolist() == expected
    assert args["bins"].sum() == 16 * len(numbers)
    assert measured.activity.workgroups == done[-1] == len(numbers)
    assert done == sorted(done)
    assert measured.profile.barriers == 2 * len(numbers)


def test_no_workgroups_count_nothing():
    assert measure(launch([1] * 16, 1)[0], []).profile == sim.Profile()
    assert measure(launch([1] * 16, 0)[0]).profile == sim.Profile()


@pytest.mark.parametrize(
    ("chosen", "reason"), [([range(5)], "not all in a grid of 4"), ([range(2)] * 2, "twice")]
)
def test_a_wrong_choice_is_refused(chosen, reason):
    with pytest.raises(sim.ArgumentError, match=reason):
        measure(launch([1] * 64, 4)[0], chosen)


@pytest.mark.skipif(not shutil.which("ocloc"), reason="needs ocloc")
def test_intels_code():
    source = """
    __attribute__((intel_reqd_sub_group_size(16)))
    kernel void k(global const uint4 *a, global uint *out, local uint *tile) {
        uint i = get_global_id(0), j = get_local_id(0);
        uint4 v = a[i];
        tile[j * 16] = v.x * v.y + v.z * v.w;
        barrier(CLK_LOCAL_MEM_FENCE);
        out[i * 16] = tile[0];
    }"""
    args = {0: np.ones(4 * 64, np.uint32), 1: np.zeros(16 * 64, np.uint32), 2: 32 * 64}
    profile = sim.profile(gen9.load_ocloc(compiled(source)), args, 2, workgroup_size=32)
    threads = 4
    assert profile.barriers == threads
    assert profile.global_messages == 2 * threads
    assert profile.cache_lines == (4 + 16) * threads
    assert profile.bank_conflicts == 15 * threads
    assert list(profile.by_line) == [ir.Location("k")]
    assert list(profile.by_block) == ["L0"]
