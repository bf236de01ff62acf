"""Memory accesses: one scalar or vector behind one range check where the shape allows it."""

from __future__ import annotations

from ir.types import Type, u32
from sim.lanecode import Const, Op, SpaceKind
from sim.llvm.text import constant, element_type, vector_type
from sim.native.frame import Frame
from sim.native.helpers import STAGE_DATA, STAGE_SECOND
from sim.native.private import interleaved
from sim.native.shapes import VARYING, Shape
from sim.native.vectors import Vec, held_type
from sim.protocol import UNSHARED_BITS, Control, Report

_WIDEST_WINDOW = 64  # elements of the register file that one region may be shuffled out of


class Access:
    """One memory op. `args` are its offsets, then its operands."""

    def __init__(self, frame: Frame, op: Op, args: list[Vec], enabled: Vec) -> None:
        assert op.space is not None
        type = (op.result or op.args[-1]).type
        assert type is not None
        self.frame, self.code, self.op, self.space = frame, frame.code, op, op.space
        self.type: Type = type
        self.offsets, *self.operands = args
        self.enabled = enabled
        self.lanes = self.offsets.lanes
        is_private = self.space.kind is SpaceKind.PRIVATE
        if is_private and frame.interleaves:
            self.space, self.offsets = interleaved(self.code, self.space, self.offsets, type.size)
        self.is_lane_major = is_private and not frame.interleaves
        self.base = frame.base(self.space)

    def load(self, shape: Shape) -> str:
        if self.space.kind is SpaceKind.UNIFORM and (start := self._fixed_offset()) is not None:
            address = self.frame.invariant(f"getelementptr i8, ptr {self.base}, i64 {start}")
            return self.frame.invariant(f"load {element_type(self.type)}, ptr {address}, align 1")
        if shape.proven and not self.is_lane_major:
            return self._load_scalar()
        if window := self._window():
            return self.code.permute(self._read_window(*window), window[1]).text
        if self.is_lane_major or self.offsets.shape.stride not in (0, self.type.size):
            return self.lane_by_lane(shape)
        return self._load_shaped()

    def store(self) -> None:
        stride, value = self.offsets.shape.stride, self.operands[0]
        if window := self._window():
            self._store_window(*window)
        elif self.is_lane_major:
            self.lane_by_lane(None)
        elif self.offsets.shape.is_uniform and value.shape.is_uniform:
            self._store_scalar()
        elif stride == self.type.size:
            self._store_run()
        else:
            self.lane_by_lane(None)

    def lane_by_lane(self, shape: Shape | None) -> str:
        """Through a helper. Gives the result if a shape is asked for."""
        code, frame, space = self.code, self.frame, self.space
        for value, start in zip(
            (self.offsets, *self.operands), (0, STAGE_DATA, STAGE_SECOND), strict=False
        ):
            code.do(f"store {code.spread(value).typed}, ptr {code.at('%stage', start)}, align 32")
        pitch = frame.kernel.private_bytes if self.is_lane_major else 0
        code.do(
            f"call fastcc void {self._helper()}("
            f"ptr {code.at(self.base, pitch * self.op.detail)}, i64 {frame.size(space)}, "
            f"i64 {pitch}, i32 {code.bits(self.enabled)}, ptr %stage, "
            f"ptr {frame.report(Report.OUT_OF_BOUNDS)}, i64 {self.op.origin + 1})"
        )
        if shape is None:
            return ""
        result = held_type(self.type, shape, self.lanes)
        return code.emit(f"load {result}, ptr {code.at('%stage', STAGE_DATA)}, align 32")

    def _helper(self) -> str:
        frame, name, index = self.frame, self.op.name, self.space.start
        plain = frame.helpers.get(name, self.type)
        is_buffer_atomic = self.space.kind is SpaceKind.BUFFER and name.startswith("atomic")
        if not (is_buffer_atomic and index in frame.contended):
            return plain
        locked = frame.helpers.get(name, self.type, contended=True)
        bit = 1 << index if index < UNSHARED_BITS else 0
        unshared = frame.invariant(f"and i64 {frame.control(Control.UNSHARED)}, {bit}")
        is_shared = frame.invariant(f"icmp eq i64 {unshared}, 0")
        return frame.invariant(f"select i1 {is_shared}, ptr {locked}, ptr {plain}")

    def _fixed_offset(self) -> int | None:
        start = self.offsets.shape.constant
        return start if start is not None and start + self.type.size <= self.space.size else None

    def _checked_address(self, size: int, otherwise: str) -> str:
        """Where lane 0 points, if `size` bytes fit there and a likely shape holds."""
        code, offsets = self.code, self.offsets
        first = code.lane(offsets, 0)
        if not offsets.shape.proven:
            expected = code.spread(
                offsets._replace(text=first, shape=Shape(offsets.shape.stride, True))
            )
            same = code.mask(code.emit(f"icmp eq {offsets.typed}, {expected.text}"), self.lanes)
            code.unless(code.all(same), otherwise)
        first = code.emit(f"zext i32 {first} to i64")
        code.unless(
            code.emit(f"icmp sle i64 {first}, {self.frame.size(self.space, size)}"), otherwise
        )
        return code.at(self.base, first)

    def _note_out_of_bounds(self) -> None:
        code, note = self.code, self.frame.report(Report.OUT_OF_BOUNDS)
        who = str(self.op.origin + 1)
        if self.op.enable is not None:  # else some lane is enabled, or the block would not run
            old = code.emit(f"load i64, ptr {note}")
            who = code.emit(f"select i1 {code.any(self.enabled)}, i64 {who}, i64 {old}")
        code.do(f"store i64 {who}, ptr {note}")

    def _load_scalar(self) -> str:
        code, element = self.code, element_type(self.type)
        if (start := self._fixed_offset()) is not None:
            return code.emit(f"load {element}, ptr {code.at(self.base, start)}, align 1")
        outside, join = code.new_label(), code.new_label()
        address = self._checked_address(self.type.size, outside)
        value, inside = code.emit(f"load {element}, ptr {address}, align 1"), code.label
        code.jump(join)
        code.start(outside)
        self._note_out_of_bounds()
        code.jump(join)
        code.start(join)
        zero = constant(self.type, 0, 0)
        return code.emit(f"phi {element} [{value}, %{inside}], [{zero}, %{outside}]")

    def _load_shaped(self) -> str:
        code, type, vector = self.code, self.type, vector_type(self.type, self.lanes)
        slow, join = code.new_label(), code.new_label()
        if self.offsets.shape.stride:
            address = self._checked_address(type.size * self.lanes, slow)
            value = code.emit(f"load {vector}, ptr {address}, align 1")
        else:
            address = self._checked_address(type.size, slow)
            value = code.emit(f"load {element_type(type)}, ptr {address}, align 1")
            value = code.splat(value, type, self.lanes)
        fast = code.label
        code.jump(join)
        code.start(slow)
        gathered = self.lane_by_lane(VARYING)
        code.jump(join)
        code.start(join)
        return code.emit(f"phi {vector} [{value}, %{fast}], [{gathered}, %{slow}]")

    def _store_scalar(self) -> None:
        code = self.code
        outside, join = code.new_label(), code.new_label()
        if self.op.enable is not None:
            code.unless(code.any(self.enabled), join)
        address = self._checked_address(self.type.size, outside)
        code.do(f"store {self.operands[0].typed}, ptr {address}, align 1")
        code.jump(join)
        code.start(outside)
        self._note_out_of_bounds()
        code.jump(join)
        code.start(join)

    def _store_run(self) -> None:
        code, value = self.code, self.code.spread(self.operands[0])
        slow, join = code.new_label(), code.new_label()
        address = self._checked_address(self.type.size * self.lanes, slow)
        if self.space.kind is not SpaceKind.BUFFER:
            self._write_blended(address, self.enabled, value)
        else:
            # Another worker may own the elements of idle lanes, so they cannot be written back.
            code.unless(code.all(self.enabled), slow)
            code.do(f"store {value.typed}, ptr {address}, align 1")
        code.jump(join)
        code.start(slow)
        self.lane_by_lane(None)
        code.jump(join)
        code.start(join)

    def _window(self) -> tuple[int, list[int]] | None:
        """For a fixed region of the register file: its first byte, and each lane's element."""
        offsets, size = self.op.args[0], self.type.size
        if self.space.kind is not SpaceKind.REGISTERS or not isinstance(offsets, Const):
            return None
        each = offsets.bits if isinstance(offsets.bits, tuple) else (offsets.bits,) * self.lanes
        start = min(each)
        if any((o - start) % size for o in each) or max(each) - start >= _WIDEST_WINDOW * size:
            return None
        return start, [(offset - start) // size for offset in each]

    def _read_window(self, start: int, elements: list[int]) -> Vec:
        # A power of two may run past the register, into the context's padding or its neighbours.
        count = 1 << max(elements).bit_length()
        address = self.code.at(self.base, start)
        text = self.code.emit(f"load {vector_type(self.type, count)}, ptr {address}, align 1")
        return Vec(text, VARYING, self.type, count)

    def _store_window(self, start: int, elements: list[int]) -> None:
        code, value, enabled = self.code, self.operands[0], self.enabled
        if len(set(elements)) < len(elements):
            self.lane_by_lane(None)
            return
        if elements != list(range(self.lanes)):
            writer = {element: lane for lane, element in enumerate(elements)}
            order = [writer.get(e, self.lanes) for e in range(1 << max(elements).bit_length())]
            value = code.permute(value, order, "zeroinitializer")
            enabled = code.permute(enabled, order, constant(u32, self.lanes, 0))
        self._write_blended(code.at(self.base, start), enabled, code.spread(value))

    def _write_blended(self, address: str, enabled: Vec, value: Vec) -> None:
        code = self.code
        if enabled.shape.constant != 1:
            # Volatile, or LLVM makes a masked store, which later loads must wait for.
            vector = vector_type(self.type, value.lanes)
            old = code.emit(f"load volatile {vector}, ptr {address}, align 1")
            value = code.blend(enabled, value, value._replace(text=old))
        code.do(f"store {value.typed}, ptr {address}, align 1")
