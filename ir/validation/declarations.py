"""Rules for what a program declares before its first block, its payload layout included."""

from __future__ import annotations

from collections.abc import Hashable

from ir.bit_sets import is_power_of_two
from ir.blocks import Function
from ir.declarations import (
    Buffer,
    Image,
    PayloadValue,
    PrivateArray,
    RegisterClass,
    Sampler,
    SharedArray,
    Uniform,
    description_fault,
    layout_fault,
    shape_faults,
    surface_count,
)
from ir.images import PROPERTIES, property_at
from ir.operands import BUFFERS, PACKED, SCALAR, Grf, VReg
from ir.phrases import count
from ir.program import Declaration, Program
from ir.types import u16, u32, u64
from ir.validation.codes import Code
from ir.validation.context import Context
from ir.validation.images import check_image_declarations
from ir.validation.operands import check_bytes, storage

_NOUNS = {
    Buffer: "buffer",
    Uniform: "uniform",
    Image: "image",
    Sampler: "sampler",
    SharedArray: "shared array",
    PrivateArray: "private array",
    Function: "function",
}


def describe(declaration: Declaration) -> str:
    return f"{_NOUNS[type(declaration)]} {declaration.name!r}"


def check_declarations(context: Context, first_register: int = 0) -> None:
    _check_header(context)
    check_registers(context, first_register)
    _check_names(context)
    _check_bindings(context)
    _check_lengths(context)
    _check_layouts(context)
    _check_uniform_offsets(context)
    _check_uniform_surfaces(context)
    check_image_declarations(context)


def _check_header(context: Context) -> None:
    program, device = context.program, context.program.device
    context.place = program.location
    if min(program.workgroup_size) < 1:
        context.fault(
            Code.InvalidWorkgroupSize,
            f"the workgroup size is {program.workgroup_size}; each dimension must be at least 1",
        )
    # Which widths a thread may have is the target's rule, until something runs at that width.
    if program.width < 1:
        context.dispatch_lanes()
    if device.grf_count < 1 or device.grf_bytes < 1:
        context.has_register_file = False
        context.fault(
            Code.InvalidDevice,
            f"device {device.name!r} has {device.grf_count} registers of {device.grf_bytes} bytes; "
            "both must be at least 1",
        )
    if program.flag_count < 0:
        context.fault(
            Code.InvalidFlagCount, f"the flag count is {program.flag_count}; it cannot be negative"
        )


def check_registers(context: Context, first: int = 0) -> None:
    for index, register in enumerate(context.program.registers[first:], first):
        type, lanes, size = register.type, register.lanes, register.size
        faults = []
        if lanes < 1:
            faults.append((Code.InvalidRegisterLanes, f"has {lanes} lanes; it needs at least 1"))
        elif size < lanes * type.size or size % type.size:
            need = f"whole {type} elements, and {lanes * type.size} bytes for its lanes"
            faults.append((Code.InvalidRegisterSize, f"has {count(size, 'byte')}; it needs {need}"))
        if faults:
            context.missized_registers.add(index)
        if register.alignment < type.size or not is_power_of_two(register.alignment):
            need = f"use a power of two, at least {type.size}"
            faults.append(
                (Code.InvalidRegisterAlignment, f"has alignment {register.alignment}; {need}")
            )
        if lanes == context.program.width < 1:
            continue  # the width is at fault
        for code, text in faults:
            context.place = register.location
            context.fault(code, f"register {context.show(VReg(index, type))} {text}")


def _check_names(context: Context) -> None:
    for declaration in context.program.declarations():
        name = declaration.name
        if name in context.symbols:
            context.ambiguous_names.add(name)
            context.place = declaration.location
            context.fault(
                Code.DuplicateName,
                f"{describe(declaration)} has the name of {describe(context.symbols[name])}; "
                "rename one",
            )
        else:
            context.symbols[name] = declaration


