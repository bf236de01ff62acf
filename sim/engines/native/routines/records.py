"""Up to four neighbouring dwords for each lane: one access a lane, and a transposition."""

from __future__ import annotations

from collections.abc import Sequence

from ir.types import Type, u32
from sim.engines.llvm.text import vector_type
from sim.engines.native.routines import stage
from sim.engines.native.routines.stage import (
    DWORDS,
    FIELD_BYTES,
    FIELDS,
    for_each_chunk,
    for_each_lane,
)
from sim.engines.native.vectors import CHUNK, Code, indices
from sim.lir import opcodes as lir

_ROW = vector_type(u32, FIELDS)
_ROW_BYTES = FIELDS * u32.size


def load_records(code: Code, type: Type, count: int, wraps: bool) -> None:
    """`count` is 2 or 4."""
    past = stage.past_offsets(code, code.emit(f"sub i64 %size, {count * type.size}"))
    row = vector_type(u32, count)
    with for_each_chunk(code, "done") as (first, lanes):
        place = code.emit(f"getelementptr i32, ptr %stage, i64 {first}")
        offsets = code.emit(f"load {DWORDS}, ptr {place}, align 4")
        copy = code.at("%stage", stage.ROWS)  # the careful way needs the offsets as they were
        code.unless(stage.zeroed_outside(code, copy, offsets, past, lanes)[1], "careful")
        addresses = [code.at("%base", stage.offset_at(code, copy, n)) for n in range(CHUNK)]
        rows = [code.emit(f"load {row}, ptr {address}, align 1") for address in addresses]
        if count == 2:
            rows = [_joined(code, row, rows[n], rows[n + 1], range(4)) for n in range(0, CHUNK, 2)]
        half = len(rows) // 2
        pairs = [_joined(code, _ROW, rows[n], rows[half + n], range(CHUNK)) for n in range(half)]
        if count == 2:
            fields = [
                _within_halves(code, pairs[0], pairs[1], range(n, CHUNK, 2)) for n in range(2)
            ]
        else:
            fields = _transposed(code, pairs)
        for n, field in enumerate(fields):
            code.do(f"store {DWORDS} {field}, ptr {_field(code, place, n)}, align 4")
    _carefully(code, lir.LOAD, wraps)


def store_records(code: Code, type: Type, count: int, wraps: bool) -> None:
    past = stage.past_offsets(code, code.emit(f"sub i64 %size, {count * type.size}"))
    rows, row = code.at("%stage", stage.ROWS), vector_type(u32, count)
    with for_each_chunk(code, "write") as (first, lanes):
        place = code.emit(f"getelementptr i32, ptr %stage, i64 {first}")
        offsets = code.emit(f"load {DWORDS}, ptr {place}, align 4")
        own = code.emit(f"getelementptr {_ROW}, ptr {rows}, i64 {first}")
        code.unless(stage.zeroed_outside(code, own, offsets, past, lanes)[1], "careful")
        places = [_field(code, place, min(n, count - 1)) for n in range(FIELDS)]
        fields = [code.emit(f"load {DWORDS}, ptr {at}, align 4") for at in places]
        for n, pair in enumerate(_transposed(code, fields)):
            for start in (0, FIELDS):
                half = _joined(code, DWORDS, pair, pair, range(start, start + FIELDS))
                code.do(
                    f"store {_ROW} {half}, ptr {code.at(own, (n + start) * _ROW_BYTES)}, align 4"
                )
    code.start("write")
    with for_each_lane(code, "%lanes", "read.back") as (lane, offset):
        record = _record(code, row, rows, lane)
        code.do(f"store {row} {record}, ptr {code.at('%base', offset)}, align 1")
    # If each lane finds its own record, none overlapped in a way that the order could change.
    code.start("read.back")
    with for_each_lane(code, "%lanes", "done") as (lane, offset):
        found = code.emit(f"load {row}, ptr {code.at('%base', offset)}, align 1")
        same = code.emit(f"icmp eq {row} {found}, {_record(code, row, rows, lane)}")
        code.unless(code.all(code.mask(same, count)), "careful")
    _carefully(code, lir.STORE, wraps)


def _record(code: Code, row: str, rows: str, lane: str) -> str:
    source = code.emit(f"getelementptr {_ROW}, ptr {rows}, i64 {lane}")
    return code.emit(f"load {row}, ptr {source}, align 4")


def _field(code: Code, place: str, n: int) -> str:
    return code.at(place, stage.DATA + n * FIELD_BYTES)


def _joined(code: Code, vector: str, a: str, b: str, order: Sequence[int]) -> str:
    return code.emit(f"shufflevector {vector} {a}, {vector} {b}, {indices(order)}")


def _within_halves(code: Code, a: str, b: str, order: Sequence[int]) -> str:
    """Each half of the result takes from the same half of `a` (0 to 3) and of `b` (4 to 7)."""
    low = [n if n < FIELDS else n + FIELDS for n in order]
    return _joined(code, DWORDS, a, b, [*low, *(n + FIELDS for n in low)])


def _transposed(code: Code, vectors: Sequence[str]) -> list[str]:
    """As two 4 by 4 matrices, side by side."""
    a, b, c, d = vectors
    mixed = [
        (_within_halves(code, a, b, order), _within_halves(code, c, d, order))
        for order in ((0, 4, 1, 5), (2, 6, 3, 7))
    ]
    return [_within_halves(code, *pair, o) for pair in mixed for o in ((0, 1, 4, 5), (2, 3, 6, 7))]


def _carefully(code: Code, opcode: lir.Opcode, wraps: bool) -> None:
    """Field by field and lane by lane, for when records overlap or are not all in bounds."""
    code.start("careful")
    code.jump("field")
    code.start("field")
    code.do("%field.n = phi i64 [0, %careful], [%field.after, %field.done]")
    names = code.emit(f"getelementptr i64, ptr {code.at('%stage', stage.WHO)}, i64 %field.n")
    who = code.emit(f"load i64, ptr {names}")
    lanes = code.emit(f"select i1 {code.emit(f'icmp eq i64 {who}, 0')}, i32 0, i32 %lanes")
    data = code.at("%data", code.emit(f"mul i64 %field.n, {FIELD_BYTES}"))
    with for_each_lane(code, lanes, "field.done") as (lane, offset):
        offset = code.emit(f"add i64 {offset}, {code.emit(f'mul i64 %field.n, {u32.size}')}")
        offset = code.emit(f"and i64 {offset}, {u32.all_ones}")
        if wraps:
            offset = stage.wrapped(code, offset, who)
        slot = code.emit(f"getelementptr i32, ptr {data}, i64 {lane}")
        code.unless(code.emit(f"icmp sle i64 {offset}, %last"), "fault")
        source, target = (code.at("%base", offset), slot)[:: 1 if opcode is lir.LOAD else -1]
        code.do(f"store i32 {code.emit(f'load i32, ptr {source}, align 1')}, ptr {target}, align 1")
        code.jump("next")
        code.start("fault")
        code.do(f"store i64 {who}, ptr %note")
        code.do(f"store i32 0, ptr {slot}")
        code.jump("next")
        code.start("next")
    code.start("field.done")
    code.do("%field.after = add i64 %field.n, 1")
    code.branch(code.emit(f"icmp eq i64 %field.after, {FIELDS}"), "done", "field")
