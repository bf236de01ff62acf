"""Divides private arrays into parts: sets of bytes that no access connects with any others."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import ir
from gen9.compiler.operands import moved_type
from ir.analysis.bounds import Bounds, Indices, split_constant
from ir.analysis.lanes import is_plain
from ir.analysis.values import Values, is_bare
from ir.declarations import PrivateArray
from ir.opcodes import LOAD, STORE
from ir.operands import Typed, typed

_MOST_CHOICES = 1024  # of one access; with more, its array is all one part


class Subscript(NamedTuple):
    """An index that is no constant. In bounds it is below `length`, and one of `choices`."""

    value: Typed
    stride: int
    length: int
    choices: range
    may_stray: bool


class Access(NamedTuple):
    """A load or a store at byte `start`, plus each subscript times its stride."""

    instruction: ir.Instruction
    place: tuple[int, int]  # the position of its block, and its own in that
    size: int
    start: int
    subscripts: tuple[Subscript, ...]
    last: int  # the greatest offset at which it fits the array
    offsets: Sequence[int]  # that it may have in bounds, in order; none if it always strays

    @property
    def is_load(self) -> bool:
        return self.instruction.opcode is LOAD

    @property
    def may_pass_end(self) -> bool:
        """Whether it may leave the array although each subscript is in bounds."""
        return self.start + sum(s.choices[-1] * s.stride for s in self.subscripts) > self.last


class Part:
    """Some accesses to an array, and the cells of equal size that they and no others reach."""

    def __init__(self, array: PrivateArray, accesses: list[Access]) -> None:
        self.array, self.accesses = array, accesses
        shapes = {(access.offsets, access.size) for access in accesses}
        self.cell_bytes = math.gcd(*(math.gcd(size, *offsets) for offsets, size in shapes))
        self.cells = sorted({at for shape in shapes for at in _cells(*shape, self.cell_bytes)})
        self.choices = max(len(offsets) for offsets, _ in shapes)


def _cells(offsets: Sequence[int], size: int, cell_bytes: int) -> Iterator[int]:
    return (at for start in offsets for at in range(start, start + size, cell_bytes))


def find_parts(program: ir.Program) -> tuple[list[Part], list[Access]]:
    """The parts of a program's private arrays, and the accesses that are always out of bounds.

    An array is left out if any of its accesses is volatile, or is not a plain load or store.
    """
    arrays = {array.name: array for array in program.private_arrays if not array.per_thread}
    reader, found, odd = _AccessReader(program), defaultdict(list), set()
    for number, block in enumerate(program.blocks):
        for position, step in enumerate(block.instructions):
            memory = step.sources[0] if step.sources else None
            if type(memory) is ir.Symbol and memory.name in arrays:
                if access := reader.read(step, (number, position), arrays[memory.name]):
                    found[memory.name].append(access)
                else:
                    odd.add(memory.name)
    parts, strays = [], []
    for name, accesses in found.items():
        if name not in odd:
            strays += [access for access in accesses if not access.offsets]
            inside = [access for access in accesses if access.offsets]
            parts += [Part(arrays[name], group) for group in _connected(inside)]
    return parts, strays


def _connected(accesses: list[Access]) -> list[list[Access]]:
    """Groups accesses that may touch the same byte, directly or by way of others."""
    shapes = list(dict.fromkeys((access.offsets, access.size) for access in accesses))
    if any(len(offsets) > _MOST_CHOICES for offsets, _ in shapes):
        return [accesses]
    unit = math.gcd(*(math.gcd(size, *offsets) for offsets, size in shapes))
    leaders, owners = list(range(len(shapes))), dict[int, int]()

    def leader(number: int) -> int:
        while leaders[number] != number:
            leaders[number] = leaders[leaders[number]]
            number = leaders[number]
        return number

    for number, shape in enumerate(shapes):
        for cell in _cells(*shape, unit):
            leaders[leader(owners.setdefault(cell, number))] = number
    group_of = {shape: leader(number) for number, shape in enumerate(shapes)}
    groups = defaultdict(list)
    for access in accesses:
        groups[group_of[access.offsets, access.size]].append(access)
    return list(groups.values())


class _AccessReader:
    def __init__(self, program: ir.Program) -> None:
        self._program, self._values = program, Values(program)

    def read(
        self, step: ir.Instruction, place: tuple[int, int], array: PrivateArray
    ) -> Access | None:
        """What an access reaches, or None if it has to stay as it is."""
        if step.opcode not in (LOAD, STORE) or not is_plain(step, self._program.width):
            return None
        size, offset = moved_type(step).size, step.sources[1]
        last = array.size - size
        is_stray = isinstance(offset, ir.Imm) and offset.bits > last
        if not is_bare(step) or (step.volatile and not is_stray):
            return None
        # Ranges are dear to find, and most arrays need none.
        is_constant = isinstance(offset, ir.Imm)
        base, chain = (offset, []) if is_constant else Indices(self._program).chain(offset)
        start, subscripts = 0, []
        terms = [(base, ir.Imm.of(array.size), ir.Imm.of(1)), *(s.sources[1:4] for s in chain)]
        for value, length, stride in map(typed, terms):
            if not (isinstance(length, ir.Imm) and isinstance(stride, ir.Imm) and stride.bits):
                return None
            fitting = min(length.bits, max(last // stride.bits + 1, 0))
            if isinstance(value, ir.Imm):
                start += int(value.value) * stride.bits if 0 <= value.value < fitting else last + 1
            elif isinstance(value, ir.VReg) and self._values.is_stable(value):
                subscripts.append(self._subscript(value, stride.bits, fitting, place[0]))
            else:
                return None
        offsets = _offsets(start, subscripts, last)
        return Access(step, place, size, start, tuple(subscripts), last, offsets)

    def _subscript(self, value: ir.VReg, stride: int, length: int, block: int) -> Subscript:
        bounds, highest = Bounds(self._program), int(value.type.highest)
        (least, greatest), length = bounds.ends(value, block), min(length, highest + 1)
        # The constant counts, as in a[4 * i + 1], which meets no a[4 * j].
        base, constant = split_constant(self._values, value)
        step = 1 << (value.type.bits if base is None else bounds.of(base, block).zeros)
        first = max(least, 0) + (constant - max(least, 0)) % step
        choices = range(first, min(greatest + 1, length), step)
        return Subscript(value, stride, length, choices, least < 0 or greatest >= length)


def _offsets(start: int, subscripts: list[Subscript], last: int) -> Sequence[int]:
    """The offsets up to `last` that some subscripts give. If they are many, it may have more."""
    terms = [
        range(s.choices.start * s.stride, s.choices.stop * s.stride, s.choices.step * s.stride)
        for s in subscripts
    ]
    if math.prod(map(len, terms)) > _MOST_CHOICES:
        first = start + sum(term.start for term in terms)
        return range(first, last + 1, math.gcd(*(term.step for term in terms)))
    sums = {start + sum(each) for each in itertools.product(*terms)}
    return tuple(sorted(offset for offset in sums if offset <= last))
