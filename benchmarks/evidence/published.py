"""Figures that others measured on Gen9 chips, none of which the model is calibrated on."""

from __future__ import annotations

from typing import NamedTuple


class Chip(NamedTuple):
    name: str
    device: str
    eus: int
    megahertz: int


# krrishnarraj/clpeak, commits 44026cf and bcc21dc, results/Intel_Graphics_Compute_Runtime/.
# In GFLOPS, GIOPS or GB/s, by vector length. None stands for a scalar figure of the calibration.
CLPEAK_LENGTHS = (1, 2, 4, 8, 16)
CLPEAK: dict[Chip, dict[str, tuple[float | None, ...]]] = {
    Chip("HD 530", "skl-gt2", 23, 950): {
        "float": (None, 323.62, 325.96, 323.80, 318.87),
        "half": (None, 640.47, 644.94, 640.55, 632.08),
        "double": (None, 81.26, 81.89, 81.28, 79.82),
        "int": (None, 108.91, 108.98, 108.57, 107.52),
        "mad24": (108.93, 108.83, 109.15, 108.70, 107.40),
        "read": (None, 14.20, 14.51, 14.82, 15.17),
    },
    Chip("UHD 620", "kbl-gt2", 24, 1150): {
        "float": (None, 436.33, 435.70, 434.78, 428.94),
        "half": (None, 737.71, 733.78, 726.11, 716.82),
        "double": (None, 109.38, 109.01, 108.46, 107.54),
        "int": (None, 145.74, 145.74, 145.92, 139.77),
        "read": (None, 28.12, 29.73, 29.09, 26.09),
    },
    Chip("i7-10875H", "cml-gt2", 24, 1200): {
        "float": (None, 443.94, 447.42, 445.48, 438.47),
        "half": (None, 879.14, 887.42, 879.50, 866.43),
        "double": (None, 112.22, 113.04, 112.07, 109.52),
        "int": (None, 150.83, 151.24, 150.66, 145.80),
        "mad24": (151.43, 150.85, 151.23, 150.76, 145.71),
        "read": (None, 33.40, 35.17, 33.20, 30.18),
    },
}

# ProjectPhysX/OpenCL-Benchmark, commit b14a37b, README.md. In GFLOPS, GIOPS or GB/s.
UHD_630 = Chip("UHD 630", "cfl-gt2", 24, 1200)
OPENCL_BENCHMARK = {
    "f64": 112,
    "f32": 454,
    "f16x2": 781,
    "i64": 16,
    "i32": 153,
    "i16x2": 863,
    "i8x4": 151,
    "coalesced_read": 20.14,
    "coalesced_write": 22.94,
    "strided_read": 34.83,
    "strided_write": 12.64,
}


class Product(NamedTuple):
    """A square matrix product without tiles, at SIMD32 in workgroups of 256 by 1."""

    chip: Chip
    size: int
    milliseconds: float
    messages: int | None = None


# intel/pti-gpu, commit fcd0ca8: tools/oneprof/README.md, then samples/cl_gemm_inst/README.md.
# docs/internals/timing-model.md says what is inferred about the chips.
PRODUCTS = (
    Product(Chip("24 EUs", "kbl-gt2", 24, 1147), 512, 4.875),
    Product(Chip("24 EUs", "kbl-gt2", 24, 1140), 1024, 42.35, messages=134_283_264),
    Product(Chip("48 EUs", "cfl-gt3", 48, 1200), 1024, 68.60),
)
