"""Lowers accesses to surfaces to messages, with their addresses and data in whole registers."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias, TypeGuard

import attrs

import ir
from gen9.compiler.block_reads import BlockReads
from gen9.compiler.image_messages import ImageRequests
from gen9.compiler.operands import Value, from_lane, halves, low_part, moved_type, retyped
from gen9.compiler.payload import HEADER, Payload
from gen9.machine.instruction import GRF_BYTES
from gen9.machine.selection import constant_descriptor
from ir.analysis.lanes import lanes_of, storage_key
from ir.analysis.waiting import loop_depths
from ir.build.term import Term
from ir.message import (
    CONTROL_DWORD,
    DESCRIPTOR_SAMPLERS,
    DWORD_BYTES,
    QWORD_BYTES,
    SAMPLER_BIT,
    SAMPLER_STATE_BYTES,
    STATES_DWORD,
    MessageKind,
)
from ir.opcodes import SAMPLING, SURFACE_MESSAGE, SURFACE_READ, Trait
from ir.operands import PACKED, SCALAR, Operand
from ir.passes.editor import Editor
from ir.passes.rewrite import with_sources

_ACCESSES = Trait.READS_MEMORY | Trait.WRITES_MEMORY
_A0 = ir.Arf(ir.ArfName.a0, ir.u32)
_FEWEST_LANES, _MOST_LANES = 8, 16
_MOST_CONSTANT_ROWS = 3  # each takes up to two registers for the whole kernel

_Part: TypeAlias = ir.Span | ir.Null


class _Send(NamedTuple):
    """One message of an access, which may need several."""

    first: int  # lane of the instruction
    response: _Part
    payload: tuple[_Part, _Part]
    copies: list[tuple[Value | ir.Null, Value]]  # out of the response


class _Copy(NamedTuple):
    """The row of a response that some lanes of a register were copied from."""

    row: ir.VReg
    lanes: tuple[int, int, bool]
    code: list[ir.Instruction]  # of its block


class _Messages:
    def __init__(self, program: ir.Program) -> None:
        self.e = Editor(program)
        self.payload = Payload(self.e)
        self._images, self._blocks = ImageRequests(program), BlockReads(self.e)
        self._loaded: dict[int, dict[int, _Copy]] = {}  # by a register's index, then by offset
        self._constant_rows: dict[tuple[int, int], ir.VReg] = {}  # by their bits and lanes
        self._copied: list[tuple[ir.VReg, _Copy]] = []  # by the instruction being expanded

    def expand(self, instruction: ir.Instruction) -> bool:
        self._copied = []
        is_expanded = self._expand(instruction)
        for result in instruction.results if self._loaded else ():
            self._loaded.pop(storage_key(result), None)
        for target, copy in self._copied:
            self._loaded.setdefault(target.index, {})[target.offset] = copy
        return is_expanded

    def _expand(self, instruction: ir.Instruction) -> bool:
        if instruction.opcode.has(Trait.IMAGE):
            self._image_messages(instruction)
            return True
        if not instruction.opcode.has(_ACCESSES) or instruction.opcode is SURFACE_MESSAGE:
            return False
        if instruction.opcode is not SURFACE_READ or not self._blocks.read(instruction):
            for part in self._blocks.split(instruction):
                self._access(part)
        return True

    def _access(self, access: ir.Instruction) -> None:
        """Emits an access. A narrow value passes through dwords, in one move for all its lanes."""
        e, message, narrow = self.e, _request(access), None
        data = (*access.sources[2:], *access.results)[0]
        if isinstance(data, Value) and data.type.size < DWORD_BYTES <= access.exec_size:
            slots = e.register(ir.u32, max(access.exec_size, _FEWEST_LANES), alignment=GRF_BYTES)
            if access.results:
                narrow, access = low_part(slots, data.type), attrs.evolve(access, results=(slots,))
            else:
                e.emit("convert", slots, retyped(data, data.type.unsigned))
                access = with_sources(access, (*access.sources[:2], slots))
        self._send(
            access, access.sources[0], message, functools.partial(self._prepared, access, message)
        )
        if narrow:
            e.use_lanes_of(access)
            e.emit("mov", data, narrow, predicate=access.predicate)

    def _send(
        self,
        instruction: ir.Instruction,
        surface: Operand,
        message: ir.Message,
        prepared: Callable[[int], _Send],
        chosen: Value | None = None,
    ) -> None:
        """Emits an instruction's messages. `chosen` is added to the descriptor of each."""
        e, predicate = self.e, instruction.predicate
        lanes = min(instruction.exec_size, message.lanes)

        def use_part(first: int) -> None:
            e.use_lanes(lanes, instruction.channel_offset + first, instruction.no_mask)

        # All is read before anything is written, as one instruction does it.
        sends = []
        for first in range(0, instruction.exec_size, lanes):
            use_part(first)
            sends.append(prepared(first))
        for send in sends:
            use_part(send.first)
            sources = (surface, message, *send.payload)
            e.emit("surface_message", send.response, *sources, predicate=predicate)
            if chosen is not None:
                self._compute_descriptor(chosen)
        for send in sends:
            use_part(send.first)
            for target, source in send.copies:
                e.emit("mov", target, source, predicate=predicate)
                if not predicate and _is_row(target) and _is_row(source):
                    self._copied.append((target, _Copy(source, lanes_of(e.code[-1]), e.code)))

    def _compute_descriptor(self, chosen: Value) -> None:
        """Makes the last message take its descriptor from a0."""
        e, sent = self.e, self.e.code.pop()
        e.use_lanes(1, no_mask=True)
        e.emit("add", _A0, chosen, ir.Imm.of(constant_descriptor(sent)))
        e.code.append(attrs.evolve(sent, sources=(*sent.sources, _A0.view(region=SCALAR))))

    def _image_messages(self, instruction: ir.Instruction) -> None:
        request = self._images.of(instruction)
        surface, message, results = request.surface, request.message, request.results
        chosen = self._chosen(instruction, 0)
        element = self._chosen(instruction, 2) if instruction.opcode in SAMPLING else None
        slot = None if element is None else Term(self.e, element)
        if slot is not None and message.header and message.sampler:
            slot += message.sampler
        header = self._header(message, slot) if message.header else None
        if slot is not None:
            chosen = self._with_slot(chosen, slot, message)

        def prepared(first: int) -> _Send:
            rows, data = (
                [from_lane(v, first) for v in each] for each in (request.parameters, request.data)
            )
            in_place = not any(_same_register(a, b) for a in rows for b in data)
            if len(rows) == 2 and not (data or header or _same_register(*rows)):
                rows, data = rows[:1], rows[1:]  # each may then be sent from where it is
            payload = (
                self._gathered(rows, message, DWORD_BYTES),
                self._gathered(data, message, DWORD_BYTES, in_place),
            )
            payload = (header, payload[0]) if header else payload
            kept = [
                (n, from_lane(r, first))
                for n, r in enumerate(results)
                if not isinstance(r, ir.Null)
            ]
            if not message.response_components or (message.is_atomic and not kept):
                return _Send(first, ir.Null(), payload, [])
            span, returned = self._rows(message.response_components, message, DWORD_BYTES)
            copies: list[tuple[Value | ir.Null, Value]] = [
                (r, returned[n].view(r.type)) for n, r in kept
            ]
            return _Send(first, span, payload, copies or [(ir.Null(), returned[0])])

        self._send(instruction, surface, message, prepared, chosen)

    def _chosen(self, instruction: ir.Instruction, position: int) -> Value | None:
        """The element of an array that a run chooses, as a scalar. Every lane has the same one."""
        e, (resource, _) = self.e, self._images.place(instruction, position)
        element = instruction.sources[position + 1]
        if isinstance(element, ir.Imm):
            return None
        assert isinstance(element, ir.VReg | ir.Grf)
        lanes = 1 if instruction.no_mask or element.region == SCALAR else instruction.exec_size
        if lanes > 1:  # which are enabled is not known, so the others get zero, and all are ored
            e.use_lanes(lanes, no_mask=True)
            gathered = e.value("mov", ir.u32, 0)
            e.use_lanes_of(instruction)
            e.emit("mov", gathered, element)
            element = gathered
        while lanes := lanes // 2:
            e.use_lanes(lanes, no_mask=True)
            element = e.value("or", ir.u32, element, from_lane(element, lanes))
        e.use_lanes(1, no_mask=True)
        clamped = e.value("min", ir.u32, element, (resource.count or 0))
        return clamped.view(region=SCALAR)

    def _header(self, message: ir.Message, slot: Term | None) -> ir.Span:
        """A sampler's header: the thread's, with the controls, and pointing to the sampler's 16."""
        e = self.e
        e.use_lanes(GRF_BYTES // DWORD_BYTES, no_mask=True)
        states = self.payload.header(STATES_DWORD)
        header = e.register(ir.u32, alignment=GRF_BYTES, name="header")
        e.emit("mov", header, HEADER)
        e.use_lanes(1, no_mask=True)
        e.emit("mov", header.view(offset=CONTROL_DWORD * DWORD_BYTES), ir.Imm.of(message.control))
        skipped: Operand = ir.Imm.of((message.sampler & -DESCRIPTOR_SAMPLERS) * SAMPLER_STATE_BYTES)
        if slot is not None:
            skipped = ((slot & -DESCRIPTOR_SAMPLERS) * SAMPLER_STATE_BYTES).operand
        if skipped != ir.Imm.of(0):
            e.emit("add", header.view(offset=STATES_DWORD * DWORD_BYTES), states, skipped)
        return ir.Span(header, 1)

    def _with_slot(self, surface: Value | None, slot: Term, message: ir.Message) -> Value:
        """What to add to a descriptor for a chosen sampler, and for the surface if that is too.

        With a header, `slot` counts from the start of the table; else, from the message's sampler.
        """
        self.e.use_lanes(1, no_mask=True)
        if message.header:
            slot &= DESCRIPTOR_SAMPLERS - 1
            if base := message.sampler % DESCRIPTOR_SAMPLERS:
                slot -= base
        added = slot << SAMPLER_BIT
        total = (added if surface is None else added + Term(self.e, surface)).operand
        assert isinstance(total, ir.VReg)
        return total.view(region=SCALAR)

    def _prepared(self, instruction: ir.Instruction, message: ir.Message, first: int) -> _Send:
        surface, *sources = instruction.sources
        address, *data = (from_lane(source, first) for source in sources)
        results = [from_lane(r, first) for r in instruction.results if not isinstance(r, ir.Null)]
        if message.lane_bytes == QWORD_BYTES and not message.a64:
            assert isinstance(surface, ir.Surface)
            name = self.e.program.buffers[surface.index].name
            base = self.payload.value("buffer_address", ir.u64, name)
            address = self.e.value("add", ir.u64, base, address)
        elif message.kind is not MessageKind.atomic:
            data = [part for value in data for part in halves(value)]
            results = [part for value in results for part in halves(value)]
        address = self._constant_row(instruction, address, message, message.address_bytes)
        if len(data) == 1:
            row = self._constant_row(instruction, data[0], message, message.lane_bytes)
            data = data if _same_register(row, address) else [row]
        addresses = self._gathered([address], message, message.address_bytes)
        # The two payloads of a send may not overlap.
        in_place = not any(_same_register(value, address) for value in data)
        payload = addresses, self._gathered(data, message, message.lane_bytes, in_place)
        if not message.response_components or not instruction.results:
            return _Send(first, ir.Null(), payload, [])
        if not results and message.kind is MessageKind.atomic:
            return _Send(first, ir.Null(), payload, [])
        is_apart = message.lanes >= instruction.exec_size or all(
            r == source or not _same_register(r, source)
            for r in instruction.results
            for source in sources
        )
        if is_apart and (span := self._in_place(results, message, message.lane_bytes)):
            return _Send(first, span, payload, [])
        span, rows = self._rows(message.response_components, message, message.lane_bytes)
        # As after a fence, a read of the response keeps the thread from ending before it comes.
        targets: Sequence[Value | ir.Null] = results or [ir.Null(row.type) for row in rows]
        copies: list[tuple[Value | ir.Null, Value]] = [
            (result, low_part(row, result.type)) for result, row in zip(targets, rows, strict=False)
        ]
        return _Send(first, span, payload, copies)

    def _constant_row(
        self, access: ir.Instruction, value: Value, message: ir.Message, slot: int
    ) -> Value:
        """A value, or for a constant that a loop sends, a row that is filled once at the start."""
        if not isinstance(value, ir.Imm) or slot != DWORD_BYTES or id(access) not in self._in_loops:
            return value
        key = value.bits, message.lanes
        if key not in self._constant_rows and len(self._constant_rows) < _MOST_CONSTANT_ROWS:
            e, bits = self.e, ir.Imm.of(value.bits)
            row = self._constant_rows[key] = e.register(ir.u32, message.lanes, alignment=GRF_BYTES)
            e.prologue.append(
                ir.Instruction(
                    "mov", [row], [bits], message.lanes, no_mask=True, location=e.location
                )
            )
        return self._constant_rows.get(key, value)

    @functools.cached_property
    def _in_loops(self) -> set[int]:
        """The instructions that lie in loops, by identity."""
        program = self.e.program
        blocks = itertools.compress(program.blocks, loop_depths(program))
        return {id(step) for block in blocks for step in block.instructions}

    def _gathered(
        self, values: Sequence[Value], message: ir.Message, slot: int, in_place: bool = True
    ) -> _Part:
        if not values:
            return ir.Null()
        if in_place and (span := self._in_place(values, message, slot)):
            return span
        if in_place and len(values) > 1 and (span := self._as_loaded(values, message)):
            return span
        span, rows = self._rows(len(values), message, slot)
        for row, value in zip(rows, values, strict=True):
            if value.type.size < DWORD_BYTES:
                self.e.emit("convert", row, retyped(value, value.type.unsigned))
            else:
                self.e.emit("mov", row.view(value.type), value)
        return span

    def _as_loaded(self, values: Sequence[Value], message: ir.Message) -> ir.Span | None:
        """The response that these values came in, if it has them in the same order."""
        e, size, rows = self.e, message.lanes * DWORD_BYTES, []
        for value in values:
            copy = _is_row(value) and self._loaded.get(value.index, {}).get(value.offset)
            if not copy or copy.code is not e.code or message.lane_bytes != DWORD_BYTES:
                return None
            if copy.lanes != (e.exec_size, e.channel_offset, e.no_mask):
                return None
            rows.append(copy.row)
        places = [(row.index, row.offset - n * size) for n, row in enumerate(rows)]
        return ir.Span(rows[0], len(rows) * size // GRF_BYTES) if len({*places}) == 1 else None

    def _in_place(self, values: Sequence[Value], message: ir.Message, slot: int) -> ir.Span | None:
        if len(values) != 1 or not isinstance(value := values[0], ir.VReg):
            return None
        size = message.lanes * slot
        is_row = value.type.size == slot and value.region == PACKED
        fits = (
            not value.offset % GRF_BYTES
            and value.offset + size <= self.e.registers[value.index].size
        )
        return ir.Span(value, size // GRF_BYTES) if is_row and fits else None

    def _rows(self, count: int, message: ir.Message, slot: int) -> tuple[ir.Span, list[ir.VReg]]:
        type = ir.u64 if slot == QWORD_BYTES else ir.u32
        whole = self.e.register(type, count * message.lanes, alignment=GRF_BYTES)
        size = message.lanes * type.size
        rows = [whole.view(offset=n * size) for n in range(count)]
        return ir.Span(whole, count * size // GRF_BYTES), rows


def _request(instruction: ir.Instruction) -> ir.Message:
    """The message that does an access."""
    name, values = instruction.opcode.name, (*instruction.sources[2:], *instruction.results)
    type, lanes = (
        moved_type(instruction),
        min(max(instruction.exec_size, _FEWEST_LANES), _MOST_LANES),
    )
    a64 = instruction.sources[0] == ir.MEMORY
    if instruction.opcode.has(Trait.ATOMIC):
        lanes = _FEWEST_LANES if a64 or type.size == QWORD_BYTES else lanes
        return ir.Message(MessageKind.atomic, lanes, type=type, atomic=name, a64=a64)
    writes = instruction.opcode.has(Trait.WRITES_MEMORY)
    if name in ("load", "store") and type.size <= DWORD_BYTES:
        kind = MessageKind.byte_write if writes else MessageKind.byte_read
        return ir.Message(kind, lanes, type=type.unsigned, a64=a64)
    dwords = len(values) * type.size // DWORD_BYTES
    components = (1 << dwords) - 1
    if name == "surface_read":
        components = sum(1 << n for n, v in enumerate(values) if not isinstance(v, ir.Null)) or 1
    return ir.Message(MessageKind.write if writes else MessageKind.read, lanes, components, a64=a64)


def _is_row(operand: object) -> TypeGuard[ir.VReg]:
    """Whether an operand is packed dwords of a virtual register."""
    return (
        type(operand) is ir.VReg and operand.type.size == DWORD_BYTES and operand.region == PACKED
    )


def _same_register(a: object, b: object) -> bool:
    return isinstance(a, ir.VReg) and isinstance(b, ir.VReg) and a.index == b.index


def _lower(program: ir.Program) -> ir.Program:
    messages = _Messages(program)
    blocks = messages.e.rewrite_blocks(messages.expand)
    return messages.e.finish(blocks, payload=messages.payload.layout)


lower_messages = ir.Pass(
    "lower-messages",
    _lower,
    needs=ir.Property.RESOURCES,
    gives=ir.Property.MESSAGES | ir.Property.TYPES,
)
