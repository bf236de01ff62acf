"""Emits NoMask code that moves bytes between registers, in shapes that the EU has."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from gen9.machine.instruction import GRF_BYTES
from ir.instruction import Predicate
from ir.operands import PACKED, SCALAR, Imm, Region, VReg
from ir.passes.editor import Editor
from ir.types import Type, u8, u16, u32

REGIONS = {1: PACKED, 0: SCALAR, 2: Region.stride(2), 4: Region.stride(4)}
_EXECUTION_SIZES = (32, 16, 8, 4, 2)
_UNSIGNED = {1: u8, 2: u16, 4: u32}


@contextlib.contextmanager
def running_in(editor: Editor, exec_size: int, *, no_mask: bool) -> Iterator[None]:
    """Sets the editor's lanes for the length of a `with` block."""
    before = editor.exec_size, editor.channel_offset, editor.no_mask
    editor.use_lanes(exec_size, 0, no_mask)
    yield
    editor.use_lanes(*before)


@contextlib.contextmanager
def at_entry(editor: Editor) -> Iterator[None]:
    """Emits plain code that starts the program."""
    code, editor.code = editor.code, editor.prologue
    with running_in(editor, editor.width, no_mask=False):
        yield
    editor.code = code


def temporary(editor: Editor, type: Type, lanes: int) -> VReg:
    """A new register that is aligned for any view of its bytes."""
    alignment = min(GRF_BYTES, 1 << (lanes * type.size - 1).bit_length())
    return editor.register(type, lanes, alignment=alignment)


def packed(lanes: range, size: int) -> range:
    """The byte offsets of elements that lie side by side."""
    return range(lanes.start * size, lanes.stop * size, size)


def clear(editor: Editor, register: VReg) -> None:
    size = editor.registers[register.index].size
    type = u8 if size % u32.size else u32
    offsets = range(0, size, type.size)
    for start, lanes, _, _ in _runs(offsets, offsets, type.size):
        with running_in(editor, lanes, no_mask=True):
            editor.emit("mov", register.view(type, offset=offsets[start]), Imm(0, type))


def constants(editor: Editor, values: Sequence[int]) -> VReg:
    """A register with these u32 values."""
    in_bytes = len(values) % u32.size == 0 and all(0 <= value < 256 for value in values)
    table = temporary(editor, u8 if in_bytes else u32, len(values))
    dwords = values
    if in_bytes:
        dwords = [int.from_bytes(values[i : i + 4], "little") for i in range(0, len(values), 4)]
    with running_in(editor, 1, no_mask=True):
        for i, dword in enumerate(dwords):
            editor.emit("mov", table.view(u32, offset=i * u32.size), Imm.of(dword))
    with running_in(editor, len(values), no_mask=True):
        return editor.value("convert", u32, table) if in_bytes else table


def copy(
    editor: Editor,
    target: VReg,
    target_offsets: Sequence[int],
    source: VReg,
    source_offsets: Sequence[int],
    size: int,
    chosen: VReg | None = None,
) -> None:
    """Moves elements of `size` bytes: all, or those whose dword of `chosen` is not zero."""
    type = _UNSIGNED.get(size, u32)
    for start, lanes, to, of in _runs(target_offsets, source_offsets, type.size):
        with running_in(editor, lanes, no_mask=True):
            predicate = None
            if chosen is not None:
                dwords = chosen.view(offset=chosen.offset + start * u32.size)
                predicate = Predicate(editor.compare("ne", dwords, 0))
            for part in range(0, size, type.size):
                editor.emit(
                    "mov",
                    VReg(target.index, type, offset=target_offsets[start] + part, region=to),
                    VReg(source.index, type, offset=source_offsets[start] + part, region=of),
                    predicate=predicate,
                )


def union(editor: Editor, register: VReg, lanes: range) -> VReg:
    """One dword: the `or` of some of a register's, which are a power of two in number."""

    def part(lanes: range) -> VReg:
        return editor.value("mov", u32, register.view(u32, offset=lanes.start * u32.size))

    if len(lanes) == 1:
        with running_in(editor, 1, no_mask=True):
            return part(lanes)
    while half := len(lanes) // 2:
        with running_in(editor, half, no_mask=True):
            register = editor.value("or", u32, part(lanes[:half]), part(lanes[half:]))
        lanes = range(half)
    return register


def step_of(offsets: Sequence[int]) -> int | None:
    """The one difference between neighbours, if there is one. It is zero for a single offset."""
    step = offsets[1] - offsets[0] if len(offsets) > 1 else 0
    return step if all(o == offsets[0] + i * step for i, o in enumerate(offsets)) else None


def _runs(
    targets: Sequence[int], sources: Sequence[int], size: int
) -> Iterator[tuple[int, int, Region, Region]]:
    """The first element, the length and the two regions of each run that one `mov` can take."""
    start = 0
    while start < len(targets):
        run = start, 1, PACKED, PACKED
        for lanes in _EXECUTION_SIZES:
            if start + lanes <= len(targets):
                to, of = (_region(o[start : start + lanes], size) for o in (targets, sources))
                if to and of:
                    run = start, lanes, to, of
                    break
        yield run
        start += run[1]


def _region(offsets: Sequence[int], size: int) -> Region | None:
    step = step_of(offsets)
    return None if step is None else REGIONS.get(step // size)
