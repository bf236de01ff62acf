"""Refuses Python that would mean one thing if blocks were Python's own, and builds another.

The body of a block runs once, whatever the kernel will do. So a Python jump out of it, or a change
to Python's state that then shapes the kernel, is a slip. `guard.py` is the only way in.
"""
