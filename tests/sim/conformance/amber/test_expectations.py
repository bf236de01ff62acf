"""Each kind of expectation, on both sides of its limit."""

import pytest

from sim.conformance.amber.results import Status
from tests.sim.conformance.amber.scripts import ADD_TEN, VK_ADD_TEN, passes, run, stops


def judge(buffers, holds, fails):
    passes(f"#!amber\n{buffers}\nEXPECT b {holds}")
    stops(f"#!amber\n{buffers}\nEXPECT b {fails}", "EXPECT", "expected")


@pytest.mark.parametrize(
    ("data", "holds", "fails"),
    [
        ("int32 DATA 5 -6", "0 EQ 5 -6", "0 EQ 5 6"),
        ("int32 DATA 5 -6", "4 EQ 0xfffffffa", "4 EQ 5"),
        ("int32 DATA 5 -6", "0 NE 4 6", "0 NE 4 -6"),
        ("int32 DATA -6", "0 LT -5", "0 LT -6"),
        ("int32 DATA -6", "0 LE -6", "0 LE -7"),
        ("uint32 DATA 0x80000000", "0 GT 1", "0 GT 0x80000000"),
        ("uint8 DATA 255", "0 EQ -1", "0 EQ 254"),
        ("float DATA 0.1", "0 GE 0.1", "0 GE 0.11"),
        ("uint64 DATA 9007199254740993", "0 EQ 9007199254740993", "0 EQ 9007199254740992"),
        ("float DATA 0.1", "0 EQ 0.1", "0 EQ 0.10000001"),
        ("double DATA 1", "0 EQ 1.000000009", "0 EQ 1.000000011"),
        ("float16 DATA 0.25", "0 EQ 0.25", "0 EQ 0.25001"),
        ("float DATA NaN", "0 EQ nan", "0 TOLERANCE 1e30 EQ 0"),
        ("float DATA NaN", "0 NE 1", "0 LE 1"),
        ("float DATA 1", "0 LT inf", "0 EQ inf"),
        ("float DATA inf", "0 TOLERANCE 1% EQ inf", "0 TOLERANCE 1% EQ -inf"),
        ("float DATA 10", "0 TOLERANCE .5 EQ 10.5", "0 TOLERANCE .49 EQ 10.5"),
        ("float DATA 90", "0 TOLERANCE 10% EQ 100", "0 TOLERANCE 9.9 % EQ 100"),
        ("uint8 DATA 10", "0 TOLERANCE 2 EQ 12", "0 TOLERANCE 2 EQ 13"),
        ("vec2<float> DATA 0 0", "0 TOLERANCE 1 EQ 1 1", "0 TOLERANCE 1 EQ 1 2"),
        ("vec3<float> DATA 0 0 0", "0 TOLERANCE 1 2 EQ 1 2 0", "0 TOLERANCE 1 2 EQ 1 2 .1"),
        ("mat2x2<float> DATA 0 0 0 0", "0 TOLERANCE 1 2 EQ 1 2 1 2", "0 TOLERANCE 1 2 EQ 1 2 2 2"),
        ("vec3<int32> DATA 1 2 3 4 5 6", "0 EQ 1 2 3 4", "0 EQ 1 2 3 0"),
    ],
)
def test_values(data, holds, fails):
    judge(f"BUFFER b DATA_TYPE {data} END", f"IDX {holds}", f"IDX {fails}")


@pytest.mark.parametrize(
    ("type", "first", "second", "measure", "enough", "too_little"),
    [
        ("uint32", "0 4", "3 0", "RMSE_BUFFER", 3.54, 3.53),
        ("int8", "-128", "127", "RMSE_BUFFER", 255, 254),
        ("uint64", str(2**63), str(2**63 + 1), "RMSE_BUFFER", 1, 0.9),
        ("vec3<float>", "1 1 1", "3 3 3", "RMSE_BUFFER", 2, 1.99),
        # One pixel of two moves 64 of 256 bins.
        (
            "R8G8B8A8_UNORM",
            "0 0 0 0 9 9 9 9",
            "9 9 9 9 0 64 0 0",
            "EQ_HISTOGRAM_EMD_BUFFER",
            0.125,
            0.124,
        ),
    ],
)
def test_distances(type, first, second, measure, enough, too_little):
    buffers = (
        f"BUFFER b DATA_TYPE {type} DATA {first} END\nBUFFER c DATA_TYPE {type} DATA {second} END"
    )
    judge(buffers, f"{measure} c TOLERANCE {enough}", f"{measure} c TOLERANCE {too_little}")


