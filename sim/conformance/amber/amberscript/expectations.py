"""AmberScript's EXPECT."""

from __future__ import annotations

from collections.abc import Mapping

from sim.conformance.amber.reader import Reader
from sim.conformance.amber.script import Buffer, Check, Comparison, Measure, PixelProbe, Probe
from sim.conformance.amber.values import read_expected

_RELATIONS = {"EQ": "==", "NE": "!=", "LT": "<", "LE": "<=", "GT": ">", "GE": ">="}


def parse_expect(reader: Reader, buffers: Mapping[str, Buffer]) -> Check:
    buffer = reader.declared(buffers, "buffer")
    form = reader.keyword("IDX", *(measure.value for measure in Measure))
    if form != "IDX":
        return _comparison(reader, buffer, reader.declared(buffers, "buffer"), Measure(form))
    offset = reader.integer("an offset")
    if reader.at_number():
        return _pixel_probe(reader, buffer, offset)
    layout = buffer.layout
    if offset % layout.stride:
        raise reader.error(
            f"IDX counts bytes, and {offset} is inside an element; "
            f"give a multiple of {layout.stride}, the size of {layout.name}"
        )
    tolerances = reader.tolerances() if reader.accept("TOLERANCE") else ()
    relation = _RELATIONS[reader.keyword("EQ") if tolerances else reader.keyword(*_RELATIONS)]
    values = read_expected(reader, layout)
    return Probe(reader.line, buffer, layout, offset, relation, values, tolerances)


def _comparison(reader: Reader, buffer: Buffer, reference: Buffer, measure: Measure) -> Comparison:
    layout = buffer.layout
    if layout != reference.layout:
        raise reader.error(
            f"{buffer.name} holds {layout.name} and {reference.name} holds "
            f"{reference.layout.name}; give them the same type and layout"
        )
    if measure is Measure.BYTES:
        return Comparison(reader.line, buffer, reference, measure)
    if measure is Measure.HISTOGRAM and [f.dtype.name for f in layout.fields] != ["uint8"] * 4:
        raise reader.error(f"histograms need four unsigned 8-bit channels, not {layout.name}")
    reader.keyword("TOLERANCE")
    return Comparison(reader.line, buffer, reference, measure, reader.bound())


def _pixel_probe(reader: Reader, buffer: Buffer, x: int) -> PixelProbe:
    corner = x, reader.integer("a row")
    reader.keyword("SIZE")
    size = reader.integer("a width", lowest=1), reader.integer("a height", lowest=1)
    channels = reader.keyword("EQ_RGB", "EQ_RGBA").removeprefix("EQ_")
    color = tuple(reader.integer(f"the value of {channel}", highest=255) for channel in channels)
    tolerances = reader.tolerances() if reader.accept("TOLERANCE") else ()
    if not set(buffer.layout.channels) & set(channels):
        raise reader.unsupported(f"reading {buffer.layout.name} as colours")
    return PixelProbe(reader.line, buffer, corner, size, color, tolerances)
