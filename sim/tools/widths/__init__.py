"""`sim.compare_widths`, which runs a kernel at SIMD8, 16 and 32, and says which wins and why."""

from __future__ import annotations

import linecache
import numbers
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import gen9
import ir
from ir.device import DISPATCH_WIDTHS
from sim.errors import ArgumentError, ExecutionError, MemoryFor, OutOfBoundsWarning
from sim.runtime.binaries import Grid, Groups
from sim.runtime.binding.names import Arguments
from sim.runtime.launch import Launch
from sim.runtime.memory import Memory
from sim.runtime.outcome import HeldWarnings
from sim.tools.arguments import copy_arguments, parse_widths, resolve_names, with_memory
from sim.tools.widths.candidates import REFUSALS, Kernels, binary_maker, no_legal_width, reason_of
from sim.tools.widths.report import WidthReport
from sim.tools.widths.results import MeasuredRow, OutputComparison, WidthRow
from sim.tools.widths.sampling import (
    Sample,
    sample_of,
    scale_activity,
    scale_counters,
    scale_profile,
)

if TYPE_CHECKING:
    from gen9.timing import Activity

_CALLER = 4  # frames from the warning, through contextlib, up to the user's call


def compare_widths(
    program: Kernels,
    args: Arguments | None = None,
    groups: Groups = 1,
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
    memory: Memory | None = None,
) -> WidthReport:
    """Runs a kernel's machine code at each width, and estimates which is fastest, and why.

    `program` is a program, a function from a width to a program, or binaries, one for each width.
    Every run is on a copy of `args` and `memory`.
    `device` is the kernel's own unless given. With `sample`, only
    that many workgroups run, two at least, and counts are scaled up. `progress` is True, False or a
    function of (width, done, total); by default it shows on a terminal. The rest is as for
    `sim.run`. A width whose run fails, while another's does not, gives a `RuntimeWarning`.
    """
    # These are imported here so that `import sim` does not pay for the timing model.
    from sim.tools.widths.scratch import advise
    from sim.tools.widths.verdict import WidthRun, choose_width

    chosen = sorted(set(parse_widths(widths)))
    part = device if isinstance(device, ir.DeviceInfo | None) else gen9.device(device)
    megahertz = _parse_clock(megahertz)
    binary_at = binary_maker(program, part)
    rows, outputs = [], OutputComparison()
    errors: dict[int, ir.Error] = {}
    runs = []
    with _warning_once(), _listening(progress) as listener, MemoryFor("comparing the widths"):
        for width in chosen:
            try:
                binary = binary_at(width)
                part = part or binary.device
                if binary.device != part:
                    raise ArgumentError(
                        f"the kernels are for {part.name} and for {binary.device.name}; give device"
                    )
                values = copy_arguments(resolve_names(binary, with_memory(args, memory)))
                launch = Launch(
                    binary, values, groups, threads, max_steps, push_constants, workgroup_size
                )
                if not launch.group_count:
                    raise ArgumentError(f"groups is {groups!r}; give at least one workgroup")
                sampled = sample_of(sample, launch.group_count)
                row, activity = _measure_width(binary, launch, sampled, megahertz, listener)
            except REFUSALS as error:
                errors[width] = error
                rows.append(WidthRow(width=width, reason=reason_of(error)))
                continue
            outputs.add(binary, values)
            rows.append(WidthRow(**row._asdict()))
            runs.append(WidthRun(row, activity))
    if not runs:
        raise no_legal_width(errors)
    failed = [width for width, error in errors.items() if isinstance(error, ExecutionError)]
    for width in failed:
        message = f"the run at SIMD{width} failed: {reason_of(errors[width])}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    best, tied, verdict = choose_width(runs, list(errors), failed, sampled)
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
        advice=tuple(advise(runs, best)),
        differences=outputs.differences,
        sources=_read_sources(run.row.binary for run in runs),
    )


