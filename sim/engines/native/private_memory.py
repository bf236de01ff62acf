"""Lays out private arrays, interleaved where possible: the lanes' elements then form one vector."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable

from ir.addresses import OUTSIDE
from ir.types import u32
from sim.engines.llvm.alu import emit_alu
from sim.engines.llvm.text import constant
from sim.engines.native.shapes import VARYING, Shape
from sim.engines.native.vectors import Vec, VectorBuilder
from sim.lir import opcodes as lir
from sim.lir.code import Const, Kernel, Op, Space, SpaceKind, Value


def can_interleave(kernel: Kernel) -> bool:
    """Whether whole threads access each private array, in aligned elements of one size."""
    if not kernel.private_bytes:
        return False
    writers: dict[int, list[Op]] = defaultdict(list)
    sizes: dict[Space, int] = {}
    offsets: list[tuple[Value, int]] = []
    for op in kernel.ops():
        if op.result is not None:
            writers[op.result.number].append(op)
        if op.space is None or op.space.kind is not SpaceKind.PRIVATE or op.opcode is lir.SIZE:
            continue
        type = op.access_type
        whole_thread = op.args[0].lanes == kernel.width and not op.first_channel
        one_size = sizes.setdefault(op.space, type.size) == type.size
        if not (whole_thread and one_size) or op.space.size % type.size:
            return False
        offsets.append((op.args[0], type.size))
    return _all_multiples(offsets, writers)


def interleave(code: VectorBuilder, space: Space, offsets: Vec, size: int) -> tuple[Space, Vec]:
    """Gives the array of all lanes, and each lane's offset in it, for `size`-byte elements."""
    shape, lanes = offsets.shape, offsets.lanes
    count = 0 if shape.is_uniform else lanes
    text = offsets.text if shape.is_uniform else code.spread(offsets).text
    # Clamped first, or an offset that is out of bounds could wrap back in.
    for opcode, number in ((lir.MIN, space.size), (lir.MUL, lanes)):
        text = emit_alu(code, opcode, u32, (u32, u32), count, (text, constant(u32, count, number)))
    if not shape.is_uniform:
        places = constant(u32, lanes, tuple(range(0, lanes * size, size)))
        text = emit_alu(code, lir.ADD, u32, (u32, u32), lanes, (text, places))
    whole = space._replace(start=space.start * lanes, size=space.size * lanes)
    return whole, Vec(text, Shape(size, shape.proven) if shape.stride == 0 else VARYING, u32, lanes)


def place_side_by_side(code: VectorBuilder, op: Op, offsets: Vec, pitch: int) -> tuple[Space, Vec]:
    """Does what `interleave` does, for lanes whose memories lie `pitch` bytes apart."""
    assert op.space is not None
    lanes, space, offsets = offsets.lanes, op.space, code.spread(offsets)
    past = max(space.size - op.access_type.size + 1, 0)
    inside = code.emit(f"icmp ult {offsets.typed}, {constant(u32, lanes, past)}")
    starts = constant(u32, lanes, tuple(lane * pitch for lane in range(lanes)))
    moved = offsets._replace(text=code.emit(f"add {offsets.typed}, {starts}"))
    nowhere = offsets._replace(text=constant(u32, lanes, u32.all_ones))
    whole = space._replace(
        start=space.start + op.first_channel * pitch, size=space.size + (lanes - 1) * pitch
    )
    return whole, code.blend(code.mask(inside, lanes), moved, nowhere)


def _all_multiples(claims: Iterable[tuple[Value, int]], writers: dict[int, list[Op]]) -> bool:
    """Whether each offset is `OUTSIDE` or a multiple of its size. Variables start at zero."""
    pending, seen = [(value, size, True) for value, size in claims], set()
    while pending:
        value, size, is_offset = claim = pending.pop()
        if size == 1 or claim in seen:
            continue
        seen.add(claim)
        if isinstance(value, Const):
            if any(bits % size and not (is_offset and bits == OUTSIDE.bits) for bits in value.each):
                return False
            continue
        for op in writers[value.number]:
            needed = _sufficient(op, size)
            if needed is None:
                return False
            pending += [
                (*each, is_offset and op.opcode in (lir.MOV, lir.SELECT)) for each in needed
            ]
    return True


def _sufficient(op: Op, size: int) -> list[tuple[Value, int]] | None:
    """Claims on an op's arguments that make its result a multiple of `size`."""
    assert op.result is not None
    if op.result.type is None or op.result.type.is_float:
        return None
    if op.opcode in (lir.MOV, lir.ADD, lir.SUB, lir.SELECT):
        return [(arg, size) for arg in op.args[-2:]]
    if op.opcode is lir.MUL and isinstance(op.args[0], Const):
        op = op._replace(args=op.args[::-1])
    if op.opcode in (lir.MUL, lir.SHL) and isinstance(factor := op.args[1], Const):
        if not isinstance(factor.bits, int):
            return None
        times = 1 << factor.bits % 32 if op.opcode is lir.SHL else factor.bits
        return [(op.args[0], size // math.gcd(size, times))]
    return None
