"""Turns `%sum`, `%sum.3`, `%3`, `$done` and `$0` into the numbers of registers and flags."""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
from collections.abc import Collection, Iterator

import attrs

from ir.declarations import VirtualRegister
from ir.text.lines import Line, suggest
from ir.text.literals import INTEGER, SpellingError, format_name, read_integer, read_name, shorten
from ir.text.schema import MOST_SKIPPED_NUMBERS
from ir.types import u32

_NUMBERED = re.compile(rf"(?:(.+)\.)?({INTEGER})")


@attrs.frozen
class Reference:
    """A register or a flag as the text spells it: by name, by number, or by both."""

    name: str
    number: int | None


@functools.lru_cache(maxsize=256)  # a register is mostly read soon after it is written
def read_reference(token: str) -> Reference:
    if numbered := _NUMBERED.fullmatch(token, 1):
        return Reference(read_name(numbered[1]) if numbered[1] else "", read_integer(numbered[2]))
    try:
        return Reference(read_name(token[1:]), None)
    except SpellingError as error:
        if token[1:2] == '"':
            raise
        sigil = token[0]
        raise SpellingError(f"write a name or a number, as in {sigil}x or {sigil}3") from error


def _free_numbers(sigil: str, tokens: Collection[str]) -> Iterator[int]:
    """A name with no number takes the lowest that the text uses nowhere."""
    taken = set()
    for token in tokens:
        if token.startswith(sigil):
            with contextlib.suppress(SpellingError):  # reported when the parser gets there
                taken.add(read_reference(token).number)
    yield from (number for number in itertools.count() if number not in taken)


class Registers:
    """The virtual registers declared so far. Errors point at the line's token `at`."""

    def __init__(self, tokens: Collection[str], count: int | None) -> None:
        self._count = count
        self._limit = len(tokens) + MOST_SKIPPED_NUMBERS
        self._free = _free_numbers("%", tokens)
        self._declared: dict[int, VirtualRegister] = {}
        self._by_name: dict[str, int] = {}

    def find(self, reference: Reference, line: Line, at: int) -> tuple[int, VirtualRegister] | None:
        number = self._by_name.get(reference.name) if reference.number is None else reference.number
        if number is None or number not in self._declared:
            return None
        register = self._declared[number]
        if reference.name not in ("", register.name):
            raise line.error(
                f"register {number} is `{_spell(register.name, number)}`; give "
                f"`{shorten(line.tokens[at])}` a number of its own, or no number",
                at,
            )
        return number, register

    def is_dangling(self, reference: Reference) -> bool:
        """Whether the text says, by `register_count`, that the program has no such register."""
        number = reference.number
        return self._count is not None and number is not None and not 0 <= number < self._count

    def declare(self, reference: Reference, register: VirtualRegister, line: Line, at: int) -> int:
        token = line.tokens[at]
        if self.find(reference, line, at):
            raise line.error(f"`{shorten(token)}` is declared already; rename one of the two", at)
        number = reference.number
        if number is None:
            number = self._by_name[reference.name] = next(self._free)
        if self._count is not None and not 0 <= number < self._count:
            raise line.error(f"`{shorten(token)}` is past register_count; raise or remove it", at)
        if not 0 <= number < self._limit:
            raise line.error(f"`{shorten(token)}` is out of range; number registers from 0", at)
        self._declared[number] = register
        return number

    def how_to_declare(self, reference: Reference, token: str) -> str:
        advice = f"write it on an earlier line, or add `register {shorten(token)}: u32` above"
        if reference.number is not None:
            return advice
        numbered = {
            _spell(r.name, n) for n, r in self._declared.items() if r.name == reference.name
        }
        return suggest(token, sorted(numbered) or [f"%{name}" for name in self._by_name], advice)

    def finish(self, width: int, kernel_line: Line) -> list[VirtualRegister]:
        """A number that the text skips is an unused u32."""
        count = max(self._declared, default=-1) + 1 if self._count is None else self._count
        if not 0 <= count <= self._limit:
            at = kernel_line.tokens.index("register_count", 2)
            raise kernel_line.error("register_count is far from the truth; remove it", at)
        unused = VirtualRegister.packed(u32, width)
        return [self._declared.get(number, unused) for number in range(count)]


def _spell(name: str, number: int) -> str:
    return f"%{shorten(format_name(name))}.{number}" if name else f"%{number}"


class Flags:
    """The virtual flags met so far. Unless the text gives a count, it is what they need."""

    def __init__(self, tokens: Collection[str], count: int | None) -> None:
        self.count = count or 0
        self._is_counted = count is not None
        self._limit = len(tokens) + MOST_SKIPPED_NUMBERS
        self._free = _free_numbers("$", tokens)
        self._by_name: dict[str, int] = {}

    def number(self, line: Line, written: bool) -> int:
        token, at = line.peek(), line.position
        reference = line.read("a flag", read_reference)
        name, number = reference.name, reference.number
        if number is None:
            if name not in self._by_name:
                if not written:
                    advice = "write it on an earlier line, or call it by a number"
                    hint = suggest(token, [f"${known}" for known in self._by_name], advice)
                    raise line.error(f"flag `{shorten(token)}` is not written yet; {hint}", at)
                self._by_name[name] = next(self._free)
            number = self._by_name[name]
        elif name:
            raise line.error("a flag has a name or a number; remove one of the two", at)
        if not self._is_counted:
            if number >= self._limit:
                raise line.error(f"`{shorten(token)}` is out of range; number flags from 0", at)
            self.count = max(self.count, number + 1)
        return number
