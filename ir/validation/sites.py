"""Lines of a program's listing, and diagnostics that point at them. Target rules use these too."""

from __future__ import annotations

import linecache
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from ir.blocks import Block, Branch
from ir.errors import Diagnostic
from ir.instruction import Instruction, Predicate
from ir.location import Location
from ir.operands import Operand
from ir.program import Program
from ir.text.printer import format_block_header, format_instruction, format_terminator

HEADER = -1
_NEIGHBOURS = 2
_LONGEST_LINE = 200


class Site(NamedTuple):
    """A line of a block: `HEADER`, an instruction's position, or one more for the terminator."""

    block: Block
    position: int

    @property
    def instruction(self) -> Instruction | None:
        instructions = self.block.instructions
        return instructions[self.position] if 0 <= self.position < len(instructions) else None

    @property
    def predicate(self) -> Predicate | None:
        if instruction := self.instruction:
            return instruction.predicate
        terminator = self.block.terminator if self.position != HEADER else None
        return terminator.predicate if isinstance(terminator, Branch) else None

    @property
    def location(self) -> Location | None:
        line = self.instruction or (self.block.terminator if self.position != HEADER else None)
        return (line.location if line else None) or self.block.location

    def operands(self) -> Sequence[Operand]:
        """All the operands that the line writes, then all that it reads."""
        if self.position == HEADER:
            return self.block.parameters
        if instruction := self.instruction:
            if instruction.predicate is None and instruction.modifier is None:
                return instruction.results + instruction.sources
            return (*instruction.writes(), *instruction.reads())
        return self.block.terminator.reads() if self.block.terminator else ()


FaultSite: TypeAlias = Site | Location | None


def sites(program: Program) -> Iterator[Site]:
    """Every line of every block, in listing order."""
    for block in program.all_blocks():
        for position in range(HEADER, len(block.instructions) + 1):
            yield Site(block, position)


class Listing:
    """A maker of diagnostics for one program.

    It prints only the lines that they show, and each of those once.
    """

    def __init__(self, program: Program) -> None:
        self._program = program
        self._lines: dict[tuple[int, int], str] = {}

    def diagnostic(self, code: str, message: str, place: FaultSite) -> Diagnostic:
        location = (place.location if isinstance(place, Site) else place) or self._program.location
        lines = self._excerpt(place) if isinstance(place, Site) else []
        return Diagnostic(code, message, location, "\n".join([*_source_line(location), *lines]))

    def _excerpt(self, site: Site) -> list[str]:
        block, guilty = site
        last = len(block.instructions) - (block.terminator is None)
        near = range(max(guilty - _NEIGHBOURS, 0), min(guilty + _NEIGHBOURS, last) + 1)
        lines = [
            f"  {'>' if position == guilty else ' '} {self._line(block, position)}"
            for position in (HEADER, *near)
        ]
        if near.start > 0:
            lines.insert(1, "      ...")
        if guilty > last:
            lines.append("  >   (no terminator)")
        return lines

    def _line(self, block: Block, position: int) -> str:
        key = id(block), position
        if key not in self._lines:
            if position == HEADER:
                text = format_block_header(block, self._program)
            elif position < len(block.instructions):
                text = "  " + format_instruction(block.instructions[position], self._program)
            else:
                assert block.terminator is not None
                text = "  " + format_terminator(block.terminator, self._program)
            self._lines[key] = _clip(text)
        return self._lines[key]


def _source_line(location: Location | None) -> list[str]:
    # A module that we read can name any path as its source, so only Python files are opened.
    if not (location and location.line and location.file.endswith(".py")):
        return []
    if location.file not in linecache.cache and not os.path.isfile(location.file):
        return []
    text = linecache.getline(location.file, location.line).strip()
    return [f"  {location.line} | {_clip(text)}"] if text else []


def _clip(text: str) -> str:
    return text if len(text) <= _LONGEST_LINE else f"{text[:_LONGEST_LINE]}..."
