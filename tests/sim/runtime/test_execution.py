import numpy as np
import pytest

import ir
import sim
from sim.runtime import running
from sim.runtime.prepared import prepare
from sim.runtime.running import engine_cache
from tests.sim.kernels import each_engine, each_width, saxpy


@each_engine
@each_width
@pytest.mark.parametrize("size", [(5, 3, 2), (8, 8, 1), (16, 2, 2), (1, 33, 1), (64, 1, 2)])
def test_ids_in_a_3d_grid(engine, width, size):
    groups = (3, 2, 2)
    nx, ny, nz = np.multiply(size, groups).tolist()
    k = ir.KernelBuilder("ids", workgroup_size=size, width=width)
    out = k.buffer("out", ir.u32)
    at = ((k.global_id(2) * ny + k.global_id(1)) * nx + k.global_id(0)) * 6
    for d in range(3):
        out[at + d] = k.local_id(d)
        out[at + 3 + d] = k.workgroup_id(d)
    result = np.zeros((nz, ny, nx, 2, 3), np.uint32)
    sim.run(k.finish(), {"out": result}, groups, engine=engine)
    ids = np.stack(np.indices((nz, ny, nx))[::-1], axis=-1)
    np.testing.assert_array_equal(result, np.stack([ids % size, ids // size], axis=-2))


@each_engine
@pytest.mark.parametrize("threads", [1, 2, 7])
def test_atomics_whose_order_shows_run_in_order(engine, threads):
    k = ir.KernelBuilder("tickets", workgroup_size=32)
    counter, tickets = k.buffer("counter", ir.u32), k.buffer("tickets", ir.u32)
    tickets[k.global_id(0)] = counter.atomic_add(0, 1)
    args = {"counter": np.zeros(1, np.uint32), "tickets": np.zeros(320_000, np.uint32)}
    sim.run(k.finish(), args, 10_000, engine=engine, threads=threads)
    np.testing.assert_array_equal(args["tickets"], np.arange(320_000))


@each_engine
def test_contended_atomics_lose_no_update(engine):
    k = ir.KernelBuilder("count", workgroup_size=32)
    k.buffer("counts", ir.u32).atomic_add(k.global_id(0) % 3, 1)
    counts = np.zeros(3, np.uint32)
    sim.run(k.finish(), {"counts": counts}, 30_000, engine=engine, threads=4)
    assert counts.tolist() == [320_000] * 3


@each_width
def test_profile_counts_a_known_divergence(width):
    program = ir.parse(
        f"""gir 1
        kernel k workgroup_size=32 width={width}
        entry:
          %i = local_id 0
          $low = cmp.lt %i, 4
          branch $low, rare, done
        rare:
          %j = add %i, 1
          jump done
        done:
          end_thread"""
    )
    counted = sim.profile(program, groups=3)
    issued = 32 // width * 4 + 2
    assert counted.instructions == 3 * issued
    assert counted.lane_utilization == (32 * 4 + 4 * 2) / (issued * width)


def counting_kernel():
    k = ir.KernelBuilder("count", workgroup_size=8)
    out = k.buffer("out", ir.u32)
    with k.range(k.uniform("n", ir.u32)):
        out[k.local_id(0)] += 1
    return k.finish()


@pytest.mark.parametrize(("n", "compiles"), [(3, False), (20_000_000, True)])
def test_auto_compiles_only_a_long_run_and_counts_no_step_twice(n, compiles):
    sim.run(counting_kernel(), {"out": np.zeros(8, np.uint32), "n": 1}, engine="interpreter")
    program, out = counting_kernel(), np.zeros(8, np.uint32)
    sim.run(program, {"out": out, "n": n})
    assert out.tolist() == [n] * 8
    assert bool(engine_cache(prepare(program)).compiled) == compiles


def test_auto_does_not_build_the_interpreter_for_a_small_kernel(monkeypatch):
    for probe in ("is_loaded", "is_ready"):
        monkeypatch.setattr(running.interpreter, probe, lambda: False)
    program, y = saxpy(), np.ones(4, np.float32)
    sim.run(program, {"x": y, "y": y, "a": 2})
    assert y.tolist() == [3] * 4
    assert engine_cache(prepare(program)).interpreted is None


@each_engine
def test_deep_nesting(engine):
    depth = 2000 if engine == "interpreter" else 300
    b = ir.Builder(workgroup_size=8)
    out, i, level = b.add_buffer("out", ir.u32), b.add_register(ir.u32), b.add_register(ir.u32)
    heads = [b.add_block("head") for _ in range(depth + 1)]
    merges = [b.add_block("merge") for _ in range(depth + 1)]
    b.emit(heads[0], "local_id", i, ir.Imm.of(0))
    b.emit(heads[0], "mul", i, i, ir.Imm.of(60))
    for n, head in enumerate(heads[:-1]):
        deeper = b.add_flag()
        b.emit(head, "mov", level, ir.Imm.of(n))
        b.emit(head, "cmp", ir.Null(), level, i, modifier=ir.ConditionalModifier("lt", deeper))
        b.set_terminator(head, ir.Branch(deeper, heads[n + 1], merges[depth - n - 1]))
    for block, after in zip([heads[-1], *merges], merges, strict=False):
        b.set_terminator(block, ir.Jump(after))
    b.emit(merges[-1], "store", (), out, i, level)
    b.set_terminator(merges[-1], ir.EndThread())
    result = np.zeros((8, 15), np.uint32)
    sim.run(b.finish(), {"out": result}, engine=engine)
    np.testing.assert_array_equal(result[:, 0], np.minimum(np.arange(8) * 60, depth - 1))


def test_kernels_that_differ_in_one_operand_share_no_compiled_code():
    for operand, expected in [(f"{n}", np.arange(8) + n) for n in range(4)] + [
        ("%i", np.arange(8) * 2)
    ]:
        program = ir.parse(
            f"""gir 1
            kernel k workgroup_size=8
            buffer @out: u32
            entry:
              %i = local_id 0
              %at = shl %i, 2
              %sum = add %i, {operand}
              store @out, %at, %sum
              end_thread"""
        )
        out = np.zeros(8, np.uint32)
        sim.run(program, {"out": out}, engine="native")
        np.testing.assert_array_equal(out, expected)


@each_engine
@pytest.mark.parametrize("size", [5, 20_000])  # tallied for each worker, and too large for that
@pytest.mark.parametrize(
    ("name", "ufunc"),
    [
        ("sub", np.subtract),
        ("min", np.minimum),
        ("max", np.maximum),
        ("and", np.bitwise_and),
        ("or", np.bitwise_or),
        ("xor", np.bitwise_xor),
    ],
)
def test_accumulating_keeps_what_the_buffer_held(engine, size, name, ufunc):
    k = ir.KernelBuilder("accumulate", workgroup_size=32)
    bins, values, i = k.buffer("bins", ir.i32), k.buffer("values", ir.i32), k.global_id(0)
    getattr(bins, f"atomic_{name}")(i % size, values[i])
    rng = np.random.default_rng(0)
    bins, values = (rng.integers(-(2**31), 2**31, n, np.int32) for n in (size, 320_000))
    values = {"and": values | 0x0FF00FF0, "or": values & 0x0FF00FF0}.get(name, values)
    expected = bins.copy()
    ufunc.at(expected, np.arange(320_000) % size, values)
    sim.run(k.finish(), {"bins": bins, "values": values}, 10_000, engine=engine, threads=3)
    np.testing.assert_array_equal(bins, expected)
