import os
import tempfile

import platformdirs
import pytest

from sim.cache.folder import cache_dir


@pytest.fixture
def no_usual_folder(monkeypatch, tmp_path):
    """Not even root can make a folder inside a file."""
    (tmp_path / "file").touch()
    monkeypatch.setenv("GEN9SIM_CACHE_DIR", str(tmp_path / "file" / "chosen"))
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda *_, **__: tmp_path / "file" / "c")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / f"gen9sim-{os.getuid()}"


def test_the_last_resort_is_a_private_folder(no_usual_folder):
    assert cache_dir() == no_usual_folder
    assert no_usual_folder.stat().st_mode & 0o077 == 0


def test_a_folder_that_others_can_write_is_not_trusted(no_usual_folder):
    no_usual_folder.mkdir()
    no_usual_folder.chmod(0o777)
    assert cache_dir() != no_usual_folder
    assert cache_dir().stat().st_mode & 0o077 == 0
