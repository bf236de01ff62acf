"""Finds the ops and homes that a kernel's effects depend on."""

from __future__ import annotations

from collections import defaultdict

from ir.bit_sets import members
from sim.lir import opcodes as lir
from sim.lir.code import Const, Op, Space, SpaceKind, Value, Var
from sim.lir.lower.file_cache import touched_bytes
from sim.lir.promote.translation import Translation
from sim.lir.promote.values import is_constant_in_thread


def _file_bytes(op: Op) -> int | None:
    """What it touches, if it is an access of the register file at fixed offsets."""
    if op.space is None or op.space.kind is not SpaceKind.REGISTERS:
        return None
    offsets, type = op.args[0], (op.result or op.args[-1]).type
    return touched_bytes(offsets, type.size) if isinstance(offsets, Const) and type else None


class Needed:
    def __init__(self, translation: Translation) -> None:
        self.values: set[int] = set()
        self.homes: set[int] = set()
        self._ops: set[int] = set()  # by identity
        self._makers = translation.values.makers
        self._pending: list[Value | None] = []
        self._left: dict[int, list[Value]] = defaultdict(list)
        self._unread: dict[Space, dict[int, list[Op]]] = defaultdict(lambda: defaultdict(list))
        for block in translation.blocks.values():
            self._pending.append(block.condition)
            for home, value in block.leaving.items():
                self._left[home].append(value)
        roots = []
        for stretch in translation.values.stretches:
            for op in stretch:
                if (touched := _file_bytes(op)) is None:
                    # Any other access may be out of bounds, which must be reported.
                    if op.result is None or (op.space and not is_constant_in_thread(op)):
                        roots.append(op)
                elif op.space and op.result is None:
                    for byte in members(touched):
                        self._unread[op.space][byte].append(op)
        for op in roots:
            self._need(op)
        while self._pending:
            source = self._pending.pop()
            if isinstance(source, Var) and source.number not in self.values:
                self.values.add(source.number)
                self._need(self._makers[source.number])

    def __contains__(self, op: Op) -> bool:
        return id(op) in self._ops

    def _need(self, op: Op) -> None:
        if op in self:
            return
        self._ops.add(id(op))
        self._pending += (*op.args, op.enable)
        if op.opcode is lir.ENTERING and op.variable not in self.homes:
            self.homes.add(op.variable)
            self._pending += self._left[op.variable]
        elif op.opcode is lir.LOAD and op.space in self._unread:
            unread, touched = self._unread[op.space], _file_bytes(op)
            for byte in list(unread) if touched is None else members(touched):
                for store in unread.pop(byte, ()):
                    self._need(store)
