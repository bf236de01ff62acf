"""The two frames of a pass: `Editor` replaces instructions, and `Walk` also replaces values."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import attrs

from ir import opcodes
from ir.analysis.lanes import key_of
from ir.analysis.values import Values
from ir.blocks import Block, Jump, LoopMerge, Terminator
from ir.build.emitter import Emitter
from ir.declarations import RegisterClass, VirtualRegister
from ir.errors import BuildError
from ir.instruction import Instruction
from ir.location import Location
from ir.operands import Imm, Operand, VFlag, VReg
from ir.passes.rewrite import same, seen_as, terminator_with_reads, with_code, with_reads
from ir.program import Program
from ir.types import Type

# Emits what replaces an instruction, and returns True. False keeps the instruction.
Expand: TypeAlias = Callable[[Instruction], bool]


class Editor(Emitter):
    """An emitter that replaces the instructions of a program that has no calls left.

    What it emits has the lanes and the location of the instruction being replaced, and the
    accesses that replace another have its `volatile` and its `ordering`.
    """

    def __init__(self, program: Program) -> None:
        super().__init__(program.width, program.float_mode)
        self.program = program
        self.registers = list(program.registers)
        self.flag_count = program.flag_count
        self.location: Location | None = program.location
        self.code: list[Instruction] = []  # of the open block
        self.prologue: list[Instruction] = []  # runs once, before the entry block
        self.block = 0  # the place in the layout of the one being rewritten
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

    def _here(self) -> Location | None:
        return self.location

    def _append(self, instruction: Instruction) -> None:
        self.code.append(instruction)

    def use_lanes_of(self, instruction: Instruction) -> None:
        self.use_lanes(instruction.exec_size, instruction.channel_offset, instruction.no_mask)
        self.location, self.volatile = instruction.location, instruction.volatile
        self.ordering = instruction.ordering

    def block_name(self, stem: str) -> str:
        """A name that no block has yet."""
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
        return self.finish(self.rewrite_blocks(expand), **changes)

    def rewrite_with_functions(self, expand: Expand) -> Program:
        """As `rewrite`, for a program that may still have functions."""
        blocks = self.rewrite_blocks(expand)
        functions = tuple(
            attrs.evolve(function, blocks=self.rewrite_blocks(expand, function.blocks))
            for function in self.program.functions
        )
        return self.finish(blocks, functions=functions)

    def rewrite_blocks(self, expand: Expand, blocks: Sequence[Block] = ()) -> list[Block]:
        """These blocks, or else the kernel's, with each instruction expanded."""
        self._blocks = []
        for number, block in enumerate(blocks or self.program.blocks):
            self.block, self._open, self.code, changed = number, block, [], False
            for instruction in block.instructions:
                self.use_lanes_of(instruction)
                if expand(instruction):
                    changed = True
                else:
                    self.code.append(instruction)
            self._blocks.append(
                attrs.evolve(self._open, instructions=self.code) if changed else block
            )
        self.volatile, self.ordering = False, None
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


def rewrite_instructions(program: Program, function: Callable[..., object]) -> Program:
    """Does the work of `Program.rewrite`."""
    editor = Editor(program)

    def new(type: object) -> VReg | VFlag:
        if type is bool:
            return editor.flag()
        if not isinstance(type, Type):
            raise BuildError(f"new got {type!r}; give a type such as ir.u32, or bool for a flag")
        return editor.register(type)

    extra = [new] if _takes_new(function) else []

    def expand(old: Instruction) -> bool:
        answer = function(old, *extra)
        if answer is None or answer is old:
            return False
        code: list[Any] = [answer]
        if isinstance(answer, Iterable) and not isinstance(answer, str):
            code = list(answer)
        if not all(isinstance(item, Instruction) for item in code):
            place = f" at {old.location}" if old.location else ""
            raise BuildError(
                f"rewrite's function returned {answer!r} for the {old.opcode.name}{place}; return "
                "an ir.Instruction, a list of them, [] to drop it, or None to keep it"
            )
        if code == [old] and code[0].location in (None, old.location):
            return False
        editor.code += [i if i.location else attrs.evolve(i, location=old.location) for i in code]
        return True

    return editor.rewrite_with_functions(expand)


def _takes_new(function: Callable[..., object]) -> bool:
    """Whether a rewrite's function needs a second argument."""
    for count in (1, 2):
        try:
            inspect.signature(function).bind(*[None] * count)
        except (TypeError, ValueError):
            continue
        return count == 2
    raise BuildError(
        f"rewrite got {function!r}; give a function of (instruction) or (instruction, new)"
    )


class Walk(Editor):
    """An editor that replaces values by others as it goes.

    It visits each reachable instruction after the definitions of the values that it reads.
    """

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.values = Values(program)
        self.graph = self.values.graph
        self.replacements: dict[int, Operand] = {}

    def visit(self, instruction: Instruction) -> None:
        """Appends to `code` what stays of an instruction. Its reads are already replaced."""
        self.code.append(instruction)

    def enter(self, block: Block) -> None:
        """A hook that is called before a block's instructions are visited."""

    def leave(self, terminator: Terminator) -> Terminator:
        """A hook that gives what replaces a block's terminator."""
        return terminator

    def replace(self, value: Operand, stable: Operand) -> None:
        """Makes every later read of `value` read `stable`.

        The caller drops the definition of `value`.
        """
        key = key_of(value)
        if isinstance(stable, Imm) and key in self.values.modified:
            # A constant takes no source modifier, so those readers need the register.
            assert isinstance(value, VReg)
            sources = (seen_as(stable, value.type),)
            copy = Instruction(opcodes.MOV, (value,), sources, self.width, location=self.location)
            old = self.values.definitions.get(key)
            self.code.append(old if old is not None and old == copy else copy)
        self.replacements[key] = stable

    def current(self, operand: Operand) -> Operand:
        """What an operand reads now, after the replacements so far."""
        new = self.replacements.get(key_of(operand))
        if new is None:
            return operand
        if type(operand) is not VReg:
            return new
        if not (operand.negate or operand.absolute):
            return seen_as(new, operand.type)
        if not isinstance(new, VReg):
            return operand
        return VReg(
            new.index,
            operand.type,
            offset=new.offset,
            region=new.region,
            negate=operand.negate,
            absolute=operand.absolute,
        )

    def walk_blocks(self) -> list[Block]:
        """Visits the whole program, and gives the new blocks."""
        blocks, current, visit = list(self.program.blocks), self.current, self.visit
        for number in self.graph.order:
            self.block, self.code, block = number, [], blocks[number]
            self.location = block.location
            self.enter(block)
            for instruction in block.instructions:
                self.location = instruction.location
                if (replacements := self.replacements) and (
                    instruction.predicate
                    or not replacements.keys().isdisjoint(map(key_of, instruction.sources))
                ):
                    instruction = with_reads(instruction, current)
                visit(instruction)
            assert block.terminator is not None
            terminator = self.leave(terminator_with_reads(block.terminator, current))
            blocks[number] = with_code(block, self.code, terminator)
        for number in self.graph.unreachable:
            block = blocks[number]
            assert block.terminator is not None
            code = [with_reads(instruction, current) for instruction in block.instructions]
            blocks[number] = with_code(
                block, code, terminator_with_reads(block.terminator, current)
            )
        return blocks
