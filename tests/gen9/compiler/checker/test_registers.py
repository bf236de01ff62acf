"""Each unsound allocation stands beside a sound one that differs from it in one place."""

import re

import pytest

import ir
from gen9.compiler.checker import check_allocation
from tests.gen9.compiler.checker.listings import assert_tells_apart, codes, diagnostics, programs

START = """
entry:
  %id@r1 = local_id 0
  null, f0.0 = cmp.lt %id@r1, 3
"""


def test_a_message_names_the_read_its_line_and_both_values():
    (fault,) = diagnostics("""
    entry:
      %a@r2 = mov 1
      %b@r2 = mov 2
      store @out, 0, %a@r2
      end_thread
    """)
    assert (fault.code, fault.location.line) == ("WrongValue", 8)
    assert fault.message == (
        "byte 0 of r2 may hold %b.1 (from `r2:u32 = mov 2:u32` in block 'entry' at after.gir:7) "
        "in place of %a.0 (from `r2:u32 = mov 1:u32` in block 'entry' at after.gir:6)"
    )
    assert ">   store @out, 0, r2:u32" in fault.excerpt


@pytest.mark.parametrize(("place", "code"), [("r3", "WrongValue"), ("r9", "MissingValue")])
def test_a_read_from_the_wrong_register(place, code):
    text = "entry:\n%b@r3 = mov 2\n%a@r2 = mov 1\nstore @out, 0, %a@?\nend_thread"
    assert_tells_apart(text, "r2", place, code)


def test_a_read_of_the_wrong_half_of_its_own_value():
    text = """
    entry:
      %a@r2 = local_id 0
      store (8|M8) @out, 0, %a+32@?
      end_thread
    """
    assert_tells_apart(text, "r3", "r2", width=16)
    assert "byte 0 of %a.0" in diagnostics(text.replace("?", "r2"), 16)[0].message


def arms(then, otherwise, branch="f0.0", declarations=""):
    """`%kept` is wanted in the second arm only, so its lanes wait while the first runs."""
    return f"""
    {declarations}
    {START}
      %kept@r2 = add %id@r1, 1
      branch {branch}, then, else
    then:
      {then}
      jump done
    else:
      {otherwise}
      jump done
    done:
      end_thread
    """


USE_KEPT = "store @out, 0, %kept@r2"


@pytest.mark.parametrize(
    "unsound",
    [
        "(W) %t@r2 = mov 5",
        "%t@r2:u16 = mov 5",
        "%t@r2.4 = mov (4) 5",
        "%t@r2 = mov (4|M4) 5",
        "fill r2, 0",
    ],
    ids=["no mask", "other element size", "other bytes", "other channels", "fill"],
)
def test_arms_share_a_register_only_lane_by_lane(unsound):
    assert codes(arms("%t@r2 = mov 5\nstore @out, 0, %t@r2", USE_KEPT)) == []
    assert codes(arms("%t@r2.4 = mov (4|M4) 5", USE_KEPT)) == []
    assert codes(arms(unsound, USE_KEPT)) in (["WrongValue"], ["MissingValue"])


@pytest.mark.parametrize("uniform", ["first(f0.0)", "any8(f0.0)", "~all8(f0.0)", "true"])
def test_no_lane_waits_behind_a_uniform_branch(uniform):
    assert_tells_apart(arms("(W) %t@r2 = mov 5", USE_KEPT, branch="?"), uniform, "any4(f0.0)")


def test_the_later_arm_may_clobber_what_only_the_earlier_wants():
    assert codes(arms(USE_KEPT, "(W) %t@r2 = mov 5")) == []


def test_a_cross_lane_read_sees_what_other_lanes_wrote():
    text = arms("%t@r2 = mov 5", "store @out, 0, %kept@r2?")
    assert_tells_apart(text, "<1>", "<0>")


def test_lanes_that_have_ended_may_have_clobbered_too():
    text = arms("?%t@r2 = mov 5\nend_thread\nnever:", USE_KEPT)
    assert_tells_apart(text, "", "(W) ")


def test_a_scalar_must_outlast_the_other_arm():
    text = f"""
    -register %s: u32 lanes=1
    -register %near: u32 lanes=1
    {START}
      (W) %s@r5.1 = mov (1) 7
      (W) %near@r5.2 = mov (1) 8
      branch f0.0, then, else
    then:
      %t@? = mov %near@r5.2<0>
      jump done
    else:
      store @out, 0, %s@r5.1<0>
      jump done
    done:
      end_thread
    """
    assert_tells_apart(text, "r6", "r5")


