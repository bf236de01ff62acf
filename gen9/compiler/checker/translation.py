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

    ProgramChanged = enum.auto()  # by more than physical names and spill code
    WrongValue = enum.auto()  # a read finds another value, or another part of its own
    StaleValue = enum.auto()  # it finds its value as that was before a later write
    MissingValue = enum.auto()  # it finds a place that nothing has written
    ReservedRegister = enum.auto()  # r0 or the last register is given away
    OverlappingHalves = enum.auto()  # an instruction's first half overwrites its second's source
    InvalidScratchHeader = enum.auto()
    InvalidSpillSlot = enum.auto()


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


def _same_controls(old: ir.Instruction, new: ir.Instruction) -> bool:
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
        """Adds an instruction's reads, then its writes. Raises `Mismatch`."""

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

    def _block(self, number: int) -> list[Step]:
        old_block, block = self.before.blocks[number], self.after.blocks[number]
        steps: list[Step] = []
        originals = iter(old_block.instructions)
        for position, new in enumerate(block.instructions):
            line = number, position
            if new.no_mask and self._spill_code(block, line, steps):
                continue
            if (old := next(originals, None)) is None:
                raise self._changed("the block: this is not spill code, and was not there", line)
            try:
                if not _same_controls(old, new):
                    raise Mismatch
                self._instruction(old, new, line, steps)
            except Mismatch:
                raise self._changed(f"`{format_instruction(old, self.before)}`", line) from None
        if lost := next(originals, None):
            text = format_instruction(lost, self.before)
            raise self._changed(f"the block: `{text}` is gone", (number, HEADER))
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
