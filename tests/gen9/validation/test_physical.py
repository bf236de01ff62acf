"""Programs in physical registers meet the same rules, through instruction selection."""

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gen9
import ir
from gen9.machine.codec import decode, encode
from gen9.machine.selection import select
from gen9.machine.text import format_instruction
from tests.gen9.validation.machine_code import assembled
from tests.ir.validation.bench import Bench, codes, diagnostics

SIMD16_WRITE = "null = surface_message (16) surface(0), message(write, lanes=16), span(r4:u32, 2)"

SELECTED = {
    "r2:f32 = fma r4:f32, r6<0>:f32, -r8:f32": "mad (8) r2<1>:f -r8<2;1>:f r4<2;1>:f r6<0>:f",
    "r2:f32 = sub.sat r4:f32, -r6:f32": "add (8) (sat)r2<1>:f r4<1;1,0>:f r6<1;1,0>:f",
    "r2:f32 = sub r4:f32, 1.5": "add (8) r2<1>:f r4<1;1,0>:f -1.5:f",
    "r2:u32 = sub r4:u32, 1": "add (8) r2<1>:ud r4<1;1,0>:ud 0xFFFFFFFF:ud",
    "r2:u32 = sub r4:u32, 1:u16": "add (8) r2<1>:ud r4<1;1,0>:ud -1:w",
    "r2:u32 = sub.sat r4:u32, 1": "add (8) (sat)r2<1>:ud r4<1;1,0>:ud -1:d",
    "r2:i32 = min r4:i32, 3": "sel (8) (lt)f0.0 r2<1>:d r4<1;1,0>:d 3:d",
    "r2:i32 = max r4:i32, 3": "sel (8) (ge)f0.0 r2<1>:d r4<1;1,0>:d 3:d",
    "r2:i32 = select f1.1, r4:i32, 3": "(f1.1) sel (8) r2<1>:d r4<1;1,0>:d 3:d",
    "f1.0 = cmp.le (8|M8) r4:f32, 0.0": "cmp (8|M8) (le)f1.0 null<1>:f r4<1;1,0>:f 0.0:f",
    "(W&~any8(f0.1)) r2.9:f32 = convert (1) r4:u16": (
        "(W&~f0.1.any8h) mov (1) r3.1<1>:f r4<0;1,0>:uw"
    ),
    "acc0:f32 = floor rows[a0.2]<0;1,0>:f32": "rndd (8) acc0<1>:f r[a0.2]<1,0>:f",
    "r2:f32 = rsqrt |r4:f32|": "math.rsqt (8) r2<1>:f (abs)r4<1;1,0>:f",
    "r2:u32 = remainder r4:u32, r6:u32": "math.irem (8) r2<1>:ud r4<1;1,0>:ud r6<1;1,0>:ud",
    f"{SIMD16_WRITE}, span(r8:u32, 2)": "sends (16) null r4 r8 0x8C 0x04025E00",
    "span(r2:u32, 2) = surface_message (16) surface(1), message(read, lanes=16), "
    "span(r4:u32, 2), null": "send (16) r2:ud r4:ud 0xC 0x04205E01",
    "span(r2:u32, 1) = surface_message surface(2), message(byte_read), span(r4:u32, 1), null": (
        "send (8) r2:ud r4:ud 0xA 0x02110802"
    ),
    "span(r2:u32, 1) = surface_message surface(255), message(read), span(r4:u32, 1), null": (
        "send (8) r2:ud r4:ud 0xC 0x02106EFF"
    ),
    "(W) null = surface_message surface(255), message(spill, header=true, offset=64, registers=2), "
    "span(r0:u32, 1), span(r8:u32, 2)": "(W) sends (16) null r0 r8 0x8A 0x020F1002",
    "(W) span(r2:u32, 1) = surface_message surface(255), message(fill, header=true, offset=96), "
    "span(r0:u32, 1), null": "(W) send (8) r2:ud r0:ud 0xA 0x021D0003",
    "span(r2:u32, 2) = surface_message surface(1), message(atomic, type=u64, atomic=atomic_add), "
    "span(r4:u32, 2), span(r8:u32, 2)": "sends (8) r2 r4 r8 0x8C 0x0424B7FF",
}
NO_FORM = [
    "(first(f0.0)) r2:u32 = mov 1",
    "null = surface_message surface(254), message(atomic, type=u64, atomic=atomic_add), "
    "span(r4:u32, 4), null",
    "r2:u32 = mul_high r4:u32, r6:u32",
    "r2:u32 = trailing_zeros r4:u32",
    "(f0.0) r2:i32 = min r4:i32, 3",
    "(f0.0) r2:i32, f1.0 = add.eq r4:i32, 3",
    "r2:u32 = sub.sat r4:u32, 0xFFFFFFFF",
    "%x:u32 = mov 1",
]
REJECTED = [
    ("MisalignedChannelOffset", "r2:f32 = mov (8|M4) r4:f32"),
    ("RegionNotEncodable", "r2:u16 = mov r4<3>:u16"),
    ("RegionStrides", "r2:f32 = mov r4<0;8,0>:f32"),
    ("OperandSpan", "r2:f32 = mov r4<4>:f32"),
    ("OperandSpan", "r2:u32 = mul_high r4<4>:u32, r8:u32"),
    ("OperandSpan", "r2<4>:u32 = load surface(0), r8:u32"),
    ("ImmediatePosition", "r2:u32 = sub 1, r4:u32"),
    ("ThreeSourceOperand", "r2:f32 = fma r4:f32, r6:f32, 1.0"),
    ("ThreeSourceRegion", "r2:f32 = fma r4<2>:f32, r6:f32, r8:f32"),
    ("DestinationStride", "r2:u16 = convert r4:u32"),
    ("MathType", "r2:u64 = quotient r4:u64, r6:u64"),
    ("MathExecutionSize", "r2:u32 = quotient (16) r4:u32, r6:u32"),
    ("SendOverlap", f"{SIMD16_WRITE}, span(r5:u32, 2)"),
    ("TwoFlags", "(f0.0) r2:i32, f1.0 = add.eq r4:i32, 3"),
    ("InvalidPhysicalFlag", "(f0.1) r2:f32 = mov (16|M16) r4:f32"),
    ("WideWriteAfterMath", "r2:f32 = pow r4:f32, r6:f32\nr8:f32 = mov (16) 0.0"),
    ("ImmediatePosition", "$p = cmp.lt 1, r4:u32"),
]


