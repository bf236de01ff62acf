"""What the scheduler needs and numba lacks. Arrays stand for the address of their first element."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir as llvm_ir
from numba import extending, types

from sim.engines import compat
from sim.engines.interpreter import handlers
from sim.engines.llvm import host

_I8, _I32, _I64 = map(llvm_ir.IntType, (8, 32, 64))
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic


def _typed(result: Any, generate: Callable[..., Any], *given: Any) -> tuple[Any, Any]:
    """`generate(context, builder, *values)` gets int64s and data pointers."""
    parameters = [t if isinstance(t, types.Array) else types.int64 for t in given]

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [
            compat.array_data(context, builder, t, arg) if isinstance(t, types.Array) else arg
            for t, arg in zip(parameters, args, strict=True)
        ]
        return generate(context, builder, *values)

    return result(*parameters), lower


def _bytes(builder: Any, pointer: Any, offset: Any) -> Any:
    return builder.gep(builder.bitcast(pointer, _I8.as_pointer()), [offset])


def _call_handlers(context: Any, builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Links the handlers into the function being compiled, so they are cached with it."""
    declared = {function.name for function in builder.module.functions}
    if not {handlers.RUN_OPS, handlers.SET_MASK} & declared:
        triple, features = compat.numba_target(context)
        module = llvm.parse_assembly(
            handlers.module_text(host.target_converts_f16(triple, features))
        )
        module.triple = triple
        compat.link_module(context, module)
    if name not in declared:
        llvm_ir.Function(builder.module, llvm_ir.FunctionType(result, [a.type for a in args]), name)
    return builder.call(builder.module.get_global(name), args)


@_intrinsic
def run_ops(_: Any, frame: Any, ops: Any, first_byte: Any) -> Any:
    """Runs a segment's ops, and gives the channels that take its branch."""

    def generate(context: Any, builder: Any, frame: Any, ops: Any, first_byte: Any) -> Any:
        op = _bytes(builder, ops, first_byte)
        chosen = _call_handlers(context, builder, handlers.RUN_OPS, _I32, frame, op)
        return builder.zext(chosen, _I64)

    return _typed(types.int64, generate, frame, ops, first_byte)


@_intrinsic
def set_mask(_: Any, frame: Any, channels: Any) -> Any:
    def generate(context: Any, builder: Any, frame: Any, channels: Any) -> None:
        bits = builder.trunc(channels, _I32)
        _call_handlers(context, builder, handlers.SET_MASK, llvm_ir.VoidType(), frame, bits)

    return _typed(types.void, generate, frame, channels)


@_intrinsic
def count_ones(_: Any, value: Any) -> Any:
    return _typed(types.int64, lambda context, builder, value: builder.ctpop(value), value)


@_intrinsic
def read_afresh(_: Any, words: Any, index: Any) -> Any:
    """A word that another thread may change at any time."""

    def generate(context: Any, builder: Any, words: Any, index: Any) -> Any:
        return builder.load_atomic(builder.gep(words, [index]), "monotonic", 8, typ=_I64)

    return _typed(types.int64, generate, words, index)


@_intrinsic
def fetch_add(_: Any, words: Any, index: Any, amount: Any) -> Any:
    def generate(context: Any, builder: Any, words: Any, index: Any, amount: Any) -> Any:
        return builder.atomic_rmw("add", builder.gep(words, [index]), amount, "monotonic")

    return _typed(types.int64, generate, words, index, amount)


@_intrinsic
def clear_bytes(_: Any, array: Any, start: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, array: Any, start: Any, count: Any) -> None:
        with builder.if_then(builder.icmp_unsigned("!=", count, _I64(0))):
            compat.emit_memset(builder, _bytes(builder, array, start), 0, count)

    return _typed(types.void, generate, array, start, count)


@_intrinsic
def copy_bytes(_: Any, target: Any, to: Any, source: Any, start: Any, count: Any) -> Any:
    def generate(
        context: Any, builder: Any, target: Any, to: Any, source: Any, start: Any, count: Any
    ) -> None:
        places = _bytes(builder, target, to), _bytes(builder, source, start)
        compat.emit_memcpy(builder, *places, count)

    return _typed(types.void, generate, target, to, source, start, count)
