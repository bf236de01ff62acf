"""Lowers each instruction again, for the whole thread and with its operands in values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import ir
from ir.instruction import Predicate
from ir.opcodes import LOCAL_ID, Trait
from ir.operands import Flag, FlagImm, Imm, Null, Operand, Register
from ir.types import Type, u32
from sim.lir import opcodes as lir
from sim.lir.code import WIDEST_THREAD, Block, Const, Exit, Kernel, Space, SpaceKind, Value, table
from sim.lir.lower.instructions import lower_in_lanes
from sim.lir.lower.lanes import InstructionLanes
from sim.lir.lower.storage import Storage
from sim.lir.promote.accesses import Accesses, Acting, Scratch, acting_lanes
from sim.lir.promote.availability import Availability
from sim.lir.promote.forwarding import SimplifyingValues
from sim.lir.promote.steps import BlockSteps, Footprint, Located, Step, StepKind, tested_flag
from sim.lir.promote.webs import Contents, Webs


class TranslatedBlock(NamedTuple):
    """A block's regions, the values that it leaves behind, and its branch's condition."""

    regions: range
    leaving: dict[int, Value]  # by the number of the variable that carries each
    condition: Value | None


class Translation:
    """The values of all the blocks that can run."""

    def __init__(
        self,
        kernel: Kernel,
        storage: Storage,
        bodies: list[BlockSteps],
        facts: Availability,
        webs: Webs,
        may_coarsen: bool,
        private: bool,
    ) -> None:
        self.storage, self.facts, self.webs = storage, facts, webs
        self.values = v = SimplifyingValues(
            kernel.width, kernel.workgroup_size, webs.variable_count
        )
        self.scratch = Scratch(v, private)
        self.contents = Contents(v, facts, webs)
        self.accesses = Accesses(v, self.scratch)
        self.has_literal_access = False  # which acts once for a thread, whichever lanes run
        self.blocks: dict[int, TranslatedBlock] = {}
        stays_whole = _starts_whole(kernel, may_coarsen) and not _ends_early(kernel.blocks, facts)
        # A coarsened thread may span rows, and then its lanes part at a branch on a row's id.
        may_span_rows = may_coarsen and any(map(_is_row_id, bodies[0].steps))
        together = _unbranched(kernel.blocks) if may_span_rows else len(kernel.blocks)
        for position in sorted(facts.at_entry):
            v.all_lanes_run = stays_whole and position < together and not facts.waiting[position]
            self.blocks[position] = self._block(position, bodies[position], kernel.blocks[position])

    def _block(self, position: int, body: BlockSteps, block: Block) -> TranslatedBlock:
        v, first = self.values, len(self.values.regions) - 1
        self.contents.enter(position)
        for step in body.steps:
            v.origin = step.origin
            self._step(step)
        v.origin, condition = block.origin, None
        if body.predicate is not None:
            flag = tested_flag(body.predicate)
            sources = {}
            if flag and body.tested:
                sources[flag] = self._read(
                    flag, body.tested, InstructionLanes(v, self.storage, v.width)
                )
            condition = _Channels(self, sources, range(v.width)).test(body.predicate)
        leaving = self.contents.leave()
        v.settle()
        return TranslatedBlock(range(first, len(v.regions) - 1), leaving, condition)

    def _step(self, step: Step) -> None:
        v, instruction, program = self.values, step.instruction, self.storage.program
        count, first = instruction.exec_size, instruction.channel_offset
        if step.kind in (StepKind.LITERAL, StepKind.FLAG_COPY):
            is_image = instruction.opcode.has(Trait.IMAGE)
            for memory in (s for s in instruction.sources if isinstance(s, ir.Symbol | ir.Surface)):
                self.has_literal_access = True
                if not is_image and self.storage.memory(memory).kind is SpaceKind.REGISTERS:
                    self.scratch.keep_shared()
            lanes = InstructionLanes(
                v, self.storage, count, first, instruction.no_mask, instruction.predicate
            )
            lower_in_lanes(instruction, lanes, program)
            whole = InstructionLanes(v, self.storage, v.width)
            carried = step.reads.items() if step.kind is StepKind.FLAG_COPY else ()
            self.contents.write(step, {flag: self._read(flag, at, whole) for flag, at in carried})
            return
        literal = InstructionLanes(v, self.storage, count, first, instruction.no_mask)
        sources = {o: self._read(o, footprint, literal) for o, footprint in step.reads.items()}
        acting = range(v.width) if step.kind is StepKind.SCALAR else range(first, first + count)
        channels = _Channels(self, sources, acting, instruction.predicate)
        channels.is_low_dword = step.is_low_dword
        lower_in_lanes(instruction, channels, program)
        self.contents.write(step, channels.results)
        for operand, footprint in step.writes.items():
            if not self.webs.in_file.isdisjoint(footprint.cells):
                assert not isinstance(operand, Predicate)
                order = self._running_lane(count) if step.kind is StepKind.SCALAR else table(acting)
                literal.write(operand, v.shuffle(channels.results[operand], order))

    def _running_lane(self, count: int) -> Value:
        """The number of some lane that is running, in each of `count` lanes."""
        v = self.values
        running = v.ballot(v.enabled(v.width), count)
        return (
            Const(0, u32, count)
            if isinstance(running, Const)
            else v.alu(lir.TRAILING_ZEROS, running)
        )

    def _read(self, operand: Located, footprint: Footprint, literal: InstructionLanes) -> Value:
        """An operand's value, with a lane for each channel. A number comes as its bits."""
        v = self.values
        if (value := self.contents.read(footprint)) is not None:
            return value
        value = literal.test(operand) if isinstance(operand, Predicate) else literal.read(operand)
        order = ((channel - literal.first) % literal.count for channel in range(v.width))
        return v.shuffle(
            v.unsigned(value), Const(0, u32, v.width) if footprint.is_scalar else table(order)
        )


