"""Packs uniforms into the push-constant block."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import ir
from ir.declarations import Uniform
from sim.errors import ArgumentError
from sim.protocol import READABLE_BYTES


def blank_block(program: ir.Program) -> bytes:
    """Zeros, but for the program's own tables."""
    block = bytearray(program.push_constant_bytes + READABLE_BYTES)
    for uniform in program.uniforms:
        table = b"".join(bits.to_bytes(uniform.type.size, "little") for bits in uniform.contents)
        block[uniform.offset : uniform.offset + len(table)] = table
    return bytes(block)


def pack_uniforms(
    blank: bytes, uniforms: Sequence[Uniform], values: Mapping[str, Any], push_constants: object
) -> bytearray:
    """Values by name, over the bytes of `push_constants`."""
    try:
        given = b"" if push_constants is None else memoryview(push_constants).tobytes()  # type: ignore[arg-type]
    except TypeError:
        kind = type(push_constants).__name__
        raise ArgumentError(f"push_constants is a {kind}; give bytes") from None
    block = bytearray(blank)
    for uniform in uniforms:
        end = uniform.offset + uniform.size
        if uniform.name in values:
            block[uniform.offset : end] = _encoded(uniform, values[uniform.name])
        elif uniform.contents:
            continue
        elif end <= len(given):
            block[uniform.offset : end] = given[uniform.offset : end]
        elif not uniform.optional:
            short = f"; push_constants has {len(given)} bytes, and it ends at byte {end}"
            raise ArgumentError(
                f"argument {uniform.name!r} ({uniform.type}) is missing"
                + ("; add it to args" if push_constants is None else short)
            )
    return block


def _encoded(uniform: Uniform, value: Any) -> bytes:
    if isinstance(value, np.ndarray | np.void) and value.dtype.names:
        value = value.tobytes()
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


def _bits(name: str, type: ir.Type, number: Any) -> int:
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
