"""Calls a compiled kernel."""

from __future__ import annotations

import ctypes

import numpy as np

from sim.native.frame import ALIGNMENT
from sim.native.jit import NativeKernel
from sim.protocol import Words

_WORK = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)


class Compiled:
    def __init__(self, kernel: NativeKernel) -> None:
        self._kernel, self._work = kernel, _WORK(kernel.address)

    def work(self, control: Words, report: Words) -> None:
        scratch = np.empty(self._kernel.scratch_bytes + ALIGNMENT, np.uint8)
        start = scratch.ctypes.data
        self._work(control.ctypes.data, report.ctypes.data, start + -start % ALIGNMENT)
