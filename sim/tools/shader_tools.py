"""Turns GLSL and SPIR-V assembly into SPIR-V, with Khronos's programs."""

from __future__ import annotations

import errno
import os
import re
import shutil
import struct
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import attrs

import ir
from ir.spirv.module import MAX_MODULE_BYTES, Module, read_module, read_string
from sim.engines.forks import without_forks
from sim.engines.processes import run_program
from sim.errors import MemoryFor

DEFAULT_TARGET_ENV = "vulkan1.3"
# Each environment's versions of Vulkan and SPIR-V.
TARGET_ENVS = {
    "vulkan1.0": ("1.0", "1.0"),
    "vulkan1.1": ("1.1", "1.3"),
    "vulkan1.1spv1.4": ("1.1", "1.4"),
    "vulkan1.2": ("1.2", "1.5"),
    "vulkan1.3": ("1.3", "1.6"),
    "vulkan1.4": ("1.4", "1.6"),
    "spv1.0": ("1.0", "1.0"),
    "spv1.1": ("1.0", "1.1"),
    "spv1.2": ("1.0", "1.2"),
    "spv1.3": ("1.1", "1.3"),
    "spv1.4": ("1.1", "1.4"),
    "spv1.5": ("1.2", "1.5"),
    "spv1.6": ("1.3", "1.6"),
}

_STAGES = re.compile(r"comp|vert|tes[ce]|geom|frag|mesh|task|rgen|rint|r[ac]hit|rmiss|rcall")
_TIME_LIMIT_SECONDS = 300
_BLOCK_BYTES = 4096
_MAX_SOURCE_BYTES = 8 * MAX_MODULE_BYTES
_STDIN = "stdin"  # glslang's name for text that has no file
_GLSL_ERROR = re.compile(r"^ERROR: (?:(.+?):(\d+): )?(.*?)\s*$", re.MULTILINE)
_INCLUDE = re.compile(rb'#(?:\s|/\*.*?\*/)*include(?:\s|/\*.*?\*/)*["<]([^">\n]+)')
_GLSL_NOISE = re.compile(r"compilation terminated|compilation errors")
_ASSEMBLY_ERROR = re.compile(r"error: (\d+): (\d+): (.*)")
_ASSEMBLY_TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*"|;[^\n]*|[^\s;"]+|\n', re.DOTALL)


class MissingToolError(ir.Error):
    """A program that reads GLSL or SPIR-V assembly is not installed."""


def glsl_stage(path: Path) -> str | None:
    """The stage that a name such as `a.frag` or `a.frag.glsl` gives, or None if it is not GLSL."""
    name = path.name.lower()
    stage = Path(name.removesuffix(".glsl")).suffix[1:]
    if _STAGES.fullmatch(stage):
        return stage
    return "comp" if name.endswith(".glsl") else None


def compile_glsl(
    source: str | Path,
    *,
    target_env: str | None = None,
    name: str = "<glsl>",
    optimize: bool = False,
) -> bytes:
    """Compiles a file, or text that locations will call `name`. `optimize` is `spirv-opt -O`."""
    vulkan, spirv = _versions(target_env)
    text = _text(source)
    command = [_find("glslang", "glslangValidator"), "-V", "-g"]
    command += ["--target-env", f"vulkan{vulkan}", "--target-env", f"spirv{spirv}"]
    if isinstance(source, Path):
        name = str(source)
        stage = glsl_stage(source) or "comp"
        command += ["-S", stage, f"./{name}" if name.startswith("-") else name]
    else:
        command += ["--stdin", "-S", "comp"]
    binary, log = _run(command, text, name)
    if binary is None:
        raise _glsl_error(log, name)
    if not isinstance(source, Path):
        binary = _with_file_name(binary, name)
    return optimize_spirv(binary, ["-O"], name) if optimize else binary


