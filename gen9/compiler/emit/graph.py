"""The program's blocks, rearranged into shapes that the EU's branches can spell.

The same lanes run the same instructions in the same order. Afterwards:

- one node, the last, ends the thread;
- a divergent branch goes backward on at most one edge, and then to the next node on the other;
- no lane stops at a block with no code just to be sent on.
"""

from __future__ import annotations

from collections import Counter

import attrs

import ir
from gen9.compiler.emit.encoding import refusal
from ir.analysis.waiting import is_uniform, waiting_sets
from ir.blocks import Terminator
from ir.text.printer import format_terminator


@attrs.define(eq=False)
class Node:
    """A basic block. With a predicate, the lanes that it chooses go to the first of two targets."""

    block: ir.Block  # the one that it is, or was made for
    instructions: tuple[ir.Instruction, ...] = ()
    targets: list[Node] = attrs.field(factory=list, repr=False)
    predicate: ir.Predicate | None = None
    diverges: bool = False
    traps: bool = False
    index: int = 0
    waiting: int = 0  # a bit for each later node at which lanes may wait while this one runs

    @property
    def location(self) -> ir.Location | None:
        return self.block.terminator.location if self.block.terminator else None

    @property
    def only_jumps(self) -> bool:
        return not self.instructions and len(self.targets) == 1

    @property
    def repeats(self) -> bool:
        return any(target.index <= self.index for target in self.targets)

    def go_to(self, targets: list[Node]) -> None:
        if len(targets) == 1 or (targets and targets[0] is targets[1]):
            targets, self.predicate, self.diverges = targets[:1], None, False
        self.targets = targets


def build_flow_graph(program: ir.Program) -> list[Node]:
    """The nodes of a program, in layout order."""
    nodes = _nodes(program)
    for step in (
        _drop_unreachable,
        _skip_forward_stops,
        _skip_backward_stops,
        _split_backward_forks,
        _add_landings,
    ):
        nodes = step(_renumber(nodes))
    skeleton = [
        ir.Block(str(node.index), terminator=_terminator(node)) for node in _renumber(nodes)
    ]
    waiting = waiting_sets(attrs.evolve(program, blocks=skeleton))
    for node, others in zip(nodes, waiting, strict=True):
        node.waiting = others
    return nodes


def _renumber(nodes: list[Node]) -> list[Node]:
    for index, node in enumerate(nodes):
        node.index = index
    return nodes


def _terminator(node: Node) -> Terminator:
    names = [str(target.index) for target in node.targets]
    if node.predicate:
        return ir.Branch(node.predicate, names[0], names[1])
    return ir.Jump(names[0]) if names else ir.EndThread()


def _nodes(program: ir.Program) -> list[Node]:
    blocks = program.blocks
    named = {block.name: Node(block, block.instructions) for block in blocks}
    ending = (block for block in reversed(blocks) if isinstance(block.terminator, ir.EndThread))
    end = Node(next(ending, blocks[-1]))
    for node in named.values():
        terminator = node.block.terminator
        targets = [named[edge.target] for edge in node.block.edges]
        if isinstance(terminator, ir.EndThread):
            targets = [end]
        elif isinstance(terminator, ir.Unreachable):
            node.traps = True
        elif not _has_machine_form(terminator):
            raise refusal(format_terminator(terminator, program), node.location)
        elif isinstance(terminator, ir.Branch):
            predicate = terminator.predicate
            if isinstance(predicate.flag, ir.FlagImm):
                targets = [targets[predicate.flag.value == predicate.invert]]
            node.predicate, node.diverges = predicate, not is_uniform(node.block, program.width)
        node.go_to(targets)
    return [Node(blocks[0], targets=[named[blocks[0].name]]), *named.values(), end]


def _has_machine_form(terminator: Terminator | None) -> bool:
    if isinstance(terminator, ir.Branch) and isinstance(terminator.predicate.flag, ir.VFlag):
        return False
    return isinstance(terminator, ir.Jump | ir.Branch) and not any(
        edge.arguments for edge in terminator.edges
    )


def _drop_unreachable(nodes: list[Node]) -> list[Node]:
    seen, pending = {nodes[0], nodes[-1]}, [nodes[0]]
    while pending:
        fresh = [target for target in pending.pop().targets if target not in seen]
        seen.update(fresh)
        pending += fresh
    return [node for node in nodes if node in seen]


def _skip_forward_stops(nodes: list[Node]) -> list[Node]:
    """Drops empty nodes that only send lanes forward.

    Nothing later runs before such a stop, so its lanes may as well wait at its target.
    """
    onward: dict[Node, Node] = {}
    kept: list[Node] = []
    for node in reversed(nodes):
        node.go_to([onward.get(target, target) for target in node.targets])
        is_stop = node.index > 0 and node.only_jumps and not node.repeats
        # The stop after a loop stays: it is where `break` leaves lanes.
        if is_stop and (node.targets[0] is kept[-1] or not nodes[node.index - 1].repeats):
            onward[node] = node.targets[0]
        else:
            kept.append(node)
    for node in kept:
        node.go_to([onward.get(target, target) for target in node.targets])
    return kept[::-1]


def _skip_backward_stops(nodes: list[Node]) -> list[Node]:
    """Drops empty nodes that only send back the lanes of the node before them.

    Such a stop gathers no other lanes, and so holds none up.
    """
    arrivals = Counter(target for node in nodes for target in node.targets)
    kept = nodes[:1]
    for node in nodes[1:]:
        last = kept[-1]
        is_stop = node.only_jumps and node.targets[0].index < node.index and arrivals[node] == 1
        if is_stop and node in last.targets and not (last.diverges and last.repeats):
            last.go_to([node.targets[0] if target is node else target for target in last.targets])
        else:
            kept.append(node)
    return kept


def _split_backward_forks(nodes: list[Node]) -> list[Node]:
    """Moves each divergent branch with two backward edges to a new node at the earlier target.

    Lanes cannot be left behind the thread: all go back together, and part ways there.
    """
    forks: dict[Node, list[Node]] = {}
    for node in nodes:
        if node.diverges and all(target.index <= node.index for target in node.targets):
            fork = Node(node.block, (), node.targets, node.predicate, diverges=True)
            forks.setdefault(min(node.targets, key=lambda target: target.index), []).append(fork)
            node.go_to([fork])
    return [each for node in nodes for each in (*forks.get(node, ()), node)]


def _add_landings(nodes: list[Node]) -> list[Node]:
    """Adds a node right after a backward branch, where the lanes that it does not take wait."""
    result = []
    for node in nodes:
        result.append(node)
        if node.diverges and node.repeats:
            side = node.targets[1].index > node.index
            if node.targets[side].index > node.index + 1:
                result.append(Node(node.block, targets=[node.targets[side]], index=node.index + 1))
                node.targets[side] = result[-1]
    return result
