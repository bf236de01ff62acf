"""`v = v + 1` in a loop is refused where it is surely a lost update, and nowhere else."""

import numpy as np
import pytest

import ir
import sim


@pytest.fixture
def k():
    return ir.KernelBuilder()


def refused(name, advice):
    return pytest.raises(ir.BuildError, match=rf"test_rebinding\.py:\d+: .*'{name}'.*{advice}")


def results(k, count):
    out = np.zeros(count, np.uint32)
    sim.run(k.finish(), {"out": out}, engine="interpreter")
    return out.tolist()


@pytest.mark.parametrize(
    "loop", [lambda k, v: k.while_(lambda: v < 4), lambda k, v: k.range(4), lambda k, v: k.loop()]
)
def test_rebinding_a_variable_is_refused_in_each_loop(k, loop):
    v = k.var(0)
    with refused("v", r"v\.set"), loop(k, v):
        v = v * 2 + 1


def test_rebinding_is_refused_under_a_selection_and_through_memory(k):
    links, at = k.buffer("links", ir.u32), k.var(0)
    with refused("at", r"at\.set"), k.range(4) as i, k.if_(i > 1):
        at = links[at]


def test_rebinding_is_refused_at_the_top_of_a_module(k):
    code = "v = k.var(0)\nwith k.while_(lambda: v < 4):\n    v = v + 1"
    with pytest.raises(ir.BuildError, match=r"<string>:2: .*v\.set"):
        exec(code, {"k": k})


@pytest.mark.parametrize("start", [lambda k: k.global_id(), lambda k: k.const(0), lambda k: 0])
def test_a_while_that_steps_a_plain_value_is_refused(k, start):
    out, i = k.buffer("out", ir.u32), start(k)
    with refused("i", r"i = k\.var"), k.while_(lambda: i < out.length):
        out[i] = 1
        i += 64


def test_a_loop_may_be_endless_on_purpose(k):
    out, v = k.buffer("out", ir.u32), k.var(0)
    with k.while_(lambda: v < 4):
        out[0] = v + 1
    with pytest.raises(sim.StepLimitError):
        sim.run(k.finish(), {"out": np.zeros(1, np.uint32)}, engine="interpreter", max_steps=99)


def test_a_name_may_be_used_again(k):
    out, kept = k.buffer("out", ir.u32), k.var(10)
    alias, other, copied, converted = kept, k.var(1), k.var(100), k.var(1000.0)
    with k.range(2) as i:
        alias = alias + i
        other = i * 2
        copied = copied.get()
        converted = converted.cast(ir.u32)
        out[i] = alias + other + copied + converted
    assert results(k, 2) == [1110, 1113]


def test_a_variable_that_the_loop_sets_may_lose_its_name(k):
    out, v = k.buffer("out", ir.u32), k.var(0)
    with k.while_(lambda: v < 2):
        v += 1
        v = v - 1
        out[v] = 7
    assert results(k, 2) == [7, 7]


def test_a_while_that_can_end_may_use_a_tested_name_again(k):
    out, n = k.buffer("out", ir.u32), k.const(3)
    with k.while_(lambda: out[0] < n):
        n = out[0] + 1
        out[0] = n
    n = k.const(3)
    with k.while_(lambda: n > 0):
        n = out.atomic_add(1, 1)
        with k.if_(n == 4):
            k.break_()
    assert results(k, 2) == [3, 5]
