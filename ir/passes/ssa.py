"""SSA construction: each write of a lane variable gets its own register, and phis are parameters.

A variable that is written under a predicate stays as it is; simple form has none.
"""

from __future__ import annotations

from collections.abc import Iterable

import attrs

from ir import opcodes
from ir.analysis.lanes import key_of
from ir.analysis.values import Values, liveness_of
from ir.blocks import Block, Edge, Jump
from ir.instruction import Instruction
from ir.operands import Null, Operand, VFlag, VReg
from ir.passes.base import Pass
from ir.passes.copy_propagation import propagate_values
from ir.passes.editor import Editor
from ir.passes.rewrite import (
    terminator_with_reads,
    with_code,
    with_edges,
    with_reads,
    with_writes,
    zero_like,
)
from ir.passes.unreachable import finish_reachable
from ir.program import Program, Property


class _Renamer(Editor):
    def __init__(self, program: Program, variables: set[int]) -> None:
        super().__init__(program)
        self.variables, self.graph = variables, Values(program).graph
        self.liveness = liveness_of(program.blocks, variables)
        self._current: dict[int, int] = {}  # the key that now holds each variable
        self._undo: list[tuple[int, int]] = []
        self._joins = self._place_parameters()

    def rename(self) -> Program:
        blocks, graph = list(self.program.blocks), self.graph
        for key in self.liveness.variables(self.liveness.live_in[0]):
            variable = self._written(self._operand(key))
            self.copy(variable, zero_like(variable))
        self.prologue = self.code
        start = self._arguments(0)
        path: list[tuple[int, int]] = []  # dominators, with the length of `_undo` before each
        for number in graph.order:
            while path and path[-1][0] != graph.immediate[number]:
                length = path.pop()[1]
                self._current.update(reversed(self._undo[length:]))
                del self._undo[length:]
            path.append((number, len(self._undo)))
            blocks[number] = self._rename_block(blocks[number], number)
        if start:  # the entry block has parameters, so the prologue has a block of its own
            first, *blocks = self._with_prologue(blocks)
            jump = Jump(Edge(blocks[0].name, start))
            blocks.insert(0, with_code(first, first.instructions, jump))
            self.prologue = []
        properties = self.program.properties
        if any(self._joins):
            properties &= ~Property.BLOCK_PARAMETERS
        return self.finish(blocks, properties=properties)

    def _place_parameters(self) -> list[list[int]]:
        """The variables that each block takes as new parameters.

        They go at the iterated dominance frontier of a variable's writes, where it is live.
        """
        liveness, frontiers = self.liveness, self.graph.frontiers
        fresh = []  # for each block, the variables whose writes have not yet been passed on
        for block in self.program.blocks:
            written = [*block.parameters, *(w for i in block.instructions for w in i.writes())]
            bits = {liveness.bit[key] for key in map(key_of, written) if key in liveness.bit}
            fresh.append(sum(1 << bit for bit in bits))
        joins, pending = [0] * len(fresh), self.graph.order[::-1]
        while pending:
            number = pending.pop()
            writes, fresh[number] = fresh[number], 0
            for join in frontiers[number] if writes else ():
                if added := writes & liveness.live_in[join] & ~joins[join]:
                    joins[join] |= added
                    if not fresh[join]:
                        pending.append(join)
                    fresh[join] |= added
        return [liveness.variables(bits) for bits in joins]

    def _rename_block(self, block: Block, number: int) -> Block:
        joined = map(self._operand, self._joins[number])
        parameters = [self._written(item) for item in (*block.parameters, *joined)]
        code = [
            with_writes(with_reads(step, self._read), self._written) for step in block.instructions
        ]
        assert block.terminator is not None
        terminator = terminator_with_reads(block.terminator, self._read)
        edges = [
            Edge(edge.target, (*edge.arguments, *self._arguments(to))) if self._joins[to] else edge
            for edge, to in zip(terminator.edges, self.graph.successors[number], strict=True)
        ]
        return with_code(block, code, with_edges(terminator, edges), parameters)

    def _operand(self, key: int) -> VReg | VFlag:
        return VReg(key, self.registers[key].type) if key >= 0 else VFlag(~key)

    def _arguments(self, block: int) -> list[Operand]:
        return [self._operand(self._current[key]) for key in self._joins[block]]

    def _read(self, operand: Operand) -> Operand:
        old = key_of(operand)
        key = self._current.get(old, old)
        if key == old:
            return operand
        if not isinstance(operand, VReg):
            return VFlag(~key)
        return VReg(key, operand.type, negate=operand.negate, absolute=operand.absolute)

    def _written(self, operand: Operand) -> Operand:
        key = key_of(operand)
        if key not in self.variables:
            return operand
        self._undo.append((key, self._current.get(key, key)))
        if key in self._current:  # the first write keeps the register
            if isinstance(operand, VReg):
                self.registers.append(self.registers[key])
                operand = VReg(len(self.registers) - 1, operand.type)
            else:
                operand = self.flag()
        self._current[key] = key_of(operand)
        return operand


def _split_parallel_copies(program: Program) -> Program:
    """Takes the copies that define SSA values out of parallel copies.

    Nothing in a parallel copy reads a value that it gives, so those can be copied first.
    """
    values, editor = Values(program), Editor(program)

    def split(step: Instruction) -> bool:
        if step.opcode is not opcodes.PARALLEL_COPY or not any(map(values.is_value, step.results)):
            return False
        rest = []
        for result, source in zip(step.results, step.sources, strict=True):
            if values.is_value(result):
                editor.copy(result, source)
            elif not isinstance(result, Null):
                rest.append((result, source))
        if rest:
            results, sources = zip(*rest, strict=True)
            editor.code.append(attrs.evolve(step, results=results, sources=sources))
        return True

    return editor.rewrite(split) if _has_parallel_copy(values.definitions.values()) else program


def _has_parallel_copy(definitions: Iterable[Instruction | None]) -> bool:
    return any(step is not None and step.opcode is opcodes.PARALLEL_COPY for step in definitions)


def _build_ssa(program: Program) -> Program:
    program = finish_reachable(Editor(program), program.blocks)
    values = Values(program)
    if variables := values.variables - values.predicated:
        program = _Renamer(program, variables).rename()
    return propagate_values(_split_parallel_copies(program))


build_ssa = Pass("build-ssa", _build_ssa, needs=Property.CALLS)
