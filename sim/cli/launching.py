"""What every verb that runs a kernel is given: the kernel, its arguments and the launch."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import click
import numpy as np

import gen9
import ir
from gen9.binary.arguments import pointer_names
from ir.declarations import Buffer, Uniform
from ir.phrases import count
from ir.spirv.module import Module
from sim.cli.images import ELEMENT, BoundImage, ImageOptions, is_png, split_value
from sim.cli.kernels import (
    FILE,
    KERNEL,
    ShaderOptions,
    check_options,
    device_option,
    kernel_option,
    shader_options,
    to_program,
    width_option,
)
from sim.errors import ArgumentError, MemoryFor
from sim.runtime.binding.names import parse_mapping_key
from sim.runtime.memory import Memory, mappings_of
from sim.runtime.prepared import prepare
from sim.runtime.ranges import NDRange
from sim.runtime.schedules import MOST_SEED
from sim.testing.case import read_comments
from sim.tools.arguments import Kernel, array_types, buffer_shapes, buffer_types, resolve_names
from sim.tools.captures import Capture, is_capture
from sim.tools.kernel_files import (
    as_chosen,
    holds_binaries,
    read_binary,
    read_module_or_text,
    source_files,
)
from sim.tools.npy import read_array


@attrs.frozen(kw_only=True)
class LaunchOptions:
    """The options of a launch, as the command line spells them. No file has been read yet."""

    kernel: Path
    arguments: tuple[str, ...]
    groups: list[int] | None
    global_size: list[int] | None
    global_offset: list[int] | None
    workgroup_size: list[int] | None
    kernel_name: str | None
    width: int | None
    device: ir.DeviceInfo | None
    shader: ShaderOptions
    max_steps: int | None
    push_constants: Path | None

    def source_files(self) -> Iterator[Path]:
        """The files that the launch reads, apart from its arrays."""
        yield from source_files(self.kernel, self.shader)
        if self.push_constants:
            yield self.push_constants


@attrs.frozen
class KernelFile:
    """A kernel as its file has it. A saved case or a capture gives `args` and `groups` too."""

    source: ir.Program | Module | gen9.Binary
    args: dict[str, Any] = attrs.Factory(dict)
    groups: list[int] = attrs.Factory(lambda: [1])
    capture: Capture | None = None


@attrs.frozen
class KernelCall:
    """A kernel ready to run, as `sim.run(call.kernel, call.args, call.groups, **call.keywords)`."""

    kernel: ir.Program | gen9.Binary
    args: dict[str, Any]
    groups: list[int] | NDRange
    keywords: dict[str, Any]


def _grid(_context: click.Context, _option: click.Parameter, text: str | None) -> list[int] | None:
    if text is None:
        return None
    try:
        return [int(count) for count in text.replace("x", ",").split(",")]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a grid; write 16, or 16,8,2") from None


max_steps_option = click.option(
    "--max-steps", type=click.IntRange(min=1), help="Instructions for one workgroup."
)
schedule_option = click.option(
    "--schedule",
    type=click.IntRange(0, MOST_SEED),
    metavar="SEED",
    help="Interleave threads and workgroups as this seed picks.",
)


def launch_options(
    verb: Callable[..., None], read_grid: Callable[..., object] = _grid
) -> Callable[..., None]:
    """Gives a verb KERNEL, its arguments and the options of a launch, as one argument `launch`."""

    @click.argument("kernel", type=KERNEL)
    @click.argument("arguments", nargs=-1, metavar="[NAME=VALUE]...")
    @click.option(
        "--groups",
        callback=read_grid,
        metavar="X[,Y[,Z]]",
        help="The grid; by default a saved case's or a capture's own, or else one workgroup.",
    )
    @click.option(
        "--global-size",
        callback=read_grid,
        metavar="X[,Y[,Z]]",
        help="The grid in invocations, as OpenCL gives it, in place of --groups.",
    )
    @click.option(
        "--global-offset",
        callback=_grid,
        metavar="X[,Y[,Z]]",
        help="With --global-size, the first global id.",
    )
    @click.option(
        "--workgroup-size",
        callback=_grid,
        metavar="X[,Y[,Z]]",
        help="For a binary that leaves it open.",
    )
    @kernel_option
    @width_option
    @device_option
    @shader_options
    @max_steps_option
    @click.option("--push-constants", type=FILE, help="A file with the uniforms as raw bytes.")
    @functools.wraps(verb)
    def with_options(**given: Any) -> None:
        own = {name: given.pop(name) for name in attrs.fields_dict(LaunchOptions)}
        verb(launch=LaunchOptions(**own), **given)

    return with_options


def read_file(launch: LaunchOptions) -> KernelFile:
    """Reads the kernel's file, with the arguments and the grid of a saved case or a capture."""
    path = launch.kernel
    check_options(path, launch.kernel_name, launch.width, launch.shader)
    if is_capture(path):
        capture = Capture.load(path)
        binary = as_chosen(capture.binary, path, launch.kernel_name, launch.device)
        return KernelFile(binary, capture.args, list(capture.groups), capture)
    if holds_binaries(path):
        return KernelFile(read_binary(path, launch.kernel_name, launch.device, launch.shader))
    source = read_module_or_text(path, launch.shader)
    if isinstance(source, Module):
        return KernelFile(source)
    return KernelFile(ir.parse(source, file=str(path)), *read_comments(source, str(path)))


