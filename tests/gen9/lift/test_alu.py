"""What ocloc's kernels use seldom or never, against the manual's definitions in Python."""

import math
from fractions import Fraction

import numpy as np
import pytest

import ir
from tests.gen9.lift.snippets import run, snippet

A = np.array([0, 1, 0xFFFFFFFF, 0x80000000, 0x7FFFFFFF, 0x12345678, 0xFFFF0007, 12], np.uint32)
B = np.array([0, 0xFFFFFFFF, 1, 0x80000000, 36, 4, 0x9E3779B9, 28], np.uint32)
C = np.array([5, 0xDEADBEEF, 7, 0xF0F0F0F0, 0x80000001, 0xCAFEF00D, 0, 0xFFFFFFFF], np.uint32)


def signed(x):
    return x - (x >> 31 << 32)


def clamp(x, low, high):
    return max(low, min(x, high))


def low_bit(x):
    return (x & -x).bit_length() - 1


def field(value, start, width, is_signed):
    bits = value >> start & (1 << width) - 1
    return bits - (bits >> width - 1 << width) if is_signed and width else bits


def line(opcode, type, count, dst=None):
    sources = (f"r{10 * (n + 1)}.0<8;8,1>:{type}" for n in range(count))
    if count == 3:
        sources = (f"r10.0<2;1>:{type}", f"r20.0<2;1>:{type}", f"r30.0<1>:{type}")
    return f"{opcode} (8) {dst or ''}r40.0<1>:{type} {' '.join(sources)}"


INTEGER = {
    line("avg", "d", 2): lambda a, b, c: signed(a) + signed(b) + 1 >> 1,
    line("add", "ud", 2, "(sat)"): lambda a, b, c: min(a + b, 2**32 - 1),
    line("add", "d", 2, "(sat)"): lambda a, b, c: clamp(signed(a) + signed(b), -(2**31), 2**31 - 1),
    line("shl", "ud", 2, "(sat)"): lambda a, b, c: min(a << b % 32, 2**32 - 1),
    line("asr", "d", 2): lambda a, b, c: signed(a) >> b % 32,
    line("lzd", "ud", 1): lambda a, b, c: 32 - a.bit_length(),
    line("fbl", "ud", 1): lambda a, b, c: low_bit(a),
    line("fbh", "ud", 1): lambda a, b, c: 32 - a.bit_length() if a else -1,
    "fbh (8) r40.0<1>:ud r10.0<8;8,1>:d": lambda a, b, c: (
        32 - max(signed(a), ~signed(a)).bit_length() if signed(a) not in (0, -1) else -1
    ),
    line("bfrev", "ud", 1): lambda a, b, c: int(f"{a:032b}"[::-1], 2),
    line("bfi1", "ud", 2): lambda a, b, c: (1 << a % 32) - 1 << b % 32,
    line("bfi2", "ud", 3): lambda a, b, c: b << max(low_bit(a), 0) & a | c & ~a,
    line("bfe", "ud", 3): lambda a, b, c: field(c, b % 32, a % 32, False),
    line("bfe", "d", 3): lambda a, b, c: field(signed(c), b % 32, a % 32, True),
    "and (8) r40.0<1>:ud ~r10.0<8;8,1>:ud r20.0<8;8,1>:ud": lambda a, b, c: ~a & b,
    "sel (8) (lt)f0.0 r40.0<1>:d -r10.0<8;8,1>:ud r20.0<8;8,1>:d": lambda a, b, c: min(
        -a, signed(b)
    ),
    "subb (8) r50.0<1>:ud r10.0<8;8,1>:ud r20.0<8;8,1>:ud {AccWrEn}\n"
    "mov (8) r40.0<1>:ud acc0.0<8;8,1>:ud": lambda a, b, c: a < b,
    "mul (8) acc0.0<1>:d r10.0<8;8,1>:d r20.0<16;8,2>:uw\n"
    "mach (8) r40.0<1>:d r10.0<8;8,1>:d r20.0<8;8,1>:d {AccWrEn}": lambda a, b, c: (
        signed(a) * signed(b) >> 32
    ),
    "mul (8) acc0.0<1>:ud r10.0<8;8,1>:ud r20.0<16;8,2>:uw\n"
    "mach (8) r50.0<1>:ud r10.0<8;8,1>:ud r20.0<8;8,1>:ud {AccWrEn}\n"
    "mov (8) r40.0<1>:ud acc0.0<8;8,1>:ud": lambda a, b, c: a * b,
    "cmp (8) (gt)f1.1 null<1>:ud r10.0<8;8,1>:ud r20.0<8;8,1>:ud\n"
    "(~f1.1) sel (8) r40.0<1>:ud r20.0<8;8,1>:ud r30.0<8;8,1>:ud": lambda a, b, c: (
        c if a > b else b
    ),
    "or (8) r20.0<1>:ud r20.0<8;8,1>:ud 1:uw\n"
    "math.idiv (8) r39.0<1>:ud r10.0<8;8,1>:ud r20.0<8;8,1>:ud": lambda a, b, c: a % (b | 1),
}


@pytest.mark.parametrize("code", INTEGER)
def test_integers(code):
    expected = [
        INTEGER[code](*abc) % 2**32 for abc in zip(*(x.tolist() for x in (A, B, C)), strict=True)
    ]
    assert run(snippet(code), np.uint32, A, B, C)[:8].tolist() == expected


