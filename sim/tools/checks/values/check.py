"""The check, and its state for one run."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

import gen9
from ir.types import u32
from sim.engines.abi import Words
from sim.engines.interpreter.executable import Worker
from sim.lir.code import Kernel, SpaceKind
from sim.lir.lower import lower
from sim.lir.lower.notes import Noting
from sim.runtime.hooks import jitted_hook
from sim.runtime.launch import Launch
from sim.tools.checks.base import Options
from sim.tools.checks.findings import Finding
from sim.tools.checks.values.instrument import Instrumenter
from sim.tools.checks.values.jitted.layout import Record
from sim.tools.checks.values.origins import Origins
from sim.tools.checks.values.sites import Fault, Site
from sim.tools.checks.values.wording import Wording


def noted_kernel(launch: Launch, options: Options) -> Kernel:
    """The lane code that the checks start from. Its blocks and origins are numbered as ever."""
    given = _payload_bytes(launch.binary) if launch.binary else 0
    return lower(launch.program, launch.prepared.issued, Noting(options.non_finite, given))


def _payload_bytes(binary: gen9.Binary) -> int:
    ends = {field: field.offset + field.size_at(binary.width) for field in binary.payload}
    end = max(ends.values(), default=0)
    if binary.producer == "gen9sim":
        return end
    # Intel's code also reads a global offset, in the register after the local ids, and an offset
    # for each buffer. They are zero, so the binary has no fields for them.
    ids = max((stop for field, stop in ends.items() if field.kind == "local_id"), default=0)
    grf_bytes = binary.device.grf_bytes
    offsets = sum(isinstance(argument, gen9.BufferArgument) for argument in binary.arguments)
    return max(end, max(ids + -ids % grf_bytes, grf_bytes) + grf_bytes) + offsets * u32.size


class ValueCheck:
    """It takes the `noted_kernel`, and must be the last to instrument it."""

    def __init__(self, options: Options) -> None:
        self._non_finite = options.non_finite
        self._sites: dict[int, Site] = {}
        self._origins = Origins()

    def instrument(self, kernel: Kernel, sites: Iterator[int]) -> Kernel:
        instrumenter = Instrumenter(kernel, sites, self._non_finite)
        self._sites, self._origins = instrumenter.sites.by_number, instrumenter.origins
        return instrumenter.kernel()

    def watch(self, launch: Launch, worker: Worker) -> _Watch:
        return _Watch(self._sites, self._origins, launch, worker)


class _Watch:
    """It has a record for each shuffle, and then one for each site."""

    def __init__(
        self, sites: dict[int, Site], origins: Origins, launch: Launch, worker: Worker
    ) -> None:
        self._sites, self._origins, self._launch = sites, origins, launch
        self._wording = Wording(launch, worker.kernel, origins)
        shuffles = len(origins.shuffles)
        self._records = records = np.zeros((shuffles + len(sites), Record.WORDS), np.int64)
        self._clock = np.zeros(1, np.int64)
        function = (
            jitted_hook("sim.tools.checks.values.jitted.hook", "check of values") if sites else 0
        )
        start, clock = records.ctypes.data, self._clock.ctypes.data
        for row, (number, site) in enumerate(sites.items(), shuffles):
            if not self._loads_constants(site):
                sizes = sum(type.size << 8 * n for n, type in enumerate(site.types))
                record, others = start + row * records.strides[0], start * site.fault.is_use
                worker.arm(number, function, record, sizes, others, shuffles, clock)

    def findings(self, report: Words) -> Iterator[Finding]:
        records, shuffles, has_appeared = self._records, self._origins.shuffles, False
        for row in sorted(np.flatnonzero(records[:, Record.COUNT]).tolist(), key=self._time):
            record = records[row].tolist()
            site = self._sites[record[Record.SITE]]
            if row < len(shuffles):
                yield self._wording.shuffle(shuffles[row], site, record)
            elif not (has_appeared and self._may_load_own_output(site)):
                yield self._wording.finding(site, record)
            has_appeared |= site.fault in (Fault.COMPUTED, Fault.LOADED)

    def _time(self, row: int) -> int:
        return int(self._records[row, Record.TIME])

    def _loads_constants(self, site: Site) -> bool:
        if site.fault is not Fault.LOADED:
            return False
        program, name = self._launch.program, site.space.name
        in_buffer = any(b.contents and b.name == name for b in program.buffers)
        return in_buffer or any(u.contents and u.name == name for u in program.uniforms)

    def _may_load_own_output(self, site: Site) -> bool:
        is_buffer = site.fault is Fault.LOADED and site.space.kind is SpaceKind.BUFFER
        return is_buffer and site.space.start in self._launch.prepared.written
