"""Random statements that reach memory, with no race.

Between two barriers a location is read-only, or one invocation's own, or touched by atomics alone.
"""

from __future__ import annotations

import attrs

import ir
from ir import opcodes
from ir.addresses import UNBOUNDED
from ir.instruction import Condition
from ir.opcodes import Opcode, Role
from ir.operands import SHARED_SURFACE, Operand
from ir.program import array_offsets
from ir.types import Type, u32
from sim.testing.generator.arrays import load_run
from sim.testing.generator.choices import Feature
from sim.testing.generator.draft import Array, ProgramDraft
from sim.testing.generator.indices import index_below

SLOT_BYTES = 16
_CONTENDED_LENGTH = 4
_ATOMICS = list(opcodes.ATOMICS)


def _any_offset(draft: ProgramDraft, length: int, type: Type) -> Operand:
    """Gives an offset somewhere in an array of `length` elements, or a stray one."""
    if draft.strays():
        wild = draft.register(u32)
        return draft.compute("and", u32, wild, 255) if draft.choices.below(3) else wild
    if draft.choices.one_in(4):
        return ir.Imm.of(draft.choices.below(length) * type.size)
    index = draft.compute("remainder", u32, draft.register(u32), length)
    return draft.compute("mul", u32, index, type.size)


def _indexed_offset(draft: ProgramDraft, length: int, type: Type) -> Operand:
    """Gives an offset by `index` into `length` elements, taken as one row or as several."""
    choices = draft.choices
    columns = choices.pick((length, min(3, length)))
    shape = [(length // columns, columns)] * (columns < length) + [(columns, 1)]
    result: Operand = ir.Imm.of(0)
    for count, step in shape:
        index = draft.register(u32) if choices.one_in(2) else draft.row()
        if not draft.strays():
            index = draft.compute("remainder", u32, index, count)
        elif choices.one_in(2):
            index = draft.compute("add", u32, index, choices.pick((1, 1 << 30, u32.all_ones)))
        bound = UNBOUNDED if columns == length else ir.Imm.of(count)
        result = draft.compute("index", u32, result, index, bound, step * type.size)
    return result


def _write_value(draft: ProgramDraft, type: Type, memory: Operand, offset: Operand) -> None:
    value = draft.without_nan(draft.register(type))
    predicate = draft.predicate() if draft.choices.one_in(4) else None
    draft.emit("store", (), memory, offset, value, predicate=predicate)


def _atomic(draft: ProgramDraft, type: Type, memory: Operand, offset: Operand) -> None:
    # Float arithmetic could leave a NaN's payload in memory.
    exact = [o for o in _ATOMICS if type.is_integer or o.name not in ("atomic_add", "atomic_sub")]
    opcode = draft.choices.pick([opcode for opcode in exact if type in opcode.types])
    data = [draft.without_nan(draft.register(type)) for r in opcode.sources if r is Role.VALUE]
    if opcode.results:
        draft.write(opcode, type, memory, offset, *data)
    else:
        draft.emit(opcode, (), memory, offset, *data)


def read_input(draft: ProgramDraft) -> None:
    type, choices = draft.type(), draft.choices
    buffer = draft.input(type)
    if choices.one_in(2):
        offset = _any_offset(draft, len(draft.arguments[buffer.name]), type)
    elif choices.one_in(3):
        offset = _indexed_offset(draft, len(draft.arguments[buffer.name]), type)
    else:
        start = choices.below(8) * type.size
        if draft.strays():
            start = choices.pick((1, -type.size, -5 * type.size))
        step = choices.pick((1, 1, 2, 3))
        offset = draft.scaled(draft.row(), step * type.size, start)
        if choices.one_in(3):
            index = draft.compute("and", u32, draft.register(u32), 63)
            offset = draft.compute("add", u32, offset, draft.compute("mul", u32, index, type.size))
    by_surface = choices.one_in(6) and draft.has_surface(buffer)
    draft.write("load", type, draft.surface(buffer) if by_surface else buffer, offset)


def input_length(draft: ProgramDraft) -> None:
    type = draft.type()
    start = ir.Imm.of(draft.choices.below(4) * type.size)
    draft.write("array_length", u32, draft.input(type), start, ir.Imm.of(type.size))


def own_element(draft: ProgramDraft) -> None:
    """Emits a load or store in a buffer where each invocation has one element, in some order."""
    type = draft.type()
    order = draft.choices.pick(("ascending", "descending", "spaced", "scattered"))

    def make() -> tuple[ir.Symbol, ir.VReg]:
        index, length = draft.row(), draft.rows
        if order == "descending":
            index = draft.compute("sub", u32, length - 1, index)
        elif order == "spaced":
            index, length = draft.scaled(index, 3), 3 * length
        elif order == "scattered":
            length = 1 << length.bit_length()
            index = draft.compute("and", u32, draft.scaled(index, 37), length - 1)
        length -= length // 4 if draft.strays() else 0
        return draft.buffer(order, type, length), draft.scaled(index, type.size)

    buffer, offset = draft.once((order, type), make)
    if draft.choices.one_in(3):
        draft.write("load", type, buffer, offset)
    else:
        _write_value(draft, type, buffer, offset)


def leader_store(draft: ProgramDraft) -> None:
    """Emits a store by one invocation of each workgroup, at an address that is uniform."""
    type = draft.type()
    x, y, z = draft.groups
    buffer = draft.once(("leaders", type), lambda: draft.buffer("leaders", type, x * y * z))
    offset = draft.scaled(draft.system("workgroup_id", 0), type.size)
    for axis, step in ((1, x), (2, x * y)):
        along = draft.scaled(draft.system("workgroup_id", axis), step * type.size)
        offset = draft.compute("add", u32, offset, along)
    last = ir.Imm.of(draft.invocations - 1)
    leads = draft.compare(Condition.eq, draft.system("local_index"), last)
    draft.emit(
        "store", (), buffer, offset, draft.without_nan(draft.register(type)), predicate=leads
    )


def own_slot(draft: ProgramDraft, space: str) -> tuple[ir.Symbol, Operand]:
    """Gives memory with `SLOT_BYTES` for each invocation, and the offset of this one's bytes."""

    def make() -> tuple[ir.Symbol, Operand]:
        builder, dwords = draft.builder, SLOT_BYTES // 4
        if space == "buffer":
            buffer = draft.buffer("slots", u32, draft.rows * dwords)
            return buffer, draft.scaled(draft.row(), SLOT_BYTES)
        start: Operand = ir.Imm.of(0)
        if space == "private":
            array = builder.add_private_array("private_slot", u32, dwords)
        else:
            array = builder.add_shared_array("shared_slots", u32, draft.invocations * dwords)
            start = draft.scaled(draft.system("local_index"), SLOT_BYTES)
        for n in range(dwords):
            draft.emit("store", (), array, draft.compute("add", u32, start, 4 * n), ir.Imm.of(n))
        return array, start

    return draft.once(("slot", space), make)


def slot_access(draft: ProgramDraft) -> None:
    """Emits an access of any type at any place in the invocation's own bytes."""
    choices, type = draft.choices, draft.type()
    space = choices.pick(("private", "buffer", *["shared"] * draft.has(Feature.SHARED)))
    memory: Operand
    memory, start = own_slot(draft, space)
    if space == "shared" and type.size <= 4 and choices.one_in(3) and not draft.guarded:
        arrays = draft.builder.finish().shared_arrays
        base = array_offsets(arrays)[[array.name for array in arrays].index(memory.name)]
        memory, start = ir.Surface(SHARED_SURFACE), draft.compute("add", u32, start, base)
    within: Operand = ir.Imm.of(choices.below(SLOT_BYTES // type.size) * type.size)
    if choices.below(2):
        mask = SLOT_BYTES // 2 - 1 if draft.strays() else SLOT_BYTES - type.size
        if draft.strays():
            mask |= SLOT_BYTES if space == "private" else 1 << 31
        within = draft.compute("and", u32, draft.register(u32), mask)
    offset = within if space == "private" else draft.compute("add", u32, start, within)
    action = choices.pick(("store", "load", "atomic", "load"))
    takes_atomics = space != "private" and type in opcodes.ATOMIC_LOAD.types
    if action == "atomic" and takes_atomics and draft.has(Feature.ATOMICS):
        _atomic(draft, type, memory, offset)
    elif action == "load":
        draft.write("load", type, memory, offset)
    else:
        _write_value(draft, type, memory, offset)


def surface_access(draft: ProgramDraft) -> None:
    buffer, start = own_slot(draft, "buffer")
    if not draft.has_surface(buffer):
        slot_access(draft)
        return
    type = draft.choices.pick([t for t in draft.types if t in opcodes.SURFACE_READ.types])
    count = 1 + draft.choices.below(SLOT_BYTES // 4)
    if draft.choices.below(2):
        values = [draft.without_nan(draft.register(type)) for _ in range(count)]
        draft.emit("surface_write", (), draft.surface(buffer), start, *values)
    else:
        results = [draft.new(type) for _ in range(count)]
        draft.emit("surface_read", results, draft.surface(buffer), start)
        draft.declare(*results)


def _atomic_integer(draft: ProgramDraft) -> Type:
    types = opcodes.ATOMIC_COMPARE_EXCHANGE.types
    return draft.choices.pick([type for type in draft.types if type in types])


def _commutative_opcode(draft: ProgramDraft) -> Opcode:
    return draft.choices.pick(list(opcodes.ATOMIC_UPDATES.values()))


def _update_total(
    draft: ProgramDraft, opcode: Opcode, type: Type, memory: Operand, length: int
) -> None:
    offset = _any_offset(draft, length, type)
    predicate = draft.predicate() if draft.choices.one_in(4) else None
    draft.emit(opcode, ir.Null(type), memory, offset, draft.source(type), predicate=predicate)


def commutative_atomic(draft: ProgramDraft) -> None:
    """Emits an atomic update of a few totals, by one operation whose order cannot show."""
    type, opcode = _atomic_integer(draft), _commutative_opcode(draft)
    buffer = draft.once((opcode, type), lambda: draft.buffer("totals", type, _CONTENDED_LENGTH))
    _update_total(draft, opcode, type, buffer, _CONTENDED_LENGTH)


def ordered_atomic(draft: ProgramDraft) -> None:
    """Emits an atomic whose result depends on the order in which threads run."""
    type = _atomic_integer(draft)

    def make(shared: bool) -> ir.Symbol:
        if shared:
            return draft.builder.add_shared_array(f"contended_{type}", type, _CONTENDED_LENGTH)
        return draft.buffer("contended", type, _CONTENDED_LENGTH)

    shared = draft.has(Feature.SHARED) and draft.choices.one_in(3)
    memory = draft.once(("contended", shared, type), lambda: make(shared))
    _atomic(draft, type, memory, _any_offset(draft, _CONTENDED_LENGTH, type))


def fence(draft: ProgramDraft) -> None:
    narrow = draft.has(Feature.SUBGROUPS) and draft.choices.one_in(2)
    draft.emit("subgroup_barrier" if narrow else "fence", ())


@attrs.frozen
class Exchange:
    """A shared array that invocations write before a barrier and read after it."""

    array: ir.Symbol
    type: Type
    atomic: Opcode | None  # how they write it; None for a store to their own element

    @classmethod
    def open(cls, draft: ProgramDraft, name: str) -> Exchange:
        is_atomic = draft.has(Feature.ATOMICS) and draft.choices.one_in(3)
        type = _atomic_integer(draft) if is_atomic else draft.type()
        array = draft.builder.add_shared_array(name, type, draft.invocations)
        own = draft.scaled(draft.system("local_index"), type.size)
        draft.emit("store", (), array, own, draft.without_nan(draft.register(type)))
        if is_atomic:
            draft.emit("barrier", ())
        return cls(array, type, _commutative_opcode(draft) if is_atomic else None)

    def write(self, draft: ProgramDraft) -> None:
        if self.atomic:
            _update_total(draft, self.atomic, self.type, self.array, draft.invocations)
        else:
            own = draft.scaled(draft.system("local_index"), self.type.size)
            _write_value(draft, self.type, self.array, own)

    def read(self, draft: ProgramDraft) -> None:
        size, length = self.type.size, draft.invocations
        if draft.inductions():
            count = min(draft.choices.pick((1, 2, 4)), length)
            index = index_below(draft, length - count + 1)
            load_run(draft, Array(self.array, self.type, length), index, count)
            return
        offset: Operand
        if draft.choices.below(2):
            offset = _any_offset(draft, draft.invocations, self.type)
        else:
            own = draft.scaled(draft.system("local_index"), size)
            offset = draft.compute("sub", u32, (draft.invocations - 1) * size, own)
        draft.write("load", self.type, self.array, offset)


_LONGEST_RUN = 6  # more than one message holds


def _run_type(draft: ProgramDraft) -> Type:
    """The type of a run of neighbouring accesses, which is mostly u32."""
    return draft.type() if draft.choices.one_in(2) else u32


def _run_offsets(draft: ProgramDraft, start: Operand, type: Type, count: int) -> list[ir.VReg]:
    """Gives consecutive offsets. Now and then they are reversed, or one is missing."""
    steps = list(range(count))
    if count > 2 and draft.choices.one_in(5):
        del steps[draft.choices.pick((0, -1)) if count == 3 else 1]
    if draft.choices.one_in(4):
        steps.reverse()
    return [draft.compute("add", u32, start, step * type.size) for step in steps]


def _load(draft: ProgramDraft, type: Type, array: Operand, offset: ir.VReg) -> None:
    draft.declare(draft.compute("load", type, array, offset))


def neighbouring_loads(draft: ProgramDraft) -> None:
    """Emits loads at consecutive addresses of an input, which a compiler may merge."""
    type, choices = _run_type(draft), draft.choices
    index = draft.system("workgroup_id", 0) if choices.one_in(4) else draft.row()
    start = draft.scaled(index, choices.pick((1, 2, 3)) * type.size, choices.below(3) * type.size)
    for offset in _run_offsets(draft, start, type, 2 + choices.below(_LONGEST_RUN - 1)):
        _load(draft, type, draft.input(type), offset)


def neighbouring_stores(draft: ProgramDraft) -> None:
    """Emits stores to consecutive elements of the invocation's own, and perhaps loads of them."""
    type, choices = _run_type(draft), draft.choices
    space = choices.pick(("buffer", "private", "buffer", *["shared"] * draft.has(Feature.SHARED)))
    start: Operand
    if space == "buffer":
        count = 2 + choices.below(_LONGEST_RUN - 1)
        # With stray addresses, the buffer ends inside the last invocation's run.
        length = draft.rows * count - draft.has(Feature.STRAY_ADDRESSES)
        array = draft.once(("records", type, count), lambda: draft.buffer("records", type, length))
        start = draft.scaled(draft.row(), count * type.size)
    else:
        count = min(SLOT_BYTES // type.size, _LONGEST_RUN)
        array, start = own_slot(draft, space)
    offsets = _run_offsets(draft, start, type, count)
    values = [draft.without_nan(draft.register(type)) for _ in offsets]
    for offset, value in zip(offsets, values, strict=True):
        draft.emit("store", (), array, offset, value)
        if choices.one_in(8):
            _load(draft, type, array, choices.pick(offsets))
    if space != "buffer" or choices.one_in(3):
        for offset in offsets:
            _load(draft, type, array, offset)
