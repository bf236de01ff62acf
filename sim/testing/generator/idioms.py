"""Random statements in the forms that peephole rules look for, and in forms just beside those."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

import ir
from ir.opcodes import OPCODES
from ir.operands import Operand
from ir.types import Type
from sim.testing.generator.arithmetic import condition, guard_divisor
from sim.testing.generator.draft import ProgramDraft

# An idiom is an expression with each operation before its operands. `_leaves` explains the letters.
# `cmp` has any condition, `any` is any of `_CHAINED`, and `via` converts to another type and back.
_INTEGER = """
    quotient x p; remainder x p; quotient x c; remainder x c; quotient s c; remainder s c
    quotient s t; remainder s t; quotient add s c p; remainder sub s t p; quotient mul x p p
    add mul quotient x c c remainder x c; sub x mul quotient x p p; quotient add x k p
    mul x c; mul s t; mul s x; mul s c; mul add s c t; mul sub s t y; mul via x via y
    mul_high s t; mul_high x c; add mul x c y; add mul s t y; add mul x c mul x d; mul add x c d
    add add x c add y d; sub add x c add x d; sub add x y x; sub c add x d; add x sub 0 y
    shl add x c n; add shl x n y; or shl x n and y k; or shl s n t; or shl x n shr x m
    shr shl x n n; asr shl x n n; shl shr x n n; asr shl x m n; and shr x n k; and asr x n k
    shr and x c n; shr mul s c n; asr sub s t n; shl 1 s; sub shl 1 s 1; shr x and y k; shl x s
    and add x k not k; or and x c and y not c; xor xor x y x; and x not y; not add x c; add not x 1
    min max x c d; max min x c d; min s c; max sub s t 0; min add s c t; max x sub 0 x
    via x; via s; via add s c; via shr x n; and via x k; any any x c d; any any s c d
    any any any x c d e; any any x c any x d; any any s t c; any c any d x
    select cmp x y x y; select cmp x c x c; select cmp x 0 sub 0 x x; select cmp x y 1 0
    select cmp x y -1 0; select cmp s c x y; select cmp add s c d x y; select cmp sub x y 0 x y
    select cmp and x p 0 y c; select cmp add x c x y d; select cmp any s c t x y
    select cmp via x c x y; add x select cmp y c 1 0; select cmp select cmp x y c d c x y
    select flag_and cmp x c cmp x d x y; select flag_or cmp x y cmp s c x y
    select flag_not cmp x y c d; select cmp x c select cmp x d y c d
"""
_FLOAT = """
    mul x c; div x c; div x p; div c x; add mul x y z; sub z mul x y; add mul x c d; fma x c y
    fma x y c; fma c x d; mul mul x c d; add add x c d; sub 0 x; mul x -1; add x 0; sub x x; mul x 0
    min max x 0 1; max min x 1 0; min max add x y 0 1; min max mul x y 0 1; min max x c d
    max x sub 0 x; sub x floor x; via x; via floor x; via mul x c; select cmp x y x y
    select cmp x c x c; select cmp x 0 sub 0 x x; select cmp x y 1 0; select cmp sub x y 0 x y
    select flag_not cmp x y z c; mul z select cmp x y 1 0; select flag_and cmp x c cmp y d x y
"""
_CHAINED = ("add", "sub", "mul", "shl", "shr", "asr", "and", "or", "xor", "min", "max")


def _parse_idioms(table: str) -> list[list[str]]:
    return [idiom.split() for idiom in table.strip().replace("\n", ";").split(";")]


_INTEGER_IDIOMS, _FLOAT_IDIOMS = _parse_idioms(_INTEGER), _parse_idioms(_FLOAT)


def idiom(draft: ProgramDraft) -> None:
    type = draft.type()
    _emit_idiom(
        draft, type, draft.choices.pick(_FLOAT_IDIOMS if type.is_float else _INTEGER_IDIOMS)
    )


def division(draft: ProgramDraft) -> None:
    """Emits a division by a power of two. It is signed if it can be, as a shift is then wrong."""
    integers = [type for type in draft.types if type.is_integer]
    type = draft.choices.pick([type for type in integers if type.is_signed] or integers)
    _emit_idiom(draft, type, [draft.choices.pick(("quotient", "remainder")), "x", "p"])


def _leaves(draft: ProgramDraft, type: Type) -> Callable[[str], Operand]:
    """Gives the operand for each letter of one idiom, the same each time that it is asked."""
    choices = draft.choices
    count = 1 + choices.below(choices.pick((4, type.bits - 1)) if type.is_integer else 8)

    @functools.cache
    def leaf(letter: str) -> Operand:
        if letter in "xyz":
            return draft.register(type)
        if letter in "st":
            return draft.narrowed(draft.register(type))
        if letter in "cde":
            return draft.constant(type)
        sign = -1 if type.is_signed and choices.one_in(4) else 1
        numbers = {"p": sign << count, "k": (1 << count) - 1, "n": count, "m": type.bits - count}
        return ir.Imm.of(numbers[letter] if letter in numbers else int(letter), type)

    return leaf


def _emit_idiom(draft: ProgramDraft, type: Type, idiom: list[str]) -> None:
    choices, leaf = draft.choices, _leaves(draft, type)

    def emit(words: Iterator[str]) -> Operand:
        word = next(words)
        if word == "cmp":
            return draft.compare(condition(draft, type), emit(words), emit(words))
        if word == "via":
            other = choices.pick([*draft.types, *draft.integer_types])
            return draft.compute("convert", type, draft.compute("convert", other, emit(words)))
        opcode = OPCODES.get(choices.pick(_CHAINED) if word == "any" else word)
        if opcode is None:
            return leaf(word)
        sources = [emit(words) for _ in opcode.sources]
        if word in ("quotient", "remainder"):
            sources[1] = guard_divisor(draft, sources[1], type)
        result = draft.new(type if opcode.types else None)
        draft.emit(opcode, result, *sources)
        if choices.one_in(12):  # many rules hold only for a value that nothing else reads
            draft.output(result)
        return result

    result = emit(iter(idiom))
    assert isinstance(result, ir.VReg)
    draft.declare(result)
