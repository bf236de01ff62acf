"""The kernels that are written once mean the same to lavapipe, to PoCL and to our binaries."""

import numpy as np
import pytest

import gen9
from benchmarks.contestants import OnEngine, OnPeer, race
from benchmarks.kernels import KERNELS
from tests import oracles

SCALE = 1 / 2000
BY_NAME = {kernel.name: kernel for kernel in KERNELS}


def answered_by_lavapipe(kernel):
    problem = kernel.problem(SCALE)
    loaded = OnPeer(oracles.lavapipe(), kernel, problem)
    loaded.peer.dispatch()
    loaded.peer.read()
    return problem.answered_by(loaded.args)


@pytest.mark.slow
@pytest.mark.parametrize("name", BY_NAME)
def test_our_binary_gives_lavapipes_answer(name):
    problem = answered_by_lavapipe(BY_NAME[name])
    ours = OnEngine(gen9.compile(BY_NAME[name].from_spirv(16)), problem, "interpreter")
    ours.run()
    ours.check()


def test_a_twin_gives_the_answer_of_its_shader():
    kernel = BY_NAME["softmax"]
    problem = answered_by_lavapipe(kernel)
    powers = np.exp(problem.args["x"])
    np.testing.assert_allclose(problem.expected["y"], powers / powers.sum(1, keepdims=True), 1e-5)
    race({"PoCL": OnPeer(oracles.pocl(), kernel, problem)}, repeats=1)


def test_a_run_that_writes_nothing_or_misses_an_element_is_no_answer():
    problem = BY_NAME["softmax"].problem(SCALE)
    args = problem.fresh_args()
    with pytest.raises(AssertionError, match="wrote nothing"):
        problem.answered_by(args)
    args["y"][0, 0] = 1
    with pytest.raises(AssertionError, match="left NaN in buffer y"):
        problem.answered_by(args)
