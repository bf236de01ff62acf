"""Kernels to debug. A comment in angle brackets names its line."""

from pathlib import Path

import ir


def line(mark):
    lines = Path(__file__).read_text().splitlines()
    return next(n for n, text in enumerate(lines, 1) if text.endswith(f"# <{mark}>"))


def triangle(width=8, size=16):
    """out[i] is the sum of the numbers below i % 4, doubled where i is odd."""
    k = ir.KernelBuilder("triangle", workgroup_size=size, width=width)
    out = k.buffer("out", ir.u32)

    @k.function(ir.u32, returns=ir.u32)
    def double(value):
        return value + value  # <double>

    i = k.global_id(0)  # <id>
    total = k.var(0, ir.u32)  # <var>
    with k.range(i % 4) as below:  # <loop>
        total += below  # <add>
    # <blank>
    with k.if_(i % 2 == 1):  # <if>
        total.set(double(total))  # <call>
    out[i] = total  # <store>
    return k.finish()


def triangle_of(i):
    return sum(range(i % 4)) * (1 + i % 2)


def reverse():
    k = ir.KernelBuilder("reverse", workgroup_size=16, width=8)
    out, tile = k.buffer("out", ir.f32), k.shared("tile", ir.f32, 16)
    own = k.private("own", ir.u32, 3)
    tile[k.local_id(0)] = k.global_id(0).cast(ir.f32) + 0.5  # <fill>
    own[k.local_id(0) % 3] = 7
    k.barrier()  # <barrier>
    out[k.global_id(0)] = tile[15 - k.local_id(0)]  # <read>
    return k.finish()


def endless():
    k = ir.KernelBuilder("endless", workgroup_size=8, width=8)
    out = k.buffer("out", ir.u32)
    with k.loop():
        out[k.local_id(0)] += 1
    return k.finish()


def talkative():
    k = ir.KernelBuilder("talkative", workgroup_size=8, width=8)
    out = k.buffer("out", ir.u32)
    seen = k.var(k.global_id(0))
    with k.if_(seen == 2):
        k.print("hello from {}", seen)
    k.assert_(seen != 11, "{} is unlucky", seen)  # <assert>
    seen += 100
    out[k.global_id(0)] = seen
    return k.finish()


def lopsided():
    k = ir.KernelBuilder("lopsided", workgroup_size=16, width=8)
    mine = k.var(k.local_id(0))
    with k.if_(mine < 6):
        k.barrier()  # <lopsided>
    mine += 1
    k.buffer("out", ir.u32)[0] = mine
    return k.finish()


SHADER = """#version 450
layout(local_size_x = 8) in;
layout(binding = 0) buffer B { float x[]; };
void main() {
  vec3 v = vec3(gl_GlobalInvocationID.x, 1, 2);
  for (int i = 0; i < 2; i++)
    v.y += v.x;
  for (int i = 5; i < 7; i++)
    v.z += i;
  x[gl_GlobalInvocationID.x] = v.y + v.z;
}
"""
