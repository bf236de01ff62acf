"""What a kernel cannot mean is a BuildError at the user's own line."""

import textwrap

import pytest

import ir
from tests.ir.build.python.running import define

HEAD = """\
import math, random
LOG, COUNT = [], 0
def note(): LOG.append(1)
def down(n): return 0 if n <= 0 else down(n - 1)
def half(x):
    if x > 0: return x
@ir.kernel
def body(k, a: ir.f32[:], b: ir.i32[:], n: ir.u32):
    i = k.global_id(0)
"""

# The line to blame ends in `#`.
CASES = [
    ("if n: x = 1\nb[0] = x #", "'x' is set on only some of the paths"),
    ("for j in range(n): x = j\nb[0] = x #", "'x' is set on only some"),
    ("for j in range(n): pass\nb[0] = j #", "'j' is set on only some"),
    ("for j in range(n):\n if j: b[0] = x #\n x = 1", "'x' is read before it is set"),
    ("for j in k.range(2): x = {0: j}\nb[0] = x[0] #", "'x' is set in a run-time loop"),
    ("x = b[0]\nif n: x = a[0] #\na[0] = x", "'x' changes its type from ir.i32 to ir.f32"),
    ("x = i\nif n: x = 0.5 #\na[0] = x", "'x' changes its type"),
    ("x = b[0]\nwhile x > 0:\n x = a[0] #", "'x' changes its type from ir.i32 to ir.f32"),
    ("x = True\nif n: x = 2 #\nb[0] = x", "from bool to an int"),
    ("x = -1\nif i: x = n #\nb[0] = x < 0", "may not fit"),
    ("x = None\nif n: x = 1 #\nb[0] = x", "is None on one path"),
    ("x = a if n else b #", "only numbers, and tuples or lists"),
    ("x = half(b[0]) #", "the result of half"),
    ("x = []\nif n: x.append(1) #", "changes a Python list"),
    ("x = []\nfor j in range(n): x += [j] #", "changes a Python list"),
    ("x = {}\nif n: x[1] = 2 #", "changes a Python dict"),
    ("x = set()\nif n: x.add(1) #", "changes a Python set"),
    ("if n: note() #", "changes a Python list"),
    ("global COUNT\nCOUNT += 1 #", "outside the kernel"),
    ("x = iter([1, 2])\nif n: next(x) #", "iterator"),
    ("x = iter([1, 2])\nfor j in x:\n if j > n: break\nfor j in x: pass #", "iterator"),
    ("x = sorted([i, n]) #", "write what it does with if and for"),
    ("for j in range(n): a[j] = random.random() #", "random generator"),
    ("x, y = [1], [2]\nz = x if n else y\nx[0] = 3 #", "one of several"),
    ("a[0] = {0: 1.0, 1: 2.0}[i] #", "needs an index that is known while building"),
    ("a[0] = ([1.0] * 257)[i] #", "pass a longer table as an argument"),
    ("a[0] = (1.0, 2.0)[a[0]] #", "an index is an integer"),
    ("x = [[1], [2]]\nx[i][0] = 3 #", "item assignment"),
    ("x = [[1], [2]]\nx[i] = [3] #", "cannot replace a row"),
    ("x = [[1], [2]]\ny = x[i]\nx[0][0] = 3 #", "one of several"),
    ("x = bytearray(1)\nx[0] = b[0] #", "this library call needs"),
    ("b[0] = pow(b[0], 2, 5) #", "no modulus"),
    ("a[0] = {0: 1.0}.get(i, 0.0) #", "known while building"),
    ("b[0] = len({i, n}) #", "known while building"),
    ("b[0] = (i > 0) is True #", "`is` cannot"),
    ("b[0] = f'{i}' == '0' #", "can only be printed"),
    ("print('%d' % i) #", "write an f-string"),
    ("print(i, end='') #", "whole lines"),
    ("x = [j for j in range(3) if j < n] #", "comprehension's `if`"),
    ("x = [a[j] for j in range(n)] #", "use it in a for statement"),
    ("for j in range(a[0]): pass #", "counts in integers"),
    ("a[0] = math.gamma(a[0]) #", "math.gamma cannot take a run-time value"),
    ("with k.if_(n > 0): #\n pass", "does not support `with`"),
    ("x = k.var(0) #", "write a plain variable"),
    ("try: pass #\nexcept Exception: pass", "does not support `try`"),
    ("match n: #\n case 1: pass", "does not support `match`"),
    ("yield 1 #", "does not support"),
    ("return i #", "a kernel returns nothing"),
    ("x, y = 1, 2, 3 #", "cannot unpack"),
    ("b[0] = 1 // 0 #", "ZeroDivisionError"),
    ("b[0] = COUNTS #", "did you mean 'COUNT'"),
    ("a[0] = a[0] + b[0] #", "do not mix"),
    ("assert COUNT % 4, 'too few' #", "assertion failed: too few"),
]


@pytest.mark.parametrize(("lines", "message"), CASES)
def test_a_mistake_is_refused_at_its_line(lines, message):
    source = HEAD + textwrap.indent(lines, "    ") + "\n"
    line = next(n for n, text in enumerate(source.splitlines(), 1) if text.endswith("#"))
    with pytest.raises(ir.BuildError, match=f"^<cell .*?>:{line}: .*{message}"):
        define(source)()


def test_run_time_recursion_is_refused():
    with pytest.raises(ir.BuildError, match=r">:4: .*write run-time recursion as a loop"):
        define(HEAD + "    b[0] = down(b[0])\n")()


def test_a_failed_build_leaves_python_objects_as_they_were():
    kernel = define(HEAD + "    note()\n    if n: note()\n")
    with pytest.raises(ir.BuildError):
        kernel()
    assert kernel.__wrapped__.__globals__["LOG"] == []
