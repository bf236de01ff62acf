"""Reads a program from its text form, line by line. It checks spelling; `ir.validate` the rest."""

from __future__ import annotations

import itertools
import math
from typing import Any

import attrs

from ir.blocks import Block, Function, Terminator
from ir.declarations import Buffer, PayloadLayout, Uniform, VirtualRegister
from ir.device import DEFAULT_DEVICE, DeviceInfo
from ir.errors import ParseError
from ir.garbage import collection_paused
from ir.instruction import Instruction
from ir.location import Location
from ir.program import Program
from ir.text import schema
from ir.text.code_parser import TERMINATORS, CodeParser, is_block_header
from ir.text.lines import Line, split_lines, suggest
from ir.text.literals import read_integer, read_name, shorten
from ir.text.numbering import Flags, Registers, read_reference
from ir.text.operand_parser import OperandParser, read_symbol
from ir.text.value_parser import read_choice, read_settings, read_type
from ir.types import Type

_HEADER_KEYWORDS = ("gir", "kernel", "device", "payload", *schema.DECLARATIONS)
_RESULT_TYPES: dict[str, Type | None] = {**Type.__members__, "flag": None}
_KERNEL_EXAMPLE = "kernel name workgroup_size=64"


def parse(text: str | bytes, *, file: str = "<text>") -> Program:
    """The program that `text` spells, not yet validated. Bytes are UTF-8.

    `file` names the text in errors and in the program's locations. Raises `ParseError`.
    """
    if not isinstance(text, str | bytes):
        raise ParseError(
            f"cannot parse a {type(text).__name__}; give str or bytes, such as path.read_bytes()",
            Location(file),
        )
    lines = split_lines(text, file)
    version_line = next(lines, None)
    if version_line is None:
        message = f"the text is empty; start it with `gir {schema.VERSION}`"
        raise ParseError(message, Location(file, 1, 1))
    _check_version(version_line)
    with collection_paused():
        rest = list(lines)
        if not rest:
            raise version_line.error(f"the text ends here; add a line such as `{_KERNEL_EXAMPLE}`")
        return _ProgramParser(rest).program()


def _check_version(line: Line) -> None:
    if not line.accept("gir"):
        advice = "; save the text as UTF-8" if "\0" in line.text else ""
        if line.text.rstrip().endswith(".gir"):
            advice = "; give the file's contents, not its name"
        raise line.unexpected(f"the version line, `gir {schema.VERSION}`{advice}")
    version = line.read("a version", read_integer)
    if version > schema.VERSION:
        raise line.error(
            f"the text is version {shorten(line.tokens[1])}, and this gen9sim reads up to version "
            f"{schema.VERSION}; upgrade gen9sim",
            1,
        )
    if version < 1:
        raise line.error(f"versions start at 1; write `gir {schema.VERSION}`", 1)
    line.expect_end()


@attrs.define
class _OpenBlock:
    header: Block
    instructions: list[Instruction] = attrs.Factory(list)
    terminator: Terminator | None = None

    def finish(self) -> Block:
        return attrs.evolve(self.header, instructions=self.instructions, terminator=self.terminator)


