"""Lane code in which each value is computed once, and is simplified as it is made."""

from __future__ import annotations

from collections.abc import Callable

from ir.types import Type
from sim.lir import opcodes as lir
from sim.lir.code import Const, Op, Space, SpaceKind, Value, Var
from sim.lir.lower.emitter import Emitter
from sim.lir.lower.file_cache import Channels, FileCache, Place, fits
from sim.lir.opcodes import LaneType
from sim.lir.promote.algebra import simplified
from sim.lir.promote.forwarding import KnownBytes
from sim.lir.promote.known_bits import possible_ones


def is_constant_in_thread(op: Op) -> bool:
    """Whether it gives the same wherever it stands, and has no effect."""
    if op.opcode is lir.LOAD and op.space and op.space.kind is SpaceKind.UNIFORM and op.result:
        return not isinstance(op.enable, Var) and fits(op.space, op.args[0], op.result.type)
    return op.opcode.is_system_value or op.opcode is lir.SIZE


class _NoCache(FileCache):
    def keep(
        self,
        place: Place,
        value: Value,
        channels: Channels,
        store: Callable[[], None] | None = None,
    ) -> None:
        if store:
            store()


class Values(Emitter):
    """Its ops fall into stretches, which end at blocks and barriers.

    A value may be used in any stretch that its own dominates, but then only the lanes that run
    are right.
    """

    def __init__(self, width: int, workgroup_size: tuple[int, int, int]) -> None:
        super().__init__(width)
        self.workgroup_size = workgroup_size
        self.file = _NoCache()
        self.current_origin = 0
        self.all_lanes_run = False
        self.stretches: list[list[Op]] = [self.ops]
        self.stretch_of: dict[int, int] = {}
        self.makers: dict[int, Op] = {}
        self._ones: dict[int, int] = {}
        self._made: dict[object, Value] = {}
        self._bytes = KnownBytes(self)

    @property
    def origin(self) -> int:
        return self.current_origin

    def settle(self) -> None:
        self.ops = []
        self.stretches.append(self.ops)
        self._made.clear()
        self._bytes.forget()

    def enabled(self, lanes: int, first_channel: int = 0) -> Value:  # type: ignore[override]
        if self.all_lanes_run and first_channel + lanes <= self.width:
            return Const(1, None, lanes)
        return self.value(lir.ENABLED, None, lanes, first_channel=first_channel)

    def maker(self, value: Value) -> Op | None:
        return self.makers[value.number] if isinstance(value, Var) else None

    def ones(self, value: Value) -> int:
        """The bits that may be set, in any lane."""
        if isinstance(value, Var):
            return self._ones[value.number]
        ones = 0
        for bits in value.each:
            ones |= bits
        return ones

    def number(self, bits: int, like: Value) -> Const:
        return Const(bits & (like.type.all_ones if like.type else 1), like.type, like.lanes)

    def apply(self, opcode: lir.Opcode, value: Value, bits: int) -> Value:
        return self.alu(opcode, value, self.number(bits, value))

    def unsigned(self, value: Value) -> Value:
        if value.type is None:
            return value
        return self.reinterpret(value, Type(f"u{value.type.bits}"))

    def value(  # type: ignore[override]
        self,
        opcode: lir.Opcode,
        type: LaneType,
        lanes: int,
        *args: Value,
        enable: Value | None = None,
        space: Space | None = None,
        **fields: int,
    ) -> Value:
        if opcode is lir.LOAD and space and type and space.kind is SpaceKind.REGISTERS:
            return self._bytes.load(space, args[0], type, enable)
        if opcode.has_effects:
            return self.make(opcode, type, lanes, args, enable, space, **fields)
        key = opcode, type, lanes, args, space, *fields.values()
        value = self._made.get(key)
        if value is None:
            value = simplified(self, opcode, type, lanes, args, fields.get("axis", 0))
            if value is None:
                value = self.make(opcode, type, lanes, args, None, space, **fields)
            elif value.type is not type:
                value = value._replace(type=type)
            self._made[key] = value
        return value

    def effect(
        self,
        opcode: lir.Opcode,
        *args: Value,
        enable: Value | None = None,
        space: Space | None = None,
        **fields: int,
    ) -> None:
        if opcode is lir.STORE and space and space.kind is SpaceKind.REGISTERS:
            args = self._bytes.store(space, args[0], args[1], enable), args[1]
        super().effect(opcode, *args, enable=enable, space=space, **fields)

    def make(
        self,
        opcode: lir.Opcode,
        type: LaneType,
        lanes: int,
        args: tuple[Value, ...],
        enable: Value | None = None,
        space: Space | None = None,
        **fields: int,
    ) -> Var:
        """Just as it is asked for."""
        result = self.variable(type, lanes)
        op = Op(opcode, result, args, self.current_origin, False, enable, space, False, **fields)
        self.ops.append(op)
        self.makers[result.number], self.stretch_of[result.number] = op, len(self.stretches) - 1
        self._ones[result.number] = possible_ones(self, op)
        return result
