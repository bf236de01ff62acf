"""Our version, as a constant: asking `importlib.metadata` takes longer than loading a kernel."""

VERSION = "0.1.0"
