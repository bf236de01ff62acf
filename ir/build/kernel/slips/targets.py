"""Tells the `p[i]` of `p[i].mass = x` from that of `r = p[i]`, which Python calls alike."""

from __future__ import annotations

import functools
import sys
from types import CodeType

from ir.build.kernel.slips.flow import flow_of


def user_instruction() -> tuple[CodeType, int]:
    """The code, and the offset in it, that has called into the builder."""
    frame = sys._getframe(1)
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith("ir.build.kernel."):
        frame = frame.f_back
    return frame.f_code, frame.f_lasti


def is_assigned_through(code: CodeType, offset: int) -> bool:
    """Whether an instruction gives a thing whose item or attribute its statement assigns to."""
    return flow_of(code).position_of(offset) in _owners(code)


@functools.lru_cache(256)
def _owners(code: CodeType) -> set[int]:
    owners = set()
    for part, _ in flow_of(code).bytecode.stores.values():
        while part.kind in ("attribute", "item"):
            part = part.parts[0]
            owners.add(part.at)
    return owners
