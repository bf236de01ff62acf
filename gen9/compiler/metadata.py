"""Builds the `Binary` around emitted code, so that it takes the arguments that its program took."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import attrs

import ir
from gen9.binary.arguments import (
    BufferArgument,
    FieldKind,
    ImageArgument,
    PayloadField,
    SamplerArgument,
    ValueArgument,
)
from gen9.binary.debug import DebugInfo, Origin
from gen9.binary.model import Binary
from gen9.machine.instruction import GRF_BYTES
from gen9.profiles import HARDWARE
from ir.declarations import Buffer, Extent, Image, Sampler, SharedArray, Uniform, surface_count
from ir.images import Address, Dim, Filter
from ir.message import Message
from ir.program import array_offsets

_FIELD_KINDS: dict[str, FieldKind] = {
    "uniform": "argument",
    "buffer_address": "argument",
    "buffer_size": "buffer_size",
    "image_property": "image_property",
    "sampler_property": "sampler_property",
    "num_workgroups": "num_workgroups",
}


def build_binary(
    program: ir.Program, code: bytes, lines: Sequence[tuple[int, ir.Location | None, str]]
) -> Binary:
    """The binary of the last IR. `lines` has each instruction's offset, location and block."""
    private = program.private_arrays
    if len(private) > 1 or not all(array.per_thread for array in private):
        raise ir.BuildError(
            f"kernel {program.name!r} still has private arrays; "
            "machine code has just one, per thread, which is its scratch memory"
        )
    written = _written_surfaces(program)
    bound = min(surface_count(program.buffers), HARDWARE.binding_table_size)
    addressed = {value.name for value in program.payload.values if value.kind == "buffer_address"}
    addressed.update(name for buffer in program.buffers for name in buffer.describes)
    addressed = addressed if ir.MEMORY.index in written else set()
    buffers = (
        _buffer(b, n if n < bound else None, (n < bound and n in written) or b.name in addressed)
        for n, b in enumerate(program.buffers)
    )
    runs = itertools.groupby(lines, key=lambda line: line[1:])
    return Binary(
        bytes(code),
        name=program.name,
        width=program.width,
        workgroup_size=program.workgroup_size,
        arguments=(
            *buffers,
            *map(_value, program.uniforms),
            *map(_image, program.images),
            *map(_sampler, program.samplers),
        ),
        payload=sorted(_payload(program), key=lambda field: field.offset),
        shared_bytes=array_offsets(program.shared_arrays)[-1],
        scratch_bytes=array_offsets(private)[-1],
        device=program.device,
        producer="gen9sim",
        lockstep=any(i.opcode.name == "subgroup_barrier" for i in program.instructions()),
        debug=DebugInfo(
            lines=(Origin(*next(run)) for _, run in runs),
            shared_arrays=_extents(program.shared_arrays),
            private_arrays=private[0].holds if private else (),
        ),
    )


def _written_surfaces(program: ir.Program) -> set[int]:
    written = set()
    for instruction in program.instructions():
        match instruction.sources:
            case [ir.Surface(index=index), Message(only_reads=False), *_]:
                written.add(index)
    return written


def _buffer(buffer: Buffer, surface: int | None, is_written: bool) -> BufferArgument:
    is_ragged = buffer.type is not None and len(buffer.contents) % buffer.type.size
    return BufferArgument(
        buffer.name,
        None if is_ragged else buffer.type,
        surface=surface,
        read_only=not is_written,
        contents=bytes(buffer.contents) or None,
        binding=buffer.binding,
        set=buffer.set,
        element=buffer.element,
        optional=buffer.optional,
        aliases=buffer.aliases,
        layout=buffer.layout,
        describes=buffer.describes,
        shape=buffer.shape,
    )


def _value(uniform: Uniform) -> ValueArgument:
    contents = b"".join(bits.to_bytes(uniform.type.size, "little") for bits in uniform.contents)
    return ValueArgument(
        uniform.name,
        uniform.type,
        uniform.length,
        offset=uniform.offset,
        surface=uniform.surface,
        contents=contents or None,
        padding=uniform.padding,
        optional=uniform.optional,
        layout=uniform.layout,
        measures=uniform.measures,
        axis=uniform.axis,
    )


def _image(image: Image) -> ImageArgument:
    if image.surface is None:
        raise ir.BuildError(f"image {image.name!r} has no surface; bind resources first")
    return ImageArgument(**_fields(image, ImageArgument))


def _sampler(sampler: Sampler) -> SamplerArgument:
    return SamplerArgument(**_fields(sampler, SamplerArgument))


def _fields(declaration: Image | Sampler, argument: type) -> dict[str, Any]:
    """A declaration's fields as an argument has them, with words for its enums."""
    values = {
        field.name: getattr(declaration, field.name, None) for field in attrs.fields(argument)
    }
    return {n: v.value if isinstance(v, Dim | Filter | Address) else v for n, v in values.items()}


def _payload(program: ir.Program) -> Iterator[PayloadField]:
    layout = program.payload
    if layout.header is not None and _offset(layout.header):
        raise ir.BuildError(f"kernel {program.name!r} must have its thread header in r0")
    for axis, register in enumerate(layout.local_ids):
        if register is not None:
            yield PayloadField("local_id", _offset(register), index=axis)
    if layout.uniforms is not None:
        for uniform in program.uniforms:
            offset = _offset(layout.uniforms) + uniform.offset
            yield PayloadField("argument", offset, uniform.size, argument=uniform.name)
    for value in layout.values:
        kind, offset = _FIELD_KINDS[value.kind], _offset(value.register)
        size = value.register.type.size
        yield PayloadField(kind, offset, size, argument=value.name, index=value.index)


def _offset(register: ir.VReg | ir.Grf) -> int:
    if not isinstance(register, ir.Grf):
        raise ir.BuildError("the payload is still in virtual registers; allocate registers first")
    return register.number * GRF_BYTES + register.offset


def _extents(arrays: tuple[SharedArray, ...]) -> Iterator[Extent]:
    for number, offset in enumerate(array_offsets(arrays)[:-1]):
        array = arrays[number]
        yield Extent(array.name, array.type, offset, array.size)
