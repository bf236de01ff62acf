"""The operation that a lowered graph's nodes hold: binaries, and how to launch them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs

from gen9.binary.model import Binary
from ir.graph.model import TensorType


@attrs.frozen
class Launch:
    """One run of a binary.

    `buffers` binds each of its buffers, by name, to a position among the node's inputs, then its
    outputs, then its temporaries. `clears` are the positions to fill with zeros first.
    """

    binary: Binary
    groups: tuple[int, int, int]
    buffers: tuple[tuple[str, int], ...]
    uniforms: tuple[tuple[str, Any], ...] = ()
    clears: tuple[int, ...] = ()


@attrs.frozen
class Compiled:
    """A lowered operation: launches that, run in order, compute outputs of these `types`.

    With no launches it is a view: its one output is its one input's bytes.
    """

    launches: tuple[Launch, ...]
    types: tuple[TensorType, ...]
    temporaries: tuple[TensorType, ...] = ()
    label: str = ""

    def output_types(self, input_types: Sequence[object]) -> tuple[TensorType, ...]:
        return self.types

    def __str__(self) -> str:
        return f"gen9.compiled({self.label})"
