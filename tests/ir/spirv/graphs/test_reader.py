import contextlib
import functools
import random
import re

import numpy as np
import pytest

import gen9
import ir
import sim
from ir.graph.model import TensorType
from ir.spirv.module import read_module
from ir.spirv.tosa import NAMES, OPERANDS
from tests import oracles
from tests.ir.spirv.assembly import binary, module, spirv_val_accepts
from tests.ir.spirv.graphs.modules import GraphModule

SCALE = np.array([[[1, 0.5, -1, 2]]], np.float32)
WEIGHT = np.linspace(-1, 1, 16, dtype=np.float32).reshape(2, 2, 2, 2)
UNARY = {
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "reciprocal": np.reciprocal,
    "rsqrt": lambda x: x**-0.5,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
}


def case(folder, name):
    return oracles.shared("spirv-rules", folder, f"{name}.spvasm").read_text()


@functools.cache
def every_operator():
    m = GraphModule()
    image, zero = m.tensor(1, 3, 4, 2), m.null(1)
    propagate, ignore = m.number(1), m.number(2)
    x = value = m.input("x", image)
    for name in ("abs", "rsqrt", "exp", "log", "reciprocal", "sigmoid", "tanh"):
        value = m.output(name, image, name.upper(), value)
    m.output("negate", image, "NEGATE", value, zero, m.literal([0.0], "f32"))
    m.output("add", image, "ADD", x, m.literal([[[[1.0, 2.0]], [[3.0, 4.0]], [[5.0, 6.0]]]], "f32"))
    m.output("sub", image, "SUB", x, value)
    m.output("maximum", image, "MAXIMUM", ignore, x, m.null(1, 1, 1, 1))
    m.output("minimum", image, "MINIMUM", propagate, x, value)
    m.output("clamp", image, "CLAMP", m.number(-0.5, "f32"), m.number(1.5, "f32"), ignore, x)
    m.output("reduce_sum", m.tensor(1, 1, 4, 2), "REDUCE_SUM", m.number(1), x)
    m.output("reduce_max", m.tensor(1, 3, 1, 2), "REDUCE_MAX", m.number(2), propagate, x)
    m.output("reduce_min", m.tensor(1, 3, 4, 1), "REDUCE_MIN", m.number(3), ignore, x)
    a = m.output("reshape", m.tensor(1, 4, 6), "RESHAPE", x, m.literal([1, 4, 6]))
    b = m.output("transpose", m.tensor(1, 6, 4), "TRANSPOSE", m.literal([0, 2, 1]), a)
    m.output("matmul", m.tensor(1, 4, 4), "MATMUL", a, b, zero, zero)
    weight = m.declare(f"OpGraphConstantARM {m.tensor(2, 2, 2, 2)} 7")
    bias = m.replicated(m.tensor(2), m.number(0.25, "f32"))
    window = m.literal([1, 0, 0, 2]), m.literal([1, 2]), m.literal([2, 1])
    accuracy = m.number(3), m.declare(f"OpConstantFalse {m.declare('OpTypeBool')}")
    conv2d = *window, *accuracy, x, weight, bias, zero, zero
    m.output("conv2d", m.tensor(1, 2, 3, 2), "CONV2D", *conv2d)
    kernel = m.replicated(m.tensor(2, element="u32"), m.number(2))
    window = kernel, m.literal([1, 2]), m.null(4, element="u32")
    m.output("max_pool2d", m.tensor(1, 2, 2, 2), "MAX_POOL2D", *window, propagate, x)
    integers = m.tensor(3, element="u32")
    n = m.input("n", integers)
    m.output("mul", integers, "MUL", n, m.literal([2**32 - 3]), m.literal([2], "u8"))
    return m.binary()


