"""Instructions on images: reads, writes, samples, gathers and queries."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ir.build.scalars import FeatureError, MalformedError, Scalars
from ir.identities import Number
from ir.images import CL_FILTER_LINEAR, Dim
from ir.operands import Format, Imm
from ir.spirv.enums import StorageClass
from ir.spirv.module import Inst
from ir.spirv.translate.derivatives import derivative
from ir.spirv.translate.memory import CODE, CodeContext
from ir.spirv.translate.ordering import MemoryOperands
from ir.spirv.translate.types import (
    ImageKind,
    OpaqueType,
    PointerType,
    Repeated,
    Struct,
    number_type,
)
from ir.spirv.translate.values import ZERO, Descriptor, Texel, Value, components
from ir.types import Type, f32, i32, u32

# Each image operand's bit and the ids that it takes, in the order in which they stand.
_OPERANDS = {
    "Bias": (0x1, 1),
    "Lod": (0x2, 1),
    "Grad": (0x4, 2),
    "ConstOffset": (0x8, 1),
    "Offset": (0x10, 1),
    "ConstOffsets": (0x20, 1),
    "Sample": (0x40, 1),
    "MinLod": (0x80, 1),
    "MakeTexelAvailable": (0x100, 1),
    "MakeTexelVisible": (0x200, 1),
    "NonPrivateTexel": (0x400, 0),
    "VolatileTexel": (0x800, 0),
    "SignExtend": (0x1000, 0),
    "ZeroExtend": (0x2000, 0),
    "Nontemporal": (0x4000, 0),
    "Offsets": (0x10000, 1),
}
_ALWAYS = "NonPrivateTexel VolatileTexel SignExtend ZeroExtend Nontemporal"
_OFFSET = "ConstOffset Offset"
_FORMS = ("", "Dref", "Proj", "ProjDref")
_FLOAT_ZERO = Imm(0, f32)


class _Use:
    """An instruction's use of an image: what kind it is, and the image operands."""

    def __init__(self, context: CodeContext, inst: Inst, mask_at: int = 0, takes: str = "") -> None:
        self.context, self.s, self.inst = context, context.s, inst
        self.kind = _kind(context, inst.operands[0])
        self.dim = self.kind.dim
        self.given: dict[str, list[int]] = {}
        mask, *ids = (inst.operands[mask_at:] if mask_at else ()) or (0,)
        for name, (bit, count) in _OPERANDS.items():
            if mask & bit:
                if name not in f"{takes} {_ALWAYS}".split():
                    raise FeatureError(f"the image operand {name} on this instruction")
                self.given[name], ids, mask = ids[:count], ids[count:], mask ^ bit
        if mask or ids:
            raise MalformedError("its image operands do not fit their mask")

    def operand(self, *names: str) -> Value:
        """The value of whichever of these image operands is given, or None."""
        ids = next((self.given[name] for name in names if name in self.given), None)
        return None if ids is None else self.context.value(ids[0])

    def numbers(self, value: Value, count: int, type: Type, places: int) -> list[Number]:
        """The first `count` components of a value as `type`, with zeros to fill the places."""
        given = components(value)[:count]
        if len(given) < count or any(x.type.is_float != type.is_float for x in given):
            wanted = "floats" if type.is_float else "integers"
            raise MalformedError(
                f"an image of {self.dim.value} needs an operand of {count} {wanted}"
            )
        # A narrow integer is signed here, whatever its type says.
        signed = [x if type.is_float else self.s.view(x, x.type.signed) for x in given]
        return [self.s.convert(x, type) for x in signed] + [Imm(0, type)] * (places - count)

    def offset(self, value: Value) -> list[Number]:
        return self.numbers(value, 0 if value is None else self.dim.axes, i32, 3)

    def position(self) -> list[Number]:
        """The integer coordinates of a texel, with its offset added."""
        count = self.dim.texel_coordinates
        position = self.numbers(self.context.value(self.inst.operands[1]), count, i32, 3)
        offset = self.offset(self.operand(*_OFFSET.split()))
        return [self.s.op("add", x, step) for x, step in zip(position, offset, strict=True)]

    def level(self) -> Number:
        level = self.operand("Lod")
        return ZERO if level is None else self.numbers(level, 1, i32, 1)[0]

    def memory_operands(self, scope: str) -> MemoryOperands:
        given = self.given
        return MemoryOperands(
            "VolatileTexel" in given, "NonPrivateTexel" in given, given.get(scope, [0])[0]
        )

    def texel(self, opcode: str, descriptors: Sequence[Descriptor], *operands: Number) -> Value:
        """Emits an opcode that gives four channels."""
        return self.context.access.on_descriptors(opcode, descriptors, 4, self.kind.type, *operands)

    def result(self, channels: Sequence[Number]) -> Value:
        """The instruction's result, which may have fewer channels and narrower ones."""
        type = self.context.result_type(self.inst)
        scalar = number_type(type)
        if scalar.is_float != self.kind.type.is_float:
            raise MalformedError("its result does not have the type of the image's texels")
        converted = [self.s.convert(channel, scalar) for channel in channels]
        return tuple(converted[: type.length]) if isinstance(type, Repeated) else converted[0]


