"""The stage, through which a kernel and its routines pass vectors; and what the routines share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ir.types import u32
from sim.engines.llvm.text import vector_type
from sim.engines.native.vectors import CHUNK, Code
from sim.lir.code import SHARED_ADDRESS_BITS

# The lanes' offsets come first. Then an operand, which results replace, and a second one.
DATA = 128
SECOND = DATA + 256
# A record has a vector for each field in their place, then the `who` of each, or 0 if it is absent.
FIELD_BYTES, FIELDS = 128, 4
WHO = DATA + FIELDS * FIELD_BYTES
ROWS = WHO + 32  # and room to turn those vectors into a row for each lane
MASK = ROWS  # or the enabled lanes, as a vector
BYTES = ROWS + FIELDS * FIELD_BYTES

DWORDS = vector_type(u32, CHUNK)
FULL_CHUNK = (1 << CHUNK) - 1


def past_offsets(code: Code, last: str) -> str:
    """A chunk of the least offset that is out of bounds, given the greatest that is not."""
    past = code.call("i64", "llvm.smax.i64", f"i64 {code.emit(f'add i64 {last}, 1')}", "i64 0")
    return code.splat(code.emit(f"trunc i64 {past} to i32"), u32, CHUNK)


def offset_at(code: Code, place: str, lane: int) -> str:
    """As an i64. Volatile, or LLVM would extract it from the vector, which is slower."""
    offset = code.emit(f"load volatile i32, ptr {code.at(place, 4 * lane)}")
    return code.emit(f"zext i32 {offset} to i64")


def wrapped(code: Code, offset: str, who: str) -> str:
    """An i64 offset into a space that wraps, less its high bits. If it has any, that is noted."""
    low = code.emit(f"and i64 {offset}, {SHARED_ADDRESS_BITS}")
    high, done = code.new_label(), code.new_label()
    code.branch(code.emit(f"icmp eq i64 {low}, {offset}"), done, high, likely=True)
    code.start(high)
    code.do(f"store i64 {who}, ptr %note")
    code.jump(done)
    code.start(done)
    return low


@contextmanager
def for_each_lane(code: Code, lanes: str, after: str) -> Iterator[tuple[str, str]]:
    """From the lowest up. Gives the lane and its offset, each an i64."""
    before, loop, latch = code.label, code.new_label(), code.new_label()
    left, rest = code.fresh("%left"), code.fresh("%rest")
    code.branch(code.emit(f"icmp eq i32 {lanes}, 0"), after, loop)
    code.start(loop)
    code.do(f"{left} = phi i32 [{lanes}, %{before}], [{rest}, %{latch}]")
    lane = code.call("i32", "llvm.cttz.i32", f"i32 {left}", "i1 true")
    lane = code.emit(f"zext i32 {lane} to i64")
    yield lane, offset_at(code, code.emit(f"getelementptr i32, ptr %stage, i64 {lane}"), 0)
    code.jump(latch)
    code.start(latch)
    code.do(f"{rest} = and i32 {left}, {code.emit(f'sub i32 {left}, 1')}")
    code.branch(code.emit(f"icmp eq i32 {rest}, 0"), after, loop)


@contextmanager
def for_each_chunk(code: Code, after: str) -> Iterator[tuple[str, str]]:
    """Those with an enabled lane. Gives the first lane, an i64, and the enabled ones as bits."""
    before, loop, body, latch = code.label, *(code.new_label() for _ in range(3))
    first, following, left, rest = map(code.fresh, ("%first", "%following", "%left", "%rest"))
    code.jump(loop)
    code.start(loop)
    code.do(f"{first} = phi i64 [0, %{before}], [{following}, %{latch}]")
    code.do(f"{left} = phi i32 [%lanes, %{before}], [{rest}, %{latch}]")
    own = code.emit(f"and i32 {left}, {FULL_CHUNK}")
    code.branch(code.emit(f"icmp ne i32 {own}, 0"), body, latch, likely=True)
    code.start(body)
    yield first, own
    code.jump(latch)
    code.start(latch)
    code.do(f"{following} = add i64 {first}, {CHUNK}")
    code.do(f"{rest} = lshr i32 {left}, {CHUNK}")
    code.branch(code.emit(f"icmp eq i32 {rest}, 0"), after, loop)


def zeroed_outside(code: Code, place: str, offsets: str, past: str, lanes: str) -> tuple[str, str]:
    """Points a chunk's offsets that are out of bounds at 0.

    Gives the truths of those that were not, and whether all the enabled lanes are among them.
    """
    inside = code.emit(f"icmp ult {DWORDS} {offsets}, {past}")
    safe = code.emit(
        f"select <{CHUNK} x i1> {inside}, {DWORDS} {offsets}, {DWORDS} zeroinitializer"
    )
    code.do(f"store {DWORDS} {safe}, ptr {place}, align 4")
    fitting = code.emit(f"and i32 {code.bits(code.mask(inside, CHUNK))}, {lanes}")
    return inside, code.emit(f"icmp eq i32 {fitting}, {lanes}")
