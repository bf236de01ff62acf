"""The bytes that AmberScript's declarations make."""

import struct
from pathlib import Path

import pytest

from sim.conformance.amber.results import Status
from tests.sim.conformance.amber.scripts import contents, passes, stops


@pytest.mark.parametrize(
    ("declaration", "format", "values"),
    [
        ("int8 DATA -128 0x7f 255 END", "3b", (-128, 127, -1)),
        ("uint16 DATA\n1 # one\n\n-1\nEND", "2H", (1, 65535)),
        ("uint64 DATA 18446744073709551615 9007199254740993 END", "2Q", (2**64 - 1, 2**53 + 1)),
        ("float DATA .5 -0 1e3 1.5E-1 0x10 0x1.8p1 END", "6f", (0.5, -0.0, 1000, 0.15, 16, 3)),
        ("double DATA 0.1 -inf END", "2d", (0.1, float("-inf"))),
        ("float DATA 1.0e99 END", "f", (float("inf"),)),
        ("float16 DATA 1.0009 -1.0009 65535 65536 END", "4H", (0x3C00, 0xBC00, 0x7BFF, 0x7C00)),
        ("int32 SIZE 3 FILL -7", "3i", (-7, -7, -7)),
        ("vec3<float> SIZE 2 FILL 5", "3f4x3f4x", (5,) * 6),
        ("uint8 SIZE 3 SERIES_FROM 254 INC_BY 1", "3B", (254, 255, 0)),
        ("int64 SIZE 3 SERIES_FROM 1 INC_BY -2", "3q", (1, -1, -3)),
        ("double SIZE 3 SERIES_FROM 0.1 INC_BY 0.1", "3d", (0.1, 0.2, 0.1 + 0.1 + 0.1)),
        ("float[] STD140 SIZE 2 SERIES_FROM 1 INC_BY \\\n 2", "f12xf12x", (1, 3)),
        ("uint8 WIDTH 2 HEIGHT 2 FILL 9", "4B", (9,) * 4),
        ("uint8 WIDTH 3 HEIGHT 1", "3x", ()),
        ("float STD140 DATA 1 2 END", "2f", (1, 2)),
        ("float[] STD430 DATA 1 2 END", "2f", (1, 2)),
        ("vec2<int8>[] STD140 DATA 1 2 END", "2b14x", (1, 2)),
        ("vec3<int16> DATA 1 2 3 END", "3h2x", (1, 2, 3)),
        ("mat2x2<float> DATA 1 2 3 4 END", "4f", (1, 2, 3, 4)),
        ("mat2x2<float16> STD140 DATA 1 2 3 4 END", "2e12x2e12x", (1, 2, 3, 4)),
        ("mat2x3<double>[] DATA 1 2 3 4 5 6 END", "3d8x3d8x", range(1, 7)),
        ("mat3x2<float> STD140 DATA 1 2 3 4 5 6 END", "2f8x" * 3, range(1, 7)),
        ("R16G16_SINT DATA -1 2 END", "2h", (-1, 2)),
        ("R32G32B32_SFLOAT DATA 1 2 3 END", "3f4x", (1, 2, 3)),
        ("A2B10G10R10_UNORM_PACK32 DATA 0xc0000001 END", "I", (0xC0000001,)),
    ],
)
def test_data(declaration, format, values):
    assert contents(f"BUFFER b DATA_TYPE {declaration}") == struct.pack(f"<{format}", *values)


@pytest.mark.parametrize(
    ("members", "std140", "std430"),
    [
        ("int32 w; float x", "if8x", "if"),
        ("pair x; float y", "if8xf12x", "iff"),
        ("int32 w; vec2<float> x; float y", "i4xfff12x", "i4xfff4x"),
        ("int32 w; vec3<float> x; float y", "i12xffff", "i12xffff"),
        ("int32 w; mat2x2<float> x; float y", "i12xff8xff8xf12x", "i4xfffff4x"),
        ("int8 a; double b; uint16 c", "b7xdH14x", "b7xdH6x"),
        ("int32 a OFFSET 8; float b OFFSET 16; int32 c", "8xi4xfi8x", "8xi4xfi"),
        ("mat2x2<float> m MATRIX_STRIDE 32; int32 a", "ff24xff24xi12x", "ff24xff24xi4x"),
        ("float[] a ARRAY_STRIDE 32; int32 b", "f28xi12x", "f28xi"),
    ],
)
def test_structs(members, std140, std430):
    types = f"STRUCT pair\nint32 a\nfloat b\nEND\nSTRUCT s\n{members.replace(';', chr(10))}\nEND\n"
    for rule, format in (("STD140", std140), ("STD430", std430)):
        values = range(1, 1 + 2 * sum(letter in "ifbdH" for letter in format))
        text = f"{types}BUFFER b DATA_TYPE s {rule} DATA {' '.join(map(str, values))} END"
        assert contents(text) == struct.pack(f"<{format * 2}", *values)


