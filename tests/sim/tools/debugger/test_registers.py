"""The debugger's names for registers, its conditions and its watches of registers."""

import re

import numpy as np
import pytest

import gen9
import ir
import sim
from gen9.machine.text import listing
from sim.tools.debugger.console import Console
from tests.gen9.opencl import corpus
from tests.sim.tools.debugger import kernels
from tests.sim.tools.debugger.kernels import line

ODDITIES = """gir 1
kernel odd workgroup_size=8 width=8
buffer @out: i32
uniform @n: i32

entry:
  %"my id" = global_id 0
  %a-b:i32 = sub %"my id":i32, 4:i32
  %c:i32 = add -%a-b, |%a-b|
  %low:u16 = mov %c+2<2>:u16
  $0 = cmp.gt %c, 0:i32
  (~any4($0)) %c = mov 9:i32
  %n:i32 = uniform @n
  %c = add %c, %n
  %at = shl %"my id", 2
  store @out, %at, %c
  end_thread
"""
IN_IR = re.compile(r'[-~]?(?:\|%.*?\||\w+\(\$\d+\)|\$\d+|%(?:".*?")?[^\s,()]+)')
IN_ASSEMBLY = re.compile(r"(?:[-~]|\(\w+\))*\b(?:[a-z]+\d|r\[|ce\b|ip\b|null)[^\s()]*")


def start(kernel, groups=1, **args):
    return sim.Debugger(kernel, {"out": np.zeros(64, np.uint32), **args}, groups)


def printed(debugger, capsys, command):
    Console(debugger, None, False).execute(command)
    return capsys.readouterr().out


def oddities():
    return start(ir.parse(ODDITIES), out=np.zeros(8, np.int32), n=-7)


@pytest.mark.parametrize("make", [oddities, lambda: start(kernels.triangle())])
def test_whatever_a_program_prints_can_be_read(make, capsys):
    with make() as debugger:
        seen = set(debugger.variables())
        while debugger.stop.reason != "end":
            seen.update(IN_IR.findall(debugger.stop.instruction))
            seen.update(re.findall(r"^(\S.*) = ", printed(debugger, capsys, "info r"), re.M))
            debugger.step_instruction()
        debugger.restart()
        assert len(seen) > 10
        for name in seen:
            assert printed(debugger, capsys, f"p {name}").startswith(f"{name} = ")


def test_modifiers_and_predicates_apply():
    with oddities() as debugger:
        for _ in range(5):
            debugger.step_instruction()
        assert debugger.read('%"my id".0').tolist() == list(range(8))
        assert debugger.read("-|%a-b.1|").tolist() == [-4, -3, -2, -1, 0, -1, -2, -3]
        assert debugger.read("~any4($0)").tolist() == [False] * 4 + [True] * 4


@pytest.mark.parametrize("compiled", [False, True])
def test_a_uniform_has_its_value_from_the_start(compiled, capsys):
    program = ir.parse(ODDITIES)
    kernel = gen9.compile(program) if compiled else program
    with start(kernel, out=np.zeros(8, np.int32), n=-7) as debugger:
        for name in ["n", "@n"] + ["%n.4"] * (not compiled):
            assert debugger.read(name).tolist() == [-7] * 8
        assert compiled or "n = -7 -7" in printed(debugger, capsys, "info locals")


def spellings(binary):
    """Each register in a listing, without its comments, labels and mnemonics."""
    for each in listing(binary.code):
        flag = each.mnemonic.rpartition(" ")[2] * (each.instruction.condition is not None)
        yield from IN_ASSEMBLY.findall(" ".join([each.prefix[1:-1], flag, *each.operands]))


def any_value(argument):
    if isinstance(argument, gen9.ValueArgument):
        return np.zeros(argument.length, argument.type.dtype).tobytes()
    return np.zeros(4096, np.uint8) if isinstance(argument, gen9.BufferArgument) else 64


def read_all(binary, **options):
    args = {
        each.name: any_value(each)
        for each in binary.arguments
        if not getattr(each, "contents", None)
    }
    with sim.Debugger(binary, args, **options) as debugger:
        return {name: debugger.read(name) for name in set(spellings(binary))}


@pytest.mark.parametrize("width", [8, 32])
def test_whatever_our_binary_prints_can_be_read(width):
    k = ir.KernelBuilder("all", workgroup_size=64, width=width)
    out, i = k.buffer("out", ir.f32), k.local_id(0)
    with k.if_(i < 5):
        out[i] = k.fma(-abs(out[i]), out[0], k.shuffle(out[i + 1], i ^ 1))
    k.barrier()
    out[i] += k.mul_high(i, ~i).cast(ir.f32)
    names = " ".join(read_all(gen9.compile(k.finish())))
    assert all(part in names for part in ("r[a0.", "n0", "null", "(abs)", "f0.0", "<2;1>"))


@pytest.mark.parametrize(
    "name", ["tiled_matmul", "sub_group_shuffles", "divide32", "double_newton", "subroutines"]
)
def test_whatever_oclocs_binary_prints_can_be_read(name):
    binary = corpus.binary(name, 16)
    assert len(read_all(binary, workgroup_size=binary.workgroup_size or 16)) > 20


def test_assembly_and_the_trace_name_the_same_values():
    pipeline = gen9.PIPELINE.without("unroll-loops", "predicate-choices", "predicate-arms")
    binary = gen9.compile(kernels.triangle(width=16), pipeline=pipeline)
    trace = sim.trace(binary, {"out": np.zeros(16, np.uint32)}, invocation=3)
    compared = 0
    with start(binary) as debugger:
        for entry in trace.entries:
            while debugger.stop.location != entry.location or 3 not in debugger.stop.active:
                debugger.step_instruction()
            debugger.step_instruction()
            written = re.match(r"\w+ \(16\|M0\) (r\d\S+)", entry.instruction)
            if written and len(entry.writes) == 1:
                [(name, value)] = entry.writes.items()
                assert debugger.read(written[1]).data[3] == debugger.read(name).data[3] == value
                compared += 1
    assert compared > 5


