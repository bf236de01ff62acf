"""Puts a copy's source in its readers, and drops block parameters that only ever get one value."""

from __future__ import annotations

from typing import Any

from ir import opcodes
from ir.analysis.lanes import key_of
from ir.analysis.values import Values, is_bare
from ir.blocks import Block
from ir.instruction import Instruction
from ir.operands import SCALAR, FlagImm, Imm, Operand, VReg
from ir.passes.base import Pass
from ir.passes.local_copies import forward_local_copies
from ir.passes.rewrite import without_parameters
from ir.passes.walk import Walk
from ir.program import Program, Property

COPIES = (opcodes.MOV, opcodes.FLAG_MOV, opcodes.UNDEF)


def zero_like(operand: Operand) -> Imm | FlagImm:
    return Imm(0, operand.type) if isinstance(operand, VReg) else FlagImm(False)


def may_stand_in(values: Values, operand: Operand) -> bool:
    """Whether any instruction may read it in place of a value."""
    if isinstance(operand, VReg) and operand.index in values.invariants:
        return operand.region == SCALAR
    return values.is_stable(operand)


def copied(values: Values, instruction: Instruction) -> Operand | None:
    """What may stand in for the value that an instruction gives, if it is just a copy."""
    if instruction.opcode in COPIES and values.is_value(instruction.results[0]):
        is_unset = instruction.opcode is opcodes.UNDEF
        source = zero_like(instruction.results[0]) if is_unset else instruction.sources[0]
        if is_bare(instruction) and may_stand_in(values, source):
            return source
    return None


def identity(operand: Any) -> object:
    """It is equal for two views of the same bits that have one size and no modifier."""
    if type(operand) is VReg:
        return operand.index, operand.offset, operand.region.vstride == 0
    return (operand.bits,) if type(operand) is Imm else operand


class _Copies(Walk):
    def __init__(self, program: Program, keep_undef: bool) -> None:
        super().__init__(program)
        self.trivial: set[int] = set()
        self._sources: dict[int, Operand] = {}  # of copies and trivial parameters
        for key, instruction in self.values.definitions.items():
            if instruction is None or (keep_undef and instruction.opcode is opcodes.UNDEF):
                continue
            if source := copied(self.values, instruction):
                self._sources[key] = source
        self._find_trivial_parameters()

    def is_idle(self) -> bool:
        return not self._sources

    def enter(self, block: Block) -> None:
        for parameter in block.parameters:
            if key_of(parameter) in self.trivial:
                self.replace(parameter, self._original(parameter))

    def visit(self, instruction: Instruction) -> None:
        if instruction.opcode in COPIES and key_of(instruction.results[0]) in self._sources:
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
                    distinct[identity(argument)] = argument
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
    """Leaves alone what is not in SSA form."""
    walk = _Copies(program, keep_undef)
    if walk.is_idle():
        return program
    blocks = walk.walked_blocks()
    return walk.finish(without_parameters(blocks, lambda item: key_of(item) in walk.trivial))


def without_copies(program: Program, *, keep_undef: bool = False) -> Program:
    """An `undef` counts as a copy of zero, unless it is kept for `sim.check` to follow."""
    if Values(program).variables:
        program = forward_local_copies(program)
    return propagate_values(program, keep_undef=keep_undef)


propagate_copies = Pass("propagate-copies", without_copies, needs=Property.CALLS)
