"""Where a kernel may be defined, how it is called, and what the tools show of it."""

from __future__ import annotations

import importlib.util
import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest

import ir
import sim


def doubled(x):
    twice = x * 2
    return twice


@ir.kernel(workgroup_size=lambda lanes: lanes)
def row_sums(k, rows: ir.f32[:, :], sums: ir.f32[:], gain: ir.f32, *, step=1, lanes=8):
    i = k.global_id(0)
    if i >= rows.shape[0]:
        return
    total = 0.0
    for j in range(0, rows.shape[1], step):
        total += rows[i, j]
    sums[i] = gain * doubled(total)


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(n for n, line in enumerate(lines) if text in line)


def row_args(results=5):
    rows = np.arange(35, dtype=np.float32).reshape(5, 7)
    return {"rows": rows, "sums": np.zeros(results, np.float32), "gain": 0.25}


def output_of(program):
    out = np.zeros(1, np.float32)
    sim.run(program, {"out": out}, engine="interpreter")
    return out[0]


def test_constants_and_options_shape_the_program():
    program, args = row_sums(step=2, lanes=4, width=16), row_args()
    sim.run(program, args, groups=2)
    assert args["sums"].tolist() == (args["rows"][:, ::2].sum(axis=1) / 2).tolist()
    assert (program.name, program.width, program.workgroup_size) == ("row_sums", 16, (4, 1, 1))
    assert row_sums(workgroup_size=(2, 3)).workgroup_size == (2, 3, 1)
    assert "contract" in str(row_sums(contract=True))
    assert list(inspect.signature(row_sums).parameters)[:2] == ["step", "lanes"]
    assert pickle.loads(pickle.dumps(row_sums)) is row_sums


def test_annotations_may_name_closure_variables_and_constants():
    element, scale, steps = ir.f32, 3, (lambda x: x + 1, lambda x: x * 5)

    @ir.kernel
    def nested(k, out: element[:], n: kind, *, kind):  # noqa: F821
        out[0] = steps[1](steps[0](n)) * scale

    out = np.zeros(1, np.float32)
    sim.run(nested(kind=ir.f32), {"out": out, "n": 2})
    assert out[0] == 45


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: row_sums(stepp=1), "did you mean 'step'"),
        (lambda: row_sums(np.zeros(3)), "give the arguments to the run"),
        (lambda: sim.run(row_sums, row_args()), r"as in row_sums\(\)"),
        (lambda: ir.kernel(lambda k, *, n: None)(), "needs its constant 'n'"),
        (lambda: ir.kernel(lambda k, out: None)(), "'out' needs a type"),
        (lambda: ir.kernel(lambda: None), "takes the builder"),
        (lambda: ir.kernel(64), "takes a plain function"),
        (lambda: ir.kernel(workgroup=64), "did you mean 'workgroup_size'"),
        (lambda: ir.kernel(eval("lambda k: None")), "has not kept its source"),
    ],
)
def test_a_wrong_call_says_how_to_mend_it(mistake, message):
    with pytest.raises(ir.Error, match=message):
        mistake()


def test_an_edited_file_never_gives_another_kernel(tmp_path):
    path = tmp_path / "edited.py"
    source = "import ir\ndef fill(out):\n out[0] = 1\ndef body(k, out: ir.f32[:]):\n out[0] = 1\n"
    path.write_text(source + "kernel = ir.kernel(body)\n")
    spec = importlib.util.spec_from_file_location("edited", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    path.write_text(source.replace("= 1", "= 22"))
    inspect.getsource(module.body)  # which reads the file again
    assert output_of(module.kernel()) == 1

    @ir.kernel
    def caller(k, out: ir.f32[:]):
        module.fill(out)

    with pytest.raises(ir.BuildError, match="its file has changed since it was imported"):
        caller()


def test_a_kernel_may_be_given_on_the_command_line():
    source = "import ir\n@ir.kernel\ndef f(k):\n print(k.global_id(0))\nprint(f())"
    done = subprocess.run([sys.executable, "-c", source, "x"], capture_output=True, check=True)
    assert b"global_id" in done.stdout


def test_findings_have_the_users_line():
    (finding,) = sim.check(row_sums(), row_args(results=4)).findings
    assert f"{__file__}:{line_of(row_sums, 'sums[i] =')}" in str(finding)


def test_the_debugger_has_the_users_lines_and_names():
    args = row_args()
    with sim.Debugger(row_sums(), args) as debugger:
        debugger.break_at(line=line_of(doubled, "twice ="))
        debugger.resume()
        totals = args["rows"].sum(axis=1)
        assert debugger.read("total").compressed().tolist() == totals.tolist()
        assert debugger.read("i").compressed().tolist() == [0, 1, 2, 3, 4]
        debugger.step()
        assert debugger.read("twice").compressed().tolist() == (2 * totals).tolist()
