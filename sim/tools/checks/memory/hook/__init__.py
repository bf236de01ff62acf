"""The memory check's hook. Every module but `layout` imports numba."""
