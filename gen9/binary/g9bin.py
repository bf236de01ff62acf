"""The .g9bin file: a header, JSON metadata, raw data and a checksum.

See docs/reference/binary-format.md.
"""

from __future__ import annotations

import hashlib
import json
import struct
from typing import Any

import ir
from gen9 import files
from gen9.binary.arguments import (
    BufferArgument,
    ImageArgument,
    PayloadField,
    SamplerArgument,
    SharedArgument,
    ValueArgument,
)
from gen9.binary.debug import DebugInfo, Origin
from gen9.binary.model import Binary, Producer, malformed
from gen9.binary.source import source_of, with_source
from ir.declarations import Extent, Member

SUFFIX = ".g9bin"
MAGIC = b"\x89G9BIN\r\n"
VERSION = 2

_HEADER = struct.Struct("<8sIIQ")  # the magic, the version, and the sizes of metadata and data
_CHECKSUM_BYTES = 32
_PROGRAM_TAG = b"G9SOURCE"
_MEND = "compile the kernel again"

# Spelt out, so that a new field of a class cannot change the format unnoticed.
FIELDS: dict[type, str] = {
    Binary: "code name width workgroup_size arguments payload shared_bytes scratch_bytes device",
    BufferArgument: "name type surface read_only contents binding set element optional aliases",
    ValueArgument: "name type length offset surface contents padding optional",
    SharedArgument: "name alignment",
    ImageArgument: "name type surface dim format view storage binding set count optional aliases",
    SamplerArgument: "name slot image filter address unnormalized binding set count "
    "optional aliases",
    PayloadField: "kind offset size argument index",
    ir.DeviceInfo: "name generation slices subslices_per_slice eus_per_subslice threads_per_eu "
    "threads_per_group dispatch_widths grf_count grf_bytes shared_memory_bytes l3_kilobytes types "
    "low_power",
    Extent: "name type offset size",
    Member: "path type offset shape strides",
    ir.Location: "file line column byte_offset",
}
# What version 2 adds, besides `producer` and `debug.private_arrays`. Each is written only if it is
# set, and a file with none is of version 1.
ADDED_FIELDS: dict[type, str] = {
    BufferArgument: "layout describes shape pinned prints strings null",
    ValueArgument: "layout measures axis",
    ImageArgument: "table",
    SamplerArgument: "table",
}
ARGUMENT_KINDS: dict[str, type] = {
    "buffer": BufferArgument,
    "value": ValueArgument,
    "shared": SharedArgument,
    "image": ImageArgument,
    "sampler": SamplerArgument,
}
_KINDS = {owner: kind for kind, owner in ARGUMENT_KINDS.items()}
_ADDED_KINDS = (
    "per_thread",
    "subgroup_id",
    "local_size",
    "global_offset",
    "first_workgroup",
    "scratch_offset",
)
_DEBUG_FIELDS = "locations lines shared_arrays lockstep"


def to_bytes(binary: Binary) -> bytes:
    """The contents of a binary's .g9bin file, in the lowest version that can hold it."""
    if faults := [ir.Diagnostic("MalformedBinary", message) for message in malformed(binary)]:
        raise ir.ValidationError(faults)
    encoder = _Encoder()
    metadata = json.dumps(encoder.binary(binary), separators=(",", ":")).encode("ascii")
    if source := source_of(binary):
        # No key names it, because the readers of version 1 refuse new keys but pass over data.
        encoder.data += _program_header(metadata, encoder.data) + source.to_bytes()
    header = _HEADER.pack(MAGIC, encoder.version, len(metadata), len(encoder.data))
    body = header + metadata + encoder.data
    return body + hashlib.sha256(body).digest()


def _program_header(metadata: bytes, data: bytes | bytearray) -> bytes:
    """What stands before a stored program. Its digest fails once a tool has patched the binary."""
    return _PROGRAM_TAG + hashlib.sha256(metadata + data).digest()


def _implied_producer(debug: DebugInfo) -> Producer:
    """The producer of a file that names none. In version 1, only our compiler gave source lines."""
    return "gen9sim" if debug.lines else "unknown"


