"""The far side of `benchmarks.peers`: each driver is the main module of a process of its own.

The peers bring their own LLVM and C++ libraries, which need not agree with each other's or with
numpy's, and a kernel can crash them. So nothing here imports numpy or gen9sim.
"""
