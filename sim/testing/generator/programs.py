"""Generates whole programs that are valid, end, have no race and output no NaN payload.

Some get shapes that are hard for a compiler, and that chance alone would seldom make.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import attrs

import ir
from ir.device import DISPATCH_WIDTHS
from ir.instruction import Condition
from ir.types import ALL_TYPES, Type, u32
from sim.reference.system import Extent
from sim.testing.generator import machine, memory
from sim.testing.generator.choices import EVERYTHING, ON_REQUEST, SHAPES, Choices, Feature
from sim.testing.generator.control import ControlFlow, StatementContext
from sim.testing.generator.draft import ODD, ProgramDraft, Scope

_GROUPS = ((1, 1, 1), (2, 1, 1), (3, 1, 1), (1, 2, 1), (2, 1, 2))


@attrs.frozen(eq=False)
class RandomLaunch:
    """A program with all that a run of it needs."""

    program: ir.Program
    arguments: dict[str, Any]
    groups: Extent

    def fresh_arguments(self) -> dict[str, Any]:
        """Copies the arguments, for one run to change."""
        return {name: value.copy() for name, value in self.arguments.items()}


def random_launch(
    choices: Choices,
    *,
    features: Feature = EVERYTHING,
    always: Feature = Feature.NONE,
    types: Sequence[Type] = ALL_TYPES,
    widths: Sequence[int] = DISPATCH_WIDTHS,
    statements: int = 40,
    average: int | None = None,
    guarded: bool = False,
) -> RandomLaunch:
    """A program of at most so many `statements`, with some of these features and types.

    Each program leaves most out: the rest then meet more often, and an engine takes other paths
    when a feature is absent. Addresses need u32, so every program may use it. Those in `always` are
    never left out, and those of `ON_REQUEST` come only so. The hard shapes come on top of the
    `statements`. A `guarded` program never divides by zero or shuffles from a lane that is not
    enabled. `average` is how many statements its outermost list has, if the limit allows.
    """
    used = always
    for feature in features & ~ON_REQUEST:
        if choices.one_in(8 if feature in SHAPES else 3):
            used |= feature
    width = choices.pick(widths)
    sizes = [(width,), (2 * width,), (1,), (3,), (width + 3,), (4 * width,), (5, 3, 2), (8, 2, 2)]
    builder = ir.Builder("random", workgroup_size=choices.pick(sizes), width=width)
    if Feature.MACHINE in used and width < 32 and choices.below(3):
        builder.properties = ir.Property.REGIONS  # operands may mix types, within two registers
        types = [type for type in types if width * type.size <= 2 * builder.device.grf_bytes]
    some_types = [u32] + [choices.pick([u32, *types]) for _ in range(1 + choices.below(4))]
    groups = choices.pick(_GROUPS)
    draft = ProgramDraft(choices, used, some_types, builder, groups, guarded, types)
    _emit_kernel(ControlFlow(draft, statements), average or max(statements // 3, 1))
    program = attrs.evolve(builder.finish(), samplers=list(draft.samplers.values()))
    return RandomLaunch(program, draft.arguments, groups)


def _emit_kernel(flow: ControlFlow, average: int) -> None:
    """Emits the kernel. Barriers and hard shapes come first, then lanes may return early."""
    draft = flow.draft
    draft.scopes.append(Scope())  # apart from the prologue's values, which functions also see
    with _register_pressure(flow):
        if draft.has(Feature.SHARED):
            flow.statements(StatementContext(convergent=True), average)
        _add_shapes(flow)
    flow.statements(StatementContext(convergent=False, leave=ir.EndThread), average)
    while draft.scopes:
        draft.output_scope()
        draft.scopes.pop()
    machine.output_pool(draft)
    draft.builder.set_terminator(draft.block, ir.EndThread())


_FLAG_HALVES = 4
_STEPS = ("add", "xor")  # each keeps every bit of its sources, and they do not cancel each other


def _nested_loops(flow: ControlFlow) -> None:
    draft, deepest = flow.draft, 2 + flow.choices.one_in(3)
    total = draft.lane_number()

    def nest(depth: int, number: ir.VReg) -> None:
        with flow.repeated(number) as counter:
            flow.filler(depth + 1)
            if depth < deepest:
                nest(depth + 1, draft.compute("add", u32, draft.lane_number(), counter))
            draft.stir(total, counter)
        draft.stir(total, counter)

    nest(1, draft.lane_number())
    draft.output(total)


def _uniform_loop(flow: ControlFlow) -> None:
    """Emits a uniform loop around a uniform branch. Both change a uniform value."""
    draft = flow.draft
    total = draft.compute("add", u32, draft.uniform_number(), 1)

    def arm(value: ir.VReg) -> None:
        flow.filler(3)
        draft.stir(total, value)

    with flow.repeated(draft.uniform_number()) as counter:
        arms = [partial(arm, counter), partial(arm, total)][: 1 + flow.choices.below(2)]
        flow.either(draft.compute("add", u32, draft.uniform_number(), counter), *arms)
    draft.output(total)


def _uniform_flow(flow: ControlFlow) -> None:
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
        draft.stir(carried, derived)
    draft.output(derived)
    flow.either(counter, partial(draft.output, carried))


def _add_shapes(flow: ControlFlow) -> None:
    if flow.draft.has(Feature.NEIGHBOURS):
        memory.neighbouring_loads(flow.draft)
        memory.neighbouring_stores(flow.draft)
    if flow.draft.has(Feature.UNIFORM_FLOW):
        _uniform_flow(flow)
    if flow.draft.has(Feature.NESTED_LOOPS):
        _nested_loops(flow)


def _chain(draft: ProgramDraft, start: Callable[[], ir.VReg], length: int) -> list[ir.VReg]:
    values = [start(), draft.compute("mul", u32, start(), ODD)]
    for n in range(length - 2):
        values.append(draft.compute(_STEPS[n % 2], u32, *values[-2:]))
    return values


def _crowd(draft: ProgramDraft) -> list[ir.VReg]:
    """Emits values that overfill the register file, then some uniform ones."""
    device, choices = draft.builder.device, draft.choices
    fill = device.grf_count * device.grf_bytes // (u32.size * draft.width)
    values = _chain(draft, draft.lane_number, fill + 1 + choices.below(fill // 4))
    # Any statement may read and write these, so values of every type are among those spilled.
    for _ in range(choices.below(6)):
        draft.declare(draft.compute("convert", draft.type(), choices.pick(values)))
    return values + _chain(draft, lambda: draft.uniform(u32), 2 + choices.below(12))


def _flags(draft: ProgramDraft) -> list[ir.VFlag]:
    flags, number = [], draft.lane_number()
    for _ in range(_FLAG_HALVES + 1 + draft.choices.below(6)):
        flags.append(draft.compare(Condition.lt, number, ir.Imm.of(1 << 31)))
        product = draft.compute("mul", u32, number, ODD)
        number = draft.compute("select", u32, flags[-1], product, draft.lane_number())
    return flags


@contextlib.contextmanager
def _register_pressure(flow: ControlFlow) -> Iterator[None]:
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
            draft.stir(choices.pick(values), choices.pick(values))
        draft.stir(total, counter)
        if flags:
            flag = choices.pick(flags)
            draft.emit("flag_xor", flag, flag, draft.compare(Condition.lt, total, ir.Imm.of(ODD)))
        flow.filler(3)

    with flow.repeated(draft.lane_number()) as counter:
        flow.either(total, *[change_some] * (1 + choices.below(2)))
    for n, value in enumerate(reversed(values)):
        total = draft.compute(_STEPS[n % 2], u32, total, value)
    for flag in reversed(flags):
        total = draft.compute("select", u32, flag, draft.compute("mul", u32, total, ODD), total)
        total = draft.compute("add", u32, total, 1)
    draft.output(total)
