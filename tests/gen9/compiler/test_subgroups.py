"""Lowered subgroup operations, judged by their numpy definitions."""

import attrs
import numpy as np
import pytest

import gen9
import ir
import sim
from gen9.compiler.flag_logic import lower_flag_logic
from gen9.compiler.subgroups import lower_subgroups
from ir import opcodes
from ir.analysis.lanes import LaneVariables
from ir.analysis.thread_liveness import ThreadLiveness
from ir.opcodes import Trait
from ir.operands import SCALAR
from ir.passes.simplify import simplify_instructions
from ir.types import ALL_TYPES
from sim.reference import subgroups
from sim.reference.numbers import ulp_distance
from sim.testing.generator.choices import Choices, Feature
from sim.testing.generator.programs import random_launch
from tests.gen9.compiler.emulation.harness import eu_lacks
from tests.gen9.compiler.expansion import assert_keeps_results, checked, kernel, opcodes_of, run

WIDTHS, THREADS = (8, 16, 32), 6


def lowered(program):
    result = checked(lower_subgroups, program)
    assert not any(i.opcode.has(Trait.CROSS_LANE) for i in result.instructions())
    assert lower_subgroups(result) is result
    return result


def under_mask(type, width, lines):
    """Each line computes a %y<n> of that type from %x and %index, where @on is not zero."""
    body = "\n".join(
        f"{line}\n%at{n} = add %own, {n * THREADS * width * type.size}\nstore @out, %at{n}, %y{n}"
        for n, line in enumerate(lines)
    )
    return kernel(
        f"""buffer @xs: {type}
        buffer @out: {type}
        buffer @on: u32
        buffer @indices: u32
        entry:
        %own = mul %i, {type.size}
        %dword = shl %i, 2
        %x:{type} = load @xs, %own
        %index:u32 = load @indices, %dword
        %on:u32 = load @on, %dword
        $on = cmp.ne %on, 0
        branch $on, body, done
        body:
        {body}
        jump done
        done:""",
        width,
    )


def inputs(type, width):
    random, shape = np.random.default_rng(width), (THREADS, width)
    on = random.random(shape) < np.array([[1], [1], [1], [0.7], [0.5], [0.15]])
    if type.is_float:
        xs = (random.normal(size=shape) * 10.0 ** random.integers(-2, 3, shape)).astype(type.dtype)
        xs[1] = -0.0
        xs[2:4] = random.choice([0.0, -0.0, np.nan, np.inf, -1], (2, width))
        xs[2, :2] = np.nan
    else:
        xs = np.frombuffer(random.bytes(THREADS * width * type.size), type.dtype).reshape(shape) | 1
        xs[1] -= 1
    return on, xs, random.integers(0, 1 << 32, shape, np.uint32)


def check(program, on, xs, indices, expected):
    after = lowered(program)
    assert not [i for i in after.instructions() if eu_lacks(i)]
    assert {i.location for i in after.instructions()} == {
        i.location for i in program.instructions()
    }
    # What the pass adds is dead outside its block, and what was there is still a lane's own.
    liveness, variables = ThreadLiveness(after), LaneVariables(after)
    assert all(key < len(program.registers) for key in liveness.live_in(1))
    assert all(variables.key(ir.VReg(n, ir.u32)) is not None
               for n, register in enumerate(program.registers) if register.lanes > 1)  # fmt: skip
    out = np.zeros((len(expected), *xs.shape), xs.dtype)
    arguments = {"xs": xs, "out": out, "on": on.astype(np.uint32), "indices": indices}
    got = run(checked(lower_flag_logic, after), arguments, THREADS)["out"]
    for n, wanted in enumerate(expected):
        assert not ulp_distance(got[n][on], np.broadcast_to(wanted, on.shape)[on]).any(), n
        if xs.dtype.kind == "f":
            numbers = on & ~np.isnan(got[n])
            np.testing.assert_array_equal(np.signbit(got[n][numbers]), np.signbit(wanted[numbers]))
    return after


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("type", ALL_TYPES, ids=str)
def test_reductions_and_scans(type, width):
    on, xs, indices = inputs(type, width)
    cases = [
        *((op, (cluster,)) for op in opcodes.REDUCTIONS.values() for cluster in (0, 1, 4, 16, 64)),
        *((op, ()) for op in (*opcodes.SCANS.values(), *opcodes.EXCLUSIVE_SCANS.values())),
    ]
    cases = [(opcode, more) for opcode, more in cases if type in opcode.types]
    lines = [
        f"%y{n} = {opcode.name} {', '.join(['%x', *map(str, more)])}"
        for n, (opcode, more) in enumerate(cases)
    ]
    with np.errstate(all="ignore"):
        expected = [subgroups.evaluate(op, on, xs, *map(np.array, more)) for op, more in cases]
    check(under_mask(type, width, lines), on, xs, indices, expected)


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("type", ALL_TYPES, ids=str)
def test_shuffles(type, width):
    on, xs, indices = inputs(type, width)
    lines = [
        "%y0 = shuffle %x, %index",
        "%y1 = shuffle %x, 37",
        "register %one: u32 lanes=1\n(W) %one = mov (1) 70\n%y2 = shuffle %x, %one<0>",
        f"%y3 = shuffle 3:{type}, %index",
    ]
    cases = [
        (xs, indices),
        (xs, indices * 0 + 37),
        (xs, indices * 0 + 70),
        (np.full_like(xs, 3), indices),
    ]
    expected = [subgroups.evaluate(opcodes.SHUFFLE, on, *case) for case in cases]
    after = check(under_mask(type, width, lines), on, xs, indices, expected)
    for device in ("skl", "bxt"):
        gen9.validate(physical_part(after, gen9.device(device)), gen9.HARDWARE)


