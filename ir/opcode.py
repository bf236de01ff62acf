"""The columns of the opcode table."""

from __future__ import annotations

import enum
from collections.abc import Callable

import attrs

from ir.errors import BuildError
from ir.types import Type
from ir.wording import did_you_mean


class Role(enum.Enum):
    """What may stand in one operand position."""

    VALUE = "T"  # a value of the instruction's type, which is one of the opcode's `types`
    ANY = "any"  # a value of any type
    INTEGER = "int"  # a value of any integer type
    U32 = "u32"
    OFFSET = "offset"  # a u32 count of bytes
    FLAG = "flag"
    ITEM = "item"  # a value of any type, or a flag
    COMPONENT = "component"  # an immediate: 0, 1 or 2
    CONSTANT = "constant"  # a u32 immediate
    MEMORY = "memory"  # a buffer, surface, shared array, private array or uniform
    BUFFER = "buffer"  # a buffer or a surface
    SURFACE = "surface"
    UNIFORM = "uniform"
    FUNCTION = "function"
    MESSAGE = "message"
    FORMAT = "format"
    NAME = "name"  # quoted text: what the source calls something, for findings
    SPAN = "span"
    OPTIONAL_SPAN = "span?"  # a span or null


class Trait(enum.Flag):
    NONE = 0
    COMMUTATIVE = enum.auto()
    MODIFIERS = enum.auto()  # VALUE and ANY sources take negate and absolute
    INVERTS = enum.auto()  # VALUE sources take negate, which means bitwise not
    SATURATES = enum.auto()
    SETS_FLAG = enum.auto()  # takes a conditional modifier
    SYSTEM_VALUE = enum.auto()
    READS_MEMORY = enum.auto()
    WRITES_MEMORY = enum.auto()
    ATOMIC = enum.auto()
    CROSS_LANE = enum.auto()  # the result depends on other lanes, and on which are enabled
    ORDERS = enum.auto()  # no memory access may move across it
    WHOLE_THREAD = enum.auto()  # runs at the dispatch width: no predicate, offset or NoMask
    DEBUGS = enum.auto()  # it speaks to the user in the simulator, and compiling removes it


@attrs.frozen(eq=False, repr=False)
class Opcode:
    """An operation, as the opcode table has it. There is one object for each name."""

    name: str
    results: tuple[Role, ...]
    sources: tuple[Role, ...]
    types: tuple[Type, ...]
    traits: Trait
    summary: str
    more_results: Role | None = None  # the role of operands past the fixed ones
    more_sources: Role | None = None
    most_extra: int | None = None  # how many such operands there may be; None for no limit

    def has(self, traits: Trait) -> bool:
        """Whether it has any of these traits."""
        return bool(self.traits._value_ & traits._value_)

    @property
    def has_side_effects(self) -> bool:
        """Whether it writes or orders memory, and so must stay though nothing uses its result."""
        return self.has(Trait.WRITES_MEMORY | Trait.ORDERS)

    @property
    def is_access(self) -> bool:
        """Whether it reads or writes the memory that its first source names."""
        return self.has(Trait.READS_MEMORY | Trait.WRITES_MEMORY) and not self.has(Trait.ORDERS)

    def result_role(self, position: int) -> Role | None:
        return self.results[position] if position < len(self.results) else self.more_results

    def source_role(self, position: int) -> Role | None:
        return self.sources[position] if position < len(self.sources) else self.more_sources

    def __repr__(self) -> str:
        return repr(self.name)

    def __reduce__(self) -> tuple[Callable[[str], Opcode], tuple[str]]:
        return opcode_named, (self.name,)


def opcode_named(name: str | Opcode) -> Opcode:
    """The table's row for a name."""
    if isinstance(name, Opcode):
        return name
    from ir.opcodes import OPCODES  # the table imports this module

    if name not in OPCODES:
        hint = did_you_mean(name, OPCODES) or "the IR reference lists them"
        raise BuildError(f"there is no opcode {name!r}; {hint}")
    return OPCODES[name]
