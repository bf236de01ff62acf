"""Modifier folding: turns whole instructions into modifiers, which cost the EU nothing.

It folds negation, absolute value, bitwise not and widening into sources, a clamp to [0, 1] into
saturation, and a comparison with zero into a conditional modifier. No result changes.

It leaves simple form, so it is the last optimisation.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import cast

import attrs

from gen9.compiler.flag_logic.plan import opposite
from gen9.compiler.operands import Register, Value, value_types
from ir.analysis.lanes import key_of
from ir.analysis.values import PURE, Values, is_bare
from ir.blocks import Block
from ir.instruction import Condition, Instruction
from ir.opcodes import (
    ADD,
    CMP,
    CONVERT,
    EXP2,
    FMA,
    FRACT,
    LEADING_ZEROS,
    MAX,
    MIN,
    MOV,
    MUL,
    NOT,
    SELECT,
    SUB,
    Trait,
)
from ir.operands import Imm, Null, Operand, VFlag, VReg
from ir.passes.base import Pass
from ir.passes.editor import Editor
from ir.passes.rewrite import with_code, with_sources
from ir.program import Program, Property
from ir.types import Type, i16, i32, u16, u32

_MOST_BETWEEN = 12  # instructions that a flag's live range may grow by

_Site = tuple[int, int]  # a block, and a position in it


class _DefUse:
    """Code that is changed in place, with the definition and the count of uses of each value."""

    def __init__(self, program: Program) -> None:
        self._program, self.values = program, Values(program)
        self.code: list[list[Instruction | None]] = [list(b.instructions) for b in program.blocks]
        self._reads = dict(self.values.reads)
        self._sites: dict[int, _Site] = {}
        self._flag_sites: dict[int, _Site] = {}
        self.new_values: set[int] = set()
        for site, inst in self.instructions():
            self._note(site, inst)

    def instructions(self) -> Iterator[tuple[_Site, Instruction]]:
        """Yields each instruction after the definitions of the values that it reads."""
        for block in self.values.graph.order:
            for position, inst in enumerate(self.code[block]):
                if inst is not None:
                    yield (block, position), inst

    def site(self, value: Operand) -> _Site:
        return self._sites[key_of(value)]

    def definition(self, operand: Operand) -> Instruction | None:
        """The instruction whose one result is this value, if there is one."""
        site = self._sites.get(key_of(operand))
        return site and self.code[site[0]][site[1]]

    def uses(self, value: Operand) -> int:
        return self._reads[key_of(value)]

    def put(self, site: _Site, inst: Instruction | None) -> None:
        """Replaces an instruction. A pure definition that this leaves with no use goes too."""
        old, self.code[site[0]][site[1]] = self.code[site[0]][site[1]], inst
        assert old is not None
        for result in old.results:
            if self._sites.get(key_of(result)) == site:
                del self._sites[key_of(result)]
        if inst is not None:
            self._note(site, inst)
            self._count(inst.sources, 1)
        self._count(old.sources, -1)
        for source in old.sources:
            definition = self.definition(source)
            if (
                definition
                and not self.uses(source)
                and definition.opcode in PURE
                and not definition.modifier
            ):
                self.put(self.site(source), None)

    def comparison(self, flag: Operand) -> _Site | None:
        """Where a flag is given by a modifier, if it is a value."""
        return self._flag_sites.get(key_of(flag))

    def add_value(self, site: _Site, inst: Instruction) -> None:
        """Replaces an instruction by one that also writes a new register."""
        self.code[site[0]][site[1]] = inst
        self.new_values.add(key_of(inst.results[0]))

    def blocks(self) -> list[Block]:
        pairs = zip(self._program.blocks, self.code, strict=True)
        return [with_code(block, [*filter(None, code)]) for block, code in pairs]

    def _note(self, site: _Site, inst: Instruction) -> None:
        if len(inst.results) == 1 and self.values.is_value(inst.results[0]):
            self._sites[key_of(inst.results[0])] = site
        if inst.modifier and self.values.is_value(inst.modifier.flag):
            self._flag_sites[key_of(inst.modifier.flag)] = site

    def _count(self, operands: Iterable[Operand], change: int) -> None:
        for key in map(key_of, operands):
            self._reads[key] = self._reads.get(key, 0) + change


def _sources(inst: Instruction) -> tuple[Value, ...]:
    """The sources of an arithmetic instruction, which are all registers or immediates."""
    return cast("tuple[Value, ...]", inst.sources)


def _result_type(inst: Instruction) -> Type:
    return cast("Register | Null", inst.results[0]).type


def _unary(defs: _DefUse, operand: Value) -> tuple[Instruction, VReg] | None:
    """A register's definition and its source, if it is just one operation on a stable register."""
    inst = defs.definition(operand)
    if not inst or len(inst.sources) != 1 or inst.saturate or inst.modifier:
        return None
    source = inst.sources[0]
    is_stable = defs.values.is_stable(source) or key_of(source) in defs.new_values
    return (inst, source) if isinstance(source, VReg) and is_stable else None


