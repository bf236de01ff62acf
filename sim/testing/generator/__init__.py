"""Generates random programs with their arguments, for `cases` and for the test suite."""
