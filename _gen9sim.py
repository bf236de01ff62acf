"""Starts the `gen9sim` command. It is outside the packages, so it runs before their imports do."""

import os
import signal


def main() -> None:
    handler = signal.getsignal(signal.SIGINT)
    if handler is signal.default_int_handler:  # a background job ignores Ctrl-C
        signal.signal(signal.SIGINT, _end_at_once)
    from sim import cli

    signal.signal(signal.SIGINT, handler)
    cli.main()


def _end_at_once(*_: object) -> None:
    """Nothing needs undoing yet, and an import may swallow an exception or turn it into another."""
    os.write(2, b"interrupted\n")
    os._exit(128 + signal.SIGINT)