def test_instruction_numbers_and_operand_counts_are_those_of_spirv_as():
    def assembles(name, count):
        with contextlib.suppress(ir.ParseError):
            return binary(f"{head}\n%r = OpExtInst %t %tosa {name} {'%x ' * count}\nOpNop")

    head = '%tosa = OpExtInstImport "TOSA.001000.1"'
    numbers = {}
    for name in NAMES.values():
        counts = [len(OPERANDS[name])] if name in OPERANDS else (2, 1, 3, 10, 4, 5, 7, 9)
        data = next(filter(None, (assembles(name, count) for count in counts)))
        numbers[read_module(data).instructions[1].operands[1]] = name
    assert numbers == NAMES


def test_every_operator_is_read_with_its_attributes():
    assert spirv_val_accepts(every_operator(), target_env="vulkan1.3")
    graph = ir.graph_from_spirv(every_operator(), constants={7: WEIGHT})
    ir.validate(graph)
    assert {node.operation.name: dict(node.operation.attributes) for node in graph.nodes} == {
        **{name: {} for name in (*UNARY, "negate", "add", "sub", "matmul")},
        "mul": {"shift": 2},
        "maximum": {"nan_mode": "ignore"},
        "minimum": {"nan_mode": "propagate"},
        "clamp": {"low": -0.5, "high": 1.5, "nan_mode": "ignore"},
        "reduce_sum": {"axis": 1},
        "reduce_max": {"axis": 2, "nan_mode": "propagate"},
        "reduce_min": {"axis": 3, "nan_mode": "ignore"},
        "reshape": {"shape": (1, 4, 6)},
        "transpose": {"perms": (0, 2, 1)},
        "conv2d": {"pad": (1, 0, 0, 2), "stride": (1, 2), "dilation": (2, 1)},
        "max_pool2d": {
            "kernel": (2, 2),
            "stride": (1, 2),
            "pad": (0,) * 4,
            "nan_mode": "propagate",
        },
    }
    assert [(port.name, port.set, port.binding, port.type) for port in graph.inputs] == [
        ("x", 2, 10, TensorType(ir.f32, (1, 3, 4, 2))),
        ("n", 2, 11, TensorType(ir.i32, (3,))),
    ]


def test_every_operator_runs_as_numpy_does():
    x = np.linspace(-2, 3, 24, dtype=np.float32).reshape(1, 3, 4, 2)
    n = np.array([7, -9, 1000], np.int32)
    expected, value = {}, x
    for name in ("abs", "rsqrt", "exp", "log", "reciprocal", "sigmoid", "tanh"):
        value = expected[name] = UNARY[name](value)
    a, padded = x.reshape(1, 4, 6), np.pad(x, [(0, 0), (1, 0), (0, 2), (0, 0)])
    taps = [(i, j) for i in (0, 1) for j in (0, 1)]
    products = [padded[:, 2 * i : 2 * i + 2, j::2] @ WEIGHT[:, i, j].T for i, j in taps]
    expected |= {
        "negate": -value,
        "add": x + np.arange(1, 7).reshape(1, 3, 1, 2),
        "sub": x - value,
        "maximum": np.maximum(x, 0),
        "minimum": np.minimum(x, value),
        "clamp": np.clip(x, -0.5, 1.5),
        "reduce_sum": x.sum(1, keepdims=True),
        "reduce_max": x.max(2, keepdims=True),
        "reduce_min": x.min(3, keepdims=True),
        "reshape": a,
        "transpose": a.transpose(0, 2, 1),
        "matmul": a @ a.transpose(0, 2, 1),
        "conv2d": sum(products) + 0.25,
        "max_pool2d": np.max([x[:, i : i + 2, j::2] for i, j in taps], axis=0),
        "mul": (n * -3 + 2) >> 2,
    }
    graph = ir.graph_from_spirv(every_operator(), constants={7: WEIGHT})
    results = sim.run_graph(gen9.lower_graph(graph), {10: x, 11: n}, engine="interpreter")
    for port in graph.outputs:
        np.testing.assert_allclose(
            results[port.binding], expected[port.name], rtol=1e-5, atol=1e-5, err_msg=port.name
        )


