"""Range analysis of integers, and the bounds checks that an `index` instruction then needs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple, cast

from ir import opcodes
from ir.analysis.lanes import key_of
from ir.analysis.values import PerProgram, Values, is_bare
from ir.analysis.worklist import Worklist
from ir.blocks import Branch
from ir.folding import shift_count
from ir.identities import NEGATED, SWAPPED
from ir.instruction import Instruction, PredicateMode
from ir.mixed_types import is_modified
from ir.opcodes import INDEX
from ir.operands import PACKED, Imm, Operand, Typed, VReg, typed
from ir.program import Program
from ir.types import Type, i32, u32

_EXACT_ROUNDS = 2  # how often a block parameter may grow before it is widened
_MOST_LIMITS = 8  # how many limits are kept for one value


class Bound(NamedTuple):
    """How great an integer can be, and how many of its low bits are zero, in every lane."""

    greatest: int  # taken as unsigned
    zeros: int  # low bits


class _Limit(NamedTuple):
    """An upper limit on a value, which a branch has shown to hold along one edge."""

    source: int
    target: int
    greatest: int
    signed: bool


def split_constant(values: Values, operand: Operand) -> tuple[Operand | None, int]:
    """A base and a constant whose sum wraps to the integer `operand`.

    With a base, the constant is signed. With none, it is the operand's unsigned value.
    """
    base = cast("Typed", operand)
    type, constant = base.type, 0
    if is_modified(base):
        return operand, 0
    while (step := values.definition(base)) and is_bare(step):
        sources = typed(step.sources)
        if not all(map(values.is_stable, sources)):
            break
        if step.opcode is opcodes.MOV:
            base = sources[0]
        elif step.opcode not in (opcodes.ADD, opcodes.SUB) or sources[0].type.is_float:
            break
        elif isinstance(sources[1], Imm):
            base = sources[0]
            constant += sources[1].bits if step.opcode is opcodes.ADD else -sources[1].bits
        elif isinstance(sources[0], Imm) and step.opcode is opcodes.ADD:
            base, constant = sources[1], constant + sources[0].bits
        else:
            break
    if isinstance(base, Imm):
        return None, (base.bits + constant) & type.all_ones
    return base if base.type is type else base.view(type), int(type.signed.from_bits(constant))


class Bounds(metaclass=PerProgram):
    """The bound of each integer SSA value of a program."""

    def __init__(self, program: Program) -> None:
        self._values = values = Values(program)
        self._size, self._width = program.workgroup_size, program.width
        self._invocations = program.invocations
        self._local_ids = {
            (entry.index, entry.offset): size
            for entry, size in zip(program.payload.local_ids, self._size, strict=True)
            if isinstance(entry, VReg) and entry.index in values.invariants
        }
        self._bounds: dict[int, Bound] = {}
        self._limits: dict[int, list[_Limit]] = {}
        self._arguments: dict[
            int, list[tuple[Operand, int]]
        ] = {}  # with the block that passes each
        self._find_edges(program)
        self._solve(program)

    def of(self, operand: Operand, block: int | None = None) -> Bound:
        """The bound of an operand.

        With `block`, a place in the layout, it heeds the comparisons on the way there.
        """
        seen = cast("Typed", operand)
        type = seen.type
        if isinstance(seen, Imm):
            return Bound(seen.bits, (seen.bits & -seen.bits or 1 << type.bits).bit_length() - 1)
        if isinstance(seen, VReg) and not (seen.negate or seen.absolute):
            if bound := self._bounds.get(seen.index):
                if block is not None and seen.index in self._limits:
                    return self._apply_limits(seen, bound, block, None)
                return bound
            size = self._local_ids.get((seen.index, seen.offset))
            if size and type.size == 2 and seen.region == PACKED:
                return _bound(size - 1, 0, type)
        return Bound(type.all_ones, 0)

    def _apply_limits(self, value: VReg, bound: Bound, block: int, target: int | None) -> Bound:
        graph, greatest = self._values.graph, bound.greatest
        for limit in self._limits.get(value.index, ()):
            holds = (limit.source, limit.target) == (block, target) or (
                len(graph.predecessors[limit.target]) == 1
                and limit.target != 0
                and graph.dominates(limit.target, block)
            )
            if holds and not (limit.signed and greatest > value.type.all_ones >> 1):
                greatest = min(greatest, limit.greatest)
        return _bound(greatest, bound.zeros, value.type)

    def _find_edges(self, program: Program) -> None:
        graph = self._values.graph
        for number in graph.order:
            block, targets = program.blocks[number], graph.successors[number]
            for edge, target in zip(block.edges, targets, strict=True):
                parameters = program.blocks[target].parameters
                for parameter, argument in zip(parameters, edge.arguments, strict=True):
                    self._arguments.setdefault(key_of(parameter), []).append((argument, number))
            branch = block.terminator
            if not isinstance(branch, Branch) or targets[0] == targets[1]:
                continue
            if branch.predicate.mode is PredicateMode.lane:
                for target, taken in zip(targets, (True, False), strict=True):
                    holds = taken != branch.predicate.invert
                    for value, greatest in self._implied(branch.predicate.flag, holds, 3):
                        limits = self._limits.setdefault(value.index, [])
                        if len(limits) < _MOST_LIMITS:
                            limits.append(_Limit(number, target, greatest, value.type.is_signed))

    def _implied(self, flag: Operand, holds: bool, depth: int) -> Iterator[tuple[VReg, int]]:
        """The values that a flag limits, each with its greatest where the flag is `holds`."""
        test = self._values.definition(flag)
        if test is None or not depth or not is_bare(test):
            return
        if test.opcode is opcodes.FLAG_NOT:
            yield from self._implied(test.sources[0], not holds, depth - 1)
        elif test.opcode is (opcodes.FLAG_AND if holds else opcodes.FLAG_OR):
            for source in test.sources:
                yield from self._implied(source, holds, depth - 1)
        elif test.modifier and (condition := test.modifier.condition.value) in SWAPPED:
            value, limit = test.sources
            if isinstance(value, Imm):
                value, limit, condition = limit, value, SWAPPED[condition]
            condition = condition if holds else NEGATED[condition]
            if isinstance(value, VReg) and isinstance(limit, Imm) and limit.type.is_integer:
                greatest = int(limit.value) - (condition == "lt")
                if condition in ("lt", "le") and greatest >= 0 and self._values.is_value(value):
                    yield value, greatest

    def _solve(self, program: Program) -> None:
        """Grows the bounds from nothing, until no definition gives more than its bound."""
        values = self._values
        results: list[VReg] = []
        readers: dict[int, list[int]] = {}
        for number in values.graph.order:
            block = program.blocks[number]
            defined = [
                (parameter, [argument for argument, _ in self._arguments[parameter.index]])
                for parameter in block.parameters
                if isinstance(parameter, VReg)
            ]
            defined += [(r, list(i.sources)) for i in block.instructions for r in i.results]  # type: ignore[misc]
            for result, sources in defined:
                if type(result) is VReg and result.index in values.definitions:
                    for source in sources:
                        readers.setdefault(key_of(source), []).append(len(results))
                    results.append(result)
        queue = Worklist(range(len(results)))
        rounds = [0] * len(results)
        for at in queue:
            result = results[at]
            old, step = self._bounds.get(result.index), values.definitions[result.index]
            if step is None:
                new = self._join_arguments(result, widen=rounds[at] > _EXACT_ROUNDS)
            elif result.type.is_float and step.opcode is not opcodes.MOV:
                new = Bound(result.type.all_ones, 0)
            else:
                new = _bound(*self._result_bound(step, result), result.type)
            if old:
                new = Bound(max(old.greatest, new.greatest), min(old.zeros, new.zeros))
            if new != old:
                self._bounds[result.index] = new
                rounds[at] += 1
                for reader in readers.get(result.index, ()):
                    queue.add(reader)

    def _join_arguments(self, parameter: VReg, widen: bool) -> Bound:
        type, def_block = parameter.type, self._values.def_blocks[parameter.index]
        greatest, zeros, stops = 0, type.bits, [type.all_ones >> 1, type.all_ones]
        for argument, block in self._arguments[parameter.index]:
            if not (isinstance(argument, VReg) and self._values.is_value(argument)):
                bound = self.of(argument)
            elif argument.index in self._bounds:
                bound = self._apply_limits(argument, self._bounds[argument.index], block, def_block)
                stops += [limit.greatest for limit in self._limits.get(argument.index, ())]
            else:
                continue  # it comes round a loop, and has no bound yet
            greatest, zeros = max(greatest, bound.greatest), min(zeros, bound.zeros)
        if widen and greatest > self._bounds[parameter.index].greatest:
            greatest = min(stop for stop in stops if stop >= greatest)
        return _bound(greatest, zeros, type)

    def _result_bound(self, step: Instruction, result: VReg) -> tuple[int, int]:
        """The greatest value and the zero bits of a result.

        The value is past its type's range if the result may wrap.
        """
        name, type = step.opcode.name, result.type
        sources = typed(step.sources)
        if name in _RULES and is_bare(step):
            def_block = self._values.def_blocks[result.index]
            numbers = sources[1:] if name == "select" else sources
            return _RULES[name](
                type, numbers[-1], *[self.of(source, def_block) for source in numbers]
            )
        if name == "index" and is_bare(step):
            return self._index_bound(self._values.def_blocks[result.index], *sources[:4])
        threads = -(-self._invocations // self._width)
        if name == "local_id":
            return self._size[cast("Imm", sources[0]).bits] - 1, 0
        greatest = {
            "local_index": self._invocations - 1,
            "subgroup_id": threads - 1,
            "subgroup_lane": self._width - 1,
            "subgroup_size": self._width,
            "num_subgroups": threads,
            "ballot": (1 << self._width) - 1,
        }
        return greatest.get(name, type.all_ones), 0

    def _index_bound(
        self, def_block: int, base: Typed, index: Typed, length: Typed, stride: Typed
    ) -> tuple[int, int]:
        a, b, d = (self.of(source, def_block) for source in (base, index, stride))
        greatest = a.greatest + b.greatest * d.greatest
        is_inside = isinstance(length, Imm) and b.greatest < length.bits
        if not is_inside or _may_be_negative(index.type, b) or greatest > u32.all_ones:
            return u32.all_ones, 0
        return greatest, min(a.zeros, b.zeros + d.zeros)


def _bound(greatest: int, zeros: int, type: Type) -> Bound:
    greatest = min(greatest, type.all_ones) >> zeros << zeros
    return Bound(greatest, zeros if greatest else type.bits)


def _count(type: Type, count: Operand) -> int | None:
    return shift_count(count, type) if isinstance(count, Imm) else None


def _may_be_negative(type: Type, *bounds: Bound) -> bool:
    return type.is_signed and any(bound.greatest > type.highest for bound in bounds)


def _either(type: Type, last: Operand, a: Bound, b: Bound) -> tuple[int, int]:
    return max(a.greatest, b.greatest), min(a.zeros, b.zeros)


def _min(type: Type, last: Operand, a: Bound, b: Bound) -> tuple[int, int]:
    pick = max if _may_be_negative(type, a, b) else min
    return pick(a.greatest, b.greatest), min(a.zeros, b.zeros)


def _max(type: Type, last: Operand, a: Bound, b: Bound) -> tuple[int, int]:
    greatest, zeros = _either(type, last, a, b)
    negative = _may_be_negative(type, a) and _may_be_negative(type, b)
    return greatest if negative else min(greatest, type.highest), zeros


def _or(type: Type, last: Operand, a: Bound, b: Bound) -> tuple[int, int]:
    filled = (1 << max(a.greatest, b.greatest).bit_length()) - 1
    return min(filled, a.greatest + b.greatest), min(a.zeros, b.zeros)


def _shl(type: Type, last: Operand, a: Bound, b: Bound) -> tuple[int, int]:
    if (count := _count(type, last)) is None:
        return a.greatest << min(b.greatest, 63), a.zeros
    return a.greatest << count, a.zeros + count


def _shr(type: Type, last: Operand, a: Bound, b: Bound) -> tuple[int, int]:
    if (count := _count(type, last)) is None:
        return a.greatest, 0
    return a.greatest >> count, max(a.zeros - count, 0)


def _asr(type: Type, last: Operand, a: Bound, b: Bound) -> tuple[int, int]:
    return (type.all_ones, 0) if a.greatest > type.all_ones >> 1 else _shr(type, last, a, b)


def _quotient(type: Type, last: Operand, a: Bound, b: Bound) -> tuple[int, int]:
    known = isinstance(last, Imm) and last.bits and not _may_be_negative(type, a, b)
    return a.greatest // b.greatest if known else type.all_ones, 0


def _remainder(type: Type, last: Operand, a: Bound, b: Bound) -> tuple[int, int]:
    if not (isinstance(last, Imm) and last.bits) or _may_be_negative(type, a, b):
        return type.all_ones, 0
    return min(a.greatest, b.greatest - 1), min(a.zeros, b.zeros)


def _mul_high(type: Type, last: Operand, a: Bound, b: Bound) -> tuple[int, int]:
    greatest = a.greatest * b.greatest >> type.bits
    return type.all_ones if _may_be_negative(type, a, b) else greatest, 0


def _convert(type: Type, last: Typed, a: Bound) -> tuple[int, int]:
    if last.type.is_float:
        return type.all_ones, 0
    return type.all_ones if _may_be_negative(last.type, a) else a.greatest, a.zeros


# From the result's type, the last source, and the bounds of the sources that are not flags.
_RULES: dict[str, Callable[..., tuple[int, int]]] = {
    "mov": lambda type, last, a: a,
    "convert": _convert,
    "select": _either,
    "add": lambda type, last, a, b: (a.greatest + b.greatest, min(a.zeros, b.zeros)),
    "sub": lambda type, last, a, b: (type.all_ones, min(a.zeros, b.zeros)),
    "mul": lambda type, last, a, b: (a.greatest * b.greatest, a.zeros + b.zeros),
    "mul_high": _mul_high,
    "min": _min,
    "max": _max,
    "and": lambda type, last, a, b: (min(a.greatest, b.greatest), max(a.zeros, b.zeros)),
    "or": _or,
    "xor": _or,
    "shl": _shl,
    "shr": _shr,
    "asr": _asr,
    "quotient": _quotient,
    "remainder": _remainder,
    "count_ones": lambda type, last, a: (type.bits, 0),
    "leading_zeros": lambda type, last, a: (type.bits, 0),
    "trailing_zeros": lambda type, last, a: (type.bits, 0),
}


# The checks of an `index`

OFFSETS = 1 << 32


class Reach(NamedTuple):
    """The range of an offset, in the lanes whose indices are all in bounds."""

    least: int
    greatest: int
    zeros: int  # low bits


class Tests(NamedTuple):
    """The checks under which `base + index * stride`, computed in 32 bits, is an `index`'s result.

    They take the index as a u32: a narrow one is extended, and a 64-bit one is saturated.
    """

    limit: int | None  # the index is below this constant
    length: bool  # the index is below the length, which is not a constant
    product: bool  # index * stride does not overflow
    sum: bool  # nor does adding the base
    reach: Reach

    @property
    def are_needed(self) -> bool:
        return self.limit is not None or self.length or self.product or self.sum


class Indices:
    """Finds the checks that each `index` instruction needs, given the ranges of its sources."""

    def __init__(self, program: Program) -> None:
        self._values, self._bounds = Values(program), Bounds(program)

    def chain(self, offset: Operand) -> tuple[Operand, list[Instruction]]:
        """The base of an offset, and the `index` instructions that lead from it, first to last.

        Their sources can be read wherever the offset can.
        """
        steps: list[Instruction] = []
        while (step := self._values.definition(offset)) and step.opcode is INDEX:
            if not (is_bare(step) and all(map(self._values.is_stable, step.sources))):
                break
            steps.append(step)
            offset = step.sources[0]
        return offset, steps[::-1]

    def is_written_once(self, result: Operand) -> bool:
        return self._values.is_value(result)

    def reach(self, base: Operand) -> Reach:
        """The range of an operand that is used as an offset with no check."""
        return Reach(base.bits if isinstance(base, Imm) else 0, *self._bounds.of(base))

    def greatest_index(self, step: Instruction) -> int:
        """The greatest index of an instruction, as the u32 that the checks compare."""
        index = typed(step.sources)[1]
        greatest = self._bounds.of(
            index, self._values.def_blocks.get(key_of(step.results[0]))
        ).greatest
        return u32.all_ones if greatest > index.type.highest else min(greatest, u32.all_ones)

    def tests(self, step: Instruction, base: Reach, end: int = OFFSETS) -> Tests:
        """The checks that one `index` needs. They may also refuse any result from `end` on."""
        index, length, stride = typed(step.sources)[1:4]
        limit = self._bounds.of(length).greatest
        if index.type.is_signed and index.type.size <= i32.size:
            limit = min(limit, int(i32.highest) + 1)
        if isinstance(stride, Imm) and stride.bits:
            limit = min(limit, max(-((base.least - end) // stride.bits), 0))
        greatest, (widest, zeros) = self.greatest_index(step), self._bounds.of(stride)
        furthest = max(min(greatest, limit - 1), 0) * widest
        zeros = min(base.zeros, self._bounds.of(index).zeros + zeros)
        return Tests(
            limit=limit if greatest >= limit else None,
            length=not isinstance(length, Imm),
            product=furthest >= OFFSETS,
            sum=base.greatest > 0 and base.greatest + furthest >= OFFSETS,
            reach=Reach(base.least, min(base.greatest + furthest, u32.all_ones), zeros),
        )

    def chain_tests(self, offset: Operand, end: int = OFFSETS) -> tuple[list[Tests], Reach]:
        """The checks for each step of an offset's `chain`, and the range of the whole."""
        base, steps = self.chain(offset)
        found, reach = [], self.reach(base)
        for step in steps:
            found.append(self.tests(step, reach, end))
            reach = found[-1].reach
        return found, reach
