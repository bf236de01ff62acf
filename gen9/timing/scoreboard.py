"""How long a thread that had its EU to itself would spend at each instruction.

A thread issues in order, and stalls until the registers that an instruction names are ready.
A block starts with what its predecessors left in flight, averaged by how often each led there.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from gen9.binary.statistics import bytes_read, bytes_written, registers_in
from gen9.machine.control_flow import InstructionGraph
from gen9.machine.instruction import ArfKind, Instruction, Register, Source, sets_flag
from gen9.machine.opcodes import FORMS, Form
from gen9.timing import constants
from gen9.timing.costs import Cost

_Name = int | tuple[ArfKind, int]  # a general register, or an architecture register
_InFlight = dict[_Name, float]  # the cycles until each is ready

_START = -1  # stands for a block before the first, which leaves nothing in flight
_WALKS = 3  # the later ones start a loop with what its last pass left, which is its steady state


class _Step(NamedTuple):
    offset: int
    issue: float
    needs: list[_Name]
    gives: dict[_Name, float]  # with their latencies


def thread_cycles(
    graph: InstructionGraph, costs: Mapping[int, Cost], issued: Mapping[int, float], threads: int
) -> dict[int, float]:
    """The mean stall and issue time of each instruction that ran."""
    blocks = _blocks(graph, costs)
    sources: dict[int, list[int]] = defaultdict(list)
    for first, steps in blocks.items():
        for successor in graph.thread_successors(steps[-1].offset):
            sources[successor].append(first)
    sources[0].append(_START)
    issued = {**issued, _START: threads}
    left: dict[int, _InFlight] = {first: {} for first in (_START, *blocks)}
    cycles: dict[int, float] = {}
    for _ in range(_WALKS):
        previous = _START
        for first, steps in blocks.items():
            ready: _InFlight = defaultdict(float)
            for source, share in _shares(first, previous, sources[first], issued).items():
                for name, remaining in left[source].items():
                    ready[name] += share * remaining
            left[first], previous = _walk(steps, ready, cycles), first
    return cycles


def _walk(steps: list[_Step], ready: _InFlight, cycles: dict[int, float]) -> _InFlight:
    now = 0.0
    for offset, issue, needs, gives in steps:
        done = max([now, *(ready.get(name, 0) for name in needs)]) + issue
        cycles[offset], now = done - now, done
        ready.update({name: now + latency for name, latency in gives.items()})
    return {name: time - now for name, time in ready.items() if time > now}


def _shares(
    block: int, previous: int, sources: list[int], issued: Mapping[int, float]
) -> dict[int, float]:
    """The share of a block's entries that come from each predecessor.

    Edges are not counted, so the block above is taken to fall through as often as it can.
    """
    shares = {}
    if previous in sources:
        shares[previous] = min(issued[previous] / issued[block], 1)
    jumps = [source for source in sources if source != previous]
    rest, total = 1 - sum(shares.values()), sum(issued[source] for source in jumps)
    return shares | {source: rest * issued[source] / total for source in jumps}


def _blocks(graph: InstructionGraph, costs: Mapping[int, Cost]) -> dict[int, list[_Step]]:
    branches = [at for at in costs if FORMS[graph.code[at].opcode] is Form.BRANCH]
    targets = {target for at in branches for target in graph.thread_successors(at)}
    blocks: dict[int, list[_Step]] = {}
    steps: list[_Step] = []
    follows = None
    for at, cost in costs.items():
        instruction = graph.code[at]
        if at != follows or at in targets:
            steps = blocks[at] = []
        steps.append(_step(at, instruction, cost))
        follows = at + instruction.size
    return blocks


def _step(offset: int, instruction: Instruction, cost: Cost) -> _Step:
    written = [*registers_in(bytes_written(instruction)), *_special(instruction.destination)]
    needs: list[_Name] = [*registers_in(bytes_read(instruction))]
    for operand in (instruction.destination, *instruction.sources):
        if isinstance(operand, Register) and operand.address is not None:
            needs.append((ArfKind.a, 0))
        needs += _special(operand)
    if instruction.writes_accumulator or instruction.opcode in ("mac", "mach"):
        written.append((ArfKind.acc, 0))
    gives = dict.fromkeys(written, cost.latency)
    if instruction.predicate is not None:
        needs += _flags(instruction)
    if sets_flag(instruction):
        gives |= dict.fromkeys(_flags(instruction), max(cost.latency, constants.FLAG_LATENCY))
    return _Step(offset, cost.issue, needs + written, gives)


def _flags(instruction: Instruction) -> list[_Name]:
    """The flag bytes of an instruction's channels.

    Flags are tracked by the byte, so that the halves of a wide compare overlap.
    """
    flag = instruction.flag
    first = 32 * flag.register + 16 * flag.half + instruction.channel_offset
    return _flag_bytes(first // 8, -(-instruction.exec_size // 8))


def _flag_bytes(first: int, count: int) -> list[_Name]:
    return [(ArfKind.f, byte) for byte in range(first, first + count)]


def _special(operand: Source | None) -> list[_Name]:
    if not isinstance(operand, Register):
        return []
    if operand.arf is ArfKind.f:
        return _flag_bytes(4 * operand.number + operand.offset, operand.type.size)
    return [(operand.arf, operand.number)] if operand.arf in (ArfKind.a, ArfKind.acc) else []
