"""Calls the command in this process."""

from click.testing import CliRunner

from sim.cli import main


def gen9sim(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)
