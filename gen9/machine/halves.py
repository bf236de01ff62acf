"""The two halves in which the EU runs an instruction whose result takes two registers."""

from __future__ import annotations

import functools

import ir
from gen9.machine.instruction import GRF_BYTES, Register


def halves_overlap(
    result: ir.Grf | Register, source: ir.Grf | Register, exec_size: int, grf_bytes: int = GRF_BYTES
) -> bool:
    """Whether the first half of the lanes writes a byte that the second half reads."""
    distance = (source.number - result.number) * grf_bytes
    if abs(distance + source.offset - result.offset) > 2 * grf_bytes:
        return False
    written = _bytes(result.offset, result.type.size, result.region, 0, exec_size // 2)
    start = distance + source.offset
    return not written.isdisjoint(
        _bytes(start, source.type.size, source.region, exec_size // 2, exec_size)
    )


@functools.lru_cache(maxsize=1024)
def _bytes(start: int, size: int, region: ir.Region, first_lane: int, end: int) -> frozenset[int]:
    starts = (start + region.element(lane) * size for lane in range(first_lane, end))
    return frozenset(at + byte for at in starts for byte in range(size))
