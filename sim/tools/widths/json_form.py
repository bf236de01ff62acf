"""Turns the rows and differences of a report into the JSON that `schema.py` describes."""

from __future__ import annotations

import ir
from gen9.machine.text import listing
from sim.tools.profiling.counters import Counters
from sim.tools.widths import schema
from sim.tools.widths.results import MeasuredRow, WidthDifference, WidthRow, as_measured


def difference_as_json(found: WidthDifference) -> schema.DifferenceJson:
    return {
        "buffer": found.buffer,
        "element": found.element,
        "widths": list(found.widths),
        "values": [str(value) for value in found.values],
        "count": found.count,
        "message": str(found),
    }


def row_as_json(given: WidthRow) -> schema.RowJson:
    if (row := as_measured(given)) is None:
        return {
            "width": given.width,
            "reason": given.reason,
            **figures_as_json(None),
            "lines": [],
            "blocks": {},
            "assembly": [],
            "private_arrays": [],
        }
    return {
        "width": row.width,
        "reason": None,
        **figures_as_json(row),
        "lines": _lines(row),
        "blocks": {name: _counters(counted) for name, counted in row.profile.by_block.items()},
        "assembly": _assembly(row),
        "private_arrays": [
            {
                "name": array.name,
                "scratch_bytes": array.scratch_bytes,
                "bytes": array.bytes,
                "offset": array.offset,
                "location": _place(array.location),
            }
            for array in row.private_arrays
        ],
    }


def figures_as_json(row: MeasuredRow | None) -> schema.FiguresJson:
    if row is None:
        return {"counters": None, "resources": None, "estimate": None}
    resources, estimate = row.resources, row.estimate
    return {
        "counters": _counters(row.profile),
        "resources": {
            "grf_count": resources.grf_count,
            "peak_pressure": resources.peak_pressure,
            "peak_offset": resources.peak_offset,
            "peak_location": _place(resources.peak_location),
            "spills": resources.spills,
            "scratch_bytes": row.binary.scratch_bytes,
            "threads_per_workgroup": resources.threads_per_workgroup,
            "occupancy": resources.occupancy,
            "occupancy_limit": resources.occupancy_limit,
        },
        "estimate": {
            "cycles": estimate.cycles,
            "seconds": estimate.seconds,
            "launch_seconds": estimate.launch_seconds,
            "megahertz": estimate.megahertz,
            "bound": estimate.bound,
            "bounds": dict(estimate.bounds),
        },
    }


def _counters(counted: Counters) -> schema.CountersJson:
    return {
        "instructions": counted.instructions,
        "lane_utilization": counted.lane_utilization,
        "by_class": dict(counted.by_class),
        "branches": counted.branches,
        "divergent_branches": counted.divergent_branches,
        "messages": counted.messages,
        "global_messages": counted.global_messages,
        "nonempty_messages": counted.nonempty_messages,
        "cache_lines": counted.cache_lines,
        "lines_per_message": counted.lines_per_message,
        "bank_conflicts": counted.bank_conflicts,
        "atomic_collisions": counted.atomic_collisions,
        "barriers": counted.barriers,
        "spill_bytes": counted.spill_bytes,
        "fill_bytes": counted.fill_bytes,
        "private_bytes": counted.private_bytes,
    }


def _place(location: ir.Location | None) -> schema.PlaceJson | None:
    return {"file": location.file, "line": location.line} if location and location.line else None


def _lines(row: MeasuredRow) -> list[schema.LineJson]:
    cycles = row.cycles_by_line()
    lines: list[schema.LineJson] = [
        {
            "file": place.file,
            "line": place.line,
            "counters": _counters(counted),
            "estimated_cycles": cycles.get(place, 0.0),
        }
        for place, counted in row.profile.by_line.items()
        if place.line
    ]
    return sorted(lines, key=lambda line: (line["file"], line["line"]))


def _assembly(row: MeasuredRow) -> list[schema.InstructionJson]:
    instructions: list[schema.InstructionJson] = []
    for line in listing(row.binary.code):
        origin = row.binary.debug.origin(line.offset)
        counted = row.by_offset.get(line.offset) or Counters()
        instructions.append(
            {
                "offset": line.offset,
                "text": str(line),
                "location": _place(origin.location if origin else None),
                "block": origin.block if origin else "",
                "issued": counted.instructions,
                "lane_utilization": counted.lane_utilization,
                "estimated_cycles": row.estimate.cycles_by_offset.get(line.offset, 0.0),
            }
        )
    return instructions
