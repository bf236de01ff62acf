"""Loops that refuse a body whose `v = v + 1` was meant to carry round.

That statement only rebinds a Python name, so the draft alone does not show it. The names in the
frame of the `with` statement do.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import TracebackType
from typing import Any

from ir import opcodes
from ir.kernel.arithmetic import copy_opcode
from ir.kernel.control import Construct, T
from ir.kernel.draft import Cell, Draft, Node, Source, Step, Use, misuse
from ir.kernel.values import Value, Variable

_MAY_DIFFER_EACH_PASS = (opcodes.LOAD, opcodes.ATOMIC_LOAD, opcodes.CALL)


class Loop(Construct[T]):
    """`condition` is the function that a `while_` tests."""

    def __init__(
        self,
        draft: Draft,
        name: str,
        body: contextlib.AbstractContextManager[T],
        condition: object = None,
    ) -> None:
        super().__init__(draft, name, body)
        code = getattr(condition, "__code__", None)
        self._tested: tuple[str, ...] = (*code.co_freevars, *code.co_names) if code else ()

    def __enter__(self) -> T:
        entered = super().__enter__()
        routine = self._draft.routine
        self._frame = sys._getframe(1)
        self._before = dict(self._frame.f_locals)
        self._body_start = len(routine.nodes) - 1
        self._start = self._body_start
        while routine.nodes[self._start] is not routine.loops[-1]:
            self._start -= 1
        return entered

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        super().__exit__(kind, error, traceback)
        before, after = self._before, self._frame.f_locals
        del self._before, self._frame
        if kind is None:
            self._refuse_rebinding(before, after)

    def _refuse_rebinding(self, before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
        nodes = self._draft.routine.nodes[self._start :]
        _, latch = nodes[0].merges
        if not latch.reachable:
            return
        for name, old in before.items():
            new = after.get(name, old)
            if new is old:
                continue
            is_named = any(old is other for other in after.values())
            if type(old) is Variable and not is_named and _is_lost_update(old, new, nodes):
                mend = f"write {name}.set(...) or {name} += ... to change the variable"
            elif name in self._tested and _is_endless(nodes, self._body_start - self._start):
                mend = f"make {name} = k.var(...) before the loop, and write {name}.set(...)"
            else:
                continue
            raise misuse(
                f"this k.{self._name} rebinds the Python name {name!r}, which its next pass does "
                f"not see; {mend}, or use another name for the new value",
                nodes[0].location,
            )


def _cells(operands: Iterable[Source]) -> set[Cell]:
    return {operand.cell for operand in operands if isinstance(operand, Use)}


def _steps(nodes: Sequence[Node]) -> Iterator[Step]:
    return (step for node in nodes for step in node.steps)


def _is_lost_update(variable: Variable, new: object, nodes: Sequence[Node]) -> bool:
    """Whether the loop computes `new` from the variable, and never sets the variable."""
    if type(new) is not Value or new.type is not variable.type:
        return False
    own = _cells([variable._source])
    copies, computed = set(own), set[Cell]()
    for step in _steps(nodes):
        sources, results = _cells(step.sources), _cells(step.results)
        if results & own:
            return False
        if sources & computed:
            computed |= results
        elif sources & copies:
            (copies if step.opcode is copy_opcode(variable.type) else computed).update(results)
    return bool(_cells([new._source]) & computed)


def _is_endless(nodes: Sequence[Node], body_start: int) -> bool:
    """Whether a `while_` has no way out but its condition, which cannot change."""
    test, body = nodes[:body_start], nodes[body_start:]
    merge, _ = nodes[0].merges
    if any(n.exit and (not n.exit.targets or merge in n.exit.targets) for n in body):
        return False
    read = _cells(source for node in test if node.exit for source in node.exit.sources)
    for step in _steps(test):
        if step.opcode.has_side_effects or step.opcode in _MAY_DIFFER_EACH_PASS:
            return False
        read |= _cells(step.sources)
    written = _cells(result for step in _steps(nodes) for result in step.results)
    return all(cell.temporary for cell in read & written)
