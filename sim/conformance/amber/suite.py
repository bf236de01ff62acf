"""Finds scripts, and runs each under every setting."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import attrs

import ir
from sim.conformance.amber.amberscript import parse_amberscript
from sim.conformance.amber.execution import Execution, Setting
from sim.conformance.amber.reader import as_text
from sim.conformance.amber.results import Problem, Result, Status
from sim.conformance.amber.script import (
    Comparison,
    PixelProbe,
    Probe,
    RunCommand,
    Script,
    ScriptError,
    UnsupportedScriptError,
)
from sim.conformance.amber.vkscript import parse_vkscript
from sim.engines.processes import WorkerDiedError, map_in_processes
from sim.errors import MemoryFor, OutOfMemoryError

_SUFFIXES = (".amber", ".vkscript")
_MOST_NOTES = 20
_SCRIPTS_PER_JOB = 8  # fewer do not repay a worker's start


def find_scripts(paths: Iterable[Path]) -> list[Path]:
    """Lists each file that is named, and the scripts under each folder, once."""
    found: dict[Path, Path] = {}
    for path in paths:
        scripts = sorted(_scripts_under(path)) if path.is_dir() else [path]
        if not scripts:
            raise ir.Error(f"{path} holds no {' or '.join(_SUFFIXES)} file")
        for script in scripts:
            found.setdefault(Path(os.path.realpath(script)), script)
    return list(found.values())


def _scripts_under(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error

    for parent, _, names in os.walk(folder, onerror=refuse):
        yield from (Path(parent, name) for name in names if name.lower().endswith(_SUFFIXES))


def read_script(path: Path) -> Script:
    """Parses a script of either format, and refuses one that checks nothing."""
    text = as_text(path.read_bytes())
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ScriptError("the text has a zero byte; save the script as UTF-8, not UTF-16", line)
    is_amberscript = text.startswith("#!amber")
    script = parse_amberscript(text, path.parent) if is_amberscript else parse_vkscript(text)
    _refuse_vacuous(script, last_line=text.rstrip().count("\n") + 1)
    return script


def _refuse_vacuous(script: Script, last_line: int) -> None:
    commands = list(script.each_command())
    if not any(
        isinstance(command, Probe | PixelProbe)
        or (isinstance(command, Comparison) and command.buffer is not command.reference)
        for command in commands
    ):
        raise ScriptError("the script checks nothing; add an EXPECT or a probe", last_line)
    if script.shaders and not any(isinstance(command, RunCommand) for command in commands):
        message = "the script runs no shader; add a RUN or a compute command"
        raise ScriptError(message, script.shaders[0].line)


def run_script(
    path: Path, settings: Sequence[Setting] = (Setting(),), threads: int | None = None
) -> Result:
    """Runs a script, which passes if it does under every setting."""
    started = time.perf_counter()
    try:
        script = read_script(path)
    except Exception as error:
        return Result(str(path), (_problem(error),), seconds=time.perf_counter() - started)
    met: dict[Problem, list[str]] = {}
    notes: dict[str, None] = {}
    for setting in settings:
        execution = Execution(script, str(path), setting, threads)
        try:
            execution.run()
        except Exception as error:
            met.setdefault(_problem(error), []).append(str(setting))
        notes |= dict.fromkeys(execution.notes)
    problems = tuple(attrs.evolve(problem, settings=tuple(names)) for problem, names in met.items())
    return Result(str(path), problems, tuple(notes)[:_MOST_NOTES], time.perf_counter() - started)


def _problem(error: Exception) -> Problem:
    """Makes a problem of any error, so that the other scripts still run."""
    if isinstance(error, ScriptError):
        is_unsupported = isinstance(error, UnsupportedScriptError)
        status = Status.unsupported if is_unsupported else Status.failed
        return Problem(status, error.message, error.line)
    if isinstance(error, OSError):
        return Problem(Status.failed, error.strerror or str(error))
    if isinstance(error, OutOfMemoryError | WorkerDiedError):
        return Problem(Status.failed, str(error))
    if isinstance(error, MemoryError):
        return Problem(Status.failed, str(MemoryFor("the script's buffers").error(error)))
    return Problem(Status.failed, f"internal error in gen9sim: {type(error).__name__}: {error}")


def run_scripts(paths: Sequence[Path], settings: Sequence[Setting], jobs: int) -> Iterator[Result]:
    """Runs scripts in up to `jobs` processes, and gives the results in the order of `paths`."""
    jobs = min(jobs, len(paths) // _SCRIPTS_PER_JOB)
    if jobs < 2:
        yield from (run_script(path, settings) for path in paths)
        return
    # The first runs here, so that workers find the interpreter compiled.
    yield run_script(paths[0], settings)
    run = partial(run_script, settings=settings, threads=max(1, (os.cpu_count() or 1) // jobs))
    yield from map_in_processes(jobs, run, paths[1:])
