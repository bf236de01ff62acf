"""The expression-level builder, `ir.KernelBuilder`. Its class is in `builder.py`."""
