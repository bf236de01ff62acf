"""Replaces the operands that code reads or writes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import attrs

from ir.blocks import Branch, Edge, Jump, Return, Terminator
from ir.instruction import Instruction
from ir.operands import Operand

Replace: TypeAlias = Callable[[Any], Any]  # gives an operand that may stand in the same place


def _same(new: tuple[Operand, ...], old: tuple[Operand, ...]) -> bool:
    return all(a is b for a, b in zip(new, old, strict=True))


def with_reads(instruction: Instruction, replace: Replace) -> Instruction:
    sources, predicate = tuple(map(replace, instruction.sources)), instruction.predicate
    if predicate is not None:
        predicate = attrs.evolve(predicate, flag=replace(predicate.flag))
    elif _same(sources, instruction.sources):
        return instruction
    return attrs.evolve(instruction, sources=sources, predicate=predicate)


def with_writes(instruction: Instruction, replace: Replace) -> Instruction:
    results, modifier = tuple(map(replace, instruction.results)), instruction.modifier
    if modifier is not None:
        modifier = attrs.evolve(modifier, flag=replace(modifier.flag))
    elif _same(results, instruction.results):
        return instruction
    return attrs.evolve(instruction, results=results, modifier=modifier)


def terminator_with_reads(terminator: Terminator, replace: Replace) -> Terminator:
    def edge(old: Edge) -> Edge:
        return Edge(old.target, map(replace, old.arguments))

    if not terminator.reads():
        return terminator
    if isinstance(terminator, Jump):
        return attrs.evolve(terminator, edge=edge(terminator.edge))
    if isinstance(terminator, Return):
        return attrs.evolve(terminator, values=map(replace, terminator.values))
    assert isinstance(terminator, Branch)
    return attrs.evolve(
        terminator,
        predicate=attrs.evolve(terminator.predicate, flag=replace(terminator.predicate.flag)),
        taken=edge(terminator.taken),
        otherwise=edge(terminator.otherwise),
    )
