"""Pairs the two messages that one SIMD32 access takes in machine code."""

from __future__ import annotations

from collections import defaultdict

import ir
from sim.runtime.launch import Launch

_HALF = 16


def first_halves(launch: Launch) -> dict[int, int]:
    """By the byte offset of a message for the upper channels, that of the one for the lower.

    A block's lower and upper messages of one kind on one memory pair off in order.
    """
    if launch.binary is None or launch.binary.width != 2 * _HALF:
        return {}
    kernel, pairs = launch.prepared.kernel, dict[int, int]()
    for block in kernel.blocks:
        offsets: dict[object, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
        for op in block.ops:
            piece = kernel.origins[op.origin]
            offset = piece.location.byte_offset if piece.location else None
            if op.space and isinstance(piece, ir.Instruction) and offset is not None:
                offsets[op.opcode, op.space][piece.channel_offset].add(offset)
        for by_channel in offsets.values():
            lower, upper = sorted(by_channel[0]), sorted(by_channel[_HALF])
            if len(lower) == len(upper):
                pairs.update(zip(upper, lower, strict=True))
    return pairs
