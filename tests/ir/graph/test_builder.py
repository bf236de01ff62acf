"""A graph's interface, its dispatches and placeholders, and its listing."""

import pickle
import re
import sys

import numpy as np
import pytest

import ir

ROW = ir.TensorType(ir.f32, (8,))
PAIR = ir.TensorArrayType(ROW, 2)


def scale_kernel():
    k = ir.KernelBuilder("scale", workgroup_size=8)
    x, y = k.buffer("x", ir.f32), k.buffer("y", ir.f32)
    y[k.global_id()] = x[k.uniform("at", ir.u32)] * 2
    return k.finish()


def exp_graph():
    g = ir.GraphBuilder("inner")
    g.output("y", g.exp(g.input("x", ROW)))
    return g.finish()


SCALE, INNER = scale_kernel(), exp_graph()


def every_kind():
    g = ir.GraphBuilder("outer")
    pair = g.input("pair", PAIR, binding=3)
    total = g.maximum(pair[-1], g.constant(np.arange(8, dtype=">f4"), id=7), name="floor")
    scaled = g.dispatch(SCALE, 1, {"x": total}, {"y": (ir.f32, 8)}, uniforms={"at": np.uint32(2)})
    g.output("both", [g.placeholder(INNER, [scaled]), pair[1]])
    g.entry_point("other", names={"both": "result"}, bindings={"both": 4})
    return g.finish()


def test_listing():
    assert str(every_kind()).splitlines() == [
        "graph @outer(array<f32[8], 2>) -> (array<f32[8], 2>) {",
        "  entry outer(pair binding=3) -> (both)",
        "  entry other(pair binding=3) -> (result binding=4)",
        "  %0: f32[8] = input pair[1]",
        "  %1: f32[8] = constant id=7 [0, 1, 2, 3, ...]",
        "  %2: f32[8] = maximum nan_mode=propagate (%0, %1)  ; floor",
        "  %3: f32[8] = dispatch @scale(x) -> (y) groups=(1, 1, 1) at=2 (%2)",
        "  %4: f32[8] = placeholder @inner (%3)",
        "    graph @inner(f32[8]) -> (f32[8]) {",
        "      %0: f32[8] = input 0",
        "      %1: f32[8] = exp (%0)",
        "      output 0 = %1",
        "    }",
        "  output both[0] = %4",
        "  output both[1] = %0",
        "}",
    ]


def test_a_graph_is_a_value():
    graph = every_kind()
    assert {graph, every_kind(), pickle.loads(pickle.dumps(graph))} == {graph}
    assert {node.location.file for node in graph.nodes} == {__file__}


def test_an_open_array_passes_through_whole():
    g = ir.GraphBuilder()
    type = ir.TensorArrayType(ROW, None)
    g.output("out", g.input("in", type))
    graph = g.finish()
    assert graph.output_types == (type,)
    assert graph.reads[0].element is graph.writes[0].element is None


def test_a_failed_call_leaves_an_array_unread():
    g = ir.GraphBuilder()
    pair = g.input("pair", PAIR)
    with pytest.raises(ir.BuildError, match="takes"):
        g.placeholder(INNER, [pair])
    g.output("swapped", list(pair)[::-1])
    assert [read.element for read in g.finish().reads] == [0, 1]


def test_a_constant_is_a_row_major_copy():
    array = np.arange(6, dtype=np.int32).reshape(2, 3).T
    g = ir.GraphBuilder()
    g.output("c", g.constant(array))
    array[...] = 0
    assert np.frombuffer(g.finish().constants[0].data, np.int32).tolist() == [0, 3, 1, 4, 2, 5]
    assert (g.constant([1, 2]).type.element, g.constant(0.5).type.element) == (ir.i32, ir.f32)


