"""Follows, reads and writes pointers."""

from __future__ import annotations

from collections.abc import Iterator

import attrs

from ir.addresses import NOWHERE
from ir.operands import FlagImm, Imm, Operand, VFlag, VReg
from ir.source_notes import Index
from ir.spirv.translate.context import Context, whole
from ir.spirv.translate.scalars import FALSE, TRUE, MalformedError, Number, Scalar, Truth, view
from ir.spirv.translate.types import (
    Kind,
    Layout,
    PointerType,
    Repeated,
    ScalarType,
    Struct,
    leaves,
    member_path,
    parts,
)
from ir.spirv.translate.values import ZERO, Memory, Pointer, Registers, Value, conformed, flat
from ir.types import Type, u32


@attrs.define
class Usage:
    """What one translation learns of the variables, and a second one builds on."""

    indexed: set[int] = attrs.Factory(set)  # variables that registers cannot hold
    stored: dict[int, set[int]] = attrs.Factory(dict)  # constants stored whole; 0 for all else
    escaping: dict[int, set[int]] = attrs.Factory(
        dict
    )  # by storage class, variable pointers' targets

    def sole_constant(self, variable: int) -> int:
        """The one constant that a variable ever holds, or 0."""
        stored = self.stored.get(variable, set())
        return next(iter(stored)) if len(stored) == 1 else 0


