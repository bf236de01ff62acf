"""Parses AmberScript's BUFFER and STRUCT."""

from __future__ import annotations

from pathlib import Path

from sim.conformance.amber.layout import (
    AMBERSCRIPT_TYPES,
    ElementLayout,
    Member,
    Numbers,
    Struct,
    format_layout,
    is_depth_stencil,
    lay_out,
)
from sim.conformance.amber.reader import Reader, as_text, check_size, read_named_file
from sim.conformance.amber.script import Buffer, ScriptError
from sim.conformance.amber.values import Number, convert_number, encode, encode_series, read_value
from sim.errors import MemoryFor

_MOST_STRUCT_VALUES = 65536
_MOST_STRUCT_DEPTH = 64


class BufferParser:
    def __init__(self, reader: Reader, folder: Path) -> None:
        self.reader = reader
        self.folder = folder
        self.declared: dict[str, Buffer] = {}
        self._types: dict[str, Numbers | Struct] = dict(AMBERSCRIPT_TYPES)
        self._extents: dict[Struct, tuple[int, int]] = {}  # each one's values and nesting depth

    def struct(self) -> None:
        reader, line = self.reader, self.reader.line
        name = reader.new_name(self._types, "type")
        stride = reader.integer("a stride in bytes") if reader.accept("STRIDE") else None
        reader.end_line()
        members: dict[str, Member] = {}
        while reader.inside("STRUCT", line):
            type = self._types[reader.one_of(self._types, "a member's type or END")]
            member_name = reader.new_name(members, "member")
            members[member_name] = self._member(member_name, type)
        if not members:
            raise ScriptError(f"STRUCT {name} has no members", line)
        counts, depths = zip(*(self._extent(m.type) for m in members.values()), strict=True)
        if sum(counts) > _MOST_STRUCT_VALUES or max(depths) >= _MOST_STRUCT_DEPTH:
            raise reader.unsupported(
                f"STRUCT {name} has over {_MOST_STRUCT_VALUES} values "
                f"or {_MOST_STRUCT_DEPTH} levels"
            )
        self._types[name] = struct = Struct(tuple(members.values()), stride)
        self._extents[struct] = sum(counts), max(depths) + 1

    def _extent(self, type: Numbers | Struct) -> tuple[int, int]:
        return self._extents[type] if isinstance(type, Struct) else (type.rows * type.columns, 0)

    def _member(self, name: str, type: Numbers | Struct) -> Member:
        reader, allowed = self.reader, ["OFFSET"]
        if isinstance(type, Numbers):
            allowed += ["ARRAY_STRIDE"] * type.in_array + ["MATRIX_STRIDE"] * (type.columns > 1)
        options = {}
        while reader.peek():
            option = reader.keyword(*allowed)
            options[option.lower()] = reader.integer("a number of bytes")
        return Member(name, type, **options)

    def buffer(self) -> None:
        name = self.reader.new_name(self.declared, "buffer")
        if self.reader.keyword("DATA_TYPE", "FORMAT") == "FORMAT":
            self.declared[name] = self._format_buffer(name)
        else:
            self.declared[name] = self._data_buffer(name)

    def _format(self) -> ElementLayout | None:
        reader = self.reader
        if is_depth_stencil(reader.peek()):
            raise reader.unsupported(f"{reader.peek()} is a format for graphics")
        if layout := format_layout(reader.peek()):
            reader.word("a format")
        return layout

    def _format_buffer(self, name: str) -> Buffer:
        reader, contents = self.reader, b""
        if not (layout := self._format()):
            raise reader.error(f"expected a format such as R32_UINT, found {reader.peek()!r}")
        while reader.peek():
            option = reader.keyword("FILE", "MIP_LEVELS", "SAMPLES")
            if option == "FILE":
                contents = self._file(layout)
            elif reader.integer("a count", lowest=1) > 1:
                raise reader.unsupported(f"{option} needs images")
        return Buffer(name, layout, contents)

    def _layout(self) -> ElementLayout:
        reader = self.reader
        name = reader.peek()
        layout = None if name in self._types else self._format()
        if not layout:
            reader.one_of(self._types, "a data type")
        std140 = not reader.accept("STD430") and reader.accept("STD140")
        try:
            return layout or lay_out(self._types[name], name + " STD140" * std140, std140)
        except ValueError as error:
            raise reader.error(f"in {name}, {error}") from None

    def _data_buffer(self, name: str) -> Buffer:
        reader, layout, shape = self.reader, self._layout(), None
        form = reader.keyword("DATA", "SIZE", "WIDTH")
        if form == "DATA":
            return Buffer(name, layout, self._data(layout))
        if form == "SIZE":
            count = reader.integer("a number of elements")
        else:
            width = reader.integer("a width", lowest=1)
            reader.keyword("HEIGHT")
            shape = width, reader.integer("a height", lowest=1)
            count = width * shape[1]
        check_size(reader, max(count, 1) * layout.stride)
        with MemoryFor(f"buffer {name!r}", count * layout.stride):
            if shape and not reader.peek():
                return Buffer(name, layout, bytes(count * layout.stride), shape)
            return Buffer(name, layout, self._initializer(layout, count, bool(shape)), shape)

    def _initializer(self, layout: ElementLayout, count: int, has_shape: bool) -> bytes:
        reader = self.reader
        kind = reader.keyword("FILL", "SERIES_FROM", "FILE", "DATA")
        if kind == "FILL":
            value = reader.number("a value")
            return (
                encode(layout, [convert_number(reader, value, f.dtype) for f in layout.fields])
                * count
            )
        if kind == "SERIES_FROM":
            if len(layout.fields) > 1:
                raise reader.error(f"SERIES_FROM needs a scalar type, not {layout.name}")
            start = read_value(reader, layout, 0)
            reader.keyword("INC_BY")
            return encode_series(layout, start, read_value(reader, layout, 0), count)
        contents = self._file(layout) if kind == "FILE" else self._data(layout)
        # As in Amber, a file's length overrules SIZE.
        if (kind == "DATA" or has_shape) and len(contents) != count * layout.stride:
            given = len(contents) // layout.stride
            raise reader.error(f"the buffer has {count} elements, and {given} are given")
        return contents

    def _data(self, layout: ElementLayout) -> bytes:
        line = self.reader.line
        values: list[Number] = []
        while self.reader.inside("DATA", line):
            values.append(read_value(self.reader, layout, len(values)))
        return self._elements(layout, values, line)

    def _elements(self, layout: ElementLayout, values: list[Number], line: int) -> bytes:
        count, left = divmod(len(values), len(layout.fields))
        if left:
            raise ScriptError(
                f"{len(values)} values do not make whole elements; "
                f"each {layout.name} takes {len(layout.fields)}",
                line,
            )
        check_size(self.reader, count * layout.stride)
        return encode(layout, values)

    def _file(self, layout: ElementLayout) -> bytes:
        reader = self.reader
        if reader.peek() == "PNG" or reader.peek().lower().endswith(".png"):
            raise reader.unsupported("a PNG file needs images")
        kind = reader.keyword("TEXT", "BINARY")
        path, data = read_named_file(reader, self.folder)
        if kind == "BINARY":
            if len(data) % layout.stride:
                raise reader.error(
                    f"the {len(data)} bytes of {path} do not make whole elements; "
                    f"each {layout.name} takes {layout.stride}"
                )
            return data
        words = Reader(as_text(data))
        values: list[Number] = []
        try:
            while (words.peek() or words.next_line()) and not words.accept("END"):
                values.append(read_value(words, layout, len(values)))
        except ScriptError as error:
            raise reader.error(f"{path}:{error.line}: {error.message}") from None
        return self._elements(layout, values, reader.line)
