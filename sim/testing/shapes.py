"""Shapes that are hard for a compiler, and that chance alone would seldom make."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from functools import partial

import ir
from ir.instruction import Condition
from ir.types import u32
from sim.testing import neighbours
from sim.testing.generator.choices import Feature
from sim.testing.generator.control import Flow
from sim.testing.generator.draft import Draft

_FLAG_HALVES = 4
_ODD = 0x2C1B3C6D
_STEPS = ("add", "xor")  # each keeps every bit of its sources, and they do not cancel each other


def _stir(draft: Draft, total: ir.VReg, value: ir.VReg) -> None:
    """Makes `total` depend on the value, and on when it came."""
    draft.emit("add", total, draft.compute("mul", u32, total, _ODD), value)


def _nested_loops(flow: Flow) -> None:
    draft, deepest = flow.draft, 2 + flow.choices.one_in(3)
    total = draft.lane_number()

    def nest(depth: int, number: ir.VReg) -> None:
        with flow.repeated(number) as counter:
            flow.filler(depth + 1)
            if depth < deepest:
                nest(depth + 1, draft.compute("add", u32, draft.lane_number(), counter))
            _stir(draft, total, counter)
        _stir(draft, total, counter)

    nest(1, draft.lane_number())
    draft.output(total)


def _uniform_loop(flow: Flow) -> None:
    """It holds a uniform branch, and both change a uniform value."""
    draft = flow.draft
    total = draft.compute("add", u32, draft.uniform_number(), 1)

    def arm(value: ir.VReg) -> None:
        flow.filler(3)
        _stir(draft, total, value)

    with flow.repeated(draft.uniform_number()) as counter:
        arms = [partial(arm, counter), partial(arm, total)][: 1 + flow.choices.below(2)]
        flow.either(draft.compute("add", u32, draft.uniform_number(), counter), *arms)
    draft.output(total)


def _uniform_flow(flow: Flow) -> None:
    draft = flow.draft
    if flow.choices.one_in(2):
        flow.either(draft.lane_number(), partial(_uniform_loop, flow))
    else:
        _uniform_loop(flow)
    # These are uniform in each turn, but each lane leaves with those of its own last turn.
    carried = draft.compute("add", u32, draft.uniform_number(), 1)
    with flow.repeated(draft.lane_number()) as counter:
        derived = draft.compute("xor", u32, carried, counter)
        flow.filler(3)
        _stir(draft, carried, derived)
    draft.output(derived)
    flow.either(counter, partial(draft.output, carried))


def add_shapes(flow: Flow) -> None:
    if flow.draft.has(Feature.NEIGHBOURS):
        neighbours.loads(flow.draft)
        neighbours.record(flow.draft)
    if flow.draft.has(Feature.UNIFORM_FLOW):
        _uniform_flow(flow)
    if flow.draft.has(Feature.NESTED_LOOPS):
        _nested_loops(flow)


def _chain(draft: Draft, start: Callable[[], ir.VReg], length: int) -> list[ir.VReg]:
    values = [start(), draft.compute("mul", u32, start(), _ODD)]
    for n in range(length - 2):
        values.append(draft.compute(_STEPS[n % 2], u32, *values[-2:]))
    return values


def _crowd(draft: Draft) -> list[ir.VReg]:
    """Values that overfill the register file, then some uniform ones."""
    device, choices = draft.builder.device, draft.choices
    fill = device.grf_count * device.grf_bytes // (u32.size * draft.width)
    values = _chain(draft, draft.lane_number, fill + 1 + choices.below(fill // 4))
    # Any statement may read and write these, so values of every type are among those spilled.
    for _ in range(choices.below(6)):
        draft.declare(draft.compute("convert", draft.type(), choices.pick(values)))
    return values + _chain(draft, lambda: draft.uniform(u32), 2 + choices.below(12))


def _flags(draft: Draft) -> list[ir.VFlag]:
    flags, number = [], draft.lane_number()
    for _ in range(_FLAG_HALVES + 1 + draft.choices.below(6)):
        flags.append(draft.compare(Condition.lt, number, ir.Imm.of(1 << 31)))
        product = draft.compute("mul", u32, number, _ODD)
        number = draft.compute("select", u32, flags[-1], product, draft.lane_number())
    return flags


@contextlib.contextmanager
def pressure(flow: Flow) -> Iterator[None]:
    """Keeps many values or flags live across the body, and then across a divergent loop.

    Each is made from the one before, and they are used last first, so moving code cannot help.
    """
    draft, choices = flow.draft, flow.choices
    values = _crowd(draft) if draft.has(Feature.REGISTER_PRESSURE) else []
    flags = _flags(draft) if draft.has(Feature.FLAG_PRESSURE) else []
    yield
    if not (values or flags):
        return
    total = draft.lane_number()

    def change_some() -> None:
        for _ in range(1 + choices.below(4) if values else 0):
            _stir(draft, choices.pick(values), choices.pick(values))
        _stir(draft, total, counter)
        if flags:
            flag = choices.pick(flags)
            draft.emit("flag_xor", flag, flag, draft.compare(Condition.lt, total, ir.Imm.of(_ODD)))
        flow.filler(3)

    with flow.repeated(draft.lane_number()) as counter:
        flow.either(total, *[change_some] * (1 + choices.below(2)))
    for n, value in enumerate(reversed(values)):
        total = draft.compute(_STEPS[n % 2], u32, total, value)
    for flag in reversed(flags):
        total = draft.compute("select", u32, flag, draft.compute("mul", u32, total, _ODD), total)
        total = draft.compute("add", u32, total, 1)
    draft.output(total)
