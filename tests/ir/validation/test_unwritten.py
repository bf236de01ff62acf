import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ir
from tests.ir.validation.bench import ONE, Bench, codes, diagnostics

UNWRITTEN = ["UnwrittenRegister"]


def diamond(b):
    left, right, join = (b.add_block(name) for name in ("left", "right", "join"))
    b.end(ir.Branch(b.flag, left, right))
    b.set_terminator(left, ir.Jump(join))
    b.set_terminator(right, ir.Jump(join))


@pytest.mark.parametrize(
    ("writer", "reader", "no_mask", "region", "expected"),
    [
        ("left", "join", False, ir.Region.stride(1), []),
        ("left", "right", False, ir.Region.stride(1), UNWRITTEN),
        ("left", "right", True, ir.Region.stride(1), []),
        ("left", "right", False, ir.Region.stride(0), []),
        ("right", "left", True, ir.Region.stride(0), UNWRITTEN),
    ],
)
def test_only_access_across_lanes_sees_the_other_side(writer, reader, no_mask, region, expected):
    b = Bench()
    diamond(b)
    x = b.add_register(ir.u32)
    b.emit(writer, "mov", x, ONE, no_mask=no_mask)
    b.emit(reader, "mov", b.u, x.view(region=region))
    assert codes(b.finish()) == expected


@pytest.mark.parametrize(
    ("mode", "group", "expected"), [("lane", 1, ["UnwrittenFlag"]), ("any", 8, [])]
)
def test_a_group_predicate_reads_across_lanes(mode, group, expected):
    b = Bench()
    diamond(b)
    flag = b.add_flag()
    b.emit("left", "undef", flag)
    b.emit("right", "mov", b.u, ONE, predicate=ir.Predicate(flag, mode=mode, group=group))
    assert codes(b.finish()) == expected


@pytest.mark.parametrize("in_time", [True, False])
@pytest.mark.parametrize("callee_writes", [True, False])
def test_paths_go_through_calls(callee_writes, in_time):
    b = Bench()
    x = b.add_register(ir.u32)
    b.function("inner")
    outer = b.function("outer", calls=["inner"])
    write, read = ("mov", x, ONE), ("mov", b.u, x)
    b.emit("inner_body", *(write if callee_writes else read))
    steps = [("call", (), outer), read] if callee_writes else [write, ("call", (), outer)]
    for step in steps if in_time else reversed(steps):
        b.op(*step)
    assert codes(b.finish()) == ([] if in_time else UNWRITTEN)


def test_a_broken_edge_does_not_make_reads_unwritten():
    b = Bench()
    diamond(b)
    x = b.add_register(ir.u32)
    b.emit("left", "mov", x, ONE)
    b.emit("join", "mov", b.u, x)
    b.set_terminator("left", ir.Jump("jion"))
    assert codes(b.finish()) == ["UnknownBlock"]


@st.composite
def graphs(draw):
    """For each block, its accesses as (writes, register), and its successors."""
    size = draw(st.integers(1, 7))
    accesses = st.lists(st.tuples(st.booleans(), st.integers(0, 3)), max_size=3)
    successors = st.lists(st.integers(0, size - 1), max_size=2)
    return [(draw(accesses), draw(successors)) for _ in range(size)]


def unwritten_by_search(graph):
    """Walks every state of every path."""
    pending, seen, reads, satisfied = [(0, frozenset())], set(), set(), set()
    while pending:
        state = block, written = pending.pop()
        if state in seen:
            continue
        seen.add(state)
        for position, (writes, register) in enumerate(graph[block][0]):
            if writes:
                written |= {register}
            else:
                reads.add((block, position, register))
                if register in written:
                    satisfied.add((block, position, register))
        pending += [(successor, written) for successor in graph[block][1]]
    return {register for _, _, register in reads - satisfied}


@settings(max_examples=300)
@given(graphs())
def test_it_agrees_with_a_search_of_all_paths(graph):
    b = ir.Builder()
    registers = [b.add_register(ir.u32) for _ in range(4)]
    names = [b.add_block() for _ in graph]
    for name, (accesses, successors) in zip(names, graph, strict=True):
        for writes, n in accesses:
            b.emit(name, "mov", *((registers[n], ONE) if writes else (ir.Null(), registers[n])))
        targets = [names[n] for n in successors]
        end = ir.Branch(ir.FlagImm(True), targets[0], targets[-1]) if targets else ir.EndThread()
        b.set_terminator(name, end)
    reported = sorted(found.message.split()[0] for found in diagnostics(b.finish()))
    assert reported == sorted(f"%{n}" for n in unwritten_by_search(graph))
