"""Compares the widths of a kernel that holds a 32-float point in registers.

`python nearest.py report.html` also writes the page. docs/reference/widths-report.png
is a picture of it, cut to 256 colours by Pillow's `quantize(256, Image.Quantize.FASTOCTREE)`:

    chromium --headless --window-size=1280,1810 --screenshot=report.png report.html
"""

import sys
from pathlib import Path

import numpy as np

import ir
import sim

POINTS, CENTRES, DIMENSIONS = 4096, 8, 32


@ir.kernel(workgroup_size=64, contract=True)
def nearest_centre(
    k, points: ir.f32[DIMENSIONS, POINTS], centres: ir.f32[CENTRES, DIMENSIONS], nearest: ir.u32[:]
):
    i, least = k.global_id(0), np.inf
    point = [points[d, i] for d in range(DIMENSIONS)]
    for c in k.range(CENTRES):
        distance = sum((x - centres[c, d]) ** 2 for d, x in enumerate(point))
        if distance < least:
            least, nearest[i] = distance, c


rng = np.random.default_rng(0)
args = {
    "points": rng.random((DIMENSIONS, POINTS), np.float32),
    "centres": rng.random((CENTRES, DIMENSIONS), np.float32),
    "nearest": np.zeros(POINTS, np.uint32),
}
report = sim.compare_widths(nearest_centre(), args, groups=POINTS // 64)
print(report)

if len(sys.argv) > 1:
    # A page to pass on need not say where this file lies.
    page = report.to_html().replace(__file__, Path(__file__).name)
    Path(sys.argv[1]).write_text(page, encoding="utf-8")
