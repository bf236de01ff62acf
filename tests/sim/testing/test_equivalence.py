import attrs
import numpy as np
import pytest

import gen9
import ir
import sim
from sim.testing import Case, MismatchError, assert_equivalent, reduce, reducing
from sim.testing.generator.choices import Choices, Feature
from sim.testing.generator.programs import random_launch
from tests.sim.testing.planted import PLANTED, each_block, each_instruction


def storing(value, offset="%at"):
    return ir.parse(
        f"""gir 1
        kernel k workgroup_size=4
        buffer @y: f32
        entry:
          %i = global_id 0
          %at = shl %i, 2
          %v:f32 = mov {value}
          store @y, {offset}, %v
          end_thread""",
        file="k.gir",
    )


def ones():
    return {"y": np.ones(4, np.float32)}


def drawn(seed):
    features = Feature.CALLS | Feature.UNSTRUCTURED | Feature.SHARED | Feature.NEIGHBOURS
    launch = random_launch(Choices.seeded(seed), features=features, statements=12, guarded=True)
    return Case(launch.program, launch.arguments, launch.groups)


def size(case):
    return len([*case.program.instructions()])


def failure(*args, **options):
    with pytest.raises(MismatchError) as caught:
        assert_equivalent(*args, **options)
    return caught.value


def test_programs_binaries_and_passes_can_agree():
    args, binary = ones(), gen9.compile(storing("2.0"))
    for a, b in [(storing("2.0"), gen9.compile), (storing("2.0"), binary), (binary, binary)]:
        assert_equivalent(a, b, args)
    assert_equivalent(storing("nan"), storing("0x7fc00001:f32"), args, widths=[16, 32])
    np.testing.assert_equal(args, ones())


def test_a_number_binds_buffers_whose_names_differ():
    def renamed(value):
        return ir.parse(str(storing(value)).replace("@y", "@z"))

    assert_equivalent(storing("2.0"), renamed("2.0"), {0: ones()["y"]})
    assert "z: 4 of 4" in str(failure(storing("2.0"), renamed("3.0"), {0: ones()["y"]}))
    assert "'z' (set 0, binding 0) is missing" in str(
        failure(storing("2.0"), renamed("2.0"), ones())
    )


def test_bits_count_unless_there_is_a_tolerance():
    assert str(failure(storing("0.0"), storing("-0.0"), ones())).splitlines()[1:4] == [
        "y: 4 of 4 elements differ",
        "  y[0]: expected 0.0, found -0.0",
        "    written by invocation (0, 0, 0) of workgroup (0, 0, 0) at k.gir:8: "
        "store @y, %at.1, %v.2",
    ]
    assert_equivalent(storing("0.0"), storing("-0.001"), ones(), atol=0.01)


def test_a_finding_on_either_side_fails():
    clean, astray = storing("1.0"), storing("1.0", offset=64)
    assert str(failure(clean, astray, ones())).startswith("the second kernel has 1 finding")
    assert str(failure(astray, clean, ones())).startswith("the first kernel 'k' at SIMD8 has 1")


def test_a_pass_that_raises_spins_or_breaks_a_rule_is_reduced():
    crash = each_instruction("crash", lambda i: 1 // (i.opcode.name != "shl") and None)
    error = failure(storing("2.0"), crash, ones())
    assert isinstance(error.__cause__, ZeroDivisionError)
    assert [i.opcode.name for i in error.case.program.instructions()] == ["shl"]
    spin = each_block("spin", lambda b: attrs.evolve(b, terminator=ir.Jump(b.name)))
    unended = each_block("unended", lambda b: attrs.evolve(b, terminator=None))
    for step in (spin, unended):
        error = failure(storing("2.0"), step, ones())
        assert f"the result of pass {step.name!r} does not run" in str(error)
        assert size(error.case) == 0
    assert failure(storing("2.0"), spin, ones(), reduce=False).case is None


# The seeds are the first whose programs show each bug.
@pytest.mark.parametrize(
    ("name", "seed"),
    [
        ("dropped-store", 0),
        ("swapped-select", 5),
        ("unsigned-compare", 6),
        ("wrong-branch", 9),
        ("hoisted-load", 22),
        ("copies-in-turn", 40),
        ("identity", 64),
    ],
)
def test_a_planted_bug_shrinks_to_a_file_that_reproduces_it(name, seed):
    case = drawn(seed)
    error = failure(case, PLANTED[name])
    text = str(error).partition("call error.case.save(path):\n")[2]
    small = Case.parse(text)
    assert size(small) <= 10 < size(case)
    assert not sim.check(small.program, Case.parse(text).args, small.groups).findings
    right, wrong = small.run(), small.run(PLANTED[name](small.program))
    assert any(right[name].tobytes() != wrong[name].tobytes() for name in right)


def test_reduce_keeps_what_the_predicate_needs_and_adds_no_finding():
    def fills_two(case):
        return (case.run().get("y", np.zeros(0)) == 2).sum() >= 2

    case = Case(storing("2.0"), {"y": np.arange(10, 50, dtype=np.float32)}, 10)
    small = reduce(case, fills_two)
    assert small.args["y"].tolist() == [0, 0]
    assert (size(small), small.groups, small.program.workgroup_size) == (3, (1, 1, 1), (2, 1, 1))
    assert reduce(case, fills_two, max_seconds=-1) is case
    with pytest.raises(sim.ArgumentError, match="does not fail"):
        reduce(case, lambda _: False)


def test_reducing_notes_a_case_that_fails_in_the_same_way():
    @reducing
    def check(limit, case):
        assert case.run()["y"].max() < limit  # with no buffer, it would be a KeyError

    check(3, case=Case(storing("2.0"), ones()))
    with pytest.raises(AssertionError) as caught:
        check(2, Case(storing("2.0"), ones()))
    headline, _, text = caught.value.__notes__[0].partition("\n")
    assert headline.startswith("Reduced to 1 instruction. No file is written")
    assert headline.endswith("copy the text:")
    assert Case.parse(text).run()["y"].tolist() == [2]
