"""A binary's arguments as declarations, and the code that fills a thread's payload from them."""

from __future__ import annotations

from typing import NamedTuple

import ir
from gen9.binary.arguments import (
    BufferArgument,
    PayloadField,
    SharedArgument,
    push_constant_offsets,
    simulated_address,
)
from gen9.binary.model import Binary
from gen9.lift.emitter import LiftEmitter
from gen9.lift.operands import OperandLifter
from gen9.machine.instruction import GRF_BYTES
from ir.addresses import SCRATCH_BASE_BYTE
from ir.declarations import Buffer, PrivateArray, SharedArray, Uniform
from ir.operands import SCALAR

# Every thread sees its own scratch memory here: in r0.5, and so for 32-bit stateless messages.
SCRATCH_BASE = 0x10000

_DISPATCH_MASK_OFFSETS = (8, 12)  # sr0.2 and sr0.3


class Memory(NamedTuple):
    """A memory of the lifted program."""

    symbol: ir.Symbol
    read_only: bool = False


class MemoryMap(NamedTuple):
    """What the surfaces and addresses in a binary's messages stand for in the lifted program."""

    surfaces: dict[int, Memory]  # buffers, by binding-table index
    addressed: dict[int, Memory]  # by the high dword of an address; the low dword is the offset
    shared: ir.Symbol | None  # all of shared local memory
    scratch: ir.Symbol | None  # one copy for each thread; it takes loads and stores only


class Dispatch(NamedTuple):
    """What a run fixes that a binary leaves open."""

    workgroup_size: tuple[int, int, int]
    shared_sizes: tuple[int, ...] = ()  # in bytes, of each SharedArgument in order
    dimensions: int = 1


def declared_buffers(binary: Binary) -> list[Buffer]:
    return [
        Buffer(
            argument.name,
            argument.type,
            position if argument.binding is None else argument.binding,
            argument.set,
            argument.element,
            argument.optional,
            argument.aliases,
            # A buffer with no bytes of its own would be one that the caller has to give.
            b"" if argument.contents is None else argument.contents or b"\0",
            argument.layout,
        )
        for position, argument in enumerate(binary.arguments)
        if isinstance(argument, BufferArgument)
    ]


def declared_uniforms(binary: Binary) -> list[Uniform]:
    uniforms = []
    for value, offset in push_constant_offsets(binary.arguments):
        table, size = value.contents or b"", value.type.size
        bits = (
            int.from_bytes(table[at : at + size], "little") for at in range(0, len(table), size)
        )
        uniforms.append(
            Uniform(
                value.name,
                value.type,
                offset,
                value.length,
                bits,
                value.padding,
                value.optional,
                layout=value.layout,
            )
        )
    return uniforms


