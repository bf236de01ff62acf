"""`sim.compare_widths`."""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

import attrs

import gen9
import ir
from ir.device import DISPATCH_WIDTHS
from sim.errors import ArgumentError, ExecutionError, MemoryFor, OutOfBoundsWarning
from sim.runtime.binaries import Grid
from sim.runtime.binding.names import Arguments
from sim.runtime.launch import Launch
from sim.runtime.outcome import holding_warnings
from sim.tools.arguments import by_name, checked_widths, copied
from sim.tools.profiling.counters import Counters, Footprint, Profile
from sim.tools.widths.candidates import REFUSALS, Kernels, binary_maker, no_legal_width, reason_of
from sim.tools.widths.outputs import Outputs
from sim.tools.widths.progress import Listener, listening
from sim.tools.widths.report import WidthReport
from sim.tools.widths.row import Legal, WidthRow
from sim.tools.widths.sampling import Sample, sample_of
from sim.tools.widths.sources import read_sources

if TYPE_CHECKING:
    from gen9.timing import Activity

_CALLER = 4  # frames from the warning, through contextlib, up to the user's call
_Counted = TypeVar("_Counted", bound=Counters)


def compare_widths(
    program: Kernels,
    args: Arguments | None = None,
    groups: Grid = 1,
    *,
    widths: Iterable[int] | int = DISPATCH_WIDTHS,
    device: ir.DeviceInfo | str | int | None = None,
    megahertz: float | None = None,
    sample: int | None = None,
    progress: Listener | bool | None = None,
    threads: int | None = None,
    max_steps: int | None = None,
    push_constants: bytes | None = None,
    workgroup_size: Grid | None = None,
) -> WidthReport:
    """Runs a kernel's machine code at each width, and estimates which is fastest, and why.

    `program` is a program, a function from a width to a program, or binaries, one for each width.
    Every run is on a copy of `args`. `device` is the kernel's own unless given. With `sample`, only
    that many workgroups run, two at least, and counts are scaled up. `progress` is True, False or a
    function of (width, done, total); by default it shows on a terminal. The rest is as for
    `sim.run`. A width whose run fails, while another's does not, gives a `RuntimeWarning`.
    """
    from sim.tools.widths.causes import Run  # `import sim` does not pay for the timing model
    from sim.tools.widths.verdict import judge

    chosen = sorted(set(checked_widths(widths)))
    part = device if isinstance(device, ir.DeviceInfo | None) else gen9.device(device)
    megahertz = _clock(megahertz)
    binary_at = binary_maker(program, part)
    rows, outputs = [], Outputs()
    errors: dict[int, ir.Error] = {}
    runs = []
    with _warning_once(), listening(progress) as listener, MemoryFor("comparing the widths"):
        for width in chosen:
            try:
                binary = binary_at(width)
                part = part or binary.device
                if binary.device != part:
                    raise ArgumentError(
                        f"the kernels are for {part.name} and for {binary.device.name}; give device"
                    )
                values = copied(by_name(binary, args))
                launch = Launch(
                    binary, values, groups, threads, max_steps, push_constants, workgroup_size
                )
                if not launch.group_count:
                    raise ArgumentError(f"groups is {groups!r}; give at least one workgroup")
                sampled = sample_of(sample, launch.group_count)
                row, activity = _measured(binary, launch, sampled, megahertz, listener)
            except REFUSALS as error:
                errors[width] = error
                rows.append(WidthRow(width=width, reason=reason_of(error)))
                continue
            outputs.add(binary, values)
            rows.append(WidthRow(**row._asdict()))
            runs.append(Run(row, activity))
    if not runs:
        raise no_legal_width(errors)
    failed = [width for width, error in errors.items() if isinstance(error, ExecutionError)]
    for width in failed:
        message = f"the run at SIMD{width} failed: {reason_of(errors[width])}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    best, tied, verdict = judge(runs, list(errors), failed, sampled)
    return WidthReport(
        kernel=best.row.binary.name,
        device=best.row.binary.device,
        groups=launch.groups,
        workgroup_size=best.activity.workgroup_size,
        sample=sampled,
        rows=tuple(rows),
        best=best.width,
        tied=tied,
        verdict=verdict,
        differences=outputs.differences,
        sources=read_sources(run.row.binary for run in runs),
    )


@contextmanager
def _warning_once() -> Iterator[None]:
    """Every width would warn of the same access, and from a line that is not the caller's."""
    with holding_warnings() as messages:
        yield
    if messages:
        warnings.warn(messages[0], OutOfBoundsWarning, stacklevel=_CALLER)


def _clock(megahertz: float | None) -> float | None:
    if megahertz is None:
        return None
    if not isinstance(megahertz, numbers.Real) or not 1 <= float(megahertz) <= 1e6:
        raise ArgumentError(f"megahertz is {megahertz!r}; give a clock such as 1150")
    return float(megahertz)


def _measured(
    binary: gen9.Binary,
    launch: Launch,
    sample: Sample | None,
    megahertz: float | None,
    listener: Listener | None,
) -> tuple[Legal, Activity]:
    from gen9 import timing
    from sim.tools.profiling import measure

    total = sample.workgroups if sample else launch.group_count

    def tell(done: int) -> None:
        if listener:
            listener(binary.width, done, total)

    tell(0)
    profile, activity, by_offset, half = measure(
        launch, sample.groups() if sample else None, tell if listener else None, in_halves=True
    )
    assert activity is not None and half is not None  # of a binary
    if sample:
        profile = _scaled_profile(profile, sample.factor)
        by_offset = {at: _scaled(counted, sample.factor) for at, counted in by_offset.items()}
        activity = _scaled_activity(activity, half, sample, launch)
    size, device = activity.workgroup_size, binary.device
    resources = timing.resources(binary, size, activity.shared_bytes, device, activity.workgroups)
    estimate = timing.estimate(binary, activity, device, megahertz)
    return Legal(binary.width, binary, profile, resources, estimate, by_offset), activity


def _scaled(counted: _Counted, factor: float) -> _Counted:
    totals = {
        field.name: round(getattr(counted, field.name) * factor)
        for field in attrs.fields(Counters)
        if isinstance(field.default, int)  # a count, and not a share
    }
    by_class = {name: round(count * factor) for name, count in counted.by_class.items()}
    return attrs.evolve(counted, by_class=by_class, **totals)


def _scaled_profile(profile: Profile, factor: float) -> Profile:
    return attrs.evolve(
        _scaled(profile, factor),
        by_line={line: _scaled(counted, factor) for line, counted in profile.by_line.items()},
        by_block={name: _scaled(counted, factor) for name, counted in profile.by_block.items()},
    )


def _scaled_activity(
    activity: Activity, half: Footprint, sample: Sample, launch: Launch
) -> Activity:
    """Each workgroup left out adds as many new lines as one of the sample's second half did."""
    most: int = sum(array.nbytes for array in launch.buffers.arrays)
    times = (sample.of - sample.workgroups) / (sample.workgroups - half.workgroups)

    def whole(halfway: int, sampled: int) -> int:
        return max(min(sampled + round((sampled - halfway) * times), most), sampled)

    return attrs.evolve(
        activity.scaled(sample.factor),
        bytes_read=whole(half.bytes_read, activity.bytes_read),
        bytes_written=whole(half.bytes_written, activity.bytes_written),
    )
