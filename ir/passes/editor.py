"""Rewrites a program one instruction at a time, with new registers and blocks as needed."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import attrs

from ir.blocks import Block, Jump, LoopMerge, Terminator
from ir.declarations import RegisterClass, VirtualRegister
from ir.instruction import ConditionalModifier, Instruction, Predicate
from ir.location import Location
from ir.opcodes import OPCODES
from ir.operands import Imm, Null, Operand, Register, VFlag, VReg
from ir.passes.rewrite import same
from ir.program import Program
from ir.types import Type

# Emits what replaces an instruction, and returns True. False keeps the instruction.
Expand: TypeAlias = Callable[[Instruction], bool]


class Editor:
    """What it emits has the lanes and the location of the instruction being replaced.

    The accesses that replace a volatile one are volatile.

    The program has no calls left.
    """

    def __init__(self, program: Program) -> None:
        self.program, self.width = program, program.width
        self.registers = list(program.registers)
        self.flag_count = program.flag_count
        self.exec_size, self.channel_offset, self.no_mask = program.width, 0, False
        self.location: Location | None = program.location
        self.volatile = False
        self.code: list[Instruction] = []  # of the open block
        self.prologue: list[Instruction] = []  # runs once, before the entry block
        self._blocks: list[Block] = []
        self._open = program.blocks[0]
        self._names = {block.name for block in program.blocks}
        self._serials = itertools.count(1)

    def register(
        self,
        type: Type,
        lanes: int | None = None,
        *,
        name: str = "",
        alignment: int | None = None,
        kind: RegisterClass = RegisterClass.general,
    ) -> VReg:
        """A new register, by default with an element for each current lane."""
        lanes = lanes or self.exec_size
        size = lanes * type.size
        self.registers.append(
            VirtualRegister(type, lanes, size, alignment or type.size, kind, name)
        )
        return VReg(len(self.registers) - 1, type)

    def flag(self) -> VFlag:
        self.flag_count += 1
        return VFlag(self.flag_count - 1)

    def use_lanes(self, exec_size: int, channel_offset: int = 0, no_mask: bool = False) -> None:
        self.exec_size, self.channel_offset, self.no_mask = exec_size, channel_offset, no_mask

    def use_lanes_of(self, instruction: Instruction) -> None:
        self.use_lanes(instruction.exec_size, instruction.channel_offset, instruction.no_mask)
        self.location, self.volatile = instruction.location, instruction.volatile

    def emit(
        self,
        opcode: str,
        results: Operand | Sequence[Operand],
        *sources: Operand,
        predicate: Predicate | None = None,
        modifier: ConditionalModifier | None = None,
        saturate: bool = False,
    ) -> None:
        self.code.append(
            Instruction(
                OPCODES[opcode],
                results if isinstance(results, Sequence) else (results,),
                sources,
                self.exec_size,
                channel_offset=self.channel_offset,
                no_mask=self.no_mask,
                predicate=predicate,
                modifier=modifier,
                saturate=saturate,
                volatile=self.volatile and OPCODES[opcode].is_access,
                location=self.location,
            )
        )

    def value(self, opcode: str, type: Type, *sources: Operand | float) -> VReg:
        """Into a new register. A Python number is a constant of `type`."""
        result = self.register(type)
        self.emit(opcode, result, *(as_operand(source, type) for source in sources))
        return result

    def compare(self, condition: str, a: Register | Imm, b: Operand | float) -> VFlag:
        flag = self.flag()
        modifier = ConditionalModifier(condition, flag)
        self.emit("cmp", Null(a.type), a, as_operand(b, a.type), modifier=modifier)
        return flag

    def logic(self, name: str, *flags: Operand) -> VFlag:
        """`name` is mov, not, and, or or xor."""
        flag = self.flag()
        self.emit(f"flag_{name}", flag, *flags)
        return flag

    def block_name(self, stem: str) -> str:
        while (name := f"{stem}.{next(self._serials)}") in self._names:
            pass
        self._names.add(name)
        return name

    def cut(self, terminator: Terminator, following: str) -> None:
        """Ends the open block, and opens the next in the layout.

        The last block that an expansion opens goes on with the rest of the original one.
        """
        old = self._open
        # A loop's head is where the back edge lands; a selection's is where the branch is.
        loop = old.merge if isinstance(old.merge, LoopMerge) else None
        terminator = attrs.evolve(terminator, location=terminator.location or self.location)
        self._blocks.append(
            attrs.evolve(old, instructions=self.code, terminator=terminator, merge=loop)
        )
        selection = None if loop else old.merge
        self._open = Block(following, (), (), old.terminator, selection, location=self.location)
        self.code = []

    def rewrite(self, expand: Expand, **changes: Any) -> Program:
        """The program with each instruction expanded. It is the same object if none was."""
        return self.finish(self.rewritten_blocks(expand), **changes)

    def rewritten_blocks(self, expand: Expand) -> list[Block]:
        for block in self.program.blocks:
            self._open, self.code, changed = block, [], False
            for instruction in block.instructions:
                self.use_lanes_of(instruction)
                if expand(instruction):
                    changed = True
                else:
                    self.code.append(instruction)
            self._blocks.append(
                attrs.evolve(self._open, instructions=self.code) if changed else block
            )
        self.volatile = False
        return self._blocks

    def finish(self, blocks: Sequence[Block], **changes: Any) -> Program:
        """The program with these blocks, the prologue, and the new registers and flags."""
        program = self.program
        if self.prologue:
            blocks = self._with_prologue(blocks)
        is_as_declared = all(getattr(program, field) == value for field, value in changes.items())
        if same(blocks, program.blocks) and is_as_declared:
            return program
        changes = {"registers": self.registers, "flag_count": self.flag_count, **changes}
        return attrs.evolve(program, blocks=blocks, **changes)

    def _with_prologue(self, blocks: Sequence[Block]) -> list[Block]:
        entry = blocks[0]
        if any(edge.target == entry.name for block in blocks for edge in block.edges):
            return [Block(self.block_name("start"), (), self.prologue, Jump(entry.name)), *blocks]
        return [
            attrs.evolve(entry, instructions=(*self.prologue, *entry.instructions)),
            *blocks[1:],
        ]


def as_operand(source: Operand | float, type: Type) -> Operand:
    return Imm.of(source, type) if isinstance(source, int | float) else source
