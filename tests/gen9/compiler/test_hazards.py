"""What follows a division, which must not be a write of two registers."""

import pytest

import ir
from gen9.compiler.hazards import avoid_hazards
from tests.gen9.compiler.expansion import kernel


@pytest.mark.parametrize("is_read_early", [False, True])
def test_the_move_of_a_constant_comes_from_afar_unless_it_is_read_on_the_way(is_read_early):
    term = "%three<0>" if is_read_early else "%x"
    program = kernel(
        "entry:\n%three:f32 = mov(1) 3.0\n%x:f32 = convert %i\n"
        + f"%x = add %x, {term}\n" * 30
        + "%y:f32 = div %x, %x\n%z:f32 = add %y, %three<0>"
    )
    *_, filler, _ = avoid_hazards.transform(program).instructions()
    assert filler.sources[0] == (ir.Imm.of(0) if is_read_early else ir.Imm.of(3.0, ir.f32))
