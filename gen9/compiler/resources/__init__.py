"""Binds resources: named memory becomes surfaces, and uniforms become payload values.

An access that may leave its array is sent to an address that is out of every bound, so that it
reaches no neighbour. Afterwards `surface_read` and `surface_write` are the dword accesses that are
known to be aligned, and a 64-bit `load` or `store` is aligned to a dword.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import attrs

import ir
from gen9.compiler.operands import moved_type
from gen9.compiler.payload import Payload
from gen9.compiler.resources.indices import Offsets, all_of, guarded
from gen9.compiler.resources.surfaces import SHARED_ADDRESSES, Placement, SurfaceMap, is_access
from gen9.compiler.resources.tables import emit_field
from ir.addresses import NOWHERE, SCRATCH_BASE_BITS, SCRATCH_BASE_DWORD
from ir.analysis.bounds import Indices
from ir.analysis.lanes import is_plain
from ir.declarations import Uniform
from ir.message import DWORD_BYTES, QWORD_BYTES
from ir.operands import SCRATCH_SURFACE, SHARED_SURFACE, Operand
from ir.passes.constant_folding import read_table
from ir.passes.editor import Editor
from ir.passes.rewrite import with_code

MOST_PUSHED_BYTES = 512  # further uniforms are loaded, as payload registers cannot be spilled
_ALIGNED = {"load": "surface_read", "store": "surface_write"}


class _AccessBinder:
    """Rewrites each access to named memory as one to a surface."""

    def __init__(self, program: ir.Program) -> None:
        self.e = Editor(program)
        self.payload = Payload(self.e)
        self._indices = indices = Indices(program)
        self.layout, self.offsets = SurfaceMap(program, indices), Offsets(self.e, indices)
        self._pushed: set[tuple[str, int, ir.Type]] = set()
        self._pushed_bytes = 0

    def expand(self, instruction: ir.Instruction) -> bool:
        name = instruction.opcode.name
        if name == "array_length":
            self._length(instruction)
        elif name == "index":
            self.offsets.expand(instruction)
        elif name == "uniform":
            self._access(instruction, "load", ir.Imm.of(0))
        elif name == "buffer_address":
            (memory,), predicate = instruction.sources, instruction.predicate
            assert isinstance(memory, ir.Symbol | ir.Surface)
            start = self.payload.value(name, ir.u64, self.layout.buffer(memory).name)
            self.e.emit("mov", instruction.results, start, predicate=predicate)
        elif instruction.opcode.is_access and instruction.sources[0] == ir.MEMORY:
            # An address is taken to be aligned, as Vulkan and OpenCL require.
            address, results = instruction.sources[1], instruction.results
            self._move(instruction, name, True, ir.MEMORY, address, results, instruction.predicate)
        elif is_access(instruction):
            self._access(instruction, name, instruction.sources[1])
        else:
            return False
        return True

    def _length(self, instruction: ir.Instruction) -> None:
        memory, skipped, stride = instruction.sources
        size = self._size_less(memory, skipped)
        self.e.emit("quotient", instruction.results, size, stride, predicate=instruction.predicate)

    def _size_less(self, memory: Operand, skipped: Operand) -> Operand:
        assert isinstance(memory, ir.Symbol | ir.Surface)
        size = self.layout.place(memory).size
        if size is None:
            whole: Operand = self.payload.value(
                "buffer_size", ir.u32, self.layout.buffer(memory).name
            )
        else:
            whole = ir.Imm.of(size)
        if skipped == ir.Imm.of(0):
            return whole
        rest = self.e.register(ir.u32)
        self.e.emit("sub", rest, whole, skipped, saturate=True)
        return rest

    def _access(self, instruction: ir.Instruction, opcode: str, offset: Operand) -> None:
        memory, type = instruction.sources[0], moved_type(instruction)
        assert isinstance(memory, ir.Symbol | ir.Surface)
        uniform = self.layout.uniforms.get(memory.name) if isinstance(memory, ir.Symbol) else None
        if uniform and (at := self._at_hand(uniform, offset, type)):
            self.e.emit("mov", instruction.results, at, predicate=instruction.predicate)
            return
        e, place = self.e, self.layout.place(memory)
        start, (_, greatest, zeros), tests, tail = self.offsets.of(offset, place, type.size)
        if place.surface.index == SCRATCH_SURFACE:
            base = self._indices.chain(offset)[0]
            within = base.bits % place.record if isinstance(base, ir.Imm) else 0
            start, tail = self._added(start, tail - within), within
        if self._needs_guard(place, greatest, type.size, opcode):
            tests += (self._fits(memory, place, self._added(start, tail), type.size),)
        address = self._address(instruction, place, start)
        is_aligned = zeros >= 2 and not (place.start | place.lane_step) % DWORD_BYTES
        move = partial(self._move, instruction, opcode, is_aligned)
        if not (tests and self.layout.has_no_room(place)):
            address = self._added(guarded(e, tests, address, NOWHERE), tail)
            move(place.surface, address, instruction.results, instruction.predicate)
            return
        # Every address is live, so stray lanes skip the access. They store past the end of another
        # surface instead, which does nothing but is reported.
        inside = all_of(e, tests)
        flags = [inside, e.logic("not", inside)]
        if predicate := instruction.predicate:
            chosen = e.logic("not", predicate.flag) if predicate.invert else predicate.flag
            flags = [e.logic("and", flag, chosen) for flag in flags]
        results = [
            r if isinstance(r, ir.Null) else e.value("mov", type, 0) for r in instruction.results
        ]
        move(place.surface, self._added(address, tail), results, ir.Predicate(flags[0]))
        past_the_end = self.layout.stand_in(), ir.Imm.of(DWORD_BYTES), ir.Imm.of(0)
        e.emit("store", (), *past_the_end, predicate=ir.Predicate(flags[1]))
        for target, result in zip(instruction.results, results, strict=True):
            if not isinstance(target, ir.Null):
                e.emit("mov", target, result, predicate=predicate)

    def _added(self, offset: Operand, constant: int) -> Operand:
        return self.e.value("add", ir.u32, offset, constant) if constant else offset

    def _needs_guard(self, place: Placement, greatest: int, size: int, opcode: str) -> bool:
        """Whether the access may leave its array in a way that the surface would not stop."""
        if place.size is not None and greatest + size <= place.size:
            return False
        # A 64-bit access is two dwords, which a surface would bound apart.
        is_split = size == QWORD_BYTES and opcode in _ALIGNED
        is_shared = place.surface.index == SHARED_SURFACE
        wraps = is_shared and place.start + greatest + size > SHARED_ADDRESSES
        return is_split or wraps or not place.ends_surface

    def _move(
        self,
        access: ir.Instruction,
        opcode: str,
        is_aligned: bool,
        surface: ir.Surface,
        address: Operand,
        results: Sequence[Operand],
        predicate: ir.Predicate | None,
    ) -> None:
        size = moved_type(access).size
        if size == QWORD_BYTES and opcode in _ALIGNED and not is_aligned:
            changed = attrs.evolve(access, results=results, predicate=predicate)
            self._two_dwords(changed, surface, address)
            return
        if size == DWORD_BYTES and is_aligned:
            opcode = _ALIGNED.get(opcode, opcode)
        self.e.emit(opcode, results, surface, address, *access.sources[2:], predicate=predicate)

    def _at_hand(self, uniform: Uniform, offset: Operand, type: ir.Type) -> Operand | None:
        """A uniform's element, if the code or the payload can hold it."""
        if not isinstance(offset, ir.Imm):
            is_plain_table = uniform.contents and not self.e.volatile and not self.e.no_mask
            return emit_field(self.e, uniform, offset, type) if is_plain_table else None
        start = offset.bits
        if start + type.size > uniform.size:
            return None
        if uniform.contents:
            return read_table(uniform, start, type)
        if (uniform.name, start, type) not in self._pushed:
            if self._pushed_bytes >= MOST_PUSHED_BYTES:
                return None
            self._pushed.add((uniform.name, start, type))
            self._pushed_bytes += max(type.size, DWORD_BYTES)
        return self.payload.value("uniform", type, uniform.name, start)

    def _address(self, instruction: ir.Instruction, place: Placement, offset: Operand) -> Operand:
        e = self.e
        if place.surface.index != SCRATCH_SURFACE:
            return self._added(offset, place.start)
        base = e.value("and", ir.u32, self.payload.header(SCRATCH_BASE_DWORD), SCRATCH_BASE_BITS)
        if place.lane_step:
            own = e.value("mul", ir.u32, self._channels(instruction), place.lane_step)
            base = e.value("add", ir.u32, own, base)
        scaled = e.value("mul", ir.u32, offset, place.scale)
        return e.value("add", ir.u32, e.value("add", ir.u32, base, scaled), place.start)

    def _channels(self, instruction: ir.Instruction) -> Operand:
        e = self.e
        if is_plain(instruction, e.width):
            return e.value("subgroup_lane", ir.u32)
        lanes, first = instruction.exec_size, instruction.channel_offset
        table = e.register(ir.u8, max(lanes, DWORD_BYTES), alignment=DWORD_BYTES)
        e.use_lanes(1, no_mask=True)
        for start in range(0, lanes, DWORD_BYTES):
            four = int.from_bytes(range(first + start, first + start + DWORD_BYTES), "little")
            e.emit("mov", table.view(ir.u32, offset=start), ir.Imm.of(four))
        e.use_lanes_of(instruction)
        return e.value("convert", ir.u32, table)

    def _fits(self, memory: Operand, place: Placement, offset: Operand, size: int) -> ir.VFlag:
        e, spare = self.e, size - 1
        assert isinstance(offset, ir.VReg | ir.Imm)
        if place.size is None:
            limit = self._size_less(memory, ir.Imm.of(spare))
        else:
            limit = ir.Imm.of(max(place.size - spare, 0))
        return e.compare("lt", offset, limit)

    def _two_dwords(
        self, instruction: ir.Instruction, surface: ir.Surface, address: Operand
    ) -> None:
        e, predicate = self.e, instruction.predicate
        addresses = (address, e.value("add", ir.u32, address, DWORD_BYTES))
        if instruction.results:
            halves = [e.register(ir.u32) for _ in addresses]
            for half, at in zip(halves, addresses, strict=True):
                e.emit("load", half, surface, at, predicate=predicate)
            low, high = (e.value("convert", ir.u64, half) for half in halves)
            whole = e.value("or", ir.u64, low, e.value("shl", ir.u64, high, ir.Imm.of(32)))
            e.emit(
                "mov", instruction.results, whole.view(moved_type(instruction)), predicate=predicate
            )
            return
        value = instruction.sources[2]
        assert isinstance(value, ir.VReg | ir.Imm)
        bits = value.view(ir.u64) if isinstance(value, ir.VReg) else ir.Imm(value.bits, ir.u64)
        parts: Sequence[Operand] = (bits, e.value("shr", ir.u64, bits, ir.Imm.of(32)))
        for part, at in zip(parts, addresses, strict=True):
            e.emit("store", (), surface, at, e.value("convert", ir.u32, part), predicate=predicate)


def _bind(program: ir.Program) -> ir.Program:
    binder = _AccessBinder(program)
    blocks = binder.e.rewrite_blocks(binder.expand)
    for number, code in binder.offsets.shared_code.items():
        blocks[number] = with_code(blocks[number], (*blocks[number].instructions, *code))
    declarations = binder.layout.declarations()
    return binder.e.finish(blocks, payload=binder.payload.layout, **declarations)


bind_resources = ir.Pass(
    "bind-resources", _bind, needs=ir.Property.CALLS, gives=ir.Property.RESOURCES
)
