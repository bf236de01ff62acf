"""Kernels for which the first release emitted arithmetic that Intel's and Mesa's compilers avoid.

That release compiled each to the .g9bin of its name. Never write those again.
"""

import gen9
import ir


def f64_mad(width=8, device="skl"):
    k = ir.KernelBuilder("f64_mad", workgroup_size=32, width=width, device=gen9.device(device))
    x, y, i = k.buffer("x", ir.f64), k.buffer("y", ir.f64), k.global_id(0)
    y[i] = k.fma(k.uniform("a", ir.f64), x[i], y[i])
    return k.finish()


def mixed_float(width=16, device="skl"):
    k = ir.KernelBuilder("mixed_float", workgroup_size=32, width=width, device=gen9.device(device))
    x, y, i = k.buffer("x", ir.f16), k.buffer("y", ir.f32), k.global_id(0)
    y[i] = (x[i] * k.uniform("a", ir.f32).cast(ir.f16)).cast(ir.f32)
    return k.finish()


def tested_mad(width=8, device="skl"):
    k = ir.KernelBuilder("tested_mad", workgroup_size=32, width=width, device=gen9.device(device))
    y, a = k.buffer("y", ir.f32), k.uniform("a", ir.f32)
    with k.if_(k.fma(a, a, k.uniform("b", ir.f32)) > 0):
        y[k.global_id(0)] = a
    return k.finish()


def widening(width=8, device="glk"):
    k = ir.KernelBuilder("widening", workgroup_size=32, width=width, device=gen9.device(device))
    x, y, i = k.buffer("x", ir.f32), k.buffer("y", ir.f64), k.global_id(0)
    y[i] = x[i].cast(ir.f64)
    return k.finish()


def clamped_difference(width=8, device="skl", type=ir.i32):
    b = ir.Builder("clamped_difference", workgroup_size=32, width=width, device=gen9.device(device))
    x, y, block = b.add_buffer("x", type), b.add_buffer("y", type), b.add_block()
    offset, left, right = b.add_register(ir.u32), b.add_register(type), b.add_register(type)
    b.emit(block, "global_id", offset, ir.Imm.of(0))
    b.emit(block, "mul", offset, offset, ir.Imm.of(type.size))
    b.emit(block, "load", left, y, offset)
    b.emit(block, "load", right, x, offset)
    b.emit(block, "sub", left, left, right, saturate=True)
    b.emit(block, "store", (), y, offset, left)
    b.set_terminator(block, ir.EndThread())
    return b.finish()
