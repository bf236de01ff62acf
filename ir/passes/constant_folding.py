"""Constant folding and algebraic simplification, with no change to any result.

A constant goes last among sources that commute. What it leaves unread is dead code.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import cast

import attrs

from ir import opcodes
from ir.addresses import OUTSIDE
from ir.analysis.lanes import key_of
from ir.analysis.values import PURE, is_bare
from ir.blocks import Branch, Jump, Terminator
from ir.declarations import Uniform
from ir.folding import fold
from ir.identities import Form, Number, apply_modifiers, form, simplify_integer
from ir.instruction import Condition, ConditionalModifier, Instruction, Predicate, PredicateMode
from ir.opcodes import Trait
from ir.operands import FlagImm, Imm, Null, Operand, Symbol, VFlag, VReg, typed
from ir.passes import algebra
from ir.passes.algebra import Answer, Folder, divide
from ir.passes.base import Pass
from ir.passes.copy_propagation import may_stand_in
from ir.passes.rewrite import zero_like
from ir.passes.unreachable import finish_reachable
from ir.program import Program, Property
from ir.types import Type

_MOST_ARGUMENT_BYTES = 256  # of uniforms, which a thread is sure to find in its registers
_COMMUTATIVE = frozenset(opcode for opcode in PURE if opcode.has(Trait.COMMUTATIVE))
_ON_NUMBERS = frozenset(opcode for opcode in PURE if opcode.types) - {opcodes.UNIFORM}
_NARROWING = frozenset((opcodes.SHR, opcodes.ASR, opcodes.MUL_HIGH))


class _Constants(Folder):
    """Applies the rules to each instruction, until none of them changes it."""

    def __init__(self, program: Program, may_multiply: bool) -> None:
        super().__init__(program)
        self._may_multiply = may_multiply
        self._tables: dict[Operand, Uniform] = {
            Symbol(uniform.name): uniform for uniform in program.uniforms if uniform.contents
        }
        given = [u for u in program.uniforms if not u.contents and u.surface is None]
        fit = sum(uniform.size for uniform in given) <= _MOST_ARGUMENT_BYTES
        self._argument_sizes = {uniform.name: uniform.size for uniform in given if fit}
        self._arguments: dict[tuple[str, int, Type], VReg] = {}

    def visit(self, instruction: Instruction) -> None:
        step = self._from_table(instruction) if self._tables else instruction
        if step.opcode in (opcodes.LOAD, opcodes.UNIFORM) and self._read_on_entry(step):
            return
        while (result := self._sole_value(step)) is not None:
            bare = is_bare(step)
            answer = self._answer(step, result) if bare else self._with_modifiers(step, result)
            if answer is None:
                if bare:
                    self.steps[key_of(result)] = step
                break
            if not isinstance(answer, Form):
                if may_stand_in(self.values, answer) or self._is_value(answer):
                    key = key_of(answer)
                    self.reads[key] = self.reads.get(key, 1) + self.reads.get(key_of(result), 1) - 1
                    self.replace(result, answer)
                    return
                break
            step = self._instruction(answer, result, step)
        self.code.append(step)

    def _read_on_entry(self, step: Instruction) -> bool:
        """Reads a fixed part of a small uniform just once, on entry, so that no loop changes it."""
        memory, offset = (*step.sources, Imm.of(0))[:2]
        (result,) = step.results
        if not (
            isinstance(memory, Symbol) and isinstance(offset, Imm) and isinstance(result, VReg)
        ):
            return False
        is_inside = offset.bits + result.type.size <= self._argument_sizes.get(memory.name, 0)
        if not is_inside or step.volatile or not self._is_value(result):
            return False
        first = self._arguments.setdefault((memory.name, offset.bits, result.type), result)
        if first is not result:
            self.replace(result, first)
        else:
            (self.prologue if self.block else self.code).append(step)
            self.def_blocks[result.index] = 0
        return True

    def leave(self, terminator: Terminator) -> Terminator:
        if not isinstance(terminator, Branch):
            return terminator
        test, (taken, otherwise) = terminator.predicate, terminator.edges
        if isinstance(test.flag, FlagImm):
            edge = taken if test.flag.value != test.invert else otherwise
            return Jump(edge, location=terminator.location)
        if test.mode is PredicateMode.lane and (step := self.step(test.flag, "flag_not")):
            test = Predicate(step.sources[0], not test.invert)  # type: ignore[arg-type]
            return Branch(test, taken, otherwise, location=terminator.location)
        return terminator

    def _from_table(self, step: Instruction) -> Instruction:
        """A load of a known element of a table, as a move. Any other instruction stays."""
        if step.opcode is not opcodes.LOAD or step.volatile or step.sources[0] not in self._tables:
            return step
        table, offset = self._tables[step.sources[0]], step.sources[1]
        type = typed(step.results)[0].type
        if not isinstance(offset, Imm) or offset.bits + type.size > table.size:
            return step
        element = read_table(table, offset.bits, type)
        return attrs.evolve(step, opcode=opcodes.MOV, sources=(element,), ordering=None)

    def _is_value(self, operand: Operand) -> bool:
        key = key_of(operand)
        return (
            key in self.values.definitions
            or len(self.program.registers) <= key < len(self.registers)
            or self.program.flag_count <= ~key
        )

    def _sole_value(self, step: Instruction) -> VReg | VFlag | None:
        """All that a pure instruction writes, if that is a value and its sources are stable."""
        if step.opcode not in PURE or len(step.results) != 1:
            return None
        result: Operand = step.results[0]
        if step.modifier:
            if step.opcode is not opcodes.CMP or not isinstance(result, Null):
                return None
            result = step.modifier.flag
        if not (isinstance(result, (VReg, VFlag)) and self._is_value(result)):
            return None
        for source in step.sources:
            if not (self._is_value(source) or self.values.is_stable(source)):
                return None
        return result

    def _answer(self, step: Instruction, result: VReg | VFlag) -> Answer:
        """What the rules make of a bare instruction."""
        opcode, name = step.opcode, step.opcode.name
        sources = cast("Sequence[Number]", step.sources)
        if opcode is opcodes.MOV or opcode is opcodes.FLAG_MOV:
            return sources[0]
        if step.modifier:
            return algebra.compare(self, step.modifier.condition.value, *sources)
        if name in algebra.FLAG_RULES:
            return algebra.FLAG_RULES[name](self, *sources)
        if opcode not in _ON_NUMBERS or not isinstance(result, VReg):
            return self._known(step, result)
        if isinstance(sources[0], Imm):
            if constants := _constants(sources):
                return fold(name, result.type, constants, mode=self.float_mode)
            if opcode in _COMMUTATIVE:
                return form(name, sources[1], sources[0])
        first, last = sources[0], sources[-1]
        if (
            isinstance(last, Imm)
            and result.type.is_integer
            and (simpler := simplify_integer(name, result.type, first, last))
        ):
            return simpler
        if opcode in _NARROWING and (known := self.only_value(result)):
            return known
        if name in ("quotient", "remainder"):
            return divide(self, name, result.type, first, last, may_multiply=self._may_multiply)
        if self.float_mode and result.type.is_float and name != "convert":
            return None  # x * 1 flushes x, and x / 2 rounds otherwise than x * 0.5
        rule = (algebra.FLOAT_RULES if result.type.is_float else algebra.INTEGER_RULES).get(name)
        return rule and rule(self, result.type, *sources)

    def _known(self, step: Instruction, result: VReg | VFlag) -> Operand | None:
        """The constant that an `undef`, an `index` or a system value is known to be, if any."""
        program, name = self.program, step.opcode.name
        if name == "undef":
            return zero_like(result)
        if name == "index" and (constants := _constants(step.sources[:4])):  # type: ignore[arg-type]
            base, index, length, stride = (int(constant.value) for constant in constants)
            offset = base + index * stride
            return Imm.of(offset) if 0 <= index < length and offset < OUTSIDE.bits else OUTSIDE
        if name == "subgroup_size":
            return Imm.of(program.width)
        if name == "num_subgroups":
            return Imm.of(-(-program.invocations // program.width))
        if name in ("local_id", "local_index", "subgroup_id") and not self.bound(result).greatest:
            return Imm.of(0)
        return None

    def _with_modifiers(self, step: Instruction, result: VReg | VFlag) -> Answer:
        """Folds the forms that simple form has: a modified `mov`, and saturation."""
        sources = cast("Sequence[Number]", step.sources)
        if step.opcode not in _ON_NUMBERS or step.modifier or step.opcode is opcodes.SELECT:
            return None
        assert isinstance(result, VReg)
        if step.opcode is not opcodes.CONVERT and any(s.type is not result.type for s in sources):
            return None
        if constants := _constants(sources):
            return fold(step.opcode.name, result.type, constants, step.saturate, self.float_mode)
        if step.opcode is not opcodes.MOV or step.saturate:
            return None
        constant = self.replacements.get(key_of(source := sources[0]))
        if not (isinstance(constant, Imm) and isinstance(source, VReg)):
            return None
        seen = self.float_mode.flushed(Imm(constant.bits, result.type))
        return apply_modifiers(seen, negate=source.negate, absolute=source.absolute)

    def _instruction(self, answer: Form, result: VReg | VFlag, old: Instruction) -> Instruction:
        results: tuple[Operand]
        if answer.name in opcodes.OPCODES:
            opcode, results, modifier = opcodes.OPCODES[answer.name], (result,), None
        else:
            opcode, results = opcodes.CMP, (Null(typed(answer.sources)[0].type),)
            assert isinstance(result, VFlag)
            modifier = ConditionalModifier(Condition(answer.name), result)
        return Instruction(
            opcode,
            results,
            answer.sources,
            self.width,
            modifier=modifier,
            contract=old.contract and opcode in (opcodes.ADD, opcodes.SUB, opcodes.MUL),
            location=old.location,
        )


def read_table(table: Uniform, start: int, type: Type) -> Imm:
    """The constant that lies at a byte of a uniform with `contents`."""
    size = table.type.size
    elements = table.contents[start // size : -(-(start + type.size) // size)]
    bits = sum(element << 8 * size * n for n, element in enumerate(elements))
    return Imm(bits >> 8 * (start % size) & type.all_ones, type)


def _constants(sources: Sequence[Number]) -> list[Imm] | None:
    """The sources, if all of them are constants."""
    constants = [source for source in sources if isinstance(source, Imm)]
    return constants if len(constants) == len(sources) else None


def _fold(program: Program, may_multiply: bool) -> Program:
    walk = _Constants(program, may_multiply)
    blocks = walk.walk_blocks()
    pairs = zip(blocks, program.blocks, strict=True)
    if all(type(new.terminator) is type(old.terminator) for new, old in pairs):
        return walk.finish(blocks)
    return finish_reachable(walk, blocks)


fold_constants = Pass(
    "fold-constants", functools.partial(_fold, may_multiply=True), needs=Property.CALLS
)
# For code in which a target has already replaced `mul_high`, and so must get no new one.
fold_lowered_constants = Pass(
    "fold-lowered-constants", functools.partial(_fold, may_multiply=False), needs=Property.CALLS
)
