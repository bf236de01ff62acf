"""What version 1 compiled and saved still runs, unless a chip would compute other values from it.

Each kernel has one buffer, `x`, and a workgroup of 64. A file's name ends with its width. The files
are never saved again.
"""

import mmap
from pathlib import Path

import numpy as np
import pytest

import gen9
import ir
import sim
from tests.ir.validation.bench import diagnostics

FOLDER = Path(__file__).parent / "released"
ENGINES = ["interpreter", "native"]
IDS = np.arange(64)
# The type and length of x, and what the kernel leaves there.
KERNELS = {
    "unread_flag": (np.uint32, 64, lambda x: np.where(x % 4 == 1, np.where(x > 5, IDS, 9), x)),
    "spills": (np.uint32, 64 * 130, lambda x: x.reshape(-1, 64)[::-1].ravel()),
    "private": (np.uint32, 64, lambda x: x % 100 * IDS),
    "halves": (np.float16, 64, lambda x: x * x + 1),
    "doubles": (np.float64, 64, lambda x: 2 * x),
}


def released(name):
    return gen9.load_binary(FOLDER / f"{name}.g9bin")


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", ["unread_flag16", "spills8", "private32", "halves16", "doubles16"])
def test_it_runs(name, engine):
    dtype, length, expected = KERNELS[name.rstrip("0123456789")]
    start = (np.arange(length) * 7 % 41).astype(dtype)
    sim.run(released(name), {"x": (x := start.copy())}, groups=1, engine=engine)
    np.testing.assert_array_equal(x, expected(start))


def test_it_takes_a_larger_buffer_than_new_code_does():
    x = np.frombuffer(mmap.mmap(-1, 2**32 - 256), np.float64)
    x[:64] = IDS
    sim.run(released("doubles16"), {"x": x}, groups=1, engine="interpreter")
    np.testing.assert_array_equal(x[:64], 2 * IDS)
    k = ir.KernelBuilder("clear", workgroup_size=64)
    k.buffer("x", ir.f64)[k.global_id(0)] = 0.0
    with pytest.raises(sim.ArgumentError, match="takes at most 4278190080"):
        sim.run(gen9.compile(k.finish()), {"x": x}, groups=1)


def test_a_precaution_is_only_reported():
    (fault,) = diagnostics(released("unread_flag16"), gen9.validate)
    assert fault.code == "UnreadFlagAtEndOfThread"
    assert not sim.check(released("unread_flag16"), {"x": IDS.astype(np.uint32)}, groups=1).findings


def compare_widths(binary, args, groups):
    return sim.compare_widths({binary.width: binary}, args, groups=groups)


@pytest.mark.parametrize("run", [sim.run, sim.check, sim.profile, sim.Debugger, compare_widths])
def test_spills_that_a_chip_would_lose_are_refused(run):
    binary, x = released("spills16"), np.arange(64 * 66, dtype=np.uint32)
    assert "scratch block write of 64 bytes" in binary.disassemble()
    with pytest.raises(ir.Error, match=r"(?s)compile it again.*sends \(8\|M0\)") as caught:
        run(binary, {"x": x}, groups=1)
    assert str(caught.value).count("NarrowBlockMessage") == 1
    np.testing.assert_array_equal(x, np.arange(64 * 66))


@pytest.mark.parametrize("engine", ENGINES)
def test_the_guard_of_a_full_shared_memory_does_what_it_would_on_a_chip(engine):
    """`a[16320] = 7; barrier; a[x[i]] = 1; barrier; x[i] = a[16320]`, with 16384 dwords in a."""
    binary = released("full_shared8")
    sim.run(binary, {"x": (x := IDS.astype(np.uint32))}, groups=1, engine=engine)
    assert set(x) == {7}
    x[5] = 20000  # which the guard sends to 0xFFFFFF00
    with pytest.warns(sim.OutOfBoundsWarning, match="low 16 bits"):
        sim.run(binary, {"x": x}, groups=1, engine=engine)
    assert set(x) == {1}
