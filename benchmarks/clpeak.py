"""Kernels shaped like clpeak's scalar compute kernels, and its figures for three Gen9 chips.

Each invocation runs one chain of dependent multiply-adds, 16 to a pass of a loop.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

import gen9
import ir
from gen9 import timing
from sim.runtime.launch import Launch
from sim.tools.profiling import measure

TOLERANCE = 0.15
WIDTHS = (8, 16, 32)
_WORKGROUP_SIZE = 256
_CHAIN = 16


class Shape(NamedTuple):
    type: ir.Type
    passes: int
    workgroups_per_eu: int


SHAPES = {
    "f32": Shape(ir.f32, 128, 2048),
    "f16": Shape(ir.f16, 128, 2048),
    "f64": Shape(ir.f64, 128, 512),
    "i32": Shape(ir.i32, 64, 2048),
}


class Chip(NamedTuple):
    name: str
    device: str
    eus: int
    megahertz: int
    gigabytes_per_second: float
    published: dict[str, float]  # in billions of operations a second


# From results/Intel_Graphics_Compute_Runtime/ in clpeak's repository.
CHIPS = (
    Chip("HD 530", "skl", 23, 950, 13.7, {"f32": 327.5, "f16": 645.1, "f64": 82.3, "i32": 109.2}),
    Chip(
        "UHD 620", "kbl", 24, 1150, 27.1, {"f32": 436.5, "f16": 738.2, "f64": 109.5, "i32": 145.8}
    ),
    Chip(
        "i7-10875H", "cml", 24, 1200, 33.2, {"f32": 451.1, "f16": 882.7, "f64": 113.6, "i32": 151.2}
    ),
)


def build(shape: Shape, width: int) -> ir.Program:
    k = ir.KernelBuilder("peak", workgroup_size=_WORKGROUP_SIZE, width=width, contract=True)
    out = k.buffer("out", shape.type)
    x, y = k.var(k.uniform("start", shape.type)), k.var(k.local_id(0).cast(shape.type))
    with k.range(shape.passes):
        for _ in range(_CHAIN // 2):
            x.set(y * x + y)
            y.set(x * y + x)
    out[k.global_id(0)] = y
    return k.finish()


@functools.cache
def _one_workgroup(kind: str, width: int) -> tuple[gen9.Binary, timing.Activity]:
    """All workgroups do the same, so one is a fair sample."""
    shape = SHAPES[kind]
    binary = gen9.compile(build(shape, width))
    args = {"out": np.zeros(_WORKGROUP_SIZE * shape.type.size, np.uint8), "start": 1}
    activity = measure(Launch(binary, args, 1, None, None, None, None)).activity
    assert activity is not None
    return binary, activity


def estimated(chip: Chip, kind: str, width: int) -> float:
    """In billions of operations a second, on the grid that clpeak runs."""
    shape = SHAPES[kind]
    binary, sample = _one_workgroup(kind, width)
    workgroups = chip.eus * shape.workgroups_per_eu
    time = timing.estimate(
        binary,
        sample.scaled(workgroups),
        gen9.device(chip.device),
        chip.megahertz,
        gigabytes_per_second=chip.gigabytes_per_second,
        eus=chip.eus,
    )
    operations = workgroups * _WORKGROUP_SIZE * shape.passes * _CHAIN * 2
    return operations / (time.seconds + time.launch_seconds) / 1e9
