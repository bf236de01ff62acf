"""Range analysis of integers, and the bounds checks that an `index` instruction then needs."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias, cast

from ir import opcodes
from ir.analysis.lanes import key_of
from ir.analysis.polynomials import Polynomials
from ir.analysis.ranges import RULES, Range, anything, exactly, union, where, wrapped
from ir.analysis.values import PerProgram, Values, is_bare
from ir.analysis.worklist import Worklist, closure
from ir.blocks import Branch
from ir.declarations import LONGEST_DIMENSION
from ir.identities import NEGATED, SWAPPED
from ir.instruction import Instruction, PredicateMode
from ir.mixed_types import is_modified
from ir.opcodes import INDEX
from ir.operands import PACKED, SCALAR, FlagImm, Imm, Operand, Symbol, Typed, VReg, typed
from ir.program import Program
from ir.types import Type, i32, u32

_EXACT_ROUNDS = 2  # how often a block parameter may grow before it is widened
_MOST_ROUNDS = 8  # and before it is given up
_MOST_FACTS = 4  # kept for one value at one block
_MOST_TESTED = 32  # values with facts at one block
_DEEPEST = 6  # steps of logic that are followed from a branch to its comparisons


class Bound(NamedTuple):
    """How great an integer can be, and how many of its low bits are zero, in every lane."""

    greatest: int  # taken as unsigned
    zeros: int  # low bits


class _Fact(NamedTuple):
    """A comparison of a value with `other`, in that one's type, which a branch shows to hold."""

    condition: str
    other: Typed


_Facts: TypeAlias = dict[int, tuple[_Fact, ...]]  # by the value


def split_constant(values: Values, operand: Operand) -> tuple[Operand | None, int]:
    """A base and a constant whose sum wraps to the integer `operand`.

    With a base, the constant is signed. With none, it is the operand's unsigned value.
    """
    base = cast("Typed", operand)
    type, constant = base.type, 0
    if is_modified(base):
        return operand, 0
    while (step := values.definition(base)) and is_bare(step):
        sources = typed(step.sources)
        if not all(map(values.is_stable, sources)):
            break
        if step.opcode is opcodes.MOV:
            base = sources[0]
        elif step.opcode not in (opcodes.ADD, opcodes.SUB) or sources[0].type.is_float:
            break
        elif isinstance(sources[1], Imm):
            base = sources[0]
            constant += sources[1].bits if step.opcode is opcodes.ADD else -sources[1].bits
        elif isinstance(sources[0], Imm) and step.opcode is opcodes.ADD:
            base, constant = sources[1], constant + sources[0].bits
        else:
            break
    if isinstance(base, Imm):
        return None, (base.bits + constant) & type.all_ones
    return base if base.type is type else base.view(type), int(type.signed.from_bits(constant))


