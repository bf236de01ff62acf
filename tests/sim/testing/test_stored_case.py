"""A saved case of each version keeps loading and running."""

from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import ir
from sim.cli import main
from sim.testing import Case

VERSION_1 = Path(__file__).with_name("version1_case.gir")
Y = [[1.5, -np.inf, 4, 4], [4, -0.0, np.nan, np.nan]]
PRINTED = '-5 200 0x9 "0"\n'


def test_it_loads_whole():
    case = Case.load(VERSION_1)
    assert case.groups == (3, 1, 1)
    assert {name: (value.dtype.name, value.shape) for name, value in case.args.items()} == {
        "y": ("float32", (2, 4)),
        "the log": ("int8", (2,)),
        "none": ("uint16", (0,)),
        "a": ("float32", ()),
        "pair": ("int32", (3,)),
    }
    np.testing.assert_array_equal(case.args["y"], Y)
    assert case.args["y"].view(np.uint32)[1, 1:].tolist() == [1 << 31, 0x7FC00000, 0x7FC00001]
    assert [case.args[name].tolist() for name in ("the log", "a", "pair")] == [
        [-128, 127],
        2,
        [1, 0, -5],
    ]
    _, log, spare, own, _ = case.program.buffers
    assert (log.element, log.aliases, spare.element, spare.optional) == (0, ("log",), 1, True)
    _, pair, table, unsaid = case.program.uniforms
    assert (own.contents, table.contents) == ((7, 9), (100, 200))
    assert (pair.padding, unsaid.optional) == ((1,), True)


def test_it_runs(capsys):
    results = Case.load(VERSION_1).run()
    np.testing.assert_array_equal(results["y"], 2 * np.array(Y))
    assert results["the log"].tolist() == [-128, -1]
    assert capsys.readouterr().out == PRINTED


def test_the_command_runs_it():
    result = CliRunner().invoke(main, ["run", str(VERSION_1)])
    assert result.exit_code == 0
    assert result.stdout.startswith(PRINTED) and "the log = [-128   -1]" in result.stdout


def test_a_newer_case_asks_for_an_upgrade():
    with pytest.raises(ir.ParseError, match=r"version 2.*up to version 1; upgrade"):
        Case.parse(VERSION_1.read_text().replace("gir 1", "gir 2") + "// argument of another form")
