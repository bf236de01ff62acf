"""Runs one extended instruction, by its name in assembly, on arrays with a row per invocation."""

import itertools
import math

import numpy as np

import ir
import sim
from sim.tools.shader_tools import assemble
from tests import oracles

ROWS = 4096
FLOATS = (np.float16, np.float32, np.float64)
SHORT_FLOATS = FLOATS[:2]

_MODULE = """
OpCapability Shader
OpCapability Float16
OpCapability Float64
OpCapability Int8
OpCapability Int16
OpCapability Int64
OpCapability StorageBuffer8BitAccess
OpCapability StorageBuffer16BitAccess
%glsl = OpExtInstImport "GLSL.std.450"
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %main "main" %id {buffers}
OpExecutionMode %main LocalSize 64 1 1
OpDecorate %id BuiltIn GlobalInvocationId
{decorations}
{declarations}
%void = OpTypeVoid
%signature = OpTypeFunction %void
%id_pointer = OpTypePointer Input %uint32_3
%id = OpVariable %id_pointer Input
%main = OpFunction %void None %signature
%entry = OpLabel
%position = OpLoad %uint32_3 %id
%row = OpCompositeExtract %uint32 %position 0
{body}
OpReturn
OpFunctionEnd
"""


class _Module:
    def __init__(self):
        self.declarations, self.decorations, self.body, self.buffers = {}, [], [], []
        self.type(np.dtype(np.uint32), (3,))

    def declare(self, name, text):
        self.declarations.setdefault(name, f"{name} = {text}")
        return name

    def type(self, dtype, shape=()):
        name = "_".join([f"%{dtype}", *map(str, shape)])
        if shape:
            kind = "Vector" if len(shape) == 1 else "Matrix"
            return self.declare(name, f"OpType{kind} {self.type(dtype, shape[1:])} {shape[0]}")
        if dtype.kind == "f":
            return self.declare(name, f"OpTypeFloat {8 * dtype.itemsize}")
        return self.declare(name, f"OpTypeInt {8 * dtype.itemsize} {int(dtype.kind == 'i')}")

    def constant(self, n):
        return self.declare(f"%c{n}", f"OpConstant %uint32 {n}")

    def value(self, text):
        self.body.append(f"%v{len(self.body)} = {text}")
        return f"%v{len(self.body) - 1}"

    def pointers(self, array):
        """Binds an array, and points at each scalar of the invocation's row."""
        scalar, n, count = self.type(array.dtype), len(self.buffers), array[0].size
        self.buffers.append(array)
        self.declare(f"%array{n}", f"OpTypeRuntimeArray {scalar}")
        self.declare(f"%block{n}", f"OpTypeStruct %array{n}")
        self.declare(f"%pointer{n}", f"OpTypePointer StorageBuffer %block{n}")
        self.declare(f"%buffer{n}", f"OpVariable %pointer{n} StorageBuffer")
        pointer = self.declare(f"{scalar}_pointer", f"OpTypePointer StorageBuffer {scalar}")
        self.decorations += [
            f"OpDecorate %array{n} ArrayStride {array.itemsize}",
            f"OpMemberDecorate %block{n} 0 Offset 0",
            f"OpDecorate %block{n} Block",
            f"OpDecorate %buffer{n} DescriptorSet 0",
            f"OpDecorate %buffer{n} Binding {n}",
        ]
        start = self.value(f"OpIMul %uint32 %row {self.constant(count)}")
        for i in range(count):
            index = self.value(f"OpIAdd %uint32 {start} {self.constant(i)}")
            yield self.value(f"OpAccessChain {pointer} %buffer{n} {self.constant(0)} {index}")

    def operand(self, array, constant):
        """Loads the invocation's row, or spells the first row as a constant."""
        scalar = self.type(array.dtype)
        if constant:
            words = (_literal(x) for x in array[:1].ravel())
            scalars = (self.fresh(f"OpConstant {scalar} {word}") for word in words)
        else:
            scalars = (self.value(f"OpLoad {scalar} {p}") for p in self.pointers(array))

        def gather(shape):
            if not shape:
                return next(scalars)
            parts = " ".join([gather(shape[1:]) for _ in range(shape[0])])
            return self.value(f"OpCompositeConstruct {self.type(array.dtype, shape)} {parts}")

        return gather(array.shape[1:])

    def fresh(self, text):
        return self.declare(f"%k{len(self.declarations)}", text)

    def store(self, array, value):
        for path, pointer in zip(np.ndindex(array.shape[1:]), self.pointers(array), strict=True):
            part = f"OpCompositeExtract {self.type(array.dtype)} {value} {' '.join(map(str, path))}"
            self.body.append(f"OpStore {pointer} {self.value(part) if path else value}")

    def text(self):
        return _MODULE.format(
            buffers=" ".join(f"%buffer{n}" for n in range(len(self.buffers))),
            decorations="\n".join(self.decorations),
            declarations="\n".join(self.declarations.values()),
            body="\n".join(self.body),
        )


