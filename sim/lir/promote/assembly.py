"""Gives promoted values their variables, and makes a kernel of them."""

from __future__ import annotations

from itertools import chain

import attrs

from ir.types import u32
from sim.lir import opcodes as lir
from sim.lir.builder import Builder
from sim.lir.code import Block, Const, Exit, Kernel, Op, SpaceKind, Value, Var, like
from sim.lir.dead_code import Needed, has_effects, remove_dead_code
from sim.lir.lower.storage import pack_register_file
from sim.lir.opcodes import LaneType
from sim.lir.promote.translation import TranslatedBlock, Translation
from sim.lir.promote.values import is_constant_in_thread


def assemble_kernel(kernel: Kernel, translation: Translation, may_coarsen: bool) -> Kernel:
    needed = _find_needed(translation)
    ops = [op for region in translation.values.regions for op in region if op in needed]
    coarsens = may_coarsen and not translation.has_literal_access
    coarsens = coarsens and not any(_shows_width(op, kernel.width) for op in ops)
    assembly = _Assembly(translation, needed, coarsens)
    blocks = [
        assembly.block(block, translation.blocks[position])
        if position in translation.blocks
        else Block((), 0, Exit.UNREACHABLE, block.origin)
        for position, block in enumerate(kernel.blocks)
    ]
    register_bytes = 0
    if any(op.space and op.space.kind is SpaceKind.REGISTERS for op in ops):
        blocks, register_bytes = pack_register_file(remove_dead_code(blocks))
    return attrs.evolve(
        kernel,
        blocks=tuple(blocks),
        variables=tuple(assembly.variables),
        private_bytes=translation.scratch.private_bytes,
        private_channels=kernel.width,
        register_bytes=register_bytes,
        width_matters=not coarsens or assembly.has_table,
    )


def _shows_width(op: Op, width: int) -> bool:
    """Whether an op could show that threads had been coarsened."""
    if op.opcode.is_cross_lane or (op.opcode is lir.ENABLED and op.first_channel):
        return True
    if op.space and op.space.kind is SpaceKind.REGISTERS:
        return True
    return any(value and value.lanes != width for value in (*op.args, op.enable, op.result))


def _find_needed(translation: Translation) -> Needed:
    """The needed ops, where what a block leaves in a variable counts as a write to it."""
    blocks, values = translation.blocks.values(), translation.values
    leaving = [
        Op(lir.MOV, values.variables[carried], (value,), 0)
        for block in blocks
        for carried, value in block.leaving.items()
    ]
    return Needed(
        chain(*values.regions, leaving),
        (block.condition for block in blocks),
        lambda op: has_effects(op) and not is_constant_in_thread(op),
    )


