"""Reads the lines of a block: its header, its instructions and its terminator."""

from __future__ import annotations

import re
import typing
from collections.abc import Iterator
from typing import Any

from ir.blocks import Block, Branch, Edge, Jump, Return, Terminator
from ir.instruction import Condition, ConditionalModifier, Instruction, Predicate, PredicateMode
from ir.opcode import Opcode, Role
from ir.opcodes import CMP, OPCODES
from ir.operands import Null, Operand
from ir.text import schema
from ir.text.lines import Line, suggest
from ir.text.literals import INTEGER, SpellingError, is_name, read_integer, read_name, shorten
from ir.text.operand_parser import OperandParser, Untyped
from ir.text.value_parser import read_choice, read_record
from ir.types import Type, u32

TERMINATORS: dict[str, type] = {schema.record_name(cls): cls for cls in typing.get_args(Terminator)}

_Sides: typing.TypeAlias = tuple[list[Operand], list[Operand]]
_GROUPING = re.compile(rf"({'|'.join(PredicateMode.__members__)})({INTEGER})|first")
_SUFFIXES = ("sat", "contract", "volatile", *Condition.__members__)


def is_block_header(line: Line) -> bool:
    second = line.peek_second()
    return (
        line.tokens[-2] == ":"
        and is_name(line.peek())
        and (len(line.tokens) == 3 or second == "(" or is_name(second))
    )


class CodeParser:
    def __init__(self, operands: OperandParser) -> None:
        self._operands = operands

    def block_header(self, line: Line) -> Block:
        """The block, as yet empty."""
        name = line.read("a block's name", read_name)
        parameters = self._optional_list(line, written=True)
        merge = None
        if line.peek() != ":":
            merge = read_record(line, read_choice(line, "a merge", schema.MERGE_RECORDS))
        line.expect(":", "entry:")
        line.expect_end()
        return Block(name, parameters, merge=merge, location=line.location)

    def _optional_list(self, line: Line, written: bool) -> list[Operand]:
        if line.peek() != "(":
            return []
        return line.parenthesized(lambda: self._operands.operand(line, written))

    def terminator(self, line: Line) -> Terminator:
        cls = TERMINATORS[line.take()]
        parts: list[object] = []
        if cls is Jump:
            parts.append(self._edge(line))
        elif cls is Branch:
            parts.append(self._predicate(line))
            for _ in range(2):
                line.expect(",", "branch $flag, taken, otherwise")
                parts.append(self._edge(line))
        elif cls is Return and line.peek():
            parts.append(line.separated(lambda: self._operands.operand(line)))
        line.expect_end()
        terminator: Terminator = cls(*parts, location=line.location)
        return terminator

    def _edge(self, line: Line) -> Edge:
        return Edge(line.read("a block's name", read_name), self._optional_list(line, False))

    def _predicate(self, line: Line) -> Predicate:
        invert = line.accept("~")
        if not _GROUPING.fullmatch(line.peek()):
            return Predicate(self._flag(line), invert)
        mode, group = line.read("a predicate", _read_grouping)
        line.expect("(", "any8(f0.0)")
        flag = self._flag(line)
        line.expect(")", "any8(f0.0)")
        return Predicate(flag, invert, mode, group)

    def _flag(self, line: Line) -> Any:
        """Any operand: it is for the validator to refuse one that is no flag."""
        if line.peek() == "!":
            raise line.unexpected("a flag; invert one with `~`")
        return self._operands.operand(line)

    def instruction(self, line: Line) -> Instruction:
        no_mask, predicate = self._guards(line)
        results: list[Operand | Untyped] = []
        spells_no_result = False
        if _has_results(line):
            spells_no_result = line.accept("none")
            if spells_no_result:
                line.expect(",", "none, $flag = cmp.lt ...")
            results = line.separated(lambda: self._operands.operand_or_untyped(line, True))
            if not line.accept("="):
                raise line.unexpected("`,` or `=`")
        at = line.position
        opcode, suffixes, condition = _mnemonic(line)
        exec_size, channel_offset = self._execution(line)
        sources: list[Operand | Untyped] = []
        if line.peek():
            sources = line.separated(lambda: self._operands.operand_or_untyped(line, False))
        line.expect_end()

        modifier = None
        if condition:
            if not results:
                example = f"$flag = {line.tokens[at]} ..."
                raise line.error(f"a condition needs a flag to write, as in `{example}`", at)
            flag: Any = results.pop()
            if isinstance(flag, Untyped):
                raise line.error("a condition writes a flag last; name one, as in $flag", flag.at)
            modifier = ConditionalModifier(condition, flag)
            if opcode is CMP and not results and not spells_no_result:
                results = [Null()]
        return Instruction(
            opcode,
            *self._with_types(line, opcode, results, sources),
            exec_size,
            channel_offset=channel_offset,
            no_mask=no_mask,
            predicate=predicate,
            modifier=modifier,
            saturate="sat" in suffixes,
            contract="contract" in suffixes,
            volatile="volatile" in suffixes,
            location=line.location,
        )

    def _guards(self, line: Line) -> tuple[bool, Predicate | None]:
        if not line.accept("("):
            return False, None
        no_mask = line.accept("W")
        predicate = self._predicate(line) if not no_mask or line.accept("&") else None
        line.expect(")", "(W&~$flag)")
        return no_mask, predicate

    def _execution(self, line: Line) -> tuple[int, int]:
        if not line.accept("("):
            return self._operands.width, 0
        size = line.read("an execution size", read_integer)
        offset = line.read("a channel offset", _read_channel_offset) if line.accept("|") else 0
        line.expect(")", "(8|M8)")
        return size, offset

    def _with_types(
        self,
        line: Line,
        opcode: Opcode,
        results: list[Operand | Untyped],
        sources: list[Operand | Untyped],
    ) -> _Sides:
        """An operand with no type takes the one that the opcode table gives its position."""
        if Untyped not in map(type, results + sources):
            return typing.cast(_Sides, (results, sources))
        sides = ((results, opcode.result_role), (sources, opcode.source_role))

        def value_types() -> Iterator[Type]:
            for operands, role in reversed(sides):
                for position, operand in enumerate(operands):
                    if role(position) is Role.VALUE and hasattr(operand, "type"):
                        yield operand.type

        value_type = next(value_types(), None)

        def typed(operand: Untyped, role: Role | None) -> Operand:
            fixed = u32 if role in schema.U32_ROLES else None
            return self._operands.with_type(
                line, operand, value_type if role is Role.VALUE else fixed
            )

        typed_results, typed_sources = (
            [typed(o, role(n)) if isinstance(o, Untyped) else o for n, o in enumerate(operands)]
            for operands, role in sides
        )
        return typed_results, typed_sources


