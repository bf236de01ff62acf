"""Frames: the lanes that do an irregular instruction's work, and the ways in and out of them."""

from __future__ import annotations

import abc
from collections.abc import Sequence

from gen9.compiler.virtualize import moves
from gen9.compiler.virtualize.moves import packed, running_in
from ir.instruction import Predicate
from ir.operands import FlagImm, Imm, VFlag, VReg
from ir.passes.editor import Editor
from ir.types import Type, u32

_LARGEST_STEP = 16  # bytes


class Frame(abc.ABC):
    """A set of lanes to compute in, whose values have an element for each of `channels`.

    Making one sets the editor's lanes.
    """

    def __init__(self, editor: Editor, channels: range) -> None:
        self.editor, self.channels = editor, channels
        self.acting: VFlag | None = None  # the lanes that may write; None for all

    @property
    def predicate(self) -> Predicate | None:
        return None if self.acting is None else Predicate(self.acting)

    def restrict(self, flag: VFlag) -> None:
        self.acting = flag if self.acting is None else self.logic("and", self.acting, flag)

    def held(self, value: VReg | Imm) -> VReg:
        return self.editor.value("mov", value.type, value) if isinstance(value, Imm) else value

    def scalar(self, register: VReg, type: Type = u32) -> VReg:
        """A register's first element, in every lane."""
        return self.gather(register, [0] * len(self.channels), type)

    def table(self, values: Sequence[int]) -> VReg | Imm:
        """A u32 constant for each channel."""
        return Imm.of(values[0]) if moves.step_of(values) == 0 else self._varying(values)

    def masked(self, value: VReg | Imm) -> VReg | Imm:
        """A value with zero in the lanes that do not act."""
        if self.acting is None:
            return value
        return self.editor.value("select", value.type, self.acting, value, 0)

    @abc.abstractmethod
    def gather(self, register: VReg, offsets: Sequence[int], type: Type) -> VReg:
        """The element at each channel's byte offset, in a new temporary."""

    @abc.abstractmethod
    def scatter(self, register: VReg, offsets: Sequence[int], value: VReg) -> None:
        """Writes the elements of the lanes that act."""

    @abc.abstractmethod
    def union(self, value: VReg | Imm) -> VReg:
        """One dword: the `or` of a value over the lanes that act."""

    @abc.abstractmethod
    def logic(self, name: str, *flags: VFlag | FlagImm) -> VFlag:
        """Emits logic on flags. `name` is mov, not, and, or or xor."""

    @abc.abstractmethod
    def _varying(self, values: Sequence[int]) -> VReg | Imm: ...


