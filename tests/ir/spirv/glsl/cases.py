"""What each instruction must give: numpy's answer in higher precision, and the error allowed.

Vulkan's table "Precision of GLSL.std.450 Instructions" allows far more for most of them.
"""

import functools
import itertools

import attrs
import numpy as np

from tests.ir.spirv.glsl.running import FLOATS, SHORT_FLOATS, everyday, samples

INTEGERS = tuple(f"{kind}int{bits}" for bits in (8, 16, 32, 64) for kind in ("", "u"))


@attrs.frozen
class Expected:
    """One result. The error is in ULPs of `scale`, by default the exact value itself."""

    exact: np.ndarray
    dtype: np.dtype = attrs.field(converter=np.dtype)
    ulps: float = 0
    scale: float | None = None
    signed_zeros: bool = True


CASES = {}  # from a name and a variant, to a function that gives the operands and each Expected


def cases(names, *axes):
    def register(make):
        for name, *variant in itertools.product(names, *axes):
            label = "-".join(getattr(part, "__name__", str(part)) for part in variant)
            CASES[name, label] = functools.partial(make, name, *variant)

    return register


def wide(array):
    return array.astype(np.longdouble if array.dtype == np.float64 else np.float64)


def _clamp(x, low, high):
    return np.fmin(np.fmax(x, low), high)


def _least(x, y):
    return np.where(x == y, np.where(np.signbit(x), x, y), np.fmin(x, y))


def _greatest(x, y):
    return -_least(-x, -y)


_EXACT = {
    "Round": (1, np.rint),
    "RoundEven": (1, np.rint),
    "Trunc": (1, np.trunc),
    "Floor": (1, np.floor),
    "Ceil": (1, np.ceil),
    "Fract": (1, lambda x: x - np.floor(x)),
    "FAbs": (1, np.abs),
    "FSign": (1, lambda x: np.nan_to_num(np.sign(x))),
    "Sqrt": (1, np.sqrt),
    "FMin": (2, np.fmin),
    "FMax": (2, np.fmax),
    "FClamp": (3, _clamp),
    "NMin": (2, _least),
    "NMax": (2, _greatest),
    "NClamp": (3, lambda x, low, high: _least(_greatest(x, low), high)),
    "Step": (2, lambda edge, x: np.where(x < edge, 0.0, 1.0)),
}


@cases(_EXACT, FLOATS)
def _(name, dtype):
    count, define = _EXACT[name]
    operands = samples(dtype, count)
    either_zero = name in ("FMin", "FMax", "FClamp")
    return operands, Expected(define(*operands), dtype, signed_zeros=not either_zero)


# The bound is for f32. An f16 result is within 1 ULP.
_APPROXIMATE = {
    "Radians": (1, np.radians, 1),
    "Degrees": (1, np.degrees, 1),
    "Sin": (1, np.sin, 2),
    "Cos": (1, np.cos, 2),
    "Tan": (1, np.tan, 3),
    "Asin": (1, np.arcsin, 3),
    "Acos": (1, np.arccos, 3),
    "Atan": (1, np.arctan, 3),
    "Atan2": (2, np.arctan2, 3),
    "Sinh": (1, np.sinh, 3),
    "Cosh": (1, np.cosh, 3),
    "Tanh": (1, np.tanh, 3),
    "Asinh": (1, np.arcsinh, 3),
    "Acosh": (1, np.arccosh, 3),
    "Atanh": (1, np.arctanh, 3),
    "Pow": (2, np.power, 2),
    "Exp": (1, np.exp, 2),
    "Log": (1, np.log, 2),
    "Exp2": (1, np.exp2, 2),
    "Log2": (1, np.log2, 2),
}


@cases(_APPROXIMATE, SHORT_FLOATS)
def _(name, dtype):
    count, define, ulps = _APPROXIMATE[name]
    operands = samples(dtype, count)
    if dtype is np.float16 and count == 1:
        operands = [np.arange(1 << 16, dtype=np.uint16).view(dtype)]
    # C's pow treats a signalling NaN apart from a quiet one.
    quiet = (np.where(np.isnan(x), np.nan, wide(x)) for x in operands)
    return operands, Expected(define(*quiet), dtype, ulps if dtype is np.float32 else 1)