def read_call(launch: LaunchOptions) -> KernelCall:
    """Reads the kernel's file and all of its arguments."""
    return call_of(read_file(launch), launch)


def call_of(file: KernelFile, launch: LaunchOptions) -> KernelCall:
    kernel = file.source
    if not isinstance(kernel, gen9.Binary):
        kernel = to_program(kernel, launch.width, launch.shader, launch.device)
    return call_with(kernel, file, launch)


def call_with(
    kernel: ir.Program | gen9.Binary, file: KernelFile, launch: LaunchOptions
) -> KernelCall:
    """Reads the arguments for `kernel`. What the command line gives replaces what the file does."""
    saved = resolve_names(kernel, file.args)
    if launch.push_constants:
        kept = (*array_types(kernel, saved), *ImageOptions(kernel).declared)
        saved = {name: saved[name] for name in kept if name in saved}
    args = saved | _read_arguments(kernel, launch.arguments)
    _require_all(kernel, args, launch.push_constants is not None)
    keywords = {
        "workgroup_size": launch.workgroup_size,
        "max_steps": launch.max_steps,
        "push_constants": launch.push_constants.read_bytes() if launch.push_constants else None,
    }
    return KernelCall(kernel, args, grid_of(launch) or file.groups, keywords)


def grid_of(launch: LaunchOptions) -> NDRange | list[int] | None:
    if launch.global_size is None:
        if launch.global_offset:
            raise click.UsageError("--global-offset needs --global-size")
        return launch.groups
    if launch.groups:
        raise click.UsageError("--groups and --global-size both give the grid; leave one out")
    return NDRange(launch.global_size, launch.global_offset)


SAVE = "--save NAME=FILE.npy"
_ARGUMENT = "NAME=FILE.npy, NAME=zeros:COUNT or NAME=NUMBER"
_ZEROS = re.compile(r"zeros:([0-9]{1,10}(?:,[0-9]{1,10}){0,31})")
_BINDING = re.compile(r"(?:([0-9]{1,10}):)?([0-9]{1,10})")


def name_texts(kernel: Kernel, texts: dict[object, str]) -> dict[str, str]:
    """Keys the texts that `parse_pairs` gave by declared name.

    A key is a name, `BINDING`, `SET:BINDING`, or an OpenCL argument's `POSITION`. An element of an
    array of images or samplers is `KEY[N]`, and keeps its `[N]`.
    """
    texts, elements, arrays = dict(texts), {}, ImageOptions(kernel).arrays
    for key in list(texts) if arrays else ():
        if element := ELEMENT.fullmatch(str(key)):
            name = next(iter(resolve_names(kernel, {parse_key(element[1]): None})))
            if name in arrays:
                if (name := f"{name}[{int(element[2])}]") in elements:
                    raise ArgumentError(f"argument {name!r} is given twice")
                elements[name] = texts.pop(key)
    return resolve_names(kernel, texts) | elements


def name_arrays(
    call: KernelCall, texts: dict[object, str], images: Mapping[str, BoundImage], verb: str
) -> Iterator[tuple[str, str]]:
    """Yields the name of each buffer, mapping or image that an option gives a file, with that."""
    texts, mappings = dict(texts), mappings_of(None, call.args)
    for key in [*texts]:
        if (number := mappings.find(key)) is not None:
            yield mappings.each[number].key, texts.pop(key)
    for name, text in name_texts(call.kernel, texts).items():
        if name in images:
            images[name].check_file(text, verb)
        elif f"{name}[0]" in images:
            raise ArgumentError(f"cannot {verb} {name!r}: it is an array; name one, as {name}[0]")
        elif name not in buffer_types(call.kernel):
            raise ArgumentError(f"cannot {verb} {name!r}: it is not a buffer, nor a given image")
        elif is_png(text):
            raise ArgumentError(
                f"cannot {verb} {name!r} as {text}: it is a buffer; name a .npy file"
            )
        elif name not in call.args:
            raise ArgumentError(f"cannot {verb} {name!r}: it is missing; add {name}=zeros:COUNT")
        yield name, text


def argument_files(pairs: Iterable[str]) -> Iterator[str]:
    """All that may name a file among some arguments."""
    return (word for pair in pairs for word in split_value(pair.partition("=")[2]))


def parse_key(text: str) -> str | int | tuple[int, int]:
    """Parses a key of `args`: a name, `BINDING` or `SET:BINDING`."""
    if binding := _BINDING.fullmatch(text):
        return (int(binding[1]), int(binding[2])) if binding[1] else int(binding[2])
    return text


