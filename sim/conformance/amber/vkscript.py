"""Parses VkScript, the format made of `[sections]`."""

from __future__ import annotations

import re
from typing import NamedTuple

import attrs

from sim.conformance.amber.layout import VKSCRIPT_TYPES, ElementLayout, lay_out
from sim.conformance.amber.reader import Reader, check_size, quote_word, suggestion
from sim.conformance.amber.requirements import FEATURES, PROPERTIES, Requirements
from sim.conformance.amber.script import (
    Buffer,
    BufferView,
    Command,
    Language,
    Pipeline,
    Probe,
    RunCommand,
    Script,
    ScriptError,
    Shader,
    Tolerance,
    UnsupportedScriptError,
    WriteCommand,
)
from sim.conformance.amber.values import encode, read_expected, read_values

_LANGUAGES = {
    "compute shader": Language.GLSL,
    "compute shader spirv": Language.ASSEMBLY,
    "compute shader spirv hex": Language.HEX,
}
_SECTIONS = ("require", "test", "comment", *_LANGUAGES)
_GRAPHICS_SECTION = re.compile(
    r"indices|vertex data|(?:vertex|fragment|geometry|tessellation (?:control|evaluation)) shader"
    r"(?: spirv| spirv hex| passthrough)?"
)
_GRAPHICS_COMMAND = re.compile(
    r"draw|clear|patch|relative|vertex|fragment|geometry|tessellation|topology|polygonMode|logicOp"
    r"|frontFace|cullMode|lineWidth|colorWriteMask|(?:min|max)DepthBounds|(?:color|alpha)BlendOp"
    r"|depthBias(?:ConstantFactor|Clamp|SlopeFactor)|(?:src|dst)(?:Color|Alpha)BlendFactor"
    r"|depthCompareOp|(?:front|back)\.(?:(?:compare|fail|pass|depthFail)Op|reference|\w+Mask)"
    r"|(?:primitiveRestart|depth(?:Clamp|Bias|Test|Write|BoundsTest)|rasterizerDiscard|logicOp"
    r"|blend|stencilTest)Enable"
)
_BINDING = re.compile(r"(?:([0-9]{1,10}):)?([0-9]{1,10})")
_CHAR = lay_out(VKSCRIPT_TYPES["int8_t"], "char")


class _Section(NamedTuple):
    name: str
    line: int
    lines: list[str]

    def reader(self) -> Reader:
        return Reader("\n".join(self.lines), self.line + 1)


def parse_vkscript(text: str) -> Script:
    requirements, shader, tests = Requirements(), None, []
    for section in _sections(text):
        if section.name == "require":
            _require(section.reader(), requirements)
        elif section.name == "test":
            tests.append(section)
        elif section.name in _LANGUAGES:
            if shader:
                raise ScriptError("this is a second compute shader; keep one", section.line)
            source = "\n".join(section.lines) + "\n"
            shader = Shader(_LANGUAGES[section.name], source, section.line, section.line + 1)
    parser = _TestParser(shader)
    for section in tests:
        parser.parse(section.reader())
    return Script((shader,) if shader else (), (), parser.finish(), requirements.target_env)


def _sections(text: str) -> list[_Section]:
    sections: list[_Section] = []
    for number, line in enumerate(text.split("\n"), 1):
        # GLSL attributes open with two brackets.
        if line.startswith("[") and not line.startswith("[["):
            name, closed, _ = line[1:].partition("]")
            if not closed:
                raise ScriptError("the section's name has no closing ]", number)
            if _GRAPHICS_SECTION.fullmatch(name):
                raise UnsupportedScriptError(f"[{name}] needs graphics", number)
            if name not in _SECTIONS:
                hint = suggestion(name, _SECTIONS)
                raise ScriptError(f"there is no section {quote_word(name)}{hint}", number)
            sections.append(_Section(name, number, []))
        elif sections:
            sections[-1].lines.append(line)
        elif line.strip() and not line.lstrip().startswith("#"):
            raise ScriptError(
                "expected a VkScript section such as [test]; AmberScript must start with #!amber",
                number,
            )
    return sections


def _require(reader: Reader, requirements: Requirements) -> None:
    while reader.next_line():
        if reader.peek() in FEATURES:
            requirements.feature(reader)
        elif reader.peek() in PROPERTIES:
            requirements.property(reader)
        elif reader.accept("fence_timeout"):
            reader.integer("a time in milliseconds")
        elif reader.accept("framebuffer") or reader.accept("depthstencil"):
            reader.word("a format")
        elif reader.accept("fbsize"):
            reader.integer("a width")
            reader.integer("a height")
        else:
            requirements.extension(reader)


class _Size(NamedTuple):
    """A buffer's size, in elements of a type that a later line may give."""

    line: int
    buffer: Buffer
    elements: int


