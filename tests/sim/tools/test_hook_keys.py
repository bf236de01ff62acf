"""The disk cache must not hand out a hook that was compiled from other source."""

import ast
import importlib.util
from pathlib import Path

import pytest

import sim
from sim.engines.interpreter.loader import source_paths

ROOT = Path(sim.__file__).parents[1]
HOOKS = sorted(
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for pattern in ("jit.py", "jit")
    for layer in ("tools", "testing")
    for path in (ROOT / "sim" / layer).rglob(pattern)
)


def files_of(paths):
    return {file for path in paths for file in (path.rglob("*.py") if path.is_dir() else [path])}


def imported_files(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        else:
            modules = [node.module] if isinstance(node, ast.ImportFrom) else []
        for module in modules:
            if module.partition(".")[0] in ("ir", "gen9", "sim"):
                yield Path(importlib.util.find_spec(module).origin)


def test_the_hooks_are_found():
    assert {"sim.tools.checks.memory.jit", "sim.tools.debugger.jit"} <= set(HOOKS)


@pytest.mark.parametrize("hook", HOOKS)
def test_the_key_covers_a_hook_and_all_that_it_imports(hook):
    covered = files_of(source_paths(hook))
    own = {file for file in covered if not file.is_relative_to(ROOT / "sim" / "engines")}
    own = {file for file in own if "jit" in file.with_suffix("").parts or file.name == "abi.py"}
    assert Path(importlib.util.find_spec(hook).origin) in own
    assert {imported for file in own for imported in imported_files(file)} <= covered
