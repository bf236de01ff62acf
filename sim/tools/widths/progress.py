"""Tells a function, or bars on a terminal, how far a comparison or a sweep has come."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from sim.errors import ArgumentError

# Takes the stage of the work, how much of it is done, and how much there is.
Listener: TypeAlias = Callable[[Any, int, int], object]


@contextmanager
def listening(
    progress: Listener | bool | None, parameters: str, title: str, unit: str
) -> Iterator[Listener | None]:
    """Gives the function that is told of progress, if there is one, and shows its bars.

    `parameters` spells those of a user's function, and `title` formats a stage for its bar.
    """
    if callable(progress):
        yield progress
    elif not isinstance(progress, bool | None):
        raise ArgumentError(
            f"progress is {progress!r}; give True, False or a function of {parameters}"
        )
    elif progress or (progress is None and sys.stderr is not None and sys.stderr.isatty()):
        with _bars(title, unit) as listener:
            yield listener
    else:
        yield None


@contextmanager
def _bars(title: str, unit: str) -> Iterator[Listener]:
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    bars = progress.Progress(
        "{task.description}",
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        unit,
        progress.TimeRemainingColumn(),
        console=console,
        transient=console.is_terminal,
        redirect_stdout=False,
        redirect_stderr=False,  # a forked worker could find the console's lock taken
    )
    tasks: dict[object, progress.TaskID] = {}

    def show(stage: object, done: int, total: int) -> None:
        if stage not in tasks:
            tasks[stage] = bars.add_task(title.format(stage), total=total)
        bars.update(tasks[stage], completed=done, total=total)

    with bars:
        yield show