def _has_results(line: Line) -> bool:
    """Whether an `=` stands ahead, outside the parentheses of any operand."""
    depth = 0
    for token in line.tokens[line.position :]:
        if token == "=" and depth <= 0:
            return True
        depth += (token == "(") - (token == ")")
    return False


def _mnemonic(line: Line) -> tuple[Opcode, list[str], Condition | None]:
    if not is_name(line.peek()):
        raise line.unexpected("an opcode, as in `%x = add %a, %b`")
    name, *suffixes = line.peek().split(".")
    if name not in OPCODES:
        raise line.error(f"there is no opcode `{shorten(name)}`; {_opcode_advice(line, name)}")
    for suffix in suffixes:
        if suffix not in _SUFFIXES:
            raise line.error(f"`.{shorten(suffix)}` is not a suffix; {suggest(suffix, _SUFFIXES)}")
    conditions = [Condition[suffix] for suffix in suffixes if suffix in Condition.__members__]
    if len(conditions) > 1:
        raise line.error("an instruction has one condition; remove the others")
    line.take()
    return OPCODES[name], suffixes, conditions[0] if conditions else None


def _opcode_advice(line: Line, name: str) -> str:
    if line.peek_second() == ":":
        return "if this starts a block, end the line after the colon"
    if name in TERMINATORS:
        return "a terminator has no result or predicate; use `branch` to choose lanes"
    return suggest(name, [*OPCODES, *TERMINATORS], "docs/reference/opcodes.md lists them")


def _read_grouping(token: str) -> tuple[PredicateMode, int]:
    match = _GROUPING.fullmatch(token)
    assert match
    if token == "first":
        return PredicateMode.first, 1
    return PredicateMode[match[1]], read_integer(match[2])


def _read_channel_offset(token: str) -> int:
    if not token.startswith("M"):
        raise SpellingError("a channel offset starts with M, as in `(8|M8)`")
    return read_integer(token[1:])
