"""Kernels that are held out: nobody who tunes gen9sim reads them, or the code that they become."""

from benchmarks.kernels.kernel import Kernel, kernels_in

UNSEEN: list[Kernel] = kernels_in([])