def _check_bindings(context: Context) -> None:
    owners: dict[tuple[int, int], dict[int | None, Buffer]] = {}
    for buffer in context.program.buffers:
        context.place = buffer.location
        slot = buffer.set, buffer.binding
        where = f"{describe(buffer)} is at set {buffer.set}, binding {buffer.binding}"
        bound = owners.setdefault(slot, {})
        first = next(iter(bound.values()), None)
        rival = first if buffer.element is None else bound.get(buffer.element) or bound.get(None)
        if min(*slot, buffer.element or 0) < 0:
            context.fault(
                Code.InvalidBinding, f"{where}; neither, nor its element, can be negative"
            )
        elif rival:
            context.fault(Code.DuplicateBinding, f"{where}, as is {describe(rival)}; move one")
        else:
            bound[buffer.element] = buffer


def _check_lengths(context: Context) -> None:
    for array in context.program.declarations():
        if isinstance(array, Uniform | SharedArray | PrivateArray) and array.length < 1:
            context.place = array.location
            context.fault(
                Code.InvalidLength,
                f"{describe(array)} has length {array.length}; it must be at least 1",
            )
        elif isinstance(array, Buffer) and not all(0 <= byte < 256 for byte in array.contents):
            context.place = array.location
            context.fault(Code.InvalidLength, f"the contents of {describe(array)} must be bytes")
        elif isinstance(array, Uniform) and array.contents:
            fits = all(0 <= bits <= array.type.all_ones for bits in array.contents)
            if len(array.contents) != array.length or not fits:
                context.place = array.location
                context.fault(
                    Code.InvalidLength,
                    f"{describe(array)} needs {array.length} bit patterns of {array.type} as its "
                    "contents, or none",
                )


def _check_layouts(context: Context) -> None:
    program = context.program
    for memory in (
        program.buffers + program.uniforms + program.shared_arrays + program.private_arrays
    ):
        if memory.layout and (fault := layout_fault(memory.layout)):
            context.place = memory.location
            context.fault(Code.InvalidLayout, f"in the layout of {describe(memory)}, {fault}")
    names = {buffer.name for buffer in context.program.buffers}
    for table in context.program.buffers:
        if fault := description_fault(table.describes, bool(table.contents), names):
            context.place = table.location
            context.fault(Code.InvalidLayout, f"{describe(table)} {fault}")
    for memory, fault in shape_faults(context.program.buffers, context.program.uniforms):
        context.place = memory.location
        context.fault(Code.InvalidLayout, f"{describe(memory)} {fault}")


def _check_uniform_offsets(context: Context) -> None:
    furthest, end = None, 0
    for uniform in sorted(context.program.uniforms, key=lambda uniform: uniform.offset):
        context.place = uniform.location
        where = f"{describe(uniform)} starts at byte {uniform.offset}"
        if uniform.offset < 0:
            context.fault(Code.InvalidUniformOffset, f"{where}; an offset cannot be negative")
        elif uniform.length > 0:
            if furthest is not None and uniform.offset < end:
                context.fault(
                    Code.OverlappingUniforms,
                    f"{where}, inside {describe(furthest)}; move it to byte {end} or later",
                )
            if uniform.offset + uniform.size > end:
                furthest, end = uniform, uniform.offset + uniform.size


def _check_uniform_surfaces(context: Context) -> None:
    first = surface_count(context.program.buffers)
    for uniform in context.program.uniforms:
        if uniform.surface is None:
            continue
        context.place = uniform.location
        where = f"{describe(uniform)} is surface {uniform.surface}"
        if not first <= uniform.surface < BUFFERS.index:
            context.fault(
                Code.InvalidUniformSurface,
                f"{where}; give an index past the buffers', {first} to {BUFFERS.index - 1}",
            )
        elif rival := context.uniform_surfaces.get(uniform.surface):
            context.fault(Code.InvalidUniformSurface, f"{where}, as is {describe(rival)}; move one")
        else:
            context.uniform_surfaces[uniform.surface] = uniform


# The payload layout

_HEADER_BYTES = 8 * u32.size
_VALUE_TYPES = {
    "uniform": None,
    "num_workgroups": u32,
    "buffer_size": u32,
    "buffer_address": u64,
    **dict.fromkeys(PROPERTIES, u32),
}


