"""The native engine: each kernel compiled, through LLVM vectors, for the host's CPU."""
