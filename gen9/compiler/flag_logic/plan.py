"""Chooses a form for each flag that is an SSA value. Every other flag stays a flag."""

from __future__ import annotations

import bisect
import enum
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from ir import opcodes
from ir.analysis.values import Values
from ir.blocks import Branch
from ir.instruction import Condition, Instruction
from ir.operands import (
    Flag,
    FlagImm,
    Imm,
    Null,
    Operand,
    PhysicalFlag,
    RegisterOperand,
    Span,
    VFlag,
    VReg,
)
from ir.program import Program

ANY_FLAG = (VFlag, PhysicalFlag, FlagImm)
LOGIC = {
    opcodes.FLAG_MOV: "mov",
    opcodes.FLAG_NOT: "not",
    opcodes.FLAG_AND: "and",
    opcodes.FLAG_OR: "or",
    opcodes.FLAG_XOR: "xor",
}
_OPPOSITES = {
    Condition(a): Condition(b)
    for pair in (("eq", "ne"), ("lt", "ge"), ("gt", "le"))
    for a, b in (pair, pair[::-1])
}

Position: TypeAlias = tuple[int, int]  # a block's number, and a position in it


class Truth(NamedTuple):
    """A flag or its inverse. No flag stands for false."""

    flag: Flag | None
    invert: bool = False

    @property
    def number(self) -> int:
        """The virtual flag's index, or -1."""
        return self.flag.index if isinstance(self.flag, VFlag) else -1

    def flipped(self, flip: bool = True) -> Truth:
        return Truth(self.flag, self.invert != flip)


class _LogicNode(NamedTuple):
    """An operation on flags that does not reduce to one of its operands."""

    name: str
    operands: tuple[Truth, ...]


class Way(enum.IntEnum):
    """How an operand gets into a chain's flag, best first."""

    REPEAT = 0  # its comparison runs again
    INHERIT = 1  # its own flag, which nothing else reads, becomes the chain's
    MASK = 2  # its mask is tested


class Chain(NamedTuple):
    """Two comparisons into `result.flag`: `head`, then `tail` in the lanes that it leaves open."""

    result: Truth
    head: Truth
    head_way: Way
    tail: Truth
    tail_way: Way


def has_two_flags(instruction: Instruction) -> bool:
    """Whether an instruction needs two flag fields, where the EU has one.

    A `select` uses the predicate's field itself, so there even one flag counts twice.
    """
    predicate, modifier = instruction.predicate, instruction.modifier
    return predicate is not None and (
        instruction.opcode is opcodes.SELECT or bool(modifier and modifier.flag != predicate.flag)
    )


def needs_lowering(program: Program) -> bool:
    """Whether a program uses flags in any way that the EU cannot."""
    for block in program.blocks:
        end = block.terminator
        if any(isinstance(parameter, ANY_FLAG) for parameter in block.parameters) or (
            isinstance(end, Branch) and isinstance(end.predicate.flag, FlagImm)
        ):
            return True
        for instruction in block.instructions:
            if (
                has_two_flags(instruction)
                or any(isinstance(result, ANY_FLAG) for result in instruction.results)
                or any(isinstance(operand, FlagImm) for operand in instruction.reads())
                or instruction.opcode in LOGIC
            ):
                return True
    return False


def opposite(comparison: Instruction) -> Condition | None:
    """The condition that holds just where this one fails. NaNs rule most out for floats."""
    assert comparison.modifier is not None
    condition, source = comparison.modifier.condition, comparison.sources[0]
    assert isinstance(source, RegisterOperand | Imm)
    is_ordered = condition not in (Condition.eq, Condition.ne)
    return None if is_ordered and source.type.is_float else _OPPOSITES.get(condition)


