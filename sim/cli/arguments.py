"""Kernel arguments as the command line spells them, and the files behind them."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Container, Iterable, Sequence
from typing import Any

import numpy as np

import gen9
import ir
from ir.declarations import Buffer, Uniform
from ir.wording import count
from sim.errors import ArgumentError, MemoryFor
from sim.runtime.binding.buffers import Array
from sim.runtime.prepared import prepare
from sim.tools.arguments import Kernel, buffer_types, resolve_names

SAVE = "--save NAME=FILE.npy"
_ARGUMENT = "NAME=FILE.npy, NAME=zeros:COUNT or NAME=NUMBER"
_ZEROS = re.compile(r"zeros:([0-9]{1,10})")
_BINDING = re.compile(r"(?:([0-9]{1,10}):)?([0-9]{1,10})")


def named_texts(kernel: Kernel, pairs: Iterable[str], form: str = _ARGUMENT) -> dict[str, str]:
    """`KEY=TEXT` pairs by declared name.

    A key is a name, `BINDING`, `SET:BINDING`, or an OpenCL argument's `POSITION`.
    """
    return resolve_names(kernel, keyed_texts(pairs, form))


def keyed_texts(pairs: Iterable[str], form: str) -> dict[object, str]:
    texts: dict[object, str] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise ArgumentError(f"{pair!r} has no name; write {form}")
        key: object = name
        if binding := _BINDING.fullmatch(name):
            key = (int(binding[1]), int(binding[2])) if binding[1] else int(binding[2])
        if key in texts:
            raise ArgumentError(f"argument {name!r} is given twice")
        texts[key] = text
    return texts


def read_arguments(kernel: ir.Program | gen9.Binary, pairs: Iterable[str]) -> dict[str, Any]:
    types = buffer_types(kernel)
    arguments = kernel.arguments if isinstance(kernel, gen9.Binary) else ()
    local_pointers = {a.name for a in arguments if isinstance(a, gen9.SharedArgument)}
    values: dict[str, Any] = {}
    for name, text in named_texts(kernel, pairs).items():
        if name in local_pointers:
            values[name] = _byte_count(name, text)
        elif name in types and (zeros := _ZEROS.fullmatch(text)):
            type = types[name] or ir.u32
            if int(zeros[1]) * type.size >= 2**32:
                raise ArgumentError(f"{text} makes buffer {name!r} 4 GiB or more; ask for fewer")
            with MemoryFor(f"{name}={text}"):
                values[name] = np.zeros(int(zeros[1]), type.dtype)
        elif name in types and not text.endswith(".npy") and not os.path.exists(text):
            raise ArgumentError(
                f"buffer {name!r} is given {text!r}, and there is no such file; "
                f"write {_buffer_forms(name)}"
            )
        elif name in types or text.endswith(".npy"):
            values[name] = read_array(name, text)
        else:
            values[name] = [_number(name, word) for word in text.split(",")]
    return values


def require_all(kernel: Kernel, given: Container[str], has_push_constants: bool) -> None:
    """Names every argument that is missing, as the command line would spell it."""
    forms: dict[str, str] = {}
    buffers: Sequence[Buffer]
    uniforms: Sequence[Uniform]
    if isinstance(kernel, gen9.Binary):
        from gen9.lift.dispatch import declared_buffers, declared_uniforms

        buffers, uniforms = declared_buffers(kernel), declared_uniforms(kernel)
        local = [a.name for a in kernel.arguments if isinstance(a, gen9.SharedArgument)]
        forms = {name: f"{name}=BYTES" for name in local}
    else:
        buffers, uniforms = prepare(kernel).kernel.buffers, kernel.uniforms
    for buffer in buffers:
        if not buffer.contents and not buffer.optional:
            forms[buffer.name] = _buffer_forms(buffer.name)
    for uniform in () if has_push_constants else uniforms:
        if not uniform.contents and not uniform.optional:
            length = uniform.length - len(uniform.padding)
            more = f",... ({length} of {uniform.type})" if length > 1 else f" ({uniform.type})"
            forms[uniform.name] = f"{uniform.name}=NUMBER{more}"
    if missing := [form for name, form in forms.items() if name not in given]:
        headline = f"the kernel is missing {count(len(missing), 'argument')}; add"
        raise ArgumentError("\n  ".join([headline, *missing]))


def _buffer_forms(name: str) -> str:
    return f"{name}=FILE.npy or {name}=zeros:COUNT"


def _byte_count(name: str, text: str) -> int:
    try:
        return int(text, 0)
    except ValueError:
        raise ArgumentError(
            f"{name!r} is a local pointer, and is given {text!r}; give its size in bytes"
        ) from None


def _number(name: str, word: str) -> int | float:
    try:
        return int(word, 0)
    except ValueError:
        try:
            return float(word)
        except ValueError:
            raise ArgumentError(f"uniform {name!r} is {word!r}; give a number") from None


def read_array(name: str, path: str) -> Array:
    try:
        # Mapped first, so that a damaged header cannot ask for more memory than the file has.
        with MemoryFor(f"{name}={path}", os.path.getsize(path)):
            return np.array(np.lib.format.open_memmap(path, mode="r"))
    except MemoryError:
        raise
    except OSError as error:
        raise ArgumentError(f"cannot read {path} for {name!r}: {error.strerror}") from None
    except Exception as error:  # numpy lets through whatever parsing the header raises
        raise ArgumentError(
            f"{path}, given for {name!r}, is not a whole .npy file of numbers ({error}); "
            "write one with numpy.save"
        ) from None


def as_npy(array: Array) -> memoryview:
    """The contents of its `.npy` file."""
    file = io.BytesIO()
    np.save(file, array)
    return file.getbuffer()