class _ProgramParser:
    def __init__(self, lines: list[Line]) -> None:
        self._kernel_line, *self._lines = lines
        self._fields = _read_kernel_line(self._kernel_line)
        device = DEFAULT_DEVICE
        if self._lines and self._lines[0].peek() == "device" and self._lines[0].tokens[-2] != ":":
            line = self._lines.pop(0)
            line.take()
            device = DeviceInfo(**read_settings(line, schema.fields_of(DeviceInfo)))
        self._fields["device"] = device
        if "width" not in self._fields:
            sizes = (min(abs(size), 1 << 32) for size in self._fields["workgroup_size"])
            self._fields["width"] = device.default_width(math.prod(sizes))

        tokens = set(itertools.chain.from_iterable(line.tokens for line in lines))
        self._registers = Registers(tokens, self._fields.pop("register_count", None))
        self._flags = Flags(tokens, self._fields.get("flag_count"))
        self._operands = OperandParser(self._registers, self._flags, self._fields["width"])
        self._code = CodeParser(self._operands)

        self._declarations: dict[str, list[Any]] = {f: [] for _, f in schema.DECLARATIONS.values()}
        self._next_binding: dict[int, int] = {}
        self._uniforms_end = 0
        self._kernel_blocks: list[_OpenBlock] = []
        self._functions: list[tuple[Function, list[_OpenBlock]]] = []
        self._blocks = self._kernel_blocks

    def program(self) -> Program:
        for line in self._lines:
            self._read(line)
        self._fields.update(self._declarations, flag_count=self._flags.count)
        return Program(
            **self._fields,
            registers=self._registers.finish(self._fields["width"], self._kernel_line),
            blocks=[block.finish() for block in self._kernel_blocks],
            functions=[
                attrs.evolve(function, blocks=[block.finish() for block in blocks])
                for function, blocks in self._functions
            ],
            location=self._kernel_line.location,
        )

    def _read(self, line: Line) -> None:
        if is_block_header(line):
            self._blocks.append(_OpenBlock(self._code.block_header(line)))
        elif line.accept("register"):
            self._register(line)
        elif line.accept("function"):
            self._blocks = []
            self._functions.append((_read_function_header(line), self._blocks))
        elif self._kernel_blocks or self._functions:
            self._code_line(line)
        else:
            self._header_line(line)

    def _header_line(self, line: Line) -> None:
        keyword = line.peek()
        if keyword in schema.DECLARATIONS:
            cls, field = schema.DECLARATIONS[line.take()]
            self._declarations[field].append(self._declaration(line, cls))
        elif keyword == "payload" and "payload" not in self._fields:
            line.take()
            settings = read_settings(line, schema.fields_of(PayloadLayout), self._operands.operand)
            self._fields["payload"] = PayloadLayout(**settings)
        elif keyword in _HEADER_KEYWORDS:
            raise _misplaced(line)
        else:
            advice = "start code with a block's name on a line of its own, as in `entry:`"
            hint = suggest(keyword, [*_HEADER_KEYWORDS, "register", "function"], advice)
            raise line.error(f"`{shorten(keyword)}` starts no declaration; {hint}")

    def _code_line(self, line: Line) -> None:
        keyword = line.peek()
        # `uniform` is also an opcode, and only its declaration has a colon after the name.
        if keyword in _HEADER_KEYWORDS and (keyword != "uniform" or line.tokens[2:3] == [":"]):
            raise _misplaced(line)
        if not self._blocks or self._blocks[-1].terminator:
            state = "the block above has ended" if self._blocks else "no block is open"
            raise line.error(f"{state}; start one here with a line such as `next:`")
        if keyword in TERMINATORS:
            self._blocks[-1].terminator = self._code.terminator(line)
        else:
            self._blocks[-1].instructions.append(self._code.instruction(line))

    def _register(self, line: Line) -> None:
        at, example = line.position, "register %x: f32 lanes=1"
        if not line.peek().startswith("%"):
            raise line.unexpected(f"a virtual register, as in `{example}`")
        line.read("a register", read_reference)
        line.expect(":", example)
        type = read_type(line)
        given = read_settings(line, schema.fields_of(VirtualRegister, schema.DECLARATION_HEAD))
        self._operands.declare(line, at, type, given)

    def _declaration(self, line: Line, cls: type) -> object:
        fields = schema.fields_of(cls)
        example = f"{line.tokens[0]} @x: f32{'[4]' if 'length' in fields else ''}"
        values: dict[str, Any] = {"name": read_symbol(line), "type": None}
        if fields["type"].hint is Type or line.peek() == ":":
            line.expect(":", example)
            values["type"] = read_type(line)
        if "length" in fields and (
            fields["length"].default is schema.REQUIRED or line.peek() == "["
        ):
            line.expect("[", example)
            values["length"] = line.read("a length", read_integer)
            line.expect("]", example)
        values |= read_settings(line, schema.fields_of(cls, schema.DECLARATION_HEAD))
        values = self._next_place(cls, values) | values
        for field in fields.values():
            if field.default is schema.REQUIRED and field.name not in values:
                raise line.error(f"`{field.name}` is missing; add `{field.name}=...`")
        declaration = cls(**values, location=line.location)
        self._occupy(declaration)
        return declaration

    def _next_place(self, cls: type, values: dict[str, Any]) -> dict[str, int]:
        """As in the builder, a buffer takes the next binding and a uniform the next offset."""
        if cls is Buffer:
            binding = self._next_binding.get(values.get("set", 0), 0)
            return {"binding": binding} if schema.is_modest(binding) else {}
        if cls is Uniform and schema.is_modest(end := self._uniforms_end):
            return {"offset": end + -end % values["type"].size}
        return {}

    def _occupy(self, declaration: object) -> None:
        if isinstance(declaration, Buffer):
            following = self._next_binding.get(declaration.set, 0)
            self._next_binding[declaration.set] = max(following, declaration.binding + 1)
        elif isinstance(declaration, Uniform):
            self._uniforms_end = max(self._uniforms_end, declaration.offset + declaration.size)


def _read_kernel_line(line: Line) -> dict[str, Any]:
    line.expect("kernel", _KERNEL_EXAMPLE)
    if line.peek_second() == "=":
        raise line.error(f"the kernel has no name; write `{_KERNEL_EXAMPLE}`")
    name = line.read("the kernel's name", read_name)
    fields = schema.fields_of(Program, schema.NOT_ON_KERNEL_LINE)
    register_count = schema.Field("register_count", int, None)
    settings = read_settings(line, fields | {register_count.name: register_count})
    return {"name": name, "workgroup_size": (1, 1, 1)} | settings


def _read_function_header(line: Line) -> Function:
    name = read_symbol(line)
    results = []
    if line.accept("->"):
        results = line.separated(lambda: read_choice(line, "a result type", _RESULT_TYPES))
    elif line.peek():
        raise line.unexpected(
            "`->` and result types; the arguments are the first block's parameters"
        )
    line.expect_end()
    return Function(name, (), results, location=line.location)


def _misplaced(line: Line) -> ParseError:
    keyword = line.peek()
    advice = {
        "gir": "a file holds one program",
        "kernel": "a file holds one kernel",
        "device": "write it once, straight after the `kernel` line",
        "payload": "write it once, above the first block",
    }.get(keyword, "move it above the first block")
    return line.error(f"`{keyword}` cannot stand here; {advice}")
