"""Picks dwords from a few registers by a vector of indices, where the host has an instruction."""

from __future__ import annotations

from collections.abc import Sequence

from ir.types import Type, u32
from sim.engines.llvm import host
from sim.engines.llvm.text import constant, vector_type
from sim.engines.native.routines.stage import DWORDS
from sim.engines.native.vectors import CHUNK, Code, Vec

_MOST_DWORDS = 32  # past this, a gather is as quick


def can_look_up(dwords: int, lanes: int) -> bool:
    return 0 < dwords <= _MOST_DWORDS and lanes >= CHUNK and host.permutes_dwords()


def look_up(code: Code, table: Sequence[str], order: Vec, type: Type) -> str:
    """`table` is chunks of dwords. An index past them gives any of them."""
    pieces = []
    for start in range(0, order.lanes, CHUNK):
        own = code.permute(order, range(start, start + CHUNK))
        piece = code.permute_dwords(table[0], own.text)
        for n, chunk in enumerate(table[1:], 1):
            reached = code.emit(f"icmp sge {own.typed}, {constant(u32, CHUNK, n * CHUNK)}")
            found = code.permute_dwords(chunk, own.text)
            piece = code.emit(
                f"select <{CHUNK} x i1> {reached}, {DWORDS} {found}, {DWORDS} {piece}"
            )
        pieces.append(own._replace(text=piece))
    while len(pieces) > 1:
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [code.permute(a, range(2 * a.lanes), b.text) for a, b in pairs]
    return code.emit(f"bitcast {pieces[0].typed} to {vector_type(type, order.lanes)}")
