"""What a program declares: registers, arguments, arrays and the thread payload."""

from __future__ import annotations

import enum

import attrs

from ir.fields import as_tuple
from ir.location import Location
from ir.operands import Grf, VReg
from ir.types import Type


class RegisterClass(enum.Enum):
    """The `kind` of a virtual register."""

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
class Buffer:
    """Memory that the caller binds. With no `type`, it takes an array of any dtype.

    The buffers of an array of them share a binding, and each has its `element` number. An
    `optional` buffer that the caller leaves out is empty. `aliases` are more names to bind it by.
    One with `contents`, its bytes, is the program's own: each run starts from a copy of them.
    """

    name: str
    type: Type | None
    binding: int
    set: int = 0
    element: int | None = None
    optional: bool = False
    aliases: tuple[str, ...] = attrs.field(default=(), converter=as_tuple)
    contents: tuple[int, ...] = attrs.field(default=(), converter=as_tuple, repr=False)
    location: Location | None = attrs.field(default=None, eq=False, repr=False, kw_only=True)


@attrs.frozen
class Uniform:
    """`length` values that the caller gives, at byte `offset` of the push constants.

    One with `contents`, the bits of each element, is a table that the program brings with it.
    Messages read one with a `surface` at that binding-table index, which is past the buffers'.
    """

    name: str
    type: Type
    offset: int
    length: int = 1
    contents: tuple[int, ...] = attrs.field(default=(), converter=as_tuple)
    padding: tuple[int, ...] = attrs.field(default=(), converter=as_tuple)  # elements nobody reads
    optional: bool = False  # if the caller leaves it out, it is zero
    surface: int | None = None
    location: Location | None = attrs.field(default=None, eq=False, repr=False, kw_only=True)

    @property
    def size(self) -> int:
        """In bytes."""
        return self.length * self.type.size


@attrs.frozen
class _Array:
    name: str
    type: Type
    length: int
    location: Location | None = attrs.field(default=None, eq=False, repr=False, kw_only=True)

    @property
    def size(self) -> int:
        """In bytes."""
        return self.length * self.type.size


@attrs.frozen
class SharedArray(_Array):
    """Shared local memory: one copy for each workgroup."""


@attrs.frozen
class PrivateArray(_Array):
    """Memory with one copy for each invocation or, as Gen9's scratch is, for each thread."""

    per_thread: bool = attrs.field(default=False, kw_only=True)


@attrs.frozen
class PayloadValue:
    """One element that `register` holds when a thread starts, the same in every thread.

    By `kind`: "uniform" is the bytes from byte `index` of the uniform `name`; "num_workgroups" is
    the u32 of axis `index`; "buffer_size" is the bytes of the buffer `name`, as a u32; and
    "buffer_address" is its u64 address.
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
        """`local_id_x`, `local_id_y` and `local_id_z`."""
        return (self.local_id_x, self.local_id_y, self.local_id_z)
