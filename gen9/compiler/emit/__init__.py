"""From the last IR to machine code."""

from __future__ import annotations

import ir
from gen9.compiler.emit import sequences
from gen9.compiler.emit.assembler import Line, Listing
from gen9.compiler.emit.branches import plan_branches
from gen9.compiler.emit.encoding import computes_in_floats, spell
from gen9.compiler.emit.fences import barriers_to_fence
from gen9.compiler.emit.graph import Node, flow_graph
from ir.opcodes import BARRIER, FENCE, SUBGROUP_BARRIER

__all__ = ["Line", "emit"]


def emit(program: ir.Program) -> tuple[bytes, list[Line]]:
    """The code, and each machine instruction's byte offset, source location and IR block."""
    nodes = flow_graph(program)
    fenced = barriers_to_fence(nodes)
    bodies = [_body(node, fenced, program) for node in nodes]
    listing = Listing(program.width)
    if any(computes_in_floats(code.instruction) for body in bodies for code, _ in body):
        listing.add(sequences.KEEP_DENORMALS, program.location, program.blocks[0].name)
    for node, body, (before, after) in zip(nodes, bodies, plan_branches(nodes), strict=True):
        listing.add_branches(before, node.block.location, node.block.name)
        for code, location in body:
            listing.add(code, location, node.block.name)
        listing.add_branches(after, node.location, node.block.name)
    return listing.finish()


def _body(
    node: Node, fenced: set[tuple[int, int]], program: ir.Program
) -> list[tuple[sequences.Code, ir.Location | None]]:
    body = []
    for position, instruction in enumerate(node.instructions):
        opcode, location = instruction.opcode, instruction.location
        if opcode is FENCE or (node.index, position) in fenced:
            body += [(code, location) for code in sequences.FENCE]
        if opcode is BARRIER:
            body += [(code, location) for code in sequences.BARRIER]
        elif opcode is not FENCE and opcode is not SUBGROUP_BARRIER:
            body.append((spell(instruction, program), location))
    if not node.targets:
        ending = sequences.TRAP if node.traps else sequences.END_OF_THREAD
        body += [(code, node.location) for code in ending]
    return body
