"""Random statements that compute, drawn from the opcode table."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import attrs

import ir
from ir import opcodes
from ir.instruction import Condition
from ir.opcodes import Opcode, Role, Trait
from ir.operands import Operand, RegisterOperand
from ir.types import Type, u32
from sim.reference.arithmetic import ULP_ALLOWED
from sim.testing.generator.choices import Feature
from sim.testing.generator.draft import Item, ProgramDraft, kind_of

_LANE_ROLES = {Role.VALUE, Role.ANY, Role.INTEGER, Role.FLAG}
_BY_LANE = [
    opcode
    for opcode in opcodes.OPCODES.values()
    if opcode.sources
    and set(opcode.sources) <= _LANE_ROLES
    and not opcode.has(Trait.CROSS_LANE)
    and opcode is not opcodes.CMP
]
_EXACT = [opcode for opcode in _BY_LANE if opcode.name not in ULP_ALLOWED]
_INEXACT = [opcode for opcode in _BY_LANE if opcode.name in ULP_ALLOWED]
# Real code is mostly these, and they are the ones that keep a value stepping from lane to lane.
_COMMON = [opcodes.ADD, opcodes.SUB, opcodes.MUL, opcodes.MOV, opcodes.CONVERT, opcodes.SELECT]
_CROSS_LANE = [opcode for opcode in opcodes.OPCODES.values() if opcode.has(Trait.CROSS_LANE)]
_VOTES_AND_SHUFFLE = [opcodes.VOTE_ANY, opcodes.VOTE_ALL, opcodes.BALLOT, opcodes.SHUFFLE]
_SYSTEM = [opcode for opcode in opcodes.OPCODES.values() if opcode.has(Trait.SYSTEM_VALUE)]


def lane_opcode(draft: ProgramDraft, type: Type) -> Opcode:
    """Chooses an opcode that works lane by lane on this type."""
    table = _COMMON * 2 + _EXACT + _INEXACT * 4 * draft.has(Feature.INEXACT)
    return draft.choices.pick([opcode for opcode in table if type in opcode.types])


def condition(draft: ProgramDraft, type: Type) -> Condition:
    return draft.choices.pick([c for c in Condition if type.is_float or c is not Condition.un])


def add_modifiers(draft: ProgramDraft, opcode: Opcode, operand: Operand) -> Operand:
    """Gives a source, now and then, a modifier that the opcode takes."""
    if not isinstance(operand, RegisterOperand) or not draft.choices.one_in(6):
        return operand
    if opcode.has(Trait.MODIFIERS):
        negate, absolute = draft.choices.pick(((True, False), (False, True), (True, True)))
        return attrs.evolve(operand, negate=negate, absolute=absolute)
    return -operand if opcode.has(Trait.INVERTS) else operand


def saturates(draft: ProgramDraft, opcode: Opcode, *source_types: Type) -> bool:
    """Chooses whether an instruction saturates, if it may."""
    wide = any(type.is_integer and type.bits > 16 for type in source_types)
    allowed = opcode.has(Trait.SATURATES) and not (opcode is opcodes.MUL and wide)
    return allowed and draft.choices.one_in(8)


def _sources(draft: ProgramDraft, opcode: Opcode, type: Type) -> list[Operand]:
    makers: dict[Role, Callable[[], Operand]] = {
        Role.VALUE: lambda: add_modifiers(draft, opcode, draft.source(type)),
        Role.ANY: lambda: add_modifiers(draft, opcode, draft.source(draft.type())),
        Role.INTEGER: lambda: draft.source(draft.choices.pick((type, u32))),
        Role.U32: lambda: draft.source(u32),
        Role.FLAG: lambda: draft.source(None),
        Role.COMPONENT: lambda: ir.Imm.of(draft.choices.below(3)),
        Role.CONSTANT: lambda: ir.Imm.of(draft.choices.pick((0, 1, 2, 4, 8, 16, 32))),
    }
    sources = [makers[role]() for role in opcode.sources]
    if opcode in (opcodes.QUOTIENT, opcodes.REMAINDER):
        sources[1] = guard_divisor(draft, sources[1], type)
    if draft.guarded and opcode is opcodes.SHUFFLE:
        sources[1] = _enabled_lane(draft, sources[1])
    return sources


def guard_divisor(draft: ProgramDraft, divisor: Operand, type: Type) -> Operand:
    """Keeps a divisor from being zero, if the program is a guarded one."""
    if not draft.guarded:
        return divisor
    if isinstance(divisor, ir.Imm):
        return divisor if divisor.bits else ir.Imm(1, type)
    is_zero = draft.compare(Condition.eq, divisor, ir.Imm(0, type))
    return draft.compute("select", type, is_zero, ir.Imm(1, type), divisor)


def _enabled_lane(draft: ProgramDraft, number: Operand) -> Operand:
    """The lane with this number if it is enabled, or else the lane's own."""
    lane = draft.compute("remainder", u32, number, draft.system("subgroup_size"))
    from_lane = draft.compute("shr", u32, draft.compute("ballot", u32, ir.FlagImm(True)), lane)
    enabled = draft.compare(Condition.ne, draft.compute("and", u32, from_lane, 1), ir.Imm.of(0))
    return draft.compute("select", u32, enabled, lane, draft.system("subgroup_lane"))


