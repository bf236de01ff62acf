"""Python's `for` and `while`: resolved while building, or made into loops of the kernel."""

from __future__ import annotations

import ast
import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import attrs

from ir.build.kernel.control import Range
from ir.build.kernel.draft import Node, Use, misuse, spell
from ir.build.kernel.operands import plain, read
from ir.build.kernel.values import Value
from ir.build.python.effects import Reach
from ir.build.python.numbers import Bounds, Numbers, is_number
from ir.build.python.paths import Label, Names, Slot
from ir.build.python.shapes import Shape, Unusable, allocate, join, shape_of, vary, widen
from ir.build.python.source import assigned_names
from ir.build.python.tables import MOST_ITEMS
from ir.errors import BuildError
from ir.location import caller_location
from ir.types import Type, i32, i64, u8, u16, u32

if TYPE_CHECKING:
    from ir.build.python.statements import Interpreter

# The limits of a loop that is resolved while building, though it need not be.
_MOST_PASSES = 32
_MOST_STEPS = 512
_MOST_IDLE = 4096  # passes that add no instruction
# The limits of one that must be.
_MOST_NEEDED = 1 << 16
_MOST_EXITS = 4096

Loop = ast.For | ast.While


@attrs.frozen(eq=False)
class Counted:
    """A range that a loop of the kernel can count through. `item` gives what each number yields."""

    start: Any
    stop: Any
    step: Any = 1
    item: Callable[[Any], Any] = lambda number: number
    type: Type | None = None
    unroll: int | None = None
    is_asked: bool = False  # it is a `k.range`, which is never resolved by choice

    @property
    def constant(self) -> range | None:
        bounds = self.start, self.stop, self.step
        return None if any(isinstance(bound, Value) for bound in bounds) else range(*bounds)

    def __iter__(self) -> Iterator[Any]:
        if self.constant is None:
            raise misuse("only the run knows how many items this has; use it in a for statement")
        return map(self.item, self.constant)


class TooLongError(Exception):
    """A loop that was being resolved by choice is better left to the kernel."""


@attrs.define(eq=False)
class _Plan:
    """What one loop carries from pass to pass, kept for when a loop around it is built again."""

    shapes: dict[str | Slot, Shape | Unusable] = attrs.Factory(dict)
    inner: dict[object, _Plan] = attrs.Factory(dict)
    met: Counter[object] = attrs.Factory(Counter)


