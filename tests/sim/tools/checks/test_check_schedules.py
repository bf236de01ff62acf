"""The checks under seeded schedules, where several workgroups are under way at once."""

import json
import linecache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gen9
import ir
import sim
from sim.testing import MismatchError, assert_matches
from tests.sim import kernels
from tests.sim.cli.command import gen9sim

each_form = pytest.mark.parametrize("built", [lambda p: p, gen9.compile], ids=["ir", "binary"])
SEEDS = range(4)


@each_form
def test_a_check_makes_the_run_that_run_makes(built):
    kernel, checked, plain = built(kernels.tickets()), *map(kernels.tickets_args, (60, 60))
    assert not sim.check(kernel, checked, 60, schedule=5, coverage=True).findings
    sim.run(kernel, plain, 60, schedule=5)
    assert np.array_equal(checked["order"], plain["order"])


@each_form
@pytest.mark.parametrize("fenced", [True, False])
def test_a_race_in_the_waiting_arm_of_a_scan(built, fenced):
    kernel = built(kernels.look_back(fenced=fenced))

    def found(seed):
        report = sim.check(kernel, kernels.look_back_args(100), 100, schedule=seed)
        return {(finding.kind, finding.buffer) for finding in report.findings}

    assert found(None) == set()
    assert [*map(found, SEEDS)] == [set() if fenced else {("data-race", "own")}] * len(SEEDS)


def test_the_waiting_arm_runs_only_under_a_seed():
    def missed(seed):
        args = kernels.look_back_args(30)
        report = sim.check(kernels.look_back(), args, 30, schedule=seed, coverage=True)
        return "".join(linecache.getline(at.file, at.line) for at in report.lines_not_run)

    assert "planted" in missed(None) and not missed(1)


def test_assert_matches_checks_under_its_seeds():
    kernel, args = kernels.look_back(fenced=False), kernels.look_back_args(20)
    with pytest.raises(MismatchError, match="with schedule=1 has 1 finding"):
        assert_matches(
            kernel, kernels.look_back_reference, args, 20, ignore=kernels.LOOK_BACK_SCRATCH
        )


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("k.gir").write_text(str(kernels.look_back(fenced=False)))
    line = "check k.gir --groups 20 --json " + " ".join(
        f"{name}=zeros:{len(array)}" for name, array in kernels.look_back_args(20).items()
    )
    assert gen9sim(line).exit_code == 0
    [finding] = json.loads(gen9sim(f"{line} --schedule 1").stdout)["findings"]
    assert finding["details"]["between"] == "workgroups"


def exchange(k, tile, i, is_faulty):
    tile[i] = i
    k.barrier()
    value = k.var(tile[31 - i])
    k.barrier()
    with k.if_(is_faulty):
        value.set(tile[i ^ 8])
    k.fence()
    tile[i] = i + 100
    return value


def neighbours(k, tile, i, is_faulty):
    tile[i] = i
    k.fence()
    with k.if_(~is_faulty):
        k.subgroup_barrier()
    k.fence()
    return tile[i ^ 1]


def unset(k, tile, i, is_faulty):
    with k.if_(~is_faulty):
        tile[i] = i
    k.barrier()
    return tile[31 - i]


def some_lanes(k, tile, i, is_faulty):
    k.barrier()
    with k.if_(~is_faulty | (i != 3)):
        k.barrier()
    return i


def one_thread(k, tile, i, is_faulty):
    k.barrier()
    with k.if_(~is_faulty | (i >= 8)):
        k.barrier()
    return i


def between_workgroups(k, tile, i, is_faulty):
    other = k.buffer("other", ir.u32)
    k.barrier()
    other[k.select(is_faulty, k.global_id(0) + 32, k.global_id(0))] = k.workgroup_id(0)
    return i


def findings_of(body, faulty_group, seed):
    k = ir.KernelBuilder("k", workgroup_size=32, width=8)
    out, tile = k.buffer("out", ir.u32), k.shared("tile", ir.u32, 32)
    out[k.global_id(0)] = body(k, tile, k.local_id(0), k.workgroup_id(0) == faulty_group)
    kernel = k.finish()
    args = {buffer.name: np.zeros(32 * 60, np.uint32) for buffer in kernel.buffers}
    return sim.check(kernel, args, 60, schedule=seed).findings


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (exchange, "data-race"),
        (neighbours, "data-race"),
        (between_workgroups, "data-race"),
        (unset, "uninitialized"),
        (some_lanes, "barrier-divergence"),
        (one_thread, "barrier-divergence"),
    ],
)
def test_a_fault_of_one_workgroup_is_its_own(body, kind):
    for seed in SEEDS:
        assert findings_of(body, 99, seed) == []
        [finding] = findings_of(body, 50, seed)
        assert finding.kind == kind
        assert (50, 0, 0) in (finding.workgroup, finding.related and finding.related.workgroup)


def test_an_endless_loop_is_blamed_on_its_workgroup():
    k = ir.KernelBuilder("k", workgroup_size=16, width=8)
    flag = k.buffer("flag", ir.u32)
    k.barrier()
    with k.while_(lambda: flag.atomic_load(0) + k.global_id(0) == 77):
        pass
    args = {"flag": np.zeros(1, np.uint32)}
    [finding] = sim.check(k.finish(), args, 9, schedule=1, max_steps=5000).findings
    assert (finding.workgroup, finding.details["invocations"]) == ((4, 0, 0), [13])


def test_a_wild_index_is_that_of_its_own_workgroup():
    k = ir.KernelBuilder("k", workgroup_size=1)
    k.buffer("counts", ir.u32).atomic_add(k.workgroup_id(0) + 2**30, 1)
    kernel, args = k.finish(), {"counts": np.zeros(1, np.uint32)}
    for seed in range(8):
        [finding] = sim.check(kernel, args, 100, schedule=seed).findings
        assert finding.details["index"] == finding.workgroup[0] + 2**30


@settings(max_examples=15)
@given(sim.testing.cases(), st.integers(0, 2**64 - 1))
def test_random_sound_kernels_stay_clean(case, seed):
    args = {name: np.copy(value) for name, value in case.args.items()}
    assert not sim.check(case.program, args, case.groups, schedule=seed).findings
