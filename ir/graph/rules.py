"""The graph rules that a built graph and a SPIR-V module can both break.

They are G1 to G26, and some beyond spirv-val's. Each form of graph has an adapter that makes a
`Description` of it. A `place` is whatever the adapter needs to locate a fault, and the rules only
hand it back.
"""

from __future__ import annotations

import enum
from collections.abc import Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

import attrs


class GraphCode(enum.Enum):
    """A fault in a tensor graph.

    A diagnostic's `code` is the member's name, and values 1 to 26 are rules G1 to G26.
    """

    GraphInputCount = 1
    GraphWithoutOutput = 2
    GraphInterfaceKind = 3
    GraphConstantType = 4
    DuplicateGraphConstantId = 5
    EntryPointNotGraph = 6
    InterfaceCount = 7
    InterfaceNotVariable = 8
    InterfaceType = 9
    GraphTypeKind = 10

    InputIndexType = 11
    InputElementIndexType = 12
    InputIndexRange = 13
    InputNotArray = 14
    InputElementRange = 15
    InputElementType = 16
    InputType = 17

    OutputIndexType = 18
    OutputElementIndexType = 19
    OutputIndexRange = 20
    OutputNotArray = 21
    OutputElementRange = 22
    OutputElementType = 23
    OutputType = 24

    InputReadTwice = 25
    OutputSetTwice = 26

    OutputNotSet = enum.auto()
    DuplicateEntryPointName = enum.auto()
    OperandTypes = enum.auto()

    # Faults that a module's ids and encoding rule out.
    MalformedGraph = enum.auto()
    DuplicatePortName = enum.auto()
    ConstantData = enum.auto()
    UndefinedTensor = enum.auto()
    TensorUsedBeforeDefinition = enum.auto()
    TensorDefinedTwice = enum.auto()
    TensorTypeChanged = enum.auto()
    GraphCycle = enum.auto()
    NodeOutputTypes = enum.auto()
    SubgraphMismatch = enum.auto()


Where = TypeVar("Where")
Fault = tuple[Where, GraphCode, str]


@attrs.frozen
class Type:
    """The type of a value.

    Two types are the same if their keys are, and only an array of tensors has an `element`.
    """

    key: object
    text: str = attrs.field(eq=False)
    is_tensor: bool = attrs.field(default=False, eq=False)
    element: Type | None = attrs.field(default=None, eq=False)
    length: int | None = attrs.field(default=None, eq=False)  # if it is known

    def __str__(self) -> str:
        return self.text


class Index(NamedTuple):
    """An index of an input, of an output or of an element."""

    text: str
    is_int32: bool
    value: int | None = None  # if it is a known 32-bit integer


@attrs.frozen
class Signature(Generic[Where]):
    """A graph type: `input_count` inputs, then the outputs."""

    place: Where
    input_count: int
    types: Sequence[Type]


@attrs.frozen
class Constant(Generic[Where]):
    place: Where
    type: Type
    id: int | None


@attrs.frozen
class PortAccess(Generic[Where]):
    """A read of an input or a write of an output. `type` is the value's, if it has one."""

    place: Where
    type: Type | None
    index: Index
    elements: Sequence[Index]


@attrs.frozen
class Body(Generic[Where]):
    """A graph. Its `type` should be a signature."""

    place: Where
    type: Signature[Where] | Type
    reads: Sequence[PortAccess[Where]]
    writes: Sequence[PortAccess[Where]]


class Variable(NamedTuple):
    """An item of an interface. It has no `type` unless it is a UniformConstant variable."""

    text: str
    type: Type | None


@attrs.frozen
class Entry(Generic[Where]):
    """An entry point. `graph` is the graph that it names, or else what it names instead."""

    place: Where
    name: str
    graph: Body[Where] | str
    interface: Sequence[Variable]


@attrs.frozen
class Description(Generic[Where]):
    """All that the rules need to know of some graphs."""

    signatures: Sequence[Signature[Where]]
    constants: Sequence[Constant[Where]]
    entries: Sequence[Entry[Where]]
    bodies: Sequence[Body[Where]]


class _Side(NamedTuple):
    """The words and codes for inputs, or for outputs, which keep the same rules."""

    noun: str
    verb: str
    index_type: GraphCode
    element_index_type: GraphCode
    index_range: GraphCode
    not_array: GraphCode
    element_range: GraphCode
    element_type: GraphCode
    whole_type: GraphCode
    twice: GraphCode


_INPUTS = _Side("input", "read", *map(GraphCode, (11, 12, 13, 14, 15, 16, 17, 25)))
_OUTPUTS = _Side("output", "set", *map(GraphCode, (18, 19, 20, 21, 22, 23, 24, 26)))


def faults(description: Description[Where]) -> Iterator[Fault[Where]]:
    for signature in description.signatures:
        yield from _signature(signature)
    yield from _constants(description.constants)
    names: set[str] = set()
    for entry in description.entries:
        if entry.name in names:
            text = f"another entry point is named {entry.name!r}"
            yield entry.place, GraphCode.DuplicateEntryPointName, text
        names.add(entry.name)
        yield from _entry(entry)
    for body in description.bodies:
        yield from _body(body)


