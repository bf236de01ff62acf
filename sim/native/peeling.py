"""Unrolls short counted loops.

A loop's passes are peeled off in front of it, which is right whatever its real count. So the count
need only be a guess: where it holds, LLVM folds the tests and drops the loop that is left.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from sim.lanecode import Block, Const, Op, Var

_MOST_PASSES = 4
_MOST_OPS = 256  # in all the copies of one loop
_MOST_LOOPS = 8  # to bound compile time


def peel_short_loops(original: Sequence[Block]) -> list[Block]:
    """Inner loops first, since their latches come first."""
    blocks, latch, peeled = list(original), 0, 0
    while latch < len(blocks) and peeled < _MOST_LOOPS:
        head = min(blocks[latch].targets, default=latch + 1)
        if 0 < head <= latch and latch - head < _MOST_OPS:
            loop = blocks[head : latch + 1]
            passes = _passes(blocks[head - 1], loop)
            size = passes * sum(len(block.ops) + 1 for block in loop)
            if 0 < size <= _MOST_OPS and _is_closed(blocks, head, latch):
                blocks = _peeled(blocks, head, latch, passes)
                latch, peeled = latch + passes * len(loop), peeled + 1
        latch += 1
    return blocks


def _is_closed(blocks: Sequence[Block], head: int, latch: int) -> bool:
    """Whether lanes enter only at the head, repeat only at the latch, and leave only forward."""
    for position, block in enumerate(blocks):
        for target in block.targets:
            if head <= position <= latch:
                if target < head or (target == head and position != latch):
                    return False
            elif head < target <= latch or (target == head and position > latch):
                return False
    return True


def _with_constant(op: Op) -> tuple[int, int] | None:
    """The variable and the signed integer constant, if those are its two arguments."""
    match op.args:
        case (Var(number=number), Const(bits=int(bits), type=type)) if type and type.is_integer:
            return number, int(type.signed.from_bits(bits))
    return None


def _passes(before: Block, loop: Sequence[Block]) -> int:
    """A guess from a counter with a constant start, step and bound; 0 if there is none."""
    ops = [op for block in loop for op in block.ops]
    writes = Counter(op.result.number for op in ops if op.result)
    starts = {op.result.number: op for op in before.ops if op.result}
    steps = {
        pair[0]: pair[1] if op.name == "add" else -pair[1]
        for op in ops
        if op.name in ("add", "sub") and (pair := _with_constant(op))
        if op.result and op.result.number == pair[0] and writes[pair[0]] == 1
    }
    for op in ops:
        pair = _with_constant(op) if op.name.startswith("cmp_") else None
        if pair and steps.get(pair[0]) and (start := starts.get(pair[0])) and start.name == "mov":
            first = start.args[0]
            if isinstance(first, Const) and isinstance(first.bits, int) and first.type:
                distance = pair[1] - int(first.type.signed.from_bits(first.bits))
                passes = -(-distance // steps[pair[0]]) + (op.name in ("cmp_le", "cmp_ge"))
                return passes if 0 < passes <= _MOST_PASSES else 0
    return 0


def _peeled(blocks: Sequence[Block], head: int, latch: int, passes: int) -> list[Block]:
    length = latch + 1 - head

    def moved(position: int, copy: int) -> Block:
        def target(old: int) -> int:
            if old > latch:
                return old + passes * length
            if position == latch and old == head:
                return old + min(copy + 1, passes) * length
            return old + copy * length if old >= head else old

        block = blocks[position]
        return block._replace(taken=target(block.taken), otherwise=target(block.otherwise))

    return [
        *(moved(position, 0) for position in range(head)),
        *(moved(p, copy) for copy in range(passes + 1) for p in range(head, latch + 1)),
        *(moved(position, 0) for position in range(latch + 1, len(blocks))),
    ]
