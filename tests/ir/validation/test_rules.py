"""Each case has one fault, and must get exactly one diagnostic."""

import re
from pathlib import Path

import attrs
import numpy as np
import pytest

import ir
from ir import Arf, ArfName, Grf, Imm, Null, Property, Region, Span, f32, i32, u16, u32
from ir.declarations import Member, Uniform
from ir.opcodes import OPCODES
from ir.validation.codes import Code
from tests.ir.validation.bench import ONE, TRUE, ZERO, Bench, built, cases, codes, diagnostics

READ, WRITE = ir.Message(ir.MessageKind.read), ir.Message(ir.MessageKind.write)
ATOMIC = ir.Message(ir.MessageKind.atomic, atomic="atomic_add")
SPILL = ir.Message(ir.MessageKind.spill, header=True)
R2, R4 = Grf(2, u32), Grf(4, u32)
END = ir.Block("entry", terminator=ir.EndThread())


def sets(flag):
    return ir.ConditionalModifier("lt", flag)


def loop(b, merge, continue_at):
    for name in ("head", "body", "after"):
        b.add_block(name)
    b.set_merge("head", ir.LoopMerge(merge, continue_at))


def bare(properties, spoil):
    def make(_):
        bench = Bench(bare=True).lowered(properties)
        spoil(bench)
        return bench

    return make


def uniforms_at(b, *surfaces):
    uniforms = [Uniform(f"x{n}", u32, 4 * n, surface=s) for n, s in enumerate(surfaces)]
    b.change(uniforms=uniforms)


def values(b, *fields, **entries):
    b.add_uniform("x", u16, length=3)
    b.layout(values=[ir.PayloadValue(*each) for each in fields], **entries)


def spill(b, surface=255, no_mask=True, predicate=None, length=2, **fields):
    spans = Span(R2, length), Null()
    request = attrs.evolve(SPILL, **fields)
    controls = {"no_mask": no_mask, "predicate": predicate}
    b.op("surface_message", Null(), ir.Surface(surface), request, *spans, **controls)


def message_from(b, span):
    b.op("surface_message", Span(R2, 1), ir.Surface(0), READ, span, Null())


