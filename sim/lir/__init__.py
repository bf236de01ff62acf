"""The lane IR, which both engines run.

- `opcodes` is the op table, `code` has the values, and `verifier` their invariants.
- `builder`, `folding`, `dead_code` and `flow` are the tools that make and rewrite it.
- `lower` makes it from a program, and `promote` makes better code from a lifted binary.
- `passes` prepare it for the native engine, and `atomics` says if its order can show.
"""
