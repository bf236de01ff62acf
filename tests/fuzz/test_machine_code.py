"""A short seeded run of the machine-code fuzzer."""

import contextlib
import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gen9
import ir
import sim
from tests.fuzz.machine_code import containers, mutated_container, originals, run_guarded

ROOT = Path(__file__).parents[2]


def test_a_damaged_container_loads_or_is_refused_with_its_offset():
    rng, refused = random.Random(4), 0
    for _ in range(600):
        data = mutated_container(rng)
        with contextlib.suppress(ir.Error):
            try:
                gen9.binary.ocloc.load_all(data)
            except ir.ParseError as error:
                refused += 1
                offset = error.location.byte_offset
                assert 0 <= offset <= len(data)
    assert refused > 80


@pytest.mark.slow
def test_only_our_errors_come_out():
    containers()  # skips without ocloc
    # In a process of its own, which limits its memory and the time for each case.
    command = [sys.executable, "-m", "tests.fuzz.machine_code", "--cases", "300"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for stage in ("unloadable", "invalid", "stopped", "interpreter", "native"):
        assert int(re.search(rf"(\d+) {stage}", done.stdout)[1]) > 3


def test_a_write_past_a_buffer_is_caught(monkeypatch):
    def overrun(_binary, args, *_, **__):
        buffer = next(iter(args.values()))
        np.lib.stride_tricks.as_strided(buffer, (buffer.size + 1,))[-1] = 0

    monkeypatch.setattr(sim, "run", overrun)
    with pytest.raises(AssertionError, match="guard byte"):
        run_guarded(originals(False)[0], "interpreter", random.Random(0))
