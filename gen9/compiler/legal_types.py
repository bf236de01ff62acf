"""Gives each source a type and a position that the EU can encode. Immediates have most limits."""

from __future__ import annotations

import functools
import math

import attrs

import ir
from gen9.compiler.operands import WIDEST_F64_LANES, Register, stride_of, value_types
from gen9.machine.selection import MATH_FUNCTIONS
from ir.analysis.waiting import loop_depths
from ir.declarations import VirtualRegister
from ir.instruction import Condition
from ir.message import DWORD_BYTES, QWORD_BYTES
from ir.opcodes import FMA, OPCODES, SURFACE_MESSAGE, Trait
from ir.operands import PACKED, SCALAR, Operand, RegisterOperand, typed
from ir.passes.editor import Editor
from ir.passes.rewrite import same

_MOST_POOLED = 48  # constants that loops read from registers, which are set once at the start
_MOST_BROADCASTS = 8  # kept at once in that way, or in a block: each takes two registers
_NEAR = 256  # instructions by which a constant may be loaded early
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
_SHIFTS = ("shl", "shr", "asr")


class _Types:
    def __init__(self, program: ir.Program) -> None:
        self.e = Editor(program)
        self._pooled: dict[ir.Imm, ir.VReg] = {}
        self._local: dict[ir.Imm, ir.VReg] = {}
        self._pooled_broadcasts: dict[Operand, ir.VReg] = {}
        self._broadcasts: dict[Operand, ir.VReg] = {}  # the one used last comes last
        self._in_loop, self._low_power = False, program.device.low_power
        # The moves that have room for a second dword: in the prologue, and in the open block.
        self._halves: dict[bool, tuple[list[ir.Instruction], int]] = {}

    def block(self, block: ir.Block, in_loop: bool) -> ir.Block:
        e, self._in_loop, self._local, self._broadcasts = self.e, in_loop, {}, {}
        e.code, changed = [], False
        for old in block.instructions:
            e.use_lanes_of(old)
            new = old if old.opcode is SURFACE_MESSAGE or not old.sources else self._legal(old)
            e.code.append(new)
            changed |= new is not old
            if self._broadcasts:
                self._forget_broadcasts(new)
        return attrs.evolve(block, instructions=e.code) if changed else block

    def _legal(self, instruction: ir.Instruction) -> ir.Instruction:
        name, modifier = instruction.opcode.name, instruction.modifier
        chooser = instruction.sources[: name == "select"]
        old = instruction.sources[len(chooser) :]
        sources = [_narrowed(s, instruction, len(old), n) for n, s in enumerate(old)]
        if instruction.opcode is FMA and instruction.exec_size > 1:
            sources = [self._broadcast(source) for source in sources]
        if len(sources) == 2:
            a, b = sources
            if name == "sub" and isinstance(a, ir.Imm) and _negates_exactly(b, instruction):
                assert isinstance(b, RegisterOperand)
                name, sources = "add", [-b, a]
            elif _belongs_second(name, a, b) and _may_swap(instruction, a):
                sources = [b, a]
                if name == "cmp" and modifier:
                    condition = modifier.condition.name
                    modifier = attrs.evolve(
                        modifier, condition=Condition(_MIRRORED.get(condition, condition))
                    )
            elif name in _SHIFTS and isinstance(b, RegisterOperand) and _size(b) > max(_size(a), 2):
                sources[1] = self.e.value("convert", ir.u16 if _size(a) < 4 else ir.u32, b)
        for position, source in enumerate(sources):
            if isinstance(source, ir.Imm) and not (
                _is_encodable(name, sources, position) and _negation_fits(instruction, source)
            ):
                sources[position] = self._constant(source)
        if name == "mul" and _belongs_second(name, *sources):
            sources.reverse()
        if same(sources, old):
            return instruction
        return attrs.evolve(
            instruction, opcode=OPCODES[name], sources=(*chooser, *sources), modifier=modifier
        )

    def _constant(self, constant: ir.Imm) -> ir.VReg:
        e = self.e
        if register := self._pooled.get(constant) or self._local.get(constant):
            return register
        pools = self._in_loop and len(self._pooled) < _MOST_POOLED
        register = self._load(constant, e.prologue if pools else e.code)
        if len(self._local) >= _MOST_POOLED:
            self._local.clear()
        scalar = (self._pooled if pools else self._local)[constant] = register.view(region=SCALAR)
        return scalar

    def _load(self, constant: ir.Imm, code: list[ir.Instruction]) -> ir.VReg:
        """Moves a constant to a new scalar. Two dwords that are near each other share one move."""
        e, is_dword = self.e, constant.type.size == DWORD_BYTES and not self._low_power
        half, at = self._halves.pop(code is e.prologue, (None, 0)) if is_dword else (None, 0)
        if half is code and len(code) - at <= _NEAR:
            (first,), (low,) = typed(code[at].results), typed(code[at].sources)
            assert isinstance(first, ir.VReg)
            assert isinstance(low, ir.Imm)
            e.registers[first.index] = VirtualRegister(ir.u64, 1, QWORD_BYTES, QWORD_BYTES)
            both = ir.Imm(low.bits | constant.bits << 32, ir.u64)
            code[at] = attrs.evolve(code[at], results=[first.view(ir.u64)], sources=[both])
            return first.view(constant.type, offset=DWORD_BYTES)
        if is_dword:
            self._halves[code is e.prologue] = code, len(code)
        register = e.register(constant.type, 1)
        code.append(
            ir.Instruction("mov", [register], [constant], 1, no_mask=True, location=e.location)
        )
        return register

    def _broadcast(self, source: Operand) -> Operand:
        """Copies an f64 scalar across lanes, since `mad` cannot repeat one.

        One copy serves all the parts that the instruction is split into.
        """
        e = self.e
        if not isinstance(source, Register | ir.Imm) or source.type is not ir.f64:
            return source
        rows = PACKED if e.exec_size <= WIDEST_F64_LANES else ir.Region(0, WIDEST_F64_LANES, 1)
        if isinstance(source, ir.Imm):
            return self._copies_of(source).view(region=rows)
        if stride_of(source.region, e.exec_size) != 0:
            return source
        copies = self._copies_of(attrs.evolve(source, region=SCALAR, negate=False, absolute=False))
        return attrs.evolve(copies, region=rows, negate=source.negate, absolute=source.absolute)

    def _copies_of(self, scalar: Register | ir.Imm) -> ir.VReg:
        e, pool, recent = self.e, self._pooled_broadcasts, self._broadcasts
        if scalar in pool:
            return pool[scalar]
        if (copies := recent.pop(scalar, None)) is None:
            copies = e.register(ir.f64, WIDEST_F64_LANES)
            move = ir.Instruction(
                "mov", [copies], [scalar], WIDEST_F64_LANES, no_mask=True, location=e.location
            )
            if self._in_loop and len(pool) < _MOST_BROADCASTS and self._never_changes(scalar):
                e.prologue.append(move)
                return pool.setdefault(scalar, copies)
            e.code.append(move)
        if len(recent) >= _MOST_BROADCASTS:
            del recent[next(iter(recent))]
        if not isinstance(scalar, ir.Grf):
            recent[scalar] = copies
        return copies

    def _forget_broadcasts(self, instruction: ir.Instruction) -> None:
        written = _written_registers(instruction)
        for scalar in list(self._broadcasts):
            if isinstance(scalar, ir.VReg) and scalar.index in written:
                del self._broadcasts[scalar]

    def _never_changes(self, scalar: Operand) -> bool:
        if isinstance(scalar, ir.VReg):
            return scalar.index not in self._ever_written
        return isinstance(scalar, ir.Imm)

    @functools.cached_property
    def _ever_written(self) -> set[int]:
        return set().union(*map(_written_registers, self.e.program.instructions()))


