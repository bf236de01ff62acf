"""A pass, and a pipeline: a sequence of passes, each known by its name."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

import attrs

from ir.errors import BuildError
from ir.phrases import did_you_mean
from ir.program import Program, Property

Transform = Callable[[Program], Program]


@attrs.frozen
class Pass:
    """A function from program to program, with the properties that it needs and gives."""

    name: str
    transform: Transform
    needs: Property = attrs.field(default=Property.NONE, kw_only=True)
    gives: Property = attrs.field(default=Property.NONE, kw_only=True)

    def __call__(self, program: Program) -> Program:
        if not isinstance(program, Program):
            raise BuildError(
                f"pass {self.name!r} takes an ir.Program, as a builder's finish() gives"
            )
        if self.needs not in program.properties:
            missing = self.needs & ~program.properties
            raise BuildError(f"pass {self.name!r} needs {missing.name} lowered; run it later")
        result = self.transform(program)
        if not isinstance(result, Program):
            raise BuildError(f"pass {self.name!r} gave {result!r}; it must return an ir.Program")
        if self.gives in result.properties:
            return result
        return attrs.evolve(result, properties=result.properties | self.gives)


def _make_names_unique(passes: Iterable[Pass]) -> tuple[Pass, ...]:
    if not isinstance(passes, Iterable):
        raise BuildError(f"the pipeline is a {type(passes).__name__}; give a list of passes")
    named: dict[str, Pass] = {}
    for step in passes:
        if not isinstance(step, Pass):
            raise BuildError(f"{step!r} is not a pass; write ir.Pass('its-name', function)")
        name, serial = step.name, 1
        while name in named:
            name = f"{step.name}-{(serial := serial + 1)}"
        named[name] = step if serial == 1 else attrs.evolve(step, name=name)
    return tuple(named.values())


@attrs.frozen(repr=False)
class Pipeline:
    """A sequence of passes.

    A pass whose name is taken gets a number, as in `remove-dead-code-2`.
    """

    _passes: tuple[Pass, ...] = attrs.field(converter=_make_names_unique)

    def __iter__(self) -> Iterator[Pass]:
        return iter(self._passes)

    def __len__(self) -> int:
        return len(self._passes)

    def __repr__(self) -> str:
        return f"<ir.Pipeline: {', '.join(step.name for step in self)}>"

    def insert(self, new: Pass, *, before: str | None = None, after: str | None = None) -> Pipeline:
        """A pipeline with one more pass, just before or just after the one of that name."""
        if (before is None) == (after is None):
            raise BuildError("give the name of a pass as either before= or after=")
        at = self._position(before) if before is not None else self._position(after) + 1
        *old, new = _make_names_unique((*self._passes, new))  # so that the others keep their names
        return Pipeline((*old[:at], new, *old[at:]))

    def replace(self, name: str, new: Pass | Transform) -> Pipeline:
        """A pipeline in which a pass or a function does the job of the pass of that name.

        It takes that name and place, and needs and gives what the old pass did, besides its own.
        """
        at = self._position(name)
        if not callable(new):
            raise BuildError(f"{new!r} is not a pass; give an ir.Pass or a function of a program")
        old, step = self._passes[at], new if isinstance(new, Pass) else Pass(name, new)
        step = Pass(
            name, step.transform, needs=old.needs | step.needs, gives=old.gives | step.gives
        )
        return Pipeline((*self._passes[:at], step, *self._passes[at + 1 :]))

    def without(self, *names: str) -> Pipeline:
        """A pipeline with these passes left out."""
        gone = {self._position(name) for name in names}
        return Pipeline(step for at, step in enumerate(self) if at not in gone)

    def _position(self, name: object) -> int:
        names = [step.name for step in self]
        if name not in names:
            hint = did_you_mean(name, names) or f"it has {', '.join(names)}"
            raise BuildError(f"the pipeline has no pass {name!r}; {hint}")
        return names.index(name)
