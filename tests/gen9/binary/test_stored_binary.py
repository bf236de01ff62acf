"""A file of each version keeps loading and running. Never write version1.g9bin again.

It was compiled from this, as sample.py:

    k = ir.KernelBuilder("sample", workgroup_size=16, width=16, device=gen9.device("kbl"))
    x, y = k.buffer("x", ir.u32, set=1, binding=2), k.buffer("y", ir.u32, binding=3)
    tile, own = k.shared("tile", ir.u32, 16), k.private("own", ir.u32, 64)
    lane, i = k.local_id(0), k.global_id(0)
    with k.range(64) as j:
        own[j] = j * k.uniform("a", ir.u32)
    tile[lane] = own[x[i]] + y.length
    k.barrier()
    y[i] = tile[15 - lane]
"""

from pathlib import Path

import numpy as np
import pytest

import gen9
import ir
import sim
from ir.declarations import Extent

VERSION_1 = Path(__file__).with_name("version1.g9bin")


def test_it_loads_whole():
    binary = gen9.load_binary(VERSION_1)
    assert (binary.name, binary.width, binary.workgroup_size) == ("sample", 16, (16, 1, 1))
    assert (binary.shared_bytes, binary.scratch_bytes) == (16 * 4, 16 * 64 * 4)
    assert binary.device == gen9.device("kbl")
    assert binary.arguments == (
        gen9.BufferArgument("x", ir.u32, surface=0, read_only=True, set=1, binding=2),
        gen9.BufferArgument("y", ir.u32, surface=1, binding=3),
        gen9.ValueArgument("a", ir.u32, offset=0),
    )
    assert {(field.kind, field.argument) for field in binary.payload} == {
        ("local_id", ""),
        ("argument", "a"),
        ("buffer_size", "y"),
    }
    assert binary.debug.shared_arrays == (Extent("tile", ir.u32, 0, 64),)
    assert ir.Location("sample.py", 9) in {line.location for line in binary.debug.lines}
    assert binary.to_bytes() == VERSION_1.read_bytes()


@pytest.mark.parametrize("engine", ["interpreter", "native"])
def test_it_runs(engine):
    x, y = np.arange(0, 64, 2, dtype=np.uint32), np.zeros(32, np.uint32)
    sim.run(gen9.load_binary(VERSION_1), {(1, 2): x, 3: y, "a": 7}, groups=2, engine=engine)
    np.testing.assert_array_equal(y, (7 * x + 32).reshape(2, 16)[:, ::-1].ravel())
