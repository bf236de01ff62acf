"""What a worker does with one variant at one width: it measures it, or runs all of its grid."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

import gen9
import ir
from sim.errors import ExecutionError, MemoryFor
from sim.runtime.binaries import Groups
from sim.runtime.binding.buffers import Array
from sim.runtime.binding.names import Arguments
from sim.runtime.launch import DEFAULT_MAX_STEPS, Launch
from sim.runtime.outcome import HeldWarnings
from sim.runtime.printing import printing_to
from sim.runtime.running import ENGINES, execute
from sim.tools.arguments import Kernel, resolve_names
from sim.tools.profiling import measure
from sim.tools.tuning.parcels import Parcel
from sim.tools.widths.candidates import as_binary
from sim.tools.widths.measuring import Settings, measure_run
from sim.tools.widths.results import flat_arrays
from sim.tools.widths.sampling import Sample, sample_of
from sim.tools.widths.verdict import WidthRun

_FEW_WORKGROUPS = 16  # a grid of so few always runs whole
# These count machine instructions, of which the profiler runs some tens of millions a second.
_WHOLE_WORK = 4_000_000  # a grid with no more runs whole
_SAMPLE_WORK = 250_000
_UNEVEN_WORK = 8_000_000  # the sample, where workgroups differ
_UNEVEN_WORKGROUPS = 64
_EVEN = 0.02  # how far workgroups that count as alike may differ
_PATIENCE_STEPS, _PATIENCE = (
    2_000_000,
    64,
)  # before a sampled workgroup is taken to wait for another


class Output(NamedTuple):
    """What a run left in one buffer of `size` elements, of which it `changed` some.

    After a whole run, `values` has all elements, or is None if none changed. After a sample, it has
    the changed ones, at `indices`, and `changed` is scaled up to the grid.
    """

    size: int
    dtype: np.dtype[Any]
    changed: float
    values: Array | None
    indices: Array | None = None


class Trial(NamedTuple):
    """The result of a run. `run` is None if it was not measured."""

    run: WidthRun | None
    groups: tuple[int, int, int]
    sample: Sample | None
    outputs: Mapping[str, Output]
    buffers: tuple[str, ...]  # the names of all, with the ignored ones
    warning: str | None


class Plan(NamedTuple):
    """How to run a kernel. `sample` is a number of workgroups, "auto", or None for all."""

    groups: Groups
    settings: Settings
    device: ir.DeviceInfo | None
    sample: int | str | None
    ignore: frozenset[str]


def measure_variant(kernel: Kernel, plan: Plan, parcel: Parcel) -> Trial | ir.Error:
    """Compiles a kernel and measures it, or gives the error that makes it illegal."""
    args = parcel.unpack()
    try:
        with HeldWarnings() as held, printing_to(_drop), MemoryFor("measuring a variant"):
            binary = as_binary(kernel, plan.device)
            launch, values = plan.settings.launch(binary, args, plan.groups)
            if plan.sample == "auto" and launch.group_count > _FEW_WORKGROUPS:
                run, sample, values = _measure_enough(launch, args, plan, held)
            else:
                count = None if isinstance(plan.sample, str) else plan.sample
                sample = sample_of(count, launch.group_count)
                run = measure_run(launch, sample, plan.settings.megahertz)
            outputs, buffers = _outputs(binary, args, values, sample, plan.ignore)
    except ir.Error as error:
        return error
    return Trial(run, launch.groups, sample, outputs, buffers, held[0] if held else None)


def run_whole(binary: gen9.Binary, plan: Plan, parcel: Parcel) -> Trial | ir.Error:
    """Runs the whole grid on the fastest engine, for its outputs alone."""
    args = parcel.unpack()
    try:
        with HeldWarnings() as held, printing_to(_drop), MemoryFor("checking a variant"):
            launch, values = plan.settings.launch(binary, args, plan.groups)
            execute(launch, ENGINES["auto"])
            outputs, buffers = _outputs(binary, args, values, None, plan.ignore)
    except ir.Error as error:
        return error
    return Trial(None, launch.groups, None, outputs, buffers, held[0] if held else None)


def _drop(_: str) -> None:
    pass


def _measure_enough(
    first: Launch, args: Arguments, plan: Plan, held: list[str]
) -> tuple[WidthRun, Sample | None, dict[str, Any]]:
    """Measures as few workgroups as will do. It goes by counts, so it is the same on any host."""
    binary, total, settings = first.binary, first.group_count, plan.settings
    assert binary is not None

    def measure_some(
        count: int, steps: int | None
    ) -> tuple[WidthRun, Sample | None, dict[str, Any]]:
        sample = sample_of(count, total)
        limited = settings._replace(max_steps=steps) if sample else settings
        launch, values = limited.launch(binary, args, plan.groups)
        return measure_run(launch, sample, settings.megahertz), sample, values

    work = max(measure(first, [range(1)]).profile.instructions, 1)
    if work * total > _WHOLE_WORK:
        steps = min(_PATIENCE_STEPS + _PATIENCE * work, settings.max_steps or DEFAULT_MAX_STEPS)
        try:
            run, sample, values = measure_some(max(_SAMPLE_WORK // work, 2), steps)
            mean = run.row.profile.instructions / total
            if abs(mean - work) <= _EVEN * work:
                return run, sample, values
            return measure_some(max(int(_UNEVEN_WORK / mean), _UNEVEN_WORKGROUPS), steps)
        except ExecutionError:  # a workgroup may need one that the sample skipped
            held.clear()
    return measure_some(total, None)


def inputs_of(binary: gen9.Binary, args: Arguments) -> dict[str, Array]:
    """The elements of each buffer before a run."""
    return flat_arrays(binary, resolve_names(binary, args))


def _outputs(
    binary: gen9.Binary,
    args: Arguments,
    values: Mapping[str, Any],
    sample: Sample | None,
    ignore: frozenset[str],
) -> tuple[dict[str, Output], tuple[str, ...]]:
    before, outputs = inputs_of(binary, args), {}
    for name, array in flat_arrays(binary, values).items():
        if name in ignore:
            continue
        changed = np.flatnonzero(as_bits(array) != as_bits(before[name]))
        if sample:
            count = changed.size * sample.factor
            outputs[name] = Output(array.size, array.dtype, count, array[changed], changed)
        else:
            kept = array if changed.size else None
            outputs[name] = Output(array.size, array.dtype, changed.size, kept)
    return outputs, tuple(before)


def as_bits(array: Array) -> Array:
    """A flat array's elements as bare bits, which compare quickly."""
    size = array.itemsize
    return array.view(f"u{size}" if size in (1, 2, 4, 8) else f"V{size}")
