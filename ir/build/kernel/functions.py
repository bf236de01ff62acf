"""Kernel functions: traced once where they are defined, and emitted as calls."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from ir import opcodes
from ir.build.kernel.draft import Draft, Routine, ValueType, misuse
from ir.build.kernel.operands import fresh, read
from ir.build.kernel.values import Operand, Value
from ir.location import caller_location
from ir.operands import Symbol


class KernelFunction:
    """A kernel's function. Called with values or numbers, it gives None, a value or a tuple."""

    def __init__(
        self,
        draft: Draft,
        name: str,
        body: Callable[..., object],
        parameter_types: Sequence[ValueType],
        result_types: Sequence[ValueType],
        gives_tuple: bool,
    ) -> None:
        self.name = name
        self._draft = draft
        self._gives_tuple = gives_tuple
        self._signature = inspect.signature(body)
        self._routine = Routine(name, caller_location(), tuple(result_types))
        try:
            self._signature.bind(*parameter_types)
        except TypeError as error:
            raise misuse(
                f"function {name!r} does not take {len(parameter_types)} parameters ({error}); "
                "give k.function one type for each"
            ) from None
        self._trace(body, parameter_types)

    def _trace(self, body: Callable[..., object], parameter_types: Sequence[ValueType]) -> None:
        draft, routine = self._draft, self._routine
        names = [*self._signature.parameters, *[""] * len(parameter_types)]
        routine.parameters = [
            fresh(type, routine.location, name)
            for type, name in zip(parameter_types, names, strict=False)
        ]
        block = draft.guard.enter("k.function", routine.location, repeats=True, body=body)
        outer, draft.routine = draft.routine, routine
        try:
            result = body(*(Value(draft, p.type, p, draft.scope) for p in routine.parameters))
            require_complete(routine, f"function {self.name!r} ends")
            if result is not None:
                draft.guard.check_results(block)
                emit_return(draft, (result,))
            elif routine.current().reachable:
                emit_return(draft, ())
        except BaseException as error:
            draft.guard.drop(block)
            if not isinstance(error, NameError) or error.name != self.name:
                raise
            raise misuse(f"function {self.name!r} calls itself; write it as a loop") from error
        finally:
            routine.scopes[0].open = False
            draft.routine = outer
        if slip := draft.guard.leave(block):
            raise slip
        draft.functions.append(routine)

    def __call__(self, *args: Operand, **kwargs: Operand) -> Any:
        draft, routine, location = self._draft, self._routine, caller_location()
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise misuse(f"call {self.name}{self._signature}: {error}") from None
        count = len(routine.parameters)
        given = len(bound.args)
        bound.apply_defaults()
        if given > count or len(bound.args) < count or kwargs.keys() & bound.kwargs.keys():
            raise misuse(f"function {self.name!r} takes {count} arguments; give one for each type")
        sources = [
            read(draft, argument, parameter.type)
            for argument, parameter in zip(bound.args, routine.parameters, strict=False)
        ]
        results = [fresh(type, location) for type in routine.result_types]
        draft.emit(opcodes.CALL, results, (Symbol(self.name), *sources), location)
        values = tuple(Value(draft, result.type, result, draft.scope) for result in results)
        return values if self._gives_tuple else values[0] if values else None

    def __repr__(self) -> str:
        return f"<kernel function {self.name!r}>"


def emit_return(draft: Draft, values: Sequence[object]) -> None:
    routine = draft.routine
    if len(values) == 1 and isinstance(values[0], tuple | list):
        values = values[0]
    if len(values) != len(routine.result_types):
        mend = (
            "store results in a buffer, and write k.return_()"
            if routine.name is None
            else "return one value for each type in k.function(..., returns=...), on every path"
        )
        raise misuse(
            f"{routine.title} has {len(routine.result_types)} results, "
            f"but returns {len(values)}; {mend}"
        )
    sources = [read(draft, v, type) for v, type in zip(values, routine.result_types, strict=True)]
    routine.end([], sources, caller_location())


def require_complete(routine: Routine, event: str) -> None:
    if len(routine.scopes) > 1:
        scope = routine.scopes[-1]
        raise misuse(
            f"{event} inside the {scope.what} at {scope.location}; leave its with block first"
        )
    if routine.fault:
        raise routine.fault
