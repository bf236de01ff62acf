from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ir.types import f32, u32
from sim.engines.abi import Control, Fault, Report
from sim.engines.interpreter.packing import pack
from sim.lir.code import Const, Exit, Space, SpaceKind
from tests.sim.engines.interpreter.launch import OUT, Draft, control_for, launch, work

widths = pytest.mark.parametrize("width", [8, 16, 32])


@widths
def test_lanes_leave_a_loop_one_by_one_and_meet_again(width):
    draft = Draft(width, invocations=37)
    total, count = draft.variable(), draft.variable()
    index = draft.value("local_index")
    draft.close(Exit.JUMP, 1)
    draft.do("add", total, total, count, masked=True)
    draft.do("add", count, count, 1, masked=True)
    draft.close(Exit.BRANCH, 1, 2, draft.value("cmp_le", count, index, type=None))
    draft.output(total)
    draft.close()

    out, report = launch(draft.kernel(), groups=4)
    assert list(out) == [i * (i + 1) // 2 for i in range(37)] * 4
    longest = [min(first + width, 37) for first in range(0, 37, width)]
    assert report[Report.INSTRUCTIONS] == 4 * sum(6 + 4 * trips for trips in longest)
    assert report[Report.ACTIVE_LANES] == 4 * sum(6 + 4 * (i + 1) for i in range(37))


@widths
def test_a_thread_keeps_all_of_its_state_across_a_barrier(width):
    draft = Draft(width, invocations=70)
    shared = Space(SpaceKind.SHARED, 0, 280, "shared")
    private = Space(SpaceKind.PRIVATE, 4, 8, "private")
    registers = Space(SpaceKind.REGISTERS, 0, 128, "registers")
    index = draft.value("local_index")
    row = Const(tuple(range(0, 4 * width, 4)), u32, width)
    places = [(shared, draft.value("mul", index, 4)), (private, 4), (registers, row)]
    for space, offsets in places:  # each starts at zero
        old = draft.value("load", offsets, space=space)
        draft.do("store", None, offsets, draft.value("add", old, index), space=space)
    draft.do("barrier", None)
    places[0] = shared, draft.value("sub", 276, places[0][1])
    total = index
    for space, offsets in places:
        total = draft.value("add", total, draft.value("load", offsets, space=space))
    draft.output(total)
    draft.close()

    out, report = launch(draft.kernel(shared_bytes=280, private_bytes=12, register_bytes=128), 2)
    assert list(out) == [3 * i + 69 - i for i in range(70)] * 2
    assert not report[Report.OUT_OF_BOUNDS]


def test_a_barrier_that_one_thread_skips_is_a_fault():
    draft = Draft(invocations=16)
    draft.close(Exit.BRANCH, 1, 2, draft.value("cmp_lt", draft.value("global_id"), 40, type=None))
    draft.do("barrier", None)
    barrier = draft.origin
    draft.close(Exit.JUMP, 2)
    draft.close()
    assert list(launch(draft.kernel(), groups=5)[1][:3]) == [Fault.BARRIER, barrier, 2]


def test_the_step_limit_may_be_reached_but_not_passed():
    draft = Draft(invocations=16)
    draft.output(1)
    draft.close()
    faults = [launch(draft.kernel(), 2, step_limit=n)[1][Report.FAULT] for n in (8, 7)]
    assert faults == [Fault.NONE, Fault.STEP_LIMIT]


def test_another_thread_can_stop_an_endless_loop():
    draft = Draft()
    draft.output(1)
    draft.close(Exit.JUMP, 0)
    out = np.zeros(8, np.uint32)
    control = control_for(out)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work, draft.kernel(), control)
        while not (out[0] or running.done()):
            pass
        control[Control.STEP_LIMIT] = -1
    assert running.result()[Report.FAULT] == Fault.STEP_LIMIT


@pytest.mark.parametrize("type", [u32, f32])
def test_workers_lose_no_atomic_update(type):
    draft = Draft()
    draft.do("atomic_add", None, 0, Const(type.to_bits(1), type, 8), space=OUT)
    draft.close()
    out = np.zeros(1, type.dtype)
    control = control_for(out, groups=200_000)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [draft.kernel()] * 4, [control] * 4))
    assert out[0] == 1_600_000


@pytest.mark.parametrize("enabled", [True, False])
def test_only_enabled_lanes_are_out_of_bounds(enabled):
    draft = Draft()
    enable = Const((1,) * 7 + (int(enabled),), None, 8)
    draft.do("store", None, Const(tuple(range(0, 32, 4)), u32, 8), 9, enable=enable, space=OUT)
    draft.close()
    out = np.zeros(8, np.uint32)
    report = work(draft.kernel(), control_for(out.view(np.uint8)[:31]))
    assert list(out) == [9] * 7 + [0]
    assert report[Report.OUT_OF_BOUNDS] == enabled


def test_an_enable_that_is_variable_1_is_not_the_constant_1():
    draft = Draft()
    draft.variable()
    never = draft.variable(None, lanes=1)
    draft.do("store", None, Const(0, u32, 1), Const(9, u32, 1), enable=never, space=OUT)
    draft.close()
    assert not launch(draft.kernel())[0].any()


def test_temporaries_share_slots():
    def chain(length):
        draft = Draft(32)
        value = draft.value("local_index")
        for _ in range(length):
            value = draft.value("add", value, 1)
        draft.output(value)
        draft.close()
        return draft.kernel()

    assert pack(chain(5000)).frame.nbytes == pack(chain(5)).frame.nbytes
    assert list(launch(chain(5000))[0]) == list(range(5000, 5032))
