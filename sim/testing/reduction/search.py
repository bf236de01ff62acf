"""The greedy search: it keeps each edit after which the case is smaller, sound and failing."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

import ir
from ir import opcodes
from sim.errors import ArgumentError, OutOfBoundsWarning
from sim.runtime.binding.buffers import Array
from sim.testing.case import Case, copy_case
from sim.testing.reduction import edits, rewriting
from sim.testing.reduction.edits import Candidate
from sim.tools.arguments import buffer_shapes, copy_arguments, overlapping_arrays
from sim.tools.checks import check
from sim.tools.profiling import profile

_MOST_GROWTH, _SPARE_STEPS = 4, 1000
_SMALL = 40  # instructions; the costly edits wait until a program is this small
_MOST_DATA_TRIES = 24  # for each buffer


class _OutOfTimeError(Exception):
    """Ends the search when its time is up."""


class Search:
    """One reduction of a case. It holds the smallest failing case found so far."""

    def __init__(self, case: Case, fails: Callable[[Case], object], max_seconds: float) -> None:
        for names in overlapping_arrays(case.args):
            raise ArgumentError(f"cannot reduce while {names} share memory; give each its own")
        self._best, self._fails, self._seconds = case, fails, max_seconds
        self._size = _size(self._candidate)
        self._tried: set[object] = set()
        self._sweeps = False  # whether dead code goes with each edit

    def run(self) -> Case:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", OutOfBoundsWarning)
            case = self._best
            issued = profile(case.program, copy_arguments(case.args), case.groups).instructions
            self._max_steps = issued * _MOST_GROWTH + _SPARE_STEPS
            self._allowed = self._kinds_found(case)
            if not self._fails(copy_case(case)):
                raise ArgumentError("the case does not fail, so there is nothing to reduce")
            self._deadline = time.monotonic() + self._seconds
            try:
                while self._round():
                    pass
                self._shrink_data()
            except _OutOfTimeError:
                pass
            self._deadline = math.inf  # these few tries are worth going over time for
            self._try_each(lambda: edits.fewer_declarations(self._candidate))
        return self._best

    @property
    def _program(self) -> ir.Program:
        return self._best.program

    @property
    def _candidate(self) -> Candidate:
        return Candidate(self._best.program, self._best.args, self._best.groups)

    def _round(self) -> bool:
        """Tries each kind of edit in turn, and says whether the case got smaller."""
        before = self._size
        swept = rewriting.remove_dead_code(self._program)
        self._sweeps = swept == self._program or self._try_program(swept)
        self._try_each(lambda: edits.smaller_grids(self._candidate))
        self._remove(lambda instruction: instruction.opcode.has_side_effects)
        self._try_edits(edits.control_edits)
        self._remove(lambda _: True)
        self._try_each(lambda: edits.fewer_declarations(self._candidate))
        if sum(1 for _ in self._program.instructions()) <= _SMALL or self._size == before:
            self._try_each(lambda: edits.single_invocations(self._candidate))
            self._try_edits(partial(edits.constant_edits, self._candidate))
            self._try_edits(edits.instruction_edits)
        if self._size == before:  # the fault may lie in code that only a store keeps alive
            self._sweeps = False
            self._remove(lambda instruction: instruction.opcode.has_side_effects)
        return self._size < before

    def _remove(self, is_chosen: Callable[[ir.Instruction], bool]) -> None:
        """Takes runs of instructions away, from all of them down to single ones."""

        def chosen() -> list[int]:
            return [n for n, i in enumerate(self._program.instructions()) if is_chosen(i)]

        length = len(chosen())
        while length:
            start = 0
            while run := chosen()[start : start + length]:
                without = rewriting.replace_instructions(self._program, dict.fromkeys(run, ()))
                if not self._try_program(without):
                    start += length
            length = min(length // 2, len(chosen()))

    def _try_edits(self, list_edits: Callable[[ir.Program], Sequence[rewriting.Edit]]) -> None:
        """Tries each edit. After a success it goes on from the same place in the new list."""
        position, options = 0, list_edits(self._program)
        while position < len(options):
            if self._try_program(options[position]()):
                options = list_edits(self._program)
            else:
                position += 1

    def _try_each(self, candidates: Callable[[], Iterable[Candidate]]) -> None:
        while any(map(self._try, candidates())):
            pass

    def _shrink_data(self) -> None:
        for name in list(self._best.args):
            if not isinstance(array := self._best.args[name], np.ndarray):
                continue
            shape = buffer_shapes(self._best.program).get(name)
            array = array if shape else np.ravel(array)
            for axis in (axis for axis, fixed in enumerate(shape or [0]) if not fixed):
                array = self._shorten(name, array, axis)
            spans = [(0, array.size)]
            for _ in range(_MOST_DATA_TRIES):
                if not spans:
                    break
                start, end = spans.pop(0)
                zeroed = array.copy()
                zeroed.reshape(-1)[start:end] = 0
                if zeroed.tobytes() == array.tobytes() or self._try_array(name, zeroed):
                    array = zeroed
                elif end - start > 1:
                    spans += [(start, (start + end) // 2), ((start + end) // 2, end)]

    def _shorten(self, name: str, array: Array, axis: int) -> Array:
        """Cuts an argument along one axis, to the least length at which the case still fails."""
        too_short, enough = -1, array.shape[axis]
        while enough - too_short > 1:
            length = min((too_short + enough) // 2, 2 * too_short + 2)
            if self._try_array(name, array.take(np.arange(length), axis)):
                enough = length
            else:
                too_short = length
        return array.take(np.arange(enough), axis)

    def _try_array(self, name: str, array: Array) -> bool:
        return self._try(self._candidate._replace(args={**self._best.args, name: array}))

    def _try_program(self, program: ir.Program) -> bool:
        program = rewriting.repair_program(program)
        if self._sweeps:
            program = rewriting.remove_dead_code(program)
        return self._try(self._candidate._replace(program=program))

    def _try(self, candidate: Candidate) -> bool:
        """Keeps a candidate if it is smaller, runs, still fails, and has no new kind of finding."""
        if time.monotonic() > self._deadline:
            raise _OutOfTimeError
        size = _size(candidate)
        if size >= self._size or (key := (candidate.program, size)) in self._tried:
            return False
        if size[:-2] < self._size[:-2]:  # unlike data, these are part of the key
            self._tried.add(key)
        try:
            case = Case(*candidate)
            with warnings.catch_warnings():
                if "out-of-bounds" not in self._allowed:  # far cheaper than the checks
                    warnings.simplefilter("error", OutOfBoundsWarning)
                case.run(engine="interpreter", max_steps=self._max_steps)
        except (ir.Error, OutOfBoundsWarning):
            return False
        if not self._fails(copy_case(case)) or self._kinds_found(case) - self._allowed:
            return False
        self._best, self._size = case, size
        return True

    def _kinds_found(self, case: Case) -> set[str]:
        report = check(
            case.program, copy_arguments(case.args), case.groups, max_steps=self._max_steps
        )
        return {finding.kind for finding in report.findings}


def _size(candidate: Candidate) -> tuple[int, ...]:
    """The size of a case, which each kept edit lowers, so that the search ends.

    An edge's argument outweighs a `mov`.
    """
    program, weight = candidate.program, 0
    for block in program.all_blocks():
        weight += 10 + 10 * len(block.edges) + 12 * len(block.parameters) + bool(block.merge)
        weight += sum(12 * len(edge.arguments) for edge in block.edges)
        weight += sum(map(_weight, block.instructions))
    weight += 50 * len(program.functions)
    weight += len([*program.declarations(), *program.registers]) + program.flag_count
    arrays = [value for value in candidate.args.values() if isinstance(value, np.ndarray)]
    nonzero = sum(np.count_nonzero(np.frombuffer(a.tobytes(), np.uint8)) for a in arrays)
    extents = (*candidate.groups, *program.workgroup_size)
    grid = int(np.prod(extents)), sum(n > 1 for n in extents), candidate.groups[0], program.width
    return weight, *grid, sum(array.nbytes for array in arrays), int(nonzero)


def _weight(instruction: ir.Instruction) -> int:
    operands = [*instruction.reads(), *instruction.writes()]
    weight = 8 + instruction.saturate + 2 * (instruction.opcode is not opcodes.MOV)
    weight += 11 * max(len(instruction.results) - 1, 0)
    for operand in operands:
        weight += 0 if isinstance(operand, ir.Imm | ir.FlagImm | ir.Null | ir.Symbol) else 1
        weight += getattr(operand, "negate", 0) + getattr(operand, "absolute", 0)
    return weight
