"""Random race-free kernels, made of what the native engine's own passes look for.

`python -m tests.sim.engines.native.cooperative FIRST COUNT` compares the engines on many of them.
"""

import contextlib
import math
import random
import sys
import warnings
from unittest import mock

import numpy as np

import ir
import sim
from sim.lir.passes import barrier_elimination

SIZES = (32, 64, 64, 128, 256, 24, 40, (8, 8), (16, 4), (4, 4, 4))
ROOM = 8  # output elements of each invocation
GROUPS = 3


class Writer:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.k = k = ir.KernelBuilder(
            "k", workgroup_size=rng.choice(SIZES), width=rng.choice((8, 8, 16, 32))
        )
        self.count = math.prod(k.workgroup_size)
        self.data, self.halves = k.buffer("data", ir.u32), k.buffer("halves", ir.u16)
        self.out, self.n = k.buffer("out", ir.u32), k.uniform("n", ir.u32)
        self.shared = k.shared("tile", ir.u32, self.count)
        self.local = k.local_index()
        self.own = k.workgroup_id(0) * self.count + self.local
        self.variables = [k.var(self.data[self.own]), k.var(rng.randrange(4)), k.var(self.local)]
        self.counters = []
        self.table = self.constant_table() if rng.random() < 0.3 else None
        self.memo = k.private("memo", ir.u32, 3) if rng.random() < 0.3 else None
        self.has_subgroups = rng.random() < 0.2
        self.is_plain = rng.random() < 0.5  # shared memory only at addresses known beforehand

    def constant_table(self):
        table = self.k.private("table", ir.u32, self.rng.choice((3, 8, 20, 40)))
        for n in range(table.length - 1):
            table[n] = self.rng.getrandbits(32)
        return table

    def fixed(self):
        """Known at compile time, given the thread."""
        rng, k = self.rng, self.k
        step = rng.choice([*self.counters, *self.counters, k.const(rng.randrange(9), ir.u32)])
        base = rng.choice((self.local, self.local, k.local_id(0), k.local_id(1)))
        return rng.choice(
            (
                lambda: base,
                lambda: base + step,
                lambda: base - step,
                lambda: base ^ step,
                lambda: base * 2 + 1,
                lambda: base % (step + 1),
                lambda: base >> step % 4,
                lambda: step,
            )
        )()

    def value(self, depth=2):
        rng = self.rng
        if not depth:
            leaves = (self.own, self.n, self.k.global_id(0), *self.variables, *self.variables)
            return self.fixed() if rng.random() < 0.3 else rng.choice(leaves) + 0
        a, b = self.value(depth - 1), self.value(depth - 1)
        return rng.choice(
            (
                lambda: a + b,
                lambda: a * 3 ^ b,
                lambda: self.k.min(a, b),
                lambda: self.data[a % 900],
                lambda: self.halves[self.own * rng.choice((1, 2, 4)) + 1].cast(ir.u32),
                lambda: self.record(rng.choice((a % 700, self.own * 2, self.own * 3, a - b))),
                lambda: self.table[a % (self.table.length + 1)] if self.table is not None else a,
            )
        )()

    def record(self, at):
        fields = self.rng.choices(range(-1, 6), k=self.rng.randint(2, 5))
        return sum(self.data[at + field % 2**32] * (n + 1) for n, field in enumerate(fields))

    def condition(self):
        rng = self.rng
        return rng.choice(
            (
                lambda: self.local < self.fixed(),
                lambda: self.fixed() < rng.randrange(1, 40),
                lambda: self.fixed() == 0,
                lambda: self.own < self.n,
                lambda: self.n <= self.own * 2,
                lambda: (self.own - 40).bitcast(ir.i32) <= self.n.bitcast(ir.i32),
                lambda: (self.own - 40 < self.n) & (self.n > 3),
                lambda: self.value(1) & 1 == 0,
            )
        )()

    def statements(self, depth, together):
        for _ in range(self.rng.randint(1, 3)):
            kinds = [self.assign, self.assign, self.write]
            kinds += [self.branch, self.loop] * (depth > 0) + [self.exchange] * 3 * together
            self.rng.choice(kinds)(depth - 1, together)

    def assign(self, depth, together):
        value = self.value(self.rng.randrange(3))
        if self.memo is not None:
            self.memo[self.fixed() % 3] = value
            value += self.memo[self.rng.choice((1, self.local % 3))]
        if self.has_subgroups:
            value = self.rng.choice((self.k.reduce_add, self.k.scan_max))(value)
            value = self.k.shuffle(value, self.fixed())
        self.rng.choice(self.variables).set(value)

    def write(self, depth, together):
        first = self.rng.randrange(3)
        for field in self.rng.sample(range(first, first + 3), self.rng.randint(1, 3)):
            self.out[self.own * ROOM + field] = self.value(0)

    def branch(self, depth, together):
        with self.k.if_(self.condition()):
            self.statements(depth, False)
        if self.rng.random() < 0.4:
            with self.k.else_():
                self.statements(depth, False)

    def loop(self, depth, together):
        stop = self.rng.choice((0, 2, 3, 6, self.n % 4))
        with self.k.range(stop) as counter:
            self.counters.append(counter * self.rng.choice((1, 8)))
            if self.rng.random() < 0.3:
                together = False
                with self.k.if_(self.condition()):
                    self.rng.choice((self.k.break_, self.k.continue_))()
            self.statements(depth, together)
            self.counters.pop()

    def exchange(self, depth, together):
        k, rng = self.k, self.rng
        with k.if_(self.fixed() < 50 if self.is_plain else self.condition()):
            self.shared[self.local ^ rng.choice((0, 0, 1, 5))] = self.value(0)
        k.barrier()
        at = self.fixed() % self.count if self.is_plain else self.value(0) % (self.count + 1)
        with k.if_(self.fixed() < 20 if self.is_plain else self.condition()):
            total = rng.choice(self.variables)
            total += self.shared[at]
        k.barrier()

    def finish(self):
        self.statements(2, together=True)
        if self.rng.random() < 0.2:
            with self.k.if_(self.condition()):
                self.k.return_()
        for n, variable in enumerate(self.variables):
            self.out[self.own * ROOM + ROOM - 1 - n] = variable
        return self.k.finish()


def outcome(program, seed, engine):
    rng, count = np.random.default_rng(seed), GROUPS * math.prod(program.workgroup_size)
    args = {
        "data": rng.integers(0, 2**32, rng.choice((count, 1000)), np.uint32),
        "halves": rng.integers(0, 2**16, 4 * count, np.uint16),
        "out": np.zeros(count * ROOM - rng.choice((0, 0, 5)), np.uint32),
        "n": int(rng.integers(count + 9)),
    }
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        sim.run(program, args, GROUPS, engine=engine)
    return args["out"], bool(caught)


def assert_engines_agree(seed):
    """With an odd seed, threads are laid end to end even where that would not pay."""
    program = Writer(seed).finish()
    limits = {"_MOST_OPS": 1500, "_FEWEST_BARRIERS": 1}
    with (
        mock.patch.multiple(barrier_elimination, **limits) if seed % 2 else contextlib.nullcontext()
    ):
        expected, found = (outcome(program, seed, engine) for engine in ("interpreter", "native"))
    np.testing.assert_array_equal(found[0], expected[0], f"seed {seed}:\n{program}")
    assert found[1] == expected[1], f"seed {seed}: only one engine went out of bounds"


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for seed in range(first, first + count):
        assert_engines_agree(seed)
    print(f"The engines agree on {count} kernels.")