def scale(g, x, groups=1, **changes):
    given = {"inputs": {"x": x}, "outputs": {"y": ROW}, "uniforms": {"at": 0}}
    return g.dispatch(SCALE, groups, **given | changes)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g, x, p: g.input("x", ROW), "input or output 'x' already"),
        (lambda g, x, p: g.input("z", ROW, binding=0), "'x' has binding 0 of set 0"),
        (lambda g, x, p: g.input("z", ROW, binding=-1), "the binding of 'z' is -1"),
        (lambda g, x, p: g.input("z", ir.f32), "has no shape"),
        (lambda g, x, p: g.input("z", ROW, (8,)), "has its shape already"),
        (lambda g, x, p: g.input("z", np.float32, 8), "is no element type"),
        (lambda g, x, p: g.input("z", ir.f32, (None, 0)), "integers of at least 1"),
        (lambda g, x, p: g.input("z", ir.f32, (2**20, 2**9)), "under 2 GiB"),
        (lambda g, x, p: g.input("z", ir.TensorArrayType(ROW, 0)), "length is 0"),
        (lambda g, x, p: g.input("z", ir.TensorArrayType(PAIR, 2)), "an array holds tensors"),
        (lambda g, x, p: [g.constant(1, id=1), g.constant(2, id=1)], "another constant has id 1"),
        (lambda g, x, p: p[2], "no element 2; use an integer from 0 to 1"),
        (lambda g, x, p: x + p, "take one element"),
        (lambda g, x, p: [p[0], g.output("z", p)], "both whole and by element"),
        (lambda g, x, p: [g.output("z", p), p[0]], "both whole and by element"),
        (lambda g, x, p: g.output("z", [x, g.reshape(x, (2, 4))]), "mixes f32[8], f32[2, 4]"),
        (lambda g, x, p: g.finish(), "has no output"),
        (lambda g, x, p: g.entry_point("graph"), "entry point 'graph' already"),
        (lambda g, x, p: g.entry_point("e", names={"q": "r"}), "no input or output 'q'"),
        (lambda g, x, p: g.entry_point("e", names={"p": "x"}), "input or output 'x' already"),
        (lambda g, x, p: [g.entry_point("e"), g.output("z", x)], "add entry points last"),
        (lambda g, x, p: g.placeholder(INNER, [x, x]), "takes (f32[8]), not (f32[8], f32[8])"),
        (lambda g, x, p: g.placeholder(g, [x]), "takes an ir.Graph"),
        (lambda g, x, p: g.dispatch(INNER, 1), "takes an ir.Program"),
        (lambda g, x, p: scale(g, x, groups=0), "groups is (0, 1, 1)"),
        (lambda g, x, p: scale(g, x, inputs={}), "buffer 'x' is missing"),
        (lambda g, x, p: scale(g, x, inputs={"z": x}), "no buffer 'z'; use one of x, y"),
        (lambda g, x, p: scale(g, x, inputs={"x": x, "y": x}), "buffer 'y' is given twice"),
        (lambda g, x, p: scale(g, x, inputs={"y": x}, outputs={"x": ROW}), "writes its input 'y'"),
        (lambda g, x, p: scale(g, x, outputs={"y": (ir.i32, 8)}), "'y' holds f32"),
        (lambda g, x, p: scale(g, x, outputs={"y": 8}), "give a type and a shape"),
        (lambda g, x, p: scale(g, x, outputs={}), "has no output"),
        (lambda g, x, p: scale(g, x, uniforms={}), "uniform 'at' is missing"),
        (lambda g, x, p: scale(g, x, uniforms={"at": -1}), "does not fit u32"),
        (lambda g, x, p: scale(g, x, uniforms={"at": [1, 2]}), "has 2 numbers; give it 1"),
        (lambda g, x, p: scale(g, x, uniforms={"at": x}), "give a number of type u32"),
    ],
)
def test_misuse(call, message):
    g = ir.GraphBuilder()
    x, pair = g.input("x", ROW, binding=0), g.input("p", PAIR)
    with pytest.raises(ir.BuildError, match=re.escape(message)) as caught:
        call(g, x, pair)
    assert str(caught.value).startswith(f"{__file__}:")
    assert str(caught.value).count(__file__) == 1


def calls_to_build(nodes):
    calls = []
    sys.setprofile(lambda *_: calls.append(None))
    try:
        g = ir.GraphBuilder()
        x = g.input("x", ROW)
        for n in range(nodes):
            x = x + g.input(f"x{n}", ROW, binding=n)
        g.output("y", x)
        g.finish()
    finally:
        sys.setprofile(None)
    return len(calls)


def test_building_is_linear():
    assert calls_to_build(300) < 11 * calls_to_build(30)
