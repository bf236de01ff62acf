import itertools

import attrs
import numpy as np
import pytest

import ir
from tests.ir.build.kernel.running import WIDTHS, assert_gives

SCALAR = ir.Region.stride(0)


def build(width):
    k = ir.KernelBuilder(workgroup_size=64, width=width)
    out = k.buffer("out", ir.f64)
    widen = k.function(ir.u8, returns=ir.f64)(lambda x: x.cast(ir.f64))
    with k.range(k.global_id(0)) as i, k.if_(i > 2):
        out[i] = widen(i.cast(ir.u8))
    return k.finish()


@pytest.mark.parametrize(("old", "new"), list(itertools.product(WIDTHS, repeat=2)))
def test_it_equals_a_build_at_that_width(old, new):
    result, wanted = ir.with_width(build(old), new), build(new)
    assert result == wanted
    assert [i.location for i in result.instructions()] == [
        i.location for i in wanted.instructions()
    ]


def test_scalar_code_tables_and_strided_views_keep_their_meaning():
    b = ir.Builder(workgroup_size=32, width=16)
    out, block = b.add_buffer("out", ir.u32), b.add_block()
    one, table = b.add_register(ir.u32, lanes=1), b.add_register(ir.u32, lanes=16)
    i, at = b.add_register(ir.u32), b.add_register(ir.u32)
    last = table.view(offset=60, region=SCALAR)
    b.emit(block, "mov", one, ir.Imm.of(7), exec_size=1, no_mask=True)
    b.emit(block, "mov", table.view(offset=60), one, exec_size=1, no_mask=True)
    b.emit(block, "global_id", i, ir.Imm.of(0))
    b.emit(block, "shl", at, i.view(region=ir.Region(16, 16, 1)), ir.Imm.of(2))
    b.emit(block, "convert", i.view(ir.u16, offset=2, region=ir.Region.stride(2)), last)
    b.emit(block, "store", (), out, at, i)
    b.set_terminator(block, ir.EndThread())
    program = b.finish()
    assert [r.size for r in ir.with_width(program, 8).registers] == [4, 64, 32, 32]
    assert_gives(program, {}, {"out": np.arange(32, dtype=np.uint32) + (7 << 16)})


TIED = {
    "physical register": lambda r, f: ("mov", r, [ir.Grf(2, ir.u32)], {}),
    "f0.0 is a physical": lambda r, f: ("mov", r, [r], {"predicate": ir.PhysicalFlag(0)}),
    "starts at channel 8": lambda r, f: ("mov", r, [r], {"exec_size": 8, "channel_offset": 8}),
    "runs 4 lanes": lambda r, f: ("mov", r, [r], {"exec_size": 4}),
    "not one stride": lambda r, f: ("mov", r, [r.view(region=ir.Region(0, 4, 1))], {}),
    "other lanes' bytes": lambda r, f: ("convert", r, [r.view(ir.u16)], {}),
    "other than the first": lambda r, f: ("mov", r, [r.view(offset=4, region=SCALAR)], {}),
    "groups of 16": lambda r, f: ("mov", r, [r], {"predicate": ir.Predicate(f, False, "any", 16)}),
    "thread of 16 lanes": lambda r, f: ("reduce_add", r, [r, ir.Imm.of(16)], {}),
    "thread of 9 lanes": lambda r, f: ("shuffle", r, [r, ir.Imm.of(8)], {}),
    "fixed number of lanes": lambda r, f: (
        "surface_message",
        ir.Span(r, 2),
        [ir.Surface(0), ir.Message(ir.MessageKind.read, 16), ir.Span(r, 2), ir.Null()],
        {},
    ),
}


@pytest.mark.parametrize("reason", TIED)
def test_what_is_tied_to_a_width_is_refused(reason):
    b = ir.Builder(width=16)
    block, register, flag = b.add_block(), b.add_register(ir.u32, alignment=32), b.add_flag()
    b.emit(block, "undef", register)
    b.emit(block, "undef", flag)
    opcode, result, sources, controls = TIED[reason](register, flag)
    b.emit(block, opcode, result, *sources, **controls)
    b.set_terminator(block, ir.EndThread())
    pattern = rf"(?s)test_width\.py:\d+: .*{reason}.*width=8.*\n  > [^\n]*{opcode}"
    with pytest.raises(ir.BuildError, match=pattern):
        ir.with_width(b.finish(), 8)


def payload_program(local_ids=None):
    b = ir.Builder(workgroup_size=32)
    out, block = b.add_buffer("out", ir.u32), b.add_block()
    header, ids = b.add_register(ir.u32, kind="payload"), b.add_register(ir.u16, kind="payload")
    b.payload = ir.PayloadLayout(header=header, local_id_x=local_ids or ids)
    i, at = b.add_register(ir.u32), b.add_register(ir.u32)
    b.emit(block, "convert", i, ids)
    b.emit(block, "shl", at, i, ir.Imm.of(2))
    b.emit(block, "store", (), out, at, i)
    b.set_terminator(block, ir.EndThread())
    return b


def test_the_payload_header_keeps_its_size_and_local_ids_scale():
    b = payload_program()
    assert [r.size for r in ir.with_width(b.finish(), 32).registers[:2]] == [32, 64]
    b.payload = attrs.evolve(b.payload, header=ir.Grf(0, ir.u32))
    assert_gives(b.finish(), {}, {"out": np.arange(32, dtype=np.uint32)})


def test_lowered_programs_are_refused():
    with pytest.raises(ir.BuildError, match="local ids at a fixed place"):
        ir.with_width(payload_program(ir.Grf(1, ir.u16)).finish(), 16)
    b = payload_program()
    b.properties = ir.Property.SYSTEM_VALUES
    with pytest.raises(ir.BuildError, match="SYSTEM_VALUES lowered"):
        ir.with_width(b.finish(), 16)


@pytest.mark.parametrize("width", [0, 12, 64, 16.0, "16", None])
def test_other_widths_are_refused(width):
    with pytest.raises(ir.BuildError, match="8, 16 or 32"):
        ir.with_width(build(8), width)
