import importlib.metadata
import multiprocessing
import os
import resource
import signal
import threading
import time

import pytest

import sim
from sim.engines.cache import entries, eviction, names
from sim.engines.cache.entries import has_entry, read_entry, turn_to_make, write_entry
from sim.engines.cache.names import KERNEL, entry_name, source_digest

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

NAME = entry_name(KERNEL, "some")
BOUND_BYTES = 400_000


@pytest.fixture
def small(folder, monkeypatch):
    monkeypatch.setenv("GEN9SIM_CACHE_MB", str(BOUND_BYTES / 1e6))
    return folder


def flood(count, size_bytes=10_000, tag=None):
    written = [entry_name(KERNEL, tag, number) for number in range(count)]
    for name in written:
        write_entry(name, bytes(size_bytes))
    return written


def used_bytes(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


def in_children(*functions):
    children = [multiprocessing.get_context("fork").Process(target=f) for f in functions]
    for child in children:
        child.start()
    for child in children:
        child.join()
    return [child.exitcode for child in children]


def test_an_entry_is_read_back(folder):
    assert not has_entry(NAME) and read_entry(NAME) is None
    write_entry(NAME, b"code")
    assert has_entry(NAME) and read_entry(NAME) == b"code"
    assert {path.name for path in folder.iterdir()} == {NAME, names.LEDGER}


def test_what_is_in_a_folder_in_an_entrys_place_survives(folder):
    (folder / NAME).mkdir()
    (folder / NAME / "notes").write_text("mine")
    write_entry(NAME, b"code")
    assert read_entry(NAME) == b"code"
    assert [path.read_text() for path in folder.rglob("notes")] == ["mine"]


def test_the_bound_holds_at_every_write_with_few_listings(small, monkeypatch):
    listings, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listings.append(path) or scandir(path))
    for number in range(300):
        (name,) = flood(1, 3000, number)
        assert has_entry(name) and used_bytes(small) <= BOUND_BYTES
    assert used_bytes(small) > BOUND_BYTES // 2
    assert 0 < len(listings) < 15


def test_the_least_recently_used_go_first(small):
    first, second, *rest = written = flood(25)
    for number, name in enumerate(written):
        age(small / name, 100 - number)
    assert read_entry(first)
    flood(10, tag="more")
    assert has_entry(first) and has_entry(rest[-1]) and not has_entry(second)


def test_a_flood_pushes_out_old_tools_but_not_those_in_use(small):
    versions = [entry_name("interpreter", number) for number in range(6)]
    check = entry_name("memory check", 0)
    for number, name in enumerate([check, *versions]):
        write_entry(name, bytes(30_000))
        age(small / name, 100 - number)
    flood(100)
    assert has_entry(check)
    assert [has_entry(name) for name in versions] == [False] * 4 + [True] * 2


def test_a_tool_is_kept_over_the_bound_and_a_kernel_is_not(small):
    tool = entry_name("interpreter", 0)
    for name in (tool, NAME):
        write_entry(name, bytes(2 * BOUND_BYTES))
    flood(50)
    assert has_entry(tool) and not has_entry(NAME)
    assert used_bytes(small) < 2.3 * BOUND_BYTES


def test_other_files_are_never_deleted(small):
    others = ["notes.txt", "a.gen9sim", f"backup-{'0' * 32}", f"{NAME}.txt", f"sub/{NAME}"]
    (small / "sub").mkdir()
    for name in others:
        (small / name).write_bytes(bytes(BOUND_BYTES))
        age(small / name, 1e6)
    written = flood(100)
    assert all((small / name).exists() for name in others)
    assert not has_entry(written[0]) and has_entry(written[-10])


@pytest.mark.parametrize("in_its_place", [lambda path: None, os.mkdir, os.mkfifo])
def test_the_bound_holds_without_the_ledger(small, in_its_place):
    flood(30)
    (small / names.LEDGER).unlink()
    in_its_place(small / names.LEDGER)
    assert has_entry(flood(20, tag="more")[-1])
    assert used_bytes(small) <= BOUND_BYTES


