"""Register allocation by linear scan, over the dwords of the 128 general registers.

r0 keeps the thread header and r127 is the emitter's. If the rest do not hold everything, a few are
reserved as spill temporaries. A spilled register lives in scratch memory, and passes through them
for each instruction that touches it.

Spills and fills move whole registers under NoMask. So a write that leaves bytes which matter, to
its own lanes or to waiting ones, is preceded by a fill as a read is.
"""

from __future__ import annotations

import functools
import heapq
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import attrs

import ir
from gen9.compiler.checker import check_allocation
from gen9.compiler.operands import allocated_size, general_registers, stride_of
from gen9.compiler.payload import HEADER
from gen9.compiler.resources.surfaces import scratch_array
from gen9.machine.instruction import GRF_BYTES, GRF_COUNT
from ir.addresses import SCRATCH_BASE_BYTE
from ir.analysis.footprints import byte_range, extent_of
from ir.analysis.thread_liveness import Step, ThreadLiveness
from ir.analysis.waiting import loop_depths
from ir.bit_sets import lowest
from ir.message import DWORD_BYTES, MessageKind
from ir.opcodes import SURFACE_MESSAGE
from ir.operands import SCALAR, SCRATCH_SURFACE, Operand
from ir.passes.rewrite import with_reads, with_writes
from ir.program import array_offsets
from ir.validation.operands import extent

_PAIR_BYTES = 2 * GRF_BYTES
_LOOP_WEIGHT, _DEEPEST_WEIGHED = 8, 6

_FILE_DWORDS = GRF_COUNT * GRF_BYTES // DWORD_BYTES

_REACH = 128 << 10  # of a scratch message's offset; past it, the header's base has to move
_BLOCK_LENGTHS = (4, 2, 1)

_LAST = GRF_COUNT - 1


class _LiveInterval(NamedTuple):
    """A virtual register's live interval, with the room that it needs and its spill cost."""

    start: int  # slots, as `ThreadLiveness.intervals` counts them
    end: int
    key: int  # the register's index
    size: int  # in bytes, as is the alignment
    alignment: int
    cost: int  # how often it may be touched


class _LiveIntervals:
    """The live intervals of a program, in order of their starts, and its fixed registers."""

    def __init__(self, program: ir.Program) -> None:
        self.program = program
        self.liveness = liveness = ThreadLiveness(program)
        self.named: set[int] = set()  # general registers that the program names itself
        self.payload = _payload_places(program)  # by index, the byte where it arrives
        intervals = {key: slots for key, slots in liveness.intervals().items() if key >= 0}
        costs = dict.fromkeys(intervals, 0)
        slot = 0
        for block, steps, depth in zip(
            program.blocks, liveness.steps, loop_depths(program), strict=True
        ):
            weight = _LOOP_WEIGHT ** min(depth, _DEEPEST_WEIGHED)
            for instruction, step in zip(block.instructions, steps, strict=False):
                for access in step.reads + step.writes:
                    if access.key >= 0:
                        costs[access.key] += weight
                for operand in instruction.results + instruction.sources:
                    if not isinstance(operand, ir.VReg):
                        self.named.update(general_registers(operand, instruction.exec_size))
                for index in _read_late(instruction):
                    intervals[index][1] = max(intervals[index][1], slot + 1)
                slot += 2
            slot += 2
        self.all = sorted(
            _LiveInterval(
                -1 if index in self.payload else start, end, index, *self._room(index), costs[index]
            )
            for index, (start, end) in intervals.items()
        )

    def _room(self, index: int) -> tuple[int, int]:
        """A register's size and alignment.

        A small one lies in one general register, and a large one starts an even one.
        """
        declared = self.program.registers[index]
        size = allocated_size(declared.size)
        return size, max(min(size, _PAIR_BYTES), declared.alignment)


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


