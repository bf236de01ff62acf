"""`python -m benchmarks` measures, judges and reports. No test here depends on a time."""

import json
import subprocess
import sys

import attrs
import pytest
from click.testing import CliRunner

import gen9
from benchmarks import __main__ as command
from benchmarks import machine
from benchmarks.kernels import KERNELS
from benchmarks.peers import PeerMissingError, anv_manifest
from benchmarks.report import Table, Target, markdown, summary
from benchmarks.sections import GROUPS, SECTIONS, Settings, device, quality, speed
from benchmarks.workloads import SMALL, WORKLOADS, named
from tests import oracles

QUICK = ["--scale", "0.01", "--repeats", "1", "--width", "16", "-w", "stencil"]


def invoke(*arguments):
    return CliRunner().invoke(command.main, [*QUICK, *arguments], catch_exceptions=False)


def tables(*arguments):
    result = invoke("--json", *arguments)
    assert result.exit_code == 0, result.output
    return json.loads(result.output[result.output.index("{") :])["tables"]


def measured(table):
    return [target["measured"] for target in table["targets"]]


def test_ratios_and_means_follow_from_the_times():
    oracles.lavapipe()
    [table] = tables("native", "-w", "saxpy", "--peer", "lavapipe")
    assert table["columns"] == ["workload", "gen9sim ms", "lavapipe ms", "lavapipe / gen9sim"]
    stencil, saxpy, mean = table["rows"]
    assert saxpy[3] == pytest.approx(saxpy[2] / saxpy[1])
    assert mean[3] == pytest.approx((stencil[3] * saxpy[3]) ** 0.5)
    assert measured(table) == pytest.approx([mean[3], min(stencil[3], saxpy[3]), None])


def test_held_out_table_gives_the_worst_of_each_ratio(monkeypatch):
    oracles.lavapipe()
    monkeypatch.setattr(speed, "HELD_OUT", [named("saxpy"), named("histogram")])
    [table] = tables("held-out")
    first, second, mean, worst = (row[4:] for row in table["rows"])
    assert worst == [min(first[0], second[0]), min(first[1], second[1]), max(first[2], second[2])]
    assert measured(table) == pytest.approx(mean[:1])


def test_memory_passes_are_checked_and_held_against():
    oracles.program("glslang")
    [table] = tables("bandwidth", "-w", "saxpy", "-w", "reduction")
    assert measured(table) == pytest.approx([row[1] / min(row[2:4]) for row in table["rows"][:2]])


@pytest.mark.parametrize("section", ["binaries", "shaders"])
def test_the_worst_workload_is_held_to_the_target(section):
    oracles.program("glslang")
    [table] = tables(section, "-w", "saxpy")
    assert measured(table) == pytest.approx([max(row[2] / row[1] for row in table["rows"])])


@pytest.mark.parametrize("cores", [1, 2])
def test_only_compute_bound_workloads_are_run_on_two_cores(cores, monkeypatch):
    oracles.program("glslang")
    monkeypatch.setattr(speed, "CORES", cores)
    [table] = tables("cores", "-w", "hash_loop")
    row, _ = table["rows"]
    assert measured(table) == pytest.approx([row[1] / row[2] if cores == 2 else None])


def test_latency_is_held_against_lavapipe():
    oracles.lavapipe()
    [table] = tables("latency")
    _, auto, native, theirs, *_ = table["rows"][0]
    assert measured(table) == pytest.approx([auto / theirs, native / theirs])


@pytest.mark.slow
def test_compile_time_is_held_against_lavapipe():
    oracles.lavapipe()
    [table] = tables("compile")
    _, reading, compiling, both, cached, theirs, *_ = table["rows"][0]
    assert both == pytest.approx(reading + compiling)
    assert measured(table) == pytest.approx([both / theirs, both / theirs, cached / compiling])


def test_a_group_runs_each_of_its_sections_once(monkeypatch):
    for name in SECTIONS:
        monkeypatch.setitem(SECTIONS, name, [lambda _, name=name: Table(name, [], [])])
    assert [table["title"] for table in tables("speed", "native")] == GROUPS["speed"]


def test_a_spinning_process_is_seen_as_busy():
    with subprocess.Popen(
        [sys.executable, "-c", "print(flush=True)\nwhile 1: pass"], stdout=subprocess.PIPE
    ) as spinner:
        try:
            spinner.stdout.readline()
            assert any(machine.is_busy(spinner.pid) for _ in range(1000))
        finally:
            spinner.kill()
    assert not machine.is_busy(spinner.pid)


@pytest.mark.slow
def test_cuda_twins_give_the_answer():
    [table] = tables("cudasim", "--scale", "0.2")
    assert [row[0] for row in table["rows"][:3]] == ["saxpy", "matmul", "reduction"]


def test_machine_code_is_checked_and_held_against_oclgrind():
    oracles.program("ocloc")
    oracles.oclgrind()
    [table] = tables("machine", "-w", "reduction")
    stencil, reduction, mean = table["rows"]
    assert stencil[1] in (8, 16, 32)
    assert reduction[4] == pytest.approx(reduction[3] / reduction[2])
    assert mean[4] == pytest.approx((stencil[4] * reduction[4]) ** 0.5)
    assert [target["measured"] for target in table["targets"]] == pytest.approx(
        [mean[4], min(stencil[4], reduction[4])]
    )