LOOP = f"""
{START}
  jump loop
loop:
  {{first}}
  %last@r2 = add %id@r1, 1
  {{then}}
  %id@r1 = sub %id@r1, 1
  null, f0.0 = cmp.ne %id@r1, 0
  branch {{branch}}, loop, done
done:
  store @out, 0, %last@r2
  end_thread
"""


def test_a_value_outlives_a_divergent_loop_in_lanes_that_left_early():
    text = LOOP.format(first="?%t@r2 = mov 5", then="", branch="f0.0")
    assert_tells_apart(text, "", "(W) ")
    text = LOOP.format(first="(W) %t@r2 = mov 5", then="", branch="?")
    assert_tells_apart(text, "first(f0.0)", "f0.0")


def test_a_loop_comes_round_again():
    text = LOOP.format(first="store @out, 0, %step@r3", then="%t@? = mov 5", branch="first(f0.0)")
    assert_tells_apart(text.replace("jump loop", "%step@r3 = mov 1\njump loop"), "r4", "r3")


def test_a_value_that_each_turn_makes_anew_for_all_lanes_may_share():
    text = f"""
    -register %s: u32 lanes=1
    {START}
      jump loop
    loop:
      (W) %t@r2 = mov 5
      ?
    latch:
      (W) %s@r2 = mov (1) 7
      branch f0.0, loop, done
    away:
      end_thread
    done:
      store @out, 0, %s@r2<0>
      end_thread
    """
    assert_tells_apart(text, "jump latch", "branch f0.1, latch, away")


def test_bytes_that_were_never_written_need_nothing():
    text = f"""
    {START}
      ?
      (W) %t@r2 = mov 5
      (f0.0) %some@r2 = mov 6
      store @out, 0, %some@r2
      end_thread
    """
    assert_tells_apart(text, "", "%some@r2 = mov 4")


def test_a_move_to_the_same_register_keeps_both_values():
    text = f"{START}\n%copy@r1 = mov ?%id@r1\nstore @out, %id@r1, %copy@r1\nend_thread"
    assert_tells_apart(text, "", "-")


SPILLED = f"""
{START}
  %v@r9 = mov 1
  spill r9, 64
  (W) %noise@r9 = mov 0
  {{}}
  fill r8, 64
  store @out, 0, %v@r8
  end_thread
"""


@pytest.mark.parametrize(
    "write",
    [
        "(f0.0) %v@r9 = mov 2\nspill r9, 64",
        "%v@r9 = mov (4) 2\nspill r9, 64",
        "%v@r9<2>:u16 = mov 2\nspill r9, 64",
        "branch f0.0, arm, done\narm:\n%v@r9 = mov 2\nspill r9, 64\njump done\ndone:",
    ],
    ids=["predicate", "some lanes", "some bytes", "divergence"],
)
def test_a_partial_write_needs_a_fill_first(write):
    text = SPILLED.format(re.sub(r"^(?=.*%v@)", "?\n", write, flags=re.M))
    assert_tells_apart(text, "fill r9, 64", "")


def test_a_whole_write_needs_no_fill_but_leaves_the_slot_stale():
    assert_tells_apart(SPILLED.format("%v@r9 = mov 2\n?"), "spill r9, 64", "", "StaleValue")


def test_a_filled_copy_is_stale_once_the_value_is_written():
    text = SPILLED.format("fill r7, 64\n%v@r9 = mov 2\nspill r9, 64\nstore @out, 0, %v@?")
    assert_tells_apart(text, "r9", "r7", "StaleValue")


def test_slots_are_not_shared_lane_by_lane():
    text = arms("%t@r9 = mov 5\nspill r9, ?", "fill r3, 0\nstore @out, 0, %kept@r3")
    assert_tells_apart(text.replace("branch", "spill r2, 0\nbranch"), "32", "0", "MissingValue")


def test_a_waiting_lanes_value_may_go_to_scratch_and_come_back():
    text = arms("spill r2, 0\n(W) %t@r2 = mov 5\njump more\nmore:\n?", USE_KEPT)
    assert_tells_apart(text, "fill r2, 0", "")


