"""Function inlining.

Registers belong to the whole program, so a call needs only a copy of the callee's blocks. The copy
is laid out between the two halves of the calling block: by the control-flow rule, every lane has
then left it, from whichever return, before the second half runs.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence

import attrs

from ir.analysis.cfg import is_cycle
from ir.blocks import (
    Block,
    Branch,
    Edge,
    Function,
    Jump,
    LoopMerge,
    Return,
    SelectionMerge,
    Terminator,
)
from ir.errors import BuildError, UnsupportedError
from ir.instruction import Instruction
from ir.opcodes import CALL, PARALLEL_COPY
from ir.operands import Null, Operand, Symbol
from ir.passes.base import Pass
from ir.program import MAX_INLINED_INSTRUCTIONS, Program, Property
from ir.validation.calls import CallGraph, inlined_size


@attrs.frozen
class _Site:
    """A call that is being replaced: the names of the callee's copied blocks, and where it ends."""

    call: Instruction
    callee: Function
    names: Mapping[str, str]
    after: str


class _Inliner:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._functions = {function.name: function for function in program.functions}
        self._reentered = {f.name for f in program.functions if f.blocks and _is_reentered(f)}
        self._taken = {block.name for block in program.blocks}
        self._serials = itertools.count(1)
        self._made_copies = False

    def run(self) -> Program:
        blocks: list[Block] = []
        stack = [self._split(iter(self._program.blocks))]
        while stack:
            piece = next(stack[-1], None)
            if piece is None:
                stack.pop()
            elif isinstance(piece, Block):
                blocks.append(piece)
            else:
                stack.append(self._split(self._clone(piece)))
        properties = self._program.properties
        if self._made_copies:
            properties &= ~Property.PARALLEL_COPIES
        return attrs.evolve(self._program, blocks=blocks, functions=(), properties=properties)

    def _callee(self, call: Instruction) -> Function:
        name = call.sources[0] if call.sources else None
        callee = self._functions.get(name.name) if isinstance(name, Symbol) else None
        if callee is None or not callee.blocks:
            raise _invalid(call, "it names no function with a body")
        return callee

    def _fresh(self, stem: str) -> str:
        while (name := f"{stem}.{next(self._serials)}") in self._taken:
            pass
        return name

    def _split(self, blocks: Iterator[Block]) -> Iterator[Block | _Site]:
        """The blocks cut at their calls, with a `_Site` where each callee's copy belongs."""
        for block in blocks:
            calls = [n for n, i in enumerate(block.instructions) if i.opcode is CALL]
            if not calls:
                yield block
                continue
            callees = [self._callee(block.instructions[n]) for n in calls]
            afters = [self._fresh(f"{callee.name}.done") for callee in callees]
            # A loop's head is where the back edge lands; a selection's is where the branch is.
            loop = block.merge if isinstance(block.merge, LoopMerge) else None
            selection = None if loop else block.merge
            if loop and loop.continue_at == block.name:
                loop = attrs.evolve(loop, continue_at=afters[-1])
            half, start = attrs.evolve(block, merge=loop), 0
            for position, callee, after in zip(calls, callees, afters, strict=True):
                call, entry = block.instructions[position], callee.blocks[0]
                names = {b.name: self._fresh(f"{callee.name}.{b.name}") for b in callee.blocks}
                copy = self._copy(entry.parameters, call.sources[1:], call, call)
                arguments = entry.parameters if callee.name in self._reentered else ()
                yield attrs.evolve(
                    half,
                    instructions=block.instructions[start:position] + copy,
                    terminator=Jump(Edge(names[entry.name], arguments), location=call.location),
                )
                yield _Site(call, callee, names, after)
                half, start = Block(after, location=call.location), position + 1
            yield attrs.evolve(
                half,
                instructions=block.instructions[start:],
                terminator=block.terminator,
                merge=selection,
            )

    def _clone(self, site: _Site) -> Iterator[Block]:
        def rename(name: str) -> str:
            if name not in site.names:
                raise _invalid(site.call, f"its function has no block {name!r}")
            return site.names[name]

        def retarget(edge: Edge) -> Edge:
            return Edge(rename(edge.target), edge.arguments)

        for position, block in enumerate(site.callee.blocks):
            instructions, end, merge = block.instructions, block.terminator, block.merge
            if isinstance(end, Return):
                instructions += self._copy(site.call.results, end.values, site.call, end)
                end = Jump(site.after, location=end.location)
            elif isinstance(end, Jump):
                end = attrs.evolve(end, edge=retarget(end.edge))
            elif isinstance(end, Branch):
                end = attrs.evolve(
                    end, taken=retarget(end.taken), otherwise=retarget(end.otherwise)
                )
            if isinstance(merge, LoopMerge):
                merge = LoopMerge(
                    rename(merge.merge), rename(merge.continue_at), unroll=merge.unroll
                )
            elif merge:
                merge = SelectionMerge(rename(merge.merge))
            parameters = block.parameters if position or site.callee.name in self._reentered else ()
            yield Block(
                rename(block.name), parameters, instructions, end, merge, location=block.location
            )

    def _copy(
        self,
        targets: Sequence[Operand],
        values: Sequence[Operand],
        call: Instruction,
        origin: Instruction | Terminator,
    ) -> tuple[Instruction, ...]:
        if len(targets) != len(values):
            raise _invalid(call, "its arguments or results do not match its function's")
        kept = {t: v for t, v in zip(targets, values, strict=True) if not isinstance(t, Null)}
        if not kept:
            return ()
        self._made_copies = True
        width = self._program.width
        return (Instruction(PARALLEL_COPY, kept, kept.values(), width, location=origin.location),)


def _is_reentered(function: Function) -> bool:
    """Whether the function's own edges lead to its entry, which must then keep its parameters."""
    entry = function.blocks[0].name
    return any(edge.target == entry for block in function.blocks for edge in block.edges)


def _invalid(call: Instruction, reason: str) -> BuildError:
    place = f"{call.location}: " if call.location else ""
    return BuildError(f"{place}cannot inline this call: {reason}; ir.validate lists every fault")


def _require_finite(program: Program) -> None:
    graph = CallGraph(program)
    for component in graph.callers_first:
        if is_cycle(component, graph.callees):
            function = program.functions[component[0] - 1]
            place = f"{function.location}: " if function.location else ""
            raise BuildError(f"{place}function {function.name!r} is recursive; write it as a loop")
    if inlined_size(program, MAX_INLINED_INSTRUCTIONS) > MAX_INLINED_INSTRUCTIONS:
        raise UnsupportedError(
            f"inlining would give kernel {program.name!r} more than "
            f"{MAX_INLINED_INSTRUCTIONS:,} instructions; make repeated calls from a loop"
        )


def _inline_calls(program: Program) -> Program:
    if not program.functions:
        return program
    _require_finite(program)
    return _Inliner(program).run()


inline_calls = Pass("inline-calls", _inline_calls, gives=Property.CALLS)
"""Replaces every call by a copy of its function's blocks, and drops the functions."""
