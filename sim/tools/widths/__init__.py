"""Compares a kernel at SIMD8, 16 and 32, and says which width wins and why."""
