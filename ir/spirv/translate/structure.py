"""A module's functions as blocks, in an order in which each merge block follows its construct."""

from __future__ import annotations

from typing import NamedTuple

import attrs

from ir.spirv.module import Inst
from ir.spirv.translate.context import Context
from ir.spirv.translate.limits import MAX_CALL_DEPTH, MAX_INLINED_SCALARS, MAX_REGISTER_SCALARS
from ir.spirv.translate.scalars import FeatureError, MalformedError
from ir.spirv.translate.types import number_type


@attrs.define
class SourceBlock:
    label: Inst
    code: list[Inst] = attrs.Factory(list)  # with the terminator
    phis: list[Inst] = attrs.Factory(list)
    merge: Inst | None = None

    @property
    def merge_targets(self) -> tuple[int, ...]:
        """The merge block, then a loop's continue target."""
        if self.merge is None:
            return ()
        return self.merge.operands[: 2 if self.merge.name == "LoopMerge" else 1]


@attrs.define
class SourceFunction:
    inst: Inst
    parameters: list[Inst] = attrs.Factory(list)
    blocks: dict[int, SourceBlock] = attrs.Factory(dict)


class Order(NamedTuple):
    blocks: list[SourceBlock]
    reachable: set[int]  # the others are there only as merge or continue targets


def read_functions(context: Context) -> dict[int, SourceFunction]:
    functions: dict[int, SourceFunction] = {}
    function, block = None, None
    for inst in context.module.instructions:
        if inst.name == "Function":
            function = functions[inst.result_id] = SourceFunction(inst)
        elif inst.name == "FunctionEnd" or function is None:
            function, block = None, None
        elif inst.name == "FunctionParameter":
            function.parameters.append(inst)
        elif inst.name == "Label":
            block = function.blocks[inst.result_id] = SourceBlock(inst)
        elif block is not None and inst.name == "Phi":
            block.phis.append(inst)
        elif block is not None:
            block.code.append(inst)
            if inst.name in ("SelectionMerge", "LoopMerge"):
                block.merge = inst
    for function in functions.values():
        for block in function.blocks.values():
            while block.code[-1].name in ("Line", "NoLine"):
                block.code.pop()
    return functions


def switch_cases(context: Context, inst: Inst) -> list[tuple[int, int]]:
    """Each case's bits and label."""
    type, words = number_type(context.type_of(inst.operands[0])), inst.operands[2:]
    if type.size == 8:
        triples = zip(words[::3], words[1::3], words[2::3], strict=True)
        return [(low | high << 32, label) for low, high, label in triples]
    return [(bits & type.all_ones, n) for bits, n in zip(words[::2], words[1::2], strict=True)]


def _successors(context: Context, block: SourceBlock) -> tuple[int, ...]:
    last = block.code[-1]
    context.visit(last)
    if last.name == "Switch":
        return (*(label for _, label in switch_cases(context, last)), last.operands[1])
    return {"Branch": last.operands[:1], "BranchConditional": last.operands[1:3]}.get(last.name, ())


def layout_order(context: Context, function: SourceFunction) -> Order:
    """Reverse postorder. Visiting merge and continue targets first puts them last."""
    blocks = function.blocks
    if not blocks:
        raise FeatureError("a function that is imported from another module")
    successors = {label: _successors(context, block) for label, block in blocks.items()}
    entry = next(iter(blocks))
    reachable, pending = {entry}, [entry]
    while pending:
        new = set(successors[pending.pop()]) - reachable
        reachable |= new
        pending += new

    def onward(label: int) -> list[int]:
        """To be popped from the end."""
        return [*successors[label], *reversed(blocks[label].merge_targets)] * (label in reachable)

    finished, seen, stack = [], {entry}, [(entry, onward(entry))]
    while stack:
        label, rest = stack[-1]
        if not rest:
            finished.append(blocks[stack.pop()[0]])
        elif (label := rest.pop()) not in seen:
            seen.add(label)
            stack.append((label, onward(label)))
    return Order(finished[::-1], reachable)


def check_inlined_size(context: Context, functions: dict[int, SourceFunction], entry: int) -> None:
    """Refuses a module that is too large before any time goes into translating it."""
    measured: dict[int, tuple[int, int]] = {}

    def scalars(inst: Inst) -> int:
        type = context.types.get(inst.type_id)
        if inst.name in ("Store", "CopyMemory", "Variable"):
            id = inst.result_id or inst.operands[0]
            type = getattr(
                context.types.get(context.module.definitions[id].type_id), "pointee", None
            )
        elif inst.name == "ReturnValue":
            type = context.types.get(context.module.definitions[inst.operands[0]].type_id)
        count = max(1, type.scalars if type else 0)
        if inst.name == "Phi":
            count *= len(inst.operands) // 2  # each edge copies it
        is_bare_array = inst.name == "Variable" and len(inst.operands) == 1
        return (
            1 if is_bare_array and count > MAX_REGISTER_SCALARS else max(count, len(inst.operands))
        )

    def measure(id: int, depth: int) -> tuple[int, int]:
        """The function's size, and how deep its calls go."""
        if id not in functions:
            raise MalformedError(f"%{id} is not a function")
        if id not in measured and depth <= MAX_CALL_DEPTH:
            size, height = 0, 0
            for block in functions[id].blocks.values():
                for inst in (*block.phis, *block.code):
                    context.current = inst
                    size += scalars(inst)
                    if inst.name == "FunctionCall":
                        called = measure(inst.operands[0], depth + 1)
                        size, height = size + called[0], max(height, called[1] + 1)
                    if size > MAX_INLINED_SCALARS:
                        raise FeatureError(
                            f"more than {MAX_INLINED_SCALARS:,} scalar operations after inlining"
                        )
            measured[id] = size, height
        if depth > MAX_CALL_DEPTH or depth + measured[id][1] > MAX_CALL_DEPTH:
            raise FeatureError(f"calls nested more than {MAX_CALL_DEPTH} deep")
        return measured[id]

    measure(entry, 0)