def test_architecture_registers(capsys):
    k = ir.KernelBuilder("wide", workgroup_size=5, width=8)
    out = k.buffer("out", ir.u32)
    with k.if_(k.local_id(0) >= 3):
        out[k.local_id(0)] = 1
    binary = gen9.compile(k.finish())
    with start(binary) as debugger:
        while not debugger.stop.instruction.startswith("send"):
            debugger.step_instruction()
        assert debugger.read("ip").data[0] == debugger.stop.location.byte_offset
        assert debugger.read("ce<0;1,0>:ud").data[0] == 0b11000
        assert debugger.read("sr0.2<0;1,0>:ud").data[0] == 0b11111
        shown = printed(debugger, capsys, "info arf")
        assert "ce0 = 0x00000018" in shown and "cr0 = " in shown and "acc0:f32 = " in shown
        with pytest.raises(sim.ArgumentError, match="does not model the register tm0"):
            debugger.read("tm0.0<0;1,0>:ud")


def stops(debugger):
    while debugger.resume().reason != "end":
        yield debugger.stop


@pytest.mark.parametrize(
    ("condition", "who", "threads"),
    [
        ("total == 6", {}, [0, 8, 16, 24]),
        ("total > 6", {}, []),
        ("%0 == 19 && total - 7 < 0", {}, [16]),
        ("%0 % 16 == 9 and not (out[%0 - 8] != 0)", {}, [8, 24]),
        ("out[19] == 6", {}, [24]),
        ("total == 6", {"invocation": 11}, [8]),
        ("total == 6", {"invocation": 10}, []),
        ("out[%0 + 40]", {}, [24]),  # it cannot be worked out
    ],
)
def test_a_condition(condition, who, threads):
    with start(kernels.triangle(), 2) as debugger:
        debugger.break_at(line("store"), condition=condition, **who)
        assert [stop.invocations[0][0] for stop in stops(debugger)] == threads


def test_a_condition_ignores_inactive_lanes():
    with start(kernels.triangle()) as debugger:
        debugger.break_at(line("call"), condition="%0 == 2")
        assert debugger.resume().reason == "end"


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        *((text, "cannot read") for text in ("", "total = 3", "total >", "total(1)", "2 ** 9")),
        ("totl > 3", "did you mean `total`"),
        ("out == 3", "does not suit"),
        ("total[0]", "does not suit"),
        (len, "give a string"),
    ],
)
def test_a_wrong_condition_is_refused_at_once(condition, message):
    with start(kernels.triangle()) as debugger:
        with pytest.raises(sim.ArgumentError, match=message):
            debugger.break_at(line("store"), condition=condition)
        assert not debugger.breakpoints


def test_a_watched_variable():
    with start(kernels.triangle(), 2) as debugger:
        debugger.watch_register("total", invocation=19)
        changes = [change for stop in stops(debugger) for change in stop.changes]
        assert [(*c.old, *c.new) for c in changes] == [(0, 1), (1, 3), (3, 6)]
        returns = line("double") - 2  # a function returns at its decorator
        assert [c.location.line for c in changes] == [line("add"), line("add"), returns]
        assert {c.invocations for c in changes} == {((19, 0, 0),)}


def test_a_watch_stops_at_just_the_changes_that_stepping_shows():
    with start(gen9.compile(kernels.triangle(size=8))) as debugger:
        names = [f"r{n}:ud" for n in range(1, 8)] + ["f0.0"]
        expected, before = [], None
        while debugger.stop.reason != "end":
            now = [debugger.read(name).data.tolist() for name in names]
            expected += [n for n, a, b in zip(names, before or now, now, strict=True) if a != b]
            before = now
            debugger.step_instruction()
        debugger.restart()
        for name in set(expected):
            debugger.watch_register(name)
        found = [change.buffer for stop in stops(debugger) for change in stop.changes]
        assert len(expected) > 8 and sorted(found) == sorted(expected)


@pytest.mark.parametrize("schedule", [None, 1])
def test_a_watch_keeps_threads_apart(schedule):
    k = ir.KernelBuilder("tickets", workgroup_size=32, width=8)
    out = k.buffer("out", ir.u32)
    ticket = out.atomic_add(0, 1)
    out[1 + ticket] = k.global_id(0)
    program, values = k.finish(), np.zeros(65, np.uint32)
    [atomic] = (i for i in program.blocks[0].instructions if i.opcode.name == "atomic_add")
    with sim.Debugger(program, {"out": values}, 2, schedule=schedule) as debugger:
        debugger.watch_register(f"%{atomic.results[0].index}")
        changes = [change for stop in stops(debugger) for change in stop.changes]
    drawn = {int(n): who[0] for c in changes for n, who in zip(c.new, c.invocations, strict=True)}
    assert drawn == {n: values[1 + n] for n in range(1, 64)}


def test_the_console(capsys):
    with start(kernels.triangle(), 2) as debugger:
        command = f"b {line('store')} workgroup 1 if total == 6"
        assert printed(debugger, capsys, command).endswith("(1, 0, 0) if total == 6\n")
        assert "breakpoint 1, workgroup (1, 0, 0), thread 0" in printed(debugger, capsys, "c")
        assert printed(debugger, capsys, "watch total invocation 26").startswith("2: watch total")
        shown = printed(debugger, capsys, "c")
        assert "total changed from 0 to 1, written by invocation (26, 0, 0)" in shown
