"""Lowers loads, stores, atomics and messages, and the `index` that computes their offsets."""

from __future__ import annotations

import functools
from collections.abc import Callable

from ir.addresses import (
    BUFFER_WINDOW,
    BUFFER_WINDOW_BYTES,
    OUTSIDE,
    SCRATCH_BASE_BITS,
    SCRATCH_BASE_BYTE,
    buffer_address,
)
from ir.analysis.bounds import Indices
from ir.analysis.lanes import key_of
from ir.instruction import Instruction
from ir.message import BLOCK_OFFSET_BYTE, DWORD_BYTES, Message, MessageKind
from ir.operands import BUFFERS, Imm, Null, Operand, Span
from ir.program import Program
from ir.types import Type, i32, u32, u64
from sim.lir import opcodes as lir
from sim.lir.code import Const, Space, SpaceKind, Value, like, table
from sim.lir.lower.arithmetic import type_of
from sim.lir.lower.emitter import Offset
from sim.lir.lower.lanes import InstructionLanes
from sim.lir.lower.notes import NotingLanes

_NO_BUFFER = (
    BUFFER_WINDOW_BYTES - (1 << 32) - 1
)  # the lifter's scratch memory has the last position


def lower_uniform(instruction: Instruction, lanes: InstructionLanes) -> None:
    space, target = lanes.storage.memory(instruction.sources[0]), instruction.results[0]
    if not isinstance(target, Null):
        lanes.write(target, lanes.load(space, lanes.constant(0), type_of(target)))


def lower_array_length(instruction: Instruction, lanes: InstructionLanes) -> None:
    space = lanes.storage.memory(instruction.sources[0])
    size: Value = lanes.constant(space.size)
    if space.kind is SpaceKind.BUFFER:
        size = lanes.emitter.value(lir.SIZE, u32, lanes.count, space=space)
    _write_length(instruction, lanes, size)


def lower_buffer_length(instruction: Instruction, lanes: InstructionLanes) -> None:
    emitter, sizes = lanes.emitter, lanes.storage.buffer_sizes()
    position = emitter.apply(
        lir.MIN, lanes.read(instruction.sources[0]), sizes.size // u32.size - 1
    )
    _write_length(instruction, lanes, lanes.load(sizes, emitter.apply(lir.SHL, position, 2), u32))


def lower_buffer_address(instruction: Instruction, lanes: InstructionLanes) -> None:
    position = lanes.storage.memory(instruction.sources[0]).start
    lanes.write(instruction.results[0], lanes.constant(buffer_address(position), u64))


def _write_length(instruction: Instruction, lanes: InstructionLanes, size: Value) -> None:
    """Writes how many whole elements fit in a buffer of `size` bytes."""
    emitter, (_, skipped, stride) = lanes.emitter, instruction.sources
    assert isinstance(skipped, Imm)
    if skipped.bits:
        size = emitter.alu(lir.SUB_SAT, size, lanes.read(skipped))
    lanes.write(instruction.results[0], emitter.alu(lir.QUOTIENT, size, lanes.read(stride)))


def lower_read(instruction: Instruction, lanes: InstructionLanes) -> None:
    space, place_of = _locate(instruction, lanes)
    values = [
        lanes.load(space, place_of(i), type_of(target))
        for i, target in enumerate(instruction.results)
    ]
    lanes.write_all(instruction.results, values)


def lower_write(instruction: Instruction, lanes: InstructionLanes) -> None:
    space, place_of = _locate(instruction, lanes)
    for i, source in enumerate(instruction.sources[2:]):
        lanes.store(space, place_of(i), lanes.read(source))


def lower_atomic(instruction: Instruction, lanes: InstructionLanes) -> None:
    space, place_of = _locate(instruction, lanes)
    offsets = place_of(0)
    target = instruction.results[0] if instruction.results else Null()
    operands = [lanes.read(source) for source in instruction.sources[2:]]
    type = type_of(instruction.sources[2] if operands else target)
    wanted = not (isinstance(target, Null) or lanes.storage.is_never_read(target))
    old = emit_atomic(
        lanes, lir.OPCODES[instruction.opcode.name], space, [offsets, *operands], type, wanted
    )
    if old is not None:
        lanes.write(target, lanes.emitter.convert(old, type_of(target)))


