"""Moves the loads from constant offsets out of a loop's head, if the loop cannot change them.

They go in a new block on the way in, so that they run, and may stray, only if the loop does.
"""

from __future__ import annotations

import ir
from ir.analysis.lanes import is_plain
from ir.analysis.loops import LoopNest
from ir.analysis.memory import PRIVATE, Memory
from ir.analysis.values import Values
from ir.blocks import Edge, Jump
from ir.opcodes import SURFACE_READ
from ir.passes.editor import Editor
from ir.passes.rewrite import with_code, with_edges

_MOST_LOADS = 4  # for a loop; each keeps up to two registers


def _is_fixed(step: ir.Instruction, width: int) -> bool:
    if step.opcode is not SURFACE_READ or not isinstance(step.sources[1], ir.Imm):
        return False
    return not (step.volatile or step.predicate) and is_plain(step, width)


def hoist_loads(program: ir.Program) -> ir.Program:
    """The program with its loops' invariant loads made before them."""
    values, width, blocks = Values(program), program.width, list(program.blocks)
    heads = {to for at, targets in enumerate(values.graph.successors) for to in targets if to <= at}
    if not any(_is_fixed(step, width) for head in heads for step in blocks[head].instructions):
        return program
    e, memory, entrances = Editor(program), Memory(program), dict[int, ir.Block]()
    for loop in LoopNest(program).loops:
        head = blocks[loop.head]
        if loop.head not in heads or len(loop.entries) != 1 or loop.entries[0] > loop.head:
            continue
        loads = [
            step
            for step in head.instructions
            if _is_fixed(step, width)
            and not memory.space(step) & (memory.repeats[loop.head] | PRIVATE)
            and all(isinstance(r, ir.Null) or values.is_value(r) for r in step.results)
        ][:_MOST_LOADS]
        if not loads:
            continue
        before, name = blocks[loop.entries[0]], e.block_name("loads")
        assert before.terminator is not None
        (inward,) = (edge for edge in before.edges if edge.target == head.name)
        edges = [Edge(name) if edge is inward else edge for edge in before.edges]
        onward = Jump(inward, location=before.terminator.location)
        entrances[loop.head] = ir.Block(name, (), loads, onward, location=head.location)
        blocks[loop.entries[0]] = with_code(
            before, before.instructions, with_edges(before.terminator, edges)
        )
        moved = set(map(id, loads))
        blocks[loop.head] = with_code(head, [s for s in head.instructions if id(s) not in moved])
    return e.finish([b for n, block in enumerate(blocks) for b in (entrances.get(n), block) if b])
