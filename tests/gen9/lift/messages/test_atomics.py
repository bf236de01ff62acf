"""Every atomic operation, against numpy one lane at a time."""

import numpy as np
import pytest

from tests.gen9.lift.messages.bench import CHOSEN, TABLE, A, B, State, check, kernel

# By code: the type that it works in, its operands, and what it leaves in memory.
INTEGER = {
    1: ("u", 1, lambda old, x, _: old & x),
    2: ("u", 1, lambda old, x, _: old | x),
    3: ("u", 1, lambda old, x, _: old ^ x),
    4: ("u", 1, lambda old, x, _: x),
    5: ("u", 0, lambda old, x, _: old + 1),
    6: ("u", 0, lambda old, x, _: old - 1),
    7: ("u", 1, lambda old, x, _: old + x),
    8: ("u", 1, lambda old, x, _: old - x),
    9: ("u", 1, lambda old, x, _: x - old),
    10: ("i", 1, lambda old, x, _: np.maximum(old, x)),
    11: ("i", 1, lambda old, x, _: np.minimum(old, x)),
    12: ("u", 1, lambda old, x, _: np.maximum(old, x)),
    13: ("u", 1, lambda old, x, _: np.minimum(old, x)),
    14: ("u", 2, lambda old, x, y: np.where(old == x, y, old)),
    15: ("u", 0, lambda old, x, _: old - 1),
}
FLOAT = {
    1: ("f", 1, lambda old, x, _: np.where(old == x, old, np.fmax(old, x))),
    2: ("f", 1, lambda old, x, _: np.where(old == x, x, np.fmin(old, x))),
    3: ("f", 2, lambda old, x, y: np.where(old == x, y, old)),
}
PREDEC = 15
SLOTS = np.array([0, 0, 1, 3, 0, 2, 3, 2, 1, 1, 0, 2, 3, 3, 1, 0], np.uint64)


def check_operations(operations, codes, control, lanes, size, a64, returns=True):
    """One kernel runs each of `codes` on four elements of its own, which its lanes share."""
    before, row, lines = State(), lanes * size // 32, []
    dtype = np.dtype(f"{operations[codes[0]][0]}{size}")
    x, y = before.r(16, lanes, dtype), before.r(16 + row, lanes, dtype)
    if dtype.kind == "f":
        x[:], y[:] = np.resize([9, -0.0, np.nan, 1, 4, 3, -7, 2.5], lanes), np.arange(lanes) + 4
        before.a.view(dtype)[:] = before.b.view(dtype)[:] = np.resize([0, np.nan, 2.5, -1], 256)
    else:
        before.a.view(dtype)[::4] = x[1]
    places = []
    for n, code in enumerate(codes):
        offsets = (SLOTS[:lanes] + 4 * n) * size
        places.append(np.resize(np.uint64([A, A, A, B] if a64 else [A]), lanes) + offsets)
        before.r(20 + 4 * n, lanes, "u8" if a64 else "u4")[:] = places[n] if a64 else offsets
        descriptor = control | code << 8 | returns * (1 << 13 | row << 20)
        data = operations[code][1] * row
        lines.append(
            f"(f0.0) sends ({lanes}) {f'r{22 + 4 * n}' if returns else 'null'} r{20 + 4 * n} "
            f"{'r16' if data else 'null'} {data << 6 | 0xC} {descriptor:#x}"
        )

    after = before.copy()
    for n, code in enumerate(codes):
        kind, _, update = operations[code]
        for lane in np.flatnonzero(CHOSEN[:lanes]):
            cell = after.at(places[n][lane], size).view(f"{kind}{size}")
            old = cell.copy()
            cell[:] = update(old, *(v[lane : lane + 1].view(old.dtype) for v in (x, y)))
            if returns:
                after.r(22 + 4 * n, lanes, old.dtype)[lane] = (cell if code == PREDEC else old)[0]
    check(kernel("\n".join(lines)), before, after)


THIRDS = [range(1, 6), range(6, 11), range(11, 16)]


@pytest.mark.parametrize("codes", THIRDS, ids=str)
def test_integer_atomics_on_a_surface(codes):
    check_operations(INTEGER, codes, 0x04008000, 16, 4, a64=False)


@pytest.mark.parametrize("codes", THIRDS, ids=str)
def test_64_bit_atomics_by_address(codes):
    check_operations(INTEGER, codes, 0x040490FF, 8, 8, a64=True)


def test_32_bit_atomics_by_address():
    check_operations(INTEGER, (7, 11, 14, 15), 0x040480FF, 8, 4, a64=True)


def test_atomics_with_no_response():
    check_operations(INTEGER, (5, 9, 12, 14, 15), 0x02009000, 8, 4, a64=False, returns=False)


def test_float_atomics_on_a_surface():
    check_operations(FLOAT, (1, 2, 3), 0x0406C000, 16, 4, a64=False)


def test_float_atomics_by_address():
    check_operations(FLOAT, (1, 2, 3), 0x040740FF, 8, 4, a64=True)


def test_a_response_may_overwrite_the_payload():
    before = State()
    before.r(16, 8, np.uint64)[:] = np.uint64([A, B] * 4) + np.arange(8, dtype=np.uint64) * 4
    after = before.copy()
    for lane, address in enumerate(before.r(16, 8, np.uint64)):
        cell = after.at(address, 4).view(np.uint32)
        after.r(17)[lane] = cell[0]
        cell ^= before.r(18)[lane]
    check(kernel("send (8) r17 r16 0xC 0x0614A3FF"), before, after)


def test_an_atomic_in_no_writable_buffer_gives_zero_and_a_warning():
    before = State()
    before.r(16, 8, np.uint64)[:] = [0, TABLE, A + 1024, B + 2] * 2
    after = before.copy()
    after.r(20)[:] = 0
    check(kernel("send (8) r20 r16 0xC 0x0414AFFF"), before, after, out_of_bounds=True)


def test_atomics_on_shared_memory_count_their_lanes():
    before = State()
    before.r(16, 16)[:] = np.arange(16) % 2 * 4
    after = before.copy()
    after.r(20, 16)[:] = np.arange(16) // 2
    check(kernel("send (16) r20 r16 0xC 0x0420A5FE", shared_bytes=8), before, after)


def test_a_reversed_subtraction_is_atomic_across_workgroups():
    # 15 lanes in each of 1001 groups: an odd number of times, so x - old is left.
    before = State()
    before.r(16, 16)[:], before.r(18, 16)[:] = 0, 77
    after = before.copy()
    after.a.view(np.uint32)[:1] = 77 - before.a.view(np.uint32)[:1]
    binary = kernel("sends (16) null r16 r18 0x8C 0x04008900", invocations=15)
    check(binary, before, after, groups=1001)
