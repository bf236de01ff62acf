"""One run of a kernel under a debugger: arms its hooks, and decides where it stops."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import ir
from ir.bit_sets import members
from sim.engines.abi import Fault, Report, Words
from sim.engines.interpreter.executable import Worker
from sim.engines.interpreter.layout import (
    MASK,
    MAX_LANES,
    STATE,
    WORD_BYTES,
    Site,
    Word,
    stored_type,
)
from sim.errors import ExecutionError
from sim.runtime.hooks import PythonHook, jitted_hook
from sim.runtime.outcome import conclude
from sim.runtime.places import Triple, local_id
from sim.runtime.printing import Printer
from sim.tools.debugger.gate.layout import Kind, Own, Row
from sim.tools.debugger.memory import Memory, bytes_of
from sim.tools.debugger.registers import RegisterFile
from sim.tools.debugger.runner import Runner
from sim.tools.debugger.steps import Steps, Write
from sim.tools.debugger.stops import Breakpoint, Change, Reason, Stop, Waiting
from sim.tools.debugger.targets import Who

_ALL_LANES = (1 << MAX_LANES) - 1


class Break(NamedTuple):
    handle: Breakpoint
    steps: Collection[int]
    who: Who


class Watch(NamedTuple):
    handle: Breakpoint
    name: str
    memory: Memory
    position: int
    who: Who


class Goal(NamedTuple):
    """Stops these lanes of one thread at a chosen step or, once it has ended, the next thread."""

    steps: NDArray[np.bool_]
    who: Who


class _Worker(Worker):
    """Lets a failed assert be looked at, before it ends the run."""

    before_abandon: Callable[[], None]

    def abandon(self) -> None:
        self.before_abandon()
        super().abandon()


class Session:
    """It holds no reference to its `Debugger`, so that one can be dropped."""

    def __init__(self, steps: Steps) -> None:
        self.steps, launch = steps, steps.launch
        self.stop, self.step = Stop(reason="end"), 0
        control = launch.control(launch.max_steps, chunk=max(launch.group_count, 1))
        self.worker = worker = _Worker(steps.kernel, steps.hooked.packed, control)
        worker.before_abandon = self._at_assertion
        self.registers = RegisterFile(steps, worker)
        self._gate = jitted_hook("sim.tools.debugger.gate.hook", "debugger")
        self._hook = PythonHook(worker, self._reached)
        self._printer = Printer(launch)
        self._printer.arm(worker)
        sites = [worker.packed.sites[number] for number in range(len(steps.all))]
        self._sites = np.array(sites, np.int64) // WORD_BYTES
        worker.frame[self._sites + Own.CALLBACK] = self._hook.address
        self._breaks: list[Break] = []
        self._watches: list[Watch] = []
        self._goal: Goal | None = None
        self._rows: list[Words] = []  # that sites point to
        self._watch_rows = np.zeros((0, Row.COUNT), np.int64)
        self._changes: dict[Breakpoint, Change] = {}
        self._hurried: Reason | None = None  # why the very next step is to stop
        self._report = np.zeros(Report.SIZE, np.int64)
        self._has_ended = False
        self.was_interrupted = False  # ever, even if the run then stopped for another reason
        self._runner = Runner(self._run)

    def start(self) -> None:
        self._hurry("start")
        self._go()
        if self.was_interrupted:
            raise KeyboardInterrupt

    def advance(self, breaks: list[Break], watches: list[Watch], goal: Goal | None) -> Stop:
        self._breaks, self._goal, self._hurried = breaks, goal, None
        self._arm_steps()
        if watches != self._watches:
            self._arm_writes(watches)
        self._go()
        return self.stop

    def close(self) -> None:
        self._runner.close()

    def here(self, lanes: int) -> Who:
        """These lanes of the thread that has stopped."""
        frame = self.worker.frame
        x, y, z = frame[Word.WORKGROUP_ID :][:3].tolist()
        return Who((x, y, z), int(frame[Word.FIRST_INVOCATION]), lanes)

    def hit(self, breaks: list[Break], step: int, lanes: int) -> Breakpoint | None:
        here = self.here(lanes)
        return next((b.handle for b in breaks if step in b.steps and b.who.includes(here)), None)

    def _go(self) -> None:
        try:
            self._runner.go(self._interrupt)
        finally:
            self.steps.launch.buffers.write_back()
        if self._has_ended:
            self._conclude()

    def _run(self) -> None:
        self.worker.run(self._report)
        self._has_ended = True
        if self._hook.error:
            raise self._hook.error
        self._printer.finish(self._report)

    def _interrupt(self) -> None:
        self.was_interrupted = True
        self._hurry("interrupt")

    def _hurry(self, reason: Reason) -> None:
        self._hurried = self._hurried or reason
        self.worker.frame[self._sites + Site.FUNCTION] = self._hook.address

    def _arm_steps(self) -> None:
        frame, goal = self.worker.frame, self._goal
        frame[self._sites + Site.FUNCTION] = 0
        self._rows.clear()
        wanted: dict[int, list[Who]] = {}
        if goal:
            self._arm(self._sites[goal.steps], [goal.who])
            wanted = {step: [Who()] for step in self.steps.entries}
        for each in self._breaks:
            for step in each.steps:
                wanted.setdefault(step, [goal.who] if goal and goal.steps[step] else [])
                wanted[step].append(each.who)
        for step, whos in wanted.items():
            self._arm(self._sites[step], whos)

    def _arm(self, sites: Words, whos: list[Who]) -> None:
        frame, rows = self.worker.frame, np.array([who.row() for who in whos], np.int64)
        self._rows.append(rows)
        frame[sites + Own.ROWS], frame[sites + Own.ROW_COUNT] = rows.ctypes.data, len(rows)
        frame[sites + Site.FUNCTION] = self._gate

    def _arm_writes(self, watches: list[Watch]) -> None:
        steps, worker = self.steps, self.worker
        rows = np.array([watch.who.row() for watch in watches], np.int64).reshape(-1, Row.COUNT)
        for row, watch in zip(rows, watches, strict=True):
            element = self._element(watch)
            row[Row.ADDRESS], row[Row.BYTES] = element.ctypes.data, element.size
        self._watches, self._watch_rows = watches, rows
        gate, own = self._gate if watches else 0, (self._hook.address, rows.ctypes.data, len(rows))
        for op, before, after in steps.writes.values():
            assert op.space is not None
            space = bytes_of(steps, worker, op.space).ctypes.data
            size = stored_type(op.args[-1].type).size
            worker.arm(before, gate, Kind.BEFORE_WRITE, *own, space, size)
            worker.arm(after, gate, Kind.AFTER_WRITE, *own)

    def _element(self, watch: Watch) -> NDArray[np.uint8]:
        size, whole = watch.memory.dtype.itemsize, watch.memory.space
        return bytes_of(self.steps, self.worker, whole)[watch.position * size :][:size]

    def _reached(self, site: int, lanes: int) -> None:
        if site in self.steps.writes:
            self._note_changes(self.steps.writes[site], lanes)
            return
        handle = self.hit(self._breaks, site, lanes)
        reason: Reason
        if self._changes:
            reason, handle = "watch", next(iter(self._changes))
        elif handle:
            reason = "breakpoint"
        elif self._hurried:
            reason = self._hurried
        elif self._goal and self._arrives(self._goal, site, lanes):
            reason = "step"
        else:
            return
        self._stop_at(reason, site, lanes, breakpoint=handle)
        if not self._runner.park():
            self.worker.abandon()

    def _arrives(self, goal: Goal, step: int, lanes: int) -> bool:
        here, who = self.here(lanes), goal.who
        if here[:2] == who[:2]:
            return bool(goal.steps[step] and lanes & who.lanes)
        is_at_barrier = self.worker.waiting[who.first_invocation // self.registers.width, 0] > 0
        return here.workgroup != who.workgroup or not is_at_barrier

    def _note_changes(self, write: Write, running: int) -> None:
        steps, origin = self.steps, write.op.origin
        instruction, ids = steps.kernel.origins[origin], self._invocations()
        assert isinstance(instruction, ir.Instruction)
        place = steps.all[steps.of_origin[origin]].place
        for row, watch in zip(self._watch_rows, self._watches, strict=True):
            if not row[Row.WRITERS]:
                continue
            # An unmasked write is the whole thread's: its lanes are not invocations.
            channels = int(row[Row.WRITERS]) << instruction.channel_offset
            lanes, dtype = (
                tuple(members(running if instruction.no_mask else channels)),
                watch.memory.dtype,
            )
            earlier = self._changes.get(watch.handle)
            self._changes[watch.handle] = Change(
                buffer=watch.name,
                element=watch.position,
                old=earlier.old if earlier else row[Row.OLD_BITS :].view(dtype)[0],
                new=self._element(watch).copy().view(dtype)[0],
                invocations=tuple(ids[lane] for lane in lanes),
                location=place.location,
                instruction=place.instruction,
            )
            row[Row.WRITERS] = 0
        self._hurry("watch")

    def _at_assertion(self) -> None:
        if self._printer.failure and self.stop.reason != "fault":
            step = self.steps.of_origin[self._printer.failed_origin]
            self._stop_at("fault", step, self.registers.running(), error=self._printer.failure)
            self._runner.park()

    def _conclude(self) -> None:
        self.stop = Stop(reason="end", changes=tuple(self._changes.values()))
        try:
            conclude(self.steps.launch, self._report)
        except ExecutionError as error:
            if self._report[Report.FAULT] == Fault.BARRIER:
                self._enter_thread_at_barrier()
            step = self.steps.of_origin.get(int(self._report[Report.FAULT_ORIGIN]), self.step)
            error.__traceback__ = None  # whose frames would keep the `Debugger` alive
            self._stop_at("fault", step, self.registers.running(), error=error)

    def _enter_thread_at_barrier(self) -> None:
        """The frame has the thread that ran last, which may be one that has ended."""
        worker, width = self.worker, self.registers.width
        thread = int(np.flatnonzero(worker.waiting[:, 0])[0])
        lanes = int(worker.waiting[thread, worker.waiting[thread, 0]])
        state, frame = worker.states[thread], worker.frame.view(np.uint8)
        frame[STATE:][: len(state)] = state
        frame[MASK:].view(np.int32)[:width] = [-(lanes >> lane & 1) for lane in range(width)]
        worker.frame[Word.FIRST_INVOCATION] = thread * width

    def _stop_at(
        self,
        reason: Reason,
        number: int,
        lanes: int,
        breakpoint: Breakpoint | None = None,
        error: ExecutionError | None = None,
    ) -> None:
        step, here = self.steps.all[number], self.here(lanes)
        thread = here.first_invocation // self.registers.width
        self.step = number
        self.stop = Stop(
            reason=reason,
            location=step.place.location,
            instruction=step.place.instruction,
            block=step.place.block,
            calls=step.calls,
            workgroup=here.workgroup,
            thread=thread,
            invocations=self._invocations(),
            active=tuple(members(lanes)),
            waiting=tuple(self._waiting(thread, lanes))[::-1],
            breakpoint=breakpoint,
            changes=tuple(self._changes.values()),
            error=error,
        )
        self._changes.clear()

    def _waiting(self, thread: int, running: int) -> Iterator[Waiting]:
        """A running thread's count is stale, but its entries end at the one that it took last."""
        count, *entries = self.worker.waiting[thread].tolist()
        for entry in entries[:count] if self._has_ended else entries:
            if entry & running:
                if self._has_ended:
                    continue
                return
            if (step := self.steps.next_in_segment[entry >> MAX_LANES]) is not None:
                yield Waiting(tuple(members(entry & _ALL_LANES)), *self.steps.all[step].place[:3])

    def _invocations(self) -> tuple[Triple, ...]:
        frame, kernel = self.worker.frame, self.steps.kernel
        first = int(frame[Word.FIRST_INVOCATION])
        gx, gy, gz = frame[Word.FIRST_GLOBAL_ID :][:3].tolist()
        indices = range(first, min(first + kernel.width, kernel.invocations))
        local_ids = (local_id(self.steps.launch, index) for index in indices)
        return tuple((gx + x, gy + y, gz + z) for x, y, z in local_ids)