def test_a_struct_stride_and_fill():
    text = "STRUCT s STRIDE 20\nint32 a\nfloat b\nEND\nBUFFER b DATA_TYPE s SIZE 2 FILL 3"
    assert contents(text) == struct.pack("<if12x", 3, 3) * 2


def test_files():
    Path("a b.txt").write_text("# values\n1 0x2\r\n3\n")
    Path("a.bin").write_bytes(struct.pack("<3h", 1, 2, 3))
    for declaration in (
        'DATA_TYPE int16 SIZE 3 FILE TEXT "a b.txt"',
        "DATA_TYPE int16 SIZE 3 FILE BINARY a.bin",
        "FORMAT R16_SINT MIP_LEVELS 1 FILE BINARY a.bin",
    ):
        assert contents(f"BUFFER b {declaration}") == struct.pack("<3h", 1, 2, 3)
    stops("#!amber\nBUFFER b DATA_TYPE int32 SIZE 1 FILE BINARY a.bin", "BUFFER", "whole elements")
    Path("bad.txt").write_text("1\nx\n")
    stops("#!amber\nBUFFER b DATA_TYPE int32 SIZE 2 FILE TEXT bad.txt", "BUFFER", "bad.txt:2:")


def test_copy_sizes_its_target_and_takes_a_snapshot():
    passes(
        """#!amber
        BUFFER a DATA_TYPE int32 DATA 1 2 3 END
        BUFFER other DATA_TYPE int32 DATA 7 END
        BUFFER b FORMAT R32_SINT
        COPY a TO b
        COPY other TO a
        EXPECT b IDX 0 EQ 1 2 3
        EXPECT a EQ_BUFFER other"""
    )


@pytest.mark.parametrize(
    ("text", "at", "message"),
    [
        ("BUFFER b DATA_TYPE flaot DATA 1 END", "BUFFER", "did you mean 'float'"),
        ("BUFFER b DATA_TYPE int32 DATA\n1\n2.5\nEND", "2.5", "not a whole number"),
        ("BUFFER b DATA_TYPE float DATA\n1,5\nEND", "1,5", "found ','"),
        ("BUFFER b DATA_TYPE int32 DATA\n1\n", "BUFFER", "DATA has no END"),
        ("BUFFER b DATA_TYPE vec2<int8> DATA\n1 2 3\nEND", "BUFFER", "whole elements"),
        ("BUFFER b DATA_TYPE int8 SIZE 2 DATA 1 END", "BUFFER", "2 elements, and 1"),
        ("BUFFER b DATA_TYPE int8 SIZE -1 FILL 0", "BUFFER", "whole number from 0"),
        ("BUFFER b DATA_TYPE int8 SIZE 1 FILL 0 0", "BUFFER", "unexpected '0'"),
        ("BUFFER b DATA_TYPE vec2<int8> SIZE 1 SERIES_FROM 0 INC_BY 1", "BUFFER", "scalar"),
        ("BUFFER b DATA_TYPE int8 SIZE 1 FILE TEXT none", "BUFFER", "no file none"),
        ("BUFFER b FORMAT R8_UINT\nBUFFER b FORMAT R8_UINT", "BUFFER", "already a buffer"),
        ("BUFFER b FORMAT R7_UINT", "BUFFER", "expected a format"),
        ("BUFFER a FORMAT R8_UINT\nBUFFER b FORMAT R16_UINT\nCOPY a TO b", "COPY", "same type"),
        ("STRUCT s\ns inner\nEND", "inner", "a member's type"),
        ("STRUCT s\nEND", "STRUCT", "no members"),
        ("STRUCT s\nfloat a MATRIX_STRIDE 8\nEND", "float", "expected OFFSET"),
        ("STRUCT s STRIDE 2\nfloat a\nEND\nBUFFER b DATA_TYPE s DATA 1 END", "BUFFER", "overlap"),
    ],
)
def test_mistakes(text, at, message):
    stops(f"#!amber\n{text}", at, message)


def test_sizes_are_refused_before_anything_is_allocated():
    huge = "#!amber\nBUFFER b DATA_TYPE mat4x4<double> SIZE 4000000000 FILL 0"
    stops(huge, "BUFFER", "the limit", Status.unsupported)
    doubling = "".join(f"STRUCT s{n + 1}\ns{n} a\ns{n} b\nEND\n" for n in range(17))
    stops(f"#!amber\nSTRUCT s0\nint8 a\nEND\n{doubling}", "END", "65536", Status.unsupported)
