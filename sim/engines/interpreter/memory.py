"""Handlers that access memory: offsets in `a`, then operands in `b` and `c`."""

from __future__ import annotations

from collections.abc import Callable

from ir.types import Type, u32
from sim.engines.interpreter.catalog import Handler
from sim.engines.interpreter.layout import CHUNK_LANES, Window, Word
from sim.engines.interpreter.operands import Operands
from sim.engines.llvm.alu import emit_alu
from sim.engines.llvm.lanes import Vector
from sim.engines.llvm.text import constant, element_type
from sim.lir import opcodes as lir


class _Access:
    """Bounds an op's lanes, and notes it if an enabled one is out of bounds."""

    def __init__(self, v: Operands, handler: Handler, aligned: bool = False) -> None:
        assert handler.type is not None
        self.v, self.type = v, handler.type
        self.is_private = handler.memory == "private"
        self.window = v.slot("window")
        offsets, enabled = v.read("a", u32), v.read("mask", None)
        limit = v.splat(self._dword(Window.OFFSETS), u32)
        address = v.word(self.window, Window.ADDRESS)
        if self.is_private:
            address = v.emit(f"add i64 {address}, {v.word('%frame', Word.PRIVATE)}")
        self.base = v.emit(f"inttoptr i64 {address} to ptr")

        def bounded(offsets: Vector) -> tuple[Vector, Vector, Vector]:
            inside = v.test("icmp ult", offsets, limit)
            if aligned:
                misalignment = v.binary("and", offsets, self.type.size - 1)
                inside = v.binary("and", inside, v.test("icmp eq", misalignment, 0))
            return offsets, inside, v.binary("and", enabled, inside)

        v.do("br label %bounding")
        v.do("bounding:")
        plain = bounded(offsets)
        v.branch(v.any(v.binary("xor", enabled, plain[-1])), "outside", "bounded")
        noted = v.emit(f"add i64 {v.widen(v.field('origin'))}, 1")
        v.do(f"store i64 {noted}, ptr {v.word_address(Word.OUT_OF_BOUNDS)}")
        wrapped = bounded(v.binary("and", offsets, v.splat(self._dword(Window.KEPT_BITS), u32)))
        v.do("br label %bounded")
        v.do("bounded:")
        self.offsets, self.inside, self.acting = (
            a._replace(
                text=v.emit(f"phi {v.spell(a.type)} [{a.text}, %bounding], [{b.text}, %outside]")
            )
            for a, b in zip(plain, wrapped, strict=True)
        )

    def _dword(self, word: Window) -> str:
        return self.v.emit(f"trunc i64 {self.v.word(self.window, word)} to i32")

    def address(self, lane: str | int, offset: str) -> str:
        v, base = self.v, self.base
        if self.is_private:
            stride = v.word(self.window, Window.LANE_STRIDE)
            base = v.offset(base, v.emit(f"mul i64 {stride}, {lane}"))
        return v.offset(base, v.widen(offset))

    def if_stride(self, stride: int, lanes: Vector, then: str, otherwise: str) -> str:
        """Branches on whether `lanes` are all the lanes, this far apart. Gives lane 0's address."""
        v = self.v
        first = v.scalar(v.slot("a"), u32)
        steps = Vector(u32, constant(u32, v.count, tuple(stride * i for i in range(v.count))))
        regular = v.test("icmp eq", self.offsets, v.binary("add", v.splat(first, u32), steps))
        v.branch(v.all(v.binary("and", regular, lanes)), then, otherwise)
        return self.address(0, first)

    def each_lane(self, act: Callable[[str, str], None]) -> None:
        """Emits `act(lane, address)` for the acting lanes in ascending order, then goes on."""
        v = self.v
        v.do("br label %start")
        v.do("start:")
        lanes = v.emit(f"zext i8 {v.packed(self.acting)} to i64")
        offsets, kept = v.slot("a"), self._dword(Window.KEPT_BITS)
        v.branch(v.emit(f"icmp ne i64 {lanes}, 0"), "lane", "done")
        v.do(f"%left = phi i64 [{lanes}, %start], [%rest, %next]")
        lane = v.body.call("i64", "llvm.cttz.i64", "i64 %left", "i1 true")
        offset = v.scalar(v.element(offsets, u32, lane), u32)
        act(lane, self.address(lane, v.emit(f"and i32 {offset}, {kept}")))
        v.do("br label %next")
        v.do("next:")
        v.do(f"%rest = and i64 %left, {v.emit('sub i64 %left, 1')}")
        v.branch(v.emit("icmp eq i64 %rest, 0"), "done", "lane")
        v.run_next()


