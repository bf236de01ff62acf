"""The ops of one block. Values stay in SSA names until the block ends."""

from __future__ import annotations

from ir.types import u32
from sim.engines.llvm.alu import emit_alu
from sim.engines.llvm.text import constant
from sim.engines.native.access.base import Access
from sim.engines.native.access.loads import Load
from sim.engines.native.access.records import Records
from sim.engines.native.access.runs import FOLLOWED
from sim.engines.native.access.stores import Store
from sim.engines.native.assertions import emit_assert
from sim.engines.native.frame import Frame
from sim.engines.native.guards import guard_of
from sim.engines.native.shapes import constant_shape
from sim.engines.native.shuffles import shuffled
from sim.engines.native.vectors import Vec, held_type
from sim.lir import opcodes as lir
from sim.lir.code import Const, Op, Value


def slot_type(frame: Frame, number: int) -> str:
    """The LLVM type of the stack slot that carries a variable between blocks."""
    variable = frame.kernel.variables[number]
    return held_type(variable.type, frame.plan.shape_of(number), frame.lanes_of(variable.lanes))


class BlockEmitter:
    def __init__(self, frame: Frame, position: int, mask: Vec) -> None:
        self.frame, self.code, self.plan = frame, frame.code, frame.plan
        self.position = position
        self.mask = mask
        self._incoming: dict[int, Vec] = {}
        self._written: dict[int, Vec] = {}
        self._records = Records(frame, frame.plan.blocks[position].ops)

    def run(self) -> Vec | None:
        """Emits the ops, and gives the branch's condition."""
        block = self.plan.blocks[self.position]
        for place, op in enumerate(block.ops):
            self._op(place, op)
        condition = None if block.condition is None else self._value(block.condition)
        self._write_back()
        return condition

    def _value(self, value: Value) -> Vec:
        if not isinstance(value, Const):
            known = self._written.get(value.number) or self._read_slot(value.number)
            return known if known.type is value.type else known._replace(type=value.type)
        shape, lanes, bits = constant_shape(value), self.frame.lanes_of(value.lanes), value.bits
        if isinstance(bits, int) or shape.proven:
            text = constant(value.type, 0, bits if isinstance(bits, int) else bits[0])
        elif value.type is None:
            text = constant(u32, lanes, tuple(bit * u32.all_ones for bit in bits))
        else:
            text = constant(value.type, lanes, bits)
        return Vec(text, shape, value.type, lanes)

    def _read_slot(self, number: int) -> Vec:
        if number not in self._incoming:
            variable, shape = self.frame.kernel.variables[number], self.plan.shape_of(number)
            if shape.constant is not None:
                text = constant(variable.type, 0, shape.constant)
            else:
                text = self.code.emit(f"load {slot_type(self.frame, number)}, ptr %var{number}")
            lanes = self.frame.lanes_of(variable.lanes)
            self._incoming[number] = Vec(text, shape, variable.type, lanes)
        return self._incoming[number]

    def _write_back(self) -> None:
        liveness, held = self.plan.liveness, self.plan.held(self.position)
        for number, value in self._written.items():
            if liveness.holds(held, number):
                value = self.code.blend(self.mask, value, self._read_slot(number))
            elif not liveness.holds(liveness.live_out[self.position], number):
                continue
            elif not self.plan.shape_of(number).proven:
                value = self.code.spread(value)
            self.code.do(f"store {value.typed}, ptr %var{number}")

    def _op(self, place: int, op: Op) -> None:
        args = [self._value(arg) for arg in op.args]
        if op.volatile:  # neither LLVM nor the host may merge or swap it with an earlier one
            self.code.do("fence acq_rel")
        if op.result is None:
            if op.opcode is lir.FENCE:
                self.code.do("fence acq_rel")
            elif op.opcode is lir.HOOK:
                assert op.enable is not None
                emit_assert(self.frame, op.origin, self._value(op.enable), args)
            elif op.opcode is lir.STORE:
                self._records.store(place, Store(self.frame, op, args, self._acting(op)))
            else:
                Access(self.frame, op, args, self._acting(op)).lane_by_lane()
            return
        shape = self.plan.result_shape(op, [arg.shape for arg in args])
        result = Vec("", shape, op.result.type, self.frame.lanes_of(op.result.lanes))
        if op.opcode is lir.LOAD:
            text = self._records.load(place, Load(self.frame, op, args, self._acting(op)), shape)
        else:
            text = self._compute(op, args, result)
        may_guard = result.type is None and not shape.proven
        guard = guard_of(self.code, op.opcode, args) if may_guard else None
        maker = (op.opcode, args) if op.opcode in FOLLOWED else None
        self._written[op.result.number] = result._replace(text=text, guard=guard, maker=maker)

    def _acting(self, op: Op) -> Vec:
        return self.mask if op.enable is None else self._value(op.enable)

    def _compute(self, op: Op, args: list[Vec], result: Vec) -> str:
        opcode, code = op.opcode, self.code
        if opcode is lir.MOV:
            return args[0].text
        if op.space is not None:
            if opcode is lir.SIZE:
                return self.frame.invariant(f"trunc i64 {self.frame.size(op.space)} to i32")
            atomic = Access(self.frame, op, args, self._acting(op))
            atomic.lane_by_lane()
            return atomic.staged_result(result.shape)
        if opcode.is_system_value:
            return self.frame.system_value(opcode, op.axis, result.shape)
        if opcode is lir.ENABLED:
            return self._enabled(op.first_channel, result)
        if opcode is lir.BALLOT:
            return code.bits(args[0])
        if opcode is lir.SHUFFLE:
            return shuffled(self.frame, op, args[0], args[1])
        types = tuple(arg.type for arg in args)
        if result.shape.proven:
            return emit_alu(code, opcode, result.type, types, 0, [arg.text for arg in args])
        if opcode is lir.SELECT:
            return code.blend(*args).text
        texts = [code.spread(arg).text for arg in args]
        if types[0] is None:
            return emit_alu(code, opcode, u32, (u32,) * len(args), result.lanes, texts)
        text = emit_alu(code, opcode, result.type, types, result.lanes, texts)
        return text if result.type else code.mask(text, result.lanes).text

    def _enabled(self, first: int, result: Vec) -> str:
        order = [min(first + lane, self.mask.lanes) for lane in range(result.lanes)]
        moved = self.code.permute(self.mask, order, "zeroinitializer")
        return self.code.lane(moved, 0) if result.shape.proven else moved.text