class Masked(Frame):
    """A frame of plain instructions. Lanes outside `channels` compute, but do not act."""

    def __init__(self, editor: Editor, channels: range) -> None:
        super().__init__(editor, channels)
        editor.use_lanes(editor.width)
        if len(channels) < editor.width:
            self.acting = editor.compare("lt", self._lanes(), len(channels))

    def gather(self, register: VReg, offsets: Sequence[int], type: Type) -> VReg:
        editor, size = self.editor, type.size
        source = self._view(register, offsets, type.unsigned, (0, 1, 2, 4))
        if source is None:
            source = moves.temporary(editor, type.unsigned, editor.width)
            if len(self.channels) < editor.width:
                moves.clear(editor, source)
            moves.copy(editor, source, packed(self.channels, size), register, offsets, size)
        return editor.value("mov", type.unsigned, source).view(type)

    def scatter(self, register: VReg, offsets: Sequence[int], value: VReg) -> None:
        editor, type = self.editor, value.type.unsigned
        value = value.view(type)
        if target := self._view(register, offsets, type, (1, 2, 4)):
            if self.acting is not None:
                old = editor.value("mov", type, target)
                value = editor.value("select", type, self.acting, value, old)
            editor.emit("mov", target, value)
            return
        chosen = self.exposed(self.masked(Imm.of(1))).view(offset=self.channels.start * u32.size)
        sources = packed(self.channels, type.size)
        moves.copy(editor, register, offsets, self.exposed(value), sources, type.size, chosen)

    def exposed(self, value: VReg | Imm) -> VReg:
        """A copy that NoMask code may read, with zero in the disabled lanes."""
        editor, type = self.editor, value.type.unsigned
        copy = moves.temporary(editor, type, editor.width)
        moves.clear(editor, copy)
        editor.emit("mov", copy, self.held(value).view(type))
        return copy

    def union(self, value: VReg | Imm) -> VReg:
        lanes = self.channels if len(self.channels).bit_count() == 1 else range(self.editor.width)
        return moves.union(self.editor, self.exposed(self.masked(value)), lanes)

    def logic(self, name: str, *flags: VFlag | FlagImm) -> VFlag:
        return self.editor.logic(name, *flags)

    def _varying(self, values: Sequence[int]) -> VReg:
        editor, step = self.editor, moves.step_of(values)
        if step is None:
            offsets = packed(range(len(values)), u32.size)
            return self.gather(moves.constants(editor, values), offsets, u32)
        return editor.value("add", u32, editor.value("mul", u32, self._lanes(), step), values[0])

    def _lanes(self) -> VReg:
        channel, first = self.editor.value("subgroup_lane", u32), self.channels.start
        return self.editor.value("sub", u32, channel, first) if first else channel

    def _view(
        self, register: VReg, offsets: Sequence[int], type: Type, strides: Sequence[int]
    ) -> VReg | None:
        """An operand at the dispatch width, in which `channels` have these offsets."""
        found, room = moves.step_of(offsets), self.editor.registers[register.index].size
        for stride in strides:
            step = stride * type.size
            start = offsets[0] - self.channels.start * step
            fits = 0 <= start <= room - type.size - (self.editor.width - 1) * step
            if fits and step <= _LARGEST_STEP and (step == found or len(offsets) == 1):
                return register.view(type, offset=start, region=moves.REGIONS[stride])
        return None


class Unmasked(Frame):
    """A frame of NoMask instructions from channel 0, on temporaries that they write whole."""

    def __init__(self, editor: Editor, channels: range) -> None:
        super().__init__(editor, channels)
        self._lanes = range(len(channels))
        editor.use_lanes(len(channels), no_mask=True)

    def gather(self, register: VReg, offsets: Sequence[int], type: Type) -> VReg:
        value = moves.temporary(self.editor, type, len(offsets))
        moves.copy(self.editor, value, packed(self._lanes, type.size), register, offsets, type.size)
        return value

    def scatter(self, register: VReg, offsets: Sequence[int], value: VReg) -> None:
        size = value.type.size
        chosen = None if self.acting is None else self.held(self.masked(Imm.of(1)))
        moves.copy(self.editor, register, offsets, value, packed(self._lanes, size), size, chosen)

    def union(self, value: VReg | Imm) -> VReg:
        return moves.union(self.editor, self.held(self.masked(value)), self._lanes)

    def logic(self, name: str, *flags: VFlag | FlagImm) -> VFlag:
        editor = self.editor
        masks = [
            editor.value("select", u32, flag, -1, 0)
            if isinstance(flag, VFlag)
            else editor.value("mov", u32, -flag.value)
            for flag in flags
        ]
        return editor.compare("ne", editor.value(name, u32, *masks), 0)

    def _varying(self, values: Sequence[int]) -> VReg:
        editor, step = self.editor, moves.step_of(values)
        if step is None or len(values) <= 4 or max(values) < 256:
            return moves.constants(editor, values)
        scaled = editor.value("mul", u32, moves.constants(editor, self._lanes), step)
        return editor.value("add", u32, scaled, values[0])


def enabled_channels(editor: Editor) -> VReg:
    """One dword, with a bit for each channel that runs the block."""
    with running_in(editor, editor.width, no_mask=False):
        frame = Masked(editor, range(editor.width))
        return frame.union(editor.value("shl", u32, 1, editor.value("subgroup_lane", u32)))
