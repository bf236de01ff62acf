"""The edits that the reducer tries: on the grid, the declarations, the blocks and the code."""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import attrs
import numpy as np

import ir
from ir.blocks import Terminator
from ir.declarations import Buffer
from ir.opcodes import Trait
from ir.operands import SCRATCH_SURFACE, SHARED_SURFACE, Operand, RegisterOperand
from ir.passes.dce import renumber
from ir.passes.rewrite import with_code, with_edges, with_sources, without_parameters
from ir.passes.unreachable import with_valid_merges
from ir.program import RESOURCE_FIELDS, unused_binding
from sim.testing.case import Case
from sim.testing.image_arguments import opaque_names
from sim.testing.reduction.rewriting import (
    Edit,
    copy_of,
    key_of,
    map_bodies,
    move_opcode,
    replace_instructions,
    replace_reads,
    symbols,
    zero_like,
)

_MOST_INVOCATIONS_TRIED = 32


class Candidate(NamedTuple):
    """A case that may not be valid."""

    program: ir.Program
    args: dict[str, Any]
    groups: tuple[int, int, int]


def _on_grid(candidate: Candidate, size: int, groups: int) -> Candidate:
    program = attrs.evolve(candidate.program, workgroup_size=(size, 1, 1))
    return Candidate(program, candidate.args, (groups, 1, 1))


