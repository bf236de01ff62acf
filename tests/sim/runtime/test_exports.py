"""Objects with the buffer protocol or with DLPack are arguments, used in place."""

import array
import ctypes
import functools
import mmap

import numpy as np
import pytest

import ir
import sim
import sim.testing


class Tensor:
    """Exports an array through DLPack alone."""

    def __init__(self, array, device=1, **attributes):
        vars(self).update(array=array, device=device, **attributes)

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device, 0


class OldTensor(Tensor):
    """Has the DLPack that cannot say that its memory is writable."""

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()

    def __array__(self, dtype=None, copy=None):
        return self.array


@functools.cache
def doubling(type):
    k = ir.KernelBuilder("double", workgroup_size=3)
    x, i = k.buffer("x", type), k.global_id(0)
    x[(0, i) if x.ndim == 2 else i] *= 2
    return k.finish()


def test_buffers_are_written_in_place():
    mapped = mmap.mmap(-1, 12)
    mapped.write(np.float32([1, 2, 3]).tobytes())
    viewed = memoryview(array.array("f", [1, 2, 3]))
    for x in (array.array("f", [1, 2, 3]), (ctypes.c_float * 3)(1, 2, 3), mapped, viewed):
        sim.run(doubling(ir.f32), {"x": x})
        assert np.frombuffer(x, np.float32).tolist() == [2, 4, 6]


@pytest.mark.parametrize("export", [OldTensor, memoryview])
def test_shape_and_strides_are_kept(export):
    whole = np.float32([[1, 2], [3, 4], [5, 6]])
    sim.run(doubling(ir.f32[:, :]), {"x": export(whole.T)})
    assert whole.tolist() == [[2, 2], [6, 4], [10, 6]]


def test_tools_that_copy_their_arguments_leave_a_tensor_alone():
    x = np.float32([1, 2, 3])
    assert sim.testing.Case(doubling(ir.f32), {"x": Tensor(x)}).run()["x"].tolist() == [2, 4, 6]
    assert x.tolist() == [1, 2, 3]


def test_images_and_mappings_share_a_tensors_memory():
    texels, memory = np.zeros((2, 2, 4), np.float32), sim.Memory()
    assert np.shares_memory(sim.Image(Tensor(texels)).array, texels)
    assert np.shares_memory(sim.Image([memoryview(texels)]).array, texels)
    assert np.shares_memory(memory[memory.map(OldTensor(texels))], texels)


@pytest.mark.parametrize(
    ("x", "why"),
    [
        (Tensor(np.zeros(3, np.float32), device=2), "argument 'x' is a Tensor .* not on the CPU"),
        (Tensor(np.zeros(3, np.float32), requires_grad=True), r"tensor.detach\(\)"),
        (Tensor(np.zeros(3, "M8[s]"), dtype="time"), "a dtype that numpy has"),
        (Tensor(np.zeros(3)), "holds f32, but its array is float64"),
        (array.array("i", [0] * 3), "holds f32, but its array is int32"),
        (memoryview(bytes(12)), "read-only"),
        (OldTensor(np.ndarray(3, np.float32, bytearray(4), strides=[0])), "share memory"),
    ],
)
def test_what_cannot_be_used_in_place_is_refused(x, why):
    with pytest.raises(sim.ArgumentError, match=why):
        sim.run(doubling(ir.f32), {"x": x})
