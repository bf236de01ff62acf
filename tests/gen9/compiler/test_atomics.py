"""Expanded atomics, judged by a loop over the invocations in order."""

import numpy as np
import pytest

import ir
import sim
from gen9.compiler.atomics import expand_atomics
from ir.opcodes import Trait
from ir.passes.simplify import is_simple, simplify_instructions
from sim.testing.generator.choices import Choices, Feature
from sim.testing.generator.programs import random_launch
from tests.gen9.compiler.expansion import assert_keeps_results, checked, kernel, opcodes_of, run

SIZE, CELLS = 40, 4
UPDATES = {
    "load": lambda old, x, y: old,
    "store": lambda old, x, y: x,
    "exchange": lambda old, x, y: x,
    "compare_exchange": lambda old, x, y: y if old == x else old,
    "add": lambda old, x, y: old + x,
    "sub": lambda old, x, y: old - x,
    "min": lambda old, x, y: old if old < x or np.isnan(x) else x,
    "max": lambda old, x, y: old if old >= x or np.isnan(x) else x,
    "and": lambda old, x, y: old & x,
    "or": lambda old, x, y: old | x,
    "xor": lambda old, x, y: old ^ x,
}


def expanded(program):
    program = checked(expand_atomics, program)
    shared = {ir.Surface(254), *(ir.Symbol(array.name) for array in program.shared_arrays)}
    for atomic in (i for i in program.instructions() if i.opcode.has(Trait.ATOMIC)):
        type = atomic.sources[2].type
        assert type.bits == 32 or atomic.sources[0] not in shared
        assert type.is_integer or atomic.opcode.name not in ("atomic_add", "atomic_sub")
    return program


def contest(name, type, width, shared, device=""):
    """Every invocation but each third works on the cell at its byte of @places."""
    memory = "@tile" if shared else "@cells"
    data = {"load": "", "compare_exchange": ", %x, %y"}.get(name, ", %x")
    atomic = f"atomic_{name} {memory}, %place{data}"
    keep = "" if name == "store" else "\nstore @old, %own, %found"
    copy = f"%in:{type} = load @cells, %own\nstore @tile, %own, %in\nbarrier"
    back = f"barrier\n%out:{type} = load @tile, %own\nstore @cells, %own, %out"
    return kernel(
        f"""buffer @cells: {type}
        buffer @xs: {type}
        buffer @ys: {type}
        buffer @old: {type}
        buffer @places: u32
        shared @tile: {type}[{CELLS}]
        entry:
        %own = mul %i, {type.size}
        %dword = shl %i, 2
        %place:u32 = load @places, %dword
        %x:{type} = load @xs, %own
        %y:{type} = load @ys, %own
        {copy if shared else ""}
        %third = remainder %i, 3
        $acts = cmp.ne %third, 0
        branch $acts, act, done
        act:
        {f"%found:{type} = " if keep else ""}{atomic}{keep}
        jump done
        done:
        {back if shared else ""}""",
        width,
        SIZE,
        device,
    )


def samples(type, random, count):
    if type.is_float:  # a sum of these depends on its order
        return random.choice([1e8, -1e8, 1, 3.3, 0.0, -0.0, 1e-40], count).astype(type.dtype)
    return random.choice([0, 1, -1, -(5 << 40), 0xFFFF_FFFF], count).astype(type.dtype)


def check(name, type, width, shared, xs=None):
    random = np.random.default_rng(width)
    places = random.integers(0, CELLS, SIZE).astype(np.uint32) * type.size
    places[[4, 7, 10, 20]] = type.size // 2, CELLS * type.size, 1, 0xFFFF_FFF8
    cells, ys = samples(type, random, CELLS), samples(type, random, SIZE)
    xs = samples(type, random, SIZE) if xs is None else np.resize(xs, SIZE)
    old = np.zeros(SIZE, type.dtype)
    arguments = {"cells": cells, "xs": xs, "ys": ys, "old": old, "places": places}
    got = run(expanded(contest(name, type, width, shared)), arguments)
    with np.errstate(all="ignore"):
        for i in (i for i in range(SIZE) if i % 3):
            cell, within = divmod(places[i], type.size)
            if cell < CELLS and not within:
                old[i] = 0 if name == "store" else cells[cell]
                cells[cell] = UPDATES[name](cells[cell], xs[i], ys[i])
    assert got["cells"].tobytes() == cells.tobytes()
    assert got["old"].tobytes() == old.tobytes()


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("width", [8, 16, 32])
@pytest.mark.parametrize("name", ["add", "sub", "load"])
def test_floats_act_in_ascending_order(name, width, shared):
    check(name, ir.f32, width, shared)


