"""`sum`, `min`, `max`, `any` and `all` of items that only the run can count, as `for` loops."""

from __future__ import annotations

import ast
import functools
from typing import Any

from ir.build.python.shapes import UNSET

# What each does with an item, and at the end. `_` becomes a name that the user cannot write.
_EXTREME = "_total = _fold(_total, _item) if _seen else _item; _seen = True"
_FINISH = "assert _seen, 'ValueError: there are no items to choose from'; return _total"
FOLDS: dict[Any, tuple[str, str]] = {
    sum: ("_total = _total + _item", "return _total"),
    min: (_EXTREME, _FINISH),
    max: (_EXTREME, _FINISH),
    any: ("if _item: return True", "return False"),
    all: ("if not _item: return False", "return True"),
}


def first_names(fold: Any, items: Any) -> dict[str, Any]:
    """The hidden variables of a fold's loop, as they start."""
    return {".fold": fold, ".items": items, ".item": UNSET, ".total": 0, ".seen": False}


@functools.lru_cache(1024)
def fold_as_loop(fold: Any, argument: ast.expr) -> list[ast.stmt]:
    """The statements that return what `fold(argument)` gives."""

    def parse(source: str) -> Any:
        tree = ast.parse(source)
        for node in ast.walk(tree):
            ast.copy_location(node, argument)
            if isinstance(node, ast.Name):
                node.id = node.id.replace("_", ".")
        return tree.body

    step, finish = FOLDS[fold]
    (outer,) = parse(f"for _item in _items:\n {step}")
    if isinstance(argument, ast.GeneratorExp | ast.ListComp):
        body = [*parse("_item = _item"), *outer.body]
        body[0].value = argument.elt
        for clause in reversed(argument.generators):
            for test in reversed(clause.ifs):
                body = [ast.copy_location(ast.If(test, body, []), test)]
            items = outer.iter if clause is argument.generators[0] else clause.iter
            body = [ast.copy_location(ast.For(clause.target, items, body, []), clause.target)]
        (outer,) = body
    return [outer, *parse(finish)]
