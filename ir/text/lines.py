"""Cuts text into lines of tokens. No construct runs over a line's end."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from ir.errors import ParseError
from ir.location import Location
from ir.text.literals import SpellingError, shorten
from ir.wording import nearest

_T = TypeVar("_T")

END = ""
_COMMENT_MARKS = ("//", "#", ";")
_NEWLINE = re.compile(r"\r\n|\r|\n")

# Closing quotes and brackets are optional here, so that no failed match is scanned twice.
_TOKEN = re.compile(
    r"""
      [,:=()]
    | [%@]? " [^"\\]* (?: \\. [^"\\]* )* (?: " (?: \.\w* )? )?  # a quoted name
    | -? \.? [0-9] [\w.]* (?: (?<=[eE]) [+-] \w+ )? | -inf\b    # a number
    | [%@$\w] [\w.-]*                                           # a name
    | < [-\w;,\ \t]* >?                                         # a region
    | (?: // | \# | ; ) .*                                      # a comment
    | -> | \S
    """,
    re.VERBOSE,
)


class Line:
    """A cursor over the tokens of one line. Past the last it stays on `END`."""

    __slots__ = ("file", "number", "position", "text", "tokens")

    def __init__(self, file: str, number: int, text: str) -> None:
        self.file, self.number, self.text = file, number, text
        self.tokens: list[str] = _TOKEN.findall(text)
        if self.tokens and self.tokens[-1].startswith(_COMMENT_MARKS):
            self.tokens.pop()
        self.tokens.append(END)
        self.position = 0

    @property
    def location(self) -> Location:
        return Location(self.file, self.number)

    def peek(self) -> str:
        return self.tokens[self.position]

    def peek_second(self) -> str:
        return self.tokens[self.position + 1] if self.peek() else END

    def take(self) -> str:
        token = self.tokens[self.position]
        if token:
            self.position += 1
        return token

    def accept(self, token: str) -> bool:
        if self.tokens[self.position] != token:
            return False
        self.position += 1
        return True

    def expect(self, token: str, example: str) -> None:
        if not self.accept(token):
            raise self.unexpected(f"`{token}`, as in `{example}`")

    def expect_end(self) -> None:
        if self.peek():
            raise self.unexpected(
                "the end of the line; put a comma between operands, and `//` before a comment"
            )

    def read(self, what: str, reader: Callable[[str], _T]) -> _T:
        """Takes one token through a reader from `literals`."""
        if not self.peek():
            raise self.unexpected(what)
        try:
            value = reader(self.peek())
        except SpellingError as error:
            raise self.error(str(error)) from None
        self.position += 1
        return value

    def separated(self, item: Callable[[], _T]) -> list[_T]:
        """One item or more, with commas between."""
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def parenthesized(self, item: Callable[[], _T]) -> list[_T]:
        self.expect("(", "(a, b)")
        items = [] if self.peek() == ")" else self.separated(item)
        if not self.accept(")"):
            raise self.unexpected("`,` or `)`")
        return items

    def unexpected(self, wanted: str) -> ParseError:
        found = f"found `{shorten(self.peek())}`" if self.peek() else "the line ends"
        return self.error(f"{found}, but expected {wanted}")

    def error(self, message: str, position: int | None = None) -> ParseError:
        """An error at a token; by default, the next. Only errors pay for finding a column."""
        position = self.position if position is None else position
        spans = [match.span() for match in _TOKEN.finditer(self.text)]
        start = spans[position][0] if self.tokens[position] else spans[position - 1][1]
        return ParseError(message, Location(self.file, self.number, start + 1))


def split_lines(source: str | bytes, file: str) -> Iterator[Line]:
    """The lines that hold more than a comment."""
    text = source.removeprefix("\ufeff") if isinstance(source, str) else _decode(source, file)
    for number, content in enumerate(_NEWLINE.split(text), 1):
        line = Line(file, number, content)
        if line.peek():
            yield line


def _decode(data: bytes, file: str) -> str:
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        before = _NEWLINE.split(data[: error.start].decode())
        raise ParseError(
            f"byte {data[error.start]:#04x} is not UTF-8; save the text as UTF-8",
            Location(file, len(before), len(before[-1]) + 1),
        ) from None


def suggest(word: str, choices: Iterable[str], otherwise: str = "") -> str:
    """The way to mend a misspelt word: the nearest choice, else `otherwise`, else all choices."""
    choices = list(choices)
    if near := nearest(word[:40].lower(), choices):
        return f"did you mean `{shorten(near)}`?"
    return otherwise or f"write one of {', '.join(choices)}"