class _TestParser:
    """Parses the commands of the `[test]` sections."""

    def __init__(self, shader: Shader | None) -> None:
        self.push_constants = Buffer("the push constants", _CHAR)
        self.pipeline = shader and Pipeline(shader, shader.line, push_constants=self.push_constants)
        self.bindings: dict[tuple[int, int], tuple[BufferView, ...]] = {}
        self.written_as: dict[Buffer, ElementLayout] = {}
        self.element_bytes: dict[Buffer, int] = {}
        self.tolerances: tuple[Tolerance, ...] = ()
        self.commands: list[Command | _Size] = []

    def parse(self, reader: Reader) -> None:
        statements = {
            "ssbo": self._ssbo,
            "uniform": self._uniform,
            "compute": self._compute,
            "probe": self._probe,
            "tolerance": self._tolerance,
        }
        while reader.next_line():
            if _GRAPHICS_COMMAND.fullmatch(reader.peek()):
                raise reader.unsupported(f"{reader.peek()} needs graphics")
            statements[reader.one_of(statements, "a command")](reader)

    def finish(self) -> tuple[Command, ...]:
        return tuple(self._growth(c) if isinstance(c, _Size) else c for c in self.commands)

    def _growth(self, size: _Size) -> WriteCommand:
        end = size.elements * self.element_bytes.get(size.buffer, 1)
        check_size(Reader("", size.line), end)
        return WriteCommand(size.line, size.buffer, end, b"")

    def _buffer(self, reader: Reader, may_create: bool = True) -> Buffer:
        word = reader.word("a binding")
        if not (match := _BINDING.fullmatch(word)):
            raise reader.error(f"expected BINDING or SET:BINDING, found {quote_word(word)}")
        key = int(match[1] or 0), int(match[2])
        if key not in self.bindings:
            if not may_create:
                raise reader.error(f"there is no buffer at {word}; add an ssbo command above")
            self.bindings[key] = (
                BufferView(Buffer(f"buffer {key[0]}:{key[1]}", _CHAR), reader.line),
            )
        return self.bindings[key][0].buffer

    def _ssbo(self, reader: Reader) -> None:
        buffer = self._buffer(reader)
        if reader.accept("subdata"):
            self._write(reader, buffer)
        else:
            self.commands.append(_Size(reader.line, buffer, reader.integer("subdata or a size")))

    def _uniform(self, reader: Reader) -> None:
        if reader.accept("ubo"):
            self._write(reader, self._buffer(reader), std140=True)
        else:
            self._write(reader, self.push_constants)

    def _write(self, reader: Reader, buffer: Buffer, std140: bool = False) -> None:
        layout = _layout(reader, std140)
        if (first := self.written_as.setdefault(buffer, layout)) != layout:
            raise reader.error(
                f"{first.name} was written to {buffer.name} above, and this is {layout.name}; "
                "use one type for each buffer"
            )
        self.element_bytes.setdefault(buffer, layout.stride)
        offset = _offset(reader, layout)
        values = read_values(reader, layout)
        _check_count(reader, layout, len(values))
        data = encode(layout, values)
        check_size(reader, offset + len(data))
        self.commands.append(WriteCommand(reader.line, buffer, offset, data))

    def _compute(self, reader: Reader) -> None:
        if not self.pipeline:
            raise reader.error("there is no shader; add a [compute shader] section")
        if reader.accept("entrypoint"):
            entry = reader.word("the name of an entry point")
            self.pipeline = attrs.evolve(self.pipeline, entry=entry, line=reader.line)
        else:
            pipeline = attrs.evolve(self.pipeline, bindings=dict(self.bindings))
            self.commands.append(RunCommand(reader.line, pipeline, reader.grid()))

    def _tolerance(self, reader: Reader) -> None:
        self.tolerances = reader.tolerances()
        if len(self.tolerances) not in (1, 4):
            raise reader.error(f"there are {len(self.tolerances)} tolerances; give 1 or 4")

    def _probe(self, reader: Reader) -> None:
        if reader.keyword("ssbo", "all", "rect", "rgb", "rgba") != "ssbo":
            raise reader.unsupported("probing the framebuffer needs graphics")
        layout = _layout(reader)
        buffer = self._buffer(reader, may_create=False)
        self.element_bytes.setdefault(buffer, layout.stride)
        offset = _offset(reader, layout)
        relation = reader.keyword("==", "!=", "<", "<=", ">", ">=", "~=")
        relation, tolerances = ("==", self.tolerances) if relation == "~=" else (relation, ())
        values = read_expected(reader, layout)
        _check_count(reader, layout, len(values))
        self.commands.append(
            Probe(reader.line, buffer, layout, offset, relation, values, tolerances)
        )


def _layout(reader: Reader, std140: bool = False) -> ElementLayout:
    name = reader.one_of(VKSCRIPT_TYPES, "a data type")
    return lay_out(VKSCRIPT_TYPES[name], name, std140)


def _offset(reader: Reader, layout: ElementLayout) -> int:
    offset = reader.integer("an offset in bytes")
    if offset % layout.stride:
        raise reader.error(
            f"offset {offset} is inside an element; "
            f"give a multiple of {layout.stride}, the size of {layout.name}"
        )
    return offset


def _check_count(reader: Reader, layout: ElementLayout, count: int) -> None:
    """Refuses values that do not make whole columns. Amber lets a matrix stop after any one."""
    rows = layout.fields[-1].component + 1
    if count % rows:
        raise reader.error(f"there are {count} values; {layout.name} takes a multiple of {rows}")
