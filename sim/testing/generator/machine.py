"""Random statements like machine code, on a pool of registers that they treat as raw bytes."""

from __future__ import annotations

import attrs

import ir
from gen9.machine.instruction import GRF_BYTES
from ir import opcodes
from ir.addresses import WORKGROUP_ID_DWORDS
from ir.instruction import Condition, PredicateMode
from ir.opcodes import Opcode, Role, Trait
from ir.operands import PACKED, SCALAR, Flag, Operand, Register
from ir.types import Type, u8, u16, u32
from sim.testing.generator import arithmetic, memory
from sim.testing.generator.choices import Feature
from sim.testing.generator.draft import ProgramDraft

_POOL_BYTES = 256
_POOL_START, _PAYLOAD_START, _UNIFORMS_START, _FILE_END = 16, 40, 64, 128  # in registers
_MIXES = {"mov", "add", "sub", "mul", "min", "max", "and", "or", "xor", "not", "select", "cmp"}
_KINDS_WITH_ADDRESSES = [
    kind
    for kind in ir.MessageKind
    if not (ir.Message(kind).moves_registers or ir.Message(kind).is_for_image)
    and kind is not ir.MessageKind.block_read
]
_REGIONS = (
    PACKED,
    SCALAR,
    ir.Region.stride(2),
    ir.Region.stride(4),
    ir.Region(8, 8, 1),
    ir.Region(0, 4, 1),
    ir.Region(1, 2, 0),
    ir.Region(4, 2, 1),
    ir.Region(1, 4, 2),
)


@attrs.frozen
class _Lanes:
    """The channels on which an instruction runs."""

    exec_size: int
    channel_offset: int
    no_mask: bool


