"""A module's types and constants, with specialization applied."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any, TypeAlias

from ir.analysis.worklist import closure
from ir.build.scalars import FeatureError, MalformedError
from ir.errors import BuildError
from ir.operands import FlagImm, Imm
from ir.spirv.enums import Decoration, StorageClass
from ir.spirv.grammar import OPCODES, OPCODES_BY_NAME, id_positions
from ir.spirv.module import Inst
from ir.spirv.translate import types
from ir.spirv.translate.annotations import Annotations
from ir.spirv.translate.context import PURE, Context, whole
from ir.spirv.translate.descriptors import descriptor_type
from ir.spirv.translate.limits import MAX_CONSTANT_SCALARS, MAX_TYPE_DEPTH, feature_of
from ir.spirv.translate.types import Kind, Layout, PointerType, Repeated, ScalarType
from ir.spirv.translate.values import Unavailable, Value, conform, zero
from ir.types import Type, u32

Specialization: TypeAlias = Mapping[int | str, Any] | Mapping[int, Any] | Mapping[str, Any]

_MOST_COMPONENTS = 4


def read_definitions(context: Context, specialization: Specialization) -> None:
    """Fills a context with the module's types and constants."""
    given, scalars = _by_id(context.annotations, specialization), 0
    for inst in context.module.instructions:
        if inst.name == "Function":
            break
        context.current = inst  # it makes no code, so it needs no location
        if inst.name == "TypeForwardPointer":
            context.types[inst.operands[0]] = _forward_pointer(context, *inst.operands)
        elif inst.name.startswith("Type"):
            context.types[inst.result_id] = _checked_type(context, inst)
        elif "Constant" in inst.name or inst.name == "Undef":
            try:
                context.constants[inst.result_id] = _constant(context, inst, given)
            except FeatureError as error:
                context.constants[inst.result_id] = Unavailable(str(error))
            if isinstance(context.constants[inst.result_id], tuple):
                scalars += context.type(inst.type_id).scalars
            if scalars > MAX_CONSTANT_SCALARS:
                raise FeatureError(f"more than {MAX_CONSTANT_SCALARS:,} scalars in constants")


def _by_id(annotations: Annotations, specialization: Specialization) -> dict[int, Any]:
    """The values by SpecId. As in Vulkan, an id may be unused: an optimiser removes constants."""
    numbers = {
        key: number
        for key in annotations.decorations
        if isinstance(key, int)
        and (number := annotations.literal(key, Decoration.SpecId)) is not None
    }
    named = {annotations.names[id]: n for id, n in numbers.items() if id in annotations.names}
    given: dict[int, Any] = {}
    for key, value in specialization.items():
        if isinstance(key, Integral) and 0 <= int(key) <= u32.highest:
            number = int(key)
        elif isinstance(key, str) and key in named:
            number = named[key]
        else:
            known = ", ".join(map(repr, [*dict.fromkeys(numbers.values()), *named]))
            raise BuildError(
                f"{annotations.module.file} has no specialization constant {key!r}; "
                f"it has {known or 'none'}"
            )
        if number in given:
            raise BuildError(f"specialization constant {number} is given twice")
        given[number] = value
    return given


def check_size(context: Context, what: str, size: int, id: int) -> None:
    """Refuses a size below 1, and names the specialization constants that gave it to `id`."""
    if size >= 1:
        return
    module, notes = context.module, context.annotations

    def parts(id: int) -> list[int]:
        inst = module.definitions[id]
        if inst.name not in ("SpecConstantOp", "SpecConstantComposite"):
            return []
        return [inst.operands[at] for at in id_positions(OPCODES_BY_NAME[inst.name], inst.operands)]

    sizing = []
    for part in sorted(closure([id], parts)):
        if (number := notes.literal(part, Decoration.SpecId)) is not None:
            name = f"{notes.names[part]} (id {number})" if part in notes.names else f"id {number}"
            sizing.append(f"{name} = {getattr(context.constants[part], 'value', '?')}")
    message = f"{what} is {size}, and must be at least 1"
    if not sizing:
        raise MalformedError(message)
    raise BuildError(
        f"{module.file}: {message}; it comes from the specialization constants "
        f"{', '.join(sizing)}; set them with specialization= or --spec"
    )


def _checked_type(context: Context, inst: Inst) -> Layout:
    try:
        type = _type(context, inst)
    except FeatureError as error:
        return Layout(missing=str(error))
    if type.depth > MAX_TYPE_DEPTH:
        raise FeatureError(f"types nested more than {MAX_TYPE_DEPTH} deep")
    return type


def _type(context: Context, inst: Inst) -> Layout:
    words = inst.operands
    stride = context.annotations.literal(inst.result_id, Decoration.ArrayStride)
    match inst.name:
        case "TypeVoid" | "TypeFunction":
            return types.VOID
        case "TypeBool":
            return types.scalar_type(None)
        case "TypeInt" | "TypeFloat":
            is_float = inst.name == "TypeFloat"
            name = f"{'f' if is_float else 'i' if words[1] else 'u'}{words[0]}"
            if name not in Type.__members__ or (is_float and len(words) > 1):
                raise FeatureError(
                    f"this {words[0]}-bit {'float' if is_float else 'integer'} format"
                )
            return types.scalar_type(Type(name))
        case "TypeVector" | "TypeMatrix":
            return _vector_or_matrix(inst, context.type(words[0]))
        case "TypeArray":
            length = context.integer(words[1])
            check_size(context, "an array's length", length, words[1])
            return types.repeated(Kind.array, _member(context, words[0]), length, stride)
        case "TypeRuntimeArray":
            return types.repeated(Kind.array, _member(context, words[0]), None, stride)
        case "TypeImage" | "TypeSampler" | "TypeSampledImage":
            return descriptor_type(context, inst)
        case "TypeStruct":
            return _struct(context, inst)
        case "TypePointer" if isinstance(forward := context.types.get(inst.result_id), PointerType):
            if words[0] != forward.storage:
                raise MalformedError("its storage class is not that of its OpTypeForwardPointer")
            forward.point_to(context.type(words[1]))
            return forward
        case "TypePointer" if (
            words[0] == StorageClass.Workgroup and not context.annotations.has_workgroup_blocks
        ):
            # Only blocks give shared memory an explicit layout; without them, strides mean nothing.
            pointee = types.strip_layout(context.type(words[1]), context.packed)
            return types.pointer_type(words[0], pointee, None)
        case "TypePointer":
            return types.pointer_type(words[0], context.type(words[1]), stride)
    raise FeatureError(feature_of(inst.name))


