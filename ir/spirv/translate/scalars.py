"""Emits scalar operations, folding constants. Each result is a new register, written once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from ir.build.builder import Builder
from ir.folding import fold, fold_comparison
from ir.instruction import ConditionalModifier
from ir.limits import MAX_INLINED_INSTRUCTIONS
from ir.opcodes import OPCODES
from ir.operands import Flag, FlagImm, Imm, Null, Operand, VFlag, VReg
from ir.types import Type

Number: TypeAlias = VReg | Imm  # never with a source modifier
Truth: TypeAlias = VFlag | FlagImm
Scalar: TypeAlias = Number | Truth

TRUE, FALSE = FlagImm(True), FlagImm(False)

# For these, x op identity is x, on integers.
_IDENTITIES = {"add": 0, "sub": 0, "mul": 1, "shl": 0, "shr": 0, "asr": 0, "or": 0, "xor": 0}
_COMMUTATIVE = ("add", "mul", "and", "or", "xor")
_PYTHON_NUMBERS = (int, float)


class MalformedError(Exception):
    """The instruction being translated is not valid SPIR-V. The translator adds its place."""


class FeatureError(Exception):
    """It uses the named feature, which gen9sim lacks. The translator adds its place."""


def view(number: Number, type: Type) -> Number:
    """The same bits as another type of the same size."""
    if number.type is type:
        return number
    if number.type.size != type.size:
        raise MalformedError(f"an operand is {number.type} where {type} is needed")
    return Imm(number.bits, type) if isinstance(number, Imm) else VReg(number.index, type)


class Scalars:
    """Appends to `block`. A Python number stands for a constant of the first operand's type."""

    def __init__(self, builder: Builder, block: str) -> None:
        self.builder = builder
        self.block = block
        self.emitted = 0
        self.volatile = False  # whether the accesses that it emits are
        self.may_contract = False  # the float sums and products emitted from now on

    def need_room(self, instructions: int = 0) -> None:
        if self.emitted + instructions > MAX_INLINED_INSTRUCTIONS:
            raise FeatureError(f"more than {MAX_INLINED_INSTRUCTIONS:,} instructions")

    def emit(
        self,
        opcode: str,
        results: Operand | Sequence[Operand] = (),
        *sources: Operand,
        predicate: Flag | None = None,
        modifier: ConditionalModifier | None = None,
        saturate: bool = False,
        contract: bool = False,
    ) -> None:
        self.emitted += 1
        self.builder.emit(
            self.block,
            opcode,
            results,
            *sources,
            predicate=predicate,
            modifier=modifier,
            saturate=saturate,
            contract=contract,
            volatile=self.volatile and OPCODES[opcode].is_access,
        )

    def value(self, opcode: str, type: Type, *sources: Operand) -> VReg:
        """Any opcode with one numeric result."""
        result = self.builder.add_register(type)
        contract = self.may_contract and type.is_float and opcode in ("add", "sub", "mul")
        self.emit(opcode, result, *sources, contract=contract)
        return result

    def truth(self, opcode: str, *sources: Operand) -> VFlag:
        result = self.builder.add_flag()
        self.emit(opcode, result, *sources)
        return result

    def op(self, name: str, *operands: Number | float) -> Number:
        """An arithmetic opcode. Integer operands take the signedness of the first."""
        sources = _alike(operands, keep_last=name in ("shl", "shr", "asr"))
        type = sources[0].type
        constants = [source for source in sources if isinstance(source, Imm)]
        if len(constants) == len(sources) and (folded := fold(name, type, constants)):
            return folded
        if type.is_integer and len(sources) == 2:
            if name in _COMMUTATIVE and isinstance(sources[0], Imm):
                sources.reverse()
            if isinstance(sources[1], Imm):
                bits = sources[1].bits
                if _IDENTITIES.get(name) == bits:
                    return sources[0]
                if name == "mul" and bits.bit_count() == 1:
                    name, sources[1] = "shl", Imm.of(bits.bit_length() - 1, type)
        return self.value(name, type, *sources)

    def negate(self, a: Number) -> Number:
        if isinstance(a, VReg):
            return self.value("mov", a.type, -a)
        sign = 1 << a.type.bits - 1
        return Imm(a.bits ^ sign, a.type) if a.type.is_float else Imm.of(-a.value, a.type)

    def absolute(self, a: Number) -> Number:
        if isinstance(a, VReg):
            return self.value("mov", a.type, abs(a))
        magnitude = a.type.all_ones >> 1
        return Imm(a.bits & magnitude, a.type) if a.type.is_float else Imm.of(abs(a.value), a.type)

    def convert(self, a: Number, type: Type) -> Number:
        """The same value in another type."""
        if a.type is type or (a.type.is_integer and type.is_integer and a.type.size == type.size):
            return view(a, type)
        folded = fold("convert", type, [a]) if isinstance(a, Imm) else None
        return folded or self.value("convert", type, a)

    def compare(self, condition: str, a: Number | float, b: Number | float) -> Truth:
        """`condition` is eq, ne, gt, ge, lt, le or un."""
        x, y = _alike((a, b))
        if isinstance(x, Imm) and isinstance(y, Imm):
            return FlagImm(fold_comparison(condition, x, y))
        flag = self.builder.add_flag()
        self.emit("cmp", Null(), x, y, modifier=ConditionalModifier(condition, flag))
        return flag

    def equals(self, a: Number, constant: int) -> Truth:
        """A quick `compare` for an integer, such as part of a pointer, that is mostly known."""
        if isinstance(a, Imm):
            return TRUE if a.bits == constant & a.type.all_ones else FALSE
        return self.compare("eq", a, constant)

    def select(self, condition: Truth, a: Number | float, b: Number | float) -> Number:
        x, y = _alike((a, b))
        if isinstance(condition, FlagImm):
            return x if condition.value else y
        return self.value("select", x.type, condition, x, y)

    def invert(self, a: Truth) -> Truth:
        return FlagImm(not a.value) if isinstance(a, FlagImm) else self.truth("flag_not", a)

    def logic(self, name: str, a: Truth, b: Truth) -> Truth:
        """`name` is and, or or xor."""
        if isinstance(a, FlagImm):
            a, b = b, a
        if not isinstance(b, FlagImm):
            return self.truth(f"flag_{name}", a, b)
        if name == "xor":
            return self.invert(a) if b.value else a
        return a if b.value == (name == "and") else b

    def dot(self, a: Sequence[Number], b: Sequence[Number]) -> Number:
        """Of floats, summed from the first component on, with each step rounded."""
        total, *rest = (self.op("mul", x, y) for x, y in zip(a, b, strict=True))
        for product in rest:
            total = self.op("add", total, product)
        return total


def _alike(operands: Sequence[Any], keep_last: bool = False) -> list[Number]:
    """Numbers, or Python's, as numbers of the first one's type."""
    type = next(x.type for x in operands if not isinstance(x, _PYTHON_NUMBERS))
    numbers = [Imm.of(x, type) if isinstance(x, _PYTHON_NUMBERS) else x for x in operands]
    for number in numbers:
        if number.type.is_float != type.is_float:
            raise MalformedError("its operands mix integers and floats")
    for at in range(len(numbers) - keep_last):
        numbers[at] = view(numbers[at], type)
    return numbers
