"""Arithmetic that the first release got wrong for a chip: as it was saved, and as it is now."""

from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import gen9
import ir
import sim
from sim.cli import main
from tests.gen9.binary.released import alu_kernels
from tests.ir.validation.bench import codes

FOLDER = Path(alu_kernels.__file__).parent
COUNT = 64
OTHER_VALUES = {
    "f64_mad": ("ThreeSourceScalar", r"mad \(8\|M0\).*r2.0<0;0>:df"),
    "tested_mad": ("ThreeSourceChannel", r"mad \(1\|M0\) \(gt\)f0.0 +r126.7"),
    "clamped_difference": ("SaturatedNegation", r"add \(8\|M0\).*-r3.0"),
}
PRECAUTIONS = {
    "mixed_float": {"MixedFloatMove", "MixedFloatAlignment"},
    "widening": {"LowPowerRows"},
}


def saved(name):
    return gen9.load_binary(FOLDER / f"{name}.g9bin")


def differences(dtype):
    """Each pair of edge values, and their clamped differences."""
    info = np.iinfo(dtype)
    edges = [info.min, info.min + 1, info.min // 2, 0, 1, info.max // 2 + 1, info.max - 1, info.max]
    pairs = [(x, y) for x in edges for y in edges]
    x, y = (np.array(column, dtype) for column in zip(*pairs, strict=True))
    return {"x": x, "y": y}, np.array(
        [min(max(y - x, info.min), info.max) for x, y in pairs], dtype
    )


def problem(name):
    """Arguments, and what numpy makes of y."""
    x = np.arange(COUNT) - 7.0
    halves, singles = x.astype(np.float16), x.astype(np.float32) / 3
    return {
        "f64_mad": ({"x": x, "y": x * x, "a": 2.5}, 2.5 * x + x * x),
        "mixed_float": ({"x": halves, "y": singles * 0, "a": 0.3}, halves * np.float16(0.3)),
        "tested_mad": ({"y": singles * 0, "a": 3.0, "b": -8.0}, np.full(COUNT, 3)),
        "widening": ({"x": singles, "y": x * 0}, singles),
        "clamped_difference": differences(np.int32),
    }[name]


def assert_gives(binary, arguments, expected, engine="interpreter"):
    sim.run(binary, arguments, groups=COUNT // 32, engine=engine)
    np.testing.assert_array_equal(arguments["y"], expected)


@pytest.mark.parametrize("way", [sim.run, sim.check, sim.profile])
@pytest.mark.parametrize("name", OTHER_VALUES)
def test_code_that_a_chip_would_get_wrong_opens_and_is_refused(name, way):
    binary, (code, instruction), (arguments, _) = saved(name), OTHER_VALUES[name], problem(name)
    assert code in codes(binary, gen9.validate)
    with pytest.raises(ir.ValidationError, match=f"(?s)compile it again.*{instruction}") as caught:
        way(binary, arguments, groups=2)
    assert {fault.code for fault in caught.value.diagnostics} == {code}
    np.testing.assert_array_equal(arguments["y"], problem(name)[0]["y"])


@pytest.mark.parametrize("name", PRECAUTIONS)
def test_code_that_compilers_merely_avoid_is_reported_and_runs(name):
    binary = saved(name)
    assert set(codes(binary, gen9.validate)) >= PRECAUTIONS[name]
    for engine in ("interpreter", "native"):
        assert_gives(binary, *problem(name), engine)
    assert not sim.check(binary, problem(name)[0], groups=2).findings
    sim.profile(binary, problem(name)[0], groups=2)


@pytest.mark.parametrize(("name", "runs"), [("mixed_float", True), ("f64_mad", False)])
def test_the_command_tells_them_apart(name, runs, tmp_path):
    options = ["--groups", "2"]
    for key, value in problem(name)[0].items():
        if isinstance(value, np.ndarray):
            np.save(value := tmp_path / f"{key}.npy", problem(name)[0][key])
        options.append(f"{key}={value}")
    result = CliRunner().invoke(main, ["run", str(FOLDER / f"{name}.g9bin"), *options])
    assert (result.exit_code == 0, "compile it again" in result.output) == (runs, not runs)


@pytest.mark.parametrize("device", ["skl", "glk"])
@pytest.mark.parametrize("width", [8, 16, 32])
@pytest.mark.parametrize("name", [*OTHER_VALUES, *PRECAUTIONS])
def test_compiled_again_it_is_legal_and_right(name, width, device):
    binary = gen9.compile(getattr(alu_kernels, name)(width, device))
    gen9.validate(binary)
    assert_gives(binary, *problem(name))


@pytest.mark.parametrize("type", [ir.u8, ir.i8, ir.u16, ir.i16, ir.u32, ir.u64, ir.i64])
def test_a_clamped_difference_of_any_type_negates_nothing(type):
    binary = gen9.compile(alu_kernels.clamped_difference(16, type=type))
    gen9.validate(binary)
    assert_gives(binary, *differences(type.dtype))
