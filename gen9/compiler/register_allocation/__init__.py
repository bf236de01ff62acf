"""Register allocation, over the dwords of the 128 general registers.

`eviction.py` chooses the stretches in which values leave the file, until the demand fits.
`splitting.py` cuts their live ranges into pieces there, and finds the spills and fills.
`assignment.py` gives each piece a place, and `rewriting.py` writes the result. Where a piece finds
no place although the demand fits, the demand around it is lowered, and all is done again.
"""

from __future__ import annotations

import ir
from gen9.compiler.hazards import avoid_hazards
from gen9.compiler.live_ranges import LiveRanges
from gen9.compiler.register_allocation.assignment import assign_places
from gen9.compiler.register_allocation.eviction import choose_evictions
from gen9.compiler.register_allocation.rewriting import apply_allocation, needs_moved_header
from gen9.compiler.register_allocation.splitting import split_ranges
from gen9.machine.instruction import GRF_BYTES
from ir.opcodes import MOV
from ir.passes.rewrite import with_blocks, with_code

_ROUNDS = 8  # the last evicts all that it can


def _allocate(program: ir.Program) -> ir.Program:
    live = LiveRanges(program)
    usable, header = live.usable, None
    limits = [len(usable) * GRF_BYTES] * len(live.demand)
    for round in range(_ROUNDS):
        is_last = round == _ROUNDS - 1
        evictions = choose_evictions(live, [0] * len(limits) if is_last else limits, not is_last)
        split = split_ranges(live, evictions)
        if header is None and usable and needs_moved_header(live, split):
            header, limits = usable.pop(), [limit - GRF_BYTES for limit in limits]
            if not is_last:
                continue
        moves, homeless = assign_places(live, split.pieces, usable, max(evictions.demand))
        if not homeless:
            allocated = apply_allocation(live, split, moves, header)
            return avoid_hazards(allocated) if moves or split.recipes else allocated
        for piece in homeless:
            ranges = piece.ranges
            peak = max(max(evictions.demand[start : end + 1]) for start, end in ranges)
            lower = peak - (max(piece.size, GRF_BYTES) << round)
            for start, end in ranges:
                limits[start : end + 1] = [min(old, lower) for old in limits[start : end + 1]]
    raise ir.UnsupportedError(
        f"kernel {program.name!r} has to spill, but the physical registers that it names leave "
        "too few in a row for that; use virtual registers throughout"
    )


def _is_idle(move: ir.Instruction) -> bool:
    if move.opcode is not MOV or move.modifier or move.saturate:
        return False
    (target,), (source,) = move.results, move.sources
    if type(target) is not ir.Grf or type(source) is not ir.Grf or target.number != source.number:
        return False
    return source == (target.view(region=source.region) if move.exec_size == 1 else target)


def _remove_idle_moves(program: ir.Program) -> ir.Program:
    blocks = [with_code(b, [i for i in b.instructions if not _is_idle(i)]) for b in program.blocks]
    shorter = with_blocks(program, blocks)
    return program if shorter is program else avoid_hazards(shorter)


remove_idle_moves = ir.Pass("remove-idle-moves", _remove_idle_moves, needs=ir.Property.REGIONS)

allocate_registers = ir.Pass(
    "allocate-registers",
    _allocate,
    needs=ir.Property.BLOCK_PARAMETERS | ir.Property.REGIONS,
    gives=ir.Property.REGISTERS,
)
