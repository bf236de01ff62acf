import itertools
import random
import re

import attrs
import numpy as np
import pytest

import gen9
import ir
import sim
from gen9.compiler.emit import emit
from gen9.compiler.metadata import build_binary
from tests.gen9.compiler.emit import eu_model, graphs
from tests.gen9.machine import iga_judge

END = """(W) mov (8) r127.0<1>:ud r0.0<8;8,1>:ud {Compacted}
         (W) send (8) null:ud r127 0x27 0x02000010 {EOT}"""
DENORMALS = "(W) or (1) cr0.0<1>:ud cr0.0<0;1,0>:ud 0x4C0:uw {Switch}"
FENCE = """(W) send (8) r127:ud r0 0xA 0x0219E000
           (W) mov (8) null<1>:ud r127.0<8;8,1>:ud {Compacted}"""
BARRIER = """(W) and (8) r127.0<1>:ud r0.2<0;1,0>:ud 0x8F000000:ud
             (W) mov (1) n0.0<1>:ud 0x0:ud {Switch}
             (W) send (1) null:ud r127 0x3 0x02000004
             (W) wait n0.0<0;1,0>:ud"""
WRITE = (
    "null = surface_message surface({}), message(write, lanes=16), span(r4:u32, 2), span(r6:u32, 2)"
)
READ = (
    "span(r8:u32, 2) = surface_message surface(0), message(read, lanes=16), span(r4:u32, 2), null"
)
STORE, SHARE = WRITE.format(0), WRITE.format(254)


def kernel(code, width=16):
    head = f"gir 1\nkernel k workgroup_size={width} width={width}\nbuffer @out: u32\nentry:\n"
    return ir.parse(head + code.replace("; ", "\n") + "\nend_thread", file="k.gir")


def opcodes(code):
    return [instruction.opcode for instruction in gen9.decode(emit(kernel(code))[0])]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("subgroup_barrier", ""),
        ("barrier", BARRIER),
        ("fence", FENCE),
        ("r2:u32 = add r4:u32, 7", "add (16) r2<1>:ud r4<8;8,1>:ud 7:ud {Compacted}"),
        ("r2:u32 = add r4:u32, 7000", "add (16) r2<1>:ud r4<8;8,1>:ud 7000:ud"),
        ("r2.16:u32 = mov (8) r4.24:u32", "mov (8) r4<1>:ud r7<8;8,1>:ud {Compacted}"),
        ("r2:u32 = mov (8) r4.4:u32", "mov (8) r2<1>:ud r4.4<4;4,1>:ud {Compacted}"),
        ("r2:u32 = mov (8) r4.1:u32", "mov (8) r2<1>:ud r4.1<1;1,0>:ud"),
        ("r2:u32 = mov (8) r4<2>:u32", "mov (8) r2<1>:ud r4<2;1,0>:ud"),
        ("r2:u64 = mov (8) r4:u64", "mov (8) r2<1>:uq r4<4;4,1>:uq"),
        ("r2:f32 = mov 1.5", "mov (16) r2<1>:f 1.5:f"),
        ("r2:f32 = mov -r4:f32", f"{DENORMALS}\nmov (16) r2<1>:f -r4<8;8,1>:f {{Compacted}}"),
        (
            "r2:f32 = fma r4:f32, r126<0>:f32, r8:f32",
            f"{DENORMALS}\nmad (16) r2<1>:f r8<2;1>:f r4<2;1>:f r126<0>:f {{Compacted}}",
        ),
        (STORE, "sends (16) null:ud r4 r6 0x8C 0x04025E00"),
    ],
)
def test_the_bytes_are_those_of_intels_assembler(code, expected):
    assert emit(kernel(code))[0] == iga_judge.assemble(f"{expected}\n{END}\n")


