"""Which accesses may touch the same bytes, and between which points memory does not change."""

from __future__ import annotations

import functools
import operator

from ir.analysis.cfg import flow_graph
from ir.analysis.loops import LoopNest
from ir.analysis.values import PerProgram
from ir.instruction import Instruction
from ir.opcodes import OPCODES, Trait
from ir.operands import SCRATCH_SURFACE, SHARED_SURFACE, Operand, Surface, Symbol
from ir.program import Program

# The spaces, as bits. Any two buffers, images or addresses may be one array, so they share one.
CONSTANT, GLOBAL, SHARED, PRIVATE = 0, 1, 2, 4
EVERY_SPACE = GLOBAL | SHARED | PRIVATE

_ORDERING = frozenset(op for op in OPCODES.values() if op.has(Trait.ORDERS | Trait.ATOMIC))
_WRITING = frozenset(op for op in OPCODES.values() if op.has(Trait.WRITES_MEMORY))
_FIELD_BITS = 32
# An epoch has a counter for each space. These are a one in each counter of a set of spaces.
_TICKS = [sum(1 << _FIELD_BITS * n for n in range(3) if spaces >> n & 1) for spaces in range(8)]


def read_only_memory(program: Program) -> set[Operand]:
    """The symbols and surfaces of a program's uniforms, which nothing writes."""
    surfaces = [Surface(u.surface) for u in program.uniforms if u.surface is not None]
    return {*surfaces, *(Symbol(uniform.name) for uniform in program.uniforms)}


def written_memory(program: Program) -> set[Operand]:
    """The symbols and surfaces that a program names in a store or an atomic."""
    steps = (step for step in program.instructions() if step.opcode in _WRITING)
    return {step.sources[0] for step in steps if step.opcode.is_access}


def advance(epoch: int, spaces: int) -> int:
    """The epoch that follows a change to some spaces."""
    return epoch + _TICKS[spaces]


def version(epoch: int, space: int) -> int:
    """A number that two epochs share only if a space has not changed between them."""
    return epoch & _TICKS[space] * ((1 << _FIELD_BITS) - 1)


class Memory(metaclass=PerProgram):
    """The spaces of a program's memory, and in `epochs` their state at the start of each block.

    A thread moves down the layout until it meets a backward edge, so layout order serves.
    A loop may wait for another thread's write, so it changes all spaces unless counters end it.
    `repeats` has the spaces that each loop changes, by its head.
    """

    def __init__(self, program: Program) -> None:
        self._spaces: dict[Operand, int] = {
            Surface(SHARED_SURFACE): SHARED,
            Surface(SCRATCH_SURFACE): PRIVATE,
            **dict.fromkeys(read_only_memory(program), CONSTANT),
            **{Symbol(array.name): SHARED for array in program.shared_arrays},
            **{Symbol(array.name): PRIVATE for array in program.private_arrays},
        }
        graph = flow_graph(program.blocks)
        changes = [
            [self.changed_by(step) for step in block.instructions if self._may_change(step)]
            for block in program.blocks
        ]
        self.repeats = repeats = self._changes_by_loops(program, changes)
        orderly = all(above < block for block, above in graph.immediate.items())
        self._repeats = repeats if orderly else {}
        self.epochs, epoch = list[int](), 0
        for number, own in enumerate(changes):
            epoch = advance(epoch, repeats.get(number, 0) if orderly else EVERY_SPACE)
            self.epochs.append(epoch)
            loops = (repeats[head] for head in graph.successors[number] if head <= number)
            epoch = functools.reduce(advance, (*own, *loops), epoch)

    def space(self, access: Instruction) -> int:
        """The space that an access reaches."""
        return self._spaces.get(access.sources[0], GLOBAL)

    def changed_in_loop(self, head: int) -> int:
        """The spaces that may read otherwise from one turn of a loop to the next."""
        return self._repeats.get(head, EVERY_SPACE)

    def changed_by(self, step: Instruction) -> int:
        """The spaces that may read otherwise after an instruction."""
        if step.volatile or step.opcode in _ORDERING:
            return EVERY_SPACE
        return self.space(step) if step.opcode in _WRITING else 0

    @staticmethod
    def _may_change(step: Instruction) -> bool:
        return step.opcode in _WRITING or step.opcode in _ORDERING or step.volatile

    @staticmethod
    def _changes_by_loops(program: Program, changes: list[list[int]]) -> dict[int, int]:
        """The spaces that may change from turn to turn, by the target of each backward edge."""
        successors = flow_graph(program.blocks).successors
        ends = {to: at for at, targets in enumerate(successors) for to in targets if to <= at}
        repeats = dict.fromkeys(ends, EVERY_SPACE)
        for loop in LoopNest(program).loops if ends else ():
            if loop.head in ends and loop.tests and len(loop.tests) == len(loop.exits):
                span = range(loop.head, ends[loop.head] + 1)
                heads = {to for at in span for to in successors[at] if to <= at} - {loop.head}
                heads.update(at for at in span[1:] if at in ends)
                inside = [*(each for at in span for each in changes[at]), *map(repeats.get, heads)]
                if loop.blocks[0] in span and loop.blocks[-1] in span:
                    repeats[loop.head] = functools.reduce(operator.or_, inside, 0)
        return repeats
