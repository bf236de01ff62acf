"""Rewrites loads, stores and atomics in a frame, and the messages that stand for them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import cast

from gen9.compiler.virtualize import moves
from gen9.compiler.virtualize.frames import Frame, Unmasked
from gen9.compiler.virtualize.memories import Memories
from gen9.compiler.virtualize.moves import running_in
from gen9.compiler.virtualize.operands import FrameOperands, in_write_order
from gen9.compiler.virtualize.storage import Storage
from gen9.machine.instruction import GRF_BYTES
from ir.addresses import SCRATCH_BASE_BITS, SCRATCH_BASE_BYTE
from ir.blocks import Branch, Jump
from ir.instruction import Instruction, Predicate
from ir.message import BLOCK_OFFSET_BYTE, DWORD_BYTES, Message, MessageKind
from ir.opcodes import (
    LOAD,
    OPCODES,
    STORE,
    SURFACE_MESSAGE,
    SURFACE_READ,
    SURFACE_WRITE,
    Opcode,
    Trait,
)
from ir.operands import (
    MAX_CHANNELS,
    Imm,
    Null,
    Operand,
    Register,
    Span,
    Symbol,
    VReg,
    takes_addresses,
)
from ir.types import Type, u32, u64

_GRF_DWORDS = range(GRF_BYTES // DWORD_BYTES)

_SLOT_BYTES = 8
# A lane's record has a slot for each source, then one that says whether it acts, then its result.
_ACTS, _RESULT, _RECORD_BYTES = (n * _SLOT_BYTES for n in (4, 5, 6))


def operation_of(instruction: Instruction) -> Opcode:
    """The load, store or atomic that an access does, once or more."""
    if instruction.opcode is not SURFACE_MESSAGE:
        return {SURFACE_READ: LOAD, SURFACE_WRITE: STORE}.get(
            instruction.opcode, instruction.opcode
        )
    message = instruction.sources[1]
    assert isinstance(message, Message)
    if message.kind is MessageKind.atomic:
        return OPCODES[message.atomic]
    return LOAD if message.only_reads else STORE


class MessageRows:
    """Reads the rows of a message's payload in a frame, and writes those of its response."""

    def __init__(self, operands: FrameOperands) -> None:
        self.operands, self.frame, self.editor = operands, operands.frame, operands.editor

    def respond(
        self, message: Message, response: list[tuple[Storage, int]], values: Sequence[Operand]
    ) -> None:
        step = message.registers_per_component(GRF_BYTES)
        for (storage, start), value in zip(response[::step], values, strict=False):
            assert isinstance(value, VReg)
            self.operands.write_at(storage, self.offsets(start, message.lane_bytes), value)

    def registers(self, spans: Sequence[Operand]) -> list[tuple[Storage, int]]:
        registers = []
        for span in spans:
            if isinstance(span, Span):
                storage, start = self.operands.storage_map.find(span.start)
                registers += [(storage, start + n * GRF_BYTES) for n in range(span.length)]
        return registers

    def offsets(self, start: int, slot: int) -> list[int]:
        return [start + lane * slot for lane in range(len(self.frame.channels))]

    def row(self, message: Message, payload: list[tuple[Storage, int]], n: int, type: Type) -> VReg:
        length = message.registers_per_component(GRF_BYTES)
        return self.read(payload[n * length : (n + 1) * length], message.lane_bytes, type)

    def read(self, registers: list[tuple[Storage, int]], slot: int, type: Type) -> VReg:
        storage, start = registers[0]
        if registers != [(storage, start + i * GRF_BYTES) for i in range(len(registers))]:
            storage, start = self._joined(registers), 0
        return self.operands.read_at(storage, self.offsets(start, slot), type)

    def _joined(self, registers: list[tuple[Storage, int]]) -> VReg:
        """A row in one register, for one that is split between the payload's two spans."""
        editor, dwords = self.editor, moves.packed(_GRF_DWORDS, DWORD_BYTES)
        joined = moves.temporary(editor, u32, len(registers) * len(dwords))
        with moves.running_in(editor, len(dwords), no_mask=True):
            whole = FrameOperands(self.operands.storage_map, Unmasked(editor, _GRF_DWORDS))
            for n, (storage, start) in enumerate(registers):
                value = whole.read_at(storage, [start + byte for byte in dwords], u32)
                whole.write_at(joined, [n * GRF_BYTES + byte for byte in dwords], value)
        return joined


