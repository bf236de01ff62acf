"""Translates an allocation of general registers, spill code included, into the checker's steps."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias, cast

import ir
from gen9.compiler.checker.steps import (
    MOVED_HEADER,
    NAMED,
    OUTDATED,
    PAYLOAD,
    Copy,
    Lanes,
    Line,
    Move,
    Part,
    Read,
    Step,
    Steps,
    Write,
    parts,
    region_parts,
    shifted,
    unmasked_parts,
)
from gen9.compiler.checker.translation import (
    FaultCode,
    Mismatch,
    Translation,
    same_controls,
    same_view,
)
from gen9.machine.halves import halves_overlap
from ir import opcodes
from ir.message import BLOCK_OFFSET_BYTE
from ir.opcodes import Trait
from ir.operands import SCRATCH_SURFACE, Grf, Indirect, Operand, Span, VReg
from ir.text.printer import format_operand
from ir.validation.declarations import payload_entries

_PAST_ALL_PLACES = 1 << 32

# An operand's first place, its value, the base there, and its parts.
_Footprint: TypeAlias = tuple[int, int, int, tuple[Part, ...]]

_HEADER_DWORDS = 8
_BASE_OFFSET = 5 * 4  # of the header's dword that holds the scratch address
_BASE_ALIGNMENT = 1024

_IMPURE = (
    Trait.SYSTEM_VALUE | Trait.READS_MEMORY | Trait.WRITES_MEMORY | Trait.CROSS_LANE | Trait.ORDERS
)


class RegisterTranslation(Translation):
    """The steps of a register allocation. Places are the registers, then the scratch slots.

    An instruction that is run again has places of its own, which hold what it would give. It writes
    its result there, from where that moves to a register, as it does at each copy of the
    instruction. A write to any of its sources spoils them.
    """

    row_name = "byte"

    def __init__(self, before: ir.Program, after: ir.Program) -> None:
        super().__init__(before, after)
        self.place_rows, self._count = before.device.grf_bytes, before.device.grf_count
        self._scratch = _SpillReader(before, after, self._fault)
        self._unclaimed: list[tuple[int, ir.Instruction | None, Line]] = []  # by position in steps
        self._repeated: dict[Line, range] = {}  # the places of each, by its line before allocation
        self._ingredients: dict[int, list[tuple[int, int, Line]]] = defaultdict(list)  # by value

    def code(self) -> Steps:
        code = super().code()
        if not self._repeated:
            return code
        return code._replace(blocks=[list(self._with_repeats(steps)) for steps in code.blocks])

    def value_name(self, value: int, base: int) -> str:
        if value == NAMED:
            return f"the program's own r{base // self.place_rows}"
        if value == MOVED_HEADER:
            return "a scratch header"
        if value == OUTDATED:
            return "a recomputation from a source that has changed"
        return format_operand(VReg(value, self.before.registers[value].type), self.before)

    def place_name(self, place: int) -> str:
        if place < self._count:
            return f"r{place}"
        return f"scratch at {(place - self._count) * self.place_rows}"

    def _payload(self) -> list[Step]:
        if self.after.payload.header and self._start(self.after.payload.header) != 0:
            self._fault(FaultCode.ReservedRegister, "the thread's header must stay in r0", None)
        steps: list[Step] = []
        entries = {name: entry for name, entry, _ in _entries(self.after)}
        for name, old, size in _entries(self.before):
            # What is left out arrives in a place that nothing can read.
            new = entries.get(name, Grf(_PAST_ALL_PLACES, old.type))
            if type(new) is not Grf:
                raise self._changed(f"the payload: {name[0]} is not in a general register", None)
            place, value, base, start = self._locate(old, new)
            for step, cells, rows in unmasked_parts(start, size, self.place_rows):
                at = base + step * self.place_rows
                steps.append(Write(place + step, value, at, cells, rows, PAYLOAD, False, True))
        return steps

    def _start(self, register: Operand) -> int | None:
        if type(register) is not Grf:
            return None
        return register.number * self.place_rows + register.offset

    def _spill_code(self, block: ir.Block, line: Line, steps: list[Step]) -> bool:
        instruction, size = block.instructions[line[1]], self.place_rows
        if instruction.opcode is opcodes.SURFACE_MESSAGE:
            if not (transfer := self._scratch.transfer(instruction, line)):
                return False
            register, slot, length, fills = transfer
            for n in range(length):
                places = register + n, self._count + slot + n
                steps.append(Copy(*places) if fills else Copy(*places[::-1]))
                if fills:
                    self._note_write(register + n, line)
            return True
        if (header := self._scratch.header_made(block, line)) is None:
            return False
        self._check_free(header, line)
        _, cells, rows = unmasked_parts(0, size, size)[0]
        steps.append(Write(header, MOVED_HEADER, 0, cells, rows, line, False, True))
        return True

    def _branch(self, old: ir.Predicate, new: ir.Predicate, line: Line, steps: list[Step]) -> None:
        if old is not new and old != new:
            raise Mismatch

    def _instruction(
        self, old: ir.Instruction, new: ir.Instruction, line: Line, steps: list[Step]
    ) -> None:
        if old.predicate != new.predicate or old.modifier != new.modifier:
            raise Mismatch
        size, lanes = self.place_rows, Lanes(new.exec_size, new.channel_offset, new.no_mask)
        if new.opcode is opcodes.SURFACE_MESSAGE:
            reads, writes = self._message(old, new, lanes)
        else:
            reads = self._footprints(old.sources, new.sources, lanes)
            writes = self._footprints(old.results, new.results, lanes)
            if len(writes) == 1 and len(writes[0][3]) == 2:
                self._check_halves(new, line)
        for place, value, base, touched in reads:
            for step, cells, _ in touched:
                steps.append(Read(place + step, value, base + step * size, cells, line))
        if not writes:
            return
        masked = not new.no_mask
        certain = new.predicate is None and type(new.results[0]) is not Indirect
        changes = not (new.opcode is opcodes.MOV and _moves_to_itself(new))
        for place, value, base, touched in writes:
            for step, cells, rows in touched:
                at, start = place + step, base + step * size
                steps.append(Write(at, value, start, cells, rows, line, masked, certain, changes))
                self._note_write(at, line, allocated=value != NAMED)

    def _added(
        self, expected: ir.Instruction | None, new: ir.Instruction, line: Line, steps: list[Step]
    ) -> bool:
        if not _is_pure(new):
            return False
        if type(result := new.results[0]) is not Grf:
            return type(result) is ir.Null  # a nop
        self._check_halves(new, line)
        touched = self._touched(result, new)
        for part in touched:
            self._note_write(part.place, line)
        if not _is_plain_move(new):
            self._unclaimed.append((len(steps), expected, line))
        elif not _moves_to_itself(new):
            source = self._start(new.sources[0])
            assert source is not None
            steps += self._moves(new, source)
        return True

    def _touched(self, operand: Grf, instruction: ir.Instruction) -> list[Part]:
        """The parts that an operand touches, with their places counted from r0."""
        lanes = Lanes(instruction.exec_size, instruction.channel_offset, instruction.no_mask)
        ((first, _, _, touched),) = self._footprints([operand], [operand], lanes)
        return [part._replace(place=first + part.place) for part in touched]

    def _moves(self, instruction: ir.Instruction, source: int) -> list[Move]:
        """The steps that copy an instruction's result from the bytes that start at `source`."""
        size, result = self.place_rows, instruction.results[0]
        assert type(result) is Grf
        distance = source - result.number * size - result.offset
        whole, moves = unmasked_parts(0, size, size)[0].rows, []
        for place, cells, rows in self._touched(result, instruction):
            further, shift = divmod(distance, size)
            for other, by in ((further, shift), (further + 1, shift - size)):
                if reach := rows & shifted(whole, -by):
                    masked = not instruction.no_mask
                    moves.append(Move(place, place + other, by, cells & reach, reach, masked))
        return moves if distance > 0 else moves[::-1]  # each reads before another overwrites

    def _finish_block(self, steps: list[Step]) -> None:
        # The last first, as it may be what reads an earlier one.
        while self._unclaimed:
            position, expected, line = self._unclaimed.pop()
            if not (repeat := self._repeat(line, steps, position)):
                raise self._unexpected(expected, line)
            steps[position:position] = repeat

    def _repeat(self, line: Line, steps: list[Step], position: int) -> list[Step]:
        """The steps of an added instruction, as a copy of one that defines what is next read there.

        This only guesses what was meant. The steps hold the guess to account.
        """
        new = self.site(line).instruction
        assert new is not None
        assert type(new.results[0]) is Grf
        size, lanes = self.place_rows, Lanes(new.exec_size, new.channel_offset, new.no_mask)
        rows = {part.place: part.rows for part in self._touched(new.results[0], new)}
        later = (steps[n] for n in range(position, len(steps)))
        read = next((s for s in later if type(s) is Read and s.cells & rows.get(s.place, 0)), None)
        for origin, old in self._definitions.get(read.value, ()) if read else ():
            assert read is not None
            try:
                if not (same_controls(old, new) and _is_pure(old)):
                    continue
                ((place, _, base, _),) = self._footprints(old.results, new.results, lanes)
                sources = self._footprints(old.sources, new.sources, lanes)
            except Mismatch:
                continue
            if base + (read.place - place) * size != read.base:
                continue
            if origin not in self._repeated:
                own = _PAST_ALL_PLACES * (len(self._repeated) + 2)
                self._repeated[origin] = range(own, own + max(rows) - min(rows) + 1)
                for _, value, start, touched in sources:
                    for step, _, source_rows in touched:
                        self._ingredients[value].append((start + step * size, source_rows, origin))
            reads = [
                Read(first + step, value, start + step * size, cells, line)
                for first, value, start, touched in sources
                for step, cells, _ in touched
            ]
            return [*reads, *self._moves(new, self._repeated[origin].start * size)]
        return []

    @functools.cached_property
    def _definitions(self) -> dict[int, list[tuple[tuple[int, int], ir.Instruction]]]:
        """The instructions that write each value, each with its block and its position there."""
        found = defaultdict(list)
        for number, block in enumerate(self.before.blocks):
            for position, old in enumerate(block.instructions):
                if old.results and type(result := old.results[0]) is VReg:
                    found[result.index].append(((number, position), old))
        return found

    def _with_repeats(self, steps: list[Step]) -> Iterator[Step]:
        """A block's steps, with what they do to the places of instructions that are run again."""
        for line, group in itertools.groupby(steps, lambda s: type(s) is Write and s.line):
            if not line:
                yield from group
                continue
            writes = cast("list[Write]", list(group))
            if line in self.origins and (places := self._repeated.get(self.origins[line])):
                yield from self._first_run(writes[0], places.start)
            else:
                yield from writes
            for write in writes:
                yield from self._outdated_by(write)

    def _outdated_by(self, write: Write) -> Iterator[Write]:
        size = self.place_rows
        _, cells, every_row = unmasked_parts(0, size, size)[0]
        for base, rows, origin in self._ingredients.get(write.value, ()):
            if abs(base - write.base) < size and rows & shifted(write.rows, write.base - base):
                for place in self._repeated[origin]:
                    yield Write(place, OUTDATED, 0, cells, every_row, write.line, False, True)

    def _first_run(self, write: Write, first: int) -> Iterator[Step]:
        """The steps of an instruction that is run again, at its own line."""
        number, position = self.origins[write.line]
        old, new = (
            self.before.blocks[number].instructions[position],
            self.site(write.line).instruction,
        )
        assert new is not None
        result, size = old.results[0], self.place_rows
        assert type(result) is VReg
        for place, cells, rows in self._touched(Grf(first, result.type, region=result.region), old):
            base = result.offset + (place - first) * size
            yield write._replace(place=place, base=base, cells=cells, rows=rows, changes_place=True)
        yield from self._moves(new, first * size)

    def _note_write(self, register: int, line: Line, *, allocated: bool = True) -> None:
        self._scratch.forget(register)
        if allocated:
            self._check_free(register, line)

    def _check_free(self, register: int, line: Line) -> None:
        if register == 0:
            self._fault(
                FaultCode.ReservedRegister, "this overwrites the thread's header in r0", line
            )
        elif register >= self._count - 1:
            message = f"this writes r{register}; an allocation has r1 to r{self._count - 2}"
            self._fault(FaultCode.ReservedRegister, message, line)

    def _locate(self, old: VReg | Grf, new: Grf) -> tuple[int, int, int, int]:
        """The first place, the value, the base there, and the operand's first byte in the place."""
        size = self.place_rows
        place, start = new.number + new.offset // size, new.offset % size
        if isinstance(old, VReg):
            return place, old.index, old.offset - start, start
        return place, NAMED, old.number * size + old.offset - start, start

    def _footprints(
        self, olds: Sequence[Operand], news: Sequence[Operand], lanes: Lanes
    ) -> list[_Footprint]:
        footprints = []
        for old, new in zip(olds, news, strict=True):
            if isinstance(old, (VReg, Grf)):
                if type(new) is not Grf or not same_view(old, new):
                    raise Mismatch
                place, value, base, start = self._locate(old, new)
                region = new.region
                shape = new.type.size, region.vstride, region.width, region.hstride
                parts = region_parts(lanes, start, *shape, self.place_rows)
                footprints.append((place, value, base, parts))
            elif old is not new and old != new:
                raise Mismatch
            elif type(old) is Indirect:
                footprints.append((0, NAMED, 0, self._named_parts))
        return footprints

    @functools.cached_property
    def _named_parts(self) -> tuple[Part, ...]:
        """All that an indirect operand may reach: the registers that the program writes by name."""
        size, places = self.place_rows, set[int]()
        for instruction in self.before.instructions():
            for result in instruction.results:
                if isinstance(result, Span) and isinstance(result.start, Grf):
                    places.update(range(result.start.number, result.start.number + result.length))
                elif isinstance(result, Grf):
                    offsets = result.byte_offsets(instruction.exec_size)
                    places.update(result.number + offset // size for offset in offsets)
        whole = unmasked_parts(0, size, size)[0]
        return tuple(whole._replace(place=place) for place in sorted(places))

    def _message(
        self, old: ir.Instruction, new: ir.Instruction, lanes: Lanes
    ) -> tuple[list[_Footprint], list[_Footprint]]:
        request, size = old.sources[1], self.place_rows
        if (old.sources[:2], old.sources[4:]) != (
            new.sources[:2],
            new.sources[4:],
        ) or not isinstance(request, ir.Message):
            raise Mismatch
        first = old.sources[2]
        assert isinstance(first, Span)
        head, tail, response = _message_parts(request, lanes, first.length, size)
        reads = self._span(first, new.sources[2], head)
        reads += self._span(old.sources[3], new.sources[3], tail)
        return reads, self._span(old.results[0], new.results[0], response)

    def _span(self, old: Operand, new: Operand, parts: tuple[Part, ...]) -> list[_Footprint]:
        if type(old) is not type(new):
            raise Mismatch
        if type(old) is not Span or type(new) is not Span:
            return []
        if old.length != new.length or type(new.start) is not Grf:
            raise Mismatch
        place, value, base, start = self._locate(old.start, new.start)
        if start:
            raise Mismatch
        return [(place, value, base, parts)]

    def _check_halves(self, instruction: ir.Instruction, line: Line) -> None:
        """Checks that an instruction's first half spares what its second half reads.

        The EU runs an instruction whose result takes two registers as two, one after another.
        """
        result = instruction.results[0]
        for source in instruction.sources:
            if (
                type(source) is Grf
                and type(result) is Grf
                and halves_overlap(result, source, instruction.exec_size, self.place_rows)
            ):
                message = (
                    f"the first half of the lanes overwrites bytes of "
                    f"{format_operand(source, self.after)} that the second half reads"
                )
                self._fault(FaultCode.OverlappingHalves, message, line)


def _entries(program: ir.Program) -> list[tuple[tuple[object, ...], VReg | Grf, int]]:
    """Payload entries by what they receive, since an allocator may reorder or drop values."""
    entries, values = payload_entries(program), program.payload.values
    names: list[tuple[object, ...]] = [
        (name,) for name, _, _ in entries[: len(entries) - len(values)]
    ]
    seen: dict[tuple[object, ...], int] = {}
    for value in values:
        name = value.kind, value.name, value.index, value.register.type.size
        seen[name] = seen.get(name, 0) + 1
        names.append((*name, seen[name]))
    return [(name, entry, size) for name, (_, entry, size) in zip(names, entries, strict=True)]


def _is_pure(instruction: ir.Instruction) -> bool:
    """Whether an instruction only writes one result, which its registers and constants decide."""
    return (
        len(instruction.results) == 1
        and not (instruction.opcode.has(_IMPURE) or instruction.predicate or instruction.modifier)
        and all(type(source) in (VReg, Grf, ir.Imm) for source in instruction.sources)
    )


def _is_plain_move(move: ir.Instruction) -> bool:
    """Whether an instruction copies bytes between general registers, and keeps their spacing."""
    if move.opcode is not opcodes.MOV or move.saturate or type(move.sources[0]) is not Grf:
        return False
    result, source = cast("Grf", move.results[0]), move.sources[0]
    spacings = [[o.region.element(n) for n in range(move.exec_size)] for o in (result, source)]
    is_raw = result.type is source.type and not (source.negate or source.absolute)
    return is_raw and spacings[0] == spacings[1]


def _moves_to_itself(move: ir.Instruction) -> bool:
    return not move.saturate and move.results == move.sources


@functools.lru_cache(maxsize=1024)
def _message_parts(
    request: ir.Message, lanes: Lanes, first_length: int, grf_bytes: int
) -> tuple[tuple[Part, ...], ...]:
    """The parts that a message touches of its first payload, its second, and its response."""
    room, length = request.lane_bytes, request.registers_per_component(grf_bytes)

    def components(first: int, count: int, size: int, room: int = room) -> list[Part]:
        elements = (
            ((first + component * length) * grf_bytes + lane * room, lanes.channels(lane))
            for component in range(count)
            for lane in range(lanes.exec_size)
        )
        return list(parts(elements, size, grf_bytes))

    data_bytes = request.type.size if request.kind is ir.MessageKind.byte_write else room
    if request.kind is ir.MessageKind.block_read:
        payload = list(unmasked_parts(BLOCK_OFFSET_BYTE, room, grf_bytes))
    else:
        payload = list(unmasked_parts(0, grf_bytes * request.header, grf_bytes))
        payload += components(request.header, 1, request.address_bytes, request.address_bytes)
    start = request.header + request.address_registers(grf_bytes)
    payload += components(start, request.further_rows, data_bytes)
    return (
        tuple(part for part in payload if part.place < first_length),
        tuple(p._replace(place=p.place - first_length) for p in payload if p.place >= first_length),
        tuple(components(0, request.response_components, room)),
    )


class _Transfer(NamedTuple):
    register: int
    slot: int
    length: int
    fills: bool


def _scratch_bytes(program: ir.Program) -> int:
    return next((array.size for array in program.private_arrays if array.per_thread), 0)


def _request(instruction: ir.Instruction) -> ir.Message | None:
    """The message of a spill or a fill; None for any other instruction."""
    if instruction.opcode is not opcodes.SURFACE_MESSAGE:
        return None
    request = instruction.sources[1]
    return request if isinstance(request, ir.Message) and request.moves_registers else None


def _is_bare_no_mask(instruction: ir.Instruction) -> bool:
    has_more = instruction.predicate or instruction.modifier or instruction.saturate
    return instruction.no_mask and not has_more


def _is_dword(operand: object, register: int, offset: int) -> bool:
    return (
        isinstance(operand, Grf)
        and (operand.number, operand.offset, operand.type) == (register, offset, ir.u32)
        and not (operand.negate or operand.absolute)
    )


def _header_move(pair: Sequence[ir.Instruction]) -> tuple[int, int] | None:
    """The register and distance of `(W) mov (8) h, r0` and `(W) add (1) h.5, h.5, K`."""
    if [(i.opcode, i.exec_size) for i in pair] != [(opcodes.MOV, _HEADER_DWORDS), (opcodes.ADD, 1)]:
        return None
    copy, add = pair
    header, distance = copy.results[0], add.sources[1]
    if not (
        isinstance(header, Grf)
        and isinstance(distance, ir.Imm)
        and all(map(_is_bare_no_mask, pair))
    ):
        return None
    is_copy = header == Grf(header.number, ir.u32) and copy.sources[0] == Grf(0, ir.u32)
    moves = all(_is_dword(o, header.number, _BASE_OFFSET) for o in (*add.results, add.sources[0]))
    return (header.number, int(distance.value)) if is_copy and moves else None


class _SpillReader:
    """Reads spill code: which slot a spill or fill reaches, through r0 or a moved copy of it.

    A moved header counts from where it is made to the end of its block, or its next write.
    """

    def __init__(
        self, before: ir.Program, after: ir.Program, fault: Callable[[FaultCode, str, Line], None]
    ) -> None:
        self._first_byte, self._end = _scratch_bytes(before), _scratch_bytes(after)
        self._grf_bytes, self._fault = before.device.grf_bytes, fault
        self._moved: dict[int, tuple[Line, int]] = {}  # by register: where it is made, and how far

    def forget(self, register: int) -> None:
        self._moved.pop(register, None)

    def header_made(self, block: ir.Block, line: Line) -> int | None:
        """The register of a moved header, if this is one of the two instructions that make it."""
        number, position = line
        instruction = block.instructions[position]
        result = instruction.results[0] if instruction.results else None
        if type(result) is not Grf:
            return None
        if result.number in self._moved and self._moved[result.number][0] == (number, position - 1):
            return result.number
        if instruction.opcode is not opcodes.MOV or instruction.exec_size != _HEADER_DWORDS:
            return None
        move = _header_move(block.instructions[position : position + 2])
        if not move or not _serves_spill_code(move[0], block.instructions, position + 2):
            return None
        self._moved[move[0]] = line, move[1]
        return move[0]

    def transfer(self, instruction: ir.Instruction, line: Line) -> _Transfer | None:
        """The registers and the slot of a spill or a fill; None for any other message."""
        if not (request := _request(instruction)):
            return None
        fills = request.kind is ir.MessageKind.fill
        surface, _, header, data = instruction.sources
        if surface != ir.Surface(SCRATCH_SURFACE) or not _is_bare_no_mask(instruction):
            return None
        try:
            register = self._register(instruction.results[0] if fills else data)
            offset = self._distance(self._register(header), line) + request.offset
        except Mismatch:
            return None
        end = offset + request.registers * self._grf_bytes
        if offset < self._first_byte or end > self._end:
            message = (
                f"this reaches bytes {offset} to {end - 1} of scratch memory, where the program's "
                f"own data takes the first {self._first_byte} of {self._end}"
            )
            self._fault(FaultCode.InvalidSpillSlot, message, line)
        return _Transfer(register, offset // self._grf_bytes, request.registers, fills)

    def _register(self, span: object) -> int:
        if not (isinstance(span, Span) and isinstance(span.start, Grf)):
            raise Mismatch
        return span.start.number + span.start.offset // self._grf_bytes

    def _distance(self, header: int, line: Line) -> int:
        if header == 0:
            return 0
        made, distance = self._moved.get(header, (None, 0))
        if not made or made[0] != line[0] or distance % _BASE_ALIGNMENT:
            message = (
                f"r{header} is not a copy of r0, made in this block and moved by a multiple of "
                f"{_BASE_ALIGNMENT} bytes"
            )
            self._fault(FaultCode.InvalidScratchHeader, message, line)
        return distance


def _serves_spill_code(register: int, instructions: Sequence[ir.Instruction], start: int) -> bool:
    """Whether a register's next use is as a spill's or fill's header, and not the program's own."""
    for position in range(start, len(instructions)):
        instruction = instructions[position]
        for place, operand in enumerate((*instruction.sources, *instruction.results)):
            named = operand.start if isinstance(operand, Span) else operand
            if isinstance(named, Grf) and named.number == register:
                return place == 2 and _request(instruction) is not None
    return False
