"""Tells the user how far a comparison has come."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from sim.errors import ArgumentError

# Takes the width, the workgroups that are done at that width, and the number that will run.
Listener: TypeAlias = Callable[[int, int, int], object]


@contextmanager
def listening(progress: Listener | bool | None) -> Iterator[Listener | None]:
    if callable(progress):
        yield progress
    elif not isinstance(progress, bool | None):
        raise ArgumentError(
            f"progress is {progress!r}; give True, False or a function of (width, done, total)"
        )
    elif progress or (progress is None and sys.stderr is not None and sys.stderr.isatty()):
        with _bars() as listener:
            yield listener
    else:
        yield None


@contextmanager
def _bars() -> Iterator[Listener]:
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    bars = progress.Progress(
        "{task.description}",
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        "workgroups",
        progress.TimeRemainingColumn(),
        console=console,
        transient=console.is_terminal,
        redirect_stdout=False,
    )
    tasks: dict[int, progress.TaskID] = {}

    def show(width: int, done: int, total: int) -> None:
        if width not in tasks:
            tasks[width] = bars.add_task(f"SIMD{width}", total=total)
        bars.update(tasks[width], completed=done)

    with bars:
        yield show
