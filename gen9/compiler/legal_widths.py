"""Splits instructions into parts whose operands span at most two registers."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Container

import attrs

import ir
from gen9.compiler.operands import Register, from_lane, stride_of, value_types
from gen9.machine.instruction import CHANNEL_STEP, GRF_BYTES
from gen9.machine.selection import MATH_FUNCTIONS
from ir.analysis.lanes import storage_key
from ir.opcodes import CONVERT, FMA, MOV, SURFACE_MESSAGE
from ir.operands import PACKED, SCALAR, Operand
from ir.passes.editor import Editor

_ROW_LANES = 8  # of a typed message


def _most_lanes(instruction: ir.Instruction) -> int:
    types = value_types(instruction)
    if instruction.opcode.name in MATH_FUNCTIONS:
        return 16 if all(type is ir.f32 for type in types) else 8
    if ir.f16 in types and ir.f32 in types:
        result = instruction.results[0]
        is_padded = isinstance(result, Register) and result.region.vstride == 2
        return 16 if instruction.opcode is CONVERT and types[0] is ir.f16 and is_padded else 8
    most = 2 * GRF_BYTES // max(type.size for type in types)
    return min(most, 16) if instruction.opcode is FMA else most


@functools.lru_cache(maxsize=4096)
def _fits(region: ir.Region, size: int, offset: int, lanes: int, total: int) -> bool:
    """Whether each part of so many lanes stays in two registers, and each of its rows in one."""
    registers = [(offset + region.element(lane) * size) // GRF_BYTES for lane in range(total)]
    row = 1 if stride_of(region, lanes) is not None else region.width
    return all(
        max(part := registers[first : first + count]) - min(part) < most
        for count, most in ((lanes, 2), (row, 1))
        for first in range(0, total, count)
    )


def _part(operand: Operand, first: int, lanes: int) -> Operand:
    if not isinstance(operand, Register):
        return operand
    part = from_lane(operand, first)
    if operand.region.width > 1 and (stride := stride_of(operand.region, lanes)) is not None:
        assert isinstance(part, Register)
        return part.view(region=ir.Region.stride(stride))
    return part


def _values_in_rows(program: ir.Program) -> set[int]:
    """The values that a SIMD8 message has in one of several rows, and one instruction uses.

    If that instruction has 8 lanes too, it can use the row itself, and no move is needed.
    """
    if not program.images or program.width <= _ROW_LANES:
        return set()
    spans: set[int] = set()
    moved, others = Counter[int](), Counter[int]()
    steps = list(program.instructions())
    for step in steps:
        if step.opcode is SURFACE_MESSAGE and step.exec_size == _ROW_LANES:
            parts = (*step.results, *step.sources)
            spans.update(storage_key(s) for s in parts if type(s) is ir.Span and s.length > 1)
    for step in steps if spans else ():
        keys = [storage_key(o) for o in step.results + step.sources if type(o) is ir.VReg]
        (moved if step.opcode is MOV and not spans.isdisjoint(keys) else others).update(keys)
    rows = program.width // _ROW_LANES
    return {key for key, count in moved.items() if count == rows and others[key] == 1} - spans


def _is_on_dwords(step: ir.Instruction) -> bool:
    """Whether each lane of an instruction touches only its own dwords, or shared ones."""
    return not step.no_mask and all(
        type(o) in (ir.Imm, ir.Null, ir.VFlag)
        or (type(o) is ir.VReg and o.type.size == ir.u32.size and o.region in (PACKED, SCALAR))
        for o in step.results + step.sources
    )


def _split(e: Editor, narrow: Container[int], instruction: ir.Instruction) -> bool:
    total = instruction.exec_size
    if total == 1 or instruction.opcode is SURFACE_MESSAGE or not instruction.results:
        return False
    operands = [o for o in instruction.results + instruction.sources if isinstance(o, Register)]
    lanes = min(total, _most_lanes(instruction))
    if narrow and any(storage_key(o) in narrow for o in operands) and _is_on_dwords(instruction):
        lanes = min(lanes, _ROW_LANES)
    while not all(
        _fits(o.region, o.type.size, o.offset % GRF_BYTES, lanes, total) for o in operands
    ):
        lanes //= 2
    if lanes == total and all(operand.region.width == 1 for operand in operands):
        return False
    uses_flag = instruction.predicate or instruction.modifier or instruction.opcode.name == "select"
    by_channel = bool(uses_flag) or not instruction.no_mask
    if by_channel and lanes < min(total, CHANNEL_STEP):
        for step in _through_packed_copies(e, instruction):
            if not _split(e, narrow, step):
                e.code.append(step)
        return True
    for first in range(0, total, lanes):
        e.code.append(
            ir.Instruction(
                instruction.opcode,
                [_part(result, first, lanes) for result in instruction.results],
                [_part(source, first, lanes) for source in instruction.sources],
                lanes,
                channel_offset=instruction.channel_offset + first if by_channel else 0,
                no_mask=instruction.no_mask,
                predicate=instruction.predicate,
                modifier=instruction.modifier,
                saturate=instruction.saturate,
                location=instruction.location,
            )
        )
    return True


def _through_packed_copies(e: Editor, instruction: ir.Instruction) -> list[ir.Instruction]:
    """Replaces operands that are too spread out for four channels by packed copies.

    The NoMask moves that make them may be split further.
    """
    lanes, before, after = instruction.exec_size, [], []

    def move(target: Register, source: Register) -> ir.Instruction:
        return ir.Instruction("mov", [target], [source], lanes, no_mask=True, location=e.location)

    def packed(operand: Operand, is_result: bool = False) -> Operand:
        if not isinstance(operand, Register) or _fits(
            operand.region, operand.type.size, operand.offset % GRF_BYTES, CHANNEL_STEP, lanes
        ):
            return operand
        bare = attrs.evolve(operand, negate=False, absolute=False)
        copy = e.register(operand.type, lanes, alignment=GRF_BYTES)
        before.append(move(copy, bare))
        if is_result:
            after.append(move(bare, copy))
        return attrs.evolve(copy, negate=operand.negate, absolute=operand.absolute)

    sources = [packed(source) for source in instruction.sources]
    results = [packed(result, is_result=True) for result in instruction.results]
    return [*before, attrs.evolve(instruction, results=results, sources=sources), *after]


def _legalize(program: ir.Program) -> ir.Program:
    e = Editor(program)
    return e.rewrite(functools.partial(_split, e, _values_in_rows(program)))


legalize_widths = ir.Pass(
    "legalize-widths", _legalize, needs=ir.Property.TYPES, gives=ir.Property.REGIONS
)
