"""Our verdict on ocloc's code for each kernel of twins.cl, and Oclgrind's on its source."""

import functools
import re
from pathlib import Path

import numpy as np
import pytest

import gen9
import sim
from tests import oracles
from tests.gen9.opencl.corpus import ocloc

SOURCE = Path(__file__).with_name("twins.cl").read_text()
DOCS = Path(__file__).parents[4] / "docs/reference/checks.md"
RACE, BOUNDS, UNSET = "data-race", "out-of-bounds", "uninitialized"
BARRIER, UNDEFINED = "barrier-divergence", "undefined"

# Ours, then Oclgrind's. A clean twin that is not listed gets nothing from either.
VERDICTS = {
    "missing_barrier": ([RACE], [RACE]),
    "lockstep": ([RACE], [RACE]),
    "global_race": ([RACE], [RACE]),
    "between_groups": ([RACE], [RACE]),
    "wrong_fence": ([RACE], [RACE]),
    "same_value": ([], []),
    "counter": ([RACE], [RACE]),
    "atomic_and_plain": ([RACE], [RACE]),
    "message": ([RACE], [RACE]),
    "message_clean": ([], [RACE]),
    "global_read": ([BOUNDS], [BOUNDS, UNSET]),
    "global_write": ([BOUNDS], [BOUNDS]),
    "local_bounds": ([BOUNDS], [BOUNDS, UNSET]),
    "local_neighbour": ([], [BOUNDS, UNSET]),
    "private_bounds": ([BOUNDS], [BOUNDS, UNSET]),
    "unset_local": ([UNSET], [UNSET]),
    "unset_private": ([UNSET], [UNSET]),
    "unset_branch": ([UNSET], [UNSET]),
    "unset_branch_clean": ([], [UNSET]),
    "barrier_in_if": ([BARRIER], [BARRIER]),
    "early_return": ([BARRIER], [BARRIER]),
    "two_barriers": ([], [BARRIER]),
    "division": ([UNDEFINED], []),
    "misaligned": ([UNDEFINED], [UNDEFINED]),
}
NAMES = re.findall(r"^KERNEL\((\w+)\)", SOURCE, re.MULTILINE)
OCLGRINDS_WORDS = {
    RACE: "data race",
    BOUNDS: "Invalid read|Invalid write|exceeds static array size",
    UNSET: "[Uu]ninitialized",
    BARRIER: "divergence detected",
    UNDEFINED: "not aligned",
}


def arguments():
    return [np.zeros(128, np.int32), np.arange(128, dtype=np.int32), np.int32(64)]


@functools.cache
def compiled():
    return ocloc(SOURCE)


def ours(name, **options):
    binary, args = gen9.load_ocloc(compiled(), name), dict(enumerate(arguments()))
    report = sim.check(binary, args, 2, workgroup_size=64, **options)
    return sorted({finding.kind for finding in report.findings})


def oclgrinds(name, *options):
    # It falls silent after 1,000 errors in a process, unless told otherwise.
    peer = oracles.oclgrind("--data-races", "--uninitialized", "--max-errors", "1000000", *options)
    peer.run(SOURCE, name, arguments(), groups=2, workgroup_size=64)
    kinds = set()
    for headline in re.findall(r"^\S.*", peer.output, re.MULTILINE):
        [kind] = [kind for kind, words in OCLGRINDS_WORDS.items() if re.search(words, headline)]
        kinds.add(kind)
    return sorted(kinds)


@pytest.mark.parametrize("name", NAMES)
def test_verdicts(name):
    assert (ours(name), oclgrinds(name)) == VERDICTS.get(name, ([], []))


@pytest.mark.parametrize(("name", "kinds"), [("same_value", [RACE]), ("same_value_clean", [])])
def test_writes_of_one_value_on_request(name, kinds):
    assert ours(name, same_value_writes=True) == oclgrinds(name, "--uniform-writes") == kinds


def test_each_buggy_kernel_has_a_twin_and_the_docs_have_its_verdicts():
    assert NAMES[1::2] == [f"{name}_clean" for name in NAMES[::2]]
    assert set(NAMES[::2]) <= set(VERDICTS) <= set(NAMES)
    section = DOCS.read_text().partition("## Compared with Oclgrind")[2]
    rows = re.findall(r"^\| (`.*?) \| (.*?) \| (.*?) \|.*\|$", section, re.MULTILINE)
    cells = [[re.findall("`(.*?)`", cell) for cell in row] for row in rows]
    table = {name: (ours, theirs) for names, ours, theirs in cells for name in names}
    assert {name: table[name] for name in NAMES if name in table} == VERDICTS
