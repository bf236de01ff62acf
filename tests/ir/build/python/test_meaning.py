"""Each construct means in a kernel what it means in Python."""

import collections
import dataclasses
import functools
import math
import operator

import numpy as np
import pytest

import ir
import sim
from tests.ir.build.python.running import assert_as_python

CASES = []
WEIGHTS = [0.25 * n for n in range(40)]
Point = collections.namedtuple("Point", "x y")


def case(body):
    CASES.append(body)
    return body


@case
def a_list_keeps_what_a_branch_stored_before_it_was_chosen(k, i, ints, counts, floats):
    first, second, rows = [1], [2], [[3], [4]]
    chosen, picked = second, 0
    if ints[i] > 0:
        first[0] = rows[0][0] = 5
        chosen, picked = first, rows[i % 2][0]
    return first[0], chosen[0], rows[0][0], picked


@case
def tables(k, i, ints, counts, floats):
    steps, seen, x = ((0, 1), (1, 0), (0, -1), (-1, 0)), [0] * 4, ints[i]
    for j in range(counts[i] % 16):
        seen[ints[j] % 4] += 1
    dx, dy = steps[i % 4]
    grid, mixed = np.arange(6.0).reshape(2, 3), (x, 7, -x)
    return *seen, dx * x, dy < 0, mixed[i % 6 - 3], grid[i % 2, i % 3], WEIGHTS[-i] * floats[i]


@case
def unsigned_differences_in_ranges_and_variables(k, i, ints, counts, floats):
    n, passes = counts[i], 0
    for _ in range(i - n, i + n):
        passes += 1
    for j in range(-n, n - 2):
        passes += j < 0
    left = n - 1
    while left >= 0 and passes < 500:
        left, passes = left - 1, passes + 1
    gap = n - i if ints[i] > 0 else i - n
    return passes, gap < 0, abs(i - n), min(i - n, 0), i - n < -1, i - n == -2, int(n) - 3


@case
def float_remainders_and_whole_powers(k, i, ints, counts, floats):
    x = floats[i]
    return x % 1, x // -0.5, np.mod(x, -0.75), float(i) % 2.5, x**3, 2**i, (-1) ** counts[i]


@case
def folds_that_the_run_counts(k, i, ints, counts, floats):
    n, x, j = counts[i] % 16, ints[i], 99
    total = sum(floats[j] * floats[i] for j in range(n))
    above = sum(1 for j in range(4) for m in range(j, n) if ints[m] > x)
    found = any((last := j) < 0 or ints[j] == 12 for j in range(n)) if (last := -1) else False
    least = min(ints[j] for j in range(i, 16) if j == i or j % 2)
    return total, above, found, last, j, least, max(floats), all(v != x + 1 for v in ints)


@case
def a_loop_reuses_a_name_for_another_type(k, i, ints, counts, floats):
    t = ints[i]
    total = float(t)
    for j in range(counts[i] % 16):
        t = floats[j]
        total += t
    return total


def sign(x, zero=0):
    if x < 0:
        return -1, x
    if x > 0:
        return 1, -x
    return zero, zero


def power(x, n):
    return 1 if n == 0 else x * power(x, n - 1)


def primes(limit):
    return [n for n in range(2, limit) if all(n % d for d in range(2, n))]


def give_up(reason):
    raise ValueError(reason)


def say(word):
    print("said", word)


@dataclasses.dataclass
class Complex:
    re: float
    im: float

    def __mul__(self, other):
        return Complex(self.re * other.re - self.im * other.im, 2 * self.re * other.im)

    @property
    def larger(self):
        return self.re if self.re > self.im else self.im


class Tally:
    def __init__(self, start):
        self.count = start if start > 0 else 0

    def add(self, n):
        if n > 2:
            self.count += n


@case
def helpers(k, i, ints, counts, floats):
    def scale(x, by=2):
        nonlocal calls
        calls += 1
        return x * by + i

    def search(low, high):
        if low == high:
            return low
        middle = (low + high) // 2
        return search(low, middle) if ints[i] <= middle else search(middle + 1, high)

    calls = 0
    if i % 2:
        scale(1)
        say("odd")
    twice = functools.partial(scale, by=4)
    found = *sign(ints[i], zero=7), scale(ints[i]), twice(1), (lambda: power(floats[i], 3))()
    return *found, calls, search(0, 9), primes(30)[-1]


@case
def objects(k, i, ints, counts, floats):
    z, tally, p, table = Complex(floats[i], 1.0), Tally(ints[i]), Point(0, 0.0), {"n": 0}
    for j in range(counts[i]):
        tally.add(j)
        p = Point(p.x + 1, p.y + floats[i])
        table["n"] += 2
    return (z * z).larger, tally.count, *p, table["n"]


@case
def aliases_and_swaps(k, i, ints, counts, floats):
    a = b = ints[i]
    a += 1
    x, y, last = 0, 1, -1
    for last in range(counts[i] % 9):  # noqa: B007
        x, y = y, x + y
    first, *middle, final = a, b, x, y
    return first, *middle, final, last


