"""Replaces subgroup operations by NoMask code that reads across lanes.

A result that is the same in every lane ends as a `mov` or `cmp` of a scalar, which shows later
passes that it is uniform. Votes leave a `flag_mov`, so `lower_flag_logic` runs afterwards.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from gen9.compiler.emulation.integers import multiply_qwords
from ir import opcodes
from ir.analysis.values import Values, is_bare
from ir.analysis.waiting import waiting_sets
from ir.blocks import Block
from ir.build.term import Term
from ir.instruction import Condition, ConditionalModifier, Instruction
from ir.opcodes import MOV, VOTE_ALL
from ir.operands import (
    PACKED,
    SCALAR,
    Arf,
    ArfName,
    Flag,
    FlagImm,
    Grf,
    Imm,
    Indirect,
    Null,
    Operand,
    PhysicalFlag,
    Region,
    Register,
    VReg,
)
from ir.passes.base import Pass
from ir.passes.editor import Editor
from ir.program import Program, Property
from ir.types import Type, i8, i16, u8, u16, u32, u64

_STAGE_END = 127  # the lanes' dwords lie just below this register, which is the emitter's
_A0 = Arf(ArfName.a0, u16)
_A0_WORDS = ArfName.a0.size // u16.size
_PAIRS = Region.stride(2)

_WORKING_TYPES = {u8: u16, i8: i16}  # the EU has no byte arithmetic


class SubgroupEditor(Editor):
    """An editor that emits code for the whole thread, on registers that any lane may read.

    NoMask code writes each such register whole before its use, or it would be live from entry.
    """

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.properties = program.properties

    def has_idle_lanes(self) -> bool:
        """Whether a lane may be disabled in the block that is being rewritten."""
        return self.program.blocks[self.block].name in self._divergent

    @functools.cached_property
    def _divergent(self) -> set[str]:
        return {block.name for block in _divergent_blocks(self.program)}

    def vector(self, type: Type, lanes: int) -> VReg:
        """A new register, placed so that its regions cross as few GRFs as they can."""
        size = min(lanes * type.size, self.program.device.grf_bytes)
        return self.register(type, lanes, alignment=size)

    def unmasked(self, lanes: int, opcode: str, result: Operand, *sources: Operand) -> None:
        self.use_lanes(lanes, no_mask=True)
        self.emit(opcode, result, *sources)
        self.use_lanes(self.width)

    def computed(self, lanes: int, opcode: str, type: Type, *sources: Operand) -> VReg:
        result = self.vector(type, lanes)
        self.unmasked(lanes, opcode, result, *sources)
        return result

    def offer(self, source: Register | Imm, elsewhere: Imm, into: Register) -> None:
        """Puts the source in the enabled lanes, and a constant in the others."""
        self.unmasked(self.width, "mov", into, elsewhere)
        self.emit("mov" if source.type is into.type else "convert", into, source)

    def deliver(self, result: Register, source: VReg, region: Region) -> None:
        """Copies the low bytes of the elements that `region` picks to the enabled lanes."""
        step = source.type.size // result.type.size
        region = Region(region.vstride * step, region.width, region.hstride * step)
        self.emit("mov", result, source.view(result.type, region=region))


def _result_and_source(instruction: Instruction) -> tuple[Register, Register | Imm]:
    result, source = instruction.results[0], instruction.sources[0]
    assert isinstance(result, Register)
    assert isinstance(source, Register | Imm)
    return result, source


def _element(register: VReg, number: int) -> VReg:
    return register.view(offset=register.offset + number * register.type.size, region=SCALAR)


def _bits_type(editor: SubgroupEditor) -> Type:
    """The type of a flag's bits as a number. Below SIMD32, f1.1 is left to the allocator."""
    return u32 if editor.width > u16.bits else u16


def _gather(editor: SubgroupEditor, truth: Operand, elsewhere: int) -> VReg:
    """A truth value as a number: the enabled lanes write their bits of f1, which is then read."""
    register = Arf(ArfName.f1, _bits_type(editor))
    editor.unmasked(1, "mov", register, Imm(elsewhere, register.type))
    editor.emit("flag_mov", PhysicalFlag(1), truth)
    opcode = "mov" if register.type is u32 else "convert"
    return _element(editor.computed(1, opcode, u32, register.view(region=SCALAR)), 0)


