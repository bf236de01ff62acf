"""Copies the arguments of a host function, and pairs its results with those of its reference."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

import gen9
import ir
from sim.errors import ArgumentError
from sim.runtime.binding.buffers import Array
from sim.runtime.exports import view_export
from sim.runtime.images import Image
from sim.runtime.memory import Memory, mappings_of
from sim.testing.references import as_arrays, fit_to_buffer
from sim.testing.trial import Demands, Expected
from sim.tools.arguments import as_array, copy_arguments

RESULT = "result"


def _parts(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Takes a value apart, and names each part as Python would. A mapping has its own name."""
    value = as_arrays(value)
    if isinstance(value, Memory):
        yield from ((mapped.name, mapped.array) for mapped in mappings_of(value).each)
    elif isinstance(value, Mapping | list | tuple):
        for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _parts(f"{name}[{key!r}]", part)
    else:
        yield name, value


def _view(name: str, value: Any) -> Array | None:
    viewed = view_export(value, name)
    return as_array(viewed) if isinstance(viewed, np.ndarray | bytearray) else None


def arrays_by_name(values: Mapping[Any, Any]) -> dict[str, Array]:
    """All the arrays among some values, in place."""
    found: dict[str, Array] = {}
    for key, value in values.items():
        for name, part in _parts(str(key), value):
            if (array := _view(name, part)) is not None:
                while name in found:  # mappings may share a name
                    name += "'"
                found[name] = array
    return found


def copy_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """Copies the arguments of a call. What cannot be copied, such as an executor, is shared."""
    parts = [part for name, value in values.items() for _, part in _parts(name, value)]
    arrays = {str(id(part)): part for part in parts if isinstance(part, np.ndarray)}
    memo = {int(key): array for key, array in copy_arguments(arrays).items()}
    memo |= {id(part): part for part in parts if isinstance(part, ir.Program | gen9.Binary)}
    for part in parts:
        try:
            if id(part) not in memo:
                memo[id(part)] = copy.deepcopy(part, memo)
        except TypeError:
            array = _view("an argument", part)
            memo[id(part)] = part if array is None else array.copy()
    return {name: copy.deepcopy(value, memo) for name, value in values.items()}


class WrongFormError(Exception):
    """A host function's result has another length or shape than the reference's."""


def pair_values(
    given: Mapping[str, Any],
    own: tuple[Mapping[str, Any], Any],
    reference: tuple[Mapping[str, Any], Any],
    outputs: set[str],
    demands: Demands,
) -> tuple[dict[str, Expected], dict[str, Array]]:
    """What each array should hold and what it holds, once the function and its reference have run.

    Each call is a pair: its copies of the `given` arguments as it left them, and its result.
    `outputs` names the arrays that a dispatch may have written.
    """
    (args, result), (reference_args, wanted) = own, reference
    before, found, after = map(arrays_by_name, (given, args, reference_args))
    scratch = {name for key in demands.ignored for name in _names_for(key, given, "ignore names")}
    results = list(arrays_by_name({RESULT: result}).values())
    is_keyed = isinstance(wanted, Mapping) and not isinstance(result, Mapping)
    returns_arguments = bool(results) and all(_overlaps(each, found) for each in results)
    returned: dict[str, Any] = {}
    if result is None or (returns_arguments and (wanted is None or is_keyed)):
        if wanted is not None:
            after = arrays_by_name(copy_values(given))  # it may have used its copies as scratch
            changed = [n for n in before if n not in scratch and _differ(found.get(n), before[n])]
            likely = changed or outputs - scratch or before.keys() - scratch
            returned = _name_outputs(wanted, given, list(likely))
        for name, value in returned.items():
            returned[name] = value = fit_to_buffer(name, value, after[name])
            if value.shape == after[name].shape and after[name].flags.writeable:
                with np.errstate(all="ignore"):
                    after[name][...] = value  # an array that shares its memory changes with it
    else:
        # An argument that comes back is judged as the result. If only a part does, the rest is
        # scratch space, unless the reference says what it holds by updating it.
        back = {n: sum(r.nbytes for r in results if _overlaps(r, {n: found[n]})) for n in found}
        updated = {n for n in before if _differ(after.get(n), before[n])}
        judged = {n for n in updated if 0 < back.get(n, 0) < before[n].nbytes}
        scratch |= {name for name in found if back[name]} - judged
        for each in arrays_by_name({RESULT: wanted}).values():
            others = (before.keys() & after.keys()) - judged
            after |= {n: before[n] for n in others if _overlaps(each, {n: after[n]})}
        root = RESULT + "'" * (RESULT in before)
        for name, value, array in _pair_results(root, wanted, result):
            returned[name], found[name] = value, array
    expected = {name: Expected(value, demands.tolerance) for name, value in returned.items()}
    texels = demands.tolerance._replace(is_for_texels=True)
    images = arrays_by_name({n: v for n, v in given.items() if isinstance(v, Image)})
    for name in (name for name in before if name not in scratch):
        is_mentioned = name in returned or _differ(after.get(name), before[name])
        allowed = (texels if name in images else demands.tolerance) if is_mentioned else None
        values = returned.get(name, after.get(name, before[name]))
        if name not in returned and name in found and found[name].shape != values.shape:
            raise WrongFormError(f"{name} has shape {found[name].shape}, not {values.shape}")
        expected[name] = Expected(values, allowed)
    return {name: each for name, each in expected.items() if name not in scratch}, found


