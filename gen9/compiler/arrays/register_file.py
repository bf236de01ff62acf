"""Keeps a part of a private array in fixed registers, and reaches a chosen cell through a0.

Each cell is a row with a dword for each lane. An access starts out in a form that is right for any
index, but that the EU may lack:

    %at = add %row, %lane        ; the bytes to the row, and to the lane in it
    a0 = mov %at                 ; for at most 16 lanes, as is the next
    %x = mov r[a0 + first row]   ; with an address for each lane; or a move the other way

`lower_indirect_moves` gives it its last form once it is known which values are scalars.
"""

from __future__ import annotations

import math

import attrs

import ir
from gen9.compiler.arrays.homes import Choice, Home
from gen9.compiler.arrays.parts import Part
from gen9.compiler.operands import from_lane
from gen9.machine.instruction import GRF_BYTES
from ir.analysis.lanes import key_of, storage_key
from ir.message import DWORD_BYTES
from ir.opcodes import ADD, MOV
from ir.operands import SCALAR, Operand, Region, Typed, typed
from ir.passes.dce import remove_dead_code
from ir.passes.editor import Editor

# The registers from here on are for shuffles, for the two uses below and for the emitter.
ROWS_END = 123
_DUMP = ir.Grf(124, ir.u32)  # where idle lanes write
_STAGE = ir.Grf(125, ir.u32)  # holds the values of a write, so that one lane can read them all
_A0 = ir.Arf(ir.ArfName.a0, ir.u16)
_A0_WORDS = ir.ArfName.a0.size // ir.u16.size
_REACH = range(-512, 512)  # of the constant that an operand adds to its address


def row_bytes(part: Part) -> int:
    """The bytes of the array from one row to the next."""
    if part.cell_bytes > DWORD_BYTES:
        return DWORD_BYTES
    return math.gcd(*(cell - part.cells[0] for cell in part.cells)) or part.cell_bytes


def row_count(part: Part) -> int:
    last = part.cells[-1] + max(part.cell_bytes - DWORD_BYTES, 0)
    return (last - part.cells[0]) // row_bytes(part) + 1


def emit_lane_offset(editor: Editor) -> Typed:
    """Emits, at the program's start, the place of each lane's dword in a row."""
    editor.use_lanes(editor.width)
    editor.code = editor.prologue
    return editor.op("mul", editor.value("subgroup_lane", ir.u32), DWORD_BYTES)


