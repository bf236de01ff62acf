"""Each workload gives numpy's answer on both engines, and its twins do on the peers."""

import numpy as np
import pytest

import gen9
from benchmarks.contestants import OnEngine, OnPeer, race
from benchmarks.workloads import SMALL, WORKLOADS
from tests import oracles

pytestmark = pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload.name)


@pytest.mark.filterwarnings("error")  # such as an access out of bounds
@pytest.mark.parametrize("width", [8, 16, 32])
def test_engines_give_the_answer_with_the_same_bits(workload, width):
    program, problem = workload.build(width), workload.problem(SMALL)
    native, interpreter = (OnEngine(program, problem, e) for e in ("native", "interpreter"))
    race({"native": native, "interpreter": interpreter}, repeats=1)
    for name in problem.expected:
        assert native.args[name].tobytes() == interpreter.args[name].tobytes()


def test_kernel_fits_the_baseline(workload):
    gen9.validate(workload.build())


@pytest.mark.parametrize(
    "start",
    [oracles.lavapipe, oracles.pocl, oracles.oclgrind],
    ids=["lavapipe", "pocl", "oclgrind"],
)
def test_twin_gives_the_answer(workload, start):
    peer = start()
    race({peer.name: OnPeer(peer, workload, workload.problem(SMALL))}, repeats=1)
    assert "Invalid" not in peer.output  # how Oclgrind reports a bad access


def test_check_notices_one_wrong_element_in_any_buffer(workload):
    problem = workload.problem(SMALL)
    right = {**problem.args, **problem.expected}
    problem.check(right)
    for name in problem.buffers:
        wrong = right[name].copy()
        wrong.flat[-1] += 1 if wrong.dtype.kind in "iu" else 1e-4 * np.abs(wrong).max()
        with pytest.raises(AssertionError, match=f"buffer {name}"):
            problem.check({**right, name: wrong})
