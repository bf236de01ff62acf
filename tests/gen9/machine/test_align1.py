import attrs
import pytest

import gen9
import ir
from gen9.machine.align1 import as_align1
from gen9.machine.instruction import Instruction, Register
from gen9.machine.text import format_instruction
from tests.gen9.machine import iga_judge as iga


def move(swizzle, *, vstride=4, type=ir.f32, mask=0xF, exec_size=8):
    region = ir.Region(vstride, 4, 1)
    picks = tuple("xyzw".index(channel) for channel in swizzle)
    return Instruction(
        opcode="mov",
        align16=True,
        exec_size=exec_size,
        destination=Register(type=type, number=2, write_mask=mask),
        sources=(Register(type=type, number=4, region=region, swizzle=picks),),
    )


@pytest.mark.parametrize(
    ("inst", "text"),
    [
        (move("xyzw"), "(8|M0) r2.0<1>:f r4.0<1;1,0>:f"),
        (move("xyzw", vstride=0), "(8|M0) r2.0<1>:f r4.0<0;4,1>:f"),
        (move("zzzz", vstride=0), "(8|M0) r2.0<1>:f r4.2<0;1,0>:f"),
        (move("yyyy"), "(8|M0) r2.0<1>:f r4.1<4;4,0>:f"),
        (move("xxzz"), "(8|M0) r2.0<1>:f r4.0<2;2,0>:f"),
        (move("wzyx", mask=0b0100, exec_size=4), "(1|M0) r2.2<1>:f r4.1<0;1,0>:f"),
        (move("xyzw", vstride=2, type=ir.f64), "(8|M0) r2.0<1>:df r4.0<1;1,0>:df"),
        (move("zwzw", vstride=0, type=ir.f64), "(8|M0) r2.0<1>:df r4.1<0;1,0>:df"),
    ],
)
def test_swizzles_become_regions(inst, text):
    plain = as_align1(inst)
    assert not plain.align16
    assert format_instruction(plain, 0) == f"mov {text}"


@pytest.mark.parametrize(
    "inst",
    [
        move("yxwz"),
        move("xyxy"),
        move("xyzw", mask=0b0011),
        move("xyzw", mask=0b0001),  # two rows, so two lanes
        move("xxxx", vstride=2, type=ir.f64),
        attrs.evolve(move("xyzw"), predicate="y"),
    ],
)
def test_some_have_no_align1_meaning(inst):
    assert as_align1(inst) is None


def test_a_macro_is_packed_whatever_its_mme_numbers():
    text = "madm (4|M0) r2.mme1:df r4.nomme:df r6.mme0:df r8.mme7:df\n"
    text += "math.invm (4|M0) (eo)f0.0 r2.mme1:df r4.nomme:df r6.mme3:df\n"
    for inst in gen9.decode(iga.assemble(text)):
        plain = as_align1(inst)
        operands = [plain.destination, *plain.sources]
        assert operands == [Register(type=ir.f64, number=n) for n in (2, 4, 6, 8)][: len(operands)]
        assert plain.exec_size == 4
        assert as_align1(plain) is plain
