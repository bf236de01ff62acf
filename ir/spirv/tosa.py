"""Decodes a graph module's tensor types, its constants and its TOSA.001000.1 instructions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ir.errors import BuildError
from ir.graph.model import Operator, TensorArrayType, TensorType, ValueType
from ir.spirv.module import Inst, Module, read_string
from ir.types import Type, f32, i8, i32

MAX_RANK = 32
MAX_LITERAL_BYTES = 256 << 20
_COMPOSITES = ("ConstantComposite", "ConstantCompositeReplicateEXT")


class UnknownError(Exception):
    """The module has something that may be right, but that we cannot know or do not support."""


class FaultError(Exception):
    """The module has something that is wrong. The caller knows the place, and reports it."""


class Definitions:
    """The types and constants of a graph module, by id.

    `given` finds the data of an OpGraphConstantARM.
    """

    def __init__(
        self, module: Module, given: Callable[[Inst, TensorType], bytes] | None = None
    ) -> None:
        self._module = module
        self._given = given
        self._literals: dict[int, bytes] = {}
        self._literal_bytes = 0

    def __getitem__(self, id: int) -> Inst:
        if id not in self._module.definitions:
            raise UnknownError(f"the undefined id %{id}")
        return self._module.definitions[id]

    def type_of(self, value: int) -> Inst:
        return self[self[value].type_id]

    def number_type(self, id: int) -> Type:
        """The element type with this id.

        Integers are signed, whatever their type says: in TOSA the operator decides that.
        """
        inst = self[id]
        if inst.name == "TypeBool":
            raise UnknownError("the element type bool")
        if inst.name not in ("TypeInt", "TypeFloat"):
            raise FaultError(f"%{id} is an Op{inst.name}, where a number type is needed")
        name = f"{'i' if inst.name == 'TypeInt' else 'f'}{inst.operands[0]}"
        if inst.name == "TypeFloat" and len(inst.operands) > 1:
            raise UnknownError(f"the element type {name} with FP encoding {inst.operands[1]}")
        if name not in Type.__members__:
            raise UnknownError(f"the element type {name}")
        return Type(name)

    def scalar(self, id: int) -> int | float:
        type, data = self._scalar(id)
        return type.from_bits(int.from_bytes(data, "little"))

    def integer(self, id: int) -> int:
        value = self.scalar(id)
        if isinstance(value, float):
            raise FaultError(f"%{id} must be an integer")
        return value

    def value_type(self, id: int) -> ValueType:
        inst = self[id]
        if inst.name not in ("TypeArray", "TypeRuntimeArray"):
            return self.tensor_type(id)
        length = self.integer(inst.operands[1]) if inst.name == "TypeArray" else None
        if length is not None and length < 1:
            raise FaultError(f"the array type %{id} has the length {length}")
        return TensorArrayType(self.tensor_type(inst.operands[0]), length)

    def tensor_type(self, id: int) -> TensorType:
        """The type of a tensor that operators compute on."""
        type = self.any_tensor_type(id)
        if type.element not in (f32, i32):
            raise UnknownError(f"the element type {type.element} (of %{id}); use f32 or i32")
        return type

    def any_tensor_type(self, id: int) -> TensorType:
        inst = self[id]
        if inst.name != "TypeTensorARM":
            raise FaultError(f"%{id} is an Op{inst.name}, where a tensor type is needed")
        element = self.number_type(inst.operands[0])
        if len(inst.operands) < 3:
            missing = "rank" if len(inst.operands) == 1 else "shape"
            raise UnknownError(
                f"a tensor of unknown {missing}; give the type %{id} a rank and a shape"
            )
        rank = self.integer(inst.operands[1])
        if rank > MAX_RANK:
            raise UnknownError(f"the rank {rank} (of %{id})")
        shape, array = self[inst.operands[2]], self.type_of(inst.operands[2])
        if rank < 1 or array.name != "TypeArray" or self.integer(array.operands[1]) != rank:
            raise FaultError(f"the shape of %{id} must be an array of its rank, {rank}, above 0")
        sizes = tuple(map(self.integer, self._parts(shape, rank)))
        if min(sizes) < 1:
            raise FaultError(f"the shape of %{id} is {list(sizes)}; each size must be above 0")
        return TensorType(element, sizes)

    def numbers(self, id: int) -> tuple[int | float, ...]:
        """The elements of a short constant tensor of rank 1."""
        type = self.any_tensor_type(self[id].type_id)
        if len(type.shape) != 1 or type.shape[0] > MAX_RANK:
            raise FaultError(f"%{id} is {type}, where a short tensor of rank 1 is needed")
        data, size = self.data(id), type.element.size
        return tuple(
            type.element.from_bits(int.from_bytes(data[at : at + size], "little"))
            for at in range(0, len(data), size)
        )

    def data(self, id: int) -> bytes:
        """The elements of a constant tensor, in row-major order."""
        if id in self._literals:
            return self._literals[id]
        inst = self[id]
        type = self.any_tensor_type(inst.type_id)
        if inst.name == "GraphConstantARM" and self._given:
            return self._given(inst, type)
        self._literal_bytes += type.size
        if self._literal_bytes > MAX_LITERAL_BYTES:
            raise UnknownError(f"more than {MAX_LITERAL_BYTES >> 20} MiB of literal tensors")
        if inst.name == "ConstantNull":
            data = bytes(type.size)
        elif inst.name == "ConstantCompositeReplicateEXT":
            data = self._slice(inst.operands[0], type) * type.shape[0]
        else:
            data = b"".join(self._slice(part, type) for part in self._parts(inst, type.shape[0]))
        self._literals[id] = data
        return data

    def _slice(self, id: int, whole: TensorType) -> bytes:
        """The bytes of a tensor's constituent: a tensor of one rank less, or at rank 1 a scalar."""
        if len(whole.shape) > 1:
            inner = TensorType(whole.element, whole.shape[1:])
            if self.any_tensor_type(self[id].type_id) == inner:
                return self.data(id)
        else:
            type, data = self._scalar(id)
            if type == whole.element:
                return data
        raise FaultError(f"%{id} has the wrong type for a constituent of {whole}")

    def _parts(self, inst: Inst, count: int) -> tuple[int, ...]:
        if inst.name == "ConstantNull":
            raise FaultError(f"%{inst.result_id} is all zeros")
        if inst.name not in _COMPOSITES:
            raise _not_constant(inst)
        parts = inst.operands if inst.name == "ConstantComposite" else inst.operands * count
        if len(parts) != count:
            raise FaultError(f"%{inst.result_id} has {len(parts)} constituents, not {count}")
        return parts

    def _scalar(self, id: int) -> tuple[Type, bytes]:
        inst = self[id]
        type = self.number_type(inst.type_id)
        if inst.name == "ConstantNull":
            return type, bytes(type.size)
        if inst.name != "Constant":
            raise _not_constant(inst)
        if len(inst.operands) != (type.size + 3) // 4:
            raise FaultError(f"the value of %{id} is not the size of {type}")
        return type, b"".join(word.to_bytes(4, "little") for word in inst.operands)[: type.size]


