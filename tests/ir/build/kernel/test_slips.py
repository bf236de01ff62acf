"""Python that a block would get wrong is refused at its line, and Python that it gets right is not.

Each case is built with no source file, as a function's body and at the top of a module. `x` is the
invocation's id, `c` is `x > 1`, and `o` is a variable that starts at 0 and is the result.
"""

import collections
import contextlib
import functools
import heapq
import itertools
import textwrap
import types

import numpy as np
import pytest

import ir
import sim
from ir.build.kernel.slips.writes import Copier

LANES = 4


class Slotted:
    __slots__ = ("n", "other")

    def __init__(self):
        self.n = self.other = 0


class Counter:
    made = 0

    def __init__(self):
        self._n, self.log = 0, []

    @property
    def n(self):
        return self._n

    def step(self):
        self._n += 1
        return self._n

    def name(self):
        Counter.made += 1
        self.log.append(Counter.made)
        return f"t{self.step()}"


@contextlib.contextmanager
def when(k, condition):
    with k.if_(condition):
        yield


@contextlib.contextmanager
def grid(k, rows, columns):
    with k.range(rows) as row, k.range(columns) as column:
        yield row, column


class Times:
    def __init__(self, k, count):
        self.block = k.range(count)

    def __enter__(self):
        return self.block.__enter__()

    def __exit__(self, *error):
        return self.block.__exit__(*error)


def counting(k, count):
    with k.range(count) as i:
        yield i


def bump(items, key=0):
    items[key] += 1


def add_to(o, amount, log=None):
    o += amount
    if log is not None:
        log.append(len(log))


HELPERS = {f.__name__: f for f in (Slotted, Counter, when, grid, Times, counting, bump, add_to)}
HELPERS |= {m.__name__: m for m in (collections, contextlib, functools, heapq, itertools)}
HELPERS |= {"np": np, "ir": ir, "Box": types.SimpleNamespace}


def build(source, scope):
    """In each scope, the case starts on line 2."""
    k = ir.KernelBuilder(workgroup_size=LANES)
    x, o = k.global_id(0), k.var(0)
    names = HELPERS | {"k": k, "x": x, "c": x > 1, "o": o}
    if scope == "function":
        source = f"def case(k, x, c, o):\n{textwrap.indent(source, ' ')}\ncase(k, x, c, o)"
    else:
        source = "\n" + source.replace("nonlocal", "global")
    exec(compile(source, "<case>", "exec"), names)
    k.buffer("out", ir.u32)[x] = o
    return k.finish()


def results(program):
    out = np.zeros(LANES, np.uint32)
    sim.run(program, {"out": out}, groups=1, engine="interpreter")
    return out.tolist()


def cases(text):
    """Paragraphs, in each scope in which they can stand."""
    found = []
    for source in text.strip().split("\n\n"):
        found.append(pytest.param(source, "function", id=" ".join(source.split())[:150]))
        if ("\n    return" not in source and "\n        return" not in source) or "def " in source:
            found.append(pytest.param(source, "module", id=f"module-{len(found)}"))
    return found


BLOCKS = {
    "if_": "with k.if_(c):",
    "elif_": "with k.if_(x == 0): pass\nwith k.elif_(lambda: c):",
    "else_": "with k.if_(c): pass\nwith k.else_():",
    "range": "with k.range(x):",
    "while_": "with k.while_(lambda: o > 9):",
    "loop": "with k.loop():\n    with k.if_(c): k.break_()",
    "two": "with k.range(3), contextlib.nullcontext(), k.if_(c):",
    "generator": "with when(k, c):",
    "generators": "with grid(k, 2, x) as (row, column):",
    "class": "with Times(k, x):",
    "stack": "with contextlib.ExitStack() as stack:\n    stack.enter_context(k.range(x))",
}
LOOPS = ("range", "while_", "loop", "two", "generators", "class", "stack")

