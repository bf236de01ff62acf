"""GLSL's built-in functions as branch-free IR, for the SPIR-V reader and the kernel builder."""

from ir.build.glsl import scalar, vector

INSTRUCTIONS = scalar.INSTRUCTIONS | vector.INSTRUCTIONS  # by their names in GLSL.std.450