def _signature(signature: Signature[Where]) -> Iterator[Fault[Where]]:
    place, inputs, types = signature.place, signature.input_count, signature.types
    if len(types) < inputs:
        yield (
            place,
            GraphCode.GraphInputCount,
            f"it has {inputs} inputs, but types for {len(types)}",
        )
    elif len(types) == inputs:
        yield place, GraphCode.GraphWithoutOutput, "a graph needs at least one output"
    for position, type_ in enumerate(types):
        if not type_.is_tensor and type_.element is None:
            text = f"{_port(signature, position)} is {type_}, not a tensor or an array of tensors"
            yield place, GraphCode.GraphInterfaceKind, text


def _port(signature: Signature[Where], position: int) -> str:
    inputs = signature.input_count
    return f"input {position}" if position < inputs else f"output {position - inputs}"


def _constants(constants: Sequence[Constant[Where]]) -> Iterator[Fault[Where]]:
    ids: set[int] = set()
    for constant in constants:
        if not constant.type.is_tensor:
            text = f"a graph constant is a tensor, not {constant.type}"
            yield constant.place, GraphCode.GraphConstantType, text
        if constant.id in ids:
            text = f"another graph constant has the id {constant.id}"
            yield constant.place, GraphCode.DuplicateGraphConstantId, text
        elif constant.id is not None:
            ids.add(constant.id)


def _entry(entry: Entry[Where]) -> Iterator[Fault[Where]]:
    if isinstance(entry.graph, str):
        yield entry.place, GraphCode.EntryPointNotGraph, f"{entry.graph} is not a graph"
        return
    signature = entry.graph.type
    if isinstance(signature, Type):
        return  # G10 reports it.
    listed, needed = len(entry.interface), len(signature.types)
    if listed != needed:
        text = f"its interface lists {listed}, but the graph's inputs and outputs number {needed}"
        yield entry.place, GraphCode.InterfaceCount, text
        return
    for position, (variable, wanted) in enumerate(
        zip(entry.interface, signature.types, strict=True)
    ):
        if variable.type is None:
            text = f"{variable.text} is not a UniformConstant variable"
            yield entry.place, GraphCode.InterfaceNotVariable, text
        elif variable.type != wanted:
            port = _port(signature, position)
            text = f"{variable.text} holds {variable.type}, but {port} is {wanted}"
            yield entry.place, GraphCode.InterfaceType, text


def _body(body: Body[Where]) -> Iterator[Fault[Where]]:
    if isinstance(body.type, Type):
        yield body.place, GraphCode.GraphTypeKind, f"its type, {body.type}, is not a graph type"
        return
    count, types = body.type.input_count, body.type.types
    if count > len(types):
        return  # G1 reports it.
    sides = (_INPUTS, body.reads, types[:count]), (_OUTPUTS, body.writes, types[count:])
    for side, accesses, ports in sides:
        for access in accesses:
            yield from _access(side, access, ports)
        yield from _repeats(side, accesses)
    yield from _unset(body, len(types) - count)


def _access(
    side: _Side, access: PortAccess[Where], ports: Sequence[Type]
) -> Iterator[Fault[Where]]:
    place, index, elements = access.place, access.index, access.elements
    if not index.is_int32:
        yield place, side.index_type, f"the {side.noun} index {index.text} is not a 32-bit integer"
    for element in elements:
        if not element.is_int32:
            text = f"the element index {element.text} is not a 32-bit integer"
            yield place, side.element_index_type, text
    if index.value is None:
        return
    name = f"{side.noun} {index.value}"
    if not 0 <= index.value < len(ports):
        yield place, side.index_range, f"there is no {name}; the graph has {len(ports)}"
        return
    wanted, code = ports[index.value], side.whole_type
    for element in elements:
        if wanted.element is None:
            yield place, side.not_array, f"{name} is {wanted}, so it takes no element index"
            return
        at, length = element.value, wanted.length
        if at is not None and (at < 0 or (length is not None and at >= length)):
            size = "" if length is None else f"; its length is {length}"
            yield place, side.element_range, f"{name} has no element {at}{size}"
        name, wanted, code = f"an element of {name}", wanted.element, side.element_type
    if access.type is not None and access.type != wanted:
        yield place, code, f"{name} is {wanted}, but is {side.verb} as {access.type}"


def _repeats(side: _Side, accesses: Sequence[PortAccess[Where]]) -> Iterator[Fault[Where]]:
    whole: set[int] = set()
    by_element: dict[int, set[int | None]] = {}
    for access in accesses:
        if (index := access.index.value) is None:
            continue
        name = f"{side.noun} {index}"
        if index in whole or (not access.elements and index in by_element):
            how = "both whole and by element" if access.elements or index in by_element else "twice"
            yield access.place, side.twice, f"{name} is {side.verb} {how}"
        elif not access.elements:
            whole.add(index)
        else:
            element, seen = access.elements[0].value, by_element.setdefault(index, set())
            if element is not None and element in seen:
                yield access.place, side.twice, f"element {element} of {name} is {side.verb} twice"
            seen.add(element)


def _unset(body: Body[Where], count: int) -> Iterator[Fault[Where]]:
    """The outputs that are never set.

    One element is enough to set an array, and a write that names no output may mean any one.
    """
    indices = [write.index.value for write in body.writes]
    strays = sum(index is None or not 0 <= index < count for index in indices)
    named = set(indices)
    unset = [index for index in range(count) if index not in named]
    if len(unset) > strays:
        for index in unset:
            reason = "has no write with a known index" if strays else "is never set"
            yield body.place, GraphCode.OutputNotSet, f"output {index} {reason}"
