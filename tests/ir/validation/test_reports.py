import inspect
import pickle

import pytest

import ir
from tests.ir.validation.bench import ONE, Bench, codes, diagnostics


def test_a_diagnostic_shows_the_users_line_and_the_listing():
    b = ir.Builder()
    entry, x = b.add_block("entry"), ir.Grf(2, ir.u32)
    for value in range(4):
        b.emit(entry, "mov", x, ir.Imm.of(value))
    line = inspect.currentframe().f_lineno + 1
    b.emit(entry, "sqrt", x, x)
    b.set_terminator(entry, ir.EndThread())

    (found,) = diagnostics(b.finish())
    assert found.location == ir.Location(__file__, line)
    assert str(found).splitlines() == [
        f"{__file__}:{line}: OperandType: sqrt works on f16, f32, f64, not u32",
        f'  {line} | b.emit(entry, "sqrt", x, x)',
        "    entry:",
        "      ...",
        "      r2:u32 = mov 2:u32",
        "      r2:u32 = mov 3:u32",
        "  >   r2:u32 = sqrt r2:u32",
        "      end_thread",
    ]


def test_only_python_sources_are_quoted(tmp_path):
    source = tmp_path / "notes.txt"
    source.write_text("not for the report\n")
    b = Bench()
    b.end(ir.Return(location=ir.Location(str(source), 1)))
    (found,) = diagnostics(b.finish())
    assert found.location.file == str(source)
    assert "not for the report" not in found.excerpt


def test_every_fault_is_reported_in_a_fixed_order():
    b = Bench(workgroup_size=0).lowered(ir.Property.CALLS)
    b.function("g", calls=["g"], values=[ONE])
    b.op("mov", b.u, b.add_register(ir.u32))
    b.op("xor", b.f, b.f, b.f, saturate=True)
    b.end(ir.Jump("nowhere"))
    b.add_shared_array("x", ir.u32, 0)
    assert codes(b.finish()) == [
        "InvalidWorkgroupSize",
        "InvalidLength",
        "InvalidSaturate",
        "OperandType",
        "UnknownBlock",
        "ReturnCount",
        "RecursiveCall",
        "UnwrittenRegister",
        "NotLowered",
        "NotLowered",
    ]


def test_a_faulty_instruction_still_counts_as_a_write():
    b = Bench()
    x = b.add_register(ir.u32)
    b.op("add", x, ONE)
    b.op("mov", b.u, x)
    assert codes(b.finish()) == ["OperandCount"]


def test_the_same_fault_on_two_lines_is_reported_twice():
    b = Bench()
    for _ in range(2):
        b.op("add", b.u, ONE)
    assert codes(b.finish()) == ["OperandCount"] * 2


def test_a_very_long_line_is_clipped():
    b = Bench()
    b.op("parallel_copy", [b.u], *[ONE] * 5000)
    assert len(str(diagnostics(b.finish())[0])) < 2000


def test_the_error_pickles():
    with pytest.raises(ir.ValidationError) as caught:
        ir.validate(ir.Builder().finish())
    assert pickle.loads(pickle.dumps(caught.value)).diagnostics == caught.value.diagnostics


def test_a_builder_is_not_a_program():
    with pytest.raises(ir.Error, match=r"finish\(\)"):
        ir.validate(ir.Builder())
