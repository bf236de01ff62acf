"""Writes each truth value in the form that the plan gives it."""

from __future__ import annotations

import operator

import attrs

from gen9.compiler.flag_logic.plan import (
    ANY_FLAG,
    LOGIC,
    Chain,
    FlagPlan,
    Position,
    Truth,
    Way,
    has_two_flags,
    opposite,
)
from ir import opcodes
from ir.blocks import Block, Branch, Edge, Jump, Terminator
from ir.instruction import Condition, ConditionalModifier, Instruction, Predicate
from ir.opcodes import Trait
from ir.operands import Flag, Imm, Null, Operand, RegisterOperand, VFlag, VReg
from ir.passes.editor import Editor
from ir.program import Program
from ir.types import Type, i16, i32, u32

_ZERO, _ONES = Imm.of(0), Imm.of(-1)


class FlagWriter(Editor):
    def __init__(self, program: Program, plan: FlagPlan) -> None:
        super().__init__(program)
        self._plan = plan
        self._masks: dict[int, VReg] = {}
        self._last_tested: tuple[int, VFlag] | None = None  # only one, as flags are few

    def write(self) -> Program:
        return self.finish([self._block(n, block) for n, block in enumerate(self.program.blocks)])

    def _block(self, number: int, block: Block) -> Block:
        self.code, self._last_tested = [], None
        self.use_lanes(self.width)
        self.location = block.location
        parameters = [self._stand_in(parameter) for parameter in block.parameters]
        self._write_back(block.parameters, parameters)
        for position, instruction in enumerate(block.instructions):
            self.use_lanes_of(instruction)
            self._instruction(instruction, (number, position))
        assert block.terminator is not None
        self.use_lanes(self.width)
        self.location = block.terminator.location
        terminator = self._terminator(block.terminator)
        old = (*block.parameters, *block.instructions, block.terminator)
        new = (*parameters, *self.code, terminator)
        if len(old) == len(new) and all(map(operator.is_, old, new)):
            return block
        return attrs.evolve(
            block, parameters=parameters, instructions=self.code, terminator=terminator
        )

    def _terminator(self, old: Terminator) -> Terminator:
        if not any(isinstance(operand, ANY_FLAG) for operand in old.reads()):
            return old
        edges = [Edge(edge.target, map(self._as_value, edge.arguments)) for edge in old.edges]
        if isinstance(old, Jump):
            return attrs.evolve(old, edge=edges[0])
        assert isinstance(old, Branch)
        predicate = self._predicate(old.predicate)
        new = attrs.evolve(old, predicate=predicate, taken=edges[0], otherwise=edges[1])
        return old if new == old else new

    # Instructions

    def _instruction(self, instruction: Instruction, site: Position) -> None:
        plan, opcode, modifier = self._plan, instruction.opcode, instruction.modifier
        if modifier and (index := Truth(modifier.flag).number) in plan.comparisons:
            self._define_comparison(index, instruction)
            return
        if (defined := plan.defined_by_logic(instruction)) is not None:
            self._define_logic(defined)
            return
        if opcode in LOGIC and isinstance(instruction.results[0], Null):
            return
        if instruction.predicate:
            predicate = self._predicate(instruction.predicate)
            if predicate is not instruction.predicate:
                instruction = attrs.evolve(instruction, predicate=predicate)
        if opcode is opcodes.SELECT:
            instruction = self._select(instruction)
        elif opcode is opcodes.FLAG_MOV and instruction.predicate is None:
            way = Way.REPEAT if plan.repeats_source(instruction, site) else Way.MASK
            flag = instruction.results[0]
            assert isinstance(flag, Flag)
            self._test(plan.truth(instruction.sources[0]), way, flag)
            return
        elif any(isinstance(o, ANY_FLAG) for o in (*instruction.results, *instruction.sources)):
            self._on_masks(instruction)
            return
        if has_two_flags(instruction):
            self._separate_flags(instruction)
        else:
            self.code.append(instruction)

    def _define_comparison(self, index: int, comparison: Instruction) -> None:
        if not self._plan.has_mask(index):
            if index in self._plan.wanted_as_flag:
                self.code.append(comparison)
            return
        mask = self._own_mask(index)
        types = [s.type for s in comparison.sources if isinstance(s, RegisterOperand | Imm)]
        sizes = {type.size for type in types}
        if sizes == {u32.size}:
            self.code.append(attrs.evolve(comparison, results=(mask,)))
        elif sizes == {i16.size}:
            narrow = self.register(types[0])  # from f16, an integer result could not be packed
            self.code.append(attrs.evolve(comparison, results=(narrow,)))
            self.emit("convert", mask.view(i32), narrow.view(i16))
        else:
            self.code.append(comparison)
            self.emit("select", mask, VFlag(index), _ONES, _ZERO)

    def _define_logic(self, index: int) -> None:
        plan = self._plan
        if index in plan.chains:
            self._chain(plan.chains[index], plan.nodes[index].name)
        elif plan.has_mask(index):
            name, operands = plan.nodes[index]
            masks = [self._mask(operand, may_negate=name != "mov") for operand in operands]
            self.emit(name, self._own_mask(index), *masks)

    def _chain(self, chain: Chain, name: str) -> None:
        flag, invert = chain.result
        assert flag is not None
        if chain.head_way is not Way.INHERIT:
            self._test(chain.head, chain.head_way, flag)
        undecided = Predicate(flag, invert != (name == "or"))
        self._test(chain.tail, chain.tail_way, flag, undecided)

    def _select(self, select: Instruction) -> Instruction:
        condition, *choices = select.sources
        truth = self._plan.truth(condition)
        if truth.flag is None:
            return attrs.evolve(select, opcode=opcodes.MOV, sources=(choices[not truth.invert],))
        flag, invert = self._as_flag(truth)
        if flag == condition and not invert:
            return select
        return attrs.evolve(select, sources=(flag, *(choices[::-1] if invert else choices)))

    def _on_masks(self, instruction: Instruction) -> None:
        """Copies flags, or does logic into one that has to stay a flag."""
        opcode, predicate = instruction.opcode, instruction.predicate
        if opcode.has(Trait.CROSS_LANE):  # a vote or a ballot, for `lower_subgroups`
            flag = self.flag()
            self._test(self._plan.truth(instruction.sources[0]), Way.MASK, flag)
            self.code.append(attrs.evolve(instruction, sources=(flag,)))
            return
        sources = [self._as_value(source) for source in instruction.sources] or [_ZERO]
        results = [
            self._old_mask(r) if predicate and isinstance(r, Flag) else self._stand_in(r)
            for r in instruction.results
        ]
        name = "mov" if opcode is opcodes.UNDEF else LOGIC.get(opcode, opcode.name)
        self.emit(name, results, *sources, predicate=predicate)
        self._write_back(instruction.results, results)

    def _separate_flags(self, instruction: Instruction) -> None:
        """Runs an instruction in all lanes, and keeps the outcome where its predicate holds."""
        predicate, modifier, (result,) = (
            instruction.predicate,
            instruction.modifier,
            instruction.results,
        )
        kept = self._old_mask(modifier.flag) if modifier else None
        outcome = self._temporary(result.type) if isinstance(result, RegisterOperand) else result
        self.code.append(attrs.evolve(instruction, results=(outcome,), predicate=None))
        if outcome is not result:
            self.emit("mov", result, outcome, predicate=predicate)
        if modifier and kept:
            self.emit("mov", kept, self._mask(Truth(modifier.flag)), predicate=predicate)
            self._compare_with_zero(kept, modifier.flag)

    # Masks

    def _own_mask(self, index: int) -> VReg:
        if index not in self._masks:
            self._masks[index] = self.register(u32, self.width)
        return self._masks[index]

    def _mask(self, truth: Truth, *, may_negate: bool = False) -> VReg | Imm:
        if truth.flag is None:
            return _ONES if truth.invert else _ZERO
        if not self._plan.has_mask(truth.number):
            mask = self._temporary(u32)
            self.emit(
                "select", mask, truth.flag, *((_ZERO, _ONES) if truth.invert else (_ONES, _ZERO))
            )
            return mask
        mask = self._own_mask(truth.number)
        if not truth.invert:
            return mask
        return -mask if may_negate else self.value("not", u32, mask)

    def _old_mask(self, flag: Flag) -> VReg:
        """The mask of what a flag holds before a predicated write, which may be its first."""
        modifier = ConditionalModifier(Condition.ne, flag)
        self.prologue.append(
            Instruction(
                opcodes.CMP,
                (Null(),),
                (_ZERO, _ZERO),
                self.width,
                modifier=modifier,
                location=self.location,
            )
        )
        mask = self._temporary(u32)
        self.emit("select", mask, flag, _ONES, _ZERO)
        return mask

    def _as_value(self, source: Operand) -> Operand:
        return self._mask(self._plan.truth(source)) if isinstance(source, ANY_FLAG) else source

    def _stand_in(self, result: Operand) -> Operand:
        """The mask that is written in place of a flag."""
        if isinstance(result, VFlag) and result.index in self._plan.copied:
            return self._own_mask(result.index)
        return self._temporary(u32) if isinstance(result, Flag) else result

    def _write_back(self, results: tuple[Operand, ...], stand_ins: list[Operand]) -> None:
        for result, mask in zip(results, stand_ins, strict=True):
            if isinstance(result, Flag) and Truth(result).number not in self._plan.copied:
                self._compare_with_zero(mask, result)

    def _temporary(self, type: Type) -> VReg:
        """A new register for the current lanes.

        One that is no lane variable is first written whole, or it would be live from entry.
        """
        register = self.register(type)
        if (self.exec_size, self.channel_offset) != (self.width, 0) and not self.no_mask:
            zero = Imm(0, type)
            self.code.append(
                Instruction(
                    opcodes.MOV,
                    (register,),
                    (zero,),
                    self.exec_size,
                    no_mask=True,
                    location=self.location,
                )
            )
        return register

    # Flags

    def _predicate(self, old: Predicate) -> Predicate:
        truth = self._plan.truth(old.flag)
        flag, invert = self._as_flag(truth)
        assert flag is not None
        if flag == old.flag and not invert:
            return old
        # Only a lane's own bit is ever replaced, and a constant is the same in every mode.
        return Predicate(flag, invert != old.invert)

    def _as_flag(self, truth: Truth) -> Truth:
        plan, index = self._plan, truth.number
        if truth.flag is None:
            return Truth(self._false_flag(), truth.invert)
        if index in plan.chains:
            return plan.chains[index].result.flipped(truth.invert)
        if index in plan.comparisons or not plan.has_mask(index):
            return truth
        if self._last_tested is None or self._last_tested[0] != index:
            self._last_tested = index, self.flag()
            self._compare_with_zero(self._own_mask(index), self._last_tested[1])
        return Truth(self._last_tested[1], truth.invert)

    def _false_flag(self) -> VFlag:
        """A new flag that is false in every lane.

        Dropping the instruction or the edge instead could leave a register with no write.
        """
        lanes = self.exec_size, self.channel_offset, self.no_mask
        if lanes != (self.width, 0, False):
            reach = self.channel_offset + self.exec_size
            self.use_lanes(max(self.width, 1 << (reach - 1).bit_length()), no_mask=True)
        flag = self.compare("ne", _ZERO, _ZERO)
        self.use_lanes(*lanes)
        return flag

    def _test(self, truth: Truth, way: Way, flag: Flag, predicate: Predicate | None = None) -> None:
        """Writes a truth value to `flag`, by one `cmp`."""
        if way is Way.MASK:
            condition: Condition | None = Condition.eq if truth.invert else Condition.ne
            result: Operand = Null()
            sources: tuple[Operand, ...] = (self._mask(Truth(truth.flag)), _ZERO)
        else:
            comparison = self._plan.comparisons[truth.number]
            assert comparison.modifier is not None
            condition = opposite(comparison) if truth.invert else comparison.modifier.condition
            result, sources = comparison.results[0], comparison.sources
        assert condition is not None
        modifier = ConditionalModifier(condition, flag)
        self.emit("cmp", result, *sources, predicate=predicate, modifier=modifier)

    def _compare_with_zero(self, mask: Operand, flag: Flag) -> None:
        self.emit("cmp", Null(), mask, _ZERO, modifier=ConditionalModifier(Condition.ne, flag))