class Loops:
    """Builds the loop statements of an interpreter."""

    def __init__(self, interpreter: Interpreter) -> None:
        self.walk, self.paths, self.numbers = interpreter, interpreter.paths, interpreter.numbers
        self._plan: _Plan | None = None
        self._trials = 0  # the open loops that are being resolved by choice
        self._idle = 0
        self._too_long: set[tuple[object, ...]] = set()

    def build_for(self, node: ast.For, items: Any) -> bool:
        """Builds a `for` statement, and gives whether any path goes on after it."""
        if not isinstance(items, Counted):
            return self._resolve(node, self._assigning(node, self.walk.iterate(items)))
        if (numbers := items.constant) is None or numbers[_MOST_NEEDED:]:
            return self._build_real(node, items)
        return self._choose(node, items, len(numbers))

    def build_while(self, node: ast.While) -> bool:
        """Builds a `while` statement, and gives whether any path goes on after it."""
        return self._choose(node, None, 0)

    def _choose(self, node: Loop, items: Counted | None, count: int) -> bool:
        """Resolves a short loop, and leaves a long one to the kernel unless its body forbids."""
        site, too_long = (node, *self.walk.call_sites), TooLongError()

        def passes() -> Iterator[None]:
            if isinstance(node, ast.While):
                return self._testing(node, too_long)
            return self._assigning(node, items or ())

        is_asked, first = items and items.is_asked, None
        if not is_asked and count <= _MOST_IDLE and site not in self._too_long:
            restore, control = self.paths.checkpoint(), self.paths.control
            self._trials += 1
            try:
                return self._resolve(node, self._limited(passes(), count, too_long))
            except (TooLongError, BuildError) as error:
                # A constant counter may cause an error in a branch that this pass never takes.
                if error is not too_long and count <= _MOST_PASSES:
                    if self.paths.control is control:
                        raise
                    first = error
                if self._trials > 1 or self._plan:  # it will be met again
                    self._too_long.add(site)
                restore()
            finally:
                self._trials -= 1
                self._idle = self._idle if self._trials else 0
        restore = self.paths.checkpoint()
        try:
            with self.walk.tables.postponed(0 < count <= MOST_ITEMS):
                return self._build_real(node, items)
        except BuildError as error:
            if first:
                raise first from first.__cause__
            restore()
            try:
                return self._resolve(node, passes())
            except TooLongError:
                raise error from error.__cause__

    def _limited(self, passes: Iterator[None], count: int, too_long: Exception) -> Iterator[None]:
        """The passes of a loop, for as long as it looks worth resolving."""
        nodes, control = self.paths.routine.nodes, self.paths.control
        first, before = len(nodes) - 1, len(nodes[-1].steps) + 1
        for done, _ in enumerate(passes):
            size = sum(len(node.steps) + 1 for node in nodes[first:]) - before if done else 0
            self._idle = 0 if size else self._idle + 1
            total = max(count, done + 1)
            is_long = size and (total > _MOST_PASSES or size * total > _MOST_STEPS * done)
            if is_long or self._idle > _MOST_IDLE or self.paths.control is not control:
                raise too_long
            yield

    def _assigning(self, node: ast.For, items: Iterable[Any]) -> Iterator[None]:
        for item in items:
            self.walk.at(node)
            self.walk.assign(node.target, item)
            yield

    def _testing(self, node: ast.While, too_long: Exception) -> Iterator[None]:
        for done in itertools.count():
            holds = self.walk.test(node.test)
            if isinstance(holds, Value) or done == _MOST_IDLE:
                raise too_long
            if not holds:
                return
            yield

    def _resolve(self, node: Loop, passes: Iterator[None]) -> bool:
        """Builds a copy of the body for each pass."""
        walk, paths = self.walk, self.paths
        after = paths.label("endloop")
        for done, _ in enumerate(passes):
            if done == _MOST_NEEDED or len(after.arrivals) > _MOST_EXITS:
                raise misuse("this loop is too long to resolve while building; loop over a range")
            if not self._pass(node, after, paths.label("next")):
                break
        else:
            if walk.run(node.orelse):
                paths.jump(after)
        return paths.place(after)

    def _pass(self, node: Loop, after: Label, again: Label) -> bool:
        """Builds the body once, and gives whether any path comes to its end."""
        walk, loops = self.walk, self.walk.frame.loops
        loops.append((after, again))
        try:
            if walk.run(node.body):
                self.paths.jump(again)
        finally:
            loops.pop()
        walk.at(node)
        return self.paths.place(again)

    def _build_real(self, node: Loop, counted: Counted | None) -> bool:
        """Builds a loop of the kernel, again until its registers hold all that it carries."""
        outer, plan, frame = self._plan, _Plan(), self.walk.frame
        if outer:
            site = node, *self.walk.call_sites
            outer.met[site] += 1
            plan = outer.inner.setdefault((site, outer.met[site]), plan)
        shapes = self._first_shapes(node, plan)
        self._plan = plan
        try:
            while True:
                restore, attempt = self.paths.checkpoint(), _Attempt(self, node, shapes)
                plan.met.clear()
                if attempt.build(counted):
                    break
                restore()
                shapes = attempt.needed
        finally:
            self._plan = outer
        plan.shapes = {s.key if s.owner is frame.names else s: shapes[s] for s in shapes}
        return attempt.finish()

    def _first_shapes(self, node: Loop, plan: _Plan) -> dict[Slot, Shape | Unusable]:
        """The variables that a loop is seen to assign, and those that it carried last time."""
        frame, numbers = self.walk.frame, self.numbers
        shapes: dict[Slot, Shape | Unusable] = {}
        for slot in filter(None, map(frame.slot, _names_assigned(node))):
            if is_number(value := slot.get()):
                shape = shape_of(numbers, value)
                assert isinstance(shape, Shape)
                shapes[slot] = widen(numbers, vary(shape))
        for key, old in plan.shapes.items():
            slot = Slot(frame.names, key) if isinstance(key, str) else key
            if isinstance(slot.owner, Names) or self.paths.is_own(slot.owner):
                if isinstance(old, Unusable) and slot in shapes:
                    shapes[slot] = old
                elif isinstance(shape := join(numbers, shape_of(numbers, slot.get()), old), Shape):
                    shapes[slot] = widen(numbers, shape)
        return shapes