def _forward_pointer(context: Context, id: int, storage: int) -> Layout:
    if storage != types.PHYSICAL:
        return Layout(missing="a forward pointer that is not to PhysicalStorageBuffer")
    stride = context.annotations.literal(id, Decoration.ArrayStride)
    return types.pointer_type(storage, Layout(missing=feature_of("Untyped")), stride)


def _member(context: Context, id: int) -> Layout:
    if context.type(id) is types.VOID:
        raise MalformedError("a composite cannot hold a void or a function")
    return context.type(id)


def _vector_or_matrix(inst: Inst, element: Layout) -> Layout:
    length, is_vector = inst.operands[1], inst.name == "TypeVector"
    if element.missing or length > _MOST_COMPONENTS or (is_vector and length == 1):
        raise FeatureError(element.missing or feature_of("VectorId"))
    is_column = isinstance(element, Repeated) and element.kind is Kind.vector
    if length < 2 or not (isinstance(element, ScalarType) if is_vector else is_column):
        raise MalformedError(f"it needs 2 to 4 {'scalars' if is_vector else 'vectors'}")
    return types.repeated(Kind.vector if is_vector else Kind.matrix, element, length, None)


def _struct(context: Context, inst: Inst) -> Layout:
    notes, id = context.annotations, inst.result_id
    keys = [(id, position) for position in range(len(inst.operands))]
    members = [_member(context, member) for member in inst.operands]
    for position, key in enumerate(keys):
        if stride := notes.literal(key, Decoration.MatrixStride):
            row_major = notes.has(key, Decoration.RowMajor)
            members[position] = types.with_matrix_layout(members[position], stride, row_major)
    return types.struct(
        members,
        [notes.literal(key, Decoration.Offset) for key in keys],
        [notes.names.get(key, "") for key in keys],
        notes.names.get(id, ""),
        notes.has(id, Decoration.Block) or notes.has(id, Decoration.BufferBlock),
    )


def _constant(context: Context, inst: Inst, given: Mapping[int, Any]) -> Value:
    type, name = whole(context.type(inst.type_id)), inst.name.removeprefix("Spec")
    number = context.annotations.literal(inst.result_id, Decoration.SpecId)
    value: Value
    is_settable = inst.name.startswith("Spec") and isinstance(type, ScalarType)
    if number is not None and number in given and is_settable:
        assert isinstance(type, ScalarType)
        return _specialized(number, given[number], type.type)
    if name in ("ConstantNull", "Undef"):
        return zero(type)
    if name in ("ConstantTrue", "ConstantFalse"):
        value = FlagImm(name == "ConstantTrue")
    elif name == "Constant":
        scalar = types.number_type(type)
        if len(inst.operands) != (2 if scalar.size == 8 else 1):
            raise MalformedError(f"its value is not the size of {scalar}")
        bits = sum(word << 32 * i for i, word in enumerate(inst.operands))
        value = Imm(bits & scalar.all_ones, scalar)
    elif name == "ConstantComposite":
        value = tuple(context.operands(inst))
    elif name == "ConstantCompositeReplicateEXT":
        value = (context.value(inst.operands[0]),) * len(types.parts(type))
    elif name == "ConstantOp":
        value = _operation(context, inst)
    else:
        raise FeatureError(feature_of(name))
    return conform(value, type)


def _operation(context: Context, inst: Inst) -> Value:
    name, emitted = OPCODES[inst.operands[0]].name, context.s.emitted
    if name not in PURE:
        raise FeatureError(f"Op{name} in a specialization constant")
    value = PURE[name](context, inst._replace(name=name, operands=inst.operands[1:]))
    if context.s.emitted != emitted:
        raise FeatureError(f"Op{name} on these types in a specialization constant")
    return value


def _specialized(number: int, value: Any, type: Type | None) -> Value:
    what = f"specialization constant {number} is {value!r}"
    if isinstance(value, bytes):
        bits = int.from_bytes(value, "little")
        return FlagImm(bool(bits)) if type is None else Imm(bits & type.all_ones, type)
    value = value.item() if getattr(value, "shape", None) == () else value
    if not isinstance(value, int | float):
        raise BuildError(f"{what}; give a number")
    if type is None:
        if value not in (0, 1):
            raise BuildError(f"{what}; give True or False")
        return FlagImm(bool(value))
    if type.is_float:
        fits = abs(value) == math.inf or not math.isinf(Imm.of(value, type).value)
    else:
        fits = type.lowest <= value <= type.highest and value == int(value)
    if not fits:
        raise BuildError(f"{what}, which does not fit {type}")
    return Imm.of(value, type)
