import llvmlite.binding as llvm
import numpy as np
import pytest

from ir.types import INTEGER_TYPES, f16, f32, f64, u32
from sim.engines.llvm.alu import emit_alu
from sim.engines.llvm.text import Body, Module, constant, vector_type
from sim.lir import opcodes as lir
from tests.sim.engines.llvm.jit import apply, assert_same_bits

EVERY_F16 = np.arange(1 << 16, dtype=np.uint16).view(np.float16)


@pytest.mark.parametrize("lanes", [0, 1, 8, 64])
def test_every_signature_is_valid_llvm(lanes):
    module, functions = Module(), []
    rows = [row for row in lir.OPCODES.values() if row.is_lanewise]
    signatures = [(row, *signature) for row in rows for signature in row.signatures()]
    for number, (name, result, types) in enumerate(signatures):
        body = Body(module)
        args = [f"%a{i}" for i in range(len(types))]
        spelt = vector_type(result, lanes)
        body.do(f"ret {spelt} {emit_alu(body, name, result, types, lanes, args)}")
        parameters = ", ".join(f"{vector_type(t, lanes)} %a{i}" for i, t in enumerate(types))
        functions += [f"define {spelt} @f{number}({parameters}) {{", *body.lines, "}"]
    llvm.parse_assembly(module.text() + "\n".join(functions)).verify()


@pytest.mark.parametrize("bits", [0x7F800001, 0xFFC12345, 0x80000000, 1, 0x7F800000, 0x3EAAAAAB])
def test_a_float_constant_keeps_its_bits(bits):
    zero = np.zeros(8, np.uint32)
    literal = f"bitcast (<8 x float> {constant(f32, 8, bits)} to <8 x i32>)"
    assert list(apply("or", u32, [(u32, zero)], literal=(u32, literal))) == [bits] * 8


@pytest.mark.parametrize("hardware_f16", [None, False])
@pytest.mark.parametrize("wide", [f32, f64])
def test_f16_conversions_round_as_numpy_does(wide, hardware_f16):
    with np.errstate(all="ignore"):
        exact = EVERY_F16.astype(wide.dtype)
        ties = np.concatenate([(exact[:-1] + exact[1:]) / 2, [65520, -65520, 1e30, 1e-40]])
        ties = ties.astype(wide.dtype)
        values = np.concatenate([exact, ties, np.nextafter(ties, 0), np.nextafter(ties, ties * 2)])
        expected = values.astype(np.float16)
    assert_same_bits(apply("convert", wide, [(f16, EVERY_F16)], hardware_f16=hardware_f16), exact)
    assert_same_bits(apply("convert", f16, [(wide, values)], hardware_f16=hardware_f16), expected)


@pytest.mark.parametrize("own", INTEGER_TYPES)
@pytest.mark.parametrize("divisor", [0, -1, 7])
def test_a_literal_divisor_gives_what_a_variable_does(own, divisor):
    values = (own, [own.lowest, own.highest, 0, 1, 6, 7, 8, own.lowest + 1])
    bits = own.to_bits(divisor)
    for name in ("quotient", "remainder"):
        expected = apply(name, own, [values, (own, [own.from_bits(bits)])])
        assert list(apply(name, own, [values], literal=(own, constant(own, 8, bits)))) == list(
            expected
        )
