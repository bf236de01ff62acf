"""One problem, loaded on an engine or a peer, and the way that they are timed side by side."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

import numpy as np

import gen9
import ir
import sim
from benchmarks import machine
from benchmarks.peers import Binding, Opaque, OpenCLPeer, Peer, Sampler, Texture, VulkanPeer
from benchmarks.workloads import Problem, Shader
from benchmarks.workloads.workload import Array
from sim.runtime.binding.names import parse_mapping_key

_MOST_WAIT_SECONDS, _POLL_SECONDS = 2.0, 0.0002


class Contestant(Protocol):
    def run(self) -> float:
        """Restores the outputs, then returns the seconds that one dispatch took."""

    def check(self) -> None:
        """Raises AssertionError unless the last run was right."""


class InProcess:
    """Times `dispatch`, on a copy of the problem's arguments."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.args = problem, problem.fresh_args()

    def dispatch(self) -> None:
        raise NotImplementedError

    def run(self) -> float:
        for name in self.problem.expected:
            np.copyto(self.args[name], self.problem.args[name])
        return self._timed()

    def repeat(self, count: int) -> list[float]:
        """The seconds of each of many dispatches, with nothing between them."""
        return [self._timed() for _ in range(count)]

    def check(self) -> None:
        self.problem.check(self.args)

    def _timed(self) -> float:
        start = time.perf_counter()
        self.dispatch()
        return time.perf_counter() - start


class OnEngine(InProcess):
    """Times the whole of `sim.run`, with its defaults: bounds checks, step limit, all cores."""

    def __init__(
        self, program: ir.Program | gen9.Binary, problem: Problem, engine: Any, **options: Any
    ) -> None:
        super().__init__(problem)
        self.program = program
        self.options = {"groups": problem.groups, "engine": engine, **options}
        self.bound = bind_images(problem, self.args)

    def dispatch(self) -> None:
        sim.run(self.program, self.bound, **self.options)


def bind_images(problem: Problem, args: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments for `sim.run`, in which each array of texels is an image."""
    bound = dict(args)
    for name, texels in problem.images.items():
        image = sim.Image(args[name], texels.format)
        bound[name] = (image, sim.Sampler(texels.filter)) if texels.filter else image
    return bound


class OnPeer:
    """Loads the workload's twin, in place of whatever the peer held."""

    def __init__(self, peer: Peer, workload: Shader, problem: Problem, **options: Any) -> None:
        self.peer, self.problem = peer, problem
        self.args = problem.fresh_args()
        self.pipeline_seconds = 0.0
        if isinstance(peer, VulkanPeer):
            buffers: dict[Binding, Array] = {}
            uniforms: dict[Binding, Array] = {}
            images: dict[Binding, Opaque] = {}
            memory: dict[int, Array] = {}
            for binding, name in enumerate(problem.buffers):
                if mapping := parse_mapping_key(name):  # these follow the buffers
                    memory[mapping[1]] = self.args[name]
                    continue
                if (texels := problem.images.get(name)) is None:
                    kind = uniforms if name in workload.uniform_buffers else buffers
                    kind[binding] = self.args[name]
                    continue
                filter = texels.filter
                texture = Texture(self.args[name], texels.format, storage=not filter)
                images[binding] = (texture, Sampler(filter, filter)) if filter else texture
            self.pipeline_seconds = peer.load(
                workload.spirv,
                buffers,
                uniform_buffers=uniforms,
                images=images,
                memory=memory,
                groups=problem.groups,
                push_constants=problem.push_constants,
                **options,
            )
        else:
            assert isinstance(peer, OpenCLPeer)
            assert workload.opencl_source
            peer.load(
                workload.opencl_source,
                workload.name,
                self.args.values(),
                groups=problem.groups,
                workgroup_size=workload.workgroup_size,
                **options,
            )

    def run(self) -> float:
        self.peer.reset(self.args[name] for name in self.problem.expected)
        return self.peer.dispatch()

    def repeat(self, count: int) -> list[float]:
        return self.peer.repeat(count)

    def check(self) -> None:
        self.peer.read()
        self.problem.check(self.args)


def race(contestants: Mapping[str, Contestant], repeats: int, runs: int = 1) -> dict[str, float]:
    """Each one's best seconds. They take turns, so that a busy spell slows them all alike.

    With several `runs` in a turn, the later ones find the caches as their own kernel leaves them.
    """
    times: dict[str, list[float]] = {name: [] for name in contestants}
    for turn in range(1 + repeats):
        for name, contestant in contestants.items():
            wait_until_idle(contestants.values())
            if turn:
                times[name] += [contestant.run() for _ in range(runs)]
            else:  # the first turn compiles
                contestant.run()
            if turn in (0, repeats):
                try:
                    contestant.check()
                except AssertionError as error:
                    raise AssertionError(f"{name} gave a wrong result: {error}") from None
    return {name: min(seconds) for name, seconds in times.items()}


def wait_until_idle(contestants: Iterable[Contestant]) -> None:
    """Thread pools spin for a while after their work, on the cores that the next turn needs."""
    pids = [os.getpid(), *(each.peer.pid for each in contestants if isinstance(each, OnPeer))]
    deadline = time.monotonic() + _MOST_WAIT_SECONDS
    while any(map(machine.is_busy, pids)):
        if time.monotonic() > deadline:
            print("a thread is still running, and may slow this turn", file=sys.stderr)
            return
        time.sleep(_POLL_SECONDS)
