"""The quick part of the fuzz run."""

import numpy as np
import pytest

import gen9
import ir
from tests.gen9.compiler import fuzz
from tests.gen9.compiler.expansion import run
from tests.gen9.compiler.odd_programs import odd_launch

OPTIMISATIONS = [
    "rotate-loops",
    "fold-constants",
    "propagate-copies",
    "simplify-control-flow",
    "merge-accesses",
    "hoist-invariants",
    "fuse-modifiers",
    "keep-scalars",
    "coalesce-copies",
    "remove-message-copies",
    "schedule",
]


def test_compiling_keeps_results():
    done = set().union(*(fuzz.check(fuzz.launch_of(seed)) for seed in range(60)))
    assert done >= {"spilled flags", "spilled registers"}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(7, 19))
def test_compiling_keeps_the_results_of_long_programs(seed):
    fuzz.check(fuzz.long_launch_of(seed))


@pytest.mark.parametrize("seed", [0, 1, 21])
def test_programs_written_like_machine_code(seed):
    fuzz.check(odd_launch(seed))


@pytest.mark.parametrize(("seed", "name"), list(enumerate(OPTIMISATIONS, 206)))
def test_an_optimisation_can_be_left_out(seed, name):
    fuzz.check(fuzz.launch_of(seed), gen9.PIPELINE.without(name))


def test_votes_on_one_flag_differ_with_the_enabled_lanes():
    k = ir.KernelBuilder("votes", workgroup_size=8, width=8)
    x, i = k.buffer("x", ir.u32), k.global_id(0)
    small = i < 4
    x[i] = k.select(k.vote_all(small), 1, 0)
    with k.if_(i < 2):
        x[i + 8] = k.select(k.vote_all(small), 1, 0)
    found = run(gen9.compile(k.finish()), {"x": np.full(10, 7, np.uint32)})
    assert found["x"].tolist() == [0] * 8 + [1, 1]


@pytest.mark.slow
def test_a_copy_does_not_land_half_over_local_ids_that_arrive_in_an_odd_register():
    fuzz.check(fuzz.long_launch_of(2072, statements=7))
