"""A launch: one kernel, with its arguments and its grid."""

from __future__ import annotations

import itertools
import operator
import os
import struct
from collections.abc import Sequence

import numpy as np

import gen9
import ir
from ir.addresses import CLAMPED, NOWHERE, OUTSIDE, buffer_address
from sim.engines.abi import MOST_THREADS, READABLE_BYTES, Control, Words, address_of
from sim.engines.interpreter.executable import Interleaving
from sim.errors import ArgumentError, MemoryFor
from sim.lir.atomics import ADDRESSED
from sim.runtime.binaries import (
    Grid,
    Groups,
    as_program,
    binary_facts,
    check_typed_reads,
    dimensions,
)
from sim.runtime.binding.buffers import Array, BoundBuffers
from sim.runtime.binding.images import BoundImages
from sim.runtime.binding.names import Arguments
from sim.runtime.memory import NO_MAPPINGS, AddressSpace, MappedArray, Memory, mappings_of
from sim.runtime.prepared import prepare, specialize
from sim.runtime.ranges import NO_OFFSET, NDRange, Triple, divide, offset_of, require_fields
from sim.runtime.schedules import plan_interleaving

DEFAULT_MAX_STEPS = 2_000_000_000
_MOST_STEPS = _MOST_GROUPS = 2**62
_BRIEF_STEPS = 100_000  # less work than this takes about as long as waking a thread
# The words of `Control` that come before the buffers.
_CONTROL = struct.Struct(f"8xq{8 * (Control.STEP_LIMIT - Control.UNSHARED - 1)}x9q")
_EXTENT = struct.Struct("2q")
_BYTES = operator.attrgetter("nbytes")
_BYTE = np.dtype(np.uint8)


