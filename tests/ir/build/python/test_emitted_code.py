"""A kernel in plain Python costs no more than its `KernelBuilder` twin, to run or to build."""

import sys

import pytest

import gen9
import ir
from tests.ir.build.python.running import define


def search(k, a, b, n):
    i, low, high = k.global_id(0), 0, n
    if i >= len(a):
        return
    while low < high:
        middle = (low + high) // 2
        if b[middle] < b[i]:
            low = middle + 1
        else:
            high = middle
    b[i] = low


def search_twin(k, a, b, n):
    i, low, high = k.global_id(0), k.var(0), k.var(n)
    with k.if_(i >= a.length):
        k.return_()
    with k.while_(lambda: low < high):
        middle = (low + high) // 2
        with k.if_(b[middle] < b[i]):
            low.set(middle + 1)
        with k.else_():
            high.set(middle)
    b[i] = low


def escape(k, a, b, n):
    i, x, y, count = k.global_id(0), 0.0, 0.0, 0
    c = a[i]
    for j in range(200):
        if x * x + y * y > 4 or j > n:
            break
        if j % 8 == 7:
            continue
        x, y = x * x - y * y + c, 2 * x * y + c
        count += 1
    b[i] = count


def escape_twin(k, a, b, n):
    i, x, y, count = k.global_id(0), k.var(0.0), k.var(0.0), k.var(0)
    c = a[i]
    with k.range(200) as j:
        with k.if_((x * x + y * y > 4) | (j > n)):
            k.break_()
        with k.if_(j % 8 == 7):
            k.continue_()
        new = x * x - y * y + c
        y.set(2 * x * y + c)
        x.set(new)
        count += 1
    b[i] = count


def tiles(k, a, b, n):
    i, tile, acc = k.local_id(0), k.shared("tile", ir.f32, 64), [0.0] * 2
    for start in range(0, 1024, 16):
        tile[i] = a[start + i]
        k.barrier()
        for j in range(16):
            for m in range(2):
                acc[m] += tile[j + m] * tile[i]
        k.barrier()
    if 0 < i < n and a[i] > 0:
        a[i] = acc[0] if i % 2 else acc[1]


def tiles_twin(k, a, b, n):
    i, tile, acc = k.local_id(0), k.shared("tile", ir.f32, 64), [k.var(0.0), k.var(0.0)]
    with k.range(0, 1024, 16) as start:
        tile[i] = a[start + i]
        k.barrier()
        for j in range(16):
            for m in range(2):
                acc[m] += tile[j + m] * tile[i]
        k.barrier()
    with k.if_((i > 0) & (i < n)), k.if_(a[i] > 0):
        a[i] = k.select(i % 2 != 0, acc[0], acc[1])


def helpers(k, a, b, n):
    def clip(x):
        if x < 0:
            return 0.0
        if x > 1:
            return 1.0
        return x * x

    def find(x):
        for j in range(n):
            if b[j] == x:
                return j
        return n

    i = k.global_id(0)
    a[i] = clip(a[i])
    b[i] = find(i)


def helpers_twin(k, a, b, n):
    i = k.global_id(0)
    x = a[i]
    clipped = k.var(0.0)
    with k.if_(x < 0):
        clipped.set(0)
    with k.elif_(lambda: x > 1):
        clipped.set(1)
    with k.else_():
        clipped.set(x * x)
    a[i] = clipped
    found = k.var(n)
    with k.range(n) as j, k.if_(b[j] == i):
        found.set(j)
        k.break_()
    b[i] = found


def stencil(k, a, b, n):
    i, total = k.global_id(0), 0
    for d in range(-1, 2):
        if 0 <= i + d < len(a):
            total += a[i + d]
    if i < n and b[i] > 3 and a[i] < 9:
        a[i] = total
    elif i == 0 or b[i - 1] == 0:
        b[i] = 1