def _written_registers(instruction: ir.Instruction) -> set[int]:
    results = (r.start if isinstance(r, ir.Span) else r for r in instruction.results)
    return {result.index for result in results if isinstance(result, ir.VReg)}


def _size(operand: Operand) -> int:
    assert isinstance(operand, RegisterOperand | ir.Imm)
    return operand.type.size


def _narrowed(source: Operand, instruction: ir.Instruction, count: int, position: int) -> Operand:
    """An integer immediate, in a type that can be encoded and that keeps its value."""
    if not isinstance(source, ir.Imm) or source.type.is_float:
        return source
    name, type, value = instruction.opcode.name, source.type, int(source.value)
    if name in _SHIFTS and position == 1:
        suits = type.size == DWORD_BYTES <= _size(instruction.sources[0])
        return source if suits else ir.Imm.of(value & 63, ir.u16)
    choices: tuple[ir.Type, ...] = ()
    if type.size == 1:
        choices = (ir.i16 if type.is_signed else ir.u16,)
    elif name == "mul" and type.size == DWORD_BYTES >= value_types(instruction)[0].size:
        choices = (ir.u16, ir.i16)  # the multiplier is 32 by 16 bits, so this takes one pass
    elif type.size == QWORD_BYTES and count == 2 and position == 1:
        choices = (ir.u32, ir.i32)
    fitting = (ir.Imm.of(value, t) for t in choices if t.lowest <= value <= t.highest)
    return next(fitting, source)


