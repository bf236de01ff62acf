"""The block-level builder. It does not validate, so that tests can build broken programs."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import attrs

from ir.blocks import Block, Function, LoopMerge, SelectionMerge, Terminator
from ir.declarations import (
    Buffer,
    Image,
    Member,
    PayloadLayout,
    PrivateArray,
    RegisterClass,
    Sampler,
    SharedArray,
    Uniform,
    VirtualRegister,
)
from ir.device import DEFAULT_DEVICE, DeviceInfo
from ir.errors import BuildError
from ir.float_mode import FloatMode
from ir.image_formats import format_named
from ir.images import Dim
from ir.instruction import ConditionalModifier, Instruction, Predicate, as_predicate
from ir.location import Location, caller_location
from ir.opcodes import OPCODES, Opcode
from ir.operands import Flag, Operand, Symbol, VFlag, VReg
from ir.ordering import Ordering
from ir.phrases import member_named
from ir.program import Program, Property
from ir.types import Type, f32


def three_dimensions(size: Any, what: str) -> tuple[int, int, int]:
    """A size in three dimensions, from an int or up to three, padded with ones."""
    try:
        sizes = [operator.index(n) for n in (size if isinstance(size, Iterable) else (size,))]
    except TypeError:
        sizes = []
    if not 1 <= len(sizes) <= 3:
        raise BuildError(f"{what} is {size!r}; give an int, or up to three of them")
    x, y, z, *_ = *sizes, 1, 1
    return x, y, z


@attrs.define
class _OpenBlock:
    function: str | None
    parameters: tuple[Operand, ...]
    location: Location | None
    instructions: list[Instruction] = attrs.Factory(list)
    terminator: Terminator | None = None
    merge: SelectionMerge | LoopMerge | None = None


class Builder:
    """Builds a program from blocks and instructions, stamping each with the caller's line."""

    def __init__(
        self,
        name: str = "kernel",
        *,
        workgroup_size: int | Sequence[int] = 1,
        device: DeviceInfo | None = None,
        width: int | None = None,
        float_mode: FloatMode = FloatMode.NONE,
    ) -> None:
        if not isinstance(float_mode, FloatMode):
            raise BuildError(f"float_mode is {float_mode!r}; give an ir.FloatMode")
        if not isinstance(device, DeviceInfo | None):
            raise BuildError(f"device is {device!r}; write device=gen9.device({device!r})")
        if not isinstance(name, str):
            raise BuildError(f"the kernel's name is {name!r}; give a string")
        self.name = name
        self.device = device or DEFAULT_DEVICE
        self.workgroup_size = x, y, z = three_dimensions(workgroup_size, "workgroup_size")
        try:
            self.width = (
                self.device.default_width(x * y * z) if width is None else operator.index(width)
            )
        except TypeError:
            raise BuildError(f"width is {width!r}; give 8, 16 or 32") from None
        self.payload = PayloadLayout()
        self.properties = Property.NONE
        self.float_mode = float_mode
        self._location = self._here()
        self._blocks: dict[str, _OpenBlock] = {}
        self._name_uses: dict[str, int] = {}
        self._functions: list[Function] = []
        self._registers: list[VirtualRegister] = []
        self._flag_count = 0
        self._buffers: list[Buffer] = []
        self._uniforms: list[Uniform] = []
        self._images: list[Image] = []
        self._samplers: list[Sampler] = []
        self._next_binding: dict[int, int] = {}
        self._uniforms_end = 0
        self._function_symbols: set[Symbol] = set()
        self._shared: list[SharedArray] = []
        self._private: list[PrivateArray] = []

    def _here(self) -> Location | None:
        """The location to stamp on what is built next."""
        return caller_location()

    def add_register(
        self,
        type: Type,
        name: str = "",
        *,
        lanes: int | None = None,
        size: int | None = None,
        alignment: int | None = None,
        kind: RegisterClass | str = RegisterClass.general,
    ) -> VReg:
        """Declares a virtual register; by default, with one packed element for each channel."""
        _require_type(type)
        lanes = self.width if lanes is None else lanes
        size = lanes * type.size if size is None else size
        alignment = type.size if alignment is None else alignment
        self._registers.append(
            VirtualRegister(type, lanes, size, alignment, kind, name, location=self._here())
        )
        return VReg(len(self._registers) - 1, type)

    def add_flag(self) -> VFlag:
        """Declares a virtual flag."""
        self._flag_count += 1
        return VFlag(self._flag_count - 1)

    def add_buffer(
        self,
        name: str,
        type: Type | None = None,
        *,
        binding: int | None = None,
        set: int = 0,
        shape: Sequence[int] = (),
        layout: Sequence[Member] = (),
    ) -> Symbol:
        """Declares a buffer; by default, at the set's next binding.

        Its position is its surface index.
        """
        binding = self._take_binding(binding, set)
        self._buffers.append(
            Buffer(name, type, binding, set, layout=layout, shape=shape, location=self._here())
        )
        return Symbol(name)

    def add_image(
        self,
        name: str,
        type: Type | None = f32,
        *,
        dim: Dim | str | None = "2d",
        format: str | None = None,
        storage: bool = False,
        count: int | None = None,
        binding: int | None = None,
        set: int = 0,
    ) -> Symbol:
        """Declares an image, or an array of `count`; by default, at the set's next binding."""
        dim = None if dim is None else member_named(Dim, dim, "dim", BuildError)
        format = format_named(format).name if isinstance(format, str) else format
        binding = self._take_binding(binding, set)
        self._images.append(
            Image(name, type, binding, set, dim, format, storage, count, location=self._here())
        )
        return Symbol(name)

    def add_sampler(
        self, name: str, *, count: int | None = None, binding: int | None = None, set: int = 0
    ) -> Symbol:
        """Declares a sampler, or an array of `count`; by default, at the set's next binding.

        At the binding of an image that is declared already, the two are a combined image sampler.
        """
        binding = self._take_binding(binding, set)
        image = next((i.name for i in self._images if (i.set, i.binding) == (set, binding)), None)
        self._samplers.append(Sampler(name, binding, set, count, image, location=self._here()))
        return Symbol(name)

    def _take_binding(self, binding: int | None, set: int) -> int:
        if binding is None:
            binding = self._next_binding.get(set, 0)
        if isinstance(binding, int):  # anything else is for the validator to report
            self._next_binding[set] = max(binding + 1, self._next_binding.get(set, 0))
        return binding

    def add_uniform(
        self,
        name: str,
        type: Type,
        *,
        length: int = 1,
        offset: int | None = None,
        padding: Sequence[int] = (),
        layout: Sequence[Member] = (),
    ) -> Symbol:
        """Declares a uniform; by default, at the next aligned byte of the push constants."""
        _require_type(type)
        if offset is None:
            offset = self._uniforms_end + -self._uniforms_end % type.size
        self._uniforms_end = max(offset + length * type.size, self._uniforms_end)
        self._uniforms.append(
            Uniform(name, type, offset, length, (), padding, layout=layout, location=self._here())
        )
        return Symbol(name)

    def add_shared_array(
        self,
        name: str,
        type: Type,
        length: int,
        *,
        shape: Sequence[int] = (),
        layout: Sequence[Member] = (),
    ) -> Symbol:
        """Declares an array in shared local memory."""
        self._shared.append(
            SharedArray(name, type, length, shape=shape, layout=layout, location=self._here())
        )
        return Symbol(name)

    def add_private_array(
        self,
        name: str,
        type: Type,
        length: int,
        *,
        shape: Sequence[int] = (),
        layout: Sequence[Member] = (),
    ) -> Symbol:
        """Declares an array with one copy for each invocation."""
        self._private.append(
            PrivateArray(name, type, length, shape=shape, layout=layout, location=self._here())
        )
        return Symbol(name)

    def add_function(self, name: str, result_types: Sequence[Type | None] = ()) -> Symbol:
        """Declares a function. Give it blocks with `add_block(..., function=)`."""
        self._functions.append(Function(name, (), result_types, location=self._here()))
        self._function_symbols.add(Symbol(name))
        return Symbol(name)

    def add_block(
        self,
        name: str = "block",
        parameters: Sequence[Operand] = (),
        *,
        function: Symbol | None = None,
    ) -> str:
        """Appends a block to the layout. Returns its name, with a suffix if `name` is taken."""
        if function is not None and function not in self._function_symbols:
            raise BuildError(f"{function!r} is not a function; make one with add_function")
        unique = name
        while unique in self._blocks:
            self._name_uses[name] = self._name_uses.get(name, 0) + 1
            unique = f"{name}.{self._name_uses[name]}"
        owner = function.name if function else None
        self._blocks[unique] = _OpenBlock(owner, tuple(parameters), self._here())
        return unique

    def move_to_end(self, block: str) -> None:
        """Makes a block the last in the layout, as a merge block must be once its body is built."""
        self._open(block)
        self._blocks[block] = self._blocks.pop(block)

    def emit(
        self,
        block: str,
        opcode: str | Opcode,
        results: Operand | Sequence[Operand] = (),
        *sources: Operand,
        exec_size: int | None = None,
        channel_offset: int = 0,
        no_mask: bool = False,
        predicate: Predicate | Flag | None = None,
        modifier: ConditionalModifier | None = None,
        saturate: bool = False,
        contract: bool = False,
        volatile: bool = False,
        ordering: Ordering | None = None,
    ) -> None:
        """Appends an instruction. `results` is one operand, or a sequence that may be empty."""
        instruction = Instruction(
            OPCODES.get(opcode, opcode) if type(opcode) is str else opcode,
            (results,) if type(results) is VReg or not isinstance(results, Sequence) else results,
            sources,
            self.width if exec_size is None else exec_size,
            channel_offset=channel_offset,
            no_mask=no_mask,
            predicate=None if predicate is None else as_predicate(predicate),
            modifier=modifier,
            saturate=saturate,
            contract=contract,
            volatile=volatile,
            ordering=ordering,
            location=self._here(),
        )
        self._append(block, instruction)

    def _append(self, block: str, instruction: Instruction) -> None:
        _require_operands((*instruction.reads(), *instruction.writes()))
        self._open(block).instructions.append(instruction)

    def set_terminator(self, block: str, terminator: Terminator) -> None:
        """Sets, or replaces, how a block ends."""
        if not isinstance(terminator, Terminator):
            raise BuildError(f"{terminator!r} is not a terminator; write ir.EndThread(), say")
        _require_operands(terminator.reads())
        if terminator.location is None:
            terminator = attrs.evolve(terminator, location=self._here())
        self._open(block).terminator = terminator

    def set_merge(self, block: str, merge: SelectionMerge | LoopMerge) -> None:
        """Marks a block as the head of a selection or a loop."""
        self._open(block).merge = merge

    def finish(self) -> Program:
        """The program so far. The builder stays usable."""
        bodies: dict[str | None, list[Block]] = {}
        for name, b in self._blocks.items():
            bodies.setdefault(b.function, []).append(
                Block(
                    name, b.parameters, b.instructions, b.terminator, b.merge, location=b.location
                )
            )
        return Program(
            name=self.name,
            device=self.device,
            workgroup_size=self.workgroup_size,
            width=self.width,
            blocks=bodies.get(None, ()),
            functions=[attrs.evolve(f, blocks=bodies.get(f.name, ())) for f in self._functions],
            registers=self._registers,
            flag_count=self._flag_count,
            buffers=self._buffers,
            uniforms=self._uniforms,
            images=self._images,
            samplers=self._samplers,
            shared_arrays=self._shared,
            private_arrays=self._private,
            payload=self.payload,
            properties=self.properties,
            float_mode=self.float_mode,
            location=self._location,
        )

    def _open(self, block: str) -> _OpenBlock:
        if block not in self._blocks:
            raise BuildError(f"there is no block {block!r}; use the name that add_block returned")
        return self._blocks[block]


class PlacedBuilder(Builder):
    """A builder for readers of other languages, which stamps what it builds with `place`."""

    place: Location | None = None
    append = Builder._append  # takes an instruction that an emitter has made

    def _here(self) -> Location | None:
        return self.place

    def latest(self, block: str, count: int) -> list[Instruction]:
        """The last instructions of a block, in order."""
        return self._open(block).instructions[-count:]

    def stamp_block(self, block: str) -> None:
        """Gives the present place to a block that was added before its own was known."""
        self._open(block).location = self.place


def _require_type(type: object) -> None:
    if not isinstance(type, Type):
        shown = "a number" if isinstance(type, int) else repr(type)  # a vast one has no repr
        raise BuildError(f"{shown} is not an element type; write ir.f32 or ir.u32, say")


def _require_operands(operands: Iterable[object]) -> None:
    for operand in operands:
        if not isinstance(operand, Operand):
            raise BuildError(
                f"{operand!r} is not an operand; write a number as ir.Imm.of(value, type)"
            )
