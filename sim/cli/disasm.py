"""`gen9sim disasm`."""

from __future__ import annotations

import json
from pathlib import Path

import attrs
import click

import gen9
import ir
from gen9.machine.text import listing
from gen9.ocloc.container import refuse_other_formats
from sim.cli.kernels import FILE, json_option, kernel_option, read_binaries


@click.command()
@click.argument("file", type=FILE)
@kernel_option
@json_option
def disasm(file: Path, kernel_name: str | None, as_json: bool) -> None:
    """Print the Gen9 machine code in FILE, in iga64's syntax.

    FILE holds bare instructions, or is a binary from ocloc.
    """
    kernels = _kernels(file, kernel_name)
    for name, code in kernels:
        _check(code, f"{file}:{name}" if name else str(file))
    if as_json:
        report = [{"name": name, "instructions": _instructions(code)} for name, code in kernels]
        click.echo(json.dumps({"file": str(file), "kernels": report}, indent=2))
    else:
        texts = [f"// kernel {name}\n" * bool(name) + gen9.disassemble(c) for name, c in kernels]
        click.echo("\n".join(texts), nl=False)


def _kernels(file: Path, kernel_name: str | None) -> list[tuple[str | None, bytes]]:
    binaries = read_binaries(file, kernel_name)
    if binaries is not None:
        return [(binary.name, binary.code) for binary in binaries]
    code = file.read_bytes()
    refuse_other_formats(code, str(file))
    if kernel_name is not None:
        raise click.UsageError(f"--kernel is for ocloc binaries, and {file} is not one")
    return [(None, code)]


def _check(code: bytes, source: str) -> None:
    try:
        gen9.decode(code)
    except ir.ParseError as error:
        raise ir.ParseError(error.message, attrs.evolve(error.location, file=source)) from None


def _instructions(code: bytes) -> list[dict[str, object]]:
    return [
        {
            "offset": line.offset,
            "bytes": code[line.offset : line.offset + line.instruction.size].hex(),
            "opcode": line.instruction.opcode,
            "text": line.text,
            "comment": line.comment,
        }
        for line in listing(code)
    ]
