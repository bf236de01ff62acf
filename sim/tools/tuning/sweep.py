"""The stages of a sweep: it measures every row, checks their outputs, and explains the gaps."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import attrs

import ir
from gen9.timing import MARGIN
from sim.errors import ArgumentError, ExecutionError
from sim.tools.tuning.agreement import Agreement, Entrant
from sim.tools.tuning.building import Built, Maker
from sim.tools.tuning.report import TuningReport, TuningRow, name_row
from sim.tools.tuning.space import Parameters, spell
from sim.tools.tuning.trials import Plan, Trial, inputs_of, measure_variant, run_whole
from sim.tools.tuning.workers import Task, Workers
from sim.tools.widths.candidates import none_legal, reason_of
from sim.tools.widths.messages import format_count
from sim.tools.widths.progress import Listener
from sim.tools.widths.verdict import WidthRun, bound_by, why_slower

_T = TypeVar("_T")
_LEADERS = 4  # the fastest variants, whose whole output is always compared
_WITNESSES = 4  # others, spread over the ranking, in case all the leaders have one fault


@attrs.define(eq=False)
class _Entry:
    """A variant at one width, and what is known of it so far."""

    entrant: Entrant
    parameters: Parameters
    width: int
    built: Built | None = None  # kept while a whole run may yet be needed
    error: Exception | None = None
    trial: Trial | None = None
    is_checked: bool = False

    @property
    def run(self) -> WidthRun:
        assert self.trial and self.trial.run
        return self.trial.run


class Sweep:
    """One call of `tune`. `alarms` and `stray_access` have what its caller is to be warned of."""

    def __init__(
        self, plan: Plan, agreement: Agreement, workers: Workers, listener: Listener | None
    ) -> None:
        self._plan, self._agreement = plan, agreement
        self._workers, self._listener = workers, listener
        self._entries: list[_Entry] = []
        self._doubts: list[str] = []
        self._is_disputed = False
        self._buffers: set[str] = set()
        self.alarms: list[str] = []
        self.stray_access: str | None = None

    def measure(self, maker: Maker, runs: Sequence[tuple[Parameters, list[int]]]) -> None:
        """Builds and measures each variant at each of its widths."""
        numbers: dict[str, int] = {}
        sent: deque[_Entry] = deque()
        total, done = sum(len(widths) for _, widths in runs), 0

        def tasks() -> Iterator[Task[Trial | ir.Error]]:
            # By name, so that the order of the space cannot change a vote or break a tie.
            for parameters, widths in sorted(runs, key=lambda run: (_order(run[0]), run[1])):
                variant = numbers.setdefault(spell(parameters), len(numbers))
                for width, built in maker.make(parameters, widths):
                    entrant = Entrant(len(self._entries), variant, name_row(parameters, width))
                    self._entries.append(entry := _Entry(entrant, parameters, width))
                    if isinstance(built, Exception):
                        entry.error = built
                    else:
                        entry.built = built
                        sent.append(entry)
                        plan = self._plan_for(built)
                        yield Task(
                            functools.partial(measure_variant, built.kernel, plan), built.args
                        )

        self._tell("measuring", 0, total)
        for result in self._workers.run(tasks(), total):
            entry = sent.popleft()
            if trial := self._accept(entry, result):
                assert trial.run
                run = attrs.evolve(trial.run, variant=spell(entry.parameters))
                entry.trial = trial._replace(run=run, outputs=trial.outputs if trial.sample else {})
            done = entry.entrant.row + 1
            self._tell("measuring", done, total)
        if done < total:
            self._tell("measuring", total, total)

    def _plan_for(self, built: Built) -> Plan:
        settings = self._plan.settings._replace(workgroup_size=built.workgroup_size)
        return self._plan._replace(groups=built.groups, settings=settings)

    def _accept(self, entry: _Entry, result: Trial | ir.Error) -> Trial | None:
        """Takes note of a run's error, or of its warning and whole outputs."""
        if isinstance(result, ir.Error):
            entry.error, entry.built = result, None
            return None
        if result.warning and not self.stray_access:
            self.stray_access = f"with {entry.entrant.name}: {result.warning}"
        self._buffers.update(result.buffers)
        if not result.sample:
            assert entry.built
            inputs = inputs_of((result.run or entry.run).row.binary, entry.built.args.unpack())
            self._agreement.add(entry.entrant, result.outputs, inputs)
            entry.is_checked, entry.built = True, None
        return result

    def check(self) -> None:
        """Runs whole grids until the outputs can be judged, and sets the wrong rows aside.

        A sample can only raise a suspicion. Whole runs decide, and all have a vote once two differ.
        """
        self._require_legal()
        for name in sorted(
            {*self._plan.ignore, *self._agreement.expected} - self._buffers, key=str
        ):
            raise ArgumentError(
                f"no variant has a buffer {name!r} to expect or to ignore; "
                f"they have {', '.join(sorted(self._buffers))}"
            )
        while suspects := self._choose_suspects():
            tasks = (self._whole_run(entry) for entry in suspects)
            for entry, result in zip(
                suspects, self._run("checking", tasks, len(suspects)), strict=True
            ):
                self._accept(entry, result)
        wrong, disputes = self._agreement.judge()
        self._doubts, self._is_disputed = [*disputes, *self._agreement.list_gaps()], bool(disputes)
        if self._agreement.is_vacuous and not self._plan.ignore:
            self._doubts.append(
                "no variant changes any buffer, so a wrong one may pass; "
                "if args hold the results of an earlier run, clear them"
            )
        for row, reason in wrong.items():
            self._entries[row].error = ExecutionError(reason)
        self._require_legal()
        self.alarms += self._doubts
        if bad := [entry for entry in self._entries if isinstance(entry.error, ExecutionError)]:
            self.alarms.append(
                f"{format_count(len(bad), 'run')} failed or gave a wrong output, such as "
                f"{bad[0].entrant.name}: {_reason(bad[0])}"
            )

    def _choose_suspects(self) -> list[_Entry]:
        ranked = self._ranked()
        unchecked = [entry for entry in ranked if not entry.is_checked]
        if not self._agreement.is_unanimous:
            return unchecked
        fastest = {entry.entrant.variant: entry for entry in reversed(ranked)}
        variants = [entry for entry in ranked if fastest[entry.entrant.variant] is entry]
        rest = variants[_LEADERS:]
        jury = variants[:_LEADERS] + rest[:: -max(-(-len(rest) // _WITNESSES), 1)]
        if len(variants) == 1:
            jury = ranked
        return [entry for entry in jury if not entry.is_checked] or [
            entry
            for entry in unchecked
            if entry.trial and not self._agreement.confirms(entry.trial.outputs)
        ]

    def _whole_run(self, entry: _Entry) -> Task[Trial | ir.Error]:
        built = entry.built
        assert built
        return Task(
            functools.partial(run_whole, entry.run.row.binary, self._plan_for(built)), built.args
        )

    def report(self) -> TuningReport:
        """Ranks the rows, and finds the cause of each gap to the best."""
        ranked = self._ranked()
        best = ranked[0].run
        tied = sum(entry.run.cycles <= best.cycles * (1 + MARGIN) for entry in ranked)
        tasks = (Task(functools.partial(why_slower, entry.run, best)) for entry in ranked[tied:])
        causes: list[str | None] = [None] * tied
        for cause in self._run("explaining", tasks, len(ranked) - tied):
            if isinstance(cause, ir.Error):
                raise cause
            causes.append(cause.words)
        rows = [_as_row(entry, cause) for entry, cause in zip(ranked, causes, strict=True)]
        rows += [
            TuningRow(parameters=dict(entry.parameters), width=entry.width, reason=_reason(entry))
            for entry in self._entries
            if entry.error
        ]
        return TuningReport(
            kernel=best.row.binary.name,
            device=best.row.binary.device,
            rows=tuple(rows),
            best=rows[0],
            tied=tuple(rows[:tied]),
            verdict=self._verdict(ranked, rows, tied),
            warnings=(*self._doubts, *filter(None, [self.stray_access])),
        )

    def _verdict(self, ranked: Sequence[_Entry], rows: Sequence[TuningRow], tied: int) -> str:
        best = ranked[0].run
        text = f"The best is {rows[0]}, and by the estimate {bound_by([best])}"
        if tied > 1:
            others = format_count(tied - 1, "other run")
            text += f"; {others} {'ties' if tied == 2 else 'tie'} with it, within {MARGIN:.0%}"
        if tied < len(ranked):
            text += (
                f"; {rows[tied]} takes {ranked[tied].run.cycles / best.cycles:.2f} times as long, "
                f"because it {rows[tied].cause}"
            )
        if self._is_disputed:
            text += "; but the variants' outputs disagree, so the best may be wrong"
        return f"{text}."

    def _ranked(self) -> list[_Entry]:
        legal = (entry for entry in self._entries if not entry.error)
        return sorted(legal, key=lambda entry: entry.run.cycles)

    def _require_legal(self) -> None:
        if not self._ranked():
            errors = {entry.entrant.name: entry.error for entry in self._entries if entry.error}
            raise none_legal("variant", errors)

    def _run(self, stage: str, tasks: Iterable[Task[_T]], count: int) -> Iterator[_T | ir.Error]:
        results = self._workers.run(tasks, count, may_be_brief=stage == "explaining")
        for done, result in enumerate(results, 1):
            self._tell(stage, done, count)
            yield result

    def _tell(self, stage: str, done: int, total: int) -> None:
        if self._listener:
            self._listener(stage, done, total)


def _order(parameters: Parameters) -> list[tuple[str, bool, float, str]]:
    """A key that sorts variants by their parameters, with numbers by their size."""
    return sorted(
        (str(name), True, value, "")
        if isinstance(value, int | float)
        else (str(name), False, 0, spell({name: value}))
        for name, value in parameters.items()
    )


def _reason(entry: _Entry) -> str:
    assert entry.error
    return reason_of(entry.error)


def _as_row(entry: _Entry, cause: str | None) -> TuningRow:
    assert entry.trial
    return TuningRow(
        **entry.run.row._asdict(),
        parameters=dict(entry.parameters),
        cause=cause,
        groups=entry.trial.groups,
        workgroup_size=entry.run.activity.workgroup_size,
        sample=entry.trial.sample,
        is_checked=entry.is_checked,
    )
