"""Rules for a binary's arguments, payload and sizes. They assume that it is not `malformed`."""

from __future__ import annotations

import collections
import itertools
import math
import typing
from collections.abc import Callable, Iterator

import ir
from gen9.binary.arguments import (
    WORD_FIELDS,
    Argument,
    BufferArgument,
    FieldKind,
    ImageArgument,
    PayloadField,
    SamplerArgument,
    SharedArgument,
    ValueArgument,
    positions,
    push_constant_offsets,
)
from gen9.binary.model import Binary
from gen9.machine.instruction import GRF_BYTES, GRF_COUNT
from gen9.profiles import HARDWARE
from gen9.validation import programs
from gen9.validation.programs import MAX_PUSH_CONSTANT_BYTES, MAX_SCRATCH_BYTES
from ir.addresses import SCRATCH_BASE_BYTE, WORKGROUP_ID_BYTES
from ir.declarations import description_fault, layout_fault, shape_faults
from ir.errors import one_of
from ir.image_formats import FORMATS
from ir.images import PROPERTIES, property_at

_FIELD_KINDS = typing.get_args(FieldKind)
# The kinds that name an argument: the classes that it may have, and what those are called.
_OF_ARGUMENT: dict[str, tuple[tuple[type, ...], str]] = {
    "argument": ((BufferArgument, ValueArgument, SharedArgument), "buffer or value"),
    "per_thread": ((ValueArgument,), "value"),
    "first_workgroup": ((ValueArgument,), "value"),
    "buffer_size": ((BufferArgument,), "buffer"),
    "image_size": ((ImageArgument,), "image"),
    "image_property": ((ImageArgument,), "image"),
    "sampler_property": ((SamplerArgument,), "sampler"),
    "sampler_state": ((SamplerArgument,), "sampler"),
}
_PARTS = {"image_size": 4, "sampler_state": 3}
_BY_AXIS = (
    "local_id",
    "workgroup_size",
    "local_size",
    "num_workgroups",
    "global_size",
    "global_offset",
)
_LOCAL_ID_BYTES, _NUMBER_BYTES, _ADDRESS_BYTES = 2, 4, 8


def _known_fields(binary: Binary) -> Iterator[tuple[str, PayloadField, Argument | None]]:
    """Yields each payload field of a known kind, with its name in messages and its argument."""
    named = {argument.name: argument for argument in binary.arguments}
    for position, field in enumerate(binary.payload):
        if field.kind in _OF_ARGUMENT:
            name = f"payload field {position} ({field.kind} {field.argument!r})"
            yield name, field, named.get(field.argument)
        elif field.kind in _FIELD_KINDS:
            yield f"payload field {position} ({field.kind})", field, None


def _end(field: PayloadField, binary: Binary) -> int:
    return field.offset + field.size_at(binary.width)


def _alignment(field: PayloadField, argument: Argument | None) -> int:
    if field.kind == "local_id":
        return _LOCAL_ID_BYTES
    if isinstance(argument, ValueArgument) or field.size not in (_NUMBER_BYTES, _ADDRESS_BYTES):
        return 1
    return field.size


def _field_kinds(binary: Binary) -> Iterator[str]:
    for position, field in enumerate(binary.payload):
        if field.kind not in _FIELD_KINDS:
            yield (
                f"payload field {position} is of kind {field.kind!r}; "
                f"give {one_of(map(repr, _FIELD_KINDS))}"
            )


def _field_arguments(binary: Binary) -> Iterator[str]:
    for name, field, argument in _known_fields(binary):
        if field.kind in _OF_ARGUMENT and argument is None:
            known = one_of(repr(argument.name) for argument in binary.arguments)
            yield f"{name} names no argument of the binary; it has {known}"
        elif argument and not isinstance(argument, _OF_ARGUMENT[field.kind][0]):
            yield f"{name} names an argument that is no {_OF_ARGUMENT[field.kind][1]}"
        elif field.kind not in _OF_ARGUMENT and field.argument:
            yield (
                f"{name} names argument {field.argument!r}; "
                f"only a field of kind {one_of(map(repr, _OF_ARGUMENT))} takes one"
            )