def operation(draft: ProgramDraft) -> None:
    type = draft.type()
    opcode = lane_opcode(draft, type)
    sources = _sources(draft, opcode, type)
    modifier = None
    if opcode.has(Trait.SETS_FLAG) and draft.choices.one_in(8):
        modifier = ir.ConditionalModifier(condition(draft, type), draft.reassigned(None))
    draft.write(opcode, type, *sources, saturate=saturates(draft, opcode, type), modifier=modifier)


def comparison(draft: ProgramDraft) -> None:
    type = draft.type()
    sources = _sources(draft, opcodes.CMP, type)
    predicate = draft.predicate() if draft.choices.one_in(6) else None
    result = draft.reassigned(u32) if draft.choices.one_in(6) else ir.Null()
    flag = draft.reassigned(None) if predicate else draft.destination(None)
    modifier = ir.ConditionalModifier(condition(draft, type), flag)
    draft.emit("cmp", result, *sources, modifier=modifier, predicate=predicate)


def flag_operation(draft: ProgramDraft) -> None:
    opcode = draft.choices.pick([opcode for opcode in _BY_LANE if not opcode.types])
    draft.write(opcode, None, *_sources(draft, opcode, u32))


def reinterpretation(draft: ProgramDraft) -> None:
    """Emits a move of a value's bits to another type of the same size."""
    value = draft.without_nan(draft.register(draft.type()))
    type = draft.choices.pick([type for type in draft.types if type.size == value.type.size])
    draft.write("mov", type, value.view(type))


def system_value(draft: ProgramDraft) -> None:
    allowed = [o for o in _SYSTEM if draft.has(Feature.SUBGROUPS) or "subgroup" not in o.name]
    opcode = draft.choices.pick(allowed)
    draft.write(opcode, u32, *_sources(draft, opcode, u32))


def unset(draft: ProgramDraft) -> None:
    draft.write("undef", draft.kind())


def parallel_copy(draft: ProgramDraft) -> None:
    """Emits a parallel copy whose destinations feed each other, in chains and cycles."""
    kinds = (draft.kind(), draft.kind())
    count = 2 + draft.choices.below(4)
    targets = list(dict.fromkeys(draft.reassigned(kinds[n // 3]) for n in range(count)))
    draft.emit("parallel_copy", targets, *shuffle_sources(draft, targets))


def shuffle_sources(draft: ProgramDraft, items: Sequence[Item]) -> list[Operand]:
    """Chooses a source for each item: mostly another of them, and sometimes any of its kind."""
    return [
        draft.source(kind_of(item))
        if draft.choices.one_in(3)
        else draft.choices.pick([other for other in items if kind_of(other) is kind_of(item)])
        for item in items
    ]


def subgroup_operation(draft: ProgramDraft) -> None:
    type = draft.type()
    # The table has many more reductions and scans than anything else.
    table = _CROSS_LANE if draft.choices.below(2) else _VOTES_AND_SHUFFLE
    opcode = draft.choices.pick([o for o in table if type in o.types or not o.types])
    sources = _sources(draft, opcode, type)
    kind = {Role.FLAG: None, Role.U32: u32}.get(opcode.results[0], type)
    draft.emit(opcode, draft.destination(kind), *sources)
