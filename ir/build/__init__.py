"""The builders, with which a program is written in Python."""
