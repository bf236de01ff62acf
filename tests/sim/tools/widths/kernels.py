"""Small kernels whose best width has a known cause."""

import functools

import numpy as np

import ir


def scale(size=64, name="scale", repeats=1, width=None):
    k = ir.KernelBuilder(name, workgroup_size=size, width=width)
    x, y, i = k.buffer("x", ir.f32), k.buffer("y", ir.f32), k.global_id(0)
    value = x[i]
    for _ in range(repeats):
        value = value * value + 1.5
    y[i] = value
    return k.finish()


def scale_args(count=128):
    return {"x": np.arange(count, dtype=np.float32), "y": np.zeros(count, np.float32)}


def thread_width(width):
    """Writes its own width, from element 5 on."""
    k = ir.KernelBuilder("own", workgroup_size=32, width=width)
    out, i = k.buffer("out", ir.u32), k.global_id(0)
    out[i] = k.select(i >= 5, width, 0)
    return k.finish()


def _kernel(size=64):
    k = ir.KernelBuilder("cause", workgroup_size=size)
    return k, k.buffer("x", ir.f32), k.buffer("y", ir.f32), k.global_id(0)


def _churn(value, steps):
    """Four independent chains, so that the ALU is the limit."""
    chains = [value + float(n) for n in range(4)]
    for _ in range(steps):
        chains = [chain * chain for chain in chains]
    return (chains[0] + chains[1]) + (chains[2] + chains[3])


def many_live_values(count=48):
    k, x, y, i = _kernel()
    sums = [k.var(x[i] + float(n)) for n in range(count)]
    with k.range(k.uniform("n", ir.u32)):  # spilling loop
        for total, other in zip(sums, sums[1:] + sums[:1], strict=True):
            total.set(total * other)
    y[i] = sum(sums[1:], sums[0])
    return k.finish()


def one_lane_in_32_works():
    k, x, y, i = _kernel()
    value = k.var(x[i])
    with k.if_(i % 32 == 0):  # rare branch  # noqa: SIM117
        with k.range(k.uniform("n", ir.u32)):
            value.set(_churn(value, 3))
    y[i] = value
    return k.finish()


def arithmetic(size):
    k, x, y, i = _kernel(size)
    value = k.var(x[i])
    with k.range(k.uniform("n", ir.u32)):
        value.set(_churn(value, 6))
    y[i] = value
    return k.finish()


def pointer_chase():
    k, x, y, i = _kernel()
    at = k.var(i)
    with k.range(k.uniform("n", ir.u32)):
        at.set(x[at].bitcast(ir.u32))  # dependent load
    y[i] = at.bitcast(ir.f32)
    return k.finish()


def shared_stride(stride):
    k, _, y, i = _kernel()
    tile, total = k.shared("tile", ir.f32, 1024), k.var(0.0)
    with k.range(k.uniform("n", ir.u32)) as n:
        at = k.local_id(0) * stride + n
        total += tile[at] + tile[at + 1] + tile[at + 2] + tile[at + 3]  # strided read
    y[i] = total
    return k.finish()


def reversal(shared_floats):
    k, x, y, i = _kernel()
    tile, j = k.shared("tile", ir.f32, shared_floats), k.local_id(0)
    tile[j] = x[i]
    k.barrier()
    y[i] = tile[63 - j] + k.uniform("n", ir.u32).cast(ir.f32)
    return k.finish()


def neighbouring_loads():
    k, x, y, i = _kernel()
    total = k.var(0.0)
    with k.range(k.uniform("n", ir.u32), unroll=False) as turn:
        first = k.local_id(0) + turn % 2 * 64  # so that each turn must load again
        total += sum((x[first + 64 * n] for n in range(23)), x[i])
    y[i] = total
    return k.finish()


def private_tables():
    """Each array is too large for registers at any width, and its indices come from the data."""
    k, x, y, i = _kernel()
    rare, table = k.private("rare", ir.f32, 256), k.private("table", ir.f32, 512)
    at, total = x[i].bitcast(ir.u32), k.var(0.0)
    rare[at % 256] = 1.0  # rare store
    with k.range(k.uniform("n", ir.u32)) as n:
        table[(at + n) % 512] = total
        total += table[(at + 7 * n) % 512] * table[(at ^ n) % 512] + rare[n % 256]  # busy reads
    y[i] = total
    return k.finish()


def long_chain():
    """Its hottest instruction is not on its hottest line."""
    k, x, y, i = _kernel()
    value = k.var(0.0)
    with k.range(k.uniform("n", ir.u32)):
        value.set(x[(value.bitcast(ir.u32) + i) % 8] + 1.0)
        value.set(functools.reduce(lambda v, _: k.sqrt(v), range(16), value.get()))  # long chain
    y[i] = value
    return k.finish()
