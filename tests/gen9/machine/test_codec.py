import attrs
import pytest

import gen9
import ir
from gen9.machine.bits import Field, check_disjoint
from gen9.machine.codec import decode_one
from gen9.machine.instruction import ArfKind, Instruction, Register, Send, VectorImm
from ir.operands import SCALAR
from tests.gen9.machine import iga_judge as iga


def can_compact(instruction):
    try:
        gen9.encode([attrs.evolve(instruction, compacted=True)])
    except ir.BuildError:
        return False
    return True


def r(number, type=ir.f32, offset=0, region=(1, 1, 0), **fields):
    return Register(type=type, number=number, offset=offset, region=ir.Region(*region), **fields)


def op(opcode, destination=None, *sources, exec_size=8, **fields):
    return Instruction(
        opcode=opcode, exec_size=exec_size, destination=destination, sources=sources, **fields
    )


def rebuilt(instructions):
    """As if made by hand: nothing is left of the bytes that they came from."""
    return [attrs.evolve(inst, origin=b"") for inst in instructions]


ONE = (0, 1, 0)
NULL = r(0, ir.u32, arf=ArfKind.null)
READ = Send(unit=0xC, descriptor=0x04205E01, extended=0xC)
ADD = op("add", r(2), r(4), r(6))
MAD = op("mad", r(2), r(4), r(6), r(8))
SEND = op("send", r(8, ir.u16), r(24, ir.u32), send=READ)

BY_HAND = {
    "(W&~f1.1.any16h) add (16|M16) (le)f1.1 (sat)r2.1<2>:f -r4.0<8;4,2>:f (abs)r6.7<0;1,0>:f": op(
        "add",
        r(2, offset=4, region=(2, 1, 0)),
        r(4, region=(8, 4, 2), negate=True),
        r(6, offset=28, region=ONE, absolute=True),
        exec_size=16,
        channel_offset=16,
        no_mask=True,
        predicate="any16h",
        predicate_inverted=True,
        condition="le",
        flag=ir.PhysicalFlag(1, 1),
        saturate=True,
    ),
    "mach (8|M0) acc1.0<1>:d r4.0<1;1,0>:d -2:w {AccWrEn,NoDDClr,Switch}": op(
        "mach",
        r(1, ir.i32, arf=ArfKind.acc),
        r(4, ir.i32),
        ir.Imm(0xFFFE, ir.i16),
        writes_accumulator=True,
        options=frozenset({"NoDDClr", "Switch"}),
    ),
    "mov (8|M0) r2.0<1>:df 0.1:df": op("mov", r(2, ir.f64), ir.Imm.of(0.1, ir.f64)),
    "mov (8|M0) r2.0<1>:w 0x76543210:uv": op("mov", r(2, ir.i16), VectorImm(0x76543210, "uv")),
    "mov (8|M0) r[a0.3,-512]<1>:ub r[a0.8,511]<1,0>:b": op(
        "mov",
        r(0, ir.u8, -512, address=3),
        r(0, ir.i8, 511, ONE, address=8, per_row=True),
    ),
    "math.sqt (8|M0) r2.0<1>:f r4.0<1;1,0>:f": op("math", r(2), r(4), function="sqt"),
    "add (8|M0) r2.0<1>:f r4.0<1;1,0>:f r[a0.1,-4]<1;1,0>:f": op(
        "add", r(2), r(4), r(0, offset=-4, address=1)
    ),
    "mov (8|M0) r2.0<1>:ud 0xFFFFF000:ud {Compacted}": op(
        "mov", r(2, ir.u32), ir.Imm.of(-4096), compacted=True
    ),
    "mad (8|M0) r2.0<1>:f -r4.1<0;0>:f r6.0<2;1>:f r8.0<1>:f {Compacted}": op(
        "mad", r(2), r(4, offset=4, region=ONE, negate=True), r(6), r(8), compacted=True
    ),
    "mad (1|M0) r2.5<1>:f r4.1<0;0>:f r6.3<0;0>:hf r8.0<0>:f": op(
        "mad", r(2, offset=20), r(4, ir.f32, 4, ONE), r(6, ir.f16, 6, ONE), r(8), exec_size=1
    ),
    "mad (1|M0) r2.3<1>:df r4.1<0;0>:df r6.2<0;0>:df r8.3<0>:df": op(
        "mad", r(2, ir.f64, 24), *(r(2 * n + 2, ir.f64, 8 * n, ONE) for n in (1, 2, 3)), exec_size=1
    ),
    "send (8|M0) r8:uw r24 0xC 0x04205E01": SEND,
    "send (8|M0) null:ud r112 0x12340027 a0.0 {EOT}": op(
        "send",
        NULL,
        r(112, ir.u32),
        send=Send(unit=7, descriptor=None, extended=0x12340027, end_of_thread=True),
    ),
    "sends (8|M0) null:ud r24 r30 0x1234008C 0x04025E00 {NoSrcDepSet}": op(
        "sends",
        NULL,
        r(24, ir.u32),
        r(30, ir.u32),
        send=Send(unit=0xC, descriptor=0x04025E00, extended=0x1234008C),
        options=frozenset({"NoSrcDepSet"}),
    ),
    "sends (8|M0) r[a0.2,-32]:ud r[a0.4,64] null a0.2 a0.0": op(
        "sends",
        r(0, ir.u32, -32, address=2),
        r(0, ir.u32, 64, address=4),
        NULL,
        send=Send(unit=0, descriptor=None, extended=None, extended_address=2),
    ),
    "wait n0.0<0;1,0>:ud": op("wait", None, r(0, ir.u32, 0, ONE, arf=ArfKind.n), exec_size=1),
    "(f0.0) if (8|M0) -16 16": op("if", predicate="", jip=-16, uip=16),
    "goto.b (8|M0) -32 16": op("goto", jip=-32, uip=16, branch_control=True),
    "while (8|M0) -16": op("while", jip=-16),
    "(W) jmpi -16": op("jmpi", jip=-16, no_mask=True, exec_size=1),
    "call (8|M0) r5.2 -16": op("call", r(5, ir.i32, 8), jip=-16),
    "ret (8|M0) r5.2": op("ret", None, r(5, ir.i32, 8, (2, 2, 1))),
    "nop": op("nop", exec_size=1),
}


