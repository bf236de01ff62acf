"""Appends lane code, one block at a time."""

from __future__ import annotations

from typing import NamedTuple

from ir.analysis.bounds import Reach
from ir.blocks import Terminator
from ir.instruction import Instruction
from ir.types import Type, u32
from sim.lir import opcodes as lir
from sim.lir.code import Const, Op, Space, Value, Var
from sim.lir.lower.file_cache import FileCache
from sim.lir.opcodes import LaneType


class Offset(NamedTuple):
    """The result of an `index`: `wrapped` where `within` holds, or everywhere if that is None."""

    wrapped: Value
    within: Value | None
    reach: Reach


class Emitter:
    def __init__(self, width: int, stepwise: bool = False) -> None:
        self.width = width
        self.stepwise = stepwise
        self.variables: list[Var] = []
        self.origins: list[Instruction | Terminator] = []
        self.origin_blocks: list[str] = []
        self.block = ""
        self.ops: list[Op] = []
        self.width_matters = False
        self.file = FileCache()
        self.offsets: dict[int, Offset] = {}  # by virtual register
        self.by_index: dict[
            tuple[Value, lir.Opcode, int], Value
        ] = {}  # an op on an index and a constant
        self._mutable: set[int] = set()
        self._pinned: set[int] = set()
        self._enabled: dict[tuple[int, int], Var] = {}

    def begin(self, origin: Instruction | Terminator) -> None:
        """Later ops stand for this piece of the program."""
        if self.stepwise:
            self.settle()
        self.origins.append(origin)
        self.origin_blocks.append(self.block)
        if self.stepwise:
            self.effect(lir.BOUNDARY)

    @property
    def origin(self) -> int:
        return len(self.origins) - 1

    def take_ops(self) -> tuple[Op, ...]:
        self.settle()
        ops, self.ops = tuple(self.ops), []
        return ops

    def settle(self) -> None:
        """No temporary outlives a block, or a barrier."""
        self.file.settle(forget=True)
        self._enabled.clear()
        self.offsets.clear()
        self.by_index.clear()

    def register(self, type: LaneType) -> Var:
        """A variable that many ops may write."""
        self._mutable.add(len(self.variables))
        return self.variable(type, self.width)

    def pinned(self, value: Value) -> Value:
        """The value in a variable that will keep it until the block ends."""
        if isinstance(value, Var):
            value = self.alu(lir.MOV, value) if value.number in self._mutable else value
            self._pinned.add(value.number)
        return value

    def variable(self, type: LaneType, lanes: int) -> Var:
        self.variables.append(Var(len(self.variables), type, lanes))
        return self.variables[-1]

    def value(
        self,
        opcode: lir.Opcode,
        type: LaneType,
        lanes: int,
        *args: Value,
        enable: Value | None = None,
        space: Space | None = None,
        **fields: int,
    ) -> Var:
        """An op whose result is a new temporary."""
        result = self.variable(type, lanes)
        self.ops.append(
            Op(opcode, result, args, self.origin, False, enable, space, False, **fields)
        )
        return result

    def effect(
        self,
        opcode: lir.Opcode,
        *args: Value,
        enable: Value | None = None,
        space: Space | None = None,
        **fields: int,
    ) -> None:
        self.ops.append(Op(opcode, None, args, self.origin, False, enable, space, False, **fields))

    def alu(self, opcode: lir.Opcode, *args: Value) -> Var:
        """A lane-by-lane op whose result is typed as its last argument."""
        return self.value(opcode, args[-1].type, args[-1].lanes, *args)

    def compare(self, opcode: lir.Opcode, a: Value, b: Value) -> Var:
        return self.value(opcode, None, a.lanes, a, b)

    def shuffle(self, values: Value, indices: Value) -> Var:
        self.width_matters = True
        return self.value(lir.SHUFFLE, values.type, indices.lanes, values, indices)

    def ballot(self, truths: Value, lanes: int) -> Var:
        self.width_matters = True
        return self.value(lir.BALLOT, u32, lanes, truths)

    def enabled(self, lanes: int, first_channel: int = 0) -> Var:
        key = lanes, first_channel
        if key not in self._enabled:
            self._enabled[key] = self.value(lir.ENABLED, None, lanes, first_channel=first_channel)
        return self._enabled[key]

    def reinterpret(self, value: Value, type: Type) -> Value:
        """The same bits as another type of the same size."""
        assert value.type is not None
        if value.type is type:
            return value
        if isinstance(value, Const) or (value.type.is_integer and type.is_integer):
            return value._replace(type=type)
        return self.value(lir.BITCAST, type, value.lanes, value)

    def convert(self, value: Value, type: Type) -> Value:
        """The same number as another type. Integers wrap."""
        source = value.type
        assert source is not None
        if source is type:
            return value
        if source.is_integer and type.is_integer:
            if source.size == type.size:
                return self.reinterpret(value, type)
            if isinstance(value, Const) and isinstance(value.bits, int):
                return Const(type.to_bits(source.from_bits(value.bits)), type, value.lanes)
        return self.value(lir.CONVERT, type, value.lanes, value)

    def assign(self, target: Var, value: Value, *, last_use: bool) -> None:
        """Writes the channels that run the block."""
        last = self.ops[-1] if self.ops else None
        if (
            last_use
            and last is not None
            and not last.masked
            and isinstance(value, Var)
            and last.result is not None
            and last.result.number == value.number
            and value.number not in self._pinned
        ):
            # The op that made this temporary can write the target itself.
            self.ops[-1] = last._replace(result=target._replace(type=last.result.type), masked=True)
        else:
            self.ops.append(
                Op(lir.MOV, target._replace(type=value.type), (value,), self.origin, True)
            )
