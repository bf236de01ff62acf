"""Loop versioning: a test before a loop chooses a copy of it whose buffer indices need no guard.

An index needs one only because its offset could wrap. If it grows evenly, then its first value and
its growth over the whole loop show that it will not. The loop as it was stays for other cases.
"""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from typing import NamedTuple

import attrs

import ir
from gen9.compiler.resources.indices import is_clampable, may_wrap
from gen9.compiler.resources.surfaces import is_access
from ir.addresses import CLAMP_SPAN
from ir.analysis.bounds import OFFSETS, Bounds
from ir.analysis.cfg import loops_of
from ir.analysis.lanes import key_of
from ir.analysis.loops import Loop, LoopNest, count_turns
from ir.analysis.polynomials import Polynomial, Polynomials
from ir.analysis.values import Values
from ir.identities import Number
from ir.opcodes import BARRIER, INDEX, Trait
from ir.operands import typed
from ir.passes.editor import Editor
from ir.passes.loop_copies import Copier, Draft, Link, find_regions
from ir.passes.polynomial_code import PolynomialCode

LARGEST_LOOP = 250  # instructions
MOST_GROWTH = 600  # of a whole program
_LEAST_SHARE = 0.05  # of a turn's instructions, that must be saved
_LIKELY_TURNS = 16
_LIKELY_SHARED_TURNS = 4  # where the invocations of a workgroup divide the work
_SMALL_LOOP = 48  # instructions; one that is unrolled later shares its clamps anyway
_LEAST_BITS = 20  # a test that allowed less would fail too often
_HEAVIEST = 64  # a greater factor is multiplied in the test, and does not lower its limit
_MOST_COUNTERS = 6
_SEES_OTHER_LANES = Trait.WRITES_MEMORY | Trait.ORDERS | Trait.CROSS_LANE | Trait.ATOMIC

_Product = tuple[Polynomial, ...]  # of one or two unsigned factors, with no wrapping


