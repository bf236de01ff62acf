"""Random programs that are valid, end, have no race, and let no NaN payload reach their output."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs

import ir
from ir.device import DISPATCH_WIDTHS
from ir.types import ALL_TYPES, Type, u32
from sim.reference.system import Extent
from sim.testing import shapes
from sim.testing.generator import machine
from sim.testing.generator.choices import EVERYTHING, SHAPES, Choices, Feature
from sim.testing.generator.control import Context, Flow
from sim.testing.generator.draft import Draft, Scope

_GROUPS = ((1, 1, 1), (2, 1, 1), (3, 1, 1), (1, 2, 1), (2, 1, 2))


@attrs.frozen(eq=False)
class RandomLaunch:
    """A program with all that a run of it needs."""

    program: ir.Program
    arguments: dict[str, Any]
    groups: Extent

    def fresh_arguments(self) -> dict[str, Any]:
        """A copy for one run to change."""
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
    when a feature is absent. Addresses need u32, so every program may use it. Those in `always`
    are never left out. The hard shapes come on top of the `statements`. A `guarded` program never
    divides by zero or shuffles from a lane that is not enabled. `average` is how many statements
    its outermost list has, if the limit allows.
    """
    used = always
    for feature in features:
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
    draft = Draft(choices, used, some_types, builder, groups, guarded)
    _kernel(Flow(draft, statements), average or max(statements // 3, 1))
    return RandomLaunch(builder.finish(), draft.arguments, groups)


def _kernel(flow: Flow, average: int) -> None:
    """Barriers and the hard shapes come first; after them, lanes may return early."""
    draft = flow.draft
    draft.scopes.append(Scope())  # apart from the prologue's values, which functions also see
    with shapes.pressure(flow):
        if draft.has(Feature.SHARED):
            flow.statements(Context(convergent=True), average)
        shapes.add_shapes(flow)
    flow.statements(Context(convergent=False, leave=ir.EndThread), average)
    while draft.scopes:
        draft.output_scope()
        draft.scopes.pop()
    machine.output_pool(draft)
    draft.builder.set_terminator(draft.block, ir.EndThread())
