"""Answers pickled calls on standard input with pickled `(succeeded, value)` pairs."""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Callable
from typing import Any


def serve(start: Callable[[], Any]) -> None:
    """The first answer is the driver's version, or why it cannot start."""
    answers = os.fdopen(os.dup(1), "wb")
    # What a kernel or a library prints must not land among the answers.
    os.dup2(2, 1)

    def answer(succeeded: bool, value: object) -> None:
        pickle.dump((succeeded, value), answers)
        answers.flush()

    try:
        driver = start()
    except Exception as error:
        answer(False, repr(error))
        return
    answer(True, driver.version)
    while True:
        try:
            method, arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        try:
            answer(True, getattr(driver, method)(**arguments))
        except Exception as error:
            answer(False, f"{type(error).__name__}: {error}")