class _Assembly(Builder):
    """Emits the needed ops again, with a variable for each value."""

    def __init__(self, translation: Translation, needed: Needed, coarsens: bool) -> None:
        super().__init__()
        self._v, self._needed, self._coarsens = translation.values, needed, coarsens
        self._width = width = self._v.width
        self.has_table = False  # a constant that differs by lane
        self._carriers: dict[int, Var] = {}
        self._lasting: dict[int, Var] = {}  # for values that a later region uses
        self._regions = [
            [op for op in ops if op in needed and not is_constant_in_thread(op)]
            for ops in self._v.regions
        ]
        uses = [[n for op in ops for n in op.reads()] for ops in self._regions]
        for block in translation.blocks.values():
            last = (block.condition, *self._leaving(block).values())
            uses[block.regions[-1]] += (value.number for value in last if isinstance(value, Var))
        for region, numbers in enumerate(uses):
            for number in numbers:
                is_far = self._v.region_of[number] != region and number not in self._lasting
                if is_far and not is_constant_in_thread(self._v.defs[number]):
                    self._lasting[number] = self.variable(self._v.variables[number].type, width)
        self._names: dict[int, Var] = {}  # in the current region
        self._masks: dict[Const, Value] = {}

    def block(self, old: Block, block: TranslatedBlock) -> Block:
        self.origin, leaving = old.origin, self._leaving(block)
        for region in block.regions[:-1]:
            self._region(self._regions[region], {}, None)
        ops = self._regions[block.regions[-1]]
        condition = self._region(ops, leaving, block.condition)
        return old._replace(ops=self.take_ops(), condition=condition)

    def _leaving(self, block: TranslatedBlock) -> dict[int, Value]:
        return {
            carried: value
            for carried, value in block.leaving.items()
            if carried in self._needed.variables
        }

    def _carrier(self, carried: int, type: LaneType) -> Var:
        """The new variable for one that is carried between blocks."""
        if carried not in self._carriers:
            self._carriers[carried] = self.variable(type, self._width)
        return self._carriers[carried]

    def _region(
        self, ops: list[Op], leaving: dict[int, Value], condition: Value | None
    ) -> Value | None:
        """Emits a region's ops and the copies at its end, and gives the branch's condition.

        An op writes a lasting variable itself where it can, as it would before compiling.
        """
        self._names, self._masks = {}, {}
        at_end = {v.number for v in (condition, *leaving.values()) if isinstance(v, Var)}
        last_use = {number: n for n, op in enumerate(ops) for number in op.reads()}
        busy_until = {
            op.variable: max(n, last_use.get(op.result.number, 0))
            for n, op in enumerate(ops)
            if op.opcode is lir.ENTERING and op.result
        }
        bound_for = {v.number: carried for carried, v in leaving.items() if isinstance(v, Var)}
        # Another op may read the idle lanes, which a masked write leaves out.
        may_mask = not any(op.opcode.is_cross_lane or op.enable for op in ops)
        copies: list[tuple[Var, Value]] = []
        for n, op in enumerate(ops):
            if (result := op.result) is None or not self._has_result(op, result):
                self._emit(op, None)
                continue
            number, target = result.number, self._lasting.get(result.number)
            carried = bound_for.get(number)
            if op.opcode is lir.ENTERING:
                name = self._names[number] = self._carrier(op.variable, result.type)
                if op.variable in leaving and (target or number in at_end):
                    name = self.variable(result.type, result.lanes)
                    self._emit(op.as_move(result), name)
            elif may_mask and carried is not None and busy_until.get(carried, 0) <= n:
                self._emit(op, name := self._carrier(carried, leaving[carried].type), masked=True)
            elif may_mask and target:
                self._emit(op, name := target, masked=True)
            else:
                self._emit(op, name := self.variable(result.type, result.lanes))
            self._names[number] = name
            if target:
                copies.append((target, result))
        copies += [
            (self._carrier(carried, value.type), value) for carried, value in leaving.items()
        ]
        for target, value in copies:
            source = self._named(value)
            if not isinstance(source, Var) or source.number != target.number:
                self.write(target.as_type(source.type), lir.MOV, source)
        return condition and self._named(condition)

    def _has_result(self, op: Op, result: Var) -> bool:
        """Whether an op keeps its result. An atomic's order may not matter if it has none."""
        return result.number in self._needed.variables or not op.opcode.writes_memory

    def _emit(self, op: Op, result: Var | None, masked: bool = False) -> None:
        if result and op.result:
            result = result.as_type(op.result.type)
        self.ops.append(op.map_reads(self._named).with_result(result, masked))

    def _named(self, value: Value) -> Value:
        """A value as it is known in the new kernel."""
        if isinstance(value, Const):
            if isinstance(value.bits, tuple) and value.type is None and self._coarsens:
                if value not in self._masks:
                    self._masks[value] = self._by_channel(value.bits)
                return self._masks[value]
            self.has_table |= isinstance(value.bits, tuple)
            return value
        variable = self._names.get(value.number) or self._lasting.get(value.number)
        if variable is None:  # it costs less to make again than to keep
            op = self._v.defs[value.number]
            assert op.result is not None
            variable = self._names[value.number] = self.variable(op.result.type, op.result.lanes)
            self._emit(op, variable)
        return variable.as_type(value.type)

    def _by_channel(self, truths: tuple[int, ...]) -> Value:
        """A table of truths, computed from the local index so that it survives coarsening."""
        index = self.value(lir.LOCAL_INDEX, u32, self._width)
        bit = self.alu(lir.SHL, like(index, 1), self.apply(lir.AND, index, self._width - 1))
        chosen = self.apply(lir.AND, bit, sum(truth << n for n, truth in enumerate(truths)))
        return self.compare(lir.CMP_NE, chosen, like(chosen, 0))
