"""Workloads, peers, and the command that times them: `python -m benchmarks`."""
