"""Image and sampler types, and the variables that the caller binds to them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

import attrs

from ir.build.scalars import FeatureError, MalformedError
from ir.declarations import Image, Sampler
from ir.image_formats import BY_SPIRV
from ir.images import Dim
from ir.operands import Symbol
from ir.spirv.enums import Decoration, StorageClass
from ir.spirv.module import Inst
from ir.spirv.translate import types
from ir.spirv.translate.access import PointerAccess
from ir.spirv.translate.context import Context, whole
from ir.spirv.translate.interface import Names
from ir.spirv.translate.limits import MAX_ARRAY_IMAGES
from ir.spirv.translate.types import ImageKind, Kind, Layout, OpaqueType, Repeated, Struct
from ir.spirv.translate.values import ZERO, Descriptor, Memory, Opaque, Pointer, Value
from ir.types import Type

# By SPIR-V's Dim and Arrayed.
_DIMS = {
    (0, 0): Dim.d1,
    (0, 1): Dim.d1_array,
    (1, 0): Dim.d2,
    (1, 1): Dim.d2_array,
    (2, 0): Dim.d3,
    (3, 0): Dim.cube,
    (3, 1): Dim.cube_array,
    (5, 0): Dim.buffer,
}
_OTHER_DIMS = {4: "rectangle images, which Vulkan lacks", 6: "subpass inputs", 4173: "tile images"}
_SAMPLED, _STORAGE = 1, 2
_SAMPLER = types.opaque_type(None)


def descriptor_type(context: Context, inst: Inst) -> Layout:
    """Reads an OpTypeImage, an OpTypeSampler or an OpTypeSampledImage, which is a pair."""
    if inst.name == "TypeSampler":
        return _SAMPLER
    inner = whole(context.type(inst.operands[0]))
    if inst.name == "TypeSampledImage":
        if not (isinstance(inner, OpaqueType) and inner.image):
            raise MalformedError("it needs an image type")
        return types.struct([inner, _SAMPLER], [None, None], ["image", "sampler"], "", False)
    _, dim, _, is_array, is_multisampled, use, number, *_ = inst.operands
    if dim in _OTHER_DIMS:
        raise FeatureError(_OTHER_DIMS[dim])
    if is_multisampled:
        raise FeatureError("multisampled images")
    if use not in (_SAMPLED, _STORAGE):
        raise FeatureError("an image that is declared neither sampled nor storage")
    texel = types.number_type(inner)
    if texel.size > 4:
        raise FeatureError("64-bit images, which Gen9 lacks")
    if (dim, is_array) not in _DIMS or (number and number not in BY_SPIRV):
        raise MalformedError("no image has its Dim, Arrayed and Image Format")
    format = BY_SPIRV[number] if number else None
    type = format.type if format else Type(f"{texel.name[0]}32")
    if type.is_float != texel.is_float:
        raise MalformedError(f"its Image Format does not hold {texel} texels")
    # A sampler reads whatever is bound. DXC and Slang guess a format even for a texel buffer.
    name = format.name if format and use == _STORAGE else None
    kind = ImageKind(_DIMS[dim, is_array], type, name, use == _STORAGE)
    return types.opaque_type(kind)


def _unwrap(type: Layout) -> tuple[list[int | None], list[OpaqueType]]:
    """The lengths of the arrays around a variable's descriptors, and what each of them holds."""
    lengths = []
    while isinstance(type, Repeated):
        lengths.append(type.length)
        type = type.element
    parts = type.members if isinstance(type, Struct) else (type,)
    opaque = [part for part in parts if isinstance(part, OpaqueType)]
    is_pair = len(parts) == 2 and [bool(part.image) for part in opaque] == [True, False]
    return lengths, opaque if is_pair or parts == (type,) else []


@attrs.define
class _Variable:
    inst: Inst
    slot: tuple[int, int]
    count: int | None  # None if it is no array, and 0 if the caller decides its length
    parts: list[Opaque]
    is_used: bool = False


