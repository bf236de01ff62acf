"""Compares a width report with a saved one, to find what has got worse."""

from __future__ import annotations

import json
import math
import numbers
import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import ir
from gen9 import files
from ir.device import DISPATCH_WIDTHS
from sim.tools.widths.schema import FORMAT, VERSION

DEFAULT_THRESHOLD = 2.0  # percent

_GUARDED = {
    "instructions": ("counters", "instructions"),
    "spills": ("resources", "spills"),
    "estimated cycles": ("estimate", "cycles"),
}
_AGAIN = "save a new one with `gen9sim widths --save` or report.save()"


class BaselineError(ir.Error):
    """A saved width report is damaged, too new, or of another kernel or launch."""


class Baseline(NamedTuple):
    """What a comparison needs of a report's JSON. An illegal width has a reason for its figures."""

    name: str
    setting: dict[str, object]  # what must be the same for figures to be comparable
    workgroups: int
    invocations: int
    figures: dict[int, dict[str, float] | str]


def read_baseline(source: files.FilePath | Mapping[str, Any]) -> Baseline:
    """Reads a saved report, or its JSON. Raises `BaselineError` if it is damaged or too new."""
    name, report = "the baseline", source
    if isinstance(source, str | os.PathLike):
        try:
            data, name = files.read(source, "a baseline")
            report = json.loads(data)
        except ir.Error as error:
            raise BaselineError(str(error)) from None
        except (ValueError, RecursionError) as error:
            raise BaselineError(f"{name} is not whole JSON ({error}); {_AGAIN}") from None
    if not isinstance(report, Mapping) or report.get("format") != FORMAT:
        raise BaselineError(f"{name} is not a width report; {_AGAIN}")
    try:
        version = _field(report, "version", int)
        if version > VERSION:
            raise BaselineError(
                f"{name} has format version {version}, and this gen9sim reads up to {VERSION}; "
                f"upgrade gen9sim, or {_AGAIN}"
            )
        return _parse_report(name, report)
    except _DamageError as error:
        raise BaselineError(f"{name} is damaged: {error}; {_AGAIN}") from None


def check_threshold(threshold: float) -> float:
    if not isinstance(threshold, numbers.Real) or not 0 <= float(threshold) < math.inf:
        raise BaselineError(f"threshold is {threshold!r}; give a percentage of 0 or more")
    return float(threshold)


def regressions(old: Baseline, new: Baseline, threshold: float) -> list[str]:
    """Lists what is worse in `new` than in `old` by more than `threshold` percent."""
    threshold = check_threshold(threshold)
    _require_related(old, new)
    return [
        f"SIMD{width}: {change}"
        for width, figures in new.figures.items()
        for change in _worsened(old.figures.get(width), figures, threshold)
    ]


def _worsened(
    old: dict[str, float] | str | None, new: dict[str, float] | str, threshold: float
) -> Iterator[str]:
    if not isinstance(old, dict):
        return
    if isinstance(new, str):
        yield f"was legal, and now is not: {new}"
        return
    for name, before in old.items():
        if (new[name] - before) * 100 > before * threshold:
            rise = f" (+{new[name] / before - 1:.1%})" if before else ""
            yield f"{name} rose from {before:,.0f} to {new[name]:,.0f}{rise}"


def _require_related(old: Baseline, new: Baseline) -> None:
    unlike = [
        f"its {what} is {value!r}, not {new.setting[what]!r}"
        for what, value in old.setting.items()
        if value != new.setting[what]
    ]
    # Regrouping the same invocations is a change to the kernel, and so is a new workgroup size.
    if old.workgroups != new.workgroups and old.invocations != new.invocations:
        unlike.append(f"its grid has {old.workgroups:,} workgroups, not {new.workgroups:,}")
    if not any(isinstance(old.figures.get(width), dict) for width in new.figures):
        unlike.append("it has figures for none of these widths")
    if unlike:
        raise BaselineError(
            f"{old.name} is of another run: {'; '.join(unlike)}. Run as it was made, or {_AGAIN}"
        )


class _DamageError(Exception):
    """A field of a saved report is missing or wrong."""


def _parse_report(name: str, report: Mapping[str, Any]) -> Baseline:
    figures: dict[int, dict[str, float] | str] = {}
    megahertz = None
    for row in _field(report, "rows", list):
        width = _field(row, "width", int)
        if width in figures or width not in DISPATCH_WIDTHS:
            raise _DamageError(f"it has a stray row of width {width}")
        if row.get("reason") is not None:
            figures[width] = _field(row, "reason", str)
            continue
        figures[width] = {
            label: _number(_field(row, part, dict), key) for label, (part, key) in _GUARDED.items()
        }
        megahertz = _number(row["estimate"], "megahertz")
    if megahertz is None:
        raise _DamageError("no row has figures")
    sample = report.get("sample")
    setting = {
        "kernel": _field(report, "kernel", str),
        "device": _field(report, "device", str),
        "clock in MHz": megahertz,
        "sample": None if sample is None else _field(sample, "workgroups", int),
    }
    workgroups = _product(report, "groups")
    invocations = workgroups * _product(report, "workgroup_size")
    return Baseline(name, setting, workgroups, invocations, figures)


def _field(holder: object, key: str, kind: Any) -> Any:
    value = holder.get(key) if isinstance(holder, Mapping) else None
    if isinstance(value, bool) or not isinstance(value, kind):
        raise _DamageError(f"{key!r} is missing or of the wrong type")
    return value


def _number(holder: object, key: str) -> float:
    value = _field(holder, key, int | float)
    if not 0 <= value < 1e300:
        raise _DamageError(f"{key!r} is out of range")
    return float(value)


def _product(report: Mapping[str, Any], key: str) -> int:
    counts = _field(report, key, list)
    if len(counts) != 3 or not all(isinstance(n, int) and 0 < n <= 2**32 for n in counts):
        raise _DamageError(f"{key!r} is not three counts")
    return int(math.prod(counts))
