"""Copies the turns of a loop in SSA form, and folds the constants that each copy comes to know.

A thread runs the earliest block that has lanes. So when the last block of a *region* sends lanes
back, none waits inside it, and a copy of the region that follows it runs with the same lanes as
another turn would.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import cast

import attrs

from ir import opcodes
from ir.analysis.lanes import key_of
from ir.analysis.loops import Loop, LoopNest
from ir.analysis.values import PURE, Values, is_bare
from ir.blocks import Block, Branch, Edge, Jump, LoopMerge, Terminator
from ir.folding import fold, fold_comparison
from ir.identities import Truth, apply_modifiers, simplify_logic, simplify_not
from ir.instruction import Instruction, Predicate, PredicateMode
from ir.operands import FlagImm, Imm, Null, Operand, Symbol, VFlag, VReg
from ir.passes.copy_propagation import may_stand_in
from ir.passes.editor import Editor
from ir.passes.rewrite import seen_as, with_sources, with_writes
from ir.passes.ssa import build_ssa
from ir.passes.unreachable import finish_reachable, with_valid_merges
from ir.program import Program

_ON_NUMBERS = frozenset(opcode for opcode in PURE if opcode.types) - {opcodes.UNIFORM}
_LOGIC = {opcodes.FLAG_AND: "and", opcodes.FLAG_OR: "or", opcodes.FLAG_XOR: "xor"}
_DEEPEST = 8  # loops in a nest that is copied, which bounds the recursion and the attempts
_BRANCH_SIZE = 2  # instructions, with the one at which lanes meet again


@attrs.define(eq=False)
class Draft:
    """A block of a copy. With a predicate, the lanes that it chooses take the first link."""

    block: Block  # the original
    parameters: Sequence[Operand] = ()
    code: list[Instruction] = attrs.Factory(list)
    links: list[Link] = attrs.Factory(list)
    predicate: Predicate | None = None
    follows: Draft | None = None  # the only way here
    latch: Draft | None = None  # the last that leads back here
    unroll: int | None = None
    name: str = ""


@attrs.define(eq=False)
class Link:
    """An edge of a copy. Until it gets a `target`, it leads to the original's."""

    draft: Draft
    source: int
    to: int
    arguments: Sequence[Operand]
    target: Draft | None = None
    passed: Sequence[Operand] = ()  # the arguments that the target takes
    leaving: dict[int, Operand] = attrs.Factory(dict)  # what is read after the loop, by old key


def find_regions(program: Program) -> dict[int, Loop]:
    """The loops that can be copied, by head.

    The region of such a loop is the layout from its head to its one latch. It is entered only at
    the head, from above, and left only downward. It also holds the blocks that lead to a break.
    """
    values = Values(program)
    graph, blocks = values.graph, program.blocks

    @functools.cache
    def is_regular(number: int) -> bool:
        block = blocks[number]
        return (
            graph.immediate.get(number, number) < number
            and all(to > number or graph.dominates(to, number) for to in graph.successors[number])
            and all(map(values.is_value, block.parameters))
            and all(may_stand_in(values, a) for edge in block.edges for a in edge.arguments)
        )

    def is_region(loop: Loop) -> bool:
        head, last = loop.head, loop.blocks[-1]
        return (
            loop.latches == [last]
            and loop.blocks[0] == head
            and all(entry < head for entry in loop.entries)
            and all(
                is_regular(at)
                and min(graph.successors[at], default=head) >= head
                and (at == head or all(head <= b <= last for b in graph.predecessors[at]))
                for at in range(head, last + 1)
            )
        )

    loops, heights = LoopNest(program).loops, dict[Loop, int]()
    for loop in loops:
        heights[loop] = 1 + max((heights[inner] for inner in loop.children), default=0)
    return {loop.head: loop for loop in loops if heights[loop] <= _DEEPEST and is_region(loop)}


