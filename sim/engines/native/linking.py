"""Takes the routines that kernels have in common out of a module, to be compiled only once.

They would be a third of a typical kernel's compile time. Since they are never inlined, their
callers get the same code either way.
"""

from __future__ import annotations

import re

_ROUTINE = re.compile(r"^define internal (.*) \{\n(?:.*\n)*?\}$", re.MULTILINE)
_DECLARATION = re.compile(r"^declare [^@\n]*(@[\w.]+).*$", re.MULTILINE)
_SYMBOL = re.compile(r"@[\w.]+")


def split_routines(text: str) -> tuple[str, list[str]]:
    """The rest of the module, and a module for each `internal` function.

    One that uses something else that the module defines stays where it is.
    """
    declarations = {match[1]: match[0] for match in _DECLARATION.finditer(text)}
    routines = []

    def take(match: re.Match[str]) -> str:
        _own, *used = dict.fromkeys(_SYMBOL.findall(match[0]))
        if not declarations.keys() >= set(used):
            return match[0]
        definition = match[0].replace("define internal", "define", 1)
        routines.append("\n".join([*(declarations[symbol] for symbol in used), definition]))
        return f"declare {match[1]} nonlazybind"  # called through its address, with no stub

    return _ROUTINE.sub(take, text), routines
