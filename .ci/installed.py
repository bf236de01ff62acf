"""installed.py ENGINE...: runs the README's example and the workloads on an installed gen9sim."""

import functools
import re
import runpy
import sys
from pathlib import Path
from unittest import mock

import numpy as np

import gen9
import ir
import sim
from benchmarks.contestants import OnEngine, race
from benchmarks.workloads import SMALL, WORKLOADS, named

for package in (ir, gen9, sim):
    assert Path(package.__file__).resolve().is_relative_to(Path(sys.prefix).resolve()), (
        package.__file__
    )

readme = Path("README.md").read_text(encoding="utf-8")
example = re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1]
Path("example.py").write_text(example, encoding="utf-8")  # `@ir.kernel` reads its source

for engine in sys.argv[1:]:
    with mock.patch.object(sim, "run", functools.partial(sim.run, engine=engine)):
        names = runpy.run_path("example.py")
    np.testing.assert_array_equal(names["ys"], 2 * np.arange(1000) + 1)
    for workload in WORKLOADS:
        race({engine: OnEngine(workload.build(), workload.problem(SMALL), engine)}, repeats=1)

Path("saxpy.gir").write_text(str(named("saxpy").build()), encoding="utf-8")