def emit_atomic(
    lanes: InstructionLanes,
    opcode: lir.Opcode,
    space: Space,
    args: list[Value],
    type: Type,
    wanted: bool,
) -> Value | None:
    """Emits an atomic. It has no result unless one is wanted, as then its order may not matter."""
    if wanted or not opcode.writes_memory:
        return lanes.emitter.value(
            opcode, type, lanes.count, *args, enable=lanes.enable, space=space
        )
    lanes.emitter.effect(opcode, *args, enable=lanes.enable, space=space)
    return None


def _locate(
    instruction: Instruction, lanes: InstructionLanes
) -> tuple[Space, Callable[[int], Value]]:
    """The memory that an access names, and a function that gives the offsets of its nth dword."""
    memory = instruction.sources[0]
    space = lanes.storage.memory(memory)
    offsets = _untrusted(lanes, space, lanes.read(instruction.sources[1]))
    return space, functools.partial(_in_buffer if memory == BUFFERS else _component, lanes, offsets)


def _in_buffer(lanes: InstructionLanes, choices: Value, index: int) -> Value:
    """The addresses of one dword of a vector, for a buffer's position above an offset."""
    emitter = lanes.emitter
    if index:
        offsets = _component(lanes, emitter.convert(choices, u32), index)
        positions = emitter.apply(lir.AND, choices, ~u32.all_ones)
        choices = emitter.alu(lir.OR, positions, emitter.convert(offsets, u64))
    # Bounded, so that no position leads to an image, or out of the window into mapped memory.
    program = lanes.storage.program
    if program.images:
        exists = emitter.compare(
            lir.CMP_LT, choices, like(choices, len(program.buffers) << u32.bits)
        )
        choices = emitter.alu(lir.SELECT, exists, choices, like(choices, _NO_BUFFER))
    return emitter.apply(lir.ADD, emitter.apply(lir.MIN, choices, _NO_BUFFER), BUFFER_WINDOW)


def _untrusted(lanes: InstructionLanes, space: Space, offsets: Value) -> Value:
    """The offsets, as a variable if engines would else trust them to be in bounds.

    They trust constant offsets into the register file, where scratch memory lies too.
    """
    if space.kind is SpaceKind.REGISTERS and isinstance(offsets, Const):
        return lanes.emitter.alu(lir.MOV, offsets)
    return offsets


def _component(lanes: InstructionLanes, offsets: Value, index: int) -> Value:
    """The offsets of one dword of a vector."""
    if index == 0:
        return offsets
    return lanes.emitter.apply(lir.ADD, offsets, index * DWORD_BYTES)


class MessageRows:
    """The registers of one or two spans, as rows of a dword or a qword for each lane."""

    def __init__(
        self, lanes: InstructionLanes, message: Message, grf_bytes: int, *spans: Operand
    ) -> None:
        self._lanes = lanes
        self._grf_bytes = grf_bytes
        self._lane_bytes = message.lane_bytes
        self._per_row = message.registers_per_component(grf_bytes)
        self.registers: list[tuple[Space, int]] = []
        for span in spans:
            if isinstance(span, Span):
                space, start = lanes.storage.locate(span.start)
                start += span.start.offset
                self.registers += [(space, start + i * grf_bytes) for i in range(span.length)]

    def take_addresses(self, message: Message) -> Value:
        """Reads the lanes' addresses, and drops them and the header, which leaves the data."""
        if message.kind is MessageKind.block_read:
            lanes, (file, header) = self._lanes, self.registers.pop(0)
            start = lanes.read_file(file, lanes.constant(header + BLOCK_OFFSET_BYTE), u32)
            within = table(n * DWORD_BYTES for n in range(lanes.count))
            return lanes.emitter.alu(lir.ADD, start, within)
        del self.registers[: message.header]
        addresses = self.read(0, u64 if message.a64 else u32, message.address_bytes)
        del self.registers[: message.address_registers(self._grf_bytes)]
        return addresses

    def _places(self, row: int, slot: int = 0) -> list[tuple[Space, int]]:
        places = []
        for lane in range(self._lanes.count):
            register, byte = divmod(lane * (slot or self._lane_bytes), self._grf_bytes)
            space, start = self.registers[row * self._per_row + register]
            places.append((space, start + byte))
        return places

    def read(self, row: int, type: Type, slot: int = 0) -> Value:
        places, value = self._places(row, slot), None
        # A row that is split between the two spans may lie in two spaces.
        for space in dict.fromkeys(space for space, _ in places):
            offsets = table(offset if s == space else 0 for s, offset in places)
            part = self._lanes.read_file(space, offsets, type)
            here = table((s == space for s, _ in places), None)
            value = (
                part if value is None else self._lanes.emitter.alu(lir.SELECT, here, part, value)
            )
        assert value is not None
        return value

    def write(self, row: int, value: Value) -> None:
        places = self._places(row)
        self._lanes.store(places[0][0], table(offset for _, offset in places), value)