@contextmanager
def _warning_once() -> Iterator[None]:
    """Gives one warning for all widths, since each would warn of the same access.

    It also comes from the caller's line, which theirs would not.
    """
    with HeldWarnings() as messages:
        yield
    if messages:
        warnings.warn(messages[0], OutOfBoundsWarning, stacklevel=_CALLER)


def _parse_clock(megahertz: float | None) -> float | None:
    if megahertz is None:
        return None
    if not isinstance(megahertz, numbers.Real) or not 1 <= float(megahertz) <= 1e6:
        raise ArgumentError(f"megahertz is {megahertz!r}; give a clock such as 1150")
    return float(megahertz)


def _measure_width(
    binary: gen9.Binary,
    launch: Launch,
    sample: Sample | None,
    megahertz: float | None,
    listener: Listener | None,
) -> tuple[MeasuredRow, Activity]:
    """Runs a binary under the counters, and estimates its cycles."""
    from gen9 import timing
    from sim.tools.profiling import measure
    from sim.tools.widths.scratch import split_private_traffic

    total = sample.workgroups if sample else launch.group_count

    def tell(done: int) -> None:
        if listener:
            listener(binary.width, done, total)

    tell(0)
    profile, activity, by_offset, half, places = measure(
        launch, sample.groups() if sample else None, tell if listener else None, in_halves=True
    )
    assert activity is not None and half is not None  # of a binary
    if sample:
        profile = scale_profile(profile, sample.factor)
        by_offset = {
            at: scale_counters(counted, sample.factor) for at, counted in by_offset.items()
        }
        activity = scale_activity(activity, half, sample, launch)
    size, device = activity.workgroup_size, binary.device
    resources = timing.resources(binary, size, activity.shared_bytes, device, activity.workgroups)
    estimate = timing.estimate(binary, activity, device, megahertz)
    arrays = split_private_traffic(binary, by_offset, places)
    row = MeasuredRow(binary.width, binary, profile, resources, estimate, by_offset, arrays)
    return row, activity


# Takes the width, the workgroups that are done at that width, and the number that will run.
Listener: TypeAlias = Callable[[int, int, int], object]


@contextmanager
def _listening(progress: Listener | bool | None) -> Iterator[Listener | None]:
    """Gives the function that is told of progress, if there is one, and shows its bars."""
    if callable(progress):
        yield progress
    elif not isinstance(progress, bool | None):
        raise ArgumentError(
            f"progress is {progress!r}; give True, False or a function of (width, done, total)"
        )
    elif progress or (progress is None and sys.stderr is not None and sys.stderr.isatty()):
        with _bars() as listener:
            yield listener
    else:
        yield None


@contextmanager
def _bars() -> Iterator[Listener]:
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    bars = progress.Progress(
        "{task.description}",
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        "workgroups",
        progress.TimeRemainingColumn(),
        console=console,
        transient=console.is_terminal,
        redirect_stdout=False,
    )
    tasks: dict[int, progress.TaskID] = {}

    def show(width: int, done: int, total: int) -> None:
        if width not in tasks:
            tasks[width] = bars.add_task(f"SIMD{width}", total=total)
        bars.update(tasks[width], completed=done)

    with bars:
        yield show


_MOST_SOURCE_BYTES = 2**21


def _read_sources(binaries: Iterable[gen9.Binary]) -> dict[str, list[str]]:
    """Reads the files that the binaries' lines name, apart from those that are not text."""
    places = (origin.location for binary in binaries for origin in binary.debug.lines)
    files = sorted({place.file for place in places if place and place.line})
    return {file: lines for file in files if (lines := _read_lines(file))}


def _read_lines(file: str) -> list[str]:
    path = Path(file)
    try:
        if not path.exists():  # a notebook's cell, perhaps
            cached = linecache.getlines(file) if file in linecache.cache else []
            return [line.rstrip("\n") for line in cached]
        if not path.is_file() or path.stat().st_size > _MOST_SOURCE_BYTES:
            return []
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except (OSError, ValueError):
        return []
    return [] if "\0" in text else text.removesuffix("\n").split("\n")
