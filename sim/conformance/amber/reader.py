"""Reads the words of a script, and the files that it names.

Both formats share comments, continuations and numbers.
"""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from sim.conformance.amber.script import ScriptError, Tolerance, UnsupportedScriptError
from sim.tools.shader_tools import included_files

T = TypeVar("T")

_WORD = re.compile(r'"(?:\\.|[^"\\])*"|#.*|[,()%]|\\(?=\s*$)|(?:[^\s,()%#\\]|\\(?!\s*$))+')
_INTEGER = re.compile(r"[-+]?(?:[0-9]{1,400}|0[xX][0-9a-fA-F]{1,200})")
_FLOAT = re.compile(r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?|nan|inf)", re.I)
_HEX_FLOAT = re.compile(r"[-+]?0x[0-9a-f]{1,99}(?:\.[0-9a-f]{0,99})?p[-+]?[0-9]{1,4}", re.I)
_END_OF_TEXT = re.compile(r"(\s*|.*\}\s*)END\s*(?:#.*)?")
_ESCAPES = dict(zip("abtnvfr", "\a\b\t\n\v\f\r", strict=True))
_MOST_SHOWN = 60


def _as_number(word: str) -> int | float | None:
    if _INTEGER.fullmatch(word):
        value = int(word, 16 if "x" in word.lower() else 10)
        # An integer has no negative zero, and a float buffer needs one.
        return -0.0 if not value and word[0] == "-" else value
    if _FLOAT.fullmatch(word):
        return float(word)
    try:
        return float.fromhex(word) if _HEX_FLOAT.fullmatch(word) else None
    except OverflowError:
        return None


def quote_word(word: str) -> str:
    return repr(word if len(word) <= _MOST_SHOWN else word[:_MOST_SHOWN] + "...")


class Reader:
    """A cursor over the words of a script, in either format.

    `line` is where the current command starts, and `first_line` numbers the text's first line.
    """

    def __init__(self, text: str, first_line: int = 1) -> None:
        self.line = first_line
        self._first_line = first_line
        self._lines = text.split("\n")
        self._lines_read = 0
        self._words: list[str] = []  # what is left of the current command, last word first

    def error(self, message: str) -> ScriptError:
        return ScriptError(message, self.line)

    def unsupported(self, message: str) -> UnsupportedScriptError:
        return UnsupportedScriptError(message, self.line)

    def next_line(self) -> bool:
        """Moves to the next line with words on it. The current one must be used up."""
        self.end_line()
        while not self._words and self._lines_read < len(self._lines):
            self.line = self._first_line + self._lines_read
            words = self._split_line()
            while words[-1:] == ["\\"]:
                words.pop()
                words += self._split_line() if self._lines_read < len(self._lines) else []
            self._words = words[::-1]
        return bool(self._words)

    def _split_line(self) -> list[str]:
        self._lines_read += 1
        return [word for word in _WORD.findall(self._lines[self._lines_read - 1]) if word[0] != "#"]

    def end_line(self) -> None:
        if self._words:
            raise self.error(
                f"unexpected {quote_word(self.peek())}; the command should end before it"
            )

    def inside(self, block: str, opened: int) -> bool:
        """Whether a block has more words, on this line or a later one. Takes its END."""
        if not self._words and not self.next_line():
            raise ScriptError(f"{block} has no END", opened)
        return not self.accept("END")

    def text_block(self, block: str) -> tuple[str, int]:
        """Reads the lines up to END as they are, and gives them with the number of the first."""
        self.end_line()
        start = self._lines_read
        for index in range(start, len(self._lines)):
            if "END" in self._lines[index] and (end := _END_OF_TEXT.fullmatch(self._lines[index])):
                self._lines_read = index + 1
                return "\n".join([*self._lines[start:index], end[1]]), self._first_line + start
        raise self.error(f"{block} has no END")

    def peek(self) -> str:
        """The next word, or an empty one at the end of the line."""
        return self._words[-1] if self._words else ""

    def accept(self, word: str) -> bool:
        if self.peek() != word:
            return False
        self._words.pop()
        return True

    def _wanted(self, what: str, hint: str = "") -> ScriptError:
        found = quote_word(self.peek()) if self._words else "the end of the line"
        return self.error(f"expected {what}, found {found}{hint}")

    def word(self, what: str) -> str:
        if not self._words:
            raise self._wanted(what)
        return self._words.pop()

    def string(self, what: str) -> str:
        """Reads a word, which may be in quotes."""
        word = self.word(what)
        if len(word) < 2 or word[0] != '"' or word[-1] != '"':
            return word
        return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), word[1:-1])

    def keyword(self, *choices: str) -> str:
        return self.one_of(choices, " or ".join(choices))

    def one_of(self, choices: Collection[str], what: str) -> str:
        if self.peek() not in choices:
            raise self._wanted(what, suggestion(self.peek()[:_MOST_SHOWN], choices))
        return self._words.pop()

    def declared(self, known: Mapping[str, T], kind: str) -> T:
        return known[self.one_of(known, f"the name of a {kind} declared above")]

    def new_name(self, known: Collection[str], kind: str) -> str:
        name = self.word(f"a name for the {kind}")
        if name in known:
            raise self.error(f"there is already a {kind} named {quote_word(name)}; rename one")
        return name

    def at_number(self) -> bool:
        return _as_number(self.peek()) is not None

    def number(self, what: str) -> int | float:
        value = _as_number(self.peek())
        if value is None or (isinstance(value, int) and abs(value) >= 2**1023):
            raise self._wanted(what)
        self._words.pop()
        return value

    def integer(self, what: str, lowest: int = 0, highest: int = 2**32 - 1) -> int:
        value = _as_number(self.peek())
        if not isinstance(value, int) or not lowest <= value <= highest:
            raise self._wanted(f"{what} (a whole number from {lowest} to {highest})")
        self._words.pop()
        return value

    def grid(self) -> tuple[int, int, int]:
        x, y, z = (self.integer(f"the workgroup count in {axis}") for axis in "xyz")
        return x, y, z

    def bound(self) -> float:
        value = self.number("a tolerance")
        if not value >= 0:
            raise self.error(f"a tolerance cannot be {value}; give zero or more")
        return float(value)

    def tolerances(self) -> tuple[Tolerance, ...]:
        """Reads one to four numbers, each of which may be a percentage."""
        found: list[Tolerance] = []
        while not found or self.accept(",") or self.at_number():
            found.append(Tolerance(self.bound(), self.accept("%")))
        if len(found) > 4:
            raise self.error(f"there are {len(found)} tolerances; give at most 4")
        return tuple(found)