def lower_message(instruction: Instruction, lanes: InstructionLanes, grf_bytes: int) -> None:
    surface, message, *spans = instruction.sources
    assert isinstance(message, Message)
    space = lanes.storage.memory(surface)
    payload = MessageRows(lanes, message, grf_bytes, *spans)
    response = MessageRows(lanes, message, grf_bytes, *instruction.results)
    if message.moves_registers:
        _move_registers(lanes, message, space, payload, response)
        return
    type = u32 if message.kind in (MessageKind.read, MessageKind.write) else message.type
    offsets = _untrusted(lanes, space, payload.take_addresses(message))
    data = [payload.read(i, type) for i in range(message.data_components)]
    components = [i for i in range(4) if message.components >> i & 1]

    values: list[Value] = []
    match message.kind:
        case MessageKind.read | MessageKind.block_read:
            values = [lanes.load(space, _component(lanes, offsets, i), u32) for i in components]
        case MessageKind.write:
            for component, value in zip(components, data, strict=True):
                lanes.store(space, _component(lanes, offsets, component), value)
        case MessageKind.byte_read:
            values = [lanes.emitter.convert(lanes.load(space, offsets, type.unsigned), u32)]
        case MessageKind.byte_write:
            lanes.store(space, offsets, data[0])
        case MessageKind.atomic:
            wanted = bool(response.registers)
            old = emit_atomic(
                lanes, lir.OPCODES[message.atomic], space, [offsets, *data], type, wanted
            )
            values = [] if old is None else [old]
    if response.registers:
        for row, value in enumerate(values):
            response.write(row, value)


def _move_registers(
    lanes: InstructionLanes,
    message: Message,
    space: Space,
    payload: MessageRows,
    response: MessageRows,
) -> None:
    """Lowers a spill or a fill of whole registers to scratch memory."""
    emitter, (file, header) = lanes.emitter, payload.registers[0]
    pointer = lanes.read_file(file, lanes.constant(header + SCRATCH_BASE_BYTE), u32)
    base = emitter.alu(lir.AND, pointer, lanes.constant(SCRATCH_BASE_BITS))
    for row in range(message.registers):
        dwords = range(row * lanes.count, (row + 1) * lanes.count)
        offsets = emitter.alu(
            lir.ADD, base, table(message.offset + n * DWORD_BYTES for n in dwords)
        )
        if message.kind is MessageKind.spill:
            lanes.store(space, offsets, payload.read(1 + row, u32))
        else:
            response.write(row, lanes.load(space, offsets, u32))


