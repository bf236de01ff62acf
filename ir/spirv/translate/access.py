"""Follows, reads and writes pointers."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import attrs

from ir.addresses import OUTSIDE, UNBOUNDED
from ir.build.scalars import FALSE, TRUE, MalformedError, Scalar, flat, view
from ir.identities import Number, Truth
from ir.operands import BUFFERS, MEMORY, FlagImm, Format, Imm, Operand, Symbol, VFlag, VReg
from ir.spirv.enums import StorageClass
from ir.spirv.translate.context import Context, whole
from ir.spirv.translate.types import (
    PHYSICAL,
    Kind,
    Layout,
    OpaqueType,
    PointerType,
    Repeated,
    ScalarType,
    Struct,
    leaves,
    member_path,
    parts,
)
from ir.spirv.translate.values import (
    ZERO,
    Descriptor,
    Memory,
    Opaque,
    Pointer,
    Registers,
    Subscript,
    Value,
    conform,
    physical_pointer,
)
from ir.types import Type, i64, u32, u64

_SIZED_BY_TYPE = (StorageClass.Workgroup, StorageClass.Private, StorageClass.Function)
_MOST_CANDIDATES = 2


@attrs.define
class Usage:
    """What one translation learns of the variables, and a second one builds on."""

    indexed: set[int] = attrs.Factory(set)  # variables that registers cannot hold
    stored: dict[int, set[int]] = attrs.Factory(dict)  # constants stored whole; 0 for all else
    escaping: dict[int, set[int]] = attrs.Factory(
        dict
    )  # by storage class, variable pointers' targets
    opaque: dict[Opaque, None] = attrs.Factory(dict)  # images and samplers that registers may name
    hidden: set[int] = attrs.Factory(set)  # variables that are not to be declared

    def sole_constant(self, variable: int) -> int:
        """The one constant that a variable ever holds, or 0."""
        stored = self.stored.get(variable, set())
        return next(iter(stored)) if len(stored) == 1 else 0


class PointerAccess:
    """Emits the address arithmetic, loads and stores of pointers, to memory or to registers."""

    def __init__(self, context: Context, usage: Usage, fresh_name: Callable[[str], str]) -> None:
        self.context, self.s, self.usage = context, context.s, usage
        self.numbered: dict[int, Memory] = {}
        self._fresh_name = fresh_name
        self._stand_ins: dict[str, Symbol] = {}
        self._high_dwords: dict[tuple[str, Number], Number] = {}  # by block and selector

    def member(self, pointer: Pointer, index: Number) -> Pointer:
        """The pointer to one member of what a pointer points to."""
        type = pointer.type
        if isinstance(type, Struct):
            assert isinstance(index, Imm)
            path = member_path(pointer.path, type, index.bits)
            return pointer.part(type.members[index.bits], path, type.offsets[index.bits])
        if not isinstance(type, Repeated):
            raise MalformedError("it has more indices than the type has levels")
        subscript = Subscript(_integer(index), type.length, type.stride, pointer.path or "an array")
        if type.kind is Kind.descriptors:
            if type.length is None:  # the buffers after its own are another binding's
                subscript = subscript._replace(length=len(pointer.targets) // type.stride)
            selector = self._apply_subscript(pointer.selector, subscript)
            targets = pointer.targets
            if isinstance(selector, Imm) and not isinstance(type.element, Repeated):
                named = (t for t in targets if isinstance(t, Memory) and t.number == selector.bits)
                targets = tuple(named) or targets[:1]
            return attrs.evolve(pointer, type=type.element, targets=targets, selector=selector)
        path = f"{pointer.path}[{index.value if isinstance(index, Imm) else ''}]"
        if isinstance(index, Imm) and 0 <= index.value < (type.length or UNBOUNDED.bits):
            step = index.bits * type.stride
            if pointer.offset + step < OUTSIDE.bits:
                return pointer.part(type.element, path, step)
        if pointer.storage == PHYSICAL:
            return self._stepped(pointer.part(type.element, path), subscript)
        bases = None
        if type.kind is not Kind.array and pointer.bases is not None:
            steps = range(type.length or 0)
            bases = tuple(base + i * type.stride for base in pointer.bases for i in steps)
        elif self._fills_its_memory(pointer):
            subscript = subscript._replace(length=None)
        subscripts = (*pointer.subscripts, subscript)
        return attrs.evolve(pointer.part(type.element, path), bases=bases, subscripts=subscripts)

    def _stepped(self, pointer: Pointer, subscript: Subscript) -> Pointer:
        """A physical pointer moved by a signed index. As on a chip, nothing bounds it."""
        s, (index, length, stride, _) = self.s, subscript
        count = view(s.convert(view(index, index.type.signed), i64), u64)
        step = s.op("mul", count, stride)
        if length is not None:
            step = s.within("index", step, count, Imm.of(length, u64))
        base = s.op("add", pointer.base, step)
        return attrs.evolve(pointer, base=base, strides=pointer.strides | stride)

    def aligned(self, pointer: Pointer, alignment: int) -> Pointer:
        """A physical pointer that is undefined where it lacks the alignment that it declares.

        It is held to no more than its offsets and strides can keep, because glslang declares more
        for a column of a row-major matrix.
        """
        steps = alignment | pointer.offset | pointer.strides
        kept = min(alignment, steps & -steps)
        if kept <= pointer.type.alignment:  # each scalar's own is checked in any case
            return pointer
        base = self.s.within("alignment", pointer.base, pointer.base, Imm.of(kept - 1))
        return attrs.evolve(pointer, base=base)

    def _fills_its_memory(self, pointer: Pointer) -> bool:
        """Whether a pointer is to a whole array of scalars, which its memory bounds already."""
        type, targets = pointer.type, pointer.targets
        if pointer.storage not in _SIZED_BY_TYPE or len(targets) != 1 or pointer.base is not ZERO:
            return False
        declared = self.context.type_of(targets[0].variable)
        is_whole = isinstance(declared, PointerType) and declared.pointee is type
        return is_whole and isinstance(type, Repeated) and isinstance(type.element, ScalarType)

    def advance(self, pointer: Pointer, count: Number, stride: int) -> Pointer:
        """A pointer moved by a signed count of elements, within its whole variable."""
        s, count = self.s, view(_integer(count), count.type.signed)
        if isinstance(count, Imm) and 0 <= count.value * stride < OUTSIDE.bits - pointer.offset:
            return pointer.part(pointer.type, pointer.path, count.bits * stride)
        if pointer.storage == PHYSICAL:
            return self._stepped(pointer, Subscript(count, None, stride, ""))
        start, steps = self.address(pointer), s.convert(count, i64)
        if count.type is i64:  # any more would be outside too, and could wrap
            steps = s.op("max", s.op("min", steps, OUTSIDE.bits), -OUTSIDE.bits)
        total = s.op("add", s.op("mul", steps, stride), s.convert(start, i64))
        lost = s.select(s.equals(start, OUTSIDE.bits), start, 0)
        base = self._apply_subscript(lost, Subscript(total, None, 1, ""))
        return attrs.evolve(pointer, base=base, offset=0, bases=None, subscripts=())

    def address(self, pointer: Pointer, offset: int = 0) -> Number:
        """The byte offset that a pointer holds, or `OUTSIDE` where an index is out of bounds.

        A physical pointer holds a u64 address instead.
        """
        if pointer.storage == PHYSICAL:
            return self.s.op("add", pointer.base, offset + pointer.offset)
        offset = min(offset + pointer.offset, OUTSIDE.bits)
        address = self._apply_subscript(pointer.base, Subscript(Imm.of(offset), None, 1, ""))
        for subscript in pointer.subscripts:
            address = self._apply_subscript(address, subscript)
        return address

    def position(self, pointer: Pointer) -> Number:
        """A pointer's byte offset with no bounds, so that it may be compared with an end."""
        s, total = self.s, self.s.op("add", pointer.base, pointer.offset)
        for index, _, stride, _ in pointer.subscripts:
            total = s.op("add", total, s.op("mul", s.convert(index, u32), stride))
        return total

    def _apply_subscript(self, base: Number, subscript: Subscript) -> Number:
        index, length, stride, path = subscript
        bound = UNBOUNDED if length is None else Imm.of(min(length, UNBOUNDED.bits))
        if isinstance(index, Imm) and 0 <= index.value < bound.bits:
            if not index.bits:
                return base
            if isinstance(base, Imm) and (total := base.bits + index.bits * stride) < OUTSIDE.bits:
                return Imm.of(total)
        name = [Format(path)] if path else []
        return self.s.value("index", u32, base, index, bound, Imm.of(stride), *name)

    def component(self, index: Number, length: int) -> list[Truth]:
        """For each component of a vector that is a value, the lanes that index it."""
        position = self._apply_subscript(ZERO, Subscript(_integer(index), length, 1, "a vector"))
        self._stray_to_memory(position, "vector")
        return [self.s.equals(position, i) for i in range(length)]

    def _stray_to_memory(self, address: Number, name: str) -> None:
        """Makes lanes whose address is outside access an array, since registers have no bounds."""
        if name not in self._stand_ins:
            builder = self.context.builder
            self._stand_ins[name] = builder.add_private_array(self._fresh_name(name), u32, 1)
        strays = self.s.equals(address, OUTSIDE.bits)
        if isinstance(strays, VFlag):
            self.s.emit("store", (), self._stand_ins[name], address, ZERO, predicate=strays)

    def scalars(self, value: Value) -> list[Scalar]:
        """The scalars of a value, in order. A pointer becomes a variable pointer."""
        scalars: list[Scalar] = []
        for item in flat(value):
            if isinstance(item, Descriptor):
                self.usage.opaque.update(dict.fromkeys(item.targets))
                scalars += (item.selector, item.element)
                continue
            if not isinstance(item, Pointer):
                scalars.append(item)
                continue
            if item.storage == PHYSICAL:
                scalars.append(self.address(item))
                continue
            for target in item.targets:
                if not isinstance(target, Memory) or not target.number:
                    raise MalformedError("a variable pointer must be to a buffer or shared memory")
                self.usage.escaping.setdefault(item.storage, set()).add(target.number)
            scalars += (item.selector, self.address(item))
        return scalars

    def assemble(self, type: Layout, scalars: Iterator[Value]) -> Value:
        """A value of some type, made from its scalars. It is the reverse of `scalars`."""
        if isinstance(type, ScalarType):
            return next(scalars)
        if isinstance(type, OpaqueType):
            alike = tuple(target for target in self.usage.opaque if target.image == type.image)
            return Descriptor(alike, next(scalars), next(scalars))
        if isinstance(type, PointerType) and type.storage == PHYSICAL:
            return physical_pointer(type, next(scalars))
        if isinstance(type, PointerType):
            numbers = sorted(self.usage.escaping.get(type.storage, ()))
            targets = tuple(self.numbered[number] for number in numbers)
            return Pointer(
                type.storage, type.pointee, targets, next(scalars), next(scalars), 0, None
            )
        return tuple(self.assemble(member, scalars) for member in parts(type))

    def new_scalar(self, type: Type | None, name: str = "") -> VReg | VFlag:
        builder = self.context.builder
        return builder.add_flag() if type is None else builder.add_register(type, name)

    def move(self, target: Scalar, source: Scalar, when: Truth = TRUE) -> None:
        if when != FALSE:
            self.s.copy(target, source, when if isinstance(when, VFlag) else None)

    def load(self, pointer: Pointer) -> Value:
        type = whole(pointer.type)
        self.s.need_room(type.scalars * _accesses_through(pointer))
        read: Callable[[Pointer, int, Type | None], Scalar] = self._read_memory
        if _in_registers(pointer):
            read = partial(self._read_registers, self._places(pointer))
        if isinstance(type, ScalarType):
            return read(pointer, 0, type.type)
        return self.assemble(type, (read(pointer, *leaf) for leaf in leaves(type)))

    def store(self, pointer: Pointer, value: Value, constant: int = 0) -> None:
        """Stores a value. `constant` is its id, if it is a constant that fills its variable."""
        scalars = self.scalars(conform(value, whole(pointer.type)))
        self.s.need_room(len(scalars) * _accesses_through(pointer))
        for target in pointer.targets:
            self.usage.stored.setdefault(target.variable, set()).add(constant)
            if target.read_only:
                if constant and self.usage.sole_constant(target.variable) == constant:
                    return  # it is a table of that constant
                raise MalformedError("it writes a variable that is read-only")
        places = self._places(pointer) if _in_registers(pointer) else {}
        for (offset, _), scalar in zip(leaves(pointer.type), scalars, strict=True):
            if _in_registers(pointer):
                for when, register in self._registers(pointer, places, offset):
                    self.move(register, scalar, when)
            else:
                if isinstance(scalar, VFlag | FlagImm):
                    scalar = self.s.select(scalar, Imm.of(1), 0)
                self.on_memory("store", pointer, offset, None, scalar)

    def on_memory(
        self, opcode: str, pointer: Pointer, offset: int, type: Type | None, *operands: Operand
    ) -> Number:
        """Emits a memory opcode on whichever target each lane points to, and gives its result."""
        s, address = self.s, self.address(pointer, offset)
        result = s.builder.add_register(type) if type else None
        if pointer.storage == PHYSICAL:
            s.emit(opcode, result or (), MEMORY, address, *operands)
            return result or ZERO
        if _is_chosen_by_position(pointer):
            if (key := (s.block, pointer.selector)) not in self._high_dwords:
                position = s.convert(s.op("sub", pointer.selector, 1), u64)
                self._high_dwords[key] = s.op("shl", position, 32)
            place = s.op("or", self._high_dwords[key], s.convert(address, u64))
            s.emit(opcode, result or (), BUFFERS, place, *operands)
            return result or ZERO
        choices = self.choices(pointer)
        if result and [when for when, _ in choices] != [None]:
            s.emit("mov", result, Imm(0, result.type))
        elsewhere: Truth = TRUE
        for when, target in choices:
            s.emit(opcode, result or (), target.symbol, address, *operands, predicate=when)
            elsewhere = s.combine("and", elsewhere, s.invert(when or TRUE))
        # A null pointer, or an index past an array of buffers, is reported as out of bounds.
        if pointer.targets and elsewhere != FALSE:
            first, when = pointer.targets[0], elsewhere if isinstance(elsewhere, VFlag) else None
            assert isinstance(first, Memory)
            s.emit(opcode, result or (), first.symbol, OUTSIDE, *operands, predicate=when)
        return result or ZERO

    def on_descriptors(
        self, opcode: str, descriptors: Sequence[Descriptor], count: int, type: Type, *rest: Operand
    ) -> list[VReg]:
        """Emits an image opcode on whichever image and sampler each lane has.

        It gives the `count` results.
        """
        s, results = self.s, [self.s.builder.add_register(type) for _ in range(count)]
        choices = list(itertools.product(*(descriptor.targets for descriptor in descriptors)))
        s.need_room(len(choices))
        for result in results if len(choices) != 1 else ():
            s.emit("mov", result, Imm(0, type))
        for targets in choices:
            when: Truth = TRUE
            named: list[Operand] = []
            for descriptor, target in zip(descriptors, targets, strict=True):
                named += (target.symbol, descriptor.element)
                if len(descriptor.targets) > 1:
                    when = s.combine("and", when, s.equals(descriptor.selector, target.number))
            if when != FALSE:
                predicate = when if isinstance(when, VFlag) else None
                s.emit(opcode, results, *named, *rest, predicate=predicate)
        return results

    def array_length(self, pointer: Pointer, skipped: int, stride: int) -> Number:
        """How many elements fit in the buffer that each lane points to, after `skipped` bytes."""
        s, layout = self.s, (Imm.of(skipped), Imm.of(stride))
        if pointer.storage == PHYSICAL:
            raise MalformedError("an array behind a physical pointer has no length")
        if _is_chosen_by_position(pointer):
            return s.value("buffer_length", u32, s.op("sub", pointer.selector, 1), *layout)
        length: Number = ZERO
        for when, target in self.choices(pointer):
            own = s.value("array_length", u32, target.symbol, *layout)
            length = own if when is None else s.select(when, own, length)
        return length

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
        return number if type else self.s.test("ne", number, 0)

    def _read_registers(
        self, places: dict[int, Truth], pointer: Pointer, offset: int, type: Type | None
    ) -> Scalar:
        choices, nothing = self._registers(pointer, places, offset), Imm(0, type) if type else FALSE
        if len(choices) < 2 and pointer.targets[0].read_only:
            return choices[0][1] if choices else nothing
        copy = self.new_scalar(type)
        for when, source in [(TRUE, nothing)] * bool(pointer.subscripts) + choices:
            self.move(copy, source, when)
        return copy

    def _places(self, pointer: Pointer) -> dict[int, Truth]:
        """The offsets that a pointer to registers may have, each with the lanes in which it has."""
        if pointer.bases is None:
            return {}
        if not pointer.subscripts:
            return {pointer.offset: TRUE}
        address = self.address(pointer)
        self._stray_to_memory(address, re.split(r"[.\[]", pointer.path)[0] or "vector")
        places = (pointer.offset + base for base in pointer.bases)
        return {place: self.s.equals(address, place) for place in places}

    def _registers(
        self, pointer: Pointer, places: dict[int, Truth], offset: int
    ) -> list[tuple[Truth, Scalar]]:
        """The registers that a pointer may mean.

        There are none if the variable has to be in memory.
        """
        target = pointer.targets[0]
        assert isinstance(target, Registers)
        if not places or not all(place + offset in target.scalars for place in places):
            self.usage.indexed.add(target.variable)
            return []
        return [(when, target.scalars[place + offset]) for place, when in places.items()]


def _is_chosen_by_position(pointer: Pointer) -> bool:
    """Whether a pointer may be to so many buffers that one access serves better than one each."""
    is_open = len(pointer.targets) > _MOST_CANDIDATES and not isinstance(pointer.selector, Imm)
    return is_open and pointer.storage != StorageClass.Workgroup


def _accesses_through(pointer: Pointer) -> int:
    """How many accesses one scalar takes at most."""
    count = max(len(pointer.targets), 1)
    return count if pointer.storage == StorageClass.Workgroup else min(count, _MOST_CANDIDATES)


def _integer(index: Number) -> Number:
    if index.type.is_float:
        raise MalformedError("an index must be an integer")
    return index


def _in_registers(pointer: Pointer) -> bool:
    return bool(pointer.targets) and isinstance(pointer.targets[0], Registers)
