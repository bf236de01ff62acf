"""Runs a launch in native code."""

from __future__ import annotations

import numpy as np

from sim.engines.abi import NOTHING_TO_REPORT, UNSHARED_BITS, Report, Words, combined
from sim.engines.native.jit import NativeKernel
from sim.engines.native.thread_pool import Crew, idle_crews
from sim.runtime.launch import Launch
from sim.runtime.privatisation import Tally, tallied_buffers

_ALL_UNSHARED = (1 << UNSHARED_BITS) - 1


def call(kernel: NativeKernel, launch: Launch) -> Words:
    """The report of the lowest workgroup that met a fault, or else all reports in one."""
    limit, workers = launch.max_steps, launch.workers
    if workers == 1 or launch.is_brief(limit):
        return _run(kernel, launch, 1, launch.packed_control(limit, unshared=_ALL_UNSHARED))
    tallied = tallied_buffers(launch)
    if not tallied:
        return _run(kernel, launch, workers, launch.packed_control(limit))
    controls = np.frombuffer(bytearray(launch.packed_control(limit) * workers), np.int64)
    controls = controls.reshape(workers, -1)
    tallies = [Tally(launch, index, controls) for index in tallied]
    try:
        return _run(kernel, launch, workers, controls.tobytes(), controls.strides[0])
    finally:
        for tally in tallies:
            tally.merge()


def _run(
    kernel: NativeKernel, launch: Launch, workers: int, controls: bytes, control_stride: int = 0
) -> Words:
    try:
        crew = idle_crews.pop()
    except IndexError:
        crew = Crew()
    try:
        reports = crew.run(kernel, workers, controls, control_stride, launch.prepared.asserts)
    finally:
        idle_crews.append(crew)
    if not reports:
        return NOTHING_TO_REPORT
    return combined(sorted(reports, key=lambda report: int(report[Report.FAULT_GROUP])))
