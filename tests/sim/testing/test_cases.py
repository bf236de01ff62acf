import sys
import textwrap

import numpy as np
import pytest
from hypothesis import given, settings

import gen9
import ir
import sim
from ir.types import ALL_TYPES
from sim.reference.samples import edge_values
from sim.testing import Case, MismatchError, assert_equivalent, cases, reduction
from sim.testing.generator.choices import Choices, Feature
from sim.testing.generator.programs import random_launch
from tests.sim.testing.planted import PLANTED

HEAD = "gir 1\nkernel k\nbuffer @x\nentry:\n  end_thread\n"


@settings(max_examples=6)
@given(cases())
def test_a_case_has_no_finding_at_any_width(case):
    assert_equivalent(case, ir.with_width(case.program, 8 if case.program.width > 8 else 16))


@settings(max_examples=10)
@given(cases(widths=[8], types=[ir.i32, ir.f32], size=8, features=[]))
def test_options_can_keep_to_the_baseline(case):
    gen9.validate(case.program)
    assert not case.program.functions
    assert not case.program.shared_arrays


def test_a_long_program_keeps_to_the_surfaces_of_the_baseline():
    options = {"widths": [8], "types": [ir.i32, ir.f32], "features": Feature.NONE, "average": 40}
    for seed in range(12):
        gen9.validate(random_launch(Choices.seeded(seed), guarded=True, **options).program)


@pytest.mark.parametrize(("opcode", "seed"), [("shuffle", 84), ("quotient", 166)])
def test_guards_take_away_undefined_results(opcode, seed):
    def findings(guarded):
        launch = random_launch(
            Choices.seeded(seed), features=Feature.SUBGROUPS, statements=12, guarded=guarded
        )
        return sim.check(launch.program, launch.arguments, launch.groups).findings

    assert opcode in str(findings(False))
    assert not findings(True)


def test_hypothesis_prints_a_case_and_only_its_last_run_is_reduced(monkeypatch):
    shown, show = [], reduction.as_file
    monkeypatch.setattr("sim.testing.assertions.as_file", lambda c: shown.append(c) or show(c))

    @given(cases(size=3))
    def check(case):
        assert_equivalent(case, PLANTED["dropped-store"], check=False)

    with pytest.raises(MismatchError) as caught:
        check()
    assert len(shown) == 1
    assert len([*caught.value.case.program.instructions()]) == 2
    call = "\n".join(caught.value.__notes__)
    printed = eval(call[call.index("sim.testing.Case") : call.index("''')") + 4])
    with pytest.raises(MismatchError):
        assert_equivalent(printed, PLANTED["dropped-store"], reduce=False)


def test_every_value_survives_a_file(tmp_path):
    b = ir.Builder("it's", workgroup_size=1)
    b.set_terminator(b.add_block(), ir.EndThread())
    args = {
        b.add_buffer(f"{t} \"\\'", t).name: np.tile(edge_values(t), (3, 1)).T for t in ALL_TYPES
    }
    args[b.add_buffer("empty", ir.u8).name] = np.zeros(0, np.uint8)
    args[b.add_uniform("a", ir.f16).name] = np.float16(0.1)
    case = Case(b.finish(), args, (2, 3))
    case.save(tmp_path / "case.gir")
    assert ir.parse((tmp_path / "case.gir").read_bytes()) == case.program
    for loaded in (Case.load(tmp_path / "case.gir"), eval(repr(case))):
        assert (loaded.program, loaded.groups) == (case.program, (2, 3, 1))
        for name, value in args.items():
            new = loaded.args[name]
            assert (new.dtype, new.shape, new.tobytes()) == (
                value.dtype,
                value.shape,
                value.tobytes(),
            )


@pytest.mark.parametrize(
    ("comment", "message"),
    [
        ("groups: many", "cannot read the grid"),
        ("argument @x: u31 = 1", "cannot read the argument"),
        ("argument @x: u8[2] = 1 256", "has `256`"),
        ("argument @x: u8[2] = 1*-2", r"has `1\*-2`"),
        ("argument @x: u8[2] = 1*3", "has 3 values; give 2"),
        ("argument @x: u8[9999999999] = 0*9999999999", "4 GiB"),
    ],
)
def test_a_wrong_comment_is_placed(comment, message):
    with pytest.raises(ir.ParseError, match=f"k.gir:6: .*{message}"):
        Case.parse(f"{HEAD}// {comment}", file="k.gir")


@pytest.mark.parametrize(
    "options", [{"features": ["loops"]}, {"types": ["f32"]}, {"size": 0}, {"widths": [4]}]
)
def test_a_wrong_option_is_named(options):
    with pytest.raises(sim.ArgumentError, match=f"^{next(iter(options))}"):
        cases(**options)


def test_without_hypothesis_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "hypothesis", None)
    monkeypatch.delitem(sys.modules, "sim.testing.generator.strategies")
    with pytest.raises(ir.Error, match=r"gen9sim\[testing\]"):
        cases()


def test_the_example_in_the_docstring_runs():
    example = textwrap.dedent(sim.testing.cases.__doc__.partition("take:")[2])
    names = {"sim": sim, "my_pass": ir.inline_calls}
    exec(example.replace("deadline=None", "deadline=None, max_examples=2"), names)
    names["test_my_pass"]()


@settings(max_examples=5, deadline=None)
@given(cases(features=["images", "atomics"]))
def test_a_case_with_images_has_no_finding_and_survives_its_file(case):
    assert not sim.check(case.program, case.args, case.groups).findings
    again = sim.testing.Case.parse(str(case)).run(engine="interpreter")
    for name, value in case.run(engine="interpreter").items():
        assert again[name].tobytes() == value.tobytes()
