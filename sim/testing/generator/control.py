"""Random control flow that always ends, and whose barriers every invocation reaches."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import attrs

import ir
from ir.blocks import Terminator
from ir.instruction import Condition
from ir.types import u32
from sim.testing.generator import arithmetic, arrays, counting, idioms, images, machine, memory
from sim.testing.generator.choices import Feature
from sim.testing.generator.draft import Array, Index, Item, Kind, ProgramDraft, kind_of

_DEEPEST = 4
_MOST_TURNS = 3  # of a loop; all ones in binary, so that it also serves as a mask
_MOST_FILLER = 4
_MOST_COUNTED_TURNS = 128  # of counted loops that hold one another, all told

# Statements of one block: how often each is drawn, and what it needs.
_SIMPLE: list[tuple[int, Feature, Callable[[ProgramDraft], None]]] = [
    (14, Feature.NONE, arithmetic.operation),
    (2, Feature.NONE, arithmetic.comparison),
    (1, Feature.NONE, arithmetic.flag_operation),
    (1, Feature.NONE, arithmetic.reinterpretation),
    (1, Feature.NONE, arithmetic.system_value),
    (2, Feature.NONE, arithmetic.parallel_copy),
    (1, Feature.UNSET, arithmetic.unset),
    (2, Feature.NONE, memory.read_input),
    (1, Feature.NONE, memory.input_length),
    (2, Feature.NONE, memory.own_element),
    (3, Feature.NONE, memory.slot_access),
    (1, Feature.NONE, memory.surface_access),
    (1, Feature.NONE, memory.leader_store),
    (2, Feature.NEIGHBOURS, memory.neighbouring_loads),
    (2, Feature.NEIGHBOURS, memory.neighbouring_stores),
    (1, Feature.SHARED, memory.fence),
    (2, Feature.ATOMICS, memory.commutative_atomic),
    (2, Feature.ORDERED_ATOMICS, memory.ordered_atomic),
    (5, Feature.IMAGES, images.read_image),
    (8, Feature.IMAGES, images.sample_image),
    (8, Feature.IMAGES, images.own_texel),
    (2, Feature.IMAGES | Feature.ATOMICS, images.image_total),
    (6, Feature.SUBGROUPS, arithmetic.subgroup_operation),
    (1, Feature.SUBGROUPS, arithmetic.system_value),
    (24, Feature.MACHINE, machine.operation),
    (2, Feature.MACHINE, machine.flag_operation),
    (3, Feature.MACHINE, machine.message),
    (1, Feature.MACHINE, machine.payload_value),
    (10, Feature.IDIOMS, idioms.idiom),
    (2, Feature.IDIOMS, idioms.division),
    (2, Feature.COUNTED_LOOPS, arrays.walk_input),
    (1, Feature.COUNTED_LOOPS, arrays.walk_own),
]
_WALKS = (arrays.private_access, arrays.private_access, arrays.walk_input, arrays.walk_own)


@attrs.frozen
class StatementContext:
    """What a statement may do where it stands."""

    convergent: bool  # the whole workgroup is here, so barriers may be, and exits may not
    depth: int = 0
    exits: tuple[Callable[[], ir.Edge], ...] = ()  # break and continue
    leave: Callable[[], Terminator] | None = None  # an early return
    exchange: Callable[[ProgramDraft], None] | None = None  # the shared access that is safe here


@attrs.frozen
class _Function:
    """A function that has been generated, and so can be called."""

    symbol: ir.Symbol
    parameters: list[Kind]
    results: list[Kind]
    convergent: bool


class ControlFlow:
    """Generates lists of statements, and the branches, loops and functions that hold them."""

    def __init__(self, draft: ProgramDraft, statements: int) -> None:
        self.draft, self.builder, self.choices = draft, draft.builder, draft.choices
        self._statements_left = statements
        self._function: ir.Symbol | None = None
        self._functions: list[_Function] = []
        self._names = 0
        self._turns_left = _MOST_COUNTED_TURNS
        self._simple = [
            statement
            for weight, needs, statement in _SIMPLE
            if draft.has(needs)
            for _ in range(weight)
        ]

    def statements(self, context: StatementContext, average: int = 3) -> None:
        while self._statements_left > 0 and self.choices.more(average):
            self._statements_left -= 1
            if context.exchange and self.choices.one_in(3):
                context.exchange(self.draft)
            elif context.depth < _DEEPEST and self.choices.one_in(3):
                inner = attrs.evolve(context, depth=context.depth + 1)
                self.choices.pick(self._constructs(context))(inner)
            elif self.draft.inductions() and self.choices.one_in(3):
                self.choices.pick(_WALKS)(self.draft)
            else:
                self.choices.pick(self._simple)(self.draft)

    def filler(self, depth: int) -> None:
        """Emits a few statements that every lane comes out of, even if the program is full."""
        left, self._statements_left = self._statements_left, _MOST_FILLER
        self.statements(StatementContext(convergent=False, depth=depth), average=1)
        self._statements_left = left

    @contextlib.contextmanager
    def repeated(self, number: ir.VReg) -> Iterator[ir.VReg]:
        """Emits a loop of one to four turns, by the low bits of `number`, and gives its counter."""
        draft = self.draft
        last = draft.compute("and", u32, number, _MOST_TURNS)
        counter = draft.compute("mov", u32, 0)
        header, latch, merge = self._block("loop"), self._block("next"), self._block("done")
        self._end(ir.Jump(header))
        # A compiler would unroll so few turns, and the later passes would never meet the shape.
        self.builder.set_merge(header, ir.LoopMerge(merge, latch, unroll=1))
        body = self._block("turn")
        self._enter(header)
        self._end(ir.Jump(body))
        self._enter(body)
        with draft.scope():
            draft.scopes[-1].counters.append(counter)
            yield counter
        self._end(ir.Jump(latch))
        self._enter(latch)
        draft.emit("add", counter, counter, ir.Imm.of(1))
        self._end(ir.Branch(draft.compare(Condition.le, counter, last), header, merge))
        self._enter(merge)

    def either(self, number: ir.VReg, *arms: Callable[[], None]) -> None:
        """Runs the first arm where `number` is odd, and the second, if there is one, elsewhere."""
        draft = self.draft
        is_odd = draft.compare(Condition.ne, draft.compute("and", u32, number, 1), ir.Imm.of(0))
        self._choose(is_odd, *arms)

    def _choose(self, flag: ir.VFlag, *arms: Callable[[], None]) -> None:
        draft = self.draft
        merge, blocks = self._block("merge"), [self._block("arm") for _ in arms]
        self.builder.set_merge(draft.block, ir.SelectionMerge(merge))
        self._end(ir.Branch(flag, *[*blocks, merge][:2]))
        for block, arm in zip(blocks, arms, strict=True):
            self._enter(block)
            with draft.scope():
                arm()
            self._end(ir.Jump(merge))
        self._enter(merge)

    def _constructs(self, context: StatementContext) -> list[Callable[[StatementContext], None]]:
        has = self.draft.has
        constructs: list[Callable[[StatementContext], None]] = [
            self._selection,
            self._loop,
            self._selection,
        ]
        constructs += [self._exit] * 2 * bool(context.exits)
        constructs += [self._call] * has(Feature.CALLS)
        constructs += [self._tangle] * has(Feature.UNSTRUCTURED)
        if has(Feature.COUNTED_LOOPS):
            constructs += [self._array_loop] * 3 + [self._range_check]
        return constructs + [self._exchange] * 2 * context.convergent

    def _name(self, stem: str) -> str:
        self._names += 1
        return f"{stem}{self._names}"

    def _block(self, name: str, parameters: Sequence[Item] = ()) -> str:
        return self.builder.add_block(name, parameters, function=self._function)

    def _enter(self, block: str) -> None:
        self.builder.move_to_end(block)
        self.draft.block = block

    def _end(self, terminator: Terminator) -> None:
        self.builder.set_terminator(self.draft.block, terminator)

    def _parameters(self) -> list[Item]:
        kinds: list[Kind] = []
        while len(kinds) < 4 and self.choices.more(1):
            kinds.append(kinds[-1] if kinds and self.choices.below(2) else self.draft.kind())
        return [self.draft.new(kind) for kind in kinds]

    def _edge(self, target: str, parameters: Sequence[Item]) -> ir.Edge:
        return ir.Edge(target, [self.draft.source(kind_of(item)) for item in parameters])

    def _condition(self, *, uniform: bool = False) -> ir.Predicate:
        draft = self.draft
        if uniform or self.choices.one_in(5):
            bit = draft.compute("and", u32, draft.uniform_number(), 1)
            return ir.Predicate(draft.compare(Condition.eq, bit, ir.Imm.of(0)))
        if draft.has(Feature.MACHINE) and self.choices.one_in(2):
            return machine.predicate(draft)
        if self.choices.below(2):
            type = draft.type()
            return ir.Predicate(
                draft.compare(Condition.lt, draft.register(type), draft.source(type))
            )
        return draft.predicate()

    def _inside(self, context: StatementContext) -> StatementContext:
        """The context in a construct, which may or may not keep the workgroup together."""
        return attrs.evolve(context, convergent=context.convergent and self.choices.one_in(2))

    def _selection(self, context: StatementContext) -> None:
        context = self._inside(context)
        condition, parameters = self._condition(uniform=context.convergent), self._parameters()
        merge = self._block("merge", parameters)
        arms = [self._block(name) for name in ("then", "else")[: 1 + self.choices.below(2)]]
        otherwise = arms[1] if len(arms) > 1 else self._edge(merge, parameters)
        self.builder.set_merge(self.draft.block, ir.SelectionMerge(merge))
        self._end(ir.Branch(condition, arms[0], otherwise))
        for arm in arms:
            self._enter(arm)
            with self.draft.scope():
                self.statements(context)
                may_escape = arm == arms[0]  # the other way keeps the merge block in reach
                if may_escape and context.exits and self.choices.one_in(3):
                    terminator: Terminator = ir.Jump(self.choices.pick(context.exits)())
                elif may_escape and context.leave and self.choices.one_in(5):
                    terminator = context.leave()
                else:
                    terminator = ir.Jump(self._edge(merge, parameters))
            self._end(terminator)
        self._enter(merge)
        self.draft.declare(*parameters)

    def _exit(self, context: StatementContext) -> None:
        """Emits a break or continue straight from a branch."""
        self._leave_if(self._condition(), self.choices.pick(context.exits)())

    def _leave_if(self, condition: ir.Predicate, edge: ir.Edge) -> None:
        rest = self._block("rest")
        self._end(ir.Branch(condition, edge, rest))
        self._enter(rest)

    def _loop(self, context: StatementContext) -> None:
        draft, choices, context = self.draft, self.choices, self._inside(context)
        turns: ir.Imm | ir.VReg = ir.Imm.of(1 + choices.below(_MOST_TURNS))
        if choices.below(3):
            number = draft.uniform_number() if context.convergent else draft.register(u32)
            turns = draft.compute("and", u32, number, _MOST_TURNS)
        carried, results, tests_first = self._parameters(), self._parameters(), choices.one_in(2)
        counter = draft.compute("mov", u32, 0)
        header, merge = self._block("loop", carried), self._block("done", results)
        latch = self._block("next")
        self._end(ir.Jump(self._edge(header, carried)))
        self.builder.set_merge(header, ir.LoopMerge(merge, latch))
        done = partial(self._edge, merge, results)

        # What the header defines outlives the loop, with the value of each lane's last turn.
        self._enter(header)
        draft.declare(*carried)
        draft.scopes[-1].counters.append(counter)
        self.statements(attrs.evolve(context, depth=_DEEPEST), average=1)
        body = self._block("turn")
        if tests_first:
            self._end(ir.Branch(draft.compare(Condition.lt, counter, turns), body, done()))
        else:
            self._end(ir.Jump(body))
        self._enter(body)
        with draft.scope():
            exits = () if context.convergent else (done, partial(ir.Edge, latch))
            self.statements(attrs.evolve(context, exits=exits), average=4)
        self._end(ir.Jump(latch))
        self._enter(latch)
        draft.emit("add", counter, counter, ir.Imm.of(1))
        again = ir.Edge(header, arithmetic.shuffle_sources(draft, carried))
        if tests_first:
            self._end(ir.Jump(again))
        else:
            self._end(ir.Branch(draft.compare(Condition.lt, counter, turns), again, done()))
        self._enter(merge)
        draft.declare(*results)

    @contextlib.contextmanager
    def _counted(
        self, count: counting.Count, *, uniform: bool
    ) -> Iterator[tuple[ir.VReg, str, str]]:
        """Emits a counted loop. Gives its counter, and the targets of a break and a continue."""
        draft = self.draft
        start, step, limit = count.operands(draft, uniform)
        counter = draft.compute("mov", count.type, start)
        header, body = self._block("count"), self._block("turn")
        latch, merge = self._block("next"), self._block("done")
        self._end(ir.Jump(header))
        unroll = self.choices.pick((0, 1, 2, 3, 4, 0)) if self.choices.one_in(5) else None
        self.builder.set_merge(header, ir.LoopMerge(merge, latch, unroll=unroll))
        self._enter(header)
        if count.tested == "first":
            self._end(ir.Branch(count.test(draft, counter, limit), body, merge))
        else:
            self._end(ir.Jump(body))
        self._enter(body)
        with draft.scope():
            yield counter, merge, latch
        self._end(ir.Jump(latch))
        self._enter(latch)
        again = count.test(draft, counter, limit) if count.tested == "last" else None
        draft.emit(count.opcode, counter, counter, step)
        if count.tested == "next":
            again = count.test(draft, counter, limit)
        self._end(ir.Branch(again, header, merge) if again else ir.Jump(header))
        self._enter(merge)

    def _each_element(
        self, array: Array, visit: Callable[[ProgramDraft, Array, ir.VReg | ir.Imm], None]
    ) -> None:
        """Emits something for each element of an array, written out or as a loop."""
        if array.is_constant or array.length <= self.choices.below(6):
            for position in range(array.length):
                visit(self.draft, array, ir.Imm.of(position))
            return
        with self._counted(counting.Count(u32, 0, 1, array.length), uniform=True) as (counter, *_):
            self.draft.scopes[-1].inductions.append(Index(counter, 0, array.length - 1))
            visit(self.draft, array, counter)

    def _array_loop(self, context: StatementContext) -> None:
        """Emits a counted loop, often with a private array to work on, and outputs what it did."""
        draft, choices, context = self.draft, self.choices, self._inside(context)
        count, runs = counting.choose_count(draft, self._turns_left)
        turns, total = max(1, *map(len, runs)), draft.compute("mov", u32, 1)
        with draft.scope():
            scope = draft.scopes[-1]
            scope.total = total
            if choices.one_in(4 if draft.private_arrays() else 2):
                length = turns if turns <= 40 and choices.below(3) else None
                scope.arrays.append(arrays.new_private_array(draft, self._name("array"), length))
                if draft.guarded or scope.arrays[0].is_constant or choices.below(3):
                    self._each_element(scope.arrays[0], arrays.fill_element)
            follower = draft.compute("mov", u32, u32.all_ones) if choices.one_in(4) else None
            turns_left, self._turns_left = self._turns_left, self._turns_left // turns
            with self._counted(count, uniform=context.convergent) as (counter, merge, latch):
                if index := counting.as_index(counter, runs):
                    draft.scopes[-1].inductions.append(index)
                if follower:
                    draft.emit("add", follower, follower, ir.Imm.of(1))
                    draft.scopes[-1].inductions.append(Index(follower, 0, turns - 1))
                draft.scopes[-1].counters.append(draft.converted(counter, u32))
                if not index or choices.one_in(4):
                    draft.output(counter)
                exits = (partial(ir.Edge, merge), partial(ir.Edge, latch)) * (
                    not context.convergent
                )
                if exits and choices.one_in(4):
                    at = ir.Imm.of(choices.pick(max(runs, key=len) or [0]), count.type)
                    meets = draft.compare(arithmetic.condition(draft, count.type), counter, at)
                    self._leave_if(ir.Predicate(meets), choices.pick(exits)())
                (arrays.private_access if scope.arrays else choices.pick(_WALKS))(draft)
                self.statements(attrs.evolve(context, exits=exits), average=2)
            self._turns_left = turns_left
            if choices.one_in(3):
                draft.output(counter)
            if scope.arrays and not scope.arrays[0].is_constant:
                self._each_element(scope.arrays[0], arrays.output_element)
        draft.output(total)

    def _range_check(self, context: StatementContext) -> None:
        inside, access = arrays.range_check(self.draft)
        self._choose(inside, *[access] * (1 + self.draft.strays()))

    def _tangle(self, context: StatementContext) -> None:
        """Emits blocks that branch to one another at will. Each way back spends a lane's fuel."""
        draft, context = self.draft, attrs.evolve(context, convergent=False)
        fuel = draft.compute("mov", u32, _MOST_TURNS)
        parameters = [self._parameters() for _ in range(3 + self.choices.below(3))]
        blocks = [self._block("tangle", items) for items in parameters]
        for here in range(-1, len(blocks) - 1):
            with draft.scope():
                if here >= 0:
                    self._enter(blocks[here])
                    draft.declare(*parameters[here])
                    self.statements(context, average=2)
                there = self.choices.below(len(blocks))
                condition = self._condition()
                if there <= here:
                    wanted, zero = draft.builder.add_flag(), ir.Imm.of(0)
                    draft.emit("flag_mov", wanted, ir.FlagImm(False))
                    has_fuel = draft.compare(Condition.ne, fuel, zero)
                    draft.emit("flag_mov", wanted, has_fuel, predicate=condition)
                    draft.emit("sub", fuel, fuel, ir.Imm.of(1), predicate=wanted)
                    condition = ir.Predicate(wanted)
                edges = [self._edge(blocks[n], parameters[n]) for n in (there, here + 1)]
            self._end(ir.Branch(condition, *edges))
        self._enter(blocks[-1])
        draft.declare(*parameters[-1])

    def _exchange(self, context: StatementContext) -> None:
        exchange = memory.Exchange.open(self.draft, self._name("exchange"))
        self.statements(attrs.evolve(context, exchange=exchange.write), average=2)
        self.draft.emit("barrier", ())
        exchange.read(self.draft)
        self.statements(attrs.evolve(context, exchange=exchange.read), average=2)
        self.draft.emit("barrier", ())

    def _call(self, context: StatementContext) -> None:
        # Only a finished function can be called, so none is recursive.
        known = [f for f in self._functions if context.convergent or not f.convergent]
        if known and self.choices.one_in(2):
            function = self.choices.pick(known)
        else:
            function = self._define(self._inside(context))
        arguments = [self.draft.source(kind) for kind in function.parameters]
        results = [self.draft.new(kind) for kind in function.results]
        self.draft.emit("call", results, function.symbol, *arguments)
        self.draft.declare(*results)

    def _define(self, context: StatementContext) -> _Function:
        draft, parameters = self.draft, self._parameters()
        results = [draft.kind() for _ in range(self.choices.below(3))]
        caller = (self._function, draft.block, draft.scopes)
        symbol = self._function = self.builder.add_function(self._name("function"), results)
        draft.block, draft.scopes = self._block("start", parameters), [draft.scopes[0]]

        def leave() -> Terminator:
            return ir.Return([draft.source(kind) for kind in results])

        with draft.scope():
            draft.declare(*parameters)
            convergent = context.convergent
            self.statements(
                StatementContext(convergent, context.depth, leave=None if convergent else leave)
            )
            terminator = leave()
        self._end(terminator)
        self._function, draft.block, draft.scopes = caller
        self._functions.append(_Function(symbol, [*map(kind_of, parameters)], results, convergent))
        return self._functions[-1]