# What comes before the block, the change inside it, and what reads the change.
CHANGES = [
    ("n = 0", "n += 1", "n"),
    ("n = 0", "n = 1", "n"),
    ("n = k.var(0)", "n = 1", "n"),
    ("n = k.var(0)", "n = n + 1", "n"),
    ("n = x", "n += 1", "n"),
    ("n = x + 1", "n = x", "n"),
    ("n = 0", "(n := n + 1)", "n * 2 + 1"),
    ("a, b = 1, 2", "a, b = b, a", "a"),
    ("a, b = x, x + 1", "a, b = b, a", "b"),
    ("a, b = [1], [2]", "a, b = b, a", "a[0]"),
    ("a, b = k.buffer('a', ir.u32), k.buffer('b', ir.u32)", "a, b = b, a", "a[0]"),
    ("found = False", "found = True", "1 if found else 2"),
    ("found = False", "found = True", "k.select(found, 1, 2)"),
    ("n = 0", "n += 1", "(5, 6)[n]"),
    ("n = 0", "n += 1", "k.const(n)"),
    ("n = 0", "n += 1", "sum(n + j for j in range(2))"),
    ("n = 0\ndef f():\n    nonlocal n\n    n += 1", "f()", "n"),
    ("n = 0\ndef f():\n    return n", "n += 1", "f()"),
    ("global g\ng = 0\ndef f():\n    global g\n    g += 1", "f()", "g"),
    ("a = [0]", "a[0] += 1", "a[0]"),
    ("a = [k.var(0)]", "a[0] = a[0] + 1", "a[0]"),
    ("a = [0, 1]", "a[0], a[1] = a[1], a[0]", "a[-1]"),
    ("a = [0, 0]", "for j in range(2): a[j] += 1", "a[1]"),
    ("a = [[0], [0]]", "for r in a: r[0] += 1", "sum(map(sum, a))"),
    ("a = [0] * 100_000", "for j in (70_000,): a[j] += 1", "a[70_000]"),
    ("a = [0]", "b = a; b[0] += 1", "a[0]"),
    ("a = [0]", "a[:] = [a[0] + 1]", "a[0]"),
    ("a = [0]", "bump(a)", "a[0]"),
    ("a = [0]\nf = functools.partial(bump, a)", "f()", "a[0]"),
    ("a = [0]", "[bump(a) for _ in range(2)]", "a[0]"),
    ("a = []", "a.append(1)", "len(a)"),
    ("a = []", "a += [1]", "sum(a)"),
    ("a = [1, 2, 3]", "a.pop()", "a[-1]"),
    ("a = [1, 2, 3]", "a.append(a.pop() + 1)", "a[2]"),
    ("a = [1, 2, 3]", "a.reverse()", "a[0]"),
    ("a = [1, 2, 3]", "del a[0]", "a[0]"),
    ("a = [1, 2, 3]", "heapq.heappop(a)", "a[0]"),
    ("a = collections.deque([1, 2])", "a.rotate()", "a[0]"),
    ("a = set()", "a.add(1)", "len(a)"),
    ("a = iter([1, 2, 3, 4])", "next(a)", "next(a)"),
    ("a = itertools.count()", "next(a)", "next(a)"),
    ("d = {'n': 0}", "d['n'] += 1", "d['n']"),
    ("d = {}", "d['n'] = d.get('n', 0) + 1", "d.get('n', 0)"),
    ("d = {'n': 0}", "d.update(n=1)", "d['n']"),
    ("d = collections.Counter()", "d['n'] += 1", "d['n']"),
    ("d = {'a': [Box(n=0)]}", "d['a'][0].n += 1", "d['a'][0].n"),
    ("s = Box(n=0)", "s.n += 1", "s.n"),
    ("s = Box(n=x)", "s.n = s.n + 1", "s.n"),
    ("s = Box(n=0)", "setattr(s, 'n', 1)", "getattr(s, 'n')"),
    ("s = Box(n=0)", "vars(s)['n'] = 1", "s.n"),
    ("d = collections.defaultdict(list)", "d['a'].append(1)", "len(d['a'])"),
    ("s = Slotted()", "s.n += 1", "s.n"),
    ("s = Counter()", "s.step()", "s.n"),
    ("s = Counter()", "s.step()", "s.step()"),
    ("s = Counter()", "Counter.made += 1", "s.made"),
    ("a = [Counter(), Counter()]", "for s in a: s.step()", "a[0].n"),
    ("a = np.zeros(3, np.uint32)", "a[1] += 1", "a[1]"),
    ("a = np.zeros((2, 2), np.uint32)", "a[1][0] += 1", "a[1, 0]"),
    ("a = np.zeros(3, np.uint32)", "a += 1", "a.sum()"),
]


