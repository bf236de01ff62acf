"""Rules for blocks: their parameters, merge annotations and terminators."""

from __future__ import annotations

from collections.abc import Sequence

from ir.blocks import Block, Branch, Function, LoopMerge, Return, Terminator
from ir.opcodes import Role
from ir.operands import Grf, Operand, PhysicalFlag, VFlag, VReg
from ir.validation.codes import Code
from ir.validation.context import Context
from ir.validation.instructions import check_instruction, check_predicate
from ir.validation.operands import check_copy, check_destination, check_source, repeated
from ir.validation.sites import HEADER, Site

_EDGE_CODES = Code.EdgeArgumentCount, Code.EdgeArgumentKind, Code.EdgeArgumentType
_RETURN_CODES = Code.ReturnCount, Code.ReturnType, Code.ReturnType


def check_bodies(context: Context) -> None:
    for function in (None, *context.program.functions):
        Body(context, function).check()


class Body:
    """The checker of one function's blocks or, with `function` None, of the kernel's."""

    def __init__(self, context: Context, function: Function | None) -> None:
        self.context = context
        self.function = function
        self.name = f"function {function.name!r}" if function else "the kernel"
        self.blocks = (function or context.program).blocks
        self.layout: dict[str, int] = {}
        self.ambiguous: set[str] = set()
        for number, block in enumerate(self.blocks):
            if self.layout.setdefault(block.name, number) != number:
                self.ambiguous.add(block.name)

    def check(self) -> None:
        context = self.context
        if not self.blocks:
            context.place = (self.function or context.program).location
            context.fault(Code.MissingEntryBlock, f"{self.name} has no blocks; add one")
        for number, block in enumerate(self.blocks):
            context.place = Site(block, HEADER)
            if self.layout[block.name] != number:
                context.fault(
                    Code.DuplicateBlock, f"{self.name} has two blocks {block.name!r}; rename one"
                )
            if block.parameters:
                self.check_parameters(block, number)
            self.check_merge(block, number)
            for position, instruction in enumerate(block.instructions):
                context.place = Site(block, position)
                check_instruction(context, instruction)
            context.place = Site(block, len(block.instructions))
            if block.terminator is None:
                context.fault(
                    Code.MissingTerminator,
                    f"block {block.name!r} has no terminator; give it one with set_terminator",
                )
            else:
                self.check_terminator(block.terminator)

    def check_parameters(self, block: Block, number: int) -> None:
        context = self.context
        if number == 0 and self.function is None:
            context.fault(
                Code.EntryBlockParameters,
                "the kernel's entry block takes no parameters; use buffers and uniforms",
            )
        lanes = context.dispatch_lanes()
        for parameter in block.parameters:
            if isinstance(parameter, VReg | Grf | VFlag | PhysicalFlag):
                check_destination(context, parameter, Role.ITEM, lanes)
            else:
                context.fault(
                    Code.OperandKind,
                    f"{context.show(parameter)} cannot be a parameter; "
                    "use a virtual or general register, or a flag",
                )
        for parameter in repeated(context, block.parameters, lanes):
            context.fault(
                Code.DuplicateParameter, f"{context.show(parameter)} overlaps an earlier parameter"
            )

    def check_merge(self, block: Block, head: int) -> None:
        if block.merge is None:
            return
        merge = self._resolve(block.merge.merge, Code.InvalidMergeTarget)
        if merge is not None and merge <= head:
            self.context.fault(
                Code.InvalidMergeTarget,
                f"merge block {block.merge.merge!r} must follow {block.name!r} in the layout",
            )
            merge = None
        if isinstance(block.merge, LoopMerge):
            if (block.merge.unroll or 0) < 0:
                self.context.fault(
                    Code.InvalidMergeTarget, "unroll is negative; give a number of copies, or 0"
                )
            again = self._resolve(block.merge.continue_at, Code.InvalidMergeTarget)
            if again is not None and not head <= again < (merge or len(self.blocks)):
                self.context.fault(
                    Code.InvalidMergeTarget,
                    f"continue block {block.merge.continue_at!r} must lie in the loop: "
                    "from its head up to its merge block",
                )

    def check_terminator(self, terminator: Terminator) -> None:
        context = self.context
        if isinstance(terminator, Branch):
            check_predicate(context, terminator.predicate)
        for edge in terminator.edges:
            self._check_items(edge.arguments)
            target = self._resolve(edge.target, Code.UnknownBlock)
            if target is not None:
                wanted, owner = self.blocks[target].parameters, f"block {edge.target!r}"
                check_copy(context, edge.arguments, wanted, owner, "parameter", _EDGE_CODES)
        if isinstance(terminator, Return):
            self._check_items(terminator.values)
            if self.function is None:
                context.fault(
                    Code.ReturnInKernel, "the kernel cannot return; end it with ir.EndThread()"
                )
            else:
                types = self.function.result_types
                check_copy(context, terminator.values, types, self.name, "result", _RETURN_CODES)

    def _check_items(self, operands: Sequence[Operand]) -> None:
        for operand in operands:
            check_source(self.context, operand, Role.ITEM, self.context.dispatch_lanes())

    def _resolve(self, name: str, code: Code) -> int | None:
        if name not in self.layout:
            self.context.fault(code, f"{self.name} has no block {name!r}")
        return None if name in self.ambiguous else self.layout.get(name)
