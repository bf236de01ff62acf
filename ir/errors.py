"""The root of every error that gen9sim raises on purpose."""

from __future__ import annotations

from collections.abc import Iterable

import attrs

from ir.location import Location


class Error(Exception):
    """Base class of every error that gen9sim raises on purpose."""


class BuildError(Error):
    """A builder or a pass was asked for something that it cannot make."""


class UnsupportedError(Error):
    """The input is well formed, but uses a feature that gen9sim does not have."""


class ParseError(Error):
    """Input that cannot be read. `location` says where reading stopped."""

    def __init__(self, message: str, location: Location) -> None:
        super().__init__(message, location)
        self.message = message
        self.location = location

    def __str__(self) -> str:
        return f"{self.location}: {self.message}"


@attrs.frozen
class Diagnostic:
    """One broken rule. `excerpt` shows the guilty instruction in its listing."""

    code: str
    message: str
    location: Location | None = None
    excerpt: str = ""

    def __str__(self) -> str:
        place = f"{self.location}: " if self.location else ""
        return "\n".join(filter(None, (f"{place}{self.code}: {self.message}", self.excerpt)))


class ValidationError(Error):
    """A program breaks rules. `diagnostics` has every fault, in a fixed order."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


def one_of(choices: Iterable[object]) -> str:
    """Lists choices for a message, as in "8, 16 or 32"."""
    *rest, last = [str(choice) for choice in choices] or ["none"]
    return f"{', '.join(rest)} or {last}" if rest else last
