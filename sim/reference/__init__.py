"""A plain definition of each operation, written from the IR reference to judge the engines.

Nothing here is shared with an engine or with their lowering, and nothing here is fast.
"""