class _Attempt:
    """One try at a loop of the kernel, with a register of some shape for each carried variable."""

    def __init__(self, loops: Loops, node: Loop, shapes: dict[Slot, Shape | Unusable]) -> None:
        self.loops, self.node, self.shapes, self.needed = loops, node, shapes, dict(shapes)
        self.walk, self.paths, self.numbers = loops.walk, loops.paths, loops.numbers
        self.heads: dict[Slot, Any] = {}
        self.inner: list[Node] = []

    def build(self, counted: Counted | None) -> bool:
        """Builds the loop, and gives whether the shapes held. If not, `needed` has better ones."""
        head, loops = Node("loop", None), self.paths.routine.loops
        depth = len(loops)
        try:
            return self._build(counted, head)
        finally:
            del loops[depth:]

    def _build(self, counted: Counted | None, head: Node) -> bool:
        walk, paths, node, routine = self.walk, self.paths, self.node, self.paths.routine
        walk.at(node)
        counter = _Counter(self.numbers, counted) if counted else None
        self._enter()
        self.after = paths.label("endloop")
        self.ended = ended = paths.label("else") if node.orelse else self.after
        # A carried register changes after the paths part, so none may rely on an early copy.
        self.after.origin = ended.origin = None
        location, merge = caller_location(), ended.node
        if counter and (guard := counter.range.guard()) is not True:
            paths.arrive(ended)
            paths.start(paths.branch(guard, merge, merge), "loop")
            self.inner.append(merge := Node("endloop", location))
        head.location, latch = location, Node("latch", location)
        routine.loops.append(head)
        head.merges, head.unroll = (merge, latch), counted.unroll if counted else None
        routine.go([head], (), location)
        paths.start(head, "loop")
        mark = len(paths.trail)
        if not node.orelse:
            self.after.entrance = merge
        if counter and counted and isinstance(node, ast.For):
            walk.assign(node.target, counted.item(counter.value))
        elif isinstance(node, ast.While) and not self._test(node, merge):
            routine.nodes.append(latch)
            return True
        again = paths.label("latch")
        again.node = latch
        if not self.loops._pass(node, self.after, again):
            routine.nodes.append(latch)
            return True
        changes = paths.changes_since(mark)
        if not self._holds(changes, mark):
            return False
        self._carry(changes, keeps=counter is not None and not self.inner)
        if routine.current() is not latch:
            routine.enter(latch)
        if counter:
            flag = counter.range.advance()
            paths.close_scopes(ended.depth)  # what the body derived from a register is stale now
            paths.arrive(ended)
            routine.go([head, merge], (flag,), location)
        else:
            routine.go([head], (), location)
        return True

    def _enter(self) -> None:
        paths, moves = self.paths, []
        for slot, shape in self.shapes.items():
            self.heads[slot] = shape
            if isinstance(shape, Shape):
                self.heads[slot] = allocate(self.numbers, shape, slot.name)
                moves.append((shape, self.heads[slot], slot.get()))
        paths.copy(moves)
        for slot, head in self.heads.items():
            paths.assign(slot, head)

    def _test(self, node: ast.While, merge: Node) -> bool:
        holds, routine = self.walk.test(node.test), self.paths.routine
        if holds is True:
            return True
        self.paths.arrive(self.ended)
        if holds is False:
            routine.go([merge], (), caller_location())
            return False
        body = Node("body", caller_location())
        routine.go([body, merge], (read(self.paths.draft, holds, bool),), body.location)
        self.paths.start(body, "loop")
        return True

    def _holds(self, changes: dict[Slot, Any], mark: int) -> bool:
        """Whether the values at the end of a pass fit the registers that the pass began with."""
        numbers, paths = self.numbers, self.paths
        before = dict(reversed(paths.trail[mark:]))
        for slot, value in changes.items():
            old = before[slot]
            if isinstance(old, Unusable) or old is value:
                continue
            if not isinstance(slot.owner, Names) and paths.is_newer(slot.owner, self.after):
                continue
            shape = self.shapes.get(slot) or shape_of(numbers, old)
            needed = join(numbers, shape, shape_of(numbers, value))
            if isinstance(needed, Unusable):
                self.needed[slot] = paths.blame(needed, slot)
            elif (needed := widen(numbers, needed)) != shape:
                self.needed[slot] = needed
        return self.needed == self.shapes

    def _carry(self, changes: dict[Slot, Any], *, keeps: bool) -> None:
        """Copies each carried variable for the next pass.

        If the loop `keeps` the others, because it is sure to run, they get registers too: they may
        be views of ones that are about to change.
        """
        paths, moves, ends = self.paths, [], {}
        for slot, value in changes.items():
            shape = self.shapes.get(slot)
            if isinstance(shape, Shape):
                ends[slot] = self.heads[slot]
            elif keeps and isinstance(slot.owner, Names):
                shape = self._kept(shape_of(self.numbers, value))
                is_kept = isinstance(shape, Shape)
                ends[slot] = allocate(self.numbers, shape, slot.name) if is_kept else shape
            elif shape is not None:
                ends[slot] = shape
            if isinstance(shape, Shape):
                moves.append((shape, ends[slot], value))
        paths.copy(moves)
        for slot, end in ends.items():
            paths.assign(slot, paths.blame(end, slot) if isinstance(end, Unusable) else end)

    def _kept(self, shape: Shape | Unusable) -> Any:
        """The shape in which a thing that the last pass made outlives the loop."""
        paths = self.paths
        if isinstance(shape, Unusable) or not Reach([shape.value]).is_of_kernel:
            return shape
        if paths.is_own(shape.value) and not paths.is_newer(shape.value, self.after):
            return shape
        if shape.type:
            return vary(shape)
        if not shape.sequence:
            return Unusable("is set in a run-time loop, which only numbers, tuples and lists leave")
        parts = tuple(map(self._kept, shape.parts))
        unusable = (part for part in parts if isinstance(part, Unusable))
        return next(unusable, Shape(sequence=shape.sequence, parts=parts))

    def finish(self) -> bool:
        paths = self.paths
        goes_on = paths.place(self.ended, self.inner, always=True)
        if self.ended is self.after:
            return goes_on
        if goes_on and self.walk.run(self.node.orelse):
            paths.jump(self.after)
        return paths.place(self.after)


