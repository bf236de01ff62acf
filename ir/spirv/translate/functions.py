"""A module's functions and their control flow.

Blocks are laid out with each merge block after its construct. Every call is inlined, so that a
pointer argument is known at translation time.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import attrs

from ir.analysis.worklist import closure
from ir.blocks import (
    Branch,
    Edge,
    EndThread,
    Jump,
    LoopMerge,
    SelectionMerge,
    Terminator,
    Unreachable,
)
from ir.build.scalars import FeatureError, MalformedError, Scalar
from ir.operands import FlagImm, Imm, VFlag
from ir.spirv.enums import Decoration, StorageClass
from ir.spirv.grammar import OPCODES_BY_NAME, id_positions
from ir.spirv.module import Inst
from ir.spirv.translate import arithmetic, extensions, images  # noqa: F401  (they add handlers)
from ir.spirv.translate.context import PURE, Context
from ir.spirv.translate.limits import (
    MAX_CALL_DEPTH,
    MAX_INLINED_SCALARS,
    MAX_REGISTER_SCALARS,
    feature_of,
)
from ir.spirv.translate.memory import CODE, CodeContext
from ir.spirv.translate.scopes import FlowBlock
from ir.spirv.translate.types import VOID, Layout, leaves, number_type
from ir.spirv.translate.values import Value, conform
from ir.spirv.translate.variables import PushConstants
from ir.spirv.validation.context import TERMINATORS

_UNROLL, _DONT_UNROLL, _PARTIAL_COUNT = 0x1, 0x2, 0x100  # loop controls
_WITH_EARLIER_LITERALS = 0xF8  # from DependencyLength to PeelCount, each has one


@attrs.define
class SourceBlock:
    """A block as the module has it."""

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

    @property
    def copies_asked(self) -> int | None:
        """What a loop's controls ask for, as `LoopMerge.unroll` holds it."""
        assert self.merge is not None
        controls, *literals = self.merge.operands[2:]
        if controls & _DONT_UNROLL:
            return 1
        if controls & _PARTIAL_COUNT:
            at = (controls & _WITH_EARLIER_LITERALS).bit_count()
            if at < len(literals) and literals[at]:
                return int(literals[at])
        return 0 if controls & _UNROLL else None


@attrs.define
class SourceFunction:
    """A function as the module has it."""

    inst: Inst
    parameters: list[Inst] = attrs.Factory(list)
    blocks: dict[int, SourceBlock] = attrs.Factory(dict)


class Order(NamedTuple):
    """The blocks of a function, in layout order."""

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
            elif inst.name in TERMINATORS:
                block = None  # only notes may stand before the next label
    return functions


def _switch_cases(context: Context, inst: Inst) -> list[tuple[int, int]]:
    """The bits and the label of each case of an OpSwitch."""
    type, words = number_type(context.type_of(inst.operands[0])), inst.operands[2:]
    if type.size == 8:
        triples = zip(words[::3], words[1::3], words[2::3], strict=True)
        return [(low | high << 32, label) for low, high, label in triples]
    return [(bits & type.all_ones, n) for bits, n in zip(words[::2], words[1::2], strict=True)]


def _successors(context: Context, block: SourceBlock) -> tuple[int, ...]:
    last = block.code[-1]
    context.visit(last)
    if last.name == "Switch":
        return (*(label for _, label in _switch_cases(context, last)), last.operands[1])
    return {"Branch": last.operands[:1], "BranchConditional": last.operands[1:3]}.get(last.name, ())


def _layout_order(context: Context, function: SourceFunction) -> Order:
    """A function's blocks in reverse postorder.

    Visiting merge and continue targets first puts them last.
    """
    blocks = function.blocks
    if not blocks:
        raise FeatureError("a function that is imported from another module")
    successors = {label: _successors(context, block) for label, block in blocks.items()}
    entry = next(iter(blocks))
    reachable = closure([entry], successors.__getitem__)

    def onward(label: int) -> list[int]:
        """The blocks to visit from one, with the first at the end."""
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
        if inst.name == "Line" or (type is VOID and inst.name.startswith("ExtInst")):
            return 1  # a note, whose operands make no code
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


