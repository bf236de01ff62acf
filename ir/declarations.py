"""What a program declares: registers, arguments, arrays and the thread payload."""

from __future__ import annotations

import enum
import re
from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

import attrs

from ir.fields import as_tuple
from ir.images import Address, Dim, Filter
from ir.location import Location
from ir.operands import Grf, VReg
from ir.types import Type, u32

_PATH = re.compile(r"[^.\[\]]*(?:\[\]|\.[^.\[\]]+){0,64}")


class RegisterClass(enum.Enum):
    """The class of a virtual register, which says whether it starts with a value."""

    general = "general"
    payload = "payload"  # holds a value when the thread starts


@attrs.frozen
class VirtualRegister:
    """Declares a register with room for `lanes` elements. `size` and `alignment` are in bytes."""

    type: Type
    lanes: int
    size: int
    alignment: int
    kind: RegisterClass = attrs.field(default=RegisterClass.general, converter=RegisterClass)
    name: str = attrs.field(default="", eq=False)  # for listings only
    location: Location | None = attrs.field(default=None, eq=False, repr=False, kw_only=True)

    @classmethod
    def packed(cls, type: Type, lanes: int, *, name: str = "") -> VirtualRegister:
        """A register just large enough for its lanes, aligned as its element is."""
        return cls(type, lanes, lanes * type.size, type.size, name=name)


@attrs.frozen
class Member:
    """The scalars of one type that a path names in a block of memory, as "B.points[].pos[]".

    Each "[]" is an array, vector or matrix, with its length in `shape` and its stride in `strides`.
    A run-time array has length 0. `offset` is that of the first scalar, and all are in bytes.
    """

    path: str
    type: Type
    offset: int
    shape: tuple[int, ...] = attrs.field(default=(), converter=as_tuple)
    strides: tuple[int, ...] = attrs.field(default=(), converter=as_tuple)

    @staticmethod
    def plain_name(name: str) -> str:
        """A name without the punctuation of a path."""
        return re.sub(r"[.\[\]]", "_", name)

    @property
    def end(self) -> int:
        """The byte after the last scalar."""
        axes = zip(self.shape, self.strides, strict=True)
        return self.offset + sum((n - 1) * stride for n, stride in axes) + self.type.size


def layout_fault(layout: tuple[Member, ...]) -> str | None:
    """What is wrong with the layout of a buffer or uniform, if anything."""
    kinds: dict[str, object] = {}
    for member in layout:
        path, axes = member.path, member.path.count("[]")
        if not _PATH.fullmatch(path) or not axes == len(member.shape) == len(member.strides):
            return f"member {path!r} needs a path with one [] for each length and stride"
        if min((member.offset, *member.shape, *(stride - 1 for stride in member.strides))) < 0:
            return f"member {path!r} needs positive strides, and no negative offset or length"
        arrays = zip(member.shape, member.strides, strict=True)
        for step in re.finditer(r"\[|\.|\Z", path):
            part, kind = path[: step.start()], next(arrays) if step[0] == "[" else step[0]
            if kinds.setdefault(part, kind) != kind:
                return f"member {path!r} disagrees with another about what {part!r} is"
    return None


@attrs.frozen
class Buffer:
    """Memory that the caller binds. With no `type`, it takes an array of any dtype.

    The buffers of an array of them share a binding, and each has its `element` number. An
    `optional` buffer that the caller leaves out is empty. `aliases` are more names to bind it by.
    One with `contents`, its bytes, is the program's own: each run starts from a copy of them.
    `layout` lists the members of each block that is declared there, unless it is a plain array.
    If it `describes` other buffers, by name, each run puts the u64 address and the u64 size of each
    before its `contents`. With a `shape`, it takes only an array of those dimensions, where a
    length of 0 stands for any.
    """

    name: str
    type: Type | None
    binding: int
    set: int = 0
    element: int | None = None
    optional: bool = False
    aliases: tuple[str, ...] = attrs.field(default=(), converter=as_tuple)
    contents: tuple[int, ...] = attrs.field(default=(), converter=as_tuple, repr=False)
    layout: tuple[Member, ...] = attrs.field(default=(), converter=as_tuple, repr=False)
    describes: tuple[str, ...] = attrs.field(
        default=(), converter=as_tuple, repr=False, kw_only=True
    )
    shape: tuple[int, ...] = attrs.field(default=(), converter=as_tuple, repr=False, kw_only=True)
    location: Location | None = attrs.field(default=None, eq=False, repr=False, kw_only=True)


