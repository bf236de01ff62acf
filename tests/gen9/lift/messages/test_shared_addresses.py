"""A chip takes only the low 16 bits of an address in shared memory. Other bits are reported."""

import numpy as np
import pytest

import sim
from tests.gen9.lift.messages.bench import State, check, kernel

LANES = np.arange(16, dtype=np.uint32)
# Dwords 0 to 63 start as r32 to r39, and end up there. Address patterns are in r16.
FILL = """(W) mov (8) r90.0<1>:uw 0x76543210:v
          (W) add (8) r90.8<1>:uw r90.0<8;8,1>:uw 8:uw
          (W) shl (16) r92.0<1>:ud r90.0<16;16,1>:uw 4:uw
          (W) sends (16) null r92 r32 0x20C 0x040250FE"""
KEEP = "(W) send (16) r32 r92 0xC 0x048050FE"
PATTERNS = {
    "scattered": 0x30000 + LANES * 5 % 16 * 12,
    "some lanes": np.where(LANES % 3, 0, 0x80000000).astype(np.uint32) + 12 * LANES,
    "past the end as well": 0x10000 + 200 + 12 * LANES,
    "below zero": 12 * LANES - 4,
    "across 64 KiB": 0xFFFC + 12 * LANES,
    "consecutive": 0x20010 + 4 * LANES,
}


def memory_of(state):
    """Shared memory as dwords, followed by all that a chip can address."""
    return np.pad(state.r(32, 64).reshape(4, 16).T.ravel(), (0, 0x4000 - 64))


def with_memory(state, memory):
    state.r(32, 64)[:] = memory[:64].reshape(16, 4).T.ravel()
    return state


@pytest.mark.parametrize("addresses", PATTERNS.values(), ids=PATTERNS)
def test_reads_writes_and_atomics_land_where_the_low_bits_say(addresses):
    binary = kernel(
        f"""{FILL}
            send (16) r20 r16 0xC 0x04405CFE
            sends (16) null r16 r24 0x10C 0x04025CFE
            sends (16) r28 r16 r30 0x8C 0x0420A7FE
            send (16) r40 r16 0xC 0x04205EFE
            {KEEP}""",
        shared_bytes=256,
    )
    before = State()
    before.r(16, 16)[:] = addresses
    after, memory = before.copy(), memory_of(before)
    x, y = ((addresses + step) % 0x10000 // 4 for step in (0, 4))
    after.r(20, 32)[:] = [*memory[x], *memory[y]]
    memory[x], memory[y] = before.r(24, 16), before.r(26, 16)
    memory[64:] = 0
    after.r(28, 16)[:] = memory[x]
    memory[x] += before.r(30, 16)
    memory[64:] = 0
    after.r(40, 16)[:] = memory[x]
    check(binary, before, with_memory(after, memory), out_of_bounds=True)


@pytest.mark.parametrize(("address", "dword"), [(0x50008, 2), (0x50100, 64), (0xFFFFFF00, 64)])
def test_one_address_for_all_lanes(address, dword):
    binary = kernel(
        f"""{FILL}
            mov (16) r18.0<1>:ud r16.0<0;1,0>:ud
            send (16) r20 r18 0xC 0x04205EFE
            sends (16) null r18 r24 0x8C 0x04025EFE
            {KEEP}""",
        shared_bytes=256,
    )
    before = State()
    before.r(16)[0] = address
    after, memory = before.copy(), memory_of(before)
    after.r(18, 16)[:], after.r(20, 16)[:] = address, memory[dword]
    memory[dword] = before.r(24, 16)[15]
    check(binary, before, with_memory(after, memory), out_of_bounds=True)


def test_an_access_that_wraps_is_a_finding():
    binary = kernel(f"{FILL}\nsends (16) null r16 r24 0x8C 0x04025EFE", shared_bytes=256)
    state = State()
    state.r(16, 16)[:] = PATTERNS["consecutive"]
    args = {**vars(state), "registers": state.r(16, 256), "saved": np.zeros(256, np.uint32)}
    assert [finding.kind for finding in sim.check(binary, args, groups=1).findings] == [
        "out-of-bounds"
    ]
