"""A stored .g9bin file with every field that version1.g9bin lacks. Never write it again.

Its code, from iga64, stores r2 in `out`, and then the sum of the first dwords of `own` and `table`.
"""

import typing
from pathlib import Path

import attrs
import numpy as np
import pytest

import gen9
import ir
import sim
from gen9 import BufferArgument, PayloadField, SharedArgument, ValueArgument
from gen9.binary.arguments import FieldKind
from gen9.binary.debug import DebugInfo, Origin
from gen9.binary.g9bin import ADDED_FIELDS
from ir.declarations import Extent

VERSION_1 = Path(__file__).with_name("version1_arguments.g9bin")
ARGUMENTS = (
    BufferArgument("out", ir.u32, surface=0, binding=9, set=2, element=0, aliases=["results"]),
    BufferArgument("own", surface=1, read_only=True, contents=b"\x05\0\0\0"),
    BufferArgument("spare", ir.f16, surface=2, optional=True),
    ValueArgument("vector", ir.u32, 3, offset=4, padding=[1]),
    ValueArgument("table", ir.u16, 2, surface=4, contents=b"\0\x01\0\0"),
    ValueArgument("unsaid", ir.u32, optional=True),
    SharedArgument("first"),
    SharedArgument("second", 16),
)
PAYLOAD = (
    PayloadField("local_id", 32),
    PayloadField("argument", 64, argument="vector", index=8),
    PayloadField("argument", 68, argument="unsaid"),
    PayloadField("argument", 72, argument="second"),
    PayloadField("buffer_size", 76, argument="out"),
    PayloadField("workgroup_size", 80),
    PayloadField("num_workgroups", 84, index=1),
    PayloadField("global_size", 88),
    PayloadField("dimensions", 92),
    PayloadField("argument", 96, 8, argument="out"),
    PayloadField("scratch_address", 104, 8),
)
DEBUG = DebugInfo(
    lines=[Origin(0, ir.Location("k.py", 3, 4, 5), "entry"), Origin(16, None, "end")],
    shared_arrays=[Extent("tile", ir.f32, 0, 16)],
)


def test_it_loads_whole():
    binary = gen9.load_binary(VERSION_1)
    assert (binary.name, binary.width, binary.workgroup_size) == ("arguments π", 8, None)
    assert (binary.shared_bytes, binary.scratch_bytes) == (16, 1024)
    assert (binary.arguments, binary.payload, binary.debug) == (ARGUMENTS, PAYLOAD, DEBUG)
    assert (binary.producer, binary.lockstep) == ("gen9sim", False)
    assert binary.device == gen9.device("bxt")
    assert binary.to_bytes() == VERSION_1.read_bytes()


def test_it_sets_every_field_of_every_kind():
    # These need version 2.
    later = {"per_thread", "subgroup_id", "image_size", "sampler_state"}
    later |= {"image_property", "sampler_property", "local_size", "global_offset"}
    later |= {"first_workgroup", "scratch_offset"}
    assert {field.kind for field in PAYLOAD} == set(typing.get_args(FieldKind)) - later
    for cls in (BufferArgument, ValueArgument, SharedArgument, PayloadField, DebugInfo):
        records = [each for each in (*ARGUMENTS, *PAYLOAD, DEBUG) if isinstance(each, cls)]
        for field in attrs.fields(cls):
            if field.name in [*ADDED_FIELDS.get(cls, "").split(), "source", "private_arrays"]:
                continue
            assert any(getattr(each, field.name) != field.default for each in records), field.name


@pytest.mark.parametrize("engine", ["interpreter", "native"])
def test_it_runs(engine):
    out = np.zeros(16, np.uint32)
    args = {"results": [out], "vector": [3, 77], "first": 4, "second": 8}
    sim.run(gen9.load_binary(VERSION_1), args, (3, 2), workgroup_size=8, engine=engine, threads=1)
    assert out.tolist() == [77, 0, 16, 64, 8, 2, 24, 2, *[5 + 256] * 8]
