"""`Program.rewrite` and `Pipeline.replace`, the public ways to write and to place a pass."""

import attrs
import numpy as np
import pytest

import gen9
import ir
import sim


@pytest.fixture
def program():
    k = ir.KernelBuilder("triple", workgroup_size=8)
    x, y = k.buffer("x", ir.u32), k.buffer("y", ir.u32)

    @k.function(ir.u32, returns=ir.u32)
    def triple(n):
        return n * 3

    i = k.global_id(0)
    x[i] = triple(i)
    y[i] = i * 3
    return k.finish()


def results(kernel):
    args = {name: np.zeros(8, np.uint32) for name in "xy"}
    sim.run(kernel, args, engine="interpreter")
    return [array.tolist() for array in args.values()]


@pytest.mark.parametrize("keep", [lambda i: None, lambda i: i, lambda i: [attrs.evolve(i)]])
def test_no_change_gives_the_same_program(program, keep):
    assert program.rewrite(keep) is program


def test_several_replace_one_with_fresh_registers_even_in_functions(program):
    def doubled_if_small(i, new):
        if i.opcode.name != "mul":
            return None
        n, twice, small = i.sources[0], new(ir.u32), new(bool)
        test = ir.ConditionalModifier("lt", small)
        return [
            ir.Instruction("add", [twice], [n, n], i.exec_size),
            ir.Instruction("cmp", [ir.Null()], [n, ir.Imm.of(4)], i.exec_size, modifier=test),
            ir.Instruction("select", i.results, [small, twice, n], i.exec_size),
        ]

    rewritten = program.rewrite(doubled_if_small)
    assert results(rewritten) == [[0, 2, 4, 6, 4, 5, 6, 7]] * 2
    old = [i.location for i in program.instructions() if i.opcode.name == "mul"]
    assert [i.location for i in rewritten.instructions() if i.opcode.name == "cmp"] == old
    assert len(set(old) - {None}) == 2


def test_an_empty_list_drops(program):
    dropped = program.rewrite(lambda i: [] if ir.Symbol("y") in i.sources else None)
    assert results(dropped) == [list(range(0, 24, 3)), [0] * 8]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda i: False, r"returned False for the \w+ at .*test_rewriting.py"),
        (lambda i: [i, None], "or None to keep it"),
        (lambda i: "", "returned ''"),
        (lambda i, new: new("u32"), "new got 'u32'"),
        (lambda: None, r"a function of \(instruction\)"),
        (3, "rewrite got 3"),
    ],
)
def test_a_wrong_function_is_explained(program, function, message):
    with pytest.raises(ir.BuildError, match=message):
        program.rewrite(function)


def test_a_replacement_takes_over_a_name_and_its_duties(program):
    old = {step.name: step for step in gen9.PIPELINE}["lower-parallel-copies"]
    seen = []
    mine = ir.Pass(
        "mine", lambda p: seen.append(p) or old.transform(p), needs=ir.Property.RESOURCES
    )
    for new in (mine.transform, mine):
        pipeline = gen9.PIPELINE.replace(old.name, new)
        assert [s.name for s in pipeline] == [s.name for s in gen9.PIPELINE]
        assert results(gen9.compile(program, pipeline=pipeline)) == [list(range(0, 24, 3))] * 2
    step = {step.name: step for step in pipeline}[old.name]
    assert (step.needs, step.gives, len(seen)) == (old.needs | mine.needs, old.gives, 2)


def test_a_replacement_that_shirks_its_job_is_named(program):
    with pytest.raises(ir.ValidationError, match="after pass 'inline-calls'"):
        gen9.compile(program, pipeline=gen9.PIPELINE.replace("inline-calls", lambda p: p))


def test_a_wrong_replacement_is_explained():
    with pytest.raises(ir.BuildError, match=r"no pass 'shedule'.*schedule"):
        gen9.PIPELINE.replace("shedule", lambda p: p)
    with pytest.raises(ir.BuildError, match="None is not a pass"):
        gen9.PIPELINE.replace("schedule", None)