def test_a_lowered_bound_holds_from_the_next_write(folder, monkeypatch):
    flood(100)
    monkeypatch.setenv("GEN9SIM_CACHE_MB", "0.1")
    write_entry(NAME, b"code")
    assert used_bytes(folder) <= 100_000


def test_writers_that_are_killed_leave_no_entry_and_stay_within_the_bound(small):
    def die_in_the_middle():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (80_000, 80_000))
        write_entry(NAME, bytes(90_000))

    for _ in range(7):
        assert in_children(die_in_the_middle) == [-signal.SIGXFSZ]
    assert not has_entry(NAME) and 80_000 <= used_bytes(small) <= BOUND_BYTES
    for path in small.glob("*.part"):
        age(path, 3600)
    (small / names.LEDGER).unlink()
    write_entry(NAME, b"code")
    assert read_entry(NAME) == b"code" and not list(small.glob("*.part"))


@pytest.mark.parametrize("room_bytes", [0, 1000])
def test_a_full_disk_leaves_nothing_behind(folder, room_bytes):
    def write_too_much():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, room_bytes))
        write_entry(NAME, bytes(5000))

    assert in_children(write_too_much) == [0]
    assert [path.name for path in folder.iterdir()] == [names.LEDGER]


def test_writers_at_once_see_whole_entries_and_keep_the_bound(small):
    def write_and_read():
        for number in range(150):
            name, data = entry_name(KERNEL, number), bytes([number]) * 10_000
            write_entry(name, data)
            try:
                stored = (small / name).read_bytes()
            except FileNotFoundError:
                continue
            assert stored.endswith(data)

    assert in_children(*[write_and_read] * 4) == [0] * 4
    assert BOUND_BYTES // 4 < used_bytes(small) <= BOUND_BYTES + 4 * 10_000


@pytest.mark.parametrize("value", ["lots", "1G", "-1", "nan", "inf", "1e308"])
def test_a_bad_bound_is_named(monkeypatch, value):
    monkeypatch.setenv("GEN9SIM_CACHE_MB", value)
    with pytest.raises(sim.ArgumentError, match=f"GEN9SIM_CACHE_MB is '{value}'; give a number"):
        eviction.keeps_kernels()


def test_a_second_maker_of_an_entry_waits_for_the_first(folder, monkeypatch):
    is_waiting, seen, sleep = threading.Event(), [], time.sleep
    monkeypatch.setattr(time, "sleep", lambda s: (is_waiting.set(), sleep(s)))

    def second():
        with turn_to_make(NAME):
            seen.append(read_entry(NAME))

    thread = threading.Thread(target=second)
    with turn_to_make(NAME):
        thread.start()
        assert is_waiting.wait(30)
        write_entry(NAME, b"code")
    thread.join()
    assert seen == [b"code"]
    assert not list(folder.glob("*.lock"))


def test_a_maker_that_hangs_is_not_waited_for(folder, monkeypatch):
    monkeypatch.setattr(entries, "_MOST_WAIT_SECONDS", 0.01)
    with turn_to_make(NAME), turn_to_make(NAME):
        write_entry(NAME, b"code")
    assert read_entry(NAME) == b"code"


def test_a_source_that_changed_under_the_process_is_not_shared(tmp_path):
    source = tmp_path / "emitter.py"
    source.write_text("x = 1")
    os.utime(source, (1, 1))
    settled = source_digest(tmp_path)
    os.utime(source, (2, 2))
    assert source_digest(tmp_path) == settled
    os.utime(source, (time.time(),) * 2)
    assert source_digest(tmp_path) != settled


def test_the_version_in_names_is_the_packages():
    assert importlib.metadata.version("gen9sim") == names.VERSION
