"""Hand-made code in which a register is not simply each lane's own. Both engines must agree."""

import attrs
import numpy as np
import pytest

import sim
from tests.gen9.lift.snippets import run, snippet

A = np.arange(1, 9, dtype=np.uint32) * 0x01010101
ODD = np.arange(8, dtype=np.uint32) % 2
TEST_ODD = "cmp (8) (ne)f0.0 null<1>:ud r20.0<8;8,1>:ud 0:uw"


def result(code, **options):
    return run(snippet(code, **options), np.uint32, A, ODD)[:8]


def in_odd_lanes(code, afterwards="mov (8) r40.0<1>:ud r5.0<8;8,1>:ud"):
    """The even lanes wait, with r5 holding `A`."""
    return result(
        f"""mov (8) r5.0<1>:ud r10.0<8;8,1>:ud
            {TEST_ODD}
            (f0.0) if (8) END END
            {code}
            END: endif (8) NEXT
            NEXT: {afterwards}"""
    )


def test_a_masked_write_spares_waiting_lanes():
    found = in_odd_lanes("mov (8) r5.0<1>:ud 77:uw")
    np.testing.assert_array_equal(found, np.where(ODD, 77, A))


def test_a_no_mask_write_reaches_waiting_lanes():
    np.testing.assert_array_equal(in_odd_lanes("(W) mov (8) r5.0<1>:ud 77:uw"), [77] * 8)


def test_a_scalar_lands_on_one_waiting_lane():
    found = in_odd_lanes("(W) mov (1) r5.2<1>:ud 77:uw\n mov (8) r5.0<1>:ud 1:uw")
    np.testing.assert_array_equal(found, [A[0], 1, 77, 1, A[4], 1, A[6], 1])


def test_a_write_in_another_layout_reaches_waiting_lanes():
    expected = A.copy()
    expected.view(np.uint16)[1:8:2] = 9
    np.testing.assert_array_equal(in_odd_lanes("mov (8) r5.0<1>:uw 9:uw"), expected)


def test_waiting_lanes_see_a_scalar_that_others_changed():
    found = in_odd_lanes(
        "(W) add (1) r6.0<1>:ud r6.0<0;1,0>:ud 3:uw",
        "add (8) r40.0<1>:ud r5.0<8;8,1>:ud r6.0<0;1,0>:ud",
    )
    np.testing.assert_array_equal(found, A + 3)


def test_a_branch_on_a_value_that_some_lanes_changed_is_not_uniform():
    found = in_odd_lanes(
        "mov (8) r7.0<1>:ud 1:uw",
        """mov (8) r8.0<1>:ud 5:uw
           cmp (8) (ne)f0.0 null<1>:ud r7.0<8;8,1>:ud 0:uw
           (f0.0) if (8) JOIN JOIN
           (W) mov (8) r8.0<1>:ud 6:uw
           JOIN: endif (8) LAST
           LAST: mov (8) r40.0<1>:ud r8.0<8;8,1>:ud""",
    )
    np.testing.assert_array_equal(found, [6] * 8)


def test_lanes_that_left_a_loop_early_see_its_last_scalar():
    found = result(
        """LOOP: (W) add (1) r6.0<1>:ud r6.0<0;1,0>:ud 1:uw
           mov (8) r7.0<1>:ud r6.0<0;1,0>:ud
           cmp (8) (le)f0.0 null<1>:ud r6.0<0;1,0>:ud r10.0<32;8,4>:ub
           (f0.0) while (8) LOOP
           shl (8) r7.0<1>:ud r7.0<8;8,1>:ud 8:uw
           add (8) r40.0<1>:ud r7.0<8;8,1>:ud r6.0<0;1,0>:ud"""
    )
    np.testing.assert_array_equal(found, np.arange(2, 10) * 256 + 9)


def test_a_flag_is_read_across_lanes():
    found = in_odd_lanes(
        "cmp (8) (lt)f0.0 null<1>:ud r5.0<8;8,1>:ud 0x05000000:ud",
        """(f0.0.any4h) sel (8) r6.0<1>:ud r5.0<8;8,1>:ud 0:uw
           add (8) r40.0<1>:ud f0.0<0;1,0>:uw r6.0<8;8,1>:ud""",
    )
    np.testing.assert_array_equal(found, A * (np.arange(8) < 4) + 0b1010)


