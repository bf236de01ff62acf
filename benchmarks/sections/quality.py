"""Our machine code for a shader, beside Mesa's from the same SPIR-V and IGC's from its twin."""

from __future__ import annotations

import gc
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import gen9
import sim
from benchmarks.contestants import OnPeer, bind_images
from benchmarks.filters import FILTERS
from benchmarks.kernels import KERNELS
from benchmarks.peers import Anv, PeerMissingError, compile_opencl
from benchmarks.pointers import CHASERS
from benchmarks.report import Cell, Table, Target
from benchmarks.sections.settings import Settings
from benchmarks.times import MEAN
from benchmarks.workloads import FULL, WORKLOADS, Problem, Shader
from gen9 import timing
from sim.runtime.launch import Launch
from sim.tools.profiling import measure

TUNED: list[Shader] = [*WORKLOADS, *FILTERS, *CHASERS, *KERNELS]
# Most grids still fill the part, so that an estimate is not one thread's latency.
SCALE = FULL / 32
MESA, IGC = "Mesa", "IGC"

_WORST = "the worst"
_MEDIAN = "median"
_FOLDS: dict[str, Callable[[list[float]], float]] = {
    MEAN: geometric_mean,
    _MEDIAN: median,
    _WORST: max,
}
# The most that each fold of a ratio may be, by the peer and the figure.
_RATIOS: dict[tuple[str, str], dict[str, float]] = {
    (MESA, "instructions"): {MEAN: 0.75, _WORST: 1.25},
    (MESA, "cycles"): {MEAN: 0.9},
    (MESA, "messages"): {MEAN: 0.9},
    (MESA, "compile_time"): {_MEDIAN: 10},
    (IGC, "instructions"): {MEAN: 0.9, _WORST: 1.25},
}


class Figures(NamedTuple):
    """What a binary does on a problem. `compile_time` is in seconds of CPU time."""

    binary: gen9.Binary
    instructions: int
    cycles: float
    messages: int
    issued_by_offset: dict[int, int]
    compile_time: float


class Rivals(NamedTuple):
    """A problem with its answer, and the figures of each peer that compiles its shader."""

    problem: Problem
    figures: dict[str, Figures]


class Pair(NamedTuple):
    """Our figures and a peer's, at the peer's width."""

    ours: Figures
    theirs: Figures

    def ratio(self, figure: str) -> float:
        return float(getattr(self.ours, figure) / getattr(self.theirs, figure))


def tuned(settings: Settings) -> Table:
    is_narrowed = settings.workloads != WORKLOADS
    return _measure("tuned", settings.workloads if is_narrowed else TUNED, settings)


def held_out(settings: Settings) -> Table:
    from benchmarks.kernels.unseen import UNSEEN  # a run of the tuned kernels does not load them

    return _measure("held-out", UNSEEN, settings)


def _measure(label: str, shaders: Sequence[Shader], settings: Settings) -> Table:
    pairs = {}
    gen9.compile(WORKLOADS[0].build())  # imports the passes
    for shader, rivals in measure_rivals(shaders, settings):
        pairs[shader.name] = compare(shader, rivals)
    return tabulate(label, pairs)


