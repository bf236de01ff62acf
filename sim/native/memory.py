"""Memory accesses: one scalar or vector behind one range check where the shape allows it."""

from __future__ import annotations

from ir.types import Type, u32
from sim.lanecode import Const, Op, SpaceKind
from sim.llvm.lanes import Lanes, Vector
from sim.llvm.text import constant, element_type, vector_type
from sim.native.frame import ALIGNMENT, Frame
from sim.native.lookups import can_look_up, look_up
from sim.native.passes.editing import access_type
from sim.native.private import interleaved, side_by_side
from sim.native.routines import stage
from sim.native.routines.each_lane import each_lane
from sim.native.routines.gather import gather
from sim.native.routines.scatter import scatter
from sim.native.shapes import VARYING, Shape
from sim.native.vectors import CHUNK, Vec, held_type
from sim.protocol import UNSHARED_BITS, Control, Report

_PREFETCH_BYTES = 4096  # the CPU's own prefetcher stops at the end of a page
_WIDEST_WINDOW = 64  # elements of the register file that one region may be shuffled out of


class Access:
    """One memory op. `args` are its offsets, then its operands."""

    def __init__(self, frame: Frame, op: Op, args: list[Vec], enabled: Vec) -> None:
        assert op.space is not None
        type = access_type(op)
        self.frame, self.code, self.op, self.space = frame, frame.code, op, op.space
        self.type: Type = type
        self.offsets, *self.operands = args
        self.enabled = enabled
        self.lanes = self.offsets.lanes
        if self.space.kind is SpaceKind.PRIVATE and frame.interleaves:
            self.space, self.offsets = interleaved(self.code, self.space, self.offsets, type.size)
        elif self.space.kind is SpaceKind.PRIVATE:
            pitch = frame.kernel.private_bytes
            self.space, self.offsets = side_by_side(self.code, op, self.offsets, pitch)
        self.base = frame.base(self.space)

    @property
    def is_scattered(self) -> bool:
        """Whether the lanes' addresses have no pattern that one vector could serve."""
        is_run = self.offsets.shape.stride in (0, self.type.size)
        return not (is_run or self._is_spaced or self._is_small_table)

    @property
    def _is_spaced(self) -> bool:
        """Whether it loads the low part of each of a run of wider integers."""
        stride = self.offsets.shape.stride
        return self.op.name == "load" and stride in (2, 4, 8) and stride > self.type.size

    @property
    def _is_small_table(self) -> bool:
        is_padded = self.space.kind in (SpaceKind.CONSTANT, SpaceKind.SHARED)
        is_read = self.op.name == "load" and self.type.size == u32.size
        return is_padded and is_read and can_look_up(self.space.size // u32.size, self.lanes)

    def load(self, shape: Shape) -> str:
        if self.space.kind is SpaceKind.UNIFORM and (start := self._fixed_offset()) is not None:
            address = self.frame.invariant(f"getelementptr i8, ptr {self.base}, i64 {start}")
            return self.frame.invariant(f"load {element_type(self.type)}, ptr {address}, align 1")
        if shape.proven and self.offsets.shape.proven:
            return self._load_scalar()
        if window := self._window():
            return self.code.permute(self._read_window(*window), window[1]).text
        return self.lane_by_lane(shape) if self.is_scattered else self._load_shaped()

    def store(self) -> None:
        if window := self._window():
            self._store_window(*window)
        elif self.offsets.shape.is_uniform:
            self._store_scalar()
        elif self.offsets.shape.stride == self.type.size:
            self._store_run()
        else:
            self.lane_by_lane(None)

    def lane_by_lane(self, shape: Shape | None, is_rare: bool = False) -> str:
        """Through a routine. Gives the result if a shape is asked for."""
        code = self.code
        for value, start in zip(self.operands, (stage.DATA, stage.SECOND), strict=False):
            code.do(f"store {code.spread(value).typed}, ptr {code.at('%stage', start)}, align 32")
        self.call(self._routine(is_rare), code.spread(self.offsets))
        if shape is None:
            return ""
        result = held_type(self.type, shape, self.lanes)
        return code.emit(f"load {result}, ptr {code.at('%stage', stage.DATA)}, align 32")

    def call(self, routine: str, offsets: Vec) -> None:
        code, frame = self.code, self.frame
        code.do(f"store {offsets.typed}, ptr %stage, align 32")
        code.do(
            f"call fastcc void {routine}(ptr {self.base}, i64 {frame.size(self.space)}, "
            f"i32 {code.bits(self.enabled)}, ptr %stage, "
            f"ptr {frame.report(Report.OUT_OF_BOUNDS)}, i64 {self.op.origin + 1})"
        )

    def _routine(self, is_rare: bool) -> str:
        frame, name, index = self.frame, self.op.name, self.space.start
        type = self.type if name.startswith("atomic") else self.type.unsigned
        if is_rare or self.lanes < CHUNK:
            plain = frame.routines.get(each_lane, type, name, False)
        elif name == "load":
            plain = frame.routines.get(gather, type)
        else:
            plain = frame.routines.get(scatter, type, name)
        is_buffer_atomic = self.space.kind is SpaceKind.BUFFER and name.startswith("atomic")
        if not (is_buffer_atomic and index in frame.contended):
            return plain
        locked = frame.routines.get(each_lane, type, name, True)
        bit = 1 << index if index < UNSHARED_BITS else 0
        unshared = frame.invariant(f"and i64 {frame.control(Control.UNSHARED)}, {bit}")
        is_shared = frame.invariant(f"icmp eq i64 {unshared}, 0")
        return frame.invariant(f"select i1 {is_shared}, ptr {locked}, ptr {plain}")

    @property
    def _seldom_misses(self) -> bool:
        """Whether a shaped access fails only at the end of a buffer, or on a fault."""
        is_shared = self.space.kind is SpaceKind.SHARED
        return self._is_small_table or (self.offsets.shape.proven and not is_shared)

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
        if self._is_spaced:
            wide = Type(f"u{8 * (self.offsets.shape.stride or 0)}")
            address = self._checked_address(wide.size * self.lanes, slow)
            run = code.emit(f"load {vector_type(wide, self.lanes)}, ptr {address}, align 1")
            lanes = Lanes(code, self.lanes)
            value = lanes.view(lanes.resize(Vector(wide, run), type.unsigned), type).text
        elif self.offsets.shape.stride not in (0, type.size):
            value = self._look_up(slow)
        elif self.offsets.shape.stride:
            address = self._checked_address(type.size * self.lanes, slow)
            value = code.emit(f"load {vector}, ptr {address}, align 1")
            self._prefetch(address, type.size * self.lanes)
        else:
            address = self._checked_address(type.size, slow)
            value = code.emit(f"load {element_type(type)}, ptr {address}, align 1")
            value = code.splat(value, type, self.lanes)
        fast = code.label
        code.jump(join)
        code.start(slow)
        gathered = self.lane_by_lane(VARYING, self._seldom_misses)
        code.jump(join)
        code.start(join)
        return code.emit(f"phi {vector} [{value}, %{fast}], [{gathered}, %{slow}]")

    def _prefetch(self, address: str, size: int) -> None:
        """In a kernel with no loop, a run is most likely part of a stream."""
        if self.space.kind is SpaceKind.BUFFER and self.frame.is_streaming:
            for ahead in range(_PREFETCH_BYTES, _PREFETCH_BYTES + size, ALIGNMENT):
                pointer = f"ptr {self.code.at(address, ahead)}"
                self.code.call("void", "llvm.prefetch.p0", pointer, "i32 0", "i32 2", "i32 1")

    def _look_up(self, otherwise: str) -> str:
        code, count = self.code, self.space.size // u32.size
        offsets, two = code.spread(self.offsets), constant(u32, self.lanes, 2)
        # A rotation, so that a misaligned offset becomes a huge index.
        order = Lanes(code, self.lanes).intrinsic(
            "fshr", *(Vector(u32, t) for t in (offsets.text, offsets.text, two))
        )
        order_vec = offsets._replace(text=order.text)
        stray = code.emit(f"icmp uge {order_vec.typed}, {constant(u32, self.lanes, count)}")
        stray = code.any(code.logic("and", self.enabled, code.mask(stray, self.lanes)))
        code.unless(code.emit(f"xor i1 {stray}, true"), otherwise)
        chunks = [
            code.emit(f"load {stage.DWORDS}, ptr {code.at(self.base, start)}, align 1")
            for start in range(0, count * u32.size, CHUNK * u32.size)
        ]
        return look_up(code, chunks, order_vec, self.type)

    def _store_scalar(self) -> None:
        code = self.code
        outside, join = code.new_label(), code.new_label()
        if self.op.enable is not None:
            code.unless(code.any(self.enabled), join)
        address = self._checked_address(self.type.size, outside)
        value = self.operands[0]
        idle = code.call("i32", "llvm.ctlz.i32", f"i32 {code.bits(self.enabled)}", "i1 true")
        last = code.lane(value, code.emit(f"sub i32 31, {idle}"))  # the lane that stores last
        code.do(f"store {element_type(self.type)} {last}, ptr {address}, align 1")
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
        self.lane_by_lane(None, self._seldom_misses)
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
