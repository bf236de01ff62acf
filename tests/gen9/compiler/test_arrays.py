"""Private arrays in variables, in the register file and in tables, judged by numpy."""

import random
import warnings

import numpy as np
import pytest

import gen9
import ir
import sim
from tests.gen9.compiler.expansion import kernel

WIDTHS = (8, 16, 32)
LANES = 40  # so that a thread has idle lanes


def run(binary, args, engine="interpreter"):
    """Runs a binary, and tells whether it warned."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        sim.run(binary, args, engine=engine)
    return any(each.category is sim.OutOfBoundsWarning for each in caught)


def indirect_operands(program):
    code = gen9.stages(program)["lower-indirect-moves"].instructions()
    return [o for i in code for o in (*i.results, *i.sources) if isinstance(o, ir.Indirect)]


def histogram(length, width, uniform, type=ir.u32):
    """Counts `at` in a private array, in two lanes of three, and writes the counts."""
    k = ir.KernelBuilder("histogram", workgroup_size=LANES, width=width)
    at, out, i = k.buffer("at", ir.u32), k.buffer("out", type), k.global_id(0)
    counts = k.private("counts", type, length)
    for j in range(length):
        counts[j] = 0
    with k.range(k.uniform("turns", ir.u32)) as turn, k.if_(i % 3 != 0):
        counts[at[turn * LANES + (0 if uniform else i)]] += 1
    for j in range(length):
        out[i * length + j] = counts[j]
    return k.finish()


@pytest.mark.parametrize(
    ("length", "width", "uniform", "type", "is_indirect"),
    [
        (3, 16, False, ir.u32, False),
        (5, 8, False, ir.u8, False),
        (24, 16, False, ir.u16, True),
        (24, 16, True, ir.f32, True),
        (12, 32, True, ir.u32, True),
        (12, 8, True, ir.f64, True),
    ],
)
def test_a_varying_index_needs_no_scratch_and_strays_still_warn(
    length, width, uniform, type, is_indirect
):
    program = histogram(length, width, uniform, type)
    binary = gen9.compile(program)
    gen9.validate(binary)
    assert binary.scratch_bytes == 0
    assert bool(indirect_operands(program)) == is_indirect
    for strays in (False, True):
        at = np.random.default_rng(1).integers(length, size=(9, LANES), dtype=np.uint32)
        if strays:
            at[2], at[5, ::2] = length, 2**26
        chosen = at[:, [0] * LANES] if uniform else at
        expected = (chosen[:, :, None] == np.arange(length)).sum(axis=0)
        expected[::3] = 0
        args = {"at": at, "out": np.ones((LANES, length), type.dtype), "turns": 9}
        assert run(binary, args) == strays
        assert (args["out"] == expected).all()


@pytest.mark.slow
@pytest.mark.parametrize("uniform", [False, True])
def test_the_checks_find_strays_once_and_nothing_else(uniform):
    binary = gen9.compile(histogram(24, 16, uniform))
    at = np.random.default_rng(1).integers(24, size=(9, LANES), dtype=np.uint32)
    args = {"at": at, "out": np.ones((LANES, 24), np.uint32), "turns": 9}
    assert not sim.check(binary, args).findings
    at[2] = 24
    assert {(f.kind, f.buffer) for f in sim.check(binary, args).findings} == {
        ("out-of-bounds", "counts")
    }


def test_an_array_that_would_spill_stays_in_scratch_memory():
    binary = gen9.compile(histogram(40, 32, False))
    assert (binary.scratch_bytes, binary.spills) == (40 * 4 * 32, 0)


def test_constant_indices_need_no_scratch_even_out_of_bounds():
    k = ir.KernelBuilder("fixed", workgroup_size=8)
    x, a, i = k.buffer("x", ir.u32), k.private("a", ir.u32, 100), k.global_id(0)
    past = k.var(100, ir.u32)
    a[99] = x[i]
    with k.if_(x[i] == 77):
        a[past] = 5
    x[i] = a[99] * 2 + a[3]
    binary, xs = gen9.compile(k.finish()), np.arange(8, dtype=np.uint32)
    assert binary.scratch_bytes == 0
    assert not run(binary, {"x": xs})
    assert xs.tolist() == list(range(0, 16, 2))
    xs[3] = 77
    assert run(binary, {"x": xs})


@pytest.mark.parametrize("is_filled_late", [False, True])
def test_an_array_of_constants_is_a_table_unless_a_read_may_come_first(is_filled_late):
    k = ir.KernelBuilder("squares", workgroup_size=8)
    x, a, i = k.buffer("x", ir.u32), k.private("a", ir.u32, 200), k.global_id(0)
    early = a[x[i]] if is_filled_late else 0
    for j in range(200):
        a[j] = j * j
    x[i] = a[x[i]] + early
    binary, xs = gen9.compile(k.finish()), np.uint32([0, 1, 7, 199, 200, 31, 2**30, 5])
    assert bool(binary.scratch_bytes) == is_filled_late
    assert run(binary, {"x": xs})
    assert xs.tolist() == [0, 1, 49, 199 * 199, 0, 961, 0, 25]


@pytest.mark.parametrize(
    ("numbers", "is_packed"),
    [
        ([-1, 0, 1, -8, 7, -1, 0, 1], True),
        ([15, 0, 1, 8, 7, 3, 0, 9], True),
        ([-1, 0, 1, -8, 8, -1, 0, 1], False),
        ([-1, 0, 1, -1, 1, -1, 0], False),
    ],
)
def test_a_table_of_small_numbers_is_an_immediate_unless_it_may_stray(numbers, is_packed):
    k = ir.KernelBuilder("steps", workgroup_size=8)
    x, a, i = k.buffer("x", ir.i32), k.private("a", ir.i32, len(numbers)), k.global_id(0)
    for j, number in enumerate(numbers):
        a[j] = number
    x[i] = a[x[i] & 7]
    binary, xs = gen9.compile(k.finish()), np.arange(8, dtype=np.int32)
    assert binary.disassemble().count("untyped read") == 2 - is_packed
    assert bool(run(binary, {"x": xs})) == (len(numbers) < 8)
    assert xs.tolist() == [*numbers, 0][:8]


def test_an_insertion_sort_has_one_address_although_lanes_stop_apart():
    k = ir.KernelBuilder("sort", workgroup_size=LANES)
    x, a, i = k.buffer("x", ir.u32), k.private("a", ir.u32, 24), k.global_id(0)
    count = k.uniform("count", ir.u32)
    with k.range(count) as n:
        j, new = k.var(n), x[i * count + n]
        with k.while_(lambda: j > 0):
            with k.if_(a[j - 1] <= new):
                k.break_()
            a[j] = a[j - 1]
            j.set(j - 1)
        a[j] = new
    with k.range(count) as n:
        x[i * count + n] = a[n]
    program = k.finish()
    xs = np.random.default_rng(2).integers(99, size=(LANES, 24), dtype=np.uint32)
    expected = np.sort(xs)
    assert not run(gen9.compile(program), {"x": xs, "count": 24})
    assert (xs == expected).all()
    assert not any(operand.per_row for operand in indirect_operands(program))


@pytest.mark.parametrize("size", [2, 4])
def test_a_vector_in_scratch_memory_takes_one_message(size):
    stores = "".join(
        f"""
        %v{c} = add %ten, {c}
        %to{c} = index {4 * c}, %first, 100, {4 * size}
        store @a, %to{c}, %v{c}"""
        for c in range(size)
    )
    loads = "".join(
        f"\n%from{c} = index {4 * c}, %second, 100, {4 * size}\n%w{c}:u32 = load @a, %from{c}"
        for c in range(size)
    )
    results = "".join(
        f"\n%o{c} = index {4 * c}, %i, {LANES}, {4 * size}\nstore @out, %o{c}, %w{c}"
        for c in range(size)
    )
    program = kernel(
        f"""buffer @x: u32 binding=0
        buffer @out: u32 binding=1
        private @a: u32[{100 * size}]
        entry:
        %ten = mul %i, 10
        %at = index 0, %i, {LANES}, 4
        %first:u32 = load @x, %at
        %next = index {4 * LANES}, %i, {LANES}, 4
        %second:u32 = load @x, %next{stores}{loads}{results}""",
        size=LANES,
    )
    binary, lanes = gen9.compile(program), np.arange(LANES, dtype=np.uint32)
    xs = np.stack([lanes * 3, lanes * 3 + lanes % 2])
    args = {"x": xs, "out": np.ones((LANES, size), np.uint32)}
    assert run(binary, args)
    is_kept = (lanes % 2 == 0) & (lanes * 3 < 100)
    assert (args["out"] == (lanes[:, None] * 10 + np.arange(size)) * is_kept[:, None]).all()
    assert binary.disassemble().count("stateless") == 2


def random_accesses(seed):
    """A program of loads and stores of mixed sizes and shapes, with its inputs and its results."""
    r = random.Random(seed)
    width, size = r.choice(WIDTHS), r.choice((16, 32, 64, 96, 160))
    sizes = r.choice(([4], [4], [4], [8], [2], [4, 8], [1, 2, 4]))
    strays, steps, turns = r.random() < 0.4, 2 + r.randrange(10), 3
    inputs = np.random.default_rng(seed).integers(2**32, size=(steps, LANES), dtype=np.uint32)
    lines, plan = [], []
    for n in range(steps):
        unit, mask = r.choice(sizes), r.choice((1, 3, 6, 7, 15, 31))
        stride = unit * r.choice((1, 1, 1, 2, 3, 4))
        shapes = [(stride, mask, r.choice((0, 0, 1)))] * (r.random() < 0.8)
        shapes += [(unit, 1, 0)] * (r.random() < 0.2)
        start, is_uniform = unit * r.randrange(3), r.random() < 0.5
        lines.append(f"%in{n}:u32 = load @inputs, {4 * n * LANES if is_uniform else f'%own{n}'}")
        lines.insert(-1, f"%own{n}:u32 = add %at, {4 * n * LANES}")
        offset, subscripts = str(start), []
        for d, (stride, mask, added) in enumerate(shapes):
            length = r.randrange(1, 20) if strays else mask + added + 1
            while not strays and mask and start + (mask + added + 1) * stride + unit > size:
                mask >>= 1
            lines.append(f"%s{n}_{d}:u32 = shr %in{n}, {8 * d}")
            lines.append(f"%t{n}_{d}:u32 = add %s{n}_{d}, %turn")
            lines.append(f"%m{n}_{d}:u32 = and %t{n}_{d}, {mask}")
            lines.append(f"%j{n}_{d}:u32 = add %m{n}_{d}, {added}")
            lines.append(f"%o{n}_{d} = index {offset}, %j{n}_{d}, {length}, {stride}")
            offset = f"%o{n}_{d}"
            subscripts.append((stride, mask, added, length))
        is_load, type = r.random() < 0.5, f"u{8 * unit}"
        if is_load:
            lines.append(f"%v{n}:{type} = load @a, {offset}")
            lines.append(f"%w{n}:u64 = convert %v{n}")
            lines.append(f"%sum = xor %sum, %w{n}")
        else:
            lines.append(f"%v{n}:{type} = convert %sum")
            lines.append(f"store @a, {offset}, %v{n}")
        lines.append("%sum = mul %sum, 0x123456789:u64")
        plan.append((unit, start, is_uniform, subscripts, is_load))
    body = "\n".join(lines)
    program = ir.parse(f"""gir 1
        kernel accesses workgroup_size={LANES} width={width}
        buffer @inputs: u32 binding=0
        buffer @out: u64 binding=1
        private @a: u8[{size}]
        entry:
        %i = global_id 0
        %at:u32 = mul %i, 4
        %sum:u64 = convert %i
        %sum = not %sum
        %turn:u32 = mov 0
        %low:u32 = and %i, 1
        %turns:u32 = add %low, {turns}
        jump loop
        loop:
        {body}
        %turn = add %turn, 1
        $more = cmp.lt %turn, %turns
        branch $more, loop, done
        done:
        %to:u32 = mul %i, 8
        store @out, %to, %sum
        end_thread
        """)
    expected, strayed = [], False
    for lane in range(LANES):
        memory, total = bytearray(size), 2**64 - 1 - lane
        for turn in range(turns + lane % 2):
            for row, (unit, at, is_uniform, subscripts, is_load) in zip(inputs, plan, strict=True):
                for d, (stride, mask, added, length) in enumerate(subscripts):
                    j = ((int(row[0 if is_uniform else lane]) >> 8 * d) + turn & mask) + added
                    at += j * stride if j < length else size
                if at + unit > size:
                    strayed = True
                elif is_load:
                    total ^= int.from_bytes(memory[at : at + unit], "little")
                else:
                    memory[at : at + unit] = total.to_bytes(8, "little")[:unit]
                total = total * 0x123456789 % 2**64
        expected.append(total)
    return program, inputs, expected, strayed


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(14))
def test_random_accesses_act_as_on_bytes(seed):
    program, inputs, expected, strayed = random_accesses(seed)
    binary, out = gen9.compile(program), np.zeros(LANES, np.uint64)
    gen9.validate(binary)
    engine = "interpreter" if seed % 8 else "native"
    assert run(binary, {"inputs": inputs, "out": out}, engine) == strayed
    assert out.tolist() == expected
