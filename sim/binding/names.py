"""Matches the keys of `args` with what a kernel declares."""

from __future__ import annotations

import difflib
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from ir.declarations import Buffer, Uniform
from sim.errors import ArgumentError

Arguments: TypeAlias = Mapping[Any, Any]


def by_name(
    args: Arguments, buffers: Sequence[Buffer], uniforms: Sequence[Uniform]
) -> dict[str, Any]:
    """The same values, keyed by the declared names."""
    if not isinstance(args, Mapping):
        raise ArgumentError(
            f"args is a {type(args).__name__}; give a mapping such as {{'x': array}}"
        )
    names: dict[object, str] = {}
    for buffer in buffers:
        names.setdefault((buffer.set, buffer.binding), buffer.name)
        if buffer.set == 0:
            names.setdefault(buffer.binding, buffer.name)
    names.update((d.name, d.name) for group in (buffers, uniforms) for d in group)

    values: dict[str, Any] = {}
    for key, value in args.items():
        if key not in names:
            raise ArgumentError(_unknown(key, list(dict.fromkeys(names.values()))))
        if names[key] in values:
            raise ArgumentError(f"argument {names[key]!r} is given twice, once as {key!r}")
        values[names[key]] = value
    return values


def _unknown(key: object, names: list[str]) -> str:
    near = difflib.get_close_matches(str(key), names, n=1) if isinstance(key, str) else []
    hint = f"did you mean {near[0]!r}? It" if near else "it"
    return f"the kernel has no argument {key!r}; {hint} takes {', '.join(names) or 'none'}"
