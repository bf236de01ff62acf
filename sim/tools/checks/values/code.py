"""Writes the lane code that the check adds, and drops what no hook turns out to need."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from ir.types import Type, u32
from sim.lir import opcodes as lir
from sim.lir.code import Const, Kernel, Op, Space, Value, Var
from sim.lir.opcodes import LaneType


class Shadow(NamedTuple):
    """A value's unset bits, and in each lane that has any, their origin. None stands for none."""

    bits: Value
    origin: Value


def bits_type(type: LaneType) -> LaneType:
    return type and type.unsigned


def like(value: Value, bits: int) -> Const:
    return Const(bits & (value.type.all_ones if value.type else 1), value.type, value.lanes)


def all_unset(value: Value, origin: int) -> Shadow:
    bits = like(value._replace(type=bits_type(value.type)), -1)
    return Shadow(bits, Const(origin, u32, value.lanes))


def reads(op: Op) -> Iterable[int]:
    return (value.number for value in (*op.args, op.enable) if isinstance(value, Var))


class Code:
    def __init__(self, kernel: Kernel) -> None:
        self.width = kernel.width
        self.variables = list(kernel.variables)
        self.ops: list[Op] = []
        self.origin = 0
        self._writers: dict[Hashable, list[tuple[Op, Hashable]]] = defaultdict(list)
        self._added: set[int] = set()

    def variable(self, type: LaneType, lanes: int) -> Var:
        self.variables.append(Var(len(self.variables), type, lanes))
        return self.variables[-1]

    def add(self, op: Op, *, reads_from: Hashable = None, writes_to: Hashable = None) -> None:
        """It stays only if something reads its result, or the memory that `writes_to` names."""
        self.ops.append(op)
        self._added.add(id(op))
        for key in (op.result and op.result.number, writes_to):
            if key is not None:
                self._writers[key].append((op, reads_from))

    def value(self, opcode: lir.Opcode, type: LaneType, lanes: int, *args: Value) -> Var:
        result = self.variable(type, lanes)
        self.add(Op(opcode, result, args, self.origin))
        return result

    def alu(self, opcode: lir.Opcode, *args: Value) -> Var:
        """Typed as its last argument."""
        return self.value(opcode, args[-1].type, args[-1].lanes, *args)

    def compare(self, opcode: lir.Opcode, a: Value, b: Value) -> Var:
        return self.value(opcode, None, a.lanes, a, b)

    def access(
        self, model: Op, opcode: lir.Opcode, space: Space, type: Type | None, *args: Value
    ) -> Value:
        """In the lanes of `model`. It has a result if it has a `type`."""
        result = type and self.variable(type, args[0].lanes)
        op = Op(opcode, result, args, self.origin, False, model.enable, space)
        op = op._replace(first_channel=model.first_channel)
        memory = space.kind.name, space.name
        self.add(
            op,
            reads_from=memory if result else None,
            writes_to=memory if opcode.writes_memory else None,
        )
        return result or args[0]

    def bits(self, value: Value) -> Value:
        """As an unsigned integer, or a truth value."""
        if value.type and value.type.is_float and isinstance(value, Var):
            return self.value(lir.BITCAST, value.type.unsigned, value.lanes, value)
        return value._replace(type=bits_type(value.type))

    def any(self, bits: Value) -> Value:
        return bits if bits.type is None else self.compare(lir.CMP_NE, bits, like(bits, 0))

    def spread(self, truths: Value, type: LaneType) -> Value:
        """All ones where they hold."""
        zero = Const(0, bits_type(type), truths.lanes)
        return truths if type is None else self.alu(lir.SELECT, truths, like(zero, -1), zero)

    def among(self, truths: Value, enable: Value | None) -> Value:
        """Where they hold in an op's lanes."""
        return self.alu(lir.AND, truths, enable or self.value(lir.ENABLED, None, truths.lanes))

    def first_origin(self, *shadows: Shadow | None) -> Value:
        """In each lane, that of the first with an unset bit."""
        *others, origin = (shadow for shadow in shadows if shadow)
        chosen = origin.origin
        for shadow in reversed(others):
            if shadow.origin != chosen:
                chosen = self.alu(lir.SELECT, self.any(shadow.bits), shadow.origin, chosen)
        return chosen

    def needed(self, blocks: list[list[Op]]) -> list[tuple[Op, ...]]:
        kept = {id(op) for ops in blocks for op in ops} - self._added
        wanted: list[Hashable] = [
            n for ops in blocks for op in ops if id(op) in kept for n in reads(op)
        ]
        while wanted:
            for op, memory in self._writers.pop(wanted.pop(), ()):
                kept.add(id(op))
                wanted += (*reads(op), memory)
        return [tuple(op for op in ops if id(op) in kept) for ops in blocks]