def suggestion(word: str, known: Iterable[str]) -> str:
    """A clause to end a message with if a known word is near this one, or else nothing."""
    by_lower_case = {name.lower(): name for name in known}
    near = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f"; did you mean {by_lower_case[near[0]]!r}?" if near else ""


_MOST_BUFFER_BYTES = 2**30


def check_size(reader: Reader, size: int) -> None:
    if size > _MOST_BUFFER_BYTES:
        raise reader.unsupported(f"a buffer of {size:,} bytes; the limit is {_MOST_BUFFER_BYTES:,}")


def as_text(data: bytes) -> str:
    """Decodes a file. Bytes that are not UTF-8 are harmless in a comment and refused elsewhere."""
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")


def read_named_file(reader: Reader, folder: Path) -> tuple[Path, bytes]:
    """Reads the file that the next word names, from the script's folder."""
    path = folder / reader.string("a file name")
    try:
        if not path.is_file():
            raise reader.error(f"there is no file {path}; names start from the script's folder")
        check_size(reader, path.stat().st_size)
        return path, path.read_bytes()
    except OSError as error:
        raise reader.error(f"cannot read {path}: {error.strerror}") from None


def source_files(script: Path) -> Iterator[Path]:
    """A script, the files that it names, and those that its shaders include.

    It goes by words alone, since a script that does not parse still has its files.
    """
    named = [script]
    if os.access(script, os.R_OK) and script.is_file():  # a pipe can be read only once
        reader = Reader(as_text(script.read_bytes()))
        while reader.next_line():
            while reader.peek():
                if reader.word("a word") == "FILE":
                    if reader.peek() in ("TEXT", "BINARY", "PNG"):
                        reader.word("a kind of file")
                    if reader.peek():
                        named.append(script.parent / reader.string("a file name"))
    for file in named:
        yield file
        yield from included_files(file, [Path(), file.parent])
