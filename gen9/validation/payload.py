"""Rules for the payload fields of a binary."""

from __future__ import annotations

import typing
from collections.abc import Iterator

from gen9.binary.arguments import Argument, BufferArgument, FieldKind, PayloadField, ValueArgument
from gen9.binary.model import Binary
from gen9.machine.instruction import GRF_BYTES, GRF_COUNT
from gen9.validation.rule import one_of

_KINDS = typing.get_args(FieldKind)
_OF_ARGUMENT = ("argument", "buffer_size")
_BY_AXIS = ("local_id", "workgroup_size", "num_workgroups", "global_size")
_LOCAL_ID_BYTES, _NUMBER_BYTES, _ADDRESS_BYTES = 2, 4, 8


def _fields(binary: Binary) -> Iterator[tuple[str, PayloadField, Argument | None]]:
    """Each field of a known kind, with its name in messages and its argument."""
    named = {argument.name: argument for argument in binary.arguments}
    for position, field in enumerate(binary.payload):
        if field.kind in _OF_ARGUMENT:
            name = f"payload field {position} ({field.kind} {field.argument!r})"
            yield name, field, named.get(field.argument)
        elif field.kind in _KINDS:
            yield f"payload field {position} ({field.kind})", field, None


def _end(field: PayloadField, binary: Binary) -> int:
    return field.offset + field.size_at(binary.width)


def _alignment(field: PayloadField, argument: Argument | None) -> int:
    if field.kind == "local_id":
        return _LOCAL_ID_BYTES
    if isinstance(argument, ValueArgument) or field.size not in (_NUMBER_BYTES, _ADDRESS_BYTES):
        return 1
    return field.size


def kinds(binary: Binary) -> Iterator[str]:
    for position, field in enumerate(binary.payload):
        if field.kind not in _KINDS:
            yield (
                f"payload field {position} is of kind {field.kind!r}; "
                f"give {one_of(map(repr, _KINDS))}"
            )


def arguments(binary: Binary) -> Iterator[str]:
    for name, field, argument in _fields(binary):
        if field.kind in _OF_ARGUMENT and argument is None:
            known = one_of(repr(argument.name) for argument in binary.arguments)
            yield f"{name} names no argument of the binary; it has {known}"
        elif field.kind == "buffer_size" and not isinstance(argument, BufferArgument):
            yield f"{name} names an argument that is no buffer"
        elif field.kind not in _OF_ARGUMENT and field.argument:
            yield (
                f"{name} names argument {field.argument!r}; "
                "only the kinds 'argument' and 'buffer_size' take one"
            )


def sizes(binary: Binary) -> Iterator[str]:
    for name, field, argument in _fields(binary):
        if field.kind == "local_id":
            continue
        if field.kind == "argument" and (argument is None or isinstance(argument, ValueArgument)):
            if field.size < 1:
                yield f"{name} has size {field.size}; give 1 or more"
        elif field.kind == "scratch_address" or (
            field.kind == "argument" and isinstance(argument, BufferArgument)
        ):
            if field.size != _ADDRESS_BYTES:
                yield f"{name} has size {field.size}; an address takes size={_ADDRESS_BYTES}"
        elif field.size not in (_NUMBER_BYTES, _ADDRESS_BYTES):
            yield f"{name} has size {field.size}; it is a u32 or a u64, so give 4 or 8"


def indices(binary: Binary) -> Iterator[str]:
    local_ids: set[int] = set()
    for name, field, argument in _fields(binary):
        if field.kind == "local_id":
            if field.index in local_ids:
                yield f"{name} repeats axis {field.index}; give index=0, 1 and 2 for x, y and z"
            local_ids.add(field.index)
        if field.kind in _BY_AXIS:
            if field.index not in (0, 1, 2):
                yield f"{name} has index {field.index}; an axis is 0, 1 or 2"
        elif isinstance(argument, ValueArgument):
            size, end = argument.type.size * argument.length, field.index + field.size
            if size > 0 and (field.index < 0 or end > size):
                yield (
                    f"{name} takes bytes {field.index} to {end - 1} of a value that has {size}; "
                    "mend its index or size"
                )
        elif field.kind == "scratch_address":
            if not 0 <= field.index <= binary.scratch_bytes:
                yield f"{name} has index {field.index}, outside scratch memory; mend scratch_bytes"
        elif field.index and (argument or field.kind != "argument"):
            yield f"{name} has index {field.index}; only an axis or a value's bytes take one"


def offsets(binary: Binary) -> Iterator[str]:
    for name, field, argument in _fields(binary):
        end = _end(field, binary)
        alignment = _alignment(field, argument)
        if field.offset < 0 or end > GRF_COUNT * GRF_BYTES:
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


def overlaps(binary: Binary) -> Iterator[str]:
    furthest, reach = "", 0
    for name, field, _ in sorted(_fields(binary), key=lambda entry: entry[1].offset):
        if furthest and field.offset < reach:
            yield f"{name} starts at byte {field.offset}, but {furthest} runs to byte {reach - 1}"
        if _end(field, binary) > reach:
            furthest, reach = name, _end(field, binary)
