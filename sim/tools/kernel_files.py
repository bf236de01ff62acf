"""`sim.load`, and the readers behind it and the command, for every kind of file of a kernel."""

from __future__ import annotations

import functools
import os
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

import attrs

import gen9
import ir
from gen9 import files
from gen9.binary import g9bin, ocloc
from ir.device import DEFAULT_DEVICE
from ir.spirv.module import MAX_MODULE_BYTES, Module, has_magic_number, read_module
from ir.spirv.translate.definitions import Specialization
from sim.errors import ArgumentError
from sim.tools import shader_tools
from sim.tools.captures import Capture, files_of, is_capture
from sim.tools.shader_tools import BuildOptions

PREPROCESSED = "GLSL, HLSL, Slang and OpenCL C"
_GIR_HEADER = re.compile(rb"\bgir\s+[0-9]")
_SNIFFED_BYTES = 256
_OTHER_FILES = (b"\x93NUMPY", b"\x89PNG")  # an argument, in the place of the kernel


def load(
    path: files.FilePath,
    *,
    include: files.FilePath | Iterable[files.FilePath] = (),
    define: Mapping[str, object] | None = None,
    entry: str | None = None,
    specialization: Specialization | None = None,
    target_env: str | None = None,
    width: int | None = None,
    device: ir.DeviceInfo | str | int | None = None,
) -> ir.Program | gen9.Binary:
    """The kernel in any file that the command takes, compiled first if it is source code.

    `include` and `define` are `-I` and `-D`, and `entry` names an entry point or an OpenCL kernel.
    OpenCL C and machine code give a `gen9.Binary`, and the rest an `ir.Program`.
    """
    file = as_path(path, "path")
    if isinstance(include, str | os.PathLike) or not isinstance(include, Iterable):
        include = [include]
    folders = tuple(as_path(each, "include") for each in include)
    options = BuildOptions(folders, as_macros(define), target_env, entry)
    if device is not None and not isinstance(device, ir.DeviceInfo):
        device = gen9.device(device)
    if options.flags and not shader_tools.is_preprocessed(file):
        raise ArgumentError(f"include= and define= are for {PREPROCESSED}, not for {file}")
    try:
        if holds_binaries(file):
            if width is not None or specialization or target_env is not None:
                raise ArgumentError(
                    f"{file} gives machine code, so it takes no width, specialization or target_env"
                )
            return read_binary(file, entry, device, options)
        source = read_source(file, options)
    except OSError as error:
        raise ir.Error(f"cannot read {str(file)!r}: {error.strerror}") from None
    if isinstance(source, ir.Program) and (entry is not None or specialization):
        raise ArgumentError(f"{file} is IR text, so it takes no entry or specialization")
    return program_of(source, entry, specialization, width, device)


def as_path(path: object, parameter: str) -> Path:
    if not isinstance(path, str | os.PathLike) or re.search("[\0\n]", os.fsdecode(path)):
        shown = "text" if isinstance(path, str) else type(path).__name__
        raise ArgumentError(f"{parameter} takes the name of a file or folder, not {shown}")
    return Path(os.fsdecode(path))


def as_macros(define: Mapping[str, object] | None) -> tuple[str, ...]:
    if not isinstance(define, Mapping | None):
        raise ArgumentError('define must map names to values, as in {"TILE": 16, "FAST": None}')
    return tuple(
        str(name) if value is None else f"{name}={int(value) if isinstance(value, bool) else value}"
        for name, value in (define or {}).items()
    )


def program_of(
    source: ir.Program | Module,
    entry: str | None,
    specialization: Specialization | None,
    width: int | None,
    device: ir.DeviceInfo | None,
) -> ir.Program:
    """The program to run, at a width and for a device, or else at its own."""
    if isinstance(source, Module):
        return ir.from_spirv(source, entry, width, device or DEFAULT_DEVICE, specialization)
    if device is not None:
        source = attrs.evolve(source, device=device)
    if width is None or width == source.width:
        return source
    ir.validate(source)
    return ir.with_width(source, width)


def _start(path: Path, size: int = len(g9bin.MAGIC)) -> bytes:
    if not path.is_file():  # a pipe would lose the bytes that we look at
        return b""
    with path.open("rb") as stream:
        return stream.read(size)


def _is_saved_binary(path: Path) -> bool:
    """Whether a file is a .g9bin, by its name too, so that a damaged one is reported as one."""
    start = _start(path)
    is_named = path.suffix.lower() == g9bin.SUFFIX and not ocloc.is_container(start)
    return is_named or start == g9bin.MAGIC


def _holds_one_binary(path: Path) -> bool:
    return is_capture(path) or _is_saved_binary(path)


def is_bare_code(path: Path) -> bool:
    """Whether a file that holds no binaries has instructions, by its first bytes and its name."""
    start = _start(path, _SNIFFED_BYTES)
    if is_source(path) or has_magic_number(start) or start.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        return False
    return b"\0" in start and not start.startswith(_OTHER_FILES)


