"""Finds the syntax tree of a function, and makes sure that it is the code that Python loaded."""

from __future__ import annotations
import __future__

import ast
import contextlib
import dis
import functools
import inspect
import linecache
import sys
import tokenize
import warnings
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType
from typing import TypeAlias

from ir.errors import BuildError

Definition: TypeAlias = ast.FunctionDef | ast.Lambda

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_FUTURE = __future__.annotations.compiler_flag


class NoSourceError(BuildError):
    """A function's source is missing, or is not what Python loaded."""


def definition_of(function: FunctionType) -> Definition:
    """The `def` or `lambda` that made a function."""
    code = function.__code__
    linecache.lazycache(code.co_filename, function.__globals__)
    return _find_definition(code, code.co_filename)


@functools.lru_cache(1024)
def _find_definition(code: CodeType, file: str) -> Definition:
    problem = "Python has not kept its source; define it in a file or a notebook cell"
    for text in _texts(code):
        nodes, codes = _parse(text, file, code.co_flags & _FUTURE)
        place = code.co_name, code.co_firstlineno
        node = _innermost(nodes.get(place, []), code)
        cached = linecache.cache.get(file, ())
        is_cell = len(cached) == 4 and cached[1] is None  # it has no file that could change
        if node and (is_cell or any(_is_same(code, c, node) for c in codes.get(place, []))):
            return node
        if not file.startswith("<"):
            problem = "its file has changed since it was imported; reload the module"
    raise NoSourceError(f"{file}:{code.co_firstlineno}: cannot read {code.co_name}, as {problem}")


def _texts(code: CodeType) -> Iterator[str]:
    file = code.co_filename
    if lines := linecache.getlines(file):
        yield "".join(lines)
    linecache.checkcache(file)
    if (newer := linecache.getlines(file)) and newer is not lines:
        yield "".join(newer)
    if not file.endswith(".py") and 0 < code.co_firstlineno <= len(newer):  # a page with examples
        start = code.co_firstlineno - 1
        while start and not newer[start][:1].strip():
            start -= 1
        with contextlib.suppress(tokenize.TokenError, SyntaxError):
            yield "\n" * start + "".join(inspect.getblock(newer[start:]))
    if file == "<string>" and sys.argv[:1] == ["-c"] and len(sys.orig_argv) > len(sys.argv):
        yield sys.orig_argv[-len(sys.argv)]


@functools.lru_cache(16)
def _parse(
    text: str, file: str, flags: int
) -> tuple[dict[tuple[str, int], list[Definition]], dict[tuple[str, int], list[CodeType]]]:
    """The functions of a source text and their compiled code, by name and first line."""
    nodes: dict[tuple[str, int], list[Definition]] = {}
    codes: dict[tuple[str, int], list[CodeType]] = {}
    flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text, file)
            waiting = [compile(text, file, "exec", flags, dont_inherit=True)]
    except (SyntaxError, ValueError):
        return nodes, codes
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda):
            nodes.setdefault(("<lambda>", node.lineno), []).append(node)
        elif isinstance(node, ast.FunctionDef):
            line = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            nodes.setdefault((node.name, line), []).append(node)
    for code in waiting:
        codes.setdefault((code.co_name, code.co_firstlineno), []).append(code)
        waiting += _inner_codes(code)
    return nodes, codes


def _inner_codes(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def _innermost(nodes: list[Definition], code: CodeType) -> Definition | None:
    """Of the definitions that start on one line, the one whose body the code came from."""
    if len(nodes) < 2:
        return nodes[0] if nodes else None
    spans = [((a, c), (b, d)) for a, b, c, d in code.co_positions() if d]
    for node in reversed(nodes):
        body = node.body if isinstance(node, ast.Lambda) else node
        start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
        if spans and sum(start <= a and b <= end for a, b in spans) >= max(len(spans) - 1, 1):
            return node
    return None


def _is_same(loaded: CodeType, compiled: CodeType, node: Definition) -> bool:
    if loaded == compiled:
        return True
    if not loaded.co_filename.endswith(".py"):  # it was compiled apart from the imports
        return _outline(loaded, set()) == _outline(compiled, set())
    # pytest rewrites assert statements, so only what lies outside them can be compared.
    asserts = {
        line
        for inner in ast.walk(node)
        if isinstance(inner, ast.Assert)
        for line in range(inner.lineno, (inner.end_lineno or 0) + 1)
    }
    return _is_rewritten(loaded) and _outline(loaded, asserts) == _outline(compiled, asserts)


def _is_rewritten(code: CodeType) -> bool:
    return "@pytest_ar" in code.co_names or any(map(_is_rewritten, _inner_codes(code)))


def _outline(code: CodeType, skipped: set[int]) -> set[object]:
    """The names, constants and operators of some code, each with its place."""
    found: set[object] = set()
    for step in dis.get_instructions(code):
        line = step.positions and step.positions.lineno
        if not line or line in skipped or step.argval is None:
            continue
        if isinstance(step.argval, CodeType):
            found |= _outline(step.argval, skipped)
        elif step.opname.startswith(("LOAD_", "STORE_", "BINARY_", "COMPARE_")):
            parts = step.argval if isinstance(step.argval, tuple) else (step.argval,)
            found |= {(step.positions, repr(part)) for part in parts}
    return found


def walk_scope(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes of some statements, without the insides of the functions that they define."""
    waiting = list(roots)
    while waiting:
        yield (node := waiting.pop())
        if isinstance(node, ast.comprehension):
            waiting += [node.iter, *node.ifs]
        elif not isinstance(node, _SCOPES):
            waiting += ast.iter_child_nodes(node)


def assigned_names(roots: Iterable[ast.AST]) -> list[str]:
    """The names that some statements bind."""
    names = set()
    for node in walk_scope(roots):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
    return sorted(names)
