"""The way out of SSA form: block parameters become parallel copies, and those become moves.

No edge is split, since a new block could change which lanes run together. Each parameter gets a
second register, which every predecessor fills before it branches and the block then reads.
Coalescing removes most of those copies.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable

import attrs

from ir.analysis.lanes import NO_KEY, is_own_element, is_plain, lanes_of, storage_key
from ir.analysis.waiting import last_latches, successors
from ir.analysis.worklist import closure
from ir.blocks import Block, Branch, Edge, Jump, Terminator
from ir.instruction import Instruction
from ir.opcodes import PARALLEL_COPY
from ir.operands import FlagImm, Imm, Null, Operand, RegisterOperand, VFlag, VReg
from ir.passes.base import Pass
from ir.passes.editor import Editor
from ir.passes.rewrite import with_blocks, with_code
from ir.program import Program, Property

_FURTHEST = 12  # blocks over which a constant is looked for


class _Parameters:
    def __init__(self, program: Program) -> None:
        self.e = Editor(program)
        self.incoming = {
            block.name: [self._twin(parameter) for parameter in block.parameters]
            for block in program.blocks
        }

    def lower_block(self, block: Block) -> Block:
        e, terminator = self.e, block.terminator
        if not block.parameters and not any(edge.arguments for edge in block.edges):
            return block
        e.code, e.location = [], block.location
        if block.parameters:
            e.emit("parallel_copy", block.parameters, *self.incoming[block.name])
        e.code += block.instructions
        if terminator and any(edge.arguments for edge in block.edges):
            e.location = terminator.location
            terminator = self._leave(terminator)
        return attrs.evolve(block, parameters=(), instructions=e.code, terminator=terminator)

    def _twin(self, parameter: Operand) -> Operand:
        if not isinstance(parameter, RegisterOperand):
            return self.e.flag()
        name = self.e.registers[parameter.index].name if isinstance(parameter, VReg) else ""
        return self.e.register(parameter.type, name=name)

    def _leave(self, terminator: Terminator) -> Terminator:
        e, edges = self.e, terminator.edges
        is_one_target = len(edges) == 2 and edges[0].target == edges[1].target
        copied = edges[1:] if is_one_target else edges
        targets = [twin for edge in copied for twin in self.incoming[edge.target]]
        e.emit("parallel_copy", targets, *(value for edge in copied for value in edge.arguments))
        if isinstance(terminator, Jump):
            return attrs.evolve(terminator, edge=Edge(edges[0].target))
        assert isinstance(terminator, Branch)
        if is_one_target:
            for twin, value in zip(targets, edges[0].arguments, strict=True):
                e.copy(twin, value, predicate=terminator.predicate)
        return attrs.evolve(terminator, taken=edges[0].target, otherwise=edges[1].target)


def _lower_parameters(program: Program) -> Program:
    parameters = _Parameters(program)
    blocks = [parameters.lower_block(block) for block in program.blocks]
    return parameters.e.finish(blocks, properties=program.properties & ~Property.PARALLEL_COPIES)


lower_parameters = Pass(
    "lower-parameters", _lower_parameters, needs=Property.CALLS, gives=Property.BLOCK_PARAMETERS
)


def _storage(operand: Operand) -> Hashable:
    """A key for where an operand lives. Operands with different keys cannot overlap."""
    if isinstance(operand, VReg):
        return operand.index
    if isinstance(operand, VFlag):
        return ~operand.index
    return "constant" if isinstance(operand, Imm | FlagImm) else "physical"


def _save(e: Editor, source: Operand) -> Operand:
    spare = e.register(source.type) if isinstance(source, RegisterOperand) else e.flag()
    e.copy(spare, source)
    return spare


def _sequentialize(e: Editor, copy: Instruction) -> None:
    """Emits a parallel copy as moves, in an order that overwrites nothing still to be read."""
    pairs = zip(copy.results, copy.sources, strict=True)
    moves = [[to, source] for to, source in pairs if to != source and not isinstance(to, Null)]
    readers = Counter(_storage(source) for _, source in moves)
    blocked: dict[Hashable, list[list[Operand]]] = {}
    for move in moves:
        blocked.setdefault(_storage(move[0]), []).append(move)
    free = [storage for storage in reversed(blocked) if not readers[storage]]

    def release(source: Operand) -> None:
        readers[storage := _storage(source)] -= 1
        if not readers[storage] and storage in blocked:
            free.append(storage)

    unsaved = iter(moves)
    while blocked:
        if free:
            for target, source in blocked.pop(free.pop()):
                e.copy(target, source)
                release(source)
        else:  # only cycles are left: a spare register opens one
            move = next(move for move in unsaved if _storage(move[0]) in blocked)
            source, move[1] = move[1], _save(e, move[1])
            readers[_storage(move[1])] += 1
            release(source)


class _Copies:
    """The copies whose two sides are still equal, in a run of blocks with one way into each."""

    def __init__(self) -> None:
        self._held: dict[Hashable, object] = {}  # the copy that last wrote each register
        self._readers: dict[Hashable, list[Hashable]] = {}  # the registers copied from each

    def drop_repeats(self, step: Instruction) -> Instruction:
        """Takes from a parallel copy what would change nothing, and notes what a step writes."""
        is_copy = step.opcode is PARALLEL_COPY and not step.predicate
        if is_copy:
            pairs = [
                (target, source)
                for target, source in zip(step.results, step.sources, strict=True)
                if self._held.get(storage_key(target)) != (target, source, lanes_of(step))
            ]
            if len(pairs) < len(step.results):
                targets, sources = ([pair[side] for pair in pairs] for side in (0, 1))
                step = attrs.evolve(step, results=targets, sources=sources)
            for target, source in pairs:
                if type(target) is VReg and type(source) in (VReg, Imm):
                    self._readers.setdefault(storage_key(source), []).append(target.index)
                    self._held[target.index] = target, source, lanes_of(step)
                else:
                    self._held.pop(storage_key(target), None)
        for key in map(storage_key, step.results if self._held else ()):
            for stale in self._readers.pop(key, ()) if key != NO_KEY else ():
                self._held.pop(stale, None)
            if not is_copy:
                self._held.pop(key, None)
        return step


def _constants_on_entry(program: Program, targets: list[list[int]]) -> dict[int, Instruction]:
    """For blocks that copy constants, a copy of those that every lane has in place on entry."""
    last: list[dict[int, tuple[Operand, Operand] | None]] = []  # each block's last writes
    wanted: dict[int, set[int]] = {}
    shared: set[int] = set()  # the registers in which a lane may change another's element
    for position, block in enumerate(program.blocks):
        last.append({})
        for step in block.instructions:
            is_copy = step.opcode is PARALLEL_COPY and not step.predicate
            for at, target in enumerate(step.results):
                key = storage_key(target)
                if not (
                    type(target) is VReg
                    and is_plain(step, program.width)
                    and is_own_element(target, program.registers[key].type)
                ):
                    shared.add(key)
                is_constant = is_copy and type(step.sources[at]) is Imm
                last[-1][key] = (target, step.sources[at]) if is_constant else None
                if is_constant:
                    wanted.setdefault(position, set()).add(key)
    sources: list[list[int]] = [[] for _ in targets]
    for position, following in enumerate(targets):
        for successor in following:
            sources[successor].append(position)

    def find(position: int, key: int) -> tuple[Operand, Operand] | None:
        def earlier(block: int) -> list[int]:
            return [] if key in last[block] or abs(block - position) > _FURTHEST else sources[block]

        ends = (b for b in closure(sources[position], earlier) if not (b and earlier(b)))
        found = {last[block].get(key) for block in ends}
        return found.pop() if len(found) == 1 else None

    copies = {}
    for position, keys in wanted.items():
        if position and (
            held := [*filter(None, (find(position, k) for k in sorted(keys - shared)))]
        ):
            results, constants = zip(*held, strict=True)
            copies[position] = Instruction(PARALLEL_COPY, results, constants, program.width)
    return copies


def _drop_repeated_copies(program: Program) -> Program:
    """Drops the copies that an earlier branch to the same block has made already."""
    if any(block.parameters for block in program.blocks):
        return program
    targets, blocks, copies = successors(program), [], _Copies()
    entries = Counter(target for each in targets for target in each)
    constants = _constants_on_entry(program, targets) if last_latches(targets) else {}
    for position, block in enumerate(program.blocks):
        # Only then can no other block run between the two.
        follows = position and min(targets[position - 1], default=0) == position
        if not (follows and entries[position] == 1):
            copies = _Copies()
        if position in constants:
            copies.drop_repeats(constants[position])
        blocks.append(with_code(block, [*map(copies.drop_repeats, block.instructions)]))
    return with_blocks(program, blocks)


def _lower_parallel_copies(program: Program) -> Program:
    e = Editor(_drop_repeated_copies(program))

    def expand(instruction: Instruction) -> bool:
        if instruction.opcode is PARALLEL_COPY:
            _sequentialize(e, instruction)
        return instruction.opcode is PARALLEL_COPY

    return e.rewrite(expand)


lower_parallel_copies = Pass(
    "lower-parallel-copies",
    _lower_parallel_copies,
    needs=Property.CALLS,
    gives=Property.PARALLEL_COPIES,
)
