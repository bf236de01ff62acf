"""Functions that replace parts of code. Each gives the same object when nothing changes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias, cast

import attrs

from ir.blocks import Block, Branch, Edge, Jump, Return, Terminator
from ir.identities import Number
from ir.instruction import ConditionalModifier, Instruction, Predicate
from ir.operands import Flag, FlagImm, Imm, Operand, RegisterOperand, VReg
from ir.program import Program
from ir.types import Type

Replace: TypeAlias = Callable[
    [Operand], Operand
]  # gives an operand that may stand in the same place


def same(new: Sequence[object], old: Sequence[object]) -> bool:
    """Whether two sequences hold the very same objects."""
    return len(new) == len(old) and all(map(operator.is_, new, old))


def seen_as(operand: Operand, type: Type) -> Number:
    """A constant's or virtual register's bits as another type of the same size."""
    number = cast("Number", operand)
    if number.type is type:
        return number
    if isinstance(number, Imm):
        return Imm(number.bits, type)
    return VReg(number.index, type, offset=number.offset, region=number.region)


def zero_like(operand: Operand) -> Imm | FlagImm:
    """The zero that a register or a flag could hold."""
    return Imm(0, operand.type) if isinstance(operand, RegisterOperand) else FlagImm(False)


def _rebuild(
    old: Instruction,
    results: Sequence[Operand],
    sources: Sequence[Operand],
    predicate: Predicate | None,
    modifier: ConditionalModifier | None,
) -> Instruction:
    # attrs.evolve takes three times as long.
    return Instruction(
        old.opcode,
        results,
        sources,
        old.exec_size,
        channel_offset=old.channel_offset,
        no_mask=old.no_mask,
        predicate=predicate,
        modifier=modifier,
        saturate=old.saturate,
        contract=old.contract,
        volatile=old.volatile,
        ordering=old.ordering,
        location=old.location,
    )


def _predicate_with(old: Predicate, replace: Replace) -> Predicate:
    flag = cast("Flag | FlagImm", replace(old.flag))
    return old if flag is old.flag else Predicate(flag, old.invert, old.mode, old.group)


def with_sources(instruction: Instruction, sources: Sequence[Operand]) -> Instruction:
    old = instruction
    if same(sources, old.sources):
        return old
    return _rebuild(old, old.results, sources, old.predicate, old.modifier)


def with_reads(instruction: Instruction, replace: Replace) -> Instruction:
    old = instruction
    sources = tuple(map(replace, old.sources))
    predicate = old.predicate and _predicate_with(old.predicate, replace)
    if predicate is old.predicate and same(sources, old.sources):
        return old
    return _rebuild(old, old.results, sources, predicate, old.modifier)


def with_writes(instruction: Instruction, replace: Replace) -> Instruction:
    old = instruction
    results, modifier = tuple(map(replace, old.results)), old.modifier
    if modifier is not None and (flag := replace(modifier.flag)) is not modifier.flag:
        modifier = ConditionalModifier(modifier.condition, cast("Flag", flag))
    elif same(results, old.results):
        return old
    return _rebuild(old, results, old.sources, old.predicate, modifier)


def with_operands(instruction: Instruction, replace: Replace) -> Instruction:
    """The instruction with its reads replaced, and then its writes."""
    old = instruction
    if old.predicate or old.modifier:
        return with_writes(with_reads(old, replace), replace)
    sources, results = tuple(map(replace, old.sources)), tuple(map(replace, old.results))
    if same(results, old.results) and same(sources, old.sources):
        return old
    return _rebuild(old, results, sources, None, None)


def with_edges(terminator: Terminator, edges: Sequence[Edge]) -> Terminator:
    if same(edges, terminator.edges):
        return terminator
    if isinstance(terminator, Jump):
        return Jump(edges[0], location=terminator.location)
    assert isinstance(terminator, Branch)
    return Branch(terminator.predicate, edges[0], edges[1], location=terminator.location)


def terminator_with_reads(terminator: Terminator, replace: Replace) -> Terminator:
    if type(terminator) is Jump and not terminator.edge.arguments:
        return terminator

    def edge(old: Edge) -> Edge:
        arguments = tuple(map(replace, old.arguments))
        return old if same(arguments, old.arguments) else Edge(old.target, arguments)

    if isinstance(terminator, Return):
        return attrs.evolve(terminator, values=map(replace, terminator.values))
    if isinstance(terminator, Branch):
        predicate = _predicate_with(terminator.predicate, replace)
        if predicate is not terminator.predicate:
            terminator = Branch(predicate, *terminator.edges, location=terminator.location)
    return with_edges(terminator, [edge(old) for old in terminator.edges])


def with_code(
    block: Block,
    code: Sequence[Instruction],
    terminator: Terminator | None = None,
    parameters: Sequence[Operand] | None = None,
) -> Block:
    terminator = terminator or block.terminator
    parameters = block.parameters if parameters is None else parameters
    if (
        terminator is block.terminator
        and same(code, block.instructions)
        and same(parameters, block.parameters)
    ):
        return block
    return Block(block.name, parameters, code, terminator, block.merge, location=block.location)


def with_blocks(program: Program, blocks: Sequence[Block]) -> Program:
    return program if same(blocks, program.blocks) else attrs.evolve(program, blocks=blocks)


def without_parameters(
    blocks: Sequence[Block], is_dropped: Callable[[Operand], bool]
) -> list[Block]:
    """Drops block parameters, and the arguments that go to them."""
    kept: dict[str, list[int]] = {}
    for block in blocks:
        places = [at for at, parameter in enumerate(block.parameters) if not is_dropped(parameter)]
        if len(places) < len(block.parameters):
            kept[block.name] = places

    def edge(old: Edge) -> Edge:
        if old.target not in kept:
            return old
        return Edge(old.target, [old.arguments[at] for at in kept[old.target]])

    def trimmed(block: Block) -> Block:
        parameters = (
            [block.parameters[at] for at in kept[block.name]] if block.name in kept else None
        )
        terminator = block.terminator and with_edges(
            block.terminator, [edge(old) for old in block.edges]
        )
        return with_code(block, block.instructions, terminator, parameters)

    return [trimmed(block) for block in blocks] if kept else list(blocks)
