"""Reads the kernel that a verb is given."""

from __future__ import annotations

from pathlib import Path

import click

import ir

FILE = click.Path(dir_okay=False, path_type=Path)

width_option = click.option(
    "--width",
    type=click.Choice(["8", "16", "32"]),
    callback=lambda _context, _option, width: width and int(width),
    help="The dispatch width, in place of the kernel's own.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")


def read_kernel(path: Path, width: int | None) -> ir.Program:
    program = ir.parse(path.read_bytes(), file=str(path))
    if width is None or width == program.width:
        return program
    ir.validate(program)
    return ir.with_width(program, width)
