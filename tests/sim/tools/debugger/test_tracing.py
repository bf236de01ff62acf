"""`sim.trace`."""

from itertools import pairwise

import numpy as np
import pytest

import gen9
import ir
import sim
from tests.gen9.binary.ocloc.samples import SCALE, compiled
from tests.sim.tools.debugger import kernels
from tests.sim.tools.debugger.kernels import line, triangle_of

EDGES = """gir 1
kernel edges workgroup_size=8 width=8
buffer @out: u32

entry:
  %id = local_id 0
  $low = cmp.lt %id, 4
  %x = mov 5:u32
  ($low) %x = add %x, 1
  branch $low, done(%x), done(%id)

done(%y:u32):
  store @out, 0, %y
  end_thread
"""


def zeros():
    return {"out": np.zeros(64, np.uint32)}


@pytest.mark.parametrize("width", [8, 32])
def test_it_has_the_invocations_own_path_and_values(width):
    args = zeros()
    for invocation in (20, 22, 39):
        trace = sim.trace(kernels.triangle(width), args, 4, invocation=invocation)
        sums = [e.writes for e in trace.entries if e.location.line == line("add") and e.writes]
        assert [v for s in sums for v in s.values()] == [0, 1, 3][: invocation % 4]
        lines = {entry.location.line for entry in trace.entries}
        assert (line("double") in lines) == bool(invocation % 2)
        assert [*trace.entries[-2].reads.values()] == [4 * invocation, triangle_of(invocation)]
        assert not trace.truncated and trace.error is None
    assert "total += below" in str(trace)
    assert not args["out"].any()


@pytest.mark.parametrize(("invocation", "added", "passed"), [(1, [6], 6), (7, [], 7)])
def test_predicates_and_edges(invocation, added, passed):
    entries = sim.trace(ir.parse(EDGES), zeros(), invocation=invocation).entries
    assert [*entries[3].writes.values()] == added
    assert [*entries[4].writes.values()] == [passed]


def test_it_goes_on_past_a_barrier():
    trace = sim.trace(kernels.reverse(), {"out": np.zeros(32, np.float32)}, 2, invocation=17)
    assert [*trace.entries[-2].reads.values()] == [4 * 17, 30.5]


def test_a_uniform_jump_shows_the_bit_that_decides():
    k = ir.KernelBuilder("k", workgroup_size=8)
    with k.range(k.uniform("n", ir.u32)) as i:
        k.buffer("out", ir.u32)[k.local_id(0)] = i
    entries = sim.trace(gen9.compile(k.finish()), zeros() | {"n": 3}, invocation=5).entries
    jumps = [(a, b) for a, b in pairwise(entries) if "jmpi" in a.instruction and a.reads]
    assert len(jumps) >= 3
    for jump, after in jumps:
        is_taken = jump.instruction.endswith(f"L{after.location.byte_offset}")
        assert [*jump.reads.values()] == [is_taken != ("~" in jump.instruction)]


def test_an_ocloc_binary():
    args = {"x": np.arange(64, dtype=np.float32), "y": np.zeros(64, np.float32), "a": 0.5}
    binary = gen9.load_ocloc(compiled(SCALE))
    trace = sim.trace(binary, args, 2, workgroup_size=32, invocation=59)
    (product,) = (e for e in trace.entries if 29.5 in e.writes.values())
    assert sorted(product.reads.values()) == [0.5, 59]


def test_limits_and_faults():
    trace = sim.trace(kernels.endless(), zeros(), limit=30)
    assert len(trace.entries) == 30 and trace.truncated and "cut off" in str(trace)
    trace = sim.trace(kernels.talkative(), zeros(), 2, invocation=11)
    assert trace.entries[-1].location.line == line("assert")
    assert "11 is unlucky" in str(trace)
    with pytest.raises(sim.ArgumentError, match="limit is 0"):
        sim.trace(kernels.endless(), zeros(), limit=0)


def test_beside_a_workgroup_an_invocation_is_local_as_in_a_finding():
    kernel, args = kernels.triangle(), {"out": np.zeros(37, np.uint32)}
    [finding] = sim.check(kernel, args, groups=3).findings
    who = {"invocation": finding.invocation, "workgroup": finding.workgroup}
    assert who == {"invocation": (5, 0, 0), "workgroup": (2, 0, 0)}
    assert sim.trace(kernel, args, groups=3, limit=1, **who).invocation == (37, 0, 0)
    with sim.Debugger(kernel, args, groups=3) as debugger:
        assert "(37, 0, 0)" in debugger.break_at(**who).description
    with pytest.raises(sim.ArgumentError, match="a workgroup has 16 x 1 x 1"):
        sim.trace(kernel, args, groups=3, invocation=16, workgroup=1)