@cases(["InverseSqrt"], FLOATS)
def _(name, dtype):
    (x,) = samples(dtype)
    return [x], Expected(1 / np.sqrt(wide(x)), dtype, 2)


def _dot(a, b):
    return (a * b).sum(axis=-1, keepdims=True)


def _smooth_step(low, high, x):
    t = np.clip((x - low) / (high - low), 0, 1)
    return t * t * (3 - 2 * t)


# Vulkan bounds these by a formula whose steps each round. So the error is in ULPs of the greatest
# value that a step can reach from operands within ±2; None if nothing cancels.
_FORMULAS = {
    "Fma": (3, lambda a, b, c: a * b + c, 1, 4),
    "FMix": (3, lambda x, y, a: x * (1 - a) + y * a, 2, 8),
    "SmoothStep": (3, _smooth_step, 2, 1),
    "Length": (1, lambda x: np.sqrt(_dot(x, x))[:, 0], 2, None),
    "Distance": (2, lambda a, b: np.sqrt(_dot(a - b, a - b))[:, 0], 3, None),
    "Normalize": (1, lambda x: x / np.sqrt(_dot(x, x)), 3, None),
    "FaceForward": (3, lambda n, i, ref: np.where(_dot(ref, i) < 0, n, -n), 0, None),
    "Reflect": (2, lambda i, n: i - 2 * _dot(n, i) * n, 2, 32),
}


def _as_scalars(array):
    return array[:, 0] if array.shape[1:] == (1,) else array


@cases(_FORMULAS, FLOATS, (1, 3))
def _(name, dtype, size):
    count, define, ulps, scale = _FORMULAS[name]
    operands = [everyday(dtype, size, seed=n) for n in range(count)]
    exact = _as_scalars(define(*map(wide, operands)))
    return list(map(_as_scalars, operands)), Expected(exact, dtype, ulps, scale)


@cases(["Length"], ["overflowing-square"])
def _(name, variant):
    x = everyday(np.float16, 4) * np.float16(8000)
    return [x], Expected(np.linalg.norm(wide(x), axis=1), np.float16, 1)


@cases(["Cross"], FLOATS)
def _(name, dtype):
    a, b = (everyday(dtype, 3, seed=n) for n in range(2))
    return [a, b], Expected(np.cross(wide(a), wide(b)), dtype, 1, 4)


@cases(["Refract"], FLOATS, FLOATS[1:])
def _(name, dtype, ratio_dtype):
    vectors = (everyday(np.float64, 3, seed=n) for n in range(2))
    incident, normal = ((v / np.sqrt(_dot(v, v))).astype(dtype) for v in vectors)
    i, n = wide(incident), wide(normal)

    def discriminant(eta):
        return 1 - eta * eta * (1 - _dot(n, i) ** 2)

    # Next to total reflection the result has no bounded error.
    eta = abs(everyday(ratio_dtype, 1, seed=2))
    eta[abs(discriminant(wide(eta))) < 0.1] = 0.5
    ratio = eta.astype(i.dtype)
    k = discriminant(ratio)
    exact = np.where(k < 0, 0, ratio * i - (ratio * _dot(n, i) + np.sqrt(k)) * n)
    return [incident, normal, eta[:, 0]], Expected(exact, dtype, 4, 2)


def _invertible(dtype, size):
    """Small integers, so that every minor is exact, and numpy's is once rounded."""
    matrices = np.rint(everyday(np.float64, size, size) * 2)
    matrices[np.rint(np.linalg.det(matrices)) == 0] = np.eye(size)
    return matrices.astype(dtype), np.rint(np.linalg.det(matrices)), np.linalg.inv(matrices)


@cases(["Determinant", "MatrixInverse"], FLOATS, (2, 3, 4))
def _(name, dtype, size):
    matrices, determinant, inverse = _invertible(dtype, size)
    if name == "Determinant":
        return [matrices], Expected(determinant, dtype, signed_zeros=False)
    divisor = determinant[:, None, None]
    return [matrices], Expected(np.rint(inverse * divisor) / divisor, dtype, signed_zeros=False)


@cases(["Modf", "ModfStruct"], FLOATS, (1, 2))
def _(name, dtype, size):
    x = _as_scalars(np.stack(samples(dtype, size), axis=1))
    return [x], *(Expected(part, dtype) for part in np.modf(x))