X = np.array([0.25, -1.5, 3, 0.5, -0.0, 100, -7.75, 1], np.float32)
Y = np.array([2, 4, -1, 0.5, 8, 0.125, 3, -6], np.float32)
Z = np.array([1, -1, 0, 2, -3, 0.5, -0.25, 9], np.float32)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (line("mad", "f", 3), X + Y * Z),
        (line("lrp", "f", 3), X * Y + (1 - X) * Z),
        (line("csel", "f", 3, "(gt)f0.0 "), np.where(Z > 0, X, Y)),
        (line("mul", "f", 2, "(sat)"), np.clip(X * Y, 0, 1)),
        ("mov (8) acc0.0<1>:f r30.0<8;8,1>:f\n" + line("mac", "f", 2), X * Y + Z),
        ("mov (4) r40.0<1>:f 0x54C03000:vf", [0, 1, -2, 5, 0, 0, 0, 0]),
    ],
)
def test_floats(code, expected):
    np.testing.assert_array_equal(run(snippet(code), np.float32, X, Y, Z)[:8], expected)


def rounded(exact, mode, dtype):
    """To the neighbour that cr0's mode chooses."""
    with np.errstate(over="ignore"):
        near = dtype(min(max(exact, -np.finfo(dtype).max.item()), np.finfo(dtype).max.item()))
        down = near if Fraction(float(near)) <= exact else np.nextafter(near, dtype(-math.inf))
        up = near if Fraction(float(near)) >= exact else np.nextafter(near, dtype(math.inf))
    return {"up": up, "down": down, "zero": down if exact > 0 else up}[mode]


MODES = {"up": 0x10, "down": 0x20, "zero": 0x30}
EXACT = {
    "add": lambda a, b, c: a + b,
    "mul": lambda a, b, c: a * b,
    "mad": lambda a, b, c: a + b * c,
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("opcode", EXACT)
@pytest.mark.parametrize(("type", "dtype"), [("f", np.float32), ("df", np.float64)])
def test_directed_rounding(mode, opcode, type, dtype):
    inputs = np.random.default_rng(1).normal(size=(3, 8)).astype(dtype)
    inputs[:, 0], inputs[:, 1] = np.finfo(dtype).max, (1, -1e-30, 1)
    setup = f"(W) or (1) cr0.0<1>:ud cr0.0<0;1,0>:ud {0x4C0 | MODES[mode]}:uw {{Switch}}"
    code = line(opcode, type, 3 if opcode == "mad" else 2)
    code = code.replace("8;8,1", "4;4,1") if type == "df" else code
    expected = [
        rounded(EXACT[opcode](*map(Fraction, abc)), mode, dtype) for abc in inputs.T.tolist()
    ]
    assert run(snippet(code, setup=setup), dtype, *inputs)[:8].tolist() == expected


@pytest.mark.parametrize("mode", MODES)
def test_a_rounding_mode_set_at_run_time(mode):
    setup = "(W) mov (1) cr0.0<1>:ud r20.0<0;1,0>:ud {Switch}"
    numbers = np.array(
        [2**24 + 1, -(2**24) - 1, 2**63 - 1, 1 - 2**63, 2**53 + 1, 7, 0, -1], np.int64
    )
    binary = snippet("mov (8) r40.0<2>:f r10.0<4;4,1>:q", setup=setup)
    found = run(binary, np.float32, numbers, np.uint32([MODES[mode]]))[:16:2]
    assert found.tolist() == [rounded(n, mode, np.float32) for n in numbers.tolist()]


def test_arithmetic_flushes_denormals_until_cr0_keeps_them_and_a_raw_move_never_does():
    tiny, code = np.full(8, -1e-40, np.float32), "mul (8) r40.0<1>:f r10.0<8;8,1>:f 2.0:f"
    flushed = run(snippet(code + "\nmov (8) r41.0<1>:f r10.0<8;8,1>:f", setup=""), np.float32, tiny)
    assert flushed[:16].tobytes() == np.concatenate([tiny * 0, tiny]).tobytes()
    np.testing.assert_array_equal(run(snippet(code), np.float32, tiny)[:8], 2 * tiny)


def test_the_enabled_channels_and_the_dispatch_mask():
    code = """cmp (16) (lt)f0.0 null<1>:d r10.0<8;8,1>:d 3:w
              (f0.0) if (16) DONE DONE
              (W) and (1) r40.0<1>:ud ce0.0<0;1,0>:ud 0xFFFF:uw
              (W) mov (1) r40.1<1>:ud sr0.2<0;1,0>:ud
              DONE: endif (16) NEXT
              NEXT:"""
    binary = snippet(code, width=16, invocations=11)
    assert run(binary, np.uint32, np.arange(16, dtype=np.int32))[:2].tolist() == [0b111, 0x7FF]


@pytest.mark.parametrize(
    ("code", "what"),
    [
        ("dp4 (8) r40.0<1>:f r10.0<8;8,1>:f r20.0<8;8,1>:f", "the opcode dp4"),
        ("(W) mov (1) r40.0<1>:ud tm0.0<0;1,0>:ud", "the register tm0"),
        ("add (8) (ov)f0.0 r40.0<1>:d r10.0<8;8,1>:d 1:w", "the condition ov"),
    ],
)
def test_what_is_not_modelled_is_named_with_its_place(code, what):
    with pytest.raises(ir.UnsupportedError, match=rf"{what}.* at byte 16: .*r40"):
        run(snippet(code), np.uint32)
