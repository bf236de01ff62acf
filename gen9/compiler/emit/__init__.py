"""Emits machine code from the last IR."""

from __future__ import annotations

import ir
from gen9.compiler.emit import sequences
from gen9.compiler.emit.assembler import Assembler, Line
from gen9.compiler.emit.branches import plan_branches
from gen9.compiler.emit.encoding import computes_in_floats, encode_instruction
from gen9.compiler.emit.fences import finish, unfinished_at_barriers
from gen9.compiler.emit.graph import Node, build_flow_graph
from ir.opcodes import BARRIER, FENCE, SUBGROUP_BARRIER


def emit(program: ir.Program) -> tuple[bytes, list[Line]]:
    """The code, and each machine instruction's byte offset, source location and IR block."""
    nodes = build_flow_graph(program)
    waits = {place: finish(left) for place, left in unfinished_at_barriers(nodes).items()}
    opcodes = [instruction.opcode for node in nodes for instruction in node.instructions]
    # Only a fence overwrites the barrier's payload, so the rarer of the two makes it again.
    fences = opcodes.count(FENCE) + list(waits.values()).count(sequences.FENCE)
    keeps_id = opcodes.count(BARRIER) > fences + bool(fences)
    bodies = [_body(node, waits, keeps_id, program) for node in nodes]
    assembler = Assembler(program.width)
    for code in sequences.BARRIER_ID * keeps_id:
        assembler.add(code, program.location, program.blocks[0].name)
    if any(computes_in_floats(code.instruction) for body in bodies for code, _ in body):
        for code in sequences.set_float_mode(program.float_mode):
            assembler.add(code, program.location, program.blocks[0].name)
    for node, body, (before, after) in zip(nodes, bodies, plan_branches(nodes), strict=True):
        assembler.add_branches(before, node.block.location, node.block.name)
        for code, location in body:
            assembler.add(code, location, node.block.name)
        assembler.add_branches(after, node.location, node.block.name)
    return assembler.finish()


def _body(
    node: Node,
    waits: dict[tuple[int, int], tuple[sequences.Encoded, ...]],
    keeps_id: bool,
    program: ir.Program,
) -> list[tuple[sequences.Encoded, ir.Location | None]]:
    body = []
    for position, instruction in enumerate(node.instructions):
        opcode, location = instruction.opcode, instruction.location
        if opcode is FENCE:
            body += [(code, location) for code in sequences.FENCE + sequences.BARRIER_ID * keeps_id]
        elif opcode is BARRIER:
            before = waits.get((node.index, position), ())
            before += sequences.BARRIER_ID * (before == sequences.FENCE or not keeps_id)
            body += [(code, location) for code in before + sequences.BARRIER]
        elif opcode is not SUBGROUP_BARRIER:
            body.append((encode_instruction(instruction, program), location))
    if not node.targets:
        ending = sequences.TRAP if node.traps else sequences.END_OF_THREAD
        body += [(code, node.location) for code in ending]
    return body