@pytest.mark.parametrize("scope", ["function", "module"])
@pytest.mark.parametrize(("before", "change", "use"), CHANGES)
def test_a_change_is_refused_where_it_reaches_the_kernel(before, change, use, scope):
    for name, head in BLOCKS.items():
        sources = [f"{before}\n{head}\n    {change}\no += {use}"]
        if name in LOOPS:
            sources.append(f"{before}\n{head}\n    o += {use}\n    {change}")
        for source in sources:
            with pytest.raises(
                ir.BuildError, match=r"^(<case>|.*test_slips.py):\d+: .*(k\.var|\.set)"
            ):
                print(source)
                build(source, scope)


@pytest.mark.parametrize("scope", ["function", "module"])
@pytest.mark.parametrize(("before", "change", "use"), CHANGES)
def test_a_change_that_the_kernel_never_sees_is_no_slip(before, change, use, scope):
    if "x" in before or "k." in before:  # the change is itself kernel code
        before, change = f"{before}\n{change}", "pass"
    for head in BLOCKS.values():
        print(source := f"{before}\no += {use}\n{head}\n    {change}\n    o += 1\no += 2")
        build(source, scope)


@pytest.mark.parametrize("jump", ["break", "continue", "return", "return 1", "raise KeyError"])
@pytest.mark.parametrize("head", BLOCKS.values(), ids=BLOCKS)
def test_a_jump_out_of_a_block_is_refused(head, jump):
    body = textwrap.indent(f"{head}\n    o += 1\n    {jump}\no += 2", "  ")
    with pytest.raises(ir.BuildError, match=r":\d+: .*k\.break_\(\), k\.continue_\(\) or k\.ret"):
        build(f"try:\n for _ in range(2):\n{body}\nexcept KeyError:\n pass", "function")


