"""LLVM text that both engines share."""
