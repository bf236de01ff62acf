import os
import tempfile

import numpy as np
import platformdirs
import pytest

import ir
import sim
from sim.engines.cache.entries import has_entry, read_entry, turn_to_make, write_entry
from sim.engines.cache.folder import cache_dir
from sim.engines.cache.names import KERNEL, entry_name

NAME = entry_name(KERNEL, "some")


@pytest.fixture
def no_usual_folder(monkeypatch, tmp_path):
    """Not even root can make a folder inside a file."""
    (tmp_path / "file").touch()
    monkeypatch.setattr("sim.engines.cache.folder._told", set())
    monkeypatch.setenv("GEN9SIM_CACHE_DIR", str(tmp_path / "file" / "chosen"))
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda *_, **__: tmp_path / "file" / "c")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / f"gen9sim-{os.getuid()}"


def test_the_last_resort_is_a_private_folder(no_usual_folder):
    assert cache_dir() == no_usual_folder
    assert no_usual_folder.stat().st_mode & 0o077 == 0


def test_with_no_safe_folder_there_is_no_cache_and_the_user_is_told_once(no_usual_folder, capsys):
    no_usual_folder.mkdir()
    no_usual_folder.chmod(0o777)
    write_entry(NAME, b"code")
    with turn_to_make(NAME):
        assert cache_dir() is None and read_entry(NAME) is None and not has_entry(NAME)
    assert not list(no_usual_folder.iterdir())
    unsafe, no_folder = capsys.readouterr().err.splitlines()
    assert f"chmod go-w {no_usual_folder}" in unsafe and "set GEN9SIM_CACHE_DIR" in no_folder


def test_kernels_run_with_no_cache(no_usual_folder, monkeypatch):
    no_usual_folder.touch()
    monkeypatch.delenv("GEN9SIM_CACHE_MB")
    k = ir.KernelBuilder("k", workgroup_size=1)
    k.buffer("y", ir.u32)[0] = 987_123
    sim.run(k.finish(), {"y": (y := np.zeros(1, np.uint32))}, engine="native")
    assert y[0] == 987_123


@pytest.fixture
def filled(no_usual_folder, tmp_path, monkeypatch):
    """A cache two folders down, with an entry."""
    monkeypatch.setenv("GEN9SIM_CACHE_DIR", str(chosen := tmp_path / "above" / "cache"))
    write_entry(NAME, b"code")
    assert read_entry(NAME) == b"code"
    return chosen


@pytest.mark.parametrize("mode", [0o720, 0o702])
@pytest.mark.parametrize("part", ["above", "above/cache", f"above/cache/{NAME}"])
def test_what_others_can_write_is_not_read(filled, tmp_path, capsys, part, mode):
    (tmp_path / part).chmod(mode)
    assert read_entry(NAME) is None and not has_entry(NAME)
    (told,) = capsys.readouterr().err.splitlines()
    assert f"other users can write to {tmp_path / part}," in told
    write_entry(NAME, b"new")
    assert read_entry(NAME) == b"new"


@pytest.mark.parametrize("part", ["above", "above/cache", f"above/cache/{NAME}"])
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_what_another_user_owns_is_not_read(filled, tmp_path, capsys, part):
    os.chown(tmp_path / part, 1234, -1)
    assert read_entry(NAME) is None
    assert f"{tmp_path / part} belongs to another user" in capsys.readouterr().err


def test_the_sticky_bit_excuses_a_parent_but_not_the_folder(filled):
    filled.parent.chmod(0o1777)
    assert read_entry(NAME) == b"code"
    filled.chmod(0o1777)
    assert read_entry(NAME) is None


@pytest.mark.parametrize("exposed", ["above", "above/cache", "links", "between"])
def test_links_to_the_folder_are_judged_all_the_way(filled, tmp_path, monkeypatch, exposed):
    for name, target in (("links", "../between/link"), ("between", filled)):
        (tmp_path / name).mkdir(0o700)
        (tmp_path / name / "link").symlink_to(target)
    monkeypatch.setenv("GEN9SIM_CACHE_DIR", str(tmp_path / "links" / "link"))
    assert read_entry(NAME) == b"code"
    (tmp_path / exposed).chmod(0o777)
    assert read_entry(NAME) is None


def test_a_link_to_itself_is_passed_over(no_usual_folder, tmp_path, monkeypatch):
    (tmp_path / "loop").symlink_to("loop")
    monkeypatch.setenv("GEN9SIM_CACHE_DIR", str(tmp_path / "loop"))
    assert cache_dir() == no_usual_folder


def test_an_entry_that_is_a_link_or_a_pipe_is_not_read(filled):
    (filled / NAME).rename(filled / "elsewhere")
    (filled / NAME).symlink_to("elsewhere")
    assert read_entry(NAME) is None
    (filled / NAME).unlink()
    os.mkfifo(filled / NAME)
    assert read_entry(NAME) is None


def test_all_that_is_made_is_private_whatever_the_umask(tmp_path, monkeypatch):
    monkeypatch.setenv("GEN9SIM_CACHE_DIR", str(tmp_path / "a" / "b"))
    before = os.umask(0)
    try:
        with turn_to_make(NAME):
            write_entry(NAME, b"code")
            modes = [path.stat().st_mode & 0o777 for path in tmp_path.rglob("*")]
    finally:
        os.umask(before)
    assert sorted(modes) == [0o600] * 3 + [0o700] * 2
