"""What the caller binds: buffers and push constants, under the names that the shader gave them."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

import attrs

from ir.build.scalars import FeatureError, MalformedError
from ir.declarations import Buffer, Member
from ir.operands import Imm, Symbol
from ir.spirv.enums import Decoration, StorageClass
from ir.spirv.module import Inst
from ir.spirv.translate.context import Context, whole
from ir.spirv.translate.limits import MAX_ARRAY_BUFFERS, MAX_BUFFERS, MAX_LAYOUT_PARTS
from ir.spirv.translate.types import (
    PHYSICAL,
    Kind,
    Layout,
    PointerType,
    Repeated,
    ScalarType,
    Struct,
    leaves,
    sole_type,
)
from ir.spirv.translate.values import Memory, Pointer
from ir.types import Type, u8, u32, u64

BUFFER_CLASSES = (StorageClass.StorageBuffer, StorageClass.Uniform)
_UNSIZED_ARRAY_BUFFERS = 256
_MOST_PUSH_CONSTANT_BYTES = 65536


class Names:
    """A supply of names that no other declaration has."""

    def __init__(self) -> None:
        self.taken: set[str] = set()
        self._uses: Counter[str] = Counter()

    def fresh(self, wanted: str) -> str:
        name = wanted
        while name in self.taken:
            self._uses[wanted] += 1
            name = f"{wanted}.{self._uses[wanted]}"
        self.taken.add(name)
        return name


@attrs.define
class _Binding:
    """One binding of a descriptor set, which several variables may alias."""

    inst: Inst
    names: list[str] = attrs.Factory(list)
    types: set[Type | None] = attrs.Factory(set)
    blocks: list[Struct] = attrs.Factory(list)
    count: int = 1
    is_array: bool = False
    is_unsized: bool = False
    is_used: bool = False
    targets: tuple[Memory, ...] = ()


class Interface:
    """The buffers and push constants of a shader."""

    def __init__(self, context: Context, names: Names, variables: list[Inst]) -> None:
        self._context = context
        self._names = names
        self._bindings: dict[tuple[int, int], _Binding] = {}
        for inst in variables:
            context.visit(inst)
            type = context.type(inst.type_id)
            if inst.operands[0] in BUFFER_CLASSES and not type.missing:
                assert isinstance(type, PointerType)
                self._note(inst, type.pointee)
        self.numbers_used = 0
        if sum(binding.count for binding in self._bindings.values()) > MAX_BUFFERS:
            raise FeatureError(f"more than {MAX_BUFFERS:,} buffers")
        for (set_, number), binding in sorted(self._bindings.items()):
            binding.names[:1] = [names.fresh(next(iter(binding.names), f"buffer{set_}_{number}"))]
            name, first = binding.names[0], self.numbers_used + 1
            symbols = [names.fresh(f"{name}[{i}]") for i in range(binding.count * binding.is_array)]
            binding.targets = tuple(
                Memory(0, Symbol(symbol), first + i) for i, symbol in enumerate(symbols or [name])
            )
            self.numbers_used += binding.count

    def targets(self) -> list[Memory]:
        return [target for binding in self._bindings.values() for target in binding.targets]

    def buffer_pointer(self, inst: Inst, type: Layout) -> Pointer:
        if not self._context.annotations.has(inst.result_id, Decoration.Binding):
            raise MalformedError(f"buffer %{inst.result_id} has no Binding decoration")
        binding = self._bindings[self._slot(inst)]
        binding.is_used = True
        first = Imm.of(binding.targets[0].number)
        return Pointer(inst.operands[0], _as_descriptors(type), binding.targets, first)

    def push_constant_members(self, inst: Inst, block: Layout) -> list[Pointer]:
        """A pointer to each member of the push constants.

        Each is a uniform of its own, so that it binds by name.
        """
        if not (isinstance(block, Struct) and block.explicit):
            raise MalformedError("push constants must be a struct with an explicit layout")
        if block.size > _MOST_PUSH_CONSTANT_BYTES:
            raise FeatureError(f"more than {_MOST_PUSH_CONSTANT_BYTES} bytes of push constants")
        pointers = []
        for i, member in enumerate(block.members):
            type, name = sole_type(member) or u8, block.member_names[i] or f"push{i}"
            length = -(-member.size // type.size)
            used = {offset // type.size for offset, _ in leaves(whole(member))}
            layout = _members_of(member)
            symbol = self._context.builder.add_uniform(
                self._names.fresh(name),
                type,
                length=length,
                offset=block.offsets[i],
                padding=[n for n in range(length) if n not in used and sole_type(member)],
                layout=layout if any("." in part.path for part in layout) else (),
            )
            target = Memory(inst.result_id, symbol, read_only=True)
            pointers.append(Pointer(StorageClass.PushConstant, member, (target,)))
        return pointers

    def buffers(self) -> list[Buffer]:
        """The buffers to declare, once the code is translated.

        An alias that could mean two things means neither.
        """
        claims = Counter(name for b in self._bindings.values() for name in set(b.names[1:]))
        buffers = []
        for (set_, number), b in sorted(self._bindings.items()):
            aliases = [n for n in dict.fromkeys(b.names[1:]) if claims[n] == 1]
            aliases = b.names[: b.is_array] + [n for n in aliases if n not in self._names.taken]
            layout = _block_layout(b.blocks)
            for i, target in enumerate(b.targets):
                buffers.append(
                    Buffer(
                        target.symbol.name,
                        next(iter(b.types)) if len(b.types) == 1 else None,
                        number,
                        set_,
                        element=i if b.is_array else None,
                        optional=not b.is_used or (b.is_unsized and i > 0),
                        aliases=() if i else aliases,
                        layout=layout,
                        location=self._context.module.location(b.inst),
                    )
                )
        return buffers

    def _slot(self, inst: Inst) -> tuple[int, int]:
        notes = self._context.annotations
        number = notes.literal(inst.result_id, Decoration.Binding)
        return notes.literal(inst.result_id, Decoration.DescriptorSet) or 0, number or 0

    def _note(self, inst: Inst, type: Layout) -> None:
        binding, count = self._bindings.setdefault(self._slot(inst), _Binding(inst)), 1
        while isinstance(type, Repeated):
            binding.is_array = True
            binding.is_unsized |= type.length is None
            count, type = count * (type.length or _UNSIZED_ARRAY_BUFFERS), type.element
        if not (isinstance(type, Struct) and type.explicit):
            raise MalformedError("a buffer must be a struct with an explicit layout")
        binding.count = max(binding.count, count)
        if count > MAX_ARRAY_BUFFERS:
            raise FeatureError(f"an array of more than {MAX_ARRAY_BUFFERS} buffers")
        binding.types.add(sole_type(type))
        binding.blocks.append(type)
        only_member = type.member_names[0] if len(type.members) == 1 else ""
        own = self._context.annotations.names.get(inst.result_id, "")
        binding.names += filter(None, (own, only_member, type.name))


def _as_descriptors(type: Layout) -> Layout:
    if not isinstance(type, Repeated):
        return type
    element = _as_descriptors(type.element)
    stride = element.stride * (element.length or 1) if isinstance(element, Repeated) else 1
    return Repeated(Kind.descriptors, element, type.length, stride)


def _block_layout(blocks: Sequence[Struct]) -> tuple[Member, ...]:
    """The layout of a binding that has these blocks, which numpy records are held to.

    One packed array of scalars needs none.
    """
    members: list[Member] = []
    for number, block in enumerate(dict.fromkeys(blocks)):
        own = _members_of(block, Member.plain_name(block.name) + (f"#{number}" if number else ""))
        match own:
            case [Member(type=type, offset=0, strides=[stride])] if stride == type.size:
                return ()
            case []:
                return ()
        members += own
    return tuple(members)


def _members_of(type: Layout, path: str = "") -> tuple[Member, ...]:
    """The scalar members of a type, or none if it has too many parts to list."""
    parts = list(itertools.islice(_parts(type, path, 0, (), ()), MAX_LAYOUT_PARTS + 1))
    return tuple(filter(None, parts)) if len(parts) <= MAX_LAYOUT_PARTS else ()


def _parts(
    type: Layout, path: str, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]
) -> Iterator[Member | None]:
    """The scalar members of a type.

    A None for each struct lets the caller stop in a vast nest of empty ones.
    """
    if isinstance(type, ScalarType):
        yield Member(path, type.type or u32, offset, shape, strides)
    elif isinstance(type, PointerType) and type.storage == PHYSICAL:
        yield Member(path, u64, offset, shape, strides)
    elif isinstance(type, Repeated):
        shape, strides = (*shape, type.length or 0), (*strides, max(type.stride, 1))
        yield from _parts(type.element, path + "[]", offset, shape, strides)
    elif isinstance(type, Struct):
        yield None
        taken: set[str] = set()
        for number, member in enumerate(type.members):
            name = Member.plain_name(type.member_names[number])
            if not name or name in taken:
                name = f"{name}#{number}"
            taken.add(name)
            start = offset + type.offsets[number]
            yield from _parts(member, f"{path}.{name}", start, shape, strides)
