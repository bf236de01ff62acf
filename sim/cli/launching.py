"""What every verb that runs a kernel is given: the kernel, its arguments and the launch."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import attrs
import click

import gen9
import ir
from ir.spirv.module import Module
from sim.cli.arguments import read_arguments, require_all
from sim.cli.kernels import (
    FILE,
    ShaderOptions,
    check_options,
    device_option,
    holds_binaries,
    kernel_option,
    read_binary,
    read_module_or_text,
    shader_options,
    source_files,
    to_program,
    width_option,
)
from sim.testing.case import read_comments
from sim.tools.arguments import buffer_types, resolve_names


@attrs.frozen(kw_only=True)
class LaunchOptions:
    """As the command line spells them. No file has been read."""

    kernel: Path
    arguments: tuple[str, ...]
    groups: list[int] | None
    workgroup_size: list[int] | None
    kernel_name: str | None
    width: int | None
    device: ir.DeviceInfo | None
    shader: ShaderOptions
    max_steps: int | None
    push_constants: Path | None

    def source_files(self) -> Iterator[Path]:
        """The files that the launch reads, apart from its arrays."""
        yield from source_files(self.kernel)
        if self.push_constants:
            yield self.push_constants


@attrs.frozen
class KernelFile:
    """A kernel as its file has it. The comments of a saved case give `args` and `groups`."""

    source: ir.Program | Module | gen9.Binary
    args: dict[str, Any] = attrs.Factory(dict)
    groups: list[int] = attrs.Factory(lambda: [1])


@attrs.frozen
class Call:
    """Runs as `sim.run(call.kernel, call.args, call.groups, **call.keywords)`."""

    kernel: ir.Program | gen9.Binary
    args: dict[str, Any]
    groups: list[int]
    keywords: dict[str, Any]


def _grid(_context: click.Context, _option: click.Parameter, text: str | None) -> list[int] | None:
    if text is None:
        return None
    try:
        return [int(count) for count in text.replace("x", ",").split(",")]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a grid; write 16, or 16,8,2") from None


def launch_options(verb: Callable[..., None]) -> Callable[..., None]:
    """Gives a verb KERNEL, its arguments and the options of a launch, as one argument `launch`."""

    @click.argument("kernel", type=FILE)
    @click.argument("arguments", nargs=-1, metavar="[NAME=VALUE]...")
    @click.option(
        "--groups",
        callback=_grid,
        metavar="X[,Y[,Z]]",
        help="The grid; by default a saved case's own, or else one workgroup.",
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
    @click.option("--max-steps", type=click.IntRange(min=1), help="Instructions for one workgroup.")
    @click.option("--push-constants", type=FILE, help="A file with the uniforms as raw bytes.")
    @functools.wraps(verb)
    def with_options(**given: Any) -> None:
        own = {name: given.pop(name) for name in attrs.fields_dict(LaunchOptions)}
        verb(launch=LaunchOptions(**own), **given)

    return with_options


def read_file(launch: LaunchOptions) -> KernelFile:
    path = launch.kernel
    check_options(path, launch.kernel_name, launch.width, launch.shader)
    if holds_binaries(path):
        return KernelFile(read_binary(path, launch.kernel_name, launch.device))
    source = read_module_or_text(path, launch.shader)
    if isinstance(source, Module):
        return KernelFile(source)
    return KernelFile(ir.parse(source, file=str(path)), *read_comments(source, str(path)))


def read_call(launch: LaunchOptions) -> Call:
    return call_of(read_file(launch), launch)


def call_of(file: KernelFile, launch: LaunchOptions) -> Call:
    kernel = file.source
    if not isinstance(kernel, gen9.Binary):
        kernel = to_program(kernel, launch.width, launch.shader, launch.device)
    return call_with(kernel, file, launch)


def call_with(kernel: ir.Program | gen9.Binary, file: KernelFile, launch: LaunchOptions) -> Call:
    """What the command line gives takes the place of what the file does."""
    saved = resolve_names(kernel, file.args)
    if launch.push_constants:
        saved = {name: saved[name] for name in buffer_types(kernel) if name in saved}
    args = saved | read_arguments(kernel, launch.arguments)
    require_all(kernel, args, launch.push_constants is not None)
    keywords = {
        "workgroup_size": launch.workgroup_size,
        "max_steps": launch.max_steps,
        "push_constants": launch.push_constants.read_bytes() if launch.push_constants else None,
    }
    return Call(kernel, args, launch.groups or file.groups, keywords)
