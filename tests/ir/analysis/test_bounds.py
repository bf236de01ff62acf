"""Bounds hold for what a run computes, and are tight where compilers need them."""

import itertools
import operator
import random

import numpy as np
import pytest

import ir
from ir.analysis import ranges
from ir.analysis.bounds import Bounds, Indices, split_constant
from ir.analysis.values import Values
from ir.folding import fold
from ir.passes.ssa import build_ssa
from tests.ir.passes.optimising import kernel, run


def stored(program):
    return [step.sources[2] for step in program.instructions() if step.opcode.name == "store"]


@pytest.mark.parametrize(
    ("code", "bound"),
    [
        ("%x = shl %id, 2", (92, 2)),
        ("%a = mul %id, 12\n%x = add %a, 8", (284, 2)),
        ("%x = and %any, 0x38", (56, 3)),
        ("%x = remainder %any, 10", (9, 0)),
        ("%x = shl %any, 4", (0xFFFFFFF0, 4)),
        ("%x = sub %id, 1", (0xFFFFFFFF, 0)),
        ("%a:i32 = max %any:i32, 0\n%x = min %a, 15", (15, 0)),
    ],
)
def test_straight_code(code, bound):
    program = kernel(f"%id = local_id 0\n%any = global_id 0\n{code}\nstore @out, 0, %x", size=24)
    assert Bounds(program).of(stored(program)[0]) == bound


@pytest.mark.parametrize("type", [ir.u32, ir.i32])
def test_a_counter_is_bounded_by_its_loops_test(type):
    k = ir.KernelBuilder("k", workgroup_size=8)
    out = k.buffer("out", type)
    with k.range(k.var(0, type), 40, 2) as i:
        out[0] = i * 4
    program = build_ssa(ir.inline_calls(k.finish()))
    assert Bounds(program).of(stored(program)[0]) == (152, 3)


def test_a_counter_with_no_limit_keeps_its_alignment():
    program = kernel("""jump loop(0:u32)
        loop(%i:u32):
        store @out, 0, %i
        %next = add %i, 8
        $more = cmp.ne %next, 64
        branch $more, loop(%next), done
        done:""")
    assert Bounds(program).of(stored(program)[0]) == (0xFFFFFFF8, 3)


@pytest.mark.parametrize(
    ("code", "ends"),
    [
        ("%x:i32 = sub %id:i32, 3", (-3, 20)),
        ("%a = sub %id, 1\n%b = mul %a, 18\n%x = add %b, 19", (1, 415)),
        ("%x = sub 23, %id", (0, 23)),
        ("%x:i32 = remainder %any:i32, 5", (-4, 4)),
        ("$in = cmp.ge %id, 4\nbranch $in, yes, no\nyes:\n%x = sub %id, 4", (0, 19)),
        ("$in = cmp.lt %any, %id\nbranch $in, yes, no\nyes:\n%x = mov %any", (0, 22)),
        ("$in = cmp.gt %any, %id\nbranch $in, no, yes\nyes:\n%x = sub %id, %any", (0, 23)),
        (
            "$a = cmp.ge %any:i32, 0\nbranch $a, more, both($a)\n"
            "more:\n$b = cmp.lt %any:i32, 9\njump both($b)\n"
            "both($c):\nbranch $c, yes, no\nyes:\n%x = mov %any",
            (0, 8),
        ),
    ],
)
def test_lower_bounds_and_branches(code, ends):
    lines = f"%id = local_id 0\n%any = global_id 0\n{code}\nstore @out, 0, %x\njump no\nno:"
    program = kernel(lines, size=24)
    assert Bounds(program).ends(stored(program)[0]) == ends


OPERATIONS = "add sub mul mul_high min max and or xor shl shr asr quotient remainder"


