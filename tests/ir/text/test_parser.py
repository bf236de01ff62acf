import codecs
from pathlib import Path

import pytest

import ir
from ir import Grf, Imm, Instruction, PhysicalFlag, Region, VFlag, VReg, f32, u8, u16, u32
from ir.declarations import Buffer, PrivateArray, SharedArray, Uniform, VirtualRegister

SAMPLE = Path(__file__).with_name("version1.gir").read_text()


def parse_code(*lines):
    return ir.parse("\n".join(["gir 1", "kernel k", "entry:", *lines]))


def test_the_header_of_version_1():
    program = ir.parse(SAMPLE)
    assert (program.name, program.workgroup_size) == ("every construct", (4, 2, 1))
    assert (program.width, program.flag_count) == (16, 5)
    assert program.properties == ir.Property.CALLS | ir.Property.FLAGS
    assert program.device == ir.DeviceInfo(
        name="bxt", slices=2, subslices_per_slice=2, eus_per_subslice=6, threads_per_eu=6,
        threads_per_group=36, dispatch_widths=(8, 16), grf_count=64, grf_bytes=64,
        shared_memory_bytes=32768, l3_kilobytes=384, types=(u32, f32), low_power=True,
    )  # fmt: skip
    assert list(program.declarations())[:-2] == [
        Buffer("x", f32, 0),
        Buffer("raw", None, 1),
        Buffer('a "b" \\ \n', u8, 7, 1),
        Uniform("small", u8, 0),
        Uniform("scale", f32, 4, 2),
        Uniform("far", ir.f64, 64),
        SharedArray("tile", f32, 64),
        PrivateArray("stack", u16, 4),
    ]
    assert program.registers == (
        VirtualRegister(u32, 8, 64, 32, "payload"),
        VirtualRegister(ir.i16, 1, 2, 2),
        *(VirtualRegister(t, 16, 16 * t.size, t.size) for t in (u32, f32, u16, u32, f32, f32, u32)),
    )
    assert [r.name for r in program.registers[:6]] == ["header", "one", "i", "", "odd name", "n"]
    assert program.payload == ir.PayloadLayout(
        header=VReg(0, u32),
        local_id_x=Grf(1, u16),
        local_id_y=Grf(2, u16),
        local_id_z=Grf(3, u16),
        uniforms=Grf(4, u8),
    )


def test_the_code_of_version_1():
    i, value, n, less = VReg(2, u32), VReg(3, f32), VReg(5, u32), VFlag(0)
    scalar, sets = Region(0, 1, 0), ir.ConditionalModifier
    message = ir.Message(ir.MessageKind.atomic, 16, 3, ir.i32, "atomic_add", True)
    entry = [
        Instruction("global_id", [i], [Imm(0, u32)], 16),
        Instruction("load", [value], [ir.Symbol("x"), i], 16),
        Instruction(
            "cmp", [ir.Null()], [-abs(value), Imm(0x3FC00000, f32)], 16, modifier=sets("lt", less)
        ),
        Instruction(
            "add",
            [Grf(3, f32, offset=8, region=Region(2, 1, 0))],
            [Grf(4, f32, offset=1, region=Region(8, 8, 1)), Imm(0x80000000, f32)],
            8,
            channel_offset=8,
            no_mask=True,
            predicate=ir.Predicate(PhysicalFlag(0, 1), True, "any", 8),
            modifier=sets("ge", PhysicalFlag(1, 0)),
            saturate=True,
        ),
        Instruction(
            "mov",
            [ir.Arf(ir.ArfName.acc0, u32)],
            [ir.Arf(ir.ArfName.f0, u16, offset=2, region=scalar)],
            1,
            predicate=ir.Predicate(less),
        ),
        Instruction(
            "mov",
            [ir.Indirect(2, u8, offset=-16)],
            [ir.Indirect(0, u8, region=Region(0, 4, 1), per_row=True)],
            16,
            no_mask=True,
        ),
        Instruction(
            "parallel_copy",
            [VReg(4, u16, offset=4, region=scalar), ir.Null(f32)],
            [Imm(0xBEEF, u16), Imm(0x7FC00001, f32)],
            16,
        ),
        Instruction(
            "surface_message",
            [ir.Span(Grf(10, u32), 2)],
            [ir.Surface(254), message, ir.Span(VReg(0, u32), 1), ir.Null()],
            16,
        ),
        Instruction(
            "cmp",
            [],
            [
                *(Imm(0x7E00, ir.f16), Imm(0xFFF << 52, ir.f64)),
                *(Imm(-1, u8), Imm(0x80, ir.i8), VReg(99, u32)),
            ],
            16,
            modifier=sets("un", VFlag(1)),
        ),
        Instruction("barrier", [], [], 16),
    ]
    enter = ir.Edge("loop", [i, ir.FlagImm(True)])
    branch = ir.Branch(ir.Predicate(less, True, "all", 16), enter, "done")
    call = Instruction("call", [VReg(6, f32), VFlag(1)], [ir.Symbol("f"), value], 16)
    repeat = ir.Jump(ir.Edge("loop", [n, ir.FlagImm(False)]))
    program = ir.parse(SAMPLE)
    assert program.blocks == (
        ir.Block("entry", [], entry, branch, ir.SelectionMerge("done")),
        ir.Block("loop", [n, VFlag(2)], [call], repeat, ir.LoopMerge("done", "loop")),
        ir.Block("done", terminator=ir.EndThread()),
        ir.Block("no terminator"),
    )
    body = ir.Block("entry", [VReg(7, f32)], [], ir.Return([VReg(7, f32), VFlag(1)]))
    ends = [
        ir.Block("entry", terminator=ir.Return()),
        ir.Block("never", terminator=ir.Unreachable()),
    ]
    assert program.functions == (ir.Function("f", [body], [f32, None]), ir.Function("g", ends))
    assert ir.parse(str(program)) == program


