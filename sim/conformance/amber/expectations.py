"""Judges buffers against a script's expectations."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sim.conformance.amber.layout import ElementLayout
from sim.conformance.amber.script import (
    Comparison,
    Measure,
    PixelProbe,
    Probe,
    ScriptError,
    Tolerance,
)
from sim.conformance.amber.values import Number, column

Bytes: TypeAlias = NDArray[np.uint8]

_FLOAT_EQUALITY = Tolerance(1e-6, is_percent=True)
_PIXEL_EQUALITY = Tolerance(0.002)
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_MOST_SHOWN = 8
_HISTOGRAM_BINS = 256


def check_probe(probe: Probe, data: Bytes) -> None:
    """Raises ScriptError unless the values of a buffer are as a probe expects."""
    name, wrong = probe.buffer.name, []
    last = probe.layout.field(len(probe.values) - 1)
    if (end := probe.offset + last.offset + last.dtype.itemsize) > len(data):
        raise ScriptError(f"the values reach byte {end}, and {name} has {len(data)}", probe.line)
    for index, expected in enumerate(probe.values):
        offset, dtype, component = probe.layout.field(index)
        actual = np.frombuffer(data, dtype, 1, probe.offset + offset)[0]
        tolerance = _for_component(probe.tolerances, component)
        if not _holds(actual.item(), probe.relation, expected, tolerance):
            relation = "" if probe.relation == "==" else f"{probe.relation} "
            within = f" within {tolerance}" if tolerance else ""
            wrong.append(
                f"byte {probe.offset + offset}: expected {relation}{_format_value(expected, dtype)}"
                f"{within}, actual {_format_value(actual.item(), dtype)}"
            )
    if wrong:
        heading = f"{name} fails in {len(wrong)} of {len(probe.values)} values"
        raise ScriptError(_listing(heading, wrong, len(wrong)), probe.line)


def _for_component(tolerances: Sequence[Tolerance], component: int) -> Tolerance | None:
    if len(tolerances) == 1:
        return tolerances[0]
    return tolerances[component] if component < len(tolerances) else None


def _holds(actual: Number, relation: str, expected: Number, tolerance: Tolerance | None) -> bool:
    if relation in _ORDERS:
        return bool(_ORDERS[relation](actual, expected))
    if tolerance is None and isinstance(actual, int):
        is_equal = actual == expected
    else:
        is_equal = _is_near(actual, expected, tolerance or _FLOAT_EQUALITY)
    return is_equal == (relation == "==")


def _is_near(actual: Number, expected: Number, tolerance: Tolerance) -> bool:
    if not (math.isfinite(actual) and math.isfinite(expected)):
        return actual == expected or (math.isnan(actual) and math.isnan(expected))
    return actual == expected or abs(actual - expected) <= _allowance(tolerance, expected)


def _allowance(tolerance: Tolerance, expected: Number) -> float:
    return tolerance.amount / 100 * abs(expected) if tolerance.is_percent else tolerance.amount


def _format_value(value: Number, dtype: np.dtype[Any]) -> str:
    """Spells a value with the fewest digits that tell it from its neighbours, as a script must."""
    return str(np.float32(value) if dtype.kind == "f" and dtype.itemsize < 8 else value)


def _listing(heading: str, lines: Sequence[str], total: int) -> str:
    more = [f"and {total - _MOST_SHOWN:,} more"] if total > _MOST_SHOWN else []
    return "\n".join([heading, *lines[:_MOST_SHOWN], *more])


def check_comparison(comparison: Comparison, data: Bytes, reference: Bytes) -> None:
    """Raises ScriptError unless two buffers are equal, or within the tolerance of a measure."""
    name, other = comparison.buffer.name, comparison.reference.name
    layout, line = comparison.buffer.layout, comparison.line
    if len(data) != len(reference) or not len(data):
        raise ScriptError(
            f"{name} has {len(data) // layout.stride} elements and {other} has "
            f"{len(reference) // layout.stride}; give both the same number, and at least one",
            line,
        )
    if comparison.measure is Measure.BYTES:
        if not np.array_equal(data, reference):
            raise ScriptError(
                _differences(f"{name} against {other}", layout, data, reference), line
            )
        return
    what, measure = _DISTANCES[comparison.measure]
    fields = range(len(layout.fields))
    distance = measure([(column(data, layout, i), column(reference, layout, i)) for i in fields])
    # Amber keeps this tolerance as a single float.
    with np.errstate(over="ignore"):
        limit = max(comparison.tolerance, float(np.float32(comparison.tolerance)))
    if not distance <= limit:
        raise ScriptError(
            f"{what} of {name} against {other}: expected at most {comparison.tolerance:g}, "
            f"actual {distance:.9g}",
            line,
        )


def _differences(heading: str, layout: ElementLayout, data: Bytes, reference: Bytes) -> str:
    total, first = 0, []
    for index, (offset, dtype, _) in enumerate(layout.fields):
        actual, expected = column(data, layout, index), column(reference, layout, index)
        bits = f"u{dtype.itemsize}"
        wrong = np.flatnonzero(actual.view(bits) != expected.view(bits))
        total += len(wrong)
        for i in wrong[:_MOST_SHOWN]:
            sides = [_format_value(side[i].item(), dtype) for side in (expected, actual)]
            if sides[0] == sides[1]:
                sides = [f"nan ({side.view(bits)[i]:#x})" for side in (expected, actual)]
            first.append((i * layout.stride + offset, *sides))
    if not total:
        at = int(np.argmax(data != reference))
        return f"{heading}: padding byte {at}: expected {reference[at]}, actual {data[at]}"
    lines = [f"byte {at}: expected {want}, actual {got}" for at, want, got in sorted(first)]
    count = len(data) // layout.stride * len(layout.fields)
    return _listing(f"{heading} fails in {total} of {count} values", lines, total)


_Pairs: TypeAlias = Sequence[tuple[NDArray[Any], NDArray[Any]]]


def _root_mean_square_error(pairs: _Pairs) -> float:
    with np.errstate(all="ignore"):
        return float(np.sqrt(np.mean([np.mean(_gaps(a, b) ** 2) for a, b in pairs])))


def _gaps(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.float64]:
    if a.dtype.kind == "f":
        return np.where(a == b, 0.0, a.astype(np.float64) - b)
    # Subtracting first keeps the low bits of 64-bit integers.
    gaps: NDArray[Any] = np.maximum(a, b) - np.minimum(a, b)
    return gaps.view(f"u{a.itemsize}").astype(np.float64)


def _earth_movers_distance(pairs: _Pairs) -> float:
    """The earth mover's distance of the histograms, from 0 to 1, in the worst channel."""
    distances = []
    for a, b in pairs:
        first, second = (np.bincount(x, minlength=_HISTOGRAM_BINS) for x in (a, b))
        distances.append(np.abs(np.cumsum(first - second)).sum() / len(a) / _HISTOGRAM_BINS)
    return float(max(distances))


