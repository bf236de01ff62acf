"""Emits scalar operations, folding constants. Each result is a new register, written once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias, cast

from ir.build.builder import PlacedBuilder
from ir.build.emitter import BlockEmitter
from ir.domains import DOMAINS
from ir.folding import fold, fold_comparison
from ir.identities import (
    Form,
    Number,
    Truth,
    simplify_integer,
    simplify_logic,
    simplify_not,
    simplify_select,
)
from ir.instruction import ConditionalModifier, Instruction
from ir.mixed_types import SHIFTS
from ir.opcodes import OPCODES, Trait
from ir.operands import FlagImm, Format, Imm, Null, Operand, Register, VFlag, VReg
from ir.program import MAX_INLINED_INSTRUCTIONS
from ir.types import Type

Scalar: TypeAlias = Number | Truth

TRUE, FALSE = FlagImm(True), FlagImm(False)

_PYTHON_NUMBERS = (int, float)


class MalformedError(Exception):
    """The instruction being translated is not valid SPIR-V. The translator adds its place."""


class FeatureError(Exception):
    """The instruction uses the named feature, which gen9sim lacks.

    The translator adds its place.
    """


def view(number: Register | Imm, type: Type) -> Number:
    """The same bits as another type of the same size."""
    assert isinstance(number, (VReg, Imm))
    if number.type is type:
        return number
    if number.type.size != type.size:
        raise MalformedError(f"an operand is {number.type} where {type} is needed")
    return Imm(number.bits, type) if isinstance(number, Imm) else VReg(number.index, type)


class Scalars(BlockEmitter):
    """The emitter of SPIR-V and of GLSL's functions.

    It folds constants, and refuses operands that do not match.
    A Python number stands for a constant of the first operand's type.
    """

    def __init__(self, builder: PlacedBuilder, block: str) -> None:
        super().__init__(builder, block)
        self.emitted = 0
        self.in_function = False  # else every result must be a constant

    def _append(self, instruction: Instruction) -> None:
        self.emitted += 1
        self.builder.append(self.block, instruction)

    def need_room(self, instructions: int = 0) -> None:
        """Refuses a shader that would grow past the limit with so many more instructions."""
        if self.emitted + instructions > MAX_INLINED_INSTRUCTIONS:
            raise FeatureError(f"more than {MAX_INLINED_INSTRUCTIONS:,} instructions")

    def truth(self, opcode: str, *sources: Operand) -> VFlag:
        """Emits an opcode whose result is a new flag."""
        result = self.builder.add_flag()
        self.emit(opcode, result, *sources)
        return result

    def op(self, name: str, a: Register | Imm | float, *others: Register | Imm | float) -> Number:
        """Emits or folds an arithmetic opcode.

        Integer operands take the signedness of the first.
        """
        sources = _alike((a, *others), keep_last=name in SHIFTS)
        type, mode = sources[0].type, self.float_mode
        constants = [source for source in sources if isinstance(source, Imm)]
        if len(constants) == len(sources) and (folded := fold(name, type, constants, mode=mode)):
            return folded
        if type.is_integer and len(sources) == 2:
            if isinstance(sources[0], Imm) and OPCODES[name].has(Trait.COMMUTATIVE):
                sources.reverse()
            first, last = sources
            if isinstance(last, Imm) and (simpler := simplify_integer(name, type, first, last)):
                if not isinstance(simpler, Form):
                    return simpler
                return self.value(simpler.name, type, *simpler.sources)
        return self.value(name, type, *sources)

    def within(self, domain: str, result: Number, *operands: Register | Imm) -> Number:
        """A result that is undefined for operands outside a domain. Call it right after its op."""
        if not DOMAINS[domain].takes([operand.type for operand in operands]):
            raise MalformedError("its operands do not fit it")
        if not self.in_function or DOMAINS[domain].surely_holds(result.type, operands):
            return result
        return self.value("domain", result.type, result, Format(domain), *operands)

    def view(self, a: Register | Imm, type: Type) -> Number:
        return view(a, type)

    def convert(self, a: Register | Imm, type: Type) -> Number:
        if a.type is type or (a.type.is_integer and type.is_integer and a.type.size == type.size):
            return view(a, type)
        folded = fold("convert", type, [a], mode=self.float_mode) if isinstance(a, Imm) else None
        return folded or self.value("convert", type, a)

    def test(self, condition: str, a: Register | Imm | float, b: Register | Imm | float) -> Truth:
        """Emits or folds a comparison. `condition` is eq, ne, gt, ge, lt, le or un."""
        x, y = _alike((a, b))
        if isinstance(x, Imm) and isinstance(y, Imm):
            return FlagImm(fold_comparison(condition, x, y, self.float_mode))
        flag = self.builder.add_flag()
        self.emit("cmp", Null(), x, y, modifier=ConditionalModifier(condition, flag))
        return flag

    def equals(self, a: Number, constant: int) -> Truth:
        """A quick `test` for an integer, such as part of a pointer, that is mostly known."""
        if isinstance(a, Imm):
            return TRUE if a.bits == constant & a.type.all_ones else FALSE
        return self.test("eq", a, constant)

    def select(
        self, condition: Operand, a: Register | Imm | float, b: Register | Imm | float
    ) -> Number:
        x, y = _alike((a, b))
        return simplify_select(condition, x, y) or self.value("select", x.type, condition, x, y)

    def invert(self, a: Truth) -> Truth:
        return simplify_not(a) or self.logic("not", a)

    def combine(self, name: str, a: Truth, b: Truth) -> Truth:
        """Emits or folds the `and`, `or` or `xor` of two flags."""
        simpler = simplify_logic(name, a, b)
        if isinstance(simpler, Form):
            return self.truth(simpler.name, *simpler.sources)
        return simpler or self.logic(name, a, b)

    def dot(self, a: Sequence[Number], b: Sequence[Number]) -> Number:
        """A dot product, summed from the first component on, with each step rounded."""
        total, *rest = (self.op("mul", x, y) for x, y in zip(a, b, strict=True))
        for product in rest:
            total = self.op("add", total, product)
        return total


def _alike(operands: Sequence[Register | Imm | float], keep_last: bool = False) -> list[Number]:
    """Gives some operands, which may be Python numbers, the type of the first."""
    type = next(x.type for x in operands if not isinstance(x, _PYTHON_NUMBERS))
    given = [Imm.of(x, type) if isinstance(x, _PYTHON_NUMBERS) else x for x in operands]
    numbers = cast("list[Number]", given)
    for number in numbers:
        if number.type.is_float != type.is_float:
            raise MalformedError("its operands mix integers and floats")
    for at in range(len(numbers) - keep_last):
        numbers[at] = view(numbers[at], type)
    return numbers


def flat(value: Any) -> Iterator[Any]:
    """The scalars and pointers of a value, in order."""
    if isinstance(value, tuple):
        for member in value:
            yield from flat(member)
    else:
        yield value
