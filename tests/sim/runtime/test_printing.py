import contextlib
import io
import json
import pickle

import numpy as np
import pytest
from click.testing import CliRunner

import gen9
import ir
import sim
from sim.cli import main
from sim.tools.shader_tools import compile_glsl
from tests import oracles
from tests.sim.testing.evaluator import evaluate

ENGINES = ["auto", "interpreter", "native"]


def counting():
    """Invocation i prints i % 3 times, from a function, on each side of a barrier."""
    k = ir.KernelBuilder("counting", workgroup_size=11, width=8)
    out, i = k.buffer("out", ir.u32), k.global_id(0)

    @k.function(ir.u32, ir.u32)
    def say(who, n):
        k.print("{1:>2}:{0} {2} {3}", n, who, who < 4, k.const(2) + k.num_workgroups(0))

    for _ in range(2):
        with k.range(i % 3) as n:
            say(i, n)
        k.barrier()
    k.assert_(i < 22, "late")
    out[i] = i
    return k.finish()


def counted(width):
    return [
        f"{i:>2}:{n} {i < 4} 4"
        for group in (0, 11)
        for _ in range(2)
        for first in range(group, group + 11, width)
        for n in range(2)
        for i in range(first, min(first + width, group + 11))
        if n < i % 3
    ]


def out():
    return {"out": np.zeros(22, np.uint32)}


@pytest.mark.parametrize("width", [8, 16, 32])
def test_each_way_to_run_prints_the_same_lines_once(width, capsys):
    program = ir.with_width(counting(), width)
    for engine in ENGINES:
        sim.run(program, out(), 2, engine=engine, threads=2)
    sim.profile(program, out(), 2)
    assert not sim.check(program, out(), 2).findings
    evaluate(program, out(), (2, 1, 1))
    assert capsys.readouterr().out.splitlines() == counted(width) * 6


def test_passes_keep_prints_and_compiling_removes_them(capsys):
    program, args = counting(), out()
    keeping = gen9.PIPELINE.without("strip-debugging")
    early = list(keeping)[: [step.name for step in keeping].index("lower-messages")]
    for name, stage in gen9.stages(program, pipeline=early).items():
        sim.run(stage, out(), 2)
        assert capsys.readouterr().out.splitlines() == counted(8), name
    with pytest.raises(ir.BuildError, match="strip-debugging"):
        gen9.compile(program, pipeline=keeping)
    sim.run(gen9.compile(program), args, 2, engine="interpreter")
    assert args["out"].tolist() == list(range(22))
    assert sim.testing.find_faulty_pass(program, out(), 2) is None
    assert capsys.readouterr().out == ""


def test_numbers_show_as_in_python(capsys):
    k = ir.KernelBuilder()
    k.print("{0} {0:.>6} {0:.10f} {1:#x} {2:+} {3} {{}}", 0.1, 255, k.const(-3, ir.i8), True)
    k.print("")
    k.print("{}" * 17, *range(17))
    sim.run(k.finish())
    lines = ["0.1 ...0.1 0.1000000015 0xff -3 True {}", "", "012345678910111213141516"]
    assert capsys.readouterr().out.splitlines() == lines


def test_any_text_survives_the_text_form_and_any_stream():
    k = ir.KernelBuilder()
    k.print('a = "b" // \\ # ;\n\0é\ud800:')
    program = k.finish()
    assert ir.parse(str(program)) == program == pickle.loads(pickle.dumps(program))
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), "ascii", newline="")) as stream:
        sim.run(program)
    stream.flush()
    assert stream.buffer.getvalue() == b'a = "b" // \\ # ;\n\0\\xe9\\ud800:\n'
    stream.close()
    with contextlib.redirect_stdout(stream), pytest.raises(ValueError, match="closed"):
        sim.run(program)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("{} {}", "takes 2 values, not 1"),
        ("x", "takes 0 values, not 1"),
        ("{", "no partner"),
        ("{x}", "not a field"),
        ("{0.real}", "not a field"),
        ("{!r}", "not a field"),
        ("{0} {}", "some do not"),
        ("{:d}", "cannot show f32"),
        ("{:{}}", "cannot show f32"),
        ("{:99999999999}", "too wide"),
        (3, "give a string"),
    ],
)
def test_a_bad_format_is_refused_at_its_line(text, problem):
    with pytest.raises(ir.BuildError, match=f"test_printing.py.*{problem}"):
        ir.KernelBuilder().print(text, 1.5)