LONGEST_DIMENSION = 2**31 - 1  # so that an i32 holds any length
DESCRIPTOR_BYTES = 16  # of each entry in a buffer that describes others


def description_fault(described: Sequence[str], is_own: bool, names: Container[str]) -> str | None:
    """What is wrong with the buffers that a buffer describes, if anything."""
    if described and not is_own:
        return "describes other buffers, so the caller cannot give it; give it contents"
    unknown = next((name for name in described if name not in names), None)
    return None if unknown is None else f"describes {unknown!r}, which is not a buffer"


def shape_faults(buffers: Sequence[Any], uniforms: Sequence[Any]) -> Iterator[tuple[Any, str]]:
    """Yields each buffer or uniform, of a program or a binary, whose shape or axis is wrong."""
    shapes = {buffer.name: buffer.shape for buffer in buffers}
    for buffer in (buffer for buffer in buffers if buffer.shape):
        if min(buffer.shape) < 0:
            yield buffer, "has a negative length in its shape; give 0 for any length"
        elif buffer.optional or buffer.contents:
            yield buffer, "has a shape, so the caller must give it; leave the shape out"
    for uniform in (uniform for uniform in uniforms if uniform.measures is not None):
        if not 0 <= uniform.axis < len(shapes.get(uniform.measures, ())):
            what = dimension_name(repr(uniform.measures), uniform.axis)
            yield uniform, f"measures {what}, but no buffer has that; give the buffer a shape"
        elif (uniform.type, uniform.length) != (u32, 1) or uniform.contents:
            yield uniform, "measures a buffer, so it must be one u32 with no contents"


def dimension_name(array: str, axis: int) -> str:
    """One dimension of an array, as messages name it."""
    return f"dimension {axis} of {array}"


def surface_count(buffers: Sequence[Buffer]) -> int:
    """How many buffers take a surface. Described ones after all the others need none."""
    described, count = {name for buffer in buffers for name in buffer.describes}, len(buffers)
    while count and buffers[count - 1].name in described:
        count -= 1
    return count


@attrs.frozen
class Uniform:
    """An argument of `length` values that the caller gives, at byte `offset` of the push constants.

    One with `contents`, the bits of each element, is a table that the program brings with it.
    Messages read one with a `surface` at that binding-table index, which is past the buffers'.
    One that holds a struct has a `layout`, whose paths start with no name. One that `measures`
    a buffer is not given either: each run sets it to the length of that array along `axis`.
    """

    name: str
    type: Type
    offset: int
    length: int = 1
    contents: tuple[int, ...] = attrs.field(default=(), converter=as_tuple)
    padding: tuple[int, ...] = attrs.field(default=(), converter=as_tuple)  # elements nobody reads
    optional: bool = False  # if the caller leaves it out, it is zero
    surface: int | None = None
    layout: tuple[Member, ...] = attrs.field(default=(), converter=as_tuple, repr=False)
    measures: str | None = attrs.field(default=None, repr=False, kw_only=True)
    axis: int = attrs.field(default=0, repr=False, kw_only=True)
    location: Location | None = attrs.field(default=None, eq=False, repr=False, kw_only=True)

    @property
    def is_given(self) -> bool:
        """Whether it is the caller who gives the uniform its value."""
        return not self.contents and self.measures is None

    @property
    def size(self) -> int:
        """The uniform's size in bytes."""
        return self.length * self.type.size


