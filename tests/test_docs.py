"""The examples in the README, in docs/ and in examples/ work as written."""

import os
import re
import subprocess
import sys
import sysconfig
import types
from itertools import pairwise
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import ir
from tests import oracles

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
# The tool that a command needs, by a word in it.
TOOLS = {
    ".comp": "glslang",
    ".amber": "glslang",
    ".spvasm": "spirv-as",
    "ocloc": "ocloc",
    "iga64": "iga64",
}
# tests/test_examples.py tests the kernels of these quickly.
LONG_SCRIPTS = {"gemm", "radix_sort", "scan", "sobel"}
SCRIPTS = [
    pytest.param(script, marks=[pytest.mark.slow] * (script.stem in LONG_SCRIPTS))
    for script in sorted(ROOT.glob("examples/*.py"))
]


def examples(page):
    """Each fenced block that can be run: its language, the lines before it, and its text."""
    return [
        (language, token.map[0] + 1, token.content)
        for token in MarkdownIt().parse(page.read_text(encoding="utf-8"))
        if token.type == "fence"
        and (language := token.info.strip().partition(" ")[0]) in ("python", "gir", "console")
    ]


def run_command(command, **options):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    done = subprocess.run(
        command,
        env={**os.environ, "PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
        **options,
    )
    assert done.returncode == 0, f"{command} exited {done.returncode}:\n{done.stdout}{done.stderr}"


def run_page(page):
    namespace = vars(types.ModuleType("__main__"))
    for language, lines_before, text in examples(page):
        # Padding makes every error and diagnostic point at the page's own line.
        padded = "\n" * lines_before + text
        if language == "python":
            exec(compile(padded, str(page), "exec"), namespace)
        elif language == "gir":
            ir.validate(ir.parse(padded))
        else:
            for line in text.replace("\\\n", "").splitlines():
                if line.startswith("$ "):
                    for word, tool in TOOLS.items():
                        if word in line:
                            oracles.program(tool)
                    if "gen9sim exec" in line:
                        oracles.intel_runtime()
                    run_command(line[2:], shell=True)
    return namespace


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.name)
def test_page(page):
    run_page(page)


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.name)
def test_script(script):
    run_command([sys.executable, script])


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("```python\nx = 0\n```\n- item\n\n  ```python\n  1 / x\n  ```\n", ZeroDivisionError),
        ("```gir\nnot a program\n```\n", ir.ParseError),
        ("```console\n$ true\noutput\n$ false\n```\n", AssertionError),
    ],
    ids=["python", "gir", "console"],
)
def test_a_broken_example_is_caught(tmp_path, text, error):
    page = tmp_path / "page.md"
    page.write_text(text)
    with pytest.raises(error):
        run_page(page)


def anchors(page):
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    titles = [text.content for head, text in pairwise(tokens) if head.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([\w./#-]*[./#][\w-]*)\)", page.read_text("utf-8")):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken
