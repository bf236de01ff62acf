"""Turns a draft into a program, without its dead code and its needless moves."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import attrs

from ir import opcodes
from ir.blocks import (
    Branch,
    EndThread,
    Jump,
    LoopMerge,
    Return,
    SelectionMerge,
    Terminator,
    Unreachable,
)
from ir.build.builder import Builder
from ir.build.kernel.draft import Cell, Deferred, Draft, Exit, Node, Routine, Source, Step, Use
from ir.instruction import ConditionalModifier
from ir.location import Location
from ir.opcodes import Trait
from ir.operands import FlagImm, Null, Operand, VFlag, VReg
from ir.program import Program
from ir.types import FLOAT_TYPES, Type


def assemble(draft: Draft, declarations: Program, contract: bool) -> Program:
    """The program `declarations`, with the draft's code in it."""
    assembler = _Assembler(declarations.width, contract)
    for routine in (draft.kernel, *draft.functions):
        assembler.add_routine(routine)
    code = assembler.finish()
    return attrs.evolve(
        declarations,
        images=[
            attrs.evolve(i, storage=i.name in draft.storage_images) for i in declarations.images
        ],
        blocks=code.blocks,
        functions=code.functions,
        registers=code.registers,
        flag_count=code.flag_count,
    )


class _Assembler(Builder):
    """A builder that is fed with a draft's routines."""

    def __init__(self, width: int, contract: bool) -> None:
        self._contracting = (opcodes.ADD, opcodes.SUB, opcodes.MUL) if contract else ()
        self._at: Location | None = None
        self._assigned: dict[Cell, VReg | VFlag] = {}
        super().__init__(width=width)

    def _here(self) -> Location | None:
        return self._at

    def add_routine(self, routine: Routine) -> None:
        self._at = routine.location
        results = [t if isinstance(t, Type) else None for t in routine.result_types]
        function = None if routine.name is None else self.add_function(routine.name, results)
        routine.current()
        # A merge block or latch that no lane reaches must still be there for its annotation.
        named = {merge for node in routine.nodes if node.reachable for merge in node.merges}
        names: dict[Node, str] = {}
        for node in routine.nodes:
            if node.reachable or node in named:
                parameters = [] if names else self._operands(routine.parameters)
                self._at = node.location
                names[node] = self.add_block(node.name, parameters, function=function)
        for node, name in names.items():
            if node.reachable:
                self._fill(node, names, routine)
            else:
                self.set_terminator(name, Unreachable(location=node.location))

    def _fill(self, node: Node, names: dict[Node, str], routine: Routine) -> None:
        for step in _fuse_copies(_with_loads(node.steps)):
            self._add_step(names[node], step)
        exit = node.exit or Exit([], (), routine.location)
        sources, targets = self._operands(exit.sources), [names[t] for t in exit.targets]
        terminator: Terminator
        if len(targets) == 2:
            assert isinstance(sources[0], VFlag | FlagImm)
            terminator = Branch(sources[0], targets[0], targets[1], location=exit.location)
        elif targets:
            terminator = Jump(targets[0], location=exit.location)
        elif routine.name is None:
            terminator = EndThread(location=exit.location)
        else:
            terminator = Return(sources, location=exit.location)
        self.set_terminator(names[node], terminator)
        match [names[merge] for merge in node.merges]:
            case [merge]:
                self.set_merge(names[node], SelectionMerge(merge))
            case [merge, latch]:
                self.set_merge(names[node], LoopMerge(merge, latch, unroll=node.unroll))

    def _add_step(self, block: str, step: Step) -> None:
        sources, modifier = self._operands(step.sources), None
        results: list[Operand]
        if step.condition:
            flag = self._operand(step.results[0])
            assert isinstance(flag, VFlag)
            results, modifier = [Null()], ConditionalModifier(step.condition, flag)
        elif step.opcode.has(Trait.ATOMIC | Trait.IMAGE):
            # With no result, an atomic needs no response and cannot show the order it ran in.
            results = [self._unless_unread(result) for result in step.results]
        else:
            results = self._operands(step.results)
        self._at = step.location
        contract = step.opcode in self._contracting and step.results[0].type in FLOAT_TYPES
        self.emit(block, step.opcode, results, *sources, modifier=modifier, contract=contract)

    def _unless_unread(self, result: Use) -> Operand:
        assert isinstance(result.type, Type)
        return self._operand(result) if result.cell.reads else Null(result.type)

    def _operands(self, sources: Sequence[Source]) -> list[Operand]:
        return [self._operand(source) for source in sources]

    def _operand(self, source: Source) -> Operand:
        if not isinstance(source, Use):
            return source
        cell = source.cell
        assigned = self._assigned.get(cell)
        if assigned is None:
            self._at = cell.location
            assigned = self._assigned[cell] = (
                self.add_register(cell.type, cell.name)
                if isinstance(cell.type, Type)
                else self.add_flag()
            )
        if source.type is cell.type and not source.negate and not source.absolute:
            return assigned
        assert isinstance(source.type, Type)
        return VReg(assigned.index, source.type, negate=source.negate, absolute=source.absolute)


def _with_loads(steps: Sequence[Step]) -> Iterator[Step]:
    """The steps, with the deferred loads that something reads."""
    for step in steps:
        if isinstance(step, Deferred):
            yield from (s for load in step.loads if load[-1].results[0].cell.reads for s in load)
        else:
            yield step


def _fuse_copies(steps: Iterable[Step]) -> Iterator[Step]:
    """Makes `t = a + b; v = t` into `v = a + b`, where nothing else reads `t`."""
    held: Step | None = None
    for step in steps:
        if held and _only_copies(step, held):
            held = attrs.evolve(held, results=[Use(step.results[0].cell, held.results[0].type)])
            continue
        if held:
            yield held
        held = step
    if held:
        yield held


def _only_copies(step: Step, producer: Step) -> bool:
    if step.opcode not in (opcodes.MOV, opcodes.FLAG_MOV) or len(producer.results) != 1:
        return False
    source, cell = step.sources[0], producer.results[0].cell
    return (
        isinstance(source, Use)
        and source.cell is cell
        and not (source.negate or source.absolute)
        and cell.temporary
        and cell.reads == 1
    )