def _not_constant(inst: Inst) -> UnknownError:
    return UnknownError(f"an Op{inst.name} (%{inst.result_id}) where it needs a constant")


# The instruction set

INSTRUCTION_SET = "TOSA.001000.1"
_NAMES = """
    ARGMAX AVG_POOL2D CONV2D CONV3D DEPTHWISE_CONV2D FFT2D MATMUL MAX_POOL2D RFFT2D TRANSPOSE_CONV2D
    CLAMP ERF SIGMOID TANH ADD ARITHMETIC_RIGHT_SHIFT BITWISE_AND BITWISE_OR BITWISE_XOR INTDIV
    LOGICAL_AND LOGICAL_LEFT_SHIFT LOGICAL_RIGHT_SHIFT LOGICAL_OR LOGICAL_XOR MAXIMUM MINIMUM MUL
    POW SUB TABLE ABS BITWISE_NOT CEIL CLZ COS EXP FLOOR LOG LOGICAL_NOT NEGATE RECIPROCAL RSQRT SIN
    SELECT EQUAL GREATER GREATER_EQUAL REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PRODUCT
    REDUCE_SUM CONCAT PAD RESHAPE REVERSE SLICE TILE TRANSPOSE GATHER SCATTER RESIZE CAST RESCALE
"""
NAMES = dict(enumerate(_NAMES.split()))

# The operands of the operators that we read, in the order of the instruction.
OPERANDS = {
    name: operands.split()
    for names, operands in (
        ("ADD SUB", "input1 input2"),
        ("MUL", "input1 input2 shift"),
        ("MAXIMUM MINIMUM", "nan_mode input1 input2"),
        ("NEGATE", "input input_zp output_zp"),
        ("ABS EXP LOG RECIPROCAL RSQRT SIGMOID TANH", "input"),
        ("CLAMP", "min_val max_val nan_mode input"),
        ("REDUCE_SUM", "axis input"),
        ("REDUCE_MAX REDUCE_MIN", "axis nan_mode input"),
        ("MATMUL", "A B A_zp B_zp"),
        ("CONV2D", "pad stride dilation acc_type local_bound input weight bias input_zp weight_zp"),
        ("MAX_POOL2D", "kernel stride pad nan_mode input"),
        ("RESHAPE", "input shape"),
        ("TRANSPOSE", "perms input"),
    )
    for name in names.split()
}
_TENSORS = ("input", "input1", "input2", "A", "B", "weight", "bias")
_BOUNDS = {"min_val": "low", "max_val": "high"}
_NAN_MODES = {1: "propagate", 2: "ignore"}
_ACC_TYPE_FP32 = 3


