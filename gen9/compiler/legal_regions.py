"""Lays operands out as the EU needs them, copying through a temporary where they are not."""

from __future__ import annotations

import attrs

import ir
from gen9.compiler.operands import (
    WIDEST_F64_LANES,
    Register,
    halves,
    is_raw_move,
    low_part,
    stride_of,
    value_types,
)
from gen9.machine.instruction import GRF_BYTES
from gen9.machine.selection import MATH_FUNCTIONS, takes_wide_pipe
from ir.declarations import RegisterClass
from ir.message import DWORD_BYTES, QWORD_BYTES
from ir.opcodes import CONVERT, FMA, MOV, SURFACE_MESSAGE
from ir.operands import SCALAR, Operand
from ir.passes.editor import Editor
from ir.passes.rewrite import same

_WORD_BYTES, _OWORD_BYTES = 2, 16
_PACKED_HALVES = _OWORD_BYTES // _WORD_BYTES  # the f32 values that one mov can pack as f16
_BROADCAST = ir.Region(0, WIDEST_F64_LANES, 1)  # packed in each part, once it is split
_CHOICES = ("select", "min", "max")  # on `sel`, a predicate cannot mask the write

_PLAIN_REGIONS = (ir.Region.stride(0), ir.Region.stride(1))


class _Regions:
    def __init__(self, program: ir.Program) -> None:
        self.e = Editor(program)
        self._low_power = program.device.low_power

    def expand(self, old: ir.Instruction) -> bool:
        if old.opcode is SURFACE_MESSAGE or not old.results:
            return False
        if any(isinstance(operand, ir.Indirect | ir.Arf) for operand in old.sources + old.results):
            return False
        if _is_scalar_half_math(old) and isinstance(old.results[0], Register):
            self._widen_half_math(old, old.results[0])
            return True
        new = _truncation_as_move(old)
        is_slow = self._low_power and _takes_slow_pipe(new)
        sources = [self._source(new, source, is_slow) for source in new.sources]
        (target,), step = new.results, QWORD_BYTES if is_slow else _slot_bytes(new)
        if self._can_write(new, step, is_slow):
            if new is old and same(sources, old.sources):
                return False
            self.e.code.append(attrs.evolve(new, sources=sources))
            return True
        assert isinstance(target, Register | ir.Null)
        spare = self._spread(target.type if new.opcode.name != "cmp" else _cmp_type(new), step)
        predicate = new.predicate if new.modifier else None
        self.e.code.append(attrs.evolve(new, results=[spare], sources=sources, predicate=predicate))
        if isinstance(target, Register):
            self._copy(target, spare, new.predicate)
        return True

    def _source(self, instruction: ir.Instruction, source: Operand, is_slow: bool) -> Operand:
        if not isinstance(source, Register):
            return source
        stride, size = stride_of(source.region, instruction.exec_size), source.type.size
        if stride == 0:
            is_free = not is_slow or size == QWORD_BYTES or instruction.exec_size == 1
            return source if is_free else self._in_own_qword(source)
        if is_slow:
            step, alignment = QWORD_BYTES, GRF_BYTES
        elif instruction.opcode is FMA:
            step, alignment = size, _three_source_alignment(instruction)
            if size == QWORD_BYTES and source.region == _BROADCAST:
                stride = 1
        elif instruction.opcode.name in MATH_FUNCTIONS:
            step, alignment = size, GRF_BYTES
        else:
            return source
        if (stride or 0) * size == step and self._align(source, alignment):
            return source
        bare = attrs.evolve(source, negate=False, absolute=False)
        if size == 1:  # no destination steps by eight elements
            spare = self._spread(ir.i16 if source.type.is_signed else ir.u16, step)
            self.e.emit("convert", spare, bare)
        else:
            self._copy(spare := self._spread(source.type, step), bare, None)
        return attrs.evolve(spare, negate=source.negate, absolute=source.absolute)

    def _in_own_qword(self, scalar: Register) -> Register:
        """A narrow scalar at the start of a qword, copied there if need be.

        Intel's compiler has the slow pipe repeat one only from there.
        """
        if self._align(scalar, QWORD_BYTES):
            return scalar
        e, bare = self.e, attrs.evolve(scalar, region=SCALAR, negate=False, absolute=False)
        spare = e.register(scalar.type, 1, alignment=QWORD_BYTES)
        e.code.append(ir.Instruction(MOV, [spare], [bare], 1, no_mask=True, location=e.location))
        return attrs.evolve(spare, region=SCALAR, negate=scalar.negate, absolute=scalar.absolute)

    def _widen_half_math(self, instruction: ir.Instruction, target: Register) -> None:
        """Computes a scalar f16 eight times, since the math unit takes packed f16 by eights."""
        spare = self.e.register(ir.f16, _PACKED_HALVES, alignment=GRF_BYTES)
        self.e.code.append(
            attrs.evolve(
                instruction,
                results=[spare],
                sources=[
                    s.view(region=SCALAR) if isinstance(s, Register) else s
                    for s in instruction.sources
                ],
                exec_size=_PACKED_HALVES,
                channel_offset=0,
                no_mask=True,
                predicate=None,
            )
        )
        self._copy(target, spare.view(region=SCALAR), instruction.predicate)

    def _can_write(self, instruction: ir.Instruction, step: int, is_slow: bool) -> bool:
        """Whether the instruction can write its result in place, with no temporary."""
        (target,), lanes = instruction.results, instruction.exec_size
        if not isinstance(target, Register):
            return not is_slow
        if instruction.predicate and instruction.opcode.name in _CHOICES:
            return False
        if lanes == 1:
            if instruction.opcode is FMA:  # else it is another channel's, as are its flag bits
                return self._align(target, _OWORD_BYTES)
            # A byte may come second in its slot.
            second = target.offset % 2 if target.type.size == 1 else 0
            slot = _slot_bytes(instruction) or 1
            return self._align(target.view(offset=target.offset - second), slot)
        # A wide instruction runs in parts, and an early one must not change what a later reads.
        if any(_is_shifted_view(source, target) for source in instruction.sources):
            return False
        stride = target.region.vstride
        if instruction.opcode is FMA:
            return stride == 1 and self._align(target, _three_source_alignment(instruction))
        if instruction.opcode.name in MATH_FUNCTIONS:
            return stride == 1 and self._align(target, GRF_BYTES)
        if not step:
            return True
        if stride == 1 and value_types(instruction) == [ir.f16, ir.f32]:
            return lanes >= _PACKED_HALVES and self._align(target, _OWORD_BYTES)
        alignment = GRF_BYTES if is_slow else step
        return stride * target.type.size == step and self._align(target, alignment)

    def _align(self, operand: Register, alignment: int) -> bool:
        """Aligns an operand if placing its register can do that, and says whether it could."""
        if operand.offset % alignment:
            return False
        if isinstance(operand, ir.VReg):
            declared = self.e.registers[operand.index]
            if max(declared.size, declared.alignment) < alignment:
                if declared.kind is RegisterClass.payload:
                    return False
                self.e.registers[operand.index] = attrs.evolve(declared, alignment=alignment)
        return True

    def _spread(self, type: ir.Type, step: int) -> ir.VReg:
        stride = max(step // type.size, 1)
        alignment = GRF_BYTES if self.e.exec_size > 1 else _OWORD_BYTES
        spare = self.e.register(type, self.e.exec_size * stride, alignment=alignment)
        return spare.view(region=ir.Region.stride(stride))

    def _copy(self, target: Register, source: Register, predicate: ir.Predicate | None) -> None:
        if self._low_power and self.e.exec_size > 1:
            for half, value in zip(halves(target), halves(source), strict=True):
                self.e.emit("mov", half, value, predicate=predicate)
        else:
            self.e.emit("mov", target, source, predicate=predicate)


def _truncation_as_move(instruction: ir.Instruction) -> ir.Instruction:
    """An integer narrowing as a move of the low bytes, which needs no room between results."""
    if instruction.opcode is not CONVERT or instruction.saturate or instruction.modifier:
        return instruction
    (target,), (source,) = instruction.results, instruction.sources
    if not isinstance(source, Register) or not isinstance(target, Register):
        return instruction
    if source.type.is_float or target.type.is_float or source.negate or source.absolute:
        return instruction
    if source.type.size <= target.type.size or source.region not in _PLAIN_REGIONS:
        return instruction
    return attrs.evolve(instruction, opcode=MOV, sources=[low_part(source, target.type)])


def _slot_bytes(instruction: ir.Instruction) -> int:
    """The bytes by which an instruction's results must lie apart; 0 if any stride will do."""
    if is_raw_move(instruction):
        return 0
    result, *sources = value_types(instruction)
    slot = max(_WORD_BYTES, *(type.size for type in sources))
    if ir.f16 in (result, *sources) and any(t.is_float != result.is_float for t in sources):
        return max(slot, DWORD_BYTES)
    return slot if slot > result.size else 0


def _is_scalar_half_math(instruction: ir.Instruction) -> bool:
    is_scalar_math = instruction.exec_size == 1 and instruction.opcode.name in MATH_FUNCTIONS
    return is_scalar_math and set(value_types(instruction)) == {ir.f16}


def _three_source_alignment(instruction: ir.Instruction) -> int:
    size = instruction.exec_size * value_types(instruction)[0].size
    return min(max(size, _OWORD_BYTES), GRF_BYTES)


def _takes_slow_pipe(instruction: ir.Instruction) -> bool:
    """Whether Broxton runs it in the pipe for 64 bits and dword products, which moves no lanes."""
    result, *sources = value_types(instruction)
    return instruction.opcode is not FMA and takes_wide_pipe(
        instruction.opcode.name, result, sources
    )


def _cmp_type(instruction: ir.Instruction) -> ir.Type:
    result, source, _ = value_types(instruction)
    return source if isinstance(instruction.results[0], ir.Null) else result


def _is_shifted_view(source: Operand, target: Register) -> bool:
    if not (isinstance(source, ir.VReg) and isinstance(target, ir.VReg)):
        return False
    return source.index == target.index and (
        source.offset != target.offset
        or source.region != target.region
        or source.type.size != target.type.size
    )


def _legalize(program: ir.Program) -> ir.Program:
    regions = _Regions(program)
    blocks = regions.e.rewrite_blocks(regions.expand)
    return regions.e.finish(blocks, registers=tuple(regions.e.registers))


legalize_regions = ir.Pass("legalize-regions", _legalize, needs=ir.Property.TYPES)
