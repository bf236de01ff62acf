"""What a binary needs of a part, and how many of its threads the part holds at once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import attrs

import ir
from gen9.binary.model import Binary
from gen9.machine.control_flow import graph_of
from gen9.machine.messages import Kind, message_of
from gen9.timing import constants
from gen9.timing.pressure import pressure
from gen9.validation.programs import wrong_generation
from ir.build.builder import three_dimensions


class TimingError(ir.Error, ValueError):
    """The timing model was given a run, a part or a clock that cannot be."""


@attrs.frozen
class Resources:
    """What a binary needs of a part, and how well its threads fill that part.

    `peak_pressure` is the most GRFs that live values need at once, spilled or not, first at byte
    `peak_offset`.
    `occupancy` is the share of the part's thread slots that are filled. `occupancy_limit` is
    "nothing", "workgroup size", "shared memory", "barriers" or "grid size".
    """

    grf_count: int
    peak_pressure: int
    peak_offset: int
    peak_location: ir.Location | None
    spills: int
    threads_per_workgroup: int
    occupancy: float
    occupancy_limit: str


class Residency(NamedTuple):
    """How workgroups fill a part. Each stays within one subslice."""

    threads_per_workgroup: int
    workgroups_per_subslice: int
    subslices: int
    limit: str

    @property
    def workgroups(self) -> int:
        return self.workgroups_per_subslice * self.subslices


def resources(
    binary: Binary,
    workgroup_size: int | Sequence[int] | None = None,
    shared_bytes: int | None = None,
    device: ir.DeviceInfo | None = None,
    workgroups: int | None = None,
) -> Resources:
    """What a binary needs of a part, and how well it fills it.

    An argument that is left out is the binary's own. With no `workgroups`, the grid fills the part.
    """
    device = device or binary.device
    size = binary.workgroup_size if workgroup_size is None else workgroup_size
    if size is None:
        raise TimingError(f"{binary.name} leaves its workgroup size open; give workgroup_size")
    shared = binary.shared_bytes if shared_bytes is None else shared_bytes
    fit = residency(binary, three_dimensions(size, "workgroup_size"), shared, device)
    resident, limit = fit.workgroups, fit.limit
    # A limit that the whole grid fits under keeps no workgroup waiting.
    if workgroups is not None and workgroups < resident + (limit != "nothing"):
        if workgroups < 0:
            raise TimingError(f"workgroups is {workgroups}; it must not be negative")
        resident, limit = workgroups, "grid size"
    slots = fit.subslices * device.eus_per_subslice * device.threads_per_eu
    live = pressure(binary)
    peak = max(live, key=live.__getitem__)
    return Resources(
        grf_count=binary.grf_count,
        peak_pressure=live[peak],
        peak_offset=peak,
        peak_location=binary.debug.location(peak),
        spills=binary.spills,
        threads_per_workgroup=fit.threads_per_workgroup,
        occupancy=resident * fit.threads_per_workgroup / slots,
        occupancy_limit=limit,
    )


def residency(
    binary: Binary, workgroup_size: Sequence[int], shared_bytes: int, device: ir.DeviceInfo
) -> Residency:
    """How many workgroups a part holds at once, and what limits that."""
    if not isinstance(device, ir.DeviceInfo):
        raise TimingError(f"{device!r} is not a device; get one from gen9.device")
    for message in wrong_generation(device):
        raise TimingError(message)
    if not binary.code:
        raise TimingError(f"{binary.name} has no instructions")
    threads = -(-math.prod(workgroup_size) // binary.width)
    slots = device.eus_per_subslice * device.threads_per_eu
    if not 0 < threads <= (most := min(slots, device.threads_per_group)):
        raise TimingError(
            f"a workgroup of {math.prod(workgroup_size)} needs {threads} threads at "
            f"SIMD{binary.width}, and device {device.name!r} allows 1 to {most}; "
            "change the workgroup size or the width"
        )
    if not 0 <= shared_bytes <= constants.SHARED_BYTES:
        raise TimingError(
            f"shared_bytes is {shared_bytes}; a workgroup can have 0 to {constants.SHARED_BYTES}"
        )
    room = room_in_subslice(threads, shared_bytes, has_barrier(binary), device)
    limit = min(room, key=room.__getitem__)
    subslices = device.slices * device.subslices_per_slice
    full = room[limit] * threads == slots
    return Residency(threads, room[limit], subslices, "nothing" if full else limit)


def room_in_subslice(
    threads: int, shared_bytes: int, uses_barrier: bool, device: ir.DeviceInfo
) -> dict[str, int]:
    """How many workgroups of so many threads a subslice has room for, by what each one needs."""
    room = {"workgroup size": device.eus_per_subslice * device.threads_per_eu // threads}
    if shared_bytes:
        allotted = max(1 << (shared_bytes - 1).bit_length(), constants.LEAST_SHARED_BYTES)
        room["shared memory"] = constants.SHARED_BYTES // allotted
    if uses_barrier:
        room["barriers"] = constants.BARRIERS
    return room


def has_barrier(binary: Binary) -> bool:
    code = graph_of(binary.name, bytes(binary.code), binary.width).code
    messages = (message_of(instruction) for instruction in code.values() if instruction.send)
    return any(message and message.kind is Kind.barrier for message in messages)
