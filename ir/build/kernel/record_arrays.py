"""Arrays of records, and their fields as arrays."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ir import opcodes
from ir.build.kernel.arithmetic import compute
from ir.build.kernel.arrays import Index, Memory, ShapedArray
from ir.build.kernel.draft import Draft, Source, misuse
from ir.build.kernel.operands import number_type
from ir.build.kernel.records import Column, Place, field_number
from ir.build.kernel.shapes import Length
from ir.build.kernel.values import Operand, Value, wrap
from ir.errors import BuildError
from ir.opcodes import Opcode
from ir.operands import Imm, Symbol
from ir.records import RecordType, is_structured, record_type
from ir.types import Type, u32


def element_type(type: object) -> Type | RecordType:
    """The type of an array's elements, from a number type or a structured dtype."""
    try:
        if is_structured(type):
            return record_type(type)
    except BuildError as error:
        raise misuse(str(error)) from None
    return number_type(type)


def uniform_record(draft: Draft, symbol: Symbol, type: RecordType) -> Any:
    return Place(Column(draft, symbol, (), type.size, type, symbol.name), ()).value()


class RecordArray(ShapedArray):
    """An array of records, or one field of each, perhaps with its first indices chosen."""

    _column: Column

    def __init__(self, column: Column, memory: Memory) -> None:
        super().__init__(column.draft, column.symbol, column.element, None, memory)  # type: ignore[arg-type]
        vars(self).update(_column=column)

    @classmethod
    def of(
        cls,
        draft: Draft,
        symbol: Symbol,
        type: RecordType,
        shape: tuple[int, ...] | None,
        memory: Memory = "buffer",
    ) -> RecordArray:
        path = symbol.name + "[]" * len(shape or (0,))
        return cls(Column(draft, symbol, shape, type.size, type, path), memory)

    @property
    def shape(self) -> tuple[Length, ...]:
        """The length of each dimension, with those of a subarray last."""
        column, chosen = self._column, len(self._chosen)
        inner = tuple(axis.length for axis in column.inner)
        if column.outer or chosen:
            return (*(column.outer or (0,)), *inner)[chosen:]
        layout = Imm.of(0), Imm.of(column.record_bytes)
        return wrap(compute(self._draft, opcodes.ARRAY_LENGTH, u32, self._symbol, *layout)), *inner

    @property
    def ndim(self) -> int:
        """How many indices an element takes."""
        return self._column.rank + len(self._column.inner) - len(self._chosen)

    @property
    def address(self) -> Value:
        """The u64 address of a buffer's first record."""
        if "." in self._column.path.removeprefix(self.name):
            raise misuse(f"a field of {self.name!r} has no address; take that of the whole buffer")
        return super().address

    @property
    def _row_length(self) -> Length | None:
        column = self._column
        return column.inner[-1].length if column.path.endswith("[]") and column.inner else None

    def __getitem__(self, index: Index | str) -> Any:
        """Gives an element, a row, or with a name, that field of each record."""
        if isinstance(index, str):
            return self._view(
                self._column.field(field_number(self._records(), index)), self._chosen
            )
        indices = index if isinstance(index, tuple) else (index,)
        if isinstance(self.type, Type) or len(indices) < self.ndim:
            return super().__getitem__(index)
        return Place.read_now(self._column, (*self._chosen, *self._indices(index))).value()

    def __setitem__(self, index: Index | str, value: Any) -> None:
        if isinstance(index, str):
            raise misuse(f"this is a field of every record; write {self.name}[i].{index} = x")
        if isinstance(self.type, Type):
            super().__setitem__(index, value)
        else:
            Place(self._column, (*self._chosen, *self._indices(index))).store(value)

    def _records(self) -> RecordType:
        if not isinstance(element := self._column.element, RecordType):
            raise misuse(f"{self._column.path} holds numbers, which have no fields")
        return element

    def _view(self, column: Column, chosen: tuple[Operand, ...]) -> RecordArray:
        view = RecordArray(column, self._memory)
        vars(view).update(_chosen=chosen)
        return view

    def _row(self, indices: tuple[Operand, ...]) -> ShapedArray:
        checked = [self._column.check(axis, index) for axis, index in enumerate(indices)]
        return self._view(self._column, self._fixed(checked))

    def _offset(self, indices: tuple[Operand, ...], start: int = 0, run: int = 1) -> Source:
        return self._column.offset((*self._chosen, *indices), start, run)

    def _require_atomic(self, opcode: Opcode) -> None:
        if isinstance(element := self._column.element, RecordType):
            example = f"{self.name}[{element.names[0]!r}].{opcode.name}(i, ...)"
            raise misuse(f"an atomic takes one number of a record; write {example}")
        super()._require_atomic(opcode)

    if not TYPE_CHECKING:  # which would take any attribute as declared

        def __getattr__(self, name):
            is_field = not name.startswith("_") and name in getattr(self.type, "names", ())
            return self[name] if is_field else super().__getattr__(name)

    def __repr__(self) -> str:
        return f"<kernel array {self._column.path} of {self.type!r}>"
