"""Global value numbering: reuses a value where a later instruction would give the same."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Hashable
from typing import NamedTuple

from ir import opcodes
from ir.analysis.lanes import key_of
from ir.analysis.memory import Memory, advance, version
from ir.analysis.values import PURE, is_bare
from ir.blocks import Block
from ir.instruction import Instruction
from ir.opcodes import Trait
from ir.operands import PACKED, Imm, Null, Operand, VFlag, VReg
from ir.passes.base import Pass
from ir.passes.editor import Walk
from ir.program import Program, Property

_MOST_FLAGS_BETWEEN = 2  # past that, to compare again is cheaper than to hold a flag
_MOST_HELD_SUMS = 4  # of one value and a constant; to add again is cheaper than to hold more
_ALL = opcodes.OPCODES.values()
_LOADS = (opcodes.LOAD, opcodes.SURFACE_READ, opcodes.IMAGE_READ, *opcodes.SAMPLING)
_SUBGROUP = frozenset(op for op in _ALL if op.has(Trait.CROSS_LANE))
_COMMUTATIVE = frozenset(op for op in _ALL if op.has(Trait.COMMUTATIVE))
_SHARED = (PURE | _SUBGROUP | set(_LOADS)) - {opcodes.UNDEF, opcodes.PARALLEL_COPY}
# Their bits are the same for signed and unsigned integers.
_SIGNLESS = frozenset(opcodes.OPCODES[n] for n in ("add", "sub", "mul", "shl", "and", "or", "xor"))


class _Earlier(NamedTuple):
    """The results of an instruction that a later one may reuse, and where it stands."""

    results: list[Operand]
    block: int
    flags: int  # how many had been written


class _Numbering(Walk):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self._known: dict[Hashable, _Earlier] = {}
        self._memory = Memory(program)
        self._held: dict[int, set[int]] = {}  # by value, its sums that outlive a loop
        self._flags = self._epoch = 0
        self._equal_flags: dict[int, int] = {}  # for a comparison that is made again, the first

    def enter(self, block: Block) -> None:
        self._epoch = self._memory.epochs[self.block]

    def visit(self, instruction: Instruction) -> None:
        self._epoch = advance(self._epoch, self._memory.changed_by(instruction))
        results = [result for result in instruction.writes() if type(result) is not Null]
        has_flag = bool(results) and type(results[-1]) is VFlag
        if results and (key := self._key(instruction, results)) is not None:
            earlier = self._known.get(key)
            if (
                earlier
                and self._serves(earlier, has_flag or instruction.opcode in _SUBGROUP, has_flag)
                and self._may_hold(earlier, instruction)
            ):
                for result, same in zip(results, earlier.results, strict=True):
                    self.replace(result, same)
                return
            if earlier and has_flag and instruction.opcode not in _SUBGROUP:  # lanes may differ
                first = key_of(earlier.results[-1])
                self._equal_flags[key_of(results[-1])] = self._equal_flags.get(first, first)
            # The blocks that the earlier one dominates are done, or a later one serves as well.
            self._known[key] = _Earlier(results, self.block, self._flags + has_flag)
        self._flags += has_flag
        self.code.append(instruction)

    def _serves(self, earlier: _Earlier, is_local: bool, has_flag: bool) -> bool:
        if has_flag and self._flags - earlier.flags > _MOST_FLAGS_BETWEEN:
            return False
        if is_local:
            return earlier.block == self.block
        return self.graph.dominates(earlier.block, self.block)

    def _may_hold(self, earlier: _Earlier, step: Instruction) -> bool:
        """Whether a value is worth a register up to here.

        Unrolled code has many addresses of one base, which would crowd a loop that they outlive.
        """
        if step.opcode is not opcodes.ADD or type(step.sources[1]) is not Imm:
            return True
        if self._loops_before[self.block] <= self._loops_before[earlier.block]:
            return True
        held = self._held.setdefault(key_of(step.sources[0]), set())
        if len(held) < _MOST_HELD_SUMS:
            held.add(key_of(earlier.results[0]))
        return key_of(earlier.results[0]) in held

    @functools.cached_property
    def _loops_before(self) -> list[int]:
        """For each block, how many edges lead back from the blocks before it in the layout."""
        repeats = (min(to, default=n + 1) <= n for n, to in enumerate(self.graph.successors))
        return list(itertools.accumulate(repeats, initial=0))

    def _key(self, step: Instruction, results: list[Operand]) -> Hashable | None:
        """A key that instructions with equal results have in common; None if not shareable."""
        opcode, values = step.opcode, self.values
        if opcode not in _SHARED or step.volatile or not all(map(values.is_value, results)):
            return None
        if not all(map(values.is_stable, step.sources)):
            return None
        kinds = [getattr(result, "type", None) for result in step.results]
        first = kinds[0]
        signless = opcode in _SIGNLESS and first is not None and first.is_integer and is_bare(step)
        sources = [_source_key(source, signless) for source in step.sources]
        if self._equal_flags and opcode not in _SUBGROUP:
            for at, source in enumerate(step.sources):
                if type(source) is VFlag and key_of(source) in self._equal_flags:
                    sources[at] = 2, ~self._equal_flags[key_of(source)]
        if opcode in _COMMUTATIVE:
            sources.sort()
        return (
            opcode,
            first.size if first and signless else tuple(kind and kind._value_ for kind in kinds),
            tuple(type(result) is Null for result in step.results),
            tuple(sources),
            step.saturate,
            step.contract,
            step.modifier and step.modifier.condition,
            version(self._epoch, self._memory.space(step)) if opcode in _LOADS else None,
        )


def _source_key(source: Operand, signless: bool) -> tuple[int | str | tuple[int, ...], ...]:
    """A source as plain data, since operands are slow to hash. Any two keys can be ordered."""
    if type(source) is VReg:
        region = source.region
        shape = () if region is PACKED else (region.vstride, region.width, region.hstride)
        kind = source.type.size if signless else source.type._value_
        return 0, source.index, source.offset, shape, kind, source.negate, source.absolute
    if type(source) is Imm:
        return 1, source.bits, "" if signless else source.type._value_
    return (2, source.index) if type(source) is VFlag else (3, repr(source))


def _share(program: Program) -> Program:
    walk = _Numbering(program)
    return walk.finish(walk.walk_blocks())


share_subexpressions = Pass("share-subexpressions", _share, needs=Property.CALLS)
