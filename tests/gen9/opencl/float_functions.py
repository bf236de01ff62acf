"""OpenCL's floating-point built-ins, with the error that its specification allows each."""

import math
from fractions import Fraction

import attrs
import numpy as np

from tests.gen9.opencl.formulas import TYPES, Formula, Sheet, Wide

PI = 4 * np.arctan(Wide(1))
LOOSE = 8192  # the limit of the half_ functions; we hold the native_ ones to it too


def each(function, *columns):
    return np.array([function(*map(float, row)) for row in zip(*columns, strict=True)], Wide)


def sinpi(x):
    whole = np.rint(x)
    return np.sin(PI * (x - whole)) * (1 - 2 * abs(np.fmod(whole, 2)))


def cospi(x):
    return sinpi(0.5 - abs(np.fmod(x, 2)))


def log_gamma(x):
    return each(lambda v: math.inf if v <= 0 and v % 1 == 0 else math.lgamma(v), x)


def gamma_sign(x):
    return np.where((x < 0) & (np.floor(x) % 2 == 1), -1, 1)


def gamma(x):
    values = gamma_sign(x) * np.exp(np.minimum(log_gamma(x), 1000))
    values = np.where((x < 0) & (x == np.floor(x)), np.nan, values)
    return np.where(x == 0, 1 / x, np.where(x == np.inf, x, values))


def gamma_is_normal(x):
    """ocloc 22.43 takes lgamma_r from a float tgamma, which must not overflow or vanish."""
    return abs(log_gamma(x)) < 87


def remainder(x, y):
    return each(lambda a, b: math.remainder(a, b) if b and math.isfinite(a) else math.nan, x, y)


def low_quotient(x, y):
    def low_bits(a, b):
        if not (b and math.isfinite(a) and math.isfinite(b)):
            return 0
        quotient = round(Fraction(a) / Fraction(b))
        return math.copysign(abs(quotient) % 128, -1 if quotient < 0 else 1)

    return each(low_bits, x, y)


def fused(x, y, z):
    """Rounded to odd at 63 bits, so that rounding it again gives the right result."""
    values = x * y + z
    for i in np.flatnonzero(np.isfinite(values) & (x * y != 0)):
        if exact := Fraction(float(x[i])) * Fraction(float(y[i])) + Fraction(float(z[i])):
            shift = max(exact.numerator.bit_length() - 63, 0)
            kept, lost = divmod(abs(exact.numerator), 1 << shift)
            magnitude = np.ldexp(
                Wide(kept | bool(lost)), shift + 1 - exact.denominator.bit_length()
            )
            values[i] = magnitude if exact > 0 else -magnitude
    return values


def rootn(x, n):
    root = abs(x) ** (1 / n.astype(Wide))
    return np.where(n % 2 == 1, np.copysign(root, x), np.where((x < 0) | (n == 0), np.nan, root))


def powr(x, y):
    return np.exp(y * np.log(x))


def fract(x, dtype):
    below_one = 1 - Wide(np.finfo(dtype).epsneg)
    return np.where(
        np.isinf(x) | (x == 0), np.copysign(0, x), np.minimum(x - np.floor(x), below_one)
    )


def by_magnitude(x, y, beats, tie):
    return np.where(beats(abs(x), abs(y)), x, np.where(beats(abs(y), abs(x)), y, tie(x, y)))


def smoothstep(x):
    t = np.clip((x + 1) / 4, 0, 1)
    return t * t * (3 - 2 * t)


def not_both_zero(x, y):
    return (x != 0) | (y != 0)


def ordinary(x):
    return np.isfinite(x) & (x != 0)


def moderate(x, y, z):
    return np.all([(abs(v) > 2**-10) & (abs(v) < 12) for v in (x, y, z)], axis=0)


