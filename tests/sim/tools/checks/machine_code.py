"""Compiles a program to a binary that does not carry it, so that a check sees only machine code."""

import gen9
from gen9.binary.source import with_source


def compile_alone(program, pipeline=None):
    return with_source(gen9.compile(program, pipeline=pipeline), None)
