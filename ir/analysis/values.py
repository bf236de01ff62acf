"""Finds the SSA values: lane variables with one unpredicated definition that every read follows.

A value means the same wherever a lane reads it. So does a payload register that nothing writes,
which is *invariant*. Passes treat every other register and flag as memory.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any

from ir import opcodes
from ir.analysis.cfg import flow_graph
from ir.analysis.lanes import NO_KEY, is_own_element, is_plain, key_of
from ir.analysis.liveness import BlockUse, Liveness
from ir.blocks import Block, Branch
from ir.declarations import RegisterClass
from ir.garbage import forget_with
from ir.instruction import Instruction, PredicateMode
from ir.opcodes import Role, Trait
from ir.operands import FlagImm, Format, Imm, Operand, Span, Surface, Symbol, VFlag, VReg, typed
from ir.program import Program

# By identity: hashing a program costs more than analysing it.
_ANALYSES: dict[int, dict[type, Any]] = {}


class PerProgram(type):
    """A metaclass that keeps an analysis for as long as its program lives, so that passes share it.

    `Analysis(program)` gives one object for each program object.

    An analysis must not refer to its program, or neither would ever be freed.
    """

    def __call__(cls, program: Program) -> Any:
        known = _ANALYSES.get(id(program))
        if known is None:
            forget_with(program, _ANALYSES)
            known = _ANALYSES[id(program)] = {}
        if cls not in known:
            known[cls] = super().__call__(program)
        return known[cls]


_IMPURE = Trait.READS_MEMORY | Trait.WRITES_MEMORY | Trait.ORDERS | Trait.CROSS_LANE
# A lane's results depend on its sources alone.
PURE = frozenset(opcode for opcode in opcodes.OPCODES.values() if not opcode.has(_IMPURE))
_CONSTANTS = (Imm, FlagImm, Symbol, Surface, Format)
_TYPED_SOURCES = {
    opcode: [at for at, role in enumerate(opcode.sources) if role is Role.VALUE]
    for opcode in opcodes.OPCODES.values()
}


def is_bare(instruction: Instruction) -> bool:
    """Whether an instruction is just its opcode on one type: no predicate, saturation or modifier.

    A `cmp` may have its condition.
    """
    opcode = instruction.opcode
    if instruction.predicate or instruction.saturate:
        return False
    if instruction.modifier and opcode is not opcodes.CMP:
        return False
    sources = typed(instruction.sources)
    for source in sources:
        if getattr(source, "negate", False) or getattr(source, "absolute", False):
            return False
    if positions := _TYPED_SOURCES[opcode]:
        has_result = opcode.results == (Role.VALUE,)
        wanted = (typed(instruction.results)[0] if has_result else sources[positions[0]]).type
        for at in positions:
            if sources[at].type is not wanted:
                return False
    return True


class Values(metaclass=PerProgram):
    """The SSA values of a program, and where each is defined.

    Its tables are keyed by `key_of` and are shared, so copy one to change it.
    """

    def __init__(self, program: Program) -> None:
        self.graph = graph = flow_graph(program.blocks)
        self.definitions: dict[int, Instruction | None] = {}  # None for a block parameter
        self.def_blocks: dict[int, int] = {}  # the block of a value's definition
        self.reads: dict[int, int] = {}
        self.read_elsewhere: set[int] = set()  # the values that another block reads
        self.modified: set[int] = set()  # what is read with negate or absolute
        self.memory: set[int] = set()  # what is not a lane variable
        self.predicated: set[int] = set()  # what is written under a predicate
        self._registers, self._width = program.registers, program.width
        self._spoilt: set[int] = set()
        for number in (*graph.order, *graph.unreachable):
            self._scan(program.blocks[number], number, True)
        for function in program.functions:
            for block in function.blocks:
                self._scan(block, 0, False)
        payload = program.payload
        given = (payload.header, payload.uniforms, *payload.local_ids)
        for entry in (*given, *(value.register for value in payload.values)):
            if type(entry) is VReg:
                self.memory.add(entry.index)
        self.invariants = {
            key
            for key in self.memory
            if key >= 0
            and key not in self.definitions
            and self._registers[key].kind is RegisterClass.payload
        }
        self.variables = (self._spoilt | self.predicated) - self.memory  # those not in SSA form
        self.memory -= self.invariants
        for key in (*self.variables, *self.memory):
            self.definitions.pop(key, None)

    def is_value(self, operand: Operand) -> bool:
        return key_of(operand) in self.definitions

    def is_stable(self, operand: Operand) -> bool:
        """Whether an operand is a value, a constant or invariant, and so may be read later."""
        key = key_of(operand)
        return key in self.definitions or key in self.invariants or type(operand) in _CONSTANTS

    def definition(self, operand: Operand) -> Instruction | None:
        """The instruction that gives a value. It may see the bits as another type."""
        return self.definitions.get(key_of(operand))

    def uses(self, operand: Operand) -> int:
        """How many operands read the virtual register or flag."""
        return self.reads.get(key_of(operand), 0)

    def _scan(self, block: Block, number: int, in_kernel: bool) -> None:
        width, read, write = self._width, self._read, self._write
        write(block.parameters, None, number, in_kernel)
        for instruction in block.instructions:
            plain = in_kernel and is_plain(instruction, width)
            read(instruction.sources, number, plain)
            if predicate := instruction.predicate:
                read((predicate.flag,), number, plain and predicate.mode is PredicateMode.lane)
                self.predicated.update(k for k in map(key_of, instruction.writes()) if k != NO_KEY)
            write(instruction.results, instruction, number, plain)
            if instruction.modifier:
                write((instruction.modifier.flag,), instruction, number, plain)
        if terminator := block.terminator:
            read(terminator.reads(), number, in_kernel)
            if type(terminator) is Branch and terminator.predicate.mode is not PredicateMode.lane:
                flag = terminator.predicate.flag
                self.memory.update([~flag.index] if type(flag) is VFlag else ())

    def _key(self, operand: Operand, plain: bool) -> int:
        """Gives an operand's key, and notes it as memory if it reaches past its own lane."""
        if type(operand) is VReg:
            key = operand.index
            if operand.negate or operand.absolute:
                self.modified.add(key)
            plain = plain and is_own_element(operand, self._registers[key].type, 0, self._width)
        elif type(operand) is VFlag:
            key = ~operand.index
        elif type(operand) is Span and type(operand.start) is VReg:
            key, plain = operand.start.index, False
        else:
            return NO_KEY
        if not plain:
            self.memory.add(key)
        return key

    def _read(self, operands: Iterable[Operand], block: int, plain: bool) -> None:
        for operand in operands:
            if type(operand) is not Imm and (key := self._key(operand, plain)) != NO_KEY:
                self.reads[key] = self.reads.get(key, 0) + 1
                def_block = self.def_blocks.get(key)
                if def_block != block:
                    self.read_elsewhere.add(key)
                    if def_block is None or not (
                        self.graph.dominates(def_block, block) or self.graph.rank[block] < 0
                    ):
                        self._spoilt.add(key)

    def _write(
        self, operands: Iterable[Operand], writer: Instruction | None, block: int, plain: bool
    ) -> None:
        for operand in operands:
            if (key := self._key(operand, plain)) != NO_KEY:
                if key in self.definitions or self.graph.rank[block] < 0:
                    self._spoilt.add(key)
                self.definitions[key], self.def_blocks[key] = writer, block


def liveness_of(blocks: Sequence[Block], wanted: Container[int]) -> Liveness:
    """The liveness of the `wanted` lane variables, which are known by `key_of`."""

    def keys(operands: Iterable[Operand]) -> list[int]:
        return [key for key in map(key_of, operands) if key in wanted]

    def steps(block: Block) -> Iterator[tuple[list[int], list[int]]]:
        yield [], keys(block.parameters)
        for step in block.instructions:
            if step.predicate:
                yield keys(step.reads()), []
            else:
                yield keys(step.sources), keys(step.writes() if step.modifier else step.results)
        yield keys(block.terminator.reads() if block.terminator else ()), []

    successors = flow_graph(blocks).successors
    return Liveness([BlockUse(steps(b), s) for b, s in zip(blocks, successors, strict=True)])
