"""Liveness of chosen lane variables, by `key_of`."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence

from ir.analysis.dominators import flow_graph
from ir.analysis.lanes import key_of
from ir.analysis.liveness import BlockUse, Liveness
from ir.blocks import Block
from ir.operands import Operand


def liveness_of(blocks: Sequence[Block], wanted: Container[int]) -> Liveness:
    def keys(operands: Iterable[Operand]) -> list[int]:
        return [key for key in map(key_of, operands) if key in wanted]

    def steps(block: Block) -> Iterator[tuple[list[int], list[int]]]:
        yield [], keys(block.parameters)
        for step in block.instructions:
            if step.predicate:
                yield keys(step.reads()), []
            else:
                yield keys(step.sources), keys(step.writes() if step.modifier else step.results)
        yield keys(block.terminator.reads() if block.terminator else ()), []

    successors = flow_graph(blocks).successors
    return Liveness([BlockUse(steps(b), s) for b, s in zip(blocks, successors, strict=True)])
