"""Each mistake gets an error with the user's line and what to write."""

import math
import re
from types import SimpleNamespace

import numpy as np
import pytest

import ir


@pytest.fixture
def k():
    return ir.KernelBuilder()


def refused(advice):
    return pytest.raises(ir.BuildError, match=rf"(?s)test_misuse\.py:\d+: .*{re.escape(advice)}")


EXPRESSIONS = [
    (lambda s: 1 if s.u < 3 else 2, "with k.if_(c)"),
    (lambda s: s.c and s.c, "(a) & (b)"),
    (lambda s: not s.c, "~(a)"),
    (lambda s: 0 < s.u < 3, "(a < x) & (x < b)"),
    (lambda s: max(s.u, 3), "k.max(a, b)"),
    (lambda s: range(s.u), "with k.range(n) as i"),
    (lambda s: int(s.f), "x.cast(ir.i32)"),
    (lambda s: [1, 2][s.u], "k.private"),
    (lambda s: math.sqrt(s.f), "k.sqrt(x)"),
    (lambda s: round(s.f), "k.round_even(x)"),
    (lambda s: list(s.a), "k.range(a.length)"),
    (lambda s: len(s.a), "a.length"),
    (lambda s: s.f * s.a, "a[i]"),
    (lambda s: s.u + s.f, "x.cast(ir.f32)"),
    (lambda s: s.u < s.i, "x.cast(ir.u32)"),
    (lambda s: s.c + 1, "x.cast(ir.u32)"),
    (lambda s: s.c & 1, "True or False"),
    (lambda s: s.u + True, "write 1"),
    (lambda s: s.u * 2.0, "write 2"),
    (lambda s: s.u * 0.5, "x.cast(ir.f32)"),
    (lambda s: s.u & ~3, "write 4294967292"),
    (lambda s: s.i & 0xFFFFFFFF, "write -1"),
    (lambda s: s.u + 2**32, "does not fit ir.u32"),
    (lambda s: s.f + 1e39, "float('inf')"),
    (lambda s: s.f + 10**400, "does not fit ir.f32"),
    (lambda s: s.f * 1e-60, "does not fit ir.f32"),
    (lambda s: s.u / 2, "a // b"),
    (lambda s: s.u % 0, "constant zero"),
    (lambda s: s.u << 32, "0 to 31"),
    (lambda s: s.u << s.f, "x.cast(ir.u32)"),
    (lambda s: s.f & 1, "does not take ir.f32"),
    (lambda s: 2**s.u, "1 << n"),
    (lambda s: s.u + "1", "not str"),
    (lambda s: s.k.sqrt(s.u), "x.cast(ir.f32)"),
    (lambda s: s.k.select(s.u, 1, 2), "x != 0"),
    (lambda s: s.f.bitcast(ir.u16), "x.cast(ir.u16)"),
    (lambda s: s.f.cast(np.int32), "write ir.f32"),
    (lambda s: s.u.set(1), "k.var"),
    (lambda s: s.k.var(s.u).set(s.f), "x.cast(ir.u32)"),
    (lambda s: np.ones(3) * s.f, "k.buffer"),
    (lambda s: s.f * np.ones(3), "k.buffer"),
    (lambda s: np.array([s.f, s.f]), "numpy cannot take"),
    (lambda s: np.float32(0.5) * s.u, "x.cast(ir.f32)"),
    (lambda s: s.a[s.f], "i.cast(ir.u32)"),
    (lambda s: s.a[-1], "give 0 to"),
    (lambda s: s.a[2**30], "give 0 to 1073741823"),
    (lambda s: s.a[s.u, s.u], "has 1 dimension, but is indexed in 2"),
    (lambda s: s.k.shared("s", ir.u32, 4)[4], "give 0 to 3"),
    (lambda s: s.k.shared("s", ir.u32, s.u), "Python int"),
    (lambda s: s.k.private("p", ir.u32, 4).atomic_add(0, 1), "k.shared"),
    (lambda s: s.a.atomic_or(0, 1), "u32, i32"),
    (lambda s: s.k.global_id(3), "0, 1 or 2"),
    (lambda s: s.k.reduce_add(s.u, cluster=3), "power of two"),
    (lambda s: s.k.uniform("a", ir.u32), "'a' is declared at"),
    (lambda s: s.k.buffer("b", ir.u32, binding=0), "taken by 'a'"),
    (lambda s: s.k.buffer(ir.u32, "b"), "not an element type"),
    (lambda s: s.u + ir.KernelBuilder().global_id(0), "another KernelBuilder"),
    (lambda s: s.k.break_(), "outside any loop"),
    (lambda s: s.k.continue_(), "outside any loop"),
    (lambda s: s.k.return_(s.u), "in a buffer"),
    (lambda s: s.k.while_(s.c), "lambda"),
    (lambda s: list(s.k.range(3)), "with k.range(...) as i"),
    (lambda s: bool(s.k.if_(s.c)), "with k.if_(...)"),
    (lambda s: (s.k.if_(s.c), s.k.finish()), "with k.if_(...)"),
    (lambda s: s.k.if_(s.u).__enter__(), "x != 0"),
    (lambda s: s.k.else_().__enter__(), "right after"),
    (lambda s: s.k.range(s.f).__enter__(), "counts in integers"),
    (lambda s: s.k.range(0, 5, 0).__enter__(), "not zero"),
    (lambda s: s.k.range(s.u, -1, -1).__enter__(), "does not fit ir.u32"),
    (lambda s: s.k.function(lambda x: x), "@k.function(ir.f32"),
    (lambda s: s.k.function(ir.u32)(lambda: None), "one type for each"),
    (lambda s: s.k.function(ir.u32)(lambda x: x), "returns="),
    (lambda s: s.k.function(returns=ir.u32)(lambda: None), "on every path"),
    (lambda s: s.k.function(returns=ir.u32)(lambda: s.u), "pass it as an argument"),
    (lambda s: s.k.function(ir.u32)(lambda x: None)(), "missing a required argument"),
    (lambda s: s.k.function(ir.u32)(lambda x: None)(s.f), "x.cast(ir.u32)"),
    (lambda s: s.k.function()(lambda: s.k.finish()), "call it afterwards"),
]


