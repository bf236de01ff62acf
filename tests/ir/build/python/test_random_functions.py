"""Random functions give the same results and lines as kernels and as ordinary Python."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.ir.build.python.running import assert_as_python, define

STARTS = ["0", "1", "-2", "i", "ints[i]", "i - 5", "7", "ints[15 - i]"]


class Writer:
    """Writes a function whose numbers stay small, so that no integer wraps and no float rounds."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.names, self.helpers, self.counters, self.serial = ["a", "b", "c"], [], [], 0

    def number(self, depth=2):
        if depth == 0 or self.random.random() < 0.25:
            leaves = [*self.names, *self.counters, "i", "ints[i]", "acc[0]", "acc[-1]", "pair[1]"]
            return self.pick([*leaves, str(self.random.randint(-3, 9))])
        x, y, c = self.number(depth - 1), self.number(depth - 1), self.truth(depth - 1)
        divisor = self.pick(["3", "4", "-5", f"(abs({y}) + 1)", "(-1 - i)"])
        forms = [
            *(f"({x} {op} {y})" for op in ("+", "-", "*", "&", "|", "^", "and", "or")),
            *(f"({x} // {divisor})", f"({x} % {divisor})", f"({x} >> 1)", f"({x} << ({y} & 3))"),
            *(f"(-{x})", f"(~{x})", f"abs({x})", f"min({x}, {y})", f"max({x}, {y}, 0)"),
            *(f"({x} if {c} else {y})", f"ints[{x} % 16]", f"({x} + ({c}))", f"int({c})"),
            f"sum(n * {x} for n in (1, -1, 2))",
            f"({self.pick(self.names)} := {x} % 23 - 9)",
            *(f"{helper}({x} % 31, {y} % 7 - 3)" for helper in self.helpers * 3),
        ]
        form = self.pick(forms)
        return x if form.startswith("sum") and ":=" in form else form

    def truth(self, depth=2):
        x, y, z = (self.number(max(depth - 1, 0)) for _ in range(3))
        op, other = (self.pick(["<", "<=", ">", ">=", "==", "!="]) for _ in range(2))
        forms = [f"{x} {op} {y}"] * 3 + [f"{x} {op} {y} {other} {z}", f"{x} in (1, 2, {y})"]
        forms += ["flag", f"x {op} floats[i]", f"counts[i] {op} i - 6", f"not {x}", "i % 3 == 0"]
        if depth:
            c, d = self.truth(depth - 1), self.truth(depth - 1)
            forms += [f"({c}) and ({d})", f"({c}) or ({d})", f"not ({c})"] * 2
            forms += [f"any(ints[n] > {self.pick(self.names)} for n in (i, 3, 15 - i))"]
        return self.pick(forms)

    def block(self, depth, in_loop, result):
        lines = []
        for _ in range(self.random.randint(1, 3)):
            lines += self.statement(depth, in_loop, result)
        if self.random.random() < 0.25:
            lines.append(self.pick([result(), *["break", "continue"] * (2 * in_loop)]))
        return ["    " + line for line in lines]

    def statement(self, depth, in_loop, result):
        v, w = self.random.sample(self.names, 2)
        if depth and self.random.random() < 0.6:
            return self.pick([self.branch, self.loop])(depth - 1, in_loop, result)
        small = f"{self.number()} % 41" + self.pick(["", " - 20"])
        return [
            self.pick(
                [
                    *(f"{v} = {small}", f"{v} += 1", f"{v} -= 2", f"{v} = {w}", f"{v} = 3"),
                    *(f"{v}, {w} = {w}, {v}", f"{v}, {w} = {w}, ({v} + {w}) % 19"),
                    *(f"acc[0] = {small}", "acc[1] += 1", "acc[0], acc[1] = acc[1], acc[0]"),
                    *(f"pair = ({v}, {small})", f"{v}, {w} = pair", f"flag = {self.truth()}"),
                    *("x += 0.5", "x = floats[i] - x", f"print({v}, f'{{{w}:3d}}', flag)"),
                    f"{v} = ints[{w} & 15]",
                ]
            )
        ]

    def branch(self, depth, in_loop, result):
        lines = []
        for word in ["if", *["elif"] * self.pick([0, 0, 1, 2])]:
            test = self.pick([self.truth] * 3 + [self.number])()
            lines += [f"{word} {test}:", *self.block(depth, in_loop, result)]
        return lines + self.otherwise(0.5, depth, in_loop, result)

    def otherwise(self, chance, *place):
        return ["else:", *self.block(*place)] if self.random.random() < chance else []

    def loop(self, depth, in_loop, result):
        self.serial += 1
        n, bound = f"n{self.serial}", f"{self.pick(self.names)} % 5"
        if self.random.random() < 0.3:
            test = self.pick(
                [f"{n} < 3", f"{n} < {bound}", f"{n} < 4 and ({self.truth()})", "True"]
            )
            head = [f"{n} = 0", f"while {test}:", f"    {n} += 1", f"    if {n} > 5: break"]
            target = n
        else:
            target = self.pick([n, n, self.pick(self.names)])
            items = [
                *("range(3)", "range(-1, 2)", "range(0)", "k.range(3)", "k.range(2, -3, -2)"),
                *(f"range({bound})", f"range({bound}, -2, -1)", f"reversed(range({bound}))"),
                *(f"range(1, {bound}, i % 3 * 2 - 1)", "(4, i, ints[i])", "range(counts[i] & 3)"),
                *["range(34)"] * (depth == 0),
            ]
            head = [f"for {target} in {self.pick(items)}:"]
        self.counters.append(target)
        body = self.block(depth, True, result)
        self.counters.pop()
        return head + body + self.otherwise(0.25, depth, in_loop, result)

    def start(self):
        return [
            f"    acc, pair = [0, {self.pick(STARTS)}], (1, {self.pick(STARTS)})",
            f"    flag = {self.pick(['False', 'i > 4'])}",
            f"    x = {self.pick(['0', '0.5', 'floats[i]'])}",
        ]

    def function(self):
        lines = ["def body(k, i, ints, counts, floats):"]
        for n in range(self.pick([0, 1, 2])):
            inner = self.block(2, False, lambda: f"return {self.number(1)} % 29")
            inner = [f"def help{n}(a, b, c=2):", *self.start(), *inner, "    return (a + c) % 29"]
            lines += ["    " + line for line in inner]
            self.helpers = [f"help{n}"]
        result = "return a, b, c, *acc, *pair, flag, x"
        lines += [f"    {name} = {self.pick(STARTS)}" for name in self.names] + self.start()
        for _ in range(2):
            lines += ["    " + line for line in self.statement(3, False, lambda: result)]
        return "\n".join([*lines, "    " + result, ""])


@settings(max_examples=12)
@given(st.integers(0, 2**32))
def test_a_random_function_means_what_it_means_in_python(seed):
    assert_as_python(define(Writer(seed).function()))


@pytest.mark.slow
@settings(max_examples=20)
@given(st.integers(0, 2**32))
def test_a_random_function_means_the_same_once_compiled(seed):
    assert_as_python(define(Writer(seed).function()), compiled=True)
