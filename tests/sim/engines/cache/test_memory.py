"""Ever more kernels in one process take no more room."""

import gc
import os
import sys
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest

import gen9
import ir
import sim
from sim.engines.native import jit
from sim.runtime import binaries
from sim.runtime.prepared import Prepared

KEPT = 3


@pytest.fixture(autouse=True)
def few_kept(monkeypatch):
    monkeypatch.setattr(jit, "KERNELS_KEPT", KEPT)
    monkeypatch.setattr(jit, "_kept", OrderedDict())


def storing(value):
    k = ir.KernelBuilder("storing", workgroup_size=1)
    k.buffer("y", ir.u32)[0] = value
    return k.finish()


def stored_by(kernel, engine="native"):
    y = np.zeros(1, np.uint32)
    sim.run(kernel, {"y": y}, engine=engine)
    return y[0]


def code_bytes_and_open_files():
    maps = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    spans = [fields[0].split("-") for fields in maps if fields[1] == "r-xp" and len(fields) == 5]
    return sum(int(b, 16) - int(a, 16) for a, b in spans), len(os.listdir("/proc/self/fd"))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_held_programs_give_up_their_code_and_still_run(folder):
    programs = [storing(value) for value in range(15)]
    assert [stored_by(program) for program in programs[:KEPT]] == [0, 1, 2]
    gc.collect()
    code_bytes, open_files = code_bytes_and_open_files()
    for _ in range(2):
        assert [stored_by(program) for program in programs] == list(range(15))
    assert code_bytes > 0 and code_bytes_and_open_files() == (code_bytes, open_files)


def test_what_is_prepared_for_a_kernel_goes_with_it():
    def count():
        binaries.binary_facts.cache_clear()
        gc.collect()
        return sum(type(thing) is Prepared for thing in gc.get_objects())

    before = count()
    for engine in ("native", "interpreter", "auto"):
        assert stored_by(storing(7), engine) == stored_by(gen9.compile(storing(7)), engine) == 7
    assert count() == before
