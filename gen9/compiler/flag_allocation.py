"""Flag allocation: each virtual flag gets a half of f0 or f1, or at SIMD32 a whole one.

If they run out, one is kept spare. Each flag that found no room is spilled to a scalar register,
and is filled into the spare when an instruction needs it.
"""

from __future__ import annotations

import attrs

import ir
from gen9.machine.instruction import FLAG_HALF_BITS
from ir.analysis.footprints import extent_of
from ir.analysis.thread_liveness import Step, ThreadLiveness
from ir.operands import SCALAR, Operand
from ir.passes.editor import Editor
from ir.passes.rewrite import terminator_with_reads, with_reads, with_writes

_REGISTERS = (ir.ArfName.f0, ir.ArfName.f1)


def _named_registers(program: ir.Program) -> set[int]:
    pieces = [p for b in program.blocks for p in (*b.instructions, b.terminator) if p]
    operands = [o for piece in pieces for o in piece.reads()]
    operands += (o for instruction in program.instructions() for o in instruction.writes())
    named = {o.register for o in operands if isinstance(o, ir.PhysicalFlag)}
    arfs = {o.name for o in operands if isinstance(o, ir.Arf)}
    return named | {n for n, name in enumerate(_REGISTERS) if name in arfs}


def _linear_scan(
    intervals: dict[int, list[int]], flags: list[ir.PhysicalFlag]
) -> dict[int, ir.PhysicalFlag]:
    """Assigns flags by linear scan. Where there is no room, the one that lasts longest spills."""
    given: dict[int, ir.PhysicalFlag] = {}
    owners: list[int | None] = [None] * len(flags)
    for key in sorted(intervals, key=lambda key: intervals[key][0]) if flags else ():
        start, end = intervals[key]
        ends = [-1 if owner is None else intervals[owner][1] for owner in owners]
        # The one free for longest, which leaves the scheduler most room.
        choice = ends.index(min(ends) if min(ends) < start else max(ends))
        if ends[choice] >= start:
            if ends[choice] <= end:
                continue
            given.pop(owners[choice] or 0)
        owners[choice], given[key] = key, flags[choice]
    return given


class _Allocation:
    """An assignment of flags, which rewrites blocks and adds their spill code."""

    def __init__(self, program: ir.Program) -> None:
        self.e, self.liveness = Editor(program), ThreadLiveness(program)
        self._intervals = {k: v for k, v in self.liveness.intervals().items() if k < 0}
        steps = (step for steps in self.liveness.steps for step in steps)
        channels = max(
            (
                extent_of(a.bytes)[1]
                for step in steps
                for a in step.reads + step.writes
                if a.key < 0
            ),
            default=0,
        )
        self._type = ir.u16 if channels <= FLAG_HALF_BITS else ir.u32
        named, halves = _named_registers(program), range(32 // self._type.bits)
        flags = [ir.PhysicalFlag(n, half) for half in halves for n in (0, 1) if n not in named]
        self._given = _linear_scan(self._intervals, flags)
        if len(self._given) < len(self._intervals):
            if not flags:
                raise ir.UnsupportedError(
                    f"kernel {program.name!r} names both f0 and f1, which leaves none for its "
                    "virtual flags; use virtual flags throughout"
                )
            self._spare = flags.pop()
            self._given = _linear_scan(self._intervals, flags)
        self._spill_slots: dict[int, ir.VReg] = {}
        self._loaded: int | None = None  # the flag that is in the spare
        self._is_changed = False  # since it was filled
        self._slot = 0

    def block(self, number: int, block: ir.Block) -> ir.Block:
        e, steps, terminator = self.e, self.liveness.steps[number], block.terminator
        assert terminator is not None
        e.code, self._loaded = [], None
        spills = len(self._given) < len(self._intervals)
        surviving = self.liveness.surviving_bytes(number) if spills else {}
        for position, (piece, step) in enumerate(
            zip((*block.instructions, None), steps, strict=True)
        ):
            keys = [access.key for access in step.reads + step.writes if access.key < 0]
            e.location = (piece or terminator).location
            if spilled := [key for key in keys if key not in self._given]:
                self._fill(spilled[0], step, bool(surviving.get((position, spilled[0]))))
            if piece:
                renamed = with_writes(with_reads(piece, self._flag), self._flag) if keys else piece
                e.code.append(renamed)
            else:
                self._spill(number)
            self._slot += 2
        terminator = terminator_with_reads(terminator, self._flag)
        return attrs.evolve(block, instructions=e.code, terminator=terminator)

    def _flag(self, operand: Operand) -> Operand:
        if isinstance(operand, ir.VFlag):
            return self._given.get(~operand.index) or self._spare
        return operand

    def _fill(self, key: int, step: Step, keeps_bits: bool) -> None:
        """Brings a spilled flag into the spare one."""
        if key != self._loaded:
            self._spill(None)
            self._loaded = key
            if keeps_bits or any(access.key == key for access in step.reads):
                self._move(self._bits(), self._spill_slot(key))
        self._is_changed |= any(access.key == key for access in step.writes)

    def _spill(self, ending_block: int | None) -> None:
        """Writes the spare flag back to its slot, if it has changed and is still needed."""
        key, self._is_changed = self._loaded if self._is_changed else None, False
        if key is None:
            return
        if ending_block is None:
            is_needed = self._intervals[key][1] >= self._slot
        else:
            liveness = self.liveness
            is_needed = liveness.is_live_out(ending_block, key) or liveness.is_held(
                ending_block, key
            )
        if is_needed:
            self._move(self._spill_slot(key), self._bits())

    def _bits(self) -> ir.Arf:
        spare = self._spare
        return ir.Arf(_REGISTERS[spare.register], self._type, offset=2 * spare.half)

    def _spill_slot(self, key: int) -> ir.VReg:
        if key not in self._spill_slots:
            self._spill_slots[key] = self.e.register(self._type, 1, name="flag")
        return self._spill_slots[key]

    def _move(self, target: ir.VReg | ir.Arf, source: ir.VReg | ir.Arf) -> None:
        self.e.use_lanes(1, no_mask=True)
        self.e.emit("mov", target, source.view(region=SCALAR))


def _allocate(program: ir.Program) -> ir.Program:
    if not program.flag_count:
        return program
    allocation = _Allocation(program)
    blocks = [allocation.block(number, block) for number, block in enumerate(program.blocks)]
    return allocation.e.finish(blocks, flag_count=0)


allocate_flags = ir.Pass(
    "allocate-flags",
    _allocate,
    needs=ir.Property.BLOCK_PARAMETERS | ir.Property.PARALLEL_COPIES,
    gives=ir.Property.FLAGS,
)
