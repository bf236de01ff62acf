"""Region folding: reads a byte, a word or a dword in its place in a wider element.

The EU takes a strided source and widens it for nothing. So a narrowing, a widening, a mask or a
shift by whole bytes needs no instruction, if each of its readers can take the bytes where they lie.
It works within a block, on registers that may be written more than once.
"""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import attrs

import ir
from gen9.compiler.emulation.expansions import converts_directly
from gen9.compiler.operands import halves, low_part, value_types
from gen9.machine.instruction import GRF_BYTES
from gen9.machine.selection import MATH_FUNCTIONS
from ir.analysis.lanes import lanes_of, storage_key
from ir.message import DWORD_BYTES, QWORD_BYTES, MessageKind
from ir.opcodes import AND, ASR, CONVERT, FMA, MOV, OPCODES, OR, SHL, SHR, SUB, SURFACE_MESSAGE
from ir.operands import PACKED, SCALAR, Operand
from ir.passes.editor import Editor
from ir.passes.rewrite import with_code, with_sources

_FURTHEST = 64  # instructions for which a wide element may stay live in place of a narrow one
_WIDEST_STRIDE = 4  # elements
_UNSIGNED = {1: ir.u8, 2: ir.u16, 4: ir.u32, 8: ir.u64}
_MASKS = {(1 << 8 * size) - 1: size for size in (1, 2, 4)}
_MOVING = frozenset((MOV, CONVERT, AND, SHL, SHR, ASR))
_MIXING = frozenset(
    OPCODES[name] for name in ("add", "sub", "mul", "and", "or", "xor", "shl", "shr")
)
_PACKED_ONLY = frozenset((FMA, *(OPCODES[name] for name in MATH_FUNCTIONS)))


