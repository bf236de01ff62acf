"""Rewrites loads and stores of private arrays as moves to and from their homes."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import ir
from gen9.compiler.arrays.homes import Choice, Home, key_unit
from gen9.compiler.arrays.parts import Access, Subscript
from gen9.compiler.resources.indices import all_of
from ir.addresses import NOWHERE
from ir.analysis.lanes import NO_KEY, key_of
from ir.analysis.values import PURE, Values
from ir.blocks import Branch, Jump
from ir.operands import Typed, typed
from ir.passes.editor import Editor

# By its block's position and its own, an access and its home. One with none is only tested.
Moves: TypeAlias = Mapping[tuple[int, int], tuple[Access, Home | None]]


_LONGEST_RUN = 48  # instructions


class AccessRewriter:
    """Emits the bounds tests of accesses, and cuts their values into cells.

    Stray lanes take a branch of their own, so that the others need no clamp and no predicate.
    """

    def __init__(self, editor: Editor, moves: Moves) -> None:
        self.e, self._moves, self._values = editor, moves, Values(editor.program)
        self._places = (
            (number, position)
            for number, block in enumerate(editor.program.blocks)
            for position in range(len(block.instructions))
        )
        self._done = (0, -1)  # the last place that a run has taken

    def expand(self, instruction: ir.Instruction) -> bool:
        """Replaces an access. It must be offered every instruction, in order."""
        place = next(self._places)
        if place <= self._done:
            return True
        if place not in self._moves:
            return False
        access, home = self._moves[place]
        if not access.offsets:
            self._stray(access)
            self._move(access, None)
        elif test := _bounds_test(access):
            self._guard(access, test)
        else:
            self._move(access, home)
        return True

    def _guard(self, first: Access, test: _Test) -> None:
        """Emits an access that may stray, with the run of those that need the same test."""
        e, run = self.e, self._take_run(first)
        e.use_lanes_of(first.instruction)
        tests = [e.compare("lt", e.view(v, v.type.unsigned), length) for v, length in test.lengths]
        if test.end:
            tests.append(e.compare("le", self._key(first), test.end[1]))
        stray, inside, after = map(e.block_name, ("stray", "inside", "accessed"))
        e.cut(Branch(ir.Predicate(all_of(e, tests), invert=True), stray, inside), stray)
        self._stray(first)
        for following, is_inside in ((inside, False), (after, True)):
            for place, step in run:
                if place in self._moves:
                    access, home = self._moves[place]
                    self._move(access, home if is_inside else None)
                else:
                    e.code.append(step)
            e.cut(Jump(after), following)

    def _take_run(self, first: Access) -> list[tuple[tuple[int, int], ir.Instruction]]:
        """The accesses that share a test, with the arithmetic between them on what they load.

        Any other arithmetic between them is emitted now.
        """
        (number, start), test, values = first.place, _bounds_test(first), self._values
        code, last = self.e.program.blocks[number].instructions, start
        for position, step in enumerate(code[start : start + _LONGEST_RUN], start):
            if move := self._moves.get((number, position)):
                if not move[0].offsets or _bounds_test(move[0]) != test:
                    break
                last = position
            elif step.opcode not in PURE:
                break
            written = (each for each in step.writes() if not isinstance(each, ir.Null))
            if not (
                all(map(values.is_value, written)) and all(map(values.is_stable, step.reads()))
            ):
                break
        self._done, run, loaded = (number, last), [], set[int]()
        for position, step in enumerate(code[start : last + 1], start):
            if (number, position) in self._moves or loaded.intersection(map(key_of, step.reads())):
                run.append(((number, position), step))
                loaded.update(key for key in map(key_of, step.writes()) if key != NO_KEY)
            else:
                self.e.code.append(step)
        return run

    def _move(self, access: Access, home: Home | None) -> None:
        """Emits an access that is in bounds. With no home, it reads zero and writes nothing."""
        e, choice = self.e, None
        e.use_lanes_of(access.instruction)
        if home and access.subscripts:
            unit = key_unit(access)
            keys = [(offset - access.start) // unit for offset in access.offsets]
            choice = Choice(self._key(access), keys, access.start, unit)
        if not access.is_load:
            if home:
                self._store(access, home, choice)
        elif isinstance(result := access.instruction.results[0], ir.VReg):
            value = self._load(access, home, choice) if home else ir.Imm(0, result.type)
            e.copy(result, e.view(value, result.type))

    def _key(self, access: Access) -> Typed:
        e, unit, terms = self.e, key_unit(access), []
        for value, stride, *_ in access.subscripts:
            index = e.convert(e.view(value, value.type.unsigned), ir.u32)
            terms.append(index if stride == unit else e.op("mul", index, stride // unit))
        return functools.reduce(functools.partial(e.op, "add"), terms)

    def _stray(self, access: Access) -> None:
        """Emits an access that reaches nothing, so that the run warns of it."""
        e, array = self.e, access.instruction.sources[0]
        e.volatile = True
        if access.is_load:
            e.emit("load", ir.Null(), array, NOWHERE)
        else:
            e.emit("store", (), array, NOWHERE, ir.Imm.of(0))
        e.volatile = False

    def _load(self, access: Access, home: Home, choice: Choice | None) -> Typed:
        e, whole = self.e, ir.Type(f"u{8 * access.size}")
        pieces = [
            home.read_chosen(_moved(choice, at)) if choice else home.read(access.start + at)
            for at in range(0, access.size, home.type.size)
        ]
        value = pieces[0]
        if len(pieces) > 1:
            wide = [e.convert(e.view(piece, home.type.unsigned), whole) for piece in pieces]
            value = wide[0]
            for number, piece in enumerate(wide[1:], 1):
                value = e.op("or", value, e.op("shl", piece, number * home.type.bits))
        return value

    def _store(self, access: Access, home: Home, choice: Choice | None) -> None:
        e, value = self.e, typed(access.instruction.sources)[2]
        bits = e.view(value, value.type.unsigned)
        for at in range(0, access.size, home.type.size):
            piece = e.convert(e.op("shr", bits, 8 * at) if at else bits, home.type.unsigned)
            if choice:
                home.write_chosen(_moved(choice, at), e.view(piece, home.type))
            else:
                home.write(access.start + at, e.view(piece, home.type))


class _Test(NamedTuple):
    """What an access must pass to be in bounds."""

    lengths: list[tuple[Typed, int]]  # that some values must be below
    end: tuple[tuple[Subscript, ...], int] | None  # the greatest key of some subscripts


def _bounds_test(access: Access) -> _Test | None:
    lengths = [(each.value, each.length) for each in access.subscripts if each.may_stray]
    if access.may_pass_end:
        return _Test(lengths, (access.subscripts, (access.last - access.start) // key_unit(access)))
    return _Test(lengths, None) if lengths else None


def _moved(choice: Choice, distance: int) -> Choice:
    return choice._replace(start=choice.start + distance)
