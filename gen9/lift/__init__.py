"""Lifts machine code into the IR."""