def _negates_exactly(source: Operand, instruction: ir.Instruction) -> bool:
    wraps_first = instruction.saturate and _size(source) == QWORD_BYTES
    return isinstance(source, RegisterOperand) and not wraps_first


def _negation_fits(instruction: ir.Instruction, constant: ir.Imm) -> bool:
    """Whether a constant that is subtracted can stay an immediate.

    The EU adds its negation, whose exact value shows if the result is wider or is clamped.
    """
    if instruction.opcode.name != "sub" or constant.type.is_float:
        return True
    shows = instruction.saturate or value_types(instruction)[0].size > constant.type.size
    return not shows or ir.i32.lowest <= -constant.value <= ir.i32.highest


def _belongs_second(name: str, a: Operand, b: Operand) -> bool:
    if isinstance(b, ir.Imm):
        return False
    return isinstance(a, ir.Imm) or (name == "mul" and _size(a) < _size(b))


def _may_swap(instruction: ir.Instruction, first: Operand) -> bool:
    opcode = instruction.opcode
    if opcode.name in ("min", "max") and isinstance(first, ir.Imm):
        # The order decides between zeros of two signs.
        return first.type.is_integer or not (first.value == 0 or math.isnan(first.value))
    return opcode.name == "cmp" or opcode.has(Trait.COMMUTATIVE)


def _is_encodable(name: str, sources: list[Operand], position: int) -> bool:
    if len(sources) == 1:
        is_wide = _size(sources[0]) == QWORD_BYTES
        return name in ("mov", "convert") or not (is_wide or name in MATH_FUNCTIONS)
    if len(sources) > 2 or _size(sources[position]) == QWORD_BYTES:
        return False
    if position == 0:  # `sel` takes them the other way round, under the opposite predicate
        other = sources[1]
        return name == "select" and not isinstance(other, ir.Imm)
    return not (name == "mul" and _size(sources[0]) < _size(sources[1]))


def _legalize(program: ir.Program) -> ir.Program:
    types = _Types(program)
    depths = loop_depths(program)
    blocks = [types.block(b, depth > 0) for b, depth in zip(program.blocks, depths, strict=True)]
    return types.e.finish(blocks)


legalize_types = ir.Pass(
    "legalize-types",
    _legalize,
    needs=ir.Property.MESSAGES | ir.Property.PARALLEL_COPIES,
    gives=ir.Property.TYPES,
)
