import pytest


@pytest.fixture
def folder(monkeypatch, tmp_path):
    """An empty cache with the default bound, for this process and its children."""
    (tmp_path / "cache").mkdir(0o700)
    monkeypatch.setenv("GEN9SIM_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("GEN9SIM_CACHE_MB")
    return tmp_path / "cache"
