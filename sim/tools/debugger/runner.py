"""The second thread on which a debugged run lives. Only one of the two ever goes ahead."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from functools import partial

import ir
from sim.engines.threads import SIGNAL_POLL_SECONDS, start_thread


class Runner:
    def __init__(self, run: Callable[[], None]) -> None:
        self._turn = threading.Condition()
        self._goes = False  # whether it is the run's turn
        self._closed = False
        self._crash: BaseException | None = None
        self._process = os.getpid()
        try:
            self._thread = start_thread(partial(self._main, run), "gen9sim-debugger")
        except BaseException:  # Ctrl-C may come when it has started
            self._dismiss()
            raise

    def _main(self, run: Callable[[], None]) -> None:
        try:
            if self._await_turn():
                run()
        except BaseException as error:
            self._crash = error
        with self._turn:
            self._goes, self._closed = False, True
            self._turn.notify_all()

    def _await_turn(self) -> bool:
        with self._turn:
            self._turn.wait_for(lambda: self._goes or self._closed)
            return not self._closed

    def park(self) -> bool:
        """On the run's thread: hands over and waits. Gives whether to go on."""
        with self._turn:
            self._goes = False
            self._turn.notify_all()
            return self._await_turn()

    def go(self, interrupt: Callable[[], None]) -> None:
        """Waits for the run to park or end. On Ctrl-C, `interrupt` must make it do so soon."""
        if self._process != os.getpid():
            raise ir.Error(
                "this debugger's run stayed in the process that forked; "
                "call restart(), or make a new Debugger"
            )
        try:
            with self._turn:
                self._goes = not self._closed
                self._await_run()
        except BaseException as error:
            self._hurry(interrupt)
            if not isinstance(error, KeyboardInterrupt):
                raise
        if self._crash:
            raise self._crash

    def _await_run(self) -> None:
        self._turn.notify_all()
        while self._goes:
            self._turn.wait(SIGNAL_POLL_SECONDS)

    def _hurry(self, interrupt: Callable[[], None]) -> None:
        while True:
            try:
                with self._turn:
                    interrupt()
                    return self._await_run()
            except KeyboardInterrupt:
                continue  # the run's state must not be read while it moves

    def close(self) -> None:
        if self._process != os.getpid():
            return
        self._dismiss()
        # The garbage collector may close a debugger from any thread, even its own.
        if self._thread is not threading.current_thread():
            self._thread.join()

    def _dismiss(self) -> None:
        with self._turn:
            self._closed = True
            self._turn.notify_all()
