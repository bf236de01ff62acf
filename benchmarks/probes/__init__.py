"""Measurements that need a new process. Each probe is a main module that prints JSON."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from typing import Any

from benchmarks.machine import ROOT


def python(*arguments: str, **environment: str) -> str:
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=ROOT,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise AssertionError(f"python {' '.join(arguments)} failed:\n{done.stderr}")
    return done.stdout


def run(probe: str, *arguments: object, **environment: str) -> Any:
    return json.loads(python("-m", f"{__name__}.{probe}", *map(str, arguments), **environment))
