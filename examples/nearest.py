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

k = ir.KernelBuilder("nearest_centre", workgroup_size=64, contract=True)
points, centres = k.buffer("points", ir.f32), k.buffer("centres", ir.f32)
nearest, i = k.buffer("nearest", ir.u32), k.global_id(0)
point = [points[d * POINTS + i] for d in range(DIMENSIONS)]
least = k.var(np.float32(np.inf))
with k.range(CENTRES) as c:
    distance = k.const(0, ir.f32)
    for d in range(DIMENSIONS):
        step = point[d] - centres[c * DIMENSIONS + d]
        distance = distance + step * step
    with k.if_(distance < least):
        least.set(distance)
        nearest[i] = c
program = k.finish()

rng = np.random.default_rng(0)
args = {
    "points": rng.random((DIMENSIONS, POINTS), np.float32),
    "centres": rng.random((CENTRES, DIMENSIONS), np.float32),
    "nearest": np.zeros(POINTS, np.uint32),
}
report = sim.compare_widths(program, args, groups=POINTS // 64)
print(report)

if len(sys.argv) > 1:
    # A page to pass on need not say where this file lies.
    page = report.to_html().replace(__file__, Path(__file__).name)
    Path(sys.argv[1]).write_text(page, encoding="utf-8")
