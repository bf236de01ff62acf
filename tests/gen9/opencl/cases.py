"""The arguments and the grid for each kernel in kernels/."""

from collections.abc import Callable

import attrs
import numpy as np
from numpy import float16 as f16
from numpy import float32 as f32
from numpy import float64 as f64
from numpy import int8 as i8
from numpy import int16 as i16
from numpy import int32 as i32
from numpy import int64 as i64
from numpy import uint8 as u8
from numpy import uint16 as u16
from numpy import uint32 as u32
from numpy import uint64 as u64

from benchmarks.peers import LocalMemory
from tests.gen9.opencl import models

SETTINGS = np.dtype(
    [("tag", i8), ("bias", i16), ("scale", i32), ("offset", i64), ("table", u32, 3), ("w", f32)],
    align=True,
)


@attrs.frozen
class ByValue:
    """A vector or a struct."""

    elements: np.ndarray

    def padded_bytes(self):
        """A vector of three takes the room of four."""
        return self.elements.tobytes() + bytes(self.elements.itemsize * (len(self.elements) == 3))


@attrs.frozen
class Case:
    """`model(width, *arguments)` does the kernel's work in numpy. Without one, PoCL does it."""

    arguments: list
    groups: int | tuple = 2
    workgroup_size: int | tuple = 32
    model: Callable | None = None


def case(name, width):
    """Fresh arguments, the same on every call."""
    return _cases(np.random.default_rng(4), width)[name]


