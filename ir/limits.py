"""Limits on a program's size, far above any real kernel's."""

# Instructions and terminators, with every call replaced by its callee's body.
MAX_INLINED_INSTRUCTIONS = 1_000_000
