"""Reads one graph of a SPV_ARM_graph module."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count, dropwhile, islice, takewhile
from typing import Any

import attrs

from ir.build.builder import PlacedBuilder
from ir.errors import BuildError, UnsupportedError, ValidationError
from ir.graph.model import (
    Constant,
    EntryPoint,
    Graph,
    Node,
    Port,
    Read,
    Tensor,
    TensorArrayType,
    TensorType,
    ValueType,
    Write,
)
from ir.operands import Imm
from ir.spirv.enums import Decoration
from ir.spirv.module import NOTE_SETS, Inst, Module, Source, read_module, read_string
from ir.spirv.tosa import Definitions, FaultError, UnknownError, instruction_set, read_call
from ir.spirv.translate.annotations import Annotations
from ir.spirv.translate.context import Context
from ir.spirv.translate.definitions import read_definitions
from ir.spirv.validation import validate_module


def graph_from_spirv(
    data: Source, entry: str | None = None, constants: Mapping[int, Any] | None = None
) -> Graph:
    """The tensor graph of a SPV_ARM_graph module, given as bytes or as the path of a file.

    `entry` names the entry point, if there are several. `constants` maps each GraphConstantID
    that the graph uses to its array. Specialization constants keep their defaults.
    """
    if not isinstance(constants, Mapping | None):
        raise BuildError("constants must map graph constant ids to arrays, as in {0: weights}")
    module = read_module(data)
    validate_module(module)
    points = _entry_points(module, entry)
    known = [inst.operands[0] for inst in module.instructions if inst.name == "GraphConstantARM"]
    for id in constants or ():
        if id not in known:
            listed = ", ".join(map(str, known)) or "none"
            raise BuildError(f"{module.file} has no graph constant {id!r}; it has {listed}")
    specialized = _specialize_to_defaults(module)
    if specialized is not module:
        try:
            validate_module(specialized)
        except ValidationError as error:
            raise BuildError(
                f"with its specialization constants at their defaults, the module is wrong: {error}"
            ) from None
    return _Reader(specialized, constants or {}).read(points)


def _name(point: Inst) -> str:
    return read_string(point.operands, 1)[0]


def _entry_points(module: Module, name: str | None) -> list[Inst]:
    """The chosen entry point, then the others of its graph."""
    points = [inst for inst in module.instructions if inst.name == "GraphEntryPointARM"]
    if not points:
        raise BuildError(f"{module.file} has no graph to enter; read a shader with ir.from_spirv")
    known = ", ".join(repr(_name(point)) for point in points)
    wanted = name if name is not None else _name(points[0]) if len(points) == 1 else "main"
    named = [point for point in points if _name(point) == wanted]
    if not named and name is not None:
        raise BuildError(f"{module.file} has no graph entry point {name!r}; it has {known}")
    if len(named) != 1:
        raise BuildError(
            f"{module.file} has several graph entry points; choose one of {known} with entry="
        )
    return named + [p for p in points if p.operands[0] == named[0].operands[0] and p not in named]


class _Reader:
    def __init__(self, module: Module, arrays: Mapping[int, Any]) -> None:
        self._module = module
        self._arrays = arrays
        self._annotations = Annotations(module)
        self._definitions = Definitions(module, self._given)
        self._ids = count()
        self._values: dict[int, Tensor] = {}
        self._reads: dict[Tensor, Read] = {}
        self._elements: dict[Tensor, dict[int, Tensor]] = {}  # extracted from whole arrays
        self._constants: list[Constant] = []
        self._nodes: list[Node] = []
        self._writes: list[Write] = []

    def read(self, points: list[Inst]) -> Graph:
        head = self._definitions[points[0].operands[0]]
        input_count, *type_ids = self._definitions[head.type_id].operands
        types = []
        for id in type_ids:
            with self._at(self._definitions[id]):
                types.append(self._definitions.value_type(id))
        body = islice(dropwhile(lambda inst: inst is not head, self._module.instructions), 1, None)
        for inst in takewhile(lambda inst: inst.name != "GraphEndARM", body):
            with self._at(inst):
                self._add(inst)
        return Graph(
            name=_name(points[0]),
            input_types=tuple(types[:input_count]),
            output_types=tuple(types[input_count:]),
            reads=tuple(read for value, read in self._reads.items() if value not in self._elements),
            constants=tuple(self._constants),
            nodes=tuple(self._nodes),
            writes=tuple(self._writes),
            entry_points=tuple(self._entry_point(point, types, input_count) for point in points),
        )

    @contextmanager
    def _at(self, inst: Inst) -> Iterator[None]:
        try:
            yield
        except UnknownError as error:
            place = self._module.location(inst)
            raise UnsupportedError(f"{place}: gen9sim does not support {error}") from None
        except FaultError as error:
            raise BuildError(f"{self._module.location(inst)}: {error}") from None

    def _entry_point(self, point: Inst, types: list[ValueType], input_count: int) -> EntryPoint:
        name, start = read_string(point.operands, 1)
        notes = self._annotations
        ports: dict[str, Port] = {}
        for at, (variable, type) in enumerate(zip(point.operands[start:], types, strict=True)):
            default = f"input{at}" if at < input_count else f"output{at - input_count}"
            port = notes.names.get(variable) or default
            while port in ports:  # SPIR-V's names may repeat, and ours may not.
                port += f"_{at}"
            binding = notes.literal(variable, Decoration.Binding)
            group = notes.literal(variable, Decoration.DescriptorSet) or 0
            ports[port] = Port(port, type, binding, group)
        return EntryPoint(name, tuple(ports.values()))

    def _add(self, inst: Inst) -> None:
        definitions = self._definitions
        match inst.name:
            case "GraphInputARM":
                value = self._define(inst.result_id, definitions.value_type(inst.type_id))
                self._reads[value] = Read(value, *self._indices(inst.operands))
            case "GraphSetOutputARM":
                value = self._value(inst.operands[0])
                if value in self._elements:
                    raise UnknownError("an array that is used both whole and by element")
                self._writes.append(Write(value, *self._indices(inst.operands[1:])))
            case "CompositeExtract":
                self._extract(inst)
            case "ExtInst" if not instruction_set(definitions, inst).startswith(NOTE_SETS):
                call = read_call(definitions, inst)
                inputs = tuple(map(self._value, call.inputs))
                outputs = (self._define(inst.result_id, call.result),)
                name = self._annotations.names.get(inst.result_id, "")
                place = self._module.location(inst)
                self._nodes.append(Node(call.operator, inputs, outputs, name, place))
            case "ExtInst" | "Line" | "NoLine":
                pass
            case _:
                raise UnknownError(f"Op{inst.name} in a graph")

    def _extract(self, inst: Inst) -> None:
        """Turns an element of an input that was read whole into a read of that element."""
        array, path = self._value(inst.operands[0]), inst.operands[1:]
        if not isinstance(array.type, TensorArrayType) or len(path) != 1:
            raise UnknownError("OpCompositeExtract of anything but a tensor from an input array")
        if any(write.value == array for write in self._writes):
            raise UnknownError("an array that is used both whole and by element")
        tensor, length, element = array.type.tensor, array.type.length, path[0]
        if self._definitions.tensor_type(inst.type_id) != tensor:
            raise FaultError(f"the result type of OpCompositeExtract must be {tensor}")
        if length is not None and element >= length:
            raise FaultError(f"an array of {length} tensors has no element {element}")
        elements = self._elements.setdefault(array, {})
        if element not in elements:
            value = elements[element] = self._define(inst.result_id, tensor)
            self._reads[value] = attrs.evolve(self._reads[array], result=value, element=element)
        self._values[inst.result_id] = elements[element]

    def _indices(self, ids: tuple[int, ...]) -> tuple[int, int | None]:
        if len(ids) > 2:
            raise FaultError("an array of tensors takes one element index")
        index, *rest = (self._definitions.integer(id) & 0xFFFFFFFF for id in ids)
        return index, rest[0] if rest else None

    def _define(self, id: int, type: ValueType) -> Tensor:
        self._values[id] = Tensor(next(self._ids), type)
        return self._values[id]

    def _value(self, id: int) -> Tensor:
        if id not in self._values:
            inst = self._definitions[id]
            with self._at(inst):
                type = self._definitions.value_type(inst.type_id)
                if isinstance(type, TensorArrayType):
                    raise UnknownError("a constant array of tensors")
                number = inst.operands[0] if inst.name == "GraphConstantARM" else None
                data = self._definitions.data(id)
            self._constants.append(Constant(self._define(id, type), number, data))
        return self._values[id]

    def _given(self, inst: Inst, type: TensorType) -> bytes:
        import numpy as np

        id, name = inst.operands[0], self._annotations.names.get(inst.result_id)
        what = f"{self._module.location(inst)}: graph constant {id}{f' ({name})' if name else ''}"
        needed = f"{type.element.dtype} of shape {type.shape}"
        array = self._arrays.get(id)
        if array is None:
            raise BuildError(
                f"{what} has no data; pass constants={{{id}: array}}, {needed} "
                f"(to the command, --constant {id}=FILE.npy)"
            )
        if not isinstance(array, np.ndarray):
            raise BuildError(f"{what} must be a numpy array, {needed}")
        if (array.dtype, array.shape) != (type.element.dtype, type.shape):
            raise BuildError(f"{what} must be {needed}, not {array.dtype} of shape {array.shape}")
        return array.tobytes()


def _specialize_to_defaults(module: Module) -> Module:
    """Turns a module's specialization constants into plain ones, at their defaults.

    A module that has none is returned as it is. An OpSpecConstantOp that gives no number is left
    alone.
    """
    names = {inst.name for inst in module.instructions}
    if not any(name.startswith("SpecConstant") for name in names):
        return module
    context = Context(Annotations(module), PlacedBuilder())
    if "SpecConstantOp" in names:
        with context.placing_faults():
            read_definitions(context, {})

    def plain(inst: Inst) -> Inst:
        if not inst.name.startswith("SpecConstant"):
            return inst
        if inst.name != "SpecConstantOp":
            return inst._replace(name=inst.name.removeprefix("Spec"))
        value = context.constants.get(inst.result_id)
        if not isinstance(value, Imm):
            return inst
        words = tuple(value.bits >> at & 0xFFFFFFFF for at in range(0, value.type.bits, 32))
        return inst._replace(name="Constant", operands=words)

    instructions = [plain(inst) for inst in module.instructions]
    definitions = {inst.result_id: inst for inst in instructions if inst.result_id}
    return attrs.evolve(module, instructions=instructions, definitions=definitions)
