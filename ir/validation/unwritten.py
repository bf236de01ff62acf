"""Checks that no virtual register or flag is read before some path has written it.

What may be written only grows along a path, and every block of a cycle reaches every other. So one
pass over the strongly connected components, in order, is the fixed point. Sets are the bits of an
int, with a bit only for what is read before its own block writes it.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ir.analysis.cfg import components, is_cycle
from ir.analysis.lanes import is_own_element
from ir.blocks import Block
from ir.declarations import RegisterClass
from ir.instruction import PredicateMode
from ir.opcodes import CALL
from ir.operands import Operand, Span, VFlag, VReg
from ir.program import Program
from ir.validation.calls import KERNEL, CallGraph
from ir.validation.codes import Code
from ir.validation.context import Context
from ir.validation.declarations import payload_entries
from ir.validation.sites import Site, sites


class _Run(NamedTuple):
    """The lines of a block up to a call, or to its end. Registers and flags are known by key."""

    reads: dict[int, int]  # where each key that the block has not yet written is first read
    writes: list[int]
    callee: int | None


class _Read(NamedTuple):
    body: int
    block: int
    position: int
    key: int


def check_reads(context: Context) -> None:
    program = context.program
    flow = _ReachingWrites(program)
    reads = set(flow.unwritten_reads(in_layout_order=False))
    if reads and (crossing := _keys_across_lanes(program)) & {read.key for read in reads}:
        by_layout = set(flow.unwritten_reads(in_layout_order=True))
        reads = {read for read in reads if read.key not in crossing or read in by_layout}
    reported = set()
    for body, block, position, key in sorted(reads):
        if key not in reported:
            reported.add(key)
            context.place = Site(flow.graph.bodies[body][block], position)
            operand = VReg(key, program.registers[key].type) if key >= 0 else VFlag(~key)
            context.fault(
                Code.UnwrittenRegister if key >= 0 else Code.UnwrittenFlag,
                f"{context.show(operand)} is read, but no path to here writes it; "
                "give it a value first, or an undef if any will do",
            )


def keys_of(operands: Iterable[Operand]) -> list[int]:
    """The keys of some operands.

    A register's key is its index, and a flag's is the complement of its index.
    """
    keys = []
    for operand in operands:
        if type(operand) is Span:
            operand = operand.start
        if type(operand) is VReg:
            if operand.index >= 0:
                keys.append(operand.index)
        elif type(operand) is VFlag and operand.index >= 0:
            keys.append(~operand.index)
    return keys


def _keys_across_lanes(program: Program) -> set[int]:
    """The keys that some line reaches in another way than each enabled lane its own element."""
    keys: set[int] = set()
    for site in sites(program):
        instruction, predicate = site.instruction, site.predicate
        if predicate and predicate.mode is not PredicateMode.lane:
            keys.update(keys_of([predicate.flag]))
        channel = instruction.channel_offset if instruction else 0
        keys.update(
            keys_of(
                operand
                for operand in site.operands()
                if (instruction and instruction.no_mask)
                or not _keeps_to_lane(program, operand, channel)
            )
        )
    return keys


def _keeps_to_lane(program: Program, operand: Operand, channel: int) -> bool:
    if isinstance(operand, VReg) and 0 <= operand.index < len(program.registers):
        return is_own_element(operand, program.registers[operand.index].type, channel)
    return not isinstance(operand, Span)


class _ReachingWrites:
    def __init__(self, program: Program) -> None:
        self.graph = graph = CallGraph(program)
        self._runs = [[self._split(block) for block in body] for body in graph.bodies]
        given = set(keys_of(entry for _, entry, _ in payload_entries(program)))
        self._bits: dict[int, int] = {}
        for key in (k for body in self._runs for runs in body for r in runs for k in r.reads):
            declared = -program.flag_count <= key < len(program.registers)
            if not declared or key in given or key in self._bits:
                continue
            if key < 0 or program.registers[key].kind is not RegisterClass.payload:
                self._bits[key] = len(self._bits)
        self._written_by = [0] * len(graph.bodies)  # each body, with all that it calls
        for cycle in reversed(graph.callers_first) if program.functions else ():
            written = self._writes(runs for body in cycle for runs in self._runs[body])
            for body in cycle:
                self._written_by[body] = written

    def _split(self, block: Block) -> list[_Run]:
        runs: list[_Run] = []
        reads: dict[int, int] = {}
        writes = keys_of(block.parameters)
        written = set(writes)
        for position, instruction in enumerate(block.instructions):
            for key in keys_of(
                instruction.reads() if instruction.predicate else instruction.sources
            ):
                if key not in written:
                    reads.setdefault(key, position)
            if instruction.opcode is CALL:
                runs.append(_Run(reads, writes, self.graph.callee(instruction)))
                reads, writes = {}, []
            keys = keys_of(instruction.writes() if instruction.modifier else instruction.results)
            writes += keys
            written.update(keys)
        for key in keys_of(block.terminator.reads() if block.terminator else ()):
            if key not in written:
                reads.setdefault(key, len(block.instructions))
        return [*runs, _Run(reads, writes, None)]

    def _mask(self, keys: Iterable[int]) -> int:
        bits = [self._bits[key] for key in keys if key in self._bits]
        lowest, mask = min(bits, default=0), 0
        for bit in bits:
            mask |= 1 << bit - lowest
        return mask << lowest

    def _writes(self, blocks: Iterable[list[_Run]]) -> int:
        runs = [run for block in blocks for run in block]
        mask = self._mask(key for run in runs for key in run.writes)
        for callee in {run.callee for run in runs if run.callee}:
            mask |= self._written_by[callee]
        return mask

    def unwritten_reads(self, in_layout_order: bool) -> Iterator[_Read]:
        """The reads that no path writes.

        With `in_layout_order`, each block also leads to the next, as it does for a thread.
        """
        if not self._bits:
            return
        graph, on_entry = self.graph, {KERNEL: 0}
        for cycle in graph.callers_first:
            for body in cycle:
                # A function that nothing calls is judged as if the kernel called it last.
                written = on_entry.pop(body, self._written_by[KERNEL])
                if is_cycle(cycle, graph.callees):
                    written |= self._written_by[body] | self._written_by[KERNEL]
                successors = _successors(graph.bodies[body], in_layout_order)
                if successors:
                    yield from self._reads_of(body, successors, written, on_entry)

    def _reads_of(
        self, body: int, successors: list[list[int]], written: int, on_entry: dict[int, int]
    ) -> Iterator[_Read]:
        blocks, arriving = self._runs[body], {0: written}
        for component in components(successors, [0]):
            written = 0
            for block in component:
                written |= arriving.pop(block, 0)
            if is_cycle(component, successors):
                written |= self._writes(blocks[block] for block in component)
            for block in component:
                for reads, writes, callee in blocks[block]:
                    wanted = self._mask(reads)
                    if wanted & written != wanted:
                        for key, position in reads.items():
                            if key in self._bits and not written & 1 << self._bits[key]:
                                yield _Read(body, block, position, key)
                    written |= self._mask(writes)
                    if callee:
                        on_entry[callee] = on_entry.get(callee, 0) | written
                        written |= self._written_by[callee]
            for target in {t for block in component for t in successors[block]} - set(component):
                arriving[target] = arriving[target] | written if target in arriving else written


def _successors(blocks: Sequence[Block], in_layout_order: bool) -> list[list[int]]:
    layout = {block.name: number for number, block in enumerate(blocks)}
    successors = [[layout.get(edge.target, -1) for edge in block.edges] for block in blocks]
    if len(layout) < len(blocks) or any(
        block.terminator is None or -1 in targets
        for block, targets in zip(blocks, successors, strict=True)
    ):
        # The paths are unknown. In a ring, only what is never written gets reported.
        return [[(number + 1) % len(blocks)] for number in range(len(blocks))]
    if in_layout_order and blocks:
        reached = sorted(block for cycle in components(successors, [0]) for block in cycle)
        for block, following in itertools.pairwise(reached):
            successors[block].append(following)
    return successors