class Inputs:
    """The declarations of a lifted program, and the memory map that its messages use."""

    def __init__(self, binary: Binary, dispatch: Dispatch) -> None:
        self.binary, self.dispatch = binary, dispatch
        self.buffers, self.uniforms = declared_buffers(binary), declared_uniforms(binary)
        self.shared_arrays: list[SharedArray] = []
        self.private_arrays: list[PrivateArray] = []
        self._numbers: dict[str, int] = {}  # each buffer's address and each shared offset
        surfaces, addressed = {}, {}
        sizes, shared_end = iter(dispatch.shared_sizes), 0
        pointers = {field.argument for field in binary.payload if field.kind == "argument"}
        for position, argument in enumerate(binary.arguments):
            name = argument.name
            if isinstance(argument, SharedArgument):
                self._numbers[name] = shared_end + -shared_end % argument.alignment
                shared_end = self._numbers[name] + next(sizes)
                continue
            memory = Memory(ir.Symbol(name), read_only=True)
            if isinstance(argument, BufferArgument):
                memory = Memory(ir.Symbol(name), argument.read_only)
                self._numbers[name] = simulated_address(position)
                if name in pointers or argument.contents is not None:
                    addressed[self._numbers[name] >> 32] = memory
            if argument.surface is not None:
                surfaces[argument.surface] = memory

        shared = scratch = None
        shared_end += binary.shared_bytes  # which comes first; the code adds it to each offset
        if shared_end or dispatch.shared_sizes:
            shared = self._own_symbol("shared memory")
            self.shared_arrays.append(SharedArray(shared.name, ir.u8, max(shared_end, 1)))
        if binary.scratch_bytes:
            scratch = self._own_symbol("scratch memory")
            size = binary.scratch_bytes
            self.private_arrays.append(PrivateArray(scratch.name, ir.u8, size, per_thread=True))
            if any(field.kind == "scratch_address" for field in binary.payload):
                addressed[simulated_address(-1) >> 32] = Memory(scratch)
        self.memory = MemoryMap(surfaces, addressed, shared, scratch)

    def _own_symbol(self, name: str) -> ir.Symbol:
        while any(argument.name == name for argument in self.binary.arguments):
            name += "_"
        return ir.Symbol(name)

    def payload_layout(self) -> ir.PayloadLayout:
        ids = {f.index: _at(f.offset, ir.u16) for f in self.binary.payload if f.kind == "local_id"}
        return ir.PayloadLayout(
            header=ir.Grf(0, ir.u32),
            local_id_x=ids.get(0),
            local_id_y=ids.get(1),
            local_id_z=ids.get(2),
        )

    def fill_payload(self, e: LiftEmitter, operands: OperandLifter) -> None:
        """Emits the code that fills the payload, but for the ids that its layout gives."""
        e.begin(None)
        channels = e.value("ballot", ir.u32, ir.FlagImm(True)) if operands.reads_state else None
        e.use_lanes(1, no_mask=True)
        if channels:
            for offset in _DISPATCH_MASK_OFFSETS:
                e.emit("mov", operands.state.view(offset=offset), channels.view(region=SCALAR))
        if self.binary.scratch_bytes:
            e.emit("mov", _at(SCRATCH_BASE_BYTE, ir.u32), ir.Imm.of(SCRATCH_BASE))
        for field in self.binary.payload:
            if field.kind == "argument" and field.argument not in self._numbers:
                _copy_value(e, field)
            elif field.kind != "local_id":
                target = _at(field.offset, ir.Type(f"u{8 * field.size}"))
                e.emit("convert", target, self._number(e, field))

    def _number(self, e: LiftEmitter, field: PayloadField) -> ir.VReg | ir.Imm:
        if field.kind in ("num_workgroups", "global_size"):
            count = e.value("num_workgroups", ir.u32, field.index)
            if field.kind == "num_workgroups":
                return count
            return e.value("mul", ir.u64, count, self.dispatch.workgroup_size[field.index])
        if field.kind == "buffer_size":
            return e.value("array_length", ir.u32, ir.Symbol(field.argument), 0, 1)
        if field.kind == "workgroup_size":
            return ir.Imm.of(self.dispatch.workgroup_size[field.index])
        if field.kind == "dimensions":
            return ir.Imm.of(self.dispatch.dimensions)
        if field.kind == "scratch_address":
            return ir.Imm.of(simulated_address(-1) + field.index, ir.u64)
        return ir.Imm.of(self._numbers[field.argument], ir.u64)


def _at(offset: int, type: ir.Type) -> ir.Grf:
    return ir.Grf(offset // GRF_BYTES, type, offset=offset % GRF_BYTES)


def _copy_value(e: LiftEmitter, field: PayloadField) -> None:
    done = 0
    while done < field.size:
        place, left = field.offset + done, field.size - done
        type = next(t for t in (ir.u64, ir.u32, ir.u8) if t.size <= left and not place % t.size)
        e.emit("load", _at(place, type), ir.Symbol(field.argument), ir.Imm.of(field.index + done))
        done += type.size
