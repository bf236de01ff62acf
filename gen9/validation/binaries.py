"""Judges a binary: what it says of itself, then its code."""

from __future__ import annotations

import ir
from gen9.binary import Binary
from gen9.validation import metadata


def diagnostics(binary: Binary) -> list[ir.Diagnostic]:
    location = ir.Location(binary.name if isinstance(binary.name, str) else "binary")
    return [
        ir.Diagnostic("MalformedBinary", message, location)
        for message in metadata.malformed(binary)
    ] or [
        ir.Diagnostic(code, message, location)
        for code, check in metadata.RULES.items()
        for message in check(binary)
    ]