class Copier(Editor):
    """An editor that replaces regions by copies of their turns. Subclasses choose the copies."""

    def __init__(self, program: Program, regions: dict[int, Loop]) -> None:
        super().__init__(program)
        self.values, self.regions = Values(program), regions
        self.drafts: list[Draft] = []
        self.size = 0  # of the copies, in instructions that are likely to stay: no `index` does
        self.work = 0  # the instructions that have been read, for copies given up too
        self.folded_branches: dict[Loop | None, int] = defaultdict(int)
        self._nest = LoopNest(program)
        self._now: dict[int, Operand] = {}  # what stands for each value in the present copy
        self._private = {Symbol(array.name) for array in program.private_arrays}
        self._fixed_offsets: set[int] = set()
        self._sums: dict[int, list[Operand]] = {}  # the sources of a value plus a constant
        self._replaced: dict[int, tuple[Loop, list[Draft]]] = {}

    def expand(self, loop: Loop, links: list[Link]) -> list[Link] | None:
        """Copies a loop that `links` enter, and gives the links that leave it; or declines."""
        raise NotImplementedError

    def replace_loops(self) -> Program:
        """The program with each loop expanded, or else the loops inside it."""
        done = -1
        for head, loop in sorted(self.regions.items()):
            if head > done and self._replace_loop(loop):
                done = loop.blocks[-1]
        return self._finish_copies() if self._replaced else self.program

    def forget_registers(self, count: int) -> None:
        """Drops the registers of copies that were given up, so that `count` are left."""
        for key in range(count, len(self.registers)):
            self._fixed_offsets.discard(key)
            self._sums.pop(key, None)
        del self.registers[count:]

    def _replace_loop(self, loop: Loop) -> bool:
        """Expands a loop that is in no copy. Tells whether that was done."""
        head = self.program.blocks[loop.head]
        self._now, registers = {}, len(self.registers)
        entry = Draft(head, [self._renew(parameter) for parameter in head.parameters])
        edges = [e for at in loop.entries for e in self.program.blocks[at].edges]
        given = zip(*(edge.arguments for edge in edges if edge.target == head.name), strict=True)
        arguments = [
            each[0] if len(set(each)) == 1 and may_stand_in(self.values, each[0]) else own
            for each, own in zip(given, entry.parameters, strict=True)
        ]
        entry.links, entry.name = [Link(entry, loop.head, loop.head, arguments)], head.name
        self.drafts = [entry]
        exits = self.expand(loop, entry.links)
        if exits is None:
            self.forget_registers(registers)
            return False
        for key in {key: None for link in exits for key in link.leaving}:
            self._write_on_leaving(exits, key, self._operand(key))
        self._replaced[loop.head] = loop, self.drafts
        return True

    def copy_turn(
        self,
        loop: Loop,
        links: list[Link],
        exits: list[Link],
        stays: Mapping[int, bool],
        *,
        repeats: bool = False,
    ) -> list[Link]:
        """Copies one turn, adds to `exits`, and gives the link to the next turn if there is one.

        `stays` tells, for blocks that end in a test, whether all lanes stay in the loop or none.
        With `repeats`, the copy of the head is one that `close` can lead back to.
        """
        head, last = loop.head, loop.blocks[-1]
        arriving: dict[int, list[Link]] = defaultdict(list)
        heads: dict[int, Draft] = {}
        at = head
        while at <= last:
            inner = self.regions.get(at) if at != head else None
            if not links:
                onward = []
            elif inner and (left := self.expand(inner, links)) is not None:
                self._merge_leaving(left)
                onward, at = left, inner.blocks[-1]
            else:
                is_head = repeats if at == head else max(self.values.graph.predecessors[at]) >= at
                heads[at] = draft = self._copy_block(at, links, is_head)
                if at in stays:
                    draft.links = [k for k in draft.links if (k.to in loop.members) == stays[at]]
                    draft.predicate = None
                self.size += _BRANCH_SIZE * (len(draft.links) > 1)
                onward = draft.links
            for link in onward:
                if link.to > last:
                    self.leave(loop, link, exits)
                elif head < link.to <= at:
                    self.close(link, heads[link.to])
                else:
                    arriving[link.to].append(link)
            at += 1
            links = arriving.pop(at, [])
        return arriving[head]

    def leave(self, loop: Loop, link: Link, exits: list[Link]) -> None:
        """Adds a link to a loop's exits, with the values that are read after it."""
        dominates, defined = self.values.graph.dominates, self.values.def_blocks
        link.leaving = {
            key: self._now[key]
            for key in self._read_after[loop.head]
            if dominates(defined[key], link.source)
        }
        exits.append(link)

    def close(self, link: Link, head: Draft) -> None:
        """Leads a link back to the copy of a loop's head."""
        link.target, link.passed, head.latch = head, link.arguments, link.draft

    def current(self, operand: Operand) -> Operand:
        """What an operand with no source modifier reads in the present copy."""
        new = self._now.get(key_of(operand), operand)
        return seen_as(new, operand.type) if type(operand) is VReg else new

    def _finish_copies(self) -> Program:
        old = self.program.blocks
        blocks: list[Block] = []
        moved: dict[str, str] = {}
        at = 0
        while at < len(old):
            if at in self._replaced:
                loop, drafts = self._replaced[at]
                end = loop.blocks[-1] + 1
                moved.update((block.name, old[at].name) for block in old[at + 1 : end])
                blocks += self._finish_drafts(drafts, old[end].name if end < len(old) else "")
                at = end
            else:
                blocks.append(old[at])
                at += 1
        return build_ssa(finish_reachable(self, with_valid_merges(blocks, moved)))

    def _copy_block(self, number: int, links: list[Link], is_head: bool) -> Draft:
        block = self.program.blocks[number]
        draft = self.open_draft(block, links, is_head)
        self.work += len(block.instructions) + 1
        for step in block.instructions:
            self._copy_instruction(step)
        end, current = block.terminator, self.current
        edges = list(zip(block.edges, self.values.graph.successors[number], strict=True))
        if isinstance(end, Branch):
            test = end.predicate
            flag = cast("Truth", current(test.flag))
            if isinstance(flag, FlagImm) and test.mode is PredicateMode.lane:
                edges = [edges[flag.value == test.invert]]
                self.folded_branches[self._nest.innermost[number]] += 1
            else:
                draft.predicate = Predicate(flag, test.invert, test.mode, test.group)
        draft.links = [Link(draft, number, to, [*map(current, e.arguments)]) for e, to in edges]
        return draft

    def open_draft(self, block: Block, links: list[Link], is_head: bool = False) -> Draft:
        """Starts a copy of a block. It drops the parameters for which `links` agree."""
        draft, kept = Draft(block), []
        for place, parameter in enumerate(block.parameters):
            first = links[0].arguments[place]
            if is_head or any(link.arguments[place] != first for link in links[1:]):
                kept.append(place)
            else:
                self._now[key_of(parameter)] = first
        draft.parameters = [self._renew(block.parameters[place]) for place in kept]
        for link in links:
            link.target, link.passed = draft, [link.arguments[place] for place in kept]
        if len(links) == 1 and not is_head:
            draft.follows = links[0].draft
        elif is_head and isinstance(block.merge, LoopMerge):
            draft.unroll = block.merge.unroll
        self.drafts.append(draft)
        self.code = draft.code
        return draft

    def _copy_instruction(self, step: Instruction) -> None:
        self.location = step.location
        sources = [self._read(source) for source in step.sources]
        if step.opcode in PURE and len(step.results) == 1:
            result = step.modifier.flag if step.modifier else step.results[0]
            if self.values.is_value(result) and (known := self._fold(step, sources)):
                self._now[key_of(result)] = known
                return
        is_sum = step.opcode is opcodes.ADD and self._regroup_sum(step, sources)
        copy = with_writes(with_sources(step, sources), self._renew)
        if is_sum:
            self._sums[key_of(copy.results[0])] = sources
        if step.predicate:
            flag = self.current(step.predicate.flag)
            copy = attrs.evolve(copy, predicate=attrs.evolve(step.predicate, flag=flag))  # type: ignore[arg-type]
        self.code.append(copy)
        # A private array's element at a fixed offset is about to become a register.
        if step.opcode is opcodes.INDEX:
            if all(map(self._is_fixed, sources[:2])):
                self._fixed_offsets.add(key_of(copy.results[0]))
        elif not (
            step.opcode.is_access and sources[0] in self._private and self._is_fixed(sources[1])
        ):
            self.size += 1

    def _regroup_sum(self, step: Instruction, sources: list[Operand]) -> bool:
        """Makes (x + a) + b into x + (a + b). Tells whether this is a value plus a constant."""
        value, constant = sources
        if not (isinstance(value, VReg) and isinstance(constant, Imm) and value.type.is_integer):
            return False
        if not (self.values.is_value(step.results[0]) and self._is_value(value) and is_bare(step)):
            return False
        if inner := self._sums.get(value.index):
            total = cast("Imm", inner[1]).bits + constant.bits
            sources[:] = seen_as(inner[0], value.type), Imm.of(total, constant.type)
        return True

    def _is_fixed(self, offset: Operand) -> bool:
        return type(offset) is Imm or key_of(offset) in self._fixed_offsets

    def _read(self, source: Operand) -> Operand:
        if type(source) is not VReg or not (source.negate or source.absolute):
            return self.current(source)
        new = self._now.get(source.index)
        if new is None:
            return source
        new = seen_as(new, source.type)
        if isinstance(new, Imm):
            register = self.register(source.type)
            self.copy(register, new)
            new = register
        return attrs.evolve(new, negate=source.negate, absolute=source.absolute)

    def _fold(self, step: Instruction, sources: list[Operand]) -> Operand | None:
        """What an instruction gives for these sources, if that takes no instruction."""
        opcode, result = step.opcode, step.results[0]
        if opcode is opcodes.MOV and not (step.saturate or step.modifier):
            return self._fold_negation(step)
        if not any(type(source) in (Imm, FlagImm) for source in sources) or not is_bare(step):
            return None
        known: object = None
        if opcode is opcodes.SELECT:
            known = sources[2 - sources[0].value] if isinstance(sources[0], FlagImm) else None
        elif opcode is opcodes.FLAG_NOT:
            known = simplify_not(cast("Truth", sources[0]))
        elif opcode in _LOGIC:
            known = simplify_logic(_LOGIC[opcode], *cast("list[Truth]", sources))
        elif opcode in _ON_NUMBERS and all(type(source) is Imm for source in sources):
            constants = cast("list[Imm]", sources)
            if step.modifier and isinstance(result, Null):
                a, b = constants
                condition = step.modifier.condition.value
                known = FlagImm(fold_comparison(condition, a, b, self.float_mode))
            elif isinstance(result, VReg) and not step.modifier:
                known = fold(opcode.name, result.type, constants, mode=self.float_mode)
        if isinstance(known, Imm | FlagImm):
            return known
        is_new = isinstance(known, VReg | VFlag) and self._is_value(known)
        return cast("Operand", known) if is_new else None

    def _fold_negation(self, step: Instruction) -> Imm | None:
        (source,), (result,) = step.sources, step.results
        known = self._now.get(key_of(source))
        if not (isinstance(known, Imm) and isinstance(source, VReg) and isinstance(result, VReg)):
            return None
        if source.type is not result.type or not source.type.is_integer:
            return None
        seen = Imm(known.bits, source.type)
        return apply_modifiers(seen, negate=source.negate, absolute=source.absolute)

    def _is_value(self, operand: VReg | VFlag) -> bool:
        program = self.program
        known = len(program.registers) if isinstance(operand, VReg) else program.flag_count
        return operand.index >= known or self.values.is_value(operand)

    def _renew(self, written: Operand) -> Operand:
        """A new register or flag for a value. What is no value is shared by all copies."""
        key = key_of(written)
        if key not in self.values.definitions:
            return written
        if isinstance(written, VReg):
            self.registers.append(self.registers[key])
            self._now[key] = VReg(len(self.registers) - 1, written.type)
        else:
            self._now[key] = self.flag()
        return self._now[key]

    def _operand(self, key: int) -> VReg | VFlag:
        return VReg(key, self.registers[key].type) if key >= 0 else VFlag(~key)

    def _merge_leaving(self, exits: list[Link]) -> None:
        """Makes each value of a copied loop stand for what it was at the exit that a lane took."""
        for key in {key: None for link in exits for key in link.leaving}:
            versions = {link.leaving[key] for link in exits if key in link.leaving}
            if len(versions) == 1:
                self._now[key] = versions.pop()
            else:
                self._write_on_leaving(exits, key, self._renew(self._operand(key)))

    def _write_on_leaving(self, exits: list[Link], key: int, variable: Operand) -> None:
        for link in exits:
            if (value := link.leaving.get(key)) is not None:
                self.code, self.location = link.draft.code, link.draft.block.location
                self.copy(
                    variable, seen_as(value, variable.type) if type(variable) is VReg else value
                )

    @functools.cached_property
    def _read_after(self) -> dict[int, list[int]]:
        """For each region, its values that are read outside it."""
        values = self.values
        readers: dict[int, list[int]] = defaultdict(list)
        for number, block in enumerate(self.program.blocks):
            reads = [source for step in block.instructions for source in step.reads()]
            reads += block.terminator.reads() if block.terminator else ()
            for key in values.read_elsewhere.intersection(map(key_of, reads)):
                readers[key].append(number)
        defined: dict[int, list[int]] = defaultdict(list)
        for key in sorted(readers.keys() & values.definitions.keys()):
            defined[values.def_blocks[key]].append(key)
        return {
            head: [
                key
                for number in range(head, loop.blocks[-1] + 1)
                for key in defined[number]
                if readers[key][0] < head or readers[key][-1] > loop.blocks[-1]
            ]
            for head, loop in self.regions.items()
        }

    def _finish_drafts(self, drafts: list[Draft], following: str) -> list[Block]:
        """Makes blocks of drafts. One that only goes on from the draft before it joins that."""
        runs: list[list[Draft]] = []
        for draft in drafts:
            if runs and draft.follows is runs[-1][-1] and len(runs[-1][-1].links) == 1:
                draft.name = runs[-1][0].name
                runs[-1].append(draft)
            else:
                draft.name = draft.name or self.block_name(draft.block.name)
                runs.append([draft])
        names = [run[0].name for run in runs]
        after = dict(zip(names, [*names[1:], following], strict=True))
        return [
            Block(
                first.name,
                first.parameters,
                [step for draft in (first, *rest) for step in draft.code],
                self._finish_terminator(rest[-1] if rest else first),
                LoopMerge(after[first.latch.name], first.latch.name, unroll=first.unroll)
                if first.latch
                else None,
                location=first.block.location,
            )
            for first, *rest in runs
        ]

    def _finish_terminator(self, draft: Draft) -> Terminator:
        old = draft.block.terminator
        assert old is not None
        edges = [
            Edge(link.target.name, link.passed)
            if link.target
            else Edge(self.program.blocks[link.to].name, link.arguments)
            for link in draft.links
        ]
        if draft.predicate:
            return Branch(draft.predicate, edges[0], edges[1], location=old.location)
        return Jump(edges[0], location=old.location) if edges else old
