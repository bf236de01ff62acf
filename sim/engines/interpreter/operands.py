"""How a handler's LLVM text reaches its op and the frame."""

from __future__ import annotations

from ir.types import Type, i32, u32
from sim.engines.interpreter.layout import CHUNK_LANES, WORD_BYTES, PackedOp, Word, stored_type
from sim.engines.llvm.lanes import Lanes, Vector
from sim.engines.llvm.text import Body, Module, element_type
from sim.lir.opcodes import LaneType

OP_FIELD_BYTES = 4
OP_BYTES = OP_FIELD_BYTES * len(PackedOp._fields)


class Operands(Lanes):
    """The body of a function of `ptr %frame` and `ptr %op`."""

    def __init__(self, module: Module) -> None:
        super().__init__(Body(module), CHUNK_LANES)
        self.emit = self.body.emit
        self.do = self.body.do

    def offset(self, pointer: str, byte_count: str | int) -> str:
        return self.emit(f"getelementptr i8, ptr {pointer}, i64 {byte_count}")

    def element(self, pointer: str, type: Type, index: str) -> str:
        return self.emit(f"getelementptr {element_type(type)}, ptr {pointer}, i64 {index}")

    def scalar(self, pointer: str, type: Type) -> str:
        return self.emit(f"load {element_type(type)}, ptr {pointer}, align 1")

    def widen(self, dword: str) -> str:
        return self.emit(f"zext i32 {dword} to i64")

    def field(self, name: str) -> str:
        """An i32 of the op."""
        return self.scalar(self.offset("%op", OP_FIELD_BYTES * PackedOp._fields.index(name)), u32)

    def slot(self, name: str) -> str:
        """The address that a field of the op names."""
        return self.offset("%frame", self.widen(self.field(name)))

    def word_address(self, word: Word) -> str:
        return self.offset("%frame", word * WORD_BYTES)

    def word(self, pointer: str, index: int) -> str:
        return self.emit(f"load i64, ptr {self.offset(pointer, index * WORD_BYTES)}")

    def load(self, pointer: str, type: Type) -> Vector:
        return Vector(type, self.emit(f"load {self.spell(type)}, ptr {pointer}, align 1"))

    def store(self, pointer: str, value: Vector) -> None:
        self.do(f"store {self.typed(value)}, ptr {pointer}, align 1")

    def read(self, name: str, type: LaneType) -> Vector:
        if type is None:
            return self.test("icmp slt", self.load(self.slot(name), i32), 0)
        return self.load(self.slot(name), type)

    def write(self, value: Vector, masked: bool = False) -> None:
        type, result = stored_type(value.type), self.slot("result")
        value = self.cast("sext", value, type)
        if masked:
            value = self.select(self.read("mask", None), value, self.load(result, type))
            # Opaque to LLVM, which would make this a masked store: slow on some CPUs.
            self.do(f"store volatile {self.typed(value)}, ptr {result}, align 1")
        else:
            self.store(result, value)

    def splat(self, scalar: str, type: Type) -> Vector:
        spelt = self.spell(type)
        first = self.emit(f"insertelement {spelt} poison, {element_type(type)} {scalar}, i32 0")
        zeros = f"{self.spell(u32)} zeroinitializer"
        return Vector(type, self.emit(f"shufflevector {spelt} {first}, {spelt} poison, {zeros}"))

    def lane(self, value: Vector, index: int) -> str:
        return self.emit(f"extractelement {self.typed(value)}, i32 {index}")

    def gather(self, addresses: list[str], type: Type) -> Vector:
        """Plain loads, which beat the gather instruction of most CPUs."""
        spelt, result = self.spell(type), "poison"
        for i, address in enumerate(addresses):
            value = f"{element_type(type)} {self.scalar(address, type)}"
            result = self.emit(f"insertelement {spelt} {result}, {value}, i32 {i}")
        return Vector(type, result)

    def packed(self, truths: Vector) -> str:
        """An i8 with a bit for each lane."""
        return self.emit(f"bitcast {self.typed(truths)} to i8")

    def all(self, truths: Vector) -> str:
        return self.emit(f"icmp eq i8 {self.packed(truths)}, -1")

    def branch(self, condition: str, then: str, otherwise: str) -> None:
        """Goes on in the block `then`."""
        self.do(f"br i1 {condition}, label %{then}, label %{otherwise}")
        self.do(f"{then}:")

    def run(self, op: str) -> None:
        """Jumps to an op's handler."""
        number = self.widen(self.scalar(op, u32))
        entry = self.emit(f"getelementptr ptr, ptr @gen9sim.handlers, i64 {number}")
        handler = self.emit(f"load ptr, ptr {entry}")
        self.do(f"ret i32 {self.emit(f'musttail call i32 {handler}(ptr %frame, ptr {op})')}")

    def run_next(self) -> None:
        self.run(self.offset("%op", OP_BYTES))
