"""`Binary`: machine code with all that a dispatch needs to know, and the check of its fields."""

from __future__ import annotations

import functools
import re
import reprlib
import typing
from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Literal, TypeAlias

import attrs

import ir
from gen9 import files
from gen9.binary.arguments import Argument, PayloadField
from gen9.binary.debug import DebugInfo
from gen9.binary.statistics import Statistics, measure
from gen9.machine.text import disassemble, listing
from ir.build.builder import three_dimensions
from ir.device import DEFAULT_DEVICE
from ir.errors import one_of
from ir.fields import as_tuple

Producer: TypeAlias = Literal["gen9sim", "ocloc", "mesa", "unknown"]

_Classes: TypeAlias = tuple[type, ...]

_LABEL = re.compile(r"L[0-9]+:\n")


def _optional_size(size: object) -> tuple[int, int, int] | None:
    return None if size is None else three_dimensions(size, "workgroup_size")


def _treated_as(producer: object) -> object:
    """A producer as equality sees it: ocloc's code is run and judged as unknown code is.

    So what a version 1 file holds, which cannot name ocloc, equals what `load_ocloc` gives.
    """
    return "unknown" if producer == "ocloc" else producer


@attrs.frozen(cache_hash=True)
class Binary:
    """A kernel in Gen9 machine code. r0 is the thread header; `payload` says what else is there.

    With no `workgroup_size`, each run gives one. `scratch_bytes` is for each thread.
    `producer` is the compiler whose conventions the code keeps to, and `lockstep` is whether it may
    count on a thread's lanes running together. A subgroup barrier takes no instruction, so only
    whoever made the code can tell that it does not.
    `debug` has a compiled kernel's source lines and program, and takes no part in equality.
    """

    code: bytes = attrs.field(repr=False)
    name: str = attrs.field(default="kernel", kw_only=True)
    width: int = attrs.field(default=8, kw_only=True)
    workgroup_size: tuple[int, int, int] | None = attrs.field(
        default=None, converter=_optional_size, kw_only=True
    )
    arguments: tuple[Argument, ...] = attrs.field(default=(), converter=as_tuple, kw_only=True)
    payload: tuple[PayloadField, ...] = attrs.field(
        default=(), converter=as_tuple, kw_only=True, repr=False
    )
    shared_bytes: int = attrs.field(default=0, kw_only=True)
    scratch_bytes: int = attrs.field(default=0, kw_only=True)
    device: ir.DeviceInfo = attrs.field(default=DEFAULT_DEVICE, kw_only=True, repr=False)
    producer: Producer = attrs.field(default="unknown", kw_only=True, repr=False, eq=_treated_as)
    lockstep: bool = attrs.field(default=True, kw_only=True, repr=False)
    debug: DebugInfo = attrs.field(default=DebugInfo(), kw_only=True, repr=False, eq=False)

    @property
    def instruction_count(self) -> int:
        """How many instructions the code has, however often each runs."""
        return self._statistics().instruction_count

    @property
    def grf_count(self) -> int:
        """The general registers that the code names, or that hold something at its start."""
        return self._statistics().grf_count

    @property
    def spills(self) -> int:
        """How many registers' worth of scratch memory its spills write."""
        return self._statistics().spills

    def _statistics(self) -> Statistics:
        return measure(bytes(self.code), self.payload, self.width)

    def disassemble(self, *, source: bool = False) -> str:
        """The code in `iga64` syntax. With `source`, comments say where each part came from."""
        notes = self.debug.notes() if source else {}
        lines = iter(listing(self.code) if notes else ())
        text = []
        for line in disassemble(self.code).splitlines(keepends=True):
            if notes and not _LABEL.fullmatch(line) and (note := notes.get(next(lines).offset)):
                text.append(f"// {note}\n")
            text.append(line)
        return "".join(text)

    def to_bytes(self) -> bytes:
        """The contents of a .g9bin file, which `gen9.load_binary` reads."""
        from gen9.binary.g9bin import to_bytes  # which imports this module

        return to_bytes(self)

    def save(self, path: files.FilePath) -> None:
        """Writes a .g9bin file, whole or not at all, and never over the kernel's source."""
        contents = self.to_bytes()
        read = {origin.location.file for origin in self.debug.lines if origin.location}
        files.write(path, contents, sources=[f for f in read if not f.endswith(".g9bin")])


def malformed(binary: Binary) -> Iterator[str]:
    """Yields a message for each field, at any depth, that holds a value of the wrong class."""
    yield from _malformed("binary", binary, (Binary,))
    producers = typing.get_args(Producer)
    if isinstance(binary.producer, str) and binary.producer not in producers:
        wanted = one_of(map(repr, producers))
        yield f"binary.producer is {reprlib.repr(binary.producer)}; give {wanted}"


def _malformed(path: str, value: object, classes: _Classes) -> Iterator[str]:
    if not isinstance(value, classes) or (isinstance(value, bool) and bool not in classes):
        wanted = one_of("None" if c is NoneType else c.__name__ for c in classes)
        yield f"{path} is {reprlib.repr(value)}, of class {type(value).__name__}; give {wanted}"
        return
    owner = next(c for c in classes if isinstance(value, c))
    plain, sequences = _declared_classes(owner)
    for field, inner in plain:
        yield from _malformed(f"{path}.{field}", getattr(value, field), inner)
    for field, inner in sequences:
        for position, item in enumerate(getattr(value, field) or ()):
            yield from _malformed(f"{path}.{field}[{position}]", item, inner)


@functools.cache
def _declared_classes(owner: type) -> tuple[list[tuple[str, _Classes]], ...]:
    """What a record's annotations allow: for each plain field, then for the items of each tuple."""
    plain: list[tuple[str, _Classes]] = []
    sequences: list[tuple[str, _Classes]] = []
    is_record = attrs.has(owner) or issubclass(owner, tuple)
    for name, hint in typing.get_type_hints(owner).items() if is_record else ():
        first = _choices(hint)[0]
        if typing.get_origin(first) is tuple:
            sequences.append((name, _choices(typing.get_args(first)[0])))
        else:
            plain.append((name, (str,) if typing.get_origin(first) is Literal else _choices(hint)))
    return plain, sequences


def _choices(hint: type) -> _Classes:
    return typing.get_args(hint) if isinstance(hint, UnionType) else (hint,)
