"""The native engine makes no use of x86 where the host lacks it."""

import functools

import pytest

from sim.engines.llvm import host
from sim.engines.native import jit
from sim.engines.native.coarsening import choose_plan
from sim.engines.native.worker import emit_worker
from sim.lir.lower import lower
from tests.sim.engines.native.cooperative import Writer, assert_engines_agree


@pytest.fixture
def plain_host(monkeypatch):
    monkeypatch.setattr(host, "permutes_dwords", lambda: False)
    monkeypatch.setattr(jit, "_toolchain", functools.cache(lambda: "a host that cannot permute"))


@pytest.mark.parametrize("seed", range(100, 104))
def test_kernels_run_without_x86_intrinsics(plain_host, seed):
    text = emit_worker(choose_plan(lower(Writer(seed).finish()), True), frozenset()).text
    assert "x86" not in text
    assert_engines_agree(seed)