def measure_rivals(
    shaders: Iterable[Shader], settings: Settings
) -> Iterator[tuple[Shader, Rivals]]:
    """Runs the peers' code. Without Mesa, which gives most of the answers, there is nothing."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            mesa = Anv(25, "--capture", folder, robust=True)
        except PeerMissingError as error:
            settings.versions["Mesa 25"] = str(error)
            return
        settings.versions["Mesa 25"] = mesa.version.strip()
        with mesa:
            for shader in shaders:
                settings.progress(f"quality: {shader.name}")
                rivals = _run_mesa(mesa, Path(folder), shader, SCALE * settings.scale)
                try:
                    if source := shader.opencl_source:
                        rivals.figures[IGC] = _run_igc(source, shader, rivals.problem)
                except PeerMissingError as error:
                    settings.versions["ocloc"] = str(error)
                yield shader, rivals


def _run_mesa(mesa: Anv, folder: Path, shader: Shader, scale: float) -> Rivals:
    problem = shader.problem(scale)
    loaded = OnPeer(mesa, shader, problem)
    mesa.dispatch()
    latest = max(filter(Path.is_dir, folder.iterdir()))
    capture = sim.Capture.load(latest)
    figures = _count(capture.binary, capture.args, capture.groups, mesa.pipeline_cpu_seconds())
    shutil.rmtree(latest)
    mesa.read()
    if shader.reference is None:
        problem = problem.answered_by(loaded.args)
    _check(MESA, problem, loaded.args)
    return Rivals(problem, {MESA: figures})


def _run_igc(source: str, shader: Shader, problem: Problem) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"{shader.name}.cl")
        path.write_text(source)
        binary = gen9.load_ocloc(compile_opencl(path))
    args = problem.fresh_args()
    figures = _count(binary, args, problem.groups, 0.0, shader.workgroup_size)
    _check(IGC, problem, args)
    return figures


def compare(shader: Shader, rivals: Rivals) -> dict[str, Pair]:
    """Compiles the shader at each peer's width, and checks its results."""
    ours: dict[int, Figures] = {}
    problem, pairs = rivals.problem, {}
    for peer, theirs in rivals.figures.items():
        if (width := theirs.binary.width) not in ours:
            assert shader.spirv  # glslang runs outside the time
            gc.collect()
            start = time.thread_time()
            binary = gen9.compile(shader.from_spirv(width))
            seconds = time.thread_time() - start
            args = problem.fresh_args()
            ours[width] = _count(binary, bind_images(problem, args), problem.groups, seconds)
            _check(f"gen9sim at SIMD{width}", problem, args)
        pairs[peer] = Pair(ours[width], theirs)
    return pairs


def _count(
    binary: gen9.Binary,
    args: Mapping[str, Any],
    groups: Sequence[int],
    compile_time: float,
    workgroup_size: tuple[int, ...] | None = None,
) -> Figures:
    counted = measure(Launch(binary, args, tuple(groups), None, None, None, workgroup_size))
    assert counted.activity is not None
    cycles = timing.estimate(binary, counted.activity).cycles
    issued = {offset: counters.instructions for offset, counters in counted.by_offset.items()}
    profile = counted.profile
    return Figures(binary, profile.instructions, cycles, profile.messages, issued, compile_time)


def _check(compiler: str, problem: Problem, args: Mapping[str, Any]) -> None:
    try:
        problem.check(args)
    except AssertionError as error:
        raise AssertionError(f"{compiler} gave a wrong result: {error}") from None


def tabulate(label: str, pairs: Mapping[str, Mapping[str, Pair]]) -> Table:
    """A row for each shader, and then the folds of each ratio."""
    columns: dict[str, dict[str, Cell]] = {}
    targets = []
    for peer in (MESA, IGC):
        found = {name: each[peer] for name, each in pairs.items() if peer in each}
        columns[f"{peer}'s SIMD"] = {n: pair.theirs.binary.width for n, pair in found.items()}
        for figure in (figure for rival, figure in _RATIOS if rival == peer):
            ratios = {name: pair.ratio(figure) for name, pair in found.items()}
            folds = {how: fold([*ratios.values()]) for how, fold in _FOLDS.items() if ratios}
            heading = f"{figure.replace('_', ' ')} / {peer}'s"
            columns[heading] = {**ratios, **folds}
            targets += [
                Target(f"{label} kernels, {heading}: {how}", folds.get(how), "at most", bound)
                for how, bound in _RATIOS[peer, figure].items()
            ]
        scratch = {n: [each.binary.scratch_bytes for each in pair] for n, pair in found.items()}
        columns[f"scratch bytes : {peer}'s"] = {
            name: f"{ours} : {theirs}" for name, (ours, theirs) in scratch.items() if ours or theirs
        }
        needless = sum(ours > 0 == theirs for ours, theirs in scratch.values()) if found else None
        name = f"{label} kernels that use scratch memory where {peer} uses none"
        targets.append(Target(name, needless, "at most", 0))
    rows = [[row, *(column.get(row) for column in columns.values())] for row in (*pairs, *_FOLDS)]
    return Table(f"Machine code of the {label} kernels", ["kernel", *columns], rows, targets)
