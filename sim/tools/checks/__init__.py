"""`sim.check`: a run on the interpreter, with hooks that watch for faults."""
