"""Matches the keys of `args` with what a kernel declares."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from ir.declarations import Buffer, Image, Sampler, Uniform
from ir.phrases import did_you_mean
from sim.errors import ArgumentError
from sim.runtime.exports import AS_GIVEN, view_exports

Arguments: TypeAlias = Mapping[Any, Any]

_MAPPING_KEY = re.compile(r"(.*)@(0x[0-9a-fA-F]{1,16})", re.DOTALL)


def parse_mapping_key(key: object) -> tuple[str, int] | None:
    """The name and the address in a key such as `nodes@0x1000`, whose value is mapped there."""
    match = _MAPPING_KEY.fullmatch(key) if isinstance(key, str) else None
    return match and (match[1], int(match[2], 16))


class ArgumentNames:
    """The keys that `args` may have. Each means one declaration, or an array of buffers.

    `positions` has the arguments of a binary that a number also means.
    """

    def __init__(
        self,
        buffers: Sequence[Buffer],
        uniforms: Sequence[Uniform],
        positions: Mapping[str, int] | None = None,
        images: Sequence[Image] = (),
        samplers: Sequence[Sampler] = (),
    ) -> None:
        positions, self.images, self.samplers = positions or {}, images, samplers
        buffers = [buffer for buffer in buffers if not buffer.contents]
        slots: dict[tuple[int, int], list[Buffer]] = {}
        for buffer in buffers:
            bound = slots.setdefault((buffer.set, buffer.binding), [])
            if not bound or None not in (bound[0].element, buffer.element):
                bound.append(buffer)
        self._meanings: dict[object, str | dict[int | None, str]] = {}
        for (set, binding), bound in slots.items():
            is_array = bound[0].element is not None
            meaning = {b.element: b.name for b in bound} if is_array else bound[0].name
            keys = [(set, binding), *([binding] if set == 0 else [])]
            aliases = [alias for buffer in bound for alias in buffer.aliases]
            self._meanings.update(dict.fromkeys((*keys, *aliases), meaning))
        given = [uniform.name for uniform in uniforms if uniform.is_given]
        resources: list[Image | Sampler] = [*images, *(s for s in samplers if s.filter is None)]
        for each in resources:
            for key in ((each.set, each.binding), *[each.binding] * (not each.set), *each.aliases):
                self._meanings.setdefault(key, each.name)
            self._meanings[each.name] = each.name
        self._meanings.update((name, name) for name in (*(b.name for b in buffers), *given))
        for name, position in positions.items():
            self._meanings.update(dict.fromkeys((name, position, (0, position)), name))
        shown = [
            b.aliases[0] if b.element == 0 and b.aliases else b.name
            for b in buffers
            if not b.element
        ]
        shown += [
            r.name for r in resources if not (getattr(r, "image", None) or getattr(r, "view", None))
        ]
        self._shown = list(dict.fromkeys((*positions, *shown, *given)))

    def resolve(self, args: Arguments) -> dict[str, Any]:
        """The values of `args`, keyed by the declared names. A mapping keeps its key.

        A tensor or another library's buffer becomes an array that shares its memory.
        """
        if type(args) is not dict and not isinstance(args, Mapping):
            raise ArgumentError(
                f"args is a {type(args).__name__}; give a mapping such as {{'x': array}}"
            )
        values: dict[str, Any] = {}
        for key, value in args.items():
            meaning = self._meanings.get(key)
            if meaning is None:
                if not parse_mapping_key(key):
                    raise self._unknown(key)
                meaning = key
            if type(value) not in AS_GIVEN:
                value = view_exports(value, f"argument {key!r}")
            if isinstance(meaning, str) and meaning not in values:
                values[meaning] = value
                continue
            named = {meaning: value} if isinstance(meaning, str) else _elements(key, meaning, value)
            for name in named.keys() & values.keys():
                raise ArgumentError(f"argument {name!r} is given twice, once as {key!r}")
            values.update(named)
        return values

    def meant_by(self, key: object) -> list[str]:
        """The declared names that a key means. There are several for an array of buffers."""
        if (meaning := self._meanings.get(key)) is None:
            raise self._unknown(key)
        return [meaning] if isinstance(meaning, str) else list(meaning.values())

    def _unknown(self, key: object) -> ArgumentError:
        names = [name for name in self._meanings if isinstance(name, str)]
        near = did_you_mean(key, names) if isinstance(key, str) else ""
        hint = f"{near} It" if near else "it"
        takes = ", ".join(self._shown) or "none"
        return ArgumentError(f"the kernel has no argument {key!r}; {hint} takes {takes}")


def _elements(key: object, names: dict[int | None, str], value: object) -> dict[str, Any]:
    items = value if isinstance(value, list | tuple) else [value]
    if not all(element in names for element in range(len(items))):
        raise ArgumentError(
            f"argument {key!r} is an array of {len(names)} buffers, but {len(items)} are given"
        )
    return {names[element]: item for element, item in enumerate(items)}
