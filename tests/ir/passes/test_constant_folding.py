"""Constant folding, judged by numpy and by the reference definitions of the opcodes."""

import itertools
import random

import numpy as np
import pytest

import ir
from ir.folding import fold
from ir.opcodes import OPCODES
from ir.operands import Imm
from ir.passes.constant_folding import fold_constants, fold_lowered_constants
from ir.passes.dce import remove_dead_code
from ir.passes.gvn import share_subexpressions
from ir.types import ALL_TYPES, INTEGER_TYPES
from sim.reference.arithmetic import DEFINITIONS, ULP_ALLOWED, evaluate
from sim.reference.numbers import Source, bits_of, ulp_distance
from tests.ir.passes.optimising import kernel, names, run, through


def samples(type, count, rng):
    if type.is_float:
        special = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.5, np.inf, -np.inf, np.nan, 1e-7, 6e4]
        special = [type.to_bits(number) for number in special]
    else:
        special = [0, 1, 2, 7, type.all_ones, type.all_ones >> 1, 1 << type.bits - 1]
    bits = [rng.choice((rng.choice(special), rng.getrandbits(type.bits))) for _ in range(count)]
    return np.array(bits, type.unsigned.dtype).view(type.dtype)


@pytest.mark.parametrize("name", sorted(set(DEFINITIONS) - set(ULP_ALLOWED) - {"select"}))
def test_an_opcode_folds_to_its_definition(name):
    opcode, rng = OPCODES[name], random.Random(name)
    saturations = (False, True) if name in ("mov", "convert", "add", "sub") else (False,)
    for type, saturate in itertools.product(opcode.types, saturations):
        for given in ALL_TYPES if name == "convert" else [type]:
            columns = [samples(given, 120, rng) for _ in opcode.sources]
            expected = evaluate(opcode, type, [*map(Source, columns)], saturate=saturate)
            rows = zip(*(bits_of(column).tolist() for column in columns), strict=True)
            bits = [fold(name, type, [Imm(b, given) for b in row], saturate).bits for row in rows]
            actual = np.array(bits, type.unsigned.dtype).view(type.dtype)
            assert not ulp_distance(actual, expected).any(), (type, given, saturate)


@pytest.mark.parametrize(
    ("name", "type", "sources", "expected"),
    [
        # Each is just above a tie, and exactly on it once rounded to f64.
        ("convert", ir.f32, [Imm(2**60 + 2**36 + 1, ir.u64)], 2.0**60 + 2.0**37),
        ("fma", ir.f32, [Imm.of(x, ir.f32) for x in (4097, 4097, 2**-60)], 4097.0**2 + 1),
    ],
)
def test_nothing_rounds_twice(name, type, sources, expected):
    assert fold(name, type, sources).value == expected


@pytest.mark.parametrize("name", ULP_ALLOWED)
def test_an_inexact_function_is_left_to_run_time(name):
    assert fold(name, ir.f32, [Imm.of(0.3, ir.f32)] * len(OPCODES[name].sources)) is None


@pytest.mark.parametrize("type", INTEGER_TYPES)
def test_division_by_constants(type):
    rng = random.Random(type.name)
    chosen = [1, 2, 3, 6, 7, 10, 14, 64, 100, -1, -2, -7, type.highest, type.lowest or 1]
    chosen += [rng.getrandbits(rng.randrange(2, type.bits + 1)) or 1 for _ in range(12)]
    divisors = [Imm.of(divisor, type).value for divisor in chosen]
    ends = [
        end // d * d + near
        for d in divisors
        for end in (type.lowest, type.highest)
        for near in (-1, 0, 1)
    ]
    numbers = [*range(-128, 128), *ends, type.lowest, type.highest]
    numbers = np.array([n & type.all_ones for n in numbers], type.unsigned.dtype).view(type.dtype)
    numbers = np.concatenate([numbers, samples(type, 512 - len(numbers), rng)])
    lines = ["%id = global_id 0", f"%at = mul %id, {type.size}", f"%n:{type} = load @n, %at"]
    cases = list(itertools.product(("quotient", "remainder"), divisors))
    for row, (name, divisor) in enumerate(cases):
        lines += [f"%r{row} = {name} %n, {divisor}", f"%p{row} = add %at, {row * numbers.nbytes}"]
        lines += [f"store @out, %p{row}, %r{row}"]
    program = kernel("\n".join(lines), f"buffer @n: {type}\nbuffer @out: {type}")
    folded = through(program, fold_constants)
    assert not {"quotient", "remainder"} & set(names(folded))
    assert "mul_high" not in names(fold_lowered_constants(program))
    out = run(folded, {"n": numbers, "out": np.zeros((len(cases), 512), type.dtype)}, 64)["out"]
    for row, (name, divisor) in zip(out, cases, strict=True):
        sources = [Source(numbers), Source(np.full(512, divisor, type.dtype))]
        expected = evaluate(OPCODES[name], type, sources)
        np.testing.assert_array_equal(row, expected, f"{name} by {divisor}")


