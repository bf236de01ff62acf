"""The faults of a new back end that only a run shows, each beside its clean twin."""

import attrs
import numpy as np
import pytest

import gen9
import ir
import sim
from gen9.binary.conventions import is_intels
from tests.gen9.lift.snippets import assembled
from tests.gen9.opencl import corpus

START = """mov (8) r4<1>:ud r1<8;8,1>:uw
           shl (8) r5<1>:ud r4<8;8,1>:ud 2:uw
           mov (8) r6<1>:ud 1:ud"""
STORE = "send (8) null r5 0xC 0x04026E00"
HEADER = "(W) mov (8) r127<1>:ud r0<8;8,1>:ud"
END = "(W) send (8) null r127 0x27 0x02000010 {EOT}"
BARRIER_ID = "(W) and (1) r20.2<1>:ud r0.2<0;1,0>:ud 0x8F000000:ud"
SIGNAL, WAIT = "(W) send (1) null r20 0x3 0x02000004", "(W) wait n0.0<0;1,0>:ud"


def findings(*lines, n=0, header=HEADER, size=16):
    """The local ids are in the first half of r1, and `n` is in r2.0."""
    binary = gen9.Binary(
        assembled("\n".join((START, header, *lines, STORE, END))),
        workgroup_size=size,
        arguments=[gen9.BufferArgument("out", ir.u32, surface=0), gen9.ValueArgument("n", ir.u32)],
        payload=[
            gen9.PayloadField("local_id", 32),
            gen9.PayloadField("argument", 64, argument="n"),
        ],
    )
    return sim.check(binary, {"out": np.zeros(size, np.uint32), "n": n}).findings


@pytest.mark.parametrize(
    ("source", "unset"),
    [
        ("r2.0<0;1,0>:ud", None),
        ("r0.7<0;1,0>:ud", None),
        ("r1.7<0;1,0>:uw", None),
        ("r1.8<0;1,0>:uw", "byte 16 of r1"),
        ("r2.1<0;1,0>:ud", "byte 4 of r2"),
        ("r3.0<8;8,1>:ud", "byte 0 of r3"),
    ],
)
def test_only_the_declared_bytes_start_set(source, unset):
    found = findings(f"mov (8) r6<1>:ud {source}", size=12)
    assert [f.kind for f in found] == ["uninitialized"] * bool(unset)
    assert all(unset in f.related.action for f in found)


@pytest.mark.parametrize("producer", ["ocloc", "unknown"])
def test_intels_code_may_read_the_offsets_that_its_driver_gives(producer):
    source = "kernel void k(global int *a) { a[get_global_id(0)] = get_global_offset(1); }"
    binary = gen9.load_ocloc(corpus.ocloc(source))
    binary = attrs.evolve(binary, name=producer, producer=producer)
    assert not sim.check(binary, {"a": np.ones(8, np.int32)}, workgroup_size=8).findings


def test_intels_code_is_known_without_its_producer():
    for binary in corpus.binaries():
        assert is_intels(attrs.evolve(binary, producer="unknown")), binary.name


@pytest.mark.parametrize("header", ["", HEADER.replace("(8)", "(4)").replace("8;8", "4;4")])
def test_an_end_of_thread_needs_its_whole_payload(header):
    assert not findings()
    (found,) = findings(header=header)
    assert found.message == "an unset value is the payload that ends the thread"
    assert "{EOT}" in found.instruction
    assert found.details["source"] == "r127"


def test_a_barrier_message_needs_its_id():
    assert not findings(BARRIER_ID, SIGNAL, WAIT)
    (found,) = findings(BARRIER_ID.replace("r20.2", "r20.0"), SIGNAL, WAIT)
    assert found.message == "an unset value is the payload of a barrier message"
    assert "byte 8 of r20" in found.related.action


@pytest.mark.parametrize(
    ("n", "size", "lost"),
    [(0, 16, None), (8, 16, None), (12, 12, None), (3, 16, [3, 4, 5, 6, 7]), (10, 12, [10, 11])],
)
def test_a_thread_may_end_early_only_with_all_its_lanes(n, size, lost):
    test = "cmp (8) (lt)f0.0 null<1>:ud r4<8;8,1>:ud r2.0<0;1,0>:ud"
    found = findings(test, "(f0.0) if (8) E E", END, "E: endif (8) N", "N: nop", n=n, size=size)
    assert [(f.kind, f.details["invocations"]) for f in found] == [("undefined", lost)] * bool(lost)
    assert all("{EOT}" in f.instruction for f in found)


@pytest.mark.parametrize(
    ("n", "words", "opcode"),
    [(0, None, None), (3, None, None), (1, "never ends", "wait"), (2, "does not wait", "send")],
)
def test_a_barrier_message_and_its_wait_come_together_on_each_path(n, words, opcode):
    def unless(bit, line, label):
        test = f"(W) and (1) (ne)f0.0 null<1>:ud r2.0<0;1,0>:ud {bit}:uw"
        return f"{test}\n(W&f0.0) jmpi {label}\n{line}\n{label}: nop"

    found = findings(BARRIER_ID, unless(1, SIGNAL, "A"), unless(2, WAIT, "B"), n=n)
    assert [(f.kind, f.count) for f in found] == [("undefined", 2)] * bool(words)
    assert all(words in f.message and opcode in f.instruction for f in found)
