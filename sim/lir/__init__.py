"""The lane IR, which both engines run: how it is made, rewritten and checked."""
