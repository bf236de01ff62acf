"""The condition of a breakpoint, such as `total > 3 and out[i] == 0`."""

from __future__ import annotations

import functools
import re
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ir.bit_sets import members
from sim.errors import ArgumentError

_OPERATOR = re.compile(r"&&|\|\||<<|>>|[<>=!]=|//|\*(?!\*)|[-+/%&|^~!<>()\[\]]|(?:and|or|not)\b")
_NUMBER = re.compile(r"0[xX][0-9a-fA-F]+|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_NAME = re.compile(
    r'(?:[%$@](?:"(?:[^"\\]|\\.)*"|\w+)|[^\W\d]\w*)(?:\.\w+)*'
    r"(?:\[a0\.[^\]]*\])?(?:\+\d+(?=:|<[\d;,]+>))?(?:<[\d;,]+>)?(?::\w+)?"
)
_IN_PYTHON = {"&&": "and", "||": "or", "!": "not"}
_EXAMPLE = "write it as in `total > 3 and out[i] != 0`"

# Gives a name's values at a step. Its first axis is the lane.
Reader = Callable[[str, int], NDArray[Any]]


class Condition:
    """An expression in Python's operators, which is worked out for each lane."""

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise ArgumentError(f"the condition is {text!r}; give a string, and {_EXAMPLE}")
        self.text = text.strip()
        self.names: list[str] = []
        try:
            with warnings.catch_warnings(action="error"):
                self._code = compile(" ".join(self._tokens()), "<condition>", "eval")
        except (SyntaxError, RecursionError, MemoryError):
            raise ArgumentError(f"cannot read the condition {self.text!r}; {_EXAMPLE}") from None

    def _tokens(self) -> Iterator[str]:
        """Python's tokens. Each name becomes `_n`, so the code can reach nothing but values."""
        rest, wants_operand, depth = self.text, True, 0
        while rest := rest.lstrip():
            operator = _OPERATOR.match(rest)
            if operator and not (wants_operand and operator[0] == "%"):
                if operator[0] == "(" and not wants_operand:
                    raise SyntaxError
                match, wants_operand = operator, operator[0] not in ")]"
                depth += (match[0] == "[") - (match[0] == "]")
                yield _IN_PYTHON.get(match[0], match[0])
            elif rest[0] == "," and depth:  # between the indices of one element
                rest, wants_operand = rest[1:], True
                yield ","
                continue
            elif number := _NUMBER.match(rest):
                match, wants_operand = number, False
                yield match[0]
            elif name := _NAME.match(rest):
                match, wants_operand = name, False
                yield f"_{len(self.names)}"
                self.names.append(match[0])
            else:
                raise SyntaxError
            rest = rest[match.end() :]

    def try_out(self, read: Reader, step: int) -> None:
        """Raises an error if it has a wrong name, or an operator that does not suit its values."""
        try:
            with np.errstate(all="ignore"):
                self._holds([read(name, step) for name in self.names], 0)
        except TypeError:
            raise ArgumentError(
                f"the condition {self.text!r} has an operator that does not suit its values; "
                "give an index only to an array or a vector, and bit operators only integers"
            ) from None
        except (ArithmeticError, LookupError, ValueError):
            pass  # those depend on the values

    def holds(self, read: Reader, step: int, lanes: int) -> bool:
        """Whether it holds in one of these lanes, or cannot be worked out there."""
        try:
            values = [read(name, step) for name in self.names]
            with np.errstate(all="ignore"):
                return any(self._holds(values, lane) for lane in members(lanes))
        except (ArgumentError, ArithmeticError, LookupError, TypeError, ValueError):
            return True

    def _holds(self, values: list[NDArray[Any]], lane: int) -> bool:
        scope = {f"_{n}": _value(each[lane % len(each)]) for n, each in enumerate(values)}
        return bool(eval(self._code, {"__builtins__": {}}, scope))


def _value(value: Any) -> Any:
    """A lane's value. Integers do not wrap, and floats compare in their own type."""
    if isinstance(value, np.ndarray):
        return _Elements(value)
    return int(value) if isinstance(value, np.integer | np.bool_) else value


class _Elements:
    """An array or a vector, which a condition can only index."""

    def __init__(self, values: NDArray[Any]) -> None:
        self._values = values

    def __getitem__(self, index: int | tuple[int, ...]) -> Any:
        if isinstance(index, tuple):
            return functools.reduce(lambda row, each: row[each], index, self)
        if range(len(self._values))[index] != index:
            raise IndexError(index)
        return _value(self._values[index])

    def __eq__(self, other: object = None) -> bool:
        raise TypeError

    __bool__ = __eq__
    __hash__ = None  # type: ignore[assignment]
