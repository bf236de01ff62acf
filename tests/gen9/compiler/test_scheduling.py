import random

import numpy as np
import pytest

import ir
import sim
from gen9.compiler.scheduling import schedule
from gen9.timing.latencies import cycles

HEAD = """gir 1
kernel k workgroup_size=16 width=16 properties=(calls, block_parameters, messages)
buffer @a: u32
buffer @b: u32
shared @tile: u32[64]"""


def kernel(lines, registers=""):
    return ir.parse("\n".join([HEAD, registers, "entry:", *lines, "end_thread"]))


def declared(names):
    return "\n".join(f"register %{name}: u32 alignment=32 kind=payload" for name in names)


def load(result, surface, address):
    request = f"surface({surface}), message(read, lanes=16), span(%{address}, 2), null"
    return f"span(%{result}, 2) = surface_message {request}"


def store(value, surface, address):
    request = f"surface({surface}), message(write, lanes=16), span(%{address}, 2)"
    return f"null = surface_message {request}, span(%{value}, 2)"


def random_kernel(rng):
    """Few registers, met in halves, words and scalars, so that most pairs may conflict."""
    values = [f"v{n}" for n in range(rng.randint(3, 10))]
    lines = ["%i = local_id 0", "%at = shl %i, 2", "%far = add %at, 64", "%to = mov %at"]
    lines += [f"%{value} = mul %i, {rng.getrandbits(32)}" for value in values]
    for n in range(rng.choice([20, 60, 200])):
        x, y, z = rng.choices(values, k=3)
        half, word, surface = rng.choice([0, 8]), rng.randrange(2), rng.choice([0, 1, 254])
        flag, address = f"f{rng.randrange(2)}.{word}", rng.choice(["at", "far"])
        choices = [
            f"%{x} = add %{y}, %{z}",
            f"%{x} = quotient %{y}, {rng.randint(1, 9)}",
            f"%{x}+{4 * half} = xor (8|M{half}) %{y}+{4 * half}, %{z}",
            f"%{x}+{2 * word}<2>:u16 = add %{y}<2>:u16, %{z}+2<2>:u16",
            f"(W) %{x}+{4 * half} = add (1) %{y}+4<0>, {n}",
            f"%{x} = sub %{y}, %{z}+{4 * half}<0>",
            f"{flag} = cmp.lt %{y}, %{z}",
            f"{flag} = cmp.lt (8|M{half}) %{y}, %{z}",
            f"%{x} = select {flag}, %{y}, %{z}",
            f"({flag}) %{x} = not %{y}",
            f"(all16({flag})) %{x} = not (8) %{y}",
            f"(W) %{x}:u16 = mov (1) {flag}<0>:u16",
            f"(W) f{word}.0:u32 = mov (1) %{y}<0>",
            f"r{100 + 2 * word}:u32 = mov %{y}",
            f"%{x} = add r101:u32, %{y}",
            f"(W) a0.0:u16 = mov (1) {3200 + 64 * word}:u16",
            f"%{x} = mov r[a0.0, 0]:u32",
            load(x, surface, address),
            store(x, surface, address),
        ]
        rare = ["barrier", f"branch {flag}, b{n}, c{n}\nb{n}:\n%{x} = not %{y}\njump c{n}\nc{n}:"]
        lines.append(rng.choice(rare if rng.random() < 0.03 else choices))
    for value in values:
        lines += ["%to = add %to, 128", store(value, 1, "to")]
    return kernel(lines, declared([*values, "at", "far", "to"]))


def outputs(program, aliased):
    a = np.arange(512, dtype=np.uint32) * 2654435761
    b = a if aliased else a[::-1].copy()
    sim.run(program, {"a": a, "b": b}, engine="interpreter")
    return a.tolist(), b.tolist()


def registers(operands):
    starts = (operand.start if isinstance(operand, ir.Span) else operand for operand in operands)
    return [start.index for start in starts if isinstance(start, ir.VReg)]


def stalls(program):
    """Cycles that an in-order thread waits for whole registers."""
    ready, now, waited = {}, 0, 0
    for instruction in program.instructions():
        start = max([now, *(ready.get(r, 0) for r in registers(instruction.sources))])
        issue, latency = cycles(instruction)
        waited, now = waited + start - now, start + issue
        ready.update(dict.fromkeys(registers(instruction.results), now + latency))
    return waited


def peak(program):
    """In general registers, of straight code whose values each take two."""
    first, last = {}, {}
    for n, instruction in enumerate(program.instructions()):
        for register in registers(instruction.results + instruction.sources):
            first.setdefault(register, n)
            last[register] = n
    return 2 * max(sum(first[r] <= n <= last[r] for r in first) for n in first.values())


