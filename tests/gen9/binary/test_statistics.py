"""A binary's counts, against ones made by hand from assembly."""

import pickle

import pytest

import gen9
from tests.gen9.binary.ocloc.samples import SCALE, SPILLS_AND_ARRAY, compiled
from tests.gen9.validation.machine_code import END, assembled

HEADER = "(W) mov (8) r2.0<1>:ud r0.0<8;8,1>:ud"


def binary(*lines, **fields):
    return gen9.Binary(assembled(*lines, END), **fields)


def spill(slot, registers=1, header=2):
    block = registers.bit_length() - 1
    descriptor = 0x020F0000 | block << 12 | slot
    return f"(W) sends (8) null r{header} r20 {registers << 6 | 0xA:#x} {descriptor:#x}"


def test_instructions_are_counted_whatever_their_size():
    move = "mov (8) r2.0<1>:f r3.0<8;8,1>:f"
    counted = binary(move, move + " {Compacted}")
    assert (counted.instruction_count, len(counted.code)) == (3, 40)


@pytest.mark.parametrize(
    ("line", "registers"),
    [
        ("nop", 0),
        ("mov (8) r2.0<1>:ud r2.0<8;8,1>:ud", 1),
        ("add (16) r2.0<1>:f r4.0<8;8,1>:f r6.7<0;1,0>:f", 5),
        ("mov (8) r2.0<2>:ud r4.12<4;4,1>:uw", 4),
        ("mad (16) r2.0<1>:f r4.0<2;1>:f r6.7<0;0>:f r8.0<1>:f", 7),
        ("mad (1) r2.7<1>:f r4.7<0;0>:f r4.7<0;0>:f r4.7<0>:f", 2),
        ("cmp (8) (lt)f0.0 null<1>:f acc0.0<8;8,1>:f 1.0:f", 0),
        ("mov (8) r2.0<1>:ud r[a0.0,64]<8;8,1>:ud", 1),
        ("send (16) r10:ud r4 0xC 0x04805000", 10),
        (spill(0, 4), 5),
    ],
)
def test_registers_that_the_code_names(line, registers):
    assert binary(line).grf_count == registers + 2  # and r0 and r127


def test_the_payload_counts_even_if_it_is_never_read():
    payload = [gen9.PayloadField("local_id", 32), gen9.PayloadField("dimensions", 124)]
    assert binary(payload=payload, width=32).grf_count == 5


@pytest.mark.parametrize(
    ("lines", "spills"),
    [
        ([], 0),
        ([spill(3), spill(3)], 1),
        ([spill(0, 4), spill(2, 2), spill(3, 2), spill(100)], 6),
        (["(W) send (8) r20:ud r2 0xA 0x021C0000"], 0),  # a fill
        ([spill(5), "(W) add (1) r2.5<1>:ud r0.5<0;1,0>:ud 0x20000:ud", spill(5)], 2),
        ([spill(32), "(W) add (1) r2.5<1>:ud r0.5<0;1,0>:ud 1024:ud", spill(0)], 1),
        ([spill(5), "(W) add (1) r2.4<1>:ud r0.5<0;1,0>:ud 0x20000:ud", spill(5)], 1),
        (["(W) add (1) r2.5<1>:ud r2.5<0;1,0>:ud 0x20000:ud", spill(5)] * 3, 3),
        (["(W) add (1) r2.5<1>:ud r2.5<0;1,0>:ud 0x20000:ud", spill(5), HEADER] * 3, 1),
        (
            [
                "(W) add (1) r2.5<1>:ud r2.5<0;1,0>:ud 0x20000:ud",
                "(W) mov (8) r3.0<1>:ud r2.0<8;8,1>:ud",
                spill(5),
                spill(5, header=3),
                spill(5, header=0),
            ],
            2,
        ),
    ],
)
def test_spills_are_distinct_registers_of_scratch(lines, spills):
    assert binary(HEADER, *lines).spills == spills


def test_intels_binaries():
    plain = gen9.load_ocloc(compiled(SCALE))
    spilling = gen9.load_ocloc(compiled(SPILLS_AND_ARRAY), "both")
    (private,) = (field for field in spilling.payload if field.kind == "scratch_address")
    assert plain.spills == 0
    # 40 live SIMD32 values need 160 registers. Private memory starts where the spills end.
    assert 160 - 128 <= spilling.spills <= private.index // 32
    assert plain.grf_count < 64 < 120 < spilling.grf_count <= 128
    copy = pickle.loads(pickle.dumps(spilling))
    assert (copy, copy.spills, copy.grf_count) == (spilling, spilling.spills, spilling.grf_count)
