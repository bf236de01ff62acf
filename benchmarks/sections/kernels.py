"""A process's resident memory after many distinct native kernels, and after ten times as many."""

from __future__ import annotations

import tempfile

from benchmarks import probes
from benchmarks.report import Table, Target
from benchmarks.sections.settings import Settings

_FEW = 1000
_GROWTH_ALLOWED = 1.1


def measure(settings: Settings) -> Table:
    few = max(1, round(_FEW * settings.scale))
    settings.progress(f"kernels: compiling {10 * few:,}")
    with tempfile.TemporaryDirectory() as empty:
        rows = probes.run("many_kernels", few, 10 * few, GEN9SIM_CACHE_DIR=empty)
    growth = rows[1][1] / rows[0][1]
    return Table(
        "Distinct kernels in one process",
        ["kernels", "resident MB", "disk cache MB", "seconds"],
        rows,
        [Target("resident memory at 10 times the kernels", growth, "at most", _GROWTH_ALLOWED)],
    )
