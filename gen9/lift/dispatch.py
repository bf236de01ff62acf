"""A binary's arguments as declarations, and the code that fills a thread's payload from them."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import attrs

import ir
from gen9.binary.arguments import (
    GLOBAL_OFFSET,
    TABLE_SAMPLERS,
    WORD_FIELDS,
    BufferArgument,
    ImageArgument,
    PayloadField,
    SamplerArgument,
    SharedArgument,
    own_data_address,
    push_constant_offsets,
)
from gen9.binary.conventions import is_intels
from gen9.binary.model import Binary
from gen9.lift.emitter import LiftEmitter
from gen9.lift.operands import OperandLifter
from gen9.lift.provenance import Origin, find_origins
from gen9.machine.control_flow import ControlFlow
from gen9.machine.instruction import GRF_BYTES
from ir.addresses import SCRATCH_BASE_BYTE, buffer_address
from ir.build.term import Term
from ir.declarations import Buffer, Image, PrivateArray, Sampler, SharedArray, Uniform
from ir.image_formats import AS_READ
from ir.image_messages import raw_view
from ir.images import PROPERTIES, Address, Filter, property_at
from ir.message import SAMPLER_STATE_BYTES, STATES_DWORD
from ir.operands import SCALAR, Format

# Every thread sees its own scratch memory here: in r0.5, and so for 32-bit stateless messages.
SCRATCH_BASE = 0x10000
# Or here, if those messages reach buffers too. Intel's runtime fills 4 GiB from both ends.
SCRATCH_AMONG_BUFFERS = 0xC000_0000
SCRATCH_ADDRESS = buffer_address(0xFFFF)  # and here for 64-bit addresses, where no buffer lies

_INTEL_ADDRESSES = 0x43120  # a digit for each of OpenCL C's address modes, which are even
_NEAREST_WITH_BORDER = 0x14  # CLK_FILTER_NEAREST | CLK_ADDRESS_CLAMP
_DISPATCH_MASK_OFFSETS = (8, 12)  # sr0.2 and sr0.3


class Memory(NamedTuple):
    """A memory of the lifted program."""

    symbol: ir.Symbol
    read_only: bool = False
    address: int = 0  # a multiple of 4 GiB, if it has one


class BindingTable:
    """The tables that give a buffer's position for a binding-table index that a run computes."""

    def __init__(self, inputs: Inputs, surfaces: dict[int, Memory]) -> None:
        self._inputs, self._surfaces = inputs, surfaces
        self._tables: dict[bool, Uniform] = {}

    def positions(self, for_writing: bool) -> Uniform:
        """A table with an entry for each index. The last, and any with no buffer, is all ones."""
        if for_writing not in self._tables:
            inputs = self._inputs
            positions = {buffer.name: n for n, buffer in enumerate(inputs.buffers)}
            entries = [ir.u32.all_ones] * (max(self._surfaces, default=-1) + 2)
            for index, memory in self._surfaces.items():
                if memory.symbol.name in positions and not (for_writing and memory.read_only):
                    entries[index] = positions[memory.symbol.name]
            name = inputs.own_symbol("writable surfaces" if for_writing else "surfaces").name
            self._tables[for_writing] = inputs.add_uniform(name, len(entries), entries)
        return self._tables[for_writing]

    def values(self) -> dict[int, ir.Symbol]:
        """The surfaces that hold a value argument, and so have no position."""
        return {n: memory.symbol for n, memory in self._surfaces.items() if not memory.address}


class MemoryMap(NamedTuple):
    """What the surfaces and addresses in a binary's messages stand for in the lifted program."""

    surfaces: dict[int, Memory]  # buffers and values, by binding-table index
    addressed: dict[str, Memory]  # by name, those that have an address
    origins: dict[int, Origin]  # of each A64 message's addresses, by its byte offset
    outside: tuple[Memory, ...]  # those with an address that `ir.MEMORY` does not reach
    constants: tuple[Memory, ...]  # the read-only buffers whose address the code is given
    binding_table: BindingTable
    shared: ir.Symbol | None  # all of shared local memory
    scratch: ir.Symbol | None  # one copy for each thread; it takes loads and stores only
    images: tuple[Image, ...]
    samplers: tuple[Sampler, ...]
    typed_view: Callable[[Image], Image]  # the declaration through which a typed read sees one
    border: ir.Symbol | None  # a sampler that stands for `ld`, in code that counts on its zeros
    is_ours: bool  # whether `gen9.compile` made the code
    # The arrays that take what a run chooses, with their tables. They are not among those above.
    chosen_images: tuple[Image, ir.Symbol] | None
    chosen_samplers: tuple[Sampler, ir.Symbol] | None
    # If 32-bit stateless addresses also reach `ir.MEMORY`: how many of them are the scratch's.
    scratch_window: int | None
    nulls: frozenset[int]  # the binding-table indices of null surfaces


