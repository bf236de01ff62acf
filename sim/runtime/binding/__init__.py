"""Checks a caller's arguments, and gives them to the engines as addresses."""