# The error is on the line with "# !".
SLIPS = """
with k.if_(c):
    n = 1
o += n  # !

with k.if_(c):
    n = 1
with k.else_():
    n = 2
o += n  # !

with k.if_(c):
    n = x
with k.else_():
    n = k.const(2)
o += n  # !

n = 0
with k.if_(c):
    n = 1
with k.else_():
    o += n  # !

n = 0
with k.if_(x == 0):
    n = 1
with k.if_(x == 1):
    n = 1
o += n  # !

s = Box(n=0)
for j in range(2):
    with k.if_(x == j):
        s.n = 1
o += s.n  # !

n = 0
with k.if_(c):
    n = 1
m = n + 1
n = 0
o += m  # !

n = 1
with k.if_(c):
    n = 2
for _ in range(n):
    o += 1  # !

n = 1
with k.if_(c):
    n = 2
with k.range(n):  # !
    o += 1

found = False
with k.if_(c):
    found = True
with k.if_(found):  # !
    o += 1

found = False
with k.if_(c):
    found = True
with k.range(3):
    if found:
        k.break_()  # !

n = 0
for j in range(3):
    with k.if_(x > j):
        o += n  # !
        n = j + 1

def count():
    n = 0
    with k.range(4):
        n += 1
    return n
o += count()  # !

def count():
    a = [0]
    with k.range(4):
        a[0] += 1
    return a
o += count()[0]  # !

def add(amount):
    o.set(o + amount)  # !
n = 0
with k.if_(c):
    n = 1
add(n)

a = [1]
with k.if_(c):
    a.append(2)
for v in a:
    o += v  # !

n, a = 0, []
with k.if_(c):
    n = 1
a.append(n)
o += a[0]  # !

n, s = 0, Box()
def add():
    o.set(o + s.n)  # !
with k.if_(c):
    n = 1
s.n = n
add()

n = 0
def flag():
    nonlocal n
    n = 1
with k.if_(c):
    flag()
with k.if_(x == 0):
    flag()
o += n  # !

n = 0
@contextlib.contextmanager
def counted():
    nonlocal n
    with k.range(3):  # !
        yield
        n += 1
with counted():
    o += n

a = [x, x]
with k.range(3):  # !
    for j, v in enumerate(a):
        a[j] = v + 1
    o += a[0]

first = True
with k.range(3):  # !
    if first:
        o += 1
    first = False

a = [0]
with k.range(3):  # !
    bump(a)
    o += a[0]

s = Counter()
with k.range(3):  # !
    o += s.step()

a = [1, 2, 3]
with k.range(3):  # !
    o += a.pop()

a, b = 0, 1
with k.range(5):  # !
    a, b = b, a + b
    o += a

last = n = 0
with k.range(3):
    last = n
    n += 1
o += last  # !

n = 0
with k.range(3):
    last = n
    n += 1
o += last  # !

n, found = 0, 0
with k.range(3):
    if n == 2:
        found = 1
    n += 1
o += found  # !

last = x
with k.range(3) as i:  # !
    o += last
    last = i

i = 0
with k.while_(lambda: i < 4):  # !
    i += 1

i = k.const(0)
with k.while_(lambda: i < x):  # !
    i += 1

links, at = k.buffer("links", ir.u32), k.var(0)
with k.range(4) as i, k.if_(i > 1):  # !
    at = links[at]

total = x
with k.range(4):  # !
    total = total + 1
print(total)

n = 0
@k.function(returns=ir.u32)  # !
def f():
    nonlocal n
    n += 1
    return n

a = [0]
@k.function()
def f():
    a[0] = 1
o += a[0]  # !

@k.function(ir.u32, returns=ir.u32)
def f(v):
    with k.if_(v > 1):
        return 1  # !
    return 2

with k.range(4):
    o += 1
    return  # !

with k.range(4):
    o += 1
    with k.if_(c):
        return  # !

for _ in range(2):
    with k.range(4):
        o += 1
        continue  # !

for _ in range(2):
    with k.if_(c):
        break  # !

n = 0
for i in counting(k, 4):
    n += 1
o += n  # !

with contextlib.suppress(KeyError), k.if_(c):  # !
    o += {}[0]

found = False
with k.if_(c):
    found = True
if not found:  # !
    o.set(7)

done = False
with k.if_(c):
    done = True
if done:  # !
    return
o += 1

s = Box(left=2)
with k.if_(c):
    s.left = 0
for _ in range(s.left):  # !
    add_to(o, 1)

done = False
for j in range(3):
    if done:  # !
        break
    with k.if_(x == j):
        o += j
        done = True

def put(found):
    if not found:  # !
        o.set(1)
found = False
with k.if_(c):
    found = True
put(found)

first = True
with k.range(3):  # !
    if not first:
        o += 1
    first = False

previous = None
with k.range(3) as i:  # !
    if previous is not None:
        o += previous
    previous = i

seen = []
with k.range(3) as i:  # !
    for v in seen:
        o += v
    seen.append(i)

n = 0
with k.range(8):  # !
    n += 1
    if n % 4 == 0:
        o += 1

s = Box(first=True)
@k.function(ir.u32)  # !
def f(v):
    if not s.first:
        k.print("{}", v)
    s.first = False

sums = {}
with k.range(3) as i:  # !
    for key in "ab":
        sums.setdefault(key, 0)
        sums[key] += i
        o += sums[key]

class Best:
    value = None
best = Best()
with k.if_(c):
    best.value = x
o += 0 if best.value is None else best.value  # !

counts = collections.Counter()
with k.range(3):  # !
    for key in "ab":
        counts[key] += 1
        o += counts[key]
"""