def test_the_samples_round_trip():
    instructions = gen9.decode(iga.samples())
    assert len(instructions) == 2662
    assert gen9.encode(instructions) == iga.samples()
    assert gen9.decode(gen9.encode(rebuilt(instructions))) == instructions


def test_instructions_made_by_hand_get_the_bytes_that_iga_gives():
    theirs = dict(zip(BY_HAND, iga.assemble_each(BY_HAND), strict=True))
    assert {text: gen9.encode([inst]) for text, inst in BY_HAND.items()} == theirs
    exact = {text: inst for text, inst in BY_HAND.items() if inst.opcode != "mad"}
    assert {text: decode_one(theirs[text], 0) for text in exact} == exact


def test_dont_care_bits_are_filled_as_iga_fills_them():
    code = iga.assemble(iga.disassemble(iga.samples()))
    assert iga.split(gen9.encode(rebuilt(gen9.decode(code)))) == iga.split(code)


def test_we_compact_what_iga_compacts():
    text = iga.disassemble(iga.samples())
    full = rebuilt(gen9.decode(iga.assemble(text)))
    theirs = gen9.decode(iga.assemble(text, "-Xautocompact"))
    assert [can_compact(inst) for inst in full] == [inst.compacted for inst in theirs]
    short = [
        (gen9.encode([attrs.evolve(ours, compacted=True)]), inst.origin)
        for ours, inst in zip(full, theirs, strict=True)
        if inst.compacted
    ]
    assert len(short) > 100
    assert [pair for pair in short if pair[0] != pair[1]] == []


def test_one_source_may_use_a_table_row_that_has_a_second():
    theirs = iga.assemble("(W) mov (1|M0) r40.2<1>:ud r3.1<0;1,0>:ud {Compacted}")
    move = op("mov", r(40, ir.u32, 8), r(3, ir.u32, 4, ONE), exec_size=1, no_mask=True)
    assert gen9.encode([attrs.evolve(move, compacted=True)]) == theirs


def test_an_edit_drops_the_dont_care_bits():
    """A stale upper half would contradict a new 16-bit immediate."""
    (move,) = gen9.decode(iga.assemble("mov (8|M0) r2.0<1>:w 5:w"))
    edited = attrs.evolve(move, sources=(ir.Imm.of(7, ir.i16),))
    assert gen9.encode([edited]) == iga.assemble("mov (8|M0) r2.0<1>:w 7:w")


def test_unary_math_takes_a_null_second_source():
    root = op("math", r(2), r(4), function="sqt")
    assert gen9.encode([attrs.evolve(root, sources=(r(4), NULL))]) == gen9.encode([root])