def unused_rivals(context: Context, functions: dict[int, SourceFunction], entry: int) -> set[int]:
    """The variables that an entry point does not use, at bindings of both a buffer and an image.

    Each entry point of a module may give a binding another meaning.
    """
    notes = context.annotations
    slots = defaultdict[object, tuple[set[int], set[int]]](lambda: (set(), set()))
    for id in notes.decorations:
        inst = context.module.definitions.get(id) if isinstance(id, int) else None
        if inst and inst.name == "Variable" and notes.has(id, Decoration.Binding):
            slot = (
                notes.literal(id, Decoration.DescriptorSet) or 0,
                notes.literal(id, Decoration.Binding),
            )
            slots[slot][inst.operands[0] == StorageClass.UniformConstant].add(inst.result_id)
    contested = [(buffers, opaque) for buffers, opaque in slots.values() if buffers and opaque]

    def mentioned(id: int) -> Iterator[int]:
        for block in functions[id].blocks.values() if id in functions else ():
            for inst in (*block.phis, *block.code):
                if inst.name != "Switch" and not inst.name.startswith("ExtInst"):
                    positions = id_positions(OPCODES_BY_NAME[inst.name], inst.operands)
                    yield from (inst.operands[at] for at in positions)

    used = closure([entry], mentioned) if contested else set()
    losers = (buffers if opaque & used else opaque for buffers, opaque in contested)
    return set[int]().union(*losers) - used


_RETURNS = ("Return", "ReturnValue")


