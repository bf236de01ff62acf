"""Matches findings against suppressions, and reads the TOML file that lists those."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias

import ir
from gen9 import files
from sim.errors import ArgumentError
from sim.tools.checks.findings import Finding, Kind, Suppression, suppression_problems

VERSION = 1

Suppress: TypeAlias = Suppression | files.FilePath | Iterable[Suppression | files.FilePath]


class Suppressions:
    """The suppressions of one call, which may check many runs, and which of them have matched."""

    def __init__(self, given: Suppress = ()) -> None:
        is_one = isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable)
        self._all: list[Suppression] = []
        self._used: set[Suppression] = set()
        for each in [given] if is_one else given:  # type: ignore[union-attr]
            if not isinstance(each, Suppression | str | os.PathLike):
                raise ArgumentError(
                    f"suppress has a {type(each).__name__}; give sim.Suppression(...), "
                    "the path of a file of suppressions, or a list of those"
                )
            self._all += [each] if isinstance(each, Suppression) else read_suppressions(each)

    @classmethod
    def of(cls, given: Suppress | None) -> Suppressions:
        """Reads the option `suppress`. One that has been read already keeps its record."""
        return given if isinstance(given, Suppressions) else cls(() if given is None else given)

    def __iter__(self) -> Iterator[Suppression]:
        return iter(self._all)

    @property
    def unused(self) -> list[Suppression]:
        return [each for each in self._all if each not in self._used]

    def cover(self, kind: Kind, location: ir.Location | None, buffer: str | None = None) -> bool:
        """Whether a finding of this kind, at this place and on this buffer, would match."""
        return any(each._covers(kind, location, buffer) for each in self._all)

    def match(self, finding: Finding) -> bool:
        """Whether any matches a finding. All that do are then used."""
        found = {
            each
            for each in self._all
            if any(each._covers(finding.kind, *access) for access in accesses_of(finding))
        }
        self._used |= found
        return bool(found)


def accesses_of(finding: Finding) -> Iterator[tuple[ir.Location | None, str | None]]:
    """The place and the buffer of a finding, and those of a race's other access."""
    yield finding.location, finding.buffer
    if finding.kind == "data-race" and finding.related:
        yield finding.related.location, finding.details.get("alias", finding.buffer)


def read_suppressions(path: files.FilePath) -> list[Suppression]:
    """Reads a file of suppressions. An error names its line."""
    import tomllib  # only those who have such a file pay for importing it

    data, name = files.read(path, "the suppressions")
    try:
        text = data.decode("utf-8-sig")
        document = tomllib.loads(text)
    except UnicodeDecodeError as error:
        where = ir.Location(name, data.count(b"\n", 0, error.start) + 1)
        raise ir.ParseError("this is not UTF-8; save the file as UTF-8", where) from None
    except tomllib.TOMLDecodeError as error:
        raise _not_toml(str(error), name, text) from None
    lines = text.split("\n")

    def place(key: str, first: int = 1, last: int | None = None) -> ir.Location:
        """The line that sets a key, since `tomllib` keeps no places."""
        sets = re.compile(rf"""[\s\[]*["']?{re.escape(key)}["']?\s*[=\].]""").match
        numbered = enumerate(lines[first - 1 : last], first)
        return ir.Location(name, next((n for n, line in numbered if sets(line)), first))

    version, tables = document.pop("version", None), document.pop("suppress", [])
    if version is None:
        raise ir.ParseError(f"it has no version; begin with version = {VERSION}", place(""))
    if type(version) is not int or version != VERSION:
        is_newer = type(version) is int and version > VERSION
        mend = "upgrade gen9sim" if is_newer else f"write version = {VERSION}"
        raise ir.ParseError(f"cannot read version {version!r}; {mend}", place("version"))
    for key in document:
        raise ir.ParseError(f"{key!r} is unknown here; begin each with [[suppress]]", place(key))
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise ir.ParseError("begin each suppression with [[suppress]]", place("suppress"))
    starts = [n for n, line in enumerate(lines, 1) if re.match(r"\s*\[\[\W*suppress\W*\]\]", line)]
    if len(starts) != len(tables):  # they are inline tables
        starts = [place("suppress").line or 1] * len(tables)
    found = []
    for table, start, end in zip(tables, starts, [*starts[1:], None], strict=False):
        for key, problem in suppression_problems(table):
            raise ir.ParseError(problem, place(key, start, end))
        found.append(Suppression(**table, location=ir.Location(name, start)))
    return found


def _not_toml(message: str, name: str, text: str) -> ir.ParseError:
    """Makes an error from that of `tomllib`, which has its place only in its message."""
    lines, mend = (
        text.rstrip("\n").split("\n"),
        "write lines such as kind = 'data-race' or line = 12",
    )
    number = len(lines)
    if at := re.search(r"\(at line (\d+), column (\d+)\)$", message):
        number, column = int(at[1]), int(at[2])
        found = "".join(lines[number - 1 : number])[column - 1 : column]
        if not (found.isascii() and found.isprintable()):
            mend = f"replace the character {found!a} by a plain space, quote or line end"
    problem = message.rpartition(" (at ")[0] or message
    return ir.ParseError(f"this is not TOML ({problem}); {mend}", ir.Location(name, number))
