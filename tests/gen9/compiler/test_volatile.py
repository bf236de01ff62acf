"""Volatile accesses reach the machine code one for one, and in order."""

import pickle
import re

import attrs
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import gen9
import ir
import sim
from gen9.machine.messages.descriptors import message_of
from gen9.machine.messages.message import Kind
from gen9.machine.text import listing
from tests.gen9.compiler import fuzz
from tests.gen9.compiler.odd_programs import odd_launch

HEAD = """gir 1
kernel k workgroup_size={0} width={0}
buffer @a
buffer @b
buffer @out: u32
shared @tile: u32[256]
private @own: u32[256]
entry:
%id = local_id 0
%at = shl %id, 5
%sum:u32 = mov 0
"""
END = "\n%to = shl %id, 2\nstore @out, %to, %sum\nend_thread\n"


def kernel(lines, width=8):
    return ir.parse(HEAD.format(width) + "\n".join(lines) + END, file="k.gir")


def volatile_lines(program):
    return [step.location.line for step in program.instructions() if step.volatile]


def sends(binary, lines):
    """The data messages that come from these source lines, in order: (line, instruction)."""
    found = []
    for place, instruction in zip(listing(binary.code), gen9.decode(binary.code), strict=True):
        message, location = message_of(instruction), binary.debug.location(place.offset)
        if message and message.kind is not Kind.scratch and location and location.line in lines:
            found.append((location.line, instruction))
    return found


def arguments():
    a, b = np.arange(512, dtype=np.uint32).reshape(2, 256) * 2654435761
    return {"a": a.view(np.uint8), "b": b.view(np.uint8), "out": np.zeros(32, np.uint32)}


ACCESS = st.tuples(
    st.sampled_from(["load", "load", "load", "store", "store", "atomic_load", "atomic_add"]),
    st.sampled_from(["a", "a", "b", "tile", "own"]),
    st.sampled_from(["u32", "u32", "u32", "u16", "u64"]),
    st.integers(0, 3),
    st.booleans(),  # volatile
    st.sampled_from(["used", "unused", "null", "uniform", "slow"]),
)


def spelled(n, opcode, memory, type, slot, volatile, form):
    if opcode.startswith("atomic"):
        type, memory = "u32", memory.replace("own", "tile")
    offset = slot * (8 if type == "u64" else 4)
    if form == "uniform" and opcode == "load":
        memory = "b" if memory == "own" else memory
        yield f"%p{n}:u32 = mov {offset}"
    elif form == "slow":  # an address that comes late tempts the scheduler
        yield from (
            f"%q{n} = quotient %sum, %at",
            f"%z{n} = shr %q{n}, 31",
            f"%y{n} = shl %z{n}, 3",
        )
        yield f"%p{n} = add %at, %y{n}"
    else:
        yield f"%p{n} = add %at, {offset}"
    access = f"{opcode}{'.volatile' * volatile} @{memory}, %p{n}"
    if opcode == "store":
        yield from (f"%d{n}:{type} = convert %sum", f"{access}, %d{n}")
        return
    result = f"null:{type}" if form == "null" else f"%v{n}:{type}"
    yield f"{result} = {access}" + ", 3" * (opcode == "atomic_add")
    if form not in ("unused", "null"):
        yield from (f"%w{n}:u32 = convert %v{n}", f"%sum = add %sum, %w{n}")


