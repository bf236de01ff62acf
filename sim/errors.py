"""What a run can raise or warn of."""

from __future__ import annotations

import contextlib
import errno
import math
from types import TracebackType

import ir


class ArgumentError(ir.Error):
    """A run was refused for its arguments. Nothing has been written."""


class ExecutionError(ir.Error):
    """A kernel could not finish. Buffers hold what it wrote until then."""

    def __init__(self, message: str, location: ir.Location | None = None) -> None:
        super().__init__(message, location)
        self.message = message
        self.location = location

    def __str__(self) -> str:
        return f"{self.location}: {self.message}" if self.location else self.message


class StepLimitError(ExecutionError):
    """A workgroup issued more than `max_steps` instructions."""


class KernelAssertionError(ExecutionError, AssertionError):
    """A kernel's `assert` failed. `message` is its own, and `invocation` is a local id."""

    def __init__(
        self,
        message: str,
        location: ir.Location | None,
        workgroup: tuple[int, int, int],
        invocation: tuple[int, int, int],
    ) -> None:
        super().__init__(message, location)
        self.args = (message, location, workgroup, invocation)  # which pickle passes back
        self.workgroup = workgroup
        self.invocation = invocation

    def __str__(self) -> str:
        who = f"assertion failed in invocation {self.invocation} of workgroup {self.workgroup}"
        return ": ".join(filter(None, (str(self.location or ""), who, self.message)))


class OutOfMemoryError(ir.Error, MemoryError):
    """The host had no memory, or no thread, for something. The message says what."""


class MemoryFor(contextlib.ContextDecorator):
    """A block or function in which running out of memory is an error that names `what`.

    Without `size_bytes` it tells the size of the array that could not be made, if it was one.
    """

    def __init__(self, what: str, size_bytes: int | None = None) -> None:
        self._what, self._size_bytes = what, size_bytes

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        is_refused = isinstance(error, OSError) and error.errno == errno.ENOMEM
        if is_refused or (isinstance(error, MemoryError) and not isinstance(error, ir.Error)):
            raise self.error(error) from None

    def error(self, cause: object = None) -> OutOfMemoryError:
        size_bytes = self._size_bytes
        if size_bytes is None and hasattr(cause, "shape") and hasattr(cause, "dtype"):
            size_bytes = math.prod(cause.shape) * cause.dtype.itemsize
        amount = "more was" if size_bytes is None else f"{size_bytes:,} bytes were"
        return OutOfMemoryError(
            f"out of memory: {amount} needed for {self._what}; use less data, free some memory, "
            "or raise the limit on it (ulimit -v)"
        )


class OutOfBoundsWarning(UserWarning):
    """A kernel reached outside a buffer or array: a read gave zero, or a write was dropped."""
