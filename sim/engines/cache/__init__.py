"""Compiled code on disk. An entry that is missing, damaged or unwritable only costs a compile."""
