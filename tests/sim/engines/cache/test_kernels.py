"""Native kernels on disk."""

import ctypes
import os
import shutil
import subprocess
import sys
from collections import OrderedDict

import attrs
import llvmlite.binding as llvm
import numpy as np
import pytest

import ir
import sim
from sim.engines.cache import names
from sim.engines.llvm import host
from sim.engines.native import jit
from sim.lir.lower import lower

TEXT = """gir 1
kernel answer
buffer @y: u32
entry:
  store @y, 0, {}:u32
  end_thread
"""
SECOND_PROCESS = """
import sys, numpy, ir, sim
y = numpy.zeros(1, numpy.uint32)
sim.run(ir.parse(sys.argv[1]), {"y": y}, engine="native")
print(y[0], "sim.engines.native.worker" in sys.modules, "numba" in sys.modules)
"""


@pytest.fixture
def run(folder, monkeypatch):
    """Runs a kernel as a new process would, and says whether it was compiled."""
    compiled, generate = [], jit._generate
    monkeypatch.setattr(jit, "_generate", lambda *key: compiled.append(key) or generate(*key))

    def run(value):
        compiled.clear()
        monkeypatch.setattr(jit, "_kept", OrderedDict())
        y = np.zeros(1, np.uint32)
        sim.run(ir.parse(TEXT.format(value)), {"y": y}, engine="native")
        assert y[0] == value
        return bool(compiled)

    yield run
    jit._toolchain.cache_clear()


def test_a_second_process_does_not_even_import_the_emitters(run):
    assert run(42)
    done = subprocess.run(
        [sys.executable, "-c", SECOND_PROCESS, "\n\n" + TEXT.format(42)],
        env={**os.environ, "PYTHONHASHSEED": "123"},
        capture_output=True,
        text=True,
    )
    assert done.stdout.split() == ["42", "False", "False"], done.stderr


DAMAGE = {
    "truncated": lambda path, other: path.write_bytes(path.read_bytes()[:-100]),
    "emptied": lambda path, other: path.write_bytes(b""),
    "altered": lambda path, other: path.write_bytes(path.read_bytes().replace(b"ELF", b"ELG")),
    "another's": lambda path, other: shutil.copy(other, path),
    "a folder": lambda path, other: (path.unlink(), path.mkdir()),
    "a pipe": lambda path, other: (path.unlink(), os.mkfifo(path)),
    "a dangling link": lambda path, other: (path.unlink(), path.symlink_to("nowhere")),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_rebuilt(run, folder, damage):
    run(1)
    (other,) = folder.glob("kernel-*")
    run(2)
    (entry,) = set(folder.glob("kernel-*")) - {other}
    DAMAGE[damage](entry, other)
    assert [run(2), run(2)] == [True, False]


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (names, "VERSION", "99.0"),
        (llvm, "llvm_version_info", (99, 0, 0)),
        (host, "triple", lambda usual=host.triple: usual() + "-elf"),
        (host, "cpu_name", lambda: "another"),
        (host, "features", lambda: "+another"),
        (jit, "GENERATOR", jit.GENERATOR[1:]),
    ],
)
def test_another_toolchain_does_not_find_the_entry(run, monkeypatch, owner, name, value):
    key = lower(ir.parse(TEXT.format(3)), None), True, frozenset()
    run(3)
    jit._kept.clear()
    assert jit.load_cached(*key)
    monkeypatch.setattr(owner, name, value)
    jit._toolchain.cache_clear()
    assert jit.load_cached(*key) is None


def test_every_part_of_a_kernel_and_each_option_is_in_the_name(run):
    kernel = lower(ir.parse(TEXT.format(3)), None)
    (block,) = kernel.blocks
    *ops, store = block.ops
    offset, value = store.args
    stores = [
        store._replace(args=(offset, value._replace(bits=4))),
        store._replace(args=(offset, value._replace(type=ir.f32))),
        store._replace(origin=store.origin + 1),
        store._replace(space=store.space._replace(start=1)),
    ]
    changes = [{"blocks": (block._replace(ops=(*ops, op)),)} for op in stores]
    changes += [{"width": 2 * kernel.width}, {"workgroup_size": (2, 3, 4)}, {"shared_bytes": 4}]
    changes += [{"buffers": (attrs.evolve(kernel.buffers[0], type=ir.u8),)}]
    run(3)
    assert jit.load_cached(kernel, True, frozenset())
    assert not jit.load_cached(kernel, False, frozenset())
    assert not jit.load_cached(kernel, True, frozenset({0}))
    for change in changes:
        assert not jit.load_cached(attrs.evolve(kernel, **change), True, frozenset()), change


def test_a_bound_of_zero_neither_reads_nor_writes_nor_deletes_kernels(run, folder, monkeypatch):
    run(1)
    before = set(folder.iterdir())
    monkeypatch.setenv("GEN9SIM_CACHE_MB", "0")
    assert run(1) and run(2)
    assert set(folder.iterdir()) == before


def test_a_folder_that_refuses_writes_only_costs_a_compile(run, monkeypatch):
    def refuse(*_, **__):
        raise OSError("Read-only file system")

    def open_to_read(path, flags, *mode, plain_open=os.open):
        return refuse() if flags & (os.O_WRONLY | os.O_RDWR) else plain_open(path, flags, *mode)

    run(1)
    monkeypatch.setattr(os, "open", open_to_read)
    for function in ("utime", "unlink"):  # root could write whatever the mode
        monkeypatch.setattr(os, function, refuse)
    compiled = [run(1), run(2), run(2)]
    monkeypatch.undo()
    assert compiled == [False, True, True]


def test_a_library_of_our_own_is_compiled_once(folder, monkeypatch):
    text = "define i32 @answer() {\nret i32 42\n}"
    jit.load_library("some runtime", text)
    monkeypatch.delattr(jit, "object_code")
    _library, (answer,) = jit.load_library("some runtime", text, "answer")
    assert ctypes.CFUNCTYPE(ctypes.c_int32)(answer)() == 42
