"""Short vectors, and accesses with a mask."""

import re
from pathlib import Path

import numpy as np
import pytest

import gen9
import ir
import sim

SOURCE = Path(__file__).read_text().splitlines()
A = np.arange(1, 65, dtype=np.float32)


def assert_gives(program, args, out, *, compiled=True, clean=True):
    for kernel in [program, gen9.compile(program)] if compiled else [program]:
        bound = args | {"out": np.zeros_like(out)}
        findings = sim.check(kernel, bound).findings
        assert {finding.kind for finding in findings} == (set() if clean else {"out-of-bounds"})
        np.testing.assert_array_equal(bound["out"], out)


def test_a_masked_lane_makes_no_access():
    @ir.kernel(workgroup_size=8)
    def shift(k, a: ir.f32[:], out: ir.f32[:]):
        i = k.global_id(0)
        x = a.load(i - 1, mask=0 < i < 4, default=-1) + a.load(99, mask=False, default=10)
        out.store(i, x + a.load(i, mask=i < 3), mask=i < 6)

    assert_gives(shift(), {"a": A[:3]}, np.float32([10, 13, 15, 13, 9, 9]))


def test_a_mask_for_a_vector_or_for_each_component():
    k = ir.KernelBuilder(workgroup_size=3)
    a, out, i = k.buffer("a", ir.f32), k.buffer("out", ir.f32[:, 4]), k.global_id(0)
    inside = 4 * i + k.vector(0, 1, 2, 3) < a.length
    whole = a.load(4 * i, count=4, mask=i == 0, default=(0, 10, 20, 30))
    out.store(i, a.load(4 * i, count=4, mask=inside, default=-1) + whole, mask=i != 2)
    out.store((i, 1), k.vector(7.0, 8), mask=(i == 2, False))
    assert_gives(
        k.finish(), {"a": A[:6]}, np.float32([[2, 4, 6, 8], [5, 16, 19, 29], [0, 7, 0, 0]])
    )


def copying(memory, shape):
    """Each invocation copies the vector at `at[i]` into the array, and out of it."""
    k = ir.KernelBuilder(workgroup_size=2)
    i = k.global_id(0)
    v = k.buffer("a", ir.f32[:, 4]).load(i)  # one message
    start = k.buffer("at", ir.i32)[i]
    if memory == "shared":
        array = k.shared("t", ir.f32, shape)
    else:
        array = k.buffer("t", ir.f32[:, :] if len(shape) == 2 else ir.f32)
    index = (i, start) if len(shape) == 2 else start
    array.store(index, v)  # one message
    k.barrier()
    v = array.load(index, count=4)  # one message
    k.buffer("out", ir.f32[:, 4])[i] = v  # one message
    args = {"t": np.zeros(shape, np.float32)} if memory == "buffer" else {}
    return k.finish(), args | {"a": A[:8].reshape(2, 4)}


@pytest.mark.parametrize("memory", ["buffer", "shared"])
@pytest.mark.parametrize("shape", [(9,), (2, 9)])
def test_a_vector_is_one_message_and_each_component_is_bounded(memory, shape):
    program, args = copying(memory, shape)
    out = np.float32([[0, 2, 3, 4], [5, 6, 0, 0]])
    assert_gives(program, args | {"at": np.int32([-1, 7])}, out, clean=False)
    args |= {"at": np.int32([1, 5]), "out": np.zeros((2, 4), np.float32)}
    profile = sim.profile(gen9.compile(program), args)
    np.testing.assert_array_equal(args["out"], args["a"])
    ours = [n for n, line in enumerate(SOURCE, 1) if line.endswith("# one message")]
    counts = [c.messages for at, c in profile.by_line.items() if at.line in ours]
    assert counts == [1, 1, 1, 1]


