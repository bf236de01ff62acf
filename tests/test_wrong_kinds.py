"""A public function that is given the wrong kind of thing says so, and how to get the right one."""

import inspect
import re

import numpy as np
import pytest

import gen9
import ir
import sim

PROGRAM = ir.KernelBuilder().finish()
BINARY = gen9.Binary(b"")
FUNCTIONS = {
    f"{package.__name__}.{name}": function
    for package in (ir, gen9, sim, sim.testing)
    for name in package.__all__
    if inspect.isfunction(function := getattr(package, name)) and name != "cases"
} | {f.__name__: f for f in (ir.Pipeline, sim.Debugger, sim.testing.Case, sim.testing.Case.load)}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_wrong_first_argument_is_refused(name):
    first, *others = inspect.signature(FUNCTIONS[name]).parameters.values()
    needed = [p.name for p in others if p.default is p.empty and p.kind is not p.VAR_KEYWORD]
    rest = [{"width": 8, "inputs": {}}.get(each, lambda *_: PROGRAM) for each in needed]
    for wrong in (ir.KernelBuilder(), "text", b"abcd", None, 1.5, [1]):
        if wrong is first.default:  # as in `@ir.kernel()`
            continue
        with pytest.raises(ir.Error):
            FUNCTIONS[name](wrong, *rest)


GLSLANG = "glslang -V -g x.comp -o x.spv"


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: ir.with_width(ir.KernelBuilder(), 8), "with_width takes an ir.Program, not a Ker"),
        (lambda: ir.with_width(BINARY, 16), "compile again"),
        (lambda: gen9.disassemble(BINARY), "a binary's .code"),
        (lambda: gen9.decode(PROGRAM), "gen9.compile(program).code"),
        (lambda: gen9.encode(PROGRAM), "gen9.compile"),
        (lambda: gen9.compile("blur.spv"), "ir.from_spirv('blur.spv')"),
        (lambda: sim.run("blur.spv"), "ir.from_spirv('blur.spv')"),
        (lambda: sim.check("blur.gir"), "ir.parse("),
        (lambda: sim.compare_widths("blur.g9bin"), "gen9.load_binary('blur.g9bin')"),
        (lambda: sim.run(sim.testing.Case(PROGRAM)), "its .program"),
        (lambda: sim.run("blur.comp"), "sim.load('blur.comp')"),
        (lambda: ir.from_spirv("#version 450\nvoid main() {}"), GLSLANG),
        (lambda: ir.from_spirv(b"#version 450\nvoid main() {}"), GLSLANG),
        (lambda: ir.from_spirv("absent.comp"), GLSLANG),
        (lambda: sim.run(PROGRAM, push_constants={"n": 100}), "or put them in args by name"),
        (lambda: gen9.device("tgl"), "does not model that generation; the Gen9 families"),
        (lambda: ir.Instruction("ashr", (), (), 8), "did you mean 'asr'?"),
        (lambda: ir.Instruction("lshr", (), (), 8), "did you mean 'shr'?"),
        (lambda: bool(sim.check(PROGRAM)), "report.findings"),
        (lambda: bool(sim.compare_widths(PROGRAM, widths=[8])), ".differences"),
    ],
)
def test_a_mistake_gets_advice(mistake, advice):
    with pytest.raises(ir.Error, match=re.escape(advice)):
        mistake()


def test_a_graph_report_is_neither_true_nor_false():
    g = ir.GraphBuilder()
    g.output("y", g.negate(g.input("x", ir.f32, (2,))))
    report = sim.check_graph(gen9.lower_graph(g.finish()), {"x": np.ones(2, np.float32)})
    with pytest.raises(ir.Error, match=r"\.findings"):
        bool(report)
