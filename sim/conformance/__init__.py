"""Suites that judge gen9sim itself: Amber scripts, and each operation against numpy."""