def fetches_borders(binary: Binary) -> bool:
    """Whether `ld` may stand for a sampler with a border, as in Intel's code."""
    tables = {a.name for a in binary.arguments if getattr(a, "table", "")}
    return is_intels(binary) and any(
        each.filter is None or each.address is Address.clamp_to_border
        for each in declared_samplers(binary)
        if each.name not in tables
    )


class Dispatch(NamedTuple):
    """What a run fixes that a binary leaves open."""

    workgroup_size: tuple[int, int, int]
    shared_sizes: tuple[int, ...] = ()  # in bytes, of each SharedArgument in order
    dimensions: int = 1
    last_size: tuple[int, int, int] | None = None  # of the last workgroup on each axis, if smaller
    has_offset: bool = False  # if so, the run gives it in the uniform `GLOBAL_OFFSET`
    nulls: tuple[str, ...] = ()  # the pointers that are null; their buffers are empty

    @property
    def renumbers(self) -> bool:
        """Whether an invocation's number gives other local ids in a smaller workgroup."""
        (x, y, z), last = self.workgroup_size, self.last_size or self.workgroup_size
        return (last[0] < x and y * z > 1) or (last[1] < y and z > 1)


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
            describes=argument.describes,
            shape=argument.shape,
        )
        for position, argument in enumerate(binary.arguments)
        if isinstance(argument, BufferArgument)
    ]


def declared_images(binary: Binary) -> list[Image]:
    return [
        Image(**_fields(argument, position))
        for position, argument in enumerate(binary.arguments)
        if isinstance(argument, ImageArgument)
    ]


def declared_samplers(binary: Binary) -> list[Sampler]:
    return [
        Sampler(**_fields(argument, position))
        for position, argument in enumerate(binary.arguments)
        if isinstance(argument, SamplerArgument)
    ]


def _fields(argument: ImageArgument | SamplerArgument, position: int) -> dict[str, Any]:
    """An argument's fields as its declaration has them."""
    fields = attrs.asdict(argument, recurse=False)
    del fields["table"]
    for name, words in WORD_FIELDS.items():
        if fields.get(name) is not None:
            fields[name] = words(fields[name])
    return fields | {"binding": position if argument.binding is None else argument.binding}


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
                measures=value.measures,
                axis=value.axis,
            )
        )
    return uniforms


