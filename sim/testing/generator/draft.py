"""A random program in the making: its builder and arguments, and the values in scope."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar, overload

import attrs
import numpy as np

import ir
from ir.declarations import Sampler
from ir.instruction import Condition
from ir.opcodes import Opcode
from ir.operands import Flag, Operand
from ir.types import INTEGER_TYPES, Type, u32
from sim.reference.numbers import bits_of
from sim.reference.samples import edge_values, mixed_values
from sim.reference.system import Extent
from sim.testing.generator.choices import Choices, Feature

Item: TypeAlias = ir.VReg | ir.VFlag
Kind: TypeAlias = Type | None  # None is a flag
_T = TypeVar("_T")

_NOT_A_NAN = -77.0
_BASELINE_SURFACES = 4
ODD = 0x2C1B3C6D


def kind_of(item: Item) -> Kind:
    return item.type if isinstance(item, ir.VReg) else None


@attrs.frozen
class Index:
    """An integer with the least and greatest values that it has, apart from wrapping."""

    value: ir.VReg
    lowest: int
    highest: int


@attrs.frozen
class Array:
    """Memory that statements may index. They only read it if it `is_constant`."""

    symbol: ir.Symbol
    type: Type
    length: int
    is_constant: bool = False


@attrs.define
class Scope:
    """Values whose definition every lane here has passed."""

    variables: list[Item] = attrs.Factory(list)
    counters: list[ir.VReg] = attrs.Factory(list)  # never written: loops end by them
    inductions: list[Index] = attrs.Factory(list)  # the counters of counted loops
    arrays: list[Array] = attrs.Factory(list)  # private ones
    total: ir.VReg | None = None  # takes the outputs, so that those of every turn show


class ProgramDraft:
    """A program being generated, through which statements emit code and choose values."""

    def __init__(
        self,
        choices: Choices,
        features: Feature,
        types: Sequence[Type],
        builder: ir.Builder,
        groups: Extent,
        guarded: bool = False,
        allowed_types: Sequence[Type] = INTEGER_TYPES,
    ) -> None:
        self.guarded = guarded
        self.choices, self.features, self.types = choices, features, types
        self.builder, self.groups, self.width = builder, groups, builder.width
        self.integer_types = [t for t in INTEGER_TYPES if t is u32 or t in allowed_types]
        self.invocations = math.prod(builder.workgroup_size)
        self.rows = math.prod(groups) * self.invocations
        self.arguments: dict[str, Any] = {}
        self.samplers: dict[str, Sampler] = {}  # which are fixed in the program
        self._buffers: list[ir.Symbol] = []
        # Data comes from one choice, so that a shrinker spends its time on the program.
        self.rng = np.random.default_rng(choices.below(1 << 16))
        self.entry = builder.add_block("entry")
        self.block = builder.add_block("body")
        builder.set_terminator(self.entry, ir.Jump(self.block))
        self.scopes = [Scope()]
        self._unseen: set[Item] = set()
        self._reassigned: set[Item] = set()
        self._made: dict[Hashable, Any] = {}
        self._results: dict[Type, int] = {}

    def has(self, feature: Feature) -> bool:
        return feature in self.features

    def strays(self) -> bool:
        """Chooses whether an address may be out of bounds."""
        return self.has(Feature.STRAY_ADDRESSES) and self.choices.one_in(3)

    def emit(
        self,
        opcode: str | Opcode,
        results: Operand | Sequence[Operand],
        *sources: Operand,
        **controls: Any,
    ) -> None:
        self.builder.emit(self.block, opcode, results, *sources, **controls)

    def compute(self, opcode: str | Opcode, type: Type, *sources: Operand | int) -> ir.VReg:
        """Emits an instruction into a register that no statement will see. An int is a u32."""
        result = self.builder.add_register(type)
        self.emit(opcode, result, *(ir.Imm.of(s) if isinstance(s, int) else s for s in sources))
        return result

    def converted(self, value: ir.VReg, type: Type) -> ir.VReg:
        return value if value.type is type else self.compute("convert", type, value)

    def narrowed(self, value: ir.VReg) -> ir.VReg:
        """Emits an integer of a range that a compiler can know, often at the edge of 16 bits."""
        type, choices = value.type, self.choices
        bits = min(choices.pick((3, 1, 5, 7, 8, 15, 16, 16, 17, 24)), type.bits - 1)
        opcode = choices.pick(("and", "and", "shr", "asr", "min", "remainder"))
        operands = {"and": (1 << bits) - 1, "shr": type.bits - bits, "asr": type.bits - bits}
        operand = operands.get(opcode, (1 << bits) + choices.below(3) - 1)
        return self.compute(opcode, type, value, ir.Imm.of(operand, type))

    def compare(self, condition: Condition, a: Operand, b: Operand) -> ir.VFlag:
        flag = self.builder.add_flag()
        self.emit("cmp", ir.Null(), a, b, modifier=ir.ConditionalModifier(condition, flag))
        return flag

    @contextlib.contextmanager
    def at_entry(self) -> Iterator[None]:
        """Emits into the prologue, which grows on demand, so a small program has a small one."""
        block, self.block = self.block, self.entry
        yield
        self.block = block

    def once(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """Makes something in the prologue when it is first wanted. Nothing may write it."""
        if key not in self._made:
            with self.at_entry():
                self._made[key] = make()
        made: _T = self._made[key]
        return made

    def made(self, key: Hashable) -> bool:
        return key in self._made

    def system(self, opcode: str, *component: int) -> ir.VReg:
        return self.once((opcode, component), lambda: self.compute(opcode, u32, *component))

    def row(self) -> ir.VReg:
        """A number below `rows` that no other invocation has."""

        def flattened() -> ir.VReg:
            row, step = self.system("global_id", 0), 1
            extents = [g * n for g, n in zip(self.groups, self.builder.workgroup_size, strict=True)]
            for axis in (1, 2):
                step *= extents[axis - 1]
                if extents[axis] > 1:
                    along = self.compute("mul", u32, self.system("global_id", axis), step)
                    row = self.compute("add", u32, row, along)
            return row

        return self.once("row", flattened)

    def scaled(self, index: ir.VReg, size: int, start: int = 0) -> ir.VReg:
        """Emits `index * size + start`, for an index from the prologue."""
        if start:
            return self.compute("add", u32, self.scaled(index, size), start)
        return self.once((index, size), lambda: self.compute("mul", u32, index, size))

    def buffer(self, stem: str, type: Type, length: int) -> ir.Symbol:
        symbol = self.builder.add_buffer(f"{stem}{len(self.arguments)}", type)
        self.arguments[symbol.name] = mixed_values(type, length, self.rng)
        self._buffers.append(symbol)
        return symbol

    def surface(self, buffer: ir.Symbol) -> ir.Surface:
        return ir.Surface(self._buffers.index(buffer))

    def has_surface(self, buffer: ir.Symbol) -> bool:
        """Whether a buffer's surface may be named. A guarded program keeps to the baseline's."""
        return not self.guarded or self._buffers.index(buffer) < _BASELINE_SURFACES

    def input(self, type: Type) -> ir.Symbol:
        """A buffer that nothing writes. With stray addresses, it ends inside the grid."""
        length = max(self.rows - 2, 1) if self.has(Feature.STRAY_ADDRESSES) else 3 * self.rows + 80
        return self.once(("input", type), lambda: self.buffer("input", type, length))

    def uniform(self, type: Type) -> ir.VReg:
        symbol = self.builder.add_uniform(f"uniform{len(self.arguments)}", type)
        self.arguments[symbol.name] = mixed_values(type, 1, self.rng)[0]
        return self.compute("uniform", type, symbol)

    def uniform_number(self) -> ir.VReg:
        """A u32 that is the same in a whole workgroup, and that no compiler can know."""
        return self.system("workgroup_id", 0) if self.choices.below(2) else self.uniform(u32)

    def lane_number(self) -> ir.VReg:
        """A u32 whose low bits differ between neighbouring lanes, and depend on an argument."""
        spread = self.compute("mul", u32, self.row(), 0x9E3779B1 + 4 * self.choices.below(64))
        return self.compute("add", u32, spread, self.once("salt", lambda: self.uniform(u32)))

    def constant(self, type: Type) -> ir.Imm:
        choices = self.choices
        if self.has(Feature.IDIOMS) and choices.below(3):
            power = choices.pick((choices.below(6), choices.below(type.bits), 15, 16))
            number = (1 << power) + choices.pick((0, 0, 0, -1, 1))
            number *= choices.pick((1, 1, -1))
            if type.is_integer:
                return ir.Imm.of(number, type)
            return ir.Imm.of(math.copysign(2.0 ** (power % 12 - 4), number), type)
        values = bits_of(edge_values(type))
        return ir.Imm(int(values[choices.below(len(values))]), type)

    def type(self) -> Type:
        return self.choices.pick(self.types)

    def kind(self) -> Kind:
        return None if self.choices.one_in(5) else self.type()

    def new(self, kind: Kind) -> Item:
        return self.builder.add_register(kind) if kind else self.builder.add_flag()

    def declare(self, *items: Item) -> None:
        self.scopes[-1].variables += items
        self._unseen.update(items)

    def variables(self, kind: Kind) -> list[Item]:
        """The variables of one kind that are in scope, the newest first."""
        visible = [item for scope in self.scopes for item in scope.variables]
        return [item for item in reversed(visible) if kind_of(item) is kind]

    @overload
    def variable(self, kind: Type) -> ir.VReg: ...
    @overload
    def variable(self, kind: None) -> ir.VFlag: ...
    def variable(self, kind: Kind) -> Item:
        """Chooses a variable to read. Now and then, or if there is none, it makes a new one."""
        known = self.variables(kind)
        if known and not self.choices.one_in(6):
            item = self.choices.pick(known[: 2 if self.choices.below(2) else None])
            self._unseen.discard(item)
            return item
        with self.at_entry():
            item = self._first_value(kind)
        self.scopes[0].variables.append(item)
        return item

    def inductions(self) -> list[Index]:
        return [index for scope in self.scopes for index in scope.inductions]

    def private_arrays(self) -> list[Array]:
        return [array for scope in self.scopes for array in scope.arrays]

    def register(self, type: Type) -> ir.VReg:
        counters = [counter for scope in self.scopes for counter in scope.counters]
        if type is u32 and counters and self.choices.one_in(4):
            return self.choices.pick(counters)
        return self.variable(type)

    def source(self, kind: Kind) -> Item | ir.Imm | ir.FlagImm:
        """Chooses a source operand: a variable, a loop counter or a constant."""
        if kind is None:
            return (
                ir.FlagImm(self.choices.one_in(2))
                if self.choices.one_in(8)
                else self.variable(None)
            )
        if self.choices.one_in(4 if self.has(Feature.IDIOMS) else 5):
            return self.constant(kind)
        if self.has(Feature.IDIOMS) and kind.is_integer and self.choices.one_in(8):
            return self.narrowed(self.register(kind))
        return self.register(kind)

    @overload
    def reassigned(self, kind: Type) -> ir.VReg: ...
    @overload
    def reassigned(self, kind: None) -> ir.VFlag: ...
    def reassigned(self, kind: Kind) -> Item:
        """Chooses a variable to write again. Its last value is always part of the output."""
        item = self.variable(kind)
        self._reassigned.add(item)
        return item

    @overload
    def destination(self, kind: Type) -> ir.VReg: ...
    @overload
    def destination(self, kind: None) -> ir.VFlag: ...
    def destination(self, kind: Kind) -> Item:
        """Chooses where a result goes. Call it after the sources: a new one is at once in scope."""
        if self.choices.one_in(2):
            return self.reassigned(kind)
        item = self.new(kind)
        self.declare(item)
        return item

    def write(self, opcode: str | Opcode, kind: Kind, *sources: Operand, **controls: Any) -> None:
        """Emits an instruction with one result, now and then under a predicate."""
        if self.choices.one_in(5):
            self.emit(
                opcode, self.reassigned(kind), *sources, predicate=self.predicate(), **controls
            )
        else:
            self.emit(opcode, self.destination(kind), *sources, **controls)

    def predicate(self) -> ir.Predicate:
        return ir.Predicate(self.variable(None), self.choices.one_in(3))

    def without_nan(self, value: ir.VReg) -> ir.VReg:
        """A value whose bits may be looked at: NaN payloads are not defined."""
        if value.type.is_integer:
            return value
        is_nan = self.compare(Condition.un, value, value)
        return self.compute("select", value.type, is_nan, ir.Imm.of(_NOT_A_NAN, value.type), value)

    def stir(self, total: ir.VReg, value: ir.VReg) -> None:
        """Makes `total` depend on the value, and on when it came."""
        self.emit("add", total, self.compute("mul", u32, total, ODD), value)

    def output(self, item: ir.VReg | Flag) -> None:
        """Stores a value in a place of its own, or stirs it into the nearest total."""
        if not isinstance(item, ir.VReg):
            item = self.compute("select", u32, item, 1, 0)
        type = item.type
        if totals := [scope.total for scope in self.scopes if scope.total]:
            bits = self.without_nan(item).view(type.unsigned)
            if type.size > u32.size:
                bits = self.compute(
                    "add", bits.type, bits, self.compute("shr", bits.type, bits, 32)
                )
            self.stir(totals[-1], self.converted(bits, u32))
            return
        buffer = self.once(("output", type), lambda: self.buffer("output", type, 0))
        taken = self._results.get(type, 0)
        self._results[type] = taken + self.rows
        self.arguments[buffer.name] = np.zeros(taken + self.rows, type.dtype)
        offset = self.scaled(self.row(), type.size, taken * type.size)
        self.emit("store", (), buffer, offset, self.without_nan(item))

    def output_scope(self) -> None:
        """Stores what would otherwise be lost with the innermost scope, so no code is dead."""
        for item in self.scopes[-1].variables:
            if item in self._unseen or item in self._reassigned:
                self.output(item)

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        self.scopes.append(Scope())
        yield
        self.output_scope()
        self.scopes.pop()

    def _first_value(self, kind: Kind) -> Item:
        """Emits a new variable's value: per lane, stepping, or uniform in a workgroup or grid."""
        choices = self.choices
        if kind is None:
            pivot = self.scaled(self.row(), 1) if choices.one_in(3) else self._first_value(u32)
            assert isinstance(pivot, ir.VReg)
            bit = self.compute("and", u32, pivot, 1 << choices.below(5))
            return self.compare(Condition.ne, bit, ir.Imm.of(0))
        shape = choices.pick(("lane", "constant", "uniform", "group", "stepping", "lane", "lane"))
        if shape == "constant":
            return self.compute("mov", kind, self.constant(kind))
        if shape == "uniform":
            return self.uniform(kind)
        if shape == "stepping":
            index = self.system(choices.pick(("global_id", "local_id")), choices.pick((0, 0, 1, 2)))
            return self.compute("convert", kind, index)
        index = self.row() if shape == "lane" else self.system("workgroup_id", 0)
        offset = self.scaled(index, kind.size, choices.below(4) * kind.size)
        return self.compute("load", kind, self.input(kind), offset)
