"""`sim.Debugger`, which steps through a kernel, and `sim.trace`, which follows one invocation.

The interpreter is imported only when one of them starts.
"""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

import gen9
import ir
from sim.runtime.binaries import Grid, Groups
from sim.runtime.binding.names import Arguments
from sim.runtime.launch import Launch
from sim.runtime.memory import Memory
from sim.tools.debugger.results import Breakpoint, Stop, Trace

if TYPE_CHECKING:
    from sim.tools.debugger.control import Controller


class Debugger:
    """Runs a kernel as `sim.run` does, a piece at a time. It starts before the first instruction.

    The arrays in `args` are up to date at every stop. Close it, or use it in a `with` block.
    """

    def __init__(
        self,
        kernel: ir.Program | gen9.Binary,
        args: Arguments | None = None,
        groups: Groups = 1,
        *,
        max_steps: int | None = None,
        push_constants: bytes | None = None,
        workgroup_size: Grid | None = None,
        schedule: int | None = None,
        memory: Memory | None = None,
    ) -> None:
        from sim.tools.debugger.control import Controller

        launch = Launch(
            kernel, args, groups, 1, max_steps, push_constants, workgroup_size, schedule, memory
        )
        self._control: Controller = Controller(launch)
        weakref.finalize(self, self._control.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the run where it stands. Nothing more is written."""
        self._control.close()

    @property
    def stop(self) -> Stop:
        """Where the run stands."""
        return self._control.session.stop

    @property
    def breakpoints(self) -> list[Breakpoint]:
        """The breakpoints and watches that have not been deleted."""
        return [point.handle for point in self._control.points.values()]

    def break_at(
        self,
        line: int | str | None = None,
        *,
        block: str | None = None,
        offset: int | None = None,
        invocation: Grid | None = None,
        workgroup: Grid | None = None,
        condition: str | None = None,
    ) -> Breakpoint:
        """Stops before a line (12 or "file.py:12"), a block or function, or a byte offset.

        With an `invocation` or a `workgroup`, it stops only that one: at its start, if no place is
        given. `invocation` is a global id or, beside a `workgroup`, a local one, as in a finding.
        With a `condition`, such as "total > 3", it stops only if that holds in an active lane.
        """
        return self._control.add_break(line, block, offset, invocation, workgroup, condition)

    def watch(
        self,
        name: str | int,
        element: int | tuple[int, ...],
        *,
        type: ir.Type | None = None,
        workgroup: Grid | None = None,
    ) -> Breakpoint:
        """Stops after each change to an element of a buffer, a mapping or a shared array."""
        return self._control.add_watch(name, element, type, workgroup)

    def watch_register(
        self, name: str, *, invocation: Grid | None = None, workgroup: Grid | None = None
    ) -> Breakpoint:
        """Stops after each instruction that changes a variable, register or flag.

        `name` is as for `read`, and `invocation` and `workgroup` are as for `break_at`.
        """
        return self._control.add_register_watch(str(name), invocation, workgroup)

    def delete(self, breakpoint: Breakpoint | int | None = None) -> None:
        """Deletes a breakpoint or a watch; by default, all of them."""
        self._control.delete(breakpoint)

    def resume(self) -> Stop:
        """Runs to a breakpoint, a watched change, a fault, Ctrl-C or the end."""
        return self._control.resume()

    def step_instruction(self) -> Stop:
        """Runs one instruction of this thread. At a barrier, the other threads catch up."""
        return self._control.step(by_line=False, over_calls=False)

    def step(self) -> Stop:
        """Runs this thread to another source line, or for one instruction if it has none."""
        return self._control.step(by_line=True, over_calls=False)

    def next(self) -> Stop:
        """Steps as `step` does, but does not stop inside a function that is called."""
        return self._control.step(by_line=True, over_calls=True)

    def restart(self) -> Stop:
        """Puts the buffers back as they were at first, and starts again. Breakpoints stay."""
        return self._control.restart()

    def read(self, name: str) -> np.ma.MaskedArray[Any, Any]:
        """A variable, register or flag, by lane, as "total", "%3", "$0", "r12:f32" or "f0.0".

        It takes any register as IR text or assembly spells it, and a uniform's name.
        Inactive lanes are masked, and `.data` has their values too. A GLSL vector has a row for
        each component.
        """
        return self._control.read(name)

    def variables(self) -> list[str]:
        """The names that `read` knows."""
        return sorted(self._control.names.variables)

    def memory(self, name: str | int, *, type: ir.Type | None = None) -> NDArray[Any]:
        """A flat copy of a buffer, uniform or shared array. A private array has a row per lane.

        A mapping goes by its name or its address.
        """
        return self._control.memory(name, type).copy()


DEFAULT_LIMIT = 10_000


def trace(
    kernel: ir.Program | gen9.Binary,
    args: Arguments | None = None,
    groups: Groups = 1,
    *,
    invocation: Grid = 0,
    workgroup: Grid | None = None,
    limit: int = DEFAULT_LIMIT,
    max_steps: int | None = None,
    push_constants: bytes | None = None,
    workgroup_size: Grid | None = None,
    schedule: int | None = None,
    memory: Memory | None = None,
) -> Trace:
    """The first `limit` instructions of one invocation, with their values.

    `invocation` is a global id or, beside a `workgroup`, a local one, as in a finding.
    The kernel runs until that invocation ends. The arrays in `args` are then put back as they were.
    """
    from sim.tools.debugger.recording import record_trace

    launch = Launch(
        kernel, args, groups, 1, max_steps, push_constants, workgroup_size, schedule, memory
    )
    return record_trace(launch, invocation, workgroup, limit)