FAULTS = {
    "MalformedProgram": [
        lambda b: b.op("mov", b.u, ONE, exec_size="8"),
        lambda b: b.op("mov", b.u, Imm(1.5, u32)),
        lambda b: b.op("mov", b.u, Imm(1 << 20000, u32)),
        lambda b: b.add_block("next", [3]),
        lambda b: b.add_buffer("x", "f32"),
        lambda b: b.add_shared_array("x", u32, np.int8(100)),
        lambda b: b.layout(header=Arf(ArfName.a0, u32)),
        lambda b: b.change(workgroup_size=(8, 1)),
    ],
    "InvalidWorkgroupSize": [
        lambda b: Bench(workgroup_size=(8, 0, 0)),
        lambda b: Bench(workgroup_size=(-2, -4)),
    ],
    "InvalidDispatchWidth": [
        lambda b: Bench(width=12),
        lambda b: Bench(width=0),
        lambda b: Bench(width=-8, bare=True),
    ],
    "InvalidDevice": [
        lambda b: (b.send(READ, 1, 1), b.change(device=ir.DeviceInfo(grf_bytes=0))),
    ],
    "InvalidRegisterLanes": [lambda b: b.op("mov", b.add_register(u32, lanes=0), ONE)],
    "InvalidRegisterSize": [
        lambda b: b.op("mov", b.add_register(u32, size=28), ONE),
        lambda b: b.add_register(u32, size=34),
    ],
    "InvalidRegisterAlignment": [
        lambda b: b.add_register(u32, alignment=12),
        lambda b: b.add_register(u32, alignment=2),
    ],
    "InvalidFlagCount": [lambda b: b.change(flag_count=-1)],
    "DuplicateName": [
        lambda b: (b.add_uniform("data", u32), b.op("uniform", b.u, b.buffer)),
        lambda b: b.function("data"),
    ],
    "InvalidBinding": [lambda b: b.add_buffer("x", binding=-1)],
    "DuplicateBinding": [lambda b: b.add_buffer("x", binding=0)],
    "InvalidLayout": [
        lambda b: b.add_uniform("x", u32, layout=[Member(".a[]", u32, 0)]),
        lambda b: b.add_uniform("x", u32, layout=[Member(".a[]", u32, 0, [1], [0])]),
        lambda b: b.add_uniform("x", u32, layout=[Member(".a", u32, 0), Member(".a.b", u32, 4)]),
    ],
    "InvalidLength": [
        lambda b: b.add_shared_array("x", u32, 0),
        lambda b: b.add_private_array("x", u32, -1),
        lambda b: b.add_uniform("x", u32, length=0),
    ],
    "InvalidUniformOffset": [lambda b: b.add_uniform("x", u32, offset=-4)],
    "OverlappingUniforms": [
        lambda b: (b.add_uniform("x", u32, offset=12), b.add_uniform("y", u32, length=4, offset=0)),
    ],
    "InvalidUniformSurface": [
        lambda b: uniforms_at(b, 0),
        lambda b: uniforms_at(b, 254),
        lambda b: uniforms_at(b, 1, 1),
    ],
    "InvalidPayloadEntry": [
        lambda b: values(b, (R2, "length", "data")),
        lambda b: values(b, (R2, "num_workgroups", "", 3)),
        lambda b: values(b, (R2.view(u16), "buffer_size", "data")),
        lambda b: values(b, (R2, "buffer_address", "data")),
        lambda b: values(b, (R2, "buffer_size", "x")),
        lambda b: values(b, (R2, "buffer_size", "data", 1)),
        lambda b: values(b, (R2, "uniform", "data")),
        lambda b: values(b, (R2, "uniform", "x", 3)),
        lambda b: values(b, (b.u, "uniform", "x")),
        lambda b: values(b, (R2, "uniform", "x"), (R2.view(u16, offset=2), "uniform", "x")),
        lambda b: values(b, (R2.view(offset=28), "uniform", "x"), header=R2),
        lambda b: b.layout(local_id_x=b.u),
        lambda b: b.layout(local_id_x=-R2),
        lambda b: b.layout(local_id_x=Grf(1, u16), local_id_y=Grf(0, u16, offset=46)),
    ],
    "InvalidImage": [
        lambda b: b.add_image("picture", u16),
        lambda b: b.add_image("picture", u32, format="rgba8"),
        lambda b: (b.add_image("picture", binding=7), b.add_sampler("s", binding=7, count=2)),
    ],
    "MissingEntryBlock": [
        lambda b: b.change(blocks=()),
        lambda b: b.op("call", (), b.add_function("g"), ONE),
    ],
    "EntryBlockParameters": [lambda b: b.change(blocks=[attrs.evolve(END, parameters=[b.u])])],
    "DuplicateBlock": [lambda b: b.change(blocks=[END, END])],
    "DuplicateParameter": [
        lambda b: b.jump([b.u, b.u], [ONE, ONE]),
        lambda b: b.jump([b.flag, b.flag], [TRUE, TRUE]),
    ],
    "MissingTerminator": [lambda b: b.unended.add(b.entry)],
    "UnknownBlock": [
        lambda b: b.end(ir.Jump("nowhere")),
        lambda b: (b.function(), b.end(ir.Jump("g_body"))),
    ],
    "InvalidMergeTarget": [
        lambda b: b.set_merge(b.entry, ir.SelectionMerge("nowhere")),
        lambda b: b.set_merge(b.entry, ir.SelectionMerge(b.entry)),
        lambda b: loop(b, "entry", "body"),
        lambda b: loop(b, "after", "entry"),
        lambda b: loop(b, "body", "after"),
    ],
    "EdgeArgumentCount": [lambda b: b.jump([b.u], []), lambda b: b.jump([], [b.u])],
    "EdgeArgumentKind": [lambda b: b.jump([b.u], [b.flag]), lambda b: b.jump([b.flag], [ONE])],
    "EdgeArgumentType": [lambda b: b.jump([b.u], [b.f])],
    "UnknownOpcode": [lambda b: b.op(attrs.evolve(OPCODES["mov"], name="move"), b.u, ONE)],
    "InvalidExecutionSize": [
        lambda b, size=size: b.op("mov", b.u, ONE, exec_size=size) for size in (0, 3, 64, -1)
    ],
    "InvalidChannelOffset": [
        lambda b: b.op("mov", b.u, ONE, channel_offset=25),
        lambda b: b.op("barrier", channel_offset=-8),
    ],
    "WholeThreadRequired": [
        lambda b: b.op("barrier", exec_size=1),
        lambda b: b.op("barrier", channel_offset=8),
        lambda b: b.op("ballot", b.u, b.flag, no_mask=True),
        lambda b: b.op("call", (), b.function(), predicate=b.flag),
    ],
    "InvalidPredicateGroup": [
        lambda b: b.op("mov", b.u, ONE, predicate=ir.Predicate(b.flag, mode="first", group=8)),
        lambda b: b.op("mov", b.u, ONE, predicate=ir.Predicate(b.flag, group=2)),
        lambda b: b.end(ir.Branch(ir.Predicate(b.flag, mode="any", group=3), b.entry, b.entry)),
    ],
    "InvalidSaturate": [
        lambda b: b.op("and", b.u, b.u, b.u, saturate=True),
        lambda b: b.op("mul", b.u, b.u, b.u, saturate=True),
    ],
    "InvalidContract": [
        lambda b: b.op("add", b.u, b.u, b.u, contract=True),
        lambda b: b.op("div", b.f, b.f, b.f, contract=True),
    ],
    "InvalidVolatile": [
        lambda b: b.op("add", b.u, b.u, b.u, volatile=True),
        lambda b: b.op("fence", (), volatile=True),
        lambda b: b.op("load", b.u, b.add_uniform("n", ir.u32), ZERO, volatile=True),
    ],
    "InvalidOrdering": [
        lambda b: b.op("add", b.u, b.u, b.u, ordering=ir.Ordering("device")),
        lambda b: b.op("fence", (), ordering=ir.Ordering("private")),
        lambda b: b.op(
            "load",
            b.u,
            b.add_buffer("n"),
            ZERO,
            ordering=ir.Ordering("device", ir.Semantics.VISIBLE),
        ),
    ],
    "InvalidConditionalModifier": [
        lambda b: b.op("sqrt", b.f, b.f, modifier=sets(b.flag)),
        lambda b: b.op("mov", b.f, b.f, modifier=sets(Null())),
    ],
    "MissingConditionalModifier": [lambda b: b.op("cmp", Null(), b.u, b.u)],
    "OperandCount": [
        lambda b: b.op("add", b.u, b.u),
        lambda b: b.op("barrier", b.u),
        lambda b: b.op("call"),
        lambda b: b.op("surface_read", [Null()] * 17, ir.Surface(0), ZERO),
        lambda b: b.op("parallel_copy", [b.u], ONE, ONE),
    ],
    "OperandKind": [
        lambda b: b.op("add", b.u, b.u, b.flag),
        lambda b: b.op("mov", b.u, Null()),
        lambda b: b.op("mov", b.flag, ONE),
        lambda b: b.op("mov", b.u, ONE, predicate=b.u),
        lambda b: b.op("mov", b.u, ONE, modifier=sets(b.u)),
        lambda b: b.op("global_id", b.u, b.u),
        lambda b: b.op("uniform", b.u, b.buffer),
        lambda b: b.op("array_length", b.u, b.add_shared_array("x", u32, 4), ZERO, ONE),
        lambda b: b.op("load", b.u, b.function(), ZERO),
        lambda b: b.op("surface_message", Null(), ir.Surface(0), ONE, Span(R2, 1), Null()),
        lambda b: b.jump([ONE], [ONE]),
        lambda b: b.jump([b.u], [b.buffer]),
    ],
    "OperandType": [
        lambda b: b.op("add", b.f, b.f, ONE),
        lambda b: b.op("add", b.u, b.u, b.u.view(i32)),
        lambda b: b.op("xor", b.f, b.f, b.f),
        lambda b: b.op("shl", b.u, b.u, b.f),
        lambda b: b.op("global_id", b.f, ZERO),
        lambda b: b.op("reduce_add", b.u, b.u, Imm.of(3, i32)),
        lambda b: b.op("uniform", b.u, b.add_uniform("x", f32)),
        lambda b: b.op("add", Null(u32), b.f, b.f, modifier=sets(b.flag)),
        lambda b: b.op("atomic_load", Null(u16), b.buffer, ZERO),
        lambda b: b.lowered(Property.REGIONS).op("add", b.u, b.u, b.f),
        lambda b: b.lowered(Property.REGIONS).op("atomic_add", b.u, b.buffer, ZERO, R2.view(i32)),
    ],
    "UnknownRegister": [
        lambda b: b.op("add", b.u, ir.VReg(2, u32), ir.VReg(2, u32)),
        lambda b: b.op("mov", b.u, ir.VReg(-1, u32)),
        lambda b: b.layout(header=ir.VReg(9, u32)),
    ],
    "UnknownFlag": [
        lambda b: b.op("mov", b.u, ONE, predicate=ir.VFlag(1)),
        lambda b: b.op("mov", b.u, ONE, modifier=sets(ir.VFlag(-1))),
    ],
    "UnknownSymbol": [lambda b: b.op("load", b.u, ir.Symbol("x"), ZERO)],
    "InvalidRegion": [
        lambda b, region=region: b.op("mov", b.u, b.u.view(region=region))
        for region in (Region(8, 0, 1), Region(-1, 1, 0), Region(0, 2, -1))
    ],
    "MisalignedOperand": [lambda b: b.op("mov", b.u, R2.view(offset=2))],
    "RegionOutOfBounds": [
        lambda b: b.op("mov", b.u, b.u.view(offset=4)),
        lambda b: b.op("mov", b.u.view(offset=-4), ONE),
        lambda b: b.op("mov", b.u, ONE, exec_size=16),
        lambda b: b.jump([b.add_register(u32, lanes=1)], [ONE]),
        lambda b: b.layout(header=b.add_register(u32, lanes=7, kind="payload")),
        lambda b: message_from(b, Span(b.u, 2)),
    ],
    "PhysicalRegisterOutOfBounds": [
        lambda b: b.op("mov", Grf(128, u32), ONE),
        lambda b: b.op("mov", Grf(-1, u32, offset=32), ONE),
        lambda b: b.op("mov", Grf(127, u32, offset=4), ONE),
        lambda b: b.op("mov", Arf(ArfName.acc1, u32), ONE, exec_size=16),
        lambda b: b.op("mov", b.u, Arf(ArfName.f0, u32)),
        lambda b: (b.add_uniform("x", u32, length=9), b.layout(uniforms=Grf(127, u32))),
        lambda b: message_from(b, Span(Grf(127, u32), 2)),
    ],
    "InvalidIndirectAddress": [
        lambda b: b.op("mov", b.u, ir.Indirect(16, u32)),
        lambda b: b.op("mov", b.u, ir.Indirect(9, u32, per_row=True)),
        lambda b: b.op("mov", b.u, ir.Indirect(0, u32, offset=1 << 32)),
    ],
    "InvalidDestination": [
        lambda b: b.op("mov", ONE, ONE),
        lambda b: b.op("flag_mov", TRUE, TRUE),
        lambda b: b.op("mov", -b.u, ONE),
        lambda b: b.op("mov", b.u.view(region=Region.stride(0)), ONE),
        lambda b: b.op("mov", b.u.view(region=Region(4, 4, 1)), ONE),
        lambda b: b.op("mov", Arf(ArfName.ce0, u32), ONE, exec_size=1),
    ],
    "DuplicateDestination": [
        lambda b: b.op("parallel_copy", [b.u, b.u], ONE, ONE),
        lambda b: b.op("parallel_copy", [b.flag, b.flag], TRUE, TRUE),
        lambda b: b.op("parallel_copy", [R2, Grf(1, u32, offset=4)], ONE, ONE),
        lambda b: b.op(
            "parallel_copy", [ir.PhysicalFlag(0), ir.PhysicalFlag(0, 1)], TRUE, TRUE, exec_size=32
        ),
        lambda b: b.op("surface_read", [b.u, b.u], ir.Surface(0), ZERO),
    ],
    "InvalidSourceModifier": [
        lambda b: b.op("and", b.u, abs(b.u), b.u),
        lambda b: b.op("quotient", b.u, -b.u, b.u),
        lambda b: b.op("store", (), b.buffer, -b.u, b.u),
        lambda b: b.jump([b.f], [-b.f]),
    ],
    "InvalidImmediate": [
        lambda b: b.op("mov", b.u, Imm(1 << 32, u32)),
        lambda b: b.op("reduce_add", b.u, b.u, Imm(-1, u32)),
    ],
    "InvalidOffsetType": [lambda b: b.op("load", b.u, b.buffer, Imm.of(0, i32))],
    "InvalidComponent": [
        lambda b: b.op("global_id", b.u, Imm.of(3)),
        lambda b: b.op("local_id", b.u, Imm.of(0, f32)),
    ],
    "InvalidClusterSize": [lambda b: b.op("reduce_add", b.u, b.u, Imm.of(3))],
    "InvalidArrayStride": [lambda b: b.op("array_length", b.u, b.buffer, ZERO, ZERO)],
    "InvalidAnnotation": [
        lambda b: b.op("domain", b.u, b.u, ir.Format("shifts"), b.u),
        lambda b: b.op("domain", b.u, b.u, ir.Format("shift"), b.f),
        lambda b: b.op("domain", b.f, b.f, ir.Format("to_integer"), b.f),
        lambda b: b.op("forget", b.u, b.f),
        lambda b: b.op("forget_array", (), b.buffer),
    ],
    "InvalidFormat": [
        lambda b: b.op("print", (), ir.Format("{} {}"), b.u),
        lambda b: b.op("assert", (), ir.FlagImm(True), ir.Format("{:s}"), b.u),
    ],
    "UniformWritten": [
        lambda b: b.op("store", (), b.add_uniform("x", u32), ZERO, ONE),
        lambda b: (uniforms_at(b, 1), b.op("store", (), ir.Surface(1), ZERO, ONE)),
        lambda b: (uniforms_at(b, 0), b.change(buffers=()), b.send(WRITE, 2)),
    ],
    "InvalidAtomicSpace": [
        lambda b: b.op("atomic_load", b.u, ir.Surface(255), ZERO),
        lambda b: (uniforms_at(b, 1), b.op("atomic_load", b.u, ir.Surface(1), ZERO)),
        lambda b: b.op("atomic_add", b.u, b.add_private_array("x", u32, 1), ZERO, ONE),
        lambda b: b.op("atomic_load", b.u, b.add_uniform("x", u32), ZERO),
    ],
    "InvalidImageAccess": [
        lambda b: b.op("image_write", (), b.add_image("picture", u32), *[ZERO] * 9),
        lambda b: b.op("image_property", b.u, b.add_image("picture"), ZERO, ir.Format("depth")),
        lambda b: b.op(
            "image_atomic_add",
            b.u,
            b.add_image("picture", u32, format="rg32ui", storage=True),
            *[ZERO] * 5,
        ),
    ],
    "EmptyParallelCopy": [lambda b: b.op("parallel_copy")],
    "PredicatedParallelCopy": [lambda b: b.op("parallel_copy", b.u, ONE, predicate=b.flag)],
    "ParallelCopyType": [
        lambda b: b.op("parallel_copy", b.u, b.f),
        lambda b: b.op("parallel_copy", b.flag, b.u),
    ],
    "InvalidMessage": [
        lambda b: b.send(READ, 1, 1, exec_size=16),
        lambda b: b.send(attrs.evolve(READ, lanes=4), 1, 1),
        lambda b: b.send(attrs.evolve(READ, components=0), 1, 1),
        lambda b: b.send(attrs.evolve(READ, components=16), 1, 1),
        lambda b: b.send(attrs.evolve(READ, atomic="atomic_add"), 1, 1),
        lambda b: b.send(ir.Message(ir.MessageKind.byte_read, type=ir.u64), 1, 1),
        lambda b: b.send(attrs.evolve(ATOMIC, atomic="add"), 2),
        lambda b: b.send(attrs.evolve(ATOMIC, components=3), 2),
        lambda b: b.send(attrs.evolve(ATOMIC, type=ir.u64, lanes=16), 8),
        lambda b: b.send(attrs.evolve(ATOMIC, type=ir.u64, header=True), 5),
        lambda b: b.send(attrs.evolve(ATOMIC, type=ir.f64), 4),
        lambda b: b.send(attrs.evolve(ATOMIC, type=u16), 2),
        lambda b: b.send(attrs.evolve(READ, offset=32), 1, 1),
        lambda b: spill(b, surface=0),
        lambda b: spill(b, no_mask=False),
        lambda b: spill(b, predicate=b.flag),
        lambda b: spill(b, header=False),
        lambda b: spill(b, registers=3),
        lambda b: spill(b, offset=16),
        lambda b: spill(b, offset=128 << 10),
        lambda b: b.send(attrs.evolve(ATOMIC, atomic="atomic_xor", type=f32), 2),
    ],
    "InvalidSpan": [
        lambda b: b.send(READ, 0, 1),
        lambda b: message_from(b, Span(R4.view(offset=4), 1)),
        lambda b: message_from(b, Span(-R4, 1)),
    ],
    "MessagePayloadLength": [
        lambda b: spill(b, registers=2),
        lambda b: b.send(attrs.evolve(ATOMIC, type=ir.u64), 2),
        lambda b: b.send(WRITE, 1),
        lambda b: b.send(attrs.evolve(WRITE, lanes=16, components=3, header=True), 6),
    ],
    "MessageResponseLength": [
        lambda b: b.send(READ, 1, 0),
        lambda b: b.send(WRITE, 2, 1),
        lambda b: b.send(ATOMIC, 2, 2),
    ],
    "CalleeNotFunction": [lambda b: b.op("call", (), b.buffer), lambda b: b.op("call", (), b.u)],
    "CallArgumentCount": [lambda b: b.op("call", (), b.function(), ONE)],
    "CallArgumentType": [lambda b: b.op("call", (), b.function(parameters=[R2]), b.f)],
    "CallResultCount": [lambda b: b.op("call", b.u, b.function())],
    "CallResultType": [lambda b: b.op("call", b.u, b.function("g", (), [None], [TRUE]))],
    "ReturnCount": [lambda b: b.function(result_types=[u32])],
    "ReturnType": [lambda b: b.function(result_types=[f32], values=[ONE])],
    "ReturnInKernel": [lambda b: b.end(ir.Return())],
    "RecursiveCall": [
        lambda b: b.function("g", calls=["g", "g"]),
        lambda b: (b.function("g", calls=["h"]), b.op("call", (), b.function("h", calls=["g"]))),
    ],
    "UnwrittenRegister": [
        lambda b: b.op("add", x := b.add_register(u32), x, x),
        lambda b: b.jump([b.u], [b.add_register(u32)]),
        lambda b: b.function(result_types=[u32], values=[b.add_register(u32)]),
        lambda b: message_from(b, Span(b.add_register(u32), 1)),
    ],
    "UnwrittenFlag": [lambda b: b.op("mov", b.u, ONE, predicate=b.add_flag())],
    "NotLowered": [
        lambda b: b.lowered(Property.CALLS).function(),
        lambda b: b.lowered(Property.BLOCK_PARAMETERS).jump([b.u], [ONE]),
        lambda b: b.lowered(Property.PARALLEL_COPIES).op("parallel_copy", b.u, ONE),
        lambda b: b.lowered(Property.SYSTEM_VALUES).op("local_index", b.u),
        lambda b: b.lowered(Property.RESOURCES).op("load", b.u, b.buffer, ZERO),
        lambda b: b.lowered(Property.MESSAGES).op("load", b.u, ir.Surface(0), ZERO),
        lambda b: b.lowered(Property.REGIONS).op("mov", R2.view(offset=4), ONE, exec_size=16),
        lambda b: b.lowered(Property.FLAGS),
        bare(Property.FLAGS, lambda b: b.add_flag()),
        bare(Property.REGISTERS, lambda b: b.add_register(u32)),
        bare(Property.REGISTERS, lambda b: b.op("undef", b.add_register(u32))),
    ],
}