def test_results_stay_and_stalls_fall():
    before = after = 0
    for seed in range(24):
        program = random_kernel(random.Random(seed))
        scheduled = schedule(program)
        assert outputs(scheduled, seed % 2) == outputs(program, seed % 2), seed
        before, after = before + stalls(program), after + stalls(scheduled)
    assert after < 0.9 * before


def summing(loads, kept=0):
    """Adds up so many loads, each just before its use, while `kept` other values stay live."""
    lines = ["%i = local_id 0", "%at = shl %i, 2", "%sum = mov 0"]
    lines += [load(f"k{n}", 1, "at") for n in range(kept)] + ["barrier"]
    for n in range(loads):
        lines += [load(f"x{n}", 0, "at"), f"%sum = add %sum, %x{n}"]
    lines += ["barrier", *(f"%sum = add %sum, %k{n}" for n in range(kept)), store("sum", 1, "at")]
    names = ["at", "sum", *(f"k{n}" for n in range(kept)), *(f"x{n}" for n in range(loads))]
    return kernel(lines, declared(names))


def test_loads_start_early():
    names = [i.opcode.name for i in schedule(summing(4)).instructions()]
    assert names[4:12] == ["surface_message"] * 4 + ["add"] * 4


@pytest.mark.parametrize("kept", [0, 20, 44, 54])
def test_loads_run_ahead_only_while_there_is_room(kept):
    program = summing(300, kept)
    scheduled = schedule(program)
    assert peak(program) < peak(scheduled) <= 120
    assert stalls(scheduled) < 0.6 * stalls(program)


@pytest.mark.parametrize("kept", [58, 64, 70])
def test_a_high_peak_is_not_raised(kept):
    program = summing(30, kept)
    assert peak(schedule(program)) == peak(program)


def test_a_high_peak_is_lowered():
    names = [f"x{n}" for n in range(70)]
    lines = ["%i = local_id 0", "%sum = mov %i", *(f"%{name} = not %i" for name in names)]
    program = kernel([*lines, *(f"%sum = add %sum, %{name}" for name in names)])
    assert peak(program) > 140
    assert peak(schedule(program)) <= 120


def test_values_are_computed_where_they_are_used():
    """All of a recurrence comes first, and then its uses, as in a hash's message schedule."""
    lines = ["%w0 = local_id 0", "%w1 = not %w0", "%sum = mov %w0"]
    lines += [f"%w{n} = add %w{n - 1}, %w{n - 2}" for n in range(2, 200)]
    program = kernel([*lines, *(f"%sum = xor %sum, %w{n}" for n in range(200))])
    assert peak(program) > 400
    assert peak(schedule(program)) <= 120


def test_comparisons_sink_to_their_uses_when_flags_are_short():
    lines = ["%i = local_id 0", "%x = mov %i", *(f"$p{n} = cmp.lt %i, {n}" for n in range(9))]
    program = kernel([*lines, *(f"%x = select $p{n}, %x, {n}" for n in range(9))])
    names = [i.opcode.name for i in schedule(program).instructions()]
    live = np.cumsum([(name == "cmp") - (name == "select") for name in names])
    assert max(live) <= 4


@pytest.mark.parametrize(
    ("between", "passes"),
    [
        (store("v", 254, "at"), True),
        (store("v", 1, "at"), False),
        ("barrier", False),
        ("fence", False),
    ],
)
def test_what_a_load_may_pass(between, passes):
    lines = ["%v = quotient %at, 3", between, load("x", 0, "at"), "%x = not %x"]
    program = kernel(lines, declared(["at", "v", "x"]))
    old, new = list(program.instructions()), list(schedule(program).instructions())
    assert (new.index(old[2]) < new.index(old[1])) == passes


def test_a_chain_is_left_as_it_is():
    program = kernel(["%x = local_id 0", "%y = not %x", "%z = not %y"])
    assert schedule(program) is program


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("r2:f32 = add r4:f32, 1.0", (4, 8)),
        ("(W) r2:u32 = add (1) r4<0>:u32, 1", (2, 8)),
        ("f0.0 = cmp.lt r4:f32, 1.0", (4, 12)),
        ("r2:f64 = add (8) r4:f64, r6:f64", (8, 12)),
        ("r2:f32 = sqrt r4:f32", (8, 16)),
        ("r2:f32 = pow (8) r4:f32, r6:f32", (8, 24)),
        ("r2:u32 = quotient (8) r4:u32, r6:u32", (26, 28)),
        (load("x", 0, "x"), (40, 400)),
    ],
)
def test_cycles_follow_the_published_estimates(line, expected):
    assert cycles(next(kernel([line], declared("x")).instructions())) == expected