def _cases(rng, width):
    def bits(dtype, count=64):
        return np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype).copy()

    def pairs(dtype):
        """Each pair of edge values, then numbers of every magnitude."""
        info = np.iinfo(dtype)
        edges = np.array([0, 1, 7, 1 << info.bits // 2, info.max], dtype)
        columns = bits(dtype, 512) >> rng.integers(0, info.bits, 512).astype(dtype)
        columns = columns.reshape(2, 256)
        columns[:, :100] = np.reshape(np.meshgrid([*edges, *~edges], [*edges, *~edges]), (2, 100))
        return list(columns)

    def real(dtype, count=64):
        return rng.uniform(-9, 9, count).astype(dtype)

    def vector(dtype, *elements):
        return ByValue(np.array(elements, dtype))

    def rows(model, count, *more, dtype=i32, size=64):
        arguments = [bits(dtype, 2 * size), bits(dtype, 2 * size * count), *more]
        return Case(arguments, 2, size, model)

    x = bits(u32)
    out = bits(u32, 128)  # so that a store that should not happen shows
    settings = np.array([(-3, 1000, -77, -(5 << 40), (1, 2, 1 << 31), 9.75)], SETTINGS)
    activations = real(f32, 256)
    activations[rng.permutation(256)[:80]] = np.resize([0, -0.0, np.inf, -np.inf, 1e-40], 80)
    tile = LocalMemory(256)
    return {
        # general.cl
        "xorshift_mix": Case([x, out, u32(0xDEADBEEF), i32(57)], 3, 21),
        "collatz": Case([x, out, bits(u32)], 1, 61),
        "nested_loops": Case([bits(i32), bits(i32, 128), i32(6)]),
        "stack_machine": Case([x, out], 3, 19),
        "irreducible": Case([x, out], 1, 59),
        "search_with_exits": Case([x, out]),
        "subroutines": Case([x, bits(u32), out], 1, 61),
        "tree_reduction": Case([bits(i32, 192), bits(i32, 3)], 3, 64),
        "local_pointers": Case(
            [bits(u32, 86), out, LocalMemory(43), LocalMemory(43 * 16), LocalMemory(86)], 2, 43
        ),
        "global_fence": Case([bits(u32, 100), out], 2, 50),
        "tiled_transpose": Case(
            [real(f32, 13 * 21), real(f32, 13 * 21), i32(13), i32(21)], (3, 2), (8, 8)
        ),
        "grid_queries": Case([bits(u32, 8 * 12 * 45)], (2, 3, 2), (5, 3, 3)),
        "box_blur": Case([bits(u8, 19 * 11), bits(u8, 19 * 11), i32(19), i32(11)], (3, 3), (7, 5)),
        "narrow_types": Case([bits(i8), bits(u16), bits(i8, 128), bits(i16), bits(i32)]),
        "narrow_vectors": Case([bits(u8, 256), bits(i16, 194), bits(u8, 256), bits(i16, 194)]),
        "wide_vectors": Case([bits(u32, 512), x, bits(u32, 512)]),
        "struct_by_value": Case([x, bits(u64), ByValue(settings.view(u8))]),
        "vectors_by_value": Case(
            [
                bits(u32, 256),
                i8(-7),
                vector(u32, 1, 1 << 31, 77, 0xFFFFFFFF),
                u16(65000),
                vector(f32, 2.5, 100),
                u64(0xFEDCBA9876543210),
                vector(u8, 1, 128, 255, 9),
                vector(i32, -5, 1000, 33),
                vector(i16, 1, -2, 3, -32768, 5, 32767, -7, 8),
            ]
        ),
        "records": Case([bits(u8, 64 * 16)], 3, 20),
        "small_private_array": Case([x, out], 2, 29),
        "large_private_array": Case([bits(u32, 120), out], 3, 40),
        "constant_tables": Case([x, bits(i16, 8), out, bits(i8)]),
        "chosen_pointer": Case([bits(u32), bits(u32), x, bits(u32, 1)]),
        "divide32": Case([*pairs(i32), bits(i32, 2048)], 8),
        "arithmetic64": Case([*pairs(i64), bits(i64, 2048)], 8),
        "divide_u64": Case([*pairs(u64), bits(u64, 512)], 8),
        "divide_i64": Case([*pairs(i64), bits(i64, 256)], 8),
        "carry_chain": Case([bits(u32, 256), bits(u32, 256), bits(u32, 256)]),
        # atomics.cl
        "global_atomics32": Case([bits(i32), bits(i32, 11)], 3, 21),
        "global_atomics64": Case([bits(i64), bits(i64, 11)], 3, 21),
        "local_atomics32": Case([bits(i32, 90), bits(i32, 22)], 2, 45),
        "local_atomics64": Case([bits(i64, 90), bits(i64, 4)], 2, 45),
        "atomic_old_values": Case([bits(i32), bits(i64), real(f32), bits(i64, 448)]),
        "byte_histogram": Case([bits(u8, 1001), bits(u32, 16), i32(1001)], 3, 40),
        "float_sum_by_exchange": Case([x, np.zeros(4, u32)]),
        # floats.cl
        "mandelbrot": Case([bits(i32, 24 * 15), f32(0.125)], (2, 5), (12, 3)),
        "tiled_matmul": Case(
            [real(f32, 256), real(f32, 256), real(f32, 256), i32(16), tile, tile], (2, 2), (8, 8)
        ),
        "activations": Case([activations, real(f32, 256), f32(0.3)]),
        "double_newton": Case([real(f64) ** 5, real(f64), f64(1e-9)], 1, 61),
        "double_stencil": Case([real(f32, 74), real(f64, 148), vector(f64, 0.1, -1 / 3)], 2, 37),
        "half_storage": Case([real(f32, 256) ** 7, real(f16, 256), real(f32, 256)]),
        # stateless.cl
        "a64_each_size": Case([bits(u8), bits(i16), x, bits(u64)], 3, 21),
        "a64_vectors": Case([bits(u32, 256), bits(u8, 192), bits(u32, 192), bits(u64, 128)]),
        "a64_linked_list": Case([bits(u32, 128), out, x]),
        # PoCL has none of Intel's extensions, nor its sub-group sizes.
        "register_pressure": Case(
            [bits(u32, 64 * 4 * (272 // width)), x % 4], 2, 32, models.register_pressure
        ),
        "block_dwords": Case([bits(u32, 256), bits(u32, 256)], model=models.block_dwords),
        "block_words": Case([bits(u16, 128), bits(u16, 128), bits(u16)], model=models.block_words),
        "block_chosen_pointer": Case([bits(u32, 128), out], model=models.block_chosen_pointer),
        "sub_group_queries": rows(models.sub_group_queries, 8, size=45),
        "sub_group_reductions": rows(models.sub_group_reductions, 4, size=45),
        "sub_group_scans": rows(models.sub_group_scans, 3, size=45),
        "sub_group_shuffles": rows(models.sub_group_shuffles, 5, u32(6)),
        "sub_group_longs": rows(models.sub_group_longs, 2, dtype=i64),
        "work_group_functions": rows(models.work_group_functions, 3, size=45),
    }
