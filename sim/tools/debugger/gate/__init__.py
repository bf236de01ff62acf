"""The debugger's compiled hook, which keeps a run away from Python until it may have to stop."""
