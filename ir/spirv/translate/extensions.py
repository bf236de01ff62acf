"""Extended instruction sets, debugPrintf among them, and instructions that look across lanes."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ir.build.scalars import FeatureError, MalformedError, Scalar, Scalars, view
from ir.formats import FormatError, pieces
from ir.identities import Number
from ir.location import Location
from ir.operands import FlagImm, Format, Imm, VFlag, VReg
from ir.spirv.enums import Scope
from ir.spirv.module import NOTE_SETS, Inst
from ir.spirv.translate import subgroup
from ir.spirv.translate.derivatives import derivative
from ir.spirv.translate.glsl import extended
from ir.spirv.translate.glsl_text import DEBUG_INFO
from ir.spirv.translate.memory import CODE, CodeContext
from ir.spirv.translate.ordering import MemoryOperands
from ir.spirv.translate.types import leaves
from ir.spirv.translate.values import Value, components, each
from ir.spirv.translate.variables import DEBUG_LINE, debug_location
from ir.types import u32, u64

_AS_STRUCT = {35: 36, 51: 52}  # Modf and Frexp, which give their second result through a pointer
_DEBUG_PRINTF = ("NonSemantic.DebugPrintf", 1)


@CODE.of("Line")
def _line(context: CodeContext, inst: Inst) -> None:
    context.line = Location(context.module.string(inst.operands[0]), inst.operands[1])


@CODE.of("NoLine")
def _no_line(context: CodeContext, inst: Inst) -> None:
    context.line = None


@CODE.of("Nop", "AssumeTrueKHR", "LifetimeStart", "LifetimeStop", "SelectionMerge", "LoopMerge")
def _nothing(context: CodeContext, inst: Inst) -> None:
    """Skips a hint, or a merge instruction, which is read with its block's terminator."""


@CODE.of("ExtInst", "ExtInstWithForwardRefsKHR")
def _extended(context: CodeContext, inst: Inst) -> Value:
    name, number = context.module.string(inst.operands[0]), inst.operands[1]
    if name.startswith(DEBUG_INFO) and number == DEBUG_LINE:
        context.line = debug_location(context, *inst.operands[2:4])
    if context.loops and (variable := context.variables.declared_unset(inst)):
        context.variables.forget(context.value(variable))
    if (name, number) == _DEBUG_PRINTF:
        if context.module.definitions[inst.operands[2]].name != "String":
            raise MalformedError("its format must be an OpString")
        _debug_printf(context.s, context.module.string(inst.operands[2]), context.operands(inst, 3))
    if name.startswith(NOTE_SETS):
        return None
    if name != "GLSL.std.450":
        raise FeatureError(f"the instruction set {name}")
    args = context.operands(inst, 2)
    types = [type for _, type in leaves(context.result_type(inst)) if type]
    if number not in _AS_STRUCT:
        return extended(context.s, number, args, types)
    pointer = args.pop()
    types += [type for _, type in leaves(pointer.type) if type]
    first, second = extended(context.s, _AS_STRUCT[number], args, types)
    with context.accessing(inst.operands[-1], MemoryOperands()):
        context.access.store(pointer, second)
    return first


@CODE.of(*subgroup.OPERATIONS)
def _subgroup(context: CodeContext, inst: Inst) -> Value:
    words = list(inst.operands)
    if inst.name not in subgroup.WITHOUT_SCOPE and context.integer(words.pop(0)) != Scope.Subgroup:
        raise FeatureError("a group operation of another scope than the subgroup")
    operation = words.pop(0) if inst.name in subgroup.TAKES_GROUP_OPERATION else None
    return subgroup.subgroup_operation(
        context.s, inst.name, operation, [*map(context.value, words)]
    )


@CODE.of(*(op + how for op in ("DPdx", "DPdy", "Fwidth") for how in ("", "Fine", "Coarse")))
def _derivative(context: CodeContext, inst: Inst) -> Value:
    s, fine = context.s, inst.name.endswith("Fine")

    def apply(value: Number) -> Number:
        if inst.name.startswith("DPd"):
            return derivative(context, value, "xy".index(inst.name[3]), fine)
        return s.op("add", *(s.absolute(derivative(context, value, a, fine)) for a in (0, 1)))

    return each(apply, *context.operands(inst))


