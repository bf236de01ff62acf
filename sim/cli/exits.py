"""The command's exit codes."""

from __future__ import annotations

import ir
from sim.errors import ExecutionError

FAILED = 1
WRONG_CALL = 2
INTERRUPTED = 130


def exit_code(error: Exception) -> int:
    return FAILED if isinstance(error, ir.ValidationError | ExecutionError) else WRONG_CALL