def test_the_graphs_to_run_are_read(tmp_path):
    path = tmp_path / "add-mul.spv"
    path.write_bytes(binary(case("run", "add-mul")))
    graph = ir.graph_from_spirv(path, constants={0: SCALE})
    assert [str(node.operation) for node in graph.nodes] == ["add", "mul shift=0"]
    assert [(constant.id, constant.data) for constant in graph.constants] == [(0, SCALE.tobytes())]
    graph = ir.graph_from_spirv(binary(case("run", "matmul-add-clamp")))
    assert [node.operation.name for node in graph.nodes] == ["matmul", "add", "clamp"]
    assert [(port.binding, port.type.shape) for port in graph.outputs] == [(3, (1, 4, 5))]


@pytest.mark.parametrize(
    ("constants", "message"),
    [
        (None, r"\+0x\w+: graph constant 0 has no data"),
        ({0: SCALE.astype(float)}, "graph constant 0 must be float32 .* not float64"),
        ({0: SCALE[0]}, r"graph constant 0 must be .* \(1, 1, 4\), not .* \(1, 4\)"),
        ({0: [1, 2]}, "graph constant 0 must be a numpy array"),
        ({0: SCALE, 5: SCALE}, "no graph constant 5; it has 0"),
        ([SCALE], "constants must map"),
    ],
)
def test_wrong_constants_are_named(constants, message):
    with pytest.raises(ir.BuildError, match=message):
        ir.graph_from_spirv(binary(case("run", "add-mul")), constants=constants)


def with_shapes(text):
    """The cases leave the shapes of their tensors open."""

    def shaped(match):
        name, rank = match[1], int(match[2])
        return (
            f"{name}_dims = OpTypeArray %uint %uint_{rank}\n"
            f"{name}_shape = OpConstantComposite {name}_dims {f'%uint_{rank} ' * rank}\n"
            f"{match[0]} {name}_shape"
        )

    return re.sub(r"(%\w+) = OpTypeTensorARM %\w+ %uint_(\d)$", shaped, text, flags=re.M)


def test_each_valid_case_is_read_or_refused_by_name():
    paths = oracles.shared("spirv-rules", "graph").glob("*.spvasm")
    valid = {path.stem: text for path in paths if "expect: valid" in (text := path.read_text())}
    assert len(valid) == 21
    for name, text in valid.items():
        entry = re.search(r'OpGraphEntryPointARM \S+ "(\w+)"', text)[1]
        if "-spec-" in name:  # their defaults are out of range
            with pytest.raises(ir.BuildError, match=r"at their defaults.*\+0x\w+: \w+Range"):
                ir.graph_from_spirv(binary(with_shapes(text)), entry)
            continue
        with pytest.raises(ir.UnsupportedError, match=r"\+0x\w+: .* unknown shape"):
            ir.graph_from_spirv(binary(text), entry)
        constants = {0: np.ones((2, 2), np.float32)} if name == "type-no-input" else None
        graph = ir.graph_from_spirv(binary(with_shapes(text)), entry, constants)
        ir.validate(graph)
        assert graph.name == entry


def test_entry_points_are_chosen_by_name():
    data = binary(with_shapes(case("graph", "entry-two-names-one-graph")))
    graph = ir.graph_from_spirv(data, "second")
    assert [point.name for point in graph.entry_points] == ["second", "first"]
    assert [port.binding for port in graph.inputs + graph.outputs] == [2, 3]
    for entry in (None, "third"):
        with pytest.raises(ir.BuildError, match="'first', 'second'"):
            ir.graph_from_spirv(data, entry)


def test_shaders_and_graphs_point_to_the_other_reader():
    with pytest.raises(ir.BuildError, match=r"ir\.from_spirv"):
        ir.graph_from_spirv(binary(module()))
    with pytest.raises(ir.BuildError, match=r"ir\.graph_from_spirv"):
        ir.from_spirv(every_operator())


