"""Checks a module's SPV_ARM_graph instructions: the graph rules, then the types of TOSA's."""

from __future__ import annotations

from collections.abc import Iterator

from ir.graph import rules as graph
from ir.graph.rules import GraphCode, faults
from ir.spirv import tosa
from ir.spirv.enums import StorageClass
from ir.spirv.module import Inst, read_string
from ir.spirv.validation.context import Body, Context

_ARRAYS = ("TypeArray", "TypeRuntimeArray")


def check_graphs(context: Context, bodies: list[Body]) -> None:
    graphs = [body for body in bodies if body.head.name == "GraphARM"]
    for inst, code, message in faults(_Describer(context).describe(graphs)):
        context.report(inst, code, message)
    # Decoding an operator relies on every other rule.
    if graphs and not context.has_faults:
        _check_operators(context)


class _Describer:
    """Describes a module's graphs to the graph rules."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._definitions = context.definitions

    def describe(self, graphs: list[Body]) -> graph.Description[Inst]:
        by_name = self._context.by_name
        signatures = {
            i.result_id: graph.Signature(i, i.operands[0], list(map(self._type, i.operands[1:])))
            for i in by_name["TypeGraphARM"]
        }
        constants = [
            graph.Constant(inst, self._type(inst.type_id), inst.operands[0])
            for inst in by_name["GraphConstantARM"]
        ]
        bodies = {body.head.result_id: self._body(body, signatures) for body in graphs}
        entries = [self._entry(inst, bodies) for inst in by_name["GraphEntryPointARM"]]
        return graph.Description([*signatures.values()], constants, entries, [*bodies.values()])

    def _body(self, body: Body, signatures: dict[int, graph.Signature[Inst]]) -> graph.Body[Inst]:
        reads, writes = [], []
        for inst in body.blocks[0].instructions:
            if inst.name == "GraphInputARM":
                reads.append(self._access(inst, inst.type_id, *inst.operands))
            elif inst.name == "GraphSetOutputARM":
                value, *indices = inst.operands
                writes.append(self._access(inst, self._definitions[value].type_id, *indices))
        type_ = signatures.get(body.head.type_id) or self._type(body.head.type_id)
        return graph.Body(body.head, type_, reads, writes)

    def _access(self, inst: Inst, type_id: int, *indices: int) -> graph.PortAccess[Inst]:
        index, *elements = map(self._index, indices)
        return graph.PortAccess(inst, self._type(type_id) if type_id else None, index, elements)

    def _entry(self, inst: Inst, bodies: dict[int, graph.Body[Inst]]) -> graph.Entry[Inst]:
        target = inst.operands[0]
        name, end = read_string(inst.operands, 1)
        interface = [self._variable(id_) for id_ in inst.operands[end:]]
        return graph.Entry(inst, name, bodies.get(target) or self._context.show(target), interface)

    def _variable(self, id_: int) -> graph.Variable:
        inst, text = self._definitions[id_], self._context.show(id_)
        if inst.name == "Variable" and inst.operands[0] == StorageClass.UniformConstant:
            pointer = self._definitions[inst.type_id]
            if pointer.name == "TypePointer":
                return graph.Variable(text, self._type(pointer.operands[1]))
        return graph.Variable(text, None)

    def _type(self, id_: int) -> graph.Type:
        inst, text = self._definitions[id_], self._context.show(id_)
        if inst.name in _ARRAYS and self._definitions[inst.operands[0]].name == "TypeTensorARM":
            length = self._known(inst.operands[1]) if inst.name == "TypeArray" else None
            return graph.Type(id_, text, element=self._type(inst.operands[0]), length=length)
        return graph.Type(id_, text, is_tensor=inst.name == "TypeTensorARM")

    def _index(self, id_: int) -> graph.Index:
        is_int32 = self._integer_bits(id_) == 32
        value = self._known(id_) if is_int32 else None
        return graph.Index(self._context.show(id_), is_int32, value)

    def _integer_bits(self, id_: int) -> int | None:
        type_ = self._definitions.get(self._definitions[id_].type_id)
        return type_.operands[0] if type_ and type_.name == "TypeInt" else None

    def _known(self, id_: int) -> int | None:
        inst = self._definitions[id_]
        if inst.name not in ("Constant", "ConstantNull") or self._integer_bits(id_) is None:
            return None
        return sum(word << 32 * at for at, word in enumerate(inst.operands[:2]))


_LIKE_OPERANDS = ("input", "input1", "input2", "A", "B")
_WIDENING = ("MUL", "MATMUL", "CONV2D")


def _check_operators(context: Context) -> None:
    found = dict(tosa.tosa_faults(context.module))
    for inst in context.by_name["ExtInst"]:
        if inst not in found and context.imports[inst.operands[0]] == tosa.INSTRUCTION_SET:
            found.update((inst, text) for text in _mixed_elements(context, inst))
    for inst, text in found.items():
        context.report(inst, GraphCode.OperandTypes, text)


def _mixed_elements(context: Context, inst: Inst) -> Iterator[str]:
    """Reports an operator whose element types differ.

    That is a fault even where a shape is unknown, or an element type is one that we do not read.
    """
    definitions = context.definitions
    name = tosa.NAMES.get(inst.operands[1], "")
    operands = zip(tosa.OPERANDS.get(name, ()), inst.operands[2:], strict=False)
    types = {role: definitions[id_].type_id for role, id_ in operands if role in _LIKE_OPERANDS}
    if name not in _WIDENING:
        types["the result"] = inst.type_id
    elements = {
        role: definitions[definitions[id_].operands[0]]
        for role, id_ in types.items()
        if definitions[id_].name == "TypeTensorARM"
    }
    # TOSA takes no notice of an integer type's sign.
    if len({(element.name, element.operands[:1]) for element in elements.values()}) > 1:
        held = ", ".join(
            f"{role} holds {context.show(e.result_id)}" for role, e in elements.items()
        )
        yield f"{name}: {held}; give them one element type"
