"""The builder's methods for GLSL's built-in functions, from the SPIR-V reader's own formulas."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from ir import opcodes
from ir.build.builder import PlacedBuilder
from ir.build.glsl import INSTRUCTIONS, core
from ir.build.glsl.signatures import SHORT_FLOATS, map_leaves
from ir.build.kernel import arithmetic
from ir.build.kernel.draft import Cell, Draft, Source, Use, ValueType, misuse
from ir.build.kernel.operands import Signature, fresh, type_for
from ir.build.kernel.values import Operand, Value, wrap
from ir.build.kernel.vectors import Vector, componentwise, vector_of
from ir.build.scalars import Scalars
from ir.build.term import Term
from ir.instruction import Instruction
from ir.location import caller_location
from ir.operands import Imm, VFlag, VReg
from ir.types import FLOAT_TYPES, INTEGER_TYPES, Type, f32, i32, u32


class _Expansion(Scalars):
    """An emitter that adds one formula to a draft."""

    def __init__(self, draft: Draft) -> None:
        super().__init__(PlacedBuilder(float_mode=draft.float_mode), "")
        self._draft, self._location = draft, caller_location()
        self._cells: dict[tuple[type, int], Cell] = {}

    def operand(self, thing: object, type: Type) -> VReg | Imm:
        """A value or a number as an operand of the formula."""
        source = arithmetic.snapshot(self._draft, thing, type)._source
        if isinstance(source, Imm):
            return source
        assert isinstance(source, Use)
        register = self.register(type)
        self._cells[VReg, register.index] = source.cell
        return register

    def result(self, operand: Any) -> Value:
        """An operand of the formula as a value."""
        type: ValueType = getattr(operand, "type", bool)
        return Value(self._draft, type, self._source(operand), self._draft.scope)

    def _source(self, operand: Any) -> Any:
        if not isinstance(operand, VReg | VFlag):
            return operand
        key = type(operand), operand.index
        if key not in self._cells:
            self._cells[key] = fresh(getattr(operand, "type", bool), self._location).cell
        if isinstance(operand, VFlag):
            return Use(self._cells[key], bool)
        return Use(self._cells[key], operand.type, operand.negate, operand.absolute)

    def _append(self, instruction: Instruction) -> None:
        modifier = instruction.modifier
        results = [*map(self._source, (modifier.flag,) if modifier else instruction.results)]
        sources: list[Source] = [*map(self._source, instruction.sources)]
        condition = modifier.condition if modifier else None
        self._draft.emit(instruction.opcode, results, sources, self._location, condition)


def _expand(draft: Draft, name: str, *operands: tuple[Any, Type]) -> Any:
    """Emits an instruction of GLSL.std.450. Each operand comes with the type of its scalars."""
    e = _Expansion(draft)

    def term(thing: object, type: Type) -> Any:
        if isinstance(thing, Vector):
            return tuple(term(component, type) for component in thing)
        return Term(e, e.operand(thing, type))

    # Only an exponent or the number of a bit has a type that the operands leave open.
    result = INSTRUCTIONS[name](tuple(term(*operand) for operand in operands), [i32])
    return map_leaves(lambda term: e.result(term.operand), result)


def _named(name: str, summary: str, method: Callable[..., Any]) -> Callable[..., Any]:
    method.__name__, method.__qualname__, method.__doc__ = name, name, summary
    return method


def _function(
    call: str, instruction: str, summary: str, types: Sequence[Type] = SHORT_FLOATS
) -> Callable[..., Any]:
    """The method for an instruction whose operands have one type. `call` is as "atan2(y, x)"."""
    name, count = call.partition("(")[0], call.count(",") + 1

    def method(self: GlslFunctions, *operands: Operand) -> Any:
        if len(operands) != count:
            raise misuse(f"{name} is given {len(operands)} operands; write k.{call}")
        type = type_for(Signature(name, types), operands)
        return _expand(self._draft, instruction, *((x, type) for x in operands))

    return componentwise(_named(name, f"{call}: {summary}", method))


def _pack(name: str, instruction: str, count: int) -> Callable[..., Value]:
    def method(self: GlslFunctions, v: Sequence[Operand], /) -> Value:
        vector = vector_of(self._draft, v, f32, count)
        return _expand(self._draft, instruction, (vector, f32))  # type: ignore[no-any-return]

    return _named(name, f"Packs {count} f32 components into a u32, the first lowest.", method)


def _unpack(name: str, instruction: str) -> Callable[..., Vector]:
    def method(self: GlslFunctions, x: Operand, /) -> Vector:
        return Vector(_expand(self._draft, instruction, (x, u32)))

    return _named(name, f"The vector of f32 that `{name[2:]}` packed into a u32.", method)


class GlslFunctions:
    """The functions of GLSL that take Gen9 several instructions."""

    _draft: Draft

    exp = _function("exp(x)", "Exp", "e to the power of x.")
    log = _function("log(x)", "Log", "the natural logarithm.")
    tan = _function("tan(x)", "Tan", "the tangent.")
    asin = _function("asin(x)", "Asin", "the inverse sine.")
    acos = _function("acos(x)", "Acos", "the inverse cosine.")
    atan = _function("atan(x)", "Atan", "the inverse tangent.")
    atan2 = _function("atan2(y, x)", "Atan2", "the angle of a point, from -pi to pi.")
    sinh = _function("sinh(x)", "Sinh", "the hyperbolic sine.")
    cosh = _function("cosh(x)", "Cosh", "the hyperbolic cosine.")
    tanh = _function("tanh(x)", "Tanh", "the hyperbolic tangent.")
    asinh = _function("asinh(x)", "Asinh", "the inverse hyperbolic sine.")
    acosh = _function("acosh(x)", "Acosh", "the inverse hyperbolic cosine.")
    atanh = _function("atanh(x)", "Atanh", "the inverse hyperbolic tangent.")
    radians = _function("radians(x)", "Radians", "x degrees in radians.")
    degrees = _function("degrees(x)", "Degrees", "x radians in degrees.")
    round = _function("round(x)", "Round", "the nearest whole float; a tie is even.", FLOAT_TYPES)
    mix = _function("mix(x, y, a)", "FMix", "x * (1 - a) + y * a.", FLOAT_TYPES)
    step = _function("step(edge, x)", "Step", "0 where x < edge, and 1 elsewhere.", FLOAT_TYPES)
    smoothstep = _function(
        "smoothstep(low, high, x)", "SmoothStep", "a smooth rise from 0 to 1.", FLOAT_TYPES
    )
    modf = _function("modf(x)", "ModfStruct", "the fraction and the whole part.", FLOAT_TYPES)
    frexp = _function("frexp(x)", "FrexpStruct", "the significand and exponent.", FLOAT_TYPES)
    find_lsb = _function("find_lsb(x)", "FindILsb", "the lowest set bit, or -1.", INTEGER_TYPES)

    pack_half2x16 = _pack("pack_half2x16", "PackHalf2x16", 2)
    pack_snorm2x16 = _pack("pack_snorm2x16", "PackSnorm2x16", 2)
    pack_unorm2x16 = _pack("pack_unorm2x16", "PackUnorm2x16", 2)
    pack_snorm4x8 = _pack("pack_snorm4x8", "PackSnorm4x8", 4)
    pack_unorm4x8 = _pack("pack_unorm4x8", "PackUnorm4x8", 4)
    unpack_half2x16 = _unpack("unpack_half2x16", "UnpackHalf2x16")
    unpack_snorm2x16 = _unpack("unpack_snorm2x16", "UnpackSnorm2x16")
    unpack_unorm2x16 = _unpack("unpack_unorm2x16", "UnpackUnorm2x16")
    unpack_snorm4x8 = _unpack("unpack_snorm4x8", "UnpackSnorm4x8")
    unpack_unorm4x8 = _unpack("unpack_unorm4x8", "UnpackUnorm4x8")

    def _core(
        self, name: str, types: Sequence[Type], formula: Callable[..., Any], *operands: Operand
    ) -> Any:
        e, type = _Expansion(self._draft), type_for(Signature(name, types), operands)
        return map_leaves(e.result, formula(e, *(e.operand(x, type) for x in operands)))

    @componentwise
    def isnan(self, x: Operand, /) -> Any:
        """Whether a float is a NaN."""
        return self._core("isnan", FLOAT_TYPES, core.is_nan, x)

    @componentwise
    def isinf(self, x: Operand, /) -> Any:
        """Whether a float is an infinity."""
        return self._core("isinf", FLOAT_TYPES, core.is_infinite, x)

    @componentwise
    def isfinite(self, x: Operand, /) -> Any:
        """Whether a float is neither an infinity nor a NaN."""
        return self._core(
            "isfinite", FLOAT_TYPES, lambda e, a: e.test("lt", e.absolute(a), math.inf), x
        )

    @componentwise
    def mod(self, x: Operand, y: Operand, /) -> Any:
        """Gives x - y * floor(x / y) for floats, with each step rounded."""
        return self._core("mod", FLOAT_TYPES, core.float_remainder("floor"), x, y)

    @componentwise
    def add_carry(self, x: Operand, y: Operand, /) -> Any:
        """The sum of unsigned integers, and its carry as 1 or 0."""
        return self._core("add_carry", _UNSIGNED, core.add_with_carry, x, y)

    @componentwise
    def sub_borrow(self, x: Operand, y: Operand, /) -> Any:
        """The difference of unsigned integers, and its borrow as 1 or 0."""
        return self._core("sub_borrow", _UNSIGNED, core.subtract_with_borrow, x, y)

    @componentwise
    def sign(self, x: Operand, /) -> Any:
        """Gives -1, 0 or 1, in the type of x. A NaN stays a NaN."""
        draft, type = self._draft, type_for(Signature("sign", tuple(Type)), (x,))
        if type.is_float:
            sign = _expand(draft, "FSign", (x, type))
            return wrap(arithmetic.select(draft, self.isnan(x), x, sign))
        if type.is_signed:
            return _expand(draft, "SSign", (x, type))
        return wrap(arithmetic.apply(draft, opcodes.MIN, x, 1))

    @componentwise
    def ldexp(self, x: Operand, exponent: Operand, /) -> Any:
        """Gives x * 2 ** exponent, for an integer exponent."""
        type = type_for(Signature("ldexp", FLOAT_TYPES), (x,))
        held = type_for(Signature("ldexp's exponent", INTEGER_TYPES), (exponent,))
        if not held.is_signed:  # the formula takes it as signed
            most = min(held.highest, i32.highest)
            exponent = wrap(arithmetic.apply(self._draft, opcodes.MIN, exponent, most)).cast(i32)
        return _expand(self._draft, "Ldexp", (x, type), (exponent, held if held.is_signed else i32))

    @componentwise
    def find_msb(self, x: Operand, /) -> Any:
        """The highest bit that is set or, in a negative number, clear; -1 if there is none."""
        type = type_for(Signature("find_msb", INTEGER_TYPES), (x,))
        return _expand(self._draft, "FindSMsb" if type.is_signed else "FindUMsb", (x, type))

    @componentwise
    def bitfield_extract(self, x: Operand, offset: Operand, count: Operand, /) -> Any:
        """The `count` bits from bit `offset` up. A signed type extends their sign."""
        type = type_for(Signature("bitfield_extract", INTEGER_TYPES), (x,))
        formula = core.extract_signed if type.is_signed else core.extract_unsigned
        return self._bit_field(formula, type, (x,), offset, count)

    @componentwise
    def bitfield_insert(self, x: Operand, bits: Operand, offset: Operand, count: Operand, /) -> Any:
        """Gives x with the `count` lowest of `bits` in the place of those from bit `offset` up."""
        type = type_for(Signature("bitfield_insert", INTEGER_TYPES), (x, bits))
        return self._bit_field(core.insert_field, type, (x, bits), offset, count)

    def _bit_field(
        self, formula: Callable[..., Any], type: Type, data: Sequence[Operand], *field: Operand
    ) -> Value:
        e, unsigned = _Expansion(self._draft), type.unsigned
        e.in_function = True  # so that `sim.check` reports a field that leaves its integer
        types = [type_for(Signature("a bit field's place", INTEGER_TYPES), (n,)) for n in field]
        place = [e.view(e.operand(n, t), t.unsigned) for n, t in zip(field, types, strict=True)]
        if sum(n.bits for n in place if isinstance(n, Imm)) > type.bits:
            raise misuse(f"this bit field leaves {type!r}; keep offset + count within {type.bits}")
        operands = [e.view(e.operand(x, type), unsigned) for x in data]
        return e.result(e.view(core.bit_field(formula)(e, *operands, *place), type))

    def dot(self, a: Sequence[Operand], b: Sequence[Operand], /) -> Value:
        """The sum of the products of two vectors' components, from the first on."""
        return (a if isinstance(a, Vector) else vector_of(self._draft, a)).dot(b)

    def length(self, v: Sequence[Operand], /) -> Value:
        """The Euclidean length of a vector of floats."""
        return self._geometry("Length", None, v)  # type: ignore[no-any-return]

    def normalize(self, v: Sequence[Operand], /) -> Vector:
        """A vector of floats, divided by its length."""
        return Vector(self._geometry("Normalize", None, v))

    def cross(self, a: Sequence[Operand], b: Sequence[Operand], /) -> Vector:
        """The cross product of two vectors of 3 floats."""
        return Vector(self._geometry("Cross", 3, a, b))

    def _geometry(self, instruction: str, count: int | None, *operands: Sequence[Operand]) -> Any:
        first = vector_of(self._draft, operands[0], None, count)
        type = type_for(Signature(instruction.lower(), FLOAT_TYPES), first)
        vectors = [(vector_of(self._draft, v, type, count), type) for v in operands]
        return _expand(self._draft, instruction, *vectors)


_UNSIGNED = tuple(type for type in INTEGER_TYPES if not type.is_signed)
