"""Tells which values of a block are the same, since some idioms cancel an unset value out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from sim.lir import opcodes as lir
from sim.lir.code import Const, Op, Space, SpaceKind, Value
from sim.tools.checks.values.code import Shadow

_ROW_BYTES = 32


class Operand(NamedTuple):
    value: Value
    shadow: Shadow | None
    identity: Hashable  # equal for operands with equal bits


class Numbering:
    def __init__(self) -> None:
        self._identities: dict[int, Hashable] = {}
        self._definitions: dict[Hashable, tuple[lir.Opcode, list[Operand]]] = {}
        self._rows: dict[Space, dict[int, object]] = defaultdict(dict)  # each one's last store

    def identity(self, value: Value) -> Hashable:
        if isinstance(value, Const):
            return value.bits, value.lanes
        return self._identities.get(value.number, value.number)

    def note(self, op: Op, operands: list[Operand]) -> None:
        identity: Hashable = object()
        if op.space and op.space.kind is SpaceKind.REGISTERS and op.opcode in (lir.LOAD, lir.STORE):
            identity = self._access(op, op.space) or identity
        elif op.opcode in (lir.MOV, lir.BITCAST):
            identity = operands[0].identity
        elif op.opcode in (lir.AND, lir.XOR):
            self._definitions[identity] = op.opcode, operands
        if op.result is not None:
            self._identities[op.result.number] = identity

    def merge(self, a: Operand, b: Operand) -> tuple[Operand, Operand, Operand] | None:
        """The mask, field and base, if `a ^ b` is `base ^ ((base ^ field) & mask)`."""
        for base, change in ((a, b), (b, a)):
            for mask, difference in self._either_way(lir.AND, change):
                for field, same in self._either_way(lir.XOR, difference):
                    if same.identity == base.identity and self._still_holds(mask):
                        return mask, field, base
        return None

    def _still_holds(self, operand: Operand) -> bool:
        return self.identity(operand.value) == operand.identity

    def _either_way(self, opcode: lir.Opcode, operand: Operand) -> list[list[Operand]]:
        found, operands = self._definitions.get(operand.identity, (None, []))
        return [operands, operands[::-1]] if found is opcode else []

    def _access(self, op: Op, space: Space) -> Hashable:
        offsets, type, rows = op.args[0], (op.result or op.args[-1]).type, self._rows[space]
        assert type is not None
        if not isinstance(offsets, Const):
            if op.result is None:
                rows[-1] = object()
            return None
        each = offsets.each
        touched = range(min(each) // _ROW_BYTES, (max(each) + type.size - 1) // _ROW_BYTES + 1)
        if op.result is None:
            rows.update(dict.fromkeys(touched, object()))
        return space, offsets, type.size, *map(rows.get, (-1, *touched))
