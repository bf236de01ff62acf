"""Rewrites loads and stores of private arrays as moves to and from their homes."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import TypeAlias

import ir
from gen9.compiler.arrays.homes import Choice, Home, key_unit
from gen9.compiler.arrays.parts import Access
from gen9.compiler.resources.indices import all_of
from ir.addresses import NOWHERE
from ir.blocks import Branch, Jump
from ir.operands import Typed, typed
from ir.passes.editor import Editor

# By its block's position and its own, an access and its home. One with none is only tested.
Moves: TypeAlias = Mapping[tuple[int, int], tuple[Access, Home | None]]


class AccessRewriter:
    """Emits the bounds tests of accesses, and cuts their values into cells."""

    def __init__(self, editor: Editor, moves: Moves) -> None:
        self.e, self._moves = editor, moves
        self._places = (
            (number, position)
            for number, block in enumerate(editor.program.blocks)
            for position in range(len(block.instructions))
        )
        self._keys: dict[object, tuple[Typed, ir.VFlag | None]] = {}

    def expand(self, instruction: ir.Instruction) -> bool:
        """Replaces an access. It must be offered every instruction, in order."""
        if (move := self._moves.get(next(self._places))) is None:
            return False
        access, home = move
        choice = self._choose(access) if access.subscripts and access.offsets else None
        if not access.offsets:
            self._stray(access)
        if not access.is_load:
            if home:
                self._store(access, home, choice)
        elif isinstance(result := instruction.results[0], ir.VReg):
            value = self._load(access, home, choice) if home else ir.Imm(0, result.type)
            self.e.copy(result, self.e.view(value, result.type))
        return True

    def _choose(self, access: Access) -> Choice:
        """The cell that an access chooses. Those of a block share their keys and their tests."""
        e, unit = self.e, key_unit(access)
        most = (access.last - access.start) // unit if access.may_pass_end else None
        same = access.place[0], access.subscripts, most
        if same not in self._keys:
            terms, tests = [], []
            for value, stride, length, _, may_stray in access.subscripts:
                bits = e.view(value, value.type.unsigned)
                if may_stray:
                    tests.append(e.compare("lt", bits, length))
                index = e.convert(bits, ir.u32)
                terms.append(index if stride == unit else e.op("mul", index, stride // unit))
            key = functools.reduce(functools.partial(e.op, "add"), terms)
            if most is not None:
                tests.append(e.compare("le", key, most))
            if inside := all_of(e, tests) if tests else None:
                stray, after = e.block_name("stray"), e.block_name("inside")
                e.cut(Branch(ir.Predicate(inside, invert=True), stray, after), stray)
                self._stray(access)
                e.cut(Jump(after), after)
            self._keys[same] = key, inside
        key, inside = self._keys[same]
        keys = [(offset - access.start) // unit for offset in access.offsets]
        return Choice(key, keys, access.start, unit, inside)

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
        return e.select(choice.inside, value, 0) if choice and choice.inside else value

    def _store(self, access: Access, home: Home, choice: Choice | None) -> None:
        e, value = self.e, typed(access.instruction.sources)[2]
        bits = e.view(value, value.type.unsigned)
        for at in range(0, access.size, home.type.size):
            piece = e.convert(e.op("shr", bits, 8 * at) if at else bits, home.type.unsigned)
            if choice:
                home.write_chosen(_moved(choice, at), e.view(piece, home.type))
            else:
                home.write(access.start + at, e.view(piece, home.type))


def _moved(choice: Choice, distance: int) -> Choice:
    return choice._replace(start=choice.start + distance)
