"""Depth and length meet no recursion limit."""

import itertools

from hypothesis import given
from hypothesis import strategies as st

import ir
from ir.validation.operands import extent
from tests.ir.validation.bench import Bench, codes

DEPTH = 2000


def test_nested_loops():
    b = Bench()
    heads = [b.add_block(f"head{n}") for n in range(DEPTH)]
    tails = [b.add_block(f"tail{n}") for n in reversed(range(DEPTH))]
    layout = [b.entry, *heads, *tails, b.add_block("end")]
    for block, following in itertools.pairwise(layout[: DEPTH + 2]):
        b.set_terminator(block, ir.Jump(following))
    for head, tail, merge in zip(reversed(heads), tails, layout[DEPTH + 2 :], strict=True):
        carried = b.add_register(ir.u32)
        b.emit(head, "mov", b.u, carried)
        b.emit(tail, "mov", carried, b.u)
        b.set_merge(head, ir.LoopMerge(merge, tail))
        b.set_terminator(tail, ir.Branch(b.flag, head, merge))
    assert codes(b.finish()) == []


def test_a_long_call_chain_and_a_long_cycle():
    for last, expected in (([], []), (["g0"], ["RecursiveCall"])):
        b = Bench()
        for n in range(DEPTH):
            b.function(f"g{n}", calls=[f"g{n + 1}"] if n + 1 < DEPTH else last)
        b.emit(f"g{DEPTH - 1}_body", "mov", b.u, b.u)
        b.op("call", (), ir.Symbol("g0"))
        assert codes(b.finish()) == expected


@given(st.integers(0, 9), st.integers(1, 9), st.integers(0, 9), st.sampled_from([1, 2, 8, 32]))
def test_extent_is_that_of_the_furthest_lane(vstride, width, hstride, lanes):
    operand = ir.Grf(0, ir.u16, region=ir.Region(vstride, width, hstride))
    assert extent(operand, lanes) == max(operand.byte_offsets(lanes)) + 2
