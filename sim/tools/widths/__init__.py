"""`sim.compare_widths`, which runs a kernel at SIMD8, 16 and 32, and says which wins and why."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

import ir
from ir.device import DISPATCH_WIDTHS
from sim.errors import ArgumentError, ExecutionError, MemoryFor, OutOfBoundsWarning
from sim.runtime.binaries import Grid, Groups
from sim.runtime.binding.names import Arguments
from sim.runtime.memory import Memory
from sim.runtime.outcome import HeldWarnings
from sim.tools.arguments import parse_widths, with_memory
from sim.tools.widths.candidates import REFUSALS, Kernels, binary_maker, no_legal_width, reason_of
from sim.tools.widths.measuring import Settings, measure_run, parse_clock, parse_device
from sim.tools.widths.progress import listening
from sim.tools.widths.report import WidthReport
from sim.tools.widths.results import OutputComparison, WidthRow
from sim.tools.widths.sampling import sample_of
from sim.tools.widths.sources import read_sources

# Takes the width, the workgroups that are done at that width, and the number that will run.
Listener: TypeAlias = Callable[[int, int, int], object]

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
    from sim.tools.widths.verdict import choose_width

    chosen = sorted(set(parse_widths(widths)))
    part = parse_device(device)
    settings = Settings(parse_clock(megahertz), threads, max_steps, push_constants, workgroup_size)
    binary_at = binary_maker(program, part)
    rows, outputs = [], OutputComparison()
    errors: dict[int, ir.Error] = {}
    runs = []
    bars = listening(progress, "(width, done, total)", "SIMD{}", "workgroups")
    with _warning_once(), bars as listener, MemoryFor("comparing the widths"):
        for width in chosen:
            try:
                binary = binary_at(width)
                part = part or binary.device
                if binary.device != part:
                    raise ArgumentError(
                        f"the kernels are for {part.name} and for {binary.device.name}; give device"
                    )
                launch, values = settings.launch(binary, with_memory(args, memory), groups)
                sampled = sample_of(sample, launch.group_count)
                tell = functools.partial(listener, width) if listener else None
                run = measure_run(launch, sampled, settings.megahertz, tell)
            except REFUSALS as error:
                errors[width] = error
                rows.append(WidthRow(width=width, reason=reason_of(error)))
                continue
            outputs.add(binary, values)
            rows.append(WidthRow(**run.row._asdict()))
            runs.append(run)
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
        sources=read_sources(run.row.binary for run in runs),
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