def program(body, properties="registers, types"):
    head = f"gir 1\nkernel k workgroup_size=8 properties=({properties})"
    return ir.parse(f"{head}\nentry:\n{body}\nend_thread\n", file="k.gir")


def hardware_codes(program):
    return codes(program, gen9.validate, gen9.HARDWARE)


def test_selection_gives_the_instructions_that_iga64_assembles():
    legal = program("\n".join(SELECTED))
    assert hardware_codes(legal) == []
    ours = decode(encode(map(select, legal.instructions())))
    theirs = decode(assembled(*SELECTED.values()))
    assert [format_instruction(i, 0) for i in ours] == [format_instruction(i, 0) for i in theirs]


@pytest.mark.parametrize("line", NO_FORM)
def test_what_no_one_instruction_does_has_no_form(line):
    (instruction,) = program(line).instructions()
    assert select(instruction) is None


@pytest.mark.parametrize(("code", "body"), REJECTED)
def test_an_illegal_instruction_is_rejected(code, body):
    assert hardware_codes(program(body)) == [code]


def test_the_rules_wait_for_physical_registers():
    assert hardware_codes(program("r2:f32 = mov r4<4>:f32", properties="types")) == []


def test_the_devices_limits_apply():
    multiply = program("r2:u32 = mul r4:u32, r6<0>:u32")
    assert hardware_codes(multiply) == []
    assert hardware_codes(attrs.evolve(multiply, device=gen9.device("glk"))) == ["LowPowerRegion"]


def test_the_baseline_applies_them_last_and_shows_the_users_line():
    b = Bench(bare=True).lowered(ir.Property.REGISTERS)
    b.op("add", ir.Grf(2, ir.u32), ir.Imm.of(1), ir.Grf(4, ir.u32))
    b.op("mov", ir.Grf(2, ir.u16), ir.Grf(4, ir.u16))
    first, last = diagnostics(b.finish(), gen9.validate)
    assert (first.code, last.code) == ("UnsupportedDataType", "ImmediatePosition")
    assert ">   r2:u32 = add 1:u32, r4:u32" in last.excerpt
    assert last.location.line is not None


@settings(max_examples=80)
@given(st.randoms(use_true_random=True))
def test_what_passes_can_be_encoded(random):
    def register(type, regions):
        region, offset = random.choice(regions), random.choice([0, 0, 0, 1, 2, 4]) * type.size
        return ir.Grf(random.randrange(100), type, offset=offset, region=region)

    strides = [ir.Region.stride(n) for n in (1, 1, 1, 2, 3)]
    regions = [*strides, ir.Region.stride(0), ir.Region(4, 4, 1), ir.Region(8, 2, 2)]
    for name, count in (("mov", 1), ("sub", 2), ("max", 2), ("fma", 3), ("pow", 2), ("shl", 2)):
        type = random.choice(ir.opcodes.OPCODES[name].types)
        sources = [
            register(type, regions) if random.random() < 0.9 else ir.Imm.of(3, type)
            for _ in range(count)
        ]
        b = Bench(bare=True).lowered(ir.Property.REGISTERS)
        b.op(name, register(type, strides), *sources, exec_size=random.choice([1, 2, 4, 8, 16]))
        if not hardware_codes(kernel := b.finish()):
            code = encode(map(select, kernel.instructions()))
            found = codes(gen9.Binary(code), gen9.validate)
            assert found == ["MissingEndOfThread"]
