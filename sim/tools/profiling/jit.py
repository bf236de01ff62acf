"""The hook that counts each block and each access. Importing this imports numba."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir as llvm_ir
from numba import extending, types

from sim.engines.abi import Range
from sim.engines.interpreter.bytecode import CHUNK_LANES, MAX_LANES, WORD_BYTES, Site, Word
from sim.engines.interpreter.hook_tools import (
    argument,
    bytes_at,
    compile_hook,
    dwords_at,
    helper,
    lowest_lane,
    nth_range,
    range_number,
    words_at,
)
from sim.tools.profiling.abi import (
    BANKS,
    LINE_BYTES,
    LINE_SHIFT,
    SEEN_BITS,
    TAG_SHIFT,
    THREAD_SHIFT,
    Count,
    Own,
    ProbeRole,
    WorkerState,
)

_I32, _I64 = llvm_ir.IntType(32), llvm_ir.IntType(64)
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic


def _test_of(count: int) -> Callable[..., Any]:
    """Makes a vector test of `count` dwords. The frame has room to read 32 anywhere."""
    vector = llvm_ir.VectorType(_I32, count)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def splat(word: Any) -> Any:
            first = builder.insert_element(vector(None), builder.trunc(word, _I32), _I32(0))
            return builder.shuffle_vector(first, first, vector(None))

        dwords = builder.load(builder.inttoptr(args[0], vector.as_pointer()), align=4)
        start, step, mask, span = map(splat, args[1:])
        expected = builder.add(start, builder.mul(step, vector(list(range(count)))))
        passed = builder.icmp_unsigned("<", builder.and_(builder.sub(dwords, expected), mask), span)
        return builder.zext(builder.bitcast(passed, llvm_ir.IntType(count)), _I64)

    def test(_: Any, address: Any, start: Any, step: Any, mask: Any, span: Any) -> Any:
        """Whether `(dword - start - step * lane) & mask < span`, without sign."""
        return types.int64(*(types.int64,) * 5), generate

    return _intrinsic(test)


_HALF_LANES = MAX_LANES // 2
_test_chunk, _test_half, _test_all = map(_test_of, (CHUNK_LANES, _HALF_LANES, MAX_LANES))


@_intrinsic
def _count_lanes(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.int64), generate


@helper
def _within(dwords: int, lanes: int, start: int, span: int) -> Any:
    """The lanes whose dword is at least `start`, and less than `span` beyond it."""
    if lanes >> _HALF_LANES:
        return lanes & _test_all(dwords, start, 0, -1, span)
    if lanes >> CHUNK_LANES:
        return lanes & _test_half(dwords, start, 0, -1, span)
    return lanes & _test_chunk(dwords, start, 0, -1, span)


@helper
def _matching(dwords: int, lanes: int, start: int, mask: int) -> Any:
    """The lanes whose dword has none of `mask`'s bits, once `start` is taken away."""
    if lanes >> _HALF_LANES:
        return lanes & _test_all(dwords, start, 0, mask, 1)
    if lanes >> CHUNK_LANES:
        return lanes & _test_half(dwords, start, 0, mask, 1)
    return lanes & _test_chunk(dwords, start, 0, mask, 1)


@helper
def _stepping(dwords: int, lanes: int, start: int, step: int) -> Any:
    """The lanes whose dword is `start + step * lane`."""
    return lanes & _test_all(dwords, start, step, -1, 1)


_FEW_LINES = 2
_SLOTS = (1 << SEEN_BITS) - 1
_GOLDEN_RATIO = 0x9E3779B97F4A7C15 - (1 << 64)
_IS_ADDRESS = 1 << TAG_SHIFT - 1  # keeps an atomic's keys apart from lines and dwords


@helper
def _start_message(state: Any) -> None:
    state[WorkerState.SERIAL.value] += 1
    for word in range(WorkerState.DWORDS.value, WorkerState.SEEN.value):
        state[word] = 0


@helper
def _is_new(state: Any, key: int) -> bool:
    """Adds a key to those of the current message, and says whether it is new."""
    serial, slot = state[WorkerState.SERIAL.value], key * _GOLDEN_RATIO >> 64 - SEEN_BITS
    while True:
        entry = WorkerState.SEEN.value + 2 * (slot & _SLOTS)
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
        lines += _matching(offsets, lanes, line << LINE_SHIFT, -LINE_BYTES) & lane - 1 == 0
        _mark(own, line)
    return lines


@helper
def _count_lines(own: Any, offsets: int, lanes: int) -> None:
    """Counts the cache lines of an access, in a step for each, so mostly in one or two."""
    if _matching(offsets, lanes, 0, own[Own.SIZE.value] - 1) != lanes:
        _count_lines_by_lane(own, offsets, lanes, 1, 0)
        return
    state, lines = words_at(own[Own.STATE.value]), 0
    while lanes:
        if lines == _FEW_LINES and own[Own.IS_WHOLE.value]:
            lines += _scattered_lines(own, offsets, lanes)
            break
        line = dwords_at(offsets)[lowest_lane(lanes)] >> LINE_SHIFT
        lanes ^= _matching(offsets, lanes, line << LINE_SHIFT, -LINE_BYTES)
        if own[Own.IS_WHOLE.value] or _is_new(state, own[Own.TAG.value] + line):
            lines += 1
            _mark(own, line)
    own[Count.LINES.value] += lines


@helper
def _count_lines_by_lane(own: Any, offsets: int, lanes: int, scale: int, lane_bytes: int) -> None:
    """Counts the lines of lanes that may straddle two, and of interleaved private arrays."""
    state = words_at(own[Own.STATE.value])
    state[WorkerState.SERIAL.value] += own[Own.IS_WHOLE.value]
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
    if _within(offsets, lanes, start, 4 * BANKS - size + 1) == lanes:
        return True
    has_no_gap = lanes & lanes + (1 << lane) == 0
    return has_no_gap and _stepping(offsets, lanes, first - lane * size, size) == lanes