def _kind(context: CodeContext, id: int) -> ImageKind:
    type = context.type_of(id)
    type = getattr(type, "pointee", type)
    type = type.members[0] if isinstance(type, Struct) else type
    if type.missing:
        raise FeatureError(type.missing)
    if not (isinstance(type, OpaqueType) and type.image):
        raise MalformedError(f"%{id} is not an image")
    return type.image


@CODE.of("SampledImage")
def _sampled_image(context: CodeContext, inst: Inst) -> Value:
    return tuple(context.operands(inst))


@CODE.of("Image")
def _image(context: CodeContext, inst: Inst) -> Value:
    return context.value(inst.operands[0])[0]


@CODE.of("ImageFetch")
def _fetch(context: CodeContext, inst: Inst) -> Value:
    use = _Use(context, inst, 2, f"Lod {_OFFSET}")
    image = context.value(inst.operands[0])
    return use.result(use.texel("image_read", [image], *use.position(), use.level()))


@CODE.of("ImageRead")
def _read(context: CodeContext, inst: Inst) -> Value:
    use = _Use(context, inst, 2, f"Lod MakeTexelVisible {_OFFSET}")
    place = *use.position(), use.level()
    with context.accessing(inst.operands[0], use.memory_operands("MakeTexelVisible")) as image:
        channels = use.texel("image_read", [image], *place)
    return use.result(channels)


@CODE.of("ImageWrite")
def _write(context: CodeContext, inst: Inst) -> None:
    use, s = _Use(context, inst, 3, f"Lod MakeTexelAvailable {_OFFSET}"), context.s
    place, type, channels = (*use.position(), use.level()), use.kind.type, []
    for channel in components(context.value(inst.operands[2])):
        if channel.type.is_float != type.is_float:
            raise MalformedError("its texel does not have the type of the image's texels")
        if "SignExtend" in use.given or "ZeroExtend" in use.given:
            is_signed = "SignExtend" in use.given
            channel = s.view(channel, channel.type.signed if is_signed else channel.type.unsigned)
        channels.append(s.convert(channel, type))
    channels += [Imm(0, type)] * (4 - len(channels))
    with context.accessing(inst.operands[0], use.memory_operands("MakeTexelAvailable")) as image:
        context.access.on_descriptors("image_write", [image], 0, type, *place, *channels)


@CODE.of("ImageTexelPointer")
def _texel_pointer(context: CodeContext, inst: Inst) -> Value:
    use, pointer = _Use(context, inst), context.value(inst.operands[0])
    type = context.result_type(inst)
    assert isinstance(type, PointerType)
    is_bound = pointer.storage == StorageClass.UniformConstant
    image = (context.variables.descriptors if is_bound else context.access).load(pointer)
    return Texel(image, tuple(use.position()), type.pointee)


