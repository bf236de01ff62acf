"""Fixed places that the compiler, the lifter and the simulator must agree on."""

from __future__ import annotations

from ir.operands import Imm

NOWHERE = Imm.of(-256)  # an offset that is out of every buffer's bounds, bar the very largest

# Dwords of a thread's header. A scratch message's header has the base in the same place.
WORKGROUP_ID_DWORDS = (1, 6, 7)  # x, y and z
SCRATCH_BASE_DWORD = 5
SCRATCH_BASE_BYTE = 4 * SCRATCH_BASE_DWORD
SCRATCH_BASE_BITS = 0xFFFFFC00
