"""The identities that the SPIR-V reader and constant folding share, judged by numpy and Python."""

import itertools
import operator

import numpy as np
import pytest

import ir
from ir.identities import Form, apply_modifiers, simplify_integer, simplify_logic

ON_BYTES = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": lambda a, b: a << b % 32,
    "shr": lambda a, b: a >> b % 32,
}


@pytest.mark.parametrize("name", ON_BYTES)
def test_an_integer_identity_holds_for_every_byte(name):
    x, register, simplified = np.arange(256), ir.VReg(0, ir.u8), []
    for constant in range(256):
        simpler = simplify_integer(name, ir.u8, register, ir.Imm(constant, ir.u8))
        if simpler is None:
            continue
        simplified.append(constant)
        found = x
        if simpler is not register:
            assert simpler.sources[0] is register
            found = ON_BYTES[simpler.name](x, simpler.sources[1].bits)
        assert np.array_equal(found % 256, ON_BYTES[name](x, constant) % 256)
    assert bool(simplified) == (name != "and")


@pytest.mark.parametrize("name", ["and", "or", "xor"])
def test_logic_with_a_constant_flag_keeps_its_truth_table(name):
    flag = ir.VFlag(0)

    def truth(answer, value):
        if isinstance(answer, Form):
            assert answer == Form("flag_not", (flag,))
            return not value
        return value if answer is flag else answer.value

    for value, constant in itertools.product((False, True), repeat=2):
        fixed, wanted = ir.FlagImm(constant), ON_BYTES[name](value, constant)
        for pair in ((flag, fixed), (fixed, flag), (ir.FlagImm(value), fixed)):
            assert truth(simplify_logic(name, *pair), value) == wanted
    assert simplify_logic(name, flag, ir.VFlag(1)) is None


@pytest.mark.parametrize("type", [ir.i8, ir.u16, ir.f16])
def test_source_modifiers_on_a_constant_are_numpy_s(type):
    for bits in (0, 1, type.all_ones, type.all_ones >> 1, 1 << type.bits - 1):
        x = np.array([bits], type.unsigned.dtype).view(type.dtype)
        for negate, absolute, wanted in (
            (True, False, -x),
            (False, True, abs(x)),
            (True, True, -abs(x)),
        ):
            found = apply_modifiers(ir.Imm(bits, type), negate=negate, absolute=absolute)
            assert found.bits == wanted.view(type.unsigned.dtype)[0]