@attrs.frozen
class Image:
    """An image that the caller binds, whose texels are of `type` to the kernel.

    A `type`, `dim` or `format` of None is that of the bound image. Only a `storage` image can be
    written. With a `count`, it is an array of images, and a count of 0 is as many as are bound.
    An `optional` one that the caller leaves out is empty. `surface` is its first binding-table
    index, once it has one. With a `view`, the kernel sees the bytes of each texel in that format.
    """

    name: str
    type: Type | None
    binding: int
    set: int = 0
    dim: Dim | None = None
    format: str | None = None
    storage: bool = False
    count: int | None = None
    optional: bool = False
    aliases: tuple[str, ...] = attrs.field(default=(), converter=as_tuple)
    surface: int | None = None
    view: str | None = None
    location: Location | None = attrs.field(default=None, eq=False, repr=False, kw_only=True)


@attrs.frozen
class Sampler:
    """A sampler that the caller binds, or an array of `count` of them.

    One that names an `image` is half of a combined image sampler, and is bound with that image.
    One with a `filter` is fixed in the program, with its `address` mode and `unnormalized`.
    `slot` is its first index in the sampler table, once it has one. An `optional` one that the
    caller leaves out has the default state.
    """

    name: str
    binding: int
    set: int = 0
    count: int | None = None
    image: str | None = None
    filter: Filter | None = None
    address: Address = Address.clamp_to_edge
    unnormalized: bool = False
    aliases: tuple[str, ...] = attrs.field(default=(), converter=as_tuple)
    slot: int | None = None
    optional: bool = False
    location: Location | None = attrs.field(default=None, eq=False, repr=False, kw_only=True)


@attrs.frozen
class _Array:
    name: str
    type: Type
    length: int
    # Its dimensions if it has several, or the members of its records. They are only for reports.
    layout: tuple[Member, ...] = attrs.field(
        default=(), converter=as_tuple, repr=False, kw_only=True
    )
    shape: tuple[int, ...] = attrs.field(default=(), converter=as_tuple, repr=False, kw_only=True)
    location: Location | None = attrs.field(default=None, eq=False, repr=False, kw_only=True)

    @property
    def size(self) -> int:
        """The array's size in bytes."""
        return self.length * self.type.size


@attrs.frozen
class SharedArray(_Array):
    """Shared local memory: one copy for each workgroup."""


class Extent(NamedTuple):
    """A named array: `size` bytes from byte `offset` of shared memory or a thread's scratch."""

    name: str
    type: Type
    offset: int
    size: int


@attrs.frozen
class PrivateArray(_Array):
    """Memory with one copy for each invocation or, as Gen9's scratch is, for each thread.

    Scratch memory `holds` the arrays that were laid out in it. Like a location, that is only for
    reports.
    """

    per_thread: bool = attrs.field(default=False, kw_only=True)
    holds: tuple[Extent, ...] = attrs.field(default=(), eq=False, repr=False, kw_only=True)


@attrs.frozen
class PayloadValue:
    """One element that `register` holds when a thread starts, the same in every thread.

    By `kind`: "uniform" is the bytes from byte `index` of the uniform `name`; "num_workgroups" is
    the u32 of axis `index`; "buffer_size" is the bytes of the buffer `name`, as a u32; and
    "buffer_address" is its u64 address. "image_property" and "sampler_property" are what those
    opcodes give, and `index` is 16 times the element plus the property's number.
    """

    register: VReg | Grf
    kind: str
    name: str = ""
    index: int = 0


@attrs.frozen(kw_only=True)
class PayloadLayout:
    """The registers that hold something when a thread starts."""

    header: VReg | Grf | None = None  # eight dwords; 1, 6 and 7 are the workgroup's x, y and z
    local_id_x: VReg | Grf | None = None  # a u16 for each channel
    local_id_y: VReg | Grf | None = None
    local_id_z: VReg | Grf | None = None
    uniforms: VReg | Grf | None = None  # the push constants
    values: tuple[PayloadValue, ...] = attrs.field(default=(), converter=as_tuple)

    @property
    def local_ids(self) -> tuple[VReg | Grf | None, ...]:
        """The entries `local_id_x`, `local_id_y` and `local_id_z`, in that order."""
        return (self.local_id_x, self.local_id_y, self.local_id_z)
