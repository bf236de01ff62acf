"""The tokens of the text form: how text is cut into them, and how each is spelt and read.

No construct runs over a line's end. A function that reads a token raises `SpellingError`.
"""

from __future__ import annotations

import codecs
import math
import operator
import re
import reprlib
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from ir.errors import ParseError
from ir.location import Location
from ir.operands import Imm
from ir.phrases import nearest
from ir.types import Type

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
        """Takes one token, through a reader such as `read_integer`."""
        if not self.peek():
            raise self.unexpected(what)
        try:
            value = reader(self.peek())
        except SpellingError as error:
            raise self.error(str(error)) from None
        self.position += 1
        return value

    def separated(self, item: Callable[[], _T]) -> list[_T]:
        """Reads one item or more, with commas between."""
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


# Numbers, names and immediates, to text and back

INTEGER = r"-?(?:0[xX][0-9a-fA-F]+|[0-9]+)"
_INTEGER = re.compile(INTEGER)
_DECIMAL = re.compile(r"-?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|inf)")
_BARE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*")
_QUOTED = re.compile(r'"([^"\\]*(?:\\.[^"\\]*)*)"')
_ESCAPE = re.compile(r"\\(?:u\{([0-9a-fA-F]{1,6})\}|(.))")

# Python converts decimal in quadratic time and refuses long runs of it; hex has neither fault.
_MOST_DECIMAL_DIGITS = 40
_HEX_FROM = 1 << 24  # unsigned immediates this large are nearly always masks or hash constants
_QUIET_NAN = {2: 0x7E00, 4: 0x7FC0_0000, 8: 0x7FF8 << 48}


class SpellingError(ValueError):
    """A fault in one token. The parser adds its place."""


def shorten(text: str) -> str:
    """A piece of the input, fit to stand in a message."""
    shown = text if len(text) <= 40 else text[:37] + "..."
    return "".join(map(_escape_unprintable, shown))


def format_foreign(value: object) -> str:
    """Spells a Python object that has no place in a program. The parser refuses this spelling."""
    return "?" + quote(reprlib.repr(value))


def format_integer(value: Any) -> str:
    try:
        number = operator.index(value)
    except TypeError:
        return format_foreign(value)
    return f"{number:d}" if number.bit_length() <= 64 else hex(number)


def is_integer(text: str) -> bool:
    return _INTEGER.fullmatch(text) is not None


def read_integer(text: str) -> int:
    if not is_integer(text):
        raise SpellingError(f"`{shorten(text)}` is not an integer; write one as 12, -3 or 0x1f")
    if is_hex(text):
        return int(text, 16)
    if len(text) > _MOST_DECIMAL_DIGITS:
        raise SpellingError(f"`{shorten(text)}` has too many digits; write it in hex")
    return int(text)


def is_hex(text: str) -> bool:
    return "x" in text or "X" in text


def _escape_unprintable(character: str) -> str:
    return character if character.isprintable() else f"\\u{{{ord(character):x}}}"


def quote(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(map(_escape_unprintable, escaped)) + '"'


def format_name(name: object) -> str:
    if not isinstance(name, str):
        return format_foreign(name)
    return name if name != "none" and _BARE_NAME.fullmatch(name) else quote(name)


def is_name(text: str) -> bool:
    return text[:1].isalpha() or text.startswith(("_", '"'))


def read_name(text: str) -> str:
    if not is_name(text):
        raise SpellingError("expected a name; start it with a letter, or put it in double quotes")
    if text[0] != '"':
        return text
    quoted = _QUOTED.fullmatch(text)
    if not quoted:
        raise SpellingError('this text does not end with a quote; close it with `"`')
    return _ESCAPE.sub(_unescape, quoted[1])


def _unescape(escape: re.Match[str]) -> str:
    if escape[1] and int(escape[1], 16) <= sys.maxunicode:
        return chr(int(escape[1], 16))
    if escape[2] in ('"', "\\"):
        return escape[2]
    raise SpellingError(f'`{shorten(escape[0])}` is not an escape; write \\\\, \\" or \\u{{hex}}')


def format_constant(immediate: Imm) -> str:
    """The number of an immediate whose bits fit its type, with the fewest digits that are exact."""
    bits, type = operator.index(immediate.bits), immediate.type
    value = type.from_bits(bits)
    if type.is_integer:
        return hex(bits) if bits >= _HEX_FROM and not type.is_signed else str(value)
    if math.isnan(value):
        return "nan" if bits == _QUIET_NAN[type.size] else hex(bits)
    rounded = (float(f"{value:.{digits}g}") for digits in range(1, 18))
    return repr(next(number for number in rounded if type.to_bits(number) == bits))


def read_constant(text: str, type: Type) -> Imm:
    """Reads a number as an immediate. Hex without a sign is a bit pattern, whatever the type."""
    if is_hex(text) and text[0] != "-":
        bits = read_integer(text)
        if bits > type.all_ones:
            raise SpellingError(f"{shorten(text)} has over {type.bits} bits; use a wider type")
        return Imm(bits, type)
    if type.is_float:
        return _read_float(text, type)
    if not is_integer(text) and (text == "nan" or _DECIMAL.fullmatch(text)):
        raise SpellingError(f"{shorten(text)} is no {type}; write an integer, or use a float type")
    value = read_integer(text)
    if not type.lowest <= value <= type.highest:
        raise SpellingError(
            f"{shorten(text)} does not fit {type}, which holds {type.lowest} to {type.highest}; "
            "use another type, or write the bits in hex"
        )
    return Imm.of(value, type)


def _read_float(text: str, type: Type) -> Imm:
    if text == "nan":
        return Imm(_QUIET_NAN[type.size], type)
    if not _DECIMAL.fullmatch(text):
        raise SpellingError(
            f"`{shorten(text)}` is not a number; write 1.5, 2e-3, inf, nan, or the bits in hex"
        )
    immediate = Imm.of(float(text), type)
    if math.isinf(immediate.value) and not text.endswith("inf"):
        raise SpellingError(f"{shorten(text)} is too large for {type}; use a wider type, or inf")
    return immediate
