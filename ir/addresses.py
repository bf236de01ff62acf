"""Fixed places that the compiler, the lifter and the simulator must agree on."""

from __future__ import annotations

from ir.operands import Imm

OUTSIDE = Imm.of(-1)  # what `index` gives for an index that is out of bounds; no memory has it
UNBOUNDED = Imm.of(-1)  # the length, in an `index`, of an array that ends where its memory does
# Machine code takes no buffer of more bytes, which leaves room past them all for a whole message.
NOWHERE = Imm.of(-256)

# Dwords of a thread's header. A scratch message's header has the base in the same place.
WORKGROUP_ID_DWORDS = (1, 6, 7)  # x, y and z
SCRATCH_BASE_DWORD = 5
SCRATCH_BASE_BYTE = 4 * SCRATCH_BASE_DWORD
SCRATCH_BASE_BITS = 0xFFFFFC00