def exact_functions(type):
    dtype = TYPES[type]
    info = np.finfo(dtype)

    def narrow(operation):
        return lambda x, y: operation(x.astype(dtype), y.astype(dtype))

    def test(text, truth):
        return Formula(text, truth, result="int")

    return {
        "arithmetic": [
            Formula("x + y", narrow(np.add)),
            Formula("x - y", narrow(np.subtract)),
            Formula("x * y", narrow(np.multiply)),
            Formula("fma(x, y, z)", fused),
            Formula("mad(x, y, z)", fused, 2, where=moderate, absolute=144 * info.eps),
            Formula("fabs(x)", np.fabs),
            Formula("copysign(x, y)", np.copysign, where=lambda y: y == y),
            Formula("fmax(x, y)", np.fmax, where=not_both_zero),
            Formula("fmin(x, y)", np.fmin, where=not_both_zero),
            Formula("fdim(x, y)", narrow(lambda x, y: np.where(x <= y, 0, x - y))),
        ],
        "rounding": [
            Formula("ceil(x)", np.ceil),
            Formula("floor(x)", np.floor),
            Formula("trunc(x)", np.trunc),
            Formula("rint(x)", np.rint),
            Formula(
                "round(x)", lambda x: np.copysign(np.trunc(x) + np.trunc(2 * np.modf(x)[0]), x)
            ),
            Formula("fract(x, &t)", lambda x: fract(x, dtype)),
            Formula("(fract(x, &t), t)", np.floor),
            Formula("modf(x, &t)", lambda x: np.modf(x)[0]),
            Formula("(modf(x, &t), t)", np.trunc),
        ],
        "exponents": [
            Formula("frexp(x, &e)", lambda x: np.frexp(x)[0]),
            Formula("(frexp(x, &e), e)", lambda x: np.frexp(x)[1], result="int"),
            Formula("ilogb(x)", lambda x: np.frexp(x)[1] - 1, result="int", where=ordinary),
            Formula("logb(x)", lambda x: np.where(ordinary(x), np.frexp(x)[1] - 1, np.log(abs(x)))),
            Formula("ldexp(x, n)", lambda x, n: np.ldexp(x, n)),
            Formula("nextafter(x, y)", narrow(np.nextafter), where=not_both_zero),
        ],
        "relations": [
            test("isequal(x, y)", np.equal),
            test("isnotequal(x, y)", np.not_equal),
            test("isgreater(x, y)", np.greater),
            test("isgreaterequal(x, y)", np.greater_equal),
            test("isless(x, y)", np.less),
            test("islessequal(x, y)", np.less_equal),
            test("islessgreater(x, y)", lambda x, y: (x < y) | (x > y)),
            test("isordered(x, y)", lambda x, y: (x == x) & (y == y)),
            test("isunordered(x, y)", lambda x, y: (x != x) | (y != y)),
            test("isfinite(x)", np.isfinite),
            test("isinf(x)", np.isinf),
            test("isnan(x)", np.isnan),
            test("isnormal(x)", lambda x: np.isfinite(x) & (abs(x) >= info.smallest_normal)),
            test("signbit(x)", np.signbit),
        ],
    }