class Inliner:
    """The translation of one call.

    It starts in the current block, and ends in a new current block.
    """

    def __init__(
        self, context: CodeContext, functions: dict[int, SourceFunction], id: int, is_entry: bool
    ) -> None:
        self.context, self.builder, self.s = context, context.builder, context.s
        self.functions, self.function = functions, functions[id]
        self.is_entry = is_entry
        self.name = context.annotations.names.get(id, "function").partition("(")[0]
        self.order = _layout_order(context, self.function)
        self.result_type = context.result_type(self.function.inst)
        self.names: dict[int, str] = {}
        self.after = ""
        self.result: Value = None
        self._incoming: dict[int, dict[int, int]] = {}

    def run(self, arguments: Sequence[Value]) -> Value:
        context, (first, *rest) = self.context, self.order.blocks
        caller = context.locals, context.line
        ids = (parameter.result_id for parameter in self.function.parameters)
        context.locals = dict(zip(ids, arguments, strict=True))
        if first.phis:
            raise MalformedError("a function's first block cannot have a phi")
        for block in rest:
            self._declare(block)
        last = self.order.blocks[-1]
        returns = [block for block in self.order.blocks if block.code[-1].name in _RETURNS]
        # A lone return at the end needs no block of its own to meet in.
        ends_in_place = returns == [last] and last.label.result_id in self.order.reachable
        if not self.is_entry and not ends_in_place:
            scalars, self.result = self._fresh(self.result_type)
            self.after = self.builder.add_block(f"{self.name}.end", scalars)
        if any(len(block.merge_targets) == 2 for block in rest):
            context.variables.scopes.read_function(self.name, list(self._flow()))
        outer = len(context.loops)
        for block in self.order.blocks:
            if context.loops[outer:][-1:] == [block.label.result_id]:
                context.loops.pop()
            if len(block.merge_targets) == 2:
                context.loops.append(block.merge_targets[0])
            if block is not first:
                self._enter(self.names[block.label.result_id])
            if block.label.result_id in self.order.reachable:
                context.variables.begin_turn(block.label.result_id, context.locals)
                self._translate(block)
            else:
                self._end(Unreachable())
        del context.loops[outer:]
        if self.after:
            self._enter(self.after)
        context.locals, context.line = caller
        return self.result

    def _flow(self) -> Iterator[FlowBlock]:
        heads: dict[int, int] = {}  # of the loops around a block, by their merge blocks
        for block in self.order.blocks:
            heads.pop(label := block.label.result_id, None)
            if len(block.merge_targets) == 2:
                heads[block.merge_targets[0]] = label
            if label in self.order.reachable:
                successors = _successors(self.context, block)
                yield FlowBlock(label, block.code, successors, tuple(heads.values()))

    def _fresh(self, type: Layout) -> tuple[list[Scalar], Value]:
        if type is VOID:
            return [], None
        access = self.context.access
        scalars: list[Scalar] = [access.new_scalar(leaf) for _, leaf in leaves(type)]
        return scalars, access.assemble(type, iter(scalars))

    def _declare(self, block: SourceBlock) -> None:
        context, label, parameters = self.context, block.label.result_id, []
        for phi in block.phis:
            context.visit(phi)
            scalars, context.locals[phi.result_id] = self._fresh(context.result_type(phi))
            parameters += scalars
            parents = zip(phi.operands[1::2], phi.operands[::2], strict=True)
            self._incoming[phi.result_id] = dict(parents)
        name = context.annotations.names.get(label) or f"{self.name}.{label}"
        self.names[label] = self.builder.add_block(name, parameters)

    def _enter(self, name: str) -> None:
        self.builder.move_to_end(name)
        self.s.block = name

    def _end(self, terminator: Terminator) -> None:
        self.builder.set_terminator(self.s.block, terminator)

    def _translate(self, block: SourceBlock) -> None:
        context, head = self.context, self.s.block
        *code, last = block.code
        for inst in code:
            context.visit(inst)
            self.s.may_contract = context.contraction.allows(inst)
            handler = CODE.get(inst.name) or PURE.get(inst.name)
            if inst.name == "FunctionCall":
                value = self._call(inst)
            elif handler is None:
                raise FeatureError(feature_of(inst.name))
            else:
                value = handler(context, inst)
            if inst.result_id and (value is not None or not inst.name.startswith("ExtInst")):
                if not isinstance(value, PushConstants):
                    value = conform(value, context.result_type(inst))
                context.locals[inst.result_id] = value
            self.s.need_room()
        context.visit(last)
        targets = [self.names[label] for label in block.merge_targets]
        if len(targets) == 2:
            self.builder.stamp_block(head)  # with the line of the loop's statement
            self.builder.set_merge(
                head, LoopMerge(targets[0], targets[1], unroll=block.copies_asked)
            )
        elif targets:
            self.builder.set_merge(self.s.block, SelectionMerge(*targets))
        self._terminate(block.label.result_id, last)

    def _call(self, inst: Inst) -> Value:
        arguments = self.context.operands(inst, 1)
        value = Inliner(self.context, self.functions, inst.operands[0], False).run(arguments)
        self.context.visit(inst)
        return value

    def _edge(self, source: int, target: int) -> Edge:
        context, arguments = self.context, []
        for phi in self.function.blocks[target].phis:
            if source not in self._incoming[phi.result_id]:
                raise MalformedError(f"phi %{phi.result_id} has no value for this block")
            value = context.value(self._incoming[phi.result_id][source])
            arguments += context.access.scalars(conform(value, context.result_type(phi)))
        return Edge(self.names[target], arguments)

    def _terminate(self, source: int, inst: Inst) -> None:
        context, words = self.context, inst.operands
        match inst.name:
            case "Branch":
                self._end(Jump(self._edge(source, words[0])))
            case "BranchConditional":
                condition = context.value(words[0])
                if not isinstance(condition, VFlag | FlagImm):
                    raise MalformedError("its condition must be a Boolean")
                self._end(Branch(condition, *(self._edge(source, n) for n in words[1:3])))
            case "Switch":
                self._switch(source, inst)
            case "Return" | "ReturnValue":
                self._return(conform(context.value(words[0]) if words else None, self.result_type))
            case "Unreachable":
                self._end(Unreachable())
            case _:
                raise FeatureError(feature_of(inst.name))

    def _switch(self, source: int, inst: Inst) -> None:
        """Emits a switch as a chain of tests.

        Lanes wait at their case's block, where fallthrough joins them.
        """
        s, selector, default = self.s, self.context.value(inst.operands[0]), inst.operands[1]
        cases: dict[int, list[int]] = {}
        for bits, label in _switch_cases(self.context, inst):
            if label != default:
                cases.setdefault(label, []).append(bits)
        for label, values in cases.items():
            tests = [s.test("eq", selector, Imm(bits, selector.type)) for bits in values]
            matches = tests[0]
            for test in tests[1:]:
                matches = s.combine("or", matches, test)
            rest = self.builder.add_block(f"{self.name}.{source}.case")
            self._end(Branch(matches, self._edge(source, label), rest))
            self._enter(rest)
        self._end(Jump(self._edge(source, default)))

    def _return(self, value: Value) -> None:
        if self.is_entry:
            self._end(EndThread())
        elif self.after:
            scalars = [] if value is None else self.context.access.scalars(value)
            self._end(Jump(Edge(self.after, scalars)))
        else:
            self.result = value
