"""The hook on each block and each access. Importing this imports numba."""

from __future__ import annotations

from typing import Any

from sim.engines.interpreter.hook_tools import argument, compile_hook, words_at
from sim.engines.interpreter.layout import WORD_BYTES, Site, Word
from sim.tools.profiling.jitted.accesses import (
    count_collisions,
    count_conflicts,
    count_lines,
    count_lines_by_lane,
    start_message,
)
from sim.tools.profiling.jitted.layout import THREAD_SHIFT, Own, Role, State
from sim.tools.profiling.jitted.vectors import count_lanes, matching, within


def _count(frame: int, site: int, lanes: int) -> None:
    own = words_at(site + Site.OWN.value * WORD_BYTES)
    role, state = own[Own.ROLE.value], words_at(own[Own.STATE.value])
    if role <= Role.THREAD.value:
        first_invocation = words_at(frame)[Word.FIRST_INVOCATION.value]
        thread = State.THREADS.value + (first_invocation >> THREAD_SHIFT)
        if role == Role.THREAD.value:
            state[State.LONGEST.value] = max(state[State.LONGEST.value], state[thread])
            state[thread] = 0
            return
        state[thread] += own[Own.SIZE.value]
        own[Own.RUNS.value] += 1
        own[Own.LANES.value] += count_lanes(lanes)
        if role == Role.BRANCH.value:
            not_taken = matching(argument(frame, site, 0), lanes, 0, -1)
            own[Own.SPLITS.value] += (not_taken != 0) & (not_taken != lanes)
        return
    if role == Role.MESSAGE.value:
        start_message(state)
        return
    offsets = argument(frame, site, 0)
    lanes = within(offsets, lanes, 0, own[Own.LIMIT.value])
    if not lanes:
        return
    if role == Role.GLOBAL.value:
        count_lines(own, offsets, lanes)
    elif role == Role.SHARED.value:
        count_conflicts(own, offsets, lanes)
    else:
        width = words_at(frame)[Word.WIDTH.value]
        count_lines_by_lane(own, offsets, lanes, width, own[Own.SIZE.value])
    if own[Own.IS_ATOMIC.value]:
        count_collisions(own, offsets, lanes)


def compiled() -> Any:
    return compile_hook(_count)
