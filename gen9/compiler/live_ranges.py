"""The room that virtual registers take in the register file, slot by slot.

A register is cut into *parts* wherever only messages reach across, so that each half of a SIMD32
value and each component of a response lives, and spills, by itself. A part is known by a key, and
the first part of a register has its index. Step n reads at slot 2n and writes at 2n + 1.
"""

from __future__ import annotations

import bisect
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import ir
from gen9.compiler.operands import allocated_size, general_registers, stride_of
from gen9.machine.instruction import GRF_BYTES, GRF_COUNT
from ir.analysis.footprints import Footprint, byte_range, extent_of
from ir.analysis.thread_liveness import Step, ThreadLiveness, steps_of
from ir.bit_sets import members
from ir.message import DWORD_BYTES
from ir.opcodes import SURFACE_MESSAGE

PAIR_BYTES = 2 * GRF_BYTES
_LOOP_WEIGHT, _DEEPEST_WEIGHED = 8, 6

Ranges: TypeAlias = list[list[int]]  # in order, each with its first and last slot


class Loop(NamedTuple):
    """A range of the layout that repeats: its first step, and the one past its last."""

    start: int
    end: int


def weight_at(depth: int) -> int:
    """How often code is taken to run, so many loops deep."""
    return int(_LOOP_WEIGHT ** min(depth, _DEEPEST_WEIGHED))


def demand_of(ranges: dict[int, Ranges], size_of: Callable[[int], int], steps: int) -> list[int]:
    """The sum of the sizes of what is live, at each slot of so many steps."""
    changes = [0] * (2 * steps + 1)
    for key, each in ranges.items():
        size = size_of(key)
        for start, end in each:
            changes[start] += size
            changes[end + 1] -= size
    return list(itertools.accumulate(changes[:-1]))