def included_files(source: Path, folders: Sequence[Path]) -> Iterator[Path]:
    """Finds each file that the GLSL in `source` may include, at any depth, without compiling it.

    As in glslang, a name is looked for in `folders` and beside each file on the way to it.
    """
    pending, seen = [(source, tuple(folders))], set[str]()
    while pending:
        file, places = pending.pop()
        with suppress(OSError, ValueError, ir.Error):  # whoever compiles it will report that
            if file.is_file() and (real := os.path.realpath(file)) not in seen:
                seen.add(real)
                for name in _INCLUDE.findall(re.sub(rb"\\\r?\n", b"", _text(file))):
                    for place in places:
                        path = place / os.fsdecode(name).replace("\\", "/")
                        yield path
                        pending.append((path, tuple(dict.fromkeys((*places, path.parent)))))


def optimize_spirv(binary: bytes, passes: Sequence[str], name: str) -> bytes:
    """Runs `spirv-opt` on a module, with `passes` as its flags."""
    result, log = _run([_find("spirv-opt"), *passes, "-"], binary, name)
    if result is None:
        raise ir.ParseError(f"spirv-opt {' '.join(passes)} failed: {log}", ir.Location(name))
    return result


def assemble(source: str | Path, *, target_env: str | None = None, name: str = "<spvasm>") -> bytes:
    """Assembles a file, or text that errors will call `name`. Numeric ids keep their values."""
    _, spirv = _versions(target_env)
    text = _text(source)
    name = str(source) if isinstance(source, Path) else name
    command = [_find("spirv-as"), "--preserve-numeric-ids", "--target-env", f"spv{spirv}", "-"]
    binary, log = _run(command, text, name)
    if binary is not None:
        return binary
    if match := _ASSEMBLY_ERROR.search(log):
        raise ir.ParseError(match[3].strip(), ir.Location(name, int(match[1]), int(match[2])))
    raise ir.ParseError(f"spirv-as failed: {log}", ir.Location(name))


def read_assembly(
    source: str | Path, *, target_env: str | None = None, name: str = "<spvasm>"
) -> Module:
    """Assembles to a module, which `ir.from_spirv` takes, whose locations are lines of the text."""
    name = str(source) if isinstance(source, Path) else name
    text = _text(source)
    binary = assemble(text.decode(errors="replace"), target_env=target_env, name=name)
    try:
        module = read_module(binary)
    except ir.ParseError as error:
        raise ir.ParseError(error.message, ir.Location(name)) from None
    lines, line = [], 1
    for token in _ASSEMBLY_TOKEN.findall(text):
        if re.fullmatch(rb"Op[A-Z]\w*", token):
            lines.append(line)
        line += token.count(b"\n")
    offsets = [inst.offset for inst in module.instructions]
    if len(offsets) != len(lines):  # Assembly may also spell an instruction as raw words.
        return attrs.evolve(module, file=name)
    return attrs.evolve(module, file=name, lines=dict(zip(offsets, lines, strict=True)))


def _versions(target_env: str | None) -> tuple[str, str]:
    versions = TARGET_ENVS.get(DEFAULT_TARGET_ENV if target_env is None else target_env)
    if versions is None:
        known = ", ".join(TARGET_ENVS)
        raise ir.Error(f"{target_env!r} is no target environment; choose one of {known}")
    return versions


def _text(source: str | Path) -> bytes:
    if isinstance(source, str):
        data = source.encode(errors="replace")
    else:
        try:
            with source.open("rb") as stream:
                data = stream.read(_MAX_SOURCE_BYTES + 1)
        except OSError as error:
            raise ir.Error(f"cannot read {str(source)!r}: {error.strerror}") from None
    place = ir.Location(str(source) if isinstance(source, Path) else "<text>")
    if len(data) > _MAX_SOURCE_BYTES:
        raise ir.ParseError(f"the text is over the limit of {_MAX_SOURCE_BYTES >> 20} MiB", place)
    if b"\0" in data:  # The tools would take it for the end of the text.
        raise ir.ParseError("the text has a zero byte; save it as UTF-8, not UTF-16", place)
    return data.removeprefix(b"\xef\xbb\xbf")