@case
def counter_after_and_inside_the_loop(k, i, ints, counts, floats):
    total = 0
    for j in range(50):
        seen = j
        j += i
        total += j
    for m in k.range(5):
        where = m
        total += ints[where]
    return total, j, seen, m, ints[where]


@case
def index_that_a_loop_carries(k, i, ints, counts, floats):
    at, total = i, 0
    for _ in k.range(3):
        total += ints[at]
        at = (at + 5) % 16
    return total, ints[at]


@case
def lists_in_a_loop(k, i, ints, counts, floats):
    acc, rows, best = [0.0] * 3, [[0, 0] for _ in range(2)], [0, 0]
    alias = acc
    for n in range(counts[i] % 5):
        fresh = []
        for j in range(3):
            acc[j] += floats[n] * j
            fresh.append(ints[j + n])
        rows[1][0] += sum(fresh)
        best = [max(old, new) for old, new in zip(best, fresh, strict=False)]
    return *alias, rows[0][0], rows[1][0], *best


@case
def rows_of_a_tile_under_other_names(k, i, ints, counts, floats):
    acc = [[0, 0] for _ in range(2)]
    for n in k.range(4):
        loaded = [0, n]
        if ints[n] > i:
            loaded[0] = ints[n]
        for m, row in enumerate(acc):
            row[m] += loaded[m]
    row[0] -= 1
    return *acc[0], *acc[1], *loaded


@case
def long_loops_that_need_their_counter(k, i, ints, counts, floats):
    total, other = 0, 0
    for j in range(40):
        total += WEIGHTS[j] * floats[i]
    for j in range(40):
        other += floats[i] * j
        if other > 100:
            break
    return total, other


@case
def jumps_in_a_resolved_loop(k, i, ints, counts, floats):
    found = -1
    for n, (limit, weight) in enumerate(zip((1, 4, 9), reversed([1, 2, 3]), strict=True), 1):
        if ints[i] == limit:
            continue
        if ints[i] < limit:
            found = n * weight
            break
    else:
        found -= 10
    return found


@case
def ids_go_below_zero(k, i, ints, counts, floats):
    total = 0
    for d in range(-2, 3):
        total += ints[min(max(i + d, 0), len(ints) - 1)]
    for d in k.range(3):
        total += i + d - 1 < 0
    n = counts[i]
    for j in range(n - 1, -1, -1):
        total += j - 3 < 0
    mixed = i - 8 < n, n >= i - 8, min(i - 8, n), max(i - 8, n), *divmod(i - 8, n + 1)
    return total, (i - 1) % 16, (i - 5) // 2, abs(i - 9), -i, *mixed, *divmod(n, 2 * i - 9)


@case
def differences_of_unsigned_values(k, i, ints, counts, floats):
    n, total = counts[i], 0
    y, x = divmod(i, counts[2])
    for d in range(-1, 2):
        total += (n + d < 0) + (0 <= n + d < 9) + max(n + d - 1, 0)
    return total, x - 3, y - 1 < 1, (i * 0x9E3779B9) % 2**32 >> 20


@case
def failures_that_no_invocation_reaches(k, i, ints, counts, floats):
    total = 0
    for j in range(3):
        if i * j > 0:
            total += ints[j - 1] + 6 // j
    if i > 99:
        give_up("never")
    return total, len({n % 2 for n in range(4)})


@case
def literals_keep_their_sign_and_size(k, i, ints, counts, floats):
    level, factorial = 0, 1
    for j in range(100):
        level += -1 if floats[j % 16] < 0.1 * float(i) else 1
    for j in range(1, 50):
        factorial *= j
    return level, level < 0, level // 4, factorial % 1009, i * 2654435761 >> 28 & 15


@case
def values_of_and_and_or(k, i, ints, counts, floats):
    x = ints[i]
    truths = not x, 0 < x <= 6, x in (0, 5), x not in {1, 2}, x in range(3, 9), (x, i) < (5, 6)
    safe = i < 15 and ints[i + 1] > 0, ints[i + 1] if i < 15 else 0, -9 < i - 14 < 1 < ints[i + 1]
    return x or 9, x and i, x > 2 and x, x > 2 or x, floats[i] or 2.5, *truths, *safe


@case
def builtins(k, i, ints, counts, floats):
    x, f = ints[i], floats[i]
    whole = int(f), round(f), math.floor(f), math.ceil(f), *divmod(x, 4), bool(f), pow(x, 2)
    best = max((x, i, 3), key=lambda n: -n), min([x, 4]), sum(n > 0 for n in (x, f))
    folded = functools.reduce(operator.sub, [i, 1, 2]), math.prod([x, 2]), *map(abs, (x, f))
    safe = all(i + n < 16 and ints[i + n] for n in range(3)), any([x > 9, f > 2])
    return *whole, *best, *folded, *safe, float(x) / 2, isinstance(f, float)


