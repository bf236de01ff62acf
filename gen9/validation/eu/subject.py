"""An instruction as the rules see it, with what several of them ask worked out once."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import ir
from gen9.machine.align1 import as_align1
from gen9.machine.instruction import GRF_BYTES, ArfKind, Instruction, Register, Source, VectorImm

_VECTOR_TYPES = {"v": ir.i16, "uv": ir.u16, "vf": ir.f32}


class Operand(NamedTuple):
    """A register operand other than null, and how many lanes use it."""

    name: str
    register: Register
    lanes: int
    is_destination: bool = False

    @property
    def is_direct_grf(self) -> bool:
        return self.register.arf is None and self.register.address is None

    @property
    def start(self) -> int:
        """The operand's first byte in its first register. An indirect one gets the best case."""
        return 0 if self.register.address is not None else self.register.offset % GRF_BYTES

    @property
    def extent(self) -> int:
        """The bytes from the operand's first to its last; of one row, if each has an address."""
        register, region = self.register, self.register.region
        last = (min(region.width, self.lanes) - 1) * region.hstride
        if not register.per_row:
            last += (self.lanes - 1) // region.width * region.vstride
        return (last + 1) * register.type.size

    @property
    def registers(self) -> int:
        return -(-(self.start + self.extent) // GRF_BYTES)

    @property
    def stride(self) -> int | None:
        """The elements from each lane to the next, if that is one number."""
        region = self.register.region
        if region.width == 1:
            return region.vstride
        even = region.width >= self.lanes or region.vstride == region.width * region.hstride
        return region.hstride if even else None

    @property
    def is_scalar(self) -> bool:
        return self.lanes == 1 or (self.stride == 0 and not self.register.per_row)


def type_of(source: Source) -> ir.Type:
    return _VECTOR_TYPES[source.kind] if isinstance(source, VectorImm) else source.type


class Subject:
    """The instruction that the rules judge, with its operands and their types.

    `destination`, `sources` and `operands` leave out null and immediates. `instruction` is in
    Align1 terms if it can be, and `given` is as it came.
    """

    def __init__(self, instruction: Instruction) -> None:
        self.given = instruction
        if instruction.align16:
            instruction = as_align1(instruction) or instruction
        self.instruction = instruction
        self.opcode = instruction.opcode
        self.name = ".".join(filter(None, (instruction.opcode, instruction.function)))
        self.lanes = lanes = instruction.exec_size
        written, values = instruction.destination, instruction.sources
        written_lanes = lanes
        if instruction.opcode == "smov" and written and written.address is not None:
            # It scatters, with an address for each lane, and its second source is a lane mask.
            written_lanes, values = 1, values[:1]
        self.destination = None
        if written and not written.is_null:
            self.destination = Operand("the destination", written, written_lanes, True)
        self.sources = [
            Operand(f"src{position}", source, lanes)
            for position, source in enumerate(instruction.sources)
            if isinstance(source, Register) and not source.is_null
        ]
        self.operands = [self.destination, *self.sources] if self.destination else self.sources
        self.source_types = [type_of(source) for source in values]
        self.types = self.source_types
        if self.destination:
            self.types = [self.destination.register.type, *self.source_types]
        self.is_mixed_float = ir.f16 in self.types and ir.f32 in self.types

    @property
    def execution_bytes(self) -> int:
        """The size that the operation works in: its widest source's, and at least a word."""
        return max([2, *(type.size for type in self.source_types)])

    @property
    def reads_accumulator(self) -> bool:
        return self.opcode == "mac" or any(o.register.arf is ArfKind.acc for o in self.sources)


Rule: TypeAlias = Callable[[Subject], Iterator[str]]
OperandRule: TypeAlias = Callable[[Operand], Iterator[str]]