class Bounds(metaclass=PerProgram):
    """The range of each integer SSA value of a program, worked out when it is first asked for.

    Given a `block`, a place in the layout, a method heeds the comparisons on the way there.
    """

    def __init__(self, program: Program) -> None:
        self._values = values = Values(program)
        self._lengths = {Symbol(u.name) for u in program.uniforms if u.measures is not None}
        self._blocks, self._registers = program.blocks, program.registers
        self._size, self._width = program.workgroup_size, program.width
        self._invocations = program.invocations
        self._local_ids = {
            (entry.index, entry.offset): size
            for entry, size in zip(program.payload.local_ids, self._size, strict=True)
            if isinstance(entry, VReg) and entry.index in values.invariants
        }
        self._ranges: dict[int, Range] = {}
        self._facts: dict[int, _Facts] = {0: {}}  # at the start of each block

    def of(self, operand: Operand, block: int | None = None) -> Bound:
        """The bound of an operand."""
        found = self.range(operand, block)
        type = cast("Typed", operand).type
        greatest = found.high if found.low >= 0 else type.all_ones >> found.zeros << found.zeros
        return Bound(greatest, found.zeros)

    def ends(self, operand: Operand, block: int | None = None) -> tuple[int, int]:
        """The least and the greatest value of an integer operand, in its own type."""
        return self.range(operand, block).ends(cast("Typed", operand).type)

    def range(self, operand: Operand, block: int | None = None) -> Range:
        """The range of an operand's bits."""
        seen = cast("Typed", operand)
        if type(seen) is Imm:
            return exactly(seen.bits, seen.type)
        return self._range(seen, {} if block is None else self._facts_at(block))

    def is_below(
        self, number: Operand, limit: Operand, block: int, polynomials: Polynomials
    ) -> bool:
        """Whether one 32-bit integer is less than another, both taken as unsigned."""
        a, b = typed([number, limit])
        values, key = self._values, key_of(number)
        if self._shows_below(a, b, self._facts_at(block), polynomials):
            return True
        if is_modified(a) or key not in self._arguments or key not in values.definitions:
            return False
        # A loop's counter is tested on the edges that lead to it.
        own, other = values.def_blocks[key], values.def_blocks.get(key_of(limit), 0)
        is_earlier = own != other and values.graph.dominates(other, own)
        return is_earlier and all(
            self._shows_below(x, b, facts, polynomials) for x, facts in self._inputs(key)
        )

    def _shows_below(
        self, number: Typed, limit: Typed, facts: _Facts, polynomials: Polynomials
    ) -> bool:
        greatest = self._range(number, facts).ends(u32)[1]
        if greatest < self._range(limit, facts).ends(u32)[0]:
            return True
        of = polynomials.of
        wanted = of(number), of(limit)
        return None not in wanted and any(
            (of(VReg(key, other.type)), of(other)) == wanted
            for key, known in facts.items()
            for condition, other in known
            if condition == "lt" and (other.type is u32 or greatest <= i32.highest)
        )

    def _range(self, seen: Typed, facts: _Facts) -> Range:
        for key in self._needed(seen, facts):
            if key not in self._ranges:
                self._solve(key)
        return self._read(seen, facts)

    def _needed(self, operand: Operand, facts: _Facts) -> list[int]:
        """The values on whose ranges that of an operand rests."""
        key, known = key_of(operand), self._values.definitions
        keys = [key, *(key_of(fact.other) for fact in facts[key])] if key in facts else [key]
        return [key for key in keys if key >= 0 and key in known]

    def _read(self, operand: Typed, facts: _Facts) -> Range:
        if type(operand) is Imm:
            return exactly(operand.bits, operand.type)
        if type(operand) is not VReg or operand.negate or operand.absolute:
            return anything(operand.type)
        found = self._ranges.get(operand.index)
        if found is None:
            size = self._local_ids.get((operand.index, operand.offset))
            is_id = size and operand.type.size == 2 and operand.region in (PACKED, SCALAR)
            found = (
                wrapped(0, size - 1, 0, operand.type) if size and is_id else anything(operand.type)
            )
        return self._narrow(found, operand, facts) if operand.index in facts else found

    def _narrow(self, found: Range, value: VReg, facts: _Facts) -> Range:
        if self._is_whole(value):
            for condition, other in facts.get(value.index, ()):
                found = where(found, condition, self._read(other, {}), other.type)
        return found

    def _is_whole(self, operand: VReg) -> bool:
        """Whether an operand is a value, or all of a scalar that never changes."""
        declared = self._registers[operand.index]
        return operand.index in self._values.definitions or (
            operand.index in self._values.invariants
            and (operand.region, operand.offset, operand.type.size) == (SCALAR, 0, declared.size)
        )

    # What branches show.

    def _facts_at(self, block: int) -> _Facts:
        graph, path = self._values.graph, []
        while block not in self._facts and block in graph.immediate:
            path.append(block)
            block = graph.immediate[block]
        facts = self._facts.get(block, {})
        for block in reversed(path):
            entries = [at for at in graph.predecessors[block] if not graph.dominates(block, at)]
            if len(entries) == 1:
                facts = _with_facts(facts, list(self._shown(entries[0], block, _DEEPEST)))
            self._facts[block] = facts
        return facts

    def _branch_flag(self, source: int, target: int) -> tuple[Operand, bool] | None:
        """The flag that decides whether a lane takes an edge, and its value if the lane does."""
        branch, targets = self._blocks[source].terminator, self._values.graph.successors[source]
        if not isinstance(branch, Branch) or targets[0] == targets[1]:
            return None
        if branch.predicate.mode is not PredicateMode.lane:
            return None
        return branch.predicate.flag, (target == targets[0]) != branch.predicate.invert

    def _shown(self, source: int, target: int, depth: int) -> Iterator[tuple[int, _Fact]]:
        if decided := self._branch_flag(source, target):
            yield from self._implied(*decided, depth)

    def _implied(self, flag: Operand, holds: bool, depth: int) -> Iterator[tuple[int, _Fact]]:
        """The facts about values that follow where a flag is `holds`."""
        values = self._values
        if not (depth and values.is_value(flag)):
            return
        test = values.definition(flag)
        if test is None:
            yield from self._implied_by_edge(flag, holds, depth - 1)
        elif not is_bare(test):
            return
        elif test.opcode is opcodes.FLAG_NOT:
            yield from self._implied(test.sources[0], not holds, depth - 1)
        elif test.opcode is (opcodes.FLAG_AND if holds else opcodes.FLAG_OR):
            for source in test.sources:
                yield from self._implied(source, holds, depth - 1)
        elif test.modifier and (condition := test.modifier.condition.value) in NEGATED:
            a, b = typed(test.sources)
            if a.type.is_integer and values.is_stable(a) and values.is_stable(b):
                condition = condition if holds else NEGATED[condition]
                if type(a) is VReg and self._is_whole(a):
                    yield a.index, _Fact(condition, b)
                if type(b) is VReg and self._is_whole(b):
                    yield b.index, _Fact(SWAPPED.get(condition, condition), a)

    def _implied_by_edge(
        self, flag: Operand, holds: bool, depth: int
    ) -> Iterator[tuple[int, _Fact]]:
        """The facts of the one edge that can make a parameter `holds`, as after `a && b`."""
        graph, block = self._values.graph, self._values.def_blocks[key_of(flag)]
        if any(graph.rank[source] >= graph.rank[block] for source in graph.predecessors[block]):
            return
        possible = [
            (argument, source)
            for argument, source in self._arguments[key_of(flag)]
            if argument != FlagImm(not holds)
            and self._branch_flag(source, block) != (argument, not holds)
        ]
        if len(possible) == 1:
            ((argument, source),) = possible
            yield from self._implied(argument, holds, depth)
            yield from self._shown(source, block, depth)
            earlier = self._facts_at(graph.immediate[block])
            for key, facts in self._facts_at(source).items():
                yield from ((key, fact) for fact in facts if fact not in earlier.get(key, ()))

    # The solver.

    @functools.cached_property
    def _arguments(self) -> dict[int, list[tuple[Operand, int]]]:
        """What each block parameter is given, with the block that passes it."""
        graph, found = self._values.graph, dict[int, list[tuple[Operand, int]]]()
        for number in graph.order:
            for edge, target in zip(
                self._blocks[number].edges, graph.successors[number], strict=True
            ):
                for parameter, argument in zip(
                    self._blocks[target].parameters, edge.arguments, strict=True
                ):
                    found.setdefault(key_of(parameter), []).append((argument, number))
        return found

    @functools.cached_property
    def _positions(self) -> dict[int, int]:
        return {key: position for position, key in enumerate(self._values.definitions)}

    def _inputs(self, key: int) -> list[tuple[Typed, _Facts]]:
        """The numbers from which a value's range follows, each with the facts that hold there."""
        step, block = self._values.definitions[key], self._values.def_blocks[key]
        if step is None:
            return [
                (
                    cast("Typed", argument),
                    _with_facts(self._facts_at(source), list(self._shown(source, block, _DEEPEST))),
                )
                for argument, source in self._arguments.get(key, ())
            ]
        name = step.opcode.name
        if not (name in RULES or name in ("index", "convert")) or not is_bare(step):
            return []
        numbers = typed(step.sources[name == "select" : 4])
        if name != "mov" and (numbers[0].type.is_float or typed(step.results)[0].type.is_float):
            return []
        facts = self._facts_at(block)
        return [(number, facts) for number in numbers]

    def _solve(self, wanted: int) -> None:
        """Grows the ranges that a value rests on from nothing, until none of them grows."""
        ranges = self._ranges
        inputs: dict[int, list[tuple[Typed, _Facts]]] = {}
        readers: dict[int, list[int]] = {}

        def unsolved(key: int) -> list[int]:
            inputs[key] = self._inputs(key)
            needed = [n for each in inputs[key] for n in self._needed(*each) if n not in ranges]
            for each in needed:
                readers.setdefault(each, []).append(key)
            return needed

        keys = sorted(closure([wanted], unsolved), key=self._positions.__getitem__)
        places = {key: place for place, key in enumerate(keys)}
        queue, rounds = Worklist(range(len(keys))), [0] * len(keys)
        for place in queue:
            key = keys[place]
            old, step = ranges.get(key), self._values.definitions[key]
            type = self._registers[key].type
            if step is None:
                new = self._join(key, inputs[key], rounds[place])
            else:
                if inputs[key]:
                    new = wrapped(*self._result(step, inputs[key]), type)
                else:
                    new = wrapped(0, self._greatest(step, type), 0, type)
                new = union(type, old, new) if old else new
            if new != old:
                ranges[key] = new
                rounds[place] += 1
                for reader in readers.get(key, ()):
                    queue.add(places[reader])

    def _join(self, key: int, inputs: list[tuple[Typed, _Facts]], rounds: int) -> Range:
        type, old = self._registers[key].type, self._ranges.get(key)
        new = old
        for each in inputs:
            if all(n in self._ranges for n in self._needed(*each)):  # else it comes round a loop
                found = self._read(*each)
                new = union(type, new, found) if new else found
        if new is None:
            return anything(type)
        if old is None or new == old or rounds <= _EXACT_ROUNDS:
            return new
        if rounds > _MOST_ROUNDS:
            return anything(type, new.zeros)
        # An end that still moves goes on to the next place where a test may stop it.
        half = type.all_ones >> 1
        stops = [~half, 0, half, type.all_ones]
        for argument, facts in inputs:
            if isinstance(argument, VReg):
                for condition, other in facts.get(argument.index, ()):
                    limit = where(anything(type), condition, self._read(other, {}), other.type)
                    stops += limit.ends(other.type)
        low, high = new.low, new.high
        if low != old.low:
            low = max((stop for stop in stops if stop <= low), default=low - type.all_ones)
        if high != old.high:
            high = min(stop for stop in stops if stop >= high)
        return wrapped(low, high, new.zeros, type)

    def _result(
        self, step: Instruction, inputs: list[tuple[Typed, _Facts]]
    ) -> tuple[int, int, int]:
        """The ends of an instruction's result before it wraps, and its zero bits."""
        name, type = step.opcode.name, typed(step.results)[0].type
        found = [self._read(*each) for each in inputs]
        first, facts = inputs[0]
        if name == "convert":
            return *found[0].ends(first.type), found[0].zeros
        if name == "index":
            return _index_result(inputs[1][0].type, *found)
        if name == "sub" and type.size == first.type.size:
            for condition, other in facts.get(key_of(first), ()):
                if condition in ("gt", "ge") and other == step.sources[1]:
                    most = found[0].ends(type)[1] - found[1].ends(type)[0]
                    return 0, max(most, 0), min(found[0].zeros, found[1].zeros)
        return RULES[name](type, *found)

    def _greatest(self, step: Instruction, type: Type) -> int:
        """The greatest result of an instruction whose sources do not tell."""
        threads = -(-self._invocations // self._width)
        if step.opcode is opcodes.LOCAL_ID:
            return self._size[cast("Imm", step.sources[0]).bits] - 1
        if step.opcode is opcodes.UNIFORM and step.sources[0] in self._lengths:
            return LONGEST_DIMENSION
        greatest = {
            "local_index": self._invocations - 1,
            "subgroup_id": threads - 1,
            "subgroup_lane": self._width - 1,
            "subgroup_size": self._width,
            "num_subgroups": threads,
            "ballot": (1 << self._width) - 1,
        }
        return greatest.get(step.opcode.name, type.all_ones)


def _with_facts(facts: _Facts, more: list[tuple[int, _Fact]]) -> _Facts:
    """Some facts and some more. The oldest are forgotten, so that no table grows with the code."""
    if not more:
        return facts
    facts = dict(facts)
    for key, fact in more:
        facts[key] = (*facts.pop(key, ()), fact)[-_MOST_FACTS:]
    return dict(list(facts.items())[-_MOST_TESTED:])


def _index_result(
    type: Type, base: Range, index: Range, length: Range, stride: Range
) -> tuple[int, int, int]:
    low, high = index.ends(type)
    greatest = base.ends(u32)[1] + high * stride.ends(u32)[1]
    if low < 0 or high >= length.ends(u32)[0] or greatest > u32.all_ones:
        return 0, u32.all_ones, 0
    return 0, greatest, min(base.zeros, index.zeros + stride.zeros)


# The checks of an `index`

OFFSETS = 1 << 32


class Reach(NamedTuple):
    """The range of an offset, in the lanes whose indices are all in bounds."""

    least: int
    greatest: int
    zeros: int  # low bits


class Tests(NamedTuple):
    """The checks under which `base + index * stride`, computed in 32 bits, is an `index`'s result.

    They take the index as a u32: a narrow one is extended, and a 64-bit one is saturated.
    """

    limit: int | None  # the index is below this constant
    length: bool  # the index is below the length, which is not a constant
    product: bool  # index * stride does not overflow
    sum: bool  # nor does adding the base
    reach: Reach

    @property
    def are_needed(self) -> bool:
        return self.limit is not None or self.length or self.product or self.sum


class Indices:
    """Finds the checks that each `index` instruction needs, given the ranges of its sources."""

    def __init__(self, program: Program) -> None:
        self._values, self._bounds = Values(program), Bounds(program)

    def chain(self, offset: Operand) -> tuple[Operand, list[Instruction]]:
        """The base of an offset, and the `index` instructions that lead from it, first to last.

        Their sources can be read wherever the offset can.
        """
        steps: list[Instruction] = []
        while (step := self._values.definition(offset)) and step.opcode is INDEX:
            if not (is_bare(step) and all(map(self._values.is_stable, step.sources))):
                break
            steps.append(step)
            offset = step.sources[0]
        return offset, steps[::-1]

    def is_written_once(self, result: Operand) -> bool:
        return self._values.is_value(result)

    def reach(self, base: Operand) -> Reach:
        """The range of an operand that is used as an offset with no check."""
        return Reach(base.bits if isinstance(base, Imm) else 0, *self._bounds.of(base))

    def greatest_index(self, step: Instruction) -> int:
        """The greatest index of an instruction, as the u32 that the checks compare."""
        index = typed(step.sources)[1]
        key = key_of(step.results[0])  # only a value's block is sure to be this instruction's
        block = self._values.def_blocks[key] if key in self._values.definitions else None
        greatest = self._bounds.of(index, block).greatest
        return u32.all_ones if greatest > index.type.highest else min(greatest, u32.all_ones)

    def tests(self, step: Instruction, base: Reach, end: int = OFFSETS) -> Tests:
        """The checks that one `index` needs. They may also refuse any result from `end` on."""
        index, length, stride = typed(step.sources)[1:4]
        limit = longest = self._bounds.of(length).greatest
        if index.type.is_signed and index.type.size <= i32.size:
            limit = min(limit, int(i32.highest) + 1)
        if isinstance(stride, Imm) and stride.bits:
            limit = min(limit, max(-((base.least - end) // stride.bits), 0))
        greatest, (widest, zeros) = self.greatest_index(step), self._bounds.of(stride)
        furthest = max(min(greatest, limit - 1), 0) * widest
        zeros = min(base.zeros, self._bounds.of(index).zeros + zeros)
        is_implied = limit == longest and not isinstance(length, Imm)
        return Tests(
            limit=limit if greatest >= limit and not is_implied else None,
            length=not isinstance(length, Imm),
            product=furthest >= OFFSETS,
            sum=base.greatest > 0 and base.greatest + furthest >= OFFSETS,
            reach=Reach(base.least, min(base.greatest + furthest, u32.all_ones), zeros),
        )

    def chain_tests(self, offset: Operand, end: int = OFFSETS) -> tuple[list[Tests], Reach]:
        """The checks for each step of an offset's `chain`, and the range of the whole."""
        base, steps = self.chain(offset)
        found, reach = [], self.reach(base)
        for step in steps:
            found.append(self.tests(step, reach, end))
            reach = found[-1].reach
        return found, reach