@pytest.mark.parametrize(
    ("inst", "changes", "words"),
    [
        (ADD, {"opcode": "rol"}, "opcode cannot be 'rol'"),
        (ADD, {"exec_size": 3}, "execution size cannot be 3"),
        (ADD, {"channel_offset": 2}, "channel offset cannot be 2; it holds 0 to 28 in steps of 4"),
        (ADD, {"flag": ir.PhysicalFlag(2)}, "flag cannot be"),
        (ADD, {"options": frozenset({"Atomic", "Switch"})}, "thread control cannot be"),
        (ADD, {"jip": 16}, "no field for its jip"),
        (ADD, {"destination": None}, "dst must be a register"),
        (ADD, {"destination": r(256)}, "dst register cannot be 256"),
        (ADD, {"destination": r(2, negate=True)}, "dst has no field for its negate"),
        (ADD, {"destination": r(2, region=(8, 8, 1))}, "dst region"),
        (ADD, {"sources": (r(4),)}, "must have 2"),
        (ADD, {"sources": (r(4, offset=32), r(6))}, "src0 byte offset cannot be 32"),
        (ADD, {"sources": (r(4), r(6, region=(3, 1, 0)))}, "src1 vertical stride cannot be 3"),
        (ADD, {"sources": (r(0, offset=512, address=0), r(6))}, "src0 address offset"),
        (ADD, {"sources": (ir.Imm.of(1), r(6))}, "src0 must be a register"),
        (ADD, {"sources": (r(4), ir.Imm.of(1, ir.u8))}, "src1 immediate type cannot be ir.u8"),
        (ADD, {"sources": (r(4), ir.Imm.of(1, ir.u64))}, "64-bit immediate"),
        (
            ADD,
            {"sources": (r(4, region=ONE), ir.Imm.of(0.1, ir.f32)), "compacted": True},
            "its immediate",
        ),
        (ADD, {"exec_size": 32, "compacted": True}, "no compacted form has its controls"),
        (MAD, {"destination": r(2, region=(2, 1, 0))}, "dst has no field for its region"),
        (MAD, {"sources": (r(0, arf=ArfKind.acc), r(6), r(8))}, "src0 has no field for its arf"),
        (MAD, {"sources": (r(4), r(6, region=(2, 1, 0)), r(8))}, "packed or scalar"),
        (MAD, {"sources": (r(4, ir.i32), r(6, ir.i32), r(8))}, "src2 type must be i32"),
        (SEND, {"condition": "eq"}, "no field for its condition"),
        (SEND, {"send": attrs.evolve(READ, extended=None)}, "only sends"),
        (SEND, {"send": attrs.evolve(READ, extended=0xA)}, "disagree with `unit`"),
        (SEND, {"send": attrs.evolve(READ, extended=0x2C)}, "bits 0x20"),
        (SEND, {"send": attrs.evolve(READ, descriptor=1 << 31)}, "descriptor cannot be"),
        (op("if", jip=16), {}, "UIP cannot be None"),
    ],
)
def test_what_does_not_fit_is_refused_by_name(inst, changes, words):
    with pytest.raises(ir.BuildError, match=r"instruction 1 \(\w+, at byte 0x10\)") as caught:
        gen9.encode([ADD, attrs.evolve(inst, **changes)])
    assert words in str(caught.value)


def test_illegal_instructions_that_fit_are_kept():
    illegal = op("add", r(200, region=ONE), r(4, offset=3, region=(1, 16, 4)), r(6, ir.u8))
    assert gen9.decode(gen9.encode([illegal])) == (illegal,)
    assert illegal.destination.region == SCALAR


@pytest.mark.parametrize(
    ("tail", "words"),
    [
        (b"\x01\x00\x60", "[01 00 60]: the code ends 3 bytes into an instruction"),
        (gen9.encode([ADD])[:8], "ends 8 bytes into"),
        (b"\x7f" + bytes(15), "opcode has the reserved value 0x7f"),
        (b"\x01\x00\xe0" + bytes(13), "execution size has the reserved value 0x7"),
        (b"\x5b" + bytes(15), "no Align1 form"),
    ],
)
def test_bad_bytes_are_named_with_their_offset(tail, words):
    with pytest.raises(ir.ParseError) as caught:
        gen9.decode(gen9.encode([ADD]) + tail)
    assert caught.value.location.byte_offset == 16
    assert words in str(caught.value)


def test_fields_that_overlap_are_refused():
    with pytest.raises(ValueError, match="low overlaps high"):
        check_disjoint(Field("low", (4, 0)), [Field("far", 20), Field("high", 9, (7, 4))])
