"""What a binary takes from its caller, and where its threads expect to find it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Literal, TypeAlias

import attrs

import ir
from ir.declarations import Member
from ir.fields import as_tuple
from ir.images import Address, Dim, Filter

# The name of a buffer of the binary's own. Lanes that stray from a full shared memory write past
# its end.
STAND_IN = "shared.strays"
PRIVATE_STAND_IN = "private.strays"  # the same for lanes that stray from an array in registers
GLOBAL_OFFSET = "get_global_offset()"  # the uniform in which a lifted program finds it

# The keys of a `table`. An image's is its binding-table index, or `FIRST_HANDLE` plus the top of
# its handle. A sampler's is its slot, or `TABLE_SAMPLERS` plus its handle in units of 16 bytes.
FIRST_HANDLE, HANDLE_SHIFT, TABLE_SAMPLERS = 256, 12, 128
# The u32 at a key: 0 stops the run, `NO_IMAGE` is a buffer, and the elements follow.
NO_IMAGE, FIRST_ELEMENT = 1, 2
# The fields of an image or a sampler argument that hold a word, where the IR has an enum.
WORD_FIELDS = {"dim": Dim, "filter": Filter, "address": Address}


@attrs.frozen
class BufferArgument:
    """Memory that the code reaches by binding-table index `surface`, or by its 64-bit address.

    With no `type` it takes any array. One with `contents` is the binary's own, such as constant
    data: the caller does not give it, and each run starts from those bytes.

    The caller may name it by `(set, binding)` or, if it has no `binding`, by its position. The
    buffers of an array of them share a binding, and each has its `element` number. An `optional`
    buffer that the caller leaves out is empty. `aliases` are more names to bind it by.
    Records that are bound to it must fit its `layout`, if it has one. With a `shape`, it takes only
    an array of those dimensions, where a length of 0 stands for any.

    If it `describes` other buffers, by name, each run puts the u64 address and the u64 size of each
    before its `contents`. One that is `pinned` has the address of its position, as own data that
    points at it would give, because the code holds that address.

    One that `prints` is where OpenCL's `printf` leaves its records, which the run turns into text.
    They name a format by its place in `strings` or, if there are none, by its address.

    One that is `null` is a null surface, which code may use as a buffer or as an image. Reads give
    zero and writes are dropped, and neither is out of bounds.
    """

    name: str
    type: ir.Type | None = None
    surface: int | None = attrs.field(default=None, kw_only=True)
    read_only: bool = attrs.field(default=False, kw_only=True)
    contents: bytes | None = attrs.field(default=None, kw_only=True, repr=False)
    binding: int | None = attrs.field(default=None, kw_only=True)
    set: int = attrs.field(default=0, kw_only=True)
    element: int | None = attrs.field(default=None, kw_only=True)
    optional: bool = attrs.field(default=False, kw_only=True)
    aliases: tuple[str, ...] = attrs.field(default=(), converter=as_tuple, kw_only=True)
    layout: tuple[Member, ...] = attrs.field(
        default=(), converter=as_tuple, kw_only=True, repr=False
    )
    describes: tuple[str, ...] = attrs.field(
        default=(), converter=as_tuple, kw_only=True, repr=False
    )
    shape: tuple[int, ...] = attrs.field(default=(), converter=as_tuple, kw_only=True, repr=False)
    pinned: bool = attrs.field(default=False, kw_only=True, repr=False)
    prints: bool = attrs.field(default=False, kw_only=True, repr=False)
    strings: tuple[str, ...] = attrs.field(default=(), converter=as_tuple, kw_only=True, repr=False)
    null: bool = attrs.field(default=False, kw_only=True, repr=False)


@attrs.frozen
class ValueArgument:
    """A scalar, or `length` elements. A struct is its bytes, as u8.

    It lies at byte `offset` of the push constants. With no `offset` it follows the values before
    it, and the caller may name it by its position. Code finds it in the payload, or reads it
    through binding-table index `surface`.

    One with `contents` is the binary's own. An `optional` one that the caller leaves out is zero.
    `padding` lists the elements that nobody reads, which the caller may skip. A struct may have a
    `layout`. One that `measures` a buffer is set by each run, to that array's length along `axis`.
    """

    name: str
    type: ir.Type
    length: int = 1
    offset: int | None = attrs.field(default=None, kw_only=True)
    surface: int | None = attrs.field(default=None, kw_only=True)
    contents: bytes | None = attrs.field(default=None, kw_only=True, repr=False)
    padding: tuple[int, ...] = attrs.field(default=(), converter=as_tuple, kw_only=True)
    optional: bool = attrs.field(default=False, kw_only=True)
    layout: tuple[Member, ...] = attrs.field(
        default=(), converter=as_tuple, kw_only=True, repr=False
    )
    measures: str | None = attrs.field(default=None, kw_only=True, repr=False)
    axis: int = attrs.field(default=0, kw_only=True, repr=False)


@attrs.frozen
class SharedArgument:
    """OpenCL's local pointer: shared memory whose size in bytes the caller gives."""

    name: str
    alignment: int = 4