class FlagPlan:
    """The form of each truth value in a program. Flags are known by index."""

    def __init__(self, program: Program) -> None:
        self._program, self._values = program, Values(program)
        self.comparisons: dict[int, Instruction] = {}
        self.logic: dict[int, Instruction] = {}
        self.copied: set[int] = set()  # by an edge or a parallel copy
        self.nodes: dict[int, _LogicNode] = {}  # operands come before their users
        self.chains: dict[int, Chain] = {}
        self.wanted_as_flag: set[int] = set()
        self.wanted_as_mask: set[int] = set()
        self._aliases: dict[int, Truth] = {}
        self._sites: dict[int, Position] = {}
        self._register_writes: dict[int, list[Position]] = {}
        self._uses: Counter[int] = Counter()
        self._find_definitions()
        for index in self._operands_first():
            self._reduce(index)
        self._find_uses()
        for index in self.nodes:
            self._choose_chain(index)
        for index in reversed(self.nodes):
            self._want_operands(index)

    def truth(self, flag: Operand) -> Truth:
        if isinstance(flag, FlagImm):
            return Truth(None, flag.value)
        assert isinstance(flag, VFlag | PhysicalFlag)
        return (isinstance(flag, VFlag) and self._aliases.get(flag.index)) or Truth(flag)

    def has_mask(self, index: int) -> bool:
        """Whether a flag's definition writes a mask."""
        return index in self.copied or (
            index in self.wanted_as_mask and (index in self.nodes or index in self.comparisons)
        )

    def can_repeat(self, truth: Truth, site: Position) -> bool:
        """Whether one `cmp` of the original sources gives a truth value at that site."""
        comparison = self.comparisons.get(truth.number)
        if comparison is None or (truth.invert and opposite(comparison) is None):
            return False
        return all(self._lasts(s, self._sites[truth.number], site) for s in comparison.sources)

    def _lasts(self, source: Operand, start: Position, end: Position) -> bool:
        if self._values.is_stable(source):
            return True
        if not isinstance(source, VReg) or start[0] != end[0]:
            return False
        writes = self._register_writes.get(source.index, [])
        return bisect.bisect(writes, start) == bisect.bisect_left(writes, end)

    def _find_definitions(self) -> None:
        for number, block in enumerate(self._program.blocks):
            self.copied.update(self._note_writes(block.parameters, (number, -1)))
            for position, instruction in enumerate(block.instructions):
                flags = self._note_writes(instruction.writes(), (number, position))
                if not flags or instruction.predicate:
                    continue
                opcode = instruction.opcode
                if opcode is opcodes.PARALLEL_COPY:
                    self.copied.update(flags)
                elif opcode in LOGIC or opcode is opcodes.UNDEF:
                    self.logic[flags[0]] = instruction
                elif opcode is opcodes.CMP and isinstance(instruction.results[0], Null):
                    self.comparisons[flags[0]] = instruction

    def _note_writes(self, operands: Iterable[Operand], site: Position) -> list[int]:
        """Records the writes of some operands, and returns the flags among them that are values."""
        flags = []
        for operand in operands:
            operand = operand.start if isinstance(operand, Span) else operand
            if isinstance(operand, VReg):
                self._register_writes.setdefault(operand.index, []).append(site)
            elif isinstance(operand, VFlag) and self._values.is_value(operand):
                self._sites[operand.index] = site
                flags.append(operand.index)
        return flags

    def _operands_first(self) -> Iterator[int]:
        """Yields the flag logic with operands first. The layout may put a def after its use."""
        seen: set[int] = set()
        stack = [(index, False) for index in reversed(self.logic)]
        while stack:
            index, is_ready = stack.pop()
            if is_ready:
                yield index
            elif index in self.logic and index not in seen:
                seen.add(index)
                stack.append((index, True))
                stack += [
                    (s.index, False) for s in self.logic[index].sources if isinstance(s, VFlag)
                ]

    def _reduce(self, index: int) -> None:
        instruction = self.logic[index]
        name = LOGIC.get(instruction.opcode, "mov")
        truths = [self.truth(source) for source in instruction.sources] or [Truth(None)]
        truths.sort(key=lambda truth: truth.flag is None)
        first, last = truths[0], truths[-1]
        if len(truths) == 1:
            same = first.flipped(name == "not")
        elif last.flag is not None:
            self.nodes[index] = _LogicNode(name, (first, last))
            return
        elif name == "xor":
            same = first.flipped(last.invert)
        else:
            same = first if last.invert == (name == "and") else last
        if same.flag is None or same.number in self._sites:
            self._aliases[index] = same
        else:  # it may change before this one is read
            self.nodes[index] = _LogicNode("mov", (same,))

    def _find_uses(self) -> None:
        for number, block in enumerate(self._program.blocks):
            for position, instruction in enumerate(block.instructions):
                if instruction.predicate:
                    self._use(instruction.predicate.flag, self.wanted_as_flag)
                for source in instruction.sources:
                    if isinstance(source, VFlag):
                        self._use_source(instruction, source, (number, position))
            if isinstance(block.terminator, Branch):
                self._use(block.terminator.predicate.flag, self.wanted_as_flag)
            for edge in block.edges:
                for argument in edge.arguments:
                    if isinstance(argument, VFlag):
                        self._use(argument, self.wanted_as_mask)
        for index, node in reversed(self.nodes.items()):
            if self._uses[index]:
                self._uses.update(operand.number for operand in node.operands)

    def _use_source(self, instruction: Instruction, source: VFlag, site: Position) -> None:
        if self.defined_by_logic(instruction) is not None:
            return
        if instruction.opcode is opcodes.SELECT:
            self._use(source, self.wanted_as_flag)
        elif self.repeats_source(instruction, site):
            self._uses[self.truth(source).number] += 1
        else:
            self._use(source, self.wanted_as_mask)

    def _use(self, flag: Operand, wanted: set[int]) -> None:
        index = self.truth(flag).number
        self._uses[index] += 1
        wanted.add(index)

    def defined_by_logic(self, instruction: Instruction) -> int | None:
        """The flag that an instruction defines, if it is flag logic."""
        result = instruction.results[0] if instruction.results else None
        return result.index if isinstance(result, VFlag) and result.index in self.logic else None

    def repeats_source(self, instruction: Instruction, site: Position) -> bool:
        """Whether an instruction is a `flag_mov` that its source's comparison can replace."""
        return (
            instruction.opcode is opcodes.FLAG_MOV
            and instruction.predicate is None
            and self.can_repeat(self.truth(instruction.sources[0]), site)
        )

    def _choose_chain(self, index: int) -> None:
        node, site = self.nodes[index], self._sites[index]
        if node.name not in ("and", "or") or not self._uses[index]:
            return
        options = []
        for invert in (False, True):
            a, b = (operand.flipped(invert) for operand in node.operands)
            for head, tail in ((a, b), (b, a)):
                flag, head_way = VFlag(index), self._way(head, site)
                if head_way is Way.MASK and (inherited := self._spare_flag(head, site)):
                    flag, head_way = inherited, Way.INHERIT
                options.append(
                    Chain(Truth(flag, invert), head, head_way, tail, self._way(tail, site))
                )
        best = min(options, key=lambda chain: chain.head_way + chain.tail_way)
        if not best.head_way is best.tail_way is Way.MASK:
            self.chains[index] = best

    def _way(self, truth: Truth, site: Position) -> Way:
        return Way.REPEAT if self.can_repeat(truth, site) else Way.MASK

    def _spare_flag(self, truth: Truth, site: Position) -> VFlag | None:
        """A flag that holds a truth value, and may be overwritten at that site."""
        index = truth.number
        if index not in self.chains and index not in self.comparisons:
            return None
        if self._uses[index] > 1 or self._sites[index][0] != site[0]:
            return None
        held = self.chains[index].result if index in self.chains else Truth(truth.flag)
        return VFlag(held.number) if held.invert == truth.invert else None

    def _want_operands(self, index: int) -> None:
        if index not in self.wanted_as_flag and index not in self.wanted_as_mask:
            self.chains.pop(index, None)
        elif index in self.wanted_as_mask or index not in self.chains:
            self.chains.pop(index, None)
            self.wanted_as_mask.add(index)
            self.wanted_as_mask.update(operand.number for operand in self.nodes[index].operands)
        else:
            _, head, head_way, tail, tail_way = self.chains[index]
            for truth, way in ((head, head_way), (tail, tail_way)):
                if way is Way.INHERIT:
                    self.wanted_as_flag.add(truth.number)
                elif way is Way.MASK:
                    self.wanted_as_mask.add(truth.number)
