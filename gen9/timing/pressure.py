"""Register pressure before spilling, by liveness over the bytes of registers and spill slots.

A set of bytes is an int with a bit for each, in which the slots come after the register file.
Spills and fills are copies, and a value that has several copies counts once. Liveness follows one
lane's path; what the lanes that wait elsewhere still need is added afterwards.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from gen9.binary.model import Binary
from gen9.binary.statistics import (
    bytes_at_start,
    bytes_read,
    bytes_written,
    registers_in,
    spill_messages,
    union,
)
from gen9.machine.control_flow import InstructionGraph, graph_of
from gen9.machine.instruction import GRF_BYTES, GRF_COUNT, Instruction, Register
from gen9.machine.messages import lengths
from ir.analysis.worklist import Worklist

_Masks = dict[int, int]  # by byte offset
_Mirrors = dict[int, int]  # by register, the slot that has the same contents

_FILE_BYTES = GRF_COUNT * GRF_BYTES
_FILE, _REGISTER = (1 << _FILE_BYTES) - 1, (1 << GRF_BYTES) - 1


def _bytes_of(first: int, length: int) -> int:
    """The bytes of a run of registers or slots."""
    return (1 << length * GRF_BYTES) - 1 << first * GRF_BYTES


class _Copy(NamedTuple):
    """A spill or a fill, as a copy of `length` registers or slots."""

    source: int
    target: int
    length: int

    def needs(self, live_after: int) -> int:
        """The bytes of the source whose copies are live."""
        copied = live_after >> self.target * GRF_BYTES & _bytes_of(0, self.length)
        return copied << self.source * GRF_BYTES


def pressure(binary: Binary) -> dict[int, int]:
    """For each instruction, the most registers that live values need just before it or just after.

    Spilled values are among them, so it can be more than the register file has.
    """
    graph = graph_of(binary.name, bytes(binary.code), binary.width)
    reads = {at: bytes_read(instruction) for at, instruction in graph.code.items()}
    writes = {at: bytes_written(instruction) for at, instruction in graph.code.items()}
    copies = _find_copies(bytes(binary.code), graph)
    for at, copy in copies.items():
        reads[at] &= ~_bytes_of(copy.source, copy.length)
        writes[at] = _bytes_of(copy.target, copy.length)
    results = {at: 0 if at in copies else mask for at, mask in writes.items()}
    before, after = _live(graph, reads, writes, copies)
    if indirect := [at for at, instruction in graph.code.items() if _reads_indirectly(instruction)]:
        # What is written and never read by name must be there to be read through a0.
        unread = union(results[at] & ~after[at] for at in graph.code)
        reads.update({at: reads[at] | unread for at in indirect})
        before, after = _live(graph, reads, writes, copies)
    waiting = _needed_by_waiting_lanes(graph, before)
    # A predicated write ends no life, so without this its register would be live from the start.
    filled = _filled(graph, writes, bytes_at_start(binary.payload, binary.width))
    mirrors_before, mirrors_after = _find_mirrors(graph, writes, copies) if copies else ({}, {})
    return {
        at: max(
            _demand((before[at] | waiting[at]) & filled[at], mirrors_before.get(at, {})),
            _demand(
                (after[at] & (filled[at] | writes[at]) | waiting[at] & filled[at] | results[at]),
                mirrors_after.get(at, {}),
            ),
        )
        for at in graph.code
    }


def _demand(live: int, mirrors: _Mirrors) -> int:
    """The registers that some live bytes need. Small spilled values could share one."""
    for register, slot in mirrors.items():
        if held := live >> register * GRF_BYTES & _REGISTER:
            live = live ^ held << register * GRF_BYTES | held << slot * GRF_BYTES
    return len(registers_in(live & _FILE)) + -(-(live >> _FILE_BYTES).bit_count() // GRF_BYTES)


def _find_copies(code: bytes, graph: InstructionGraph) -> dict[int, _Copy]:
    """The spills and fills that can run. Their slots are numbered in a row, after the registers."""
    messages = {at: each for at, each in spill_messages(code).items() if at in graph.code}
    slots = sorted({slot for each in messages.values() for slot in each.slots})
    numbers = {slot: GRF_COUNT + number for number, slot in enumerate(slots)}
    copies = {}
    for at, (is_spill, moved) in messages.items():
        instruction, slot = graph.code[at], numbers[moved.start]
        stated = lengths(instruction)
        is_split = stated is not None and stated.second_payload > 0
        data = instruction.sources[is_split] if is_spill else instruction.destination
        if isinstance(data, Register) and data.arf is None:
            first = data.number + (is_spill and not is_split)  # after the header
            copies[at] = _Copy(*((first, slot) if is_spill else (slot, first)), len(moved))
    return copies


def _find_mirrors(
    graph: InstructionGraph, writes: _Masks, copies: Mapping[int, _Copy]
) -> tuple[dict[int, _Mirrors], dict[int, _Mirrors]]:
    """The registers that equal a slot on every path, before each instruction and after it."""
    before: dict[int, _Mirrors] = {0: {}}
    after: dict[int, _Mirrors] = {}
    worklist = Worklist([0])
    for at in worklist:
        changed = set(registers_in(writes[at] & _FILE))
        pairs: _Mirrors = {}
        if copy := copies.get(at):
            changed.update(range(copy.target, copy.target + copy.length))
            register, slot = sorted((copy.source, copy.target))
            pairs = {register + n: slot + n for n in range(copy.length)}
        kept = {r: slot for r, slot in before[at].items() if changed.isdisjoint((r, slot))}
        after[at] = kept | pairs
        for successor in graph.thread_successors(at) & graph.code.keys():
            known = before.get(successor)
            common = after[at] if known is None else dict(known.items() & after[at].items())
            if common != known:
                before[successor] = common
                worklist.add(successor)
    return before, after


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


def _live(
    graph: InstructionGraph, reads: _Masks, writes: _Masks, copies: Mapping[int, _Copy]
) -> tuple[_Masks, _Masks]:
    def live_before(at: int, live_after: int) -> int:
        instruction = graph.code[at]
        whole = instruction.predicate is None or instruction.opcode == "sel"
        copied = copies[at].needs(live_after) if at in copies else 0
        return reads[at] | copied | (live_after & ~writes[at] if whole else live_after)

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