def holds_binaries(path: Path) -> bool:
    """Whether a file gives machine code: a .g9bin file, a capture, OpenCL C or ocloc's output."""
    return (
        _holds_one_binary(path) or shader_tools.is_opencl(path) or ocloc.is_container(_start(path))
    )


def _ocloc_output(path: Path, device: ir.DeviceInfo | None, options: BuildOptions) -> files.Source:
    if not shader_tools.is_opencl(path) or ocloc.is_container(_start(path)):
        return path
    output = shader_tools.compile_opencl(path, options, device or DEFAULT_DEVICE)
    return files.Contents(output, str(path))


def binary_readers(
    path: Path, kernel: str | None, device: ir.DeviceInfo | None, options: BuildOptions
) -> dict[str, Callable[[], gen9.Binary]]:
    """Gives a reader for the named kernel, or for each, so an unsupported one stops no other."""
    if _holds_one_binary(path):
        binary = read_binary(path, kernel, device, options)
        return {binary.name: lambda: binary}
    output = _ocloc_output(path, device, options)
    names = ocloc.kernel_names(output)
    if not names:
        raise ir.Error(f"{path} has no kernels")
    chosen = names if kernel is None else [kernel]
    device = _part(path, device)
    return {n: functools.partial(gen9.load_ocloc, output, n, device=device) for n in chosen}


def _part(path: Path, device: ir.DeviceInfo | None) -> ir.DeviceInfo | None:
    """The part that was asked for. A source's name, unlike a binary's, does not suggest one."""
    return device or (DEFAULT_DEVICE if shader_tools.is_opencl(path) else None)


def read_binaries(path: Path, kernel: str | None, options: BuildOptions) -> list[gen9.Binary]:
    """Reads the named kernel of a file that `holds_binaries`, or all."""
    if kernel is None and not _holds_one_binary(path):
        return ocloc.load_all(_ocloc_output(path, None, options))
    return [read_binary(path, kernel, None, options)]


def read_binary(
    path: Path, kernel: str | None, device: ir.DeviceInfo | None, options: BuildOptions
) -> gen9.Binary:
    if not _holds_one_binary(path):
        output = _ocloc_output(path, device, options)
        return gen9.load_ocloc(output, kernel, device=_part(path, device))
    binary = Capture.load(path).binary if is_capture(path) else gen9.load_binary(path)
    return as_chosen(binary, path, kernel, device)


def as_chosen(
    binary: gen9.Binary, path: Path, kernel: str | None, device: ir.DeviceInfo | None
) -> gen9.Binary:
    """The one binary of a file, for a device or else its own. It must be the named kernel."""
    if kernel not in (None, binary.name):
        raise ir.Error(f"{path} has no kernel {kernel!r}; it holds {binary.name!r}")
    return binary if device is None else attrs.evolve(binary, device=device)


def read_source(path: Path, options: BuildOptions) -> ir.Program | Module:
    """Reads a kernel that is not machine code, as a program or as a SPIR-V module."""
    source = read_module_or_text(path, options)
    return source if isinstance(source, Module) else ir.parse(source, file=str(path))


def read_module_or_text(path: Path, options: BuildOptions) -> Module | bytes:
    """Gives the SPIR-V module of a shader's file, or the unparsed text of a .gir file."""
    with path.open("rb") as stream:
        start = stream.read(4)
        if has_magic_number(start) or path.suffix.lower() == ".spv":
            return read_module(start + stream.read(MAX_MODULE_BYTES), file=str(path))
        if path.suffix.lower() == ".spvasm":
            return shader_tools.read_assembly(path, target_env=options.target_env)
        if shader_tools.language_of(path):
            return shader_tools.compile_shader(path, options)
        text = start + stream.read()
    if path.suffix.lower() not in (".gir", "") and not _GIR_HEADER.search(text):
        raise ir.ParseError(
            "this is not a kernel's file; give .gir, .spv, .spvasm, .comp, .hlsl, .slang, .wgsl, "
            ".cl, .g9bin or the output of ocloc. Bare machine code needs a .toml manifest, and "
            "Python can save a program as .gir with path.write_text(str(program))",
            ir.Location(str(path)),
        )
    return text


def source_files(kernel: Path, options: BuildOptions) -> Iterator[Path]:
    """A kernel's file, and those that it includes or names."""
    yield kernel
    if is_capture(kernel):
        yield from files_of(kernel)
    if shader_tools.is_preprocessed(kernel):
        yield from shader_tools.included_files(kernel, [kernel.parent, *options.include])


def is_source(path: Path) -> bool:
    """Whether a file's name says that `gen9.compile` has yet to compile it."""
    return path.suffix.lower() in (".gir", ".spv", ".spvasm") or bool(
        shader_tools.language_of(path)
    )
