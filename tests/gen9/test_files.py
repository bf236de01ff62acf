"""The one writer of files."""

import errno
import os
import struct
from pathlib import Path

import numpy as np
import pytest

import gen9
import ir
import sim
from gen9 import files


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old").write_bytes(b"old")
    umask = os.umask(0o027)
    yield
    os.umask(umask)


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def mode(path):
    return os.stat(path).st_mode & 0o777


def failing(function, error, at):
    calls = iter(range(1, 100))

    def fail(*args):
        if next(calls) == at:
            raise error
        return function(*args)

    return fail


@pytest.mark.parametrize("kept", [0o600, 0o666, 0o750])
def test_a_mode_is_kept_and_a_new_file_follows_the_umask(kept):
    os.chmod("old", kept)
    files.write_all([("old", b"1"), ("new", b"2")])
    assert (mode("old"), mode("new"), contents()) == (kept, 0o640, {"old": b"1", "new": b"2"})


def test_a_draft_is_never_more_readable_than_its_file(monkeypatch):
    os.chmod("old", 0o600)
    modes, opened = [], os.open

    def spy(*args):
        descriptor = opened(*args)
        modes.append(mode(descriptor))
        return descriptor

    monkeypatch.setattr(os, "open", spy)
    files.write("old", b"new")
    assert len(modes) == 1 and not modes[0] & ~0o600


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_the_owner_is_kept_and_another_group_gains_nothing(monkeypatch):
    os.chown("old", 12345, 23456)
    os.chmod("old", 0o664)
    files.write("old", b"1")
    assert (os.stat("old").st_uid, os.stat("old").st_gid, mode("old")) == (12345, 23456, 0o664)
    monkeypatch.setattr(os, "fchown", failing(os.fchown, PermissionError(), at=1))
    files.write("old", b"2")
    assert mode("old") == 0o644


def test_an_access_list_is_kept():
    entries = [(1, 6, -1), (2, 4, 12345), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr("old", "system.posix_acl_access", acl)
    except (OSError, AttributeError):
        pytest.skip("the file system has no access lists")
    files.write("old", b"new")
    assert os.getxattr("old", "system.posix_acl_access") == acl


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EDQUOT, errno.EFBIG])
def test_no_room_for_the_second_file_changes_neither(number, monkeypatch):
    monkeypatch.setattr(os, "fsync", failing(os.fsync, OSError(number, "full"), at=2))
    with pytest.raises(ir.Error, match="cannot write new: full; it needs room for 1,234 bytes"):
        files.write_all([("old", b"1"), ("new", bytes(1234))])
    assert contents() == {"old": b"old"}


@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize("at", [1, 2, 3])
def test_ctrl_c_changes_nothing(step, at, monkeypatch):
    monkeypatch.setattr(os, step, failing(getattr(os, step), KeyboardInterrupt(), at))
    with pytest.raises(KeyboardInterrupt):
        files.write_all([("old", b"1"), ("new", b"2"), ("last", b"3")])
    assert contents() == {"old": b"old"}


def test_refusals():
    os.symlink("new", "dangling")
    os.symlink("loop", "loop")
    Path("locked").touch(0o444)
    for paths, message in [
        (["old", "locked"], "locked: it is read-only"),
        (["new", "dangling"], "they are one file"),
        (["old", "./old"], "they are one file"),
        (["old", "loop"], "cannot write loop"),
        (["old", "new/"], "it is a folder"),
        (["absent/../old"], "a folder that exists"),
    ]:
        with pytest.raises(ir.Error, match=message):
            files.write_all([(path, b"new") for path in paths])
    assert sorted(os.listdir()) == ["dangling", "locked", "loop", "old"]
    assert Path("old").read_bytes() == b"old"


def test_pipes_devices_and_descriptors_are_written_in_place():
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    with open("old", "ab") as log:
        paths = ["pipe", os.devnull, os.devnull, f"/dev/fd/{log.fileno()}"]
        files.write_all([(path, b"+new") for path in paths])
    assert (os.read(reader, 99), Path("old").read_bytes()) == (b"+new", b"old+new")
    os.close(reader)


def test_replace_does_not_follow_a_link():
    os.symlink("old", "entry")
    files.replace(Path("entry"), b"new", draft=Path("draft"), mode=0o600)
    assert (contents(), mode("entry")) == ({"old": b"old", "entry": b"new"}, 0o600)


def test_save_methods_keep_off_the_kernel_s_source():
    text = 'k = ir.KernelBuilder(workgroup_size=8)\nk.buffer("x", ir.u32)[k.global_id(0)] = 1\n'
    Path("k.py").write_text(text)
    exec(compile(text, "k.py", "exec"), names := {"ir": ir})
    program, args = names["k"].finish(), {"x": np.zeros(8, np.uint32)}
    report = sim.compare_widths(program, args, widths=(8,))
    for saved in (gen9.compile(program), sim.testing.Case(program, args), report):
        with pytest.raises(ir.Error, match=r"it is the source file k\.py"):
            saved.save("k.py")
    assert Path("k.py").read_text() == text
