"""What a pass is."""

from __future__ import annotations

from collections.abc import Callable

import attrs

from ir.errors import BuildError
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
        missing = self.needs & ~program.properties
        if missing:
            raise BuildError(f"pass {self.name!r} needs {missing.name} lowered; run it later")
        result = self.transform(program)
        if not isinstance(result, Program):
            raise BuildError(f"pass {self.name!r} gave {result!r}; it must return an ir.Program")
        if self.gives in result.properties:
            return result
        return attrs.evolve(result, properties=result.properties | self.gives)
