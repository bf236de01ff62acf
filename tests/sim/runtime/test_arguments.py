import numpy as np
import pytest

import ir
import sim
from tests.sim.kernels import each_engine, saxpy

SAXPY = saxpy()


def arguments(n=100):
    return {"x": np.arange(n, dtype=np.float32), "y": np.ones(n, np.float32), "a": 2.0}


def read_only(array):
    array.flags.writeable = False
    return array


@each_engine
@pytest.mark.parametrize("keys", [("x", "y"), (0, 1), ((0, 0), (0, 1)), (np.int64(0), "y")])
def test_keys(engine, keys):
    x, y, a = arguments().values()
    sim.run(SAXPY, {keys[0]: read_only(x), keys[1]: y, "a": a}, groups=2, engine=engine)
    np.testing.assert_array_equal(y, 2 * x + 1)


@each_engine
@pytest.mark.parametrize(
    "view", [lambda a: a[:, ::2], lambda a: a.T, lambda a: a[::-1], lambda a: a[2:7, 3:9]]
)
def test_any_layout_acts_as_its_c_ordered_copy(engine, view):
    whole = np.arange(120, dtype=np.float32).reshape(10, 12)
    expected, y = whole.copy(), view(whole)
    x = np.arange(y.size, dtype=np.float32)
    view(expected)[...] += 2 * x.reshape(y.shape)
    sim.run(SAXPY, {"x": x, "y": y, "a": 2}, groups=2, engine=engine)
    np.testing.assert_array_equal(whole, expected)


@each_engine
@pytest.mark.parametrize("step", [1, 2])
def test_an_array_bound_twice_is_one_array(engine, step):
    k = ir.KernelBuilder("twice", workgroup_size=8)
    a, b = k.buffer("a", ir.u32), k.buffer("b", ir.u32)
    i = k.global_id(0)
    a[i] = i
    b[i] = b[i] + 10
    whole = np.full(8 * step, 99, np.uint32)
    sim.run(k.finish(), {"a": whole[::step], "b": whole[::step]}, engine=engine)
    np.testing.assert_array_equal(whole[::step], np.arange(8) + 10)
    with pytest.raises(sim.ArgumentError, match="different views"):
        sim.run(k.finish(), {"a": whole, "b": whole[::-1]}, engine=engine)


@each_engine
def test_raw_bytes_at_any_alignment(engine):
    k = ir.KernelBuilder("count", workgroup_size=8)
    k.buffer("total", ir.u64).atomic_add(0, 3)
    raw = np.zeros(9, np.uint8)[1:]
    sim.run(k.finish(), {"total": raw}, groups=5, engine=engine)
    assert int.from_bytes(raw.tobytes(), "little") == 120


@each_engine
def test_push_constants(engine):
    x, y, _ = arguments().values()
    sim.run(SAXPY, {"x": x, "y": y}, 2, engine=engine, push_constants=np.float32(3).tobytes())
    np.testing.assert_array_equal(y, 3 * x + 1)


@each_engine
def test_zero_groups_and_empty_buffers(engine):
    args = arguments()
    sim.run(SAXPY, args, groups=(4, 0), engine=engine)
    assert (args["y"] == 1).all()
    sim.run(SAXPY, arguments(0), groups=3, engine=engine)
    with pytest.warns(sim.OutOfBoundsWarning, match="'x' .0 bytes"):
        sim.run(SAXPY, {**args, "x": np.zeros(0, np.float32)}, groups=2, engine=engine)
    assert (args["y"] == 1).all()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"x": np.zeros(100)}, {}, "'x' holds f32, but its array is float64"),
        ({"x": np.zeros(100, ">f4")}, {}, "'x' holds f32"),
        ({"x": [1.0]}, {}, "'x' is a list"),
        ({"x": np.broadcast_to(np.float32(0), 2**30)}, {}, "'x' has 4294967296 bytes"),
        ({"y": read_only(np.ones(4, np.float32))}, {}, "writes buffer 'y'"),
        ({"x": None}, {}, "'x' .* is missing"),
        ({"a": None}, {}, "'a' .* is missing"),
        ({"a": None}, {"push_constants": b"ab"}, "has 2 bytes"),
        ({}, {"push_constants": 3}, "give bytes"),
        ({"xx": 1}, {}, "did you mean 'x'"),
        ({0: np.zeros(1, np.float32)}, {}, "'x' is given twice"),
        ({"a": 1e39}, {}, "too large for f32"),
        ({"a": 10**400}, {}, "too large for f32"),
        ({"a": "2"}, {}, "give a number"),
        ({"a": np.ones(2)}, {}, "takes one number"),
        ({}, {"groups": -1}, "negative"),
        ({}, {"groups": 1.5}, "give an int"),
        ({}, {"groups": (1, 1, 1, 1)}, "up to three"),
        ({}, {"groups": 2**26 + 1}, "32-bit ids"),
        ({}, {"threads": 0}, "threads"),
        ({}, {"max_steps": 0}, "max_steps"),
        ({}, {"engine": "fast"}, "'native'"),
        ({}, {"workgroup_size": 8}, "fixes its workgroup size"),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(change, options, message):
    args = {key: value for key, value in (arguments() | change).items() if value is not None}
    with pytest.raises(sim.ArgumentError, match=message):
        sim.run(SAXPY, args, **{"groups": 2, **options})
    assert (args["y"] == 1).all()


@pytest.mark.parametrize(
    ("type", "value"),
    [(ir.u32, -1), (ir.u8, 256), (ir.i32, 2**31), (ir.i32, 1.5), (ir.u64, float("nan"))],
)
def test_an_integer_that_does_not_fit(type, value):
    k = ir.KernelBuilder("k", workgroup_size=1)
    k.uniform("n", type)
    with pytest.raises(sim.ArgumentError, match=f"'n' .* does not fit {type}"):
        sim.run(k.finish(), {"n": value})


def test_a_builder_is_not_a_kernel():
    with pytest.raises(sim.ArgumentError, match="finish"):
        sim.run(ir.KernelBuilder("k", workgroup_size=1))


def test_an_invalid_program_is_refused():
    with pytest.raises(ir.ValidationError):
        sim.run(ir.Builder(workgroup_size=8).finish())