class _Encoder:
    """Turns values into JSON. It gathers their byte strings, and the version that they need."""

    def __init__(self) -> None:
        self.data = bytearray()
        self.version = 1

    def binary(self, binary: Binary) -> dict[str, Any]:
        entry = self._record(Binary, binary)
        entry["debug"] = self._debug(binary.debug) | {"lockstep": binary.lockstep}
        if arrays := binary.debug.private_arrays:
            entry["debug"]["private_arrays"], self.version = self.encode(arrays), VERSION
        if binary.producer != _implied_producer(binary.debug):
            entry["producer"], self.version = binary.producer, VERSION
        return entry

    def encode(self, value: Any) -> Any:
        if isinstance(value, bytes):
            self.data += value
            return [len(self.data) - len(value), len(value)]
        if isinstance(value, ir.Type):
            return value.name
        for owner in FIELDS:
            if isinstance(value, owner):
                return self._record(owner, value)
        return [self.encode(item) for item in value] if isinstance(value, tuple) else value

    def _record(self, owner: type, value: Any) -> dict[str, Any]:
        names = FIELDS[owner].split()
        if added := [name for name in ADDED_FIELDS.get(owner, "").split() if getattr(value, name)]:
            self.version = VERSION
        if owner in (ImageArgument, SamplerArgument):
            self.version = VERSION
        if owner is PayloadField and value.kind in _ADDED_KINDS:
            self.version = VERSION
        tag = {"kind": _KINDS[owner]} if owner in _KINDS else {}
        return tag | {name: self.encode(getattr(value, name)) for name in names + added}

    def _debug(self, debug: DebugInfo) -> dict[str, Any]:
        places = dict.fromkeys(line.location for line in debug.lines if line.location)
        numbers: dict[ir.Location | None, int] = {place: n for n, place in enumerate(places)}
        return {
            "locations": self.encode(tuple(places)),
            "lines": [[offset, numbers.get(place), block] for offset, place, block in debug.lines],
            "shared_arrays": self.encode(debug.shared_arrays),
        }


def load_binary(data: files.Source) -> Binary:
    """The binary that `Binary.save` or `Binary.to_bytes` wrote, from a path or from bytes.

    Raises `ir.ParseError` for a damaged file, and `ir.UnsupportedError` for a newer one.
    """
    contents, file = files.read(data, "a .g9bin file")
    metadata, raw = _sections(contents, file)
    decoder = _Decoder(raw)
    try:
        binary = decoder.binary(json.loads(metadata.decode()))
        fault = next(malformed(binary), None)
    except (ValueError, RecursionError, ir.BuildError) as error:
        fault = str(error)
    if fault is not None:
        raise _unreadable(f"the metadata is malformed ({fault}); {_MEND}", file, _HEADER.size)
    rest = raw[decoder.end :]
    if rest and rest.startswith(header := _program_header(metadata, raw[: decoder.end])):
        return with_source(binary, rest[len(header) :])
    return binary


def _unreadable(message: str, file: str, offset: int) -> ir.ParseError:
    return ir.ParseError(message, ir.Location(file, byte_offset=offset))


def _sections(contents: bytes, file: str) -> tuple[bytes, bytes]:
    """The metadata and the data of a file whose header, size and checksum are sound."""
    if not MAGIC.startswith(contents[: len(MAGIC)]):
        message = "this is not a .g9bin file; gen9.load_ocloc reads the output of ocloc"
        raise _unreadable(message, file, 0)
    size = len(contents)
    if size < _HEADER.size:
        raise _unreadable(f"the file is truncated inside its header; {_MEND}", file, size)
    _, version, metadata_size, data_size = _HEADER.unpack_from(contents)
    if version > VERSION:
        raise ir.UnsupportedError(
            f"{file} has format version {version}, which is newer than this gen9sim's {VERSION}; "
            f"upgrade gen9sim, or {_MEND}"
        )
    if version < 1:
        raise _unreadable(f"the file is damaged: there is no version 0; {_MEND}", file, len(MAGIC))
    data_start = _HEADER.size + metadata_size
    end = data_start + data_size
    if size != (stated := end + _CHECKSUM_BYTES):
        fault = "truncated" if size < stated else "damaged"
        message = f"the file is {fault}: it has {size} bytes, and its header says {stated}; {_MEND}"
        raise _unreadable(message, file, min(size, stated))
    if hashlib.sha256(contents[:end]).digest() != contents[end:]:
        raise _unreadable(f"the file is damaged: its checksum is wrong; {_MEND}", file, end)
    return contents[_HEADER.size : data_start], contents[data_start:end]