@pytest.mark.parametrize(("source", "scope"), cases(SLIPS))
def test_the_error_is_at_the_line_of_the_slip(source, scope):
    line = 2 + source[: source.index("# !")].count("\n")
    with pytest.raises(ir.BuildError, match=rf"^<case>:{line}: "):
        build(source, scope)


# The last line has the result in each invocation.
SOUND = """
for j in range(3):
    with k.if_(x > j):
        t = j + 1
        o += t
# 0 1 3 6

with k.if_(c):
    for j in range(3):
        o += j
with k.else_():
    for j in range(2):
        o += j
for j in range(2):
    o += j
# 2 2 4 4

t = x + 1
with k.range(2) as i:
    t = i * 2
    o += t
with k.range(3) as i:
    t = 5
    o += t + i
t = 5
o += t
# 25 25 25 25

n = 1
m = n * 2
with k.if_(c):
    n = 7
o += m
# 2 2 2 2

with k.range(2):
    n = 0
    for j in range(9):
        if j == 1:
            continue
        if j == 4:
            break
        n += j
    o += n
# 10 10 10 10

with k.range(2):
    j = 0
    while True:
        j += 1
        if j == 3:
            break
    o += j
    for j in range(2):
        with k.if_(c):
            o += 1
            continue
# 6 6 10 10

def helper():
    with k.if_(c):
        o.set(3)
    return o + 1
with k.range(2):
    o.set(helper())
# 2 2 4 4

def helper(early):
    with k.if_(c):
        o.set(o + 3)
        if early:
            return
        o.set(o + 1)
        return
with k.range(2):
    helper(False)
# 0 0 8 8

def helper():
    with k.range(2), k.if_(c):
        o.set(o + 1)
        pass
    return
helper()
# 0 0 2 2

with k.range(2):
    try:
        o += {}[0]
    except KeyError:
        o += 1
    finally:
        o += 2
# 6 6 6 6

with k.if_(c):
    half, a = k.const(4), k.private("a", ir.u32, 2)
a[0] = half
o += a[0]
# 4 4 4 4

with k.range(2):
    n = 3
o += n
# 3 3 3 3

n, log = 0, []
for j in range(2):
    with k.range(2):
        n += 1
        log.append(("pass", n, o))
        v = k.var(1, name=f"v{n}")
        a = k.private("a" + str(n), ir.u32, 1)
        a[0] = v
        o += a[0]
assert n == 2 and len(log) == 2
if n > 1:
    print(log)
o += 1
# 5 5 5 5

s, log = Counter(), []
for j in range(2):
    with k.range(2), k.if_(c):
        add_to(o, k.var(1, name=s.name()), log)
add_to(o, 1, log)
# 1 1 5 5

cache = {}
def square(n):
    if n not in cache:
        cache[n] = n * n
    return cache[n]
with k.range(2), k.if_(c):
    o += square(2)
o += square(2) + square(3)
# 13 13 21 21

s = Box(one=None)
def one():
    if s.one is None:
        s.one = k.const(1)
    return s.one
with k.range(2):
    o += one()
o += one()
# 3 3 3 3

cache = {}
def square(n):
    try:
        return cache[n]
    except KeyError:
        cache[n] = n * n
        return cache[n]
with k.range(2):
    o += square(2)
o += square(2)
# 12 12 12 12

s = Slotted()
s.other = 2
for j in range(2):
    with k.range(2):
        s.n = 1
        o += s.n + s.other
o += s.other
# 14 14 14 14

tile = [0, 0]
for _ in range(2):
    with k.range(2) as i:
        for j in range(2):
            tile[j] = x + j
        for j in range(2):
            o += tile[j]
# 4 12 20 28

tile = [0, 0]
for _ in range(2):
    with k.range(2):
        for j in range(2):
            tile[j] = j + 1
        o += tile[0] + tile[1]
# 12 12 12 12

s = Box(sum=0)
with k.range(2):
    s.sum = 0
    for j in range(2):
        s.sum = s.sum + x
    o += s.sum
# 0 4 8 12

acc = [k.var(0) for _ in range(2)]
s = Box(v=k.var(0))
with k.range(3):
    s.v += 1
    for j in range(2):
        acc[j] += j
    for v in acc:
        v += 1
o += sum(acc) + s.v
# 12 12 12 12

parts = []
for j in range(2):
    with k.range(2):
        parts.clear()
        parts.append(x)
        parts.append(j)
        o += sum(parts)
# 2 6 10 14

seen = []
for j in range(2):
    with k.range(2) as i:
        seen.append(i + j)
        o += seen[-1]
# 4 4 4 4

path = [1]
with k.range(2) as i:
    path.append(i)
    o += path[0] + path[-1]
    path.pop()
o += len(path)
# 4 4 4 4

a, b = np.array([1, 2], np.uint32), [1, 2]
with k.range(2):
    a[0] += 1
    b[0] += 1
    o += a[1] + b[1]
o += a[1] + b[1]
# 12 12 12 12

with contextlib.ExitStack() as stack:
    index, counters = 0, []
    for size in (2, 3):
        counters.append(stack.enter_context(k.range(size)))
        index = index * size + counters[-1]
    o += index + counters[0]
# 18 18 18 18

with grid(k, 2, 2) as (i, j):
    o += i + j
with grid(k, 2, 3) as (i, j):
    o += i * j
for i in counting(k, 3):
    t = i + 1
    o += t
# 13 13 13 13

copied, converted = k.var(100), k.var(1000.0)
with k.range(2):
    copied = copied.get()
    converted = converted.cast(ir.u32)
    o += copied + converted
# 2200 2200 2200 2200

n = x
with k.if_(c):
    n = n + 1
    o += n
# 0 0 3 4

n = x
with k.loop():
    n = n + 1
    o += n
    k.break_()
# 1 2 3 4

def row():
    with k.if_(c):
        for j in range(2):
            o.set(o + sum([j for _ in range(2)]))
for j in range(2):
    row()
    o += sum([j for _ in range(2)])
# 2 2 6 6

for _ in range(2):
    with k.if_(c):
        for j in range(2):
            t = j
        o += t * 2
# 0 0 4 4

s = Box(n=0)
def choose(n):
    s.n = n
for j in (1, 1, 2):
    with k.range(2):
        choose(j)
        add_to(o, s.n)
choose(2)
add_to(o, s.n)
# 10 10 10 10

with k.range(2):
    for j in range(3):
        o += j
with k.range(2):
    j = 0
    while j < 2:
        j += 1
        o += j
with k.range(2):
    if not o is None:
        o += 1
    else:
        o += 2
# 14 14 14 14

names, n = {}, 0
with k.range(2) as i:
    n += 1
    names[i] = names[x] = n + len(names)
    o += 1
# 2 2 2 2

i = 2
with k.range(i) as i:
    o += i + 1
# 3 3 3 3

log, notes = [], []
with k.if_(c):
    log.append("if")
    o += 1
assert len(log) == 1
if not log:
    raise ValueError
if not log:
    notes.append(ir.u32.size)
for line in log:
    notes.append(line)
o += 1
# 1 1 2 2

names = {"a": o}
def run(statement):
    if statement[0] == "for":
        with k.range(statement[1]):
            for inner in statement[2]:
                run(inner)
    elif statement[0] == "let":
        names[statement[1]] = k.var(names[statement[2]] + 1)
    else:
        names[statement[1]].set(names[statement[2]])
for count in (2, 3):
    run(("for", count, [("let", "t", "a"), ("set", "a", "t")]))
# 5 5 5 5

registers = {}
with k.range(3):
    for name, *sources in (["a"], ["b", "a", "a"], ["a", "b", "a"]):
        registers[name] = registers[sources[0]] + registers[sources[1]] if sources else x + 1
    o += registers["a"]
# 9 18 27 36

taps = {}
for _ in range(2):
    with k.range(3):
        for dx in range(2):
            taps[dx] = x + dx
        o += sum(taps[d] for d in range(2))
# 6 18 30 42

for _ in range(2):
    with k.range(2):
        memo = {}
        def shifted(d):
            if d not in memo:
                memo[d] = x + d
            return memo[d]
        o += shifted(0) + shifted(1) + shifted(0)
# 4 16 28 40

s = Box()
def term(j):
    if not s.first:
        add_to(o, j)
    s.first = False
def row():
    s.first = True
    for j in (1, 2, 3):
        term(j)
for _ in range(2):
    with k.range(2):
        row()
# 20 20 20 20

s = Box(offset=0)
def term():
    add_to(o, s.offset)
    s.offset += 1
def row():
    s.offset = 0
    for _ in range(3):
        term()
with k.range(2):
    row()
# 6 6 6 6

class Scope:
    depth = 0
s = Scope()
with k.range(2):
    s.depth += 1
    o += s.depth
    s.depth -= 1
o += s.depth
# 2 2 2 2
"""


