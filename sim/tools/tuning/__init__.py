"""`sim.tune`, which runs each variant of a kernel at each width, and ranks them."""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

import ir
from ir.device import DISPATCH_WIDTHS
from sim.errors import ArgumentError, OutOfBoundsWarning
from sim.runtime.binaries import Groups
from sim.runtime.binding.names import Arguments
from sim.runtime.launch import count_cores, parse_count
from sim.runtime.memory import Memory
from sim.tools.arguments import parse_widths
from sim.tools.widths.measuring import Settings, parse_clock, parse_device
from sim.tools.widths.progress import listening
from sim.tools.widths.sampling import sample_of

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from sim.tools.tuning.building import Build, Builder
    from sim.tools.tuning.report import TuningReport
    from sim.tools.tuning.space import Space

_MOST = 2**62


def tune(
    build: Build | Builder,
    space: Space,
    args: Arguments | Callable[..., Arguments] | None = None,
    groups: Groups | Callable[..., Groups] = 1,
    *,
    widths: Iterable[int] | int = DISPATCH_WIDTHS,
    device: ir.DeviceInfo | str | int | None = None,
    megahertz: float | None = None,
    sample: int | Literal["auto"] | None = "auto",
    expected: Mapping[str, Any] | None = None,
    ignore: Iterable[str] = (),
    rtol: float | None = None,
    atol: float | None = None,
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Callable[[str, int, int], object] | bool | None = None,
    max_steps: int | None = None,
    push_constants: bytes | None = None,
    memory: Memory | None = None,
) -> TuningReport:
    """Runs each variant of a kernel at each width, checks that they agree, and ranks them.

    `build` is a function of keyword parameters that gives a program, or the path of a shader.
    `space` maps each parameter to its values, or lists the variants as dicts. `args` and `groups`
    may be functions of any of the parameters. `sample` is the number of workgroups to measure, None
    for all, or "auto". Buffers are compared with `expected` or else by a vote, within `rtol` and
    `atol`, except those in `ignore`. The work goes to `jobs` processes, by default one for each
    core, or to an `executor`. `progress` may be a function of (stage, done, total). The rest is as
    for `compare_widths`.
    """
    # These are imported here so that `import sim` does not pay for them.
    from sim.tools.tuning.agreement import Agreement
    from sim.tools.tuning.building import Maker
    from sim.tools.tuning.space import list_variants
    from sim.tools.tuning.sweep import Sweep
    from sim.tools.tuning.trials import Plan
    from sim.tools.tuning.workers import Workers

    variants, chosen = list_variants(space), sorted(set(parse_widths(widths)))
    if "width" in variants[0] and widths is not DISPATCH_WIDTHS:
        raise ArgumentError("both the space and `widths` give the widths; leave one out")
    runs = [
        (variant, parse_widths(variant.pop("width")) if "width" in variant else chosen)
        for variant in variants
    ]
    if executor is not None and (jobs is not None or not hasattr(executor, "submit")):
        raise ArgumentError("give jobs, or else a concurrent.futures executor")
    if not isinstance(expected, Mapping | None):
        raise ArgumentError("expected must map buffers' names to arrays, as in {'c': a @ b}")
    for name, value in (("rtol", rtol), ("atol", atol)):
        if value is not None and not (isinstance(value, numbers.Real) and float(value) >= 0):
            raise ArgumentError(f"{name} is {value!r}; give a number that is not negative")
    if not isinstance(sample, str) or sample != "auto":
        sample_of(sample, _MOST)
    parse_count(max_steps, "max_steps", _MOST)
    # With one host thread to a run, even a racy kernel gives the same output on any host.
    settings = Settings(parse_clock(megahertz), 1, max_steps, push_constants, None)
    ignored = frozenset([ignore] if isinstance(ignore, str) else ignore)
    for name in sorted(ignored.intersection(expected or ()), key=str):
        raise ArgumentError(f"{name!r} is both expected and ignored; leave one out")
    plan = Plan(1, settings, parse_device(device), sample, ignored)
    maker = Maker(build, list(variants[0]), args, groups, memory)
    with (
        Workers(parse_count(jobs, "jobs", _MOST) or count_cores(), executor) as workers,
        listening(progress, "(stage, done, total)", "{}", "runs") as listener,
    ):
        sweep = Sweep(plan, Agreement(expected or {}, rtol, atol), workers, listener)
        sweep.measure(maker, runs)
        sweep.check()
        report = sweep.report()
    if sweep.stray_access:
        warnings.warn(sweep.stray_access, OutOfBoundsWarning, stacklevel=2)
    for message in sweep.alarms:
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return report
