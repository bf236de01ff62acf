"""Rules for calls, and the call graph."""

from __future__ import annotations

from ir.analysis.cfg import components, is_cycle
from ir.blocks import Function
from ir.instruction import Instruction
from ir.opcodes import CALL
from ir.operands import Symbol
from ir.program import Program
from ir.validation.codes import Code
from ir.validation.context import Context
from ir.validation.operands import check_copy
from ir.validation.sites import Site

KERNEL = 0


class CallGraph:
    """The call graph of a program.

    Its nodes are positions in `bodies`: the kernel, then each function.
    """

    def __init__(self, program: Program) -> None:
        self.bodies = [program.blocks, *(function.blocks for function in program.functions)]
        self._nodes = {f.name: node for node, f in enumerate(program.functions, start=1)}
        self.calls = [
            [
                (Site(block, position), callee)
                for block in body
                for position, instruction in enumerate(block.instructions)
                if instruction.opcode is CALL and (callee := self.callee(instruction))
            ]
            for body in self.bodies
        ]
        self.callees = [[callee for _, callee in calls] for calls in self.calls]
        self.callers_first = components(self.callees, range(len(self.bodies)))

    def callee(self, call: Instruction) -> int | None:
        target = call.sources[0] if call.sources else None
        return self._nodes.get(target.name) if isinstance(target, Symbol) else None


def check_call(context: Context, call: Instruction, callee: Function) -> None:
    owner = f"function {callee.name!r}"
    if callee.blocks:
        codes = Code.CallArgumentCount, Code.CallArgumentType, Code.CallArgumentType
        check_copy(
            context, call.sources[1:], callee.blocks[0].parameters, owner, "parameter", codes
        )
    codes = Code.CallResultCount, Code.CallResultType, Code.CallResultType
    check_copy(context, call.results, callee.result_types, owner, "result", codes)


def check_recursion(context: Context) -> None:
    """Reports one fault for each set of functions that call one another."""
    functions = context.program.functions
    if not functions:
        return
    graph = CallGraph(context.program)
    for cycle in sorted(c for c in graph.callers_first if is_cycle(c, graph.callees)):
        members = set(cycle)
        site, callee = next(call for call in graph.calls[cycle[0]] if call[1] in members)
        through = "" if callee == cycle[0] else f" through {functions[callee - 1].name!r}"
        context.place = site
        context.fault(
            Code.RecursiveCall,
            f"function {functions[cycle[0] - 1].name!r} calls itself{through}; use a loop",
        )


def inlined_size(program: Program, limit: int) -> int:
    """A valid program's count of instructions and terminators after inlining, up to `limit` + 1."""
    if not program.functions:
        return min(sum(len(block.instructions) + 1 for block in program.blocks), limit + 1)
    graph = CallGraph(program)
    sizes: dict[int, int] = {}
    for (node,) in reversed(graph.callers_first):
        size = sum(len(block.instructions) + 1 for block in graph.bodies[node])
        sizes[node] = min(size + sum(sizes[callee] for callee in graph.callees[node]), limit + 1)
    return sizes[KERNEL]