def load(v: Operands, handler: Handler) -> None:
    access = _Access(v, handler)
    type = access.type

    def finish(value: Vector) -> None:
        v.write(value, handler.masked)
        v.run_next()

    if not access.is_private:
        finish(v.load(access.if_stride(type.size, access.inside, "packed", "not_packed"), type))
        v.do("not_packed:")
        finish(v.splat(v.scalar(access.if_stride(0, access.inside, "same", "any"), type), type))
        v.do("any:")
    # The other lanes read at offset 0, which every window keeps readable.
    safe = v.select(access.acting, access.offsets, v.number(u32, 0))
    values = v.gather([access.address(i, v.lane(safe, i)) for i in range(CHUNK_LANES)], type)
    finish(v.select(access.acting, values, v.number(type, 0)))


def store(v: Operands, handler: Handler) -> None:
    access = _Access(v, handler)
    type, values = access.type, v.slot("b")
    if not access.is_private:
        v.store(access.if_stride(type.size, access.acting, "packed", "any"), v.load(values, type))
        v.run_next()
        v.do("any:")

    def act(lane: str, address: str) -> None:
        value = v.scalar(v.element(values, type, lane), type)
        v.do(f"store {element_type(type)} {value}, ptr {address}, align 1")

    access.each_lane(act)


def atomic(v: Operands, handler: Handler) -> None:
    """The result must be a slot of its own, since it is cleared first."""
    access = _Access(v, handler, aligned=True)
    type, bits = access.type, access.type.unsigned
    result, slots = v.slot("result"), (v.slot("b"), v.slot("c"))
    v.store(result, v.number(bits, 0))
    update = _update_atomically if handler.memory == "buffer" else _update

    def act(lane: str, address: str) -> None:
        b, c = (v.scalar(v.element(slot, bits, lane), bits) for slot in slots)
        old = update(v, handler.opcode, type, address, b, c)
        v.do(f"store i{type.bits} {old}, ptr {v.element(result, bits, lane)}, align 1")

    access.each_lane(act)


def _combined(v: Operands, opcode: lir.Opcode, type: Type, old: str, b: str, c: str) -> str:
    """The bits that an atomic leaves in memory."""
    bits = type.unsigned
    if opcode in (lir.ATOMIC_STORE, lir.ATOMIC_EXCHANGE):
        return b
    if opcode is lir.ATOMIC_COMPARE_EXCHANGE:
        matches = emit_alu(v.body, lir.CMP_EQ, None, (bits, bits), 0, (old, b))
        return emit_alu(v.body, lir.SELECT, bits, (None, bits, bits), 0, (matches, c, old))
    args = [emit_alu(v.body, lir.BITCAST, type, (bits,), 0, (x,)) for x in (old, b)]
    assert opcode.combiner is not None
    new = emit_alu(v.body, opcode.combiner, type, (type, type), 0, args)
    return emit_alu(v.body, lir.BITCAST, bits, (type,), 0, (new,))


def _update(v: Operands, opcode: lir.Opcode, type: Type, address: str, b: str, c: str) -> str:
    """For memory that only this worker sees."""
    old = v.scalar(address, type.unsigned)
    if opcode.writes_memory:
        v.do(f"store i{type.bits} {_combined(v, opcode, type, old, b, c)}, ptr {address}, align 1")
    return old


def _update_atomically(
    v: Operands, opcode: lir.Opcode, type: Type, address: str, b: str, c: str
) -> str:
    bits = f"i{type.bits}"

    def read() -> str:
        return v.emit(f"load atomic {bits}, ptr {address} seq_cst, align {type.size}")

    def swap(expected: str, new: str) -> str:
        pair = v.emit(f"cmpxchg ptr {address}, {bits} {expected}, {bits} {new} seq_cst seq_cst")
        return v.emit(f"extractvalue {{{bits}, i1}} {pair}, 0")

    if opcode is lir.ATOMIC_LOAD:
        return read()
    if opcode is lir.ATOMIC_COMPARE_EXCHANGE:
        return swap(b, c)
    if opcode in (lir.ATOMIC_STORE, lir.ATOMIC_EXCHANGE):
        return v.emit(f"atomicrmw xchg ptr {address}, {bits} {b} seq_cst")
    if type.is_integer:
        sign = "u" if opcode.combiner in (lir.MIN, lir.MAX) and not type.is_signed else ""
        return v.emit(f"atomicrmw {sign}{opcode.combiner} ptr {address}, {bits} {b} seq_cst")
    # LLVM's own float atomics treat zeros and NaN otherwise than the IR does.
    v.do("br label %retry")
    v.do("retry:")
    old = read()
    found = swap(old, _combined(v, opcode, type, old, b, c))
    v.branch(v.emit(f"icmp eq {bits} {found}, {old}"), "swapped", "retry")
    return old
