"""Standard output and error, on which a full disk is an `ir.Error`."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any

from gen9 import files


class _Reporting(io.FileIO):
    """It reports its first failure. After that it drops the text, so that the command can end."""

    has_failed = False

    def write(self, data: Any) -> int:
        if self.has_failed:
            return len(data)
        try:
            return super().write(data)
        except BrokenPipeError:
            self.has_failed = True
            raise  # the reader has all that it wants, and click ends quietly
        except OSError:
            self.has_failed = True
            with files.reporting(str(self.name), len(data)):
                raise


@contextmanager
def reporting_streams() -> Iterator[None]:
    """Stands in for each of the process's own streams that goes to a file or a pipe."""
    with ExitStack() as stack:
        for name, stream, own, redirect in (
            ("standard error", sys.stderr, sys.__stderr__, redirect_stderr),
            ("standard output", sys.stdout, sys.__stdout__, redirect_stdout),
        ):
            if own is not None and stream is own and not own.isatty():
                own.flush()
                raw = _Reporting(own.fileno(), "w", closefd=False)
                raw.name = name
                text = io.TextIOWrapper(
                    io.BufferedWriter(raw), own.encoding, own.errors, line_buffering=True
                )
                stack.callback(text.flush)
                stack.enter_context(redirect(text))
        yield
