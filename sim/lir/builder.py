"""The builder of lane code, which lowering, promotion, the passes and the checks all use."""

from __future__ import annotations

from collections.abc import Iterable

import attrs

from ir.types import Type, u32
from sim.lir import opcodes as lir
from sim.lir.code import Block, Const, Kernel, Op, Space, Value, Var, like
from sim.lir.opcodes import LaneType


class Builder:
    """Appends ops to `ops`, each stamped with `origin`, and numbers their new variables.

    A subclass may override `value`, to give an equal value in place of a new op.
    """

    def __init__(self, variables: Iterable[Var] = ()) -> None:
        self.variables = list(variables)
        self.ops: list[Op] = []
        self.origin = 0

    def variable(self, type: LaneType, lanes: int) -> Var:
        variable = Var(len(self.variables), type, lanes)
        self.variables.append(variable)
        return variable

    def variable_like(self, value: Value) -> Var:
        return self.variable(value.type, value.lanes)

    def take_ops(self) -> tuple[Op, ...]:
        """The ops so far. The next op starts a new list."""
        ops, self.ops = tuple(self.ops), []
        return ops

    def finish(self, kernel: Kernel, blocks: Iterable[Block]) -> Kernel:
        """The kernel with these blocks, and with all of this builder's variables."""
        return attrs.evolve(kernel, blocks=tuple(blocks), variables=tuple(self.variables))

    def make(
        self,
        opcode: lir.Opcode,
        type: LaneType,
        lanes: int,
        *args: Value,
        enable: Value | None = None,
        space: Space | None = None,
        **fields: int,
    ) -> Var:
        """Appends an op just as it is asked for, and gives its result, a new temporary."""
        result = self.variable(type, lanes)
        self.ops.append(
            Op(opcode, result, args, self.origin, False, enable, space, False, **fields)
        )
        return result

    def value(
        self,
        opcode: lir.Opcode,
        type: LaneType,
        lanes: int,
        *args: Value,
        enable: Value | None = None,
        space: Space | None = None,
        **fields: int,
    ) -> Value:
        """The value that an op gives."""
        return self.make(opcode, type, lanes, *args, enable=enable, space=space, **fields)

    def effect(
        self,
        opcode: lir.Opcode,
        *args: Value,
        enable: Value | None = None,
        space: Space | None = None,
        **fields: int,
    ) -> None:
        """Appends an op that has no result."""
        self.ops.append(Op(opcode, None, args, self.origin, False, enable, space, False, **fields))

    def write(self, target: Var, opcode: lir.Opcode, *args: Value, masked: bool = True) -> None:
        """Appends an op that writes a variable which exists already."""
        self.ops.append(Op(opcode, target, args, self.origin, masked))

    def alu(self, opcode: lir.Opcode, *args: Value) -> Value:
        """A lane-by-lane op whose result has the type of its last argument."""
        last = args[-1]
        return self.value(opcode, last.type, last.lanes, *args)

    def apply(self, opcode: lir.Opcode, value: Value, bits: int) -> Value:
        """A lane-by-lane op on a value and a constant."""
        return self.value(opcode, value.type, value.lanes, value, like(value, bits))

    def compare(self, opcode: lir.Opcode, a: Value, b: Value) -> Value:
        return self.value(opcode, None, a.lanes, a, b)

    def shuffle(self, values: Value, indices: Value) -> Value:
        return self.value(lir.SHUFFLE, values.type, indices.lanes, values, indices)

    def ballot(self, truths: Value, lanes: int) -> Value:
        return self.value(lir.BALLOT, u32, lanes, truths)

    def enabled(self, lanes: int, first_channel: int = 0) -> Value:
        return self.value(lir.ENABLED, None, lanes, first_channel=first_channel)

    def reinterpret(self, value: Value, type: Type) -> Value:
        """The same bits as another type of the same size."""
        assert value.type is not None
        if value.type is type:
            return value
        if isinstance(value, Const) or (value.type.is_integer and type.is_integer):
            return value.as_type(type)
        return self.value(lir.BITCAST, type, value.lanes, value)

    def unsigned(self, value: Value) -> Value:
        """The same bits as an unsigned integer. A truth value stays as it is."""
        return value if value.type is None else self.reinterpret(value, value.type.unsigned)

    def convert(self, value: Value, type: Type) -> Value:
        """The same number as another type. Integers wrap."""
        source = value.type
        assert source is not None
        if source is type:
            return value
        if source.is_integer and type.is_integer:
            if source.size == type.size:
                return value.as_type(type)
            if isinstance(value, Const) and isinstance(value.bits, int):
                return Const(type.to_bits(source.from_bits(value.bits)), type, value.lanes)
        return self.value(lir.CONVERT, type, value.lanes, value)