def _differ(a: Array | None, b: Array) -> bool:
    return a is None or a.tobytes() != b.tobytes()


def _overlaps(array: Array, others: Mapping[str, Array]) -> bool:
    return any(np.shares_memory(array, other) for other in others.values())


def _names_for(key: str | int, given: Mapping[str, Any], who: str) -> list[str]:
    """The names of the arrays that a key means: an argument, a part of one, or a mapping."""
    if isinstance(key, str) and key in given and (names := arrays_by_name({key: given[key]})):
        return list(names)
    if key in arrays_by_name(given):
        return [str(key)]
    for mappings in (mappings_of(each) for each in given.values() if isinstance(each, Memory)):
        if (number := mappings.find(key)) is not None:
            return [mappings.each[number].name]
    raise ArgumentError(f"{who} {key!r}, which is not an array in args")


def _name_outputs(wanted: Any, given: Mapping[str, Any], outputs: list[str]) -> dict[str, Any]:
    """What the reference of a function with no result gives, by the names of the arrays."""
    if not isinstance(wanted, Mapping):
        if len(outputs) != 1:
            raise ArgumentError(
                f"the reference gives one array, but the function returns none, and may write "
                f"{', '.join(sorted(outputs)) or 'none'}; return a dict such as {{'y': array}}, "
                "and put scratch space in ignore"
            )
        return {outputs[0]: wanted}
    named: dict[str, Any] = {}
    for key, value in wanted.items():
        names = _names_for(key, given, "the reference gives")
        is_several = len(names) > 1 or isinstance(given.get(key), Mapping | list | tuple)
        values = [part for _, part in _parts("", value)] if is_several else [as_arrays(value)]
        if len(values) != len(names):
            raise ArgumentError(f"the reference must give {len(names)} arrays for {key!r}")
        named |= dict(zip(names, values, strict=True))
    return named


def _pair_results(name: str, wanted: Any, result: Any) -> Iterator[tuple[str, Array, Array]]:
    """The name, the expected values and the values of each part of a result."""
    result, wanted = as_arrays(result), as_arrays(wanted)
    if wanted is None or result is None:
        if wanted is not result:
            who = "function" if result is None else "reference"
            raise ArgumentError(f"only the {who} gives None for {name}; return the same from both")
    elif isinstance(result, Mapping):
        if not isinstance(wanted, Mapping) or wanted.keys() != result.keys():
            raise ArgumentError(f"the reference must give a dict of {list(result)} for {name}")
        for key in result:
            yield from _pair_results(f"{name}[{key!r}]", wanted[key], result[key])
    elif isinstance(result, list | tuple) and not all(map(np.isscalar, result)):
        if not isinstance(wanted, list | tuple | np.ndarray):
            raise ArgumentError(f"the reference must give a {type(result).__name__} for {name}")
        if len(wanted) != len(result):
            raise WrongFormError(f"{name} has {len(result)} items, not {len(wanted)}")
        for n, parts in enumerate(zip(wanted, result, strict=True)):
            yield from _pair_results(f"{name}[{n}]", *parts)
    else:
        array, values = (np.asarray(view_export(each, name)) for each in (result, wanted))
        if array.dtype.kind not in "biufcV":
            raise ArgumentError(
                f"the function gives a {type(result).__name__} for {name}; "
                "return arrays and numbers, alone or in tuples, lists and dicts"
            )
        is_flat = values.size == array.size and min(values.ndim, array.ndim) <= 1
        if values.shape != array.shape and not is_flat and (values.ndim or not array.size):
            raise WrongFormError(f"{name} has shape {array.shape}, not {values.shape}")
        yield name, fit_to_buffer(name, values, array), array