def bounded():
    k = ir.KernelBuilder("bounded", workgroup_size=(5, 4), width=8)
    x, i = k.buffer("x", ir.f32), k.workgroup_id(0) * 20 + k.local_index()
    with k.range(k.uniform("turns", ir.u32)), k.if_(i != 0):
        k.assert_(x[i] < 1, "x[{}] is {}", i, x[i])
    x[i] = -1
    return k.finish()


@pytest.mark.parametrize("engine", ENGINES)
def test_the_first_failure_stops_the_run(engine):
    program, x = bounded(), np.zeros(2000, np.float32)
    x[0] = 7  # its lane is not enabled
    sim.run(program, {"x": x, "turns": 2}, 100, engine=engine)
    assert (x == -1).all()
    x[:] = 0
    x[73:] = 1.1
    with pytest.raises(sim.KernelAssertionError) as caught:
        sim.run(bounded(), {"x": x, "turns": 200}, 100, engine=engine, threads=4)
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, AssertionError) and isinstance(error, sim.ExecutionError)
    assert (error.workgroup, error.invocation) == ((3, 0, 0), (3, 2, 0))
    assert error.message == "x[73] is 1.1" and error.location.file == __file__
    assert (x[:68] == -1).all() and (x[68:] != -1).all()


def test_a_failure_is_a_finding_and_ends_an_endless_loop():
    k = ir.KernelBuilder(workgroup_size=4)
    with k.loop():
        k.assert_(k.local_index() != 2)
    [finding] = sim.check(k.finish()).findings
    assert (finding.kind, finding.invocation) == ("assertion", (2, 0, 0))
    assert finding.location.file == __file__


def test_json_holds_the_lines(tmp_path):
    path = tmp_path / "k.gir"
    path.write_text(str(counting()))

    def command(verb, groups):
        words = [verb, str(path), "out=zeros:33", "--groups", groups, "--json"]
        result = CliRunner().invoke(main, words)
        return result.exit_code, json.loads(result.stdout)

    for verb in ("run", "check"):
        code, report = command(verb, "2")
        assert (code, report["printed"]) == (0, counted(8))
    code, report = command("run", "3")
    assert (code, report["error"]["kind"]) == (1, "KernelAssertionError") and report["printed"]


def shader(call):
    oracles.program("glslang")
    source = f"""#version 450
    #extension GL_EXT_debug_printf : require
    layout(local_size_x = 2) in;
    void main() {{ uint i = gl_GlobalInvocationID.x; debugPrintfEXT({call}); }}"""
    return ir.from_spirv(compile_glsl(source))


def test_debug_printf_follows_c(capsys):
    text = r'"{%d} %u %-3x| %05d %.2v3f %g 100%% %v2i\n"'
    sim.run(shader(f"{text}, i - 1, -1, i + 10, -7, vec3(i, 0.5, -2), 1e-5, ivec2(i, -4)"))
    assert capsys.readouterr().out.splitlines() == [
        "{-1} 4294967295 a  | -0007 0.00, 0.50, -2.00 1e-05 100% 0, -4",
        "{0} 4294967295 b  | -0007 1.00, 0.50, -2.00 1e-05 100% 1, -4",
    ]
    for call in ('"%d", 1.5', '"%d"', '"%v2f", 1.5', '"%s", i'):
        with pytest.raises(ir.UnsupportedError, match="debugPrintf conversion"):
            shader(call)


def test_validate_ops_notices_wrong_text(monkeypatch):
    words = ["validate-ops", "--op", "print", "--width", "8", "--engine", "interpreter"]
    assert CliRunner().invoke(main, words).exit_code == 0
    monkeypatch.setattr("sim.runtime.printing._shown", lambda bits, type, spec: "0")
    assert CliRunner().invoke(main, words).exit_code == 1