class Access:
    def __init__(self, context: Context, usage: Usage) -> None:
        self.context, self.s, self.usage = context, context.s, usage
        self.numbered: dict[int, Memory] = {}

    def member(self, pointer: Pointer, index: Number) -> Pointer:
        type = pointer.type
        if isinstance(type, Struct):
            assert isinstance(index, Imm)
            path = member_path(pointer.path, type, index.bits)
            return pointer.part(type.members[index.bits], path, type.offsets[index.bits])
        if not isinstance(type, Repeated):
            raise MalformedError("it has more indices than the type has levels")
        if type.kind is Kind.descriptors:
            selector = self.s.op("add", pointer.selector, self._scaled(index, type.stride))
            targets = pointer.targets
            if isinstance(selector, Imm) and not isinstance(type.element, Repeated):
                named = (t for t in targets if isinstance(t, Memory) and t.number == selector.bits)
                targets = tuple(named) or targets[:1]
            return attrs.evolve(pointer, type=type.element, targets=targets, selector=selector)
        note = Index(_array_name(pointer), pointer.path or "an array", type.length, type.stride)
        path = f"{pointer.path}[{index.value if isinstance(index, Imm) else ''}]"
        moved = self.advanced(pointer, index, type.stride, note).part(type.element, path)
        if isinstance(index, Imm) or type.kind is Kind.array or pointer.bases is None:
            return moved
        steps = range(type.length or 0)
        return attrs.evolve(
            moved, bases=tuple(b + i * type.stride for b in pointer.bases for i in steps)
        )

    def advanced(
        self, pointer: Pointer, index: Number, stride: int, note: Index | None = None
    ) -> Pointer:
        step = self._scaled(index, stride, note)
        if isinstance(step, Imm):
            return attrs.evolve(pointer, offset=pointer.offset + step.bits & u32.all_ones)
        return attrs.evolve(pointer, base=self.s.op("add", pointer.base, step), bases=None)

    def _scaled(self, index: Number, stride: int, note: Index | None = None) -> Number:
        if index.type.is_float:
            raise MalformedError("an index must be an integer")
        index = self.s.convert(view(index, index.type.signed), u32)
        with self.context.noting(note):
            return self.s.op("mul", index, stride)

    def address(self, pointer: Pointer, offset: int = 0) -> Number:
        offset += pointer.offset
        return self.s.op("add", pointer.base, offset) if offset else pointer.base

    def scalars(self, value: Value) -> list[Scalar]:
        """A value flattened. A pointer becomes a variable pointer."""
        scalars: list[Scalar] = []
        for item in flat(value):
            if not isinstance(item, Pointer):
                scalars.append(item)
                continue
            for target in item.targets:
                if not isinstance(target, Memory) or not target.number:
                    raise MalformedError("a variable pointer must be to a buffer or shared memory")
                self.usage.escaping.setdefault(item.storage, set()).add(target.number)
            scalars += (item.selector, self.address(item))
        return scalars

    def assembled(self, type: Layout, scalars: Iterator[Value]) -> Value:
        """The reverse of `scalars`."""
        if isinstance(type, ScalarType):
            return next(scalars)
        if isinstance(type, PointerType):
            numbers = sorted(self.usage.escaping.get(type.storage, ()))
            targets = tuple(self.numbered[number] for number in numbers)
            return Pointer(
                type.storage, type.pointee, targets, next(scalars), next(scalars), 0, None
            )
        return tuple(self.assembled(member, scalars) for member in parts(type))

    def new_scalar(self, type: Type | None, name: str = "") -> VReg | VFlag:
        builder = self.context.builder
        return builder.add_flag() if type is None else builder.add_register(type, name)

    def move(self, target: Scalar, source: Scalar, when: Truth = TRUE) -> None:
        if when != FALSE:
            opcode = "flag_mov" if isinstance(target, VFlag) else "mov"
            self.s.emit(opcode, target, source, predicate=when if isinstance(when, VFlag) else None)

    def load(self, pointer: Pointer) -> Value:
        type = whole(pointer.type)
        self.s.need_room(type.scalars * len(pointer.targets))
        read = self._read_registers if _in_registers(pointer) else self._read_memory
        if isinstance(type, ScalarType):
            return read(pointer, 0, type.type)
        return self.assembled(type, (read(pointer, *leaf) for leaf in leaves(type)))

    def store(self, pointer: Pointer, value: Value, constant: int = 0) -> None:
        """`constant` is the value's id, if it is a constant that fills its variable."""
        scalars = self.scalars(conformed(value, whole(pointer.type)))
        self.s.need_room(len(scalars) * len(pointer.targets))
        for target in pointer.targets:
            self.usage.stored.setdefault(target.variable, set()).add(constant)
            if target.read_only:
                if constant and self.usage.sole_constant(target.variable) == constant:
                    return  # it is a table of that constant
                raise MalformedError("it writes a variable that is read-only")
        for (offset, _), scalar in zip(leaves(pointer.type), scalars, strict=True):
            if _in_registers(pointer):
                for when, register in self._registers(pointer, offset):
                    self.move(register, scalar, when)
            else:
                if isinstance(scalar, VFlag | FlagImm):
                    scalar = self.s.select(scalar, Imm.of(1), 0)
                self.on_memory("store", pointer, offset, None, scalar)

    def on_memory(
        self, opcode: str, pointer: Pointer, offset: int, type: Type | None, *operands: Operand
    ) -> Number:
        """A memory opcode on whichever target each lane points to. Gives its result, of `type`."""
        s, address = self.s, self.address(pointer, offset)
        result = s.builder.add_register(type) if type else None
        choices = self.choices(pointer)
        if result and [when for when, _ in choices] != [None]:
            s.emit("mov", result, Imm(0, result.type))
        elsewhere: Truth = TRUE
        for when, target in choices:
            s.emit(opcode, result or (), target.symbol, address, *operands, predicate=when)
            elsewhere = s.logic("and", elsewhere, s.invert(when or TRUE))
        # A null pointer, or an index past an array of buffers, is reported as out of bounds.
        if pointer.targets and elsewhere != FALSE:
            first, when = pointer.targets[0], elsewhere if isinstance(elsewhere, VFlag) else None
            assert isinstance(first, Memory)
            s.emit(opcode, result or (), first.symbol, NOWHERE, *operands, predicate=when)
        return result or ZERO

    def choices(self, pointer: Pointer) -> list[tuple[VFlag | None, Memory]]:
        """The targets that lanes may point to, each with the lanes that do; None is all."""
        choices = []
        for target in pointer.targets:
            if not isinstance(target, Memory):
                raise MalformedError("it needs a pointer to a buffer or shared memory")
            match = self.s.equals(pointer.selector, target.number)
            if match != FALSE:
                choices.append((match if isinstance(match, VFlag) else None, target))
        return choices

    def _read_memory(self, pointer: Pointer, offset: int, type: Type | None) -> Scalar:
        number = self.on_memory("load", pointer, offset, type or u32)
        return number if type else self.s.compare("ne", number, 0)

    def _read_registers(self, pointer: Pointer, offset: int, type: Type | None) -> Scalar:
        choices = self._registers(pointer, offset)
        if len(choices) < 2 and pointer.targets[0].read_only:
            return choices[0][1] if choices else Imm(0, type) if type else FALSE
        copy = self.new_scalar(type)
        for position, (when, register) in enumerate(choices):
            self.move(copy, register, when if position else TRUE)
        return copy

    def _registers(self, pointer: Pointer, offset: int) -> list[tuple[Truth, Scalar]]:
        """The registers that a pointer may mean. None, if the variable has to be in memory."""
        target = pointer.targets[0]
        assert isinstance(target, Registers)
        if (
            pointer.bases == (0,)
            and pointer.base is ZERO
            and (scalar := target.scalars.get(pointer.offset + offset))
        ):
            return [(TRUE, scalar)]
        places = {base: base + pointer.offset + offset for base in pointer.bases or ()}
        if not places or not all(place in target.scalars for place in places.values()):
            self.usage.indexed.add(target.variable)
            return []
        return [
            (self.s.equals(pointer.base, base), target.scalars[place])
            for base, place in places.items()
        ]


def _array_name(pointer: Pointer) -> str | None:
    if len(pointer.targets) != 1:
        return None
    target = pointer.targets[0]
    if isinstance(target, Memory):
        return target.symbol.name
    return pointer.path.partition(".")[0].partition("[")[0] or None


def _in_registers(pointer: Pointer) -> bool:
    return bool(pointer.targets) and isinstance(pointer.targets[0], Registers)
