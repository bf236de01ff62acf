"""Where each register, flag and array of a program lives in lane code."""

from __future__ import annotations

from collections.abc import Iterable

from ir.blocks import Branch
from ir.declarations import Buffer
from ir.instruction import Instruction, Predicate, PredicateMode
from ir.operands import (
    PACKED,
    SHARED_SURFACE,
    Arf,
    ArfName,
    Flag,
    Operand,
    PhysicalFlag,
    Register,
    Span,
    Surface,
    Symbol,
    VFlag,
    VReg,
)
from ir.program import Program, array_offsets
from sim.lanecode import Space, SpaceKind, Var
from sim.lowering.emitter import Emitter

_FILE_ALIGNMENT = 32


def is_plain(instruction: Instruction, width: int) -> bool:
    """Whether its lanes are just the channels that run its block."""
    return instruction.exec_size == width and not (
        instruction.channel_offset or instruction.no_mask
    )


class Storage:
    """A virtual register or flag that each channel uses for itself alone becomes a variable.

    Everything else gets bytes in the thread's register file, where any region can reach it.
    """

    def __init__(self, program: Program, emitter: Emitter) -> None:
        self._program = program
        self._emitter = emitter
        self._registers_in_file: set[int] = set()
        self._flags_in_file: set[int] = set()
        self._variables: dict[tuple[bool, int], Var] = {}
        self._files: dict[str, Space] = {}
        self._read_registers: set[int] = set()
        self.register_bytes = 0
        self.buffers = list(program.buffers)
        self._spaces = _named_spaces(program)
        self._undeclared: dict[int, Space] = {}
        self.shared_bytes = array_offsets(program.shared_arrays)[-1]
        self.private_bytes = array_offsets(program.private_arrays)[-1]
        self._survey()

    def variable(self, operand: Operand) -> Var | None:
        """The variable that holds an operand, if one does."""
        if isinstance(operand, VReg) and operand.index not in self._registers_in_file:
            key, type = (False, operand.index), self._program.registers[operand.index].type
        elif isinstance(operand, VFlag) and operand.index not in self._flags_in_file:
            key, type = (True, operand.index), None
        else:
            return None
        if key not in self._variables:
            self._variables[key] = self._emitter.variable(type, self._program.width)
        return self._variables[key]

    def is_never_read(self, operand: Operand) -> bool:
        return isinstance(operand, VReg) and operand.index not in self._read_registers

    def locate(self, register: Register) -> tuple[Space, int]:
        """The space that holds a register, and the byte where the register starts in it."""
        device = self._program.device
        if isinstance(register, VReg):
            size = self._program.registers[register.index].size
            return self._file(f"%{register.index}", size), 0
        if isinstance(register, Arf):
            if register.name in (ArfName.acc0, ArfName.acc1):
                start = ArfName.acc0.size if register.name is ArfName.acc1 else 0
                return self._file("acc", 2 * ArfName.acc0.size), start
            return self._file(register.name.name, register.name.size), 0
        space = self._file("the general registers", device.grf_count * device.grf_bytes)
        return space, getattr(register, "number", 0) * device.grf_bytes

    def locate_flag(self, flag: Flag) -> tuple[Space, int]:
        """The dword that holds a flag, and the bit of its channel 0."""
        if isinstance(flag, PhysicalFlag):
            return self._file(f"f{flag.register}", 4), 16 * flag.half
        return self._file(f"flag {flag.index}", 4), 0

    def memory(self, operand: Operand) -> Space:
        if isinstance(operand, Symbol):
            return self._spaces[operand.name]
        assert isinstance(operand, Surface)
        if operand.index == SHARED_SURFACE:
            return Space(SpaceKind.SHARED, 0, self.shared_bytes, "shared memory")
        if operand.index < len(self._program.buffers):
            return self._spaces[self._program.buffers[operand.index].name]
        if operand.index not in self._undeclared:
            name = f"surface{operand.index}"
            self._undeclared[operand.index] = Space(SpaceKind.BUFFER, len(self.buffers), 0, name)
            self.buffers.append(Buffer(name, None, operand.index))
        return self._undeclared[operand.index]

    def _file(self, name: str, size: int) -> Space:
        if name not in self._files:
            self._emitter.width_matters = True
            self._files[name] = Space(SpaceKind.REGISTERS, self.register_bytes, size, name)
            self.register_bytes += size + -size % _FILE_ALIGNMENT
        return self._files[name]

    def _survey(self) -> None:
        program, payload = self._program, self._program.payload
        for register in (payload.header, payload.uniforms, *payload.local_ids):
            if isinstance(register, VReg):
                self._registers_in_file.add(register.index)
        for block in program.blocks:
            self._note(block.parameters, plain=True, read=False)
            for instruction in block.instructions:
                plain = is_plain(instruction, program.width)
                self._note(instruction.reads(), plain, read=True)
                self._note(instruction.writes(), plain, read=False)
                self._note_predicate(instruction.predicate)
            assert block.terminator is not None
            self._note(block.terminator.reads(), plain=True, read=True)
            if isinstance(block.terminator, Branch):
                self._note_predicate(block.terminator.predicate)

    def _note(self, operands: Iterable[Operand], plain: bool, read: bool) -> None:
        for operand in operands:
            own_lane = plain
            if isinstance(operand, Span):
                operand, own_lane = operand.start, False
            if isinstance(operand, VReg):
                if read:
                    self._read_registers.add(operand.index)
                if not (own_lane and self._is_packed(operand)):
                    self._registers_in_file.add(operand.index)
            elif isinstance(operand, VFlag) and not own_lane:
                self._flags_in_file.add(operand.index)

    def _note_predicate(self, predicate: Predicate | None) -> None:
        if predicate is not None and predicate.mode is not PredicateMode.lane:
            self._note((predicate.flag,), plain=False, read=True)

    def _is_packed(self, operand: VReg) -> bool:
        if operand.offset or operand.type.size != self._program.registers[operand.index].type.size:
            return False
        region = operand.region
        return region is PACKED or all(region.element(i) == i for i in range(self._program.width))


def _named_spaces(program: Program) -> dict[str, Space]:
    spaces = [Space(SpaceKind.BUFFER, i, 0, b.name) for i, b in enumerate(program.buffers)]
    spaces += [Space(SpaceKind.UNIFORM, u.offset, u.size, u.name) for u in program.uniforms]
    for kind, arrays in (
        (SpaceKind.SHARED, program.shared_arrays),
        (SpaceKind.PRIVATE, program.private_arrays),
    ):
        starts = array_offsets(arrays)
        spaces += [Space(kind, starts[i], a.size, a.name) for i, a in enumerate(arrays)]
    return {space.name: space for space in spaces}
