"""Buffers, shared arrays and private arrays, indexed by element."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeAlias

from ir import opcodes
from ir.addresses import UNBOUNDED
from ir.build.kernel import accesses
from ir.build.kernel.arithmetic import cast, compute, plain_operator, snapshot
from ir.build.kernel.draft import Draft, Source, misuse, spell
from ir.build.kernel.operands import BaseValue, is_visible, plain, read
from ir.build.kernel.shapes import Length, check_index, check_indices, element_offset
from ir.build.kernel.values import Operand, Value, cannot_set, no_attribute, wrap
from ir.location import caller_location
from ir.opcodes import Opcode
from ir.operands import MEMORY, Imm, Symbol
from ir.phrases import count
from ir.types import INTEGER_TYPES, Type, u32, u64

Index: TypeAlias = "Operand | tuple[Operand, ...]"
Memory: TypeAlias = Literal["buffer", "shared", "private"]

_HINTS = {"dtype": "write a.type"}


def _atomic_update(combiner: Opcode) -> Callable[[Array, Index, Operand], Value]:
    def update(self: Array, index: Index, value: Operand) -> Value:
        return self._atomic(opcodes.ATOMIC_UPDATES[combiner], index, value)

    update.__doc__ = f"Sets an element to `{combiner.name}` of it and `value`; gives the old value."
    return update


class Array:
    """Memory of one element type. An index is a u32 or i32 value, or a Python int."""

    name: str
    type: Type
    _draft: Draft
    _symbol: Symbol
    _shape: tuple[Length, ...] | None  # None where a buffer takes any array, flattened
    _memory: Memory

    def __init__(
        self,
        draft: Draft,
        symbol: Symbol,
        type: Type,
        shape: tuple[Length, ...] | None,
        memory: Memory = "buffer",
    ) -> None:
        # Past `__setattr__`, which refuses every name.
        vars(self).update(name=symbol.name, type=type, _shape=shape, _memory=memory)
        vars(self).update(_draft=draft, _symbol=symbol)

    @property
    def _length(self) -> int | None:
        """The length of the first dimension, if it is fixed."""
        length = self._shape[0] if self._shape else None
        return (length or None) if isinstance(length, int) else None

    @property
    def _row_length(self) -> Length | None:
        """The length of the last dimension, unless a surface or nothing bounds it."""
        return None if self._memory == "buffer" else self._length

    @property
    def length(self) -> Length:
        """The length of the first dimension: a Python int if it is fixed, else a u32 value."""
        return self.size

    @property
    def size(self) -> Length:
        """How many elements there are."""
        if self._length is not None:
            return self._length
        layout = Imm.of(0), Imm.of(self.type.size)
        return wrap(compute(self._draft, opcodes.ARRAY_LENGTH, u32, self._symbol, *layout))

    @property
    def shape(self) -> tuple[Length, ...]:
        """The length of each dimension: a Python int if it is fixed, else a u32 value."""
        if self._shape is None:
            raise misuse(
                f"{self.name!r} has no shape; write {self.name}.length, or declare a buffer "
                f"with its dimensions, as in {spell(self.type)}[:, :]"
            )
        return (self.length,)

    @property
    def ndim(self) -> int:
        """How many indices an element takes."""
        return 1

    @property
    def address(self) -> Value:
        """The u64 address of a buffer's first element, as `k.pointer` takes it."""
        if self._memory != "buffer":
            raise misuse(f"{self.name!r} has no address; only a buffer has one")
        return wrap(compute(self._draft, opcodes.BUFFER_ADDRESS, u64, self._symbol))

    def __getitem__(self, index: Index) -> Value:
        return wrap(compute(self._draft, opcodes.LOAD, self.type, *self._access(index)))

    def __setitem__(self, index: Index, value: Any) -> None:
        self._draft.emit(opcodes.STORE, (), self._access(index, value), caller_location())

    def load(
        self, index: Index, *, count: int | None = None, mask: Any = True, default: Any = 0
    ) -> Any:
        """Reads an element, or a vector of `count` along the last dimension.

        Where `mask` is false, it makes no access and gives `default`.
        """
        return accesses.load(self, index, count, mask, default)

    def store(self, index: Index, value: Any, *, mask: Any = True) -> None:
        """Writes an element, or a vector along the last dimension, where `mask` is true."""
        accesses.store(self, index, value, mask)

    atomic_add = _atomic_update(opcodes.ADD)
    atomic_sub = _atomic_update(opcodes.SUB)
    atomic_min = _atomic_update(opcodes.MIN)
    atomic_max = _atomic_update(opcodes.MAX)
    atomic_and = _atomic_update(opcodes.AND)
    atomic_or = _atomic_update(opcodes.OR)
    atomic_xor = _atomic_update(opcodes.XOR)

    def atomic_exchange(self, index: Index, value: Operand) -> Value:
        """Writes an element; gives the old value."""
        return self._atomic(opcodes.ATOMIC_EXCHANGE, index, value)

    def atomic_compare_exchange(self, index: Index, expected: Operand, value: Operand) -> Value:
        """Writes an element if it holds `expected`; gives the old value."""
        return self._atomic(opcodes.ATOMIC_COMPARE_EXCHANGE, index, expected, value)

    def atomic_load(self, index: Index) -> Value:
        """Reads an element atomically."""
        return self._atomic(opcodes.ATOMIC_LOAD, index)

    def atomic_store(self, index: Index, value: Operand) -> None:
        """Writes an element atomically."""
        self._require_atomic(opcodes.ATOMIC_STORE)
        self._draft.emit(opcodes.ATOMIC_STORE, (), self._access(index, value), caller_location())

    def _atomic(self, opcode: Opcode, index: Index, *values: Operand) -> Value:
        self._require_atomic(opcode)
        return wrap(compute(self._draft, opcode, self.type, *self._access(index, *values)))

    def _require_atomic(self, opcode: Opcode) -> None:
        if self._memory == "private":
            raise misuse(
                f"{self.name!r} is private, so it has no atomics; "
                f"write {self.name}[i] = ..., or declare it with k.shared"
            )
        if self.type not in opcode.types:
            raise misuse(
                f"{opcode.name} does not take {spell(self.type)}; "
                f"declare {self.name!r} as one of {', '.join(map(str, opcode.types))}"
            )

    def _access(self, index: Index, *values: Operand) -> list[Source]:
        data = [read(self._draft, value, self.type) for value in values]
        return [self._symbol, self._offset(self._indices(index)), *data]

    def _indices(self, index: Index) -> tuple[Operand, ...]:
        """The indices of one element."""
        indices = index if isinstance(index, tuple) else (index,)
        if len(indices) != self.ndim:
            element = f"{self.name}[{', '.join(f'i{n}' for n in range(self.ndim))}]"
            raise misuse(
                f"{self.name!r} has {count(self.ndim, 'dimension')}, but is indexed in "
                f"{len(indices)}; write {element}, or declare it with other dimensions"
            )
        return indices

    def _offset(self, indices: tuple[Operand, ...], start: int = 0, run: int = 1) -> Source:
        """The offset of an element, as `element_offset` gives it."""
        if run > 1:
            shape, size = self._shape or (), self.type.size
            return element_offset(self._draft, self.name, shape, indices, size, start, run)
        limit = self._length or (u32.highest + 1) // self.type.size
        index = check_index(repr(self.name), indices[0], limit)
        if isinstance(index, int):
            return Imm.of(index * self.type.size)
        draft, size = self._draft, self.type.size
        source = read(draft, index, index.type)
        if isinstance(source, Imm) and 0 <= source.value * size <= u32.highest:
            return Imm.of(source.bits * size)
        if size == 1 and index.type is u32:
            return source
        offset = index._offsets.get(size)
        if offset is None or not is_visible(draft, offset):
            offset = compute(draft, opcodes.INDEX, u32, Imm.of(0), source, UNBOUNDED, Imm.of(size))
            if not index._changes:
                index._offsets[size] = offset
        return offset._source

    def __iter__(self) -> NoReturn:
        raise misuse(
            f"Python cannot iterate over {self.name!r}; "
            f"write `with k.range({self.name}.length) as i:` and use {self.name}[i]"
        )

    def __len__(self) -> NoReturn:
        raise misuse(f"Python cannot measure {self.name!r}; write {self.name}.length")

    if not TYPE_CHECKING:  # which would take any attribute as declared

        def __getattr__(self, name):
            raise no_attribute(self, "a kernel array", name, _HINTS, "read an element as a[i]")

        def __setattr__(self, name, value):
            raise cannot_set("a kernel array", name, "write an element with a[i] = x")

    def __repr__(self) -> str:
        return f"<kernel array {self.name!r} of {spell(self.type)}>"