def payload_entries(program: Program) -> list[tuple[str, VReg | Grf, int]]:
    """The name, register and size in bytes of each entry that the layout has. Values are last."""
    layout, id_bytes = program.payload, max(program.width, 1) * u16.size
    entries = (
        ("header", layout.header, _HEADER_BYTES),
        ("local_id_x", layout.local_id_x, id_bytes),
        ("local_id_y", layout.local_id_y, id_bytes),
        ("local_id_z", layout.local_id_z, id_bytes),
        ("uniforms", layout.uniforms, max(program.push_constant_bytes, 0)),
        *((f"values[{n}]", v.register, v.register.type.size) for n, v in enumerate(layout.values)),
    )
    return [(name, entry, size) for name, entry, size in entries if entry is not None]


def check_payload(context: Context) -> None:
    """Checks that each entry of the payload layout has room of its own for what it receives."""
    program = context.program
    context.place = program.location
    entries, values = payload_entries(program), program.payload.values
    areas = len(entries) - len(values)
    taken: list[tuple[str, Hashable, int, int]] = []
    value_bytes: dict[tuple[Hashable, int], str] = {}  # values may be too many to compare in pairs
    for number, (name, entry, size) in enumerate(entries):
        with context.about(f"payload entry {name}"):
            is_value = number >= areas
            if is_value and (text := _value_fault(context, values[number - areas])):
                context.fault(Code.InvalidPayloadEntry, text)
            if not _check_place(context, entry, size, is_value):
                continue
            owner, start = storage(context, entry)
            others = [
                other
                for other, other_owner, other_start, other_end in taken
                if owner == other_owner and max(start, other_start) < min(start + size, other_end)
            ]
            if is_value:
                others += [value_bytes.setdefault((owner, start + n), name) for n in range(size)]
            else:
                taken.append((name, owner, start, start + size))
            for other in others:
                if other != name:
                    context.fault(
                        Code.InvalidPayloadEntry,
                        f"{context.show(entry)} overlaps {other}; move one",
                    )


def _check_place(context: Context, entry: VReg | Grf, size: int, is_value: bool) -> bool:
    """Checks where a payload entry lies; tells whether its bytes exist."""
    if not check_bytes(context, entry, size):
        return False
    is_plain = entry.region == PACKED or (is_value and entry.region == SCALAR)
    if entry.negate or entry.absolute or not is_plain:
        context.fault(
            Code.InvalidPayloadEntry,
            f"{context.show(entry)} takes no region, negate or absolute here",
        )
    registers = context.program.registers
    if isinstance(entry, VReg) and registers[entry.index].kind is not RegisterClass.payload:
        context.fault(
            Code.InvalidPayloadEntry, f"declare {context.show(entry)} with kind='payload'"
        )
    return True


def _value_fault(context: Context, value: PayloadValue) -> str:
    kind, name, index, type = value.kind, value.name, value.index, value.register.type
    if kind not in _VALUE_TYPES:
        return f"there is no kind {kind!r:.60}; use one of {', '.join(_VALUE_TYPES)}"
    wanted = _VALUE_TYPES[kind]
    if wanted and type not in (wanted, wanted.signed):
        return f"{kind} is a {wanted}, but {context.show(value.register)} is {type}"
    if kind == "num_workgroups":
        return "" if index in range(3) and not name else f"{kind} takes index 0, 1 or 2 and no name"
    if name in context.ambiguous_names:
        return ""
    target = context.symbols.get(name)
    if kind in PROPERTIES:
        if not isinstance(target, Image if kind == "image_property" else Sampler):
            return f"the program has no {kind.removesuffix('_property')} {name!r}"
        return "" if property_at(kind, index)[1] else f"index {index} means no {kind}"
    if kind != "uniform":
        if not isinstance(target, Buffer):
            return f"the program has no buffer {name!r}"
        return f"{kind} takes no index" if index else ""
    if not isinstance(target, Uniform):
        return f"the program has no uniform {name!r}"
    if target.length > 0 and not 0 <= index <= target.size - type.size:
        return (
            f"it takes bytes {index} to {index + type.size - 1}, "
            f"but uniform {name!r} has bytes 0 to {target.size - 1}"
        )
    return ""
