"""Fixed places that the compiler, the lifter and the simulator must agree on."""

from __future__ import annotations

from ir.operands import Imm

OUTSIDE = Imm.of(-1)  # what `index` gives for an index that is out of bounds; no memory has it
UNBOUNDED = Imm.of(-1)  # the length, in an `index`, of an array that ends where its memory does
# Machine code takes no buffer of more bytes, which leaves room past them all for a whole message.
NOWHERE = Imm.of(-256)
# The compiler's own code takes none of more than these, so accesses far apart can share a clamp.
CLAMPED = Imm.of(-(1 << 24))
CLAMP_SPAN = 1 << 22  # the bytes over which they may be spread

# Bound buffers lie 4 GiB apart from here on, where no driver's 48-bit address does. The top four
# bits are clear because Intel's compiler tags generic pointers there.
BUFFER_WINDOW = 0x00B0 << 48
BUFFER_WINDOW_BYTES = 1 << 48
NULL_BYTES = 4096  # an address below this is a null pointer plus an offset, and is never mapped

# Dwords of a thread's header. A scratch message's header has the base in the same place.
WORKGROUP_ID_DWORDS = (1, 6, 7)  # x, y and z
WORKGROUP_ID_BYTES = tuple(4 * dword for dword in WORKGROUP_ID_DWORDS)
SCRATCH_BASE_DWORD = 5
SCRATCH_BASE_BYTE = 4 * SCRATCH_BASE_DWORD
SCRATCH_BASE_BITS = 0xFFFFFC00


def buffer_address(position: int) -> int:
    """The simulated address of the buffer at this position in `program.buffers`."""
    return BUFFER_WINDOW + (position << 32)
