"""Changes the dispatch width of a kernel.

A register is per-lane if every instruction at the dispatch width keeps each lane inside a slot of
its own. Such registers and instructions scale. Scalar code stays as it is, and may also touch the
first slot, which does not move. Anything else depends on the width, and is refused.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence

import attrs

from ir import opcodes
from ir.blocks import Block, Branch, Edge, Jump, Return, Terminator
from ir.declarations import VirtualRegister
from ir.device import DISPATCH_WIDTHS
from ir.errors import BuildError
from ir.instruction import Instruction, PredicateMode
from ir.message import Message
from ir.operands import Arf, Grf, Imm, Indirect, Operand, PhysicalFlag, Region, Span, VReg
from ir.phrases import how_to_get_a_kernel
from ir.program import Program, Property
from ir.text.printer import format_operand
from ir.validation import validate
from ir.validation.sites import Listing, Site, sites

_BAKES_IN_WIDTH = Property.SYSTEM_VALUES | Property.REGIONS
_REDUCTIONS = frozenset(opcodes.REDUCTIONS.values())


def with_width(program: Program, width: int) -> Program:
    """The same kernel at dispatch width 8, 16 or 32.

    Raises `ir.ValidationError` for an invalid program, and `ir.BuildError` for one that is tied to
    its present width.
    """
    if not isinstance(program, Program):
        hint = how_to_get_a_kernel(program)
        if hasattr(program, "code"):
            hint = "; machine code has a fixed width, so change the program's and compile again"
        raise BuildError(f"with_width takes an ir.Program, not a {type(program).__name__}{hint}")
    if not hasattr(width, "__index__") or width not in DISPATCH_WIDTHS:
        raise BuildError(f"width is {width!r}; give 8, 16 or 32")
    if width == program.width:
        return program
    validate(program)
    return _Rescaler(program, operator.index(width)).run()


class _Rescaler:
    def __init__(self, program: Program, width: int) -> None:
        self._program = program
        self._old, self._new = program.width, width
        self._slots: dict[int, int] = {}  # a per-lane register's bytes from one lane to the next
        self._scalar_uses: list[tuple[Site, VReg]] = []
        payload = program.payload
        entries = (payload.header, payload.uniforms, *(value.register for value in payload.values))
        self._fixed = {entry.index for entry in entries if isinstance(entry, VReg)}

    def run(self) -> Program:
        program = self._program
        for site in sites(program):
            self._check_controls(site)
            for operand in site.operands():
                self._check_operand(site, operand)
        self._check_lowering()
        self._check_scalar_uses()
        return attrs.evolve(
            program,
            width=self._new,
            blocks=map(self._block, program.blocks),
            functions=[
                attrs.evolve(function, blocks=map(self._block, function.blocks))
                for function in program.functions
            ],
            registers=[self._register(*entry) for entry in enumerate(program.registers)],
        )

    def _tied(self, site: Site | None, reason: str, operand: Operand | None = None) -> BuildError:
        subject = "" if operand is None else f"{format_operand(operand, self._program)} "
        message = f"{subject}{reason}; build the kernel with width={self._new} instead"
        heading = f"cannot go from SIMD{self._old} to SIMD{self._new}"
        return BuildError(str(Listing(self._program).diagnostic(heading, message, site)))

    def _check_controls(self, site: Site) -> None:
        predicate, instruction = site.predicate, site.instruction
        grouped = predicate is not None and predicate.mode is not PredicateMode.lane
        if predicate and grouped and (predicate.group >= self._old or predicate.group > self._new):
            raise self._tied(site, f"the predicate looks at groups of {predicate.group} channels")
        if instruction is None:
            return
        if instruction.channel_offset:
            raise self._tied(site, f"it starts at channel {instruction.channel_offset}")
        if instruction.exec_size not in (1, self._old):
            raise self._tied(site, f"it runs {instruction.exec_size} lanes, not one or all")
        if instruction.opcode in _REDUCTIONS or instruction.opcode is opcodes.SHUFFLE:
            constant = instruction.sources[1]
            if isinstance(constant, Imm):
                lanes = constant.bits + (instruction.opcode is opcodes.SHUFFLE)
                if self._new < lanes <= self._old:
                    raise self._tied(site, f"it needs a thread of {lanes} lanes")

    def _check_operand(self, site: Site, operand: Operand) -> None:
        if isinstance(operand, Grf | Arf | Indirect | PhysicalFlag):
            raise self._tied(site, "is a physical register", operand)
        if isinstance(operand, Span | Message):
            raise self._tied(site, "is laid out for a fixed number of lanes", operand)
        if not isinstance(operand, VReg):
            return
        instruction = site.instruction
        stride = 0 if instruction and instruction.exec_size == 1 else self._stride(operand)
        if stride is None:
            raise self._tied(site, "has a region that is not one stride for all lanes", operand)
        if stride == 0:
            self._scalar_uses.append((site, operand))
            return
        register, slot = self._program.registers[operand.index], stride * operand.type.size
        if register.lanes != self._old or operand.index in self._fixed:
            raise self._tied(site, "is not declared with one element for each lane", operand)
        own_slot = self._slots.setdefault(operand.index, slot)
        if slot != own_slot or operand.offset + operand.type.size > slot:
            raise self._tied(site, "is placed by where other lanes' bytes lie", operand)

    def _stride(self, operand: VReg) -> int | None:
        region = operand.region
        if region.width == 1:
            return region.vstride
        if region.width >= self._old or region.vstride == region.width * region.hstride:
            return region.hstride
        return None

    def _check_lowering(self) -> None:
        if lowered := self._program.properties & _BAKES_IN_WIDTH:
            raise self._tied(None, f"the program has {lowered.name} lowered for its width")
        for entry in self._program.payload.local_ids:
            if isinstance(entry, VReg):
                slot = self._slots.setdefault(entry.index, 2)
                lanes = self._program.registers[entry.index].lanes
                if slot == 2 and entry.offset == 0 and lanes == self._old:
                    continue
            if entry is not None:
                raise self._tied(None, "holds the payload's local ids at a fixed place", entry)

    def _check_scalar_uses(self) -> None:
        for site, operand in self._scalar_uses:
            end = operand.offset + operand.type.size
            if operand.index in self._slots:
                if end > self._slots[operand.index]:
                    raise self._tied(site, "picks out a lane other than the first", operand)
            elif end > self._program.registers[operand.index].type.size:
                self._fixed.add(operand.index)  # a table, whatever its lane count

    def _register(self, index: int, register: VirtualRegister) -> VirtualRegister:
        if index not in self._slots and (register.lanes != self._old or index in self._fixed):
            return register
        slot = max(self._slots.get(index, 0), -(-register.size // self._old))
        return attrs.evolve(register, lanes=self._new, size=slot * self._new)

    def _block(self, block: Block) -> Block:
        return attrs.evolve(
            block,
            parameters=self._operands(block.parameters),
            instructions=map(self._instruction, block.instructions),
            terminator=self._terminator(block.terminator),
        )

    def _instruction(self, instruction: Instruction) -> Instruction:
        if instruction.exec_size != self._old:
            return instruction
        return attrs.evolve(
            instruction,
            exec_size=self._new,
            results=self._operands(instruction.results),
            sources=self._operands(instruction.sources),
        )

    def _terminator(self, end: Terminator | None) -> Terminator | None:
        edges = [Edge(e.target, self._operands(e.arguments)) for e in (end.edges if end else ())]
        if isinstance(end, Jump):
            return attrs.evolve(end, edge=edges[0])
        if isinstance(end, Branch):
            return attrs.evolve(end, taken=edges[0], otherwise=edges[1])
        if isinstance(end, Return):
            return attrs.evolve(end, values=self._operands(end.values))
        return end

    def _operands(self, operands: Sequence[Operand]) -> list[Operand]:
        """The operands with each region respelt as a plain stride, which suits any width."""
        return [
            operand.view(region=Region.stride(operand.region.hstride))
            if isinstance(operand, VReg) and operand.region.width != 1
            else operand
            for operand in operands
        ]