class ShapedArray(Array):
    """An array of several dimensions, or the part of one that its first indices choose."""

    _shape: tuple[Length, ...]
    _chosen: tuple[Operand, ...] = ()

    @property
    def shape(self) -> tuple[Length, ...]:
        """The length of each dimension: a Python int if it is fixed, else a u32 value."""
        return self._shape[len(self._chosen) :]

    @property
    def ndim(self) -> int:
        """How many indices an element takes."""
        return len(self.shape)

    @property
    def length(self) -> Length:
        """The length of the first dimension."""
        return self.shape[0]

    @property
    def size(self) -> Length:
        """How many elements there are."""
        return functools.reduce(operator.mul, self.shape)

    @property
    def address(self) -> Value:
        """The u64 address of a buffer's first element, as `k.pointer` takes it."""
        if self._chosen:
            raise misuse(f"a row of {self.name!r} has no address; take that of the whole buffer")
        return super().address

    def __getitem__(self, index: Index) -> Any:
        """Loads an element or, with fewer indices than dimensions, gives a row."""
        indices = index if isinstance(index, tuple) else (index,)
        if len(indices) >= self.ndim:
            return super().__getitem__(index)
        return self._row((*self._chosen, *indices))

    def __setitem__(self, index: Index, value: Any) -> None:
        """Stores an element or, with one index fewer, a vector as a whole row."""
        given = len(index) if isinstance(index, tuple) else 1
        if given == self.ndim - 1 and isinstance(value, tuple | list):
            self.store(index, value)
        else:
            super().__setitem__(index, value)

    @property
    def _row_length(self) -> Length | None:
        return self._shape[-1]

    def _row(self, indices: tuple[Operand, ...]) -> ShapedArray:
        row = ShapedArray(self._draft, self._symbol, self.type, self._shape, self._memory)
        vars(row).update(_chosen=self._fixed(check_indices(self.name, self._shape, indices)))
        return row

    def _fixed(self, indices: list[BaseValue | int]) -> tuple[Operand, ...]:
        """What some indices hold now."""
        return tuple(
            each if isinstance(each, int) else wrap(snapshot(self._draft, each, each.type))
            for each in indices
        )

    def _offset(self, indices: tuple[Operand, ...], start: int = 0, run: int = 1) -> Source:
        indices, size = (*self._chosen, *indices), self.type.size
        return element_offset(self._draft, self.name, self._shape, indices, size, start, run)