def physical_part(program, device):
    """The instructions that name fixed registers, with each virtual one put at r10."""

    def placed(operand):
        if not isinstance(operand, ir.VReg):
            return operand
        return ir.Grf(10, operand.type, offset=operand.offset, region=operand.region)

    code = [
        attrs.evolve(i, results=map(placed, i.results), sources=map(placed, i.sources))
        for i in program.instructions()
        if any(isinstance(o, ir.Grf | ir.Arf | ir.Indirect) for o in (*i.results, *i.sources))
    ]
    assert {o.number for i in code for o in i.results if isinstance(o, ir.Grf)} <= {
        10,
        *range(123, 127),
    }
    return attrs.evolve(
        program,
        device=device,
        blocks=[ir.Block("entry", (), code, ir.EndThread())],
        registers=(),
        properties=ir.Property.REGISTERS,
    )


@pytest.mark.parametrize("width", WIDTHS)
def test_votes_and_ballots(width):
    on, xs, indices = inputs(ir.u32, width)
    lines = [
        "%odd = and %x, 1\n$p = cmp.ne %odd, 0\n%y0 = ballot $p",
        "$q = cmp.lt %x, %index\n$r = flag_not $q\n%y1 = ballot $r",
        "%y2 = ballot true",
        "$any = vote_any $p\n%y3:u32 = select $any, 1, 0",
        "$all = vote_all $p\n%y4:u32 = select $all, 1, 0",
        "$most = vote_all $q\n%y5:u32 = select $most, 1, 0",
    ]
    odd, less = xs % 2 == 1, xs < indices
    cases = [
        *((opcodes.BALLOT, truths) for truths in (odd, ~less, on | True)),
        (opcodes.VOTE_ANY, odd),
        *((opcodes.VOTE_ALL, truths) for truths in (odd, less)),
    ]
    expected = [subgroups.evaluate(op, on, truths).astype(np.uint32) for op, truths in cases]
    check(under_mask(ir.u32, width, lines), on, xs, indices, expected)


@pytest.mark.parametrize(
    "line",
    [
        "%y = reduce_add %i, 0",
        "%y = shuffle %i, 3",
        "%n = mov %given<0>\n%y = shuffle %i, %n",
        "$p = cmp.lt %i, 3\n%y = ballot $p",
        "$y = vote_any true",
    ],
)
def test_a_uniform_result_is_read_from_a_scalar(line):
    declarations = "register %given: u32 lanes=8 alignment=32 kind=payload\npayload header=%given"
    last = lower_subgroups(kernel(f"{declarations}\nentry:\n{line}")).blocks[0].instructions[-1]
    assert (last.sources[0].region, last.no_mask) == (SCALAR, False)


def test_the_enabled_lanes_are_a_constant_only_where_none_can_wait():
    branch = "$p = cmp.lt %i, 3\nbranch $p, a, b\na:\n%y = ballot true\njump b\nb:"
    blocks = lower_subgroups(kernel(f"entry:\n{branch}\n%z = ballot true")).blocks
    assert [isinstance(b.instructions[-1].sources[0], ir.Imm) for b in blocks[1:]] == [False, True]


def test_a_ballot_of_a_comparison_compares_once():
    program = kernel("entry:\n$p = cmp.lt %i, 3\n%y = ballot $p")
    assert opcodes_of(lower_flag_logic(lowered(program))).count("cmp") == 1


@pytest.mark.parametrize("seed", range(20))
def test_random_programs_keep_their_results(seed):
    launch = random_launch(Choices.seeded(seed), features=Feature.SUBGROUPS | Feature.UNSTRUCTURED)
    program = lowered(simplify_instructions(ir.inline_calls(launch.program)))
    assert_keeps_results(launch, checked(lower_flag_logic, program))


def test_a_compiled_shuffle_clears_its_stage_only_where_lanes_may_be_idle():
    k = ir.KernelBuilder("twice", workgroup_size=16, width=16)
    x, i = k.buffer("x", ir.u32), k.local_id(0)
    first = k.shuffle(x[i], i + 19)
    with k.if_(i % 4 != 0):
        x[i] = k.shuffle(first, i ^ 1)
    binary, xs, lanes = (
        gen9.compile(k.finish()),
        np.arange(100, 116, dtype=np.uint32),
        np.arange(16),
    )
    offered = np.where(lanes % 4, np.roll(xs, -3), 0)
    expected = np.where(lanes % 4, offered[lanes ^ 1], xs)
    sim.run(binary, {"x": xs}, groups=1)
    assert xs.tolist() == expected.tolist()
    lines = binary.disassemble().splitlines()
    assert sum("(W)" in line and " a0.0" in line for line in lines) == 1