def _wraps(inst: Instruction) -> bool:
    """Whether a result depends only on the low bits of its sources, all of its own size."""
    size = _result_type(inst).size
    return (
        inst.opcode in (MOV, ADD, SUB, MUL)
        and not inst.saturate
        and all(source.type.size == size for source in _sources(inst))
    )


def _modified(defs: _DefUse, inst: Instruction, operand: VReg) -> VReg:
    """An operand with its definition's negate, absolute or not folded in, if that is exact."""
    if not (found := _unary(defs, operand)):
        return operand
    definition, inner = found
    if inner.type is not _result_type(definition):
        return operand
    if inst.opcode.has(Trait.INVERTS):
        if definition.opcode is not NOT or any(
            s.type is not _result_type(inst) for s in _sources(inst)
        ):
            return operand
        negate = operand.negate == inner.negate
        return attrs.evolve(inner, type=operand.type, negate=negate)
    if definition.opcode is not MOV or not (inner.negate or inner.absolute):
        return operand
    if (
        inner.absolute
        and operand.type.is_integer
        and inner.type.is_signed
        and inner.type.is_integer
    ):
        is_folded = inst.opcode is not MOV and _wraps(inst) and not operand.absolute
        return attrs.evolve(inner, negate=operand.negate != inner.negate) if is_folded else operand
    if operand.type.is_float or inner.absolute:
        fits = operand.type is inner.type
    else:
        fits = inner.type.is_integer
    if not fits or (operand.type.is_integer and (operand.absolute or not _wraps(inst))):
        return operand
    if operand.absolute:
        return attrs.evolve(inner, negate=operand.negate, absolute=True)
    return attrs.evolve(inner, type=operand.type, negate=operand.negate != inner.negate)


def _fold_source_modifiers(defs: _DefUse, inst: Instruction) -> Instruction:
    if not inst.opcode.has(Trait.MODIFIERS | Trait.INVERTS):
        return inst
    return with_sources(
        inst, [_modified(defs, inst, s) if isinstance(s, VReg) else s for s in inst.sources]
    )


def _narrow(defs: _DefUse, operand: Value, is_subtracted: bool) -> Value:
    """The word that a dword was widened from, or else the operand."""
    if not (isinstance(operand, VReg) and (found := _unary(defs, operand))):
        return operand
    definition, word = found
    if definition.opcode is not CONVERT or operand.absolute:
        return operand
    if word.type not in (u16, i16) or word.negate or word.absolute:
        return operand
    # The EU may negate before it widens, and the least i16 would stay negative.
    if word.type is i16 and operand.negate != is_subtracted:
        return operand
    return (
        attrs.evolve(word, negate=operand.negate)
        if _result_type(definition).is_integer
        else operand
    )


def _as_word(constant: Imm) -> Imm | None:
    number = Type.i32.from_bits(constant.bits)
    type = i16 if number < 0 else u16
    return Imm.of(number, type) if type.lowest <= number <= type.highest else None


