"""One cause gives one finding, and a second cause gives another."""

import numpy as np
import pytest

import ir
import sim
from tests.sim.tools.checks.machine_code import compile_alone

RACE, BOUNDS, UNSET = "data-race", "out-of-bounds", "uninitialized"
SIZE = 64


@pytest.fixture(params=[(8, False), (32, False), (32, True)], ids=str)
def form(request):
    return request.param


def start(form):
    k = ir.KernelBuilder("k", workgroup_size=SIZE, width=form[0])
    return k, k.buffer("x", ir.u32), k.buffer("y", ir.u32), k.local_id(0)


def check(k, form, **options):
    kernel = compile_alone(k.finish()) if form[1] else k.finish()
    args = {name: np.arange(SIZE, dtype=np.uint32) for name in "xy"}
    return sim.check(kernel, args, **options)


def kinds(k, form):
    return [finding.kind for finding in check(k, form).findings]


@pytest.mark.parametrize("present", [(), (0,), (1,), (0, 1)])
def test_each_missing_barrier_is_one_finding(form, present):
    k, x, y, i = start(form)
    a, b = k.shared("a", ir.u32, SIZE), k.shared("b", ir.u32, SIZE)
    a[i] = x[i]
    b[i] = y[i]
    if 0 in present:
        k.barrier()
    total = a[SIZE - 1 - i]
    total = total + a[(i + 9) % SIZE]
    total = total * b[(i + 33) % SIZE]
    x[i] = total
    if 1 in present:
        k.barrier()
    a[i] = total + 1
    b[i] = total + 2
    assert kinds(k, form) == [RACE] * (2 - len(present))


def test_what_is_folded_is_listed(form):
    k, x, y, i = start(form)
    tile = k.shared("tile", ir.u32, SIZE)
    tile[i] = i
    x[i] = tile[SIZE - 1 - i]
    y[i] = tile[(i + 40) % SIZE]
    report = check(k, form)
    [finding] = report.findings
    assert sorted(other.kind for other in finding.folded) == [RACE, UNSET, UNSET]
    assert str(report).count("\n  also ") == 3
    # What a suppressed finding would have stood for is reported by itself.
    report = check(k, form, suppress=sim.Suppression(kind=RACE))
    assert [finding.kind for finding in report.findings] == [UNSET, UNSET]


@pytest.mark.parametrize(("shift", "expected"), [(0, []), (1, [BOUNDS])])
def test_an_overrun_in_an_unrolled_loop(form, shift, expected):
    k, x, y, i = start(form)
    with k.if_(i < 16):
        y[i] = sum(x[4 * i + n + 3 * shift] for n in range(4))
    assert kinds(k, form) == expected


def test_one_wrong_index_in_a_read_and_a_write(form):
    k, x, _, i = start(form)
    x[i + 1] += 1
    assert kinds(k, form) == [BOUNDS]


@pytest.mark.parametrize("counters", [1, 2])
def test_a_lost_update(form, counters):
    k, x, y, i = start(form)
    for counter in (x, y)[:counters]:
        old = counter[0]
        counter[0] = old + i
    assert kinds(k, form) == [RACE] * counters


def test_both_ends_and_two_buffers_are_apart():
    k, x, y, i = start(form := (8, False))
    y[i + 1] = x[i.cast(ir.i32) - 1] + x[i + 1]
    found = {(f.buffer, f.element) for f in check(k, form).findings}
    assert found == {("x", -1), ("x", SIZE), ("y", SIZE)}


@pytest.mark.parametrize("arrays", [1, 2])
def test_lanes_that_overrun_together_do_not_race(form, arrays):
    k, x, _, i = start(form)
    tiles = [k.shared(name, ir.u32, 8) for name in "ab"[:arrays]]
    tiles[0][i] = i
    with k.if_(i < 8):
        tiles[-1][i] = i
    k.barrier()
    x[i] = sum(tile[i % 8] for tile in tiles)
    assert kinds(k, form) == [BOUNDS]


@pytest.mark.parametrize("unset", ["", "a", "ab"])
def test_an_unset_variable_with_five_uses(unset):
    k, x, y, i = start(form := (8, False))
    a = k.undef(ir.u32) if "a" in unset else i
    b = k.undef(ir.u32) if "b" in unset else i
    x[i] = a
    y[i] = a + 1
    with k.if_(a > 100):
        x[i] = 0
    x[i] = y[(a & 0) + i] + a
    x[i] = a * 3
    for value in (a, b):
        y[i] = value
    assert kinds(k, form) == [UNSET] * len(unset)


def test_an_unset_element_that_two_lines_load(form):
    k, x, y, i = start(form)
    tile = k.shared("tile", ir.u32, SIZE)
    with k.if_((i > 0) & (i < SIZE - 1)):
        tile[i] = i
    k.barrier()
    with k.if_(i == 0):
        x[0] = tile[0]
        y[0] = tile[i] + 1
        y[1] = tile[SIZE - 1]  # too far off to share a message
    assert [f.details["source_element"] for f in check(k, form).findings] == [0, SIZE - 1]