class Launch:
    """A kernel with its arguments bound and its grid checked, ready for an engine.

    Making one does every check that can refuse a run, and writes nothing.
    """

    # Most launches keep these, and then pay nothing for them.
    binary: gen9.Binary | None = None
    printf: Array | None = None  # the buffer of OpenCL's printf
    images: BoundImages | None = None
    interleaving: Interleaving | None = None
    offset = NO_OFFSET
    mappings = NO_MAPPINGS
    _workers = 0
    directory = shadow_directory = 0  # as in `Control.DIRECTORIES`

    def __init__(
        self,
        kernel: ir.Program | gen9.Binary,
        args: Arguments | None,
        groups: Groups,
        threads: int | None,
        max_steps: int | None,
        push_constants: bytes | None,
        workgroup_size: Grid | None,
        schedule: int | None = None,
        memory: Memory | None = None,
    ) -> None:
        args = {} if args is None else args
        if isinstance(kernel, gen9.Binary):
            self.binary = kernel
            kernel, args = as_program(kernel, args, groups, workgroup_size)
            self.printf = args[own.name] if (own := binary_facts(self.binary).printf) else None
        self.program = program = kernel
        self.prepared = prepared = prepare(program)
        size = program.workgroup_size
        if workgroup_size is not None and dimensions(workgroup_size, "workgroup_size") != size:
            raise ArgumentError(f"the kernel fixes its workgroup size at {size}; leave it out")
        if isinstance(groups, NDRange):
            if self.binary is None:
                require_fields(program.name, groups, size, ())
            self.offset, groups = offset_of(groups), divide(groups, size).groups
        self.groups = x, y, z = check_grid(groups, size)
        self.group_count = count = x * y * z
        self.max_steps = parse_count(max_steps, "max_steps", _MOST_STEPS) or DEFAULT_MAX_STEPS
        self._threads = parse_count(threads, "threads", MOST_THREADS)
        values = args if self.binary else prepared.names.resolve(args)
        uniforms = prepared.uniforms.pack(values, push_constants)
        if prepared.kernel.images:
            self.images = images = BoundImages(program, values)
            if self.binary:
                check_typed_reads(self.binary, images)
            self.prepared = prepared = specialize(program, images.specialization)
            layout = prepared.kernel.images
            assert layout is not None
            uniforms = uniforms.ljust(layout.start)[: layout.start] + images.descriptors(layout)
            uniforms += bytes(READABLE_BYTES)
            values = {**values, **images.arrays(layout)}
        self.uniforms = np.frombuffer(uniforms, _BYTE)
        # The code of version 1, which stored no program, needs no room for shared clamps.
        is_ours = self.binary is not None and self.binary.debug.source is not None
        limit = (
            CLAMPED.bits if is_ours else OUTSIDE.bits if prepared.issued is None else NOWHERE.bits
        )
        try:
            self.buffers = BoundBuffers(prepared.buffer_uses, values, limit)
        except MemoryError as error:
            what = "the copy of an argument that is not contiguous and aligned"
            raise MemoryFor(what).error(error) from None
        if prepared.uniforms.lengths:
            prepared.uniforms.measure(self.uniforms, self.buffers.arrays)
        if memory is not None or "@" in "".join(values):
            self.mappings = mappings_of(memory, values)
        if prepared.uses_addresses:
            self._space = AddressSpace(self.mappings, self._declared_arrays())
            self.directory = address_of(self._space.directory)
        if prepared.reads_buffer_sizes:
            arrays = self.buffers.arrays[: len(program.buffers)]
            sizes = np.array([*map(_BYTES, arrays), 0], np.uint32).view(_BYTE)
            start = program.push_constant_bytes
            parts = self.uniforms[:start], sizes, self.uniforms[start + sizes.size :]
            self.uniforms = np.concatenate((*parts, np.zeros(READABLE_BYTES, _BYTE)))
        if schedule is not None:
            self.interleaving = plan_interleaving(prepared.kernel, program.device, count, schedule)

    @property
    def can_repeat(self) -> bool:
        """Whether it holds nothing that a run uses up, nor any copy that could go stale."""
        has_more = self.images or self.prepared.reads_buffer_sizes
        return (
            not (has_more or self.buffers.has_copies or self.interleaving) and self.printf is None
        )

    def renew(self, values: Arguments, groups: Triple) -> None:
        """Gives a launch that `can_repeat` other uniforms, by their names, and another grid."""
        self.groups = x, y, z = check_grid(groups, self.program.workgroup_size)
        self.group_count = x * y * z
        self.uniforms = np.frombuffer(self.prepared.uniforms.pack(values, None), _BYTE)
        self.prepared.uniforms.measure(self.uniforms, self.buffers.arrays)
        self._threads, self._workers = None, 0

    @property
    def workers(self) -> int:
        """How many host threads may share the workgroups. A brief run never asks."""
        if not self._workers:
            count = self.group_count
            in_order = count < 2 or self.interleaving is not None or self._order_shows()
            self._workers = (
                1 if in_order else min(self._threads or count_cores(), count, MOST_THREADS)
            )
        return self._workers

    @workers.setter
    def workers(self, count: int) -> None:
        self._workers = count

    def packed_control(self, step_limit: int, chunk: int = 0, unshared: int = 0) -> bytes:
        """The launch's `Control` words, as bytes."""
        x, y, z = self.groups
        uniforms, buffers = address_of(self.uniforms), self.buffers
        count, own, shadow = self.group_count, self.directory, self.shadow_directory
        words = _CONTROL.pack(unshared, step_limit, count, chunk, x, y, z, uniforms, own, shadow)
        return words + b"".join(map(_EXTENT.pack, buffers.addresses, map(_BYTES, buffers.arrays)))

    def control(self, step_limit: int, chunk: int) -> Words:
        """The launch's `Control` words, in an array that workers may change."""
        return np.frombuffer(bytearray(self.packed_control(step_limit, chunk)), np.int64)

    def add_shadow_space(self, space: AddressSpace) -> None:
        """Gives the launch a second address space, in which the checks keep unset bits."""
        self._shadow_space, self.shadow_directory = space, address_of(space.directory)

    def ranges(self) -> list[MappedArray]:
        """All that has an address: buffers and images' levels by position, then the mappings."""
        bound = enumerate(zip(self._declared_arrays(), self.prepared.kernel.buffers, strict=False))
        buffers = [MappedArray(buffer_address(n), array, b.name) for n, (array, b) in bound]
        return [*buffers, *self.mappings.each]

    def range_keys(self) -> list[int]:
        """A key for each of the `ranges`, if the kernel uses any.

        A buffer's is its position, and a mapping's is the complement of its number.
        """
        if not self.prepared.uses_addresses:
            return []
        return [*range(self.addressable), *range(~0, ~len(self.mappings.each), -1)]

    def name_of(self, key: int) -> str:
        """The buffer or the mapping with this key, in words."""
        if key < 0:
            return str(self.mappings.each[~key])
        kernel = self.prepared.kernel
        return f"{'image' if key in kernel.levels else 'buffer'} {kernel.buffers[key].name!r}"

    def host_extent(self, key: int) -> tuple[int, int]:
        """Where the buffer or the mapping with this key starts and ends in this process."""
        array = self.mappings.each[~key].array if key < 0 else self.buffers.arrays[key]
        return address_of(array), address_of(array) + array.nbytes

    def changing_arrays(self) -> list[Array]:
        """The arrays, bound or mapped, that the run may write."""
        bound = [self.buffers.arrays[n] for n in self.prepared.written]
        mapped = [m.array for m in self.mappings.each] if self.prepared.writes_by_address else []
        return [array for array in bound + mapped if array.flags.writeable]

    @property
    def addressable(self) -> int:
        """How many of the bound arrays have an address: the program's buffers, then the levels."""
        return len(self.program.buffers) + len(self.prepared.kernel.levels)

    def _declared_arrays(self) -> list[Array]:
        return self.buffers.arrays[: self.addressable]

    def is_brief(self, step_limit: int) -> bool:
        """Whether the run is sure to end too soon for other threads to be of use."""
        prepared = self.prepared
        most_steps = step_limit if prepared.has_loops else prepared.steps_through
        return most_steps * self.group_count <= _BRIEF_STEPS

    def group_id(self, number: int) -> tuple[int, int, int]:
        """The x, y and z of the workgroup with this number."""
        x, y, _ = self.groups
        return number % x, number // x % y, number // (x * y)

    def size_of(self, workgroup: Sequence[int]) -> Triple:
        """The size of the workgroup with this x, y and z. The last on an axis may be smaller."""
        size, last = self.program.workgroup_size, self.prepared.kernel.last_size
        if last is None:
            return size
        x, y, z = ((last if workgroup[n] + 1 == self.groups[n] else size)[n] for n in range(3))
        return x, y, z

    def selection(self, groups: Sequence[range]) -> list[range]:
        """Checks a choice of workgroup numbers, and gives it as ranges in ascending order."""
        runs: list[range] = []
        for numbers in filter(None, groups):
            if min(numbers[0], numbers[-1]) < 0 or max(numbers[0], numbers[-1]) >= self.group_count:
                raise ArgumentError(
                    f"workgroups {numbers} are not all in a grid of {self.group_count}"
                )
            runs += [numbers] if numbers.step == 1 else (range(n, n + 1) for n in numbers)
        runs.sort(key=lambda run: run.start)
        for earlier, later in itertools.pairwise(runs):
            if later.start < earlier.stop:
                raise ArgumentError(f"workgroup {later.start} is chosen twice; give each once")
        return runs

    def _order_shows(self) -> bool:
        """Whether the order of the workgroups' atomics could show in the result."""
        updates = self.prepared.atomics.buffers
        if ADDRESSED in updates:
            is_skewed = any(address % READABLE_BYTES for address in self.buffers.addresses)
            if is_skewed or self.mappings.is_skewed or len({*updates.values()}) > 1:
                return True
        if len(updates) < 2 or ADDRESSED in updates:
            return None in updates.values()
        return None in updates.values() or any(
            updates[a] != updates[b] and self.buffers.overlap(a, b)
            for a, b in itertools.combinations(updates, 2)
        )


def check_grid(groups: Grid, size: tuple[int, int, int]) -> tuple[int, int, int]:
    x, y, z = grid = dimensions(groups, "groups")
    if x < 0 or y < 0 or z < 0:
        raise ArgumentError(f"groups is {groups!r}; a count cannot be negative")
    too_long = x | y | z >= 2**32 or max(x * size[0], y * size[1], z * size[2]) > 2**32
    if too_long or x * y * z > _MOST_GROUPS:
        raise ArgumentError(f"groups is {groups!r}, too many for 32-bit ids; split the dispatch")
    return grid


def parse_count(value: int | None, what: str, most: int) -> int | None:
    if value is None:
        return None
    try:
        if operator.index(value) > 0:
            return min(operator.index(value), most)
    except TypeError:
        pass
    raise ArgumentError(f"{what} is {value!r}; give a positive int, or leave it out")


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
