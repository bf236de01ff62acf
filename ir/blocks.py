"""Blocks, the edges between them, and functions. Blocks are known by name in their function."""

from __future__ import annotations

from typing import TypeAlias

import attrs

from ir.fields import as_tuple
from ir.instruction import Instruction, Predicate, as_predicate
from ir.location import Location
from ir.operands import Operand
from ir.types import Type


@attrs.frozen
class Edge:
    """A way from a terminator to a block.

    Lanes that take it copy `arguments` to the target's parameters, all at once.
    """

    target: str
    arguments: tuple[Operand, ...] = attrs.field(default=(), converter=as_tuple)


def _as_edge(target: Edge | str) -> Edge:
    return target if isinstance(target, Edge) else Edge(target)


@attrs.frozen
class _Terminator:
    location: Location | None = attrs.field(default=None, eq=False, repr=False, kw_only=True)

    @property
    def edges(self) -> tuple[Edge, ...]:
        """The edges that lead on to other blocks."""
        return ()

    def reads(self) -> tuple[Operand, ...]:
        """The arguments of its edges."""
        return tuple(argument for edge in self.edges for argument in edge.arguments)


@attrs.frozen
class Jump(_Terminator):
    """Sends every lane along one edge."""

    edge: Edge = attrs.field(converter=_as_edge)

    @property
    def edges(self) -> tuple[Edge, ...]:
        """The jump's one edge."""
        return (self.edge,)


@attrs.frozen
class Branch(_Terminator):
    """Sends each lane along `taken` if its predicate holds, else along `otherwise`."""

    predicate: Predicate = attrs.field(converter=as_predicate)
    taken: Edge = attrs.field(converter=_as_edge)
    otherwise: Edge = attrs.field(converter=_as_edge)

    @property
    def edges(self) -> tuple[Edge, ...]:
        """The edge `taken`, then the edge `otherwise`."""
        return (self.taken, self.otherwise)

    def reads(self) -> tuple[Operand, ...]:
        """The predicate's flag, then the arguments of both edges."""
        return (self.predicate.flag, *self.taken.arguments, *self.otherwise.arguments)


@attrs.frozen
class Return(_Terminator):
    """Leaves a function. The kernel itself ends with `EndThread`."""

    values: tuple[Operand, ...] = attrs.field(default=(), converter=as_tuple)

    def reads(self) -> tuple[Operand, ...]:
        """The values that it returns."""
        return self.values


@attrs.frozen
class EndThread(_Terminator):
    """Ends the enabled lanes. The thread ends with its last lane."""


@attrs.frozen
class Unreachable(_Terminator):
    """Marks a block that no lane should reach. The run stops with an error if one does."""


Terminator: TypeAlias = Jump | Branch | Return | EndThread | Unreachable


@attrs.frozen
class SelectionMerge:
    """Marks a block as the head of a selection whose lanes meet again at `merge`."""

    merge: str


@attrs.frozen
class LoopMerge:
    """Marks a block as the head of a loop, left at `merge` and repeated from `continue_at`.

    `unroll` asks a compiler for so many copies of the body: 1 keeps the loop as it is, and 0 asks
    for a copy for each turn. It has no effect on how the loop runs.
    """

    merge: str
    continue_at: str
    unroll: int | None = attrs.field(default=None, kw_only=True)


@attrs.frozen
class Block:
    """Instructions that run in order, and then a terminator. Edges set its `parameters`."""

    name: str
    parameters: tuple[Operand, ...] = attrs.field(default=(), converter=as_tuple)
    instructions: tuple[Instruction, ...] = attrs.field(default=(), converter=as_tuple)
    terminator: Terminator | None = None
    merge: SelectionMerge | LoopMerge | None = None
    location: Location | None = attrs.field(default=None, eq=False, repr=False, kw_only=True)

    @property
    def edges(self) -> tuple[Edge, ...]:
        """The terminator's edges; none if it has no terminator."""
        return self.terminator.edges if self.terminator else ()


@attrs.frozen
class Function:
    """Blocks that a `call` runs, with its arguments as the first one's parameters.

    A result type of None is a flag.
    """

    name: str
    blocks: tuple[Block, ...] = attrs.field(converter=as_tuple)
    result_types: tuple[Type | None, ...] = attrs.field(default=(), converter=as_tuple)
    location: Location | None = attrs.field(default=None, eq=False, repr=False, kw_only=True)
