"""Reads the kernel that a verb is given: IR text, SPIR-V, SPIR-V assembly, GLSL or a binary."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import attrs
import click

import gen9
import ir
from gen9.binary import g9bin, ocloc
from ir.device import DEFAULT_DEVICE
from ir.spirv.module import MAX_MODULE_BYTES, Module, has_magic_number, read_module, read_string
from sim.tools import shader_tools

FILE = click.Path(dir_okay=False, path_type=Path)
_GIR_HEADER = re.compile(rb"\bgir\s+[0-9]")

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
class ShaderOptions:
    """The options that say how to read a shader."""

    entry: str | None = None
    specialization: dict[int | str, bool | int | float] = attrs.Factory(dict)
    target_env: str | None = None


def shader_options(verb: Callable[..., None]) -> Callable[..., None]:
    """Gives a verb the options for shaders, as one argument `shader`."""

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
        help="What GLSL or assembly is built for, as vulkan1.1 or spv1.3; "
        f"by default, {shader_tools.DEFAULT_TARGET_ENV}.",
    )
    @functools.wraps(verb)
    def with_options(entry: str | None, spec: Any, target_env: str | None, **others: Any) -> None:
        verb(shader=ShaderOptions(entry, spec, target_env), **others)

    return with_options


def _start(path: Path) -> bytes:
    if not path.is_file():  # a pipe would lose the bytes that we look at
        return b""
    with path.open("rb") as stream:
        return stream.read(len(g9bin.MAGIC))


def _is_saved_binary(path: Path) -> bool:
    """Whether a file is a .g9bin, by its name too, so that a damaged one is reported as one."""
    start = _start(path)
    is_named = path.suffix.lower() == g9bin.SUFFIX and not ocloc.is_container(start)
    return is_named or start == g9bin.MAGIC


def holds_binaries(path: Path) -> bool:
    """Whether a file is machine code: a .g9bin file, or the output of ocloc."""
    return _is_saved_binary(path) or ocloc.is_container(_start(path))


def binary_readers(
    path: Path, kernel: str | None, device: ir.DeviceInfo | None
) -> dict[str, Callable[[], gen9.Binary]]:
    """Gives a reader for the named kernel, or for each, so an unsupported one stops no other."""
    if _is_saved_binary(path):
        binary = read_binary(path, kernel, device)
        return {binary.name: lambda: binary}
    names = ocloc.kernel_names(path)
    if not names:
        raise ir.Error(f"{path} has no kernels")
    chosen = names if kernel is None else [kernel]
    return {name: functools.partial(gen9.load_ocloc, path, name, device=device) for name in chosen}


def read_binary(path: Path, kernel: str | None, device: ir.DeviceInfo | None = None) -> gen9.Binary:
    if not _is_saved_binary(path):
        return gen9.load_ocloc(path, kernel, device=device)
    binary = gen9.load_binary(path)
    if kernel not in (None, binary.name):
        raise ir.Error(f"{path} has no kernel {kernel!r}; it holds {binary.name!r}")
    return binary if device is None else attrs.evolve(binary, device=device)


def read_binaries(path: Path, kernel: str | None) -> list[gen9.Binary] | None:
    """Reads the named kernel of a file of binaries, or all. It gives None for any other file."""
    if not holds_binaries(path):
        return None
    if kernel is None and not _is_saved_binary(path):
        return ocloc.load_all(path)
    return [read_binary(path, kernel)]


def check_options(
    path: Path, kernel_name: str | None, width: int | None, shader: ShaderOptions
) -> None:
    """Refuses the options that mean nothing for this kind of file."""
    if not holds_binaries(path):
        if kernel_name is not None and path.exists():
            raise click.UsageError(f"--kernel is for ocloc binaries, and {path} is not one")
    elif width is not None:
        raise click.UsageError(f"{path} is machine code, so --width cannot change its width")
    elif shader != ShaderOptions():
        raise click.UsageError(
            "--entry, --spec and --target-env are for shaders; --kernel picks a binary's kernel"
        )


def read_kernel(
    path: Path, width: int | None, shader: ShaderOptions, device: ir.DeviceInfo | None = None
) -> ir.Program:
    return to_program(read_source(path, shader), width, shader, device)


def read_source(path: Path, shader: ShaderOptions) -> ir.Program | Module:
    """Reads a kernel that is not machine code, as a program or as a SPIR-V module."""
    source = read_module_or_text(path, shader)
    return source if isinstance(source, Module) else ir.parse(source, file=str(path))


def read_module_or_text(path: Path, shader: ShaderOptions) -> Module | bytes:
    """Gives the SPIR-V module of a shader's file, or the unparsed text of a .gir file."""
    with path.open("rb") as stream:
        start = stream.read(4)
        if has_magic_number(start) or path.suffix.lower() == ".spv":
            return read_module(start + stream.read(MAX_MODULE_BYTES), file=str(path))
        if path.suffix.lower() == ".spvasm":
            return shader_tools.read_assembly(path, target_env=shader.target_env)
        if shader_tools.glsl_stage(path):
            binary = shader_tools.compile_glsl(path, target_env=shader.target_env)
            return read_module(binary, file=str(path))
        text = start + stream.read()
    if path.suffix.lower() not in (".gir", "") and not _GIR_HEADER.search(text):
        raise ir.ParseError(
            "this is not a kernel's file; give .gir, .spv, .spvasm, .comp, .g9bin or the output "
            "of ocloc. Python can save a program as .gir with path.write_text(str(program))",
            ir.Location(str(path)),
        )
    return text


def source_files(kernel: Path) -> Iterator[Path]:
    """A kernel's file, and those that it includes."""
    yield kernel
    if shader_tools.glsl_stage(kernel):
        yield from shader_tools.included_files(kernel, [kernel.parent])


def is_source(path: Path) -> bool:
    """Whether a file's name says that it has yet to be compiled."""
    return path.suffix.lower() in (".gir", ".spv", ".spvasm") or bool(shader_tools.glsl_stage(path))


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
        return ir.from_spirv(
            source,
            entry=shader.entry,
            width=width,
            device=device or DEFAULT_DEVICE,
            specialization=shader.specialization or None,
        )
    if shader.entry is not None or shader.specialization:
        raise click.UsageError("--entry and --spec are for shaders, not for IR text")
    if device is not None:
        source = attrs.evolve(source, device=device)
    if width is None or width == source.width:
        return source
    ir.validate(source)
    return ir.with_width(source, width)


def _specialization(pairs: tuple[str, ...]) -> dict[int | str, bool | int | float]:
    values: dict[int | str, bool | int | float] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not name or not equals:
            raise click.BadParameter(f"{pair!r} is not ID_OR_NAME=VALUE; write 0=64, or TILE=16")
        key = int(name) if name.isdecimal() and len(name) <= 10 else name
        if key in values:
            raise click.BadParameter(f"{name} is given twice")
        values[key] = _constant(text)
    return values


def _constant(text: str) -> bool | int | float:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for parse in (int, functools.partial(int, base=0), float):
        try:
            return parse(text)
        except ValueError:
            continue
    raise click.BadParameter(f"{text!r} is not a number, true or false")