@attrs.define
class _Proof:
    """A number lies from `low` to `high + weight * n` if all of `tested` lie from 0 to n."""

    tested: list[_Product] = attrs.Factory(list)
    low: int = 0
    high: int = 0
    weight: int = 0
    has_fixed_steps: bool = True

    def bits(self, end: int) -> int:
        """The most bits that n may have for the number to stay below `end`."""
        return max((end - 1 - self.high) // max(self.weight, 1), 0).bit_length() - 1

    def add_product(self, a: Polynomial, b: Polynomial) -> None:
        """Adds a term that lies from 0 to a * b."""
        a, b = (b, a) if a.terms else (a, b)
        if not (a.terms or b.terms):
            self.high += a.constant % OFFSETS * (b.constant % OFFSETS)
        elif not a.terms and 0 <= a.constant <= _HEAVIEST:
            self.tested.append((b,))
            self.weight += a.constant
        else:
            self.tested.append((a, b))
            self.weight += 1


class _Plan(NamedTuple):
    """The `index` results that need no guard if each of `tested` has at most so many bits."""

    freed: set[int]
    tested: list[_Product]
    bits: int


class _Prover:
    """Finds what must be tested before a loop to bound the numbers in it."""

    def __init__(self, program: ir.Program, code: PolynomialCode, loop: Loop) -> None:
        self._program, self._code, self._loop = program, code, loop
        self._values, self._nest = Values(program), LoopNest(program)
        self._polynomials, self._bounds = Polynomials(program), Bounds(program)

    def prove_index(self, step: ir.Instruction) -> tuple[_Proof, int] | None:
        """What keeps the offset of an `index` from wrapping, and the bits that this allows."""
        base, index, _, stride = typed(step.sources[:4])
        assert isinstance(base, ir.Imm) and isinstance(stride, ir.Imm)
        proof = self._prove(self._polynomials.of(index), key_of(step.results[0]))
        lowest = -CLAMP_SPAN // stride.bits + 1 if base.bits < stride.bits else 0
        if proof is None or proof.low < lowest:
            return None
        bits = proof.bits((OFFSETS - base.bits) // stride.bits)
        return (proof, bits) if bits >= _LEAST_BITS else None

    def _changes(self, atom: int) -> bool:
        return self._code.changes_in(atom, self._loop)

    def _prove(self, number: Polynomial | None, reader: int) -> _Proof | None:
        proof = _Proof()
        for _ in range(_MOST_COUNTERS):
            if number is None:
                return None
            changing = list(filter(self._changes, number.atoms))
            if not changing:
                proof.low, proof.high = number.constant, proof.high + number.constant
                if number.terms:
                    proof.add_product(Polynomial(number.terms), Polynomial((), 1))
                return proof
            atom = max(changing, key=lambda a: (self._values.def_blocks[a], a))
            factor, rest = number.divide(atom)
            if any(map(self._changes, factor.atoms)):
                return None
            first = self._add_growth(proof, atom, factor, reader)
            number = first and rest.plus(factor.times(first))
        return None

    def _add_growth(
        self, proof: _Proof, atom: int, factor: Polynomial, reader: int
    ) -> Polynomial | None:
        """Bounds how far `factor * atom` grows, and gives the atom's value before that."""
        block = self._values.def_blocks[reader]
        low, high, _ = self._bounds.range(self._polynomials.operand(atom), block)
        loop = self._nest.innermost[self._values.def_blocks[atom]]
        counter = loop and loop.counters.get(atom)
        proof.has_fixed_steps &= bool(counter) and not factor.terms
        if high - low < 1 << _LEAST_BITS:
            falls = all(c < 0 for _, c in factor.terms or [((), factor.constant)])
            proof.add_product(Polynomial().plus(factor, -1 if falls else 1), _fixed(high - low))
            return _fixed(high if falls else low)
        if not (loop and counter):
            return None
        start, step = map(self._polynomials.of, (counter.start, counter.step))
        if start is None or step is None or any(map(self._changes, step.atoms)):
            return None
        growth, turns = factor.times(step), count_turns(self._program, loop)
        if not growth.terms and growth.constant < 0:
            return None
        proof.has_fixed_steps &= not growth.terms
        if turns and turns.most < 1 << _LEAST_BITS:
            proof.add_product(growth, _fixed(turns.most - 1))
        elif found := self._find_distance(proof, loop):
            distance, stride = found
            proof.add_product(factor if step == _fixed(stride) else growth, distance)
        else:
            return None
        return start

    def _find_distance(self, proof: _Proof, loop: Loop) -> tuple[Polynomial, int] | None:
        """How far a loop's tested counter can rise, and its step. It adds what that rests on."""
        for test in loop.tests:
            counter = test.counter
            start, step, limit = map(
                self._polynomials.of, (counter.start, counter.step, test.limit)
            )
            if not (start and step and limit) or test.condition not in ("lt", "le"):
                continue
            if step.terms or not 0 < step.constant < 1 << _LEAST_BITS:
                continue
            slack = step.constant - test.offset + (test.condition == "le")
            distance = limit.plus(start, -1).plus(_fixed(slack))
            if not any(map(self._changes, (*distance.atoms, *limit.atoms))):
                # With these two small, the counter cannot wrap before it meets its limit.
                proof.tested += [(limit,), (distance,)]
                return distance, step.constant
        return None


def _fixed(number: int) -> Polynomial:
    return Polynomial.of_terms((), number)


class _Planner:
    """Chooses the loops to copy: for each inner loop that gains, the outermost that can tell."""

    def __init__(self, program: ir.Program, regions: dict[int, Loop]) -> None:
        self._program, self._regions = program, regions
        self._buffers = {ir.Symbol(buffer.name) for buffer in program.buffers}
        self._starts = [0, *itertools.accumulate(len(b.instructions) for b in program.blocks)]

    @functools.cached_property
    def _code(self) -> PolynomialCode:
        return PolynomialCode(Editor(self._program))

    def plan_loops(self) -> dict[int, _Plan]:
        plans: dict[int, _Plan] = {}
        growth = 0
        for loop in self._regions.values():
            if loop.children or not self._may_copy(loop):
                continue
            steps, outer = self._find_guarded(loop), loop
            if not steps:
                continue
            own = proofs = self._prove(steps, loop)
            steps = [step for step in steps if key_of(step.results[0]) in own]
            gain = self._estimate_gain(steps, proofs, loop)
            if gain < _LEAST_SHARE * self._size(loop):
                continue
            turns = self._guess_turns(loop)
            while (parent := outer.parent) and parent.head in self._regions:
                if not self._may_copy(parent):
                    break
                wider = self._prove(self._find_guarded(parent), parent)
                if not own.keys() <= wider.keys():
                    break
                outer, proofs, turns = parent, wider, turns * self._guess_turns(parent)
            tested = [*{each: None for proof, _ in proofs.values() for each in proof.tested}]
            cost = 6 + sum(2 * len(product) for product in tested)
            size = 0 if outer.head in plans else self._size(outer)
            if gain * turns > 1.5 * cost and growth + size <= MOST_GROWTH:
                growth += size
                bits = min(bits for _, bits in proofs.values())
                plans[outer.head] = _Plan(set(proofs), tested, min(bits, 30))
        return plans

    def _may_copy(self, loop: Loop) -> bool:
        """Whether a loop is small and has no barrier, of which threads would reach two copies."""
        return self._size(loop) <= LARGEST_LOOP and all(
            step.opcode is not BARRIER for step in self._steps(loop)
        )

    def _steps(self, loop: Loop) -> list[ir.Instruction]:
        blocks = self._program.blocks[loop.head : loop.blocks[-1] + 1]
        return [step for block in blocks for step in block.instructions]

    def _size(self, loop: Loop) -> int:
        return self._starts[loop.blocks[-1] + 1] - self._starts[loop.head] + 1

    def _guess_turns(self, loop: Loop) -> int:
        turns = count_turns(self._program, loop)
        if turns and turns.most < 1 << _LEAST_BITS:
            return turns.most
        steps = (test.counter.step for test in loop.tests)
        is_shared = any(
            getattr(step, "value", 0) >= self._program.invocations > 1 for step in steps
        )
        return _LIKELY_SHARED_TURNS if is_shared else _LIKELY_TURNS

    def _find_guarded(self, loop: Loop) -> list[ir.Instruction]:
        """The `index` instructions of a loop that would be clamped, and that only accesses read."""
        program, values, steps = self._program, Values(self._program), self._steps(loop)
        reads = Counter(
            key_of(step.sources[1])
            for step in steps
            if is_access(step) and step.sources[0] in self._buffers
        )
        return [
            step
            for step in steps
            if step.opcode is INDEX
            and values.is_value(result := step.results[0])
            and 0 < reads[key_of(result)] == values.uses(result)
            and is_clampable(step)
            and may_wrap(program, step)
        ]

    def _prove(self, steps: list[ir.Instruction], loop: Loop) -> dict[int, tuple[_Proof, int]]:
        prover = _Prover(self._program, self._code, loop)
        return {key_of(s.results[0]): found for s in steps if (found := prover.prove_index(s))}

    def _estimate_gain(
        self, steps: list[ir.Instruction], proofs: dict[int, tuple[_Proof, int]], loop: Loop
    ) -> float:
        """The instructions that a turn saves: a clamp and a shift for each family of indices."""
        is_small, gains = self._size(loop) <= _SMALL_LOOP, {}
        for step in steps:
            index = Polynomials(self._program).of(step.sources[1])
            if index and any(self._code.changes_in(a, loop) for a in index.atoms):
                is_shared = is_small and proofs[key_of(step.results[0])][0].has_fixed_steps
                gains[index.terms, step.sources[3]] = 0.75 if is_shared else 2
        return sum(gains.values())


class Versioner(Copier):
    """Makes two copies of some loops. In the first, the `freed` results of `index` have no test."""

    def __init__(
        self, program: ir.Program, regions: dict[int, Loop], freed: dict[int, set[int]]
    ) -> None:
        super().__init__(program, regions)
        self._freed_by_head, self._is_copying = freed, False
        self._freed: set[int] = set()

    def emit_test(self, loop: Loop) -> ir.VFlag | None:
        """Emits the flag that chooses the first copy, unless it could never hold."""
        raise NotImplementedError

    def copy_freed(self, step: ir.Instruction) -> None:
        """Emits what stands for an `index` in the first copy."""
        raise NotImplementedError

    def expand(self, loop: Loop, links: list[Link]) -> list[Link] | None:
        if loop.head not in self._freed_by_head or self._is_copying:
            return None
        head = self.program.blocks[loop.head]
        chooser = self.open_draft(head, links)
        self.location = head.location
        fits = self.emit_test(loop)
        if fits is None or self._reads_copied_loop(chooser.code):
            return None
        arguments = [self.current(parameter) for parameter in head.parameters]
        chooser.predicate = ir.Predicate(fits)
        chooser.links = [Link(chooser, loop.head, loop.head, arguments) for _ in range(2)]
        exits: list[Link] = []
        self._is_copying = True
        for link, freed in zip(
            chooser.links, (self._freed_by_head[loop.head], set[int]()), strict=True
        ):
            before = link.target = Draft(head)  # the place for what only this copy needs
            before.links = [Link(before, loop.head, loop.head, arguments)]
            self.drafts.append(before)
            self._freed, first = freed, len(self.drafts)
            for back in self.copy_turn(loop, before.links, exits, {}, repeats=True):
                self.close(back, self.drafts[first])
        for draft in self.drafts[first:]:
            draft.unroll = 1  # the guarded copy seldom runs
        self._is_copying = False
        return exits

    def _reads_copied_loop(self, code: list[ir.Instruction]) -> bool:
        """Whether a test reads a value of another loop, whose copies may not hand that value on."""
        places = {self.values.def_blocks.get(key_of(s), -1) for step in code for s in step.sources}
        return any(
            head <= at <= self.regions[head].blocks[-1]
            for head in self._freed_by_head
            for at in places
        )

    def _copy_instruction(self, step: ir.Instruction) -> None:
        if step.opcode is INDEX and key_of(step.results[0]) in self._freed:
            self.location = step.location
            self.copy_freed(step)
        else:
            super()._copy_instruction(step)


class _Unguarding(Versioner):
    def __init__(
        self, program: ir.Program, regions: dict[int, Loop], plans: dict[int, _Plan]
    ) -> None:
        super().__init__(program, regions, {head: plan.freed for head, plan in plans.items()})
        self._plans = plans

    def emit_test(self, loop: Loop) -> ir.VFlag | None:
        plan = self._plans[loop.head]
        code, block = PolynomialCode(self), self.values.graph.immediate[loop.head]
        numbers: list[Number] = []
        for product in sorted(
            plan.tested, key=lambda p: any(code.is_varying(a) for f in p for a in f.atoms)
        ):
            number, *others = (code.emit(factor, block) for factor in product)
            if others:
                a, b = (self.convert(factor, ir.u64) for factor in (number, *others))
                number = self.value(
                    "convert", ir.u32, self.value("mul", ir.u64, a, b), saturate=True
                )
            if not isinstance(number, ir.Imm):
                numbers.append(number)
            elif number.bits >> plan.bits:
                return None
        if not numbers:
            return None
        either = functools.reduce(functools.partial(self.op, "or"), numbers)
        fits = self.compare("lt", either, 1 << plan.bits)
        blocks = self.program.blocks[loop.head : loop.blocks[-1] + 1]
        if any(
            s.volatile or s.opcode.has(_SEES_OTHER_LANES) or s.no_mask
            for b in blocks
            for s in b.instructions
        ):
            self.emit("vote_all", fits_all := self.flag(), fits)
            return fits_all
        return fits

    def copy_freed(self, step: ir.Instruction) -> None:
        base, index, _, stride = typed([self.current(source) for source in step.sources[:4]])
        scaled = self.value("mul", ir.u32, self.view(index, ir.u32), stride)
        self.emit("add", self._renew(step.results[0]), scaled, base)


def _version_loops(program: ir.Program) -> ir.Program:
    if not (program.buffers and loops_of(Values(program).graph).heads):
        return program
    regions = find_regions(program)
    plans = _Planner(program, regions).plan_loops()
    return _Unguarding(program, regions, plans).replace_loops() if plans else program


version_loops = ir.Pass("version-loops", _version_loops, needs=ir.Property.CALLS)