def lower_index(instruction: Instruction, lanes: InstructionLanes, program: Program) -> None:
    """Lowers `index` to arithmetic, then selects `OUTSIDE` in the lanes that fail its tests.

    A chain has one select for all its tests, so that the sum keeps its lane shape.
    """
    emitter, indices = lanes.emitter, Indices(program)
    start, index, length, stride = map(lanes.read, instruction.sources[:4])
    source, target = instruction.sources[0], instruction.results[0]
    base = emitter.offsets.get(key_of(source)) or Offset(start, None, indices.reach(source))
    tests, narrow = indices.tests(instruction, base.reach), _as_dword(lanes, index)
    known = emitter.by_index if indices.is_written_once(instruction.sources[1]) else {}

    def with_constant(opcode: lir.Opcode, bits: int) -> Value:
        """An op on the index and a constant, which the members of one element share."""
        if (key := (index, opcode, bits)) not in known:
            type = None if opcode is lir.CMP_LT else u32
            value = emitter.value(opcode, type, lanes.count, narrow, lanes.constant(bits))
            known[key] = emitter.pin(value)
        return known[key]

    step = instruction.sources[3]
    only_tests = isinstance(step, Imm) and not step.bits
    if not isinstance(step, Imm):
        scaled: Value = emitter.alu(lir.MUL, narrow, stride)
    elif only_tests:
        scaled = stride
    elif step.bits.bit_count() == 1:
        scaled = with_constant(lir.SHL, step.bits.bit_length() - 1)
    else:
        scaled = with_constant(lir.MUL, step.bits)
    wrapped = base.wrapped if only_tests else scaled if base.wrapped == lanes.constant(0) else None
    wrapped = wrapped or emitter.alu(lir.ADD, scaled, base.wrapped)
    within = base.within
    if tests.are_needed:
        truths = [] if tests.limit is None else [with_constant(lir.CMP_LT, tests.limit)]
        if tests.length:
            truths.append(emitter.compare(lir.CMP_LT, narrow, length))
        if tests.product:
            high = emitter.alu(lir.MUL_HIGH, narrow, stride)
            truths.append(emitter.compare(lir.CMP_EQ, high, lanes.constant(0)))
        if tests.sum:
            truths.append(emitter.compare(lir.CMP_LE, scaled, emitter.alu(lir.NOT, base.wrapped)))
        own = functools.reduce(functools.partial(emitter.alu, lir.AND), truths)
        within = own if within is None else emitter.alu(lir.AND, within, own)
        if isinstance(lanes, NotingLanes):
            shown = index if index.type and index.type.size == u64.size else narrow
            # A base that is outside already is the fault of an earlier index. But one that is only
            # tested is plain arithmetic, and may have any bits.
            is_sound = base.within
            if not (only_tests or isinstance(start, Const)):
                is_sound = emitter.compare(lir.CMP_NE, start, lanes.constant(OUTSIDE.bits))
            _note_strays(lanes, own, is_sound, shown, length, wrapped)
    result = wrapped
    if within is not None:
        result = emitter.alu(lir.SELECT, within, wrapped, lanes.constant(OUTSIDE.bits))
    if indices.is_written_once(target):
        emitter.offsets[key_of(target)] = Offset(emitter.pin(wrapped), within, tests.reach)
    lanes.write(target, result)


def _as_dword(lanes: InstructionLanes, index: Value) -> Value:
    """An index as a u32. One that is negative or too large stays beyond any length."""
    emitter, type = lanes.emitter, index.type
    assert type is not None
    if type.size == u64.size:
        index = emitter.alu(
            lir.MIN, emitter.reinterpret(index, u64), lanes.constant(u32.all_ones, u64)
        )
    elif type.is_signed:
        index = emitter.convert(index, i32)
    return emitter.convert(index, u32)


def _note_strays(
    lanes: InstructionLanes, passes: Value, is_sound: Value | None, *shown: Value
) -> None:
    """Notes the lanes whose index fails its tests, of those whose base is sound."""
    emitter = lanes.emitter
    strays = emitter.alu(lir.NOT, passes)
    if is_sound is not None:
        strays = emitter.alu(lir.AND, strays, is_sound)
    acting = lanes.enable or emitter.enabled(lanes.count)
    emitter.effect(lir.STRAY, *shown, enable=emitter.alu(lir.AND, acting, strays))
