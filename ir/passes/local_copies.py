"""Copy propagation within blocks, for variables that are not in SSA form."""

from __future__ import annotations

from ir import opcodes
from ir.analysis.lanes import NO_KEY, key_of
from ir.analysis.values import Values
from ir.blocks import Block
from ir.instruction import Instruction
from ir.operands import PACKED, FlagImm, Imm, Operand, VReg
from ir.passes.rewrite import terminator_with_reads, with_blocks, with_code, with_reads, with_writes
from ir.program import Program

_MOVES = (opcodes.MOV, opcodes.FLAG_MOV)


def _copied(instruction: Instruction, others: set[int]) -> tuple[int, Operand] | None:
    """The variable that a bare copy writes, and its source. No variable has a key in `others`."""
    if instruction.opcode not in _MOVES:
        return None
    (target,), (source,) = instruction.results, instruction.sources
    key = key_of(target)
    if key in others or instruction.predicate or instruction.modifier or instruction.saturate:
        return None
    if isinstance(source, VReg) and (source.negate or source.absolute):
        return None
    if getattr(source, "type", None) is not getattr(target, "type", None):
        return None
    if (source_key := key_of(source)) in others:
        return (key, source) if isinstance(source, Imm | FlagImm) else None
    return None if source_key == key else (key, source)


def _standing_in(new: Operand, old: Operand) -> Operand:
    """`new`, seen as `old` is."""
    if not isinstance(old, VReg):
        return new
    if isinstance(new, Imm):
        return old if old.negate or old.absolute else Imm(new.bits, old.type)
    assert isinstance(new, VReg)
    if new.type is old.type and new.region is PACKED and not (old.negate or old.absolute):
        return new
    return VReg(new.index, old.type, negate=old.negate, absolute=old.absolute)


def _redirected(producer: Instruction, key: int, result: Operand) -> Instruction:
    return with_writes(
        producer, lambda old: _standing_in(result, old) if key_of(old) == key else old
    )


def _coalesced(block: Block, others: set[int], reads: dict[int, int]) -> list[Instruction]:
    """`t = op ...` then `x = mov t` becomes `x = op ...`, if nothing else reads t."""
    code: list[Instruction] = []
    written_at: dict[int, int] = {}
    touched_at: dict[int, int] = {}
    for instruction in block.instructions:
        if copy := _copied(instruction, others):
            target, source = copy[0], key_of(copy[1])
            at = written_at.get(source, -1) if reads.get(source) == 1 else -1
            if at >= touched_at.get(target, 0) and written_at.get(target) != at:
                producer = code[at]
                # An undef stays on its own register, whose name `sim.check` reports.
                if producer.predicate is None and producer.opcode is not opcodes.UNDEF:
                    code[at] = _redirected(producer, source, instruction.results[0])
                    written_at[target] = touched_at[target] = at
                    continue
        for key in map(key_of, instruction.writes()):
            written_at[key] = touched_at[key] = len(code)
        for key in map(key_of, instruction.reads()):
            touched_at[key] = len(code)
        code.append(instruction)
    return code


def _forwarded(block: Block, code: list[Instruction], others: set[int]) -> Block:
    """Reads a copy's source in its place, while neither has been written since."""
    written_at: dict[int, int] = {}
    copies: dict[int, Operand] = {}

    def original(operand: Operand) -> Operand:
        source = copies.get(key := key_of(operand))
        if source is None or written_at.get(key_of(source), -1) > written_at[key]:
            return operand
        return _standing_in(source, operand)

    for position, instruction in enumerate(code):
        if copies:
            code[position] = instruction = with_reads(instruction, original)
        for key in map(key_of, instruction.writes()):
            if key not in others:
                written_at[key] = position
                copies.pop(key, None)
        if copy := _copied(instruction, others):
            copies[copy[0]] = copy[1]
    terminator = block.terminator
    if terminator and copies:
        terminator = terminator_with_reads(terminator, original)
    return with_code(block, code, terminator)


def forward_local_copies(program: Program) -> Program:
    """The copies that it leaves unread are dead code."""
    values = Values(program)
    others = {NO_KEY, *values.memory, *values.invariants}
    blocks = [_forwarded(b, _coalesced(b, others, values.reads), others) for b in program.blocks]
    return with_blocks(program, blocks)