class Rows(Home):
    """The registers from number `first` on, with a row for each cell."""

    def __init__(
        self, editor: Editor, part: Part, first: int, lane: Typed, written: set[int]
    ) -> None:
        """`lane` is from `emit_lane_offset`, and `written` are the cells that need no zero."""
        super().__init__(editor, part, DWORD_BYTES)
        self._first, self._origin, self._step = first, part.cells[0], row_bytes(part)
        self._lane = lane
        self._row_type = self.type if self.type.size == DWORD_BYTES else ir.u32
        editor.use_lanes(editor.width)
        editor.code = editor.prologue
        for row in range(row_count(part)):
            if (cell := self._origin + row * self._step) not in written:
                editor.copy(self._row(cell), ir.Imm(0, self._row_type))

    def read(self, cell: int) -> Typed:
        return self._narrowed(self.e.value("mov", self._row_type, self._row(cell)))

    def write(self, cell: int, value: Typed) -> None:
        self.e.copy(self._row(cell), self._widened(value))

    def read_chosen(self, choice: Choice) -> Typed:
        value = self.e.register(self._row_type)
        self._move(choice, value, is_read=True)
        whole = value if self.e.width <= _A0_WORDS else self.e.value("mov", value.type, value)
        return self._narrowed(whole)

    def write_chosen(self, choice: Choice, value: Typed) -> None:
        value = self._widened(value)
        if self.e.width > _A0_WORDS:  # so that the original stays an SSA value
            value = self.e.value("mov", value.type, value)
        self._move(choice, value, is_read=False)

    def _move(self, choice: Choice, value: Typed, is_read: bool) -> None:
        e, width, (least, *_) = self.e, self.e.width, choice.keys
        key = choice.key
        # The keys of an access may be further apart than the rows, or nearer.
        scale, divisor = choice.unit * width * DWORD_BYTES, self._step
        if scale % divisor:
            key, least = e.op("quotient", e.op("mul", e.op("sub", key, least), scale), divisor), 0
            scale = divisor
        row = e.op("mul", key, scale // divisor)
        first = self._row(choice.cell(choice.keys[0])).number * GRF_BYTES - least * scale // divisor
        if first < 0:
            row, first = e.op("add", row, first), 0
        addresses = e.value("add", ir.u32, row, self._lane).view(ir.u16, region=Region.stride(2))
        chosen = ir.Indirect(0, value.type, offset=first, region=SCALAR, per_row=True)
        for start in range(0, width, _A0_WORDS):
            e.use_lanes(min(width, _A0_WORDS), start)
            e.copy(_A0, from_lane(addresses, start))
            half = from_lane(value, start)
            e.copy(half if is_read else chosen, chosen if is_read else half)
        e.use_lanes(width)

    def _row(self, cell: int) -> ir.Grf:
        row = (cell - self._origin) // self._step
        return ir.Grf(self._first + row * self.e.width * DWORD_BYTES // GRF_BYTES, self._row_type)

    def _widened(self, value: Typed) -> Typed:
        if self.type is self._row_type:
            return value
        return self.e.convert(self.e.view(value, value.type.unsigned), ir.u32)

    def _narrowed(self, value: Typed) -> Typed:
        if self.type is self._row_type:
            return value
        return self.e.view(self.e.convert(value, self.type.unsigned), self.type)


def is_aiming(step: ir.Instruction) -> bool:
    """Whether an instruction is the move to a0 of an access in its first form."""
    return step.opcode is MOV and not step.no_mask and step.results == (_A0,)


class _Lowering(Editor):
    def __init__(self, program: ir.Program) -> None:
        super().__init__(program)
        self._addresses = {key_of(s.sources[0]) for s in program.instructions() if is_aiming(s)}
        self._sums: dict[int, ir.Instruction] = {}  # the instruction that gives each of those
        self._aimed: Operand | None = None  # the addresses of the access that is under way
        # What a0 holds: the sum of some operands and a constant, for the lanes from a channel on.
        self._held: tuple[tuple[Operand, ...], int, int] | None = None
        self._held_in = self.code

    def expand(self, step: ir.Instruction) -> bool:
        if self._held_in is not self.code:
            self._held, self._held_in = None, self.code
        is_replaced = True
        if is_aiming(step):
            self._aimed = step.sources[0]
        elif self._aimed and any(type(o) is ir.Indirect for o in step.results + step.sources):
            self._move(step, typed([self._aimed])[0])
            self._aimed = None
        else:
            is_replaced = False
            if step.results and key_of(step.results[0]) in self._addresses:
                self._sums[key_of(step.results[0])] = step
        if self._held and any(
            isinstance(result, ir.Arf) or storage_key(result) in map(key_of, self._held[0])
            for result in step.results
            if not (is_aiming(step) or isinstance(result, ir.Indirect | ir.Grf | ir.Null))
        ):
            self._held = None
        return is_replaced

    def _move(self, step: ir.Instruction, addresses: Typed) -> None:
        chosen = next(o for o in step.results + step.sources if isinstance(o, ir.Indirect))
        added = self._sums[key_of(addresses)]
        terms = added.sources if added.opcode is ADD else (addresses,)
        row = typed(terms)[0]
        if isinstance(row, ir.Imm):
            start = row.bits + chosen.offset + step.channel_offset * DWORD_BYTES
            self._replace(step, chosen, ir.Grf(start % 2**16 // GRF_BYTES, chosen.type))
        elif row.region == SCALAR:
            first = chosen.offset + step.channel_offset * DWORD_BYTES
            if (offset := self._reach((row,), first, 0)) is None:
                self.use_lanes(1, no_mask=True)
                self.emit("add", _A0, row.view(ir.u16), ir.Imm.of(first, ir.u16))
            self._replace(step, chosen, ir.Indirect(0, chosen.type, offset=offset or 0))
        elif chosen in step.sources:
            if (offset := self._reach(terms, chosen.offset, step.channel_offset)) is None:
                self._aim_lanes(step, addresses, chosen.offset, chosen.offset)
            self._replace(step, chosen, attrs.evolve(chosen, offset=offset or 0))
        else:
            self._write_lanes(step, addresses, chosen)

    def _reach(self, terms: tuple[Operand, ...], constant: int, channel: int) -> int | None:
        """What to add to a0 for an address; or None, and then the caller must set a0 to it."""
        held = self._held
        if held and (held[0], held[2]) == (terms, channel) and constant - held[1] in _REACH:
            return constant - held[1]
        self._held = terms, constant, channel
        return None

    def _aim_lanes(self, step: ir.Instruction, addresses: Typed, first: int, idle: int) -> None:
        self.use_lanes(step.exec_size, no_mask=True)
        self.copy(_A0, ir.Imm.of(idle, ir.u16))
        self.use_lanes_of(step)
        self.emit("add", _A0, addresses, ir.Imm.of(first, ir.u16))

    def _write_lanes(self, step: ir.Instruction, addresses: Typed, chosen: ir.Indirect) -> None:
        """Writes one lane at a time, since a destination has only one address."""
        if not self.prologue:  # the allocator leaves alone the registers that the code names
            zero = ir.Imm.of(0)
            self.prologue.append(ir.Instruction("mov", [_DUMP], [zero], 1, no_mask=True))
        self._held = None
        self._replace(step, chosen, _STAGE.view(chosen.type))
        self._aim_lanes(step, addresses, chosen.offset, _DUMP.number * GRF_BYTES)
        self.use_lanes(1, no_mask=True)
        for lane in range(step.exec_size):
            number, offset = divmod(lane * DWORD_BYTES, GRF_BYTES)
            source = ir.Grf(_STAGE.number + number, ir.u32, offset=offset, region=SCALAR)
            self.copy(ir.Indirect(lane, ir.u32), source)

    def _replace(self, step: ir.Instruction, old: Operand, new: Operand) -> None:
        results, sources = (
            [new if operand is old else operand for operand in operands]
            for operands in (step.results, step.sources)
        )
        self.code.append(attrs.evolve(step, results=results, sources=sources))


def _lower(program: ir.Program) -> ir.Program:
    if not any(map(is_aiming, program.instructions())):
        return program
    lowering = _Lowering(program)
    return remove_dead_code(lowering.rewrite(lowering.expand))


lower_indirect_moves = ir.Pass("lower-indirect-moves", _lower, needs=ir.Property.BLOCK_PARAMETERS)
