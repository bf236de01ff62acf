"""Names the best width, and says why in a sentence."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from gen9.timing import MARGIN
from sim.tools.widths.causes import Run, bound_in_words, why_slower
from sim.tools.widths.sampling import Sample
from sim.tools.widths.wording import listed


class Verdict(NamedTuple):
    best: Run
    tied: tuple[int, ...]
    sentence: str


def judge(
    runs: Sequence[Run], illegal: Sequence[int], failed: Sequence[int], sample: Sample | None
) -> Verdict:
    """`runs` are by rising width. `failed` has those of the illegal widths whose run failed."""
    best = min(runs, key=lambda run: run.cycles)
    tied = [run for run in runs if run.cycles <= best.cycles * (1 + MARGIN)]
    slower = sorted((run for run in runs if run not in tied), key=lambda run: run.cycles)
    widths = tuple(run.width for run in tied)
    if len(runs) == 1:
        only = "legal width" if illegal else "width that ran"
        text = f"SIMD{best.width} is the only {only}, and by the estimate {_bound_by(tied)}"
    elif len(tied) == 1:
        saved = min(1 - best.cycles / slower[0].cycles, 0.99)
        text = (
            f"SIMD{best.width} wins, with an estimated {saved:.0%} less time than "
            f"SIMD{slower[0].width}, because {_causes(slower, best)}"
        )
    else:
        text = f"{listed(widths)} tie, with estimates within {MARGIN:.0%}: {_bound_by(tied)}"
        if slower:
            text += f"; SIMD{slower[0].width} loses because it {why_slower(slower[0], best).words}"
    if len({math.prod(run.activity.workgroup_size) for run in runs}) > 1:
        text += "; but the workgroup sizes differ, so the widths may not do the same work"
    if failed:
        text += f"; beware that the run failed at {listed(failed)}"
    if sample:
        text += f"; all this is scaled up from {sample}"
    return Verdict(best, widths, f"{text}.")


def _bound_by(tied: Sequence[Run]) -> str:
    bounds = [bound_in_words(run) for run in tied]
    if len({words.partition(" at ")[0] for words in bounds}) == 1:
        return f"{('it is', 'both are', 'all are')[len(tied) - 1]} bound by {bounds[-1]}"
    *others, last = (
        f"SIMD{run.width} is bound by {bound}" for run, bound in zip(tied, bounds, strict=True)
    )
    return f"{', '.join(others)} and {last}"


def _causes(slower: Sequence[Run], best: Run) -> str:
    """Of two widths that lose for one reason, the closer stands for both."""
    clauses: dict[str, str] = {}
    for run in slower:
        kind, words = why_slower(run, best)
        clauses.setdefault(kind, f"SIMD{run.width} {words}")
    return ", and ".join(clauses.values())
