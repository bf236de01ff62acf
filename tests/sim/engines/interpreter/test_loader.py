"""The compile, once per install, as new processes meet it."""

import multiprocessing
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sim
from tests.sim.engines.interpreter.launch import squares

ROOT = Path(__file__).parents[4]
SQUARES = [i * i for i in range(8)]
RUN = "from tests.sim.engines.interpreter.launch import squares; print(squares())"
ASK = "import sys, sim.engines.interpreter as i; print(i.is_ready(), 'numba' in sys.modules)"


def start(code, cache, folder=ROOT, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", code],
        cwd=folder,
        env={**os.environ, "GEN9SIM_CACHE_DIR": str(cache), **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def compiles(process):
    out, errors = process.communicate()
    assert out.strip() == str(SQUARES), errors
    return "compiling the interpreter" in errors


def is_ready(cache, folder=ROOT):
    ready, imports_numba = start(ASK, cache, folder).communicate()[0].split()
    assert imports_numba == "False"
    return ready == "True"


@pytest.fixture(scope="module")
def warm_cache(tmp_path_factory):
    """Filled by two cold processes at once."""
    cache = tmp_path_factory.mktemp("cache")
    assert not is_ready(cache)
    processes = [start(RUN, cache) for _ in range(2)]
    assert True in [compiles(process) for process in processes]
    return cache


@pytest.mark.slow
def test_a_new_process_does_not_compile(warm_cache):
    assert is_ready(warm_cache)
    assert not compiles(start(RUN, warm_cache))


@pytest.mark.slow
def test_a_damaged_entry_is_replaced(warm_cache, tmp_path):
    (entry,) = warm_cache.glob("interpreter-*")
    damaged = bytearray(entry.read_bytes())
    damaged[len(damaged) // 3] ^= 1
    (tmp_path / entry.name).write_bytes(damaged)
    assert compiles(start(RUN, tmp_path))
    assert not compiles(start(RUN, tmp_path))


@pytest.mark.parametrize("source", ["llvm/alu.py", "interpreter/handlers.py", "abi.py"])
@pytest.mark.slow
def test_a_changed_source_needs_a_new_compile(warm_cache, tmp_path, source):
    shutil.copytree(Path(sim.__file__).parent, tmp_path / "sim")
    assert is_ready(warm_cache, tmp_path)
    with (tmp_path / "sim/engines" / source).open("a") as file:
        file.write("# changed\n")
    assert not is_ready(warm_cache, tmp_path)


def test_the_users_own_numba_code_still_compiles_and_caches(warm_cache, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import numba, numpy\n@numba.njit(cache=True)\ndef total(n): return numpy.ones(n).sum()"
    )
    code = f"{RUN}; import mine; assert mine.total(3) == 3"
    process = start(code, warm_cache, PYTHONPATH=str(tmp_path), NUMBA_CACHE_DIR=str(tmp_path / "c"))
    assert not compiles(process)
    assert process.returncode == 0
    assert list((tmp_path / "c").rglob("mine.total*"))


def test_a_disabled_jit_is_named(tmp_path):
    errors = start(RUN, tmp_path, NUMBA_DISABLE_JIT="1").communicate()[1]
    assert "UnsupportedError" in errors and "NUMBA_DISABLE_JIT" in errors


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_runs():
    squares()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(squares).get(timeout=60) == SQUARES
