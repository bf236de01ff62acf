"""Simplifies the control-flow graph: jump threading, if-conversion and the merging of blocks.

None of them changes which lanes run an instruction together.

An empty block that sends lanes forward only moves them on before their target can run. A block
whose only predecessor jumps to it from just above runs next, with the same lanes.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

from ir import opcodes
from ir.analysis.lanes import key_of
from ir.analysis.values import PURE, Values
from ir.blocks import Block, Branch, Edge, Jump, Terminator
from ir.instruction import Instruction, PredicateMode
from ir.operands import FlagImm, Imm, Null, Operand, VFlag, VReg
from ir.passes.base import Pass
from ir.passes.copy_propagation import propagate_values
from ir.passes.editor import Editor
from ir.passes.rewrite import same, seen_as, with_edges
from ir.passes.unreachable import finish_reachable, with_valid_merges
from ir.program import Program, Property

_MOST_ROUNDS = 4  # a merged block's parameters become copies, which can hide an empty block
# An if, an else and an endif cost three, and a selection's results often a move in each arm.
_MOST_SPECULATED = 6
_MOST_IN_TEST = 6  # of the second of two tests
_COSTLY = frozenset(
    opcodes.OPCODES[name]
    for name in "quotient remainder mul_high div rcp sqrt rsqrt exp2 log2 pow sin cos".split()  # noqa: SIM905
)


class _Node:
    """A block that is being changed."""

    def __init__(self, block: Block, place: int) -> None:
        self.block, self.place = block, place
        self.code = deque(block.instructions)
        assert block.terminator is not None
        self.terminator: Terminator = block.terminator
        self.merge = block.merge
        self.entries = 0  # edges that lead here
        self.heads_loop = False
        self.next = place + 1  # no block that is left lies before this place

    def finish(self) -> Block:
        old, code = self.block, list(self.code)
        if self.terminator is old.terminator and same(code, old.instructions):
            return old
        return Block(
            old.name, old.parameters, code, self.terminator, self.merge, location=old.location
        )


class _Round(Editor):
    """One round of simplification, from the last block to the first."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.values = Values(program)
        self._made: set[int] = set()  # new values
        self._moved: dict[str, str] = {}
        self._nodes = [_Node(block, place) for place, block in enumerate(program.blocks)]
        self._named = {node.block.name: node for node in self._nodes}
        for node, sources in zip(self._nodes, self.values.graph.predecessors, strict=True):
            node.entries = len(sources) + (node.place == 0)
            node.heads_loop = any(source >= node.place for source in sources)

    def simplify(self) -> Program:
        for node in reversed(self._nodes):
            while node.entries and (
                self._thread_jumps(node)
                or self._if_convert(node)
                or self._join_tests(node)
                or self._merge(node)
            ):
                pass
        blocks = [node.finish() for node in self._nodes if node.entries]
        if same(blocks, self.program.blocks):
            return self.program
        return finish_reachable(self, with_valid_merges(blocks, self._moved))

    def _is_stable(self, operand: Operand) -> bool:
        return self.values.is_stable(operand) or key_of(operand) in self._made

    def _end_with(self, node: _Node, terminator: Terminator) -> None:
        """Gives a block a new terminator, and removes the blocks that nothing then leads to."""
        for edge in terminator.edges:
            self._named[edge.target].entries += 1
        lost, node.terminator = list(node.terminator.edges), terminator
        while lost:
            target = self._named[lost.pop().target]
            target.entries -= 1
            if not target.entries:
                lost += target.terminator.edges

    def _leads_on(self, node: _Node, edge: Edge) -> bool:
        """Whether the lanes that leave a block by this edge could as well take it sooner."""
        return self._named[edge.target].place > node.place and self._is_movable(edge)

    def _is_movable(self, edge: Edge) -> bool:
        parameters = self._named[edge.target].block.parameters
        return all(map(self._is_stable, (*edge.arguments, *parameters)))

    def _thread_jumps(self, node: _Node) -> bool:
        """Threads a block's edges past empty blocks; tells whether any changed."""
        edges = [self._past_empty_block(node, edge) for edge in node.terminator.edges]
        if same(edges, node.terminator.edges):
            return False
        self._end_with(node, with_edges(node.terminator, edges))
        return True

    def _past_empty_block(self, node: _Node, edge: Edge) -> Edge:
        empty = self._named[edge.target]
        if empty.code or not self._is_movable(edge):
            return edge
        given = dict(zip(map(key_of, empty.block.parameters), edge.arguments, strict=True))
        onward = self._known_edge(node, edge, given)
        if not (onward and self._leads_on(empty, onward)):
            return edge
        target = self._named[onward.target]
        if target.heads_loop and isinstance(node.terminator, Branch):
            return edge  # it costs nothing, and is the place for what leaves the loop
        if not self.values.read_elsewhere.isdisjoint(given):
            return edge

        def passed(operand: Operand) -> Operand:
            argument = given.get(key_of(operand), operand)
            return seen_as(argument, operand.type) if isinstance(operand, VReg) else argument

        if isinstance(empty.terminator, Jump):
            self._moved[edge.target] = onward.target
        target.heads_loop |= node.place >= target.place
        return Edge(onward.target, map(passed, onward.arguments))

    def _known_edge(self, node: _Node, edge: Edge, given: dict[int, Operand]) -> Edge | None:
        """The way out of an empty block for all lanes that come along `edge`, as after `a && b`."""
        first, second = node.terminator, self._named[edge.target].terminator
        if isinstance(second, Jump):
            return second.edge
        if not isinstance(second, Branch) or second.predicate.mode is not PredicateMode.lane:
            return None
        flag = given.get(key_of(second.predicate.flag), second.predicate.flag)
        if isinstance(flag, FlagImm):
            holds = flag.value
        elif (
            isinstance(first, Branch)
            and first.predicate.flag == flag
            and self.values.is_value(flag)
            and first.taken is not first.otherwise
        ):
            holds = (edge is first.taken) != first.predicate.invert
        else:
            return None
        return second.taken if holds != second.predicate.invert else second.otherwise

    def _if_convert(self, node: _Node) -> bool:
        """If-converts a branch whose sides meet at once, or after a little pure code."""
        branch = node.terminator
        if not isinstance(branch, Branch):
            return False
        test = branch.predicate
        if isinstance(test.flag, FlagImm) or branch.taken == branch.otherwise:
            holds = test.flag == FlagImm(not test.invert)
            self._end_with(node, Jump(branch.edges[not holds], location=branch.location))
            return True
        if test.mode is not PredicateMode.lane or not self._is_stable(test.flag):
            return False
        (first, yes), (second, no) = (self._side(node, edge) for edge in branch.edges)
        if yes.target != no.target:
            return False
        if not (self._is_movable(yes) and self._is_movable(no)):
            return False
        pairs = list(zip(yes.arguments, no.arguments, strict=True))
        if len(first) + len(second) + sum(a != b for a, b in pairs) > _MOST_SPECULATED:
            return False
        self.code, self.location = [*first, *second], branch.location
        arguments = [
            self._choice(test.flag, *(pair[::-1] if test.invert else pair)) for pair in pairs
        ]
        node.code.extend(self.code)
        self._end_with(node, Jump(Edge(yes.target, arguments), location=branch.location))
        return True

    def _join_tests(self, node: _Node) -> bool:
        """Makes one branch of two in a row that send lanes to the same place, as `a && b` does."""
        first = node.terminator
        if not (isinstance(first, Branch) and self._is_lane_test(first)):
            return False
        arm = self._following(node)
        if arm is None or arm.entries != 1 or arm.block.parameters or arm.heads_loop:
            return False
        second, targets = arm.terminator, [edge.target for edge in first.edges]
        if not (isinstance(second, Branch) and self._is_lane_test(second)):
            return False
        if arm.block.name not in targets or second.taken.target == second.otherwise.target:
            return False
        side = 1 - targets.index(arm.block.name)
        early = first.edges[side]
        late = next((at for at, e in enumerate(second.edges) if e.target == early.target), None)
        if late is None or not (
            self._leads_on(arm, early) and self._is_movable(second.edges[late])
        ):
            return False
        pairs = list(zip(early.arguments, second.edges[late].arguments, strict=True))
        if len(arm.code) + 2 * sum(a != b for a, b in pairs) > _MOST_IN_TEST:
            return False
        if not all(map(self._is_cheap, arm.code)):
            return False
        self.code, self.location = list(arm.code), second.location
        passes = self._flag_for(first, 1 - side)
        both = self._logic("and", passes, self._flag_for(second, 1 - late))
        leaving = Edge(early.target, [self._choice(passes, b, a) for a, b in pairs])
        assert isinstance(both, VFlag)
        node.code.extend(self.code)
        self._moved[arm.block.name] = node.block.name
        self._end_with(node, Branch(both, second.edges[1 - late], leaving, location=first.location))
        return True

    def _is_lane_test(self, branch: Branch) -> bool:
        test = branch.predicate
        return (
            test.mode is PredicateMode.lane
            and type(test.flag) is VFlag
            and self._is_stable(test.flag)
        )

    def _flag_for(self, branch: Branch, side: int) -> Operand:
        """Emits the flag of the lanes that take one of a branch's edges."""
        test = branch.predicate
        return self._logic("not", test.flag) if test.invert != bool(side) else test.flag

    def _following(self, node: _Node) -> _Node | None:
        """The next block in the layout that is left."""
        nodes = self._nodes
        while node.next < len(nodes) and not nodes[node.next].entries:
            node.next = nodes[node.next].next
        return nodes[node.next] if node.next < len(nodes) else None

    def _side(self, node: _Node, edge: Edge) -> tuple[Sequence[Instruction], Edge]:
        """What may run for all lanes on one side of a branch, and the edge that follows it."""
        arm = self._named[edge.target]
        if (
            arm.entries == 1
            and arm.place > node.place
            and not arm.block.parameters
            and len(arm.code) <= _MOST_SPECULATED
            and isinstance(arm.terminator, Jump)
            and self._leads_on(arm, arm.terminator.edge)
            and all(map(self._is_cheap, arm.code))
        ):
            return arm.code, arm.terminator.edge
        return (), edge

    def _is_cheap(self, step: Instruction) -> bool:
        written = [operand for operand in step.writes() if not isinstance(operand, Null)]
        return (
            step.opcode in PURE
            and step.opcode not in _COSTLY
            and all(map(self._is_stable, (*step.reads(), *written)))
        )

    def _choice(self, flag: Operand, yes: Operand, no: Operand) -> Operand:
        """Emits the choice between two edge arguments, which are numbers or flags."""
        if yes == no:
            return yes
        if isinstance(yes, VReg | Imm):
            chosen: Operand = self.value("select", yes.type, flag, yes, no)
            self._made.add(key_of(chosen))
            return chosen
        if no in (flag, FlagImm(False)):
            return self._logic("and", flag, yes)
        if yes in (flag, FlagImm(True)):
            return self._logic("or", flag, no)
        unless = self._logic("not", flag)
        if yes == FlagImm(False):
            return self._logic("and", unless, no)
        if no == FlagImm(True):
            return self._logic("or", unless, yes)
        return self._logic("or", self._logic("and", flag, yes), self._logic("and", unless, no))

    def _logic(self, name: str, *flags: Operand) -> Operand:
        flag = self.logic(name, *flags)
        self._made.add(key_of(flag))
        return flag

    def _merge(self, node: _Node) -> bool:
        """Merges a block with the next in the layout, if its jump is the only way there."""
        if not isinstance(node.terminator, Jump):
            return False
        edge = node.terminator.edge
        below = self._named[edge.target]
        parameters = below.block.parameters
        if below is not self._following(node) or below.entries != 1:
            return False
        if not all(map(self.values.is_value, parameters)):
            return False
        self.code, self.location = list(node.code), node.terminator.location
        for parameter, argument in zip(parameters, edge.arguments, strict=True):
            self.copy(parameter, argument)
        below.code.extendleft(reversed(self.code))
        node.code, node.terminator, below.entries = below.code, below.terminator, 0
        if not (node.heads_loop and node.merge):
            node.merge = below.merge
        self._moved[edge.target] = node.block.name
        return True


def _simplify(program: Program) -> Program:
    program = finish_reachable(Editor(program), program.blocks)
    for _ in range(_MOST_ROUNDS):
        simpler = _Round(program).simplify()
        if simpler is program:
            break
        program = propagate_values(simpler)
    return program


simplify_control_flow = Pass("simplify-control-flow", _simplify, needs=Property.CALLS)
