"""The places other than scratch memory where a part of a private array can live."""

from __future__ import annotations

import abc
import math
from typing import NamedTuple

import ir
from gen9.compiler.arrays.parts import Access, Part
from gen9.compiler.operands import moved_type
from ir.operands import Operand, Typed
from ir.passes.editor import Editor


class Choice(NamedTuple):
    """A cell that a run chooses: that at byte `start + key * unit`, for one of `keys`."""

    key: Typed
    keys: list[int]
    start: int
    unit: int

    def cell(self, key: int) -> int:
        return self.start + key * self.unit


def key_unit(access: Access) -> int:
    """The bytes by which an access moves when its key grows by one."""
    return math.gcd(*(subscript.stride for subscript in access.subscripts))


class Home(abc.ABC):
    """A place for a part's cells, which emits the code that reaches them.

    It moves values of its `type`. A cell is known by its byte offset in the array.
    """

    type: ir.Type

    def __init__(self, editor: Editor, part: Part, most_bytes: int = ir.u64.size) -> None:
        self.e, size = editor, min(part.cell_bytes, most_bytes)
        first = moved_type(part.accesses[0].instruction)
        self.type = first if first.size == size else ir.Type(f"u{8 * size}")

    @abc.abstractmethod
    def read(self, cell: int) -> Typed:
        """The value in a cell."""

    @abc.abstractmethod
    def write(self, cell: int, value: Typed) -> None:
        """Puts a value in a cell."""

    @abc.abstractmethod
    def read_chosen(self, choice: Choice) -> Typed:
        """The value in a chosen cell."""

    @abc.abstractmethod
    def write_chosen(self, choice: Choice, value: Typed) -> None:
        """Puts a value in a chosen cell."""


class Variables(Home):
    """A variable for each cell, with selects to choose among them."""

    def __init__(self, editor: Editor, part: Part) -> None:
        super().__init__(editor, part)
        editor.use_lanes(editor.width)
        self._variables = {
            cell: editor.register(self.type, name=part.array.name) for cell in part.cells
        }

    def read(self, cell: int) -> Typed:
        return self._variables[cell]

    def write(self, cell: int, value: Typed) -> None:
        self.e.copy(self._variables[cell], value)

    def read_chosen(self, choice: Choice) -> Typed:
        """Halves the candidates by each bit of the key, which takes one test for each bit."""
        e, bit = self.e, 1
        candidates = {key: self.read(choice.cell(key)) for key in choice.keys}
        while len(candidates) > 1:
            is_set: Operand | None = None
            halved: dict[int, Typed] = {}
            for key, value in candidates.items():
                if (lower := halved.get(key >> 1)) is not None:
                    is_set = is_set or e.compare("ne", e.op("and", choice.key, bit), 0)
                    value = e.select(is_set, value, lower)
                halved[key >> 1] = value
            candidates, bit = halved, 2 * bit
        return next(iter(candidates.values()))

    def write_chosen(self, choice: Choice, value: Typed) -> None:
        e, key = self.e, choice.key
        for each in choice.keys:
            variable, is_chosen = self.read(choice.cell(each)), e.compare("eq", key, each)
            e.emit("select", variable, is_chosen, value, variable)