@pytest.mark.parametrize(
    "text",
    [
        SAMPLE.replace("\n", "\r\n"),
        SAMPLE.replace("\n", "\r"),
        SAMPLE.replace("\n", " \t\n\n"),
        SAMPLE.replace("\n", " // é; 'x\n"),
        SAMPLE.replace("  ", "\t").replace(", ", "\t,\t"),
        SAMPLE.replace(", ", ",").replace(" = ", "=").replace(": ", ":"),
        SAMPLE.replace("  ", "\u00a0"),
        SAMPLE.rstrip(),
        "\ufeff" + SAMPLE,
        codecs.BOM_UTF8 + SAMPLE.replace("\n", "\r\n").encode(),
    ],
    ids=range(10),
)
def test_layout_does_not_matter(text):
    assert ir.parse(text) == ir.parse(SAMPLE)


def test_everything_carries_its_line():
    program = ir.parse(SAMPLE.replace("\n", "\r\n"), file="k.gir")
    entry = program.blocks[0]
    for item, start in [
        (program, "kernel"),
        (program.buffers[1], "buffer @raw"),
        (program.registers[1], "register %one"),
        (program.registers[3], "%3:f32 = load"),
        (program.functions[1], "function @g"),
        (entry, "entry selection_merge"),
        (entry.instructions[-1], "barrier"),
        (entry.terminator, "branch"),
    ]:
        assert item.location.file == "k.gir"
        assert SAMPLE.split("\n")[item.location.line - 1].strip().startswith(start)


@pytest.mark.parametrize(
    ("short", "full"),
    [
        ("%1 = add %0, 4", "%1:f32 = add %0, 4.0:f32"),
        ("%1 = mov -4:i8", "%1:i8 = mov 0xfc:i8"),
        ("%1:i16 = mov -4", "%1:i16 = mov -4:i16"),
        ("%1 = shl 1:u64, 3", "%1:u64 = shl 1:u64, 3:u32"),
        ("%1 = local_id 2", "%1:u32 = local_id 2:u32"),
        ("%1 = select true, 1e+2, %0", "%1:f32 = select true, 100:f32, %0"),
        ("$0 = cmp.gt %0, -inf", "null:u32, $0 = cmp.gt (8|M0) %0<1;1,0>:f32, 0xff800000:f32"),
    ],
)
def test_a_type_left_out_comes_from_the_opcode(short, full):
    assert parse_code("%0:f32 = undef", short) == parse_code("%0:f32 = undef", full)


def test_names_keep_clear_of_numbers_used_later():
    program = parse_code("%a:f32, $p = undef", "%0:u8, $0, %3:u8, %b:f32 = undef")
    first, second = program.instructions()
    assert first.results == (VReg(1, f32), VFlag(1))
    assert second.results == (VReg(0, u8), VFlag(0), VReg(3, u8), VReg(2, f32))
    assert program.flag_count == 2


def test_a_skipped_number_is_an_unused_register():
    assert [r.type for r in parse_code("%2:f32 = undef").registers] == [u32, u32, f32]


@pytest.mark.parametrize(("size", "width"), [(448, 8), (449, 16), (1024, 32)])
def test_the_default_width_is_the_narrowest_that_fits_56_threads(size, width):
    assert ir.parse(f"gir 1\nkernel k workgroup_size={size}").width == width


def test_the_spellings_of_compiled_code():
    text = Path(__file__).with_name("version1_compiled.gir").read_text()
    program = ir.parse(text)
    ir.validate(program)
    assert ir.parse(str(program)) == program
    assert program.uniforms[0].surface == 1
    assert program.payload.values == (
        ir.PayloadValue(VReg(0, u32), "num_workgroups", index=2),
        ir.PayloadValue(Grf(1, u16, offset=2), "uniform", "table", 6),
        ir.PayloadValue(Grf(1, u32, offset=4), "buffer_size", "out"),
        ir.PayloadValue(Grf(1, ir.u64, offset=8), "buffer_address", "out"),
    )
    product, total, spill, fill, atomic = program.instructions()
    assert (product.contract, product.saturate) == (True, False)
    assert (total.contract, total.saturate, total.modifier.condition.name) == (True, True, "gt")
    kinds = ir.MessageKind
    assert spill.sources[1] == ir.Message(kinds.spill, header=True, offset=64, registers=2)
    assert fill.sources[1] == ir.Message(kinds.fill, header=True, offset=96)
    assert atomic.sources[1] == ir.Message(kinds.atomic, type=ir.i64, atomic="atomic_min")
    first = ir.Predicate(PhysicalFlag(0, 1), invert=True, mode="first")
    assert program.blocks[0].terminator.predicate == first
