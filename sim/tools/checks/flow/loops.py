"""Finds a kernel's loops, and makes each lane count its turns in them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ir.types import u32
from sim.lir import opcodes as lir
from sim.lir.builder import Builder
from sim.lir.code import Const, Kernel, Op, Var
from sim.lir.flow import predecessors


class Loop(NamedTuple):
    """A loop of the lane code. Blocks are given by their numbers."""

    head: int
    latch: int  # the block with the last back edge
    body: frozenset[int]
    # The blocks where all lanes count alike: the loop has one way in, and no back edge skips them.
    counted: frozenset[int]
    turns: Var  # the turns that a lane has begun in its present visit
    turns_before: Var  # those of all its earlier visits


def add_turn_counts(kernel: Kernel) -> tuple[Kernel, list[Loop]]:
    """Finds a kernel's loops, outer ones first, and makes each lane count its turns in them."""
    blocks, builder, loops = kernel.blocks, Builder(kernel.variables), []
    sources = predecessors(blocks)
    sources[0].remove(-1)  # the thread's start is no block
    ops = [list(block.ops) for block in blocks]
    for head in range(len(blocks)):
        cycles = dict(_cycles(kernel, sources, head))
        if not cycles:
            continue
        body = frozenset.union(*cycles.values())
        entries = {(s, block) for block in body for s in sources[block] if s not in body}
        has_one_way_in = all(block == head for _, block in entries)
        counted = frozenset.intersection(*cycles.values()) if has_one_way_in else frozenset()
        turns, before = (builder.variable(u32, kernel.width) for _ in range(2))
        zero, one = (Const(n, u32, kernel.width) for n in range(2))
        ops[head].insert(0, Op(lir.ADD, turns, (turns, one), blocks[head].origin, masked=True))
        for source in {source for source, _ in entries}:
            origin = blocks[source].origin
            ops[source] += [
                Op(lir.ADD, before, (before, turns), origin, masked=True),
                Op(lir.MOV, turns, (zero,), origin, masked=True),
            ]
        loops.append(Loop(head, max(cycles), body, counted, turns, before))
    counting = (block._replace(ops=tuple(own)) for block, own in zip(blocks, ops, strict=True))
    return builder.finish(kernel, counting), loops


def _cycles(
    kernel: Kernel, sources: list[list[int]], head: int
) -> Iterator[tuple[int, frozenset[int]]]:
    """Each block with a back edge to `head`, and the blocks on the ways from `head` to it."""
    for latch in sources[head]:
        if latch >= head:
            before = _reached(latch, lambda b: sources[b] * (b != head), head.__le__)
            body = _reached(head, lambda b: kernel.blocks[b].targets, before.__contains__)
            if latch in body:
                yield latch, body


def _reached(
    start: int, neighbours: Callable[[int], Iterable[int]], is_allowed: Callable[[int], bool]
) -> frozenset[int]:
    seen, stack = {start}, [start]
    while stack:
        for block in neighbours(stack.pop()):
            if block not in seen and is_allowed(block):
                seen.add(block)
                stack.append(block)
    return frozenset(seen)
