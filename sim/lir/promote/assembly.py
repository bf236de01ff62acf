"""Gives values their variables, and makes a kernel of them."""

from __future__ import annotations

from collections.abc import Iterator

import attrs

from ir.types import u32
from sim.lir import opcodes as lir
from sim.lir.code import Block, Const, Exit, Kernel, Op, SpaceKind, Value, Var
from sim.lir.lower.pruning import pruned
from sim.lir.opcodes import LaneType
from sim.lir.promote.liveness import Needed
from sim.lir.promote.translation import Translated, Translation
from sim.lir.promote.values import is_constant_in_thread


def assembled(kernel: Kernel, translation: Translation, may_fuse: bool) -> Kernel:
    needed = Needed(translation)
    ops = [op for stretch in translation.values.stretches for op in stretch if op in needed]
    fuses = may_fuse and not translation.has_literal_access
    fuses = fuses and not any(_shows_width(op, kernel.width) for op in ops)
    assembly = _Assembly(translation, needed, fuses)
    blocks = [
        assembly.block(block, translation.blocks[position])
        if position in translation.blocks
        else Block((), 0, Exit.UNREACHABLE, block.origin)
        for position, block in enumerate(kernel.blocks)
    ]
    register_bytes = 0
    if any(op.space and op.space.kind is SpaceKind.REGISTERS for op in ops):
        blocks, register_bytes = pruned(blocks)
    return attrs.evolve(
        kernel,
        blocks=tuple(blocks),
        variables=tuple(assembly.variables),
        private_bytes=translation.scratch.private_bytes,
        private_channels=kernel.width,
        register_bytes=register_bytes,
        width_matters=not fuses or assembly.has_table,
    )


def _shows_width(op: Op, width: int) -> bool:
    if op.opcode.is_cross_lane or (op.opcode is lir.ENABLED and op.first_channel):
        return True
    if op.space and op.space.kind is SpaceKind.REGISTERS:
        return True
    return any(value and value.lanes != width for value in (*op.args, op.enable, op.result))


def _used(op: Op) -> Iterator[int]:
    return (value.number for value in (*op.args, op.enable) if isinstance(value, Var))


