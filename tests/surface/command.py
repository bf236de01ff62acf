"""The command's arguments and flags, and the keys that its verbs print as JSON."""

import contextlib
import json
import tempfile
from pathlib import Path
from unittest import mock

import attrs
import click
from click.testing import CliRunner

from sim.cli import main, output
from sim.conformance.opcheck import report as opcheck

HEAD = "gir 1\nkernel k workgroup_size={}\nbuffer @out: u32\nentry:\n"
FILES = {
    "race.gir": HEAD.format(8)
    + '%i = local_id 0\nprint (8) "{}", %i\n%x:u32 = load @out, 0\nstore @out, 0, %i\nend_thread',
    "fails.gir": HEAD.format(1) + 'print "a"\nassert false, "b"\nend_thread',
    "invalid.gir": HEAD.format(0) + "end_thread",
    # It is illegal at SIMD8, and its output depends on the width.
    "wide.gir": HEAD.format(512) + "%n = subgroup_size\nstore @out, 0, %n\nend_thread",
    "wrong.amber": "#!amber\nBUFFER b DATA_TYPE int32 DATA 1 END\nEXPECT b IDX 0 EQ 2\n",
}
# Between them, these fill every optional part of each report.
CALLS = (
    "validate invalid.gir race.gir",
    "run race.gir out=zeros:1 --engine interpreter",
    "check race.gir out=zeros:1",
    "debug fails.gir out=zeros:1 --trace 0",
    "compile wide.gir --dump input -o wide.g9bin",
    "compile --list-stages",
    "disasm wide.g9bin --source",
    "widths wide.gir out=zeros:1 --groups 3 --sample 2 --save saved.json",
    "widths wide.gir out=zeros:1 --groups 3 --sample 2 --baseline saved.json",
    "tune wide.gir out=zeros:1 --groups 3 --sample 2 --vary workgroup_size=512 --ignore out",
    "amber wrong.amber --jobs 1",
    "validate-ops --op not --type u8 --width 8 --engine interpreter --jobs 1",
)
FAILING_CALLS = ("run fails.gir out=zeros:1 --engine interpreter", "run invalid.gir")
# Objects whose keys are data, such as the names of buffers.
MAPPINGS = {"buffers", "reads", "writes", "dumps", "blocks", "sources", "bounds", "details"}


def flags():
    for meaning in ("FAILED", "WRONG_CALL", "INTERRUPTED"):
        yield f"exit {getattr(output, meaning)}: {meaning}"
    for title, verb in verbs().items():
        given = [_argument(each) for each in verb.params if isinstance(each, click.Argument)]
        yield " ".join([title, *given])
        for option in verb.params:
            if isinstance(option, click.Option):
                yield from _option(title, option)


def verbs():
    return {"gen9sim": main, **{f"gen9sim {name}": verb for name, verb in main.commands.items()}}


def _argument(argument):
    text = argument.name.upper() + "..." * (argument.nargs == -1)
    return text if argument.required else f"[{text}]"


def _option(title, option):
    takes = "" if option.is_flag else " VALUE" + "..." * option.multiple
    # Versions of click differ in how they mark an option with no default.
    default = option.default if isinstance(option.default, str | int | float | list) else None
    note = "" if default is None or default is False else f", by default {default}"
    for spelling in (*option.opts, *option.secondary_opts):
        yield f"{title} {spelling}{takes}{note}{', required' * option.required}"
        for choice in getattr(option.type, "choices", ()):
            yield f"{title} {spelling} takes {choice}"


def json_keys():
    lines = set()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), _failing_operation():
        for name, text in FILES.items():
            Path(name).write_text(text)
        for call in (*CALLS, *FAILING_CALLS):
            result = CliRunner().invoke(main, [*call.split(), "--json"], catch_exceptions=False)
            printed, _ = json.JSONDecoder().raw_decode(result.stdout)
            is_error = call in FAILING_CALLS
            assert ("entries" in printed or "error" not in printed) != is_error, (call, printed)
            verb = "VERB" if is_error else call.split()[0]
            lines.update(f"gen9sim {verb} --json: {path}" for path in key_paths(printed))
    return lines


def _failing_operation():
    """No operation fails, so a failure and a missing case are put into the report."""
    make = opcheck.OpcheckReport

    def spoilt(outcomes, _missing, seed):
        return make([attrs.evolve(outcomes[0], failure="wrong")], [("not", "u8")], seed)

    return mock.patch.object(opcheck, "OpcheckReport", spoilt)


def key_paths(value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from key_paths(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            if path.rpartition(".")[2] in MAPPINGS:
                yield from key_paths(item, f"{path}.*")
            else:
                yield f"{path}.{key}"
                yield from key_paths(item, f"{path}.{key}")
