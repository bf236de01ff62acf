"""Work in other processes, which unlike a thread can be stopped at any moment."""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeVar

import ir
from sim.engines.forks import without_forks
from sim.engines.threads import Task, sheltered
from sim.errors import MemoryFor, OutOfMemoryError

_MOST_JOBS = 8  # each worker loads numba and LLVM
_T = TypeVar("_T")

_BEGUN, _ANSWER = b"\0gen9sim has begun\0", b"\0gen9sim answers\0"
# It leaves out `sim/__init__.py`, which imports far more than a compiler needs.
_CALLEE = f"""
import importlib.util, os, pickle, sys, threading, time

def end_with(parent):
    while os.getppid() == parent:
        time.sleep(0.1)
    os._exit(1)

sys.path[:], parent = pickle.load(sys.stdin.buffer)
if os.name == "posix":
    threading.Thread(target=end_with, args=(parent,), daemon=True).start()
sys.modules["sim"] = importlib.util.module_from_spec(importlib.util.find_spec("sim"))
function = pickle.load(sys.stdin.buffer)
os.write(1, {_BEGUN!r})
try:
    answer = function(), None
except Exception as error:
    answer = None, error
sys.stdout.buffer.write({_ANSWER!r} + pickle.dumps(answer))
sys.stdout.flush()
os._exit(0)
"""


class WorkerDiedError(ir.Error):
    """A process that worked for this one ended without an answer."""


def run_program(
    command: Sequence[str], stdin: bytes | IO[bytes], most_seconds: float = float("inf")
) -> tuple[int, bytes]:
    """Runs a command, and gives its exit code and all that it printed.

    It is killed if the wait ends in any other way. A program that reads its input to the end needs
    a file: a forked child would keep a pipe open.
    """
    source, data = (subprocess.PIPE, stdin) if isinstance(stdin, bytes) else (stdin, None)

    def start() -> subprocess.Popen[bytes]:
        # In a session of its own, since a handler of Ctrl-C may let the caller go on.
        return subprocess.Popen(
            command,
            stdin=source,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    deadline, process = time.monotonic() + most_seconds, without_forks(start)
    try:
        talk = Task(partial(process.communicate, data)).start_or_run()
        while not talk.wait():
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(command, most_seconds)
        output = talk.result()[0]
    except BaseException:
        if process.returncode is None and hasattr(os, "killpg"):
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)  # it may be a script around the real one
        process.kill()
        raise
    return process.returncode, output


def call_in_process(function: Callable[[], _T], what: str) -> _T:
    """Calls a function in a new Python process, so that Ctrl-C can stop a long compile.

    `what` names the work, as in "compiling the kernel". Where no second Python starts, as in a
    program that embeds it, a thread makes the call.
    """
    code, output = 0, b""
    if Path(sys.executable or "").name.lower().startswith("python"):
        root = str(Path(__file__).parents[2])  # it may have been found through a relative path
        path = sys.path if root in sys.path else [root, *sys.path]
        request = pickle.dumps((path, os.getpid())) + pickle.dumps(function)
        with contextlib.suppress(OSError):
            code, output = run_program([sys.executable, "-P", "-c", _CALLEE], request)
    with MemoryFor(what):
        if _BEGUN not in output:
            return sheltered(function)
        printed, _, answer = output.partition(_BEGUN)[2].partition(_ANSWER)
        if not answer or (code and os.name == "posix"):
            raise _death(what, code, printed.decode(errors="replace").strip())
        result: _T
        result, error = pickle.loads(answer)
        if error is not None:
            raise error
    return result


def _death(what: str, code: int, printed: str) -> Exception:
    """The error for a process that ended without an answer."""
    if any(sign in printed for sign in ("out of memory", "bad_alloc", "allocate memory")):
        return MemoryError()
    how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
    why = printed[-2000:] or "the system may have run out of memory"
    return WorkerDiedError(f"the process that was {what} ended early ({how}): {why}")


def default_jobs() -> int:
    return min(os.cpu_count() or 1, _MOST_JOBS)


def map_in_processes(jobs: int, function: Callable[..., _T], *args: Iterable[Any]) -> Iterator[_T]:
    """Does what `map` does, in `jobs` worker processes.

    The workers ignore Ctrl-C, and are killed if the caller stops early.
    """
    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    ignoring = signal.signal, (signal.SIGINT, signal.SIG_IGN)
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), *ignoring)
    try:
        try:
            with ctrl_c_blocked():  # workers inherit that, for the time that they take to start
                futures = [pool.submit(function, *each) for each in zip(*args, strict=True)]
        except BrokenProcessPool:
            raise
        except (OSError, RuntimeError) as error:
            raise OutOfMemoryError(
                f"cannot start {jobs} worker processes ({error}); give fewer with --jobs"
            ) from None
        for future in futures:
            yield future.result()
    except BaseException as error:
        for worker in list(pool._processes.values()):
            worker.kill()
        if isinstance(error, BrokenProcessPool):
            raise WorkerDiedError(
                "a worker process died, perhaps for lack of memory; run with --jobs 1 to see where"
            ) from None
        raise
    finally:
        with contextlib.suppress(RuntimeError):  # its thread never started
            pool.shutdown()


@contextlib.contextmanager
def ctrl_c_blocked() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if hasattr(signal, "pthread_sigmask"):
            old = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, old)
        yield