@CODE.of(*(f"ImageSample{form}{how}Lod" for form in _FORMS for how in ("Explicit", "Implicit")))
def _sample(context: CodeContext, inst: Inst) -> Value:
    s, compares, is_implicit = context.s, "Dref" in inst.name, "Implicit" in inst.name
    levels = "Bias" if is_implicit else "Lod Grad"
    use = _Use(context, inst, 2 + compares, f"{levels} MinLod {_OFFSET}")
    pair, point, *rest = map(context.value, inst.operands[: 2 + compares])
    count = use.dim.coordinates
    reference = [use.numbers(depth, 1, f32, 1)[0] for depth in rest]
    coordinates = use.numbers(point, count, f32, count)
    if "Proj" in inst.name:
        q = use.numbers(point, count + 1, f32, count + 1)[-1]
        coordinates, reference = (
            [s.op("div", x, q) for x in xs] for xs in (coordinates, reference)
        )
    coordinates += [_FLOAT_ZERO] * (4 - count)
    place = *coordinates, *use.offset(use.operand(*_OFFSET.split()))
    if "Lod" in use.given:
        lod = use.numbers(use.operand("Lod"), 1, f32, 1)[0]
        return use.result(use.texel("image_sample", pair, *place, lod, *reference))
    ddx, ddy = _gradients(use, coordinates)
    if "MinLod" not in use.given:
        return use.result(use.texel("image_sample_grad", pair, *place, *ddx, *ddy, *reference))
    least = use.numbers(use.operand("MinLod"), 1, f32, 1)[0]
    lod = s.op("max", _lod_of_gradients(use, pair[0], coordinates, (ddx, ddy)), least)
    return use.result(use.texel("image_sample", pair, *place, lod, *reference))


@CODE.of("ImageQueryLod")
def _query_lod(context: CodeContext, inst: Inst) -> Value:
    """Gives the level that a sample would read, and its level of detail before any clamp."""
    s, use, ((image, sampler), point) = context.s, _Use(context, inst), context.operands(inst)
    count, on = use.dim.axes + use.dim.is_cube, context.access.on_descriptors
    coordinates = use.numbers(point, count, f32, count)
    mipmap, *words = (
        on("sampler_property", [sampler], 1, u32, Format(name))[0]
        for name in ("mipmap", "lod_bias", "min_lod", "max_lod")
    )
    bias, least, most = (s.view(word, f32) for word in words)
    lod = _lod_of_gradients(use, image, coordinates, _gradients(use, coordinates))
    lod = s.op("add", lod, bias)
    last = s.convert(s.op("sub", on("image_size", [image], 4, u32, ZERO)[3], 1), f32)
    level = s.op("min", s.op("max", s.op("min", s.op("max", lod, least), most), 0), last)
    nearest = s.op("sub", s.op("ceil", s.op("add", level, 0.5)), 1)
    level = s.select(s.test("eq", mipmap, CL_FILTER_LINEAR), level, nearest)
    return tuple(s.convert(x, number_type(context.result_type(inst))) for x in (level, lod))


def _gradients(use: _Use, point: Sequence[Number]) -> list[list[Number]]:
    """The gradients of a sample: those that are given, or else the differences in its quad."""
    context, s, count = use.context, use.s, use.dim.axes + use.dim.is_cube
    if "Explicit" in use.inst.name:
        if "Grad" not in use.given:
            raise MalformedError("it needs the image operand Lod or Grad")
        return [use.numbers(context.value(id), count, f32, 3) for id in use.given["Grad"]]
    gradients = [tuple(derivative(context, x, axis) for x in point[:count]) for axis in (0, 1)]
    if "Bias" in use.given:
        scale = s.op("exp2", *use.numbers(use.operand("Bias"), 1, f32, 1))
        gradients = [tuple(s.op("mul", x, scale) for x in gradient) for gradient in gradients]
    return [use.numbers(gradient, count, f32, 3) for gradient in gradients]