def test_specialization_constants_keep_their_defaults():
    m = GraphModule()
    three = m.declare(f"OpSpecConstant {m.scalar('u32')} 3")
    six = m.declare(f"OpSpecConstantOp {m.scalar('u32')} IAdd {three} {three}")
    axis = m.declare(f"OpSpecConstant {m.scalar('u32')} 1")
    x = m.input("x", m.tensor(six, 5))
    m.output("y", m.tensor(6, 1), "REDUCE_SUM", axis, x)
    graph = ir.graph_from_spirv(m.binary())
    assert graph.inputs[0].type.shape == (6, 5)
    assert graph.nodes[0].operation.get("axis") == 1


def test_an_element_extracted_from_an_array_is_a_read():
    m = GraphModule()
    array = m.input("x", m.array(m.tensor(2), 3))
    m.output("y", m.tensor(2), "OpCompositeExtract", array, "2")
    graph = ir.graph_from_spirv(m.binary())
    ir.validate(graph)
    assert [(read.result, read.element) for read in graph.reads] == [(graph.writes[0].value, 2)]


def one_operator(name, operands, element="f32"):
    m = GraphModule()
    type = m.tensor(2, 3, element=element)
    m.output("y", type, name, *operands(m, m.input("x", type)))
    return m.binary()


@pytest.mark.parametrize(
    ("name", "operands", "element", "message"),
    [
        ("ERF", lambda m, x: [x], "f32", "the TOSA operator ERF"),
        ("ABS", lambda m, x: [x], "f16", "the element type f16"),
        ("ADD", lambda m, x: [x, m.declare(f"OpUndef {m.tensor(2, 3)}")], "f32", "an OpUndef"),
    ],
)
def test_what_we_lack_is_valid_and_refused_by_name(name, operands, element, message):
    data = one_operator(name, operands, element)
    ir.validate_spirv(data)
    with pytest.raises(ir.UnsupportedError, match=rf"\+0x\w+: gen9sim does not support {message}"):
        ir.graph_from_spirv(data)


@pytest.mark.parametrize(
    ("name", "operands", "message"),
    [
        ("ADD", lambda m, x: [x, m.number(1)], "input2 .* must be a tensor"),
        ("ADD", lambda m, x: [x, m.null(2, 3, element="u32")], "element types differ"),
        ("SUB", lambda m, x: [x, m.null(2, 2)], "broadcast"),
        ("REDUCE_SUM", lambda m, x: [m.number(0), x], r"operands give f32\[1, 3\]"),
        ("MAXIMUM", lambda m, x: [m.number(0), x, x], "nan_mode: it is 0"),
        ("NEGATE", lambda m, x: [x, m.null(1), m.literal([1.0], "f32")], "output_zp: it is 1.0"),
        ("MUL", lambda m, x: [x, x, m.literal([1], "u8")], "shift is 1"),
        ("MUL", lambda m, x: [x, x, m.literal([0])], r"shift: .* must be i8\[1\]"),
        ("CLAMP", lambda m, x: [m.number(0), m.number(1), m.number(1), x], "min_val: .* f32"),
        ("RESHAPE", lambda m, x: [x, m.literal([2.0, 3.0], "f32")], "must hold integers"),
    ],
)
def test_wrong_operands_fail_validation(name, operands, message):
    with pytest.raises(ir.ValidationError, match=f"{name}: .*{message}"):
        ir.validate_spirv(one_operator(name, operands))


def test_a_damaged_module_gives_a_valid_graph_or_one_of_our_errors():
    chance, words = random.Random(0), np.frombuffer(every_operator(), np.uint32)
    read = 0
    for _ in range(60):
        damaged = words.copy()
        damaged[chance.randrange(5, len(words))] = chance.randrange(words[3])
        try:
            graph = ir.graph_from_spirv(damaged.tobytes(), constants={7: WEIGHT})
        except ir.Error:
            continue
        ir.validate(graph)
        read += 1
    assert 0 < read < 60