def simplified(code):
    program = kernel(f"%x = global_id 0\n%y = global_id 1\n%f:f32 = load @out, %y\n{code}")
    passes = (fold_constants, share_subexpressions, remove_dead_code)
    return [
        (step.opcode.name, *(s.value for s in step.sources if isinstance(s, Imm)))
        for step in through(program, *passes).instructions()
        if step.opcode.name not in ("global_id", "load", "store")
    ]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("%a = mul 4, %x\n%b = add %a, 1\n%r = shl %b, 2", [("shl", 4), ("add", 4)]),
        ("%a = add %x, 3\n%b = sub %a, 3\n%r = mul %b, 1", []),
        ("%a = add %x, 1\nstore @out, 4, %a\n%r = shl %a, 2", [("add", 1), ("shl", 2)]),
        ("%a = shr %x, 24\n%r = and %a, 255", [("shr", 24)]),
        ("%r = remainder %x, 16", [("and", 15)]),
        ("%r = div %f, 4.0", [("mul", 0.25)]),
        ("%r = div %f, 3.0", [("div", 3.0)]),
        ("%r = add %f, 0.0", [("add", 0.0)]),
        ("%r = mul %f, 0.0", [("mul", 0.0)]),
        ("%r = max 0.0, %f", [("max", 0.0)]),
        ("$a = cmp.ge %x, 0\n%r = select $a, %x, %y", []),
        ("$a = cmp.lt 5, %x\n$b = flag_not $a\n%r = select $b, %x, %y", [("cmp", 5), ("select",)]),
        ("%a:i32 = mov 5\n%b = mov -%a\n%r = add %x:i32, %b", [("add", -5)]),
    ],
)
def test_identities(code, expected):
    assert simplified(f"{code}\nstore @out, 0, %r") == expected


@pytest.mark.parametrize("seed", range(60))
def test_random_chains_with_constants_keep_their_results(seed):
    rng, count = random.Random(seed), 40
    type = rng.choice(INTEGER_TYPES)
    lines = ["%id = global_id 0", f"%at = mul %id, {type.size}", f"%v0:{type} = load @out, %at"]
    lines.append(f"%v1:{type} = {'mov' if type is ir.u32 else 'convert'} %id")
    for n in range(2, count):
        seen = rng.choice((type.signed, type.unsigned))
        name = rng.choice("add add sub mul shl shr asr and or xor min max remainder cmp".split())  # noqa: SIM905
        a, b = (f"%v{rng.choice((n - 1, n - 1, 0, rng.randrange(n)))}:{seen}" for _ in range(2))
        constant = (
            f"{rng.choice((0, 1, 2, 3, 4, 7, 31, 63, 100, -1, -4)) & type.all_ones:#x}:{seen}"
        )
        a, b = rng.choice(((a, b), (a, constant), (a, constant), (constant, b)))
        if name == "cmp":
            lines.append(f"$c{n} = cmp.{rng.choice(('eq', 'ne', 'lt', 'le', 'gt', 'ge'))} {a}, {b}")
            name, a, b = "select", f"$c{n}, {rng.choice((a, f'5:{seen}'))}", constant
        lines.append(f"%v{n}:{seen} = {name} {a}, {b}")
        if rng.random() < 0.4:
            lines += [f"%p{n} = add %at, {64 * n * type.size}", f"store @out, %p{n}, %v{n}"]
    program = kernel("\n".join(lines), f"buffer @out: {type}")
    arguments = {"out": samples(type, 64 * count, rng)}
    folded = through(
        program, fold_constants, share_subexpressions, remove_dead_code, fold_constants
    )
    np.testing.assert_array_equal(
        run(folded, arguments, 8)["out"], run(program, arguments, 8)["out"]
    )


def test_a_register_whose_only_write_is_cut_off_still_reads_as_zero():
    program = kernel("""$never = cmp.gt 1:u32, 2
        branch $never, then, after
        then:
        %x:u32 = mov 5
        jump after
        after:
        store @out, 0, %x""")
    folded = through(program, fold_constants)
    assert [block.name for block in folded.blocks] == ["entry", "after"]
    assert run(folded, {"out": np.ones(1, np.uint32)})["out"] == 0
