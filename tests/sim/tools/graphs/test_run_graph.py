import tracemalloc

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gen9
import gen9.lift
import ir
import sim
from sim.runtime import binaries

X = np.arange(9, dtype=np.float32).reshape(3, 3) / 4 - 1


def lowered(body, shape=(3, 3)):
    g = ir.GraphBuilder()
    for name, value in body(g, g.input("x", ir.f32, shape)).items():
        g.output(name, value)
    return gen9.lower_graph(g.finish())


def run(graph, **inputs):
    return sim.run_graph(graph, inputs, engine="interpreter")


@pytest.fixture(scope="module")
def five():
    return lowered(lambda g, x: {"y": g.tanh(-abs(x) * x + x)})


def test_five_elementwise_operators_are_one_dispatch(five):
    report = sim.profile_graph(five, {"x": X})
    assert [len(profiles) for profiles in report.nodes.values()] == [1]
    np.testing.assert_allclose(report.outputs["y"], np.tanh(-abs(X) * X + X), atol=1e-6)


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({}, "input 'x' is missing"),
        ({"x": X, "z": X}, "no input 'z'; it has input 'x'"),
        ({"x": X.ravel()}, r"input 'x' has shape \(9,\)"),
        ({"x": X.astype(np.float64)}, "input 'x' holds f32, but .* float64"),
        ({"x": X.tolist()}, "input 'x' is a list"),
    ],
)
def test_a_wrong_input_is_refused_by_name(five, inputs, words):
    with pytest.raises(sim.ArgumentError, match=words):
        run(five, **inputs)


def test_a_graph_must_be_lowered():
    g = ir.GraphBuilder()
    g.output("y", -g.input("x", ir.f32, (3, 3)))
    with pytest.raises(sim.ArgumentError, match=r"call gen9\.lower_graph"):
        run(g.finish(), x=X)


def test_outputs_are_fresh_and_inputs_may_have_any_strides():
    graph = lowered(lambda g, x: {"a": x, "b": x, "c": g.reshape(x, 9), "d": g.constant(X)})
    outputs = run(graph, x=X.T)
    for name, expected in zip("abcd", [X.T, X.T, X.T.ravel(), X], strict=True):
        np.testing.assert_array_equal(outputs[name], expected)
    assert all(out.flags.owndata and out.flags.writeable for out in outputs.values())
    assert outputs["a"] is not outputs["b"]


def test_an_array_of_tensors_is_a_list():
    g = ir.GraphBuilder()
    xs = g.input("xs", ir.TensorArrayType(ir.TensorType(ir.f32, (3, 3)), None))
    g.output("ys", [xs[2], xs[0]])
    graph = gen9.lower_graph(g.finish())
    np.testing.assert_array_equal(run(graph, xs=[X, X + 1, X + 2])["ys"], [X + 2, X])
    with pytest.raises(sim.ArgumentError, match="element 2 of input 'xs'"):
        run(graph, xs=[X, X])


def transposed(g, x, times):
    for _ in range(times):
        x = g.transpose(x)
    return x


def test_a_long_chain_needs_little_memory():
    x = np.arange(4096, dtype=np.float32).reshape(64, 64)
    graph = lowered(lambda g, x: {"y": transposed(g, x, 101)}, x.shape)
    assert len(graph.nodes) == 101
    run(graph, x=x)
    tracemalloc.start()
    try:
        y = run(graph, x=x)["y"]
        assert tracemalloc.get_traced_memory()[1] < 15 * x.nbytes
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(y, x.T)


def test_a_view_keeps_its_source_alive():
    def body(g, x):
        first = g.transpose(x)
        return {"view": g.reshape(g.reshape(first, 9), (1, 9)), "y": transposed(g, -first, 4)}

    outputs = run(lowered(body), x=X)
    np.testing.assert_array_equal(outputs["view"], X.T.reshape(1, 9))
    np.testing.assert_array_equal(outputs["y"], -X.T)


def test_a_graph_keeps_its_binaries_lifted(five, monkeypatch):
    expected = run(five, x=X)["y"]
    binaries.binary_facts.cache_clear()  # as many other kernels would
    monkeypatch.setattr(gen9.lift, "lift", None)
    np.testing.assert_array_equal(run(five, x=X)["y"], expected)


def test_a_dispatch_sees_the_shapes_of_its_tensors():
    k = ir.KernelBuilder("flip")
    x, y = (k.buffer(name, ir.f32[(slice(None),) * X.ndim]) for name in "xy")
    first = (0,) * (X.ndim - 1)
    y[(*first, 0)] = x[(*first, x.shape[-1] - 1)]
    graph = lowered(lambda g, x: {"y": g.dispatch(k.finish(), 1, {"x": x}, {"y": x.type})})
    assert run(graph, x=memoryview(X))["y"].flat[0] == X[(*first, -1)]


@pytest.fixture(scope="module")
def stray():
    """Its kernel reads past its input, and writes only part of a buffer that was in use."""
    k = ir.KernelBuilder("stray", workgroup_size=8)
    x, y, i = k.buffer("x", ir.f32), k.buffer("y", ir.f32), k.global_id(0)
    y[i] = x[i + 2]
    program = k.finish()

    def body(g, x):
        return {"y": g.dispatch(program, 1, {"x": transposed(g, x, 2)}, {"y": x.type}, name="mine")}

    return lowered(body)


def test_findings_belong_to_their_node(stray):
    report = sim.check_graph(stray, {"x": X})
    assert [name for name, findings in report.nodes.items() if findings] == ["mine"]
    np.testing.assert_array_equal(report.outputs["y"].ravel(), [*X.ravel()[2:], 0, 0])


def test_suppressions_hold_for_the_whole_graph(stray):
    used, unused = sim.Suppression(kind="out-of-bounds"), sim.Suppression(kind="data-race")
    report = sim.check_graph(stray, {"x": X}, suppress=[used, unused])
    assert not any(report.nodes.values())
    assert [f.buffer for f in report.suppressed] == ["x"]
    assert report.unused_suppressions == [unused]


def test_an_execution_error_names_its_node(five):
    graph = attrs.evolve(five, nodes=[attrs.evolve(five.nodes[0], name="slow")])
    with pytest.raises(sim.StepLimitError, match="node 'slow'"):
        sim.run_graph(graph, {"x": X}, engine="interpreter", max_steps=1)


STEPS = [
    lambda g, a, b: a + b,
    lambda g, a, b: g.tanh(a * b),
    lambda g, a, b: g.maximum(a, -b),
    lambda g, a, b: g.transpose(a),
    lambda g, a, b: g.reshape(g.reshape(a, (9,)), (3, 3)),
    lambda g, a, b: g.matmul(a, b),
]
BACK = st.integers(1, 4)


@settings(max_examples=5)
@given(st.lists(st.tuples(st.sampled_from(STEPS), BACK, BACK), min_size=4, max_size=7), BACK)
def test_random_graphs_match_numpy(steps, kept):
    def body(g, x):
        values = [x] * 4
        for step, a, b in steps:
            values.append(step(g, values[-a], values[-b]))
        return {"last": values[-1], "other": values[-kept]}

    outputs = run(lowered(body), x=X)
    for name, expected in body(np, X).items():
        np.testing.assert_allclose(outputs[name], expected, rtol=1e-4, atol=1e-5)
