"""Why a script did not pass."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

import ir


class ScriptError(ir.Error):
    """A script is malformed, or one of its commands failed."""

    def __init__(self, message: str, line: int) -> None:
        super().__init__(message, line)
        self.message = message
        self.line = line

    def __str__(self) -> str:
        return f"line {self.line}: {self.message}"


class UnsupportedScriptError(ScriptError):
    """A script needs something that Gen9 or gen9sim lacks."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A clause to end a message with, if a known word is near this one."""
    by_lower_case = {name.lower(): name for name in known}
    near = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f"; did you mean {by_lower_case[near[0]]!r}?" if near else ""
