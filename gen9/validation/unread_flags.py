"""Finds the flag writes that a thread may not have read when it ends.

The EU clears a flag's dependency when the flag is read, and not when the thread ends. Intel's
compiler reads one word of a flag register for both, so a read of either word counts here.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from gen9.machine.flag_use import FLAG_REGISTERS, flag_use
from gen9.machine.instruction import Instruction


def unread_flags(code: Mapping[int, Instruction]) -> Iterator[tuple[int, str]]:
    """Gives the offset of each end of thread that such a write reaches, and a message."""
    uses = {offset: flag_use(instruction) for offset, instruction in code.items()}
    return_sites = [at + i.size for at, i in code.items() if i.opcode in ("call", "calla")]
    for number, words in enumerate(FLAG_REGISTERS):
        pending = [(at, at) for at, use in uses.items() if use.written & words]
        seen = {at for at, _ in pending}
        while pending:
            offset, write = pending.pop()
            instruction = code[offset]
            if instruction.send and instruction.send.end_of_thread:
                yield (
                    offset,
                    f"the thread can end without reading f{number}, which is written at byte "
                    f"{write}; put `(W) mov (1) null<1>:ud f{number}.0<0;1,0>:ud` before this send",
                )
                continue
            for following in _successors(offset, instruction, return_sites):
                if following in code and following not in seen:
                    seen.add(following)
                    if not uses[following].read & words:
                        pending.append((following, write))


def _successors(offset: int, instruction: Instruction, return_sites: list[int]) -> list[int]:
    """A branch that leaves no lane running goes to its JIP, and a backward one to its UIP too."""
    opcode = instruction.opcode
    targets = [offset + jump for jump in (instruction.jip, instruction.uip) if jump is not None]
    if opcode == "ret":
        targets += return_sites
    if opcode == "illegal" or (opcode == "jmpi" and instruction.predicate is None):
        return targets
    return [*targets, offset + instruction.size]
