"""Reads little-endian fields from a stretch of a file, and never past its end."""

from __future__ import annotations

import struct

import attrs

import ir


@attrs.define
class Cursor:
    """The bytes of `data` from `offset` up to `end`. Offsets count from the start of the file."""

    data: bytes = attrs.field(repr=False)
    file: str
    offset: int
    end: int

    @property
    def left(self) -> int:
        return self.end - self.offset

    def error(self, message: str) -> ir.ParseError:
        return corrupt(message, self.file, self.offset)

    def part(self, size: int, what: str) -> Cursor:
        """Steps over `size` bytes, and gives a cursor for them alone."""
        if size > self.left:
            raise self.error(f"{what} needs {size} bytes, but {self.left} are left")
        self.offset += size
        return Cursor(self.data, self.file, self.offset - size, self.offset)

    def take(self, size: int, what: str) -> bytes:
        part = self.part(size, what)
        return self.data[part.offset : part.end]

    def words(self, count: int, what: str) -> tuple[int, ...]:
        return struct.unpack(f"<{count}I", self.take(4 * count, what))

    def text(self, size: int, what: str) -> str:
        """A string that is padded with zero bytes."""
        return self.take(size, what).partition(b"\0")[0].decode(errors="replace")


def corrupt(message: str, file: str, offset: int) -> ir.ParseError:
    return ir.ParseError(
        f"{message}; the file is truncated or corrupt", ir.Location(file, byte_offset=offset)
    )