_DISTANCES = {
    Measure.RMSE: ("root mean square error", _root_mean_square_error),
    Measure.HISTOGRAM: ("histogram distance", _earth_movers_distance),
}


def check_pixels(probe: PixelProbe, data: Bytes, shape: tuple[int, int] | None) -> None:
    """Raises ScriptError unless a rectangle of a buffer has the probe's colour."""
    name, layout = probe.buffer.name, probe.buffer.layout
    (x, y), (columns, rows) = probe.corner, probe.size
    width, height = shape or (len(data) // layout.stride, 1)
    if x + columns > width or y + rows > height:
        raise ScriptError(f"the rectangle leaves {name}, which is {width} by {height}", probe.line)
    wrong = np.zeros((rows, columns), bool)
    expected, planes = [], []
    for component, (channel, value) in enumerate(zip("RGBA", probe.color, strict=False)):
        if channel not in layout.channels:
            continue
        stored = column(data, layout, layout.channels.index(channel)).reshape(height, width)
        plane = _intensities(stored[y : y + rows, x : x + columns], layout.encoding, channel)
        tolerance = _for_component(probe.tolerances, component) or _PIXEL_EQUALITY
        wrong |= ~(np.abs(plane - value / 255) <= _allowance(tolerance, value / 255))
        expected.append(str(value))
        planes.append(plane)
    if total := int(wrong.sum()):
        lines = [
            f"pixel {x + column_} {y + row}: expected {' '.join(expected)}, "
            f"actual {' '.join(f'{plane[row, column_] * 255:g}' for plane in planes)}"
            for row, column_ in np.argwhere(wrong)[:_MOST_SHOWN]
        ]
        heading = f"{name} fails in {total} of {wrong.size} pixels"
        raise ScriptError(_listing(heading, lines, total), probe.line)


def _intensities(stored: NDArray[Any], encoding: str, channel: str) -> NDArray[np.float64]:
    """A channel's values, with 1 for what a script writes as 255."""
    if stored.dtype.kind == "f":
        return stored.astype(np.float64)
    is_normalized = encoding in ("UNORM", "SNORM", "SRGB")
    values = stored.astype(np.float64) / (np.iinfo(stored.dtype).max if is_normalized else 255)
    if encoding == "SRGB" and channel != "A":
        return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)
    return values