def test_a_moved_value_is_found_in_its_new_place():
    text = "entry:\n%a@r2 = mov 1\n+r3:u32 = mov r2:u32\n%b@r2 = not 2\nstore @out, 0, %a@?"
    assert_tells_apart(text + "\nend_thread", "r3", "r2")


def test_a_moved_copy_is_stale_once_the_value_is_written():
    text = "entry:\n%a@r2 = mov 1\n+r3:u32 = mov r2:u32\n%a@r2 = not 2\nstore @out, 0, %a@?"
    assert_tells_apart(text + "\nend_thread", "r2", "r3", "StaleValue")


def test_a_scalar_moves_within_and_between_registers():
    text = """
    -register %s: u32 lanes=1
    entry:
      (W) %s@r5.6 = not (1) 7
      +(W) r5.1:u32 = mov (1) r5.6<0>:u32
      +(W) r9.3:u32 = mov (1) ?<0>:u32
      store @out, 0, %s@r9.3<0>
      end_thread
    """
    assert_tells_apart(text, "r5.1", "r5.2", "MissingValue")


def test_a_masked_move_leaves_waiting_lanes_behind():
    text = arms("+?r7:u32 = mov r2:u32\n(W) %t@r2 = not 5\n+(W) r2:u32 = mov r7:u32", USE_KEPT)
    assert_tells_apart(text, "(W) ", "", "MissingValue")


RECOMPUTED = f"""
{START}
  %v@r2 = add %id@r1, 5
  %noise@r2 = not %id@r1
  {{}}
  store @out, 0, %v@r3
  end_thread
"""


def test_a_recomputation_repeats_the_definition_from_the_same_sources():
    assert_tells_apart(RECOMPUTED.format("+r3:u32 = add ?:u32, 5"), "r1", "r2")
    assert_tells_apart(RECOMPUTED.format("+r3:u32 = add r1:u32, ?"), "5", "6", "ProgramChanged")


@pytest.mark.parametrize("written", ["%id@r1", "%v@r2"])
def test_a_recomputation_is_too_late_once_a_source_or_the_value_is_written(written):
    text = RECOMPUTED.format("? = not 9\n+r3:u32 = add r1:u32, 5")
    assert codes(text.replace("?", "%other@r2")) == []
    assert codes(text.replace("?", written)) in (["WrongValue"], ["StaleValue"])


def test_a_recomputation_serves_only_the_lanes_that_run_it():
    again = "+r3:u32 = add r1:u32, 5"
    arm = f"branch ?, arm, done\narm:\n{again}\nstore @out, 4, %v@r3\njump done\ndone:"
    assert codes(RECOMPUTED.format(f"{arm}\n{again}").replace("?", "f0.0")) == []
    assert codes(RECOMPUTED.format(arm).replace("?", "f0.0")) == ["MissingValue"]


def test_a_load_is_no_recomputation():
    text = "entry:\n%v@r2 = load @out, 0\n+r3:u32 = load @out, 0\nstore @out, 0, %v@r3\nend_thread"
    assert codes(text) == ["ProgramChanged"]


def far(distance):
    return f"+(W) r20:u32 = mov (8) r0:u32\n+(W) r20.5:u32 = add (1) r20.5<0>:u32, {distance}"


def test_a_moved_header_reaches_another_slot():
    text = SPILLED.format(f"{far('?')}\nspill r9, 64, r20")
    assert_tells_apart(text, "131072", "0")
    text = SPILLED.format(f"{far(131072)}\nspill r9, 64, ?")
    assert codes(text.replace("?", "r20").replace("fill r8, 64", "fill r8, 64, r21")) == [
        "InvalidScratchHeader"
    ]
    assert "InvalidScratchHeader" in codes(SPILLED.format(f"{far(131080)}\nspill r9, 64, r20"))


def test_a_moved_header_takes_a_register():
    text = SPILLED.format(f"%w@? = mov 3\n{far(131072)}\nspill r9, 64, r20\nstore @out, 0, %w@?")
    assert_tells_apart(text, "r21", "r20")


def test_a_program_may_make_such_a_header_itself():
    own = far(1024).replace("+", "").replace("r20.5<0>", "%h+20@r20.5<0>")
    own = own.replace("r20.5:", "%h+20@r20.5:").replace(" r20:", " %h@r20:")
    assert codes(SPILLED.format(f"{own}\nspill r20, 0")) == []


