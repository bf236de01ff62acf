"""Gen9 machine code: instructions, their bits and their text."""
