"""The text form of a program, kept in .gir files."""
