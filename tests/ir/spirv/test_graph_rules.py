"""The graph rules on modules, against the shared cases."""

import re

import pytest
from click.testing import CliRunner

from sim.cli import main
from tests import oracles
from tests.ir.spirv.assembly import binary, codes, spirv_val_accepts

# The rules that spirv-val checks, by the numbers that the cases give them.
RULES = """
    G1=GraphInputCount G2=GraphWithoutOutput G3=GraphInterfaceKind G4=GraphConstantType
    G5=DuplicateGraphConstantId G6=EntryPointNotGraph G7=InterfaceCount G8=InterfaceNotVariable
    G9=InterfaceType G10=GraphTypeKind G11=InputIndexType G12=InputElementIndexType
    G13=InputIndexRange G14=InputNotArray G15=InputElementRange G16=InputElementType G17=InputType
    G18=OutputIndexType G19=OutputElementIndexType G20=OutputIndexRange G21=OutputNotArray
    G22=OutputElementRange G23=OutputElementType G24=OutputType G25=InputReadTwice
    G26=OutputSetTwice
"""
CODE_OF_RULE = dict(rule.split("=") for rule in RULES.split())


def test_each_case_breaks_its_own_rule_and_no_other(tmp_path):
    table = oracles.shared("spirv-rules", "README.md").read_text()
    expected = {
        name: {CODE_OF_RULE[rule]}
        for rule, invalid in re.findall(r"^\| (G\d+) \|[^|]*\|([^|]*)\|", table, re.MULTILINE)
        for name in re.findall(r"`(.+?)`", invalid)
    }
    paths = sorted(oracles.shared("spirv-rules", "graph").glob("*.spvasm"))
    assert (len(paths), len(expected), len(CODE_OF_RULE)) == (59, 38, 26)
    for path in paths:
        text = path.read_text()
        data = binary(text, re.search(r"target-env: (\S+)", text)[1])
        assert codes(data) == expected.get(path.stem, set()), path.stem
        (tmp_path / "case.spv").write_bytes(data)
        result = CliRunner().invoke(main, ["validate", str(tmp_path / "case.spv")])
        assert result.exit_code == ("expect: invalid" in text), result.output


def test_the_command_names_the_line_of_the_assembly():
    oracles.program("spirv-as")
    path = oracles.shared("spirv-rules", "graph", "input-index-past-end.spvasm")
    lines = path.read_text().splitlines()
    line = next(at for at, text in enumerate(lines, 1) if "= OpGraphInputARM" in text)
    result = CliRunner().invoke(main, ["validate", str(path)])
    assert result.exit_code == 1
    assert f"{path}:{line}: InputIndexRange" in result.output


def edited(case, old, new):
    text = oracles.shared("spirv-rules", f"{case}.spvasm").read_text()
    assert text.count(old) == 1
    return binary(text.replace(old, new), "vulkan1.3")


SET = "OpGraphSetOutputARM %x %uint_0"


@pytest.mark.parametrize(
    ("case", "old", "new", "code"),
    [
        ("graph/output-index-last", SET, "", "OutputNotSet"),
        (
            "graph/input-element-last",
            SET,
            f"%all = OpGraphInputARM %tensors %uint_0\n{SET}",
            "InputReadTwice",
        ),
        ("run/add-mul", "ADD %a %b", "ADD %a %no_shift", "OperandTypes"),
        ("run/add-mul", "ADD %a %b", "ADD %a %uint_0", "OperandTypes"),
        ("run/add-mul", "ADD %a %b", "ADD %b %b", "OperandTypes"),
    ],
)
def test_faults_that_spirv_val_lets_through(case, old, new, code):
    data = edited(case, old, new)
    assert codes(data) == {code}
    assert spirv_val_accepts(data, target_env="vulkan1.3")


@pytest.mark.parametrize(
    ("case", "old", "new", "expected"),
    [
        ("run/add-mul", "ADD %a %b", "ADD %a %out", {"IdUsedBeforeDefinition"}),
        ("run/add-mul", "ADD %a %b", "POW %a %b", set()),
        ("graph/two-graphs-same-indices", '"second"', '"first"', {"DuplicateEntryPointName"}),
        (
            "graph/input-element-last",
            "%uint_0 %uint_2",
            "%uint_0 %uint_2 %uint_0",
            {"InputNotArray"},
        ),
        ("graph/passthrough", SET, "OpGraphSetOutputARM %float %uint_0", {"IdOfWrongKind"}),
    ],
)
def test_other_edits(case, old, new, expected):
    assert codes(edited(case, old, new)) == expected


def test_an_array_set_by_element_and_then_whole():
    text = oracles.shared("spirv-rules", "graph", "input-whole-array.spvasm").read_text()
    entry = "OpGraphEntryPointARM %graph"
    text = text.replace(entry, f"%one = OpGraphConstantARM %tensor 0\n{entry}")
    data = binary(
        text.replace(SET, f"OpGraphSetOutputARM %one %uint_0 %uint_0\n{SET}"), "vulkan1.3"
    )
    assert codes(data) == {"OutputSetTwice"}
    assert spirv_val_accepts(data, target_env="vulkan1.3")
