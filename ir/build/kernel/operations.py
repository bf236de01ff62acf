"""The builder's methods for opcodes that have no Python operator."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from ir import opcodes
from ir.build.kernel import arithmetic
from ir.build.kernel.arithmetic import apply, compute
from ir.build.kernel.draft import Draft, Source, ValueType, misuse
from ir.build.kernel.operands import BaseValue, common_type, read, type_for, viewed_as, whole_number
from ir.build.kernel.values import Operand, Value, wrap
from ir.build.kernel.vectors import componentwise
from ir.formats import FormatError, pieces
from ir.location import caller_location
from ir.opcodes import Opcode
from ir.operands import MAX_CHANNELS, Format, Imm
from ir.types import Type, i32, u32

Method = TypeVar("Method", bound=Callable[..., object])


def _named_for(opcode: Opcode, method: Method) -> Method:
    method.__name__ = method.__qualname__ = opcode.name
    method.__doc__ = opcode.summary
    return componentwise(method)


def _system_value(opcode: Opcode) -> Callable[[Operations], Value]:
    return _named_for(opcode, lambda self: wrap(compute(self._draft, opcode, u32)))


def _position(opcode: Opcode) -> Callable[..., Value]:
    def method(self: Operations, dimension: int = 0) -> Value:
        component = whole_number(dimension, "the dimension")
        if component > 2:
            raise misuse(f"the dimension is {component}; give 0, 1 or 2 for x, y or z")
        return wrap(compute(self._draft, opcode, u32, Imm.of(component)))

    return _named_for(opcode, method)


def _unary(opcode: Opcode) -> Callable[[Operations, Operand], Value]:
    return _named_for(opcode, lambda self, a, /: wrap(apply(self._draft, opcode, a)))


def _binary(opcode: Opcode) -> Callable[[Operations, Operand, Operand], Value]:
    return _named_for(opcode, lambda self, a, b, /: wrap(apply(self._draft, opcode, a, b)))


def _shift(opcode: Opcode) -> Callable[[Operations, Operand, Operand], Value]:
    return _named_for(
        opcode, lambda self, a, b, /: wrap(arithmetic.shift(self._draft, opcode, a, b))
    )


def _poll(opcode: Opcode, type: ValueType) -> Callable[[Operations, Operand], Value]:
    def method(self: Operations, condition: Operand, /) -> Value:
        return wrap(compute(self._draft, opcode, type, read(self._draft, condition, bool)))

    return _named_for(opcode, method)


def _reduction(combiner: Opcode) -> Callable[..., Value]:
    opcode = opcodes.REDUCTIONS[combiner]

    def method(self: Operations, a: Operand, /, *, cluster: int = 0) -> Value:
        size, type = whole_number(cluster, "the cluster size"), type_for(opcode, (a,))
        if size.bit_count() > 1 or size > MAX_CHANNELS:
            raise misuse(f"the cluster size is {size}; give a power of two up to {MAX_CHANNELS}")
        return wrap(compute(self._draft, opcode, type, read(self._draft, a, type), Imm.of(size)))

    return _named_for(opcode, method)


def _ordering(opcode: Opcode) -> Callable[[Operations], None]:
    return _named_for(opcode, lambda self: self._draft.emit(opcode, (), (), caller_location()))


class Operations:
    """System values, arithmetic, subgroup operations, barriers, prints and asserts."""

    _draft: Draft

    @componentwise
    def select(self, condition: Operand, a: Operand, b: Operand, /) -> Value:
        """Gives a where the condition holds, and b elsewhere. Both are computed."""
        return wrap(arithmetic.select(self._draft, condition, a, b))

    @componentwise
    def clamp(self, a: Operand, /, low: Operand, high: Operand) -> Value:
        """Gives min(max(a, low), high)."""
        type = type_for(opcodes.MAX, (a, low, high))
        return self.min(self.max(wrap(arithmetic.typed(self._draft, a, type)), low), high)

    @componentwise
    def fma(self, a: Operand, b: Operand, c: Operand, /) -> Value:
        """Gives a * b + c, rounded once."""
        return wrap(apply(self._draft, opcodes.FMA, a, b, c))

    @componentwise
    def abs(self, a: Operand, /) -> Value:
        """The magnitude of a."""
        return wrap(arithmetic.change_sign(self._draft, a, absolute=True))

    @componentwise
    def shuffle(self, a: Operand, /, lane: Operand) -> Value:
        """Gives a as another lane has it, modulo the width; zero if that lane is not enabled."""
        draft, type = self._draft, type_for(opcodes.SHUFFLE, (a,))
        signed = isinstance(lane, BaseValue) and lane.type is i32
        source = viewed_as(read(draft, lane, i32 if signed else u32), u32)
        return wrap(compute(draft, opcodes.SHUFFLE, type, read(draft, a, type), source))

    def print(self, format: str, /, *values: Operand) -> None:
        """Prints a line in each invocation that gets here: `format.format(*values)`."""
        sources = _format_sources(self._draft, format, values)
        self._draft.emit(opcodes.PRINT, (), sources, caller_location())

    def assert_(self, condition: Operand, message: str = "", /, *values: Operand) -> None:
        """Stops the run where the condition does not hold, with `message.format(*values)`."""
        sources = [
            read(self._draft, condition, bool),
            *_format_sources(self._draft, message, values),
        ]
        self._draft.emit(opcodes.ASSERT, (), sources, caller_location())

    global_id = _position(opcodes.GLOBAL_ID)
    local_id = _position(opcodes.LOCAL_ID)
    workgroup_id = _position(opcodes.WORKGROUP_ID)
    num_workgroups = _position(opcodes.NUM_WORKGROUPS)
    local_index = _system_value(opcodes.LOCAL_INDEX)
    subgroup_id = _system_value(opcodes.SUBGROUP_ID)
    subgroup_lane = _system_value(opcodes.SUBGROUP_LANE)
    subgroup_size = _system_value(opcodes.SUBGROUP_SIZE)
    num_subgroups = _system_value(opcodes.NUM_SUBGROUPS)

    min = _binary(opcodes.MIN)
    max = _binary(opcodes.MAX)
    mul_high = _binary(opcodes.MUL_HIGH)
    quotient = _binary(opcodes.QUOTIENT)
    remainder = _binary(opcodes.REMAINDER)
    pow = _binary(opcodes.POW)
    rcp = _unary(opcodes.RCP)
    sqrt = _unary(opcodes.SQRT)
    rsqrt = _unary(opcodes.RSQRT)
    exp2 = _unary(opcodes.EXP2)
    log2 = _unary(opcodes.LOG2)
    sin = _unary(opcodes.SIN)
    cos = _unary(opcodes.COS)
    floor = _unary(opcodes.FLOOR)
    ceil = _unary(opcodes.CEIL)
    trunc = _unary(opcodes.TRUNC)
    round_even = _unary(opcodes.ROUND_EVEN)
    fract = _unary(opcodes.FRACT)

    shl = _shift(opcodes.SHL)
    shr = _shift(opcodes.SHR)
    asr = _shift(opcodes.ASR)
    count_ones = _unary(opcodes.COUNT_ONES)
    leading_zeros = _unary(opcodes.LEADING_ZEROS)
    trailing_zeros = _unary(opcodes.TRAILING_ZEROS)
    reverse_bits = _unary(opcodes.REVERSE_BITS)

    barrier = _ordering(opcodes.BARRIER)
    subgroup_barrier = _ordering(opcodes.SUBGROUP_BARRIER)
    fence = _ordering(opcodes.FENCE)

    vote_any = _poll(opcodes.VOTE_ANY, bool)
    vote_all = _poll(opcodes.VOTE_ALL, bool)
    ballot = _poll(opcodes.BALLOT, u32)
    reduce_add = _reduction(opcodes.ADD)
    reduce_mul = _reduction(opcodes.MUL)
    reduce_min = _reduction(opcodes.MIN)
    reduce_max = _reduction(opcodes.MAX)
    reduce_and = _reduction(opcodes.AND)
    reduce_or = _reduction(opcodes.OR)
    reduce_xor = _reduction(opcodes.XOR)
    scan_add = _unary(opcodes.SCANS[opcodes.ADD])
    scan_mul = _unary(opcodes.SCANS[opcodes.MUL])
    scan_min = _unary(opcodes.SCANS[opcodes.MIN])
    scan_max = _unary(opcodes.SCANS[opcodes.MAX])
    scan_and = _unary(opcodes.SCANS[opcodes.AND])
    scan_or = _unary(opcodes.SCANS[opcodes.OR])
    scan_xor = _unary(opcodes.SCANS[opcodes.XOR])
    exclusive_scan_add = _unary(opcodes.EXCLUSIVE_SCANS[opcodes.ADD])
    exclusive_scan_mul = _unary(opcodes.EXCLUSIVE_SCANS[opcodes.MUL])
    exclusive_scan_min = _unary(opcodes.EXCLUSIVE_SCANS[opcodes.MIN])
    exclusive_scan_max = _unary(opcodes.EXCLUSIVE_SCANS[opcodes.MAX])
    exclusive_scan_and = _unary(opcodes.EXCLUSIVE_SCANS[opcodes.AND])
    exclusive_scan_or = _unary(opcodes.EXCLUSIVE_SCANS[opcodes.OR])
    exclusive_scan_xor = _unary(opcodes.EXCLUSIVE_SCANS[opcodes.XOR])


def _format_sources(draft: Draft, text: object, values: Sequence[object]) -> list[Source]:
    """Checks the format of a print or an assert, and gives it and its values as sources."""
    if not isinstance(text, str):
        raise misuse(f'the format is {text!r}; give a string first, as in "x = {{}}", x')
    types = [common_type((value,)) for value in values]
    sources = [read(draft, value, type) for value, type in zip(values, types, strict=True)]
    try:
        pieces(text, [type if isinstance(type, Type) else None for type in types])
    except FormatError as error:
        raise misuse(str(error)) from None
    return [Format(str(text)), *sources]