def parse_pairs(pairs: Iterable[str], form: str) -> dict[object, str]:
    """Parses `KEY=TEXT` pairs, and keeps their keys. An error says to write them as `form`."""
    texts: dict[object, str] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise ArgumentError(f"{pair!r} has no name; write {form}")
        if (key := parse_key(name)) in texts:
            raise ArgumentError(f"argument {name!r} is given twice")
        texts[key] = text
    return texts


def _read_arguments(kernel: ir.Program | gen9.Binary, pairs: Iterable[str]) -> dict[str, Any]:
    types = buffer_types(kernel)
    arguments = kernel.arguments if isinstance(kernel, gen9.Binary) else ()
    local_pointers = {a.name for a in arguments if isinstance(a, gen9.SharedArgument)}
    texts = name_texts(kernel, parse_pairs(_with_addresses(pairs), _ARGUMENT))
    values = ImageOptions(kernel).take_arguments(texts)
    mapped = {key: parts for key in texts if (parts := parse_mapping_key(key))}
    types |= dict.fromkeys(mapped)
    for name, text in texts.items():
        if name in local_pointers:
            values[name] = _byte_count(name, text)
        elif text == "null" and name in pointer_names(arguments):
            values[name] = np.zeros(0, (types[name] or ir.u8).dtype)  # which is null
        elif name in types and (zeros := _ZEROS.fullmatch(text)):
            type = types[name] or ir.u32
            shape = [int(length) for length in zeros[1].split(",")]
            if math.prod(filter(None, shape)) * type.size >= 2**32:
                raise ArgumentError(f"{text} makes buffer {name!r} 4 GiB or more; ask for fewer")
            with MemoryFor(f"{name}={text}"):
                values[name] = np.zeros(shape, type.dtype)
        elif name in types and not text.endswith(".npy") and not os.path.exists(text):
            raise ArgumentError(
                f"buffer {name!r} is given {text!r}, and there is no such file; "
                f"write {_buffer_forms(kernel, name)}"
            )
        elif name in types or text.endswith(".npy"):
            values[name] = read_array(name, text)
        else:
            values[name] = [_number(name, word) for word in text.split(",")]
    for name, address in mapped.values():
        with contextlib.suppress(ArgumentError):  # a mapping need not have an argument's name
            for pointer in resolve_names(kernel, {name: None}).keys() - texts.keys():
                if pointer in types:
                    values[pointer] = values[f"{name}@{address:#x}"]
                else:
                    values[pointer] = address
    return values


def _with_addresses(pairs: Iterable[str]) -> Iterator[str]:
    """Spells each mapping's address in one way, and chooses one for `NAME@=VALUE`."""
    chosen = Memory()
    for pair in pairs:
        key, equals, text = pair.partition("=")
        name, at, address = key.rpartition("@")
        if at and equals:
            try:
                number = int(address, 0) if address else chosen.map(bytearray(1))
            except ValueError:
                number = -1
            if not 0 <= number < 2**64:
                raise ArgumentError(f"{key!r} has no 64-bit address; write {name}@0x10000={text}")
            key = f"{name}@{number:#x}"
        yield key + equals + text


def _require_all(kernel: Kernel, given: Container[str], has_push_constants: bool) -> None:
    """Refuses a call with missing arguments, and names each as the command line spells it."""
    forms: dict[str, str] = {}
    buffers: Sequence[Buffer]
    uniforms: Sequence[Uniform]
    if isinstance(kernel, gen9.Binary):
        from gen9.lift.dispatch import declared_buffers, declared_uniforms

        buffers, uniforms = declared_buffers(kernel), declared_uniforms(kernel)
        local = [a.name for a in kernel.arguments if isinstance(a, gen9.SharedArgument)]
        forms = {name: f"{name}=BYTES" for name in local}
    else:
        lowered, uniforms = prepare(kernel).kernel, kernel.uniforms
        buffers = [buffer for n, buffer in enumerate(lowered.buffers) if n not in lowered.levels]
    for buffer in buffers:
        if not buffer.contents and not buffer.optional:
            forms[buffer.name] = _buffer_forms(kernel, buffer.name)
    forms |= ImageOptions(kernel).forms()
    for uniform in () if has_push_constants else uniforms:
        if not uniform.contents and not uniform.optional:
            length = uniform.length - len(uniform.padding)
            more = f",... ({length} of {uniform.type})" if length > 1 else f" ({uniform.type})"
            forms[uniform.name] = f"{uniform.name}=NUMBER{more}"
    if missing := [form for name, form in forms.items() if name not in given]:
        headline = f"the kernel is missing {count(len(missing), 'argument')}; add"
        raise ArgumentError("\n  ".join([headline, *missing]))


def _buffer_forms(kernel: Kernel, name: str) -> str:
    lengths = (str(length or "COUNT") for length in buffer_shapes(kernel).get(name, [0]))
    return f"{name}=FILE.npy or {name}=zeros:{','.join(lengths)}"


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
