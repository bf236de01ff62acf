"""A case's grid and arguments, as comments of a `.gir` file."""

from __future__ import annotations

import itertools
import json
import math
import re
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

import ir
from ir.types import ALL_TYPES
from sim.errors import ArgumentError
from sim.runtime.binding.buffers import Array, check_layout
from sim.runtime.binding.uniforms import encoded
from sim.tools.arguments import as_array, sharing_memory

_BY_NAME = {str(type): type for type in ALL_TYPES}
_BY_DTYPE = {type.dtype: type for type in ALL_TYPES}
_COLUMNS, _SHORTEST_RUN, _MOST_BYTES = 96, 3, 2**32 - 1
_ENTRY = re.compile(r"\s*// (groups:|argument @|\|)(.*)")
_ARGUMENT = re.compile(r'(\w+|"(?:[^"\\]|\\.)*"): (\w+)(?:\[([0-9]+(?:, *[0-9]+)*)\])? =(.*)')


def comments(
    program: ir.Program, args: Mapping[str, Any], groups: tuple[int, int, int]
) -> Iterator[str]:
    for names in sharing_memory(args):
        raise ArgumentError(f"a file cannot say that {names} share memory; give each its own array")
    yield "// groups: " + " ".join(map(str, groups))
    for name, value in args.items():
        array = _typed(program, name, value)
        type = _BY_DTYPE[array.dtype]
        shape = f"[{', '.join(map(str, array.shape))}]" if array.shape else ""
        label = name if name.isidentifier() and name.isascii() else json.dumps(name)
        first, *rest = textwrap.wrap(" ".join(_words(array.ravel(), type)), _COLUMNS - 30) or [""]
        yield f"// argument @{label}: {type}{shape} = {first}".rstrip()
        yield from (f"// | {line}" for line in textwrap.wrap(" ".join(rest), _COLUMNS))


def _typed(program: ir.Program, name: str, value: Any) -> Array:
    """A uniform in its declared type; records as their bytes."""
    for uniform in program.uniforms:
        if uniform.name == name:
            elements = np.frombuffer(bytearray(encoded(uniform, value)), uniform.type.dtype)
            return elements.reshape(()) if uniform.length == 1 else elements
    if not isinstance(value, np.ndarray | bytes | bytearray):
        raise ArgumentError(f"buffer {name!r} is a {type(value).__name__}; give a numpy array")
    array = np.atleast_1d(as_array(value))
    for buffer in program.buffers:
        if buffer.name == name and array.dtype.names:  # as bytes, no run could refuse them
            check_layout(buffer, array)
    return array if array.dtype in _BY_DTYPE else np.frombuffer(array.tobytes(), np.uint8)


def _words(array: Array, type: ir.Type) -> Iterator[str]:
    for bits, run in itertools.groupby(array.view(type.unsigned.dtype).tolist()):
        number = np.array(bits, type.unsigned.dtype).view(type.dtype)[()]
        word, count = str(number), sum(1 for _ in run)
        if _bits(word, type) != bits:  # a NaN with a payload
            word = hex(bits)
        yield from [f"{word}*{count}"] if count >= _SHORTEST_RUN else [word] * count


def _bits(word: str, type: ir.Type) -> int:
    if word.startswith("0x"):
        if (bits := int(word, 16)) <= type.all_ones:
            return bits
    elif type.is_float:
        return type.to_bits(float(word))
    elif type.lowest <= int(word) <= type.highest:
        return type.to_bits(int(word))
    raise ValueError(word)


def read_comments(text: str | bytes, file: str) -> tuple[dict[str, Any], list[int]]:
    """The arguments and the grid, from text that `ir.parse` has accepted."""
    text = text.decode("utf-8-sig") if isinstance(text, bytes) else text
    entries: list[tuple[str, list[str], ir.Location]] = []
    for number, line in enumerate(re.split(r"\r\n|\r|\n", text), 1):
        if not (entry := _ENTRY.fullmatch(line)):
            continue
        if entry[1] != "|":
            entries.append((entry[1], [entry[2]], ir.Location(file, number)))
        elif entries:
            entries[-1][1].append(entry[2])
    args: dict[str, Any] = {}
    groups = [1]
    for keyword, parts, location in entries:
        if keyword == "groups:":
            if not re.fullmatch(r"(\s+[0-9]{1,10}){1,3}\s*", parts[0]):
                raise ir.ParseError("cannot read the grid; write `// groups: 4 1 1`", location)
            groups = [*map(int, parts[0].split())]
            continue
        name, value = _argument(" ".join(parts), location)
        if name in args:
            raise ir.ParseError(f"argument {name!r} is given twice; remove one", location)
        args[name] = value
    return args, groups


def _argument(text: str, location: ir.Location) -> tuple[str, Any]:
    try:
        if not (match := _ARGUMENT.fullmatch(text)):
            raise ValueError(text)
        name = json.loads(match[1]) if match[1].startswith('"') else match[1]
        type = _BY_NAME[match[2]]
        shape = [*map(int, match[3].split(","))] if match[3] else []
    except (ValueError, KeyError):
        message = "cannot read the argument; write one such as `// argument @x: u32[4] = 7 0*3`"
        raise ir.ParseError(message, location) from None
    patterns, counts = [], []
    for word in match[4].split():
        number, star, count = word.partition("*")
        try:
            if star and not count.isdecimal():
                raise ValueError(count)
            patterns.append(_bits(number, type))
            counts.append(int(count or 1))
        except ValueError:
            message = f"argument {name!r} has `{word}`; give a {type}, or VALUE*COUNT"
            raise ir.ParseError(message, location) from None
    if sum(counts) != math.prod(shape):
        message = f"argument {name!r} has {sum(counts)} values; give {math.prod(shape)}"
        raise ir.ParseError(message, location)
    if max([sum(counts), *shape]) * type.size > _MOST_BYTES:
        raise ir.ParseError(f"argument {name!r} is 4 GiB or more; make it smaller", location)
    array = np.repeat(np.array(patterns, type.unsigned.dtype), np.array(counts, np.int64))
    return name, array.view(type.dtype).reshape(shape) if shape else array.view(type.dtype)[0]
