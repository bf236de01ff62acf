"""`assert_matches` under seeded schedules, and with buffers that are scratch space."""

import numpy as np
import pytest

import ir
import sim
from sim.testing import MismatchError, assert_matches
from tests.sim import kernels


def match_scan(planted=0, **options):
    options = {"ignore": kernels.LOOK_BACK_SCRATCH, "widths": 16, **options}
    kernel, args = kernels.look_back(planted), kernels.look_back_args(20)
    assert_matches(kernel, kernels.look_back_reference, args, 20, **options)


def test_a_sound_scan_passes():
    match_scan(compiled=True, engine="native")


@pytest.mark.parametrize(
    ("options", "seed"), [({}, 1), ({"schedules": iter([9, 1])}, 9), ({"schedule": 0}, 0)]
)
def test_a_fault_in_the_waiting_arm_fails_with_its_seed(options, seed):
    with pytest.raises(MismatchError, match=f"SIMD16 with schedule={seed} does not match"):
        match_scan(1000, **options)


def test_no_seed_is_tried_if_none_is_given():
    match_scan(1000, schedules=[])


def test_the_last_writer_is_that_of_the_failing_schedule():
    args = kernels.tickets_args(4)
    in_order = kernels.tickets_args(4)
    sim.run(kernels.tickets(), in_order, 4)
    with pytest.raises(MismatchError) as caught:
        assert_matches(kernels.tickets(), lambda: in_order, args, 4, widths=8)
    _, _, element, writer, *_ = str(caught.value).splitlines()
    group, invocation = divmod(int(element.split()[-1]), 16)
    assert f"invocation ({invocation}, 0, 0) of workgroup ({group}, 0, 0)" in writer


def test_an_error_under_a_seed_names_it():
    k = ir.KernelBuilder("in_turn", workgroup_size=1)
    k.assert_(k.buffer("count", ir.u32).atomic_add(0, 1) == k.workgroup_id(0), "out of turn")
    args = {"count": np.zeros(1, np.uint32)}
    with pytest.raises(MismatchError, match=r"with schedule=1 fails: .*out of turn"):
        assert_matches(k.finish(), lambda: 30, args, 30, check=False)


def test_a_buffer_that_is_not_ignored_must_not_change():
    kernel, args = kernels.look_back(), kernels.look_back_args(2)
    with pytest.raises(MismatchError, match="own: 2 of 2") as caught:
        assert_matches(kernel, lambda x: {"y": x.cumsum().repeat(32)}, args, 2, ignore="state")
    assert "state:" not in str(caught.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ignore": ["stat"]}, "'stat'"),
        ({"ignore": 3}, "give a list of names"),
        ({"schedules": 3}, "give a list of seeds"),
        ({"schedules": [-1]}, "give a seed"),
    ],
)
def test_a_wrong_option_is_refused(options, message):
    with pytest.raises(sim.ArgumentError, match=message):
        match_scan(**options)
