"""Random functions are refused, or do what they would if their blocks were Python's own."""

import itertools
import re

from hypothesis import given, settings
from hypothesis import strategies as st

import ir
from tests.ir.build.kernel.test_slips import HELPERS, LANES, build, results

PLACES = ["a", "b", "shared", "items[0]", "items[1]", "table['n']", "box.n", "box.rows[0][0]"]
PLACES += ["slots.n"]
START = """\
a, b, shared, log, names = 1, x, 2, [], 0
items, table, box, slots = [3, x], {'n': 4}, Box(n=5, rows=[[6]]), Slotted()
def step():
    nonlocal shared
    shared = shared + 1
def peek():
    return shared + box.n"""
SMALL = st.integers(0, 3)


def statements(*forms):
    """Each form takes two places and a number."""
    places = st.sampled_from(PLACES)
    return st.builds(lambda f, *a: f.format(*a), st.sampled_from(forms), places, places, SMALL)


# These only read a place, or set it before they read it.
SOUND = [
    "o += {2}",
    "o += x",
    "t = {2}; o += t",
    "t = x + {2}; t = t * 2; o += t",
    "scratch[0] = {2}; scratch[0] += 1; o += scratch[0]",
    "o.set(o * 3 % 1009 + {0})",
    "o += peek()",
    "log.append({0})",
    "names += 1; o += k.var({2}, name=f'v{{names}}')",
    "for j in range(4):\n if j == {2}: break\n o += j",
    "for j in range(3):\n if j == {2}: continue\n t = j; o += t",
]
SLIPS = [
    "{0} = {2}",
    "{0} += 1",
    "{0} = {1} + {2}",
    "{0}, {1} = {1}, {0}",
    "o += (a := a + 1)",
    "t = {0}; {0} = {2}; o += t",
    "step()",
    "bump(items)",
    "items.append({2})",
    "items.append(items.pop() + 1)",
    "o += items[-1] + len(items)",
    "o += {0}",
    "o += {0}",
    "return",
    "JUMP break",
    "JUMP continue",
    "raise KeyError",
]
HEADS = [
    "with k.if_(x > {}):",
    "with when(k, x == {}):",
    "with k.range({}) as i:",
    "with k.range(x + {}) as i:",
    "with Times(k, {}) as i:",
    "for u in range({}):",
]


def indented(lines):
    return [f" {line}" for line in lines]


def programs(forms):
    def nested(bodies):
        block = st.builds(
            lambda h, n, b: [h.format(n), *indented(b)], st.sampled_from(HEADS), SMALL, bodies
        )
        arms = st.builds(
            lambda a, b, c: [
                *("with k.if_(x == 0):", *indented(a)),
                *("with k.elif_(lambda: x == 1):", *indented(b)),
                *("with k.else_():", *indented(c)),
            ],
            *[bodies] * 3,
        )
        return sequences(st.one_of(leaves, block, block, arms))

    def sequences(parts):
        return st.lists(parts, min_size=1, max_size=3).map(lambda p: [*itertools.chain(*p)])

    leaves = statements(*forms).map(str.splitlines)
    return st.recursive(sequences(leaves), nested, max_leaves=6)


def source_of(lines, last):
    """The lines in a Python loop and a `try`, so that every jump has somewhere to go."""
    body = "\n".join(indented(indented(lines))).replace("JUMP ", "")
    loop = f"try:\n for _ in range(2):\n{body}\nexcept KeyError:\n pass"
    return "\n".join([START, "scratch = [0]", loop, last])


class Variable:
    def __init__(self, value=0, name=""):
        self.value = value

    def set(self, value):
        self.value = value % 2**32

    def __iadd__(self, other):
        self.set(self.value + getattr(other, "value", other))
        return self

    def __mul__(self, other):
        return self.value * other % 2**32


def in_python(source):
    """The results with Python's own `if` and `for` in the place of blocks."""
    for block, statement in [
        (r"with (?:k\.if_\(|when\(k, )(.*)\):", r"if \1:"),
        (r"with k\.elif_\(lambda: (.*)\):", r"elif \1:"),
        (r"with k\.else_\(\):", "else:"),
        (r"with (?:k\.range\(|Times\(k, )(.*)\) as i:", r"for i in range(\1):"),
        (r"k\.var", "Variable"),
    ]:
        source = re.sub(block, statement, source)
    names = HELPERS | {"Variable": Variable}
    exec("\n".join(["def twin(x, o):", *indented(source.splitlines())]), names)
    variables = [Variable() for _ in range(LANES)]
    for x, o in enumerate(variables):
        names["twin"](x, o)
    return [o.value for o in variables]


@settings(max_examples=300, deadline=None, derandomize=True)
@given(programs(SOUND + SLIPS), statements("o += {0}", "o += {0} + {1}", "pass"))
def test_a_function_with_slips_is_refused_or_right(lines, last):
    source = source_of(lines, last)
    try:
        program = build(source, "function")
    except ir.BuildError:
        return
    assert results(program) == in_python(source), source


@settings(max_examples=150, deadline=None, derandomize=True)
@given(programs(SOUND), statements("o += {0}"), st.sampled_from(["function", "module"]))
def test_a_function_without_slips_is_right(lines, last, scope):
    source = source_of(lines, last)
    assert results(build(source, scope)) == in_python(source), source