def _fold_widening(defs: _DefUse, inst: Instruction) -> Instruction:
    if inst.opcode not in (ADD, SUB, MUL) or _result_type(inst) not in (Type.u32, Type.i32):
        return inst
    a, b = _sources(inst)
    if _wraps(inst):
        a, b = _narrow(defs, a, False), _narrow(defs, b, inst.opcode is SUB)
    if inst.opcode is MUL and a is not inst.sources[0] and b.type.size > a.type.size:
        # The EU wants a product's dword first, and a constant last.
        if not isinstance(b, Imm):
            a, b = b, a
        elif word := _as_word(b):
            b = word
        else:
            a = _sources(inst)[0]
    return with_sources(inst, (a, b))


def _same_typed_definition(defs: _DefUse, operand: Value) -> Instruction | None:
    if isinstance(operand, Imm) or operand.negate or operand.absolute:
        return None
    inst = defs.definition(operand)
    return inst if inst and _result_type(inst) is operand.type else None


def _is_never_minus_zero(defs: _DefUse, operand: Value) -> bool:
    if isinstance(operand, Imm):
        return operand != Imm.of(-0.0, operand.type)
    if operand.absolute:
        return not operand.negate
    inst = _same_typed_definition(defs, operand)
    if not inst or inst.saturate or inst.opcode is EXP2:
        return bool(inst)
    sources = _sources(inst)
    if inst.opcode is CONVERT:
        return sources[0].type.is_integer
    if inst.opcode not in (ADD, SUB, MUL, FRACT):
        return False
    if any(source.type is not operand.type for source in sources):
        return False
    if inst.opcode is FRACT or (inst.opcode is MUL and sources[0] == sources[1]):
        return True
    # A sum is -0 only if both of its terms are.
    terms = {ADD: sources, SUB: sources[:1]}.get(inst.opcode, ())
    return any(isinstance(term, Imm) and _is_never_minus_zero(defs, term) for term in terms)


def _clamped(defs: _DefUse, inst: Instruction) -> Value | None:
    """The x of min(max(x, 0), 1), if saturating it gives the same bits."""
    type = _result_type(inst)
    one, zero = Imm.of(1, type), Imm(0, type)
    if not is_bare(inst) or one not in inst.sources:
        return None
    inner = _same_typed_definition(defs, _sources(inst)[inst.sources[0] == one])
    if not inner or inner.opcode is not MAX or zero not in inner.sources:
        return None
    x = _sources(inner)[inner.sources[0] == zero]
    if x.type is not type or not defs.values.is_stable(x):
        return None
    # Of two zeros, `max` gives its first; saturation gives +0.
    return x if inner.sources[0] == zero or _is_never_minus_zero(defs, x) else None


def _fold_saturation(defs: _DefUse, site: _Site, inst: Instruction) -> None:
    """Turns a clamp of a float to [0, 1] into the saturation of its definition."""
    if inst.opcode not in (MIN, MOV) or not _result_type(inst).is_float:
        return
    if inst.opcode is MIN and (x := _clamped(defs, inst)):
        inst = attrs.evolve(inst, opcode=MOV, sources=(x,), saturate=True)
        defs.put(site, inst)
    if inst.opcode is not MOV or not inst.saturate or inst.modifier:
        return
    (result,), (source,) = inst.results, _sources(inst)
    definition = _same_typed_definition(defs, source)
    if (
        definition
        and definition.opcode.has(Trait.SATURATES)
        and definition.opcode is not FRACT  # the EU's cannot
        and not definition.modifier
        and defs.uses(source) == 1
        and source.type is _result_type(inst)
        and defs.values.is_value(result)
    ):
        defs.put(defs.site(source), attrs.evolve(definition, results=(result,), saturate=True))
        defs.put(site, None)


def _may_set_flag(inst: Instruction) -> bool:
    if inst.modifier or not inst.opcode.has(Trait.SETS_FLAG):
        return False
    if inst.opcode in (CONVERT, LEADING_ZEROS):
        return False
    types = value_types(inst)
    # The EU may test an integer product, or a negated unsigned value, before it has wrapped.
    if (inst.opcode is MUL and types[0].is_integer) or _negates_unsigned(inst):
        return False
    return all(type.size in (2, 4) for type in types)


def _negates_unsigned(inst: Instruction) -> bool:
    return any(
        not isinstance(source, Imm)
        and source.type.is_integer
        and not source.type.is_signed
        and source.negate != (inst.opcode is SUB and position == 1)
        for position, source in enumerate(_sources(inst))
    )


