"""What is public stays as it was promised, and is documented."""

import importlib.metadata
import re

import click
import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

import gen9
import ir
import sim
from sim.cli import main
from tests.surface import command, names, page, promises

DOCS = [promises.ROOT / "README.md", *sorted((promises.ROOT / "docs").rglob("*.md"))]
# These describe the code to its maintainers.
USER_PAGES = [path for path in DOCS if path.name not in ("architecture.md", "benchmarks.md")]


@pytest.mark.parametrize("section", promises.SECTIONS)
def test_it_is_as_promised(section):
    if complaint := promises.complaint(promises.stored()[section], [*promises.SECTIONS[section]()]):
        pytest.fail(complaint, pytrace=False)


@pytest.mark.parametrize(
    ("changed", "is_break"),
    [
        (lambda text, *, file="<text>", strict=False: None, False),
        (lambda text, *, strict, file="<text>": None, True),
        (lambda source, *, file="<text>": None, True),
        (lambda text, /, *, file="<text>": None, True),
        (lambda text, *, file="": None, True),
        (lambda text: None, True),
    ],
    ids=["option", "required", "renamed", "positional", "default", "removed"],
)
def test_a_break_is_told_from_an_addition(monkeypatch, changed, is_break):
    monkeypatch.setattr(names, "GIVEN", {})
    monkeypatch.setattr(names, "exported", lambda: {"ir.parse": ir.parse})
    before = [*promises.python()]
    monkeypatch.setattr(ir, "parse", changed)
    complaint = promises.complaint(before, [*promises.python()])
    assert complaint.startswith("A BREAK" if is_break else "An addition")


def test_the_reference_is_up_to_date():
    assert page.PAGE.read_text(encoding="utf-8") == page.text(), f"run `{promises.REFRESH}`"


def test_the_reference_has_short_lines_and_short_entries():
    listed = page.text().partition(page.MARK)[2]
    assert [line for line in listed.splitlines() if len(line) > 100] == []
    # Markdown joins the lines of a paragraph, so wrapping alone does not make one short.
    paragraphs = [token.content for token in MarkdownIt().parse(listed)]
    assert [text for text in paragraphs if len(text) > 500] == []


def test_the_reference_lists_every_public_name():
    words = set(re.findall(r"\w+", page.text().partition(page.MARK)[2]))
    promised = set(
        re.findall(r"^[^ (]*?\.(\w+)(?:\(.*)?$", "\n".join(promises.python()), re.MULTILINE)
    )
    assert len(promised) > 300
    assert {name for name in promised - words if not name.startswith("__")} == set()


def test_every_public_name_has_a_docstring_of_its_own():
    public = {**names.exported(), **names.GIVEN}
    for owner, cls in list(public.items()):
        for kind, name, value in names.members(cls) if isinstance(cls, type) else ():
            if kind in ("method", "property"):
                public[f"{owner}.{name}"] = value
    assert [name for name, value in public.items() if not names.docstring(name, value)] == []


def test_every_flag_has_help_and_is_in_the_docs():
    text = "".join(path.read_text(encoding="utf-8") for path in USER_PAGES)
    for title, verb in command.verbs().items():
        assert verb.help, title
        for option in verb.params:
            if isinstance(option, click.Option):
                assert option.help, f"{title} {option.opts}"
                spellings = "|".join(option.opts)
                assert re.search(rf"({spellings})(?![\w-])", text), f"{title} {option.opts}"


def test_the_docs_and_examples_use_only_public_names():
    known = {*names.exported(), *(f"{package}.__version__" for package in ("ir", "gen9", "sim"))}
    for path in [*USER_PAGES, *(promises.ROOT / "examples").glob("*.py")]:
        text = path.read_text(encoding="utf-8")
        used = re.findall(r"(?<![\w/.-])(?:ir|gen9|sim\.testing|sim)\.(?!md\b|py\b)\w+", text)
        assert set(used) - known == set(), path.name
        assert not re.findall(r"^from (?:ir|gen9|sim)\b.*", text, re.MULTILINE), path.name


def test_every_error_is_an_ir_error():
    classes = [value for value in names.exported().values() if isinstance(value, type)]
    errors = [cls for cls in classes if issubclass(cls, Exception) and not issubclass(cls, Warning)]
    assert errors and all(issubclass(cls, ir.Error) for cls in errors)


@pytest.mark.parametrize("package", names.PACKAGES, ids=lambda package: package.__name__)
def test_dir_and_a_star_import_have_every_name(package):
    namespace = {}
    exec(f"from {package.__name__} import *", namespace)
    assert set(package.__all__) == namespace.keys() - {"__builtins__"} <= set(dir(package))


def test_the_version_is_the_distributions():
    version = importlib.metadata.version("gen9sim")
    assert ir.__version__ == gen9.__version__ == sim.__version__ == version
    assert CliRunner().invoke(main, ["--version"]).stdout == f"gen9sim, version {version}\n"
