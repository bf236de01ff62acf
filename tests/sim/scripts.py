"""Runs Python text in a new process, where nothing is imported or loaded yet."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
_PRELUDE = """
import os, signal, sys, threading, time, warnings
import numpy as np
import gen9, ir, sim
from tests.sim.scripts import *
warnings.filterwarnings("ignore", ".*fork")
signal.signal(signal.SIGINT, signal.default_int_handler)
"""


def start(text, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", _PRELUDE + text],
        cwd=ROOT,
        env={**os.environ, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(text, **environment):
    """It must end well, and with no complaint."""
    with start(text, **environment) as process:
        try:
            out, errors = process.communicate(timeout=300)
        finally:
            process.kill()
    complaints = [line for line in errors.splitlines() if not line.startswith("gen9sim: compiling")]
    assert (process.returncode, complaints) == (0, []), out + errors
    return out


def multiplying(factor):
    import ir

    k = ir.KernelBuilder("multiplying", workgroup_size=8)
    k.buffer("v", ir.u32)[k.global_id(0)] = k.global_id(0) * factor
    return k.finish()


def check_way(way, factor):
    """Builds a new kernel, and runs it in one of the ways that there are."""
    import numpy as np

    import gen9
    import ir
    import sim

    program, v = multiplying(factor), np.zeros(32, np.uint32)
    match way:
        case "native" | "interpreter":
            sim.run(program, {"v": v}, 4, engine=way)
        case "binary":
            sim.run(gen9.compile(program), {"v": v}, 4, engine="native")
        case "check":
            assert not sim.check(program, {"v": v}, 4).findings
        case "profile":
            assert sim.profile(program, {"v": v}, 4).instructions
        case "debugger":
            with sim.Debugger(program, {"v": v}, 4) as debugger:
                assert debugger.resume().reason == "end"
        case "widths":
            assert len(sim.compare_widths(program, {"v": v}, 4, widths=[8], progress=False).rows)
            return
        case "graph":
            g = ir.GraphBuilder()
            x = g.input("x", ir.f32, (factor % 7 + 1,))
            g.output("y", g.add(x, x))
            inputs = {"x": np.full(factor % 7 + 1, 3, np.float32)}
            assert set(sim.run_graph(gen9.lower_graph(g.finish()), inputs)["y"]) == {6}
            return
    assert v.tolist() == [i * factor for i in range(32)]


def in_child(function, *args):
    """Gives the exit status of a forked child that calls it. One that hangs says where."""
    import faulthandler
    import traceback

    if pid := os.fork():
        return os.waitpid(pid, 0)[1]
    try:
        faulthandler.dump_traceback_later(120, exit=True)
        function(*args)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def dividing(count):
    """A kernel that is quick to build and to lower, and that takes LLVM long."""
    import ir

    k = ir.KernelBuilder("dividing", workgroup_size=32, width=32)
    v, i = k.buffer("v", ir.u64), k.global_id(0)
    total, top = k.var(v[i]), k.var(v[i + 32])
    for step in range(count):
        total += top // (total + step)
    v[i] = total
    return k.finish()


def children(pid):
    """Those that have not ended."""
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, parent = path.read_text().rpartition(")")[2].split()[:2]
        except OSError:
            continue
        if int(parent) == pid and state != "Z":
            found.append(int(path.parent.name))
    return found