def _lod_of_gradients(
    use: _Use, image: Descriptor, point: Sequence[Number], gradients: Sequence[Sequence[Number]]
) -> Number:
    """The level of detail at which the longer gradient spans one texel."""
    s = use.s
    sizes = use.context.access.on_descriptors("image_size", [image], 4, u32, ZERO)
    squares = []
    for gradient in gradients:
        steps = _on_face(s, point, gradient) if use.dim.is_cube else gradient[: use.dim.axes]
        texels = [s.op("mul", x, s.convert(n, f32)) for x, n in zip(steps, sizes, strict=False)]
        squares.append(s.dot(texels, texels))
    return s.op("mul", s.op("log2", s.op("max", *squares)), 0.5)


def _on_face(s: Scalars, point: Sequence[Number], gradient: Sequence[Number]) -> list[Number]:
    """The gradient of a cube's direction, as one of the coordinates on its face, up to sign."""
    x, y, z = (s.op("max", n, s.op("mul", n, -1.0)) for n in point[:3])
    along_z, along_y = s.test("ge", z, s.op("max", x, y)), s.test("ge", y, x)

    def turned(v: Sequence[Number]) -> list[Number]:
        """The components of a vector, with the major axis last."""
        return [s.select(along_z, v[n], s.select(along_y, v[n - 1], v[n - 2])) for n in range(3)]

    (*minor, major), (*steps, major_step) = turned(point[:3]), turned(gradient)
    growth, twice = s.op("div", major_step, major), s.op("add", major, major)
    return [
        s.op("div", s.op("sub", step, s.op("mul", coordinate, growth)), twice)
        for coordinate, step in zip(minor, steps, strict=True)
    ]


@CODE.of("ImageGather", "ImageDrefGather")
def _gather(context: CodeContext, inst: Inst) -> Value:
    use = _Use(context, inst, 3, f"{_OFFSET} ConstOffsets Offsets")
    pair, point, last = map(context.value, inst.operands[:3])
    if use.dim not in (Dim.d2, Dim.d2_array, Dim.cube, Dim.cube_array):
        raise MalformedError(f"an image of {use.dim.value} cannot be gathered from")
    if "Dref" in inst.name:
        chosen = [ZERO, *use.numbers(last, 1, f32, 1)]
    elif 0 <= (component := context.integer(inst.operands[2])) < 4:
        chosen = [Imm.of(component)]
    else:
        raise MalformedError(f"it gathers component {component}, where there are 0 to 3")
    coordinates = use.numbers(point, use.dim.coordinates, f32, 4)
    gather = functools.partial(use.texel, "image_gather", pair, *coordinates)
    if offsets := use.operand("ConstOffsets", "Offsets"):
        # Each offset picks the texel with the lowest coordinates, which a gather gives last.
        return use.result([gather(*use.offset(offset), *chosen)[3] for offset in offsets])
    return use.result(gather(*use.offset(use.operand(*_OFFSET.split())), *chosen))


@CODE.of("ImageQuerySize", "ImageQuerySizeLod", "ImageQueryLevels")
def _query(context: CodeContext, inst: Inst) -> Value:
    use, (image, *level) = _Use(context, inst), context.operands(inst)
    at = use.numbers(level[0], 1, i32, 1)[0] if level else ZERO
    sizes = context.access.on_descriptors("image_size", [image], 4, u32, at)
    type = context.result_type(inst)
    wanted = sizes[3:] if inst.name == "ImageQueryLevels" else sizes[: type.scalars]
    results = tuple(context.s.convert(size, number_type(type)) for size in wanted)
    return results if isinstance(type, Repeated) else results[0]
