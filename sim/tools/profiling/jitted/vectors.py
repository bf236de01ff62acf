"""Tests on all the dwords of an argument at once. Importing this imports numba.

Each gives a bit for each of the given lanes that passes. The frame has room to read 32 anywhere.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir as llvm_ir
from numba import extending, types

from sim.engines.interpreter.hook_tools import helper
from sim.engines.interpreter.layout import CHUNK_LANES, MAX_LANES

_I32, _I64 = llvm_ir.IntType(32), llvm_ir.IntType(64)
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic


def _test_of(count: int) -> Callable[..., Any]:
    vector = llvm_ir.VectorType(_I32, count)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def splat(word: Any) -> Any:
            first = builder.insert_element(vector(None), builder.trunc(word, _I32), _I32(0))
            return builder.shuffle_vector(first, first, vector(None))

        dwords = builder.load(builder.inttoptr(args[0], vector.as_pointer()), align=4)
        start, step, mask, span = map(splat, args[1:])
        expected = builder.add(start, builder.mul(step, vector(list(range(count)))))
        passed = builder.icmp_unsigned("<", builder.and_(builder.sub(dwords, expected), mask), span)
        return builder.zext(builder.bitcast(passed, llvm_ir.IntType(count)), _I64)

    def test(_: Any, address: Any, start: Any, step: Any, mask: Any, span: Any) -> Any:
        """Whether `(dword - start - step * lane) & mask < span`, without sign."""
        return types.int64(*(types.int64,) * 5), generate

    return _intrinsic(test)


_HALF_LANES = MAX_LANES // 2
_test_chunk, _test_half, _test_all = map(_test_of, (CHUNK_LANES, _HALF_LANES, MAX_LANES))


@_intrinsic
def count_lanes(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.int64), generate


@helper
def within(dwords: int, lanes: int, start: int, span: int) -> Any:
    if lanes >> _HALF_LANES:
        return lanes & _test_all(dwords, start, 0, -1, span)
    if lanes >> CHUNK_LANES:
        return lanes & _test_half(dwords, start, 0, -1, span)
    return lanes & _test_chunk(dwords, start, 0, -1, span)


@helper
def matching(dwords: int, lanes: int, start: int, mask: int) -> Any:
    """Those that have none of `mask`'s bits, once `start` is taken away."""
    if lanes >> _HALF_LANES:
        return lanes & _test_all(dwords, start, 0, mask, 1)
    if lanes >> CHUNK_LANES:
        return lanes & _test_half(dwords, start, 0, mask, 1)
    return lanes & _test_chunk(dwords, start, 0, mask, 1)


@helper
def stepping(dwords: int, lanes: int, start: int, step: int) -> Any:
    return lanes & _test_all(dwords, start, step, -1, 1)
