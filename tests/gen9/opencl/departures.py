"""Where the built-ins of ocloc 22.43 do not follow OpenCL, and what their machine code gives.

Each is plain in the disassembly, and is expected exactly: a simulator must not mend its program.
"""

import numpy as np

LONG_MAX, LONG_MIN, ULONG_MAX = (1 << 63) - 1, -1 << 63, (1 << 64) - 1


def _positive_zero(truth):
    return np.where(truth == 0, 0, truth)


def _next_after(truth):
    """It steps a signed count of ulps from zero, and a count of 0 has no sign."""
    return _positive_zero(truth)


def _ceil(truth):
    """It adds +0.0 or 1.0 to the truncated value, and -0.0 + 0.0 is +0.0."""
    return _positive_zero(truth)


def _round(x, truth):
    """It adds nearly 0.5, negated if x < 0, and truncates."""
    return np.where(x == 0, 0, truth)


def _fract(x, truth):
    """It takes the minimum with 1.0, not with the half before it."""
    return np.where(np.isfinite(x), x - np.floor(x), truth)


def _add_sat(x, y, truth):
    """On overflow it gives LONG_MIN only if the wrapped sum is above 0."""
    return np.where((x == LONG_MIN) & (y == LONG_MIN), LONG_MAX, truth)


def _rhadd(x, y, truth):
    """It sees a carry only if the wrapped x + y + 1 is below x or y."""
    return np.where((x == ULONG_MAX) & (y == ULONG_MAX), LONG_MAX, truth)


def _mad_sat(x, y, z):
    """It judges overflow by the product before z is added, and takes 0 * -1 for negative."""

    def one(x, y, z):
        high, low = divmod(x * y, 1 << 64)
        if (x < 0) == (y < 0):
            if high or (low >= LONG_MAX and (z > 0 or (low + z) >> 63 & 1)):
                return LONG_MAX
        elif high != -1 or (low <= 1 << 63 and (z < 0 or (LONG_MAX - low) & ULONG_MAX > z)):
            return LONG_MIN
        return low + z

    return np.frompyfunc(one, 3, 1)(x, y, z)


DEPARTURES = {
    **{(type, "nextafter(x, y)"): _next_after for type in ("half", "float", "double")},
    ("double", "ceil(x)"): _ceil,
    ("half", "round(x)"): _round,
    ("half", "fract(x, &t)"): _fract,
    ("half", "frexp(x, &e)"): _positive_zero,  # it selects the constant 0.0 if x == 0
    ("long", "add_sat(x, y)"): _add_sat,
    ("ulong", "rhadd(x, y)"): _rhadd,
    ("long", "mad_sat(x, y, z)"): _mad_sat,
}
