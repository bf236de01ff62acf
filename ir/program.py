"""A whole kernel, as one immutable value."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

import attrs

from ir.blocks import Block, Function
from ir.declarations import (
    Buffer,
    Image,
    PayloadLayout,
    PrivateArray,
    Sampler,
    SharedArray,
    Uniform,
    VirtualRegister,
)
from ir.device import DeviceInfo
from ir.fields import as_tuple
from ir.float_mode import FloatMode
from ir.instruction import Instruction
from ir.location import Location

# The most instructions and terminators after inlining, which is far above any real kernel's.
MAX_INLINED_INSTRUCTIONS = 1_000_000
# The fields of a program that declare its arguments and arrays.
RESOURCE_FIELDS = ("buffers", "uniforms", "images", "samplers", "shared_arrays", "private_arrays")


Declaration: TypeAlias = Buffer | Uniform | Image | Sampler | SharedArray | PrivateArray | Function


class Property(enum.Flag):
    """What has been lowered, and so may no longer appear in the program."""

    NONE = 0
    CALLS = enum.auto()  # no functions or calls
    BLOCK_PARAMETERS = enum.auto()  # no parameters or edge arguments, function entries aside
    PARALLEL_COPIES = enum.auto()
    SYSTEM_VALUES = enum.auto()  # they are read from the payload
    RESOURCES = enum.auto()  # memory is reached through surfaces, and uniforms through the payload
    MESSAGES = enum.auto()  # `surface_message` is the only access to memory
    TYPES = enum.auto()  # they are the target's, so an instruction's operand types may mix
    REGIONS = enum.auto()  # no operand spans more than two registers; types may mix here too
    FLAGS = enum.auto()  # no virtual flags
    REGISTERS = enum.auto()  # no virtual registers


@attrs.frozen(kw_only=True, cache_hash=True, repr=False)
class Program:
    """A kernel. `blocks` are in layout order, and the first is the entry."""

    name: str
    device: DeviceInfo
    workgroup_size: tuple[int, int, int]
    width: int
    blocks: tuple[Block, ...] = attrs.field(converter=as_tuple)
    functions: tuple[Function, ...] = attrs.field(default=(), converter=as_tuple)
    registers: tuple[VirtualRegister, ...] = attrs.field(default=(), converter=as_tuple)
    flag_count: int = 0
    buffers: tuple[Buffer, ...] = attrs.field(default=(), converter=as_tuple)
    uniforms: tuple[Uniform, ...] = attrs.field(default=(), converter=as_tuple)
    images: tuple[Image, ...] = attrs.field(default=(), converter=as_tuple)
    samplers: tuple[Sampler, ...] = attrs.field(default=(), converter=as_tuple)
    shared_arrays: tuple[SharedArray, ...] = attrs.field(default=(), converter=as_tuple)
    private_arrays: tuple[PrivateArray, ...] = attrs.field(default=(), converter=as_tuple)
    payload: PayloadLayout = attrs.field(factory=PayloadLayout)
    properties: Property = Property.NONE
    float_mode: FloatMode = FloatMode.NONE
    # The names of the variables that a loop may declare, though no `forget` says so.
    unscoped_variables: tuple[str, ...] = attrs.field(default=(), converter=as_tuple, kw_only=True)
    location: Location | None = attrs.field(default=None, eq=False, repr=False, kw_only=True)

    @property
    def invocations(self) -> int:
        """How many invocations one workgroup has."""
        return math.prod(self.workgroup_size)

    @property
    def push_constant_bytes(self) -> int:
        """The size of the push constants: up to the end of the last uniform."""
        return max((uniform.offset + uniform.size for uniform in self.uniforms), default=0)

    def declarations(self) -> Iterator[Declaration]:
        """Everything that a `Symbol` can name."""
        for field in RESOURCE_FIELDS:
            yield from getattr(self, field)
        yield from self.functions

    def all_blocks(self) -> Iterator[Block]:
        """The kernel's blocks, then each function's."""
        yield from self.blocks
        for function in self.functions:
            yield from function.blocks

    def instructions(self) -> Iterator[Instruction]:
        """The instructions of every block, functions included.

        A terminator is not an instruction.
        """
        for block in self.all_blocks():
            yield from block.instructions

    def rewrite(
        self, function: Callable[..., Instruction | Iterable[Instruction] | None]
    ) -> Program:
        """The program with each instruction replaced by what `function` returns for it.

        That is None to keep it, an instruction, or a list of any number of them. If `function` has
        a second parameter, it gets `new`: `new(type)` is a fresh register, and `new(bool)` a flag.
        The result is the same object if nothing changed.
        """
        from ir.passes.editor import rewrite_instructions  # the editor imports this module

        return rewrite_instructions(self, function)

    def __str__(self) -> str:
        from ir.text.printer import print_program  # the printer imports this module

        return print_program(self)

    def __repr__(self) -> str:
        return f"<ir.Program {self.name!r}: SIMD{self.width}, {len(self.blocks)} blocks>"


def unused_binding(program: Program) -> int:
    """A binding that no buffer, image or sampler of a program has, in any set."""
    bound: tuple[Buffer | Image | Sampler, ...] = (
        *program.buffers,
        *program.images,
        *program.samplers,
    )
    return max((each.binding for each in bound), default=-1) + 1


def array_offsets(arrays: tuple[SharedArray, ...] | tuple[PrivateArray, ...]) -> list[int]:
    """Where each array starts, in order and aligned to its element; last, the total size."""
    offsets, end = [], 0
    for array in arrays:
        offsets.append(end + -end % array.type.size)
        end = offsets[-1] + array.size
    return [*offsets, end]
