"""What is known of cr0.0 at each instruction, so that most float code need not read it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import ir
from gen9.machine.instruction import ArfKind, Instruction, Register, Source

_ALL = 0xFFFFFFFF


class KnownBits(NamedTuple):
    value: int
    known: int

    def field(self, mask: int) -> int | None:
        return self.value & mask if self.known & mask == mask else None

    def meet(self, other: KnownBits) -> KnownBits:
        known = self.known & other.known & ~(self.value ^ other.value)
        return KnownBits(self.value & known, known)


_UNKNOWN = KnownBits(0, 0)


def track_cr0(
    code: Mapping[int, Instruction], successors: Callable[[int], Iterable[int]]
) -> dict[int, KnownBits]:
    """`successors` must give every instruction that the thread may run next."""
    states, pending = {0: KnownBits(0, _ALL)}, [0]
    while pending:
        offset = pending.pop()
        after = _after(code[offset], states[offset])
        for target in successors(offset):
            met = states[target].meet(after) if target in states else after
            if states.get(target) != met:
                states[target] = met
                pending.append(target)
    return states


def _is_cr0(operand: Source | None) -> bool:
    if not isinstance(operand, Register) or operand.arf is not ArfKind.cr:
        return False
    return not (operand.offset or operand.negate or operand.absolute) and operand.type.size == 4


def _after(instruction: Instruction, old: KnownBits) -> KnownBits:
    target, sources = instruction.destination, instruction.sources
    if target is None or target.arf is not ArfKind.cr or target.offset >= 4:
        return old
    last = sources[-1] if sources else None
    if not (_is_cr0(target) and isinstance(last, ir.Imm) and last.type.is_integer):
        return _UNKNOWN
    bits, opcode = int(last.value) & _ALL, instruction.opcode
    if instruction.saturate or not (opcode == "mov" or _is_cr0(sources[0])):
        return _UNKNOWN
    new = {
        "mov": KnownBits(bits, _ALL),
        "or": KnownBits(old.value | bits, old.known | bits),
        "and": KnownBits(old.value & bits, old.known | ~bits & _ALL),
        "xor": KnownBits((old.value ^ bits) & old.known, old.known),
    }.get(opcode, _UNKNOWN)
    return new if instruction.no_mask and instruction.predicate is None else new.meet(old)