@settings(max_examples=60, phases=[Phase.generate], derandomize=True, deadline=None)
@given(st.lists(ACCESS, min_size=2, max_size=10), st.sampled_from([8, 16, 32]))
def test_any_sequence_keeps_its_volatile_accesses(accesses, width):
    program = kernel([line for n, a in enumerate(accesses) for line in spelled(n, *a)], width)
    lines, binary = volatile_lines(program), gen9.compile(program)
    found = sends(binary, lines)
    # A message has at most 16 lanes, and every lane makes its own access.
    assert [line for line, _ in found] == [n for n in lines for _ in range(max(width // 16, 1))]
    assert all(send.exec_size == min(width, 16) and not send.no_mask for _, send in found)
    expected, results = arguments(), arguments()
    sim.run(program, expected, engine="interpreter")
    sim.run(binary, results, engine="interpreter")
    np.testing.assert_equal(results, expected)


@pytest.mark.parametrize("launch", [*map(fuzz.launch_of, range(8)), odd_launch(2), odd_launch(3)])
def test_random_programs_with_every_access_volatile(launch):
    fuzz.check(attrs.evolve(launch, program=all_volatile(launch.program)))


def all_volatile(program):
    fixed = {ir.Symbol(u.name) for u in program.uniforms}
    fixed |= {ir.Surface(u.surface) for u in program.uniforms if u.surface is not None}

    def marked(block):
        code = [
            attrs.evolve(i, volatile=i.opcode.is_access and i.sources[0] not in fixed)
            for i in block.instructions
        ]
        return attrs.evolve(block, instructions=code)

    functions = [attrs.evolve(f, blocks=map(marked, f.blocks)) for f in program.functions]
    return attrs.evolve(program, blocks=map(marked, program.blocks), functions=functions)


@pytest.mark.parametrize("access", ["%x{n}:u32 = load{v} @a, %p{n}", "store{v} @a, %p{n}, %id"])
@pytest.mark.parametrize(
    ("marks", "messages"), [("....", 1), ("vvvv", 4), ("v...", 2), ("...v", 2), ("..v.", 3)]
)
def test_only_plain_neighbours_share_a_message(access, marks, messages):
    lines = [f"%p{n} = add %at, {4 * n}" for n in range(4)]
    lines += [access.format(n=n, v=".volatile" * (mark == "v")) for n, mark in enumerate(marks)]
    lines += [f"%sum = add %sum, %x{n}" for n in range(4) if "load" in access]
    assert gen9.compile(kernel(lines)).disassemble().count("surface 0") == messages


def test_plain_reads_still_merge_and_go():
    lines = ["%x:u32 = load @a, %at", "%y:u32 = load @a, %at", "%z:u32 = load @b, %at"]
    assert gen9.compile(kernel([*lines, "%sum = add %x, %y"])).disassemble().count(" read") == 1


def test_a_loop_s_read_is_neither_hoisted_nor_copied():
    loop = "jump head|head:|%x:u32 = load.volatile @a, 0|$f = cmp.eq %x, 0|branch $f, body, done"
    program = kernel([*loop.split("|"), "body:", "%sum = add %sum, 1", "jump head", "done:"])
    binary = gen9.compile(program)
    assert len(sends(binary, volatile_lines(program))) == 1
    assert re.search(
        r"(\w+):\n[^L]* read[^\n]*\n.*(while|jmpi)[^\n]* \1\b", binary.disassemble(), re.S
    )


@pytest.mark.parametrize(
    ("access", "messages"),
    [
        ("%x:u32, %y:u32 = surface_read.volatile surface(0), %at", 2),
        ("null:f32 = atomic_load.volatile @a, %at", 1),
        ("null:u64 = atomic_load.volatile @a, %at", 2),  # one is for stray lanes
        ("null:u64 = load.volatile @a, 2", 2),
        ("$f = cmp.eq %id, 1\n($f) null:u32 = load.volatile @a, %at", 1),
    ],
)
def test_other_unused_reads_stay(access, messages):
    program = kernel([access])
    assert len(sends(gen9.compile(program), volatile_lines(program))) == messages


@pytest.mark.parametrize("result", ["%x:u32", "null:u32"])
@pytest.mark.parametrize("engine", ["interpreter", "native"])
def test_an_unused_read_out_of_bounds_warns(result, engine):
    program = kernel([f"{result} = load.volatile @a, 4096"])
    for runnable in (program, gen9.compile(program)):
        with pytest.warns(sim.OutOfBoundsWarning):
            sim.run(runnable, arguments(), engine=engine)


def test_the_thread_waits_for_an_unused_response():
    text = gen9.compile(kernel(["%x:u32 = load.volatile @a, %at"])).disassemble()
    assert re.search(r"send \S+ +(r\d+)[^\n]* read.*mov \S+ +null\S* +\1\b", text, re.S)


def test_text_pickles_and_widths_keep_it():
    program = kernel(["%x:u32 = load.volatile @a, %at", "store.volatile @b, %at, %x"])
    assert program != kernel(["%x:u32 = load @a, %at", "store @b, %at, %x"])
    for kept in (ir.parse(str(program)), pickle.loads(pickle.dumps(program))):
        assert kept == program
    for stage in (ir.with_width(program, 16), *gen9.stages(program).values()):
        assert len(volatile_lines(ir.parse(str(stage)))) == 2
