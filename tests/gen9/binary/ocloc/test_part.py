"""An ocloc binary is held to the limits of the part that it was compiled for."""

import subprocess

import numpy as np
import pytest

import gen9
import ir
import sim
from tests import oracles
from tests.sim.cli.command import gen9sim

SOURCE = """
kernel __attribute__((intel_reqd_sub_group_size(8))) void narrow(global int *x) {
    x[get_global_id(0)] = 1;
}
kernel void wide(global double *x, global float *y) { x[get_global_id(0)] *= y[get_global_id(0)]; }
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    (folder / "k.cl").write_text(SOURCE)
    for part in ("skl", "glk"):
        command = [oracles.program("ocloc"), "compile", "-device", part, "-file", "k.cl"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder


def test_the_name_that_ocloc_gave_tells(built):
    args = {"x": np.zeros(320, np.int32)}
    sim.run(gen9.load_ocloc(built / "k_Gen9core.bin", "narrow"), args, workgroup_size=320)
    binary = gen9.load_ocloc(built / "k_Gen9lp.bin", "narrow")
    assert binary.device == gen9.device("glk")
    with pytest.raises(ir.ValidationError, match="UnsupportedWorkgroupSize"):
        sim.run(binary, args, workgroup_size=320)  # 40 threads, of Gemini Lake's 36


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("a_kbl.bin", "kbl"),
        ("a_skl_bxt.bin", "bxt"),
        ("a_apline.bin", "skl"),
        ("a_glk_Gen9core.bin", "skl"),
        ("a_kbl_Gen9core.bin", "kbl"),
        ("a_kbl_Gen9lp.bin", "glk"),
    ],
)
def test_a_family_in_the_name_tells(built, tmp_path, name, part):
    (tmp_path / name).write_bytes((built / "k_Gen9core.bin").read_bytes())
    assert gen9.load_ocloc(tmp_path / name, "narrow").device == gen9.device(part)


@pytest.mark.parametrize("part", ["bxt", 0x0A84, gen9.device("bxt")])
def test_a_given_part_wins(built, part):
    binary = gen9.load_ocloc(built / "k_Gen9lp.bin", "narrow", device=part)
    assert binary.device == gen9.device("bxt")


@pytest.mark.parametrize("verb", ["run", "check"])
def test_the_command_takes_the_part(built, monkeypatch, verb):
    monkeypatch.chdir(built)
    line = f"{verb} k_Gen9core.bin --kernel narrow x=zeros:320 --workgroup-size 320"
    assert gen9sim(line).exit_code == 0
    assert "UnsupportedWorkgroupSize" in gen9sim(f"{line} --device glk").output
    assert "LowPowerRegion" in gen9sim("validate k_Gen9core.bin --device glk").output
