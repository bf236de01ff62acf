"""Computes the offsets that `index` instructions give, with as few tests as each access needs."""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import ir
from gen9.compiler.resources.surfaces import Placement, is_access
from ir.addresses import CLAMP_SPAN, CLAMPED, NOWHERE, OUTSIDE, UNBOUNDED
from ir.analysis.bounds import OFFSETS, Bounds, Indices, Reach, Tests, split_constant
from ir.analysis.cfg import loops_of
from ir.analysis.lanes import key_of
from ir.analysis.polynomials import EqualPolynomials
from ir.analysis.values import Values, is_bare
from ir.opcodes import INDEX
from ir.operands import Operand, Register
from ir.passes.editor import Editor
from ir.passes.polynomial_code import PolynomialCode

# Accesses share a guard within a span of so many bytes, so that they can still be merged.
_GUARD_SPAN = 64


class GuardedOffset(NamedTuple):
    """The offset `start + tail`: within `reach` where all `tests` pass, and else outside."""

    start: Operand
    reach: Reach
    tests: tuple[ir.VFlag, ...] = ()
    tail: int = 0


class _Family(NamedTuple):
    """Indices that differ by constants: the range of those, and a block above all their readers."""

    lowest: int
    highest: int
    block: int


class Offsets:
    """Emits the byte offsets of accesses, with their bounds tests."""

    def __init__(self, editor: Editor, indices: Indices) -> None:
        self.e, self._indices, program = editor, indices, editor.program
        self._values, self._bounds = Values(program), Bounds(program)
        self._followed: Counter[int] = Counter()  # how often each result is read along a chain
        self._first_steps: list[tuple[ir.Instruction, int]] = []  # each with a reader's block
        self.shared_code: dict[int, list[ir.Instruction]] = defaultdict(list)  # to end blocks with
        self._clamps: dict[object, tuple[Operand, int]] = {}  # each with the block that has it
        for number, block in enumerate(program.blocks):
            for instruction in filter(is_access, block.instructions):
                offset = instruction.sources[1]
                base, steps = indices.chain(offset)
                if len(steps) == 1 and isinstance(base, ir.Imm):
                    self._first_steps.append((steps[0], number))
                for step in reversed(steps):
                    self._followed[key_of(offset)] += 1
                    if self._followed[key_of(offset)] > 1:
                        break
                    offset = step.sources[0]

    def expand(self, step: ir.Instruction) -> None:
        """Lowers an `index` itself. Accesses compute their own offsets, so most need no code."""
        e, (result,) = self.e, step.results
        if self._values.is_value(result) and self._is_only_followed(result):
            return
        base = step.sources[0]
        tests = self._indices.tests(step, self._indices.reach(base))
        total, flags = self._step(step, base, tests)
        e.emit("mov", result, guarded(e, flags, total, OUTSIDE), predicate=step.predicate)

    def _is_only_followed(self, result: Operand) -> bool:
        return self._followed[key_of(result)] == self._values.uses(result) and all(
            self._is_only_followed(reader) for reader in self._readers.get(key_of(result), ())
        )

    @functools.cached_property
    def _readers(self) -> dict[int, list[Operand]]:
        """The results of the `index` instructions that start from each base."""
        readers = defaultdict(list)
        for step in self.e.program.instructions():
            if step.opcode is INDEX:
                readers[key_of(step.sources[0])].append(step.results[0])
        return readers

    def of(self, offset: Operand, place: Placement, size: int) -> GuardedOffset:
        """Emits the offset of an access of `size` bytes."""
        base, steps = self._indices.chain(offset)
        tests, reach = self._indices.chain_tests(offset)
        if any(each.are_needed for each in tests):
            if place.size is None and (clamped := self._clamped(steps, size)):
                return GuardedOffset(clamped, reach._replace(greatest=ir.u32.all_ones))
            # A test that is made anyway may as well keep the access inside its memory.
            end = NOWHERE.bits + reach.least % _GUARD_SPAN
            end = end if place.size is None else max(place.size - size + 1, 0)
            tests, reach = self._indices.chain_tests(offset, end)
        has_tail = isinstance(base, ir.Imm) and any(each.are_needed for each in tests)
        tail = reach.least % _GUARD_SPAN if has_tail else 0
        total, flags = ir.Imm.of(reach.least - tail) if tail else base, list[ir.VFlag]()
        for step, each in zip(steps, tests, strict=True):
            total, own = self._step(step, total, each, tail)
            flags += own
        return GuardedOffset(total, reach, tuple(flags), tail)

    def _step(
        self, step: ir.Instruction, base: Operand, tests: Tests, tail: int = 0
    ) -> tuple[Operand, list[ir.VFlag]]:
        """Emits one `index`: its sum less `tail`, and the flags for where that is the result."""
        e, index, (length, stride) = self.e, self._as_dword(step.sources[1]), step.sources[2:4]
        scaled, flags = e.value("mul", ir.u32, index, stride), []
        if tests.limit is not None:
            flags.append(e.compare("lt", index, tests.limit))
        if tests.length:
            flags.append(e.compare("lt", index, length))
        if tests.product:
            flags.append(e.compare("eq", e.value("mul_high", ir.u32, index, stride), 0))
        if tests.sum:
            flags.append(e.compare("le", scaled, e.value("sub", ir.u32, ~tail, base)))
        return scaled if base == ir.Imm.of(0) else e.value("add", ir.u32, scaled, base), flags

    def _as_dword(self, index: Operand) -> Register | ir.Imm:
        assert isinstance(index, Register | ir.Imm)
        e, type = self.e, index.type
        if isinstance(index, ir.Imm):
            return ir.Imm.of(index.value if 0 <= index.value < OFFSETS else -1)
        if type.size == ir.u64.size:
            e.emit("convert", narrow := e.register(ir.u32), index.view(ir.u64), saturate=True)
            return narrow
        if type.size < ir.u32.size:
            index = e.value("convert", ir.i32 if type.is_signed else ir.u32, index)
        return index.view(ir.u32)

    def _family(self, step: ir.Instruction) -> tuple[object, int]:
        """A key that an index shares with those that differ by a constant, and its own constant."""
        found = EqualPolynomials(self.e.program).of(step.sources[1])
        if found is None:
            return id(step), 0
        stride = getattr(step.sources[3], "bits", 0)
        span = (found.constant * stride + CLAMP_SPAN // 2) // CLAMP_SPAN
        return (found.terms, stride, span), found.constant

    @functools.cached_property
    def _families(self) -> dict[object, _Family]:
        graph, families = self._values.graph, dict[object, _Family]()
        for step, block in self._first_steps:
            if is_clampable(step):
                key, constant = self._family(step)
                lowest, highest, above = families.get(key, (constant, constant, block))
                while above in graph.immediate and not graph.dominates(above, block):
                    above = graph.immediate[above]
                families[key] = _Family(min(lowest, constant), max(highest, constant), above)
        return families

    def _clamped(self, steps: list[ir.Instruction], size: int) -> Operand | None:
        """An index into a buffer, with a `min` that keeps its offset from wrapping.

        It stops in the bytes from `CLAMPED` on, which no buffer has. Of neighbours such as
        i - 1, i and i + 64, only one is clamped, and the others are counted from it.
        """
        e, step = self.e, steps[0]
        base, index, _, stride = step.sources[:4]
        if len(steps) > 1 or not is_clampable(step):
            return None
        assert (
            isinstance(index, Register) and isinstance(base, ir.Imm) and isinstance(stride, ir.Imm)
        )
        index, block = index.view(ir.u32), self._values.def_blocks[key_of(step.results[0])]
        if not may_wrap(e.program, step):
            return e.value("add", ir.u32, e.value("mul", ir.u32, index, stride), base)
        low, high, _ = self._bounds.range(index, block)
        is_first = base.bits < stride.bits  # else a negative index would reach what lies before
        family, constant = self._family(step)
        lowest, anchor, common = self._families[family]
        is_alone = lowest == anchor and split_constant(self._values, index)[1] != constant
        if not is_alone and (is_first or lowest >= 0):
            is_near = max(anchor, -lowest) * stride.bits <= CLAMP_SPAN
            cannot_wrap = low >= constant and high - constant + anchor < OFFSETS
            anchor = 0 if is_near and (anchor < 0 or cannot_wrap) else anchor
        if anchor > constant and not is_first:
            anchor = constant
        limit = -((base.bits // CLAMP_SPAN * CLAMP_SPAN - CLAMP_SPAN - CLAMPED.bits) // stride.bits)
        added = base.bits + (constant - anchor) * stride.bits
        if limit < 0 or limit * stride.bits + added + size > OFFSETS:
            return None
        scaled, above = self._clamps.get((family, anchor, limit), (None, block))
        if scaled is None or not self._values.graph.dominates(above, e.block):
            here, above = e.code, e.block
            if moved := self._emit_above(index, anchor, common):
                above = common
            else:
                moved = (
                    e.value("add", ir.u32, index, anchor - constant)
                    if anchor != constant
                    else index
                )
            scaled = e.value("mul", ir.u32, e.value("min", ir.u32, moved, limit), stride)
            self._clamps[family, anchor, limit], e.code = (scaled, above), here
        return e.value("add", ir.u32, scaled, added) if added else scaled

    def _emit_above(self, index: Register, constant: int, block: int) -> Operand | None:
        """Emits an index with another constant at the end of an earlier block, if it can be.

        The editor then goes on there.
        """
        e, values = self.e, self._values
        loops = loops_of(values.graph).innermost
        is_above = block != e.block and values.graph.dominates(block, e.block)
        if not is_above or loops[block] != loops[e.block]:
            return None
        found = EqualPolynomials(e.program).of(index)
        if not found or not all(
            values.graph.dominates(values.def_blocks.get(a, 0), block) for a in found.atoms
        ):
            return None
        e.code = self.shared_code[block]
        return self._code.emit(found._replace(constant=constant), block)

    @functools.cached_property
    def _code(self) -> PolynomialCode:
        return PolynomialCode(self.e)


def is_clampable(step: ir.Instruction) -> bool:
    """Whether an `index` scales a 32-bit variable by a constant, in an array with no length."""
    base, index, length, stride = step.sources[:4]
    is_fixed = isinstance(base, ir.Imm) and isinstance(stride, ir.Imm) and stride.bits > 1
    is_dword = isinstance(index, Register) and index.type.size == ir.u32.size
    return is_fixed and is_dword and length == UNBOUNDED and is_bare(step)


def may_wrap(program: ir.Program, step: ir.Instruction) -> bool:
    """Whether the 32-bit offset of a clampable `index` could reach a buffer when it should not."""
    base, index, _, stride = step.sources[:4]
    assert isinstance(base, ir.Imm) and isinstance(stride, ir.Imm)
    low, high, _ = Bounds(program).range(index, Values(program).def_blocks[key_of(step.results[0])])
    lowest = -CLAMP_SPAN if base.bits < stride.bits else 0
    return low * stride.bits < lowest or base.bits + high * stride.bits >= OFFSETS


def all_of(e: Editor, flags: Sequence[ir.VFlag]) -> ir.VFlag:
    return functools.reduce(functools.partial(e.logic, "and"), flags)


def guarded(e: Editor, flags: Sequence[ir.VFlag], value: Operand, otherwise: Operand) -> Operand:
    """Selects `value` where all the flags hold, and `otherwise` elsewhere."""
    return e.value("select", ir.u32, all_of(e, flags), value, otherwise) if flags else value