def test_instructions_of_one_shape_keep_their_own_registers():
    rng, ours, intels = random.Random(0), [], [DENORMALS]
    forms = [
        ("r{0}:i32 = add r{1}:i32, r{2}:i32", "add (16) r{0}<1>:d r{1}<8;8,1>:d r{2}<8;8,1>:d"),
        ("r{0}:i32 = shl r{1}:i32, 3:i32", "shl (16) r{0}<1>:d r{1}<8;8,1>:d 3:d"),
        (
            "r{0}:i16 = or r{1}:i16, r{2}.3<0>:i16",
            "or (16) r{0}<1>:w r{1}<8;8,1>:w r{2}.3<0;1,0>:w",
        ),
        (
            "r{0}:f32 = fma r{1}:f32, r{2}:f32, r{3}:f32",
            "mad (16) r{0}<1>:f r{3}<2;1>:f r{1}<2;1>:f r{2}<1>:f",
        ),
        (
            "r{0}:f16 = fma r{1}:f16, r{2}:f16, r{3}:f16",
            "mad (16) r{0}<1>:hf r{3}<2;1>:hf r{1}<2;1>:hf r{2}<1>:hf",
        ),
        (
            READ.replace("r8", "r{0}").replace("r4", "r{1}"),
            "send (16) r{0}:ud r{1}:ud 0xC 0x04205E00",
        ),
        (
            STORE.replace("r6", "r{0}").replace("r4", "r{1}"),
            "sends (16) null:ud r{1} r{0} 0x8C 0x04025E00",
        ),
    ]
    for form, spelt in forms * 30:
        numbers = rng.sample(range(1, 126), 4)
        ours.append(form.format(*numbers))
        intels.append(spelt.format(*numbers))
    expected = iga_judge.assemble("\n".join([*intels, END, ""]), "-Xautocompact")
    assert emit(kernel("\n".join(ours)))[0] == expected


@pytest.mark.parametrize(
    ("code", "fences"),
    [
        (f"{SHARE}; barrier", 0),
        (f"{READ}; barrier", 0),
        (f"barrier; {STORE}", 0),
        (f"{STORE}; barrier; barrier", 1),
        (f"{STORE}; fence; barrier", 1),
        (f"{READ}; barrier; {STORE}", 0),
        (f"jump a; a:; barrier; {STORE}; branch f0.0, a, b; b:", 1),
        (f"branch f0.0, a, b; a:; {STORE}; end_thread; b:; barrier", 1),
        (f"branch first(f0.0), a, b; a:; {STORE}; end_thread; b:; barrier", 0),
    ],
)
def test_a_barrier_has_a_fence_while_a_buffer_write_may_be_unfinished(code, fences):
    emitted = emit(kernel(code))[0]
    fence, barrier = (iga_judge.assemble(text + "\n") for text in (FENCE, BARRIER))
    assert emitted.count(fence) == emitted.count(fence + barrier) == fences


@pytest.mark.parametrize(
    ("used", "awaited"),
    [("", [8, 9]), ("r2:u32 = mov (8) r8:u32;", [9]), ("r2:u32 = mov r8:u32;", [])],
)
def test_a_barrier_waits_for_the_responses_that_nothing_has_read(used, awaited):
    listing = gen9.disassemble(emit(kernel(f"{READ}; {used} barrier; {STORE}"))[0])
    reads = re.findall(r"mov .* null\S* +r(\d+)", listing.partition("// barrier")[0])
    assert list(map(int, reads)) == awaited


@pytest.mark.parametrize(
    ("after", "nops"),
    [
        ("r8:f32 = mov r4:f32", 1),
        ("jump next; next:; subgroup_barrier; r8:f32 = mov r4:f32", 1),
        ("r8:f32 = mov (8) r4:f32", 0),
        (READ, 0),
        ("branch f0.0, a, b; a:; r8:f32 = mov r4:f32; jump b; b:", 0),
    ],
)
@pytest.mark.parametrize("opcode", ["pow", "div"])
def test_a_nop_parts_two_passes_of_math_from_a_wide_write(opcode, after, nops):
    assert opcodes(f"r2:f32 = {opcode} r4:f32, r6:f32; {after}").count("nop") == nops