def _find(*names: str) -> str:
    for name in names:
        if path := shutil.which(name):
            return path
    conda, debian = ("glslang", "glslang-tools") if "glslang" in names else ("spirv-tools",) * 2
    raise MissingToolError(
        f"{names[0]} is not on PATH; install it with `conda install -c conda-forge {conda}` or "
        f"`apt install {debian}`, or give a compiled .spv file"
    )


def _run(command: Sequence[str], stdin: bytes, name: str) -> tuple[bytes | None, str]:
    """Runs a tool, and gives the file that it writes, or None if it fails, and what it prints."""
    with _room_for(command[0], len(stdin)):
        folder = Path(without_forks(partial(tempfile.mkdtemp, prefix="gen9sim-")))
    try:
        source, output = folder / "in", folder / "out.spv"
        with _room_for(command[0], len(stdin)):
            source.write_bytes(stdin)
        try:
            with source.open("rb") as file:
                code, printed = run_program(
                    [*command, "-o", str(output)], file, _TIME_LIMIT_SECONDS
                )
        except subprocess.TimeoutExpired:
            raise ir.Error(f"{command[0]} took over {_TIME_LIMIT_SECONDS} s on {name}") from None
        except OSError as error:
            if error.errno in (errno.ENOMEM, errno.EAGAIN):
                raise MemoryFor(f"a process to run {command[0]}").error() from None
            raise MissingToolError(f"cannot run {command[0]}: {error.strerror}") from None
        binary = output.read_bytes() if output.exists() else None
        # A tool may not notice that the disk filled up. If it did fill, the file cannot grow.
        with _room_for(command[0], len(stdin) + len(binary or b"")), output.open("ab") as file:
            file.write(bytes(_BLOCK_BYTES))
        log = printed.decode(errors="replace").strip() or f"exit code {code}"
        return binary if code == 0 else None, log
    finally:
        # Not left to a `TemporaryDirectory`, which a forked child would delete as it exits.
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _room_for(tool: str, size_bytes: int) -> Iterator[None]:
    """Turns a failure to write a temporary file into an error that says how to make room."""
    try:
        yield
    except OSError as error:
        raise ir.Error(
            f"over {size_bytes:,} bytes of disk were needed for the temporary files of {tool}: "
            f"{error.strerror}; make room in {tempfile.tempdir or 'the temporary folder'}, "
            "or set TMPDIR to another"
        ) from None


def _glsl_error(log: str, name: str) -> ir.ParseError:
    errors = [
        (ir.Location(name if file in ("", _STDIN) else file, int(line) if line else None), message)
        for file, line, message in _GLSL_ERROR.findall(log)
        if not _GLSL_NOISE.search(message)
    ]
    # After a fault on some line, the linker's complaints only follow from it.
    errors = [error for error in errors if error[0].line is not None] or errors
    if not errors:
        return ir.ParseError(f"glslang failed: {log}", ir.Location(name))
    (location, first), *rest = errors
    return ir.ParseError("\n".join([first, *(f"{at}: {text}" for at, text in rest)]), location)


def _with_file_name(binary: bytes, name: str) -> bytes:
    for inst in read_module(binary).instructions:
        if inst.name == "String" and read_string(inst.operands, 0)[0] == _STDIN:
            text = name.encode(errors="replace").replace(b"\0", b"?")[:4096]
            count = len(text) // 4 + 1
            words = struct.unpack(f"<{count}I", text.ljust(4 * count, b"\0"))
            start = 4 * inst.offset
            size, opcode = divmod(struct.unpack_from("=I", binary, start)[0], 1 << 16)
            new = struct.pack(f"={count + 2}I", (count + 2) << 16 | opcode, inst.result_id, *words)
            return binary[:start] + new + binary[start + 4 * size :]
    return binary
