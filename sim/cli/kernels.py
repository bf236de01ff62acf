"""The options that say how a verb is to read its kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs
import click

import gen9
import ir
from ir.spirv.module import Module, read_string
from sim.tools import shader_tools
from sim.tools.kernel_files import PREPROCESSED, holds_binaries, program_of, read_source
from sim.tools.shader_tools import BuildOptions

FILE = click.Path(dir_okay=False, path_type=Path)
KERNEL = click.Path(path_type=Path)  # a capture is a folder

width_option = click.option(
    "--width",
    type=click.Choice(["8", "16", "32"]),
    callback=lambda _context, _option, width: width and int(width),
    help="The dispatch width, in place of the kernel's own.",
)
device_option = click.option(
    "--device",
    callback=lambda _context, _option, name: None if name is None else gen9.device(name),
    metavar="NAME",
    help="A part's name or PCI id, in place of the kernel's own.",
)
kernel_option = click.option(
    "--kernel", "kernel_name", metavar="NAME", help="One of an ocloc binary's kernels."
)
jobs_option = click.option(
    "--jobs", type=click.IntRange(min=1), help="Processes; by default, one for each core."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")


@attrs.frozen
class ShaderOptions(BuildOptions):
    """The options that say how to read a shader."""

    specialization: dict[int | str, bool | int | float] = attrs.Factory(dict)


def preprocessor_options(verb: Callable[..., None]) -> Callable[..., None]:
    """Gives a verb -I and -D, as the arguments `include` and `define`."""
    include = click.option(
        "-I",
        "--include",
        multiple=True,
        type=click.Path(path_type=Path),
        metavar="FOLDER",
        help="Where a source's #include also looks; may repeat.",
    )
    define = click.option(
        "-D", "--define", multiple=True, metavar="NAME[=VALUE]", help="A macro; may repeat."
    )
    return include(define(verb))


def shader_options(verb: Callable[..., None]) -> Callable[..., None]:
    """Gives a verb the options for shaders, as one argument `shader`."""

    @preprocessor_options
    @click.option("--entry", metavar="NAME", help="A shader's entry point, if it has several.")
    @click.option(
        "--spec",
        multiple=True,
        metavar="ID_OR_NAME=VALUE",
        callback=lambda _context, _option, pairs: _specialization(pairs),
        help="A shader's specialization constant.",
    )
    @click.option(
        "--target-env",
        type=click.Choice(list(shader_tools.TARGET_ENVS)),
        metavar="ENV",
        help="What a shader's source is built for, as vulkan1.1 or spv1.3; "
        f"by default, {shader_tools.DEFAULT_TARGET_ENV}.",
    )
    @functools.wraps(verb)
    def with_options(spec: Any, **given: Any) -> None:
        own = {name: given.pop(name) for name in attrs.fields_dict(BuildOptions)}
        verb(shader=ShaderOptions(specialization=spec, **own), **given)

    return with_options


def check_options(
    path: Path, kernel_name: str | None, width: int | None, shader: ShaderOptions
) -> None:
    """Refuses the options that mean nothing for this kind of file."""
    if shader.flags and not shader_tools.is_preprocessed(path):
        raise click.UsageError(f"-I and -D are for {PREPROCESSED}, not for {path}")
    if not holds_binaries(path):
        if kernel_name is not None and path.exists():
            raise click.UsageError(f"--kernel is for ocloc binaries, and {path} is not one")
    elif width is not None:
        verb = "compiles to" if shader_tools.is_opencl(path) else "is"
        raise click.UsageError(f"{path} {verb} machine code, so --width cannot change its width")
    elif shader != ShaderOptions(shader.include, shader.define):
        raise click.UsageError(
            "--entry, --spec and --target-env are for shaders; --kernel picks a binary's kernel"
        )


def read_kernel(
    path: Path, width: int | None, shader: ShaderOptions, device: ir.DeviceInfo | None = None
) -> ir.Program:
    return to_program(read_source(path, shader), width, shader, device)


def is_graph(module: Module, entry: str | None) -> bool:
    """Whether what would run is a graph. In a module that has both, a shader is the default."""
    graphs, shaders = (
        {read_string(inst.operands, at)[0] for inst in module.instructions if inst.name == name}
        for name, at in (("GraphEntryPointARM", 1), ("EntryPoint", 2))
    )
    return entry in graphs - shaders if shaders else bool(graphs)


def to_program(
    source: ir.Program | Module,
    width: int | None,
    shader: ShaderOptions,
    device: ir.DeviceInfo | None = None,
) -> ir.Program:
    """Makes the program to run, at the width and for the device that the options give."""
    if isinstance(source, Module):
        if is_graph(source, shader.entry):
            raise click.UsageError(
                f"{source.file} is a tensor graph, and this verb takes a kernel; "
                "give graphs to `gen9sim run` or `gen9sim validate`"
            )
    elif shader.entry is not None or shader.specialization:
        raise click.UsageError("--entry and --spec are for shaders, not for IR text")
    return program_of(source, shader.entry, shader.specialization, width, device)


def _specialization(pairs: tuple[str, ...]) -> dict[int | str, bool | int | float]:
    values: dict[int | str, bool | int | float] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not name or not equals:
            raise click.BadParameter(f"{pair!r} is not ID_OR_NAME=VALUE; write 0=64, or TILE=16")
        key = int(name) if name.isdecimal() and len(name) <= 10 else name
        if key in values:
            raise click.BadParameter(f"{name} is given twice")
        values[key] = parse_constant(text)
    return values


def parse_constant(text: str) -> bool | int | float:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for parse in (int, functools.partial(int, base=0), float):
        try:
            return parse(text)
        except ValueError:
            continue
    raise click.BadParameter(f"{text!r} is not a number, true or false")