def _field_sizes(binary: Binary) -> Iterator[str]:
    for name, field, argument in _known_fields(binary):
        if field.kind == "local_id":
            continue
        is_value = argument is None or isinstance(argument, ValueArgument)
        if field.kind == "per_thread" or (field.kind == "argument" and is_value):
            if field.size < 1:
                yield f"{name} has size {field.size}; give 1 or more"
        elif field.kind in ("first_workgroup", "scratch_offset"):
            if field.size != _NUMBER_BYTES:
                yield f"{name} has size {field.size}; it is a u32, so give 4"
        elif field.kind == "scratch_address" or (
            field.kind == "argument" and isinstance(argument, BufferArgument)
        ):
            if field.size != _ADDRESS_BYTES:
                yield f"{name} has size {field.size}; an address takes size={_ADDRESS_BYTES}"
        elif field.size not in (_NUMBER_BYTES, _ADDRESS_BYTES):
            yield f"{name} has size {field.size}; it is a u32 or a u64, so give 4 or 8"


def _threads(binary: Binary) -> int:
    return -(-math.prod(binary.workgroup_size or (1,)) // max(binary.width, 1))


def _field_indices(binary: Binary) -> Iterator[str]:
    local_ids: set[int] = set()
    for name, field, argument in _known_fields(binary):
        if field.kind == "local_id":
            if field.index in local_ids:
                yield f"{name} repeats axis {field.index}; give index=0, 1 and 2 for x, y and z"
            local_ids.add(field.index)
        if field.kind in _BY_AXIS:
            if field.index not in (0, 1, 2):
                yield f"{name} has index {field.index}; an axis is 0, 1 or 2"
        elif field.kind in PROPERTIES:
            if not property_at(field.kind, field.index)[1]:
                yield f"{name} has index {field.index}; give 16 times an element, plus a property"
        elif field.kind in _PARTS:
            if field.index not in range(_PARTS[field.kind]):
                yield f"{name} has index {field.index}; give 0 to {_PARTS[field.kind] - 1}"
        elif isinstance(argument, ValueArgument):
            threads = _threads(binary) if field.kind == "per_thread" else 1
            size, end = argument.type.size * argument.length, field.index + threads * field.size
            if size > 0 and (field.index < 0 or end > size):
                yield (
                    f"{name} takes bytes {field.index} to {end - 1} of a value that has {size}; "
                    "mend its index or size"
                )
        elif field.kind in ("scratch_address", "scratch_offset"):
            if not 0 <= field.index <= binary.scratch_bytes:
                yield f"{name} has index {field.index}, outside scratch memory; mend scratch_bytes"
        elif field.index and (argument or field.kind != "argument"):
            yield f"{name} has index {field.index}; only an axis or a value's bytes take one"


def _field_offsets(binary: Binary) -> Iterator[str]:
    for name, field, argument in _known_fields(binary):
        end = _end(field, binary)
        alignment = _alignment(field, argument)
        if field.kind == "first_workgroup":
            if field.offset not in WORKGROUP_ID_BYTES:
                wanted = one_of(map(str, WORKGROUP_ID_BYTES))
                yield f"{name} is at byte {field.offset}; r0 has a workgroup id at {wanted}"
        elif (field.kind, field.offset) == ("scratch_offset", SCRATCH_BASE_BYTE):
            continue
        elif field.offset < 0 or end > GRF_COUNT * GRF_BYTES:
            yield (
                f"{name} takes bytes {field.offset} to {end - 1}; "
                f"r1 to r{GRF_COUNT - 1} are bytes {GRF_BYTES} to {GRF_COUNT * GRF_BYTES - 1}"
            )
        elif field.offset < GRF_BYTES:
            yield (
                f"{name} is at byte {field.offset}, in r0, which holds the thread header; "
                f"offsets are in bytes, and r1 starts at {GRF_BYTES}"
            )
        elif field.offset % alignment:
            yield f"{name} is at byte {field.offset}; give a multiple of {alignment}"


def _field_overlaps(binary: Binary) -> Iterator[str]:
    furthest, reach = "", 0
    for name, field, _ in sorted(_known_fields(binary), key=lambda entry: entry[1].offset):
        if furthest and field.offset < reach:
            yield f"{name} starts at byte {field.offset}, but {furthest} runs to byte {reach - 1}"
        if _end(field, binary) > reach:
            furthest, reach = name, _end(field, binary)


def _device(binary: Binary) -> Iterator[str]:
    device = binary.device
    yield from programs.excesses(device)
    if device.generation == 9 and device.grf_count < GRF_COUNT:
        yield (
            f"device {device.name!r} has grf_count={device.grf_count}; "
            f"machine code needs all {GRF_COUNT}"
        )


def _width(binary: Binary) -> Iterator[str]:
    widths = [w for w in HARDWARE.dispatch_widths if w in binary.device.dispatch_widths]
    if binary.width not in widths:
        yield (
            f"the dispatch width is {binary.width}; "
            f"device {binary.device.name!r} allows {one_of(widths)}"
        )


def _workgroup_size(binary: Binary) -> Iterator[str]:
    if binary.workgroup_size and min(binary.workgroup_size) < 1:
        yield f"the workgroup size is {binary.workgroup_size}; each dimension must be at least 1"


def _workgroup_fits(binary: Binary) -> Iterator[str]:
    size, device = binary.workgroup_size, binary.device
    room = device.threads_per_group * binary.width
    if size and min(size) > 0 and math.prod(size) > room > 0:
        yield (
            f"workgroup size {size} has {math.prod(size)} invocations; device {device.name!r} "
            f"holds {room} at SIMD{binary.width}, in {device.threads_per_group} threads"
        )


def _code(binary: Binary) -> Iterator[str]:
    if not binary.code:
        yield "the code is empty; a kernel needs at least the send that ends its thread"


def _names(binary: Binary) -> Iterator[str]:
    for name, count in collections.Counter(a.name for a in binary.arguments).items():
        if count > 1:
            yield f"{count} arguments are named {name!r}; give each a name of its own"


def _arguments(binary: Binary) -> Iterator[str]:
    for position, argument in enumerate(binary.arguments):
        name = f"argument {argument.name!r}"
        if not argument.name and positions([argument]):
            yield f"argument {position} has no name; give it one"
        match argument:
            case ValueArgument(length=length) if length < 1:
                yield f"{name} has length {length}; a value has at least one element"
            case ValueArgument(offset=int() as offset) if offset < 0:
                yield f"{name} has offset {offset}; give 0 or more"
            case ValueArgument(type=type, length=length, contents=bytes() as contents):
                if len(contents) != type.size * length:
                    yield f"{name} holds {len(contents)} bytes; give {type.size * length}"
            case SharedArgument(alignment=n) if n < 1 or n & n - 1:
                yield f"{name} has alignment {n}; give a power of two"
            case SharedArgument(alignment=n) if n > binary.device.shared_memory_bytes:
                yield f"{name} has alignment {n}, which is more than all of shared memory"
            case BufferArgument(contents=None) if argument.prints or argument.pinned:
                yield f"{name} prints or is pinned, so it is the binary's own; give it contents"
            case BufferArgument(null=True) if argument.surface is None or argument.contents != b"":
                yield f"{name} is a null surface; give it a surface, and empty contents"
            case BufferArgument(type=ir.Type() as type, contents=bytes() as contents):
                if len(contents) % type.size:
                    yield f"{name} holds {len(contents)} bytes, not a whole number of {type}"
            case ImageArgument() | SamplerArgument():
                yield from (f"{name} {fault}" for fault in _image_faults(argument, binary))


def _image_faults(argument: ImageArgument | SamplerArgument, binary: Binary) -> Iterator[str]:
    if isinstance(argument, ImageArgument):
        if argument.type not in (None, ir.f32, ir.u32, ir.i32):
            yield f"has texels of {argument.type}; give f32, u32, i32 or None"
    elif argument.image is not None and not any(
        isinstance(image, ImageArgument) and image.name == argument.image
        for image in binary.arguments
    ):
        yield f"is combined with {argument.image!r}, which is no image"
    if min(argument.set, argument.binding or 0) < 0:
        yield "has a negative set or binding; give 0 or more"
    for field, words in WORD_FIELDS.items():
        known = [word.value for word in words]
        if (given := getattr(argument, field, None)) not in (None, *known):
            yield f"has {field} {given!r}; give {one_of(map(repr, known))}"
    for field in ("format", "view"):
        if (given := getattr(argument, field, None)) not in (None, *FORMATS):
            yield f"has {field} {given!r}; give a Vulkan name such as 'r8g8b8a8_unorm'"
    buffers = [each.name for each in binary.arguments if isinstance(each, BufferArgument)]
    if argument.table not in (None, *buffers):
        yield f"has the table {argument.table!r}, which is no buffer"
    if argument.count is not None and argument.count < (argument.table is None):
        yield f"has count {argument.count}; give 1 or more, or None if it is no array"
    if isinstance(argument, SamplerArgument) and argument.slot < 0:
        yield f"has slot {argument.slot}; give 0 or more"
    if isinstance(argument, ImageArgument) and argument.view in FORMATS:
        seen, format = FORMATS[argument.view], FORMATS.get(argument.format or "")
        if format is None or format.size != seen.size:
            yield f"has view {seen}, and so needs a format with texels of {seen.size} bytes"


def _layouts(binary: Binary) -> Iterator[str]:
    for argument in binary.arguments:
        if fault := layout_fault(getattr(argument, "layout", ())):
            yield f"in the layout of argument {argument.name!r}, {fault}"
    buffers = {a.name: a for a in binary.arguments if isinstance(a, BufferArgument)}
    for name, table in buffers.items():
        if fault := description_fault(table.describes, bool(table.contents), buffers):
            yield f"buffer {name!r} {fault}"
    values = [a for a in binary.arguments if isinstance(a, ValueArgument)]
    for argument, fault in shape_faults([*buffers.values()], values):
        yield f"argument {argument.name!r} {fault}"


def _bindings(binary: Binary) -> Iterator[str]:
    for buffer in binary.arguments:
        if not isinstance(buffer, BufferArgument):
            continue
        if min(buffer.set, buffer.binding or 0, buffer.element or 0) < 0:
            yield f"buffer {buffer.name!r} has a negative set, binding or element; give 0 or more"
        elif buffer.binding is None and (buffer.set or buffer.element is not None):
            yield f"buffer {buffer.name!r} has a set or an element; give it a binding too"


def _binding_owners(binary: Binary) -> Iterator[str]:
    """A position counts as a binding in set 0."""
    by_position = positions(binary.arguments)
    owners: dict[tuple[int, int], dict[int | None, str]] = {}
    for position, argument in enumerate(binary.arguments):
        if isinstance(argument, BufferArgument) and argument.binding is not None:
            slot, element = (argument.set, argument.binding), argument.element
        elif argument.name in by_position:
            slot, element = (0, position), None
        else:
            continue
        bound = owners.setdefault(slot, {})
        rivals = [
            name for other, name in bound.items() if element is None or other in (None, element)
        ]
        if rivals:
            yield (
                f"arguments {rivals[0]!r} and {argument.name!r} both answer to set {slot[0]}, "
                f"binding {slot[1]}; move one"
            )
        bound.setdefault(element, argument.name)


def _value_spans(binary: Binary) -> list[tuple[int, int, str]]:
    return sorted(
        (offset, offset + value.type.size * value.length, value.name)
        for value, offset in push_constant_offsets(binary.arguments)
        if offset >= 0 and value.length > 0
    )


def _value_overlaps(binary: Binary) -> Iterator[str]:
    furthest, reach = "", 0
    for start, end, name in _value_spans(binary):
        if start < reach:
            yield (
                f"value {name!r} starts at byte {start} of the push constants, inside "
                f"{furthest!r}; move it to byte {reach} or later"
            )
        if end > reach:
            furthest, reach = name, end


def _value_bytes(binary: Binary) -> Iterator[str]:
    total = max((end for _, end, _ in _value_spans(binary)), default=0)
    if total > MAX_PUSH_CONSTANT_BYTES:
        yield (
            f"value arguments take {total} bytes; the limit is {MAX_PUSH_CONSTANT_BYTES}, "
            "so use a buffer"
        )


def _surfaces(binary: Binary) -> Iterator[tuple[str, int]]:
    for argument in binary.arguments:
        if isinstance(argument, ImageArgument) and argument.table is None:
            count = min(max(argument.count or 1, 1), HARDWARE.binding_table_size + 1)
            yield from ((argument.name, argument.surface + n) for n in range(count))
        elif isinstance(argument, BufferArgument | ValueArgument) and argument.surface is not None:
            yield argument.name, argument.surface


def _surface_range(binary: Binary) -> Iterator[str]:
    for name, surface in _surfaces(binary):
        if not 0 <= surface < HARDWARE.binding_table_size:
            yield (
                f"argument {name!r} has surface {surface}; "
                f"the binding table has 0 to {HARDWARE.binding_table_size - 1}"
            )


def _surface_owners(binary: Binary) -> Iterator[str]:
    owners: dict[int, str] = {}
    for name, surface in _surfaces(binary):
        if surface in owners:
            yield (
                f"arguments {owners[surface]!r} and {name!r} both have surface {surface}; "
                "give each its own"
            )
        owners.setdefault(surface, name)


def _sampler_slots(binary: Binary) -> Iterator[str]:
    samplers = [a for a in binary.arguments if isinstance(a, SamplerArgument) and not a.table]
    for first, second in itertools.pairwise(sorted(samplers, key=lambda sampler: sampler.slot)):
        if second.slot < first.slot + (first.count or 1):
            yield (
                f"samplers {first.name!r} and {second.name!r} both have slot {second.slot}; "
                "give each its own"
            )


def _memory_sizes(binary: Binary) -> Iterator[str]:
    for field in ("shared_bytes", "scratch_bytes"):
        if getattr(binary, field) < 0:
            yield f"{field} is {getattr(binary, field)}; give 0 or more"


def _shared_fits(binary: Binary) -> Iterator[str]:
    device = binary.device
    if binary.shared_bytes > device.shared_memory_bytes:
        yield (
            f"shared_bytes is {binary.shared_bytes}; "
            f"device {device.name!r} has {device.shared_memory_bytes}"
        )


def _scratch_fits(binary: Binary) -> Iterator[str]:
    if binary.scratch_bytes > MAX_SCRATCH_BYTES:
        yield f"scratch_bytes is {binary.scratch_bytes}; a thread has at most {MAX_SCRATCH_BYTES}"


RULES: dict[str, Callable[[Binary], Iterator[str]]] = {
    "UnsupportedGeneration": lambda binary: programs.wrong_generation(binary.device),
    "UnsupportedGrfSize": lambda binary: programs.wrong_grf_size(binary.device),
    "UnsupportedDevice": _device,
    "UnsupportedDispatchWidth": _width,
    "InvalidWorkgroupSize": _workgroup_size,
    "UnsupportedWorkgroupSize": _workgroup_fits,
    "EmptyCode": _code,
    "DuplicateName": _names,
    "InvalidArgument": _arguments,
    "InvalidLayout": _layouts,
    "InvalidBinding": _bindings,
    "DuplicateBinding": _binding_owners,
    "OverlappingUniforms": _value_overlaps,
    "PushConstantsTooLarge": _value_bytes,
    "InvalidBindingTableIndex": _surface_range,
    "DuplicateSurface": _surface_owners,
    "DuplicateSamplerSlot": _sampler_slots,
    "InvalidMemorySize": _memory_sizes,
    "SharedMemoryTooLarge": _shared_fits,
    "PrivateMemoryTooLarge": _scratch_fits,
    "UnknownPayloadKind": _field_kinds,
    "UnknownPayloadArgument": _field_arguments,
    "InvalidPayloadSize": _field_sizes,
    "InvalidPayloadIndex": _field_indices,
    "InvalidPayloadOffset": _field_offsets,
    "OverlappingPayload": _field_overlaps,
}
