"""What a suite needs to spread over processes."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import gen9
import ir
import sim
from sim.testing import Case, MismatchError, assert_equivalent
from tests.sim.testing.planted import PLANTED

TEXT = """gir 1
kernel pair
buffer @y: u32
entry:
  store @y, 0, 5:u32
  store @y, 4, 6:u32
  end_thread
// argument @y: u32[2] = 0 0
"""
RECEIVER = """
import pickle, sys, gen9, sim
text, case, binary, report, mismatch, errors = pickle.load(sys.stdin.buffer)
twin = sim.testing.Case.parse(text).program
assert case.program in {twin} and binary in {gen9.load_binary(binary.to_bytes())}
for outputs in (case.run(), case.run(binary)):
    assert outputs["y"].tolist() == [5, 6]
assert mismatch.case.run()["y"].any()
sys.stdout.buffer.write(pickle.dumps((report, [str(e) for e in (mismatch, *errors)])))
"""
SUITE = """
import numpy as np, pytest, sim
@pytest.mark.parametrize("second", [6, 7])
def test_pair(second):
    case = sim.testing.Case.load("pair.gir")
    sim.testing.assert_matches(case.program, lambda: [5, second], case.args, check=False)
"""


def raised(function, *args):
    with pytest.raises(ir.Error) as caught:
        function(*args)
    return caught.value


def test_values_and_errors_work_in_a_process_with_another_hash_seed():
    case = Case.parse(TEXT)
    binary = gen9.compile(case.program)
    assert len({case.program, binary}) == 2  # each now holds its hash
    report = sim.check(case.program, {"y": np.zeros(1, np.uint32)})
    mismatch = raised(assert_equivalent, case, PLANTED["dropped-store"])
    assert isinstance(mismatch, MismatchError)
    errors = [
        raised(ir.parse, "gir 1"),
        raised(sim.run, case.program),
        raised(sim.run, ir.parse(TEXT.replace("@y, 4", "@z, 4"))),
        raised(sim.run, ir.parse(TEXT.replace("end_thread", "unreachable")), case.run()),
    ]
    seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    output = subprocess.check_output(
        [sys.executable, "-c", RECEIVER],
        input=pickle.dumps((TEXT, case, binary, report, mismatch, errors)),
        env={**os.environ, "PYTHONHASHSEED": seed},
    )
    assert report.findings
    assert pickle.loads(output) == (report, [str(error) for error in (mismatch, *errors)])


def test_a_users_suite_runs_under_xdist_and_shows_none_of_our_frames(tmp_path):
    (tmp_path / "pair.gir").write_text(TEXT)
    (tmp_path / "test_pair.py").write_text(SUITE)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "xdist.plugin", "-n", "2"]
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "1 failed, 1 passed" in done.stdout
    assert "y[1]: expected 7, found 6" in done.stdout
    assert "at pair.gir:6" in done.stdout
    assert "matching.py" not in done.stdout
