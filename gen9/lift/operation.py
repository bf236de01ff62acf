"""An ALU instruction being lifted: its sources, and the way that its result is delivered."""

from __future__ import annotations

from functools import cached_property

import ir
from gen9.lift.emitter import LiftEmitter, NotModelledError, Number
from gen9.lift.float_modes import FloatModes, KnownBits
from gen9.lift.operands import OperandLifter
from gen9.machine.instruction import GRF_BYTES, Instruction
from ir.opcodes import OPCODES, Trait
from ir.operands import Operand

_ROUNDED = ("add", "mul", "fma", "convert")
_CONDITIONS = ("eq", "ne", "gt", "ge", "lt", "le", "un")


class Operation:
    """An ALU instruction being lifted."""

    def __init__(
        self, e: LiftEmitter, operands: OperandLifter, instruction: Instruction, cr0: KnownBits
    ) -> None:
        if instruction.destination is None:
            raise NotModelledError(f"{instruction.opcode} with no destination")
        self.e, self.operands, self.instruction = e, operands, instruction
        self.modes = FloatModes(e, operands, cr0)
        self.destination = instruction.destination
        self.type = instruction.destination.type
        self.target = operands.destination(instruction.destination)
        self.predicate = e.predicate
        self.condition = instruction.condition
        self.writes_accumulator = instruction.writes_accumulator

    def raw_sources(self, count: int) -> list[Number]:
        sources = self.instruction.sources[:count]
        if len(sources) < count:
            raise NotModelledError(f"{self.instruction.opcode} with too few sources")
        return [self.operands.source(source, self.destination) for source in sources]

    def sources(self, count: int) -> list[Number]:
        """The sources as arithmetic sees them, with denormals flushed if cr0 says so."""
        return [self.modes.flushed(source) for source in self.raw_sources(count)]

    def integer_sources(self, count: int) -> list[Number]:
        sources = self.raw_sources(count)
        if any(source.type.is_float for source in sources):
            raise NotModelledError(f"{self.instruction.opcode} on floats")
        return sources

    def take_condition(self) -> str:
        """Takes the condition away, for an opcode that gives it a meaning of its own."""
        condition, self.condition = self.condition, None
        if condition not in _CONDITIONS:
            raise NotModelledError(f"the condition {condition} on {self.instruction.opcode}")
        return condition

    @cached_property
    def modifier(self) -> ir.ConditionalModifier | None:
        if self.condition is None:
            return None
        return ir.ConditionalModifier(self.take_condition(), self.instruction.flag)

    def finish(self, opcode: str, *sources: Number, choose: Operand | None = None) -> None:
        """Emits the operation: as one IR instruction where that can do it all, else as a few."""
        e, modes, row = self.e, self.modes, OPCODES[opcode]
        operands = (*([choose] if choose else []), *sources)
        working = self._working_type(opcode, sources)
        rounds = opcode in _ROUNDED and working.is_float and modes.is_directed
        flushes = opcode not in ("mov", "select") and modes.flushes(working)
        saturates = self.instruction.saturate
        is_direct = (
            not (rounds or flushes or self.writes_accumulator)
            and working.is_float == self.type.is_float
            and (working is self.target.type or not (working.is_float and modes.is_directed))
            and (not self.modifier or row.has(Trait.SETS_FLAG))
            and (not saturates or (row.has(Trait.SATURATES) and working is self.type))
        )
        if is_direct and self.target.type in row.types:
            self._write(opcode, *operands)
            return
        result = e.value(opcode, working, *operands)
        if rounds:
            result = modes.rounded(opcode, sources, result)
        self.deliver(modes.flushed(result) if flushes else result)

    def deliver(self, value: Number) -> None:
        """Converts an exact result to the destination's type, and writes it."""
        e, type = self.e, self.type
        if type.is_float and value.type is not type:
            nearest = e.value("convert", type, value)
            if self.modes.is_directed:
                nearest = self.modes.rounded("convert", [value], nearest)
            value = self.modes.flushed(nearest)
        if self.writes_accumulator:
            kept = self.operands.accumulator(type)
            e.emit("convert", kept, value, predicate=self.predicate)
        if self.target.type is not type and (self.instruction.saturate or value.type.is_float):
            narrowed = e.register(type)  # the wide accumulator would not clamp it
            e.emit("convert", narrowed, value, saturate=self.instruction.saturate)
            value = narrowed
        self._write("convert", value)

    def next_registers(self) -> Operand:
        """The registers just past a packed destination, where `math.idiv` leaves the remainder."""
        if not isinstance(self.target, ir.Grf):
            raise NotModelledError("a second result beside this destination")
        count = -(-self.e.exec_size * self.type.size // GRF_BYTES)
        return self.target.view(offset=self.target.offset + count * GRF_BYTES)

    def _write(self, opcode: str, *operands: Operand) -> None:
        if self.modifier or not isinstance(self.target, ir.Null):
            self.e.emit(
                opcode,
                self.target,
                *operands,
                predicate=self.predicate,
                modifier=self.modifier,
                saturate=self.instruction.saturate,
            )

    def _working_type(self, opcode: str, sources: tuple[Number, ...]) -> ir.Type:
        """A type that holds the result before it is converted for the destination."""
        types = [source.type for source in sources]
        if opcode == "convert":
            return self.type
        if any(type.is_float != types[0].is_float for type in types):
            raise NotModelledError("an operation on both integers and floats")
        if types[0].is_float:
            widest = max((*types, *[self.type] * self.type.is_float), key=lambda type: type.size)
            if widest not in OPCODES[opcode].types:
                raise NotModelledError(f"{opcode} on {widest}")
            return widest
        if not OPCODES[opcode].types[0].is_integer:
            raise NotModelledError(f"{self.instruction.opcode} on integers")
        is_exact = opcode in ("add", "mov", "min", "max", "select") or not self.instruction.saturate
        if is_exact and self.type.is_integer and not self.writes_accumulator:
            return self.type if self._fits_directly(opcode) else _widest(types)
        return _widest(types)

    def _fits_directly(self, opcode: str) -> bool:
        """Whether the operation can work in the destination's type.

        A saturating one cannot wait in a temporary of that type.
        """
        sets_flag = not self.modifier or OPCODES[opcode].has(Trait.SETS_FLAG)
        return not self.instruction.saturate or (sets_flag and self.target.type is self.type)


def _widest(types: list[ir.Type]) -> ir.Type:
    return ir.u64 if ir.u64 in types else ir.i64