class _Decoder:
    """Turns JSON back into values.

    It raises ValueError for JSON of the wrong shape; `malformed` judges the plain values.
    """

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.end = 0  # of the last byte string

    def binary(self, entry: Any) -> Binary:
        fields = self._fields(Binary, entry, f"{FIELDS[Binary]} debug", "producer")
        fields.setdefault("producer", _implied_producer(fields["debug"]))
        return Binary(**fields, lockstep=entry["debug"]["lockstep"] is not False)

    def record(self, owner: type, entry: Any) -> Any:
        return owner(**self._fields(owner, entry, FIELDS[owner], ADDED_FIELDS.get(owner, "")))

    def _fields(self, owner: type, entry: Any, required: str, optional: str) -> dict[str, Any]:
        fields = _object(entry, required, optional, owner.__name__)
        return {name: self._field(name, value) for name, value in fields.items()}

    def _field(self, name: str, value: Any) -> Any:
        if value is None and name in ("contents", "type", "workgroup_size"):
            return None
        match name:
            case "code" | "contents":
                return self._bytes(value)
            case "type":
                return ir.Type(value)
            case "types":
                return [ir.Type(item) for item in _list(value, name)]
            case "workgroup_size" | "aliases" | "padding" | "dispatch_widths" | "shape" | "strides":
                return _list(value, name)
            case "strings":
                return _list(value, name)
            case "layout":
                return self._records(Member, value)
            case "arguments":
                return [self._argument(item) for item in _list(value, name)]
            case "payload":
                return self._records(PayloadField, value)
            case "device":
                return self.record(ir.DeviceInfo, value)
            case "debug":
                return self._debug(_object(value, _DEBUG_FIELDS, "private_arrays", name))
        return value

    def _records(self, owner: type, entries: Any) -> list[Any]:
        return [self.record(owner, entry) for entry in _list(entries, f"{owner.__name__} entries")]

    def _bytes(self, value: Any) -> bytes:
        match value:
            case [int(start), int(size)] if 0 <= start <= start + size <= len(self._data):
                self.end = max(self.end, start + size)
                return self._data[start : start + size]
        raise ValueError("a byte string does not lie inside the data")

    def _argument(self, entry: Any) -> Any:
        match entry:
            case {"kind": str(kind), **fields} if kind in ARGUMENT_KINDS:
                return self.record(ARGUMENT_KINDS[kind], fields)
        raise ValueError(f"an argument's kind must be one of {', '.join(ARGUMENT_KINDS)}")

    def _debug(self, entry: dict[str, Any]) -> DebugInfo:
        places = self._records(ir.Location, entry["locations"])
        return DebugInfo(
            lines=[_origin(line, places) for line in _list(entry["lines"], "lines")],
            shared_arrays=self._records(Extent, entry["shared_arrays"]),
            private_arrays=self._records(Extent, entry.get("private_arrays", [])),
        )


def _origin(line: Any, places: list[ir.Location]) -> Origin:
    match line:
        case [offset, None, block]:
            return Origin(offset, None, block)
        case [offset, int(number), block] if 0 <= number < len(places):
            return Origin(offset, places[number], block)
    raise ValueError("a line must be an offset, a location's number and a block")


def _object(entry: Any, required: str, optional: str, what: str) -> dict[str, Any]:
    given = [name for name in optional.split() if isinstance(entry, dict) and name in entry]
    fields = " ".join([required, *given])
    if not isinstance(entry, dict) or entry.keys() != set(fields.split()):
        raise ValueError(f"{what} must have the fields {', '.join(fields.split())}")
    return entry


def _list(value: Any, what: str) -> list[Any]:
    if not isinstance(value, list):
        raise ValueError(f"{what} must be a list")
    return value
