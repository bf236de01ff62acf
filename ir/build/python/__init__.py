"""Kernels in plain Python: walks a function's syntax tree, and drives a `KernelBuilder`.

What depends only on constants is run by Python as the walk meets it. What depends on a kernel value
becomes the builder's operations, branches and loops. `kernel.py` is the only way in.
"""
