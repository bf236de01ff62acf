"""Builds HTML in which every plain string is text, so that no caller has to escape."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable
from typing import TypeAlias

# Controls, which HTML drops or changes; marks that reorder text; and what UTF-8 cannot hold.
_UNSHOWABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_VOID = frozenset({"meta"})


class Markup(str):
    """A string that is HTML already."""


Content: TypeAlias = "str | Iterable[Content] | None"


def tag(name: str, /, *content: Content, **attributes: str | float | None) -> Markup:
    """An element. `class_` gives `class`, `data_line` gives `data-line`, and None is left out."""
    opening = name + "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{opening}>" if name in _VOID else f"<{opening}>{_join(content)}</{name}>")


def _join(content: Content) -> str:
    if content is None:
        return ""
    if isinstance(content, str):
        return content if isinstance(content, Markup) else _escape(content)
    return "".join(map(_join, content))


def _escape(text: str) -> str:
    return html.escape(_UNSHOWABLE.sub(lambda found: ascii(found[0])[1:-1], text))
