"""Finds the source lines that never ran."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import ir
from ir.blocks import Terminator
from sim.engines.abi import Words
from sim.engines.interpreter.executable import Worker
from sim.errors import ArgumentError
from sim.lir import opcodes as lir
from sim.lir.code import Kernel, Op
from sim.lir.lower.instructions import is_debugging
from sim.runtime.hooks import PythonHook
from sim.runtime.launch import Launch
from sim.runtime.places import place_of
from sim.tools.checks.findings import Finding


class CoverageCheck:
    """Puts a hook before each stretch of code that runs to its end once it has begun."""

    def __init__(self) -> None:
        self._stretches: dict[int, range] = {}  # the origins after each site

    def instrument(self, kernel: Kernel, sites: Iterator[int]) -> Kernel:
        blocks, first = [], 0
        for block in kernel.blocks:
            stretches: list[tuple[list[Op], int]] = []
            ops: list[Op] = []
            for op in block.ops:
                ops.append(op)
                if op.opcode is lir.BARRIER or is_debugging(op):  # a run may stop at these
                    stretches.append((ops, op.origin))
                    ops = []
            hooked: list[Op] = []
            for stretch, last in (*stretches, (ops, block.origin)):
                hook = Op(lir.HOOK, None, (), block.origin, site=next(sites))
                self._stretches[hook.site], first = range(first, last + 1), last + 1
                hooked += (hook, *stretch)
            blocks.append(block._replace(ops=tuple(hooked)))
        return kernel.with_blocks(blocks)

    def watch(self, launch: Launch, worker: Worker) -> CoverageWatch:
        return CoverageWatch(self._stretches, worker)


class CoverageWatch:
    """Gathers the `origins` that run. Each hook turns itself off, so Python is seldom called."""

    def __init__(self, stretches: dict[int, range], worker: Worker) -> None:
        def reached(site: int, _lanes: int) -> None:
            origins.update(stretches[site])
            worker.arm(site, 0)

        self.origins = origins = set[int]()
        self._hook = PythonHook(worker, reached)
        for site in stretches:
            worker.arm(site, self._hook.address)

    def findings(self, report: Words) -> list[Finding]:
        if self._hook.error:
            raise self._hook.error
        return []


def require_lines(launch: Launch) -> list[ir.Location]:
    """All the lines that have code. A kernel with none is refused, or it would seem covered."""
    if not (lines := lines_not_run(launch, ())):
        raise ArgumentError(
            "coverage needs source lines, and the kernel has none; compile a shader with glslang -g"
        )
    return lines


def lines_not_run(launch: Launch, origins: Iterable[int]) -> list[ir.Location]:
    """The lines that have code, but none among these origins. They are sorted."""
    pieces = launch.prepared.kernel.origins
    # A function that is never called has no origins.
    in_functions = [
        piece
        for function in launch.program.functions
        for block in function.blocks
        for piece in (*block.instructions, block.terminator)
        if piece is not None
    ]
    ran = _lines(launch, (pieces[origin] for origin in origins))
    missed = _lines(launch, (*pieces, *in_functions)) - ran
    return [ir.Location(file, line) for file, line in sorted(missed)]


def _lines(launch: Launch, pieces: Iterable[ir.Instruction | Terminator]) -> set[tuple[str, int]]:
    # The jump that ends an arm of machine code is an `else`, which has the other arm's line.
    no_code = (ir.Unreachable, ir.Jump) if launch.binary else ir.Unreachable
    code = (piece for piece in pieces if not isinstance(piece, no_code))
    places = (place_of(launch, p).location if launch.binary else p.location for p in code)
    return {(place.file, place.line) for place in places if place and place.line}