def _literal(x):
    return float(x).hex() if x.dtype.kind == "f" else str(x)


def translate(name, operands, results, constant=False):
    """The program and its arguments. Two results are the members of a struct."""
    oracles.program("spirv-as")
    module = _Module()
    ids = " ".join(module.operand(array, constant) for array in operands)
    types = [module.type(array.dtype, array.shape[1:]) for array in results]
    if len(results) == 1:
        values = [module.value(f"OpExtInst {types[0]} %glsl {name} {ids}")]
    elif name.endswith("Struct"):
        struct = module.declare("%pair", f"OpTypeStruct {' '.join(types)}")
        pair = module.value(f"OpExtInst {struct} %glsl {name} {ids}")
        values = [module.value(f"OpCompositeExtract {t} {pair} {n}") for n, t in enumerate(types)]
    else:
        pointer = module.declare("%second_pointer", f"OpTypePointer Private {types[1]}")
        module.declare("%second", f"OpVariable {pointer} Private")
        first = module.value(f"OpExtInst {types[0]} %glsl {name} {ids} %second")
        values = [first, module.value(f"OpLoad {types[1]} %second")]
    for array, value in zip(results, values, strict=True):
        module.store(array, value)
    text = module.text()
    if "%second" in text:
        text = text.replace('"main" %id', '"main" %id %second')
    arguments = {n: array.reshape(-1).view(np.uint8) for n, array in enumerate(module.buffers)}
    return ir.from_spirv(assemble(text), width=32), arguments


def run(name, operands, like, *, engine="interpreter", constant=False):
    """The instruction's results, which have the types and shapes of the arrays in `like`."""
    operands = [np.ascontiguousarray(array) for array in operands]
    results = [np.zeros(array.shape, array.dtype) for array in like]
    program, arguments = translate(name, operands, results, constant)
    sim.run(program, arguments, groups=len(results[0]) // 64, engine=engine)
    return results


def _edges(dtype):
    if np.dtype(dtype).kind != "f":
        limits = np.iinfo(dtype)
        values = [0, 1, 2, -1, -2, limits.max, limits.max // 2, limits.max // 2 + 1, limits.min]
        return np.array([value % 2**64 for value in values], np.uint64).astype(dtype)
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, limits.tiny, 0.5, 1, 2.5, limits.max, np.inf]
    return np.array([*sizes, *(-float(size) for size in sizes), np.nan], dtype)


def samples(dtype, count=1):
    """`count` operands: every combination of edge values, any bits, and everyday numbers."""
    random = np.random.default_rng(count)
    edges = np.array(list(itertools.product(_edges(dtype), repeat=count)), dtype)
    rows = 2 * ROWS
    parts = [edges, np.frombuffer(random.bytes(rows * edges[0].nbytes), dtype).reshape(-1, count)]
    if edges.dtype.kind == "f":
        steps = np.finfo(dtype).eps * np.arange(-32, 32)
        thresholds = np.array([0.5, 0.75, 1, -1, 1.5, 88.72283, 89.41598, -87.3, -103.9])
        near = np.outer(thresholds, 1 + steps).reshape(-1, 1)
        parts.append(np.repeat(near, count, axis=1))
        parts += [random.uniform(-size, size, (ROWS, count)) for size in (1, 4, 110)]
    else:
        parts.append(parts[1] >> random.integers(0, 8 * edges.itemsize, (rows, count), dtype))
    table = np.concatenate([part.astype(dtype) for part in parts])
    return list(np.resize(table, (64 * math.ceil(len(table) / 64), count)).T)


def everyday(dtype, *shape, seed=0):
    return np.random.default_rng(seed).uniform(-2, 2, (ROWS // 8, *shape)).astype(dtype)
