"""Occupancy and register pressure, against counts made from the assembly."""

import pytest

import gen9
import ir
from gen9 import timing
from gen9.timing.pressure import pressure
from tests.gen9.timing.bench import BARRIER, binary


@pytest.mark.parametrize(
    ("line", "size", "shared", "workgroups", "threads", "limit"),
    [
        ("nop", 64, 0, None, 56, "nothing"),
        ("nop", 57, 0, None, 56, "nothing"),
        ("nop", 256, 0, None, 32, "workgroup size"),
        ("nop", 64, 16384, None, 4 * 8, "shared memory"),
        ("nop", 64, 16385, None, 2 * 8, "shared memory"),
        ("nop", 8, 1, None, 56, "nothing"),
        (BARRIER, 16, 0, None, 16 * 2, "barriers"),
        (BARRIER, 64, 0, 21, 56, "nothing"),
        ("nop", 64, 0, 6, 2 * 8, "grid size"),
    ],
)
def test_the_threads_in_a_subslice(line, size, shared, workgroups, threads, limit):
    found = timing.resources(binary(line), size, shared, workgroups=workgroups)
    assert (found.occupancy, found.occupancy_limit) == (pytest.approx(threads / 56), limit)


def test_width_and_part_change_the_fit():
    found = timing.resources(binary("nop", width=32), (16, 16), 0, gen9.device("glk"))
    assert (found.threads_per_workgroup, found.occupancy) == (8, 32 / 36)
    with pytest.raises(timing.TimingError, match="give workgroup_size"):
        timing.resources(binary("nop"))


def fill(register, prefix=""):
    return f"{prefix} mov (8) r{register}.0<1>:f 1.0:f"


def use(register):
    return f"cmp (8) (lt)f1.0 null<1>:f r{register}.0<8;8,1>:f 0.0:f"


@pytest.mark.parametrize(
    ("lines", "live"),
    [
        ([fill(2), fill(3), use(2), use(3), fill(2), use(2)], [1, 2, 2, 1, 1, 1]),
        ([fill(2), "nop", fill(2), use(2)], [1, 0, 1, 1]),
        (["nop", fill(2, "(f0.0)"), "nop", fill(2, "(~f0.0)"), use(2)], [0, 1, 1, 1, 1]),
        ([fill(2), "nop", "mov (4) r2.0<1>:f 2.0:f", use(2)], [1, 1, 1, 1]),
        ([fill(2), "L:", use(2), fill(3), use(3), "(W&f0.0) jmpi L", "nop"], [1, 1, 2, 2, 1, 0]),
        ([fill(2), fill(3), "nop", "mov (8) r4.0<1>:f r[a0.0]<1,0>:f"], [1, 2, 2, 2]),
        # The lanes that skip the body still need r2 while the others are about to overwrite it.
        (
            [fill(2), "(f0.0) if (8) E E", "nop", fill(2), "E:", "endif (8) N", "N:", use(2)],
            [1, 1, 1, 1, 1, 1],
        ),
    ],
)
def test_live_registers_at_each_instruction(lines, live):
    assert list(pressure(binary(*lines)).values()) == [*live, 0]


@pytest.mark.parametrize("width", [8, 16, 32])
def test_the_peak_of_a_compiled_kernel_is_where_all_its_values_are_live(width):
    k = ir.KernelBuilder("many", workgroup_size=32, width=width)
    data, i = k.buffer("data", ir.f32), k.local_id(0)
    values = [data[i + 32 * n] for n in range(12)]
    k.barrier()
    for n, value in enumerate(values):
        data[i + 32 * n + 1] = value
    compiled = gen9.compile(k.finish())
    found = timing.resources(compiled)
    assert 12 * width // 8 < found.peak_pressure <= found.grf_count
    assert found.peak_location.file == __file__


def _scratch(writes, register, slot):
    if writes:
        return f"(W) sends (8|M0) null:ud r0 r{register} 0x4A {0x020F0000 + slot:#x}"
    return f"(W) send (8|M0) r{register}:ud r0 0xA {0x021D0000 + slot:#x}"


def _mesas(writes, register, slot):
    offset = f"(W) mov (1|M0) r9.2<1>:ud {2 * slot:#x}:ud"
    if writes:
        return f"{offset}\n(W) sends (8|M0) null:ud r9 r{register} 0x4A 0x020A02FD"
    return f"{offset}\n(W) send (8|M0) r{register}:ud r9 0xA 0x021802FD"


@pytest.mark.parametrize("move", [_scratch, _mesas], ids=["ours", "Mesa's"])
def test_a_spilled_value_counts_once_wherever_its_copies_are(move):
    def make(n):
        return f"mov (8|M0) r2.0<1>:f {n}.0:f"

    def use(a, b):
        return f"add (8|M0) r2.0<1>:f r{a}.0<8;8,1>:f r{b}.0<8;8,1>:f"

    lines = [line for n in range(5) for line in (make(n), move(True, 2, n))]
    lines += [move(False, 3, 0), move(False, 4, 0), "nop", use(3, 4)]  # kept, and filled again
    lines += [line for n in range(5) for line in (move(False, 3, n), use(2, 3))]
    code = binary(*"\n".join(lines).splitlines())
    assert code.spills == 5
    assert timing.resources(code, 8).peak_pressure == 5 + 1 + 1  # with the sum and the header
