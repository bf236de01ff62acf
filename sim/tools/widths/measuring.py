"""Measures one binary on a copy of its arguments, for `compare_widths` and for `tune`."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import gen9
import ir
from sim.errors import ArgumentError
from sim.runtime.binaries import Grid, Groups
from sim.runtime.binding.names import Arguments
from sim.runtime.launch import Launch
from sim.tools.arguments import copy_arguments, resolve_names
from sim.tools.profiling import measure
from sim.tools.widths.results import MeasuredRow
from sim.tools.widths.sampling import Sample, scale_activity, scale_counters, scale_profile

if TYPE_CHECKING:
    from sim.tools.widths.verdict import WidthRun


class Settings(NamedTuple):
    """The options of a run and of its estimate."""

    megahertz: float | None
    threads: int | None
    max_steps: int | None
    push_constants: bytes | None
    workgroup_size: Grid | None

    def launch(
        self, binary: gen9.Binary, args: Arguments | None, groups: Groups
    ) -> tuple[Launch, dict[str, Any]]:
        """A launch on a copy of the arguments, and that copy, by the declared names."""
        values = copy_arguments(resolve_names(binary, args))
        launch = Launch(
            binary,
            values,
            groups,
            self.threads,
            self.max_steps,
            self.push_constants,
            self.workgroup_size,
        )
        if not launch.group_count:
            raise ArgumentError(f"groups is {groups!r}; give at least one workgroup")
        return launch, values


def parse_device(device: ir.DeviceInfo | str | int | None) -> ir.DeviceInfo | None:
    return device if isinstance(device, ir.DeviceInfo | None) else gen9.device(device)


def parse_clock(megahertz: float | None) -> float | None:
    if megahertz is None:
        return None
    if not isinstance(megahertz, numbers.Real) or not 1 <= float(megahertz) <= 1e6:
        raise ArgumentError(f"megahertz is {megahertz!r}; give a clock such as 1150")
    return float(megahertz)


def measure_run(
    launch: Launch,
    sample: Sample | None,
    megahertz: float | None,
    progress: Callable[[int, int], object] | None = None,
) -> WidthRun:
    """Runs a binary under the counters, and estimates its cycles.

    `progress` gets the workgroups that are done, and the number that will run.
    """
    # These are imported here so that `import sim` does not pay for the timing model.
    from gen9 import timing
    from sim.tools.widths.scratch import split_private_traffic
    from sim.tools.widths.verdict import WidthRun

    binary, total = launch.binary, sample.workgroups if sample else launch.group_count

    def tell(done: int) -> None:
        if progress:
            progress(done, total)

    tell(0)
    profile, activity, by_offset, half, places = measure(
        launch, sample.groups() if sample else None, tell if progress else None, in_halves=True
    )
    assert binary is not None and activity is not None and half is not None
    if sample:
        profile = scale_profile(profile, sample.factor)
        by_offset = {
            at: scale_counters(counted, sample.factor) for at, counted in by_offset.items()
        }
        activity = scale_activity(activity, half, sample)
    size, device = activity.workgroup_size, binary.device
    resources = timing.resources(binary, size, activity.shared_bytes, device, activity.workgroups)
    estimate = timing.estimate(binary, activity, device, megahertz)
    arrays = split_private_traffic(binary, by_offset, places)
    row = MeasuredRow(binary.width, binary, profile, resources, estimate, by_offset, arrays)
    return WidthRun(row, activity)