def _read_late(instruction: ir.Instruction) -> list[int]:
    """The sources of an instruction that cannot share room with its result.

    The EU writes two registers in two passes, and the first must spare what the second reads.
    """
    lanes, target = instruction.exec_size, next(iter(instruction.results), None)
    if instruction.opcode is SURFACE_MESSAGE or not isinstance(target, ir.VReg):
        return []
    if target.offset % GRF_BYTES + extent(target, lanes) <= GRF_BYTES:
        return []

    def step(operand: ir.VReg) -> int | None:
        stride = stride_of(operand.region, lanes)
        return None if operand.offset % _PAIR_BYTES else stride and stride * operand.type.size

    return [
        source.index
        for source in instruction.sources
        if isinstance(source, ir.VReg) and (step(target) is None or step(source) != step(target))
    ]


def _linear_scan(live: _LiveIntervals, usable: Iterable[int]) -> dict[int, int]:
    """Assigns each virtual register its first byte. One that is left out is spilled."""
    free = file = sum(_dword_bits(number * GRF_BYTES, GRF_BYTES) for number in usable)
    places = dict(live.payload)
    active: dict[int, _LiveInterval] = {}
    ends: list[tuple[int, int]] = []

    def release(index: int) -> None:
        nonlocal free
        free |= _dword_bits(places[index], active.pop(index).size) & file

    for interval in live.all:
        while ends and ends[0][0] < interval.start:
            if (index := heapq.heappop(ends)[1]) in active:
                release(index)
        place = places.get(interval.key)
        while place is None and (place := _find_room(free, interval)) is None:
            rivals = (rival for rival in active.values() if rival.key not in live.payload)
            victim = _choose_spill(interval, rivals)
            if victim is interval:
                break
            release(victim.key)
            del places[victim.key]
        if place is not None:
            places[interval.key], active[interval.key] = place, interval
            free &= ~_dword_bits(place, interval.size)
            heapq.heappush(ends, (interval.end, interval.key))
    return places