APPROXIMATE = {
    "roots": [
        Formula("x / y", np.divide, 2.5),
        Formula("1 / x", np.reciprocal, 2.5),
        Formula("sqrt(x)", np.sqrt, 3),
        Formula("rsqrt(x)", lambda x: 1 / np.sqrt(x), 2),
        Formula("cbrt(x)", np.cbrt, 2),
        Formula("hypot(x, y)", np.hypot, 4),
    ],
    "exponentials": [
        Formula("exp(x)", np.exp, 3),
        Formula("exp2(x)", np.exp2, 3),
        Formula("exp10(x)", lambda x: 10**x, 3),
        Formula("expm1(x)", np.expm1, 3),
    ],
    "logarithms": [
        Formula("log(x)", np.log, 3),
        Formula("log2(x)", np.log2, 3),
        Formula("log10(x)", np.log10, 3),
        Formula("log1p(x)", np.log1p, 2),
    ],
    "powers": [Formula("pow(x, y)", np.power, 16), Formula("powr(x, y)", powr, 16)],
    "integer_powers": [
        Formula("pown(x, n)", lambda x, n: x ** n.astype(Wide), 16),
        Formula("rootn(x, n)", rootn, 16),
    ],
    "sine_cosine": [Formula("sin(x)", np.sin, 4), Formula("cos(x)", np.cos, 4)],
    "tangent": [
        Formula("tan(x)", np.tan, 5),
        Formula("sincos(x, &t)", np.sin, 4),
        Formula("t", np.cos, 4),
    ],
    "half_turns": [
        Formula("sinpi(x)", sinpi, 4),
        Formula("cospi(x)", cospi, 4),
        Formula("tanpi(x)", lambda x: sinpi(x) / cospi(x), 6, where=lambda x: cospi(x) != 0),
    ],
    "arcs": [
        Formula("asin(x)", np.arcsin, 4),
        Formula("acos(x)", np.arccos, 4),
        Formula("atan(x)", np.arctan, 5),
        Formula("atan2(x, y)", np.arctan2, 6),
    ],
    "arcs_in_half_turns": [
        Formula("asinpi(x)", lambda x: np.arcsin(x) / PI, 5),
        Formula("acospi(x)", lambda x: np.arccos(x) / PI, 5),
        Formula("atanpi(x)", lambda x: np.arctan(x) / PI, 5),
        Formula("atan2pi(x, y)", lambda x, y: np.arctan2(x, y) / PI, 6),
    ],
    "hyperbolic": [
        Formula("sinh(x)", np.sinh, 4),
        Formula("cosh(x)", np.cosh, 4),
        Formula("tanh(x)", np.tanh, 5),
    ],
    "inverse_hyperbolic": [
        Formula("asinh(x)", np.arcsinh, 4),
        Formula("acosh(x)", np.arccosh, 4),
        Formula("atanh(x)", np.arctanh, 5),
    ],
    "error_functions": [
        Formula("erf(x)", lambda x: each(math.erf, x), 16),
        Formula("erfc(x)", lambda x: each(math.erfc, x), 16),
    ],
    "gamma": [Formula("tgamma(x)", gamma, 16)],
    "log_gamma": [  # OpenCL sets no limit
        Formula("lgamma(x)", log_gamma, 16, where=ordinary, absolute=2**-16),
        Formula("lgamma_r(x, &e)", log_gamma, 16, where=gamma_is_normal, absolute=2**-16),
        Formula("e", gamma_sign, result="int", where=gamma_is_normal),
    ],
    "remainders": [
        Formula("fmod(x, y)", np.fmod),
        Formula("remainder(x, y)", remainder),
        Formula("remquo(x, y, &e)", remainder),
        Formula("e % 128", low_quotient, result="int"),
    ],
}

COMMON = [
    Formula(
        "maxmag(x, y)", lambda x, y: by_magnitude(x, y, np.greater, np.fmax), 0, None, not_both_zero
    ),
    Formula(
        "minmag(x, y)", lambda x, y: by_magnitude(x, y, np.less, np.fmin), 0, None, not_both_zero
    ),
    Formula("nan((uint)n)", lambda x: x * np.nan),
    Formula("max(x, y)", np.maximum, where=moderate),
    Formula("min(x, y)", np.minimum, where=moderate),
    Formula("clamp(x, -1.5f, 2.0f)", lambda x: np.fmin(np.fmax(x, -1.5), 2)),
    Formula("degrees(x)", lambda x: x * 180 / PI, 2),
    Formula("radians(x)", lambda x: x * PI / 180, 2),
    Formula("sign(x)", lambda x: np.where(x == x, np.copysign(np.sign(x), x), 0)),
    Formula("step(x, y)", lambda x, y: np.where(y < x, 0, 1)),
    Formula("mix(x, y, 0.25f)", lambda x, y: x + (y - x) / 4, 1, where=moderate, absolute=1e-3),
    Formula("smoothstep(-1.0f, 3.0f, x)", smoothstep, 1, where=np.isfinite, absolute=1e-5),
]