def stencil_twin(k, a, b, n):
    i, total = k.global_id(0), k.var(0.0)
    for d in range(-1, 2):
        at = i.cast(ir.i32) + d
        with k.if_((at >= 0) & (at < a.length.cast(ir.i32))):
            total += a[at]
    holds = k.var(False)
    with k.if_(i < n), k.if_(b[i] > 3):
        holds.set(a[i] < 9)
    with k.if_(holds):
        a[i] = total
    with k.else_():
        other = k.var(i == 0)
        with k.if_(~other):
            other.set(b[i - 1] == 0)
        with k.if_(other):
            b[i] = 1


def instructions(program):
    return len(list(gen9.decode(gen9.compile(program).code)))


@pytest.mark.parametrize("body", [search, escape, tiles, helpers, stencil])
def test_a_kernel_is_no_longer_than_its_twin(body):
    @ir.kernel(workgroup_size=64, width=16)
    def plain(k, a: ir.f32[:], b: ir.u32[:], n: ir.u32):
        body(k, a, b, n)

    k = ir.KernelBuilder(workgroup_size=64, width=16)
    twin = globals()[f"{body.__name__}_twin"]
    twin(k, k.buffer("a", ir.f32), k.buffer("b", ir.u32), k.uniform("n", ir.u32))
    assert instructions(plain()) <= instructions(k.finish())


def build(lines):
    head = "@ir.kernel\ndef body(k, a: ir.f32[:], n: ir.u32):\n x = 0\n"
    return define(head + "".join(f" {line}\n" for line in lines) + " a[0] = x\n")


def loops_of(*lines):
    merges = [block.merge for block in build(lines)().blocks]
    return [merge.unroll for merge in merges if isinstance(merge, ir.LoopMerge)]


def test_short_constant_loops_are_resolved_and_long_ones_stay():
    assert loops_of("for j in range(32): x += a[j]") == []
    assert loops_of("for j in range(33): x += a[j]") == [None]
    assert loops_of("for j in range(1_000_000_000): x += a[j]") == [None]
    assert loops_of("for j in k.range(8, unroll=4): x += a[j]") == [4]
    assert loops_of("j = 0", "while j < 1000: x += a[j]; j += 1") == [None]
    nest = "for p in range(16):", " for q in range(16):", "  for r in range(2): x += a[p + q + r]"
    assert loops_of(*nest) == [None]


GROWING = {
    "variables": lambda size: [
        *(f"v{j} = 0" for j in range(size)),
        "for j in range(n):",
        *(f" if a[j] > {j}: v{j} += a[j]" for j in range(size)),
        *(f"x += v{j}" for j in range(size)),
    ],
    "arms": lambda size: [
        *(f"v{j} = 0.0" for j in range(size)),
        "if n == 0: pass",
        *(f"elif n == {j}: v{j} = x = a[{j}]" for j in range(size)),
    ],
    "branches": lambda size: [f"{' ' * j}if n > {j}:\n {' ' * j} x += a[{j}]" for j in range(size)],
    "loops": lambda size: [f"for j in range(n): x += a[j + {j}]" for j in range(size)],
    "returns": lambda size: [
        "def f():",
        *(f" t{j} = a[{j}]\n  if t{j} > 0: return t{j}" for j in range(size)),
        " return 0",
        "x = f()",
    ],
}


def calls_to_build(kernel):
    count = 0

    def tally(frame, event, argument):
        nonlocal count
        count += 1

    kernel()
    sys.setprofile(tally)
    try:
        kernel()
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize("shape", GROWING)
def test_building_takes_linear_work(shape):
    small, large = (calls_to_build(build(GROWING[shape](size))) for size in (10, 40))
    assert large < 4.4 * small


@pytest.mark.parametrize("items", ["range(n)", "range(100)"])
def test_a_nest_of_loops_is_not_built_again_for_each_pass_of_each(items):
    def nest(depth):
        heads = (f"{' ' * j}for j{j} in {items}:" for j in range(depth))
        return build([*heads, f"{' ' * depth}x += a[j0]"])

    assert calls_to_build(nest(6)) < 6 * calls_to_build(nest(3))
