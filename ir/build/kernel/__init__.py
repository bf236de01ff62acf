"""The expression-level builder. `builder.py` is the way in."""
