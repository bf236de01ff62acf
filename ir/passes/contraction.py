"""Fuses a float `mul` into the `add` or `sub` that reads it, where both allow contraction.

The product is then not rounded, so this is the one pass that may change a result.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence

from ir import opcodes
from ir.analysis.cfg import loops_of
from ir.analysis.lanes import key_of
from ir.analysis.values import Values, is_bare
from ir.instruction import Instruction
from ir.operands import Imm, Typed, typed
from ir.passes.base import Pass
from ir.passes.editor import Editor
from ir.passes.rewrite import with_code
from ir.program import Program, Property

_MOST_SUMS = 3  # that share a product, whose two factors then stay live in its place


class _Contraction(Editor):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.values = Values(program)
        self.fused: Counter[int] = Counter()  # the reads of each value that are gone

    def fuse(self, step: Instruction) -> bool:
        """Emits an `fma` in place of a sum or a difference, if it can; tells whether it did."""
        if not step.contract or step.opcode not in (opcodes.ADD, opcodes.SUB):
            return False
        if not (is_bare(step) and self.values.is_value(step.results[0])):
            return False
        sources = typed(step.sources)
        for at in (1, 0):
            found, addend = self._product(sources[at], typed(step.results)[0]), sources[1 - at]
            if not found:
                continue
            (a, b), negated, spent = found
            if not self._pays([s for s in (a, b, addend) if isinstance(s, Imm)], step):
                continue
            a, b = (b, a) if isinstance(a, Imm) else (a, b)
            subtracts = step.opcode is opcodes.SUB
            if negated != (subtracts and at == 1):
                b = self.negate(b)
            self.emit(
                "fma", step.results, a, b, self.negate(addend) if subtracts and not at else addend
            )
            self.fused.update(spent)
            return True
        return False

    def _pays(self, constants: list[Imm], step: Instruction) -> bool:
        """Whether an fma is worth its constants, each of which hardware loads into a register."""
        if len(constants) < 2:
            return True
        block = self.values.def_blocks[key_of(step.results[0])]
        if loops_of(self.values.graph).innermost[block] is not None:
            return True
        return sum(1 / self._constants[constant] for constant in constants) <= 1

    def _is_only_summed(self, value: Typed, step: Instruction) -> bool:
        """Whether a product has a few readers, all in its block, that could each take it in."""
        key, uses = key_of(value), self.values.uses(value)
        is_near = step.opcode is opcodes.MUL and key not in self.values.read_elsewhere
        return is_near and uses == self._summed[key] <= _MOST_SUMS

    @functools.cached_property
    def _summed(self) -> Counter[int]:
        """How often each value is read by a sum that has no other product to take in."""
        summed: Counter[int] = Counter()
        for step in self.program.instructions():
            if step.contract and step.opcode in (opcodes.ADD, opcodes.SUB) and is_bare(step):
                given = ((s, self.values.definition(s)) for s in step.sources)
                products = [key_of(s) for s, by in given if by and by.opcode is opcodes.MUL]
                summed.update(products if len(products) == 1 else ())
        return summed

    @functools.cached_property
    def _constants(self) -> Counter[Imm]:
        steps = (step for step in self.program.instructions() if step.contract)
        return Counter(s for step in steps for s in step.sources if isinstance(s, Imm))

    def _product(
        self, operand: Typed, result: Typed
    ) -> tuple[Sequence[Typed], bool, list[int]] | None:
        """Finds the product that gives an operand.

        The answer has its factors, whether it is negated on the way, and the values that fusing
        leaves unread.
        """
        values, negated, spent = self.values, False, list[int]()
        innermost = loops_of(values.graph).innermost
        while step := values.definition(operand):
            if values.uses(operand) > 1 and (spent or not self._is_only_summed(operand, step)):
                break
            sources = typed(step.sources)
            spent.append(key_of(operand))
            if step.opcode not in (opcodes.MUL, opcodes.MOV) or step.saturate or step.modifier:
                break
            if any(item.type is not result.type for item in (*typed(step.results), *sources)):
                break
            if (
                innermost[values.def_blocks[spent[-1]]]
                != innermost[values.def_blocks[key_of(result)]]
            ):
                break  # it would hold two registers through a loop, and save nothing
            if step.opcode is opcodes.MUL:
                usable = step.contract and is_bare(step) and all(map(values.is_stable, sources))
                return (sources, negated, spent) if usable and result.type.is_float else None
            if getattr(sources[0], "absolute", False):
                break
            operand, negated = sources[0], negated != getattr(sources[0], "negate", False)
        return None


def _contract(program: Program) -> Program:
    editor = _Contraction(program)
    blocks = editor.rewrite_blocks(editor.fuse)
    if not editor.fused:
        return program

    def is_read(step: Instruction) -> bool:
        gone = editor.fused.get(key_of(step.results[0])) if step.results else None
        return gone is None or gone < editor.values.uses(step.results[0])

    return editor.finish([with_code(b, [*filter(is_read, b.instructions)]) for b in blocks])


contract = Pass("contract", _contract, needs=Property.CALLS)