class Inputs:
    """The declarations of a lifted program, and the memory map that its messages use."""

    def __init__(self, binary: Binary, dispatch: Dispatch, flow: ControlFlow) -> None:
        self.binary, self.dispatch = binary, dispatch
        self.buffers, self.uniforms = declared_buffers(binary), declared_uniforms(binary)
        if dispatch.has_offset:
            self.add_uniform(GLOBAL_OFFSET, 3)
        self.shared_arrays: list[SharedArray] = []
        self.private_arrays: list[PrivateArray] = []
        self._numbers: dict[str, int] = {}  # each buffer's address and each shared offset
        surfaces, addressed, outside = {}, dict[str, Memory](), []
        sizes, shared_end = iter(dispatch.shared_sizes), 0
        for position, argument in enumerate(binary.arguments):
            name = argument.name
            if isinstance(argument, SharedArgument):
                self._numbers[name] = shared_end + -shared_end % argument.alignment
                shared_end = self._numbers[name] + next(sizes)
                continue
            if isinstance(argument, ImageArgument | SamplerArgument):
                continue
            memory = Memory(ir.Symbol(name), read_only=True)
            if isinstance(argument, BufferArgument):
                fixed = _pointed_at(binary, position)
                self._numbers[name] = fixed or buffer_address(len(addressed))
                memory = Memory(ir.Symbol(name), argument.read_only, self._numbers[name])
                addressed[name] = memory
                outside += [memory] * bool(fixed)
            if argument.surface is not None:
                surfaces[argument.surface] = memory

        shared = scratch = None
        shared_end += binary.shared_bytes  # which comes first; the code adds it to each offset
        if shared_end or dispatch.shared_sizes:
            shared = self.own_symbol("shared memory")
            self.shared_arrays.append(SharedArray(shared.name, ir.u8, max(shared_end, 1)))
        if binary.scratch_bytes:
            scratch = self.own_symbol("scratch memory")
            size = binary.scratch_bytes
            self.private_arrays.append(PrivateArray(scratch.name, ir.u8, size, per_thread=True))
            if any(field.kind == "scratch_address" for field in binary.payload):
                addressed[scratch.name] = Memory(scratch, address=SCRATCH_ADDRESS)
                outside.append(addressed[scratch.name])
        pointers: dict[str, int] = {}
        for field in binary.payload:
            name = scratch.name if scratch and field.kind == "scratch_address" else field.argument
            if field.kind in ("argument", "scratch_address") and name in addressed:
                pointers[name] = pointers.get(name, 0) | (1 << field.size) - 1 << field.offset
        origins = find_origins(flow, pointers)
        table = BindingTable(self, surfaces)
        constants = tuple(addressed[name] for name in pointers if addressed[name].read_only)
        self.images, self.samplers = declared_images(binary), declared_samplers(binary)
        tables = {a.name: ir.Symbol(t) for a in binary.arguments if (t := getattr(a, "table", ""))}
        samplers, border = tuple(each for each in self.samplers if each.name not in tables), None
        if fetches_borders(binary):
            border = self.own_symbol("sampler_t border")
            self.samplers.append(
                Sampler(
                    border.name,
                    0,
                    filter=Filter.nearest,
                    address=Address.clamp_to_border,
                    unnormalized=True,
                )
            )
        self.memory = MemoryMap(
            surfaces,
            addressed,
            origins,
            tuple(outside),
            constants,
            table,
            shared,
            scratch,
            tuple(each for each in self.images if each.name not in tables),
            samplers,
            self.typed_view,
            border,
            binary.producer == "gen9sim",
            next(((each, tables[each.name]) for each in self.images if each.name in tables), None),
            next(((s, tables[s.name]) for s in self.samplers if s.name in tables), None),
            binary.scratch_bytes
            if any(f.kind == "scratch_offset" for f in binary.payload)
            else None,
            frozenset(
                each.surface
                for each in binary.arguments
                if isinstance(each, BufferArgument) and each.null and each.surface is not None
            ),
        )

    def typed_view(self, image: Image) -> Image:
        name = self.own_symbol(f"{image.name}.bits").name
        view = raw_view(image, name)
        if self.memory.chosen_images and image == self.memory.chosen_images[0]:
            view = attrs.evolve(image, name=name, view=AS_READ)
        if view is not None and view not in self.images:
            self.images.append(view)
        return view or image

    def add_uniform(self, name: str, length: int, contents: Sequence[int] = ()) -> Uniform:
        """Declares some u32s after the other uniforms."""
        end = max((uniform.offset + uniform.size for uniform in self.uniforms), default=0)
        self.uniforms.append(Uniform(name, ir.u32, end + -end % ir.u32.size, length, contents))
        return self.uniforms[-1]

    def own_symbol(self, name: str) -> ir.Symbol:
        while any(argument.name == name for argument in self.binary.arguments):
            name += "_"
        return ir.Symbol(name)

    def payload_layout(self) -> ir.PayloadLayout:
        ids = {f.index: _at(f.offset, ir.u16) for f in self.binary.payload if f.kind == "local_id"}
        if self.dispatch.renumbers:
            ids = {}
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
        if self.dispatch.renumbers:
            self._fill_local_ids(e)
        e.use_lanes(1, no_mask=True)
        if channels:
            for offset in _DISPATCH_MASK_OFFSETS:
                e.emit("mov", operands.state.view(offset=offset), channels.view(region=SCALAR))
        if self.binary.scratch_bytes:
            e.emit("mov", _at(SCRATCH_BASE_BYTE, ir.u32), ir.Imm.of(SCRATCH_BASE))
        if self.memory.chosen_samplers:  # the sampler table lies just below the handles
            start = ir.Imm.of(-TABLE_SAMPLERS * SAMPLER_STATE_BYTES)
            e.emit("mov", _at(STATES_DWORD * ir.u32.size, ir.u32), start)
        for field in self.binary.payload:
            if field.kind == "argument" and field.argument not in self._numbers:
                _copy_value(e, field)
            elif field.kind == "per_thread":
                thread = e.value("subgroup_id", ir.u32)
                _copy_value(e, field, e.value("mul", ir.u32, thread, field.size))
            elif field.kind == "first_workgroup":
                first = e.value("load", ir.u32, ir.Symbol(field.argument), field.index)
                e.emit("add", _at(field.offset, ir.u32), _at(field.offset, ir.u32), first)
            elif field.kind != "local_id":
                target = _at(field.offset, ir.Type(f"u{8 * field.size}"))
                e.emit("convert", target, self._number(e, field))

    def _fill_local_ids(self, e: LiftEmitter) -> None:
        """Counts the local ids by this workgroup's own size, as the driver does."""
        x, y = (self._local_size(e, axis) for axis in range(2))
        index = e.value("local_index", ir.u32)
        row = e.value("quotient", ir.u32, index, x)
        ids = (
            e.value("remainder", ir.u32, index, x),
            e.value("remainder", ir.u32, row, y),
            e.value("quotient", ir.u32, row, y),
        )
        for field in self.binary.payload:
            if field.kind == "local_id":
                e.emit("convert", _at(field.offset, ir.u16), ids[field.index])

    def _local_size(self, e: LiftEmitter, axis: int) -> ir.VReg | ir.Imm:
        whole = self.dispatch.workgroup_size
        last = self.dispatch.last_size or whole
        if last[axis] == whole[axis]:
            return ir.Imm.of(whole[axis])
        after = e.value("add", ir.u32, e.value("workgroup_id", ir.u32, axis), 1)
        is_last = e.compare("eq", after, e.value("num_workgroups", ir.u32, axis))
        return e.value("select", ir.u32, is_last, last[axis], whole[axis])

    def _number(self, e: LiftEmitter, field: PayloadField) -> ir.VReg | ir.Imm:
        if field.kind in ("num_workgroups", "global_size"):
            count = e.value("num_workgroups", ir.u32, field.index)
            if field.kind == "num_workgroups":
                return count
            whole = self.dispatch.workgroup_size[field.index]
            size = e.value("mul", ir.u64, count, whole)
            last = self.dispatch.last_size
            return e.value("sub", ir.u64, size, whole - last[field.index]) if last else size
        if field.kind == "local_size":
            return self._local_size(e, field.index)
        if field.kind == "global_offset" and self.dispatch.has_offset:
            return e.value("load", ir.u32, ir.Symbol(GLOBAL_OFFSET), field.index * ir.u32.size)
        if field.kind == "global_offset" or field.argument in self.dispatch.nulls:
            return ir.Imm.of(0)
        if field.kind == "buffer_size":
            return e.value("array_length", ir.u32, ir.Symbol(field.argument), 0, 1)
        if field.kind in ("image_size", "sampler_state", *PROPERTIES):
            return _image_number(e, field)
        if field.kind == "workgroup_size":
            return ir.Imm.of(self.dispatch.workgroup_size[field.index])
        if field.kind == "subgroup_id":
            return e.value("subgroup_id", ir.u32)
        if field.kind == "dimensions":
            return ir.Imm.of(self.dispatch.dimensions)
        if field.kind == "scratch_offset":
            return ir.Imm.of(SCRATCH_AMONG_BUFFERS + field.index)
        if field.kind == "scratch_address":
            return ir.Imm.of(SCRATCH_ADDRESS + field.index, ir.u64)
        return ir.Imm.of(self._numbers[field.argument], ir.u64)


