"""Counts one access, given its lanes that are in bounds. Importing this imports numba."""

from __future__ import annotations

from typing import Any

from sim.engines.interpreter.hook_tools import bytes_at, dwords_at, helper, lowest_lane, words_at
from sim.tools.profiling.jitted.layout import (
    BANKS,
    LINE_BYTES,
    LINE_SHIFT,
    SEEN_BITS,
    TAG_SHIFT,
    Count,
    Own,
    State,
)
from sim.tools.profiling.jitted.vectors import count_lanes, matching, stepping, within

_FEW_LINES = 2
_SLOTS = (1 << SEEN_BITS) - 1
_GOLDEN_RATIO = 0x9E3779B97F4A7C15 - (1 << 64)
_IS_ADDRESS = 1 << TAG_SHIFT - 1  # keeps an atomic's keys apart from lines and dwords


@helper
def start_message(state: Any) -> None:
    state[State.SERIAL.value] += 1
    for word in range(State.DWORDS.value, State.SEEN.value):
        state[word] = 0


@helper
def _is_new(state: Any, key: int) -> bool:
    """Adds a key to those of the current message."""
    serial, slot = state[State.SERIAL.value], key * _GOLDEN_RATIO >> 64 - SEEN_BITS
    while True:
        entry = State.SEEN.value + 2 * (slot & _SLOTS)
        if state[entry] != serial:
            state[entry], state[entry + 1] = serial, key
            return True
        if state[entry + 1] == key:
            return False
        slot += 1


@helper
def _mark(own: Any, line: int) -> None:
    # Workers share the marks. Reading first keeps them from passing cache lines to and fro.
    if own[Own.MARKS.value] and not bytes_at(own[Own.MARKS.value])[line]:
        bytes_at(own[Own.MARKS.value])[line] = 1


@helper
def _scattered_lines(own: Any, offsets: int, lanes: int) -> int:
    """Counts the lanes that are the first of their line. No step waits for the one before."""
    rest, lines = lanes, 0
    while rest:
        line, lane = dwords_at(offsets)[lowest_lane(rest)] >> LINE_SHIFT, rest & -rest
        rest ^= lane
        lines += matching(offsets, lanes, line << LINE_SHIFT, -LINE_BYTES) & lane - 1 == 0
        _mark(own, line)
    return lines


@helper
def count_lines(own: Any, offsets: int, lanes: int) -> None:
    """Takes a step for each line, and so one or two for uniform and consecutive addresses."""
    if matching(offsets, lanes, 0, own[Own.SIZE.value] - 1) != lanes:
        count_lines_by_lane(own, offsets, lanes, 1, 0)
        return
    state, lines = words_at(own[Own.STATE.value]), 0
    while lanes:
        if lines == _FEW_LINES and own[Own.IS_WHOLE.value]:
            lines += _scattered_lines(own, offsets, lanes)
            break
        line = dwords_at(offsets)[lowest_lane(lanes)] >> LINE_SHIFT
        lanes ^= matching(offsets, lanes, line << LINE_SHIFT, -LINE_BYTES)
        if own[Own.IS_WHOLE.value] or _is_new(state, own[Own.TAG.value] + line):
            lines += 1
            _mark(own, line)
    own[Count.LINES.value] += lines


@helper
def count_lines_by_lane(own: Any, offsets: int, lanes: int, scale: int, lane_bytes: int) -> None:
    """For lanes that may straddle two lines, and for private arrays, which are interleaved."""
    state = words_at(own[Own.STATE.value])
    state[State.SERIAL.value] += own[Own.IS_WHOLE.value]
    while lanes:
        lane = lowest_lane(lanes)
        lanes &= lanes - 1
        first = dwords_at(offsets)[lane] * scale + (own[Own.BASE.value] + lane) * lane_bytes
        last = first + own[Own.SIZE.value] - 1
        for line in range(first >> LINE_SHIFT, (last >> LINE_SHIFT) + 1):
            if _is_new(state, own[Own.TAG.value] + line):
                own[Count.LINES.value] += 1
                _mark(own, line)


@helper
def _is_plainly_free(own: Any, offsets: int, lanes: int) -> Any:
    """Whether the lanes lie in one row of banks, or are consecutive."""
    lane, size = lowest_lane(lanes), own[Own.SIZE.value]
    first = dwords_at(offsets)[lane]
    start = first - (first + own[Own.BASE.value] & 3)
    if within(offsets, lanes, start, 4 * BANKS - size + 1) == lanes:
        return True
    has_no_gap = lanes & lanes + (1 << lane) == 0
    return has_no_gap and stepping(offsets, lanes, first - lane * size, size) == lanes


@helper
def count_conflicts(own: Any, offsets: int, lanes: int) -> None:
    state = words_at(own[Own.STATE.value])
    if own[Own.IS_WHOLE.value]:
        if _is_plainly_free(own, offsets, lanes):
            return
        start_message(state)
    dwords, deepest = state[State.DWORDS.value], state[State.DEEPEST.value]
    while lanes:
        first = own[Own.BASE.value] + dwords_at(offsets)[lowest_lane(lanes)]
        lanes &= lanes - 1
        for dword in range(first >> 2, (first + own[Own.SIZE.value] - 1 >> 2) + 1):
            if _is_new(state, dword):
                bank = State.DEPTHS.value + (dword & BANKS - 1)
                state[bank] += 1
                dwords, deepest = dwords + 1, max(deepest, state[bank])
    conflicts = deepest - (dwords + BANKS - 1) // BANKS
    # A later access of the message may fill idle banks, and so take conflicts back.
    own[Count.CONFLICTS.value] += conflicts - state[State.CONFLICTS.value]
    state[State.DWORDS.value], state[State.DEEPEST.value] = dwords, deepest
    state[State.CONFLICTS.value] = conflicts


@helper
def count_collisions(own: Any, offsets: int, lanes: int) -> None:
    state, rest, addresses = words_at(own[Own.STATE.value]), lanes, 0
    while rest:
        offset, lane = dwords_at(offsets)[lowest_lane(rest)], rest & -rest
        rest ^= lane
        if own[Own.IS_WHOLE.value]:
            addresses += matching(offsets, lanes, offset, -1) & lane - 1 == 0
        else:
            addresses += _is_new(state, own[Own.TAG.value] + _IS_ADDRESS + offset)
    own[Count.COLLISIONS.value] += count_lanes(lanes) - addresses
