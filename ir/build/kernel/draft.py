"""A kernel while it is being written: mutable blocks, over cells that are not yet registers.

Only the whole kernel shows which code is dead and which temporaries need no register of their own,
so `assemble.py` makes the program from this at the end.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import attrs

from ir.build.kernel.slips.guard import Guard
from ir.declarations import Uniform
from ir.errors import BuildError
from ir.float_mode import FloatMode
from ir.instruction import Condition
from ir.location import Location, caller_location
from ir.opcodes import CALL, OPCODES, Opcode, Trait
from ir.operands import FlagImm, Format, Imm, Surface, Symbol
from ir.types import Type

ValueType: TypeAlias = Type | type[bool]

_WRITERS = {CALL, *(op for op in OPCODES.values() if op.has(Trait.WRITES_MEMORY | Trait.ORDERS))}


def misuse(message: str, location: Location | None = None) -> BuildError:
    """A `BuildError` that points at the user's own line."""
    location = location or caller_location()
    return BuildError(f"{location}: {message}" if location else message)


def spell(type: ValueType) -> str:
    """A type as the user writes it."""
    return repr(type) if isinstance(type, Type) else "bool"


@attrs.define(eq=False)
class Cell:
    """A future register or flag. A temporary is written once."""

    type: ValueType
    location: Location | None
    name: str = ""
    temporary: bool = True
    reads: int = 0


@attrs.frozen
class Use:
    """A cell as an operand, seen as any type of its size."""

    cell: Cell
    type: ValueType
    negate: bool = False
    absolute: bool = False


Source: TypeAlias = Use | Imm | FlagImm | Symbol | Surface | Format


@attrs.define(eq=False)
class Step:
    """An instruction of a draft.

    With a `condition` it is a comparison, and its result is the flag.
    """

    opcode: Opcode
    results: Sequence[Use]
    sources: Sequence[Source]
    location: Location | None
    condition: Condition | None = None


@attrs.define(eq=False)
class Deferred(Step):
    """A point for loads that are asked for later. Each comes after the steps for its offset."""

    loads: list[list[Step]] = attrs.Factory(list)


@attrs.define(eq=False)
class Exit:
    """A terminator of a draft: a return of `sources`, a jump, or a branch on the one source."""

    targets: list[Node]
    sources: Sequence[Source]
    location: Location | None


@attrs.define(eq=False, repr=False)
class Node:
    """A block of a draft.

    `merges` holds a selection's merge block, or a loop's merge block and latch.
    """

    name: str
    location: Location | None
    reachable: bool = False
    steps: list[Step] = attrs.Factory(list)
    exit: Exit | None = None
    merges: tuple[Node, ...] = ()
    unroll: int | None = None


@attrs.define(eq=False)
class Scope:
    """The body of one construct. Its values may be used while it is open."""

    routine: Routine
    what: str
    location: Location | None
    open: bool = True


@attrs.define(eq=False)
class Selection:
    """An `if_` and its `elif_`s: the last branch, and the merge blocks from the outermost in."""

    head: Node
    merges: list[Node]


@attrs.define(eq=False, repr=False)
class Routine:
    """The kernel's own code, which has no name, or a function's."""

    name: str | None
    location: Location | None
    result_types: tuple[ValueType, ...] = ()
    parameters: list[Use] = attrs.Factory(list)
    nodes: list[Node] = attrs.Factory(list)
    scopes: list[Scope] = attrs.Factory(list)
    loops: list[Node] = attrs.Factory(list)  # the heads of the open loops
    uniforms: dict[Symbol, Cell] = attrs.Factory(dict)
    undecided: Selection | None = None  # it has just ended, and an `else_` may still follow
    fault: BuildError | None = None  # why it cannot be finished

    def __attrs_post_init__(self) -> None:
        self.nodes.append(Node("entry", self.location, reachable=True))
        self.scopes.append(Scope(self, self.title, self.location))

    @property
    def title(self) -> str:
        return "the kernel" if self.name is None else f"function {self.name!r}"

    def current(self) -> Node:
        """The block that takes the next instruction."""
        if self.undecided:
            selection, self.undecided = self.undecided, None
            selection.merges[-1].reachable |= selection.head.reachable
            self.join(selection)
        if self.nodes[-1].exit:
            self.nodes.append(Node("dead", None))
        return self.nodes[-1]

    def join(self, selection: Selection) -> None:
        """Lays out a selection's merge blocks, once its last arm has ended."""
        self.nodes.append(selection.merges[-1])
        for outer in reversed(selection.merges[:-1]):
            self.enter(outer)

    def end(
        self, targets: list[Node], sources: Sequence[Source], location: Location | None
    ) -> None:
        """Ends the current block. The caller marks which targets that makes reachable."""
        _count_reads(sources)
        self.current().exit = Exit(targets, sources, location)

    def go(self, targets: list[Node], sources: Sequence[Source], location: Location | None) -> None:
        """Ends the current block with a jump or a branch."""
        for target in targets:
            target.reachable |= self.current().reachable
        self.end(targets, sources, location)

    def enter(self, node: Node) -> None:
        """Falls through into a block, which becomes the last of the layout."""
        self.go([node], (), node.location)
        self.nodes.append(node)

    def open_scope(self, what: str, location: Location | None) -> None:
        self.scopes.append(Scope(self, what, location))

    def close_scope(self) -> None:
        self.scopes.pop().open = False


class Draft:
    """The routines of one kernel, and which of them is being written."""

    def __init__(self, float_mode: FloatMode) -> None:
        self.float_mode = float_mode
        self.kernel = self.routine = Routine(None, caller_location())
        self.functions: list[Routine] = []
        self.unentered: dict[object, tuple[str, Location | None]] = {}
        self.guard = Guard()
        self.writes = 0  # the steps so far after which memory may hold something else
        self._deferred: list[Step] | None = None
        self.lengths: list[Uniform] = []  # of the dimensions of buffers
        self.storage_images: set[str] = set()  # those that it writes, or takes atomics on

    @property
    def scope(self) -> Scope:
        return self.routine.scopes[-1]

    def emit(
        self,
        opcode: Opcode,
        results: Sequence[Use],
        sources: Sequence[Source],
        location: Location | None,
        condition: Condition | None = None,
    ) -> None:
        self.guard.check_operands()
        _count_reads(sources)
        self.writes += opcode in _WRITERS
        steps = self.routine.current().steps if self._deferred is None else self._deferred
        steps.append(Step(opcode, results, sources, location, condition))

    @contextlib.contextmanager
    def deferring(self, point: Deferred) -> Iterator[None]:
        """Puts the code of one load at an earlier point."""
        self._deferred = steps = list[Step]()
        try:
            yield
        finally:
            self._deferred = None
        for step in steps:
            step.location = point.location
        point.loads.append(steps)


def _count_reads(sources: Sequence[Source]) -> None:
    for source in sources:
        if isinstance(source, Use):
            source.cell.reads += 1
