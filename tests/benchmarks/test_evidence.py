"""Each width has its kernel, and the sections on the model count what they say."""

import re
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

import sim
from benchmarks import __main__ as command
from benchmarks.evidence import ocloc, shapes
from benchmarks.evidence.winners import WINNERS
from benchmarks.sections.widths import scores
from gen9.machine.text import listing
from sim.runtime.launch import Launch
from sim.tools.profiling import measure
from tests import oracles


@pytest.mark.parametrize(
    ("width", "reason"),
    [(8, "divergence"), (16, r"SIMD32 spills \d+ registers in the loop"), (32, "latency")],
)
def test_each_width_wins_for_its_reason(width, reason):
    workload = WINNERS[width]
    problem = workload.problem()
    report = sim.compare_widths(workload.build(), problem.args, problem.groups, sample=8)
    assert list(report.tied) == [width]
    assert re.search(reason, report.verdict)


def test_agreement_is_counted_beside_a_blind_guess():
    ours = [SimpleNamespace(best=tied[0], tied=tied) for tied in ([32], [16, 32], [16], [8, 32])]
    counts = [row[1] for row in scores([32, 32, 8, 16], ours)]
    assert counts == ["1 of 4", "2 of 4", "2 of 4", "3 of 4"]


def test_shapes_do_the_work_that_they_claim():
    oracles.program("ocloc")
    chain = shapes.chain("chain", "float", 2, "mad({a}, {b}, {a})", 32, 64, 16)
    read = shapes.read("reads", 4, 64)
    binaries = ocloc.build({shape.name: shape.source for shape in (chain, read)})
    invocations = 64 * shapes.GROUPS_RUN

    def activity(shape):
        launch = Launch(binaries[shape.name], shape.args(), shapes.GROUPS_RUN, *[None] * 3, 64)
        return measure(launch).activity

    assert activity(read).bytes_read == read.work * invocations
    counts = activity(chain).instructions
    code = listing(binaries["chain"].code)
    mads = [line for line in code if line.mnemonic.startswith("mad")]
    lanes = sum(counts[line.offset].issued * line.instruction.exec_size for line in mads)
    assert 2 * lanes == chain.work * invocations


def test_without_ocloc_the_sections_say_so(monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = CliRunner().invoke(command.main, ["model", "ocloc-widths", "--scale", "0.01"])
    assert result.exit_code == 0
    assert "ocloc is not on PATH" in result.output
