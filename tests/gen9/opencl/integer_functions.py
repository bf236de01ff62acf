"""OpenCL's integer built-ins at each type, and its conversions."""

import numpy as np

from tests.gen9.opencl.formulas import TYPES, Formula, Sheet, rounded

INTEGERS = ("char", "uchar", "short", "ushort", "int", "uint", "long", "ulong")
MODES = {"rte": np.rint, "rtz": np.trunc, "rtp": np.ceil, "rtn": np.floor}


def _clamped(values, type):
    info = np.iinfo(TYPES[type])
    return np.array([min(max(int(v), info.min), info.max) for v in values], object)


def _functions(type):
    bits = np.iinfo(TYPES[type]).bits
    mask, unsigned = (1 << bits) - 1, "u" + type.removeprefix("u")
    bit_length, bit_count = (np.frompyfunc(f, 1, 1) for f in (int.bit_length, int.bit_count))

    def rotate(x, y):
        return (x & mask) << y % bits | (x & mask) >> bits - y % bits

    def fits_24_bits(x, y):
        low = 0 if type == unsigned else -(1 << 23)
        return (np.minimum(x, y) >= low) & (np.maximum(x, y) < low + (1 << 24))

    formulas = [
        Formula("abs(x)", lambda x: abs(x), result=unsigned),
        Formula("abs_diff(x, y)", lambda x, y: abs(x - y), result=unsigned),
        Formula("add_sat(x, y)", lambda x, y: _clamped(x + y, type)),
        Formula("sub_sat(x, y)", lambda x, y: _clamped(x - y, type)),
        Formula("hadd(x, y)", lambda x, y: x + y >> 1),
        Formula("rhadd(x, y)", lambda x, y: x + y + 1 >> 1),
        Formula("max(x, y)", np.maximum),
        Formula("min(x, y)", np.minimum),
        Formula(
            "clamp(x, y, z)",
            lambda x, y, z: np.minimum(np.maximum(x, y), z),
            where=lambda y, z: y <= z,
        ),
        Formula("clz(x)", lambda x: bits - bit_length(x & mask)),
        Formula("ctz(x)", lambda x: bit_count(~x & x - 1 & mask)),
        Formula("popcount(x)", lambda x: bit_count(x & mask)),
        Formula("mul_hi(x, y)", lambda x, y: x * y >> bits),
        Formula("mad_hi(x, y, z)", lambda x, y, z: (x * y >> bits) + z),
        Formula("mad_sat(x, y, z)", lambda x, y, z: _clamped(x * y + z, type)),
        Formula("rotate(x, y)", rotate),
        Formula("bitselect(x, y, z)", lambda x, y, z: x & ~z | y & z),
        Formula("select(x, y, z)", lambda x, y, z: np.where(z != 0, y, x)),
    ]
    if bits < 64:
        wider = INTEGERS[INTEGERS.index(type) + 2]
        text = f"upsample(x, ({unsigned})y)"
        formulas.append(Formula(text, lambda x, y: x << bits | y & mask, result=wider))
    if bits == 32:
        formulas += [
            Formula("mul24(x, y)", np.multiply, where=fits_24_bits),
            Formula("mad24(x, y, z)", lambda x, y, z: x * y + z, where=fits_24_bits),
        ]
    return formulas


def _float_to_integer(type, mode, saturate=True):
    info = np.iinfo(TYPES[type])

    def truth(x):
        return _clamped(np.clip(np.nan_to_num(MODES[mode](x)), -(2.0**65), 2.0**65), type)

    if saturate:
        return Formula(f"convert_{type}_sat_{mode}(x)", truth, result=type)
    return Formula(
        f"convert_{type}_{mode}(x)",
        truth,
        result=type,
        where=lambda x: (x >= info.min) & (x <= info.max),
    )


def _to_float(type, mode):
    return Formula(
        f"convert_{type}_{mode}(x)", lambda x: rounded(x, TYPES[type], mode), result=type
    )


def _saturating(type):
    return Formula(f"convert_{type}_sat(x)", lambda x: _clamped(x, type), result=type)


def _conversions():
    for source, targets in {
        "float": INTEGERS,
        "double": ("uchar", "int", "uint", "long"),
        "half": ("char", "ushort", "int", "ulong"),
    }.items():
        # Each type meets two modes, and each mode meets saturation and its absence.
        modes = list(MODES) * 3
        formulas = [_float_to_integer(type, modes[n]) for n, type in enumerate(targets)]
        formulas += [_float_to_integer(type, modes[n + 1], False) for n, type in enumerate(targets)]
        yield Sheet(f"{source}_to_integers", source, formulas)
    for source, targets in {
        "int": ("float", "half"),
        "uint": ("float", "double"),
        "long": ("float",),
        "ulong": ("double",),
        "float": ("half", "double"),
        "double": ("float", "half"),
    }.items():
        formulas = [_to_float(type, mode) for type in targets for mode in MODES]
        yield Sheet(f"{source}_to_floats", source, formulas)
    for source in ("char", "ushort", "int", "uint", "long", "ulong"):
        formulas = [_saturating(type) for type in INTEGERS if type != source]
        yield Sheet(f"{source}_saturated", source, formulas)


FUNCTIONS = [Sheet(f"{type}_functions", type, _functions(type)) for type in INTEGERS]
CONVERSIONS = list(_conversions())
