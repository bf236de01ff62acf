"""Writes the tables of docs/reference/api.md from the code."""

import inspect
from pathlib import Path

import ir
from tests.surface import names

PAGE = Path(__file__).parents[2] / "docs/reference/api.md"
MARK = "<!-- `python -m tests.surface` writes the rest of this page. -->\n"
_LABELS = {"member": "Members", "field": "Fields", "method": "Methods"}


def text():
    parts = [PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK]
    for package in names.PACKAGES:
        rows = [
            _row(_title(name, value), name, value)
            for name, value in names.exported().items()
            if name.rpartition(".")[0] == package.__name__ and not isinstance(value, ir.Type)
        ]
        if package is ir:
            types = ", ".join(f"`ir.{type}`" for type in ir.Type)
            rows.append(f"| {types} | The members of `ir.Type`. |")
        parts.append(_table(package.__name__, "", "name", rows))
    note = (
        "Their classes have no public name. `k` is a kernel builder, `g` a graph builder, `report` "
        "a width\nreport, and `decoded` one of the instructions that `gen9.decode` gives.\n\n"
    )
    rows = [_row(place, place, cls) for place, cls in names.GIVEN.items()]
    return "\n".join([*parts, _table("Objects that calls give", note, "such as", rows)])


def _table(heading, note, column, rows):
    return "\n".join([f"## {heading}\n\n{note}| {column} | what it is |", "|---|---|", *rows, ""])


def _title(name, value):
    is_called = (
        names.has_constructor(value) if isinstance(value, type) else inspect.isfunction(value)
    )
    return name + _signature(value) if is_called else name


def _signature(callable_, is_method=False):
    head, options = names.parameters(callable_, is_method=is_method)
    star = names.star_after(head) if options and not options[0].startswith("**") else []
    return f"({', '.join([*head, *star, *options])})"


def _row(title, name, value):
    words = [" ".join(names.docstring(name, value).partition("\n\n")[0].split())]
    if isinstance(value, type):
        bases = [base for base in value.__bases__ if base in names.public_bases(value)]
        if bases:
            words.append(f"Derives from {' and '.join(f'`{base.__name__}`' for base in bases)}.")
        words += _members(value, title)
    return f"| `{title}` | {' '.join(words)} |"


def _members(cls, title):
    """A record's constructor shows its fields already."""
    taken = inspect.signature(cls).parameters if title.endswith(")") and "." in title else {}
    is_record = cls not in names.GIVEN.values() and hasattr(cls, "__attrs_attrs__")
    listed = {label: [] for label in _LABELS}
    for kind, name, value in names.members(cls):
        if kind == "method":
            listed[kind].append(f"`{name}{_signature(value, is_method=True)}`")
        elif kind != "operator" and not (is_record and name in taken):
            listed["field" if kind == "property" else kind].append(f"`{name}`")
    return [f"*{_LABELS[kind]}:* {', '.join(items)}." for kind, items in listed.items() if items]
