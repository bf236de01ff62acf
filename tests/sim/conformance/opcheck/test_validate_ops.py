import json
from functools import partial

import attrs
import numpy as np
import pytest
from click.testing import CliRunner

import gen9
import ir
from ir import opcodes
from ir.graph.operators import OPERATORS
from sim.cli.validate_ops import validate_ops
from sim.conformance.opcheck import judge, plan
from sim.reference import arithmetic, tensors


def invoke(options):
    return CliRunner().invoke(
        validate_ops, ["--jobs", "1", *options.split()], catch_exceptions=False
    )


def failed_columns(result):
    assert result.exit_code == 1
    return {row["column"] for row in json.loads(result.stdout)["results"] if not row["passed"]}


def test_every_opcode_and_type_has_a_case_of_its_own_name():
    whole = plan.select_cases()
    assert not whole.missing
    assert len(set(whole.cases)) == len(whole.cases)


def test_a_filtered_run_prints_its_table():
    result = invoke("--op add,sin --op atomic_min --type f32 --width 16")
    assert result.exit_code == 0, result.output
    rows = {line.split()[0]: line.split() for line in result.stdout.splitlines() if "pass " in line}
    assert list(rows) == ["add", "sin", "atomic_min"]
    assert rows["add"][3:] == ["0", "pass", "pass", "pass", "pass"]
    assert "kernels" in result.stderr


def test_json_has_a_row_for_each_width_and_column():
    report = json.loads(invoke("--op not --type u8 --engine interpreter --json").stdout)
    assert report["passed"]
    rows = [(row["opcode"], row["type"], row["width"], row["column"]) for row in report["results"]]
    assert rows == [("not", "u8", width, "interpreter") for width in (8, 16, 32)]


def test_worker_processes_give_the_same_report():
    options = "--op xor --engine interpreter --json"
    assert invoke(f"{options} --jobs 2").stdout == invoke(options).stdout


@pytest.mark.parametrize(
    "options",
    ["--op ad", "--type f8", "--width 4", "--engine gpu", "--op sin --type u8", "--op add,"],
)
def test_a_filter_that_matches_nothing_is_a_wrong_call(options):
    assert invoke(options).exit_code == 2


@pytest.mark.parametrize(
    ("name", "type", "wrong"),
    [
        ("fma", "f64", lambda t, a, b, c: a * b + c),
        ("fma", "f32", lambda t, a, b, c: a * b + c),  # in float64, so it rounds twice
        ("min", "f32", lambda t, a, b: np.minimum(a, b)),
        ("sub", "f16", lambda t, a, b: -(b - a)),  # only the sign of zero differs
        ("sin", "f32", lambda t, a: np.sin(a) * (1 + 2**-21)),
        ("quotient", "i64", lambda t, a, b: a // np.where(b == 0, 1, b)),
    ],
)
def test_a_wrong_definition_fails(monkeypatch, name, type, wrong):
    monkeypatch.setitem(arithmetic.DEFINITIONS, name, wrong)
    result = invoke(f"--op {name} --type {type} --width 8 --engine interpreter --json")
    assert failed_columns(result) == {"interpreter"}


def test_an_opcode_with_no_case_fails(monkeypatch):
    monkeypatch.setitem(opcodes.OPCODES, "average", attrs.evolve(opcodes.ADD, name="average"))
    result = invoke("--op average --type u8")
    assert result.exit_code == 1
    assert "average u8 has no case" in result.stdout


def test_a_column_that_writes_nothing_fails_alone(monkeypatch):
    monkeypatch.setitem(judge.COLUMNS, "idle", lambda program, arguments, groups: None)
    result = invoke("--op mov --type f32 --width 8 --engine interpreter,idle --json")
    assert failed_columns(result) == {"idle", "same bits"}


def test_a_crash_is_blamed_on_its_own_case(monkeypatch):
    def fragile(program, arguments, groups):
        if any(instruction.saturate for instruction in program.instructions()):
            raise RuntimeError("cannot saturate")
        judge.COLUMNS["interpreter"](program, arguments, groups)

    monkeypatch.setitem(judge.COLUMNS, "fragile", fragile)
    result = invoke("--op sqrt --type f32 --width 8 --engine fragile")
    assert result.exit_code == 1
    blamed = [line for line in result.stdout.splitlines() if "cannot saturate" in line]
    assert blamed
    assert all("saturated" in line for line in blamed)


def test_a_case_that_does_not_compile_fails_with_the_reason(monkeypatch):
    def refuse(program):
        if any(instruction.saturate for instruction in program.instructions()):
            raise ir.BuildError("cannot saturate")
        return program

    passes = [ir.Pass("refuse", refuse), *gen9.PIPELINE]
    monkeypatch.setattr(gen9, "compile", partial(gen9.compile, pipeline=passes))
    result = invoke("--op sqrt --type f32 --width 8 --engine compiled")
    assert result.exit_code == 1
    blamed = [line for line in result.stdout.splitlines() if "NotCompiledError" in line]
    assert blamed
    for line in blamed:
        assert all(words in line for words in ("saturated", "cannot saturate", "pass 'refuse'"))


def test_the_compiled_column_runs_what_the_compiler_gives(monkeypatch):
    def and_for_xor(program):
        return ir.parse(str(program).replace(" xor ", " and "))

    passes = [ir.Pass("and-for-xor", and_for_xor), *gen9.PIPELINE]
    monkeypatch.setattr(gen9, "compile", partial(gen9.compile, pipeline=passes))
    result = invoke("--op xor --type u32 --width 8 --engine interpreter,compiled --json")
    assert failed_columns(result) == {"compiled", "same bits"}


def test_tensor_operators_take_the_filters():
    result = invoke("--op transpose --type i32 --width 16 --json")
    assert result.exit_code == 0, result.output
    (row,) = json.loads(result.stdout)["results"]
    assert (row["opcode"], row["type"], row["width"]) == ("tensor.transpose", "i32", 16)


def test_a_wrong_tensor_definition_fails(monkeypatch):
    monkeypatch.setitem(tensors.DEFINITIONS, "rsqrt", lambda x: (1 + 2**-19) / np.sqrt(x))
    assert failed_columns(invoke("--op tensor.rsqrt --json")) == {"compiled"}


def test_a_tensor_operator_with_no_case_fails(monkeypatch):
    monkeypatch.setitem(OPERATORS, "pad", attrs.evolve(OPERATORS["reshape"], name="pad"))
    result = invoke("--op pad")
    assert result.exit_code == 1
    assert "tensor.pad f32 has no case" in result.stdout
