"""Lowers system values to arithmetic on the thread payload."""

from __future__ import annotations

import math

import ir
from gen9.compiler.payload import Payload
from ir.addresses import WORKGROUP_ID_DWORDS
from ir.opcodes import Trait
from ir.operands import PACKED, SCALAR, Operand
from ir.passes.editor import Editor


class _SystemValues:
    def __init__(self, program: ir.Program) -> None:
        self.e = Editor(program)
        self.payload = Payload(self.e)
        self.size, self.width = program.workgroup_size, program.width
        self.threads = -(-program.invocations // program.width)

    def expand(self, instruction: ir.Instruction) -> bool:
        if not instruction.opcode.has(Trait.SYSTEM_VALUE):
            return False
        axis = next((s.bits for s in instruction.sources if isinstance(s, ir.Imm)), 0)
        value = self._value(instruction.opcode.name, axis)
        self.e.emit("mov", instruction.results, value, predicate=instruction.predicate)
        return True

    def _value(self, name: str, axis: int) -> Operand:
        e = self.e
        match name:
            case "local_id":
                return self._local_id(axis, PACKED)
            case "workgroup_id":
                return self.payload.header(WORKGROUP_ID_DWORDS[axis])
            case "global_id":
                first = e.value("mul", ir.u32, self._value("workgroup_id", axis), self.size[axis])
                return e.value("add", ir.u32, self._local_id(axis, PACKED), first)
            case "num_workgroups":
                return self.payload.value("num_workgroups", ir.u32, index=axis)
            case "local_index":
                return self._local_index(PACKED)
            case "subgroup_lane":
                return e.value("and", ir.u32, self._local_index(PACKED), self.width - 1)
            case "subgroup_id":  # by channel 0, so that it is plainly the same in every lane
                return e.value("quotient", ir.u32, self._local_index(SCALAR), self.width)
            case "subgroup_size":
                return ir.Imm.of(self.width)
        assert name == "num_subgroups"
        return ir.Imm.of(self.threads)

    def _local_id(self, axis: int, region: ir.Region) -> Operand:
        if self.size[axis] == 1:
            return ir.Imm.of(0)
        if not math.prod(self.size[:axis]) % self.width:  # a thread lies within one row
            region = SCALAR
        return self.e.value("convert", ir.u32, self.payload.local_id(axis).view(region=region))

    def _local_index(self, region: ir.Region) -> Operand:
        e, index, step = self.e, self._local_id(0, region), self.size[0]
        for axis in (1, 2):
            if self.size[axis] > 1:
                scaled = e.value("mul", ir.u32, self._local_id(axis, region), step)
                index, step = e.value("add", ir.u32, index, scaled), step * self.size[axis]
        return index


def _lower(program: ir.Program) -> ir.Program:
    lowering = _SystemValues(program)
    blocks = lowering.e.rewrite_blocks(lowering.expand)
    return lowering.e.finish(blocks, payload=lowering.payload.layout)


lower_system_values = ir.Pass(
    "lower-system-values", _lower, needs=ir.Property.CALLS, gives=ir.Property.SYSTEM_VALUES
)