def test_a_spilled_flag_is_changed_before_it_is_filled():
    found = result(
        f"""{TEST_ODD}
            (W) mov (1) r6.0<1>:uw f0.0<0;1,0>:uw
            (W) mov (1) f1.1<1>:uw r6.0<0;1,0>:uw
            (W) xor (1) r6.0<1>:uw r6.0<0;1,0>:uw 3:uw
            (W) mov (1) f1.0<1>:uw r6.0<0;1,0>:uw
            (f1.0) mov (8) r40.0<1>:ud 1:uw
            (f1.1) add (8) r40.0<1>:ud r40.0<8;8,1>:ud 2:uw"""
    )
    np.testing.assert_array_equal(found, [1, 2, 0, 3, 0, 3, 0, 3])


@pytest.mark.parametrize(("condition", "expected"), [("ne", [1, 3]), ("eq", [2, 0])])
def test_a_flag_that_was_spilled_in_another_block_still_has_a_first_bit(condition, expected):
    found = result(
        f"""(W) cmp (1) (eq)f0.0 null<1>:ud r10.0<0;1,0>:ud 0:uw
            (W&f0.0) jmpi FILL
            cmp (8) ({condition})f0.0 null<1>:ud r20.0<8;8,1>:ud 0:uw
            (W) mov (1) r6.0<1>:uw f0.0<0;1,0>:uw
            FILL: (W) mov (1) f1.0<1>:uw r6.0<0;1,0>:uw
            (W&f1.0) jmpi LAST
            mov (8) r40.0<1>:ud 1:uw
            LAST: (f1.0) add (8) r40.0<1>:ud r40.0<8;8,1>:ud 2:uw"""
    )
    np.testing.assert_array_equal(found, expected * 4)


def test_a_region_over_halves_of_two_uniform_values_is_not_uniform():
    binary = snippet(
        """mov (16) r4.0<1>:uw 1:uw
           mov (16) r4.8<1>:uw 0:uw
           cmp (16) (ne)f0.0 null<1>:uw r4.0<16;8,1>:uw 0:uw
           (f0.0) if (16) JOIN JOIN
           (W) mov (1) r9.0<1>:uw 6:uw
           JOIN: endif (16) LAST
           LAST: mov (16) r40.0<1>:ud r9.0<0;1,0>:uw""",
        width=16,
    )
    np.testing.assert_array_equal(run(binary, np.uint32)[:16], [6] * 16)


def test_channels_with_no_invocation_keep_their_bytes():
    found = result(
        """(W) mov (8) r5.0<1>:ud 5:uw
           mov (8) r5.0<1>:ud r10.0<8;8,1>:ud
           (W) mov (8) r40.0<1>:ud r5.0<8;8,1>:ud
           add (8) r40.0<1>:ud r5.0<8;8,1>:ud r5.7<0;1,0>:ud""",
        invocations=3,
    )
    np.testing.assert_array_equal(found, [*A[:3] + 5, 5, 5, 5, 5, 5])


def test_an_indirect_write_hits_a_promoted_register():
    found = result(
        """mov (8) r5.0<1>:ud r10.0<8;8,1>:ud
           (W) add (1) a0.0<1>:uw r20.2<0;1,0>:uw 163:uw
           (W) mov (1) r[a0.0]<1>:ud 77:uw
           mov (8) r40.0<1>:ud r5.0<8;8,1>:ud"""
    )
    np.testing.assert_array_equal(found, [A[0], 77, *A[2:]])


def test_a_spill_through_a_clobbered_header_is_out_of_bounds():
    binary = snippet(
        """(W) mov (1) r0.5<1>:ud 0:uw
           (W) sends (8) null r0 r10 0x4A 0x020F0000
           mov (8) r40.0<1>:ud 1:uw
           (W) send (8) r40 r0 0xA 0x021D0000"""
    )
    with pytest.warns(sim.OutOfBoundsWarning, match="scratch memory") as caught:
        found = run(attrs.evolve(binary, scratch_bytes=32), np.uint32, A)
    assert (len(caught), found[:8].tolist()) == (2, [0] * 8)
