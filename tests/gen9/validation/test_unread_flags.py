"""A flag that is left unread when the thread ends is reported, but the code still runs."""

import numpy as np
import pytest

import gen9
import ir
import sim
from tests.gen9.validation.machine_code import END, assembled, faults
from tests.ir.validation.bench import diagnostics

CMP = "cmp (8) (lt)f{} null<1>:f r4<8;8,1>:f 0.0:f"
READ = "(W) mov (1) null<1>:ud f{}.0<0;1,0>:ud"
USE = "(f{}) mov (8) r2<1>:f r4<8;8,1>:f"
IF, ENDIF = "(f1.0) if (8) L1 L1", ("L1:", "endif (8) L2", "L2:")


@pytest.mark.parametrize(
    ("lines", "unread"),
    [
        ([CMP.format("0.0")], ["f0"]),
        ([CMP.format("0.1"), CMP.format("1.0")], ["f0", "f1"]),
        (["(W) mov (1) f1.1<1>:uw 0:uw"], ["f1"]),
        ([CMP.format("0.0"), READ.format(1)], ["f0"]),
        ([CMP.format("0.0"), USE.format("0.0"), CMP.format("0.0")], ["f0"]),
        (["(f0.0) " + CMP.format("0.0")], ["f0"]),
        ([CMP.format("0.0"), IF, USE.format("0.0"), *ENDIF], ["f0"]),
        ([CMP.format("0.0"), "(W) jmpi L1", READ.format(0), "L1:"], ["f0"]),
        ([CMP.format("0.0"), "(W&f1.0) jmpi L1", END, "L1:", READ.format(0)], ["f0"]),
        ([CMP.format("0.0"), READ.format(0)], []),
        ([CMP.format("1.1"), USE.format("1.1")], []),
        ([CMP.format("1.0"), USE.format("0.0.anyv")], []),
        ([CMP.format("0.0"), IF, "nop", *ENDIF, USE.format("0.0")], []),
        (["L1:", USE.format("0.0"), CMP.format("0.0"), "(f0.0) while (8) L1"], []),
        (["sel (8) (lt)f0.0 r2<1>:f r4<8;8,1>:f r6<8;8,1>:f"], []),
    ],
)
def test_each_path_to_each_end_is_followed(lines, unread):
    found = faults(assembled(*lines, END))
    assert [fault.code for fault in found] == ["UnreadFlagAtEndOfThread"] * len(unread)
    for fault, flag in zip(found, unread, strict=True):
        assert f"without reading {flag}" in fault.message
        assert "{EOT}" in fault.excerpt


def kernel(width):
    """If no lane enters the `if`, nothing reads `large`."""
    k = ir.KernelBuilder("unread", workgroup_size=64, width=width)
    x, i = k.buffer("x", ir.u32), k.global_id(0)
    value = x[i]
    large = value > 5
    with k.if_(value % 4 == 1):
        x[i] = k.select(large, i, 9)
    return k.finish()


@pytest.mark.parametrize("width", [8, 16, 32])
def test_the_compiler_reads_such_a_flag_and_code_that_does_not_still_runs(width):
    binary = gen9.compile(kernel(width), pipeline=gen9.PIPELINE.without("predicate-arms"))
    gen9.validate(binary)
    *body, read, end = gen9.decode(binary.code)
    assert read.destination.is_null
    assert read.sources[0].arf.name == "f"
    without = gen9.Binary(
        gen9.encode([*body, end]),
        width=width,
        workgroup_size=64,
        arguments=binary.arguments,
        payload=binary.payload,
    )
    assert {fault.code for fault in diagnostics(without, gen9.validate)} == {
        "UnreadFlagAtEndOfThread"
    }
    start = np.arange(64, dtype=np.uint32)[::-1]
    expected = np.where(start % 4 == 1, np.where(start > 5, np.arange(64), 9), start)
    for code in (binary, without):
        for engine in ("interpreter", "native"):
            sim.run(code, {"x": (x := start.copy())}, groups=1, engine=engine)
            np.testing.assert_array_equal(x, expected)


def test_a_flag_that_is_read_at_once_costs_nothing():
    k = ir.KernelBuilder("guarded", workgroup_size=8)
    x, i = k.buffer("x", ir.u32), k.global_id(0)
    with k.if_(x[i] > 5):
        x[i] = 5
    assert "f0.0<0;1,0>" not in gen9.compile(k.finish()).disassemble()