@cases(["Frexp", "FrexpStruct"], FLOATS, (1, 2))
def _(name, dtype, size):
    x = _as_scalars(np.stack(samples(dtype, size), axis=1))
    significand, exponent = np.frexp(x)
    return [x], Expected(significand, dtype), Expected(exponent * np.isfinite(x), np.int32)


@cases(["Ldexp"], FLOATS, ("int8", "int16", "int32", "uint32", "int64"))
def _(name, dtype, exponent_dtype):
    signed = exponent_dtype.removeprefix("u")
    x, limits = samples(dtype)[0], np.finfo(dtype)
    span = limits.maxexp - limits.minexp + limits.nmant + 4
    random = np.random.default_rng(0)
    anywhere = random.integers(-span, span, len(x))
    to_denormal = limits.minexp - np.frexp(x)[1] - random.integers(0, limits.nmant + 2, len(x))
    extreme = np.resize(samples(signed)[0], len(x))
    exponents = np.concatenate([anywhere, to_denormal, extreme]).astype(signed)
    x = np.tile(x, 3)
    exact = np.ldexp(wide(x), np.clip(exponents.astype(np.int64), -span, span).astype(np.int32))
    return [x, exponents.view(exponent_dtype)], Expected(exact, dtype)


def _each_bits(define):
    return lambda x: np.array([define(n) for n in x.tolist()])


# From operands with the signedness that the name's S or U asks for.
_INTEGER = {
    "SAbs": (1, "i", np.abs),
    "SSign": (1, "i", np.sign),
    "SMin": (2, "i", np.minimum),
    "UMin": (2, "u", np.minimum),
    "SMax": (2, "i", np.maximum),
    "UMax": (2, "u", np.maximum),
    "SClamp": (3, "i", _clamp),
    "UClamp": (3, "u", _clamp),
    "FindILsb": (1, "u", _each_bits(lambda n: (n & -n).bit_length() - 1)),
    "FindUMsb": (1, "u", _each_bits(lambda n: n.bit_length() - 1)),
    "FindSMsb": (1, "i", _each_bits(lambda n: max(n, ~n).bit_length() - 1)),
}


@cases(_INTEGER, INTEGERS)
def _(name, dtype):
    count, kind, define = _INTEGER[name]
    operands = samples(dtype, count)
    exact = define(*(x.view(f"{kind}{x.itemsize}") for x in operands))
    return operands, Expected(exact, dtype)


_FIELDS = {
    "Snorm4x8": np.int8,
    "Unorm4x8": np.uint8,
    "Snorm2x16": np.int16,
    "Unorm2x16": np.uint16,
    "Half2x16": np.float16,
}


@cases([f"Pack{form}" for form in _FIELDS])
def _(name):
    field = np.dtype(_FIELDS[name.removeprefix("Pack")])
    x = samples(np.float32)[0]
    if field.kind == "f":
        x = np.where(np.isnan(x), np.float32(65520), x)  # NaN payloads are not defined
    else:
        steps = np.iinfo(field).max
        x = np.concatenate([x, (np.arange(-256, 256, dtype=np.float32) + 0.5) / steps])
    vectors = np.stack([np.roll(x, 5 * n) for n in range(4 // field.itemsize)], axis=1)
    fields = vectors
    if field.kind != "f":
        fields = np.rint(np.clip(np.nan_to_num(vectors), -int(field.kind == "i"), 1) * steps)
    return [vectors], Expected(fields.astype(field).view(np.uint32)[:, 0], np.uint32)


@cases([f"Unpack{form}" for form in _FIELDS])
def _(name):
    field = np.dtype(_FIELDS[name.removeprefix("Unpack")])
    packed = np.arange(1 << 16, dtype=np.uint16).view(np.uint32)
    exact = packed.view(field).reshape(len(packed), -1).astype(np.float64)
    if field.kind != "f":
        exact = np.maximum(exact / np.iinfo(field).max, -1)
    return [packed], Expected(exact, np.float32)


@cases(["PackDouble2x32", "UnpackDouble2x32"])
def _(name):
    doubles = samples(np.float64)[0].copy()
    halves = doubles.view(np.uint32).reshape(-1, 2)
    given, result = (halves, doubles) if name == "PackDouble2x32" else (doubles, halves)
    return [given], Expected(result, result.dtype)
