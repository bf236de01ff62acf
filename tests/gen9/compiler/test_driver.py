import pathlib
import re

import attrs
import numpy as np
import pytest

import gen9
import ir
import sim
from gen9.compiler import driver


def doubling():
    k = ir.KernelBuilder("double", workgroup_size=32, width=16)
    x, i = k.buffer("x", ir.u32), k.global_id(0)
    with k.if_(i < x.length):
        x[i] = x[i] * 2
    return k.finish()


RESTARTING = gen9.PIPELINE.insert(ir.Pass("restart", lambda _: doubling()), after="schedule")


def test_the_runner_executes_every_stage_on_fresh_arguments():
    x, results = np.arange(40, dtype=np.uint32), {}

    def runner(stage, args):
        sim.run(stage.kernel, args, groups=2, engine="interpreter")
        results[stage.name] = args["x"].tolist()

    gen9.compile(doubling(), args={"x": x}, runner=runner)
    assert list(results) == ["input", *(step.name for step in gen9.PIPELINE), "encode"]
    assert all(result == list(range(0, 80, 2)) for result in results.values())
    assert x.tolist() == list(range(40))


def test_every_stage_prints_and_parses():
    for program in gen9.stages(doubling()).values():
        assert ir.parse(str(program)) == program


def test_the_last_stage_has_every_property_and_compiles_again():
    *_, last = gen9.stages(doubling()).values()
    assert not ~last.properties
    x = np.arange(32, dtype=np.uint32)
    sim.run(gen9.compile(last), {"x": x})
    assert x.tolist() == list(range(0, 64, 2))


def test_a_pass_goes_where_it_is_put():
    mine = ir.Pass("contract", lambda program: attrs.evolve(program, name="mine"))
    pipeline = gen9.PIPELINE.insert(mine, before="virtualize")
    assert [step.name for step in pipeline][1:4] == ["inline-calls", "contract-2", "virtualize"]
    assert gen9.compile(doubling(), pipeline=pipeline).name == "mine"
    assert len(gen9.PIPELINE.without("schedule", "contract")) == len(gen9.PIPELINE) - 2


def test_a_pass_that_leaves_an_invalid_program_is_named():
    broken = ir.Pass("behead", lambda program: attrs.evolve(program, blocks=program.blocks[1:]))
    with pytest.raises(ir.ValidationError, match="after pass 'behead'"):
        gen9.compile(doubling(), pipeline=gen9.PIPELINE.insert(broken, after="build-ssa"))


@pytest.mark.parametrize("after", ["build-ssa", "schedule", "allocate-registers"])
def test_a_fault_in_a_trusted_pass_is_caught_and_named(after, monkeypatch):
    def behead(program):
        return attrs.evolve(program, blocks=program.blocks[:-1])

    faulty = gen9.PIPELINE.insert(ir.Pass("behead", behead), after=after)
    monkeypatch.setattr("gen9.compiler.pipeline.PIPELINE", faulty)
    monkeypatch.setattr(driver, "_TRUSTS_OWN_PASSES", True)
    with pytest.raises(ir.ValidationError, match="after pass 'behead'"):
        gen9.compile(doubling())


def test_trusting_the_passes_gives_the_same_code(monkeypatch):
    monkeypatch.setattr(driver, "_TRUSTS_OWN_PASSES", True)
    assert gen9.compile(doubling()) == gen9.compile(doubling(), pipeline=gen9.PIPELINE)


def test_a_promise_that_a_pass_does_not_keep_is_caught():
    idle = ir.Pass("idle", lambda program: program, gives=ir.Property.SYSTEM_VALUES)
    with pytest.raises(ir.ValidationError, match=r"after pass 'idle'.*global_id"):
        gen9.compile(doubling(), pipeline=gen9.PIPELINE.insert(idle, after="build-ssa"))


def test_a_crash_names_its_pass():
    with pytest.raises(ZeroDivisionError) as caught:
        gen9.stages(doubling(), pipeline=[ir.Pass("crash", lambda program: 1 / 0)])
    assert "in pass 'crash'" in caught.value.__notes__[0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gen9.PIPELINE.without("shedule"), "did you mean 'schedule'"),
        (lambda: gen9.PIPELINE.insert(ir.inline_calls), "before= or after="),
        (lambda: gen9.PIPELINE.insert(print, after="schedule"), "is not a pass"),
        (lambda: gen9.compile(ir.KernelBuilder("k", workgroup_size=8)), "finish"),
        (lambda: gen9.compile(doubling(), args={}), "runner is None"),
        (lambda: gen9.compile(doubling(), runner=3), "runner is 3"),
        (lambda: gen9.compile(doubling(), pipeline=RESTARTING), "pass 'restart' drops property"),
        (
            lambda: gen9.compile(doubling(), pipeline=gen9.PIPELINE.without("lower-messages")),
            "MESSAGES",
        ),
        (
            lambda: gen9.compile(doubling(), pipeline=gen9.PIPELINE.without("allocate-flags")),
            "FLAGS",
        ),
        (
            lambda: gen9.stages(doubling(), pipeline=[ir.Pass("none", lambda _: None)]),
            "must return",
        ),
        (
            lambda: gen9.stages(doubling(), pipeline=[ir.Pass("input", lambda p: p)]),
            "name of a stage",
        ),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises(ir.BuildError, match=message):
        call()


def test_the_docs_list_each_pass():
    page = (pathlib.Path(__file__).parents[3] / "docs/reference/compiling.md").read_text()
    page = page.partition("## The pipeline")[2].partition("\n## ")[0]
    rows = [line.split("|")[1] for line in page.splitlines() if line.startswith("| `")]
    listed = re.findall(r"`([a-z-]+)`", "".join(rows))
    assert sorted(listed) == sorted({re.sub(r"-\d+$", "", step.name) for step in gen9.PIPELINE})
