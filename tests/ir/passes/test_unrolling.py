"""Unrolled loops give what they gave, with the same lanes together in each turn."""

import random

import numpy as np
import pytest

import gen9
import ir
from ir.analysis.loops import LoopNest, Turns, turns_until
from ir.folding import compare
from tests.ir.passes.optimising import run

LANES = 16


def new_kernel():
    k = ir.KernelBuilder("k", workgroup_size=LANES, width=8)
    return k, k.buffer("out", ir.u32), k.local_id(0)


def through(program, name):
    """The program as a pass of the pipeline leaves it."""
    for step in gen9.PIPELINE:
        program = step(program)
        if step.name == name:
            gen9.validate(program, gen9.HARDWARE)
            return program
    raise AssertionError(name)


def results(program, **uniforms):
    return run(program, {"out": np.arange(LANES, dtype=np.uint32), **uniforms})["out"]


def random_loop(rng, k, lane, total, outer, depth):
    """A loop that adds to `total`, with a random counter, hint and ways out."""
    start = rng.choice([0, 1, 3, lane, lane & 1, *outer])
    stop = rng.choice([2, 4, 5, 7, lane & 3, *outer] if depth else [4, 9, 37, 40, lane, *outer])
    unroll = rng.choice([None, None, None, True, False, 2, 3])
    if (kind := rng.randrange(4)) == 0:
        i = k.var(rng.choice([4, 16, 23]), ir.u32)
        loop = k.while_(lambda: i > 1, unroll=unroll)
    elif kind == 1:
        i = k.var(start, ir.u32)
        loop = k.while_(lambda: i <= stop, unroll=unroll)
    else:
        loop = k.range(start, stop, rng.choice([1, 1, 2, 16]), type=ir.u32, unroll=unroll)
    with loop as counter:
        if kind < 2:
            counter = i + 0
            i.set(i >> 1 if kind == 0 else i + rng.choice([1, 3]))
        for _ in range(rng.randint(1, 3)):
            total.set(total * 3 + counter)
            action = rng.randrange(7)
            if action < 3:
                test = rng.choice([total % 7 == 0, counter == 3, counter == lane])
                with k.if_(test):
                    if rng.random() < 0.3:
                        total.set(total + k.ballot(lane < LANES))
                    rng.choice([k.break_, k.break_, k.continue_, k.return_, lambda: None])()
            elif action == 3:
                total.set(total + k.ballot(lane < LANES))
            elif action == 4 and depth < 2:
                random_loop(rng, k, lane, total, [*outer, counter & 7], depth + 1)
    if kind < 2:
        total.set(total + i)


def check_random_loops(seed):
    rng = random.Random(seed)
    k, out, lane = new_kernel()
    total, n = k.var(out[lane], ir.u32), k.uniform("n", ir.u32)
    for _ in range(rng.randint(1, 2)):
        random_loop(rng, k, lane, total, [n], 0)
    out[lane] = total
    program, count = k.finish(), np.uint32(rng.randrange(14))
    unrolled = through(program, "unroll-in-part")
    np.testing.assert_array_equal(results(unrolled, n=count), results(program, n=count))
    return program, count


@pytest.mark.parametrize("seed", range(30))
def test_random_loops_keep_their_results(seed):
    check_random_loops(seed)
