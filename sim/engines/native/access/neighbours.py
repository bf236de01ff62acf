"""Finds a block's loads, and its stores, whose offsets differ only by constants.

An offset that a select may put out of bounds counts as it was before that.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from ir.types import u32
from sim.engines.native.routines.stage import FIELDS
from sim.lir import opcodes as lir
from sim.lir.code import Const, Op, Space, SpaceKind, Value, Var, is_bounding

_MOST_TERMS = 6


class Record(NamedTuple):
    """Accesses that may happen at once: loads at the first one, and stores at the last."""

    fields: dict[int, int]  # by position in the block, the dword that it reaches, from 0 up

    @property
    def span(self) -> int:
        return max(self.fields.values()) + 1


class _Sum(NamedTuple):
    """Multiples of unknown values, plus a constant, modulo 2 ** 32."""

    terms: frozenset[tuple[int, int]]
    constant: int = 0


def find_records(ops: Sequence[Op]) -> dict[int, Record]:
    """By the position of each member."""
    if sum(op.opcode in (lir.LOAD, lir.STORE) for op in ops) < 2:
        return {}
    sums = _Sums()
    runs: list[dict[int, int]] = []  # the constant part of each member's offset
    # Those that may still grow. Any two buffers may be one array, so they go by kind of memory.
    open_runs: dict[tuple[SpaceKind, lir.Opcode], dict[Hashable, dict[int, int]]] = defaultdict(
        dict
    )
    for position, op in enumerate(ops):
        if op.opcode.orders_memory or op.volatile:
            open_runs.clear()
        elif op.space is not None and op.opcode.is_access:
            offset = sums.unbounded(op.args[0])
            key = op.space, offset.terms, op.args[0].lanes
            joins = op.opcode in (lir.LOAD, lir.STORE) and _may_join(op, op.space)
            own = open_runs[op.space.kind, op.opcode].get(key) if joins else None
            open_runs[op.space.kind, lir.STORE].clear()
            if op.opcode is not lir.LOAD:
                open_runs[op.space.kind, lir.LOAD].clear()
            if joins:
                if own is None:
                    runs.append(own := {})
                own[position] = offset.constant
                open_runs[op.space.kind, op.opcode][key] = own
        sums.note(op)
    records = [r for run in runs for r in _records(run, ops[next(iter(run))].opcode is lir.STORE)]
    return {position: record for record in records for position in record.fields}


def _may_join(op: Op, space: Space) -> bool:
    is_plain = op.enable is None and op.access_type.size == u32.size
    return is_plain and space.kind not in (SpaceKind.PRIVATE, SpaceKind.REGISTERS)


def _records(run: dict[int, int], are_stores: bool) -> list[Record]:
    """Stores keep their order, as one lane's may overlap another's."""
    groups: list[dict[int, int]] = []
    start = previous = 0
    for position in run if are_stores else sorted(run, key=lambda p: run[p] ^ 1 << 31):
        field, misaligned = divmod((run[position] - start) & u32.all_ones, u32.size)
        if not groups or misaligned or field >= FIELDS or (are_stores and field != previous + 1):
            groups.append({})
            start, field = run[position], 0
        groups[-1][position] = previous = field
    return [Record(dict(sorted(group.items()))) for group in groups if len(group) > 1]


class _Sums:
    """Numbers a block's values, so that equal ones are seen to be equal."""

    def __init__(self) -> None:
        self._variables: dict[int, _Sum] = {}
        self._unknowns: dict[Hashable, _Sum] = {}
        self._unbounded: dict[int, _Sum] = {}

    def unbounded(self, offset: Value) -> _Sum:
        return (isinstance(offset, Var) and self._unbounded.get(offset.number)) or self.of(offset)

    def of(self, value: Value) -> _Sum:
        if not isinstance(value, Const):
            return self._variables.get(value.number) or self._unknown(value.number)
        if isinstance(value.bits, int) and (value.type is None or value.type.size <= u32.size):
            return _Sum(frozenset(), value.bits & u32.all_ones)
        return self._unknown(value)

    def note(self, op: Op) -> None:
        if op.result is None:
            return
        args, type = [self.of(arg) for arg in op.args], op.result.type
        is_dword = type is not None and type.is_integer and type.size == u32.size
        result = args[0] if op.opcode is lir.MOV else _linear(op.opcode, args) if is_dword else None
        if result is None:
            key = op.opcode, op.result[1:], *(arg.type for arg in op.args), *args
            result = self._unknown(key if op.opcode.is_lanewise else object())
        if is_bounding(op):
            self._unbounded[op.result.number] = args[1]
        else:
            self._unbounded.pop(op.result.number, None)
        self._variables[op.result.number] = result

    def _unknown(self, key: Hashable) -> _Sum:
        if key not in self._unknowns:
            self._unknowns[key] = _Sum(frozenset({(len(self._unknowns), 1)}))
        return self._unknowns[key]


def _linear(opcode: lir.Opcode, args: list[_Sum]) -> _Sum | None:
    if opcode in (lir.ADD, lir.SUB):
        return _total((args[0], 1), (args[1], 1 if opcode is lir.ADD else -1))
    if opcode in (lir.MUL, lir.SHL) and not args[1].terms:
        return _total(
            (args[0], args[1].constant if opcode is lir.MUL else 1 << args[1].constant % 32)
        )
    if opcode is lir.MUL and not args[0].terms:
        return _total((args[1], args[0].constant))
    return None


def _total(*parts: tuple[_Sum, int]) -> _Sum | None:
    factors: dict[int, int] = {}
    for part, times in parts:
        for unknown, factor in part.terms:
            factors[unknown] = (factors.get(unknown, 0) + factor * times) & u32.all_ones
    constant = sum(part.constant * times for part, times in parts) & u32.all_ones
    return _Sum(frozenset(factors.items()), constant) if len(factors) <= _MOST_TERMS else None
