"""Strength reduction: gives a sum of products by one addition, to an earlier one or in each turn.

It works on *roots*, the 32-bit sums and products that something other than a sum or product reads,
such as addresses. What it leaves unread is dead code.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ir.analysis.lanes import key_of
from ir.analysis.loops import Loop, LoopNest
from ir.analysis.polynomials import Polynomial, Polynomials, Terms
from ir.analysis.pressure import Pressure
from ir.analysis.values import Values
from ir.analysis.worklist import closure
from ir.blocks import Block, Edge
from ir.identities import Number
from ir.instruction import Instruction
from ir.opcodes import ADD, SELECT
from ir.operands import SCRATCH_SURFACE, Operand, Surface, VReg
from ir.passes.base import Pass
from ir.passes.editor import Walk
from ir.passes.polynomial_code import Held, PolynomialCode
from ir.passes.rewrite import with_code, with_edges
from ir.program import Program, Property
from ir.types import u32

_FURTHEST = 300  # instructions over which a root is kept for the next one
_FREED = 2  # registers that a loop is taken to need no more, once its sums are regrouped
_LEAST_GAIN = 0.4  # instructions, of which a shared one counts in part


def _scratch_addresses(program: Program) -> set[int]:
    """The sums that make addresses in scratch memory.

    They keep their form, by which the simulator sees that each lane has its own bytes.
    """
    if not program.private_arrays:
        return set()
    definitions, scratch = Values(program).definitions, Surface(SCRATCH_SURFACE)

    def terms(key: int) -> list[int]:
        step = definitions.get(key)
        return [*map(key_of, step.sources)] if step and step.opcode in (ADD, SELECT) else []

    accesses = (step for step in program.instructions() if step.sources[:1] == (scratch,))
    return closure([key_of(step.sources[1]) for step in accesses if step.opcode.is_access], terms)


class _Reducer(Walk):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self._polynomials, self._nest = Polynomials(program), LoopNest(program)
        self._pressure, self._code = Pressure(program), PolynomialCode(self)
        self._expanded = self._polynomials.expanded
        self._inner_reads: dict[int, int] = defaultdict(int)
        for key in self._expanded:
            for source in self._sources(key):
                self._inner_reads[source] += 1
        self._homes: dict[int, Loop | None] = {}
        self._costs: dict[int, float] = {}
        self._position, self._in_scratch = 0, _scratch_addresses(program)
        # Earlier roots, each with where it was last read: by all their terms, and by some.
        self._same: dict[Terms, tuple[Held, int]] = {}
        self._alike: dict[Terms, tuple[Held, int]] = {}
        self._counters: dict[tuple[Loop | None, Terms], Held] = {}
        self._room: dict[Loop, int] = {}
        self._appended: dict[int, list[Instruction]] = defaultdict(list)
        self._parameters: dict[int, list[VReg]] = defaultdict(list)
        self._arguments: dict[tuple[int, int], list[Operand]] = defaultdict(list)  # by edge

    def visit(self, instruction: Instruction) -> None:
        self._position += 1
        key = key_of(instruction.results[0]) if instruction.results else None
        if key not in self._expanded:
            self.code.append(instruction)
            return
        wanted, value = self._expanded[key], VReg(key, u32)
        home = self._homes[key] = self._home(wanted)
        cost = self._costs[key] = 1 + sum(self._share(s, wanted, home) for s in self._sources(key))
        may_change = self._is_root(key) and key not in self._in_scratch
        if may_change and (cheaper := self._reduce(wanted, home, cost)):
            if isinstance(cheaper, VReg) and cheaper.index not in self.values.invariants:
                self.replace(instruction.results[0], value := cheaper)
            else:
                self.emit("mov", value, cheaper)
        else:
            self.code.append(instruction)
        held = Held(value, wanted, self.block)
        self._code.note(held)
        if self._is_root(key) and not self._recall(self._same, wanted.terms):
            self._same[wanted.terms] = held, self._position
            is_scalar = not any(map(self._code.is_varying, wanted.atoms))
            for part in self._changing_parts(wanted, home):
                # Scalars in a loop all start from the first, so that each has just one reader.
                if not (home and is_scalar and self._recall(self._alike, part)):
                    self._alike[part] = held, self._position

    def finish_loops(self, blocks: list[Block]) -> list[Block]:
        """The blocks with the new counters."""
        for number in {*self._appended, *self._parameters}:
            block = blocks[number]
            assert block.terminator is not None
            edges = [
                Edge(edge.target, (*edge.arguments, *self._arguments[number, target]))
                for edge, target in zip(block.edges, self.graph.successors[number], strict=True)
            ]
            blocks[number] = with_code(
                block,
                (*block.instructions, *self._appended[number]),
                with_edges(block.terminator, edges),
                (*block.parameters, *self._parameters[number]),
            )
        return blocks

    def _sources(self, key: int) -> list[int]:
        step = self.values.definitions[key]
        assert step is not None
        return [source.index for source in step.sources if type(source) is VReg]

    def _share(self, source: int, wanted: Polynomial, home: Loop | None) -> float:
        """The instructions that are saved on a source, if a polynomial no longer reads it."""
        own = self._expanded.get(source)
        if own is None or self._homes[source] is not home or self._is_root(source):
            return 0
        # Its other readers will follow, if they too only add constants.
        return self._costs[source] / (1 if own.terms == wanted.terms else self.values.reads[source])

    def _is_root(self, key: int) -> bool:
        return self.values.reads.get(key, 0) > self._inner_reads.get(key, 0)

    def _home(self, wanted: Polynomial) -> Loop | None:
        """The innermost loop around here that changes a polynomial."""
        loop = self._nest.innermost[self.block]
        while loop and not any(self._code.changes_in(atom, loop) for atom in wanted.atoms):
            loop = loop.parent
        return loop

    def _changing_parts(self, wanted: Polynomial, home: Loop | None) -> Iterator[Terms]:
        """The terms that change by lane or by turn, and then those that change by turn."""
        code = self._code
        yield wanted.with_any(lambda a: code.changes_in(a, home) or code.is_varying(a)).terms
        if home:
            yield wanted.with_any(lambda atom: code.changes_in(atom, home)).terms

    def _recall(self, table: dict[Terms, tuple[Held, int]], terms: Terms) -> Held | None:
        held, position = table.get(terms, (None, 0))
        is_near = self._position - position <= _FURTHEST
        return held if held and is_near and self._code.reaches(held, self.block) else None

    def _reduce(self, wanted: Polynomial, home: Loop | None, cost: float) -> Number | None:
        """A value for a root that takes less than `cost` instructions, if there is one."""
        if not wanted.terms or wanted.sole_atom is not None:
            is_shorter = cost > 1 or not (wanted.terms and wanted.constant)
            return self._code.emit(wanted, self.block) if is_shorter else None
        if held := self._counters.get((home, wanted.terms)):
            return self._add_to(held, wanted)
        if held := self._recall(self._same, wanted.terms):
            self._same[wanted.terms] = held, self._position
            return self._add_to(held, wanted)
        if cost < 1 + _LEAST_GAIN:
            return None
        by_lane, *by_turn = self._changing_parts(wanted, home)
        if held := self._recall(self._alike, by_lane):
            difference = wanted.plus(held.polynomial, -1)
            # A difference is likely to serve again.
            once = 0 if home or self._code.find(difference, self.block) else _size(difference) / 2
            if cost >= 1 + once + _LEAST_GAIN:
                return self._add_to(held, wanted)
        if home is None:
            return None
        changing = Polynomial(by_turn[0])
        if _size(changing) and (counter := self._count(wanted, home, cost)):
            return counter
        if (held := self._recall(self._alike, changing.terms)) and self._take_room(wanted, home):
            return self._add_to(held, wanted)
        rest = wanted.plus(changing, -1)
        if rest.terms and cost >= 1 + _size(changing) + _LEAST_GAIN and self._take_room(rest, home):
            return self.value(
                "add", u32, *(self._code.emit(p, self.block) for p in (changing, rest))
            )
        return None

    def _add_to(self, held: Held, wanted: Polynomial) -> VReg:
        if held.polynomial == wanted:
            return held.value
        difference = self._code.emit(wanted.plus(held.polynomial, -1), self.block)
        return self.value("add", u32, held.value, difference)

    def _take_room(self, kept: Polynomial, loop: Loop) -> bool:
        """Claims a register for a polynomial throughout a loop. A scalar always gets one."""
        if not any(map(self._code.is_varying, kept.atoms)):
            return True
        size = u32.size * self.width
        if loop not in self._room:
            self._room[loop] = max(self._pressure.room(loop.blocks), _FREED * size)
        self._room[loop] -= size
        return self._room[loop] >= 0

    def _count(self, wanted: Polynomial, loop: Loop, cost: float) -> VReg | None:
        """A new counter of a loop that holds a polynomial, if that grows evenly and it pays."""
        if len(loop.entries) != 1 or len(loop.latches) != 1:
            return None
        (entry,), (latch,), innermost = loop.entries, loop.latches, self._nest.innermost
        if innermost[entry] is not loop.parent or innermost[latch] is not loop:
            return None
        if (
            cost < 3
            and innermost[self.block] is loop
            and not self.graph.dominates(self.block, latch)
        ):
            return None  # it would be stepped in turns that do not need it
        found = linear_in(wanted, loop, self._polynomials, self._code)
        if found is None or not self._take_room(wanted, loop):
            return None
        here, self.code = self.code, self._appended[entry]
        start, step = (self._code.emit(part, entry) for part in found)
        counter, self.code = self.register(u32), self._appended[latch]
        self._arguments[entry, loop.head].append(start)
        self._arguments[latch, loop.head].append(self.value("add", u32, counter, step))
        self._parameters[loop.head].append(counter)
        self._counters[loop, wanted.terms] = Held(counter, wanted, loop.head)
        self.code = here
        return counter


def linear_in(
    wanted: Polynomial, loop: Loop, polynomials: Polynomials, code: PolynomialCode
) -> tuple[Polynomial, Polynomial] | None:
    """A polynomial in a loop's first turn, and what each turn adds, if that is always the same."""
    start, step = wanted, Polynomial()
    for atom in sorted({atom for atom in wanted.atoms if code.changes_in(atom, loop)}):
        counter, (factor, _) = loop.counters.get(atom), wanted.divide(atom)
        if counter is None or any(code.changes_in(each, loop) for each in factor.atoms):
            return None
        first, added = polynomials.of(counter.start), polynomials.of(counter.step)
        if first is None or added is None:
            return None
        start = start.divide(atom)[1].plus(factor.times(first))
        step = step.plus(factor.times(added))
    return start, step


def _size(wanted: Polynomial) -> int:
    """The instructions that a polynomial takes, at most."""
    products = sum(len(monomial) - (abs(c) == 1) for monomial, c in wanted.terms)
    return products + len(wanted.terms) - (not wanted.constant)


def _reduce_strength(program: Program) -> Program:
    if not Polynomials(program).expanded:
        return program
    reducer = _Reducer(program)
    return reducer.finish(reducer.finish_loops(reducer.walk_blocks()))


reduce_strength = Pass("reduce-strength", _reduce_strength, needs=Property.CALLS)