class Call(NamedTuple):
    """A TOSA instruction as an operator, with the ids of its inputs."""

    operator: Operator
    inputs: tuple[int, ...]
    result: TensorType


def tosa_faults(module: Module) -> Iterator[tuple[Inst, str]]:
    """The TOSA instructions whose operands or result are wrong, each with the reason.

    Says nothing on operators and types that we do not read, or on shapes that are not known.
    """
    definitions = Definitions(module)
    for inst in module.instructions:
        if inst.name == "ExtInst":
            try:
                read_call(definitions, inst)
            except UnknownError:
                continue
            except FaultError as fault:
                yield inst, str(fault)


def instruction_set(definitions: Definitions, inst: Inst) -> str:
    imported = definitions[inst.operands[0]]
    return read_string(imported.operands, 0)[0] if imported.name == "ExtInstImport" else ""


def read_call(definitions: Definitions, inst: Inst) -> Call:
    """Reads an OpExtInst as an operator, and checks its types."""
    if (imported := instruction_set(definitions, inst)) != INSTRUCTION_SET:
        raise UnknownError(f"the instruction set {imported} in a graph")
    number, *ids = inst.operands[1:]
    if number not in NAMES:
        raise FaultError(f"{INSTRUCTION_SET} has no instruction {number}")
    name = NAMES[number]
    if name not in OPERANDS:
        raise UnknownError(f"the TOSA operator {name}")
    try:
        return _call(definitions, name, ids, inst.type_id)
    except (FaultError, BuildError) as fault:
        raise FaultError(f"{name}: {fault}") from None
    except UnknownError as unknown:
        raise UnknownError(f"{name} with {unknown}") from None


def _call(definitions: Definitions, name: str, ids: list[int], result_type: int) -> Call:
    roles = OPERANDS[name]
    if len(ids) != len(roles):
        raise FaultError(f"it has {len(ids)} operands, but takes {', '.join(roles)}")
    operands = dict(zip(roles, ids, strict=True))
    inputs = {role: operands.pop(role) for role in roles if role in _TENSORS}
    for role, id in inputs.items():
        if definitions.type_of(id).name != "TypeTensorARM":
            raise FaultError(f"{role} (%{id}) must be a tensor")
    types = tuple(definitions.tensor_type(definitions[id].type_id) for id in inputs.values())
    result = definitions.tensor_type(result_type)
    attributes = []
    for role, id in operands.items():
        try:
            value = _attribute(definitions, role, id, types[0].element)
        except FaultError as fault:
            raise FaultError(f"{role}: {fault}") from None
        if value is not None:
            attributes.append((_BOUNDS.get(role, role), value))
    operator = Operator(name.lower(), tuple(attributes))
    (inferred,) = operator.output_types(types)
    if inferred != result:
        raise FaultError(f"its result type is {result}, but its operands give {inferred}")
    return Call(operator, tuple(inputs.values()), result)


def _attribute(definitions: Definitions, role: str, id: int, element: Type) -> Any:
    """The value of an operand that is no input; None for one that is only checked."""
    if role in _BOUNDS:
        if definitions.number_type(definitions[id].type_id) != element:
            raise FaultError(f"it must be an {element}, as the input is")
        return definitions.scalar(id)
    if role.endswith("_zp"):
        if value := _single(definitions, id, element):
            raise FaultError(f"it is {value}, but a zero point must be 0 for {element}")
        return None
    match role:
        case "shift":
            return _single(definitions, id, i8)
        case "axis":
            return definitions.integer(id)
        case "nan_mode":
            if (mode := definitions.integer(id)) not in _NAN_MODES:
                raise FaultError(f"it is {mode}, but must be 1 (PROPAGATE) or 2 (IGNORE)")
            return _NAN_MODES[mode]
        case "acc_type":
            if (kind := definitions.integer(id)) != _ACC_TYPE_FP32 and element.is_float:
                raise FaultError(f"it is {kind}, but must be {_ACC_TYPE_FP32} (FP32) for f32")
            return None
        case "local_bound":  # A direct sum meets the error bound of either value.
            if definitions.type_of(id).name != "TypeBool":
                raise FaultError("it must be a bool")
            return None
    numbers = definitions.numbers(id)
    if isinstance(numbers[0], float):
        raise FaultError("it must hold integers")
    return numbers


def _single(definitions: Definitions, id: int, element: Type) -> int | float:
    type, wanted = definitions.any_tensor_type(definitions[id].type_id), TensorType(element, (1,))
    if type != wanted:
        raise FaultError(f"it is {type}, but must be {wanted}")
    return definitions.numbers(id)[0]