_add, _mul = plain_operator(opcodes.ADD), plain_operator(opcodes.MUL)


class Pointer(Array):
    """The elements from a 64-bit address on. An index has any integer type, and may be negative."""

    _start: BaseValue

    def __init__(self, draft: Draft, address: Operand, type: Type) -> None:
        super().__init__(draft, Symbol("pointer"), type, None)
        vars(self).update(_start=snapshot(draft, address, u64))

    @property
    def size(self) -> NoReturn:
        """Raises an error, since a pointer has no length."""
        raise misuse("a pointer has no length; pass the length as a k.uniform")

    @property
    def address(self) -> Value:
        """The address that the pointer was made from."""
        return wrap(self._start)

    def _access(self, index: Index, *values: Operand) -> list[Source]:
        (index,) = self._indices(index)
        draft, size, number = self._draft, self.type.size, plain(index)
        data = [read(draft, value, self.type) for value in values]
        if isinstance(index, BaseValue) and index.type in INTEGER_TYPES:
            address = _add(draft, self._start, _mul(draft, cast(draft, index, u64), size))
        elif isinstance(number, int) and not isinstance(number, bool):
            distance = number * size & u64.all_ones
            address = _add(draft, self._start, distance) if distance else self._start
        else:
            raise misuse(f"a pointer is indexed by {index!r}; give one int, or one integer value")
        return [MEMORY, read(draft, address, u64), *data]

    def __iter__(self) -> NoReturn:
        raise misuse("Python cannot iterate over a pointer; write `with k.range(n) as i:` and p[i]")

    def __repr__(self) -> str:
        return f"<kernel pointer to {spell(self.type)}>"
