"""Rules for the device, and for how threads are dispatched on it."""

from __future__ import annotations

from collections.abc import Iterator

from gen9.machine.instruction import GRF_BYTES, GRF_COUNT
from gen9.profiles import Profile
from gen9.validation.rule import Finding, one_of
from ir.device import DeviceInfo
from ir.operands import Grf
from ir.program import Program
from ir.text.printer import format_operand

# What a hand-made `DeviceInfo` may claim. The simulator sizes its state by these fields.
_DEVICE_LIMITS = {"grf_count": GRF_COUNT, "threads_per_group": 64, "shared_memory_bytes": 65536}


def generation(program: Program, profile: Profile) -> Iterator[Finding]:
    return ((message, program.location) for message in wrong_generation(program.device))


def wrong_generation(device: DeviceInfo) -> Iterator[str]:
    if device.generation != 9:
        yield (
            f"device {device.name!r} is Gen{device.generation}; "
            "build for a Gen9 part, such as gen9.device('skl')"
        )


def workgroup_size(program: Program, profile: Profile) -> Iterator[Finding]:
    size, device, most = program.workgroup_size, program.device, profile.workgroup_size
    room = device.threads_per_group * program.width
    if profile.invocations is not None and program.invocations > profile.invocations:
        limit = f"the {profile.name} profile allows {profile.invocations}"
    elif most is not None and any(n > bound for n, bound in zip(size, most, strict=True)):
        limit = f"the {profile.name} profile allows at most {most} in x, y and z"
    elif program.invocations > room:
        limit = (
            f"device {device.name!r} holds {room} at SIMD{program.width}, in "
            f"{device.threads_per_group} threads; use a smaller workgroup or a wider dispatch"
        )
    else:
        return
    yield f"workgroup size {size} has {program.invocations} invocations; {limit}", program.location


def dispatch_width(program: Program, profile: Profile) -> Iterator[Finding]:
    widths = [w for w in profile.dispatch_widths if w in program.device.dispatch_widths]
    if program.width not in widths:
        yield (
            f"the dispatch width is {program.width}; on device {program.device.name!r} "
            f"the {profile.name} profile allows {one_of(widths)}",
            program.location,
        )


def grf_size(program: Program, profile: Profile) -> Iterator[Finding]:
    return ((message, program.location) for message in wrong_grf_size(program.device))


def wrong_grf_size(device: DeviceInfo) -> Iterator[str]:
    if device.grf_bytes != GRF_BYTES:
        yield (
            f"device {device.name!r} has registers of {device.grf_bytes} bytes; "
            f"Gen9's have {GRF_BYTES}"
        )


def payload_header(program: Program, profile: Profile) -> Iterator[Finding]:
    header = program.payload.header
    if header and not (isinstance(header, Grf) and header.number == header.offset == 0):
        yield (
            f"the payload's header is {format_operand(header, program)}; "
            "a thread receives it in r0, at byte 0",
            program.location,
        )


def device_limits(program: Program, profile: Profile) -> Iterator[Finding]:
    return ((message, program.location) for message in excesses(program.device))


def excesses(device: DeviceInfo) -> Iterator[str]:
    for field, most in _DEVICE_LIMITS.items():
        if device.generation == 9 and (claimed := getattr(device, field)) > most:
            yield f"device {device.name!r} has {field}={claimed}; the limit is {most}"
