"""Finds who last wrote some bytes of a buffer, by running the kernel again with hooks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

import ir
from sim.engines.interpreter.executable import Worker
from sim.lir import opcodes as lir
from sim.lir.code import GLOBAL_KINDS, Op, SpaceKind
from sim.runtime.hooks import HookedKernel, jitted_hook, with_ops_before
from sim.runtime.launch import Launch
from sim.runtime.places import local_id, place_of
from sim.testing.writers.abi import Row

UNWRITTEN = "nothing wrote it"


class Bytes(NamedTuple):
    """The bytes of one element of a buffer."""

    buffer: str
    start: int
    size: int


def last_writers(launch: Launch, watched: Sequence[Bytes]) -> list[str]:
    """Says in a line for each of `watched` who last wrote it.

    The launch must have one worker, and arguments of its own.
    """
    kernel, buffers = launch.prepared.kernel, launch.buffers
    numbers = {buffer.name: number for number, buffer in enumerate(kernel.buffers)}
    numbers |= {mapped.key: ~number for number, mapped in enumerate(launch.mappings.each)}
    # By address, since one array may be bound to two buffers.
    table = np.zeros((len(watched), Row.COUNT), np.int64)
    for row, (name, start, size) in zip(table, watched, strict=True):
        if name in numbers:
            row[Row.START] = launch.host_extent(numbers[name])[0] + start
            row[Row.END] = row[Row.START] + size

    sites: list[tuple[int, ...]] = []

    def hooks(op: Op) -> Iterator[Op]:
        if op.space and op.space.kind in GLOBAL_KINDS and op.opcode.writes_memory:
            index, size = op.space.start, op.access_type.size
            if op.space.kind is SpaceKind.ADDRESS:
                sites.append((0, 0, size, launch.directory))
            else:
                sites.append((buffers.addresses[index], buffers.arrays[index].nbytes, size))
            yield Op(lir.HOOK, None, op.args[:1], op.origin, enable=op.enable, site=len(sites) - 1)

    hooked = with_ops_before(kernel, hooks)
    function = jitted_hook("sim.testing.writers.jit", "search for writers")

    def arm(worker: Worker) -> None:
        for number in worker.packed.sites.keys() & range(len(sites)):  # not those of prints
            worker.arm(number, function, table.ctypes.data, len(table), *sites[number])

    if launch.group_count:
        HookedKernel(hooked).run(launch, arm)
    return [_described(launch, row) for row in table.tolist()]


def _described(launch: Launch, row: list[int]) -> str:
    if not row[Row.WRITES]:
        return UNWRITTEN
    piece = launch.prepared.kernel.origins[row[Row.ORIGIN]]
    channel = row[Row.LANE] + (piece.channel_offset if isinstance(piece, ir.Instruction) else 0)
    index = row[Row.FIRST_INVOCATION] + channel
    place, group = place_of(launch, piece), tuple(row[Row.WORKGROUP :])
    verb = "written" if row[Row.WRITES] == 1 else f"written {row[Row.WRITES]:,} times, last"
    where = f" at {place.location}" if place.location else ""
    who = f"invocation {local_id(launch, group, index)} of workgroup {group}"
    return f"{verb} by {who}{where}: {place.instruction}"
