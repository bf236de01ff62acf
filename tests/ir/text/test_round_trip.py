"""Any program, valid or not, reads back from its text.

The programs are drawn from the type hints of the IR's classes, so a new field or operand class
that the text form does not spell fails here.
"""

import enum
import functools
import typing

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ir
from ir.declarations import VirtualRegister
from ir.opcodes import OPCODES, Opcode
from ir.operands import Operand
from ir.text import printer

AWKWARD_NAMES = [
    *["", "x", "x.1", "3", "-", "a-", "a b", '"', "\\", "\\u{41}", "a\nb", "\r", "\ufeff", "é"],
    *["\ud83d\ude00", "// x", "#", ";", "none", "null", "true", "r0", "W", "any8", "add", "jump"],
    *["gir", "kernel", "device", "function", "register", "uniform", "loop_merge", "register_count"],
]
NAMES = st.sampled_from(AWKWARD_NAMES) | st.text(max_size=4)
# Hypothesis cannot show the last of these in decimal, as Python will not.
GIANTS = st.sampled_from([65, 200, 20_000]).map(lambda bits: 1 << bits)
INTEGERS = st.one_of(
    st.integers(0, 3),
    st.sampled_from([8, 16, 32, -1]),
    st.integers(),
    GIANTS,
    GIANTS.map(int.__neg__),
)
TYPES = st.sampled_from(ir.Type)
SPECIAL = {
    int: INTEGERS,
    str: NAMES,
    bool: st.booleans(),
    type(None): st.none(),
    Opcode: st.sampled_from(list(OPCODES.values())) | st.just(OPCODES["cmp"]),
    ir.Property: st.sets(st.sampled_from(list(ir.Property))).map(
        lambda members: ir.Property(sum(member.value for member in members))
    ),
}
# Cases that fields drawn one by one would seldom hit.
LIKELY = {
    ir.Imm: TYPES.flatmap(lambda t: st.builds(ir.Imm, st.integers(0, t.all_ones), st.just(t))),
    ir.Region: INTEGERS.map(ir.Region.stride),
    ir.VReg: st.builds(ir.VReg, st.integers(0, 2), st.sampled_from([ir.u32, ir.f32])),
    VirtualRegister: st.builds(
        VirtualRegister.packed, st.sampled_from([ir.u32, ir.f32]), st.just(8), name=NAMES
    ),
}


@functools.cache
def anything(hint):
    if hint in SPECIAL:
        return SPECIAL[hint]
    arguments = typing.get_args(hint)
    if typing.get_origin(hint) is tuple:
        if arguments[-1] is ...:
            return st.lists(anything(arguments[0]), max_size=3).map(tuple)
        return st.tuples(*map(anything, arguments))
    if arguments:
        # The builder takes any operand wherever a flag belongs.
        return st.one_of(
            *map(anything, typing.get_args(Operand) if ir.VFlag in arguments else arguments)
        )
    if issubclass(hint, enum.Enum):
        return st.sampled_from(hint)
    hints = typing.get_type_hints(hint)
    fields = [field for field in attrs.fields(hint) if field.name not in ("location", "holds")]
    drawn = st.fixed_dictionaries(
        {f.name: anything(hints[f.name]) for f in fields if f.default is attrs.NOTHING},
        optional={
            f.name: anything(hints[f.name]) for f in fields if f.default is not attrs.NOTHING
        },
    ).map(lambda values: hint(**values))
    return LIKELY[hint] | drawn if hint in LIKELY else drawn


def assert_reads_back(program):
    text = str(program)
    parsed = ir.parse(text.encode())
    assert parsed == program
    assert [r.name for r in parsed.registers] == [r.name for r in program.registers]
    assert str(parsed) == text


def holding(instructions, registers=()):
    blocks = [ir.Block("entry", instructions=instructions)]
    return attrs.evolve(ir.Builder().finish(), blocks=blocks, registers=registers)


@settings(max_examples=150)
@given(anything(ir.Program))
def test_any_program(program):
    assert_reads_back(program)


@settings(max_examples=300)
@given(anything(tuple[ir.Instruction, ...]), anything(tuple[VirtualRegister, ...]))
def test_any_instructions(instructions, registers):
    program = holding(instructions, registers)
    assert_reads_back(program)
    for instruction in instructions:
        assert len(printer.format_instruction(instruction, program).splitlines()) == 1


@pytest.mark.parametrize("name", AWKWARD_NAMES, ids=ascii)
def test_a_name_in_every_place(name):
    b = ir.Builder(name)
    function = b.add_function(name)
    b.add_block(name, function=function)
    register, block = b.add_register(ir.u32, name), b.add_block(name + "2")
    b.emit(block, "load", register, b.add_buffer(name), b.add_uniform(name, ir.u8))
    b.set_terminator(block, ir.Jump(name))
    program = b.finish()
    assert_reads_back(program)
    for parameters in ((), (register,)):
        for merge in (None, ir.LoopMerge(name, name)):
            first = ir.Block(name, parameters, merge=merge)
            assert_reads_back(attrs.evolve(program, blocks=[first], buffers=(), uniforms=()))


def test_every_opcode_with_and_without_operands():
    x = ir.Grf(2, ir.u32)
    instructions = [
        ir.Instruction(opcode, results, sources, 8)
        for opcode in OPCODES.values()
        for results in ((), (x,))
        for sources in ((), (ir.Symbol("s"), ir.Imm.of(1), ir.Imm.of(1, ir.i32)))
    ]
    assert_reads_back(holding(instructions))


@pytest.mark.parametrize("type", [ir.f16, ir.f32, ir.f64])
def test_floats_keep_their_bits(type):
    info = np.finfo(type.dtype)
    edges = np.array([0, info.smallest_subnormal, info.tiny, 1, info.max, np.inf], type.dtype)
    sign = 1 << type.bits - 1
    near = [int(bits) + step for bits in edges.view(type.unsigned.dtype) for step in (-1, 0, 1)]
    random = np.random.default_rng(1).integers(0, sign, 2000, np.uint64).tolist()
    immediates = [ir.Imm(bits % sign | s, type) for bits in near + random for s in (0, sign)]
    assert_reads_back(holding([ir.Instruction("mov", (), immediates, 8)]))


def test_long_programs_need_no_recursion():
    b = ir.Builder()
    for number in range(3000):
        block = b.add_block(f"b{number}")
        b.emit(block, "undef", b.add_register(ir.f32))
        b.set_terminator(block, ir.Jump(f"b{number + 1}"))
    assert_reads_back(b.finish())


@pytest.mark.parametrize("count", [0, 999_999_999, 1_000_000_000])
def test_a_flag_with_a_high_number(count):
    program = holding([ir.Instruction("undef", [ir.VFlag(999_999_999)], (), 8)])
    assert_reads_back(attrs.evolve(program, flag_count=count))
