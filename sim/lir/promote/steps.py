"""What each instruction reads and writes in the register file, and how it can be promoted."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import attrs

import ir
from ir import opcodes
from ir.addresses import WORKGROUP_ID_DWORDS
from ir.instruction import Instruction, Predicate, PredicateMode
from ir.opcodes import Trait
from ir.operands import (
    MAX_CHANNELS,
    SCALAR,
    Arf,
    ArfName,
    Flag,
    Grf,
    Indirect,
    Operand,
    PhysicalFlag,
    Register,
    VReg,
)
from ir.types import u16
from sim.lir.code import Space, SpaceKind
from sim.lir.lower.storage import Storage

GROUP = 8  # channels; a wide instruction is split no finer
EVERY_GROUP = -1  # in place of a group: every channel reads the same bytes

# A cell is a byte of a register, or a bit of a flag.
Cells: TypeAlias = frozenset[int]
Located: TypeAlias = Register | Flag | Predicate
_LANE_DEPENDENT = (opcodes.SUBGROUP_LANE, opcodes.LOCAL_ID)
_OFFSET_OPCODES = (opcodes.SUBGROUP_LANE, opcodes.MOV, opcodes.SHL, opcodes.ADD, opcodes.AND)
_DWORD = ir.Imm.of(ir.u32.size)
_FLAGS = (ArfName.f0, ArfName.f1)
_TANGLED = (ArfName.ce0, *_FLAGS)  # registers that are more than their bytes


class Column(NamedTuple):
    """A byte or a truth for each channel of a group. Truths may share one byte of a register."""

    start: int
    stride: int
    group: int
    is_truth: bool

    @property
    def cells(self) -> range:
        return range(self.start, self.start + (GROUP * self.stride or 1), self.stride or 1)


class Slot(NamedTuple):
    """One element for each channel of a group."""

    start: int
    stride: int
    group: int
    size: int  # in bytes; 0 for a flag

    @property
    def columns(self) -> list[Column]:
        return [
            Column(self.start + n, self.stride, self.group, not self.size)
            for n in range(self.size or 1)
        ]


class Footprint(NamedTuple):
    """The cells that an operand covers, and which channel each of them is for.

    `slots` has one scalar, or one slot for each group, or none if the layout is irregular.
    """

    cells: Cells
    slots: tuple[Slot, ...] = ()
    lanes: tuple[int, ...] = ()  # the first cell of each, if that is known
    size: int = 0  # of each, as a slot has it

    @property
    def is_scalar(self) -> bool:
        return bool(self.slots) and self.slots[0].group == EVERY_GROUP

    @property
    def is_one_run(self) -> bool:
        """Whether its lanes are evenly spaced, as those of any write are."""
        return len({b - a for a, b in pairwise(self.lanes)}) < 2


class Footprints:
    """Works out each operand's footprint once."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._known: dict[tuple[Located, int, int], Footprint] = {}

    def of(self, operand: Located, count: int, first: int) -> Footprint:
        """An operand's footprint, for `count` lanes from channel `first` on."""
        key = operand, count, first
        footprint = self._known.get(key)
        if footprint is None:
            footprint = self._known[key] = self._place(operand, count, first)
        return footprint

    def of_spilled_flag(self, word: Register, width: int) -> tuple[Footprint, Footprint]:
        """The footprints of a word that holds a flag: as a bit for each channel, and as bit 0."""
        cells = self.of(word, 1, 0).cells
        groups = tuple(Slot(min(cells) + n, 0, n, 0) for n in range(width // GROUP))
        return Footprint(cells, groups), Footprint(cells, (Slot(min(cells), 0, EVERY_GROUP, 0),))

    def is_in_file(self, memory: ir.Symbol | ir.Surface) -> bool:
        """Whether a memory is the thread's own, as scratch memory is."""
        return self._storage.memory(memory).kind is SpaceKind.REGISTERS

    @property
    def address_register(self) -> Footprint:
        return Footprint(_all_cells(self._storage.locate(Arf(ArfName.a0, u16))[0]))

    def _place(self, operand: Located, count: int, first: int) -> Footprint:
        if isinstance(operand, Predicate):
            assert isinstance(operand.flag, Flag)
            space, bit = self._storage.locate_flag(operand.flag)
            if operand.mode is PredicateMode.first:
                return _lay_out((_origin(space) + bit,), 0, 0)
            return Footprint(frozenset(range(_origin(space), _origin(space) + MAX_CHANNELS)))
        if isinstance(operand, Flag):
            space, bit = self._storage.locate_flag(operand)
            start = _origin(space) + bit + first
            return _lay_out(tuple(range(start, start + count)), 0, first)
        space, start = self._storage.locate(operand)
        if isinstance(operand, Indirect):
            return Footprint(_all_cells(space))
        size, offsets = operand.type.size, operand.byte_offsets(count)
        if isinstance(operand, Arf) and operand.name in (ArfName.f0, ArfName.f1):
            bits = (8 * (start + offset) + bit for offset in offsets for bit in range(8 * size))
            return Footprint(frozenset(_origin(space) + bit for bit in bits))
        return _lay_out(tuple(_origin(space) + start + offset for offset in offsets), size, first)


def _origin(space: Space) -> int:
    """The number of a space's first cell."""
    return 8 * space.start  # which leaves room for a cell for each bit


def _all_cells(space: Space) -> Cells:
    return frozenset(range(_origin(space), _origin(space) + space.size))


def _lay_out(lanes: tuple[int, ...], size: int, first: int) -> Footprint:
    """The footprint of elements whose first cells are `lanes`."""
    cells = frozenset(start + n for start in lanes for n in range(size or 1))
    if len(set(lanes)) == 1:
        return Footprint(cells, (Slot(lanes[0], 0, EVERY_GROUP, size),), lanes, size)
    slots = []
    for lane in range(0, len(lanes), GROUP):
        start, stride = lanes[lane], lanes[lane + 1] - lanes[lane]
        regular = tuple(start + n * stride for n in range(GROUP))
        if first % GROUP or stride <= 0 or lanes[lane : lane + GROUP] != regular:
            return Footprint(cells, (), lanes, size)
        slots.append(Slot(start, stride, (first + lane) // GROUP, size))
    return Footprint(cells, tuple(slots), lanes, size)


class StepKind(enum.Enum):
    """How an instruction can be run for the whole thread."""

    CHANNELS = enum.auto()  # each running channel of some groups computes its own result
    SCALAR = enum.auto()  # it runs NoMask and has one result, which each channel can compute
    FLAG_COPY = enum.auto()  # literal, and carries each channel's bit to or from a register
    LITERAL = enum.auto()  # it runs as written, on the register file


class Step(NamedTuple):
    """An instruction, with the footprints of what it reads and writes."""

    instruction: Instruction
    origin: int
    kind: StepKind
    reads: dict[Located, Footprint]  # with what a predicated write leaves as it was
    writes: dict[Located, Footprint]
    varies: bool = False  # between lanes, even if its sources do not
    is_low_dword: bool = False  # the next two steps add 4 to its offset, and do the same there


class BlockSteps(NamedTuple):
    """A block's steps, and the flag that its branch tests."""

    steps: list[Step]
    predicate: Predicate | None  # of its branch
    tested: Footprint | None


def tested_flag(predicate: Predicate) -> Located | None:
    """What a predicate reads, before it is inverted."""
    if not isinstance(predicate.flag, Flag):
        return None
    if predicate.mode is PredicateMode.lane:
        return predicate.flag
    return attrs.evolve(predicate, invert=False)


def find_steps(program: ir.Program, footprints: Footprints, is_full: bool) -> list[BlockSteps]:
    """The steps of the payload, and then of each block. Origins are numbered as in lowering.

    `is_full` says that every lane of every thread has an invocation.
    """
    width, result, origin = program.width, list[BlockSteps](), 1
    for block in program.blocks:
        steps = [
            _step(piece, origin + n, footprints, width)
            for n, instruction in enumerate(block.instructions)
            for piece in _split_header_copy(instruction)
        ]
        origin += len(block.instructions) + 1
        predicate = block.terminator.predicate if isinstance(block.terminator, ir.Branch) else None
        flag = tested_flag(predicate) if predicate else None
        result.append(
            BlockSteps(
                _mark_pairs(steps), predicate, footprints.of(flag, width, 0) if flag else None
            )
        )
    payload = [_step(instruction, 0, footprints, width) for instruction in _payload(program)]
    if is_full:
        payload = _mark_row_ids(program, payload, result)
    return [BlockSteps(payload, None, None), *_split_block_loads(result, footprints, width)]


def _mark_row_ids(program: ir.Program, payload: list[Step], bodies: list[BlockSteps]) -> list[Step]:
    """Makes a scalar of each local id that is one for the whole thread, and is read as one."""

    def marked(step: Step) -> Step:
        axis = step.instruction.sources[0]
        assert isinstance(axis, ir.Imm)
        if step.instruction.opcode is not opcodes.LOCAL_ID:
            return step
        if math.prod(program.workgroup_size[: axis.bits]) % program.width:
            return step
        (cells,) = (footprint.cells for footprint in step.writes.values())
        is_scalar = _is_read_as_scalar(cells, bodies)
        return step._replace(kind=StepKind.SCALAR, varies=False) if is_scalar else step

    return [marked(step) for step in payload]


def _is_read_as_scalar(cells: Cells, bodies: list[BlockSteps]) -> bool:
    """Whether a scalar read meets some cells before a write does, in the order of the layout."""
    for step in (step for body in bodies for step in body.steps):
        if any(read.is_scalar and read.cells <= cells for read in step.reads.values()):
            return True
        cells = cells.difference(*(write.cells for write in step.writes.values()))
        if not cells:
            break
    return False


def _split_block_loads(
    bodies: list[BlockSteps], footprints: Footprints, width: int
) -> list[BlockSteps]:
    """Splits each NoMask load that is read only as scalars, and the steps that give its offsets.

    Any split is right, so the order of the layout is enough to choose by.
    """
    if not any(_is_block_load(step, footprints) for body in bodies for step in body.steps):
        return bodies
    result = []
    whole: set[int] = set()  # the cells that a later step reads as a vector
    offsets: set[int] = set()  # those that a later piece reads
    for body in reversed(bodies):
        steps: list[Step] = []
        for step in reversed(body.steps):
            written = frozenset().union(*(write.cells for write in step.writes.values()))
            is_offset = step.instruction.opcode in _OFFSET_OPCODES and written & offsets
            pieces = []
            if (is_offset or _is_block_load(step, footprints)) and whole.isdisjoint(written):
                pieces = _split_lanes(step, footprints, width)
            whole -= written
            offsets -= written
            vectors = (read.cells for read in step.reads.values() if not read.is_scalar)
            (offsets if pieces else whole).update(*vectors)
            steps += reversed(pieces or [step])
        result.append(body._replace(steps=steps[::-1]))
    return result[::-1]


def _is_block_load(step: Step, footprints: Footprints) -> bool:
    load = step.instruction
    if load.opcode is not opcodes.LOAD or not load.no_mask or step.kind is not StepKind.LITERAL:
        return False
    memory = load.sources[0]
    return isinstance(memory, ir.Symbol | ir.Surface) and not footprints.is_in_file(memory)


def _split_lanes(step: Step, footprints: Footprints, width: int) -> list[Step]:
    """A scalar step for each lane of a NoMask instruction, or none if those would not do."""
    whole = step.instruction
    if step.kind is not StepKind.LITERAL or not whole.no_mask or whole.predicate or whole.modifier:
        return []
    if not all(isinstance(operand, Grf | VReg) for operand in (*step.reads, *whole.results)):
        return []
    count, pieces = whole.exec_size, []
    for lane in range(count):
        results, sources = (
            [_of_lane(operand, lane, count) for operand in operands]
            for operands in (whole.results, whole.sources)
        )
        opcode = whole.opcode
        if opcode is opcodes.SUBGROUP_LANE:
            opcode, sources = opcodes.MOV, [ir.Imm.of(whole.channel_offset + lane)]
        one = attrs.evolve(whole, opcode=opcode, results=results, sources=sources, exec_size=1)
        pieces.append(_step(one, step.origin, footprints, width))
    # The order of loads decides which stray one is reported.
    orders = [pieces] if whole.opcode is opcodes.LOAD else [pieces, pieces[::-1]]
    return next(filter(_are_independent, orders), [])


def _are_independent(steps: list[Step]) -> bool:
    """Whether no step reads what an earlier one has written."""
    written: set[int] = set()
    for step in steps:
        if not all(written.isdisjoint(read.cells) for read in step.reads.values()):
            return False
        written.update(*(write.cells for write in step.writes.values()))
    return True


def _of_lane(operand: Operand, lane: int, count: int) -> Operand:
    if not isinstance(operand, Grf | VReg):
        return operand
    return operand.view(offset=operand.byte_offsets(count)[lane], region=SCALAR)


def _mark_pairs(steps: list[Step]) -> list[Step]:
    """Marks each step that starts an access to a qword as two dwords."""
    return [
        step._replace(is_low_dword=True) if _is_pair(steps[n : n + 3]) else step
        for n, step in enumerate(steps)
    ]


def _is_pair(steps: list[Step]) -> bool:
    """Whether three steps are a message's access of one dword for each lane, then of the next."""
    if len(steps) < 3 or steps[0].instruction.opcode not in (opcodes.LOAD, opcodes.STORE):
        return False
    low, add, high = (step.instruction for step in steps)
    if high.opcode is not low.opcode or high.location != low.location or low.predicate:
        return False
    if add.opcode is not opcodes.ADD or add.saturate or add.sources != (low.sources[1], _DWORD):
        return False
    written = [footprint.cells for footprint in steps[0].writes.values()]
    return (
        high.sources[:2] == (low.sources[0], *add.results)
        and len({step.kind for step in steps}) == 1
        and all(
            footprint.cells.isdisjoint(cells)
            for footprint in steps[1].reads.values()
            for cells in written
        )
    )


def _payload(program: ir.Program) -> Iterator[Instruction]:
    """Instructions that write the payload."""
    payload = program.payload
    assert payload.header is not None
    for axis, dword in enumerate(WORKGROUP_ID_DWORDS):
        target = payload.header.view(ir.u32, offset=dword * ir.u32.size)
        yield Instruction(opcodes.WORKGROUP_ID, [target], [ir.Imm.of(axis)], 1, no_mask=True)
    for axis, register in enumerate(payload.local_ids):
        if register is not None:
            yield Instruction(opcodes.LOCAL_ID, [register], [ir.Imm.of(axis)], program.width)


def _split_header_copy(instruction: Instruction) -> Iterator[Instruction]:
    """Splits a copy of the header into a copy of each scalar. Other instructions stay whole."""
    match instruction:
        case Instruction(
            opcode=opcodes.MOV,
            results=(Grf() as target,),
            sources=(Grf(number=0) as source,),
            no_mask=True,
            predicate=None,
            modifier=None,
        ):
            count = instruction.exec_size
            read, written = source.byte_offsets(count), target.byte_offsets(count)
            if max(read) + source.type.size <= target.number * ir.u32.size * GROUP:
                for start, end in zip(read, written, strict=True):
                    results = (target.view(offset=end),)
                    sources = (attrs.evolve(source, offset=start, region=SCALAR),)
                    yield attrs.evolve(instruction, results=results, sources=sources, exec_size=1)
                return
    yield instruction


def _flag_copy(
    instruction: Instruction, origin: int, footprints: Footprints, width: int
) -> Step | None:
    """The step of a spill or fill of a flag. Its reads and writes are keyed by the flag's side."""
    if instruction.opcode is not opcodes.MOV or instruction.exec_size > 1:
        return None
    if instruction.predicate or instruction.modifier or instruction.saturate:
        return None
    (target,), (source,) = instruction.results, instruction.sources
    register, word = (target, source) if isinstance(target, Arf) else (source, target)
    if not (isinstance(register, Arf) and register.name in _FLAGS and isinstance(word, Grf)):
        return None
    is_plain = not any(side.negate or side.absolute for side in (register, word))
    is_whole = word.type is register.type and word.type.bits >= width and not register.offset % 2
    if not (instruction.no_mask and is_plain and is_whole):
        return None
    flag = PhysicalFlag(_FLAGS.index(register.name), register.offset // 2)
    views: tuple[Located, Located] = flag, Predicate(flag, mode=PredicateMode.first)
    cells = footprints.of(register, 1, 0).cells
    in_flag = {view: footprints.of(view, width, 0)._replace(cells=cells) for view in views}
    in_word = dict(zip(views, footprints.of_spilled_flag(word, width), strict=True))
    reads, writes = (in_word, in_flag) if register is target else (in_flag, in_word)
    return Step(instruction, origin, StepKind.FLAG_COPY, reads, writes)


def _step(instruction: Instruction, origin: int, footprints: Footprints, width: int) -> Step:
    if copy := _flag_copy(instruction, origin, footprints, width):
        return copy
    count, first, opcode = instruction.exec_size, instruction.channel_offset, instruction.opcode
    sources: list[Located] = [o for o in instruction.sources if isinstance(o, Register | Flag)]
    targets: list[Located] = [o for o in instruction.writes() if isinstance(o, Register | Flag)]
    if instruction.predicate is not None:
        flag = tested_flag(instruction.predicate)
        sources += [*targets, flag] if flag else targets
    reads = {operand: footprints.of(operand, count, first) for operand in sources}
    writes = {operand: footprints.of(operand, count, first) for operand in targets}
    if any(isinstance(operand, Indirect) for operand in (*sources, *targets)):
        reads[Arf(ArfName.a0, ir.u16)] = footprints.address_register
        return Step(instruction, origin, StepKind.LITERAL, reads, writes)

    varies = opcode in _LANE_DEPENDENT or opcode.has(Trait.ATOMIC) or opcode.has(Trait.CROSS_LANE)
    kind = StepKind.LITERAL
    if any(isinstance(o, Arf) and o.name in _TANGLED for o in (*sources, *targets)):
        pass
    elif instruction.no_mask:
        if not varies and all(footprint.is_scalar for footprint in reads.values()):
            kind = StepKind.SCALAR
    elif not (count % GROUP or first % GROUP) and first + count <= width:
        is_regular = all(
            footprint.slots and not footprint.is_scalar for footprint in writes.values()
        )
        kind = StepKind.CHANNELS if is_regular else StepKind.LITERAL
    return Step(instruction, origin, kind, reads, writes, varies)
