"""Varied kernels on which the compiler is tuned, by field. `unseen` has those that are held out."""

from benchmarks.kernels import imaging, irregular, learning, numerics, text
from benchmarks.kernels.kernel import Kernel, kernels_in

KERNELS: list[Kernel] = kernels_in([numerics, learning, imaging, irregular, text])
