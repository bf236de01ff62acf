"""An estimate of register pressure on SSA form, for each pass that could raise it to ask."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable

from ir import opcodes
from ir.analysis.lanes import key_of
from ir.analysis.liveness import Liveness
from ir.analysis.values import PURE, PerProgram, Values, liveness_of
from ir.blocks import Branch
from ir.operands import SCALAR, Grf, Operand, Symbol, VFlag, VReg
from ir.program import Program

_SHARE_OF_REGISTERS = 0.7  # the rest are for payloads, temporaries and gaps
_PER_LANE = {opcodes.GLOBAL_ID, opcodes.LOCAL_ID, opcodes.LOCAL_INDEX, opcodes.SUBGROUP_LANE}
_FOLLOWS_SOURCES = (PURE | {opcodes.LOAD, opcodes.SURFACE_READ}) - _PER_LANE
_SAME_IN_ALL_LANES = {opcodes.VOTE_ANY, opcodes.VOTE_ALL, opcodes.BALLOT}


class Pressure(metaclass=PerProgram):
    """The bytes of registers that are live at each point of a kernel. Blocks are known by position.

    A value that is likely to be uniform counts as one element. That is a guess, on which only
    choices may rest, and no result. Everything is worked out when it is first asked for.
    """

    def __init__(self, program: Program) -> None:
        self._device = program.device
        self._values, self._blocks = Values(program), program.blocks
        self._registers, self._width = program.registers, program.width
        self._private = {Symbol(array.name) for array in program.private_arrays}
        self._profiles: dict[int, list[int]] = {}

    @functools.cached_property
    def budget(self) -> int:
        """The bytes that may be live at once. Registers that the code names are not among them."""
        named = {
            result.number: step.exec_size * result.type.size
            for block in self._blocks
            for step in block.instructions
            for result in step.results
            if type(result) is Grf
        }
        whole = self._device.grf_count * self._device.grf_bytes
        return int(_SHARE_OF_REGISTERS * (whole - sum(named.values())))

    def is_uniform(self, operand: Operand) -> bool:
        """Whether an operand is likely to be the same in all lanes."""
        key = key_of(operand)
        if key in self._values.definitions:
            return key not in self._varying
        return self._is_uniform_input(operand)

    def size(self, operand: Operand) -> int:
        """The bytes that an operand's register takes; none for a flag or a constant."""
        return self.sizes.get(key_of(operand), 0)

    def peak(self, blocks: Iterable[int]) -> int:
        """The most bytes that are live at once in any of some blocks."""
        return max((max(self.profile(number)) for number in blocks), default=0)

    def room(self, blocks: Iterable[int]) -> int:
        """How many more bytes may be live throughout some blocks; negative if spills are likely."""
        return self.budget - self.peak(blocks)

    def profile(self, number: int) -> list[int]:
        """The bytes that are live before each instruction of a block, and before its terminator."""
        if number not in self._profiles:
            self._profiles[number] = self._measure(number)
        return self._profiles[number]

    @functools.cached_property
    def sizes(self) -> dict[int, int]:
        """The bytes that each virtual register takes, by its index."""
        registers, values, varying = self._registers, self._values, self._varying
        sizes = {key: registers[key].size for key in values.reads if key >= 0}
        for key in values.definitions:
            if key >= 0:
                sizes[key] = registers[key].type.size * (self._width if key in varying else 1)
        return sizes

    @functools.cached_property
    def _liveness(self) -> Liveness:
        return liveness_of(self._blocks, self.sizes)

    @functools.cached_property
    def _bits_by_size(self) -> dict[int, int]:
        by_size: dict[int, int] = defaultdict(int)
        for key, bit in self._liveness.bit.items():
            by_size[self.sizes[key]] |= 1 << bit
        return by_size

    def _measure(self, number: int) -> list[int]:
        block, liveness, sizes = self._blocks[number], self._liveness, self.sizes
        out, changed = liveness.live_out[number], dict[int, bool]()
        load = sum(size * (out & bits).bit_count() for size, bits in self._bits_by_size.items())
        steps = [(step.results, step.sources) for step in block.instructions]
        steps.append(((), block.terminator.reads() if block.terminator else ()))
        loads = []
        for written, read in reversed(steps):
            for operands, is_live in ((written, False), (read, True)):
                for operand in operands:
                    if type(operand) is VReg:
                        key = operand.index
                        was_live = changed[key] if key in changed else liveness.holds(out, key)
                        load += sizes.get(key, 0) * (is_live - was_live)
                        changed[key] = is_live
            loads.append(load)
        return loads[::-1]

    def _is_uniform_input(self, operand: Operand) -> bool:
        if type(operand) is VReg:
            return operand.region == SCALAR
        if type(operand) is Symbol:
            return operand not in self._private
        return self._values.is_stable(operand) or getattr(operand, "region", None) == SCALAR

    @functools.cached_property
    def _varying(self) -> set[int]:
        """The values that may differ between lanes."""
        definitions, graph = self._values.definitions, self._values.graph
        readers: dict[int, list[int]] = defaultdict(list)
        pending: list[int] = []

        def connect(key: int, sources: Iterable[Operand]) -> None:
            for source in sources:
                if type(source) in (VReg, VFlag) and key_of(source) in definitions:
                    readers[key_of(source)].append(key)
                elif not self._is_uniform_input(source):
                    pending.append(key)

        for key, step in definitions.items():
            if step is None or step.opcode in _SAME_IN_ALL_LANES:
                continue
            if step.opcode in _FOLLOWS_SOURCES and not step.volatile:
                connect(key, step.sources)
            else:
                pending.append(key)
        for number, block in enumerate(self._blocks):
            for edge, target in zip(block.edges, graph.successors[number], strict=False):
                parameters = self._blocks[target].parameters if edge.arguments else ()
                # Lanes that meet again bring what their own side of the branch gave them.
                fork = self._blocks[graph.immediate.get(target, 0)].terminator
                is_loop = any(before >= target for before in graph.predecessors[target])
                chooser = [fork.predicate.flag] if isinstance(fork, Branch) and not is_loop else []
                for parameter, argument in zip(parameters, edge.arguments, strict=False):
                    connect(key_of(parameter), (argument, *chooser))
        varying: set[int] = set()
        while pending:
            if (key := pending.pop()) not in varying:
                varying.add(key)
                pending += readers.get(key, ())
        return varying