def test_checks_are_held_against_oclgrinds():
    oracles.program("ocloc")
    oracles.oclgrind()
    [table] = tables("checks")
    _, builder, twin, theirs, *ratios = table["rows"][0]
    assert ratios == pytest.approx([theirs / builder, theirs / twin])
    assert [target["measured"] for target in table["targets"]] == pytest.approx(ratios[:1])


def test_machine_code_without_ocloc_is_not_measured(monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = invoke("machine", "--markdown")
    assert "ocloc is not on PATH" in result.output
    assert "| at least 300 | not measured |" in result.output


@pytest.mark.slow
def test_quality_is_held_against_mesa_and_igc(monkeypatch):
    oracles.program("ocloc")
    oracles.program("glslang")
    require_mesa()
    chosen = [each for each in KERNELS if each.name in ("strip_gemm", "gated_gelu")]
    monkeypatch.setattr(quality, "TUNED", chosen)
    table = quality.tuned(Settings(WORKLOADS, [], [], 1, 0.01, progress=print))
    twin, alone, mean, _, worst = (dict(zip(table.columns, r, strict=True)) for r in table.rows)
    mesas, igcs = "instructions / Mesa's", "instructions / IGC's"
    assert mean[mesas] == pytest.approx((twin[mesas] * alone[mesas]) ** 0.5)
    assert worst[mesas] == max(twin[mesas], alone[mesas])
    assert alone[igcs] is None
    assert mean[igcs] == pytest.approx(twin[igcs])
    assert [target.measured for target in table.targets[:2]] == [mean[mesas], worst[mesas]]
    assert all(target.met is not None for target in table.targets)


def require_mesa():
    try:
        anv_manifest(25)
    except PeerMissingError as error:
        oracles.missing(str(error))


def test_quality_refuses_a_wrong_result():
    oracles.program("glslang")
    shader = named("stencil")
    problem = shader.problem(SMALL)
    theirs = quality.Figures(gen9.compile(shader.build(16)), 1, 1, 1, {}, 1)
    wrong = problem.answered_by(problem.args | {"blurred": problem.args["source"]})
    with pytest.raises(AssertionError, match="gen9sim at SIMD16 gave a wrong result"):
        quality.compare(shader, quality.Rivals(wrong, {quality.MESA: theirs}))


@pytest.mark.slow
def test_compiler_time_is_held_against_ocloc():
    oracles.program("ocloc")
    times, scaling = tables("compiler")
    _, warm, first, process, intels, *_ = times["rows"][0]
    measured = [target["measured"] for target in times["targets"]]
    assert measured == pytest.approx([warm / intels, first / intels, process / intels])
    assert [target["measured"] for target in scaling["targets"]] == pytest.approx(
        [row[6] / row[3] for row in scaling["rows"]]
    )


def test_quality_without_mesa_is_not_measured(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert invoke("quality", "--markdown").output.count("| not measured |") == 9


def test_a_target_without_its_peer_is_not_measured():
    result = invoke("interpreter", "--peer", "none", "--markdown")
    assert "| at least 100 | not measured |" in result.output


@pytest.mark.parametrize(
    ("section", "rows"), [("startup", 4), ("memory", 6), ("scaling", 12), ("kernels", 2)]
)
@pytest.mark.slow
def test_section_measures_each_of_its_targets(section, rows):
    [table] = tables(section)
    assert len(table["rows"]) == rows
    assert table["targets"]
    assert all(target["met"] is not None for target in table["targets"])


def test_a_wrong_result_fails_the_command(monkeypatch):
    oracles.program("glslang")
    wrong = attrs.evolve(named("stencil"), reference=lambda source, **_: {"blurred": source})
    monkeypatch.setattr(command, "named", lambda _: wrong)
    result = invoke("native", "--peer", "none")
    assert result.exit_code == 1
    assert "gen9sim gave a wrong result" in result.output


def test_targets_are_judged_in_both_directions():
    targets = [Target("speed", 0.5, "at least", 1), Target("cost", 1234.5, "at most", 2000)]
    assert markdown(summary([Table("", [], [], targets)])).splitlines()[-2:] == [
        "| speed | 0.5 | at least 1 | missed |",
        "| cost | 1,234 | at most 2000 | met |",
    ]


@pytest.mark.slow
def test_exec_is_held_against_lavapipe_and_against_sim_run(monkeypatch):
    oracles.lavapipe()
    oracles.intel_runtime()
    monkeypatch.setattr(device, "DRIVERS", {device.INTEL: device.DRIVERS[device.INTEL]})
    small, large, transfers, startup = tables("exec")
    *rows, _ = small["rows"]
    worst, growth = measured(small)
    assert worst == pytest.approx(max(ours / theirs for _, ours, theirs, _ in rows))
    assert growth is not None
    *ordinary, in_place = (ours / theirs for _, ours, theirs, _ in large["rows"])
    assert measured(large) == pytest.approx([max(ordinary), in_place])
    assert transfers["rows"][2][0] == "clEnqueueReadBuffer"
    assert startup["rows"][1][0] == "gen9sim exec -- true"
