"""Loads, stores, atomics and messages. Memory is an array of bytes, and is changed in place.

The other arrays have one element for each lane that takes part, in the order in which they act.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ir import opcodes
from ir.message import Message, MessageKind
from ir.opcodes import Opcode, Trait, opcode_named
from ir.types import Type, u32
from sim.reference.arithmetic import combine
from sim.reference.numbers import Array, type_of

_COMBINERS = {atomic: combiner for combiner, atomic in opcodes.ATOMIC_UPDATES.items()}
_DWORDS_PER_REGISTER = 8


def _inside(memory: Array, offsets: Array, type: Type) -> Array:
    return offsets.astype(np.int64) + type.size <= len(memory)


def load(memory: Array, offsets: Array, type: Type) -> Array:
    """The value at each offset, or zero where it is out of bounds."""
    inside = _inside(memory, offsets, type)
    raw = np.zeros((len(offsets), type.size), np.uint8)
    raw[inside] = memory[offsets[inside, None] + np.arange(type.size)]
    return raw.view(type.dtype).ravel()


def store(memory: Array, offsets: Array, values: Array) -> None:
    """Stores each lane's value in turn, and drops those that are out of bounds."""
    type = type_of(values)
    raw = values.copy().view(np.uint8).reshape(-1, type.size)
    for lane in np.flatnonzero(_inside(memory, offsets, type)):
        start = int(offsets[lane])
        memory[start : start + type.size] = raw[lane]


def offsets_from(start: int, addresses: Array) -> Array:
    """The offsets of addresses in memory that is mapped at `start`, or one that no memory has."""
    exact = addresses.astype(object) - start
    return np.where((exact >= 0) & (exact < 2**32), exact, 2**32).astype(np.int64)


def index(base: Array, indices: Array, length: Array, stride: Array) -> Array:
    """The offsets that `index` gives, worked out in Python's integers, which do not wrap."""
    a, b, c, d = (values.astype(object) for values in (base, indices, length, stride))
    exact = np.minimum(a + b * d, u32.all_ones)
    return np.where((b >= 0) & (b < c), exact, u32.all_ones).astype(np.uint32)


def array_length(memory: Array, start: int, stride: int) -> int:
    return max(len(memory) - start, 0) // stride


def _updated(opcode: Opcode, old: Array, data: Sequence[Array]) -> Array:
    if opcode in _COMBINERS:
        return combine(_COMBINERS[opcode], type_of(old), old, data[0])
    if opcode is opcodes.ATOMIC_COMPARE_EXCHANGE:
        return np.where(old == data[0], data[1], old)
    return old if opcode is opcodes.ATOMIC_LOAD else data[0]


def atomic(
    opcode: Opcode, type: Type, memory: Array, offsets: Array, data: Sequence[Array]
) -> Array:
    """Carries out an atomic, and gives the value that each lane found."""
    old = np.zeros(len(offsets), type.dtype)
    waiting = np.flatnonzero(_inside(memory, offsets, type) & (offsets % type.size == 0))
    while len(waiting):  # in each round, the earliest lane at each address acts
        _, earliest = np.unique(offsets[waiting], return_index=True)
        lanes = waiting[earliest]
        old[lanes] = load(memory, offsets[lanes], type)
        store(memory, offsets[lanes], _updated(opcode, old[lanes], [part[lanes] for part in data]))
        waiting = np.delete(waiting, earliest)
    return old


def access(
    opcode: Opcode,
    types: Sequence[Type],
    memory: Array,
    offsets: Array,
    data: Sequence[Array],
) -> list[Array]:
    """Carries out any access but a message, and gives an array for each of the result `types`."""
    if opcode.has(Trait.ATOMIC):
        type = type_of(data[0]) if data else types[0]
        return [atomic(opcode, type, memory, offsets, data)][: len(types)]
    offsets = offsets.astype(np.int64)
    for component, values in enumerate(data):
        store(memory, offsets + 4 * component, values)
    return [load(memory, offsets + 4 * component, type) for component, type in enumerate(types)]


def send(message: Message, memory: Array, payload: Array, lanes: Array) -> list[Array]:
    """Carries out a message for these `lanes`, and gives each component of the response.

    `payload` is dwords.

    A component is dwords, or qwords for a 64-bit atomic. Each register of a fill is a component.
    """
    if message.moves_registers:
        return _move_registers(message, memory, payload)
    if message.kind is MessageKind.block_read:
        return [load(memory, (int(payload[2]) + 4 * lanes) % 2**32, u32)]
    element = np.dtype(f"u{message.lane_bytes}")
    body = payload[_DWORDS_PER_REGISTER * message.header :].view(element)
    addresses, *data = (np.ascontiguousarray(row[lanes]) for row in body.reshape(-1, message.lanes))
    addresses = addresses.astype(np.uint32).astype(np.int64)
    moved = [addresses + 4 * c for c in range(4) if message.components >> c & 1]
    match message.kind:
        case MessageKind.read:
            return [load(memory, offsets, u32) for offsets in moved]
        case MessageKind.write:
            for offsets, values in zip(moved, data, strict=True):
                store(memory, offsets, values)
        case MessageKind.byte_read:
            return [load(memory, addresses, message.type.unsigned).astype(np.uint32)]
        case MessageKind.byte_write:
            store(memory, addresses, data[0].astype(message.type.unsigned.dtype))
        case MessageKind.atomic:
            opcode = opcode_named(message.atomic)
            typed = [values.view(message.type.dtype) for values in data]
            old = atomic(opcode, message.type, memory, addresses, typed)
            return [old.view(element)][: len(opcode.results)]
    return []


def _move_registers(message: Message, memory: Array, payload: Array) -> list[Array]:
    header, data = np.split(payload, [_DWORDS_PER_REGISTER])
    start = int(header[5]) // 1024 * 1024 + message.offset
    offsets = (start + 4 * np.arange(_DWORDS_PER_REGISTER * message.registers)) % 2**32
    if message.kind is MessageKind.fill:
        return np.split(load(memory, offsets, u32), message.registers)
    store(memory, offsets, data)
    return []