def _lower_ballot(editor: SubgroupEditor, instruction: Instruction) -> None:
    editor.emit("mov", instruction.results[0], _gather(editor, instruction.sources[0], 0))


def _lower_vote(editor: SubgroupEditor, instruction: Instruction) -> None:
    (flag,), of_all = instruction.results, instruction.opcode is VOTE_ALL
    assert isinstance(flag, Flag)
    neutral = _bits_type(editor).all_ones if of_all else 0
    bits = _gather(editor, instruction.sources[0], neutral)
    modifier = ConditionalModifier(Condition.eq if of_all else Condition.ne, flag)
    editor.emit("cmp", Null(u32), bits, Imm.of(neutral), modifier=modifier)


def _lower_shuffle(editor: SubgroupEditor, instruction: Instruction) -> None:
    """Lowers a shuffle. An index that is no constant needs indirect addressing of fixed registers.

    What names those registers or a0 is legal as it stands: at most 16 lanes, and no qwords.
    """
    (result, source), index = _result_and_source(instruction), instruction.sources[1]
    bits = _as_bits(editor, source)
    if isinstance(index, Imm):
        lanes = _offered(editor, bits)
        editor.deliver(result, _element(lanes, index.bits % editor.width), SCALAR)
    elif scalar := _as_scalar(editor, index):
        offset = editor.computed(1, "shl", u32, scalar, Imm.of(2))
        editor.deliver(result, _fetch(editor, bits, offset, 1), SCALAR)
    elif bits.type is u32 and editor.width <= _A0_WORDS:
        editor.deliver(result, _fetch_own(editor, bits, index), PACKED)
    else:
        offsets = editor.computed(editor.width, "mov", u32, Imm.of(0))
        editor.emit("shl", offsets, index, Imm.of(2))
        editor.deliver(result, _fetch(editor, bits, offsets, editor.width), PACKED)


def _as_bits(editor: SubgroupEditor, source: Register | Imm) -> Register | Imm:
    """A source's bits, as a u32 or a u64."""
    type = u64 if source.type.size == u64.size else u32
    if isinstance(source, Imm):
        return Imm(source.bits, type)
    bits = source.view(source.type.unsigned)
    return bits if bits.type is type else editor.value("convert", type, bits)


def _as_scalar(editor: SubgroupEditor, index: Operand) -> VReg | None:
    """A scalar that holds the index, if it is one or is a copy of one that never changes."""
    if not isinstance(index, VReg):
        return None
    if index.region == SCALAR:
        return index
    values = Values(editor.program)
    copy = values.definition(index)
    if copy is None or copy.opcode is not MOV or not is_bare(copy):
        return None
    (source,) = copy.sources
    if isinstance(source, VReg) and source.region == SCALAR and values.is_stable(source):
        return source.view(u32)
    return None


def _offered(editor: SubgroupEditor, bits: Register | Imm) -> VReg:
    lanes = editor.vector(bits.type, editor.width)
    editor.offer(bits, Imm(0, bits.type), lanes)
    return lanes


