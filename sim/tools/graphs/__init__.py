"""`sim.run_graph`, `sim.check_graph` and `sim.profile_graph`, which run a graph node by node."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, Literal, NoReturn, TypeVar

import attrs
import numpy as np

import ir
from ir.graph.model import TensorType
from sim.errors import ArgumentError, ExecutionError, MemoryFor
from sim.runtime.running import run
from sim.tools.arguments import buffer_shapes
from sim.tools.checks import check
from sim.tools.checks.findings import Finding, Suppression
from sim.tools.checks.suppressions import Suppress, Suppressions
from sim.tools.profiling import profile
from sim.tools.profiling.counters import Profile

if TYPE_CHECKING:
    from sim.runtime.binding.buffers import Array

_Result = TypeVar("_Result")


@attrs.frozen(eq=False)
class GraphReport(Generic[_Result]):
    """The `outputs` that `run_graph` would give, and a list of results for each node's name.

    After a check, `suppressed` and `unused_suppressions` are those of the whole graph.
    """

    outputs: dict[Any, Any]
    nodes: dict[str, list[_Result]]
    suppressed: list[Finding] = attrs.field(factory=list, kw_only=True)
    unused_suppressions: list[Suppression] = attrs.field(factory=list, kw_only=True)

    def __bool__(self) -> NoReturn:
        raise ir.Error(
            "a graph's report is neither true nor false; look at each result in report.nodes, "
            "such as a check's .findings"
        )


def run_graph(
    lowered: ir.Graph,
    inputs: Mapping[Any, Any],
    *,
    entry: str | None = None,
    engine: Literal["auto", "native", "interpreter"] = "auto",
    threads: int | None = None,
    max_steps: int | None = None,
) -> dict[Any, Any]:
    """Runs a graph from `gen9.lower_graph`, and returns its outputs as new arrays.

    Both dicts are keyed by name, or by binding for a graph from SPIR-V, whose inputs may also be
    keyed by name or by `(set, binding)`. An array of tensors is a list. `entry` names an entry
    point, the first by default. The other options are those of `run`, for each dispatch.
    """

    def launch(*call: Any) -> Iterable[None]:
        run(*call, engine=engine, threads=threads, max_steps=max_steps)
        return ()

    return _execute(lowered, inputs, entry, launch).outputs


def check_graph(
    lowered: ir.Graph,
    inputs: Mapping[Any, Any],
    *,
    entry: str | None = None,
    threads: int | None = None,
    max_steps: int | None = None,
    non_finite: bool = False,
    same_value_writes: bool = False,
    lockstep: bool | None = None,
    suppress: Suppress | None = None,
) -> GraphReport[Finding]:
    """Runs a graph as `run_graph` does, and gives what `check` finds in each node."""
    suppressions, suppressed = Suppressions.of(suppress), list[Finding]()

    def launch(*call: Any) -> list[Finding]:
        report = check(
            *call,
            threads=threads,
            max_steps=max_steps,
            non_finite=non_finite,
            same_value_writes=same_value_writes,
            lockstep=lockstep,
            suppress=suppressions,
        )
        suppressed.extend(report.suppressed)
        return report.findings

    found = _execute(lowered, inputs, entry, launch)
    return attrs.evolve(found, suppressed=suppressed, unused_suppressions=suppressions.unused)


def profile_graph(
    lowered: ir.Graph,
    inputs: Mapping[Any, Any],
    *,
    entry: str | None = None,
    threads: int | None = None,
    max_steps: int | None = None,
) -> GraphReport[Profile]:
    """Runs a graph as `run_graph` does, and gives a profile of each dispatch of each node."""

    def launch(*call: Any) -> list[Profile]:
        return [profile(*call, threads=threads, max_steps=max_steps)]

    return _execute(lowered, inputs, entry, launch)


@MemoryFor("a tensor of the graph")
def _execute(
    graph: ir.Graph,
    given: Mapping[Any, Any],
    entry: str | None,
    start: Callable[..., Iterable[_Result]],
) -> GraphReport[_Result]:
    from sim.tools.graphs.interface import bind_inputs, collect_outputs, ports_of
    from sim.tools.graphs.plan import plan_of

    plan = plan_of(graph)
    inputs, outputs = ports_of(graph, entry)
    checked = bind_inputs(graph, inputs, given)
    values: dict[int, Any] = {}  # the bytes of each tensor, by its id
    for read in graph.reads:
        value = checked[read.index]
        values[read.result.id] = value if read.element is None else value[read.element]
    for constant in graph.constants:
        values[constant.result.id] = np.frombuffer(constant.data or b"", np.uint8)

    buffers = [np.zeros(size, np.uint8) for size in plan.buffer_sizes]
    results: dict[str, list[_Result]] = {}
    for step in plan.steps:
        sources = [_read_only(values[tensor.id]) for tensor in step.node.inputs]
        own = [buffers[number][:size] for number, size in step.places]
        arrays = sources + own
        results[step.name] = []
        for launch in step.operation.launches:
            for position in launch.clears:
                arrays[position].fill(0)
            args = {name: arrays[position] for name, position in launch.buffers}
            tensors, shaped = (*step.node.inputs, *step.node.outputs), buffer_shapes(launch.binary)
            for name, position in launch.buffers:
                if name in shaped and isinstance(type := tensors[position].type, TensorType):
                    args[name] = args[name].view(type.element.dtype).reshape(type.shape)
            try:
                results[step.name] += start(
                    launch.binary, {**args, **dict(launch.uniforms)}, launch.groups
                )
            except ExecutionError as error:
                error.message = f"node {step.name!r}: {error.message}"
                error.args = (error.message, *error.args[1:])
                raise
            except ArgumentError as error:
                raise ArgumentError(f"cannot run node {step.name!r}: {error}") from None
        # A view has no buffer of its own, and the temporaries come last.
        values.update(zip((t.id for t in step.node.outputs), own or sources, strict=False))
    return GraphReport(collect_outputs(graph, outputs, values), results)


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view
