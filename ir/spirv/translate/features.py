"""Names the feature behind an opcode that has no translation."""

from __future__ import annotations

_BY_WORD = (
    ("Sampler", "samplers"),
    ("Image", "images and samplers"),
    ("Cooperative", "cooperative matrices and vectors, which Gen9 lacks"),
    ("VectorId", "long vectors, which Gen9 lacks"),
    ("Ray", "ray tracing"),
    ("AccelerationStructure", "ray tracing"),
    ("Untyped", "untyped pointers"),
    ("Tensor", "tensors in a shader"),
    ("ConvertUToPtr", "buffer device addresses"),
    ("ConvertPtrToU", "buffer device addresses"),
    ("ForwardPointer", "buffer device addresses"),
    ("DPd", "derivatives"),
    ("Fwidth", "derivatives"),
    ("Clock", "shader clocks"),
)


def feature_of(opcode: str) -> str:
    return next((feature for word, feature in _BY_WORD if word in opcode), f"Op{opcode}")
