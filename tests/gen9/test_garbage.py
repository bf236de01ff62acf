"""Neither validator crashes, whatever the builder was told."""

from hypothesis import given, settings
from hypothesis import strategies as st

import gen9
from tests.ir.validation.bench import diagnostics
from tests.ir.validation.garbage import garbage


@settings(max_examples=600)
@given(
    st.randoms(use_true_random=True),
    st.sampled_from([0.0, 0.002, 0.02, 0.1, 0.5]),
    st.sampled_from([0.0, 0.0, 0.005]),
    st.sampled_from([gen9.BASELINE, gen9.HARDWARE]),
)
def test_any_program_gets_a_verdict_and_the_same_one_twice(random, wrong, foreign, profile):
    program = garbage(random, wrong, foreign)
    found = diagnostics(program, gen9.validate, profile)
    assert all(d.location and d.code in str(d) for d in found)
    assert found == diagnostics(program, gen9.validate, profile)