EVEN, ODD = R2.view(region=Region.stride(2)), R2.view(offset=4, region=Region.stride(2))
ALL_LOWERED = ~Property.NONE

VALID = [
    lambda b: None,
    lambda b: b.end(ir.Jump(b.entry)),
    lambda b: loop(b, "after", "head"),
    lambda b: b.op("add", Null(), b.f, b.f),
    lambda b: b.op("vote_any", Null(), b.flag),
    lambda b: b.op("add", Null(f32), -abs(b.f), b.f, modifier=sets(b.flag), saturate=True),
    lambda b: b.op("and", b.u, -b.u, ONE),
    lambda b: b.op("mul", R2.view(u16), R2.view(u16), Imm.of(3, u16), saturate=True),
    lambda b: b.op("mov", b.u.view(offset=28, region=Region.stride(0)), ONE, exec_size=1),
    lambda b: b.op("mov", Grf(127, u32), ONE, channel_offset=24),
    lambda b: b.op("mov", Arf(ArfName.acc0, u32), ONE, exec_size=16),
    lambda b: b.op("mov", b.u, ir.Indirect(8, u32, offset=-3, per_row=True)),
    lambda b: b.op("mov", b.u, b.add_register(u32, kind="payload")),
    lambda b: b.op("parallel_copy", [EVEN, ODD, Null(), Null()], ONE, ONE, b.f, b.flag),
    lambda b: b.op("parallel_copy", [ir.PhysicalFlag(0), ir.PhysicalFlag(0, 1)], TRUE, TRUE),
    lambda b: b.op("reduce_add", b.u, b.u, Imm.of(64)),
    lambda b: b.op("load", b.f, b.add_uniform("x", u32), ONE),
    lambda b: b.op("call", [b.flag, Null()], b.function("g", [R2], [None, u32], [TRUE, R2]), ONE),
    lambda b: b.lowered(Property.REGIONS).op("add", b.u, R2.view(u16), Imm.of(-1, i32)),
    lambda b: b.lowered(Property.BLOCK_PARAMETERS).op("call", (), b.function("g", [R2]), ONE),
    lambda b: b.add_buffer("x", binding=0, set=1),
    lambda b: b.layout(local_id_x=Grf(1, u16), local_id_y=Grf(1, u16, offset=16)),
    lambda b: values(b, (R2, "uniform", "x", 2), (R2.view(offset=4), "num_workgroups", "", 2)),
    lambda b: spill(b, length=5, registers=4, offset=(128 << 10) - 32),
    lambda b: (uniforms_at(b, 0), b.change(buffers=()), b.send(READ, 1, 1)),
    lambda b: b.op("sub", b.f, b.f, b.f, contract=True),
    lambda b: b.send(attrs.evolve(ATOMIC, type=ir.i64), 4, 2),
    lambda b: b.send(ATOMIC, 2, 0),
    lambda b: b.send(ATOMIC, 2, 1, exec_size=1),
    lambda b: b.send(attrs.evolve(WRITE, lanes=16, components=0b101, header=True), 7),
    bare(ALL_LOWERED, lambda b: b.send(READ, 1, 1)),
    bare(ALL_LOWERED, lambda b: b.op("mov", R2, R4, exec_size=16)),
]


@pytest.mark.parametrize(("code", "spoil"), cases(FAULTS))
def test_one_fault_gets_one_diagnostic(code, spoil):
    found = diagnostics(built(spoil))
    assert [diagnostic.code for diagnostic in found] == [code]
    assert Path(found[0].location.file).name in ("test_rules.py", "bench.py")


@pytest.mark.parametrize("edit", VALID)
def test_programs_at_the_edge_of_a_rule_pass(edit):
    assert codes(built(edit)) == []


def test_each_code_is_tested_and_documented():
    page = (Path(__file__).parents[3] / "docs/reference/diagnostics.md").read_text()
    structural = page.partition("## Gen9 rules")[0]
    assert list(FAULTS) == [code.name for code in Code]
    first_cells = re.findall(r"^\| ([^|]*)", structural, re.MULTILINE)
    assert re.findall(r"`(\w+)`", " ".join(first_cells)) == list(FAULTS)