@CODE.of("ReadClockKHR")
def _read_clock(context: CodeContext, inst: Inst) -> Value:
    """Reads a clock that ticks once for each reading, so that every run gives the same values."""
    if context.integer(inst.operands[0]) != Scope.Subgroup:
        raise FeatureError("a clock of another scope than the subgroup, which Gen9 lacks")
    s, clock = context.s, context.variables.clock
    now = s.op("add", s.value("reduce_max", u32, clock, 0), 1)
    s.copy(clock, now)
    return (now, Imm.of(0)) if context.result_type(inst).scalars == 2 else s.convert(now, u64)


# NonSemantic.DebugPrintf

_CONVERSION = re.compile(
    r"%(?P<flags>[-+ #0]*)(?P<width>[0-9]*)(?P<precision>\.[0-9]*)?"
    r"(?:v(?P<length>[234]))?l{0,2}(?P<letter>ul|.?)",
    re.DOTALL,
)
_SIGNED, _UNSIGNED, _FLOAT = ("d", "i"), ("u", "ul", "o", "x", "X"), tuple("eEfFgG")


def _debug_printf(s: Scalars, text: str, args: Sequence[Value]) -> None:
    """Emits a debugPrintf as a `print`.

    It takes C's conversions, with `vN` for vectors. As in C, values past the last conversion are
    ignored.
    """
    text = text.removesuffix("\n")  # a print ends its own line
    remaining = iter(args)
    values: list[Scalar] = []

    def fields(conversion: re.Match[str]) -> str:
        if conversion[0] == "%%":
            return "%"
        if conversion["letter"] not in (*_SIGNED, *_UNSIGNED, *_FLOAT):
            raise _refusal(conversion)
        if (arg := next(remaining, None)) is None:
            raise _refusal(conversion, " with no value")
        if len(scalars := components(arg)) != int(conversion["length"] or 1):
            raise _refusal(conversion, f" of a value with {len(scalars)} components")
        values.extend(_as_converted(conversion, scalar) for scalar in scalars)
        # "%ul" is a 64-bit value, or any other and then the letter.
        is_long = isinstance(last := values[-1], VReg | Imm) and last.type.bits == 64
        letter = "l" if conversion["letter"] == "ul" and not is_long else ""
        return ", ".join([f"{{:{_spec(conversion)}}}"] * len(scalars)) + letter

    format = _CONVERSION.sub(fields, text.replace("{", "{{").replace("}", "}}"))
    try:
        pieces(format, [getattr(value, "type", None) for value in values])
    except FormatError as error:
        raise FeatureError(f"this debugPrintf format: {error}") from None
    s.emit("print", (), Format(format), *values)


def _refusal(conversion: re.Match[str], detail: str = "") -> FeatureError:
    return FeatureError(f"the debugPrintf conversion {conversion[0]!r}{detail}")


def _as_converted(conversion: re.Match[str], value: Value) -> Scalar:
    letter = conversion["letter"]
    if isinstance(value, VFlag | FlagImm):
        return value
    if not isinstance(value, VReg | Imm):
        raise _refusal(conversion, " of what is not a number")
    if value.type.is_float != (letter in _FLOAT):
        raise _refusal(conversion, f" of a value of type {value.type}")
    if value.type.is_float:
        return value
    return view(value, value.type.signed if letter in _SIGNED else value.type.unsigned)


def _spec(conversion: re.Match[str]) -> str:
    flags, width, letter = conversion["flags"], conversion["width"], conversion["letter"]
    precision = conversion["precision"] or ""
    sign = "" if letter in _UNSIGNED else "+" * ("+" in flags) or " " * (" " in flags)
    if letter in _FLOAT:
        precision = ".0" if precision == "." else precision
    elif "#" in flags and letter == "o":
        raise _refusal(conversion)
    elif precision:  # the least number of digits, which Python can only say as a width
        if width or sign or "#" in flags or letter in _SIGNED:
            raise _refusal(conversion)
        flags, width, precision = "0", precision[1:], ""
    align, zeros = ("<", "") if "-" in flags else ("", "0" * ("0" in flags))
    letter = "d" if letter in ("i", "u", "ul") else letter
    return f"{align}{sign}{'#' * ('#' in flags)}{zeros}{width}{precision}{letter}"