class _Assembly:
    def __init__(self, translation: Translation, needed: Needed, fuses: bool) -> None:
        self._v, self._needed, self._fuses = translation.values, needed, fuses
        self._width = width = self._v.width
        self.has_table = False  # a constant that differs by lane
        self.variables: list[Var] = []
        self._homes: dict[int, Var] = {}
        self._lasting: dict[int, Var] = {}  # for values that a later stretch uses
        self._stretches = [
            [op for op in ops if op in needed and not is_constant_in_thread(op)]
            for ops in self._v.stretches
        ]
        uses = [[n for op in ops for n in _used(op)] for ops in self._stretches]
        for block in translation.blocks.values():
            last = (block.condition, *self._leaving(block).values())
            uses[block.stretches[-1]] += (value.number for value in last if isinstance(value, Var))
        for stretch, numbers in enumerate(uses):
            for number in numbers:
                is_far = self._v.stretch_of[number] != stretch and number not in self._lasting
                if is_far and not is_constant_in_thread(self._v.makers[number]):
                    self._lasting[number] = self._new(self._v.variables[number].type, width)
        self._names: dict[int, Var] = {}  # in the current stretch
        self._masks: dict[Const, Var] = {}
        self._ops: list[Op] = []

    def block(self, old: Block, block: Translated) -> Block:
        self._ops, leaving = [], self._leaving(block)
        for stretch in block.stretches[:-1]:
            self._stretch(self._stretches[stretch], {}, None, old.origin)
        ops = self._stretches[block.stretches[-1]]
        condition = self._stretch(ops, leaving, block.condition, old.origin)
        return old._replace(ops=tuple(self._ops), condition=condition)

    def _leaving(self, block: Translated) -> dict[int, Value]:
        return {home: value for home, value in block.leaving.items() if home in self._needed.homes}

    def _new(self, type: LaneType, lanes: int) -> Var:
        self.variables.append(Var(len(self.variables), type, lanes))
        return self.variables[-1]

    def _home(self, home: int, type: LaneType) -> Var:
        if home not in self._homes:
            self._homes[home] = self._new(type, self._width)
        return self._homes[home]

    def _stretch(
        self, ops: list[Op], leaving: dict[int, Value], condition: Value | None, origin: int
    ) -> Value | None:
        """An op writes a lasting variable itself where it can, as it would before compiling."""
        self._names, self._masks = {}, {}
        at_end = {v.number for v in (condition, *leaving.values()) if isinstance(v, Var)}
        last_use = {number: n for n, op in enumerate(ops) for number in _used(op)}
        busy_until = {
            op.variable: max(n, last_use.get(op.result.number, 0))
            for n, op in enumerate(ops)
            if op.opcode is lir.ENTERING and op.result
        }
        bound_for = {v.number: home for home, v in leaving.items() if isinstance(v, Var)}
        # Another op may read the idle lanes, which a masked write leaves out.
        may_mask = not any(op.opcode.is_cross_lane or op.enable for op in ops)
        copies: list[tuple[Var, Value]] = []
        for n, op in enumerate(ops):
            if (result := op.result) is None or not self._has_result(op, result):
                self._emit(op, None)
                continue
            number, target = result.number, self._lasting.get(result.number)
            home = bound_for.get(number)
            if op.opcode is lir.ENTERING:
                name = self._names[number] = self._home(op.variable, result.type)
                if op.variable in leaving and (target or number in at_end):
                    name = self._new(result.type, result.lanes)
                    self._emit(op.as_move(result), name)
            elif may_mask and home is not None and busy_until.get(home, 0) <= n:
                self._emit(op, name := self._home(home, leaving[home].type), masked=True)
            elif may_mask and target:
                self._emit(op, name := target, masked=True)
            else:
                self._emit(op, name := self._new(result.type, result.lanes))
            self._names[number] = name
            if target:
                copies.append((target, result))
        copies += [(self._home(home, value.type), value) for home, value in leaving.items()]
        for target, value in copies:
            source = self._named(value)
            if not isinstance(source, Var) or source.number != target.number:
                self._ops.append(
                    Op(lir.MOV, target._replace(type=source.type), (source,), origin, True)
                )
        return condition and self._named(condition)

    def _has_result(self, op: Op, result: Var) -> bool:
        """An atomic whose result nobody reads has none, since then its order may not matter."""
        return result.number in self._needed.values or not op.opcode.writes_memory

    def _emit(self, op: Op, result: Var | None, masked: bool = False) -> None:
        if result and op.result:
            result = result._replace(type=op.result.type)
        args, enable = tuple(map(self._named, op.args)), op.enable and self._named(op.enable)
        self._ops.append(op._replace(result=result, args=args, enable=enable, masked=masked))

    def _named(self, value: Value) -> Value:
        if isinstance(value, Const):
            if isinstance(value.bits, tuple) and value.type is None and self._fuses:
                if value not in self._masks:
                    self._masks[value] = self._by_channel(value.bits)
                return self._masks[value]
            self.has_table |= isinstance(value.bits, tuple)
            return value
        variable = self._names.get(value.number) or self._lasting.get(value.number)
        if variable is None:  # it costs less to make again than to keep
            op = self._v.makers[value.number]
            assert op.result is not None
            variable = self._names[value.number] = self._new(op.result.type, op.result.lanes)
            self._emit(op, variable)
        return variable._replace(type=value.type)

    def _by_channel(self, truths: tuple[int, ...]) -> Var:
        """From the local index, which stays right when invocations are regrouped."""

        def emit(opcode: lir.Opcode, *args: Var | int, type: LaneType = u32) -> Var:
            values = (Const(a, u32, self._width) if isinstance(a, int) else a for a in args)
            result = self._new(type, self._width)
            self._ops.append(Op(opcode, result, tuple(values), 0))
            return result

        channel = emit(lir.AND, emit(lir.LOCAL_INDEX), self._width - 1)
        chosen = sum(truth << n for n, truth in enumerate(truths))
        return emit(lir.CMP_NE, emit(lir.AND, emit(lir.SHL, 1, channel), chosen), 0, type=None)
