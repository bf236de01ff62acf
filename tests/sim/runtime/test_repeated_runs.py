"""A run takes nothing on trust from the one before."""

import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ir
import sim
from ir.declarations import Uniform
from sim.engines.abi import address_of
from sim.runtime.binding import uniforms
from sim.runtime.prepared import prepare
from sim.runtime.running import engine_cache
from tests.sim.kernels import each_engine, saxpy

SAXPY = saxpy()


def test_an_array_changed_in_place_is_looked_at_afresh():
    x, y = np.ones(64, np.float32), np.zeros(8, np.float32)

    def run():
        sim.run(SAXPY, {"x": x, "y": y, "a": 1}, engine="native")

    run()
    y.resize(64, refcheck=False)
    run()
    assert y.tolist() == [2] * 8 + [1] * 56
    y.flags.writeable = False
    with pytest.raises(sim.ArgumentError, match="read-only"):
        run()
    y.flags.writeable = True
    y.__setstate__(np.zeros(64, np.int32).__reduce__()[2])
    with pytest.raises(sim.ArgumentError, match="its array is int32"):
        run()


@each_engine
@pytest.mark.parametrize("groups", [1, 20_000])
def test_no_array_is_kept_alive(engine, groups):
    y = np.ones(64 * groups, np.float32)
    sim.run(SAXPY, {"x": y, "y": y, "a": 1}, groups, engine=engine)
    reference = weakref.ref(y)
    del y
    assert reference() is None


def test_threads_run_one_kernel_at_once_on_their_own_arguments():
    def count_up(a):
        x, y = np.ones(64, np.float32), np.zeros(64, np.float32)
        for _ in range(500):
            sim.run(SAXPY, {"x": x, "y": y, "a": a}, engine="native")
        return set(y.tolist())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count_up, range(4))) == [{500 * a} for a in range(4)]


def test_auto_compiles_a_small_kernel_that_keeps_being_run():
    k = ir.KernelBuilder("again", workgroup_size=8)
    k.buffer("out", ir.u32)[k.local_id(0)] += 1
    program, out, runs = k.finish(), np.zeros(8, np.uint32), 1
    sim.run(program, {"out": out}, engine="interpreter")
    while not engine_cache(prepare(program)).compiled and runs < 100_000:
        sim.run(program, {"out": out})
        runs += 1
    assert engine_cache(prepare(program)).compiled
    assert out.tolist() == [runs] * 8


def test_auto_uses_code_that_an_equal_program_left():
    first, second, y = saxpy(16), saxpy(16), np.ones(4, np.float32)
    sim.run(saxpy(8), {"x": y, "y": y, "a": 1}, engine="interpreter")
    sim.run(first, {"x": y, "y": y, "a": 1}, engine="native")
    sim.run(second, {"x": y, "y": y, "a": 1})
    assert engine_cache(prepare(second)).interpreted is None
    assert y.tolist() == [8] * 4


def test_addresses_are_numpys():
    whole = np.arange(24.0).reshape(4, 6)
    for array in (whole, whole[::-1, 1:], whole.T, np.frombuffer(b"abc", np.uint8), np.zeros(())):
        assert address_of(array) == array.ctypes.data


edges = st.sampled_from(
    [0, 127, 128, 256, 65504, 65520, 2**31, 2**32, 2**63, 2**64, 2**128, 10**400]
)
numbers = st.one_of(
    st.builds(lambda edge, sign, step: sign * edge + step, edges, *[st.integers(-1, 1)] * 2),
    st.floats(),
    st.booleans(),
    st.sampled_from(ir.Type).flatmap(
        lambda t: st.binary(min_size=t.size, max_size=t.size).map(
            lambda raw: np.frombuffer(raw, t.dtype)[0]
        )
    ),
)
lists = st.lists(numbers, min_size=1, max_size=3)


@given(numbers | lists | lists.map(np.array))
def test_plain_numbers_are_packed_as_any_others_are(value):
    for type in ir.Type:
        for length, padding in [(1, ()), (2, ()), (3, (1,)), (4, (3, 9))]:
            uniform = Uniform("u", type, 0, length, padding=padding)
            if packed := uniforms._encode_plainly(uniforms._format(uniform), value):
                assert packed == uniforms.encode_uniform(uniform, value)
