"""The dimensions of an array, and the byte offset that one index for each of them gives."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeAlias

import attrs

from ir import opcodes
from ir.build.kernel.arithmetic import apply, compute
from ir.build.kernel.draft import Draft, Source, Use, misuse, spell
from ir.build.kernel.operands import BaseValue, plain, read, viewed_as, whole_number
from ir.build.kernel.values import UniformValue, Value
from ir.declarations import Uniform, dimension_name
from ir.location import caller_location
from ir.operands import Format, Imm, Symbol
from ir.program import Program
from ir.types import i32, u32

Length: TypeAlias = Value | int


def fixed_shape(shape: object) -> tuple[int, ...]:
    """The shape of a shared or a private array, from a length or a sequence of them."""
    if not isinstance(shape, tuple | list):
        return (whole_number(shape, "the length", 1),)
    if not shape:
        raise misuse("the shape is empty; give a length for each dimension, as in (16, 17)")
    return tuple(whole_number(n, f"a length in the shape {shape!r}", 1) for n in shape)


def bound_shape(draft: Draft, name: str, declared: Sequence[int]) -> tuple[Length, ...]:
    """The lengths of a buffer's dimensions. Each that is declared as 0 is a uniform."""
    lengths: list[Length] = [*declared]
    for axis in (axis for axis, length in enumerate(declared) if not length):
        own, here = f"{name}.shape[{axis}]", caller_location()
        uniform = Uniform(own, u32, 0, optional=True, measures=name, axis=axis, location=here)
        draft.lengths.append(uniform)
        lengths[axis] = UniformValue(draft, u32, Symbol(own))
    return tuple(lengths)


def with_lengths(program: Program, draft: Draft) -> Program:
    """A program with the uniforms of `bound_shape` that its code reads.

    They come last, so that the user's own keep their places in the push constants.
    """
    used = {symbol.name for each in (draft.kernel, *draft.functions) for symbol in each.uniforms}
    start = program.push_constant_bytes + -program.push_constant_bytes % u32.size
    lengths = enumerate(uniform for uniform in draft.lengths if uniform.name in used)
    placed = [attrs.evolve(uniform, offset=start + n * u32.size) for n, uniform in lengths]
    return attrs.evolve(program, uniforms=(*program.uniforms, *placed))


def is_length(draft: Draft, value: BaseValue) -> bool:
    """Whether a value is one of the uniforms of `bound_shape`."""
    source, cells = value._source, draft.routine.uniforms
    return isinstance(source, Use) and any(
        cells.get(Symbol(uniform.name)) is source.cell for uniform in draft.lengths
    )


def check_index(name: str, index: object, limit: int) -> BaseValue | int:
    """An index as a u32 or an i32 value, or as a Python int below `limit`."""
    if isinstance(index, BaseValue):
        if index.type not in (u32, i32):
            raise misuse(f"an index is u32 or i32, not {spell(index.type)}; write i.cast(ir.u32)")
        return index
    number = plain(index)
    if not isinstance(number, int) or isinstance(number, bool):
        raise misuse(f"{name} is indexed by {index!r}; give an int, or a u32 or i32 value")
    if not 0 <= number < limit:
        raise misuse(f"index {number} is outside {name}; give 0 to {limit - 1}")
    return number


def check_indices(
    name: str, shape: Sequence[Length], indices: Sequence[object]
) -> list[BaseValue | int]:
    """The indices of an array's first dimensions, each as `check_index` gives it."""
    limits = (length if isinstance(length, int) else u32.highest for length in shape)
    return [
        check_index(dimension_name(repr(name), axis), index, limit)
        for axis, (index, limit) in enumerate(zip(indices, limits, strict=False))
    ]


def element_offset(
    draft: Draft,
    name: str,
    shape: Sequence[Length],
    indices: Sequence[object],
    size: int,
    start: int = 0,
    run: int = 1,
) -> Source:
    """The offset of byte `start` of an element of `size` bytes, in C order.

    It is out of bounds if any index is outside its own dimension. A fixed last dimension must
    have room for a `run` of elements.
    """
    checked = check_indices(name, shape, indices)
    inner = [length for length in shape[1:] if isinstance(length, int)]
    # Neighbours become one message only if their offsets differ just in the constant they start at.
    has_fixed_place = isinstance(checked[-1], int) and isinstance(shape[-1], int)
    has_neighbours, flat = has_fixed_place or run > 1, None
    if len(inner) == len(shape) - 1 and (has_neighbours or isinstance(shape[0], int)):
        strides = [size * math.prod(inner[axis:]) for axis in range(len(shape))]
        steps = zip(checked, shape, strides, strict=True)
        known = (i * n for i, length, n in steps if isinstance(i, int) and isinstance(length, int))
        offset: Source = Imm.of(start + sum(known))
    elif has_neighbours:
        last = checked[-1] if isinstance(checked[-1], int) and has_fixed_place else None
        flat = _flattened(draft, shape, checked if last is None else [*checked[:-1], 0])
        strides, offset = [0] * len(shape), Imm.of(start + size * (last or 0))
    else:
        # An `index` would test its product and its sum for overflow, which indices within their
        # dimensions rule out. So the offset is ordinary arithmetic, and each `index` only tests.
        strides = [0] * len(shape)
        scaled = apply(draft, opcodes.MUL, _flattened(draft, shape, checked), size)
        offset = (apply(draft, opcodes.ADD, scaled, start) if start else scaled)._source
    if isinstance(shape[-1], int):
        shape = (*shape[:-1], shape[-1] - (run - 1))
    for axis, (index, length, stride) in enumerate(zip(checked, shape, strides, strict=True)):
        if not (isinstance(index, int) and isinstance(length, int)):
            source = read(draft, index, index.type if isinstance(index, BaseValue) else u32)
            sources = source, read(draft, length, u32), Imm.of(stride)
            path = Format(dimension_name(name, axis))
            offset = compute(draft, opcodes.INDEX, u32, offset, *sources, path)._source
    if flat is None:
        return offset
    # With no length, the compiler would clamp the first of some neighbours apart from the others.
    scaling = offset, flat._source, Imm.of(u32.highest // size), Imm.of(size)
    return compute(draft, opcodes.INDEX, u32, *scaling)._source


def _flattened(
    draft: Draft, shape: Sequence[Length], indices: Sequence[BaseValue | int]
) -> BaseValue:
    flat = _unsigned(draft, indices[0])
    for index, length in zip(indices[1:], shape[1:], strict=True):
        row = apply(draft, opcodes.MUL, flat, length)
        flat = apply(draft, opcodes.ADD, row, _unsigned(draft, index))
    return flat


def _unsigned(draft: Draft, index: BaseValue | int) -> BaseValue:
    type = index.type if isinstance(index, BaseValue) else u32
    return BaseValue(draft, u32, viewed_as(read(draft, index, type), u32), draft.scope)
