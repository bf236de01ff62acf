"""The hooks. Each is enabled only in faulty lanes, so a clean run calls none."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterator
from typing import NamedTuple

from ir.types import Type
from sim.lir import opcodes as lir
from sim.lir.code import Const, Op, Space, Value
from sim.tools.checks.values.code import Code, Shadow
from sim.tools.checks.values.jitted.layout import MOST_VALUES


class Fault(enum.Enum):
    # Those that use an unset value, which is the site's first:
    STORED = "is stored to"
    OPERAND = "is the operand of an atomic on"
    ADDRESS = "is used as an address in"
    PREDICATE = "decides whether to access"
    BRANCH = "decides a branch"
    # The others:
    DIVISION = 1
    COMPUTED = 2
    LOADED = 3

    @property
    def is_use(self) -> bool:
        return isinstance(self.value, str)


class Site(NamedTuple):
    fault: Fault
    origin: int
    op: Op | None  # the access, if it is at one
    types: tuple[Type, ...]  # of the values that it records

    @property
    def space(self) -> Space:
        assert self.op is not None and self.op.space is not None
        return self.op.space


class Sites:
    def __init__(self, code: Code, numbers: Iterator[int]) -> None:
        self._code, self._numbers = code, numbers
        self.by_number: dict[int, Site] = {}

    def use(self, fault: Fault, shadow: Shadow | None, op: Op | None = None) -> None:
        """Of a value by an access, or by the block's branch."""
        if shadow is None:
            return
        code = self._code
        unset, enable = code.any(shadow.bits), op and op.enable
        if fault is not Fault.PREDICATE:
            unset = code.among(unset, enable)
        offsets = op.args[:1] if op and fault in (Fault.STORED, Fault.OPERAND) else ()
        self._hook(fault, unset, op, shadow.origin, *offsets)

    def division(self, op: Op, shadow: Shadow | None) -> None:
        """An unset divisor is no zero, but it makes the result unset."""
        divisor = op.args[1]
        by_zero = self._code.compare(lir.CMP_EQ, divisor, Const(0, divisor.type, divisor.lanes))
        self._hook(Fault.DIVISION, self._where(by_zero, op, shadow), None, *op.args)

    def computed(self, op: Op, shadow: Shadow | None) -> None:
        code, (result, *operands) = self._code, op.args
        is_new = code.alu(lir.NOT, self._finite(result))
        is_nan: Value = code.compare(lir.CMP_UN, result, result)
        for operand in operands:
            if operand.type and operand.type.is_float:
                is_new = code.alu(lir.AND, is_new, self._finite(operand))
                is_nan = code.alu(lir.AND, is_nan, code.compare(lir.CMP_EQ, operand, operand))
        where = self._where(code.alu(lir.OR, is_new, is_nan), op, shadow)
        self._hook(Fault.COMPUTED, where, None, *op.args[:MOST_VALUES])

    def loaded(self, op: Op, type: Type, offsets: Value) -> None:
        """After the load."""
        code, result = self._code, op.result
        assert result is not None
        value = (
            result if result.type is type else code.value(lir.BITCAST, type, result.lanes, result)
        )
        where = self._where(code.alu(lir.NOT, self._finite(value)), op, None)
        self._hook(Fault.LOADED, where, op, value, offsets)

    def _finite(self, value: Value) -> Value:
        assert value.type is not None
        infinity = Const(value.type.to_bits(math.inf), value.type, value.lanes)
        return self._code.compare(lir.CMP_LT, self._code.alu(lir.ABS, value), infinity)

    def _where(self, truths: Value, op: Op, shadow: Shadow | None) -> Value:
        code = self._code
        if shadow is not None:
            truths = code.alu(lir.AND, truths, code.alu(lir.NOT, code.any(shadow.bits)))
        return code.among(truths, op.enable)

    def _hook(self, fault: Fault, lanes: Value, op: Op | None, *values: Value) -> None:
        code, number = self._code, next(self._numbers)
        types = tuple(value.type for value in values if value.type)
        self.by_number[number] = Site(fault, code.origin, op, types)
        code.ops.append(Op(lir.HOOK, None, values, code.origin, enable=lanes, site=number))
