import numpy as np
import pytest

import gen9
import ir
import sim
from tests.gen9.lift.snippets import assembled, run, snippet

END = "(W) send (8) null r127 0x27 0x02000010 {EOT}"
LANES = np.arange(8, dtype=np.int32)


def test_break_and_continue():
    code = """LOOP: add (8) r50.0<1>:d r50.0<8;8,1>:d 1:w
              cmp (8) (gt)f0.0 null<1>:d r50.0<8;8,1>:d r10.0<8;8,1>:d
              (f0.0) break (8) AGAIN AGAIN
              and (8) (ne)f0.0 null<1>:d r50.0<8;8,1>:d 1:w
              (f0.0) cont (8) AGAIN AGAIN
              add (8) r40.0<1>:d r40.0<8;8,1>:d r50.0<8;8,1>:d
              AGAIN: while (8) LOOP"""
    assert run(snippet(code), np.int32, LANES)[:8].tolist() == [
        sum(range(0, n + 1, 2)) for n in range(8)
    ]


@pytest.mark.parametrize(("bound", "expected"), [(0, 0), (1, 7)])
def test_a_block_with_no_live_lane_skips_its_nomask_code(bound, expected):
    code = f"""cmp (8) (lt)f0.0 null<1>:d r10.0<8;8,1>:d {bound}:w
               (f0.0) if (8) DONE DONE
               (W) mov (8) r40.0<1>:d 7:w
               DONE: endif (8) NEXT
               NEXT:"""
    assert run(snippet(code), np.int32, LANES)[:8].tolist() == [expected] * 8


@pytest.mark.parametrize(("control", "jumps"), [("", False), (".any8h", True), (".all8h", False)])
def test_jmpi_moves_the_whole_thread(control, jumps):
    code = f"""cmp (8) (eq)f0.1 null<1>:d r10.0<8;8,1>:d 3:w
               (W&f0.1{control}) jmpi NEXT
               mov (8) r40.0<1>:d 1:w
               NEXT:"""
    assert run(snippet(code), np.int32, LANES)[:8].tolist() == [int(not jumps)] * 8


def test_calls_and_returns_under_predicates():
    code = """cmp (8) (gt)f0.0 null<1>:d r10.0<8;8,1>:d 1:w
              (f0.0) call (8) r60.0:d COUNT
              call (8) r60.0:d COUNT"""
    count = """COUNT: add (8) r40.0<1>:d r40.0<8;8,1>:d 1:w
               cmp (8) (gt)f1.0 null<1>:d r10.0<8;8,1>:d 4:w
               (f1.0) ret (8) r60.0
               add (8) r40.0<1>:d r40.0<8;8,1>:d 10:w
               ret (8) r60.0"""
    expected = np.where(LANES > 1, 2, 1) * np.where(LANES > 4, 1, 11)
    np.testing.assert_array_equal(run(snippet(code, count), np.int32, LANES)[:8], expected)


def test_profile_counts_machine_instructions():
    code = """(W) mov (1) r9.0<1>:d 5:w
              LOOP: call (8) r60.0:d STEP
              cmp (8) (gt)f0.0 null<1>:d r9.0<0;1,0>:d 0:w
              (f0.0) while (8) LOOP
              nop
              (W) send (8) null r127 0x27 0x02000010 {EOT}
              STEP: (W) add (1) r9.0<1>:d r9.0<0;1,0>:d -1:w
              ret (8) r60.0"""
    counted = sim.profile(gen9.Binary(assembled(code)), groups=3, workgroup_size=12)
    assert (counted.instructions, counted.lane_utilization) == (3 * 2 * (1 + 5 * 5 + 2), 0.75)


@pytest.mark.parametrize("engine", ["native", "interpreter"])
def test_an_endless_loop_is_named_by_its_machine_instruction(engine):
    binary = gen9.Binary(assembled(f"nop\nLOOP: nop\n(W) jmpi LOOP\n{END}"), workgroup_size=8)
    with pytest.raises(sim.StepLimitError, match=r"jmpi L16` at byte 32"):
        sim.run(binary, engine=engine, max_steps=100)


def test_code_that_runs_off_its_end():
    with pytest.raises(ir.Error, match="nop"):
        sim.run(gen9.Binary(assembled(f"(W) jmpi LAST\n{END}\nLAST: nop"), workgroup_size=8))


@pytest.mark.parametrize(
    ("args", "options", "message"),
    [
        ({0: 4}, {}, "give workgroup_size"),
        ({0: 4}, {"workgroup_size": 0}, "at least 1"),
        ({0: 4}, {"workgroup_size": 1000}, "UnsupportedWorkgroupSize"),
        ({}, {"workgroup_size": 8}, "'tile' is missing"),
        ({"tiles": 4}, {"workgroup_size": 8}, "did you mean 'tile'"),
        ({0: 4, "tile": 4}, {"workgroup_size": 8}, "given twice"),
        ({0: 2**20}, {"workgroup_size": 8}, "SharedMemoryTooLarge"),
    ],
)
def test_a_binarys_arguments(args, options, message):
    code = assembled(END)
    with pytest.raises(ir.Error, match=message):
        sim.run(gen9.Binary(code, arguments=[gen9.SharedArgument("tile")]), args, **options)
