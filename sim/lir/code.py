"""Lane code: the small language that both engines run.

Lowering takes away calls, regions, modifiers, predicates, mixed types, messages and subgroup
operations, so each is written once. What is left are operations on typed vectors of lanes.
"""

from __future__ import annotations

import enum
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

import attrs

from ir.blocks import Terminator
from ir.declarations import Buffer
from ir.instruction import Instruction
from ir.types import Type, u32
from sim.lir.opcodes import MOV, LaneType, Opcode

WIDEST_FUSED = 32  # lanes, where the native engine runs several threads as one vector
SHARED_ADDRESS_BITS = 0xFFFF  # a chip ignores the others


class Var(NamedTuple):
    """A mutable vector, zero when a thread starts.

    Its number indexes `Kernel.variables`. An integer variable may appear with either signedness.
    If masked ops write it, no result depends on its lanes in channels that do not run the block.
    """

    number: int
    type: LaneType
    lanes: int


class Const(NamedTuple):
    """Bit patterns: one for all lanes, or one for each. A truth value is 0 or 1."""

    bits: int | tuple[int, ...]
    type: LaneType
    lanes: int
    tag: None = None  # without it, a tuple of these fields would equal a `Var`'s

    @property
    def each(self) -> tuple[int, ...]:
        return self.bits if isinstance(self.bits, tuple) else (self.bits,) * self.lanes


Value: TypeAlias = Var | Const


def table(values: Iterable[int], type: LaneType = u32) -> Const:
    """A constant with one value for each lane."""
    bits = tuple(value & (type.all_ones if type else 1) for value in values)
    return Const(bits if len(set(bits)) > 1 else bits[0], type, len(bits))


class SpaceKind(enum.IntEnum):
    BUFFER = 0  # `start` is its position among the launch's buffers, which also gives its size
    UNIFORM = 1  # bytes of the push constants
    SHARED = 2  # bytes of the workgroup's shared memory
    PRIVATE = 3  # bytes of each channel's own memory
    REGISTERS = 4  # bytes of the thread's register file
    CONSTANT = 5  # bytes of `Kernel.constants`; only the native engine's own passes make these


class Space(NamedTuple):
    """Bounded memory: `size` bytes from byte `start` of its kind's storage.

    In a space that `wraps`, an offset with more than `SHARED_ADDRESS_BITS` is out of bounds too,
    but the access is then made without the higher bits, as a chip's to shared memory is.
    """

    kind: SpaceKind
    start: int
    size: int
    name: str
    wraps: bool = False


class Op(NamedTuple):
    """One operation, which its row in `sim.lir.opcodes` defines.

    Its arguments and its result have the same lane count, unless the row says otherwise.
    """

    opcode: Opcode
    result: Var | None
    args: tuple[Value, ...]
    origin: int  # index into `Kernel.origins`
    masked: bool = False  # only channels that run the block write the result; else all lanes do
    enable: Value | None = None  # the lanes that access memory; None for those that run the block
    space: Space | None = None
    volatile: bool = False  # an access that other threads may watch, so that no access passes it
    first_channel: int = 0  # the channel of lane 0, for `enabled` and for private memory
    axis: int = 0  # of an id or a count: 0, 1 or 2 for x, y or z
    site: int = 0  # the number of a hook, which is unique in its kernel
    variable: int = 0  # the number of the variable that `entering` reads
    moved_down: int = 0  # bytes by which packing the register file has lowered the fixed offsets

    def as_move(self, source: Value) -> Op:
        """A `mov` that gives the same result the value of `source`."""
        return Op(MOV, self.result, (source,), self.origin, self.masked)

    @property
    def access_type(self) -> Type:
        """Of a load, a store or an atomic."""
        type = (self.result or self.args[-1]).type
        assert type is not None
        return type


def as_volatile(op: Op) -> Op:
    """The op marked volatile, if it is an access to memory that threads share."""
    is_shared = op.space is not None and op.space.kind in (SpaceKind.BUFFER, SpaceKind.SHARED)
    return op._replace(volatile=True) if is_shared and op.args else op


class Exit(enum.IntEnum):
    JUMP = 0  # to `taken`
    BRANCH = 1  # to `taken` where `condition` holds, else to `otherwise`
    END = 2
    UNREACHABLE = 3


class Block(NamedTuple):
    ops: tuple[Op, ...]
    steps: int  # IR instructions that it stands for, with the terminator
    exit: Exit
    origin: int  # of the terminator
    taken: int = -1
    otherwise: int = -1
    condition: Value | None = None

    @property
    def targets(self) -> tuple[int, ...]:
        return tuple(target for target in (self.taken, self.otherwise) if target >= 0)


@attrs.frozen(kw_only=True, cache_hash=True)
class Kernel:
    """A program in lane code. Equal kernels can share compiled code."""

    blocks: tuple[Block, ...]
    variables: tuple[Var, ...]
    width: int
    workgroup_size: tuple[int, int, int]
    buffers: tuple[Buffer, ...]  # the declared ones, then surfaces that have no declaration
    shared_bytes: int  # zero when a workgroup starts
    private_bytes: int  # for each of `private_channels` channels; zero when a thread starts
    private_channels: int
    register_bytes: int  # zero when a thread starts
    width_matters: bool  # whether a race-free result can depend on how lanes form threads
    constants: bytes = b""
    origins: tuple[Instruction | Terminator, ...] = attrs.field(eq=False)
    origin_blocks: tuple[str, ...] = attrs.field(default=(), eq=False)  # each origin's IR block

    def ops(self) -> Iterator[Op]:
        for block in self.blocks:
            yield from block.ops

    @property
    def invocations(self) -> int:
        x, y, z = self.workgroup_size
        return x * y * z

    @property
    def threads(self) -> int:
        """In one workgroup."""
        return -(-self.invocations // self.width)