@pytest.mark.parametrize(("mistake", "advice"), EXPRESSIONS, ids=[a for _, a in EXPRESSIONS])
def test_expression(k, mistake, advice):
    u = k.global_id(0)
    values = {"u": u, "i": u.cast(ir.i32), "f": u.cast(ir.f32), "c": u < 1}
    with refused(advice):
        mistake(SimpleNamespace(k=k, a=k.buffer("a", ir.f32), **values))


def test_a_value_stays_in_its_block(k):
    total = k.global_id(0)
    with k.range(4) as i:
        total = total + i
        inner = k.var(0)
    for use in (lambda: total + 1, lambda: i + 1, lambda: inner.set(1)):
        with refused("k.var(...) before that block"):
            use()
    with k.if_(True):
        then = k.global_id(0)
    with k.else_(), refused("inside the k.if_"):
        then + 1


def test_a_value_stays_in_its_function(k):
    leaked = []
    k.function(ir.u32)(lambda x: leaked.append(x))
    with refused("return it as a result"):
        leaked[0] + 1


def test_an_arm_must_follow_an_if_directly(k):
    i = k.global_id(0)
    with k.if_(i < 1):
        pass
    with refused("`lambda: ...`"), k.elif_(i < 2):
        pass
    with k.range(i):
        pass
    with refused("right after"), k.else_():
        pass
    with k.if_(i < 1), k.if_(i < 2):
        pass
    with k.else_(), refused("right after"), k.else_():
        pass
    with refused("right after"), k.else_():
        pass
    ir.validate(k.finish())


def test_finish_needs_every_construct_closed(k):
    with k.loop(), refused("leave its with block first"):
        k.finish()


def test_a_function_cannot_break_its_callers_loop(k):
    with k.loop(), refused("outside any loop of function 'f'"):
        k.function(name="f")(lambda: k.break_())


def test_pythons_return_inside_a_construct(k):
    with refused("k.return_(...)"):

        @k.function(ir.i32, returns=ir.i32)
        def sign(x):
            with k.if_(x < 0):
                return -1
            return 1


def test_recursion(k):
    with refused("write it as a loop"):

        @k.function(ir.u32, returns=ir.u32)
        def again(x):
            return again(x)

    assert k.finish().functions == ()


def test_an_unsigned_countdown_to_minus_one_is_told_to_count_signed():
    k = ir.KernelBuilder("k", workgroup_size=8)
    with pytest.raises(ir.BuildError, match=r"n.cast\(ir.i32\)"), k.range(k.global_id(0), -1, -1):
        pass


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda k: setattr(k.var(0), "value", 1), "v.set(x) or v += x"),
        (lambda k: setattr(k.var(0), "type", ir.f32), "v.set(x) or v += x"),
        (lambda k: k.var(0).value, "v.set(x) or v += x"),
        (lambda k: setattr(k.global_id(), "value", 1), "v = k.var(x)"),
        (lambda k: setattr(k.uniform("n", ir.u32), "value", 1), "v = k.var(x)"),
        (lambda k: setattr(k.buffer("a", ir.u32), "length", 1), "a[i] = x"),
        (lambda k: k.buffer("a", ir.u32).shape, "a.length"),
        (lambda k: k.buffer("a", ir.u32).atomicAdd, "'atomic_add'"),
        (lambda k: k.global_id().astype(ir.f32), "x.cast(type)"),
        (lambda k: k.where(True, 1, 2), "k.select("),
        (lambda k: k.globalid(), "'global_id'"),
        (lambda k: np.sqrt(k.const(2.0)), "k.sqrt(x)"),
        (lambda k: np.maximum(1, k.const(2.0)), "numpy cannot take"),
        (lambda k: ir.KernelBuilder(width=12), "8, 16 or 32"),
        (lambda k: ir.KernelBuilder(workgroup_size=(8, 0)), "at least 1"),
    ],
)
def test_habits_from_elsewhere_get_advice(k, mistake, advice):
    with refused(advice):
        mistake(k)


def test_hasattr_still_answers(k):
    assert not any(hasattr(x, "value") for x in (k, k.var(0), k.buffer("a", ir.u32)))
