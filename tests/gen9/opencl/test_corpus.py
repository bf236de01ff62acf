"""The corpus holds what it is meant to, and its judge can tell right from wrong."""

import functools
import re

import numpy as np
import pytest

import gen9
from gen9.machine.instruction import Register, VectorImm
from gen9.machine.messages import message_of
from tests.gen9.opencl import corpus
from tests.gen9.opencl.departures import DEPARTURES
from tests.gen9.opencl.formulas import ITEMS, TYPES, Formula, Sheet, rounded

FEATURES = {
    "32-bit ALU": "mov add mul mad shl shr asr and or xor not cmp sel u32 i32 f32 cr0",
    "modifiers": "no-mask predicate saturate negate absolute vector-immediate f0 f1 compacted",
    "branches": "if else endif while break jmpi",
    "unstructured flow": "goto goto-backward join",
    "subroutines": "call ret",
    "buffers": "surface-untyped-read surface-untyped-write end_of_thread",
    "shared memory": "shared-untyped-read shared-untyped-write barrier wait n0 fence",
    "bytes": "surface-byte_scattered-read surface-byte_scattered-write shared-byte_scattered-read",
    "narrow types": "u8 i8 u16 i16 f16",
    "math": "inv log exp sqt rsqt sin cos pow fdiv iqot irem",
    "rounding and bits": "rndd rndu rndz rnde lzd cbit fbl bfrev csel",
    "64-bit integers": "u64 i64 acc0 mach addc",
    "atomics": "shared-atomic32 a64-atomic32 a64-atomic64",
    "A64": "a64-untyped-read a64-untyped-write a64-byte_scattered-read a64-qword_scattered-read",
    "private arrays": "stateless-untyped-read stateless-untyped-write",
    "spills": "scratch-read scratch-write",
    "blocks": "surface-block-read surface-block-write a64-block-read a64-block-write",
    "indirect addressing": "a0 indirect-source indirect-source-per-lane indirect-destination smov",
    "doubles": "f64 madm invm-f64 rsqtm-f64",
    "correctly rounded floats": "invm-f32 rsqtm-f32",
}
BUILT_INS = """
    acos acosh acospi asin asinh asinpi atan atan2 atanh atanpi atan2pi cbrt ceil copysign cos cosh
    cospi erfc erf exp exp2 exp10 expm1 fabs fdim floor fma fmax fmin fmod fract frexp hypot ilogb
    ldexp lgamma lgamma_r log log2 log10 log1p logb mad maxmag minmag modf nan nextafter pow pown
    powr remainder remquo rint rootn round rsqrt sin sincos sinh sinpi sqrt tan tanh tanpi tgamma
    trunc
"""
FAST_BUILT_INS = "cos divide exp exp2 exp10 log log2 log10 powr recip rsqrt sin sqrt tan"
INTEGER_BUILT_INS = """
    abs abs_diff add_sat hadd rhadd clamp clz ctz mad_hi mad_sat max min mul_hi rotate sub_sat
    upsample popcount mad24 mul24
"""


def features(instruction):
    yield from (instruction.opcode, instruction.function)
    if instruction.function:
        yield f"{instruction.function}-{instruction.destination.type.name}"
    traits = {
        "no-mask": instruction.no_mask,
        "predicate": instruction.predicate is not None,
        "saturate": instruction.saturate,
        "compacted": instruction.compacted,
        "goto-backward": instruction.opcode == "goto" and instruction.uip < 0,
        "vector-immediate": any(isinstance(s, VectorImm) for s in instruction.sources),
    }
    yield from (name for name, present in traits.items() if present)
    for operand in (instruction.destination, *instruction.sources):
        if isinstance(operand, Register):
            yield from register_features(operand, operand is instruction.destination)
    if instruction.send:
        yield message_feature(message_of(instruction))


def register_features(register, is_destination):
    yield register.type.name
    yield from (name for name in ("negate", "absolute") if getattr(register, name))
    if register.arf:
        yield f"{register.arf.name}{register.number}"
    if register.address is not None:
        role = "destination" if is_destination else "source"
        yield f"indirect-{role}" + "-per-lane" * register.per_row


def message_feature(message):
    kind, direction = message.kind.name, "write" if message.writes else "read"
    if not message.accesses_memory:
        return kind
    if kind == "scratch":
        return f"scratch-{direction}"
    space = {254: "shared", 255: "stateless", 253: "stateless"}.get(message.surface, "surface")
    space = "a64" if message.a64 else space
    return f"{space}-atomic{8 * message.size}" if message.atomic else f"{space}-{kind}-{direction}"


@functools.cache
def features_at(width):
    binaries = (binary for binary in corpus.binaries() if binary.width == width)
    return {f for binary in binaries for i in gen9.decode(binary.code) for f in features(i)}


@pytest.mark.parametrize("width", corpus.WIDTHS)
def test_the_code_has_every_feature(width):
    refused = ("subroutines", "blocks") if width == 32 else ()
    wanted = {f for row, names in FEATURES.items() if row not in refused for f in names.split()}
    if width == 8:
        wanted.remove("mach")  # ocloc multiplies into 64 bits there
    assert wanted - features_at(width) == set()


def test_ocloc_refuses_block_io_at_size_32():
    with pytest.raises(corpus.OclocError, match="Block reads not supported in SIMD32"):
        corpus.compiled("blocks", 32)


def test_ocloc_builds_subroutines_at_16_when_asked_for_32():
    assert corpus.binary("subroutines", 32).code == corpus.binary("subroutines", 16).code


def called(type):
    sheets = [sheet for sheet in corpus.SHEETS.values() if sheet.type == type]
    return {name for s in sheets for f in s.formulas for name in re.findall(r"(\w+)\(", f.text)}


def test_every_built_in_is_called():
    fast = [prefix + name for prefix in ("half_", "native_") for name in FAST_BUILT_INS.split()]
    assert {*BUILT_INS.split(), *fast} - called("float") == set()
    assert set(INTEGER_BUILT_INS.split()) - (called("int") & called("uint")) == set()


def test_each_departure_names_a_formula():
    formulas = {(s.type, f.text) for s in corpus.SHEETS.values() for f in s.formulas}
    assert set(DEPARTURES) <= formulas


@pytest.mark.parametrize("type", ["half", "float", "double"])
@pytest.mark.parametrize(("ulps", "error"), [(0, 0), (0, 1), (3, 3), (3, 4)])
def test_the_judge_counts_ulps(type, ulps, error):
    formula = Formula("x", lambda x: x, ulps, where=lambda x: (x >= 1) & (x < 1.9))
    sheet = Sheet("copy", type, [formula])
    arguments = sheet.arguments()
    arguments[0][0] = np.linspace(1, 1.5, ITEMS)
    (result,) = sheet.results(arguments)
    result[:] = arguments[0][0]
    result[77] += error * np.finfo(TYPES[type]).eps
    assert len(list(sheet.faults(arguments, {}))) == (error > ulps)


def test_the_judge_rounds_in_each_mode():
    values = [2049, 2051, -2049, 65520, 2.0**-26]
    with np.errstate(all="ignore"):
        halves = {m: rounded(values, np.float16, m).tolist() for m in ("rte", "rtz", "rtp", "rtn")}
    assert halves == {
        "rte": [2048, 2052, -2048, np.inf, 0],
        "rtz": [2048, 2050, -2048, 65504, 0],
        "rtp": [2050, 2052, -2048, np.inf, 2.0**-24],
        "rtn": [2048, 2050, -2050, 65504, 0],
    }
