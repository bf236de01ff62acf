"""A kernel in machine code: its arguments, its debug information and the files that hold it."""
