"""The names of the cache's files. An entry's name is a digest of all that decides its contents."""

from __future__ import annotations

import enum
import hashlib
import json
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

import ir
from ir.types import Type
from ir.version import VERSION
from sim.lir.opcodes import Opcode

KERNEL = "kernel"  # the title of which there are many; any other is a tool, such as the interpreter
LEDGER = "usage.gen9sim"
# The folder may hold anything else, so only a name of this form is ever deleted.
OURS = re.compile(r"(?P<title>[a-z-]+)-[0-9a-f]{32}\.gen9sim(?P<passing>\.lock|\.[0-9a-f]+\.part)?")

_SIM = Path(__file__).parents[2]
_IMPORTED_AT = time.time()


def entry_name(title: str, *key: object) -> str:
    """The file name for a key, which is the same in every process. `title` is lower-case words."""
    text = json.dumps((VERSION, key), default=_plain, check_circular=False)
    name = f"{title.replace(' ', '-')}-{hashlib.sha256(text.encode()).hexdigest()[:32]}.gen9sim"
    assert OURS.fullmatch(name), name
    return name


def lock_name(entry: str) -> str:
    return f"{entry}.lock"


def partial_name(entry: str) -> str:
    return f"{entry}.{os.urandom(8).hex()}.part"


def source_path(path: str) -> Path:
    """The place of a source such as "ir/types.py". `ir` and `sim` may lie in different folders."""
    return (Path(ir.__file__).parents[1] if path.startswith("ir/") else _SIM.parent) / path


def source_digest(*paths: Path) -> str:
    """A digest of these files, and of the Python files in these folders.

    If a file has changed under this process, as in an upgrade, the code that runs may be either
    version. The digest is then one that no other process has.
    """
    digest = hashlib.sha256()
    for path in _source_files(paths):
        with open(path, "rb") as file:
            digest.update(hashlib.sha256(file.read()).digest())
            if _is_new(os.fstat(file.fileno())):
                digest.update(f"{os.getpid()} {_IMPORTED_AT}".encode())
    return digest.hexdigest()


def has_changed(*paths: Path) -> bool:
    """Whether a file that `source_digest` would read has changed under this process."""
    return any(_is_new(os.stat(path)) for path in _source_files(paths))


def _is_new(status: os.stat_result) -> bool:
    return _IMPORTED_AT < status.st_mtime <= time.time()


def _source_files(paths: tuple[Path, ...]) -> Iterator[str]:
    for path in paths:
        if not path.is_dir():
            yield str(path)
        for folder, folders, files in os.walk(path):
            folders[:] = sorted(set(folders) - {"__pycache__"})
            for name in sorted(files):
                if name.endswith(".py") and not name.startswith("."):  # not an editor's lock
                    yield os.path.join(folder, name)


def _plain(value: Any) -> object:
    """Turns a value that JSON lacks into one that it has.

    Tuples and integer enums never come here.
    """
    if (kind := type(value)) is Opcode:
        return value.name
    if kind is Type or isinstance(value, enum.Enum):  # the first test is much the quicker
        return value._name_
    if attrs.has(kind):
        return {f.name: getattr(value, f.name) for f in attrs.fields(kind) if f.eq}
    if isinstance(value, frozenset):
        return sorted(value)
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    return value.__index__()  # a numpy integer