@case
def whole_powers_of_negative_floats(k, i, ints, counts, floats):
    f = floats[i]
    return f**0, f**1, f**3, f**4.0, math.pow(f, 3), (-2.0 if i % 2 else 4.0) ** -3


@case
def loops_over_arrays(k, i, ints, counts, floats):
    total = 0
    for x in ints:
        total += x * i
    for n, (x, f) in enumerate(zip(ints, floats, strict=False)):
        total += x * n if f > 0 else 0
    for n, j in enumerate(reversed(range(2, counts[i], 3))):
        total += n * j
    return total


@case
def value_from_a_resolved_loop_in_two_returns(k, i, ints, counts, floats):
    for j in range(2):
        x = ints[i] + j
    if i % 2:
        return x, 1
    return x, 2


@case
def halving(k, i, ints, counts, floats):
    stride, seen = 8, []
    while stride:
        seen.append(ints[(i + stride) % 16])
        stride //= 2
    n = 0
    while (x := ints[(i + n) % 16]) > 0:
        n += 1
    return *seen, n, x


@case
def prints(k, i, ints, counts, floats):
    template = "{1} {0:x}"
    print()
    print("a {b}", i, ints[i] > 0, (i, "x", [ints[i]]), None, sep="|")
    print(f"{i=} {floats[i]:6.2f} {{}} {'s'!r:>5}" + str(i), template.format(i, 2))
    assert i < 16, f"{ints[i + 99]} is never read"
    return 0


@pytest.mark.parametrize("body", CASES)
def test_a_kernel_gives_what_python_gives(body):
    assert_as_python(body)


@pytest.mark.slow
@pytest.mark.parametrize("body", CASES)
def test_a_compiled_kernel_gives_what_python_gives(body):
    assert_as_python(body, compiled=True)


def test_a_counter_gets_64_bits_where_python_needs_them():
    @ir.kernel
    def squares(k, out: ir.u32[:]):
        for j in range(0, 1_000_000, 10_000):
            out[j // 10_000] = j * j % 1009

    out = np.zeros(100, np.uint32)
    sim.run(squares(), {"out": out}, engine="interpreter")
    assert out.tolist() == [j * j % 1009 for j in range(0, 1_000_000, 10_000)]


def test_math_and_numpy_functions_are_the_builders():
    def body(k, i, ints, counts, floats):
        f = floats[i]
        rooted = math.sqrt(i), np.sqrt(abs(f)), np.maximum(f, 0), np.float32(ints[i])
        return *rooted, math.sin(f), math.fabs(f), math.log2(i + 1), math.log(i + 1, 10)

    assert_as_python(body, rtol=1e-4)


def test_a_literal_takes_the_precision_of_the_value_that_it_meets():
    @ir.kernel
    def tenths(k, out: ir.f64[:], big: ir.u64[:], n: ir.u32):
        x, total = 0.0, 0
        for _ in range(n):
            x += 0.1
            total += 3_000_000_000
        out[0], big[0] = x, total

    out, big = np.zeros(1), np.zeros(1, np.uint64)
    sim.run(tenths(), {"out": out, "big": big, "n": 3}, engine="interpreter")
    assert (out[0], big[0]) == (0.1 + 0.1 + 0.1, 9_000_000_000)


def test_int_of_a_byte_does_not_wrap_and_a_wide_count_meets_a_u32():
    @ir.kernel
    def total(k, data: ir.u8[:], out: ir.u64[:], n: ir.u32):
        count = result = 0
        while count < n:
            result += int(data[count])
            count += 1
        out[0], out[1] = result, count

    out = np.zeros(2, np.uint64)
    sim.run(total(), {"data": np.uint8([200, 100, 255]), "out": out, "n": 3}, engine="interpreter")
    assert out.tolist() == [555, 3]


@pytest.mark.parametrize("index", [3, -4])
def test_an_index_outside_a_tuple_stops_the_run(index):
    @ir.kernel
    def look_up(k, out: ir.i32[:], n: int):
        out[0] = (4, 5, 6)[n]

    with pytest.raises(sim.KernelAssertionError, match=f"index {index} is outside a tuple of 3"):
        sim.run(look_up(), {"out": np.zeros(1, np.int32), "n": index}, engine="interpreter")


@pytest.mark.parametrize(("n", "message"), [(1, "lane 1 has 3"), (2, "ValueError: 2 is even")])
def test_assert_and_raise_stop_the_run(n, message):
    @ir.kernel(workgroup_size=4)
    def picky(k, n: int):
        i = k.global_id(0)
        assert i != 1 or n != 1, f"lane {i} has {n + 2}"
        if n % 2 == 0:
            raise ValueError(f"{n} is even")

    sim.run(picky(), {"n": 3}, engine="interpreter")
    with pytest.raises(ir.Error, match=message):
        sim.run(picky(), {"n": n}, engine="interpreter")
