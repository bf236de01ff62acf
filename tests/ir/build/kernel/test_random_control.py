"""Random nests of constructs do what the same statements do in Python."""

import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import ir
import sim

LANES = 21
SMALL = st.integers(2, 5)


def nested(blocks):
    arms = st.lists(st.tuples(SMALL, blocks), min_size=1, max_size=3)
    constructs = st.one_of(
        st.tuples(st.just("if"), arms, st.none() | blocks),
        st.tuples(st.sampled_from(["range", "while", "call"]), SMALL, blocks),
    )
    return st.lists(LEAVES | constructs, max_size=4)


LEAVES = st.tuples(st.sampled_from(["mix", "mix", "break", "continue", "return"]), SMALL, st.none())
BLOCKS = st.recursive(st.lists(LEAVES, max_size=2), nested, max_leaves=15)


def in_python(block, x, looping=False):
    """The new x, and the jump that ended the block."""
    for kind, n, body in block:
        jump = None
        if kind == "mix":
            x = (x * 7 + n) % 1009
        elif kind == "if":
            x, jump = in_python(next((b for m, b in n if x % m == 0), body or []), x, looping)
        elif kind == "call":
            x = in_python(body, x + n)[0]
        elif kind in ("range", "while"):
            for _ in range(x % n):
                x, jump = in_python(body, x, True)
                if jump in ("break", "return"):
                    break
            jump = jump if jump == "return" else None
        elif looping or kind == "return":
            jump = kind
        if jump:
            return x, jump
    return x, None


def as_function(k, block, names):
    @k.function(ir.u32, returns=ir.u32, name=f"f{next(names)}")
    def function(start):
        x = k.var(start)
        in_kernel(k, block, x, names, False)
        return x

    return function


def in_kernel(k, block, x, names, looping):
    for kind, n, body in block:
        if kind == "mix":
            x.set((x * 7 + n) % 1009)
        elif kind == "if":
            for position, (m, arm) in enumerate(n):
                with k.elif_(lambda m=m: x % m == 0) if position else k.if_(x % m == 0):
                    in_kernel(k, arm, x, names, looping)
            if body is not None:
                with k.else_():
                    in_kernel(k, body, x, names, looping)
        elif kind == "call":
            x.set(as_function(k, body, names)(x + n))
        elif kind == "range":
            with k.range(x % n):
                in_kernel(k, body, x, names, True)
        elif kind == "while":
            left = k.var(x % n)
            with k.while_(lambda left=left: left > 0):
                left -= 1
                in_kernel(k, body, x, names, True)
        elif kind == "return":
            k.return_(x)
        elif looping:
            k.break_() if kind == "break" else k.continue_()


@settings(max_examples=150, deadline=None)
@given(BLOCKS, st.sampled_from([8, 16, 32]), st.sampled_from(["interpreter", "native"]))
def test_random_nests(block, width, engine):
    k = ir.KernelBuilder(workgroup_size=LANES, width=width)
    i = k.global_id(0)
    k.buffer("out", ir.u32)[i] = as_function(k, block, itertools.count())(i)
    program, out = k.finish(), np.zeros(LANES, np.uint32)
    ir.validate(ir.inline_calls(program))
    sim.run(program, {"out": out}, groups=1, engine=engine)
    assert out.tolist() == [in_python(block, lane)[0] for lane in range(LANES)]