@pytest.mark.parametrize("name", ["min", "max"])
def test_float_min_and_max_stay(name):
    program = contest(name, ir.f32, 16, shared=False)
    assert expand_atomics(program) is program


def test_a_nan_in_memory_ends_the_loop():
    code = "buffer @x: f32\nentry:\nnull:f32 = atomic_add @x, 0, 1.0:f32"
    assert np.isnan(run(expanded(kernel(code)), {"x": np.array([np.nan], np.float32)})["x"][0])


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(("type", "width"), [(ir.u64, 8), (ir.i64, 32)])
@pytest.mark.parametrize("name", UPDATES)
def test_qwords(name, type, width, shared):
    check(name, type, width, shared)


@pytest.mark.parametrize("offset", [4, 8, 0xFFFF_FFF8])
def test_a_qword_outside_its_buffer_is_reported_and_changes_nothing(offset):
    code = f"buffer @x: u32\nentry:\nnull:u64 = atomic_add @x, {offset}, 1:u64"
    x = np.zeros(3, np.uint32)
    with pytest.warns(sim.OutOfBoundsWarning):
        sim.run(kernel(code), {"x": x}, 1, engine="interpreter")
    with pytest.warns(sim.OutOfBoundsWarning, match="0:u32"):  # not the 64-bit atomic itself
        sim.run(expanded(kernel(code)), {"x": x}, 1, engine="interpreter")
    assert not x.any()


def test_the_lock_is_cleared_behind_a_barrier_and_freed_inside_the_loop():
    program = expanded(contest("add", ir.u64, 16, shared=True))
    assert opcodes_of(program)[:2] == ["atomic_store", "barrier"]
    holds = [{i.opcode.name for i in block.instructions} for block in program.blocks]
    take, free = (next(n for n in range(1, len(holds)) if name in holds[n])
                  for name in ("atomic_exchange", "atomic_store"))  # fmt: skip
    assert program.blocks[free + 1].terminator.taken.target == program.blocks[take].name


def test_a_store_past_shared_memory_misses_the_lock():
    code = """buffer @out: u64
        shared @lock: u64[1]
        entry:
        store surface(254), 8, 1:u32
        store surface(254), 6, 0x01010101:u32
        store surface(254), 4, 7:u32
        %old:u64 = atomic_add surface(254), 0, 1:u64
        %at = shl %i, 3
        store @out, %at, %old"""
    got = run(expanded(kernel(code)), {"out": np.zeros(16, np.uint64)})
    np.testing.assert_array_equal(got["out"], (7 << 32) + np.arange(16))


def test_broxton_refuses_a_qword_in_a_buffer_only():
    device = "device name=bxt low_power=true"
    expanded(contest("add", ir.u64, 8, shared=True, device=device))
    with pytest.raises(ir.UnsupportedError, match=r"<text>:\d+.*64-bit atomic_add.*Broxton"):
        expand_atomics(contest("add", ir.u64, 8, shared=False, device=device))


def test_full_shared_memory_has_no_room_for_the_lock():
    code = "shared @all: u64[8192]\nentry:\natomic_store @all, 0, 1:u64"
    with pytest.raises(ir.UnsupportedError, match=r"atomic_store.*4 bytes for a lock"):
        expand_atomics(kernel(code))


@pytest.mark.parametrize("seed", range(20))
def test_random_programs_keep_their_results_and_simple_form(seed):
    features = Feature.SHARED | Feature.ATOMICS | Feature.ORDERED_ATOMICS | Feature.STRAY_ADDRESSES
    launch = random_launch(Choices.seeded(seed), features=features, types=[ir.u64, ir.i64, ir.f32])
    program = ir.inline_calls(launch.program)
    assert_keeps_results(launch, expanded(program))
    simple = expanded(simplify_instructions(program))
    assert all(is_simple(instruction, simple.width) for instruction in simple.instructions())
