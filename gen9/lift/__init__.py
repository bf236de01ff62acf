"""Lifts machine code into the IR."""

from __future__ import annotations

from typing import NamedTuple

import attrs

import ir
from gen9.binary.model import Binary
from gen9.lift.dispatch import Dispatch, Resources
from gen9.lift.emitter import LiftEmitter
from gen9.lift.operands import Operands
from gen9.lift.routines import RoutineLifter
from gen9.machine.control_flow import Flow
from ir.build.builder import PlacedBuilder


class Lifted(NamedTuple):
    """Each instruction's location is the byte offset of the machine instruction behind it."""

    program: ir.Program
    # How many machine instructions a block stands for, by the location of its terminator.
    issued: dict[ir.Location | None, int]


def lift(binary: Binary, dispatch: Dispatch) -> Lifted:
    """The program of a binary that passes `gen9.validate`."""
    builder = PlacedBuilder(
        binary.name,
        workgroup_size=dispatch.workgroup_size,
        device=binary.device,
        width=binary.width,
    )
    resources, flow = Resources(binary, dispatch), Flow(binary.name, binary.code, binary.width)
    prologue = builder.add_block("payload")
    e = LiftEmitter(builder, prologue)
    operands = Operands(e)
    lifter = RoutineLifter(e, operands, flow, resources.memory)
    start, *_ = [lifter.lift(entry) for entry in sorted(flow.routines)]
    e.block, builder.place = prologue, None
    resources.fill_payload(e, operands)
    builder.set_terminator(prologue, ir.Jump(start))
    program = attrs.evolve(
        builder.finish(),
        buffers=resources.buffers,
        uniforms=resources.uniforms,
        shared_arrays=resources.shared_arrays,
        private_arrays=resources.private_arrays,
        payload=resources.payload_layout(),
        properties=ir.Property.TYPES,
    )
    return Lifted(program, lifter.issued)
