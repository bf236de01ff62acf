"""The parts of a width report: one row of figures for each width, and the buffers that differ."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs

import gen9
import ir
from sim.runtime.binding.buffers import Array
from sim.tools.arguments import array_types, image_arrays
from sim.tools.differences import as_elements, mark_differences
from sim.tools.profiling.counters import Counters, Profile

if TYPE_CHECKING:
    from gen9.timing import Estimate, Resources


@attrs.frozen(kw_only=True)
class PrivateTraffic:
    """The `bytes` that a run moved to and from one private array in scratch memory.

    Most were at `location`, whose busiest message is at byte `offset`. `scratch_bytes` is the
    array's room in each thread. It and `name` are None if the binary does not name its arrays.
    """

    name: str | None
    scratch_bytes: int | None
    bytes: int
    offset: int
    location: ir.Location | None


@attrs.frozen(kw_only=True)
class WidthRow:
    """A kernel at one width. An illegal width has a `reason`, and None for every figure.

    `by_offset` has the counters of each machine instruction that ran, by its byte offset.
    """

    width: int
    reason: str | None = None
    binary: gen9.Binary | None = attrs.field(default=None, repr=False)
    profile: Profile | None = None
    resources: Resources | None = None
    estimate: Estimate | None = None
    by_offset: Mapping[int, Counters] = attrs.field(factory=dict, repr=False)
    private_arrays: tuple[PrivateTraffic, ...] = ()

    @property
    def lane_utilization(self) -> float | None:
        """The share of lanes that were enabled, from 0 to 1."""
        return self.profile.lane_utilization if self.profile else None

    @property
    def spills(self) -> int | None:
        """The registers that the binary spills."""
        return self.resources.spills if self.resources else None

    @property
    def estimated_cycles(self) -> float | None:
        """The timing model's estimate for the whole grid."""
        return self.estimate.cycles if self.estimate else None


class MeasuredRow(NamedTuple):
    """The row of a legal width, in which no figure is None."""

    width: int
    binary: gen9.Binary
    profile: Profile
    resources: Resources
    estimate: Estimate
    by_offset: Mapping[int, Counters]
    private_arrays: tuple[PrivateTraffic, ...]

    def line_at(self, offset: int) -> ir.Location | None:
        return line_of(self.binary.debug.location(offset))

    def cycles_by_line(self) -> dict[ir.Location, float]:
        """Each source line's part of the estimate, which is its heat."""
        cycles: dict[ir.Location, float] = defaultdict(float)
        for offset, share in self.estimate.cycles_by_offset.items():
            if line := self.line_at(offset):
                cycles[line] += share
        return cycles


def as_measured(row: WidthRow) -> MeasuredRow | None:
    """Gives a row as a `MeasuredRow`, or None if its width is illegal."""
    if row.binary and row.profile and row.resources and row.estimate:
        return MeasuredRow(
            row.width,
            row.binary,
            row.profile,
            row.resources,
            row.estimate,
            row.by_offset,
            row.private_arrays,
        )
    return None


def heaviest(binary: gen9.Binary, weights: Mapping[int, float]) -> int:
    """The offset of the heaviest instruction of the heaviest line, given each one's weight."""
    lines: dict[object, list[int]] = defaultdict(list)
    for at in weights:
        lines[line_of(binary.debug.location(at)) or at].append(at)
    offsets = max(lines.values(), key=lambda offsets: sum(weights[at] for at in offsets))
    return max(offsets, key=weights.__getitem__)


def line_of(location: ir.Location | None) -> ir.Location | None:
    """A location with only its file and line, or None if it has no line."""
    return ir.Location(location.file, location.line) if location and location.line else None


@attrs.frozen(kw_only=True)
class WidthDifference:
    """A buffer whose contents depend on the width.

    `element` is the first that differs, by flat index, and has these `values` at two `widths`.
    `count` elements differ in all.
    """

    buffer: str
    element: int
    widths: tuple[int, int]
    values: tuple[Any, Any]
    count: int

    def __str__(self) -> str:
        (one, other), (first, second) = self.widths, self.values
        rest = f"; {self.count:,} elements differ" if self.count > 1 else ""
        return (
            f"the output depends on the width: {self.buffer}[{self.element}] is {first!s} at "
            f"SIMD{one} and {second!s} at SIMD{other}{rest}"
        )


def flat_arrays(binary: gen9.Binary, values: Mapping[str, Any]) -> dict[str, Array]:
    """The elements of each buffer, mapping and level of an image among a run's arguments."""
    types, images = array_types(binary, values), image_arrays(binary, values)
    values, types = {**values, **images}, types | dict.fromkeys(images)
    return {name: as_elements(values[name], type) for name, type in types.items()}


class OutputComparison:
    """Compares each run's buffers with the first run's, so only two sets are ever in memory."""

    def __init__(self) -> None:
        self._first: dict[str, tuple[int, Array]] = {}
        self._found: dict[str, WidthDifference] = {}

    @property
    def differences(self) -> tuple[WidthDifference, ...]:
        return tuple(self._found[name] for name in self._first if name in self._found)

    def add(self, binary: gen9.Binary, values: Mapping[str, Any]) -> None:
        for name, array in flat_arrays(binary, values).items():
            width, first = self._first.setdefault(name, (binary.width, array))
            if first is array:
                continue
            array = array.view(first.dtype)
            wrong = mark_differences(first, array)
            if not wrong.any():
                continue
            element = int(wrong.argmax())
            if name not in self._found or element < self._found[name].element:
                self._found[name] = WidthDifference(
                    buffer=name,
                    element=element,
                    widths=(width, binary.width),
                    values=(first[element].copy(), array[element].copy()),
                    count=int(wrong.sum()),
                )