@pytest.mark.parametrize("type", [ir.u8, ir.i8])
def test_each_rule_holds_for_every_pair_of_bytes_in_its_ranges(type):
    rng = random.Random(type.is_signed)

    def sample():
        zeros = rng.choice((0, 0, 1, 3))
        low, length = rng.choice((0, 0, 1, -2, 120, rng.randrange(256))), rng.choice((0, 2, 9, 200))
        numbers = range(low << zeros, (low + length << zeros) + 1, 1 << zeros)
        some = {numbers[0], numbers[-1], *rng.choices(numbers, k=3)}
        return ranges.wrapped(numbers[0], numbers[-1], zeros, type), [n & 255 for n in some]

    def holds(found, bits):
        return (bits - found.low) % 256 <= found.high - found.low and not bits % (1 << found.zeros)

    for _ in range(60):
        (a, xs), (b, ys) = sample(), sample()
        assert all(holds(ranges.union(type, a, b), bits) for bits in xs + ys)
        for x, y in itertools.product(xs, ys):
            pair = ir.Imm(x, type), ir.Imm(y, type)
            for name in OPERATIONS.split():
                found = ranges.wrapped(*ranges.RULES[name](type, a, b), type)
                assert holds(found, fold(name, type, pair).bits), (name, a, b, pair)
            for condition in ("lt", "le", "gt", "ge", "eq", "ne"):
                if getattr(operator, condition)(pair[0].value, pair[1].value):
                    assert holds(ranges.where(a, condition, b, type), x), (condition, a, b, pair)


@pytest.mark.parametrize("seed", range(40))
def test_random_loops_stay_within_their_bounds(seed):
    rng, count = random.Random(seed), 12
    lines = ["%v0:u32 = local_id 0", "%at = shl %v0, 2", "jump loop(%at, 0:u32)"]
    lines += ["loop(%v1:u32, %row:u32):"]
    for n in range(2, count):
        type = rng.choice(("u32", "i32"))
        constant = rng.choice((0, 1, 3, 4, 24, 31, 1000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFF0))
        last = rng.choice((f"%v{rng.randrange(n)}", hex(constant), hex(constant)))
        name = rng.choice(OPERATIONS.split())
        lines.append(f"%v{n}:{type} = {name} %v{rng.randrange(n)}:{type}, {last}:{type}")
    lines.append("%base = add %row, %at")
    for n in range(count):
        lines += [f"%p{n} = add %base, {32 * n}", f"store @out, %p{n}, %v{n}:u32"]
    lines += [f"%next = add %row, {32 * count}", f"$more = cmp.lt %next, {32 * count * 20}"]
    lines += [f"branch $more, loop(%v{rng.randrange(count)}:u32, %next), done", "done:"]
    program = kernel("\n".join(lines))
    out = run(program, {"out": np.zeros((20, count, 8), np.uint32)})["out"]
    for n, operand in enumerate(stored(program)):
        greatest, zeros = Bounds(program).of(operand)
        assert out[:, n].max() <= greatest
        assert not (out[:, n] & (1 << zeros) - 1).any()


def test_each_result_of_a_parallel_copy_has_its_own_type():
    program = kernel("""%any = global_id 0
        %byte:u8 = convert %any
        %a:u8, %x:u32 = parallel_copy %byte, %any
        store @out, 0, %x""")
    assert Bounds(program).of(stored(program)[0]) == (0xFFFFFFFF, 0)


def test_an_index_into_a_variable_takes_no_facts_from_its_other_writer():
    program = kernel("""%id = local_id 0
        %at = index 0, %id, 2, 4
        store @out, %at, 7:u32
        $in = cmp.lt %id, 2
        branch $in, yes, no
        yes:
        %at = index 16, %id, 2, 4
        jump no
        no:""")
    first = next(step for step in program.instructions() if step.opcode.name == "index")
    assert Indices(program).greatest_index(first) == 7


def test_constants_split_from_a_base():
    program = kernel("""%id = global_id 0
        %a = add %id, 4
        %b:i32 = sub %a:i32, 12
        %c:u32 = mov 7
        %d = add 1, %c
        store @out, 0, %id
        store @out, 0, %b:u32
        store @out, 0, %d""")
    base, *others = stored(program)
    assert [split_constant(Values(program), o) for o in others] == [(base, -8), (None, 8)]
