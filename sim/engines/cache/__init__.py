"""The disk cache of compiled code.

An entry that is missing, damaged or unwritable only costs a compile.
"""
