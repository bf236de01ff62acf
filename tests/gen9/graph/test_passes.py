import numpy as np
import pytest

import gen9
import ir
from gen9.graph import Compiled
from gen9.graph.grouping import group_operators
from gen9.graph.lowering import compile_placeholders
from gen9.graph.target import Target
from ir.graph.model import Dispatch, TensorType
from tests.gen9.graph.sketch import Sketch, run_checked

X = np.arange(-3, 3, dtype=np.float32).reshape(2, 3)


def group_sizes(graph):
    grouped = group_operators(graph, Target())
    ir.validate(grouped)
    return [len(node.operation.subgraph.nodes) for node in grouped.nodes]


def test_five_elementwise_operators_are_one_dispatch_with_a_broadcast_and_two_outputs():
    s = Sketch()
    x, row = s.input(2, 3), s.input(1, 3)
    total = s("add", x, s("abs", row))
    graph = s.finish(s("sub", s("negate", s("mul", total, total, shift=0)), x), total)
    lowered = gen9.lower_graph(graph, device="kbl", width=16)
    [node] = lowered.nodes
    [launch] = node.operation.launches
    assert (launch.binary.width, launch.binary.device) == (16, gen9.device("kbl"))
    assert launch.binary.name == "abs_add_mul_negate_sub"
    assert node.location == graph.nodes[-1].location
    assert gen9.lower_graph(lowered) == lowered
    expected = X + abs(X[:1])
    np.testing.assert_equal(run_checked(lowered, X, X[:1]), [-(expected**2) - X, expected])


def test_fusing_makes_no_cycle_through_another_operator():
    s = Sketch()
    y = s("exp", s("abs", s.input(2, 3)))
    assert group_sizes(s.finish(s("abs", s("sub", y, s("reduce_sum", y, axis=1))))) == [2, 1, 2]


def test_an_output_that_is_broadcast_ends_its_group():
    s = Sketch()
    small = s("abs", s.input(1, 3))
    assert group_sizes(s.finish(small, s("add", small, s.input(2, 3)))) == [1, 1]


def test_a_long_chain_is_cut_into_groups_that_share_one_binary():
    s = Sketch()
    x = s.input(3)
    for _ in range(32 * 40):
        x = s("negate", x)
    grouped = group_operators(s.finish(x), Target())
    lowered = compile_placeholders(grouped, Target())
    assert len(lowered.nodes) == 40
    assert len({id(node.operation.launches[0].binary) for node in lowered.nodes}) == 1
    for before, after in zip(grouped.nodes, lowered.nodes, strict=True):
        assert (before.inputs, before.outputs) == (after.inputs, after.outputs)


def test_a_reshape_is_a_view():
    s = Sketch()
    [node] = gen9.lower_graph(s.finish(s("reshape", s.input(2, 3), shape=(6,)))).nodes
    assert node.operation == Compiled((), (TensorType(ir.f32, (6,)),), label="reshape")


def test_a_placeholder_may_hold_anything():
    k = ir.KernelBuilder("accumulate", workgroup_size=6, width=32)
    x, y, i = k.buffer("x", ir.f32), k.buffer("y", ir.f32), k.global_id(0)
    y[i] = y[i] + x[i] * k.uniform("scale", ir.f32)
    types = (TensorType(ir.f32, (2, 3)),)
    triple = Dispatch(k.finish(), (1, 1, 1), ("x",), ("y",), types, (("scale", 3.0),))

    inner = Sketch()
    nested = inner.placeholder(inner("add", inner.input(2, 3, length=2, take=1), inner.constant(X)))
    outer = Sketch()
    array, plain = outer.input(2, 3, length=2), outer.input(2, 3)
    [value] = outer.node(nested, array)
    for _ in range(4):
        [value] = outer.node(triple, value)
    placeholder = outer.placeholder(outer("reshape", value, shape=(6,)), value, plain)
    s = Sketch()
    graph = s.finish(*s.node(placeholder, s.input(2, 3, length=2), s.input(2, 3)))

    lowered = gen9.lower_graph(graph, width=8)
    [node] = lowered.nodes
    assert [launch.binary.width for launch in node.operation.launches] == [8, 32, 32, 32, 32, 8, 8]
    assert len(node.operation.temporaries) == 2
    expected = (X * X + X) * 81
    np.testing.assert_equal(run_checked(lowered, [X, X * X], -X), [expected.ravel(), expected, -X])


@pytest.mark.parametrize(
    ("keywords", "message"), [({"width": 12}, "8, 16 or 32"), ({"device": "skk"}, "skk")]
)
def test_a_bad_target_is_refused(keywords, message):
    s = Sketch()
    with pytest.raises(ir.Error, match=message):
        gen9.lower_graph(s.finish(s("abs", s.input(1))), **keywords)


def test_an_array_that_two_placeholders_and_an_output_share_is_read_once_by_element():
    inner, s = Sketch(), Sketch()
    second = inner.placeholder(inner.input(3, length=2, take=1))
    array = s.input(3, length=2)
    lowered = gen9.lower_graph(s.finish(*s.node(second, array), *s.node(second, array), array))
    assert sorted(read.element for read in lowered.reads) == [0, 1]
    np.testing.assert_equal(run_checked(lowered, X), [X[1], X[1], X[0], X[1]])
