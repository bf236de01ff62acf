"""What the surfaces and addresses in a binary's messages stand for in the lifted program."""

from __future__ import annotations

from typing import NamedTuple

import ir

# Every thread sees its own scratch memory here: in r0.5, and so for 32-bit stateless messages.
SCRATCH_BASE = 0x10000


class Memory(NamedTuple):
    symbol: ir.Symbol
    read_only: bool = False


class MemoryMap(NamedTuple):
    surfaces: dict[int, Memory]  # buffers, by binding-table index
    addressed: dict[int, Memory]  # by the high dword of an address; the low dword is the offset
    shared: ir.Symbol | None  # all of shared local memory
    scratch: ir.Symbol | None  # one copy for each thread; it takes loads and stores only
