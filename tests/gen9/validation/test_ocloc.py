"""All that Intel's compiler emits is legal."""

import subprocess

import attrs
import pytest

import gen9
from gen9.binary.ocloc import load_all
from tests import oracles
from tests.gen9.opencl import corpus
from tests.ir.validation.bench import codes

WIDE_ARITHMETIC = """
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
kernel void wide(global double *d, global long *q, global int *n, global float *f) {
    int i = get_global_id(0);
    d[i] = d[i] * f[i] + n[i] / d[i + 1];
    q[i] = q[i] * q[i + 1] + (long)n[i] * n[i + 1] + (q[i] >> n[i]);
    n[i] = n[i] * n[i + 2] + mul_hi(n[i], n[i + 3]) + (int)d[i + 2];
    f[i] = d[i + 3];
}
"""


@pytest.mark.parametrize("file", corpus.FILES)
def test_a_sample_of_the_corpus_is_legal(file):
    # Every fourth build takes the three sizes in turn. Running a build validates it too.
    builds = [build for build in corpus.BUILDS if corpus.FILE_OF[build[0]] == file][::4]
    assert builds
    for name, width in builds:
        gen9.validate(corpus.binary(name, width))


def on(device, binary):
    return attrs.evolve(binary, device=gen9.device(device))


@pytest.mark.parametrize("device", ["bxt", "glk"])
def test_code_for_a_low_power_part_is_legal_there(device, tmp_path):
    (tmp_path / "k.cl").write_text(WIDE_ARITHMETIC + corpus.source("general", 16))
    options = ["-device", device, "-file", "k.cl", "-output", "k.bin", "-output_no_suffix"]
    subprocess.run([oracles.program("ocloc"), "compile", *options], cwd=tmp_path, check=True)
    binaries = load_all(tmp_path / "k.bin")
    assert len(binaries) > 1
    for binary in binaries:
        gen9.validate(on(device, binary))


def test_skylake_code_with_wide_arithmetic_is_not_legal_on_broxton():
    binary = gen9.load_ocloc(corpus.ocloc(WIDE_ARITHMETIC))
    gen9.validate(binary)
    assert "LowPowerRegion" in codes(on("bxt", binary), gen9.validate)


def test_only_intels_code_may_overlap_its_halves():
    binary = attrs.evolve(corpus.binary("register_pressure", 16), producer="unknown")
    gen9.validate(binary)
    assert set(codes(attrs.evolve(binary, payload=()), gen9.validate)) == {"OverlappingHalves"}