def test_slots_keep_clear_of_private_data_and_inside_scratch():
    arrays = "-private @p: u32[{}] per_thread=true\n+private @p: u32[{}] per_thread=true\n"
    assert codes(arrays.format(16, 24) + SPILLED.format("")) == []
    assert set(codes(arrays.format(17, 24) + SPILLED.format(""))) == {"InvalidSpillSlot"}
    assert set(codes(arrays.format(16, 23) + SPILLED.format(""))) == {"InvalidSpillSlot"}


@pytest.mark.parametrize("place", ["r0", "r127"])
@pytest.mark.parametrize("write", ["%a@? = mov 1", "fill ?, 0"])
def test_the_first_and_last_registers_are_reserved(write, place):
    assert_tells_apart(f"entry:\n{write}\nend_thread", "r126", place, "ReservedRegister")


@pytest.mark.parametrize("read", ["r100:u32", "r[a0.0, 0]:u32"])
def test_named_registers_are_the_programs_own(read):
    text = f"""
    entry:
      (W) r100:u32 = mov 1
      (W) a0.0:u16 = mov (1) 3200
      %a@? = mov 2
      store @out, %a@?, {read}
      end_thread
    """
    assert_tells_apart(text, "r99", "r100")


def test_the_payload_is_where_the_layout_says():
    text = """
    uniform @n: u32
    -register %x: u16 kind=payload
    payload local_id_x=%x@r1:u16
    entry:
      %a@? = mov 2
      store @out, %a@?, %x@r1:u16
      end_thread
    """
    assert_tells_apart(text, "r2", "r1")
    assert codes(text.replace("?", "r2").replace("=%x@r1", "=%x@r3")) == ["MissingValue"]


def test_a_message_reads_and_writes_its_spans_by_lane():
    text = """
    -register %p: u32 lanes=16 alignment=32
    -register %got: u32 lanes=16 alignment=32
    entry:
      %p@r2 = mov 0
      %p+32@r3 = mov 1
      span(%got@?, 2) = surface_message surface(0), message(read, components=3), \
          span(%p@r2, 1), null
      null = surface_message surface(0), message(write), span(%p@r2, 2), null
      end_thread
    """
    assert_tells_apart(text, "r4", "r3")
    assert_tells_apart(text, "r4", "r1")


def test_a_byte_write_reads_only_its_bytes():
    text = """
    -register %data: u32 alignment=32
    -register %at: u32 alignment=32
    entry:
      %at@r2 = mov 0
      %data@r3 = mov 1
      %t@r3.1<2>:u16 = mov (4) 5
      null = surface_message surface(0), message(byte_write, type=?), \
          span(%at@r2, 1), span(%data@r3, 1)
      end_thread
    """
    assert_tells_apart(text, "u16", "u32")


@pytest.mark.parametrize(
    ("source", "sound", "unsound"), [("", "r4", "r5"), (":u16", "r3", "r4"), ("<0>", "r3", "r4")]
)
def test_the_first_half_must_not_overwrite_what_the_second_reads(source, sound, unsound):
    type = ":u16" if source == ":u16" else ""
    text = f"entry:\n%a@r4{type} = mov 1\n%b@? = convert %a@r4{source}\nend_thread"
    assert_tells_apart(text, sound, unsound, "OverlappingHalves", width=16)


@pytest.mark.parametrize(
    "change",
    [
        "-%a@r2 = mov 1\n+%a@r2 = mov 2",
        "-%a@r2 = mov 1\n+(W) %a@r2 = mov 1",
        "-%a@r2 = mov 1\n+(f0.0) %a@r2 = mov 1",
        "-%a@r2 = mov 1\n+%a@r2<2> = mov 1",
        "%a:u32 = mov 1",
        "-%a@r2 = mov 1",
        "+%a@r2 = mov 1",
        "+jump next\n+next:",
        "-branch f0.0, a, b\n+branch f0.1, a, b\na:\njump b\nb:",
        "-branch f0.0, a, b\n+branch f0.0, b, a\na:\njump b\nb:",
    ],
)
def test_any_other_change_is_refused(change):
    assert codes(f"entry:\n{change}\nend_thread") == ["ProgramChanged"]


def test_block_parameters_are_not_supported():
    pair = programs("entry:\njump next(1:u32)\nnext(%a:u32):\nend_thread")
    with pytest.raises(ir.UnsupportedError, match="block parameters"):
        check_allocation(*pair)
