"""The variants of a sweep, and calls of the user's functions with a variant's parameters."""

from __future__ import annotations

import inspect
import itertools
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from ir.phrases import did_you_mean
from sim.errors import ArgumentError

Parameters: TypeAlias = dict[Any, Any]  # a key is a name, or a specialization constant's id
Space: TypeAlias = Mapping[Any, Iterable[Any]] | Iterable[Mapping[Any, Any]]

MOST_VARIANTS = 10_000
WORKGROUP_SIZE = "workgroup_size"
_EXAMPLE = "{'tile': [8, 16, 32]}"


class UnknownParameterError(ArgumentError):
    """The space has a parameter that the kernel does not."""


def list_variants(space: Space) -> list[Parameters]:
    """Each distinct combination of a mapping's values, or each distinct mapping of a list."""
    if isinstance(space, Mapping):
        axes = {name: _values(name, values) for name, values in space.items()}
        if (count := math.prod(map(len, axes.values()))) > MOST_VARIANTS:
            sizes = " x ".join(f"{len(values):,}" for values in axes.values())
            raise _too_many(f"the space has {sizes} = {count:,} variants")
        variants = [
            dict(zip(axes, each, strict=True)) for each in itertools.product(*axes.values())
        ]
    else:
        variants = _listed(space)
    distinct: list[Parameters] = []
    alike: dict[str, list[Parameters]] = {}
    for variant in variants:
        others = alike.setdefault(spell(variant), [])
        if not any(_is_same(variant, other) for other in others):
            others.append(variant)
            distinct.append(variant)
    return distinct


def _is_same(one: Parameters, other: Parameters) -> bool:
    return all(one[key] is other[key] or (one[key] == other[key]) is True for key in one)


def _values(name: object, values: object) -> list[Any]:
    if isinstance(values, np.ndarray):
        values = values.tolist()
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise ArgumentError(
            f"the space gives {name!r} the single value {values!r}; give a list, as in [{values!r}]"
        )
    listed = [*map(_plain, itertools.islice(values, MOST_VARIANTS + 1))]
    if not listed:
        raise ArgumentError(f"the space gives {name!r} no values; give at least one")
    if len(listed) > MOST_VARIANTS:
        raise _too_many(f"the space gives {name!r} more than {MOST_VARIANTS:,} values")
    return listed


def _plain(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else value


def _listed(space: object) -> list[Parameters]:
    wanted = f"give each parameter's values, as in {_EXAMPLE}, or a list of variants as dicts"
    if isinstance(space, str | bytes) or not isinstance(space, Iterable):
        raise ArgumentError(f"the space is {space!r}; {wanted}")
    variants = list(itertools.islice(space, MOST_VARIANTS + 1))
    if not variants:
        raise ArgumentError(f"the space is empty; {wanted}")
    if len(variants) > MOST_VARIANTS:
        raise _too_many(f"the space has more than {MOST_VARIANTS:,} variants")
    for variant in variants:
        if not isinstance(variant, Mapping):
            raise ArgumentError(f"the space holds {variant!r}; {wanted}")
        if variant.keys() != variants[0].keys():
            raise ArgumentError(
                f"the variants ({spell(variants[0])}) and ({spell(variant)}) have different "
                "parameters; give each variant all of them"
            )
    return [{name: _plain(variant[name]) for name in variants[0]} for variant in variants]


def _too_many(fact: str) -> ArgumentError:
    return ArgumentError(
        f"{fact}, and a sweep takes {MOST_VARIANTS:,} at most; sweep fewer parameters at a time, "
        "or give a list of chosen variants"
    )


def spell_value(value: object) -> str:
    """A parameter's value for a table. A size is spelt 16x8, and a function by its name."""
    if isinstance(value, tuple | list) and value and all(type(n) is int for n in value):
        return "x".join(map(str, value))
    return str(getattr(value, "__name__", value))


def spell(parameters: Mapping[Any, Any]) -> str:
    return ", ".join(f"{name}={spell_value(value)}" for name, value in parameters.items())


class Signature:
    """The parameters that a user's function takes by keyword. Messages call it `what`."""

    def __init__(self, function: Callable[..., Any], what: str) -> None:
        self._function, self._what = function, what
        try:
            declared = [*inspect.signature(function).parameters.values()]
        except (TypeError, ValueError):  # it is written in C
            declared = [inspect.Parameter("all", inspect.Parameter.VAR_KEYWORD)]
        named = [p for p in declared if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        self.names = [p.name for p in named]
        self.defaults = {p.name: p.default for p in named if p.default is not p.empty}
        self._takes_any = any(p.kind is p.VAR_KEYWORD for p in declared)
        for p in declared:
            if p.kind is p.POSITIONAL_ONLY and p.default is p.empty:
                raise ArgumentError(f"{what} takes {p.name!r} by position only; drop its `/`")

    def takes(self, name: object) -> bool:
        return isinstance(name, str) and (self._takes_any or name in self.names)

    def require(self, known: Collection[Any]) -> None:
        """Refuses a function that needs a parameter which is not `known`."""
        for name in self.names:
            if name not in known and name not in self.defaults:
                names = [each for each in known if isinstance(each, str)]
                hint = did_you_mean(name, names) or (
                    f"it is called by keyword, with those that it names of {', '.join(names)}"
                )
                raise ArgumentError(
                    f"{self._what} needs {name!r}, which the space does not have; {hint}"
                )

    def call(self, parameters: Parameters, more: Parameters) -> Any:
        """Calls it with the `parameters` that it takes, and with those of `more` that it names."""
        named = {name: value for name, value in more.items() if name in self.names}
        taken = {name: value for name, value in parameters.items() if self.takes(name)}
        return self._function(**named | taken)
