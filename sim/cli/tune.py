"""`gen9sim tune`."""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import click

import gen9
import ir
from gen9 import files
from gen9.profiles import RUNNABLE
from ir.device import DISPATCH_WIDTHS
from sim.cli.formulas import GridFormula, read_formula
from sim.cli.kernels import FILE, check_options, jobs_option, json_option, parse_constant
from sim.cli.launching import (
    KernelCall,
    KernelFile,
    LaunchOptions,
    argument_files,
    call_with,
    grid_of,
    launch_options,
    name_texts,
    parse_pairs,
    read_file,
)
from sim.cli.output import in_command_terms, showing_warnings
from sim.runtime.binaries import Groups
from sim.tools import shader_tools, tuning
from sim.tools.npy import read_array
from sim.tools.tuning.space import WORKGROUP_SIZE, Parameters, list_variants, spell
from sim.tools.widths.candidates import none_legal
from sim.tools.widths.report import as_file

if TYPE_CHECKING:
    from sim.tools.tuning.shaders import FileBuilder

_ANY_GRID: Any = [1]


def _space(_context: click.Context, _option: click.Parameter, pairs: Sequence[str]) -> Parameters:
    space: Parameters = {}
    for pair in pairs:
        name, _, text = pair.partition("=")
        words = [word.strip() for word in text.split(",")]
        if not name or not all(words):
            raise click.BadParameter(f"{pair!r} is not NAME=VALUE,...; write TILE=8,16,32")
        name = name.replace("-", "_")
        if (key := int(name) if name.isdecimal() and len(name) <= 10 else name) in space:
            raise click.BadParameter(f"{name} is given twice; list its values once, with commas")
        space[key] = [*map(_size if key == WORKGROUP_SIZE else _value, words)]
    return space


def _size(word: str) -> int | tuple[int, ...]:
    try:
        counts = tuple(map(int, word.split("x")))
    except ValueError:
        raise click.BadParameter(f"{word!r} is not a workgroup's size; write 64, or 16x8") from None
    return counts if len(counts) > 1 else counts[0]


def _value(word: str) -> object:
    try:
        return parse_constant(word)
    except click.BadParameter:
        return word  # a macro may stand for any text


def _sample(_context: click.Context, _option: click.Parameter, text: str) -> int | str | None:
    if text.isdecimal() and len(text) < 19 and int(text):
        return int(text)
    if text not in ("auto", "all"):
        raise click.BadParameter(f"{text!r} is not a number of workgroups, all or auto")
    return None if text == "all" else text


@click.command()
@functools.partial(launch_options, read_grid=read_formula)
@click.option(
    "--vary",
    "space",
    multiple=True,
    callback=_space,
    metavar="NAME=VALUE,...",
    help="The values of a macro, a specialization constant, workgroup_size or width; may repeat.",
)
@click.option("--expect", multiple=True, metavar="NAME=FILE.npy", help="A buffer's right values.")
@click.option("--ignore", multiple=True, metavar="NAME", help="A buffer that is not compared.")
@click.option("--rtol", type=click.FloatRange(min=0), help="The relative tolerance for floats.")
@click.option("--atol", type=click.FloatRange(min=0), help="The absolute tolerance.")
@click.option("--megahertz", type=float, metavar="MHZ", help="The clock of the estimate.")
@click.option(
    "--sample",
    default="auto",
    callback=_sample,
    metavar="N|all",
    help="The workgroups to measure; by default, as few as will do.",
)
@jobs_option
@click.option("--html", type=FILE, help="Write the report as one HTML page.")
@click.option("--save", type=FILE, help="Write the report as JSON.")
@json_option
def tune(
    launch: LaunchOptions,
    space: Parameters,
    expect: tuple[str, ...],
    html: Path | None,
    save: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Run each variant of KERNEL at each width, check that they agree, and rank them.

    KERNEL and its arguments are as for `gen9sim run`. The grid may depend on the variant, and a
    division in it rounds up:

    \b
      gen9sim tune gemm.comp --vary TILE=8,16,32 --groups 1024/TILE,1024/TILE ...
      gen9sim tune map.comp --vary workgroup_size=64,256 --groups 5000/workgroup_size ...
    """
    from sim.tools.tuning.shaders import FileBuilder

    check_options(launch.kernel, launch.kernel_name, launch.width, launch.shader)
    sources = chain[files.FilePath](
        launch.source_files(), argument_files([*launch.arguments, *expect])
    )
    files.check_outputs([path for path in (html, save) if path], sources)
    for name, fixed in (("width", launch.width), (WORKGROUP_SIZE, launch.workgroup_size)):
        if fixed and space.setdefault(name, only := [fixed]) is not only:
            raise click.UsageError(f"{name} is both varied and fixed; leave one out")
    grids: dict[str, Any] = {"groups": launch.groups, "global_size": launch.global_size}
    formulas: dict[str, GridFormula] = {name: grid for name, grid in grids.items() if grid}
    for formula in formulas.values():
        formula.require([*space, "width", WORKGROUP_SIZE])
    grid_of(attrs.evolve(launch, **dict.fromkeys(formulas, _ANY_GRID)))  # refuses clashing options
    shader = attrs.evolve(launch.shader, entry=launch.kernel_name or launch.shader.entry)
    builder = FileBuilder(launch.kernel, shader, shader.specialization, launch.device)
    call = _read_call(builder, space, launch)

    def groups(width: int, workgroup_size: Any, **parameters: Any) -> Groups:
        known = {**parameters, "width": width, WORKGROUP_SIZE: workgroup_size}
        counts: dict[str, Any] = {name: each.evaluate(known) for name, each in formulas.items()}
        return grid_of(attrs.evolve(launch, **counts)) or call.groups

    texts = name_texts(call.kernel, parse_pairs(expect, "--expect NAME=FILE.npy"))
    with showing_warnings():
        report = tuning.tune(
            builder,
            space,
            call.args,
            groups,
            expected={name: read_array(name, text) for name, text in texts.items()},
            device=launch.device,
            max_steps=launch.max_steps,
            push_constants=call.keywords["push_constants"],
            **options,
        )
    report = attrs.evolve(report, warnings=tuple(map(in_command_terms, report.warnings)))
    outputs = [(html, report.to_html().encode(errors="replace"))] if html else []
    files.write_all(outputs + ([(save, as_file(report.to_json()))] if save else []))
    click.echo(json.dumps(report.to_json()) if as_json else str(report))


def _read_call(builder: FileBuilder, space: Parameters, launch: LaunchOptions) -> KernelCall:
    """Reads the arguments, as the first variant that builds declares them."""
    for name in space:
        if name != "width":
            builder.check(name)
    errors: dict[str, Exception] = {}
    for variant in list_variants(space):
        width = variant.pop("width", DISPATCH_WIDTHS[-1])
        try:
            kernel = builder.build(variant, width)
            if isinstance(kernel, ir.Program):
                gen9.validate(kernel, RUNNABLE)
        except shader_tools.MissingToolError:
            raise
        except ir.Error as error:
            errors[spell({**variant, "width": width})] = error
            continue
        is_source = shader_tools.language_of(launch.kernel) or shader_tools.is_opencl(launch.kernel)
        file = KernelFile(kernel) if is_source else read_file(launch)
        return call_with(
            kernel, file, attrs.evolve(launch, groups=None, global_size=None, global_offset=None)
        )
    raise none_legal("variant", errors)