def _pointed_at(binary: Binary, position: int) -> int | None:
    """The address of an argument that is the binary's own data, if it or code points there."""
    address, target = own_data_address(position), binary.arguments[position]
    if not isinstance(target, BufferArgument) or target.contents is None:
        return None
    if target.pinned:
        return address
    high = re.compile(b"(?=(....)" + re.escape((address >> 32).to_bytes(4, "little")) + b")", re.S)
    for holder in binary.arguments:
        if isinstance(holder, BufferArgument) and holder.contents:
            lows = (int.from_bytes(low, "little") for low in high.findall(holder.contents))
            if any(low <= len(target.contents) for low in lows):
                return address
    return None


def _image_number(e: LiftEmitter, field: PayloadField) -> ir.VReg | ir.Imm:
    """What a payload field tells of an image or a sampler."""
    first = ir.Symbol(field.argument), ir.Imm.of(0)
    if field.kind == "image_size":
        size = e.register(ir.u32)
        results = [size if n == field.index else ir.Null() for n in range(4)]
        e.emit("image_size", results, *first, ir.Imm.of(0))
        return size
    if field.kind in PROPERTIES:
        element, asked = property_at(field.kind, field.index)
        return e.value(field.kind, ir.u32, first[0], element, Format(asked))
    address, normalized, filter = (
        Term(e, e.value("sampler_property", ir.u32, *first, Format(name)))
        for name in ("address", "normalized", "filter")
    )
    # Intel's runtime has numbers of its own, in place of OpenCL C's.
    if field.index == 0:
        number = address.constant(_INTEL_ADDRESSES).op("shr", address << 1) & 0xF
    elif field.index == 1:
        number = normalized << 3
    else:
        number = (address | filter).compare("eq", _NEAREST_WITH_BORDER).choose(-1, 0)
    assert isinstance(number.operand, ir.VReg | ir.Imm)
    return number.operand


def _at(offset: int, type: ir.Type) -> ir.Grf:
    return ir.Grf(offset // GRF_BYTES, type, offset=offset % GRF_BYTES)


def _copy_value(e: LiftEmitter, field: PayloadField, skipped: ir.VReg | None = None) -> None:
    done = 0
    while done < field.size:
        place, left = field.offset + done, field.size - done
        type = next(t for t in (ir.u64, ir.u32, ir.u8) if t.size <= left and not place % t.size)
        start = ir.Imm.of(field.index + done)
        offset = start if skipped is None else e.value("add", ir.u32, skipped, start)
        e.emit("load", _at(place, type), ir.Symbol(field.argument), offset)
        done += type.size
