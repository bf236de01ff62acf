"""Lane code in which each value is defined once, and the bits that each may have set."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from operator import or_

from ir.types import Type
from sim.lir import opcodes as lir
from sim.lir.code import Const, Op, Space, SpaceKind, Value, Var, constant_bits
from sim.lir.folding import shift_count
from sim.lir.lower.emitter import Channels, FileCache, FileRegion, LaneEmitter
from sim.lir.opcodes import LaneType


def is_constant_in_thread(op: Op) -> bool:
    """Whether an op gives the same wherever it stands, and has no effect."""
    if op.opcode is lir.LOAD and op.space and op.space.kind is SpaceKind.UNIFORM and op.result:
        return not isinstance(op.enable, Var) and op.space.holds(op.args[0], op.result.type)
    return op.opcode.is_system_value or op.opcode is lir.SIZE


class _NoCache(FileCache):
    """Makes each write at once, since forwarding does the cache's work byte by byte."""

    def keep(
        self,
        place: FileRegion,
        value: Value,
        channels: Channels,
        store: Callable[[], None] | None = None,
    ) -> None:
        if store:
            store()


class Values(LaneEmitter):
    """A builder that knows each value's def, which is the op that made it, and its known bits.

    Its ops fall into regions, which end at blocks and barriers. A value may be used in any region
    that its own dominates, but then only the lanes that run are right. The first `carried` variable
    numbers stand for what is carried between blocks, which only `entering` reads.
    """

    def __init__(self, width: int, workgroup_size: tuple[int, int, int], carried: int) -> None:
        super().__init__(width)
        self.variables = [Var(number, None, width) for number in range(carried)]
        self.workgroup_size = workgroup_size
        self.file = _NoCache()
        self.all_lanes_run = False
        self.regions: list[list[Op]] = [self.ops]
        self.region_of: dict[int, int] = {}
        self.defs: dict[int, Op] = {}
        self._ones: dict[int, int] = {}

    def settle(self) -> None:
        self.ops = []
        self.regions.append(self.ops)

    def enabled(self, lanes: int, first_channel: int = 0) -> Value:
        if self.all_lanes_run and first_channel + lanes <= self.width:
            return Const(1, None, lanes)
        return self.value(lir.ENABLED, None, lanes, first_channel=first_channel)

    def make(
        self,
        opcode: lir.Opcode,
        type: LaneType,
        lanes: int,
        *args: Value,
        enable: Value | None = None,
        space: Space | None = None,
        **fields: int,
    ) -> Var:
        result = super().make(opcode, type, lanes, *args, enable=enable, space=space, **fields)
        self.defs[result.number] = op = self.ops[-1]
        self.region_of[result.number] = len(self.regions) - 1
        self._ones[result.number] = self._possible_ones(op, type) if type else 1
        return result

    def def_of(self, value: Value) -> Op | None:
        """The op that made a value; None for a constant."""
        return self.defs[value.number] if isinstance(value, Var) else None

    def match(self, value: Value | None, opcode: lir.Opcode) -> tuple[Value, ...]:
        """The arguments of the op that made a value, if it has this opcode; else none."""
        op = value and self.def_of(value)
        return op.args if op and op.opcode is opcode else ()

    def match_constant(self, value: Value | None, opcode: lir.Opcode) -> tuple[Value, int] | None:
        """The operand and the constant, if the value is made by this op on such a pair."""
        args = self.match(value, opcode)
        bits = constant_bits(args[1]) if args else None
        return None if bits is None else (args[0], bits)

    def ones(self, value: Value) -> int:
        """The bits that may be set, in any lane."""
        if isinstance(value, Var):
            return self._ones[value.number]
        return value.bits if isinstance(value.bits, int) else reduce(or_, value.bits)

    def _possible_ones(self, op: Op, type: Type) -> int:
        opcode = op.opcode
        if opcode is lir.LOCAL_ID:
            return _up_to(self.workgroup_size[op.axis] - 1)  # no lane that lacks an id is ever used
        if type.is_float or op.space or not op.args:
            return type.all_ones
        a, b = self.ones(op.args[0]), self.ones(op.args[-1])
        ones, source = -1, op.args[0].type
        if opcode is lir.SHUFFLE:
            ones = a
        elif opcode is lir.AND:
            ones = a & b
        elif opcode in (lir.OR, lir.XOR) or (opcode is lir.ADD and not a & b):
            ones = a | b
        elif opcode is lir.MIN and not type.is_signed:
            ones = (a | b) & _up_to(min(a, b))
        elif opcode in (lir.SELECT, lir.MIN, lir.MAX):
            ones = self.ones(op.args[-2]) | b
        elif opcode is lir.ADD:
            ones = _up_to(a + b) & -_lowest(a | b)
        elif opcode is lir.SUB:
            ones = -_lowest(a | b)
        elif opcode is lir.MUL:
            ones = _up_to(a * b) & -(_lowest(a) * _lowest(b))
        elif opcode in (lir.SHL, lir.SHR) and (count := shift_count(op.args[1])) is not None:
            ones = a << count if opcode is lir.SHL else a >> count
        elif opcode is lir.CONVERT and source is not None and source.is_integer:
            may_be_negative = source.is_signed and a >> source.bits - 1
            ones = a | ~source.all_ones if may_be_negative else a
        return ones & type.all_ones


def _up_to(most: int) -> int:
    """The bits that a number no greater than `most` may have set."""
    return (1 << most.bit_length()) - 1


def _lowest(ones: int) -> int:
    return ones & -ones
