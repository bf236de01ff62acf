"""What the kernels that depend on the sub-group size compute, in numpy. Each has two workgroups."""

import numpy as np


def register_pressure(width, state, rounds):
    for quads, count in zip(state.reshape(len(rounds), -1, 4), rounds, strict=True):
        for _ in range(count):
            for q in range(len(quads)):
                quads[q] += np.roll(quads[(q + 1) % len(quads)], -1)


def block_dwords(width, x, out):
    blocks = x.reshape(-1, 4, width)
    first = x.reshape(-1, 1, 4 * width)[:, :, 1 : width + 1]
    out[:] = (blocks * np.uint32([[1], [2], [3], [4]]) + first).ravel()


def block_words(width, x, out, single):
    out[:] = x.reshape(-1, 2, width)[:, ::-1].ravel()
    single[:] = x[: len(single)]


def block_chosen_pointer(width, a, b):
    for chosen in (b[:64], a[64:]):
        chosen[:] = (chosen.reshape(-1, 2, width)[:, ::-1] + np.arange(width, dtype="u4")).ravel()


def _sub_groups(width, x, out):
    """Each sub-group's inputs, and its columns of `out`."""
    rows, size = out.reshape(-1, len(x)), len(x) // 2
    for group in (0, size):
        for start in range(group, group + size, width):
            lanes = slice(start, min(start + width, group + size))
            yield x[lanes], rows[:, lanes]


def _fill(rows, *values):
    for row, value in zip(rows, values, strict=True):
        row[:] = np.asarray(value).astype(row.dtype)


def sub_group_queries(width, x, out):
    count = -(-len(x) // 2 // width)
    for n, (v, rows) in enumerate(_sub_groups(width, x, out)):
        votes = (v & 15 == 3).any(), (v & 15 != 5).all()
        _fill(rows, np.arange(len(v)), n % count, len(v), width, count, *votes, v[2])


def sub_group_reductions(width, x, out):
    for v, rows in _sub_groups(width, x, out):
        _fill(rows, v.sum(), v.min(), v.view("u4").max(), (v & 255).sum())


def sub_group_scans(width, x, out):
    for v, rows in _sub_groups(width, x, out):
        _fill(rows, v.cumsum(), v.cumsum() - v, np.maximum.accumulate(v))


def sub_group_shuffles(width, x, out, lane):
    lanes = np.arange(width)
    for v, rows in _sub_groups(width, x, out):
        down, up = np.r_[v, ~v][lanes + 3], np.r_[~v, v][lanes + width - 2]
        _fill(rows, v[(v >> 4) % width], v[lanes ^ 5], v[lane], down, up)


def sub_group_longs(width, x, out):
    for v, rows in _sub_groups(width, x, out):
        _fill(rows, v.sum(), v[v % width])


def work_group_functions(width, x, out):
    for v, rows in _sub_groups(len(x) // 2, x, out):
        _fill(rows, v.max(), v[17], (v & 63 == 3).any())
