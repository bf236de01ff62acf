"""Removes the tests of indices against the lengths of dimensions, which are known only in a run.

A test goes if a branch on the way has made it. The others are made once before a loop, or before a
run of accesses, for the least and the greatest index. A thread that passes takes a copy with none.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import ir
from gen9.compiler.resources.indices import all_of
from gen9.compiler.versioning import LARGEST_LOOP, MOST_GROWTH, Versioner
from ir.analysis.bounds import Bounds
from ir.analysis.lanes import key_of
from ir.analysis.loops import Loop, LoopNest
from ir.analysis.polynomials import Polynomial, Polynomials
from ir.analysis.values import Values, is_bare
from ir.blocks import LoopMerge
from ir.opcodes import INDEX, Trait
from ir.passes.constant_folding import fold_constants
from ir.passes.editor import Editor, Walk
from ir.passes.loop_copies import find_regions
from ir.passes.polynomial_code import PolynomialCode
from ir.passes.ssa import build_ssa

# A counter may rise this far, and an index may have so many times that, and no sum of them wraps.
_FURTHEST, _HEAVIEST = 1 << 24, 64
_LEAST_SAVED = 4  # tests, for which a run of accesses is worth a branch


class _Below(NamedTuple):
    """The condition that one u32 is less than another."""

    number: Polynomial
    limit: Polynomial


def _fixed(number: int) -> Polynomial:
    return Polynomial.of_terms((), number)


def _is_test(program: ir.Program, step: ir.Instruction) -> bool:
    """Whether an instruction is an `index` that only tests, against a length below 2 ** 31."""
    if step.opcode is not INDEX or step.sources[3] != ir.Imm.of(0) or not is_bare(step):
        return False
    values, polynomials = Values(program), Polynomials(program)
    return (
        values.is_value(step.results[0])
        and all(map(values.is_stable, step.sources[:3]))
        and None not in map(polynomials.of, step.sources[1:3])
        and Bounds(program).of(step.sources[2]).greatest <= ir.i32.highest
    )


def _condition(program: ir.Program, test: ir.Instruction) -> _Below:
    index, length = map(Polynomials(program).of, test.sources[1:3])
    assert index is not None and length is not None
    return _Below(index, length)


def _outermost(conditions: Iterable[_Below]) -> list[_Below]:
    """Of conditions on numbers that differ by small constants, the least and the greatest."""
    families: dict[object, list[_Below]] = {}
    for each in conditions:
        span = (each.number.constant + _FURTHEST // 2) // _FURTHEST
        families.setdefault((each.number.terms, span, each.limit), []).append(each)
    return [*{end: None for family in families.values() for end in (min(family), max(family))}]


def _emit_all(
    e: Editor, code: PolynomialCode, conditions: Sequence[_Below], block: int
) -> ir.VFlag:
    """Emits the flag for all lanes meeting the conditions, so that a thread stays whole."""
    flags = [e.compare("lt", *(code.emit(side, block) for side in each)) for each in conditions]
    e.emit("vote_all", fits := e.flag(), all_of(e, flags))
    return fits


def _may_copy(step: ir.Instruction) -> bool:
    """Whether the threads of a workgroup may run different copies of an instruction."""
    return not (step.opcode.has(Trait.ORDERS) or step.no_mask)


class _ProvenTests(Walk):
    def visit(self, instruction: ir.Instruction) -> None:
        test = self.values.definition(instruction.results[0]) if instruction.results else None
        if test and _is_test(self.program, test):
            base, index, length = instruction.sources[0], *test.sources[1:3]
            if Bounds(self.program).is_below(index, length, self.block, Polynomials(self.program)):
                self.replace(instruction.results[0], base)
                return
        self.code.append(instruction)


def _drop_proven(program: ir.Program) -> ir.Program:
    walk = _ProvenTests(program)
    return walk.finish(walk.walk_blocks())


class _LoopPlanner:
    """Finds the loops to copy, and for each test in them the conditions under which it passes."""

    def __init__(self, program: ir.Program) -> None:
        self._program, self._code = program, PolynomialCode(Editor(program))
        self.regions = find_regions(program)
        self.plans: dict[int, dict[int, list[_Below]]] = {}
        self._room = MOST_GROWTH
        for loop in LoopNest(program).loops:  # an outer loop takes over what its inner ones prove
            steps = [s for at in range(loop.head, loop.blocks[-1] + 1) for s in self._steps(at)]
            if loop.head in self.regions and len(steps) <= LARGEST_LOOP:
                self._plan(loop, steps)

    def _steps(self, block: int) -> Sequence[ir.Instruction]:
        return self._program.blocks[block].instructions

    def _plan(self, loop: Loop, steps: list[ir.Instruction]) -> None:
        tests = (step for step in steps if _is_test(self._program, step))
        plan = {key_of(t.results[0]): found for t in tests if (found := self._prove(t, loop))}
        inner = [head for head in self.plans if loop.head < head <= loop.blocks[-1]]
        takes_over = all(self.plans[head].keys() <= plan.keys() for head in inner)
        if plan and takes_over and len(steps) <= self._room and all(map(_may_copy, steps)):
            self._room -= len(steps)
            self.plans = {head: each for head, each in self.plans.items() if head not in inner}
            self.plans[loop.head] = plan

    def _changes(self, number: Polynomial, loop: Loop) -> list[int]:
        return [atom for atom in number.atoms if self._code.changes_in(atom, loop)]

    def _prove(self, test: ir.Instruction, loop: Loop) -> list[_Below] | None:
        """The conditions under which a test passes in every turn of a loop."""
        index, length = _condition(self._program, test)
        least = greatest = index
        conditions, weight = [], 0
        for atom in dict.fromkeys(self._changes(index, loop)):
            factor = index.divide(atom)[0]
            weight += abs(factor.constant)
            found = self._ends(atom, index, loop, test)
            if found is None or factor.terms or weight > _HEAVIEST:
                return None
            low, high, needed = found
            low, high = (high, low) if factor.constant < 0 else (low, high)
            own = Polynomial.of_atom(atom)
            least = least.plus(low.plus(own, -1), factor.constant)
            greatest = greatest.plus(high.plus(own, -1), factor.constant)
            conditions += needed
        if self._changes(length, loop):
            return None
        return [*conditions, _Below(least, length), _Below(greatest, length)]

    def _ends(
        self, atom: int, index: Polynomial, loop: Loop, reader: ir.Instruction
    ) -> tuple[Polynomial, Polynomial, list[_Below]] | None:
        """The least and the greatest value of an atom in a loop, and what those rest on."""
        program = self._program
        polynomials, blocks = Polynomials(program), Values(program).def_blocks
        bounds = Bounds(program).range(polynomials.operand(atom), blocks[key_of(reader.results[0])])
        if bounds.high - bounds.low < _FURTHEST:
            return _fixed(bounds.low), _fixed(bounds.high), []
        own = LoopNest(program).innermost[blocks[atom]]
        for test in own.tests if own else ():
            counter = test.counter
            start, step, limit = map(polynomials.of, (counter.start, counter.step, test.limit))
            if key_of(counter.parameter) != atom or test.condition not in ("lt", "le"):
                continue
            if not (start and step and limit) or step.terms or abs(test.offset) >= _FURTHEST:
                continue
            # A longer step may stop short of its limit, and a sum would then be judged too great.
            if not 0 < step.constant <= (_FURTHEST if index == Polynomial.of_atom(atom) else 1):
                continue
            last = limit.plus(_fixed(step.constant - test.offset - (test.condition == "lt")))
            if not (self._changes(start, loop) or self._changes(limit, loop)):
                # With these two small, the counter cannot wrap before it meets its limit.
                small = limit, last.plus(start, -1)
                return start, last, [_Below(each, _fixed(_FURTHEST)) for each in small]
        return None


class _LoopCopier(Versioner):
    def __init__(self, program: ir.Program, planner: _LoopPlanner) -> None:
        freed = {head: set(plan) for head, plan in planner.plans.items()}
        super().__init__(program, planner.regions, freed)
        self._plans = planner.plans

    def emit_test(self, loop: Loop) -> ir.VFlag | None:
        conditions = _outermost(itertools.chain(*self._plans[loop.head].values()))
        block = self.values.graph.immediate[loop.head]
        return _emit_all(self, PolynomialCode(self), conditions, block)

    def copy_freed(self, step: ir.Instruction) -> None:
        self._now[key_of(step.results[0])] = self.current(step.sources[0])


def _version_loops(program: ir.Program) -> ir.Program:
    planner = _LoopPlanner(program)
    return _LoopCopier(program, planner).replace_loops() if planner.plans else program


class _Run(NamedTuple):
    """Consecutive instructions whose `tests` all pass under some conditions."""

    steps: Sequence[ir.Instruction]
    tests: set[int]
    conditions: list[_Below]


class _RunCopier(Editor):
    """Copies runs of instructions. Both copies write the same registers, so SSA must be rebuilt."""

    def __init__(self, program: ir.Program) -> None:
        super().__init__(program)
        self._room, self._left = MOST_GROWTH, 0
        self._runs = {
            id(run.steps[0]): run
            for number in Values(program).graph.order
            if not self._is_cold(number)
            for run in self._find_runs(number)
        }

    def _is_cold(self, block: int) -> bool:
        loop = LoopNest(self.program).innermost[block]
        merge = loop and self.program.blocks[loop.head].merge
        return isinstance(merge, LoopMerge) and merge.unroll == 1

    def _find_runs(self, block: int) -> Iterator[_Run]:
        program = self.program
        for may_copy, group in itertools.groupby(program.blocks[block].instructions, _may_copy):
            steps = list(group)
            places = [at for at, step in enumerate(steps) if may_copy and _is_test(program, step)]
            if not places:
                continue
            later = {key_of(result) for step in steps[places[0] :] for result in step.writes()}
            tests = {
                key_of(steps[at].results[0]): condition
                for at in places
                if later.isdisjoint((condition := _condition(program, steps[at])).number.atoms)
                and later.isdisjoint(condition.limit.atoms)
            }
            offsets, end = set(tests), 0
            for at, step in enumerate(steps):
                if not offsets.isdisjoint(map(key_of, step.sources)):
                    offsets.update(map(key_of, step.results) if step.opcode is INDEX else ())
                    end = at + 1
            conditions, run = _outermost(tests.values()), steps[places[0] : end]
            if len(tests) - len(conditions) >= _LEAST_SAVED and 0 < len(run) <= self._room:
                self._room -= len(run)
                yield _Run(run, set(tests), conditions)

    def expand(self, step: ir.Instruction) -> bool:
        if self._left:
            self._left -= 1
            return True
        if (run := self._runs.get(id(step))) is None:
            return False
        fast, slow, after = map(self.block_name, ("inside", "tested", "after"))
        fits = _emit_all(self, PolynomialCode(self), run.conditions, self.block)
        self.cut(ir.Branch(ir.Predicate(fits, invert=True), slow, fast), slow)
        self.code += run.steps
        self.cut(ir.Jump(after), fast)
        for each in run.steps:
            if each.opcode is INDEX and key_of(each.results[0]) in run.tests:
                self.use_lanes_of(each)
                self.emit("mov", each.results, each.sources[0])
            else:
                self.code.append(each)
        self.cut(ir.Jump(after), after)
        self._left = len(run.steps) - 1
        return True


def _version_runs(program: ir.Program) -> ir.Program:
    copier = _RunCopier(program)
    copied = copier.rewrite(copier.expand)
    return program if copied is program else fold_constants(build_ssa(copied))


def _hoist(program: ir.Program) -> ir.Program:
    if not any(uniform.measures for uniform in program.uniforms):
        return program
    return _version_runs(_version_loops(_drop_proven(program)))


hoist_dimension_tests = ir.Pass("hoist-dimension-tests", _hoist, needs=ir.Property.CALLS)
