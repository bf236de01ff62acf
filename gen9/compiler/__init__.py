"""The passes that take a program to Gen9 machine code, and two helpers that several share."""

import ir


def unsupported(location: ir.Location | None, message: str) -> ir.UnsupportedError:
    """The error for what cannot be compiled, led by its place if that is known."""
    return ir.UnsupportedError(f"{location}: {message}" if location else message)


def unused_name(program: ir.Program, name: str) -> str:
    """A name that no declaration of the program has: this one, with underscores if need be."""
    taken = {declaration.name for declaration in program.declarations()}
    while name in taken:
        name += "_"
    return name
