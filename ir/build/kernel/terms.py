"""What a kernel value is made of, and how an operand is checked before it is used."""

from __future__ import annotations

from collections.abc import Sequence

from ir.build.kernel.draft import Cell, Draft, Scope, Source, Use, ValueType, misuse, spell
from ir.build.kernel.literals import default_type, immediate
from ir.location import Location
from ir.opcode import Opcode
from ir.operands import Imm
from ir.types import Type


class Term:
    """A typed operand of one draft. With no scope, it may be used anywhere in the draft."""

    type: ValueType
    _draft: Draft
    _source: Source
    _scope: Scope | None
    _offsets: dict[int, Term]  # as an index, its byte offset for each element size
    _changes = False

    def __init__(
        self, draft: Draft, type: ValueType, source: Source, scope: Scope | None = None
    ) -> None:
        # Past `Value.__setattr__`, which refuses every name.
        vars(self).update(type=type, _draft=draft, _source=source, _scope=scope, _offsets={})

    def _read(self) -> Source:
        return self._source


def fresh(type: ValueType, location: Location | None, name: str = "", *, once: bool = True) -> Use:
    """A new register or flag."""
    return Use(Cell(type, location, name, temporary=once), type)


def is_visible(draft: Draft, term: Term) -> bool:
    scope = term._scope
    return scope is None or (scope.open and scope.routine is draft.routine)


def read(draft: Draft, operand: object, type: ValueType) -> Source:
    """A value of exactly this type, or a number that fits it, as an operand at this point."""
    if not isinstance(operand, Term):
        return immediate(operand, type)
    if operand._draft is not draft:
        raise misuse("this value belongs to another KernelBuilder; make it again with this one")
    if operand._scope and not is_visible(draft, operand):
        raise misuse(_out_of_scope(operand._scope, draft))
    if operand.type is not type:
        mend = "compare it, as in x != 0" if type is bool else f"write x.cast({spell(type)})"
        raise misuse(
            f"a value of {spell(operand.type)} stands where {spell(type)} is needed; {mend}"
        )
    return operand._read()


def _out_of_scope(scope: Scope, draft: Draft) -> str:
    if scope.routine is not draft.routine:
        mend = "pass it as an argument" if scope.open else "return it as a result"
        return f"a value made in {scope.routine.title} is used in {draft.routine.title}; {mend}"
    return (
        f"a value made inside the {scope.what} at {scope.location} is used outside it; "
        "make v = k.var(...) before that block, and write v.set(x) or v += x inside"
    )


def common_type(operands: Sequence[object]) -> ValueType:
    """The one type of some operands. Numbers take the type of the values among them."""
    types = [operand.type for operand in operands if isinstance(operand, Term)]
    for other in types[1:]:
        if other is not types[0]:
            a, b = types[0], other
            target = b if a is bool or (isinstance(b, Type) and b.is_float) else a
            raise misuse(
                f"{spell(a)} and {spell(b)} do not mix; "
                f"convert one side, as in x.cast({spell(target)})"
            )
    return types[0] if types else default_type(operands)


def type_for(opcode: Opcode, operands: Sequence[object]) -> Type:
    """The operands' common type, which the opcode must take."""
    type = common_type(operands)
    if isinstance(type, Type) and type in opcode.types:
        return type
    if opcode.types[0].is_float and not any(isinstance(operand, Term) for operand in operands):
        return Type.f32
    example = Type.u32 if Type.u32 in opcode.types else Type.f32
    raise misuse(
        f"{opcode.name} does not take {spell(type)}, only {', '.join(map(str, opcode.types))}; "
        f"write x.cast({example!r})"
    )


def constant_of(source: Source) -> int | float | None:
    return source.value if isinstance(source, Imm) else None


def viewed_as(source: Source, type: Type) -> Source:
    """The same bits as another type of the same size."""
    if isinstance(source, Imm):
        return Imm(source.bits, type)
    assert isinstance(source, Use)
    return Use(source.cell, type)
