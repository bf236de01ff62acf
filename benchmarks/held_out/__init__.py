"""Textbook shaders that the engines are not tuned on. Report their speed; never profile them."""

from benchmarks.held_out import bitonic_sort, fft, rays, scan, sha256, spmv, tiled_matmul, transpose
from benchmarks.workloads import Shader

HELD_OUT: list[Shader] = [
    module.SHADER
    for module in (scan, bitonic_sort, sha256, tiled_matmul, transpose, spmv, fft, rays)
]
