"""If-conversion of machine instructions: a short arm runs under its branch's flag.

Messages, and writes that other lanes could see, get the predicate. The rest runs in all lanes.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence

import attrs

import ir
from gen9.machine.selection import MATH_FUNCTIONS
from ir.analysis.footprints import Footprint, footprints_of
from ir.analysis.lanes import storage_key
from ir.analysis.values import PURE
from ir.instruction import Condition, PredicateMode
from ir.message import MessageKind
from ir.opcodes import BARRIER, CMP, MAX, MIN, SELECT, SURFACE_MESSAGE
from ir.operands import Operand
from ir.passes.rewrite import with_blocks, with_operands
from ir.passes.unreachable import with_valid_merges

# The instructions of an arm. Its branches cost two, but a thread with no lane in it skips it.
_MOST_IF_RARE, _MOST = 2, 10
_FLAGGED = frozenset((SELECT, MIN, MAX, CMP))  # their one flag field is taken
_VIRTUAL = (ir.VReg, ir.VFlag, ir.Imm, ir.Null, ir.Span, ir.Surface, ir.Message)

_Code = Sequence[ir.Instruction]


def _takes_predicate(step: ir.Instruction) -> bool:
    """Whether a predicate can keep an instruction from lanes as the execution mask does."""
    if step.no_mask or step.predicate or step.modifier:
        return False
    if step.opcode is not SURFACE_MESSAGE:
        return step.opcode in PURE and step.opcode not in _FLAGGED
    message = step.sources[1]
    assert isinstance(message, ir.Message)
    return not (message.header or message.kind is MessageKind.sampler)


def _is_convertible(step: ir.Instruction) -> bool:
    sources = (source for source in step.sources if not isinstance(source, ir.Grf))
    if not all(isinstance(operand, _VIRTUAL) for operand in (*step.results, *sources)):
        return False
    if step.opcode is SURFACE_MESSAGE:
        return _takes_predicate(step)
    is_by_lane = not step.predicate or step.predicate.mode is PredicateMode.lane
    return is_by_lane and step.opcode in PURE and step.opcode.name not in MATH_FUNCTIONS


def _defined(code: _Code) -> dict[int, set[Footprint]] | None:
    """An arm's writes to each register whose old value it does not read.

    It is None if a lane reads what another wrote, since that depends on which lanes run.
    """
    masked: list[Footprint] = []
    written, exposed = dict[int, int](), set[int]()
    for step in code:
        reads, writes = footprints_of(step)
        for key, bytes, channels in reads + writes * bool(step.predicate):
            if bytes & ~written.get(key, 0):
                exposed.add(key)
            for other in masked:
                if other.key == key and (both := bytes & other.bytes):
                    if channels is None or other.channels is None:
                        return None
                    if (channels ^ other.channels) & both:
                        return None
        for key, bytes, _ in writes:
            written[key] = written.get(key, 0) | bytes
        masked += () if step.no_mask else writes
    return {key: {f for f in masked if f.key == key} for key in written.keys() - exposed}


def _mentions(code: _Code) -> Counter[int]:
    return Counter(storage_key(o) for step in code for o in (*step.reads(), *step.writes()))


def _is_rare(head: ir.Block, test: ir.Predicate, merge: ir.Block) -> bool:
    """Guesses whether many threads have no lane that passes, as with `id < 16` or `x == y`."""
    if any(step.opcode is BARRIER for step in (*head.instructions, *merge.instructions)):
        return True
    for step in reversed(head.instructions):
        if step.modifier and step.modifier.flag == test.flag:
            if step.modifier.condition in (Condition.eq, Condition.ne):
                return (step.modifier.condition is Condition.eq) != test.invert
            limit = step.sources[-1]
            return isinstance(limit, ir.Imm) and limit.type.is_integer and bool(limit.bits)
    return False


class _Converter:
    def __init__(self, program: ir.Program) -> None:
        self._program = program
        self._entries = Counter(edge.target for block in program.blocks for edge in block.edges)
        self.moved: dict[str, str] = {}

    @functools.cached_property
    def _mentions(self) -> Counter[int]:
        program = self._program
        ends = (block.terminator for block in program.blocks if block.terminator)
        tested = Counter(storage_key(operand) for end in ends for operand in end.reads())
        return _mentions(list(program.instructions())) + tested

    def convert(self, head: ir.Block, later: list[ir.Block]) -> ir.Block:
        """Takes a block's arms from `later`, which has the blocks after it in reverse order."""
        branch = head.terminator
        if not isinstance(branch, ir.Branch) or not (arms := self._find_arms(branch, later)):
            return head
        test, name = branch.predicate, arms[0].edges[0].target
        if test.mode is not PredicateMode.lane or not isinstance(test.flag, ir.VFlag):
            return head
        tests = [
            ir.Predicate(test.flag, test.invert != (arm.name != branch.taken.target))
            for arm in arms
        ]
        after = later[-len(arms) - 1]
        for arm, own in zip(arms, tests, strict=True):
            if len(arm.instructions) > (_MOST_IF_RARE if _is_rare(head, own, after) else _MOST):
                return head
        if (code := self._flatten([arm.instructions for arm in arms], tests)) is None:
            return head
        self._mentions.update(_mentions(code))
        self._mentions.subtract(_mentions([step for arm in arms for step in arm.instructions]))
        del later[-len(arms) :]
        self._entries[name] -= 1
        code, merge = [*head.instructions, *code], head.merge
        end = arms[0].terminator
        if after.name == name and self._entries[name] == 1:
            code += later.pop().instructions
            end, self.moved[name] = after.terminator, head.name
            merge = merge if isinstance(merge, ir.LoopMerge) else after.merge
        return attrs.evolve(head, instructions=code, terminator=end, merge=merge)

    def _find_arms(self, branch: ir.Branch, later: list[ir.Block]) -> list[ir.Block]:
        """The one or two blocks after a branch from which its lanes meet again further on."""
        targets = {edge.target for edge in branch.edges}
        sides, arms = targets, []
        for arm in later[:-3:-1]:
            if arm.name not in targets or self._entries[arm.name] != 1:
                break
            if not isinstance(arm.terminator, ir.Jump) or len(arm.instructions) > _MOST:
                break
            arms.append(arm)
            sides = sides - {arm.name} | {arm.edges[0].target}
            if len(sides) == 1:
                return arms if self._places[sides.pop()] > self._places[arm.name] else []
        return []

    @functools.cached_property
    def _places(self) -> dict[str, int]:
        return {block.name: place for place, block in enumerate(self._program.blocks)}

    def _flatten(self, arms: list[_Code], tests: list[ir.Predicate]) -> list[ir.Instruction] | None:
        steps = [step for arm in arms for step in arm]
        if not all(_is_convertible(s) and tests[0].flag not in s.writes() for s in steps):
            return None
        defined = [found for arm in arms if (found := _defined(arm)) is not None]
        if len(defined) < len(arms):
            return None
        code: list[ir.Instruction] = []
        for arm, test, own in zip(arms, tests, defined, strict=True):
            local = {k for k, n in _mentions(arm).items() if k in own and n == self._mentions[k]}
            # The second arm then puts its own value in the other lanes.
            shared = {k for k in own if own is not defined[-1] and defined[-1].get(k) == own[k]}
            loaded = self._load_over_addresses(arm, local)
            if loaded is None:
                return None
            for step in loaded:
                written = {storage_key(o) for o in step.writes() if not isinstance(o, ir.Null)}
                if step.opcode is SURFACE_MESSAGE:
                    if written & shared:
                        return None
                elif written <= (local if step.no_mask else local | shared):
                    code.append(step)
                    continue
                elif not _takes_predicate(step):
                    return None
                code.append(attrs.evolve(step, predicate=test))
        return code

    def _load_over_addresses(self, arm: _Code, local: set[int]) -> _Code | None:
        """Gives each response its address's register, or else it would be live from entry."""
        registers, names = self._program.registers, dict[int, int]()
        for at, step in enumerate(arm):
            if step.opcode is not SURFACE_MESSAGE or storage_key(step.results[0]) not in local:
                continue
            (response,), (_, message, address, *_) = step.results, step.sources
            if not (isinstance(response, ir.Span) and isinstance(address, ir.Span)):
                return None
            assert isinstance(message, ir.Message)
            key, kept = storage_key(response), storage_key(address)
            fits = (response.start.offset, response.length) == (
                address.start.offset,
                address.length,
            )
            if not fits or message.address_bytes != message.lane_bytes or kept not in local:
                return None
            if names.setdefault(key, kept) != kept or registers[key].size != registers[kept].size:
                return None
            bytes = footprints_of(step)[1][0].bytes
            for others, gone in ((arm[:at], key), (arm[at + 1 :], kept)):
                touched = (f for other in others for each in footprints_of(other) for f in each)
                if any(f.key == gone and f.bytes & bytes for f in touched):
                    return None
            if _mentions(arm[at : at + 1])[kept] > 1:
                return None
        loads = sum(s.opcode is SURFACE_MESSAGE and storage_key(s.results[0]) in names for s in arm)
        if loads < sum(storage_key(result) in names for step in arm for result in step.results):
            return None
        if len({*names, *names.values()}) < 2 * len(names):
            return None

        def rename(operand: Operand) -> Operand:
            if isinstance(operand, ir.Span) and isinstance(start := rename(operand.start), ir.VReg):
                return ir.Span(start, operand.length)
            if isinstance(operand, ir.VReg) and operand.index in names:
                return attrs.evolve(operand, index=names[operand.index])
            return operand

        return [with_operands(step, rename) for step in arm] if names else arm


def _convert(program: ir.Program) -> ir.Program:
    converter, blocks = _Converter(program), list[ir.Block]()
    for block in reversed(program.blocks):
        converted = converter.convert(block, blocks)
        blocks.append(converted)
    if len(blocks) == len(program.blocks):
        return program
    return with_blocks(program, with_valid_merges(blocks[::-1], converter.moved))


predicate_arms = ir.Pass("predicate-arms", _convert, needs=ir.Property.REGIONS)
