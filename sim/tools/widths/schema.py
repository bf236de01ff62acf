"""The shape of a report as JSON. It holds all that the HTML page shows.

Fields may be added within a version; those that an older report may lack are `NotRequired`.
A share goes from 0 to 1.
"""

from __future__ import annotations

from typing import NotRequired, TypedDict

FORMAT = "gen9sim-widths"
VERSION = 1


class CountersJson(TypedDict):
    instructions: int
    lane_utilization: float
    by_class: dict[str, int]
    branches: int
    divergent_branches: int
    messages: int
    global_messages: int
    nonempty_messages: NotRequired[int]
    cache_lines: int
    lines_per_message: float
    bank_conflicts: int
    atomic_collisions: int
    barriers: int
    spill_bytes: int
    fill_bytes: int
    private_bytes: NotRequired[int]


class PlaceJson(TypedDict):
    file: str  # a key of the report's `sources`, if its text could be read
    line: int  # from 1


class LineJson(PlaceJson):
    counters: CountersJson
    estimated_cycles: float


class InstructionJson(TypedDict):
    offset: int  # in bytes
    text: str
    location: PlaceJson | None
    block: str  # may be empty
    issued: int
    lane_utilization: float
    estimated_cycles: float


class ResourcesJson(TypedDict):
    grf_count: int
    peak_pressure: int  # GRFs, before spilling
    peak_offset: int | None
    peak_location: PlaceJson | None
    spills: int
    scratch_bytes: NotRequired[int]  # for each thread
    threads_per_workgroup: int
    occupancy: float
    occupancy_limit: str


class EstimateJson(TypedDict):
    cycles: float
    seconds: float
    launch_seconds: float
    megahertz: float
    bound: str  # the key of `bounds` that limits the kernel
    bounds: dict[str, float]  # the cycles that each part of the machine would need alone


class PrivateArrayJson(TypedDict):
    name: str | None  # None if the binary does not name its arrays
    scratch_bytes: int | None  # for each thread
    bytes: int  # moved, most of them at `location`
    offset: int
    location: PlaceJson | None


class FiguresJson(TypedDict):
    counters: CountersJson | None
    resources: ResourcesJson | None
    estimate: EstimateJson | None


class RowJson(FiguresJson):
    """An illegal width has a `reason`, None for its figures, and empty lists."""

    width: int
    reason: str | None
    lines: list[LineJson]  # those that ran, by file and line
    blocks: dict[str, CountersJson]
    assembly: list[InstructionJson]  # every instruction, in order
    private_arrays: NotRequired[list[PrivateArrayJson]]  # in scratch memory, the busiest first


class SampleJson(TypedDict):
    workgroups: int  # that ran; every count is scaled up to `of`
    of: int


class DifferenceJson(TypedDict):
    buffer: str
    element: int
    widths: list[int]  # two
    values: list[str]  # at those widths
    count: int  # of the buffer's elements that differ
    message: str  # all of the above, as a sentence


class ReportJson(TypedDict):
    format: str
    version: int
    kernel: str
    device: str
    groups: list[int]
    workgroup_size: list[int]
    sample: SampleJson | None
    best: int
    tied: list[int]  # the widths within `margin` of the best, the best among them
    margin: float
    verdict: str
    advice: NotRequired[list[str]]
    differences: list[DifferenceJson]  # one for each buffer whose contents depend on the width
    rows: list[RowJson]  # by rising width
    sources: dict[str, list[str]]  # a file's lines without their ends; line 1 comes first