class _Bytes(NamedTuple):
    """What each element of a value holds: `zeros` clear bytes, then `length` bytes of a register.

    Any further ones are clear, or repeat the sign if it `is_signed`.
    """

    register: int
    offset: int
    stride: int  # in bytes; 0 for a scalar
    length: int
    is_signed: bool = False
    zeros: int = 0

    def operand(self) -> ir.VReg | None:
        """The bytes as a source, if they make one."""
        count = self.length
        if self.zeros or count not in _UNSIGNED or self.offset % count:
            return None
        if self.stride > count * _WIDEST_STRIDE:
            return None
        type = _UNSIGNED[count].signed if self.is_signed else _UNSIGNED[count]
        region = ir.Region.stride(self.stride // count)
        return ir.VReg(self.register, type, offset=self.offset, region=region)


class _Known(NamedTuple):
    """The bytes that an instruction gave a register."""

    bytes: _Bytes
    position: int
    definition: ir.Instruction


def _moved(step: ir.Instruction, source: _Bytes, type: ir.Type, result: ir.Type) -> _Bytes | None:
    """What a move, a mask or a shift makes of the bytes of its first source, of this type."""
    opcode, is_whole = step.opcode, source.length + source.zeros == type.size
    if opcode is MOV or opcode is CONVERT:
        if source.zeros or (type is not result and (type.is_float or result.is_float)):
            return None
        if result.size <= source.length:
            return source._replace(length=result.size)
        if is_whole:
            return source._replace(is_signed=type.is_signed)
        return (
            source if type.is_signed or not source.is_signed or result.size <= type.size else None
        )
    constant = step.sources[1]
    if not isinstance(constant, ir.Imm) or result.size != type.size:
        return None
    if opcode is AND:
        count = _MASKS.get(constant.bits, QWORD_BYTES + 1)
        is_kept = count <= source.length and not source.zeros and constant.type.size == type.size
        return source._replace(length=count, is_signed=False) if is_kept else None
    distance, bits = divmod(constant.bits, 8)
    if bits or not 0 < distance < type.size:
        return None
    if opcode is SHL:
        is_cut = source.length >= type.size - distance and not source.zeros
        return source._replace(length=type.size - distance, zeros=distance) if is_cut else None
    dropped = distance - source.zeros
    if not 0 <= dropped < source.length or type.is_signed != (opcode is ASR):
        return None
    if source.is_signed and not is_whole and opcode is SHR:
        return None
    is_signed = opcode is ASR and (is_whole or source.is_signed)
    offset, count = source.offset + dropped, source.length - dropped
    return _Bytes(source.register, offset, source.stride, count, is_signed)


class _Folder:
    def __init__(self, program: ir.Program) -> None:
        self.e, self._low_power = Editor(program), program.device.low_power
        self._reads = Counter(
            storage_key(s) for step in program.instructions() for s in step.sources
        )
        self._known: dict[int, _Known] = {}
        self._written: dict[int, int] = {}  # the position of each register's last write
        self._local: Counter[int] = Counter()  # the reads in this block

    def fold_block(self, block: ir.Block) -> ir.Block:
        if not any(step.opcode in _MOVING and _may_move_bytes(step) for step in block.instructions):
            return block
        e = self.e
        e.code, self._known, self._written = [], {}, {}
        self._local = Counter(storage_key(s) for step in block.instructions for s in step.sources)
        for step in block.instructions:
            for part in self._spread(step):
                self._fold(part)
        kept: list[ir.Instruction] = []
        for step in reversed(e.code):
            if step.opcode in _MOVING and _is_simple(step) and self._is_unread(step.results[0]):
                self._reads.subtract(map(storage_key, step.sources))
            else:
                kept.append(step)
        return with_code(block, kept[::-1])

    def _is_unread(self, result: Operand) -> bool:
        return type(result) is ir.VReg and not self._reads[result.index]

    def _spread(self, step: ir.Instruction) -> tuple[ir.Instruction, ...]:
        """A conversion from f32 to a narrow type, as one into dword slots and then a move."""
        if step.opcode is not CONVERT or step.exec_size < 8 or step.predicate or step.modifier:
            return (step,)
        (result,), (type, source) = step.results, value_types(step)
        if source is not ir.f32 or type.size >= source.size or not isinstance(result, ir.VReg):
            return (step,)
        if type is ir.f16 and (step.exec_size == 8 or self._local[result.index] != 1):
            return (step,)  # eight halves are packed at no cost
        slots = low_part(self.e.register(ir.u32, step.exec_size, alignment=GRF_BYTES), type)
        self._reads[storage_key(slots)] = self._local[storage_key(slots)] = 1
        move = attrs.evolve(step, opcode=MOV, sources=(slots,), saturate=False)
        return attrs.evolve(step, results=(slots,)), move

    def _fold(self, old: ir.Instruction) -> None:
        if old.opcode is OR and (moves := self._as_halves(old)):
            self._reads.subtract(map(storage_key, old.sources))
            self._reads.update(storage_key(move.sources[0]) for move in moves)
            self._written[storage_key(old.results[0])] = len(self.e.code)
            self._known.pop(storage_key(old.results[0]), None)
            self.e.code += moves
            return
        position, step = len(self.e.code), old
        bytes = self._bytes_from(old) if old.opcode in _MOVING and _is_simple(old) else None
        if bytes and (direct := self._as_conversion(old, bytes)):
            step = direct
        elif old.opcode is AND and not bytes and (field := self._as_field(old)):
            step = field
        elif any(storage_key(source) in self._known for source in old.sources):
            step = self._for_message(old) if old.opcode is SURFACE_MESSAGE else self._for_alu(old)
        if step is not old:
            self._reads.subtract(map(storage_key, old.sources))
            self._reads.update(map(storage_key, step.sources))
        self.e.code.append(step)
        for result in step.results:
            self._written[storage_key(result)] = position
            self._known.pop(storage_key(result), None)
            if bytes and type(result) is ir.VReg and not result.offset and result.region == PACKED:
                self._known[result.index] = _Known(bytes, position, step)

    def _look_up(self, source: Operand, reader: ir.Instruction) -> _Bytes | None:
        """The bytes of a source, if they still lie where its definition took them from."""
        if type(source) is not ir.VReg or not (known := self._known.get(source.index)):
            return None
        bytes, position, definition = known
        if self._written.get(bytes.register, -1) >= position or source.offset:
            return None
        if source.type.size != value_types(definition)[0].size:
            return None
        if definition.exec_size == 1 and definition.no_mask:
            return bytes if source.region == SCALAR or reader.exec_size == 1 else None
        is_same = source.region == PACKED and lanes_of(reader) == lanes_of(definition)
        return bytes if is_same else None

    def _bytes_from(self, step: ir.Instruction) -> _Bytes | None:
        source, (result, type, *_) = step.sources[0], value_types(step)
        if not _is_strided(source) or not isinstance(step.results[0], ir.VReg):
            return None
        assert isinstance(source, ir.VReg)
        if (known := self._look_up(source, step)) and (bytes := _moved(step, known, type, result)):
            return bytes
        stride = source.region.vstride * type.size if step.exec_size > 1 else 0
        whole = _Bytes(source.index, source.offset, stride, type.size)
        bytes = _moved(step, whole, type, result)
        is_copy = bytes and bytes.length == result.size and stride in (0, result.size)
        return None if is_copy and result.size == type.size else bytes

    def _as_conversion(self, step: ir.Instruction, bytes: _Bytes) -> ir.Instruction | None:
        """An instruction that gives some bytes, as one move from where they lie."""
        source, result = bytes.operand(), value_types(step)[0]
        if source is None or storage_key(step.sources[0]) == source.index:
            is_wide = bytes.stride == QWORD_BYTES
            if source is None or step.opcode in (MOV, CONVERT) or is_wide:
                return None
        if source.type.size == result.size:
            return attrs.evolve(step, opcode=MOV, sources=(source.view(result),))
        if result.is_float or not converts_directly(source.type, result):
            return None
        if self._low_power and result.size == QWORD_BYTES:
            return None
        return attrs.evolve(step, opcode=CONVERT, sources=(source,))

    def _as_field(self, mask: ir.Instruction) -> ir.Instruction | None:
        """A shift and a mask as one of the two, if the field starts or ends a byte or a word."""
        (result,), (shifted, constant) = mask.results, mask.sources
        at = self._written.get(storage_key(shifted), -1)
        if at < 0 or not isinstance(result, ir.VReg):
            return None
        if not (isinstance(constant, ir.Imm) and _is_simple(mask) and _is_strided(shifted)):
            return None
        shift = self.e.code[at]
        if (
            shift.opcode not in (SHR, ASR)
            or not _is_simple(shift)
            or lanes_of(shift) != lanes_of(mask)
        ):
            return None
        (written,), (whole, distance) = shift.results, shift.sources
        if not (_is_strided(whole) and isinstance(distance, ir.Imm)) or mask.exec_size == 1:
            return None
        assert isinstance(whole, ir.VReg)
        if any(type.size != DWORD_BYTES for type in (*value_types(mask), *value_types(shift)[:2])):
            return None
        if not isinstance(written, ir.VReg) or written.view(value_types(mask)[1]) != shifted:
            return None
        if self._written.get(whole.index, -1) >= at or whole.region != PACKED:
            return None
        start, width = distance.bits, constant.bits.bit_length()
        for type in (ir.u8, ir.u16):
            place, rest = divmod(start, type.bits)
            if start + width > ir.u32.bits or rest + width > type.bits:
                continue
            part = low_part(whole, type).view(offset=whole.offset + place * type.size)
            if not rest:
                return with_sources(mask, (part, constant))
            if rest + width == type.bits and constant.bits == (1 << width) - 1:
                results, sources = (result.view(ir.u32),), (part, ir.Imm.of(rest))
                return attrs.evolve(mask, opcode=SHR, results=results, sources=sources)
        return None

    def _as_halves(self, step: ir.Instruction) -> list[ir.Instruction]:
        """An `or` that joins two dwords into a qword, as a move for each."""
        (result,), parts = step.results, [self._look_up(s, step) for s in step.sources]
        if not (isinstance(result, ir.VReg) and result.type.size == QWORD_BYTES):
            return []
        if not (_is_simple(step) and all(map(_is_strided, step.sources))):
            return []
        known = sorted((p for p in parts if p and p.length == DWORD_BYTES), key=lambda p: p.zeros)
        if [part.zeros for part in known] != [0, DWORD_BYTES] or known[0].is_signed:
            return []
        sources = [part._replace(zeros=0, is_signed=False).operand() for part in known]
        if not all(sources) or result.index in (part.register for part in known):
            return []
        pairs = zip(halves(result), sources, strict=True)
        return [attrs.evolve(step, opcode=MOV, results=(to,), sources=(of,)) for to, of in pairs]

    def _for_alu(self, step: ir.Instruction) -> ir.Instruction:
        if step.opcode in _PACKED_ONLY or not (step.results and step.opcode.types):
            return step
        if any(
            isinstance(operand, ir.Arf | ir.Indirect) for operand in step.results + step.sources
        ):
            return step
        sources = list(step.sources)
        for at, source in enumerate(step.sources):
            bytes = self._look_up(source, step)
            if bytes and (part := bytes.operand()):
                assert isinstance(source, ir.VReg)
                if self._is_worth(step, source, bytes):
                    sources[at] = self._stand_in(step, source, part, sources) or source
        return with_sources(step, sources)

    def _is_worth(self, step: ir.Instruction, source: ir.VReg, bytes: _Bytes) -> bool:
        """Whether to read the bytes in place should save an instruction, and cost few registers."""
        reads, widest = self._local[source.index], max(type.size for type in value_types(step))
        if self._reads[source.index] > reads:
            return False
        if self._low_power and (widest == QWORD_BYTES or step.opcode.name == "mul"):
            return False
        if bytes.stride <= source.type.size:
            return True
        splits = bytes.stride > widest and bytes.stride * step.exec_size > 2 * GRF_BYTES
        distance = len(self.e.code) - self._known[source.index].position
        return distance <= _FURTHEST and not (splits and reads > 1)

    def _stand_in(
        self, step: ir.Instruction, source: ir.VReg, part: ir.VReg, sources: list[Operand]
    ) -> ir.VReg | None:
        """The part as a source that gives an instruction the same result, if it can be."""
        type, result = source.type, value_types(step)[0]
        if part.type.size == type.size:
            return attrs.evolve(part, type=type, negate=source.negate, absolute=source.absolute)
        if type.is_float or source.negate or source.absolute:
            return None
        if part.type.is_signed and not type.is_signed:
            return None
        if step.opcode is CONVERT:
            return part if converts_directly(part.type, result) else None
        if step.opcode not in _MIXING or type.size == QWORD_BYTES or step.saturate:
            return None
        is_second = source is sources[1]
        if step.modifier or (is_second and step.opcode in (SHL, SHR)):
            return None
        # The EU may negate before it widens, and shifts a signed source in its own width.
        if part.type.is_signed and (step.opcode is SHR or (step.opcode is SUB and is_second)):
            return None
        if step.opcode is SHL or step.opcode is SHR:
            return part if isinstance(sources[1], ir.Imm) else None
        return part if step.opcode.name != "mul" or result.size == DWORD_BYTES else None

    def _for_message(self, step: ir.Instruction) -> ir.Instruction:
        """A byte write, with its data sent from the dwords whose low bytes it is."""
        _, message, addresses, data, *_ = step.sources
        assert isinstance(message, ir.Message)
        if message.kind is not MessageKind.byte_write or not isinstance(data, ir.Span):
            return step
        if not (known := self._known.get(storage_key(data))):
            return step
        bytes, position, definition = known
        if (
            self._written.get(bytes.register, -1) >= position
            or storage_key(addresses) == bytes.register
        ):
            return step
        first = (step.channel_offset - definition.channel_offset) * DWORD_BYTES
        is_row = (bytes.stride, bytes.offset % GRF_BYTES, bytes.zeros) == (DWORD_BYTES, 0, 0)
        end = bytes.offset + first + data.length * GRF_BYTES
        if not is_row or bytes.length < message.type.size or data.start.offset != first:
            return step
        if definition.no_mask != step.no_mask or value_types(definition)[0].size != DWORD_BYTES:
            return step
        if first // DWORD_BYTES + step.exec_size > definition.exec_size:
            return step
        if end > self.e.registers[bytes.register].size:
            return step
        span = ir.Span(ir.VReg(bytes.register, ir.u32, offset=bytes.offset + first), data.length)
        return with_sources(step, (*step.sources[:3], span, *step.sources[4:]))


def _is_simple(step: ir.Instruction) -> bool:
    return not (step.predicate or step.modifier or step.saturate)


def _is_strided(source: Operand) -> bool:
    """Whether a source is a virtual register's evenly spaced elements, as they are."""
    if type(source) is not ir.VReg:
        return False
    return source.region.width == 1 and not (source.negate or source.absolute)


def _may_move_bytes(step: ir.Instruction) -> bool:
    last = step.sources[-1]
    if step.opcode is MOV:
        return type(last) is ir.VReg and last.region.vstride > 1
    if step.opcode is CONVERT:
        return len({type.size for type in value_types(step)}) > 1
    if type(last) is not ir.Imm:
        return False
    return (
        last.bits in _MASKS if step.opcode is AND else step.opcode is not SHL or not last.bits % 8
    )


def _fold(program: ir.Program) -> ir.Program:
    folder = _Folder(program)
    return folder.e.finish([folder.fold_block(block) for block in program.blocks])


fold_regions = ir.Pass(
    "fold-regions", _fold, needs=ir.Property.MESSAGES | ir.Property.PARALLEL_COPIES
)
