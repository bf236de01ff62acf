"""Arms the memory check's hooks for one run, and reads their records after it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from sim.engines.abi import Words
from sim.engines.interpreter.executable import Worker
from sim.engines.interpreter.layout import MAX_LANES, WORD_BYTES, stored_type
from sim.lir import opcodes as lir
from sim.lir.code import SpaceKind
from sim.runtime.hooks import jitted_hook
from sim.runtime.launch import Launch
from sim.tools.checks.base import Options
from sim.tools.checks.findings import Finding
from sim.tools.checks.memory import wording
from sim.tools.checks.memory.hook.layout import (
    INVOCATION_BITS,
    INVOCATION_SHIFT,
    RELEASE_SLOTS,
    SITE_SHIFT,
    WHOLE_THREAD,
    Clock,
    Record,
    Role,
    Row,
    Stray,
    Use,
)
from sim.tools.checks.memory.shadow import (
    buffer_regions,
    lazy_zeros,
    may_race,
    new_region,
    require_byte_cells,
)
from sim.tools.checks.memory.sites import Site

_STAMP_BITS = 62
_LEAST_CLOCK_BITS = 4


class Plan:
    """What is the same for every run of a program."""

    def __init__(self, sites: Sequence[Site], launch: Launch, lockstep: bool) -> None:
        self.sites, self.lockstep = sites, lockstep
        self.roles = {site.role for site in sites}
        self.rows = np.zeros((len(sites), Row.OUTSIDE), np.int64)
        self.buffer_uses: dict[int, int] = defaultdict(int)
        self.shared_uses = 0
        for index, (site, row) in enumerate(zip(sites, self.rows, strict=True)):
            row[Row.ROLE] = site.role
            if instruction := site.instruction(launch):
                row[Row.FIRST_CHANNEL] = instruction.channel_offset
                row[Row.NO_MASK] = instruction.no_mask
            if site.role is Role.INDEX:
                row[Row.SIZE] = stored_type(site.op.args[0].type).size
                row[Row.STRAY + Stray.ORIGIN] = site.op.origin
            if site.role is not Role.ACCESS:
                continue
            self._describe(index, row, launch)
            uses = 1 << site.use | int(row[Row.ZERO_READS]) << Use.ATOMIC_READ
            if site.space.kind is SpaceKind.BUFFER:
                self.buffer_uses[site.space.start] |= uses
            elif site.space.kind is SpaceKind.SHARED:
                self.shared_uses |= uses

    def _describe(self, index: int, row: Words, launch: Launch) -> None:
        site = self.sites[index]
        op = site.op
        row[Row.LANES], row[Row.SIZE], row[Row.USE] = op.args[0].lanes, site.size, site.use
        row[Row.MISALIGNED] = site.alignment(launch) - 1
        row[Row.TAG] = index << SITE_SHIFT | WHOLE_THREAD * bool(self.lockstep or row[Row.NO_MASK])
        if row[Row.NO_MASK] and not self.lockstep:
            row[Row.FOR_EACH_LANE] = not site.may_be_subgroup_block(launch)
        row[Row.ACQUIRES] = op.result is not None
        row[Row.ZERO_READS] = (
            bool(launch.binary) and op.opcode is lir.ATOMIC_OR
        )  # as Gen9 loads them


class MemoryWatch:
    def __init__(self, plan: Plan, options: Options, launch: Launch, worker: Worker) -> None:
        self._plan, self._launch = plan, launch
        hook = jitted_hook("sim.tools.checks.memory.hook.entry", "memory check")
        has_fences = Role.FENCE in plan.roles
        self._clock = self._new_clock(options)
        self._regions = buffer_regions(launch, plan.buffer_uses, has_fences)
        shared, self._shared = worker.shared.ctypes.data, None
        if may_race(plan.shared_uses, has_fences):
            self._shared = new_region(
                shared,
                shared + worker.shared.size,
                plan.shared_uses,
                "shared memory",
                is_shared=True,
            )
        self._rows = np.zeros((len(plan.sites), Row.COUNT), np.int64)
        self._rows[:, : Row.OUTSIDE] = plan.rows
        self._rows[:, Row.CLOCK] = self._clock.ctypes.data
        self._link_indices()
        for site, row in zip(plan.sites, self._rows, strict=True):
            if site.role is Role.ACCESS:
                self._bind(site, row, shared)
            worker.arm(site.number, hook, row.ctypes.data)

    def _link_indices(self) -> None:
        sites, rows = self._plan.sites, self._rows
        indices = [n for n, site in enumerate(sites) if site.role is Role.INDEX]
        words = (int(self._clock[Clock.INVOCATIONS]) + MAX_LANES) * Stray.COUNT
        self._strays = lazy_zeros(len(indices) * words, "the check of indices")
        tables = self._strays.ctypes.data + np.arange(len(indices)) * words * WORD_BYTES
        rows[indices, Row.STRAYS] = tables
        by_origin = {
            sites[n].op.origin: table for n, table in zip(indices, tables.tolist(), strict=True)
        }
        lists, starts = list[int](), {}
        for n, site in enumerate(sites):
            if site.role is Role.ACCESS:
                starts[n] = len(lists) * WORD_BYTES
                lists += (*(by_origin[o] for o in site.indices if o in by_origin), 0)
        self._lists = np.array(lists, np.int64)
        rows[list(starts), Row.STRAYS] = np.array([*starts.values()]) + self._lists.ctypes.data

    def _new_clock(self, options: Options) -> Words:
        plan, launch, kernel = self._plan, self._launch, self._launch.prepared.kernel
        clock, invocations = np.zeros(Clock.COUNT, np.int64), kernel.threads * kernel.width
        tick_shift = SITE_SHIFT + len(plan.sites).bit_length()
        group_shift = _STAMP_BITS - launch.group_count.bit_length()
        clock[Clock.GROUP], clock[Clock.TICK] = -1, 1 << tick_shift
        clock[Clock.GROUP_SHIFT] = max(group_shift, tick_shift + _LEAST_CLOCK_BITS)
        clock[Clock.WIDTH], clock[Clock.INVOCATIONS] = kernel.width, invocations
        clock[Clock.LOCKSTEP] = plan.lockstep
        clock[Clock.SAME_VALUE_WRITES] = options.same_value_writes
        clock[Clock.ONLY_BARRIERS] = not plan.roles & {Role.FENCE, Role.SUBGROUP_BARRIER}
        if Role.FENCE in plan.roles:
            slots = min(launch.group_count * (invocations + 1), RELEASE_SLOTS)
            self._released = lazy_zeros(slots, "the record of what each invocation released")
            clock[Clock.HAS_FENCES], clock[Clock.RELEASED] = True, self._released.ctypes.data
        return clock

    def _bind(self, site: Site, row: Words, shared: int) -> None:
        space, buffers = site.space, self._launch.buffers
        size, region = space.size, None
        if space.kind is SpaceKind.BUFFER:
            size, region = buffers.arrays[space.start].nbytes, self._regions.get(space.start)
            row[Row.ADDRESS] = buffers.addresses[space.start]
        elif space.kind is SpaceKind.SHARED:
            row[Row.ADDRESS], region = shared + space.start, self._shared
        row[Row.LIMIT] = max(size - site.size + 1, 0)
        row[Row.REGION] = 0 if region is None else region.ctypes.data

    def findings(self, report: Words) -> list[Finding]:
        require_byte_cells(self._launch, self._regions)
        self._regions, self._shared = {}, None
        return list(self._recorded())

    def _recorded(self) -> Iterator[Finding]:
        records = self._rows[:, Row.OUTSIDE :].reshape(len(self._rows), -1, Record.COUNT)
        used = np.argwhere(records[:, :, Record.TIMES]).tolist()
        for index, slot in sorted(used, key=lambda at: int(records[at[0], at[1], Record.ORDER])):
            times, _, offset, group, invocation, rival = records[index, slot].tolist()
            access = wording.Access(self._launch, self._plan.sites[index], group, invocation)
            record = Row.OUTSIDE + slot * Record.COUNT
            order, *stray = self._rows[index, Row.STRAY : Row.OUTSIDE].tolist()
            if record == Row.OUTSIDE and order:
                yield wording.stray_index(access, times, *stray)
            elif record == Row.OUTSIDE:
                yield wording.out_of_bounds(access, offset, times)
            elif record == Row.ASKEW:
                yield wording.misaligned(access, offset, times)
            else:
                yield wording.race(access, self._access(rival), offset, times)

    def _access(self, stamp: int) -> wording.Access:
        site = self._plan.sites[stamp % int(self._clock[Clock.TICK]) >> SITE_SHIFT]
        group = stamp >> int(self._clock[Clock.GROUP_SHIFT])
        return wording.Access(
            self._launch, site, group, (stamp & INVOCATION_BITS) >> INVOCATION_SHIFT
        )
