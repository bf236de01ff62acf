"""Khronos's own tests pass at every width on both engines, and fail once they are altered.

Each also passes compiled. To keep it quick, the scripts take the three widths in turn in each of
those three ways; `.ci/run` runs them all.
"""

import re
import zlib

import pytest

from sim.conformance.amber.execution import Setting
from sim.conformance.amber.results import Status
from sim.conformance.amber.suite import find_scripts, run_script
from tests import oracles
from tests.sim.conformance.amber.scripts import need_tools, stops
from tests.variants import in_turn

WIDTHS = (8, 16, 32)
BEYOND_GEN9 = "long_vector_shuffle.amber"
SHARES = 12
LAST_EXPECTED = re.compile(r"^(?:EXPECT \w+ IDX +\d+ EQ|probe ssbo .* ==).* (-?\d{1,4}) *$", re.M)


def sample():
    return find_scripts([oracles.shared("cts")])


def test_the_sample_is_whole():
    names = [path.name for path in sample()]
    assert (len(names), names.count(BEYOND_GEN9)) == (199, 1)


@pytest.mark.parametrize("share", range(SHARES))
def test_sample(share):
    need_tools()
    # Scripts of one name hold the same shaders, which are compiled once if they run side by side.
    paths = [path for path in sample() if zlib.crc32(path.name.encode()) % SHARES == share]
    wrong, altered = [], 0
    for turn, path in enumerate(sorted(paths, key=lambda path: path.name), share):
        settings = [Setting(width, "interpreter") for width in in_turn(WIDTHS, turn + 2)]
        settings += (Setting(width, "native") for width in in_turn(WIDTHS, turn))
        settings += (Setting(w, "interpreter", compiled=True) for w in in_turn(WIDTHS, turn + 1))
        result = run_script(path, settings, threads=1)
        if result.status is not (Status.unsupported if path.name == BEYOND_GEN9 else Status.passed):
            wrong.append(str(result))
        elif result.status is Status.passed and (match := LAST_EXPECTED.search(path.read_text())):
            other = f"{int(match[1]) ^ 1} # altered"
            text = match.string[: match.start(1)] + other + match.string[match.end(1) :]
            stops(text, "# altered", "expected")
            altered += 1
    assert not wrong, "\n".join(wrong)
    assert altered