class Descriptors:
    """The images and samplers of a shader."""

    def __init__(
        self, context: Context, access: PointerAccess, names: Names, variables: Iterable[Inst]
    ) -> None:
        self._context, self._access = context, access
        self._variables: dict[int, _Variable] = {}
        for inst in variables:
            context.visit(inst)
            type = context.type(inst.type_id)
            if inst.operands[0] == StorageClass.UniformConstant and not type.missing:
                assert isinstance(type, types.PointerType)
                self._note(inst, type.pointee, names)

    def _note(self, inst: Inst, type: Layout, names: Names) -> None:
        id, notes = inst.result_id, self._context.annotations
        lengths, held = _unwrap(type)
        binding = notes.literal(id, Decoration.Binding)
        if not held or binding is None:
            return
        slot = notes.literal(id, Decoration.DescriptorSet) or 0, binding
        stem = "image" if held[0].image else "sampler"
        name = names.fresh(notes.names.get(id) or f"{stem}{slot[0]}_{slot[1]}")
        parts = [Opaque(2 * id, Symbol(name), held[0].image)]
        if held[1:] and not (held[0].image and held[0].image.dim is Dim.buffer):
            parts.append(Opaque(2 * id + 1, Symbol(names.fresh(f"{name}.sampler")), None))
        count = math.prod(length or 0 for length in lengths) if lengths else None
        self._variables[id] = _Variable(inst, slot, count, parts)

    def pointer(self, inst: Inst, type: Layout) -> Pointer:
        """The pointer to a UniformConstant variable. Its offset counts elements."""
        if inst.result_id not in self._variables:
            raise MalformedError(
                f"%{inst.result_id} must hold images or samplers, and have a Binding decoration"
            )
        variable = self._variables[inst.result_id]
        if (variable.count or 0) > MAX_ARRAY_IMAGES:
            raise FeatureError(f"an array of more than {MAX_ARRAY_IMAGES:,} images or samplers")
        variable.is_used = True
        target = Memory(inst.result_id, variable.parts[0].symbol, read_only=True)
        return Pointer(StorageClass.UniformConstant, _counting_elements(type), (target,))

    def load(self, pointer: Pointer) -> Value:
        """The image, sampler, pair or array of them that a pointer points to."""
        type = whole(pointer.type)
        if isinstance(type, Repeated):
            return tuple(
                self.load(pointer.part(element, pointer.path, position * type.stride))
                for position, element in enumerate(types.parts(type))
            )
        element = self._access.address(pointer)
        parts = self._variables[pointer.targets[0].variable].parts
        first, *rest = (Descriptor.of(part, element) for part in parts)
        if not isinstance(type, Struct):
            return first
        return first, rest[0] if rest else Descriptor((), ZERO, ZERO)  # a texel buffer has none

    def images(self) -> Iterator[Image]:
        """The images to declare, once the code is translated."""
        for variable, aliases in self._declared():
            first, (set_, binding) = variable.parts[0], variable.slot
            if kind := first.image:
                yield Image(
                    first.symbol.name,
                    kind.type,
                    binding,
                    set_,
                    dim=kind.dim,
                    format=kind.format,
                    storage=kind.storage,
                    count=variable.count,
                    optional=not variable.is_used,
                    aliases=aliases,
                    location=self._context.module.location(variable.inst),
                )

    def samplers(self) -> Iterator[Sampler]:
        """The samplers to declare. One that shares its binding with an image is combined with it.

        That is how HLSL spells a combined image sampler.
        """
        declared = list(self._declared())
        images = {v.slot: v.parts[0].symbol.name for v, _ in declared[::-1] if v.parts[0].image}
        for variable, aliases in declared:
            first, last, (set_, binding) = variable.parts[0], variable.parts[-1], variable.slot
            if not last.image:
                yield Sampler(
                    last.symbol.name,
                    binding,
                    set_,
                    count=variable.count,
                    image=first.symbol.name if first.image else images.get(variable.slot),
                    optional=not variable.is_used,
                    aliases=() if first.image else aliases,
                    location=self._context.module.location(variable.inst),
                )

    def _declared(self) -> Iterator[tuple[_Variable, list[str]]]:
        """The variables to declare, in the order of their bindings, each with its other names.

        An unused variable that aliases another is only a name for it, so that its type does not
        limit what may be bound.
        """
        slots: dict[tuple[int, int], list[_Variable]] = {}
        for variable in self._variables.values():
            slots.setdefault(variable.slot, []).append(variable)
        for _, aliased in sorted(slots.items()):
            kept = [variable for variable in aliased if variable.is_used] or aliased[:1]
            others = [v.parts[0].symbol.name for v in aliased if not any(v is k for k in kept)]
            for variable in kept:
                yield variable, others if variable is kept[0] else []


def _counting_elements(type: Layout) -> Layout:
    if not isinstance(type, Repeated):
        return type
    element = _counting_elements(type.element)
    stride = element.stride * (element.length or 1) if isinstance(element, Repeated) else 1
    return types.repeated(Kind.array, element, type.length, stride)
