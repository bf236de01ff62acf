"""An instruction and the controls that every opcode shares."""

from __future__ import annotations

import enum
from collections.abc import Iterator

import attrs

from ir.fields import as_tuple
from ir.location import Location
from ir.opcodes import Opcode, opcode_named
from ir.operands import Flag, FlagImm, Operand
from ir.ordering import Ordering


class Condition(enum.Enum):
    """A comparison. With a NaN, only `ne` and `un` (unordered) hold."""

    eq = "eq"
    ne = "ne"
    gt = "gt"
    ge = "ge"
    lt = "lt"
    le = "le"
    un = "un"


@attrs.frozen
class ConditionalModifier:
    """Sets `flag` from a comparison: of the sources for `cmp`, else of the result with zero."""

    condition: Condition = attrs.field(converter=Condition)
    flag: Flag


class PredicateMode(enum.Enum):
    """How a `Predicate` turns flag bits into channels."""

    lane = "lane"
    any = "any"
    all = "all"
    first = "first"


@attrs.frozen
class Predicate:
    """Chooses channels by a flag.

    In modes `any` and `all`, each aligned run of `group` flag bits gives one answer for all of its
    channels, and the bits of disabled channels count. In mode `first`, every channel takes
    channel 0's bit. `invert` applies last.
    """

    flag: Flag | FlagImm
    invert: bool = False
    mode: PredicateMode = attrs.field(default=PredicateMode.lane, converter=PredicateMode)
    group: int = 1


def as_predicate(condition: Predicate | Flag | FlagImm) -> Predicate:
    return condition if isinstance(condition, Predicate) else Predicate(condition)


@attrs.frozen
class Instruction:
    """One operation on `exec_size` lanes. Lane i belongs to channel `channel_offset + i`.

    `contract` lets a compiler fuse a float add, sub or mul with another that has it. It has no
    effect on how the instruction runs.

    A `volatile` access to memory is never removed, repeated, merged with another access, or
    reordered with another volatile one.

    `ordering` is the scope and semantics of an access, a barrier or a fence. With None, a barrier
    or a fence has full strength, an access is coherent, and an atomic is relaxed.
    """

    opcode: Opcode = attrs.field(converter=opcode_named)
    results: tuple[Operand, ...] = attrs.field(converter=as_tuple)
    sources: tuple[Operand, ...] = attrs.field(converter=as_tuple)
    exec_size: int
    channel_offset: int = attrs.field(default=0, kw_only=True)
    no_mask: bool = attrs.field(default=False, kw_only=True)
    predicate: Predicate | None = attrs.field(default=None, kw_only=True)
    modifier: ConditionalModifier | None = attrs.field(default=None, kw_only=True)
    saturate: bool = attrs.field(default=False, kw_only=True)
    contract: bool = attrs.field(default=False, kw_only=True)
    volatile: bool = attrs.field(default=False, kw_only=True)
    ordering: Ordering | None = attrs.field(default=None, kw_only=True)
    location: Location | None = attrs.field(default=None, eq=False, repr=False, kw_only=True)

    @property
    def has_side_effects(self) -> bool:
        """Whether the instruction must stay though nothing uses its result."""
        return self.volatile or self.opcode.has_side_effects

    def reads(self) -> Iterator[Operand]:
        """All that the instruction reads: its sources, then the predicate's flag."""
        predicate = self.predicate
        return iter(self.sources if predicate is None else (*self.sources, predicate.flag))

    def writes(self) -> Iterator[Operand]:
        """All that the instruction writes: its results, then the conditional modifier's flag."""
        modifier = self.modifier
        return iter(self.results if modifier is None else (*self.results, modifier.flag))
