"""Kernels that are held out: nobody who tunes gen9sim reads them, or the code that they become."""

from benchmarks.kernels.kernel import Kernel, kernels_in
from benchmarks.kernels.unseen import codes, discrete, science, vision

UNSEEN: list[Kernel] = kernels_in([science, vision, discrete, codes])