def _dword_bits(start: int, size: int) -> int:
    return (1 << size // DWORD_BYTES) - 1 << start // DWORD_BYTES


@functools.cache
def _multiples(step: int) -> int:
    return sum(1 << n for n in range(0, _FILE_DWORDS, step))


def _find_room(free: int, interval: _LiveInterval) -> int | None:
    """The first byte of a free place for an interval. `free` has a bit for each free dword.

    Whole registers go low and scalars high, so that scalars do not break up the runs.
    """
    starts, run, wanted = free, 1, interval.size // DWORD_BYTES
    while run < wanted:
        step = min(run, wanted - run)
        starts &= starts >> step
        run += step
    starts &= _multiples(interval.alignment // DWORD_BYTES)
    if not starts:
        return None
    return DWORD_BYTES * (starts.bit_length() - 1 if interval.size < GRF_BYTES else lowest(starts))


def _choose_spill(interval: _LiveInterval, rivals: Iterable[_LiveInterval]) -> _LiveInterval:
    """The interval to spill: that which frees most room for longest, for the fewest messages."""
    useful = (rival for rival in rivals if rival.size >= min(interval.size, GRF_BYTES))
    return min(
        (interval, *useful),
        key=lambda one: one.cost / (min(one.size, GRF_BYTES) * (one.end - interval.start + 1)),
    )


class _SpillTemporary(NamedTuple):
    """The part of a spilled register that one instruction touches, in general registers."""

    key: int  # the register's index
    first: int
    end: int

    @property
    def bytes(self) -> int:
        return byte_range(self.first * GRF_BYTES, (self.end - self.first) * GRF_BYTES)


def _spill_temporaries(
    instruction: ir.Instruction, step: Step, places: Mapping[int, int]
) -> list[_SpillTemporary]:
    if all(a.key < 0 or a.key in places for a in step.reads + step.writes):
        return []
    extents = [(a.key, *extent_of(a.bytes)) for a in step.reads + step.writes if a.key >= 0]
    extents += (
        (span.start.index, span.start.offset, span.start.offset + span.length * GRF_BYTES)
        for span in instruction.results + instruction.sources
        if isinstance(span, ir.Span) and isinstance(span.start, ir.VReg)
    )
    found: list[_SpillTemporary] = []
    for index, start, end in sorted(each for each in extents if each[0] not in places):
        temporary = _SpillTemporary(index, start // GRF_BYTES, -(-end // GRF_BYTES))
        if found and found[-1].key == index and found[-1].end > temporary.first:
            temporary = _SpillTemporary(index, found[-1].first, max(found.pop().end, temporary.end))
        found.append(temporary)
    return found


def _assign_spill_slots(
    live: _LiveIntervals, places: Mapping[int, int]
) -> tuple[dict[int, int], int]:
    """The start of each spilled register in scratch memory, and the size of that memory."""
    slots, end = {}, array_offsets(live.program.private_arrays)[-1]
    for interval in live.all:
        if interval.key not in places:
            slots[interval.key] = end + -end % GRF_BYTES
            end = slots[interval.key] + max(interval.size, GRF_BYTES)
    return slots, end


def _registers_to_reserve(live: _LiveIntervals, places: Mapping[int, int]) -> int:
    """How many general registers must be reserved for spill temporaries."""
    slots, end = _assign_spill_slots(live, places)
    if not slots:
        return 0
    return (end > _REACH) + max(
        sum(
            temporary.end - temporary.first
            for temporary in _spill_temporaries(instruction, step, places)
        )
        for block, steps in zip(live.program.blocks, live.liveness.steps, strict=True)
        for instruction, step in zip(block.instructions, steps, strict=False)
    )


def _spill_code(
    kind: MessageKind, registers: range, offset: int, spare: int, location: ir.Location | None
) -> Iterator[ir.Instruction]:
    """The messages that spill or fill some registers. Register `spare` may hold a header."""

    def instruction(opcode: str, lanes: int, result: Operand, *sources: Operand) -> ir.Instruction:
        return ir.Instruction(opcode, [result], sources, lanes, no_mask=True, location=location)

    while registers:
        length, header = next(n for n in _BLOCK_LENGTHS if n <= len(registers)), HEADER
        if offset >= _REACH:
            header = ir.Grf(spare, ir.u32)
            base = header.view(offset=SCRATCH_BASE_BYTE)
            yield instruction("mov", 8, header, HEADER)
            moved = ir.Imm.of(offset - offset % _REACH)
            yield instruction("add", 1, base, base.view(region=SCALAR), moved)
        data = ir.Span(ir.Grf(registers.start, ir.u32), length)
        message = ir.Message(kind, header=True, offset=offset % _REACH, registers=length)
        response, sent = (data, ir.Null()) if kind is MessageKind.fill else (ir.Null(), data)
        surface = ir.Surface(SCRATCH_SURFACE)
        yield instruction(
            "surface_message", 8, response, surface, message, ir.Span(header, 1), sent
        )
        registers, offset = registers[length:], offset + length * GRF_BYTES


class _Rewriter:
    """Writes an allocation into blocks, with the spills and fills that it needs."""

    def __init__(self, live: _LiveIntervals, places: Mapping[int, int], reserved: range) -> None:
        self._liveness, self._places, self._reserved = live.liveness, places, reserved
        self.slots, self.scratch_bytes = _assign_spill_slots(live, places)
        self._temporaries: dict[_SpillTemporary, range] = {}

    def block(self, number: int, block: ir.Block) -> ir.Block:
        steps = self._liveness.steps[number]
        surviving = self._liveness.surviving_bytes(number) if self.slots else {}
        code: list[ir.Instruction] = []
        for position, (old, step) in enumerate(zip(block.instructions, steps, strict=False)):
            self._assign_temporaries(
                _spill_temporaries(old, step, self._places) if self.slots else []
            )
            if self._temporaries:
                needed = [access[:2] for access in step.reads]
                needed += ((key, surviving[position, key]) for key, _, _ in step.writes)
                code += self._transfers(MessageKind.fill, needed, old.location)
            code.append(with_writes(with_reads(old, self._operand), self._operand))
            if self._temporaries:
                code += self._transfers(
                    MessageKind.spill, [w[:2] for w in step.writes], old.location
                )
        return attrs.evolve(block, instructions=code)

    def register(self, operand: ir.VReg | ir.Grf) -> ir.Grf:
        if isinstance(operand, ir.Grf):
            return operand
        start = self._places.get(operand.index)
        if start is None:
            start = next(
                (numbers.start - temporary.first) * GRF_BYTES
                for temporary, numbers in self._temporaries.items()
                if temporary.key == operand.index
                and temporary.first <= operand.offset // GRF_BYTES < temporary.end
            )
        number, offset = divmod(start + operand.offset, GRF_BYTES)
        return ir.Grf(
            number,
            operand.type,
            offset=offset,
            region=operand.region,
            negate=operand.negate,
            absolute=operand.absolute,
        )

    def _assign_temporaries(self, temporaries: list[_SpillTemporary]) -> None:
        self._temporaries, free = {}, self._reserved
        for temporary in temporaries:
            length = temporary.end - temporary.first
            self._temporaries[temporary], free = free[:length], free[length:]

    def _transfers(
        self, kind: MessageKind, wanted: list[tuple[int, int]], location: ir.Location | None
    ) -> Iterator[ir.Instruction]:
        for temporary, numbers in self._temporaries.items():
            if any(key == temporary.key and bytes & temporary.bytes for key, bytes in wanted):
                offset = self.slots[temporary.key] + temporary.first * GRF_BYTES
                yield from _spill_code(kind, numbers, offset, self._reserved[-1], location)

    def _operand(self, operand: Operand) -> Operand:
        if isinstance(operand, ir.Span):
            return ir.Span(self.register(operand.start), operand.length)
        return self.register(operand) if isinstance(operand, ir.VReg) else operand


def _apply_allocation(
    program: ir.Program, live: _LiveIntervals, places: Mapping[int, int], reserved: range
) -> ir.Program:
    rewriter, layout = _Rewriter(live, places, reserved), program.payload
    x, y, z = (entry and rewriter.register(entry) for entry in layout.local_ids)
    payload = ir.PayloadLayout(
        header=HEADER,
        local_id_x=x,
        local_id_y=y,
        local_id_z=z,
        values=[attrs.evolve(v, register=rewriter.register(v.register)) for v in layout.values],
    )
    return attrs.evolve(
        program,
        blocks=[rewriter.block(number, block) for number, block in enumerate(program.blocks)],
        registers=(),
        payload=payload,
        private_arrays=scratch_array(program, rewriter.scratch_bytes),
    )


def _allocate(program: ir.Program) -> ir.Program:
    live = _LiveIntervals(program)
    usable = [number for number in range(1, _LAST) if number not in live.named]
    reserved = range(0)
    while True:
        places = _linear_scan(live, [number for number in usable if number not in reserved])
        needed = _registers_to_reserve(live, places)
        if needed <= len(reserved):
            allocated = _apply_allocation(program, live, places, reserved)
            check_allocation(program, allocated)
            return allocated
        reserved = _last_run(program, usable, needed)


def _last_run(program: ir.Program, usable: list[int], length: int) -> range:
    """The highest run of so many usable registers."""
    payload_end = max(_payload_places(program).values(), default=0) + _PAIR_BYTES
    for end in reversed(usable):
        run = range(end + 1 - length, end + 1)
        if run.start * GRF_BYTES >= payload_end and all(number in usable for number in run):
            return run
    raise ir.UnsupportedError(
        f"kernel {program.name!r} has to spill, but the physical registers that it names leave "
        f"no {length} in a row for that; use virtual registers throughout"
    )


allocate_registers = ir.Pass(
    "allocate-registers",
    _allocate,
    needs=ir.Property.BLOCK_PARAMETERS | ir.Property.REGIONS,
    gives=ir.Property.REGISTERS,
)