class LiveRanges:
    """The parts of a program's virtual registers, with their sizes, references and live ranges."""

    def __init__(self, program: ir.Program) -> None:
        self.program = program
        self.payload = _payload_places(program)  # by key, the byte where it arrives
        # By step, as is `steps`. A terminator is None.
        self.code = [each for block in program.blocks for each in (*block.instructions, None)]
        self.named = _named_registers(program)
        self.sizes = [allocated_size(register.size) for register in program.registers]
        self.offsets = [0] * len(self.sizes)  # of each part in its register
        self.owners = list(range(len(self.sizes)))  # the register of each part
        self._keys: dict[int, list[int]] = {}  # of a cut register, for each 32 bytes
        self.ties: list[tuple[int, list[int]]] = []  # parts that must adjoin, and at which slot
        by_block = steps_of(program)
        self.steps = list(itertools.chain.from_iterable(by_block))
        self.starts = [0, *itertools.accumulate(map(len, by_block))]  # each block's first step
        self._cut_registers()
        self.liveness = ThreadLiveness(program, by_block)
        self.loops = _nests(
            dict(self.liveness.latches), self.starts
        )  # around each block, outermost first
        self.references: dict[int, list[int]] = {}  # the steps that touch each part
        for number, step in enumerate(self.steps):
            for key, _, _ in step.reads + step.writes:
                if (known := self.references.get(key)) is None:
                    self.references[key] = [number]
                elif known[-1] != number:
                    known.append(number)
        ranges = self.liveness.ranges(self.payload)
        self.ranges = {key: each for key, each in ranges.items() if key >= 0}
        self.flag_ranges = {key: each for key, each in ranges.items() if key < 0}
        self.late = set(self._late_reads())  # each as a step and a key
        for number, key in self.late:
            if (around := self.range_at(key, 2 * number)) and around[1] == 2 * number:
                around[1] += 1

    @property
    def usable(self) -> list[int]:
        """The general registers to allocate. r0 keeps the header, and r127 is the emitter's."""
        return [number for number in range(1, GRF_COUNT - 1) if number not in self.named]

    def key_of(self, operand: ir.VReg) -> int:
        """The part in which an operand starts."""
        keys = self._keys.get(operand.index)
        return keys[operand.offset // GRF_BYTES] if keys else operand.index

    def block_of(self, step: int) -> int:
        return bisect.bisect(self.starts, step) - 1

    def loops_at(self, step: int) -> tuple[Loop, ...]:
        return self.loops[self.block_of(step)]

    def range_at(self, key: int, slot: int) -> list[int] | None:
        """The range of a part that holds a slot, if it is live there."""
        ranges = self.ranges[key] if key >= 0 else self.flag_ranges[key]
        found = ranges[bisect.bisect(ranges, [slot + 1]) - 1]
        return found if found[0] <= slot <= found[1] else None

    def is_written(self, key: int, step: int) -> bool:
        return any(access.key == key for access in self.steps[step].writes)

    @functools.cached_property
    def demand(self) -> list[int]:
        """The bytes that are live at each slot."""
        return demand_of(self.ranges, self.sizes.__getitem__, len(self.steps))

    def _cut_registers(self) -> None:
        """Makes the parts, and rewrites the steps' footprints to name them."""
        sizes, wide = self.sizes, []
        # By register, a bit for each boundary of 32 bytes.
        edges: dict[int, int] = {}
        crossed: dict[int, int] = dict.fromkeys(self.payload, -1)
        for number, (instruction, step) in enumerate(zip(self.code, self.steps, strict=True)):
            is_wide = False
            for key, bytes, _ in step.reads + step.writes:
                if key >= 0 and sizes[key] > GRF_BYTES:
                    is_wide, (ends, inside) = True, _boundaries(bytes)
                    edges[key] = edges.get(key, 0) | ends
                    if inside and instruction and instruction.opcode is not SURFACE_MESSAGE:
                        crossed[key] = crossed.get(key, 0) | inside
            if is_wide:
                wide.append(number)
                if instruction and instruction.opcode is SURFACE_MESSAGE:
                    for key, inside in _loose_spans(instruction, step):
                        crossed[key] = crossed.get(key, 0) | inside
        for index, ends in edges.items():
            count = sizes[index] // GRF_BYTES
            if cuts := ends & ~crossed.get(index, 0) & (1 << count) - 2:
                self._cut(index, [*members(cuts), count])
        for number in wide if self._keys else ():
            self._rename(self.steps[number].reads, 2 * number)
            self._rename(self.steps[number].writes, 2 * number + 1)

    def _cut(self, index: int, cuts: list[int]) -> None:
        self.sizes[index] = cuts[0] * GRF_BYTES
        self._keys[index] = keys = [index] * cuts[0]
        for first, end in itertools.pairwise(cuts):
            keys += [len(self.sizes)] * (end - first)
            self.sizes.append((end - first) * GRF_BYTES)
            self.offsets.append(first * GRF_BYTES)
            self.owners.append(index)

    def _rename(self, accesses: list[Footprint], slot: int) -> None:
        renamed = []
        for access in accesses:
            index, bytes, channels = access
            if index not in self._keys:
                renamed.append(access)
                continue
            start, end = extent_of(bytes)
            keys = [*dict.fromkeys(self._keys[index][start // GRF_BYTES : -(-end // GRF_BYTES)])]
            if len(keys) == 1:
                renamed.append(Footprint(keys[0], bytes, channels))
                continue
            self.ties.append((slot, keys))
            for key in keys:
                own = byte_range(self.offsets[key], self.sizes[key])
                renamed.append(Footprint(key, bytes & own, channels and channels & own))
        accesses[:] = renamed

    def _late_reads(self) -> Iterator[tuple[int, int]]:
        """The sources that cannot share room with their instruction's result.

        The EU writes two registers in two passes, and the first must spare what the second reads.
        """
        for number, (instruction, step) in enumerate(zip(self.code, self.steps, strict=True)):
            if not (instruction and step.writes) or instruction.opcode is SURFACE_MESSAGE:
                continue
            target, lanes = instruction.results[0], instruction.exec_size
            if type(target) is not ir.VReg or not _boundaries(step.writes[0].bytes)[1]:
                continue
            pitch = _pitch(target, lanes)
            for source in instruction.sources:
                if type(source) is not ir.VReg:
                    continue
                key = self.key_of(source)
                is_askew = self.payload.get(key, 0) % PAIR_BYTES  # it arrives across two pairs
                if is_askew or pitch is None or _pitch(source, lanes) != pitch:
                    yield number, key


def _pitch(operand: ir.VReg, lanes: int) -> int | None:
    """The bytes from lane to lane, of an operand that starts a pair of registers."""
    stride = stride_of(operand.region, lanes)
    return None if operand.offset % PAIR_BYTES else stride and stride * operand.type.size


@functools.lru_cache(maxsize=1024)
def _boundaries(bytes: int) -> tuple[int, int]:
    """The boundaries of 32 bytes at the two ends of a footprint, and those inside it."""
    start, end = extent_of(bytes)
    first, last = 1 << start // GRF_BYTES, 1 << -(-end // GRF_BYTES)
    return first | last, last - 2 * first


def _loose_spans(message: ir.Instruction, step: Step) -> Iterator[tuple[int, int]]:
    """The boundaries inside each span that is longer than what its lanes touch."""
    for operands, accesses in ((message.sources, step.reads), (message.results, step.writes)):
        for span in operands:
            if type(span) is ir.Span and type(start := span.start) is ir.VReg:
                whole = _boundaries(byte_range(start.offset, span.length * GRF_BYTES))
                if not any(
                    a.key == start.index and _boundaries(a.bytes) == whole for a in accesses
                ):
                    yield start.index, whole[1]


def _named_registers(program: ir.Program) -> set[int]:
    """The general registers that a program names itself."""
    return {
        number
        for instruction in program.instructions()
        for operand in instruction.results + instruction.sources
        if type(operand) is ir.Grf or type(operand) is ir.Span
        for number in general_registers(operand, instruction.exec_size)
    }


def _payload_places(program: ir.Program) -> dict[int, int]:
    layout, places, end = program.payload, {}, GRF_BYTES
    for entry in layout.local_ids:
        if isinstance(entry, ir.VReg):
            places[entry.index] = end
            end += max(program.width * ir.u16.size, GRF_BYTES)
    for value in sorted(layout.values, key=lambda value: -value.register.type.size):
        if isinstance(value.register, ir.VReg):
            places[value.register.index] = end
            end += max(value.register.type.size, DWORD_BYTES)
    return places


def _nests(latches: dict[int, int], starts: list[int]) -> list[tuple[Loop, ...]]:
    """The loops around each block. One that starts in another and ends later prolongs it."""
    later: list[int] = []
    for head in sorted(latches, reverse=True):
        while later and later[-1] <= latches[head]:
            latches[head] = max(latches[head], latches[later.pop()])
        later.append(head)
    nests: list[tuple[Loop, ...]] = []
    around: tuple[Loop, ...] = ()
    for position, start in enumerate(starts[:-1]):
        while around and around[-1].end <= start:
            around = around[:-1]
        if position in latches:
            around += (Loop(start, starts[latches[position] + 1]),)
        nests.append(around)
    return nests
