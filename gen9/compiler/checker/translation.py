"""Lays a program beside its allocation, and turns the two into steps."""

from __future__ import annotations

import abc
import enum
from collections.abc import Sequence

import attrs

import ir
from gen9.compiler.checker.steps import Line, Step, Steps
from ir.operands import RegisterOperand
from ir.text.printer import format_instruction, format_terminator
from ir.validation.sites import HEADER, Listing, Site


class FaultCode(enum.Enum):
    """The faults that an allocation can have. A diagnostic's `code` is the member's name."""

    ProgramChanged = enum.auto()  # by more than physical names and the code that may be added
    WrongValue = enum.auto()  # a read finds another value, or another part of its own
    StaleValue = enum.auto()  # it finds its value as that was before a later write
    MissingValue = enum.auto()  # it finds a place that nothing has written
    ReservedRegister = enum.auto()  # r0 or the last register is given away
    OverlappingHalves = enum.auto()  # an instruction's first half overwrites its second's source
    InvalidScratchHeader = enum.auto()
    InvalidSpillSlot = enum.auto()


_RULE = (
    "but an allocator keeps each instruction in its order, and adds only spills, fills, plain "
    "moves and recomputations; make other changes in a pass of their own"
)


class Mismatch(Exception):
    """An operand or a control is not what it was."""


def same_view(old: RegisterOperand, new: RegisterOperand) -> bool:
    """Whether two register operands differ at most in where they start."""
    return (
        old.type is new.type
        and (old.region is new.region or old.region == new.region)
        and old.negate == new.negate
        and old.absolute == new.absolute
    )


def same_controls(old: ir.Instruction, new: ir.Instruction) -> bool:
    return (
        old.opcode is new.opcode
        and old.exec_size == new.exec_size
        and old.channel_offset == new.channel_offset
        and old.no_mask == new.no_mask
        and old.saturate == new.saturate
        and len(old.results) == len(new.results)
        and len(old.sources) == len(new.sources)
    )


class Translation(abc.ABC):
    """The translation into steps, as far as registers and flags have it in common.

    `diagnostics` gets the faults that need no flow analysis.
    """

    row_name: str
    place_rows: int

    def __init__(self, before: ir.Program, after: ir.Program) -> None:
        self.before, self.after = before, after
        self.diagnostics: list[ir.Diagnostic] = []
        self.origins: dict[Line, Line] = {}  # where each of the program's own instructions was
        self._listing = Listing(after)

    @abc.abstractmethod
    def value_name(self, value: int, base: int) -> str: ...

    @abc.abstractmethod
    def place_name(self, place: int) -> str: ...

    def _payload(self) -> list[Step]:
        return []

    @abc.abstractmethod
    def _spill_code(self, block: ir.Block, line: Line, steps: list[Step]) -> bool:
        """Adds the steps of the instruction at `line`, if it is one that the allocator added."""

    @abc.abstractmethod
    def _instruction(
        self, old: ir.Instruction, new: ir.Instruction, line: Line, steps: list[Step]
    ) -> None:
        """Adds an instruction's reads, then its writes. Raises `Mismatch`, before it adds any."""

    @abc.abstractmethod
    def _added(
        self, expected: ir.Instruction | None, new: ir.Instruction, line: Line, steps: list[Step]
    ) -> bool:
        """Adds the steps of an instruction that is not the one expected, if it may be there."""

    def _finish_block(self, steps: list[Step]) -> None:  # noqa: B027
        """A hook that is called with the steps of a block's instructions."""

    @abc.abstractmethod
    def _branch(self, old: ir.Predicate, new: ir.Predicate, line: Line, steps: list[Step]) -> None:
        """Adds the reads of a branch's predicate. Raises `Mismatch`."""

    def code(self) -> Steps:
        """The steps. Raises `ir.ValidationError` if the programs cannot be laid side by side."""
        before, after = self.before, self.after
        if before.functions or any(block.parameters for block in before.blocks):
            raise ir.UnsupportedError(
                "an allocation can be checked only once calls and block parameters are lowered"
            )
        if before.width != after.width or _names(before.blocks) != _names(after.blocks):
            raise self._changed("the width, the blocks or their order", None)
        start = self._payload()
        return Steps(start, [self._block(n) for n in range(len(after.blocks))], self.place_rows)

    def diagnostic(self, code: FaultCode, message: str, line: Line | None) -> ir.Diagnostic:
        return self._listing.diagnostic(code.name, message, line and self.site(line))

    def site(self, line: Line) -> Site:
        return Site(self.after.blocks[line[0]], line[1])

    def _fault(self, code: FaultCode, message: str, line: Line | None) -> None:
        self.diagnostics.append(self.diagnostic(code, message, line))

    def _changed(self, what: str, line: Line | None) -> ir.ValidationError:
        self._fault(FaultCode.ProgramChanged, f"the allocation changes {what}", line)
        return ir.ValidationError(self.diagnostics)

    def _unexpected(self, old: ir.Instruction | None, line: Line) -> ir.ValidationError:
        if old is None:
            return self._changed(f"the block: this was not there, {_RULE}", line)
        return self._changed(f"`{format_instruction(old, self.before)}`, {_RULE}", line)

    def _block(self, number: int) -> list[Step]:
        old_block, block = self.before.blocks[number], self.after.blocks[number]
        steps: list[Step] = []
        olds, done = old_block.instructions, 0
        for position, new in enumerate(block.instructions):
            line = number, position
            if new.no_mask and self._spill_code(block, line, steps):
                continue
            old = olds[done] if done < len(olds) else None
            if old is not None and (old is new or same_controls(old, new)):
                try:
                    self._instruction(old, new, line, steps)
                    self.origins[line], done = (number, done), done + 1
                    continue
                except Mismatch:
                    pass
            if not self._added(old, new, line, steps):
                raise self._unexpected(old, line)
        self._finish_block(steps)
        if done < len(olds):
            text = format_instruction(olds[done], self.before)
            raise self._changed(f"the block: `{text}` is gone, {_RULE}", (number, HEADER))
        line, old_end, end = (
            (number, len(block.instructions)),
            old_block.terminator,
            block.terminator,
        )
        try:
            if isinstance(old_end, ir.Branch) and isinstance(end, ir.Branch):
                self._branch(old_end.predicate, end.predicate, line, steps)
                if end.predicate is not old_end.predicate:
                    end = attrs.evolve(end, predicate=old_end.predicate)
            if end is not old_end and end != old_end:
                raise Mismatch
        except Mismatch:
            raise self._changed(f"`{format_terminator(old_end, self.before)}`", line) from None
        return steps


def _names(blocks: Sequence[ir.Block]) -> list[str]:
    return [block.name for block in blocks]
