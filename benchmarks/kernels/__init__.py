"""Varied kernels on which the compiler is tuned, by field. `unseen` has those that are held out."""

from benchmarks.kernels import learning
from benchmarks.kernels.kernel import Kernel, kernels_in

KERNELS: list[Kernel] = kernels_in([learning])
