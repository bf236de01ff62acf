"""Phrases that error messages share."""

from __future__ import annotations

import difflib
import enum
import os
from collections.abc import Callable, Iterable
from typing import TypeVar

_Member = TypeVar("_Member", bound=enum.Enum)

COMPILE_GLSL = "read a source with sim.load, or compile GLSL with `glslang -V -g x.comp -o x.spv`"
GLSL_SUFFIXES = (".comp", ".glsl")
_READERS = {
    ".spv": "read it with ir.from_spirv({!r})",
    ".gir": "read it with ir.parse(pathlib.Path({!r}).read_text())",
    ".g9bin": "read it with gen9.load_binary({!r})",
    **dict.fromkeys(
        (*GLSL_SUFFIXES, ".hlsl", ".slang", ".wgsl", ".cl", ".spvasm"),
        "read it with sim.load({!r})",
    ),
}


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that is most like `name`, if any is near.

    A tie goes to one with the same first letter.
    """

    def nearness(other: str) -> tuple[float, bool]:
        return difflib.SequenceMatcher(None, other, name).ratio(), other[:1] == name[:1]

    return max(difflib.get_close_matches(name, list(known)), key=nearness, default=None)


def did_you_mean(name: object, known: Iterable[str]) -> str:
    """A question that suggests the nearest known name, or nothing if none is near."""
    near = nearest(str(name), known)
    return f"did you mean {near!r}?" if near else ""


def member_named(
    kind: type[_Member], word: object, what: str, error: Callable[[str], Exception]
) -> _Member:
    """The member of an enum with this value, or an `error` that lists the values `what` takes."""
    try:
        return kind(word)
    except ValueError:
        words = ", ".join(repr(member.value) for member in kind)
        raise error(f"{what} is {word!r:.60}; give one of {words}") from None


def how_to_get_a_kernel(given: object) -> str:
    """The end of a message that refuses `given` as a kernel; empty if there is no advice."""
    if hasattr(given, "finish"):
        return "; call its finish()"
    if hasattr(given, "__signature__") and hasattr(given, "__wrapped__"):  # an @ir.kernel
        return f"; call it to build its program, as in {given.__wrapped__.__name__}()"
    if hasattr(given, "program"):
        return "; give its .program"
    if isinstance(given, str | os.PathLike):
        path = os.fsdecode(given)
        if reader := _READERS.get(os.path.splitext(path)[1].lower()):
            return f"; {reader.format(path)}"
    if isinstance(given, str | os.PathLike | bytes | bytearray):
        return "; read it with ir.from_spirv, ir.parse, gen9.load_binary or gen9.load_ocloc"
    return ""
