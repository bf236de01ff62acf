"""The target of a graph's lowering, which both of its passes carry."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import attrs

import ir
from gen9.binary.model import Binary
from gen9.compiler import driver

T = TypeVar("T")


@attrs.frozen
class Target:
    """What to compile for, and what is compiled so far. None leaves the choice to each kernel."""

    device: ir.DeviceInfo | None = None
    width: int | None = None
    # A group of n has at most n + 1 inputs and n outputs, which must fit the binding table.
    most_fused: int = 32
    _cache: dict[Hashable, Any] = attrs.field(factory=dict, init=False, eq=False, repr=False)

    def cached(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._cache:
            self._cache[key] = make()
        made: T = self._cache[key]
        return made

    def compile(self, program: ir.Program) -> Binary:
        """Compiles a program once, at its own width, for this target's device."""
        retargeted = attrs.evolve(program, device=self.device or program.device)
        # Equal programs from two places differ in the source lines that their findings show.
        return self.cached((program, program.location), lambda: driver.compile(retargeted))
