"""Flag allocation: each virtual flag gets a half of f0 or f1, or at SIMD32 a whole one.

If they run out, one is kept spare. Each flag that found no room is spilled to a scalar register,
and is filled into the spare when an instruction needs it.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable

import attrs

import ir
from gen9.compiler.live_ranges import Ranges, weight_at
from gen9.machine.instruction import FLAG_HALF_BITS
from ir.analysis.footprints import extent_of, footprints_of, terminator_reads
from ir.analysis.thread_liveness import Step, ThreadLiveness
from ir.analysis.waiting import loop_depths
from ir.operands import SCALAR, Operand
from ir.passes.editor import Editor
from ir.passes.rewrite import terminator_with_reads, with_reads, with_writes

_REGISTERS = (ir.ArfName.f0, ir.ArfName.f1)


def _named_registers(program: ir.Program) -> set[int]:
    named = set()
    for block in program.blocks:
        operands = [o for each in block.instructions for o in (*each.reads(), *each.writes())]
        for operand in (*operands, *(block.terminator.reads() if block.terminator else ())):
            if type(operand) is ir.PhysicalFlag:
                named.add(operand.register)
            elif type(operand) is ir.Arf and operand.name in _REGISTERS:
                named.add(_REGISTERS.index(operand.name))
    return named


def usable_flags(
    program: ir.Program, steps: Iterable[Step]
) -> tuple[ir.Type, list[ir.PhysicalFlag]]:
    """The type that holds a flag, and the flags to allocate."""
    touched = {a.bytes for step in steps for a in step.reads + step.writes if a.key < 0}
    channels = extent_of(max(touched, default=0))[1]
    type, named = ir.u16 if channels <= FLAG_HALF_BITS else ir.u32, _named_registers(program)
    halves = range(32 // type.bits)
    return type, [ir.PhysicalFlag(n, half) for half in halves for n in (0, 1) if n not in named]


def _assign(
    ranges: dict[int, Ranges], order: Iterable[int], flags: list[ir.PhysicalFlag], slots: int
) -> dict[int, ir.PhysicalFlag]:
    """Gives each key in turn a flag that is free in all its ranges, if there is one."""
    given, taken = {}, {flag: bytearray(slots) for flag in flags}
    for key in order:
        for flag, busy in taken.items():
            if all(busy.find(1, start, end + 1) < 0 for start, end in ranges[key]):
                for start, end in ranges[key]:
                    busy[start : end + 1] = b"\1" * (end + 1 - start)
                given[key], taken[flag] = flag, taken.pop(flag)  # the one used last is tried last
                break
    return given


def _flag_steps(program: ir.Program) -> list[list[Step]]:
    """The steps of a program, with nothing but their flags."""
    idle = Step([], [])

    def step_of(instruction: ir.Instruction) -> Step:
        if ir.VFlag not in map(type, (*instruction.reads(), *instruction.writes())):
            return idle
        reads, writes = ([a for a in each if a.key < 0] for each in footprints_of(instruction))
        return Step(reads, writes, instruction.no_mask, instruction.predicate is not None)

    return [
        [*map(step_of, b.instructions), Step(terminator_reads(b.terminator, program.width), [])]
        for b in program.blocks
    ]


class _Allocation:
    """An assignment of flags, which rewrites blocks and adds their spill code."""

    def __init__(self, program: ir.Program) -> None:
        self.e, self.liveness = Editor(program), ThreadLiveness(program, _flag_steps(program))
        self._ranges = ranges = self.liveness.ranges()
        steps = [step for steps in self.liveness.steps for step in steps]
        self._type, flags = usable_flags(program, steps)
        in_order = sorted(ranges, key=lambda key: ranges[key][0])
        self._given = _assign(ranges, in_order, flags, 2 * len(steps))
        if len(self._given) < len(ranges):
            if not flags:
                raise ir.UnsupportedError(
                    f"kernel {program.name!r} names both f0 and f1, which leaves none for its "
                    "virtual flags; use virtual flags throughout"
                )
            self._spare = flags.pop()
            self._given = _assign(ranges, self._by_worth(program), flags, 2 * len(steps))
        self._spill_slots: dict[int, ir.VReg] = {}
        self._loaded: int | None = None  # the flag that is in the spare
        self._is_changed = False  # since it was filled
        self._slot = 0

    def block(self, number: int, block: ir.Block) -> ir.Block:
        e, steps, terminator = self.e, self.liveness.steps[number], block.terminator
        assert terminator is not None
        e.code, self._loaded = [], None
        spills = len(self._given) < len(self._ranges)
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

    def _by_worth(self, program: ir.Program) -> list[int]:
        """The keys, from those that a flag of their own saves most moves for its time.

        One whose references all follow one another in a block would need none in the spare.
        """
        moves, turns = dict.fromkeys(self._ranges, 0), dict.fromkeys(self._ranges, 0)
        for steps, depth in zip(self.liveness.steps, loop_depths(program), strict=True):
            keys = (access.key for step in steps for access in step.reads + step.writes)
            for key, _ in itertools.groupby(keys):
                moves[key] += weight_at(depth)
                turns[key] += 1
        lengths = {key: sum(b + 1 - a for a, b in each) for key, each in self._ranges.items()}
        return sorted(moves, key=lambda key: -moves[key] * (turns[key] > 1) / lengths[key])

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
            is_needed = any(start <= self._slot <= end for start, end in self._ranges[key])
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
