"""Carries out the debugger's commands, over any number of runs."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

import ir
from ir.text.printer import format_operand
from sim.errors import ArgumentError, MemoryFor
from sim.lir.code import GLOBAL_KINDS, SHAREABLE_KINDS, SpaceKind
from sim.runtime.binaries import Grid
from sim.runtime.launch import Launch
from sim.tools.debugger import targets
from sim.tools.debugger.abi import ANY
from sim.tools.debugger.conditions import Condition
from sim.tools.debugger.names import Reading, VariableTable, operands_of, strip_modifiers
from sim.tools.debugger.results import Breakpoint, Stop
from sim.tools.debugger.session import Goal, RegisterWatch, ResolvedBreakpoint, Session, Watchpoint
from sim.tools.debugger.state import elements_of, find_memory, memories, spell_memory
from sim.tools.debugger.steps import StepTable, line_of

_NO_LINE = 0


class Controller:
    """What lasts from run to run: the steps, the breakpoints and the buffers' first state."""

    def __init__(self, launch: Launch) -> None:
        self.launch, self.steps = launch, StepTable(launch)
        self.memories = memories(self.steps)
        self.points: dict[int, ResolvedBreakpoint | Watchpoint | RegisterWatch] = {}
        self._numbers = itertools.count(1)
        with MemoryFor("the debugger's copy of a buffer"):
            self._at_first = [(array, array.copy()) for array in launch.changing_arrays()]
        ids = {None: _NO_LINE} | {
            step.line: n + 1 for n, step in enumerate(self.steps.all) if step.line
        }
        self._lines = np.array([ids[step.line] for step in self.steps.all])
        self._stops_line = np.array([bool(line) for line in targets.line_stops(self.steps)])
        self._depths = np.array([len(step.calls) for step in self.steps.all])
        self._is_closed = False
        self._start()

    @cached_property
    def names(self) -> VariableTable:
        return VariableTable(self.steps)

    def _start(self) -> None:
        self.session = Session(self.steps)
        try:
            self.session.start()
        except BaseException:
            self.session.close()
            raise

    def close(self) -> None:
        self._is_closed = True
        self.session.close()

    def restore_buffers(self) -> None:
        for array, contents in self._at_first:
            array[...] = contents
        self.launch.buffers.write_back()

    def restart(self) -> Stop:
        self._require_open()
        self.session.close()
        self.restore_buffers()
        self._start()
        return self.session.stop

    def add_break(
        self,
        line: int | str | None,
        block: str | None,
        offset: int | None,
        invocation: Grid | None,
        workgroup: Grid | None,
        condition: str | None = None,
    ) -> Breakpoint:
        who, whom = targets.find_lanes(self.launch, invocation, workgroup)
        if sum(place is not None for place in (line, block, offset)) > 1:
            raise ArgumentError("a breakpoint has one place; give a line, a block or an offset")
        if line is not None:
            steps, place = targets.at_line(self.steps, line, line_of(self.session.stop.location))
        elif block is not None:
            steps, place = targets.at_block(self.steps, block)
        elif offset is not None:
            steps, place = targets.at_offset(self.steps, offset)
        elif whom:
            steps, place = {0}, "the start"
            if invocation is None:
                who = who._replace(first_invocation=0)
        else:
            raise ArgumentError(
                "say where to break: a line, block, offset, invocation or workgroup"
            )
        holds = None
        if condition is not None:
            test, find = Condition(condition), cache(self.names.find)
            test.try_out(partial(self._lane_values, find, self.session), min(steps))
            whom += f" if {test.text}"

            def holds(session: Session, step: int, lanes: int) -> bool:
                return test.holds(partial(self._lane_values, find, session), step, lanes)

        handle = Breakpoint(next(self._numbers), f"break at {place}{whom}")
        self.points[handle.number] = ResolvedBreakpoint(handle, steps, who, holds)
        return handle

    def _lane_values(
        self, find: Callable[[str, int], Reading], session: Session, name: str, step: int
    ) -> NDArray[Any]:
        """The values of a name in a condition, by lane. What all lanes share has one row."""
        memory = None if name in self.names.variables else self.memories.get(name.lstrip("@"))
        if memory is None or memory.space.kind is SpaceKind.UNIFORM:
            return _values(session, name, find(name, step), step).T
        elements = elements_of(self.steps, session.worker, memory)
        return elements if memory.space.kind is SpaceKind.PRIVATE else elements[None]

    def add_register_watch(
        self, name: str, invocation: Grid | None, workgroup: Grid | None
    ) -> Breakpoint:
        if name not in self.names.variables and name.lstrip("@") in self.memories:
            raise ArgumentError(
                f"{name} is memory; watch one element of a buffer or a shared array"
            )
        reading = self.names.find(name, self.session.step)
        _values(self.session, name, reading, self.session.step)
        if not (steps := targets.writing(self.steps, reading)):
            raise ArgumentError(f"no instruction writes {name}, so it cannot be watched")
        who, whom = targets.find_lanes(self.launch, invocation, workgroup)
        handle = Breakpoint(next(self._numbers), f"watch {name}{whom}")
        self.points[handle.number] = RegisterWatch(handle, name, reading, steps, who)
        return handle

    def add_watch(
        self,
        name: str | int,
        element: int | tuple[int, ...],
        type: ir.Type | None,
        workgroup: Grid | None,
    ) -> Breakpoint:
        memory, name = find_memory(self.memories, name, type), spell_memory(name)
        given = element if isinstance(element, tuple) else (element,)
        indices = [targets.whole_number(index, "element") for index in given]
        if memory.space.kind not in SHAREABLE_KINDS:
            raise ArgumentError(f"cannot watch {name!r}; give a buffer or a shared array")
        shape = memory.shape or (memory.space.size // memory.dtype.itemsize,)
        spelt = ", ".join(map(str, indices))
        try:
            index = int(np.ravel_multi_index(indices, shape))
        except (TypeError, ValueError):
            lengths = " by ".join(map(str, shape))
            raise ArgumentError(
                f"{name} has no element {spelt}; it has {lengths}, counted from 0"
            ) from None
        who, whom = targets.find_lanes(self.launch, None, workgroup)
        handle = Breakpoint(next(self._numbers), f"watch {name}[{spelt}]{whom}")
        self.points[handle.number] = Watchpoint(handle, name, memory, index, who)
        return handle

    def delete(self, which: Breakpoint | int | None) -> None:
        if which is None:
            self.points.clear()
            return
        number = which.number if isinstance(which, Breakpoint) else which
        if self.points.pop(targets.whole_number(number, "the breakpoint"), None) is None:
            known = ", ".join(map(str, self.points)) or "none"
            raise ArgumentError(f"there is no breakpoint {number}; the numbers in use are: {known}")

    def resume(self) -> Stop:
        self._require_running()
        session = self.session
        # The run came to its first instruction before any breakpoint could be set there.
        if session.stop.reason == "start" and (
            handle := session.hit(self._breaks(), session.step, session.registers.running())
        ):
            session.stop = attrs.evolve(session.stop, reason="breakpoint", breakpoint=handle)
            return session.stop
        return self._advance(None)

    def step(self, *, by_line: bool, over_calls: bool, lanes: int = ANY) -> Stop:
        self._require_running()
        here, chosen = self.session.step, np.ones(len(self.steps.all), bool)
        if by_line and self._lines[here] != _NO_LINE:
            chosen &= self._stops_line & (self._lines != self._lines[here])
        if over_calls:
            chosen &= self._depths <= self._depths[here]
        return self._advance(Goal(chosen, self.session.here(lanes)))

    def _breaks(self) -> list[ResolvedBreakpoint]:
        return [point for point in self.points.values() if isinstance(point, ResolvedBreakpoint)]

    def _advance(self, goal: Goal | None) -> Stop:
        watches = [point for point in self.points.values() if isinstance(point, Watchpoint)]
        registers = [point for point in self.points.values() if isinstance(point, RegisterWatch)]
        return self.session.advance(self._breaks(), watches, registers, goal)

    def read(self, name: str) -> np.ma.MaskedArray[Any, Any]:
        self._require_thread()
        session = self.session
        values = _values(session, name, self.names.find(str(name), session.step), session.step)
        inactive = ~np.isin(np.arange(values.shape[-1]), session.stop.active)
        return np.ma.MaskedArray(values, np.broadcast_to(inactive, values.shape).copy())

    def operands_here(self) -> list[str]:
        """The registers and flags of the instruction at which the run stands."""
        self._require_thread()
        pieces, program = self.steps.all[self.session.step].pieces, self.launch.program
        shown = (o for p in pieces for o in operands_of(p) if self.steps.is_users(o))
        return list(dict.fromkeys(format_operand(strip_modifiers(o), program) for o in shown))

    def memory(self, name: str | int, type: ir.Type | None) -> NDArray[Any]:
        memory = find_memory(self.memories, name, type)
        if memory.space.kind not in (*GLOBAL_KINDS, SpaceKind.UNIFORM):
            self._require_thread()
        return elements_of(self.steps, self.session.worker, memory)

    def _require_open(self) -> None:
        if self._is_closed:
            raise ArgumentError("this debugger is closed; make another")

    def _require_thread(self) -> None:
        self._require_open()
        if self.session.stop.reason == "end":
            raise ArgumentError("the kernel has ended; start it again, and stop it earlier")

    def _require_running(self) -> None:
        self._require_thread()
        if self.session.stop.reason == "fault":
            raise ArgumentError("the kernel cannot go on after its fault; start it again")


def _values(session: Session, name: str, reading: Reading, step: int) -> NDArray[Any]:
    """The lanes of a reading, with a row for each component if it has several."""
    rows = session.registers.rows(reading, step)
    if not all(map(len, rows)):
        raise ArgumentError(f"{name} lies outside its register, or outside the register file")
    mixed = len({row.dtype for row in rows}) > 1  # the members of a struct
    return np.array(rows, object if mixed else None) if len(rows) > 1 else rows[0]
