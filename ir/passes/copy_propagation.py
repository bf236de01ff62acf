"""Copy propagation: puts a copy's source in its readers.

On SSA values it works over the whole program, and also drops block parameters that only ever get
one value. On other variables it works within each block.
"""

from __future__ import annotations

from ir import opcodes
from ir.analysis.lanes import NO_KEY, key_of
from ir.analysis.values import Values, is_bare
from ir.blocks import Block
from ir.instruction import Instruction
from ir.operands import PACKED, SCALAR, FlagImm, Imm, Operand, VReg
from ir.passes.base import Pass
from ir.passes.editor import Walk
from ir.passes.rewrite import (
    terminator_with_reads,
    with_blocks,
    with_code,
    with_reads,
    with_writes,
    without_parameters,
    zero_like,
)
from ir.program import Program, Property

_COPIES = (opcodes.MOV, opcodes.FLAG_MOV, opcodes.UNDEF)


def may_stand_in(values: Values, operand: Operand) -> bool:
    """Whether any instruction may read an operand in place of a value."""
    if isinstance(operand, VReg) and operand.index in values.invariants:
        return operand.region == SCALAR
    return values.is_stable(operand)


def _copied_value(values: Values, instruction: Instruction) -> Operand | None:
    """What may stand in for the value that an instruction gives, if it is just a copy."""
    if instruction.opcode in _COPIES and values.is_value(instruction.results[0]):
        is_unset = instruction.opcode is opcodes.UNDEF
        source = zero_like(instruction.results[0]) if is_unset else instruction.sources[0]
        if is_bare(instruction) and may_stand_in(values, source):
            return source
    return None


def _identity(operand: Operand) -> object:
    """A key that is equal for two views of the same bits that have one size and no modifier."""
    if type(operand) is VReg:
        return operand.index, operand.offset, operand.region.vstride == 0
    return (operand.bits,) if type(operand) is Imm else operand


class _Copies(Walk):
    """Removes the copies and the trivial block parameters among SSA values."""

    def __init__(self, program: Program, keep_undef: bool) -> None:
        super().__init__(program)
        self.trivial: set[int] = set()
        self._sources: dict[int, Operand] = {}  # of copies and trivial parameters
        for key, instruction in self.values.definitions.items():
            if instruction is None or (keep_undef and instruction.opcode is opcodes.UNDEF):
                continue
            if source := _copied_value(self.values, instruction):
                self._sources[key] = source
        self._find_trivial_parameters()

    def is_idle(self) -> bool:
        return not self._sources

    def enter(self, block: Block) -> None:
        for parameter in block.parameters:
            if key_of(parameter) in self.trivial:
                self.replace(parameter, self._original(parameter))

    def visit(self, instruction: Instruction) -> None:
        if instruction.opcode in _COPIES and key_of(instruction.results[0]) in self._sources:
            self.replace(instruction.results[0], self._original(instruction.results[0]))
        else:
            self.code.append(instruction)

    def _original(self, operand: Operand) -> Operand:
        chain = []
        while (key := key_of(operand)) in self._sources:
            chain.append(key)
            operand = self._sources[key]
        self._sources.update(dict.fromkeys(chain, operand))
        return operand

    def _find_trivial_parameters(self) -> None:
        blocks, values = self.program.blocks, self.values
        arguments: dict[int, list[Operand]] = {}
        for number in self.graph.order:
            for edge, target in zip(
                blocks[number].edges, self.graph.successors[number], strict=True
            ):
                for parameter, argument in zip(
                    blocks[target].parameters, edge.arguments, strict=True
                ):
                    if values.is_value(parameter):
                        arguments.setdefault(key_of(parameter), []).append(argument)
        pending = list(reversed(arguments))
        waiting: dict[int, list[int]] = {}  # the parameters that may follow when this one goes
        while pending:
            key = pending.pop()
            if key in self.trivial:
                continue
            distinct: dict[object, Operand] = {}
            for argument in map(self._original, arguments[key]):
                if key_of(argument) != key:
                    distinct[_identity(argument)] = argument
                    if len(distinct) > 1:
                        break
            sources = list(distinct.values())
            if len(sources) > 1:
                for source in sources:
                    waiting.setdefault(key_of(source), []).append(key)
            elif all(may_stand_in(values, self._original(a)) for a in arguments[key]):
                self._sources[key] = sources[0]
                self.trivial.add(key)
                pending += waiting.pop(key, ())


