"""Lays out machine instructions, and turns labels into branch offsets."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable
from typing import NamedTuple, TypeAlias

import attrs

import ir
from gen9.compiler.emit import sequences
from gen9.compiler.emit.sequences import Encoded
from gen9.machine.codec import encode
from gen9.machine.flag_use import FLAG_REGISTERS, flag_use
from gen9.machine.instruction import Instruction
from gen9.machine.selection import predicate_control
from gen9.validation import eu

Line: TypeAlias = tuple[int, ir.Location | None, str]

_BRANCH_BYTES = 16  # no branch has a compacted form


class Label(NamedTuple):
    key: Hashable


class Branch(NamedTuple):
    """A branch instruction whose targets are still labels."""

    opcode: str
    predicate: ir.Predicate | None
    jip: Hashable  # a label, or None for the next instruction
    uip: Label | None = None


Step: TypeAlias = Label | Branch


class Assembler:
    """Collects machine code, adds the nops and flag reads that it needs, and resolves labels."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._code = bytearray()
        self._lines: list[Line] = []
        self._labels: dict[Hashable, int] = {}
        self._branches: list[tuple[int, Branch]] = []
        self._previous: Instruction | None = None
        # Flag words that are written and not yet read, since the last branch and before it.
        self._unread = self._left_unread = 0

    def add(self, code: Encoded, location: ir.Location | None, block: str) -> None:
        if code.instruction.send and code.instruction.send.end_of_thread:
            self._read_flags(location, block)
        previous = self._previous
        if previous and previous.function and any(eu.pair_breaches(previous, code.instruction)):
            self._append(sequences.NOP.raw, location, block)
        self._append(code.raw, location, block)
        self._previous = code.instruction
        self._unread = self._unread & ~code.flags.read | code.flags.written

    def add_branches(self, steps: Iterable[Step], location: ir.Location | None, block: str) -> None:
        for step in steps:
            if isinstance(step, Label):
                self._labels[step] = len(self._code)
            else:
                self._branches.append((len(self._code), step))
                self._append(bytes(_BRANCH_BYTES), location, block)
                self._previous = None
                tested = flag_use(_branch(step.opcode, self._width, step.predicate)).read
                self._left_unread |= self._unread & ~tested
                self._unread = 0

    def finish(self) -> tuple[bytes, list[Line]]:
        for offset, (opcode, predicate, jip, uip) in self._branches:
            near = _BRANCH_BYTES if jip is None else self._labels[jip] - offset
            far = None if uip is None else self._labels[uip] - offset
            raw = _encoded(opcode, self._width, predicate, near, far)
            self._code[offset : offset + _BRANCH_BYTES] = raw
        return bytes(self._code), self._lines

    def _read_flags(self, location: ir.Location | None, block: str) -> None:
        """Reads the flags that may be unread: ending a thread does not clear their dependency.

        All other code comes before the end.
        """
        unread = self._unread | self._left_unread
        for words, code in zip(FLAG_REGISTERS, sequences.FLAG_READS, strict=True):
            if unread & words:
                self.add(code, location, block)

    def _append(self, raw: bytes, location: ir.Location | None, block: str) -> None:
        self._lines.append((len(self._code), location, block))
        self._code += raw


@functools.lru_cache(maxsize=1 << 12)
def _encoded(
    opcode: str, width: int, predicate: ir.Predicate | None, jip: int, uip: int | None
) -> bytes:
    return encode([attrs.evolve(_branch(opcode, width, predicate), jip=jip, uip=uip)])


@functools.cache
def _branch(opcode: str, width: int, predicate: ir.Predicate | None) -> Instruction:
    flag = predicate.flag if predicate else ir.PhysicalFlag(0)
    assert isinstance(flag, ir.PhysicalFlag)
    return Instruction(
        opcode=opcode.removesuffix(".b"),
        exec_size=1 if opcode == "jmpi" else width,
        no_mask=opcode == "jmpi",
        predicate=predicate_control(predicate),
        predicate_inverted=bool(predicate and predicate.invert),
        flag=flag,
        branch_control=opcode in ("goto.b", "while"),
    )
