"""Emits memory accesses: one scalar or vector behind one range check, where the shape allows it."""