def propagate_values(program: Program, *, keep_undef: bool = False) -> Program:
    """Propagates the copies of SSA values, and leaves other variables alone."""
    walk = _Copies(program, keep_undef)
    if walk.is_idle():
        return program
    blocks = walk.walk_blocks()
    return walk.finish(without_parameters(blocks, lambda item: key_of(item) in walk.trivial))


def eliminate_copies(program: Program, *, keep_undef: bool = False) -> Program:
    """Propagates all copies.

    An `undef` counts as a copy of zero, unless it is kept for `sim.check` to follow.
    """
    if Values(program).variables:
        program = _forward_local_copies(program)
    return propagate_values(program, keep_undef=keep_undef)


propagate_copies = Pass("propagate-copies", eliminate_copies, needs=Property.CALLS)


# Within one block, for variables that are not in SSA form

_MOVES = (opcodes.MOV, opcodes.FLAG_MOV)


def _copied_variable(instruction: Instruction, others: set[int]) -> tuple[int, Operand] | None:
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
    """The operand `new`, with the type and the source modifiers of `old`."""
    if not isinstance(old, VReg):
        return new
    if isinstance(new, Imm):
        return old if old.negate or old.absolute else Imm(new.bits, old.type)
    assert isinstance(new, VReg)
    if new.type is old.type and new.region is PACKED and not (old.negate or old.absolute):
        return new
    return VReg(new.index, old.type, negate=old.negate, absolute=old.absolute)


def _redirect_result(producer: Instruction, key: int, result: Operand) -> Instruction:
    return with_writes(
        producer, lambda old: _standing_in(result, old) if key_of(old) == key else old
    )


def _coalesce_in_block(block: Block, others: set[int], reads: dict[int, int]) -> list[Instruction]:
    """Turns `t = op ...` and `x = mov t` into `x = op ...`, if nothing else reads t."""
    code: list[Instruction] = []
    written_at: dict[int, int] = {}
    touched_at: dict[int, int] = {}
    for instruction in block.instructions:
        if copy := _copied_variable(instruction, others):
            target, source = copy[0], key_of(copy[1])
            at = written_at.get(source, -1) if reads.get(source) == 1 else -1
            if at >= touched_at.get(target, 0) and written_at.get(target) != at:
                producer = code[at]
                # An undef stays on its own register, whose name `sim.check` reports.
                if producer.predicate is None and producer.opcode is not opcodes.UNDEF:
                    code[at] = _redirect_result(producer, source, instruction.results[0])
                    written_at[target] = touched_at[target] = at
                    continue
        for key in map(key_of, instruction.writes()):
            written_at[key] = touched_at[key] = len(code)
        for key in map(key_of, instruction.reads()):
            touched_at[key] = len(code)
        code.append(instruction)
    return code


def _forward_in_block(block: Block, code: list[Instruction], others: set[int]) -> Block:
    """Makes a block read each copy's source in its place, while neither has been written since."""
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
        if copy := _copied_variable(instruction, others):
            copies[copy[0]] = copy[1]
    terminator = block.terminator
    if terminator and copies:
        terminator = terminator_with_reads(terminator, original)
    return with_code(block, code, terminator)


def _forward_local_copies(program: Program) -> Program:
    """Propagates copies within each block. The copies that it leaves unread are dead code."""
    values = Values(program)
    others = {NO_KEY, *values.memory, *values.invariants}
    blocks = [
        _forward_in_block(b, _coalesce_in_block(b, others, values.reads), others)
        for b in program.blocks
    ]
    return with_blocks(program, blocks)