def smaller_grids(candidate: Candidate) -> Iterator[Candidate]:
    """Gives the case on fewer or smaller workgroups, and at SIMD8."""
    size, groups = candidate.program.invocations, math.prod(candidate.groups)
    yield _on_grid(candidate, 1, 1)
    yield candidate._replace(groups=(1, 1, 1))
    for new in ((size, 1), (size * groups, 1), (size, groups), (size, groups // 2)):
        if min(new):
            yield _on_grid(candidate, *new)
    for smaller in (2, size // 2, size - 1):
        if smaller:
            yield _on_grid(candidate, smaller, groups)
    with contextlib.suppress(ir.BuildError):
        yield candidate._replace(program=ir.with_width(candidate.program, 8))


def single_invocations(candidate: Candidate) -> Iterator[Candidate]:
    """Gives cases of one invocation alone, with its ids as constants."""
    program = candidate.program
    count = program.invocations * math.prod(candidate.groups)
    for chosen in range(count - 1, max(count - 1 - _MOST_INVOCATIONS_TRIED, 0), -1):
        group, index = divmod(chosen, program.invocations)
        local, group_id = (
            _position(index, program.workgroup_size),
            _position(group, candidate.groups),
        )
        axes = zip(group_id, program.workgroup_size, local, strict=True)
        ids = {
            "local_index": [index],
            "local_id": local,
            "workgroup_id": group_id,
            "num_workgroups": list(candidate.groups),
            "global_id": [g * size + i for g, size, i in axes],
        }
        changes = {}
        for number, old in enumerate(program.instructions()):
            if old.opcode.name in ids:
                axis = getattr(old.sources[0], "bits", 0) if old.sources else 0
                move = copy_of(old.results[0], ir.Imm.of(ids[old.opcode.name][axis]), old.exec_size)
                changes[number] = [attrs.evolve(move, predicate=old.predicate)]
        yield _on_grid(candidate._replace(program=replace_instructions(program, changes)), 1, 1)


def _position(number: int, extent: tuple[int, int, int]) -> list[int]:
    x, y, _ = extent
    return [number % x, number // x % y, number // (x * y)]


def fewer_declarations(candidate: Candidate) -> Iterator[Candidate]:
    """Gives cases without the functions, registers, arrays and arguments that nothing uses."""
    program = candidate.program
    named = symbols(program)
    called = [function for function in program.functions if function.name in named]
    yield candidate._replace(program=attrs.evolve(program, functions=called))
    yield candidate._replace(program=renumber(program))
    sources = [source for instruction in program.instructions() for source in instruction.sources]
    surfaces = {source.index for source in sources if isinstance(source, ir.Surface)}
    used = named | {value.name for value in program.payload.values}
    used |= {buffer.name for index, buffer in enumerate(program.buffers) if index in surfaces}
    used |= {u.name for u in program.uniforms if program.payload.uniforms or u.surface in surfaces}
    used |= {u.measures for u in program.uniforms if u.measures and u.name in used}
    used |= {array.name for array in program.shared_arrays if SHARED_SURFACE in surfaces}
    used |= {array.name for array in program.private_arrays if SCRATCH_SURFACE in surfaces}
    if surfaces & {ir.BUFFERS.index, ir.MEMORY.index}:  # which go by the buffers' positions
        used |= {buffer.name for buffer in program.buffers}
    if surfaces or any(
        instruction.opcode.has(Trait.IMAGE) for instruction in program.instructions()
    ):
        used |= opaque_names(program)  # which go in pairs
    kept = [index for index, buffer in enumerate(program.buffers) if buffer.name in used]

    def moved(operand: Operand) -> Operand:
        if isinstance(operand, ir.Surface) and operand.index in kept:
            return ir.Surface(kept.index(operand.index))
        return operand

    fields: dict[str, Any] = {
        field: [item for item in getattr(program, field) if item.name in used]
        for field in RESOURCE_FIELDS
    }
    dropped = {declaration.name for declaration in program.declarations()} - used
    args = {name: value for name, value in candidate.args.items() if name not in dropped}
    yield Candidate(attrs.evolve(replace_reads(program, moved), **fields), args, candidate.groups)


_Blocks = Sequence[ir.Block]


def control_edits(program: ir.Program) -> list[Edit]:
    """The edits that take away functions, branches, blocks and their parameters."""

    def edited(old: _Blocks, change: Callable[[], _Blocks]) -> ir.Program:
        return map_bodies(program, lambda blocks: change() if blocks is old else blocks)

    found: list[Edit] = [partial(ir.inline_calls, program)] if program.functions else []
    for blocks in (program.blocks, *(function.blocks for function in program.functions)):
        changes = _block_edits(blocks, program.width, in_kernel=blocks is program.blocks)
        found += [partial(edited, blocks, change) for change in changes]
    return found


def _block_edits(blocks: _Blocks, width: int, in_kernel: bool) -> Iterator[Callable[[], _Blocks]]:
    place = {block.name: number for number, block in enumerate(blocks)}
    targets = [edge.target for block in blocks for edge in block.edges]
    for number, block in enumerate(blocks):
        end, ending = block.terminator, partial(_replace_terminator, blocks, number)
        if isinstance(end, ir.Jump) and targets.count(end.edge.target) == 1:
            if place[end.edge.target] not in (0, number):
                yield partial(_merge_blocks, blocks, number, place[end.edge.target], width)
        elif isinstance(end, ir.Jump) and number and not block.instructions + block.parameters:
            yield partial(_skip_block, blocks, number)
        if in_kernel and block.edges:
            yield partial(ending, ir.EndThread())
        if isinstance(end, ir.Branch):
            yield from (partial(ending, ir.Jump(edge)) for edge in reversed(end.edges))
        goes_back = isinstance(end, ir.Jump) and place[end.edge.target] <= number
        if goes_back and number + 1 < len(blocks):
            following = blocks[number + 1]
            edge = ir.Edge(following.name, map(zero_like, following.parameters))
            yield partial(ending, ir.Jump(edge))
        for parameter in block.parameters if number else ():
            yield partial(without_parameters, blocks, partial(operator.eq, parameter))
            yield partial(_demote_parameter, blocks, block, parameter, width)


def _replace_terminator(blocks: _Blocks, number: int, terminator: Terminator) -> _Blocks:
    block = blocks[number]
    return [
        *blocks[:number],
        with_code(block, block.instructions, terminator),
        *blocks[number + 1 :],
    ]


def _merge_blocks(blocks: _Blocks, first: int, second: int, width: int) -> _Blocks:
    head, tail = blocks[first], blocks[second]
    pairs = zip(tail.parameters, head.edges[0].arguments, strict=True)
    code = [*head.instructions, *(copy_of(*pair, width) for pair in pairs), *tail.instructions]
    joined = attrs.evolve(with_code(head, code, tail.terminator), merge=head.merge or tail.merge)
    kept = [joined if block is head else block for block in blocks if block is not tail]
    return with_valid_merges(kept, {tail.name: head.name})


def _skip_block(blocks: _Blocks, number: int) -> _Blocks:
    empty = blocks[number]

    def past(block: ir.Block) -> ir.Block:
        edges = [empty.edges[0] if edge.target == empty.name else edge for edge in block.edges]
        return with_code(
            block, block.instructions, block.terminator and with_edges(block.terminator, edges)
        )

    return [*map(past, blocks)]


def _demote_parameter(blocks: _Blocks, target: ir.Block, parameter: Operand, width: int) -> _Blocks:
    """Replaces a block's parameter by a variable that a `mov` sets before each edge."""
    position = target.parameters.index(parameter)

    def with_copies(block: ir.Block) -> ir.Block:
        sources = [edge.arguments[position] for edge in block.edges if edge.target == target.name]
        copies = [copy_of(parameter, source, width) for source in sources if source != parameter]
        return with_code(block, [*block.instructions, *copies])

    return without_parameters([*map(with_copies, blocks)], partial(operator.eq, parameter))


_PROBE, _PROBE_BYTES = "values seen", 8
_MOST_STAND_INS = 4


def instruction_edits(program: ir.Program) -> list[Edit]:
    """The edits that make one instruction plainer, or put another value for its result."""
    found: list[Edit] = []
    earlier: list[Operand] = []
    for number, instruction in enumerate(program.instructions()):
        for target in instruction.writes():
            if isinstance(target, ir.VReg | ir.VFlag):
                values = _stand_ins(target, [*instruction.sources, *reversed(earlier)])
                found += [partial(_forward_value, program, number, target, v) for v in values]
        for plainer in _plainer(program, instruction):
            found.append(partial(replace_instructions, program, {number: [plainer]}))
        earlier += instruction.writes()
    return found


def constant_edits(candidate: Candidate, program: ir.Program) -> list[Edit]:
    """The edits that put for a result its last value in a run, the latest instruction first."""
    probes = {
        number: (instruction, result)
        for number, instruction in enumerate(program.instructions())
        for result in instruction.results[:1]
        if isinstance(result, ir.VReg)
    }
    changes = {}
    for number, (instruction, result) in probes.items():
        sources = ir.Symbol(_PROBE), ir.Imm.of(number * _PROBE_BYTES), result
        changes[number] = [instruction, ir.Instruction("store", (), sources, instruction.exec_size)]
    buffers = [*program.buffers, Buffer(_PROBE, None, unused_binding(program))]
    probed = attrs.evolve(replace_instructions(program, changes), buffers=buffers)
    args = {**candidate.args, _PROBE: np.zeros(max(probes, default=0) + 1, np.uint64)}
    try:
        seen = Case(probed, args, candidate.groups).run(engine="interpreter", threads=1)[_PROBE]
    except ir.Error:  # a lowered program has no `store`
        return []
    found: list[Edit] = []
    for number, (instruction, result) in reversed(probes.items()):
        value = ir.Imm(int(seen[number]), result.type)
        found.append(partial(_forward_value, program, number, result, value))
        found.append(
            partial(replace_instructions, program, {number: [_as_move(instruction, result, value)]})
        )
    return found


def _stand_ins(target: ir.VReg | ir.VFlag, others: list[Operand]) -> list[Operand]:
    """The values that might take the place of `target`."""
    if isinstance(target, ir.VFlag):
        flags = [other for other in others if isinstance(other, ir.VFlag) and other != target]
        return [ir.FlagImm(True), *flags[:_MOST_STAND_INS]]
    values = [
        other
        for other in dict.fromkeys(others)
        if isinstance(other, ir.VReg | ir.Imm) and other.type is target.type and other != target
    ]
    return [*values[:_MOST_STAND_INS], ir.Imm.of(1, target.type)]


def _forward_value(program: ir.Program, number: int, target: Operand, value: Operand) -> ir.Program:
    """Removes an instruction, and lets what read its result read `value`."""

    def read(operand: Operand) -> Operand:
        if key_of(operand) != key_of(target) or isinstance(operand, ir.Span):
            return operand
        if isinstance(value, ir.Imm) and isinstance(operand, ir.VReg):
            return ir.Imm(value.bits & operand.type.all_ones, operand.type)
        if isinstance(value, ir.VReg) and isinstance(operand, ir.VReg):
            return attrs.evolve(operand, index=value.index)
        return value

    return replace_reads(replace_instructions(program, {number: ()}), read)


def _as_move(instruction: ir.Instruction, target: Operand, source: Operand) -> ir.Instruction:
    return attrs.evolve(
        instruction,
        opcode=move_opcode(target),
        results=[target],
        sources=[source],
        modifier=None,
        saturate=False,
    )


def _plainer(program: ir.Program, old: ir.Instruction) -> Iterator[ir.Instruction]:
    """Gives simpler forms of an instruction."""
    name, results, sources = old.opcode.name, old.results, old.sources
    if old.predicate:
        yield attrs.evolve(old, predicate=None)
    if old.modifier and name != "cmp":
        yield attrs.evolve(old, modifier=None)
    if old.saturate:
        yield attrs.evolve(old, saturate=False)
    if name == "cmp":
        yield attrs.evolve(old, results=[ir.Null()])
    elif name == "parallel_copy":
        for n in range(len(results)):
            yield _as_move(old, results[n], sources[n])
            yield attrs.evolve(old, results=_without(results, n), sources=_without(sources, n))
    elif name == "surface_read":
        yield attrs.evolve(old, results=results[:-1])
    elif name == "surface_write":
        yield attrs.evolve(old, sources=sources[:-1])
    elif len(results) == 1 and isinstance(results[0], ir.VReg):
        alike = [s for s in sources if getattr(s, "type", None) is results[0].type]
        yield from (_as_move(old, results[0], source) for source in alike)
    for position, source in enumerate(sources):
        for new in _plainer_operands(program, source):
            yield with_sources(old, [*sources[:position], new, *sources[position + 1 :]])


def _without(items: tuple[Operand, ...], position: int) -> tuple[Operand, ...]:
    return items[:position] + items[position + 1 :]


def _plainer_operands(program: ir.Program, operand: Operand) -> Iterator[Operand]:
    if isinstance(operand, RegisterOperand):
        yield from (zero_like(operand), ir.Imm.of(1, operand.type))
        if operand.negate or operand.absolute:
            yield attrs.evolve(operand, negate=False, absolute=False)
    elif isinstance(operand, ir.VFlag):
        yield from (ir.FlagImm(False), ir.FlagImm(True))
    elif isinstance(operand, ir.Surface) and operand.index < len(program.buffers):
        yield ir.Symbol(program.buffers[operand.index].name)