class MemoryAccess(MessageRows):
    """An irregular access or message, which is emitted as plain accesses."""

    def __init__(
        self,
        instruction: Instruction,
        operands: FrameOperands,
        memories: Memories,
        serial: Serializer,
    ) -> None:
        super().__init__(operands)
        self.instruction = instruction
        self.memories, self.serial = memories, serial
        self.opcode = operation_of(instruction)
        self.memory = memories.named(instruction, self.opcode)

    def emit(self) -> None:
        if self.instruction.opcode is SURFACE_MESSAGE:
            self._message()
            return
        start, *data = map(self.operands.read, self.instruction.sources[1:])
        results = cast("tuple[Register | Null, ...]", self.instruction.results)
        if self.opcode is STORE:
            for n, value in enumerate(data):
                self._once(self._component(start, n), [value], value.type, wanted=False)
        elif self.opcode is LOAD:
            loads = [
                (result, self._once(self._component(start, n), [], result.type))
                for n, result in enumerate(results)
                if not isinstance(result, Null) or self.instruction.volatile
            ]
            for result, value in in_write_order(loads):
                self.operands.write(result, value)
        else:
            target = results[0] if results else Null()
            type = data[0].type if data else target.type
            self.operands.write(target, self._once(start, data, type, not isinstance(target, Null)))

    def _component(self, start: Operand, n: int) -> Operand:
        type = u64 if takes_addresses(self.memory) else u32
        return self.editor.value("add", type, start, n * DWORD_BYTES) if n else start

    def _once(
        self, offset: Operand, data: Sequence[Operand], type: Type, wanted: bool = True
    ) -> Operand:
        editor, frame, opcode = self.editor, self.frame, self.opcode
        offset = self.memories.offset(frame, self.memory, offset, type)
        if opcode.has(Trait.ATOMIC) and isinstance(frame, Unmasked):
            return self.serial.run(frame, opcode, (self.memory, offset, *data), type)
        result: Operand = Null(type)
        if wanted:
            result = editor.value("mov", type, 0) if frame.acting else editor.register(type)
        results = (result,) if opcode.results else ()
        editor.emit(opcode.name, results, self.memory, offset, *data, predicate=frame.predicate)
        return result

    def _message(self) -> None:
        _, message, *spans = self.instruction.sources
        assert isinstance(message, Message)
        payload, response = self.registers(spans), self.registers(self.instruction.results)
        if message.moves_registers:
            values = self._spill_or_fill(message, payload)
        elif message.kind is MessageKind.block_read:
            values = [self._block(message, *payload[0])]
        else:
            values = self._request(message, payload[message.header :], bool(response))
        self.respond(message, response, values)

    def _request(
        self, message: Message, payload: list[tuple[Storage, int]], wanted: bool
    ) -> list[Operand]:
        in_dwords = message.kind in (MessageKind.read, MessageKind.write)
        type = u32 if in_dwords else message.type
        length = message.address_registers(GRF_BYTES)
        start = self.read(payload[:length], message.address_bytes, u64 if message.a64 else u32)
        data = [
            self.row(message, payload[length:], n, type) for n in range(message.data_components)
        ]
        if message.kind is MessageKind.byte_read:
            return [self.editor.value("convert", u32, self._once(start, [], type.unsigned))]
        if not in_dwords:
            return [self._once(start, data, type, wanted)]
        components = [c for c in range(4) if message.components >> c & 1]
        return [
            self._once(self._component(start, component), data[n : n + 1], u32, wanted)
            for n, component in enumerate(components)
        ]

    def _block(self, message: Message, storage: Storage, header: int) -> Operand:
        start = self.operands.read_at(storage, [header + BLOCK_OFFSET_BYTE] * message.lanes, u32)
        within = self.frame.table(self.offsets(0, DWORD_BYTES))
        return self._once(self.editor.value("add", u32, start, within), [], u32)

    def _spill_or_fill(self, message: Message, payload: list[tuple[Storage, int]]) -> list[Operand]:
        editor, (storage, header) = self.editor, payload[0]
        pointer = self.operands.read_at(storage, [header + SCRATCH_BASE_BYTE] * message.lanes, u32)
        base = editor.value("and", u32, pointer, SCRATCH_BASE_BITS)
        values = []
        for n in range(message.registers):
            within = self.frame.table(self.offsets(message.offset + n * GRF_BYTES, DWORD_BYTES))
            data = [self.row(message, payload, 1 + n, u32)] if self.opcode is STORE else []
            values.append(self._once(editor.value("add", u32, base, within), data, u32, not data))
        return values


class Serializer:
    """Does a NoMask instruction's work in plain code: one enabled lane takes each lane in turn.

    Sources and results pass through a per-thread array, which any lane can index.
    """

    def __init__(self, memories: Memories) -> None:
        self._memories = memories

    @cached_property
    def _records(self) -> Symbol:
        return self._memories.thread_array("lanes", MAX_CHANNELS * _RECORD_BYTES)

    def run(self, frame: Frame, opcode: Opcode, sources: Sequence[Operand], type: Type) -> VReg:
        """Emits the operation, and returns its result in the frame's lanes."""
        editor, end = frame.editor, len(frame.channels) * _RECORD_BYTES

        def slots(byte: int) -> Operand:
            return frame.table(range(byte, end, _RECORD_BYTES))

        for n, source in enumerate(sources):
            if isinstance(source, VReg):
                editor.emit("store", (), self._records, slots(n * _SLOT_BYTES), source)
        editor.emit("store", (), self._records, slots(_ACTS), frame.masked(Imm.of(1)))
        with running_in(editor, editor.width, no_mask=False):
            self._loop(frame, opcode, sources, type, end)
        return editor.value("load", type, self._records, slots(_RESULT))

    def _loop(
        self, frame: Frame, opcode: Opcode, sources: Sequence[Operand], type: Type, end: int
    ) -> None:
        editor = frame.editor
        lane, record = editor.value("subgroup_lane", u32), editor.value("mov", u32, 0)
        leads = editor.compare("eq", lane, editor.value("reduce_min", u32, lane, 0))
        turn, done = editor.block_name("lane"), editor.block_name("lanes_done")
        editor.cut(Jump(turn), turn)

        def load(byte: int, type: Type) -> VReg:
            return editor.value("load", type, self._records, editor.value("add", u32, record, byte))

        values = [
            load(n * _SLOT_BYTES, source.type) if isinstance(source, VReg) else source
            for n, source in enumerate(sources)
        ]
        acts = Predicate(editor.logic("and", leads, editor.compare("ne", load(_ACTS, u32), 0)))
        result = editor.value("mov", type, 0)
        editor.emit(opcode.name, [result] * len(opcode.results), *values, predicate=acts)
        slot = editor.value("add", u32, record, _RESULT)
        editor.emit("store", (), self._records, slot, result, predicate=acts)
        editor.emit("add", record, record, Imm.of(_RECORD_BYTES))
        editor.cut(Branch(editor.compare("lt", record, end), turn, done), done)