def _pool(draft: ProgramDraft) -> ir.Grf | ir.VReg:
    """The first register of the pool, which the prologue fills from an input."""

    def make() -> ir.Grf | ir.VReg:
        pool: ir.Grf | ir.VReg = ir.Grf(_POOL_START, u32)
        if draft.choices.one_in(4):
            pool = draft.builder.add_register(u32, lanes=_POOL_BYTES // 4, alignment=GRF_BYTES)
        for start in range(0, _POOL_BYTES, 4 * draft.width):
            offset = draft.scaled(draft.row(), 4, start // GRF_BYTES * 4)
            draft.emit("load", _at(pool, u32, start), draft.input(u32), offset)
        return pool

    return draft.once("pool", make)


def _at(pool: ir.Grf | ir.VReg, type: Type, byte: int) -> ir.Grf | ir.VReg:
    if isinstance(pool, ir.Grf):
        return ir.Grf(pool.number + byte // GRF_BYTES, type, offset=byte % GRF_BYTES)
    return pool.view(type, offset=byte)


def output_pool(draft: ProgramDraft) -> None:
    """Makes the pool, the accumulators and the physical flags part of the output."""
    if not draft.made("pool"):
        return
    registers: list[Operand] = [
        ir.Arf(n, u32, region=SCALAR) for n in (ir.ArfName.f0, ir.ArfName.f1)
    ]
    registers += [_at(_pool(draft), u32, start) for start in range(0, _POOL_BYTES, 4 * draft.width)]
    for register in registers:
        draft.output(draft.compute("mov", u32, register))
    for name in (ir.ArfName.acc0, ir.ArfName.acc1):
        draft.output(draft.compute("mov", u32, ir.Arf(name, u32, region=ir.Region(0, 8, 1))))


def _mixes_types(draft: ProgramDraft) -> bool:
    return ir.Property.REGIONS in draft.builder.properties


def _lanes(draft: ProgramDraft) -> _Lanes:
    size = max(draft.width >> draft.choices.pick((0, 0, 1, 1, 2, 3, 5)), 1)
    step = max(size, 4)
    return _Lanes(size, step * draft.choices.below(draft.width // step), draft.choices.one_in(3))


def _flag(draft: ProgramDraft, *, writes: bool = False) -> Flag:
    _pool(draft)
    if draft.choices.one_in(3):
        return draft.reassigned(None) if writes else draft.variable(None)
    return ir.PhysicalFlag(draft.choices.below(2), draft.choices.below(1 + (draft.width < 32)))


def predicate(draft: ProgramDraft) -> ir.Predicate:
    invert = draft.choices.one_in(3)
    if not draft.choices.one_in(3):
        return ir.Predicate(_flag(draft), invert)
    mode = draft.choices.pick((PredicateMode.any, PredicateMode.all))
    group = draft.choices.pick([n for n in (2, 4, 8, 16, 32) if n <= draft.width])
    return ir.Predicate(_flag(draft), invert, mode, group)


def _extent(region: ir.Region, type: Type, lanes: _Lanes) -> int:
    return (max(map(region.element, range(lanes.exec_size))) + 1) * type.size


def _choose_region(
    draft: ProgramDraft, type: Type, lanes: _Lanes, room: int, *, writes: bool
) -> tuple[ir.Region, int]:
    """Chooses a region, and a byte offset at which it fits in `room` bytes."""
    most = min(2 * GRF_BYTES, room) if _mixes_types(draft) else room
    regions = [r for r in _REGIONS if r.width <= lanes.exec_size]
    if writes:
        regions = [r for r in regions if r.width == 1 and r is not SCALAR]
    region = draft.choices.pick([r for r in regions if _extent(r, type, lanes) <= most])
    extent = _extent(region, type, lanes)
    offset = draft.choices.below((room - extent) // type.size + 1) * type.size
    if draft.choices.below(2) or offset % GRF_BYTES + extent > most:
        offset -= offset % GRF_BYTES
    return region, offset


def _indirect(draft: ProgramDraft, type: Type, lanes: _Lanes, *, writes: bool) -> ir.Indirect:
    """Sets words of a0 from the pool's bytes, to addresses in the pool or past the file."""
    choices = draft.choices
    per_row = not writes and lanes.exec_size <= 8 and choices.one_in(2)
    first, count = (8, lanes.exec_size) if per_row else (choices.below(8), 1)
    words = ir.Arf(ir.ArfName.a0, u16, offset=2 * first)
    room = _POOL_BYTES - (type.size if per_row else lanes.exec_size * type.size)
    mask = ((1 << (room + 1).bit_length() - 1) - 1) & -type.size
    stray = draft.has(Feature.STRAY_ADDRESSES) and choices.one_in(6)
    start = (_FILE_END - 2 if stray else _POOL_START) * GRF_BYTES
    noise = _at(_pool(draft), u16, GRF_BYTES * choices.below(_POOL_BYTES // GRF_BYTES))
    draft.emit("and", words, noise, ir.Imm.of(mask, u16), exec_size=count, no_mask=True)
    draft.emit("add", words, words, ir.Imm.of(start, u16), exec_size=count, no_mask=True)
    return ir.Indirect(first, type, per_row=per_row)


def _operand(
    draft: ProgramDraft, type: Type, lanes: _Lanes, *, writes: bool = False
) -> Register | ir.Imm:
    choices, pool = draft.choices, _pool(draft)
    storage = choices.pick(
        ("pool", "variable", "pool", "accumulator", "pool", "indirect", "special")
    )
    size = lanes.exec_size * type.size
    # Only the pool's bytes are kept free of NaN payloads, so other variables are integers.
    if storage == "variable" and type.is_integer:
        variable = draft.reassigned(type) if writes else draft.register(type)
        region, offset = _choose_region(draft, type, lanes, draft.width * type.size, writes=writes)
        if offset + _extent(region, type, lanes) <= 2 * GRF_BYTES or not _mixes_types(draft):
            return variable.view(offset=offset, region=region)
    if storage == "accumulator" and size <= 2 * GRF_BYTES:
        return ir.Arf(ir.ArfName.acc0, type)
    if storage == "indirect" and isinstance(pool, ir.Grf):
        return _indirect(draft, type, lanes, writes=writes)
    if storage == "special" and type.is_integer and type.size <= 4 and (size <= 4 or not writes):
        names = (ir.ArfName.f0, ir.ArfName.f1, *[ir.ArfName.ce0] * (not writes))
        return ir.Arf(choices.pick(names), type, region=PACKED if writes else SCALAR)
    if storage == "special" and not writes:
        return draft.constant(type)
    region, offset = _choose_region(draft, type, lanes, _POOL_BYTES, writes=writes)
    return _at(pool, type, offset).view(region=region)


def _source_type(draft: ProgramDraft, opcode: Opcode, role: Role, type: Type) -> Type:
    if role is Role.ANY:
        return draft.type()
    if _mixes_types(draft) and opcode.name in _MIXES and draft.choices.one_in(2):
        return draft.choices.pick([t for t in draft.types if t.is_float == type.is_float])
    return type


def operation(draft: ProgramDraft) -> None:
    choices, lanes, type = draft.choices, _lanes(draft), draft.type()
    opcode = opcodes.CMP if choices.one_in(5) else arithmetic.lane_opcode(draft, type)
    sources: list[Operand] = []
    source_types = []
    for role in opcode.sources:
        if role is Role.FLAG:
            sources.append(_flag(draft))
            continue
        source_types.append(_source_type(draft, opcode, role, type))
        sources.append(
            arithmetic.add_modifiers(draft, opcode, _operand(draft, source_types[-1], lanes))
        )
    modifier = None
    if opcode is opcodes.CMP or (opcode.has(Trait.SETS_FLAG) and choices.one_in(5)):
        modifier = ir.ConditionalModifier(
            arithmetic.condition(draft, type), _flag(draft, writes=True)
        )
    if opcode is opcodes.CMP:
        type = u32
    result: Register | ir.Imm | ir.Null = _operand(draft, type, lanes, writes=True)
    if modifier and isinstance(result, ir.Arf) and result.name is not ir.ArfName.acc0:
        result = ir.Null(type)  # it could be the modifier's own flag
    draft.emit(
        opcode,
        result,
        *sources,
        **attrs.asdict(lanes),
        predicate=predicate(draft) if choices.one_in(3) else None,
        modifier=modifier,
        saturate=arithmetic.saturates(draft, opcode, *source_types),
    )
    if type.is_float:
        _clear_nans(draft, result, lanes)


def _clear_nans(draft: ProgramDraft, result: Register | ir.Imm | ir.Null, lanes: _Lanes) -> None:
    is_nan = draft.builder.add_flag()
    controls = {**attrs.asdict(lanes), "no_mask": True}
    modifier = ir.ConditionalModifier(Condition.un, is_nan)
    draft.emit("cmp", ir.Null(), result, result, modifier=modifier, **controls)
    draft.emit("mov", result, ir.Imm.of(1.5, result.type), predicate=is_nan, **controls)


def flag_operation(draft: ProgramDraft) -> None:
    opcode = draft.choices.pick((opcodes.FLAG_MOV, opcodes.FLAG_NOT, opcodes.FLAG_XOR))
    sources = [_flag(draft) for _ in opcode.sources]
    draft.emit(opcode, _flag(draft, writes=True), *sources, **attrs.asdict(_lanes(draft)))


def payload_value(draft: ProgramDraft) -> None:
    """Reads a workgroup id, local id or uniform from the registers that a thread starts with."""
    header, x, y, z, uniforms = (ir.Grf(number, u32) for number in (0, 1, 3, 5, _UNIFORMS_START))
    draft.builder.payload = ir.PayloadLayout(
        header=header,
        local_id_x=x.view(u16),
        local_id_y=y.view(u16),
        local_id_z=z.view(u16),
        uniforms=uniforms,
    )
    values = [header.view(offset=4 * dword, region=SCALAR) for dword in WORKGROUP_ID_DWORDS]
    values += [local_id.view(u16) for local_id in (x, y, z)]
    draft.once("a uniform", lambda: draft.uniform(u32))
    first = draft.builder.finish().uniforms[0]
    values.append(uniforms.view(first.type, region=SCALAR))
    draft.write("convert", u32, draft.choices.pick(values))


def message(draft: ProgramDraft) -> None:
    """Emits a message for some of the channels, on each invocation's own slot."""
    choices = draft.choices
    buffer, start = memory.own_slot(draft, "buffer")
    assert isinstance(start, ir.VReg)
    lanes = choices.pick([n for n in (8, 16) if n <= draft.width])
    channel = lanes * choices.below(draft.width // lanes)
    kind = choices.pick(_KINDS_WITH_ADDRESSES)
    request = ir.Message(kind, lanes, header=choices.one_in(3))
    if kind is ir.MessageKind.atomic:
        atomic = choices.pick((*opcodes.ATOMIC_UPDATES.values(), opcodes.ATOMIC_COMPARE_EXCHANGE))
        request = attrs.evolve(request, atomic=atomic.name)
    elif kind in (ir.MessageKind.read, ir.MessageKind.write):
        request = attrs.evolve(request, components=1 + choices.below(15))
    else:
        request = attrs.evolve(request, type=choices.pick((u32, u16, u8)))
    controls = {"exec_size": lanes, "channel_offset": channel}
    addresses = ir.Grf(_PAYLOAD_START + request.header, u32)
    draft.emit("mov", addresses, start.view(offset=4 * channel), **controls)
    head = ir.Span(ir.Grf(_PAYLOAD_START, u32), request.header + lanes // 8)
    lengths = (
        request.response_length(GRF_BYTES),
        request.payload_length(GRF_BYTES) - head.length,
    )
    response, data = (ir.Span(_pool(draft), n) if n else ir.Null() for n in lengths)
    chosen = predicate(draft) if choices.one_in(4) else None
    surface = draft.surface(buffer)
    draft.emit(
        "surface_message", response, surface, request, head, data, predicate=chosen, **controls
    )