def test_buffers_are_compared_by_their_bits():
    rows = {"b": "1 0", "same": "1 0", "other": "1 -0.0", "nan": "1 nan"}
    buffers = "\n".join(f"BUFFER {name} DATA_TYPE float DATA {x} END" for name, x in rows.items())
    judge(buffers, "EQ_BUFFER same", "RMSE_BUFFER nan TOLERANCE 1e30")
    text = f"#!amber\n{buffers}\nEXPECT b EQ_BUFFER other"
    stops(text, "EXPECT", "byte 4: expected -0.0, actual 0.0")


@pytest.mark.parametrize(
    ("data", "holds", "fails"),
    [
        (
            "B8G8R8A8_UNORM WIDTH 1 HEIGHT 2 DATA 0 0 0 0 1 2 3 4 END",
            "0 1 SIZE 1 1 EQ_RGBA 3 2 1 4",
            "0 0 SIZE 1 2 EQ_RGB 3 2 1",
        ),
        (
            "vec4<float> WIDTH 2 HEIGHT 2 FILL 1",
            "0 0 SIZE 2 2 EQ_RGB 255 255 255",
            "1 1 SIZE 1 1 EQ_RGB 255 254 255",
        ),
        (
            "R8_UNORM WIDTH 1 HEIGHT 1 FILL 90",
            "0 0 SIZE 1 1 EQ_RGB 100 0 0 TOLERANCE 11%",
            "0 0 SIZE 1 1 EQ_RGB 100 0 0 TOLERANCE 9%",
        ),
    ],
)
def test_pixels(data, holds, fails):
    judge(f"BUFFER b DATA_TYPE {data}", f"IDX {holds}", f"IDX {fails}")


@pytest.mark.parametrize(
    ("expectation", "message"),
    [
        ("IDX 4 EQ 2 0", "reach byte 12, and b has 8"),
        ("IDX 1 EQ 2", "IDX counts bytes"),
        ("IDX 0 EQ", "expected a value"),
        ("IDX 0 EQ 4294967297", "does not fit"),
        ("IDX 0 TOLERANCE 1 LT 5", "expected EQ"),
        ("IDX 0 TOLERANCE -1 EQ 5", "zero or more"),
        ("IDX 0 TOLERANCE 1 1 1 1 1 EQ 1", "at most 4"),
        ("IDX 0 0 SIZE 3 1 EQ_RGB 0 0 0", "leaves b"),
        ("EQ_BUFFER short", "2 elements and short has 1"),
        ("EQ_BUFFER floats", "same type"),
        ("EQ_BUFFER b", "checks nothing"),
        ("EQ_HISTOGRAM_EMD_BUFFER short TOLERANCE 1", "8-bit"),
    ],
)
def test_mistakes(expectation, message):
    text = f"""#!amber
        BUFFER b DATA_TYPE int32 DATA 1 2 END
        BUFFER short DATA_TYPE int32 DATA 1 END
        BUFFER floats DATA_TYPE float DATA 1 2 END
        EXPECT b {expectation}"""
    stops(text, "EXPECT", message)


@pytest.mark.parametrize("text", [ADD_TEN, VK_ADD_TEN], ids=["AmberScript", "VkScript"])
def test_an_altered_value_fails(text):
    passes(text)
    stops(text.replace("13 14", "99 14"), "99", "byte 8: expected 99, actual 13")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "checks nothing"),
        ("#!amber\n", "checks nothing"),
        (ADD_TEN.replace("EXPECT", "# EXPECT"), "checks nothing"),
        (VK_ADD_TEN.replace("probe", "# probe"), "checks nothing"),
        (ADD_TEN.replace("RUN", "# RUN").replace("11 12 13 14", "1"), "runs no shader"),
        (VK_ADD_TEN.replace("compute 4", "#").replace("11 12 13 14", "1"), "runs no shader"),
        (
            "#!amber\nBUFFER a FORMAT R8_UINT\nBUFFER b FORMAT R8_UINT\nEXPECT a EQ_BUFFER b",
            "at least one",
        ),
    ],
    ids=range(7),
)
def test_a_script_that_shows_nothing_fails(text, message):
    result = run(text)
    assert result.status is Status.failed
    assert message in result.explanation()