def _is_clear(between: list[Instruction | None], flag: VFlag) -> bool:
    """Whether these instructions leave the flag alone, and need no new one beside it."""
    return not any(
        flag in inst.reads() or inst.modifier or any(isinstance(r, VFlag) for r in inst.results)
        for inst in between
        if inst is not None
    )


def _fold_condition(defs: _DefUse, site: _Site, inst: Instruction) -> None:
    """Turns a comparison with zero into the conditional modifier of the value's definition."""
    if inst.opcode is not CMP or not isinstance(inst.results[0], Null) or not is_bare(inst):
        return
    (value, zero), modifier = _sources(inst), inst.modifier
    assert modifier is not None
    if not isinstance(zero, Imm) or zero.value != 0 or not isinstance(modifier.flag, VFlag):
        return
    definition = defs.definition(value)
    if not definition or not _may_set_flag(definition) or modifier.condition is Condition.un:
        return
    type = _result_type(definition)
    either_sign = modifier.condition in (Condition.eq, Condition.ne)
    if type is not value.type and not (either_sign and type.is_integer and value.type.is_integer):
        return
    (block, start), end = defs.site(value), site[1]
    if block != site[0] or end - start - 1 > _MOST_BETWEEN:
        return
    if not _is_clear(defs.code[block][start + 1 : end], modifier.flag):
        return
    # A three-source instruction must write a register.
    is_read = defs.uses(value) > 1 or definition.opcode is FMA
    results = definition.results if is_read else (Null(type),)
    defs.put((block, start), attrs.evolve(definition, results=results, modifier=modifier))
    defs.put(site, None)


def _fold_truth(defs: _DefUse, site: _Site, inst: Instruction, e: Editor) -> Instruction:
    """Turns a choice of 1 or -1 against 0 into the mask that its comparison can give."""
    if inst.opcode is not SELECT or not is_bare(inst) or _result_type(inst) not in (u32, i32):
        return inst
    (flag, yes, no), type = inst.sources, _result_type(inst)
    if not (isinstance(yes, Imm) and isinstance(no, Imm) and (origin := defs.comparison(flag))):
        return inst
    test = defs.code[origin[0]][origin[1]]
    if not test or origin[0] != site[0] or not isinstance(test.results[0], Null):
        return inst
    is_inverted = not yes.bits
    yes, no = (no, yes) if is_inverted else (yes, no)
    if no.bits or yes.bits not in (1, type.all_ones) or not defs.values.is_value(inst.results[0]):
        return inst
    if test.opcode is not CMP or any(source.type.size != type.size for source in _sources(test)):
        return inst
    if defs.uses(flag) > 1:  # a mask would keep a uniform flag from serving all lanes
        return inst
    if is_inverted:
        if not (test.modifier and (condition := opposite(test))):
            return inst
        test = attrs.evolve(test, modifier=attrs.evolve(test.modifier, condition=condition))
    mask = e.register(type)
    defs.add_value(origin, attrs.evolve(test, results=(mask,)))
    inst = attrs.evolve(inst, opcode=MOV, sources=(-mask if yes.bits == 1 else mask,))
    defs.put(site, inst)
    return inst


def _fold_modifiers(program: Program) -> Program:
    defs, editor = _DefUse(program), Editor(program)
    for site, inst in defs.instructions():
        if program.float_mode and any(map(program.float_mode.flushes, value_types(inst))):
            # A modifier flushes in a move of its own, but not on a select, nor if it cancels.
            if inst.opcode not in (MOV, SELECT):
                defs.put(site, _fold_source_modifiers(defs, inst))
            continue
        folded = _fold_widening(defs, _fold_source_modifiers(defs, inst))
        if folded is not inst:
            defs.put(site, folded)
        folded = _fold_truth(defs, site, folded, editor)
        _fold_saturation(defs, site, folded)
        _fold_condition(defs, site, folded)
    return editor.finish(defs.blocks())


fuse_modifiers = Pass("fuse-modifiers", _fold_modifiers, needs=Property.CALLS, gives=Property.TYPES)