@helper
def _count_conflicts(own: Any, offsets: int, lanes: int) -> None:
    state = words_at(own[Own.STATE.value])
    if own[Own.IS_WHOLE.value]:
        if _is_plainly_free(own, offsets, lanes):
            return
        _start_message(state)
    dwords, deepest = state[WorkerState.DWORDS.value], state[WorkerState.DEEPEST.value]
    while lanes:
        first = own[Own.BASE.value] + dwords_at(offsets)[lowest_lane(lanes)]
        lanes &= lanes - 1
        for dword in range(first >> 2, (first + own[Own.SIZE.value] - 1 >> 2) + 1):
            if _is_new(state, dword):
                bank = WorkerState.DEPTHS.value + (dword & BANKS - 1)
                state[bank] += 1
                dwords, deepest = dwords + 1, max(deepest, state[bank])
    conflicts = deepest - (dwords + BANKS - 1) // BANKS
    # A later access of the message may fill idle banks, and so take conflicts back.
    own[Count.CONFLICTS.value] += conflicts - state[WorkerState.CONFLICTS.value]
    state[WorkerState.DWORDS.value], state[WorkerState.DEEPEST.value] = dwords, deepest
    state[WorkerState.CONFLICTS.value] = conflicts


@helper
def _count_collisions(own: Any, offsets: int, lanes: int) -> None:
    state, rest, addresses = words_at(own[Own.STATE.value]), lanes, 0
    while rest:
        offset, lane = dwords_at(offsets)[lowest_lane(rest)], rest & -rest
        rest ^= lane
        if own[Own.IS_WHOLE.value]:
            addresses += _matching(offsets, lanes, offset, -1) & lane - 1 == 0
        else:
            addresses += _is_new(state, own[Own.TAG.value] + _IS_ADDRESS + offset)
    own[Count.COLLISIONS.value] += _count_lanes(lanes) - addresses


@helper
def _count_by_address(own: Any, addresses: Any, lanes: int) -> None:
    """Counts the lines and the collisions of the lanes that reach memory."""
    state, directory = words_at(own[Own.STATE.value]), own[Own.DIRECTORY.value]
    state[WorkerState.SERIAL.value] += own[Own.IS_WHOLE.value]
    while lanes:
        address, size = addresses[lowest_lane(lanes)], own[Own.SIZE.value]
        lanes &= lanes - 1
        number = range_number(directory, address, size, own[Own.WRITES.value])
        if number < 0:
            continue
        marks = bytes_at(words_at(own[Own.MARKS.value])[number])
        start = nth_range(directory, number)[Range.START.value]
        offset = address - start + (start & LINE_BYTES - 1)
        for line in range(offset >> LINE_SHIFT, (offset + size - 1 >> LINE_SHIFT) + 1):
            own[Count.LINES.value] += _is_new(state, (start >> LINE_SHIFT) + line << 1)
            if not marks[line]:
                marks[line] = 1
        if own[Own.IS_ATOMIC.value]:  # whose address is even, so that these keys are the odd ones
            own[Count.COLLISIONS.value] += not _is_new(state, address | 1)


def _count(frame: int, site: int, lanes: int) -> None:
    own = words_at(site + Site.OWN.value * WORD_BYTES)
    role, state = own[Own.ROLE.value], words_at(own[Own.STATE.value])
    if role <= ProbeRole.THREAD.value:
        first_invocation = words_at(frame)[Word.FIRST_INVOCATION.value]
        thread = WorkerState.THREADS.value + (first_invocation >> THREAD_SHIFT)
        if role == ProbeRole.THREAD.value:
            state[WorkerState.LONGEST.value] = max(state[WorkerState.LONGEST.value], state[thread])
            state[thread] = 0
            return
        state[thread] += own[Own.SIZE.value]
        own[Own.RUNS.value] += 1
        own[Own.LANES.value] += _count_lanes(lanes)
        if role == ProbeRole.BRANCH.value:
            not_taken = _matching(argument(frame, site, 0), lanes, 0, -1)
            own[Own.SPLITS.value] += (not_taken != 0) & (not_taken != lanes)
        return
    if role == ProbeRole.MESSAGE.value:
        _start_message(state)
        return
    offsets, lines = argument(frame, site, 0), own[Count.LINES.value]
    if role == ProbeRole.ADDRESSED.value:
        _count_by_address(own, words_at(offsets), lanes)
    else:
        lanes = _within(offsets, lanes, 0, own[Own.LIMIT.value])
        if not lanes:
            return
        if role == ProbeRole.SHARED.value:
            _count_conflicts(own, offsets, lanes)
        elif role == ProbeRole.PRIVATE.value:
            width = words_at(frame)[Word.WIDTH.value]
            _count_lines_by_lane(own, offsets, lanes, width, own[Own.SIZE.value])
        else:
            _count_lines(own, offsets, lanes)
        if role == ProbeRole.SCRATCH.value:
            own[Own.PLACE.value] = dwords_at(offsets)[lowest_lane(lanes)]
        own[Own.BYTES.value] += _count_lanes(lanes) * own[Own.SIZE.value]
        if own[Own.IS_ATOMIC.value]:
            _count_collisions(own, offsets, lanes)
    if own[Count.LINES.value] > lines:
        if own[Own.IS_WHOLE.value] or not state[WorkerState.IS_NONEMPTY.value]:
            own[Count.NONEMPTY.value] += 1
        state[WorkerState.IS_NONEMPTY.value] = 1


def compiled() -> Any:
    return compile_hook(_count)