def test_each_machine_instruction_has_its_line_and_block():
    code, lines = emit(kernel("barrier; branch f0.0, a, b; a:; r2:u32 = mov 1; jump b; b:"))
    assert [offset for offset, _, _ in lines] == list(eu_model.by_offset(code))
    assert [(location.line, block) for _, location, block in lines] == [
        (2, "entry"),  # the barrier's payload, which is made once
        *[(5, "entry")] * 3,
        (6, "entry"),
        (8, "a"),
        (10, "b"),
        *[(11, "b")] * 2,
    ]


@pytest.mark.parametrize(
    "line",
    [
        "r2:u32 = mul_high r4:u32, r6:u32",
        "%x:u32 = mov 1",
        "r2:u32 = add 1, r4:u32",
        "r128:u32 = mov 1",
        "branch $0, a, a; a:",
    ],
)
def test_what_has_no_machine_form_is_named(line):
    name = line.split("= ")[-1].split()[0]
    with pytest.raises(ir.UnsupportedError, match=rf"k\.gir:5.*`.*{name}.*`.*pass earlier"):
        emit(kernel(line))


def compiled(program):
    binary = build_binary(program, *emit(program))
    gen9.validate(binary, gen9.HARDWARE)
    return binary


@pytest.mark.parametrize("engine", ["interpreter", "native"])
def test_unreachable_code_stops_only_the_lanes_that_reach_it(engine):
    text = "f0.0 = cmp.eq r2:u32, {}; branch f0.0, bad, good; bad:; unreachable; good:"
    sim.run(compiled(kernel(text.format(1))), {"out": np.zeros(1, np.uint32)}, engine=engine)
    with pytest.raises(sim.ExecutionError, match=r"k\.gir:8.*`illegal`.*unreachable"):
        sim.run(compiled(kernel(text.format(0))), {"out": np.zeros(1, np.uint32)}, engine=engine)


def with_work(program):
    """Each block mixes its number, and a count that the thread keeps, into its lanes' hashes.

    Flags come from the hashes. Lanes store them where they end, which they do after 30 blocks.
    """
    names = [f"f{r}.{h}" for r, h in itertools.product((0, 1), repeat=2)]
    text = [
        "gir 1\nkernel k workgroup_size=7 width=8\nbuffer @out: u32\npayload local_id_x=r1:u16",
        "start:\nr2:u32 = convert r1:u16\nr4:u32 = shl r2:u32, 2\njump b0",
    ]
    for block in program.blocks:
        text += [f"{block.name}:", "(W) r3:u32 = add (1) r3<0>:u32, 1"]
        text += ["r2:u32 = add r2:u32, r3<0>:u32", f"r2:u32 = mul r2:u32, {block.name[1:]}4999"]
        for bit, flag in enumerate(names):
            text.append(f"r5:u32, {flag} = and.ne r2:u32, {1 << 9 + bit}")
        text += ["(W) r6:u32 = mov (1) f0.0<0>:u32", "f0.0 = cmp.gt r3<0>:u32, 30"]
        text += [f"branch f0.0, end, {block.name}.on", f"{block.name}.on:"]
        text += ["(W) f0.0:u32 = mov (1) r6<0>:u32"]
        terminator = block.terminator if block.edges else ir.Jump("end")
        text.append(ir.text.printer.format_terminator(terminator, program))
    store = "null = surface_message surface(0), message(write), span(r4:u32, 1), span(r2:u32, 1)"
    return ir.parse("\n".join([*text, "end:", store, "end_thread"]))


@pytest.mark.parametrize("seed", range(12))
def test_the_lifted_code_computes_what_the_ir_does(seed):
    program = with_work([graphs.tangled, graphs.nested][seed % 2](random.Random(seed), 8))
    program = attrs.evolve(program, properties=ir.Property.TYPES)
    outputs = [np.zeros(8, np.uint32) for _ in range(2)]
    for runnable, out in zip((program, compiled(program)), outputs, strict=True):
        sim.run(runnable, {"out": out}, engine="interpreter")
    assert outputs[0][:7].all()
    np.testing.assert_array_equal(*outputs)


def test_a_barriers_payload_is_made_again_only_after_a_fence():
    code = opcodes("barrier; barrier; fence; barrier; barrier")
    assert code.count("and") == 2
    assert code[code.index("and", 1) - 2 :][:3] == ["send", "mov", "and"]