@pytest.mark.parametrize(("source", "scope"), cases(SOUND))
def test_sound_python_builds_what_it_says(source, scope):
    expected = [int(word) for word in source.rpartition("#")[2].split()]
    assert results(build(source, scope)) == expected


def test_pytests_asserts_are_no_use_by_the_kernel():
    k, count = ir.KernelBuilder(), 0
    v = k.var(0)
    with k.range(4):
        count += 1
        assert count == 1
        v += 1
    assert count == 1
    v += 2
    with pytest.raises(ir.BuildError, match=r"test_slips\.py:\d+: .*'count'.*count = k\.var"):
        v += count


@pytest.mark.parametrize("tables", [1, 2])
def test_a_notebooks_cells_share_their_names(tables):
    names = [{"k": ir.KernelBuilder()}, {}][:tables]
    exec("v, n, m = k.var(0), 0, 0", *names)
    exec("with k.range(4):\n    n += 1\n    m += 1", *names)
    exec("m = 1\nv += m", *names)
    with pytest.raises(ir.BuildError, match=r"^<string>:1: .*'n'"):
        exec("v += n", *names)


def test_return_none_as_a_loops_last_statement():
    def once(k):
        with k.range(4):
            k.barrier()
            return None

    with pytest.raises(ir.BuildError, match=r"test_slips\.py:\d+: .*k\.return_"):
        once(ir.KernelBuilder())


def test_a_refused_kernel_cannot_be_finished():
    k = ir.KernelBuilder()
    v = k.var(0)
    with pytest.raises(ir.BuildError, match=r"'v'.*v\.set"), k.while_(lambda: v < 4):
        v = v + 1
    with pytest.raises(ir.BuildError, match=r"'v'.*v\.set"):
        k.finish()


def test_a_loop_may_be_endless_on_purpose():
    k = ir.KernelBuilder()
    out, v = k.buffer("out", ir.u32), k.var(0)
    with k.while_(lambda: v < 4):
        out[0] = v + 1
    with pytest.raises(sim.StepLimitError):
        sim.run(k.finish(), {"out": np.zeros(1, np.uint32)}, engine="interpreter", max_steps=99)


def test_a_block_copies_no_container_for_an_item_that_it_can_name(monkeypatch):
    monkeypatch.delattr(Copier, "copy")
    source = """
table, counts, log = [1] * 10_000, [0] * 10_000, []
for j in range(3):
    with k.if_(x > j):
        o += table[j]
        counts[2 * j + 1] += 1
        log.append(j)"""
    assert results(build(source, "function")) == [0, 1, 2, 3]
