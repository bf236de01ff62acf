"""What the scheduler needs and numba lacks. Arrays stand for the address of their first element."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir as llvm_ir
from numba import extending, types
from numba.core import cgutils

from sim.engines.interpreter import handlers
from sim.engines.llvm import host

_I32, _I64 = llvm_ir.IntType(32), llvm_ir.IntType(64)
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic


def _typed(result: Any, generate: Callable[..., Any], *given: Any) -> tuple[Any, Any]:
    """`generate(context, builder, *values)` gets int64s and data pointers."""
    parameters = [t if isinstance(t, types.Array) else types.int64 for t in given]

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [
            context.make_array(t)(context, builder, arg).data if isinstance(t, types.Array) else arg
            for t, arg in zip(parameters, args, strict=True)
        ]
        value = generate(context, builder, *values)
        return context.get_dummy_value() if result is types.void else value

    return result(*parameters), lower


def _bytes(builder: Any, pointer: Any, offset: Any) -> Any:
    return builder.gep(builder.bitcast(pointer, cgutils.voidptr_t), [offset])


def _call_handlers(context: Any, builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Links the handlers into the function being compiled, so they are cached with it."""
    if not {handlers.RUN_OPS, handlers.SET_MASK} & builder.module.globals.keys():
        triple, _, features = context.codegen().magic_tuple()
        module = llvm.parse_assembly(
            handlers.module_text(host.target_converts_f16(triple, features))
        )
        module.triple = triple
        context.active_code_library.add_llvm_module(module)
    prototype = llvm_ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), args)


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
        with builder.if_then(cgutils.is_not_null(builder, count)):
            cgutils.memset(builder, _bytes(builder, array, start), count, 0)

    return _typed(types.void, generate, array, start, count)


@_intrinsic
def copy_bytes(_: Any, target: Any, to: Any, source: Any, start: Any, count: Any) -> Any:
    def generate(
        context: Any, builder: Any, target: Any, to: Any, source: Any, start: Any, count: Any
    ) -> None:
        places = _bytes(builder, target, to), _bytes(builder, source, start)
        cgutils.raw_memcpy(builder, *places, count, 1)

    return _typed(types.void, generate, target, to, source, start, count)
