"""Follows the offset of an access back to the `index` instructions that may have refused it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import ir
from ir.opcodes import INDEX
from sim.lir import opcodes as lir
from sim.lir.code import Kernel, Op, Value, Var

_COPIES = (lir.MOV, lir.SELECT)


class IndexSources:
    def __init__(self, kernel: Kernel) -> None:
        self._indices = {
            origin
            for origin, piece in enumerate(kernel.origins)
            if isinstance(piece, ir.Instruction) and piece.opcode is INDEX
        }
        self._writers: dict[int, list[Op]] = defaultdict(list)
        for op in kernel.ops() if self._indices else ():
            if op.result is not None and (op.origin in self._indices or op.opcode in _COPIES):
                self._writers[op.result.number].append(op)

    def of(self, offset: Value) -> frozenset[int]:
        """As origins."""
        return frozenset(op.origin for op in self._behind(offset)) & self._indices

    def _behind(self, offset: Value) -> Iterator[Op]:
        pending, seen = [offset], set()
        while pending:
            value = pending.pop()
            if isinstance(value, Var) and value.number not in seen:
                seen.add(value.number)
                for op in self._writers.get(value.number, ()):
                    pending += op.args
                    yield op
