"""Packs uniforms into the push-constant block."""

from __future__ import annotations

import math
import struct
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import NDArray

import ir
from ir.declarations import Uniform
from sim.engines.abi import READABLE_BYTES
from sim.errors import ArgumentError
from sim.runtime.binding.records import Layout, array_misfit, uniform_layout

_Record: TypeAlias = NDArray[np.void] | np.void

_CODES = dict(zip(ir.Type, "BbHheIifQqd", strict=True))  # as `struct` spells them
_LENGTH = struct.Struct("<I")
_NUMBERS = frozenset({int, float, bool, *(type.dtype.type for type in ir.Type)})


class UniformBlock:
    """The layout of a program's push constants."""

    def __init__(self, program: ir.Program) -> None:
        self._blank = bytearray(program.push_constant_bytes + READABLE_BYTES)
        for uniform in program.uniforms:
            size = uniform.type.size
            table = b"".join(bits.to_bytes(size, "little") for bits in uniform.contents)
            self._blank[uniform.offset : uniform.offset + len(table)] = table
        self._given = [uniform for uniform in program.uniforms if uniform.is_given]
        self._fields = [
            (uniform, slice(uniform.offset, uniform.offset + uniform.size), _format(uniform))
            for uniform in program.uniforms
            if uniform.measures is None
        ]
        positions = {buffer.name: position for position, buffer in enumerate(program.buffers)}
        self.lengths = [
            (u.offset, positions[u.measures], u.axis)
            for u in program.uniforms
            if u.measures is not None
        ]

    def pack(self, values: Mapping[str, Any], push_constants: Any) -> bytearray:
        """The bytes of the push constants.

        A value given by name outweighs the bytes of `push_constants`. The program's own tables fill
        the rest.
        """
        if push_constants is not None and _is_record(push_constants):
            push_constants = self._record_bytes(push_constants, values)
        try:
            given = b"" if push_constants is None else memoryview(push_constants).tobytes()
        except TypeError:
            kind = type(push_constants).__name__
            raise ArgumentError(
                f"push_constants is a {kind}; give bytes, or put them in args by name"
            ) from None
        block = self._blank.copy()
        for uniform, place, format in self._fields:
            if uniform.name in values:
                value = values[uniform.name]
                block[place] = _encode_plainly(format, value) or encode_uniform(uniform, value)
            elif uniform.contents:
                continue
            elif place.stop <= len(given):
                block[place] = given[place]
            elif not uniform.optional:
                short = f"; push_constants has {len(given)} bytes, and it ends at byte {place.stop}"
                raise ArgumentError(
                    f"argument {uniform.name!r} ({uniform.type}) is missing"
                    + ("; add it to args" if push_constants is None else short)
                )
        return block

    def measure(self, block: NDArray[np.uint8], arrays: Sequence[NDArray[Any]]) -> None:
        """Writes the lengths of the bound arrays into the uniforms that measure them."""
        data = block.data
        for offset, position, axis in self.lengths:
            _LENGTH.pack_into(data, offset, arrays[position].shape[axis])

    def _record_bytes(self, record: _Record, values: Mapping[str, Any]) -> bytes:
        """The bytes of a numpy record that is given as `push_constants`.

        It may end before the uniforms that are given by name, or that nothing reads.
        """
        wanted = [
            uniform
            for uniform in self._given
            if uniform.offset < record.nbytes or not (uniform.optional or uniform.name in values)
        ]
        return _bytes_of("push_constants", uniform_layout(wanted), None, record)


def _is_record(value: object) -> TypeGuard[_Record]:
    return isinstance(value, np.ndarray | np.void) and bool(value.dtype.names)


def _bytes_of(what: str, layout: Layout, type: ir.Type | None, record: _Record) -> bytes:
    array = np.asarray(record)
    if array.dtype.hasobject or not array.dtype.isnative:
        raise ArgumentError(f"{what} is of {array.dtype}; give numbers in native byte order")
    if why := array_misfit(layout, type, array):
        raise ArgumentError(f"{what} does not fit its record: {why}")
    return array.tobytes()


def _format(uniform: Uniform) -> struct.Struct:
    code, padding = _CODES[uniform.type], set(uniform.padding)
    if not padding:
        return struct.Struct(f"<{uniform.length}{code}")
    gap = f"{uniform.type.size}x"
    return struct.Struct(
        "<" + "".join(gap if n in padding else code for n in range(uniform.length))
    )


def _encode_plainly(format: struct.Struct, value: Any) -> bytes | None:
    """The fast path of `encode_uniform`, for the right count of numbers that fit; else None."""
    kind = type(value)
    try:
        if kind in _NUMBERS:
            return format.pack(value)
        if kind is np.ndarray and value.dtype.type in _NUMBERS and value.size <= format.size:
            return format.pack(*value.ravel().tolist())
        if (kind is tuple or kind is list) and _NUMBERS.issuperset(map(type, value)):
            return format.pack(*value)
    except (struct.error, OverflowError):
        pass
    return None


def encode_uniform(uniform: Uniform, value: object) -> bytes:
    """The bytes of a uniform's value, which may be numbers, bytes or a numpy record."""
    if _is_record(value):
        value = _bytes_of(f"uniform {uniform.name!r}", uniform.layout, uniform.type, value)
        # OpenCL gives only the size of a struct, and that must be exact.
        is_opaque = uniform.type is ir.u8 and not uniform.layout
        if is_opaque and len(value) > uniform.size:
            raise ArgumentError(
                f"uniform {uniform.name!r} takes {uniform.size} bytes, and its record has "
                f"{len(value)}; give its fields the kernel's types, with align=True"
            )
    if isinstance(value, bytes | bytearray):
        if len(value) < uniform.size:
            raise ArgumentError(
                f"uniform {uniform.name!r} takes {uniform.size} bytes, not {len(value)}"
            )
        return bytes(value[: uniform.size])
    given = np.asarray(value, None if isinstance(value, np.ndarray) else object)
    items = given.ravel().tolist() if given.size <= uniform.length else range(given.size)
    padding = set(uniform.padding).intersection(range(uniform.length)) if uniform.padding else ()
    count = uniform.length - len(padding)
    if padding and len(items) == count:
        rest = iter(items)
        items = [0 if n in padding else next(rest) for n in range(uniform.length)]
    if len(items) != uniform.length:
        wanted = "one number" if count == 1 else f"{count} numbers"
        raise ArgumentError(
            f"uniform {uniform.name!r} takes {wanted} of type {uniform.type}, not {len(items)}"
        )
    size = uniform.type.size
    return b"".join(_bits(uniform.name, uniform.type, x).to_bytes(size, "little") for x in items)


def _bits(name: str, type: ir.Type, number: object) -> int:
    if isinstance(number, np.generic):
        number = number.item()
    if not isinstance(number, int | float):
        raise ArgumentError(f"uniform {name!r} is {number!r}; give a number of type {type}")
    if type.is_float:
        bits = type.to_bits(number)
        if math.isinf(type.from_bits(bits)) and abs(number) != math.inf:
            raise ArgumentError(f"uniform {name!r} is {number!r}, which is too large for {type}")
        return bits
    if not type.lowest <= number <= type.highest or number != math.floor(number):
        raise ArgumentError(
            f"uniform {name!r} is {number!r}, which does not fit {type}; "
            f"give a whole number from {type.lowest} to {type.highest}"
        )
    return type.to_bits(number)