@attrs.frozen
class ImageArgument:
    """An image or a texel buffer that the code reaches by binding-table index `surface`.

    A `type`, `dim` or `format` of None is that of the image that the caller gives. Only a `storage`
    image can be written. With a `view`, the code sees its bytes as that format.

    With a `count`, it is an array whose elements have consecutive indices. The caller may give
    fewer. It is named and bound as a `BufferArgument` is.

    With a `table`, it takes each message that chooses its surface at run time, by a0 or by a
    bindless handle. The buffer of that name tells which element that is. A `count` of 0 is then as
    many as the caller gives.
    """

    name: str
    type: ir.Type | None = None
    surface: int = attrs.field(kw_only=True)
    dim: str | None = attrs.field(default=None, kw_only=True)
    format: str | None = attrs.field(default=None, kw_only=True)
    view: str | None = attrs.field(default=None, kw_only=True)
    storage: bool = attrs.field(default=False, kw_only=True)
    binding: int | None = attrs.field(default=None, kw_only=True)
    set: int = attrs.field(default=0, kw_only=True)
    count: int | None = attrs.field(default=None, kw_only=True)
    optional: bool = attrs.field(default=False, kw_only=True)
    aliases: tuple[str, ...] = attrs.field(default=(), converter=as_tuple, kw_only=True)
    table: str | None = attrs.field(default=None, kw_only=True, repr=False)


@attrs.frozen
class SamplerArgument:
    """A sampler, or an array of `count` of them, from index `slot` of the sampler table on.

    One that names an `image` is bound with that image, as a pair. One with a `filter` is the
    binary's own, with its `address` mode and `unnormalized`: the caller does not give it.
    A `table` is as an image's, for messages that have a0 or a header choose their sampler.
    """

    name: str
    slot: int = attrs.field(kw_only=True)
    image: str | None = attrs.field(default=None, kw_only=True)
    filter: str | None = attrs.field(default=None, kw_only=True)
    address: str = attrs.field(default="clamp_to_edge", kw_only=True)
    unnormalized: bool = attrs.field(default=False, kw_only=True)
    binding: int | None = attrs.field(default=None, kw_only=True)
    set: int = attrs.field(default=0, kw_only=True)
    count: int | None = attrs.field(default=None, kw_only=True)
    optional: bool = attrs.field(default=False, kw_only=True)
    aliases: tuple[str, ...] = attrs.field(default=(), converter=as_tuple, kw_only=True)
    table: str | None = attrs.field(default=None, kw_only=True, repr=False)


Argument: TypeAlias = (
    BufferArgument | ValueArgument | SharedArgument | ImageArgument | SamplerArgument
)

FieldKind: TypeAlias = Literal[
    "local_id",  # a u16 for each channel, of axis `index`
    "argument",  # a value's bytes from byte `index` on; a buffer's address; a shared offset
    "per_thread",  # the nth `size` bytes of the value `argument`, in a workgroup's nth thread
    "buffer_size",  # in bytes, of the buffer `argument`
    "workgroup_size",  # of axis `index`
    "local_size",  # of axis `index` in this workgroup, which is less in a smaller last one
    "global_offset",  # of axis `index`
    "num_workgroups",  # of axis `index`
    "global_size",  # of axis `index`
    "subgroup_id",  # the thread's number in its workgroup
    "first_workgroup",  # a u32 of the value `argument`, which is added to a workgroup id in r0
    "dimensions",  # how many axes the dispatch has
    "scratch_address",  # the 64-bit address of byte `index` of the thread's scratch memory
    "scratch_offset",  # its 32-bit address; other such addresses then reach the run's memory
    "image_size",  # of the image `argument`: its axes and then its layers; `index` 3 is its levels
    "image_property",  # what that opcode gives; `index` is 16 times the element plus the property
    "sampler_property",  # likewise
    "sampler_state",  # as Intel's OpenCL gives them: the address mode, normalized, and snapping
]


@attrs.frozen
class PayloadField:
    """Something that a thread finds at byte `offset` of its general registers when it starts."""

    kind: FieldKind
    offset: int
    size: int = 4  # in bytes; `local_id` has none of its own
    argument: str = attrs.field(default="", kw_only=True)
    index: int = attrs.field(default=0, kw_only=True)

    def size_at(self, width: int) -> int:
        """The bytes that the field fills at a dispatch width."""
        return width * ir.u16.size if self.kind == "local_id" else self.size


def positions(arguments: Iterable[Argument]) -> dict[str, int]:
    """The position of each argument that has neither a binding nor a push-constant offset."""
    return {
        argument.name: position
        for position, argument in enumerate(arguments)
        if getattr(argument, "binding", None) is None and getattr(argument, "offset", None) is None
    }


def pointer_names(arguments: Iterable[Argument]) -> list[str]:
    """The buffers that the caller gives as OpenCL's pointer arguments, and which may be null."""
    buffers = (argument for argument in arguments if isinstance(argument, BufferArgument))
    return [buffer.name for buffer in buffers if buffer.binding is None and not is_own(buffer)]


def is_own(argument: Argument) -> bool:
    """Whether the binary brings an argument with it, so that the caller does not give it."""
    if isinstance(argument, SamplerArgument):
        return argument.filter is not None
    return getattr(argument, "contents", None) is not None


def push_constant_offsets(arguments: Iterable[Argument]) -> Iterator[tuple[ValueArgument, int]]:
    """Yields each value argument with the byte of the push constants at which it lies."""
    end = 0
    for value in arguments:
        if isinstance(value, ValueArgument):
            offset = end + -end % value.type.size if value.offset is None else value.offset
            yield value, offset
            end = max(end, offset + value.type.size * value.length)


def own_data_address(position: int) -> int:
    """The address by which a binary's own data points at its own buffer at this position."""
    return position + 2 << 32
