"""Translation of a compute entry point to a program."""