def _starts_whole(kernel: Kernel, may_coarsen: bool) -> bool:
    """Whether every lane has an invocation, even in the wider threads that coarsening makes."""
    widest = WIDEST_THREAD if may_coarsen else kernel.width
    return kernel.fills_threads(kernel.width if kernel.threads == 1 else widest)


def _is_row_id(step: Step) -> bool:
    return step.instruction.opcode is LOCAL_ID and step.kind is StepKind.SCALAR


def _unbranched(blocks: Sequence[Block]) -> int:
    """How many of the first blocks no branch can come before."""
    forks = (n + 1 for n, block in enumerate(blocks) if len(block.targets) > 1)
    heads = (target for n, block in enumerate(blocks) for target in block.targets if target <= n)
    return min([len(blocks), *forks, *heads])


def _ends_early(blocks: Sequence[Block], facts: Availability) -> bool:
    """Whether some lanes may end while others wait."""
    return any(block.exit is Exit.END and facts.waiting[n] for n, block in enumerate(blocks))


class _Channels(InstructionLanes):
    """The lanes of a promoted instruction, one for each of the thread's channels.

    Those outside `acting` compute what nobody uses.
    """

    is_low_dword = False

    def __init__(
        self,
        translation: Translation,
        sources: dict[Located, Value],
        acting: range,
        predicate: Predicate | None = None,
    ) -> None:
        self._translation, self._sources, self._acting = translation, sources, acting
        self._v = v = translation.values
        self.results: dict[Located, Value] = {}
        super().__init__(v, translation.storage, v.width, predicate=predicate)

    @property
    def enable(self) -> Value | None:
        return acting_lanes(self._v, self.guard, self._acting)

    def test(self, predicate: Predicate) -> Value:
        flag = tested_flag(predicate)
        truth = self._sources[flag] if flag else self.read(predicate.flag)
        return self._v.alu(lir.NOT, truth) if predicate.invert else truth

    def read(self, operand: Operand) -> Value:
        if isinstance(operand, Imm | FlagImm):
            return super().read(operand)
        assert isinstance(operand, Register | Flag)
        value = self._sources[operand]
        return value if isinstance(operand, Flag) else self._v.reinterpret(value, operand.type)

    def write(self, operand: Operand, value: Value, *, last_use: bool = True) -> None:
        if isinstance(operand, Null):
            return
        assert isinstance(operand, Register | Flag)
        v = self._v
        if isinstance(operand, Register) and value.type and value.type.size != operand.type.size:
            value = v.convert(value, operand.type)  # a local id, which the payload has as a word
        value = v.unsigned(value)
        if self.guard is not None:
            value = v.alu(lir.SELECT, self.guard, value, self._sources[operand])
        self.results[operand] = value

    def load(self, space: Space, offsets: Value, type: Type) -> Value:
        who = Acting(self._acting, self.guard)
        return self._translation.accesses.load(space, offsets, type, who, self.is_low_dword)

    def store(self, space: Space, offsets: Value, value: Value) -> None:
        who = Acting(self._acting, self.guard)
        self._translation.accesses.store(space, offsets, value, who, self.is_low_dword)
