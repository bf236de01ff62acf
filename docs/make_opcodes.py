"""Writes docs/reference/opcodes.md from the opcode table. Run it after changing ir/opcodes.py."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from ir.opcodes import OPCODES, Opcode, Role, Trait
from ir.types import ALL_TYPES, FLOAT_TYPES, INTEGER_TYPES

PAGE = Path(__file__).parent.joinpath("reference/opcodes.md")

INTRODUCTION = """\
<!-- Generated from ir/opcodes.py by `python docs/make_opcodes.py`. Do not edit. -->

# Opcodes

Each form gives the results, the opcode and the sources as [the text form](text-form.md) orders
them, with a [role](#roles) in place of each operand. In a meaning, a, b, c and d are the sources.
[The IR reference](ir.md) has the rules for rounding, overflow, memory and subgroups."""

ROLES = {
    Role.VALUE: "a value of the instruction's type, one of those in column T",
    Role.ANY: "a value of any type",
    Role.INTEGER: "a value of any integer type",
    Role.U32: "a u32 value",
    Role.OFFSET: "a u32 count of bytes",
    Role.FLAG: "a flag",
    Role.ITEM: "a value of any type, or a flag",
    Role.COMPONENT: "an immediate: 0, 1 or 2, for x, y or z",
    Role.CONSTANT: "a u32 immediate",
    Role.MEMORY: "a buffer, surface, shared array, private array or uniform",
    Role.BUFFER: "a buffer or a surface",
    Role.SURFACE: "a binding-table index",
    Role.UNIFORM: "a uniform",
    Role.FUNCTION: "a function",
    Role.MESSAGE: "a data-port request",
    Role.FORMAT: "a quoted [format](ir.md#prints-and-asserts), with a field for each later source",
    Role.NAME: "quoted text, which may be left out: what a finding calls the array or variable",
    Role.SPAN: "whole registers",
    Role.OPTIONAL_SPAN: "whole registers, or `null`",
}

TRAITS = {
    Trait.COMMUTATIVE: "Its sources may change places.",
    Trait.MODIFIERS: "Its `T` and `any` sources take negate and absolute.",
    Trait.INVERTS: "Its `T` sources take negate, which means bitwise not.",
    Trait.SATURATES: "It takes `.sat`.",
    Trait.SETS_FLAG: "It takes a condition, such as `.lt`, and writes a flag.",
    Trait.SYSTEM_VALUE: "Its result comes from the dispatch.",
    Trait.READS_MEMORY: "It may read memory.",
    Trait.WRITES_MEMORY: "It may write memory.",
    Trait.ATOMIC: "Its access is indivisible.",
    Trait.CROSS_LANE: "Its result depends on other lanes, and on which are enabled.",
    Trait.ORDERS: "No memory access may move across it.",
    Trait.WHOLE_THREAD: "It runs at the dispatch width, with no predicate, offset or NoMask.",
    Trait.DEBUGS: "It acts only in the simulator: compiling removes it.",
}

# An opcode goes under the first heading with which it shares a trait.
HEADINGS = {
    Trait.SYSTEM_VALUE: "System values",
    Trait.DEBUGS: "Prints and asserts",
    Trait.ORDERS: "Barriers and calls",
    Trait.ATOMIC: "Atomics",
    Trait.READS_MEMORY | Trait.WRITES_MEMORY: "Memory",
    Trait.CROSS_LANE: "Subgroups",
}
OTHERS = "Values and arithmetic"
TYPE_SETS = {ALL_TYPES: "all", INTEGER_TYPES: "integers", FLOAT_TYPES: "floats"}


def trait_name(trait: Trait) -> str:
    return str(trait.name).lower().replace("_", " ")


def form(opcode: Opcode) -> str:
    def side(fixed: tuple[Role, ...], more: Role | None) -> str:
        return ", ".join([role.value for role in fixed] + ([f"{more.value}..."] if more else []))

    results = side(opcode.results, opcode.more_results)
    operation = f"{opcode.name} {side(opcode.sources, opcode.more_sources)}".strip()
    return f"`{results} = {operation}`" if results else f"`{operation}`"


def table(heading: str, columns: list[str], rows: Iterable[list[str]]) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in (columns, *rows)]
    return "\n".join([f"## {heading}", "", lines[0], "|---" * len(columns) + "|", *lines[1:]])


def page() -> str:
    sections: dict[str, list[list[str]]] = {name: [] for name in (OTHERS, *HEADINGS.values())}
    for opcode in OPCODES.values():
        heading = next((name for traits, name in HEADINGS.items() if opcode.has(traits)), OTHERS)
        types = TYPE_SETS.get(opcode.types, " ".join(map(str, opcode.types)))
        traits = ", ".join(map(trait_name, opcode.traits))
        sections[heading].append([form(opcode), types, opcode.summary, traits])
    parts = [
        INTRODUCTION,
        *(table(name, ["form", "T", "meaning", "traits"], rows) for name, rows in sections.items()),
        table("Roles", ["role", "operand"], ([f"`{role.value}`", ROLES[role]] for role in Role)),
        "A role that ends in `...` may repeat, or be absent.",
        table("Traits", ["trait", "meaning"], ([trait_name(t), TRAITS[t]] for t in Trait)),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
