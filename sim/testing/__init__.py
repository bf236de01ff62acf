"""Helpers for tests of kernels, passes and engines. Only `strategies` needs Hypothesis."""