@pytest.mark.parametrize("type", [ir.f32[:, :, 4], ir.f32[:, :, :], ir.f32[:, 2, 4]])
def test_a_pixel_is_one_message(type):
    k = ir.KernelBuilder(workgroup_size=8)
    a, i = k.buffer("a", type), k.global_id(0)
    a.store((i, 1, 0), a.load((i, 0, 0), count=4).wzyx)
    pixels = A.reshape(8, 2, 4).copy()
    assert sim.profile(gen9.compile(k.finish()), {"a": pixels}).messages == 2
    np.testing.assert_array_equal(pixels[:, 1], pixels[:, 0, ::-1])


def test_arithmetic_and_variables():
    k = ir.KernelBuilder(workgroup_size=4)
    a, out, i = k.buffer("a", ir.f32[:, 3]), k.buffer("out", ir.f32[:, 4]), k.global_id(0)
    v = k.var(a.load(i))
    with k.range(i):
        v += v.x
        v.set((v.y, v.z, v.x))
    with k.if_(i == 2):
        v.y *= 2
        v[2] = 0.5
    x, _, z = w = k.max(np.float32(2) * v - (1, 2, 3), 4) / 2
    out[i] = k.vector(k.select(w > 9, x * w.zyx, -w), k.dot(v, w) + v.sum() + z + v[i % 3])
    rows = []
    for n, v in enumerate(A[:12].reshape(4, 3)):
        for _ in range(n):
            v = np.roll(v + v[0], -1)
        v = np.array([v[0], 2 * v[1], 0.5]) if n == 2 else v
        w = np.maximum(2 * v - (1, 2, 3), 4) / 2
        rows.append([*np.where(w > 9, w[0] * w[::-1], -w), v @ w + v.sum() + w[2] + v[n % 3]])
    assert_gives(k.finish(), {"a": A[:12].reshape(4, 3)}, np.float32(rows), compiled=False)


def test_vectors_in_plain_python(capsys):
    @ir.kernel(workgroup_size=4)
    def kernel(k, a: ir.f32[:, 3], out: ir.f32[:, 3]):
        i, total = k.global_id(0), k.vector(0.0, 0, 0)
        for j in range(i):
            v = a.load(j)
            total += np.sqrt(v * v) if j % 2 else -v * float(j + 1)
        if total.x > 0:
            total = k.cross(total, (0, 0, 1)) + sum(total) + total @ total
        out[i] = abs(total) * k.length(k.normalize(k.vector(0.0, 3)))
        if i == 1:
            print(total)

    out = np.float32([[0, 0, 0], [1, 2, 3], [39, 33, 36], [18, 21, 24]])
    assert_gives(kernel(), {"a": A[:12].reshape(4, 3)}, out, compiled=False)
    assert re.search(r"\(-1.0, -2.0, -3.0\)", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda k, a: a.load(0, count=5), "2 to 4"),
        (lambda k, a: a.load(0, mask=k.global_id()), "x != 0"),
        (lambda k, a: a.load(0, mask=(True, False)), "one bool"),
        (lambda k, a: a.__setitem__(0, k.vector(1.0, 2)), r"a.store\(i, v\)"),
        (lambda k, a: k.vector(1, 2) + k.vector(1, 2, 3), "2 and 3 do not mix"),
        (lambda k, a: k.vector(a[0], k.global_id()), "do not mix"),
        (lambda k, a: k.vector(1, 2).z, "x, y"),
        (lambda k, a: k.vector(1, 2)[2], "0 to 1"),
        (lambda k, a: setattr(k.vector(1, 2), "x", 1), r"k.var\(v\)"),
        (lambda k, a: bool(k.vector(1, 2) == 1), "not one truth value"),
    ],
)
def test_mistakes(mistake, advice):
    k = ir.KernelBuilder()
    with pytest.raises(ir.BuildError, match=f"test_vectors.py.*{advice}"):
        mistake(k, k.buffer("a", ir.f32))


def test_rebinding_a_vector_in_a_loop_is_a_slip():
    k = ir.KernelBuilder()
    a, v = k.buffer("a", ir.f32), k.vector(0.0, 0)
    with pytest.raises(ir.BuildError, match=r"k\.var"):
        with k.range(a.length):
            v += 1
        a.store(0, v)
