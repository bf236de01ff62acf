"""Register pressure, by liveness over the bytes of the register file.

A set of bytes is an int with a bit for each. Liveness follows one lane's path; what the lanes
that wait elsewhere still need is added afterwards.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from gen9.binary.model import Binary
from gen9.binary.statistics import bytes_at_start, bytes_read, bytes_written, registers_in, union
from gen9.machine.control_flow import InstructionGraph, graph_of
from gen9.machine.instruction import Instruction, Register
from ir.analysis.worklist import Worklist

_Masks = dict[int, int]  # by byte offset


def pressure(binary: Binary) -> dict[int, int]:
    """For each instruction, the most registers with a live byte just before it or just after."""
    graph = graph_of(binary.name, bytes(binary.code), binary.width)
    reads = {at: bytes_read(instruction) for at, instruction in graph.code.items()}
    writes = {at: bytes_written(instruction) for at, instruction in graph.code.items()}
    before, after = _live(graph, reads, writes)
    if indirect := [at for at, instruction in graph.code.items() if _reads_indirectly(instruction)]:
        # What is written and never read by name must be there to be read through a0.
        unread = union(writes[at] & ~after[at] for at in graph.code)
        reads.update({at: reads[at] | unread for at in indirect})
        before, after = _live(graph, reads, writes)
    waiting = _needed_by_waiting_lanes(graph, before)
    # A predicated write ends no life, so without this its register would be live from the start.
    filled = _filled(graph, writes, bytes_at_start(binary.payload, binary.width))
    return {
        at: max(
            len(registers_in((before[at] | waiting[at]) & filled[at])),
            len(registers_in((after[at] | waiting[at]) & filled[at] | writes[at])),
        )
        for at in graph.code
    }


def _reads_indirectly(instruction: Instruction) -> bool:
    return any(isinstance(s, Register) and s.address is not None for s in instruction.sources)


def _spread(
    masks: _Masks,
    edges: Mapping[int, Iterable[int]],
    through: Callable[[int, int], int],
    *,
    backward: bool = False,
) -> _Masks:
    """Grows `masks` along the edges until nothing changes."""
    worklist = Worklist(masks, descending=backward)
    for at in worklist:
        passed = through(at, masks[at])
        for other in edges[at]:
            if passed & ~masks[other]:
                masks[other] |= passed
                worklist.add(other)
    return masks


def _live(graph: InstructionGraph, reads: _Masks, writes: _Masks) -> tuple[_Masks, _Masks]:
    def live_before(at: int, live_after: int) -> int:
        instruction = graph.code[at]
        whole = instruction.predicate is None or instruction.opcode == "sel"
        return reads[at] | (live_after & ~writes[at] if whole else live_after)

    predecessors: dict[int, list[int]] = {at: [] for at in graph.code}
    for at, successors in graph.lane_successors.items():
        for successor in successors:
            predecessors[successor].append(at)
    after = _spread(dict.fromkeys(graph.code, 0), predecessors, live_before, backward=True)
    return {at: live_before(at, mask) for at, mask in after.items()}, after


def _filled(graph: InstructionGraph, writes: _Masks, at_start: int) -> _Masks:
    """The bytes that may hold something before each instruction."""
    edges = {at: graph.thread_successors(at) & graph.code.keys() for at in graph.code}
    masks = dict.fromkeys(graph.code, at_start)
    return _spread(masks, edges, lambda at, mask: mask | writes[at])


def _needed_by_waiting_lanes(graph: InstructionGraph, live: _Masks) -> _Masks:
    """The bytes that lanes waiting elsewhere still need, at each instruction."""
    needed = dict.fromkeys(graph.code, 0)
    for at, instruction in graph.code.items():
        target = graph.target(at)
        if target is None or instruction.opcode == "jmpi":
            continue
        following = at + instruction.size
        first, waits_at = (following, target) if target > at else (target, following)
        for inside in range(first, waits_at, 8):
            if inside in needed:
                needed[inside] |= live.get(waits_at, 0)
    return needed
