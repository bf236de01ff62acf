"""`gen9sim debug`."""

import json
from pathlib import Path

import click
import numpy as np
import pytest
from click.testing import CliRunner

import gen9
import sim
from sim.cli import main
from sim.tools.debugger.console import format_lane_values
from tests.sim.cli.command import gen9sim
from tests.sim.kernels import tickets, tickets_args
from tests.sim.tools.debugger import kernels

ODD = """gir 1
kernel odd workgroup_size=8 width=8
buffer @out: u32

entry:
  %id = global_id 0
  %bit = and %id, 1
  $odd = cmp.ne %bit, 0
  branch $odd, body, done

body:
  %at = shl %id, 2
  %square = mul %id, %id
  store @out, %at, %square
  jump done

done:
  end_thread
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("odd.gir").write_text(ODD)


def debug(commands, *options, kernel="odd.gir"):
    words = ["debug", kernel, "out=zeros:16", "--groups", "2", *options]
    return CliRunner().invoke(main, words, input=commands, catch_exceptions=False)


def test_a_session():
    commands = (
        "p id\np/x id\np $0\nbt\nl\nsi\n\ninfo b\nd 1\nc\np out[8:12]\nr\np out[15]\nq\np id\n"
    )
    result = debug(commands, "-ex", "b body invocation 9", "-ex", "watch out[11]", "-ex", "run")
    assert result.exit_code == 0
    text = " ".join(result.stdout.split())
    for expected in (
        "breakpoint 1, workgroup (1, 0, 0), thread 0, lanes 1,3,5,7",
        "id = (8) 9 (10) 11 (12) 13 (14) 15",
        "id = (0x00000008) 0x00000009",
        "$0 = (0) 1 (0) 1",
        "lanes 0,2,4,6 waiting at odd.gir:18: end_thread, in block done",
        "=> 12 %at = shl %id, 2",
        "odd.gir:14: store @out",
        "2: watch out[11]",
        "out[11] changed from 0 to 121, written by invocation (11, 0, 0)",
        "out[8:12] = [0 81 0 121]",
    ):
        assert expected in text
    assert text.endswith("out[15] = 225")


def test_inactive_lanes_are_dim_on_a_terminal():
    values = np.ma.MaskedArray([1, 2], [False, True])
    assert format_lane_values("x", values, False, True) == f"x = 1 {click.style('2', dim=True)}"


def test_bad_commands_get_messages_and_the_session_goes_on():
    bad = [
        *("frob", "w", "/x", "b 99", "b *zz", "b invocation x", "b 7 invocation 1,2,3,4", "d 4"),
        *("p", "p/q id", "p nothing", "p out[16]", "p out[]", "p out:f7[1]", "p id[3]", "p %"),
        *("p r1<1;0,1>", "p r[a0.99]:u32", "p f3.0", "p %0+99", "watch out", "watch id[3]", "s 0"),
        *("info", "l 99", "l no.gir:1", "trace", "trace 99", "trace 1 0", "help frob", "run now"),
    ]
    result = debug("\n".join([*bad, "help", "info lanes", "info memory", "info registers", "c"]))
    assert result.stderr.count("error: ") == len(bad)
    assert result.exit_code == 2
    assert result.stdout.endswith("the kernel has ended\n")


def test_trace():
    assert "%id.0=5 -> %square.3=25" in debug("", "--trace", "5").stdout
    assert "%square.3=25" in debug("c\ntrace 5\n").stdout
    found = json.loads(debug("", "--trace", "4", "--json").stdout)
    assert [entry["block"] for entry in found["entries"]] == ["entry"] * 4 + ["done"]
    assert found["entries"][2]["writes"] == {"$0": False}


def test_prints_and_a_failed_assert():
    Path("talk.gir").write_text(str(kernels.talkative()))
    result = debug("c\n", kernel="talk.gir")
    assert result.exit_code == 1
    assert "hello from 2" in result.stdout and "11 is unlucky" in result.stdout


def test_machine_code():
    gen9.compile(kernels.triangle(size=8)).save("t.g9bin")
    result = debug("b *0\nc\nc\np r0.1<0>:u32\nsi 3\ninfo r\n", kernel="t.g9bin")
    assert result.exit_code == 0
    assert "r0.1<0>:u32 = 1 1 1 1 1 1 1 1" in result.stdout


def test_run_and_debug_take_a_schedule(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tickets.gir").write_text(str(tickets()))
    args = tickets_args(4)
    sim.run(tickets(), args, 4, schedule=5)
    call = "tickets.gir counter=zeros:1 order=zeros:192 --groups 4 --schedule 5 --json"
    assert json.loads(gen9sim(f"run {call}").stdout)["buffers"]["order"] == args["order"].tolist()
    entries = json.loads(gen9sim(f"debug {call} --trace 43").stdout)["entries"]
    drawn = [[*e["writes"].values()] for e in entries if "atomic_add" in e["instruction"]]
    assert drawn == np.argwhere(args["order"] == 43).tolist()