class _Counter:
    """The counter of a loop of the kernel, which is a Python int if its bounds are."""

    def __init__(self, numbers: Numbers, counted: Counted) -> None:
        given = [numbers.counted(plain(x)) for x in (counted.start, counted.stop, counted.step)]
        given = given if counted.type else list(map(numbers.signed, given))
        known = [numbers.bounds(x) or _typed_bounds(x) for x in given]
        if any(bounds.type.is_float for bounds in known):
            raise misuse("a range counts in integers, not floats; write int(x)")
        start, stop, step = known
        ends = start, stop
        typed = [x.type for x in given[:2] if numbers.bounds(x) is None]
        low = start.low if step.low >= 0 else min(start.low, stop.low + 1)
        high = max(stop.high - 1, start.high if step.low < 0 else low)
        is_signed = min(start.low, stop.low) < 0 or (step.low < 0 and isinstance(given[2], Value))
        is_wide = any(bounds.type.size == 8 for bounds in known)
        if is_signed and any(b.literal and not b.fits(i32) for b in ends):
            is_wide = True
        type = i64 if is_wide else i32
        type = counted.type or (type if is_signed else type.unsigned)
        if counted.type:
            given[:2] = (numbers.adopt(x, type) for x in given[:2])
        first, last, stride = (
            numbers.convert(x, type) if isinstance(x, Value) else x for x in given
        )
        self.range = Range(numbers.draft, first, last, stride, type)
        value = Value(numbers.draft, type, self.range.counter._source)
        assert isinstance(value._source, Use)
        value._source.cell.name = ""  # it takes that of the loop's variable
        self.value: Value = value
        if not counted.type and all(t in (u8, u16, u32) for t in typed):
            literal = start.literal and stop.literal and step.literal
            self.value = numbers.make(value, Bounds(type, low, high, literal))


def _typed_bounds(bound: Any) -> Bounds:
    if not isinstance(bound, Value):
        raise misuse(f"a range takes integers, not {bound!r}")
    if bound.type.is_float:  # type: ignore[union-attr]
        raise misuse(f"a range counts in integers, not {spell(bound.type)}; write int(x)")
    type: Any = bound.type
    return Bounds(type, -math.inf if type.is_signed else 0, math.inf, literal=False)


@functools.lru_cache(1024)
def _names_assigned(node: Loop) -> list[str]:
    return assigned_names([node.target if isinstance(node, ast.For) else node.test, *node.body])
