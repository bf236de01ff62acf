"""Dead-code elimination: finds the ops that a kernel's effects depend on, and drops the rest.

The search ignores the order of ops. A needed op needs every op that writes a variable which it
reads, and every store to memory that it may load.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from sim.lir import opcodes as lir
from sim.lir.code import Block, Op, SpaceKind, Value, Var

_EVERY_BYTE = -1


def has_effects(op: Op) -> bool:
    """Whether an op must stay even if nothing reads what it writes.

    An access to the register file at fixed offsets need not: it is in bounds, and only the thread's
    own loads can see it.
    """
    return op.opcode.has_effects and op.fixed_register_bytes is None


class Needed:
    """The ops that the roots and the `outputs` depend on. `op in needed` goes by identity."""

    def __init__(
        self,
        ops: Iterable[Op],
        outputs: Iterable[Value | None],
        is_root: Callable[[Op], bool] = has_effects,
    ) -> None:
        self.variables: set[int] = set()  # the numbers of those that are read
        self._ops: set[int] = set()
        self._writers: dict[int, list[Op]] = defaultdict(list)
        # The stores that nothing needs yet: by their memory, then by the bytes that they write.
        self._stores: dict[tuple[SpaceKind, str], dict[int, list[Op]]] = defaultdict(dict)
        self._loaded: dict[tuple[SpaceKind, str], int] = defaultdict(int)
        self._pending: list[Op] = []
        for op in ops:
            if is_root(op):
                self._pending.append(op)
                continue
            if op.result is not None:
                self._writers[op.result.number].append(op)
            if op.opcode.writes_memory:
                memory, written = _footprint(op)
                self._stores[memory].setdefault(written, []).append(op)
        self._need_variables(value.number for value in outputs if isinstance(value, Var))
        while self._pending:
            if id(op := self._pending.pop()) not in self._ops:
                self._need(op)

    def __contains__(self, op: Op) -> bool:
        return id(op) in self._ops

    def _need(self, op: Op) -> None:
        self._ops.add(id(op))
        self._need_variables((op.variable,) if op.opcode is lir.ENTERING else op.reads())
        if op.opcode.reads_memory and self._stores:
            memory, read = _footprint(op)
            if read & ~self._loaded[memory]:
                self._loaded[memory] |= read
                stores = self._stores[memory]
                for written in [written for written in stores if written & read]:
                    self._pending += stores.pop(written)

    def _need_variables(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            if number not in self.variables:
                self.variables.add(number)
                self._pending += self._writers.get(number, ())


def remove_dead_code(
    blocks: Sequence[Block], is_root: Callable[[Op], bool] = has_effects
) -> list[Block]:
    """The blocks without the ops that no root and no branch depends on."""
    ops = (op for block in blocks for op in block.ops)
    needed = Needed(ops, (block.condition for block in blocks), is_root)
    return [block._replace(ops=tuple(op for op in block.ops if op in needed)) for block in blocks]


def _footprint(op: Op) -> tuple[tuple[SpaceKind, str], int]:
    """The memory that an access reaches, and which of its bytes, as the bits of an int.

    Memory goes by name, since spaces of one name may overlap, as a check's shadows of arrays do.
    """
    space, fixed = op.space, op.fixed_register_bytes
    assert space is not None
    return (space.kind, space.name), _EVERY_BYTE if fixed is None else fixed << space.start