def _stage(editor: SubgroupEditor) -> Grf:
    return Grf(_STAGE_END - editor.width * u32.size // editor.program.device.grf_bytes, u32)


def _fetch_own(editor: SubgroupEditor, bits: Register | Imm, index: Operand) -> VReg:
    """The dword that each enabled lane chooses. Only idle lanes need NoMask code."""
    width, stage = editor.width, _stage(editor)
    start = Imm.of(stage.number * editor.program.device.grf_bytes, u16)
    offsets = editor.value("shl", u32, editor.value("and", u32, index, width - 1), 2)
    if editor.has_idle_lanes():
        editor.unmasked(width, "mov", stage, Imm.of(0))
        editor.unmasked(width, "mov", _A0, start)
    editor.emit("mov", stage, bits)
    editor.emit("add", _A0, offsets.view(u16, region=_PAIRS), start)
    return editor.value("mov", u32, Indirect(0, u32, region=SCALAR, per_row=True))


def _fetch(editor: SubgroupEditor, bits: Register | Imm, offsets: VReg, count: int) -> VReg:
    """The elements of `bits` at `count` offsets, each a lane's number times 4."""
    width, grf_bytes = editor.width, editor.program.device.grf_bytes
    stage, dwords = _stage(editor), bits.type.size // u32.size
    is_packed = isinstance(bits, Imm) or (bits.region == PACKED and not bits.offset)
    if dwords == 1 and width <= _A0_WORDS and is_packed:
        editor.offer(bits, Imm.of(0), stage)
        lanes = None
    else:
        lanes = _offered(editor, bits)
    fetched, most = editor.vector(bits.type, count), _A0_WORDS // dwords  # two GRFs of elements
    for part in range(dwords):
        if lanes is not None:
            for first in range(0, width, most):
                row = Grf(stage.number + first * u32.size // grf_bytes, u32)
                editor.unmasked(min(most, width), "mov", row, _dwords(lanes, first, part))
        for first in range(0, count, most):
            word = first % _A0_WORDS
            if word == 0 and (part == 0 or count > _A0_WORDS):
                _aim(editor, _element(offsets, first), min(count, _A0_WORDS), stage)
            source = Indirect(word, u32, region=SCALAR, per_row=count > 1)
            editor.unmasked(min(most, count), "mov", _dwords(fetched, first, part), source)
    return fetched


def _dwords(register: VReg, first: int, part: int) -> VReg:
    """The low or the high dword of each element from `first` on."""
    size = register.type.size
    return register.view(
        u32, offset=first * size + part * u32.size, region=Region.stride(size // u32.size)
    )


def _aim(editor: SubgroupEditor, offsets: VReg, count: int, stage: Grf) -> None:
    """Points a0 into the staging registers. Disabled lanes get an address there too."""
    words, last = offsets.view(u16, region=_PAIRS if count > 1 else SCALAR), editor.width - 1
    wrapped = editor.computed(count, "and", u16, words, Imm.of(last * u32.size, u16))
    start = stage.number * editor.program.device.grf_bytes
    editor.unmasked(count, "add", _A0, wrapped, Imm.of(start, u16))


def _identity(name: str, type: Type) -> Imm:
    least, greatest = (-math.inf, math.inf) if type.is_float else (type.lowest, type.highest)
    value = {"mul": 1, "and": -1, "min": greatest, "max": least}.get(name, 0)
    return Imm.of(value, _WORKING_TYPES.get(type, type))


def _exact_identity(name: str, type: Type) -> Imm:
    """A constant that, as the first source, gives the second even if that is -0 or a NaN.

    The IR's identity does not.
    """
    if type.is_float and name != "mul":
        return Imm.of(-0.0 if name == "add" else math.nan, type)
    return _identity(name, type)


def _offer(editor: SubgroupEditor, source: Register | Imm, identity: Imm, into: VReg) -> None:
    if isinstance(source, Imm) and source.type is not into.type:
        source = Imm.of(source.value, into.type)
    editor.offer(source, identity, into)


def _combine(editor: SubgroupEditor, lanes: int, name: str, result: VReg, a: VReg, b: VReg) -> None:
    if name == "mul" and result.type.is_integer and result.type.bits == 64:
        editor.use_lanes(lanes, no_mask=True)
        product = multiply_qwords(Term(editor, a), Term(editor, b)).view(result.type)
        editor.properties |= Property.TYPES  # it multiplies dwords into a qword
        editor.unmasked(lanes, "mov", result, product.operand)
    else:
        editor.unmasked(lanes, name, result, a, b)


def _lower_reduction(editor: SubgroupEditor, instruction: Instruction) -> None:
    (result, source), cluster = _result_and_source(instruction), instruction.sources[1]
    assert isinstance(cluster, Imm)
    size = min(cluster.bits or editor.width, editor.width)
    if size == 1:
        editor.emit("mov", result, source)
        return
    totals = emit_totals(editor, instruction.opcode.name.removeprefix("reduce_"), source, size)
    editor.deliver(result, totals, Region(1, size, 0) if size < editor.width else SCALAR)


def emit_totals(editor: SubgroupEditor, name: str, source: Register | Imm, size: int) -> VReg:
    """Reduces each `size` lanes, in the order that the IR fixes: each step combines neighbours."""
    identity, count = _identity(name, source.type), editor.width
    totals = editor.vector(identity.type, count)
    _offer(editor, source, identity, totals)
    while count * size > editor.width:
        count //= 2
        region = Region.stride(2) if count > 1 else SCALAR
        lower, upper = (_element(totals, n).view(region=region) for n in (0, 1))
        totals = editor.vector(identity.type, count)
        _combine(editor, count, name, totals, lower, upper)
    return totals


def _lower_scan(editor: SubgroupEditor, instruction: Instruction) -> None:
    result, source = _result_and_source(instruction)
    kind, name = instruction.opcode.name.rsplit("_", 1)
    editor.deliver(result, emit_scan(editor, name, source, kind == "exclusive_scan"), PACKED)


def emit_scan(
    editor: SubgroupEditor, name: str, source: Register | Imm, is_exclusive: bool = False
) -> VReg:
    """Scans the lanes. Each step combines them with a view that starts lower, in padding."""
    identity, padding = _identity(name, source.type), _exact_identity(name, source.type)
    width = editor.width
    totals = _padded(editor, padding, 1 + is_exclusive)
    _offer(editor, source, identity, totals)
    if is_exclusive:
        totals = _from_below(totals, 1)
        if identity != padding:
            editor.unmasked(1, "mov", totals, identity)
    distance = 1
    while distance < width:
        is_last = 2 * distance == width
        step = (
            editor.vector(totals.type, width) if is_last else _padded(editor, padding, 2 * distance)
        )
        _combine(editor, width, name, step, _from_below(totals, distance), totals)
        totals, distance = step, 2 * distance
    return totals


def _padded(editor: SubgroupEditor, padding: Imm, least: int) -> VReg:
    """A register for the lanes that starts a GRF, above at least `least` elements of `padding`."""
    type = padding.type
    count = max(least, editor.program.device.grf_bytes // type.size)
    register = editor.vector(type, count + editor.width)
    editor.unmasked(count, "mov", register, padding)
    return register.view(offset=count * type.size)


def _from_below(lanes: VReg, distance: int) -> VReg:
    return lanes.view(offset=lanes.offset - distance * lanes.type.size)


_EXPANSIONS = {
    opcodes.VOTE_ANY: _lower_vote,
    opcodes.VOTE_ALL: _lower_vote,
    opcodes.BALLOT: _lower_ballot,
    opcodes.SHUFFLE: _lower_shuffle,
    **dict.fromkeys(opcodes.REDUCTIONS.values(), _lower_reduction),
    **dict.fromkeys((*opcodes.SCANS.values(), *opcodes.EXCLUSIVE_SCANS.values()), _lower_scan),
}


def _counts_lanes(instruction: Instruction) -> bool:
    return instruction.opcode is opcodes.BALLOT and instruction.sources[0] == FlagImm(True)


def _divergent_blocks(program: Program) -> Sequence[Block]:
    """The blocks that may run while a lane is missing, waits or has ended."""
    if program.invocations % program.width or not all(b.edges for b in program.blocks[:-1]):
        return program.blocks
    return [b for b, waiting in zip(program.blocks, waiting_sets(program), strict=True) if waiting]


def _lower(program: Program) -> Program:
    editor = SubgroupEditor(program)

    def expand(instruction: Instruction) -> bool:
        expansion = _EXPANSIONS.get(instruction.opcode)
        if expansion and _counts_lanes(instruction) and not editor.has_idle_lanes():
            editor.emit("mov", instruction.results, Imm.of((1 << program.width) - 1))
            return True
        if expansion and not isinstance(instruction.results[0], Null):
            expansion(editor, instruction)
        return expansion is not None

    blocks = editor.rewrite_blocks(expand)
    return editor.finish(blocks, properties=editor.properties)


lower_subgroups = Pass("lower-subgroups", _lower, needs=Property.CALLS)