def _length(x, y, z):
    return np.sqrt(x * x + y * y + z * z)


V = "(float3)(x, y, z)"
GEOMETRY = [
    attrs.evolve(formula, where=moderate)
    for formula in (
        Formula(f"dot({V}, {V}.yzx)", lambda x, y, z: x * y + y * z + z * x, 1, absolute=1e-4),
        Formula(f"cross({V}, {V}.yzx).x", lambda x, y, z: y * x - z * z, 1, absolute=5e-5),
        Formula(f"length({V})", _length, 4.25),
        Formula(f"distance({V}, -{V})", lambda x, y, z: 2 * _length(x, y, z), 8.5),
        Formula(f"normalize({V}).y", lambda x, y, z: y / _length(x, y, z), 5),
        Formula(f"fast_length({V})", _length, LOOSE),
        Formula(f"fast_distance({V}, -{V})", lambda x, y, z: 2 * _length(x, y, z), LOOSE),
        Formula(f"fast_normalize({V}).z", lambda x, y, z: z / _length(x, y, z), LOOSE),
    )
]


def _loose(prefix):
    truths = {
        "sin(x)": np.sin,
        "cos(x)": np.cos,
        "tan(x)": np.tan,
        "exp(x)": np.exp,
        "exp2(x)": np.exp2,
        "exp10(x)": lambda x: 10**x,
        "log(x)": np.log,
        "log2(x)": np.log2,
        "log10(x)": np.log10,
        "sqrt(x)": np.sqrt,
        "rsqrt(x)": lambda x: 1 / np.sqrt(x),
        "recip(x)": np.reciprocal,
        "divide(x, y)": np.divide,
        "powr(fabs(x), y)": lambda x, y: abs(x) ** y,
    }
    return [Formula(prefix + text, f, LOOSE, where=moderate) for text, f in truths.items()]


def _chosen(functions, limit=None):
    """The formulas that call these functions. `limit` replaces their own."""
    by_name = {f.text.split("(")[0]: f for group in APPROXIMATE.values() for f in group}
    return [attrs.evolve(by_name[name], ulps=limit or by_name[name].ulps) for name in functions]


def _correctly_rounded(type):
    dtype = TYPES[type]
    return [
        Formula("x / y", lambda x, y: x.astype(dtype) / y.astype(dtype)),
        Formula("1 / x", lambda x: 1 / x.astype(dtype)),
        Formula("sqrt(x)", lambda x: np.sqrt(x.astype(dtype))),
    ]


def _sheets(type, groups):
    return [Sheet(f"{type}_{name}", type, formulas) for name, formulas in groups.items()]


FLOAT = _sheets(
    "float",
    exact_functions("float")
    | APPROXIMATE
    | {"common": COMMON, "geometry": GEOMETRY}
    | {"native": _loose("native_"), "half_precision": _loose("half_")},
)
CORRECTLY_ROUNDED = _sheets("float", {"correctly_rounded": _correctly_rounded("float")})
DOUBLE = _sheets(
    "double",
    exact_functions("double")
    | {
        "roots": [*_correctly_rounded("double"), *_chosen(["rsqrt"])],
        "exp_log": _chosen(["exp", "log"]),
        "sine": _chosen(["sin"]),
        "power": _chosen(["pow"]),
        "arc": _chosen(["atan"]),
    },
)
HALF = _sheets(
    "half",
    exact_functions("half")
    | {
        "roots": _chosen(["x / y", "1 / x", "sqrt", "rsqrt"], 1),
        "exp_log": _chosen(["exp", "exp2", "log", "log2"], 2),
        "circular": _chosen(["sin", "cos", "atan"], 2),
        "power": _chosen(["pow"], 4),
    },
)
