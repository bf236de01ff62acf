"""Dead-code elimination, and the renumbering that then drops unused registers and flags.

Whatever no side effect depends on is dead: instructions, results, parameters and payload entries.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import attrs

from ir import opcodes
from ir.analysis.lanes import NO_KEY, key_of, storage_key
from ir.analysis.liveness import Liveness
from ir.analysis.values import Values, liveness_of
from ir.blocks import Block, Branch
from ir.declarations import PayloadLayout
from ir.instruction import Instruction
from ir.operands import Grf, Null, Operand, Span, VFlag, VReg
from ir.passes.base import Pass
from ir.passes.rewrite import (
    terminator_with_reads,
    with_blocks,
    with_code,
    with_operands,
    with_writes,
    without_parameters,
)
from ir.program import Program, Property

_PAYLOAD_ENTRIES = ("header", "local_id_x", "local_id_y", "local_id_z", "uniforms")
_EFFECTS = frozenset(opcode for opcode in opcodes.OPCODES.values() if opcode.has_side_effects)
_MOST_ROUNDS = 4  # each finds what only the last round's dead code read from another block


def _needed(blocks: Sequence[Block]) -> set[int]:
    """The keys that a side effect or a branch depends on. `NO_KEY` stands for physical storage."""
    inputs: dict[int, list[Operand]] = {NO_KEY: []}
    roots = inputs[NO_KEY]
    parameters = {block.name: block.parameters for block in blocks}
    pairs: list[tuple[Operand, Operand]] = []
    for block in blocks:
        for step in block.instructions:
            reads = tuple(step.reads()) if step.predicate else step.sources
            if step.opcode in _EFFECTS or step.volatile:
                roots += reads
            elif step.opcode is opcodes.PARALLEL_COPY:
                pairs += zip(step.results, reads, strict=True)
            else:
                for result in step.writes() if step.modifier else step.results:
                    if type(result) is not Null:
                        inputs.setdefault(storage_key(result), []).extend(reads)
        for edge in block.edges:
            pairs += zip(parameters[edge.target], edge.arguments, strict=True)
        if isinstance(block.terminator, Branch):
            roots.append(block.terminator.predicate.flag)
    for result, source in pairs:
        if type(result) is not Null:
            inputs.setdefault(storage_key(result), []).append(source)
    needed, pending = {NO_KEY}, [NO_KEY]
    while pending:
        for key in map(storage_key, inputs.get(pending.pop(), ())):
            if key not in needed:
                needed.add(key)
                pending.append(key)
    return needed


def _is_unneeded(needed: set[int], parameter: Operand) -> bool:
    return isinstance(parameter, VReg | VFlag) and key_of(parameter) not in needed


def _trim_results(step: Instruction, needed: set[int]) -> Instruction | None:
    """An instruction without its unneeded results, or None if all of it is dead."""

    def matters(result: Operand) -> bool:
        return type(result) is not Null and storage_key(result) in needed

    kept = [at for at, result in enumerate(step.results) if matters(result)]
    sets_flag = step.modifier is not None and matters(step.modifier.flag)
    if not (kept or sets_flag or step.has_side_effects):
        return None
    if step.modifier and not sets_flag and step.opcode is not opcodes.CMP:
        step = attrs.evolve(step, modifier=None)
    if len(kept) == len(step.results) or step.opcode is opcodes.SURFACE_MESSAGE:
        return step
    if step.opcode is opcodes.PARALLEL_COPY:
        results, sources = ([items[at] for at in kept] for items in (step.results, step.sources))
        return attrs.evolve(step, results=results, sources=sources)
    if (
        step.opcode is opcodes.SURFACE_READ
        and not step.volatile
        and kept[-1] + 1 < len(step.results)
    ):
        step = attrs.evolve(step, results=step.results[: kept[-1] + 1])
    if step.opcode is opcodes.FMA:
        return step  # hardware has no three-source instruction without a destination
    return with_writes(
        step, lambda old: Null(old.type) if type(old) is VReg and not matters(old) else old
    )


def _sweep_block(block: Block, needed: set[int]) -> Block:
    code = []
    for step in block.instructions:
        results = step.results
        if len(results) == 1 and not step.modifier and (key := key_of(results[0])) != NO_KEY:
            if key in needed:
                code.append(step)
                continue
            if step.opcode not in _EFFECTS and not step.volatile:
                continue
        if kept := _trim_results(step, needed):
            code.append(kept)
    return with_code(block, code)


def _remove_dead_stores(
    block: Block, variables: set[int], liveness: Liveness, out: int, unread: set[int]
) -> Block:
    """Drops writes to variables that are written again before any read.

    The keys that they read go into `unread`.
    """
    reads = block.terminator.reads() if block.terminator else ()
    live = dict.fromkeys(map(key_of, reads), True)

    def matters(operand: Operand) -> bool:
        if (key := key_of(operand)) not in variables:
            return not isinstance(operand, Null)
        return live[key] if key in live else liveness.holds(out, key)

    kept: list[Instruction] = []
    for step in reversed(block.instructions):
        if step.opcode in _EFFECTS or step.volatile or any(map(matters, step.writes())):
            kept.append(step)
            for result in () if step.predicate else step.writes():
                live[key_of(result)] = False
            for source in step.reads():
                live[key_of(source)] = True
        else:
            unread.update(map(storage_key, step.reads()))
    return with_code(block, kept[::-1])


def _mark_and_sweep(program: Program) -> tuple[Program, set[int]]:
    needed = _needed(program.blocks)
    blocks = [_sweep_block(block, needed) for block in program.blocks]
    return with_blocks(program, without_parameters(blocks, partial(_is_unneeded, needed))), needed


def _trim_payload(layout: PayloadLayout, used: set[int]) -> PayloadLayout:
    changes: dict[str, Any] = {
        name: None
        for name in _PAYLOAD_ENTRIES
        if isinstance(entry := getattr(layout, name), VReg) and entry.index not in used
    }
    values = [value for value in layout.values if key_of(value.register) in used]
    if len(values) < len(layout.values):
        changes["values"] = values
    return attrs.evolve(layout, **changes) if changes else layout


def _remove_dead_code(program: Program) -> Program:
    variables = Values(program).variables
    program, needed = _mark_and_sweep(program)
    for _ in range(_MOST_ROUNDS if variables else 0):
        liveness, unread = liveness_of(program.blocks, variables), set[int]()
        pairs = zip(program.blocks, liveness.live_out, strict=True)
        blocks = [_remove_dead_stores(b, variables, liveness, out, unread) for b, out in pairs]
        program = with_blocks(program, blocks)
        if unread <= {NO_KEY}:  # nothing has lost a reader, so nothing more can be dead
            break
        program, needed = _mark_and_sweep(program)
    payload = _trim_payload(program.payload, needed)
    return program if payload is program.payload else attrs.evolve(program, payload=payload)


remove_dead_code = Pass("remove-dead-code", _remove_dead_code, needs=Property.CALLS)


def renumber(program: Program) -> Program:
    """Numbers registers and flags in the order of their first use, and drops the unused."""
    registers: dict[int, int] = {}
    flags: dict[int, int] = {}
    done: dict[int, VReg] = {}  # by identity, since readers tend to share their writer's operand

    def renamed(operand: Operand) -> Operand:
        if isinstance(operand, VReg):
            if id(operand) not in done:
                index = registers.setdefault(operand.index, len(registers))
                done[id(operand)] = VReg(
                    index,
                    operand.type,
                    offset=operand.offset,
                    region=operand.region,
                    negate=operand.negate,
                    absolute=operand.absolute,
                )
            return done[id(operand)]
        if isinstance(operand, VFlag):
            return VFlag(flags.setdefault(operand.index, len(flags)))
        if isinstance(operand, Span):
            start = renamed(operand.start)
            return attrs.evolve(operand, start=start) if isinstance(start, VReg) else operand
        return operand

    layout = program.payload
    entries: dict[str, Any] = {name: renamed(getattr(layout, name)) for name in _PAYLOAD_ENTRIES}
    values = [
        attrs.evolve(value, register=cast("VReg | Grf", renamed(value.register)))
        for value in layout.values
    ]
    payload = attrs.evolve(layout, values=values, **entries)

    def renamed_in(block: Block) -> Block:
        return with_code(
            block,
            parameters=[*map(renamed, block.parameters)],
            code=[with_operands(instruction, renamed) for instruction in block.instructions],
            terminator=block.terminator and terminator_with_reads(block.terminator, renamed),
        )

    return attrs.evolve(
        program,
        blocks=[*map(renamed_in, program.blocks)],
        functions=[attrs.evolve(f, blocks=[*map(renamed_in, f.blocks)]) for f in program.functions],
        payload=payload,
        registers=[program.registers[index] for index in registers],
        flag_count=len(flags),
    )
