"""Kernels made from a table: each row is an OpenCL expression, its true value and its tolerance."""

from collections.abc import Callable

import attrs
import numpy as np

TYPES = {
    "char": np.int8,
    "uchar": np.uint8,
    "short": np.int16,
    "ushort": np.uint16,
    "int": np.int32,
    "uint": np.uint32,
    "long": np.int64,
    "ulong": np.uint64,
    "half": np.float16,
    "float": np.float32,
    "double": np.float64,
}
ITEMS = 1024
Wide = np.longdouble  # holds every double and every 64-bit integer


@attrs.frozen
class Formula:
    """`text` may read x, y and z of the sheet's type and the int n; t and e are spare variables.

    `truth` and `where` take those they name, as long doubles or Python integers. With no `ulps`
    the result is the truth correctly rounded, and a zero has its sign.
    """

    text: str
    truth: Callable
    ulps: float = 0
    result: str | None = None  # the sheet's type by default
    where: Callable | None = None  # the inputs for which OpenCL defines the result
    absolute: float = 0  # an error that is allowed whatever its size in ulps


@attrs.frozen
class Sheet:
    """A kernel that evaluates formulas, each into its own row of `out`."""

    name: str
    type: str
    formulas: list[Formula]

    def source(self):
        rows = "".join(
            f"  ((global {f.result or self.type} *)(out + {row * ITEMS}))[i] = {f.text};\n"
            for row, f in enumerate(self.formulas)
        )
        return (
            f"KERNEL {self.name}(global const {self.type} *in, global const int *counts,"
            " global ulong *out) {\n"
            f"  int i = get_global_id(0), n = counts[i], e;\n"
            f"  {self.type} x = in[i], y = in[{ITEMS} + i], z = in[{2 * ITEMS} + i], t;\n"
            f"{rows}}}\n"
        )

    def arguments(self):
        rng, dtype = np.random.default_rng(9), np.dtype(TYPES[self.type])
        operands = (_floats if dtype.kind == "f" else _integers)(rng, dtype)
        counts = np.where(rng.random(ITEMS) < 0.8, *(rng.integers(-k, k, ITEMS) for k in (6, 300)))
        return [operands, counts.astype(np.int32), np.zeros((len(self.formulas), ITEMS), np.uint64)]

    def results(self, arguments):
        return [
            row.view(TYPES[f.result or self.type])[:ITEMS]
            for f, row in zip(self.formulas, arguments[-1], strict=True)
        ]

    def faults(self, arguments, departures):
        """A line for each formula that has wrong results.

        `departures` has a function for each type and formula whose code does not follow OpenCL.
        """
        operands, counts, _ = arguments
        with np.errstate(all="ignore"):
            wide = operands.astype(Wide if operands.dtype.kind == "f" else object)
            inputs = dict(zip("xyz", wide, strict=True)) | {"n": counts}
            for formula, actual in zip(self.formulas, self.results(arguments), strict=True):
                truth = _apply(formula.truth, inputs)
                if departure := departures.get((self.type, formula.text)):
                    truth = _apply(departure, inputs | {"truth": truth})
                defined = _apply(formula.where, inputs) if formula.where else np.ones(ITEMS, bool)
                assert defined.sum() >= 32, f"{formula.text} has too few inputs"
                wrong = np.flatnonzero(defined & ~_is_right(formula, actual, truth))
                examples = "; ".join(
                    f"x, y, z = {operands[:, i].tolist()}, n = {counts[i]} "
                    f"gives {actual[i].item()}, not {truth[i]}"
                    for i in wrong[:: len(wrong) // 3 + 1]
                )
                if examples:
                    yield f"{formula.text} is wrong {len(wrong)} times: {examples}"


def rounded(values, dtype, mode="rte"):
    """Long doubles as the narrower floats `dtype`, in one of OpenCL's rounding modes."""
    values = np.asarray(values).astype(Wide)
    near = values.astype(dtype)  # numpy may round twice on the way
    below = np.where(near > values, np.nextafter(near, dtype(-np.inf)), near)
    above = np.where(near < values, np.nextafter(near, dtype(np.inf)), near)
    excess = (values - _finite(below)) - (_finite(above) - values)
    is_odd = below.view(f"u{below.itemsize}") % 2 == 1
    goes_up = {
        "rte": (excess > 0) | ((excess == 0) & is_odd),
        "rtz": values < 0,
        "rtp": True,
        "rtn": False,
    }[mode]
    return np.where(goes_up, above, below)


def _finite(floats):
    """An infinity stands for the power of two after the largest number."""
    limit = np.ldexp(Wide(1), np.finfo(floats.dtype).maxexp)
    return np.clip(floats.astype(Wide), -limit, limit)


def _apply(function, inputs):
    if isinstance(function, np.ufunc):
        names = "xyz"[: function.nin]
    else:
        names = function.__code__.co_varnames[: function.__code__.co_argcount]
    return function(*(inputs[name] for name in names))


def _is_right(formula, actual, truth):
    if actual.dtype.kind != "f":
        modulus = 1 << 8 * actual.itemsize
        return np.array(
            [
                abs(t) < np.inf and (int(t) - a) % modulus == 0
                for a, t in zip(actual.tolist(), truth, strict=True)
            ]
        )
    truth = truth.astype(Wide)
    best = rounded(truth, actual.dtype.type)
    same = (actual == best) & (np.signbit(actual) == np.signbit(best))
    same |= np.isnan(actual) & np.isnan(best)
    if not formula.ulps:
        return same
    info = np.finfo(actual.dtype)
    exponent = np.frexp(np.maximum(abs(truth), info.smallest_normal))[1]
    ulp = np.ldexp(Wide(1), exponent - 1 - info.nmant)
    return same | (abs(_finite(actual) - truth) <= np.maximum(formula.ulps * ulp, formula.absolute))


def _floats(rng, dtype):
    info = np.finfo(dtype)
    edges = [0, 1, 0.5, 2.5, 3, np.inf, info.max, info.smallest_normal, info.smallest_subnormal]
    edges = [*edges, *(-e for e in edges), np.nan, 1 - info.epsneg, 1 + info.eps, np.pi]
    limits = np.ldexp(1.0, [7, 8, 11, 15, 16, 23, 24, 31, 32, 52, 63, 64])
    shape = (3, ITEMS)
    with np.errstate(all="ignore"):
        kinds = [
            rng.uniform(-1, 1, shape),
            rng.uniform(-12, 12, shape),
            rng.uniform(-110, 110, shape),
            rng.integers(-40, 40, shape) / 4,
            rng.uniform(-1, 1, shape) * 2 ** rng.uniform(-28, 40, shape),
            rng.choice([*limits, *-limits], shape) + rng.choice([-1, -0.5, 0, 0, 0.5], shape),
        ]
        kinds = [kind.astype(dtype) for kind in kinds]
        # Arithmetic makes the signalling NaNs among random bits quiet.
        kinds.append(_random_bits(rng, dtype) * dtype.type(1))
    return _with_edges(rng, np.choose(rng.integers(0, len(kinds), ITEMS), kinds), edges)


def _integers(rng, dtype):
    info = np.iinfo(dtype)
    edges = [0, 1, 2, info.bits - 1, info.bits, info.max, info.max - 1, info.max // 2 + 1]
    edges = np.array(edges, dtype)
    shifts = rng.integers(0, info.bits, (3, ITEMS)) * rng.integers(0, 2, (3, ITEMS))
    return _with_edges(rng, _random_bits(rng, dtype) >> shifts.astype(dtype), [*edges, *~edges])


def _random_bits(rng, dtype):
    return np.frombuffer(rng.bytes(3 * ITEMS * dtype.itemsize), dtype).reshape(3, ITEMS)


def _with_edges(rng, operands, edges):
    """Every pair of edge values as x and y, shuffled among the rest so that lanes diverge."""
    edges = np.array(edges, operands.dtype)
    pairs = len(edges) ** 2
    operands[:2, :pairs] = np.reshape(np.meshgrid(edges, edges), (2, pairs))
    operands[2, :pairs] = rng.choice(edges, pairs)
    return np.ascontiguousarray(operands[:, rng.permutation(ITEMS)])
