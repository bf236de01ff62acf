import numpy as np
import pytest

import ir
from ir.text import printer


def test_a_listing_leaves_defaults_out():
    b = ir.Builder("scale", workgroup_size=64)
    x, entry = b.add_buffer("x", ir.f32), b.add_block("entry")
    i, value, flag = b.add_register(ir.u32, "i"), b.add_register(ir.f32), b.add_flag()
    b.add_register(ir.u32, "count", lanes=1)
    b.emit(entry, "global_id", i, ir.Imm.of(0))
    b.emit(entry, "shl", i, i, ir.Imm.of(2))
    b.emit(entry, "load", value, x, i)
    less = ir.ConditionalModifier("lt", flag)
    b.emit(entry, "cmp", ir.Null(), value, ir.Imm.of(0.1, ir.f32), modifier=less)
    b.emit(entry, "store", (), x, i, -value, predicate=flag)
    b.set_terminator(entry, ir.EndThread())
    assert str(b.finish()).splitlines() == [
        "gir 1",
        "kernel scale workgroup_size=(64, 1, 1) width=8",
        "buffer @x: f32 binding=0",
        "register %count.2: u32 lanes=1",
        "",
        "entry:",
        "  %i.0:u32 = global_id 0",
        "  %i.0 = shl %i.0, 2",
        "  %1:f32 = load @x, %i.0",
        "  $0 = cmp.lt %1, 0.1:f32",
        "  ($0) store @x, %i.0, -%1",
        "  end_thread",
    ]


@pytest.mark.parametrize(
    ("operand", "text"),
    [
        (ir.Grf(3, ir.f32, offset=8, region=ir.Region(8, 8, 1)), "r3.2<8;8,1>:f32"),
        (ir.Grf(3, ir.f32, offset=9), "r3+9:f32"),
        (ir.PhysicalFlag(0, 1), "f0.1"),
        (ir.Arf(ir.ArfName.f0, ir.u16, offset=2), "f0.1:u16"),
        (ir.VReg(-1, ir.u32), "%-1:u32"),
        (ir.VReg(np.int64(7), ir.u32), "%7:u32"),
        (ir.Imm.of(-0.0, ir.f32), "-0.0:f32"),
        (ir.Imm.of(float("nan"), ir.f64), "nan:f64"),
        (ir.Imm(0x7F800001, ir.f32), "0x7f800001:f32"),
        (ir.Imm.of(-1, ir.i32), "-1:i32"),
        (ir.Imm.of(0x9E3779B9), "0x9e3779b9:u32"),
        (ir.Imm(256, ir.u8), "imm(256, u8)"),
    ],
)
def test_operands(operand, text):
    assert printer.format_operand(operand, ir.Builder().finish()) == text


@pytest.mark.parametrize(
    "foreign", [None, 1.5, "two\nlines", [1], np.float32, np.arange(3)], ids=type
)
def test_python_objects_of_the_wrong_type_are_shown_and_never_read_back(foreign):
    b = ir.Builder()
    block = b.add_block("entry", [foreign])
    b.add_buffer("x", foreign, binding=foreign, set=0)
    b.add_register(ir.u32, foreign, size=foreign)
    b.add_shared_array(foreign, foreign, foreign)
    b.add_function("f", [foreign])
    operands = [
        *(cls(foreign) for cls in (ir.VFlag, ir.PhysicalFlag, ir.Symbol, ir.Surface, ir.Null)),
        *(cls(foreign, ir.u32) for cls in (ir.VReg, ir.Grf, ir.Arf, ir.Imm, ir.Span, ir.Message)),
        ir.Imm(1, foreign),
        ir.VReg(0, ir.u32, region=foreign),
    ]
    b.emit(block, "load", operands, *operands, exec_size=foreign, channel_offset=foreign)
    b.emit(block, "load", operands, *operands)
    b.set_terminator(block, ir.Jump(ir.Edge(foreign)))
    b.set_merge(block, foreign)
    program = b.finish()
    entry = program.blocks[0]
    lines = [
        printer.format_block_header(entry, program),
        printer.format_terminator(entry.terminator, program),
        *(printer.format_instruction(i, program) for i in entry.instructions),
    ]
    assert all(len(line.splitlines()) == 1 for line in lines)
    assert " = load " in lines[-1]
    with pytest.raises(ir.ParseError):
        ir.parse(str(program))


def test_a_missing_terminator():
    assert printer.format_terminator(None, ir.Builder().finish()) == "// no terminator"
