"""Puts the counting hooks into a copy of a kernel, and classifies its instructions."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import ir
from gen9.binary.statistics import spill_messages
from gen9.machine.codec import decode
from gen9.machine.instruction import GRF_BYTES, VectorImm
from gen9.machine.instruction import Instruction as MachineInstruction
from gen9.machine.messages import Kind, message_of
from gen9.machine.opcodes import FORMS, Form
from ir import opcodes
from ir.blocks import Terminator
from ir.message import MessageKind
from ir.opcodes import Trait
from sim.lir import opcodes as lir
from sim.lir.code import Block, Const, Exit, Op, SpaceKind, Value
from sim.lir.images import DESCRIPTORS
from sim.runtime.hooks import HookedKernel
from sim.runtime.launch import Launch
from sim.runtime.prepared import Prepared
from sim.tools.profiling.abi import ProbeRole

_ROLES = {
    SpaceKind.SHARED: ProbeRole.SHARED,
    SpaceKind.PRIVATE: ProbeRole.PRIVATE,
    SpaceKind.ADDRESS: ProbeRole.ADDRESSED,
}


class Probe(NamedTuple):
    """A counting hook. Its site number is its position among a plan's probes."""

    role: ProbeRole
    pieces: tuple[int, ...] = ()  # a block's instructions, or an access's one
    access: Op | None = None
    is_whole: bool = False  # the access is all of its message


class ProbePlan:
    """A copy of a kernel with counting hooks, and the instructions for which each stands.

    A *piece* is an instruction: its origin in a program, or its byte offset in a binary.
    """

    def __init__(self, launch: Launch) -> None:
        self._kernel = kernel = launch.prepared.kernel
        self._is_lifted = launch.binary is not None
        self._scratch = {array.name for array in launch.program.private_arrays if array.per_thread}
        code = decode(launch.binary.code) if launch.binary else ()
        self._offsets = list(itertools.accumulate((i.size for i in code), initial=0))
        self._positions = {offset: position for position, offset in enumerate(self._offsets)}
        self._code: dict[int, MachineInstruction] = dict(zip(self._offsets, code, strict=False))
        self._spills = spill_messages(bytes(launch.binary.code)) if launch.binary else {}
        self.probes: list[Probe] = []
        self.classes: dict[int, InstructionClass] = {}
        self.global_messages: set[int] = set()
        blocks = [block._replace(ops=tuple(self._hooked(block))) for block in kernel.blocks]
        if self._is_lifted:  # its first block fills the payload, and nothing jumps back to that
            start = self._hook(Probe(ProbeRole.THREAD), blocks[0].origin)
            blocks[0] = blocks[0]._replace(ops=(start, *blocks[0].ops))
        self.hooked = HookedKernel(kernel.with_blocks(blocks))

    def reaches_private_array(self, probe: Probe) -> bool:
        if probe.role not in (ProbeRole.PRIVATE, ProbeRole.SCRATCH):
            return False
        kind = self.classes[probe.pieces[0]]
        return not (kind.spill_bytes or kind.fill_bytes)

    def _hook(self, probe: Probe, origin: int, *args: Value) -> Op:
        self.probes.append(probe)
        enable = probe.access.enable if probe.access else None
        return Op(lir.HOOK, None, args, origin, enable=enable, site=len(self.probes) - 1)

    def _piece(self, origin: int) -> int | None:
        if not self._is_lifted:
            return origin
        location = self._kernel.origins[origin].location
        return location.byte_offset if location else None

    def _hooked(self, block: Block) -> Iterator[Op]:
        if not block.steps:
            yield from block.ops
            return
        pieces = self._pieces(block)
        for piece in pieces:
            self.classes[piece] = (
                _classify_machine_code(self._code[piece], piece in self._spills)
                if self._is_lifted
                else _classify_ir(self._kernel.origins[piece])
            )
        for owner, ops in itertools.groupby(block.ops, lambda op: self._piece(op.origin)):
            if owner is not None and self.classes[owner].class_name == "memory":
                yield from self._message(owner, list(ops))
            else:
                yield from ops
        # A call lifts to a branch even if it has no predicate.
        is_fixed = self._is_lifted and isinstance(block.condition, Const)
        if block.exit is Exit.BRANCH and block.condition is not None and not is_fixed:
            yield self._hook(Probe(ProbeRole.BRANCH, pieces), block.origin, block.condition)
        else:
            yield self._hook(Probe(ProbeRole.BLOCK, pieces), block.origin)

    def _pieces(self, block: Block) -> tuple[int, ...]:
        """The instructions of a block: its terminator's, and those just before it."""
        last = self._piece(block.origin)
        assert last is not None
        if not self._is_lifted:
            return tuple(range(last + 1 - block.steps, last + 1))
        end = self._positions[last] + 1
        return tuple(self._offsets[end - block.steps : end])

    def _message(self, piece: int, ops: list[Op]) -> Iterator[Op]:
        roles = [self._role(op) for op in ops]
        is_whole = len(roles) - roles.count(None) == 1
        if ProbeRole.SHARED not in roles:
            self.global_messages.add(piece)
        if not is_whole:
            yield self._hook(Probe(ProbeRole.MESSAGE), ops[0].origin)
        for op, role in zip(ops, roles, strict=True):
            if role is not None:
                yield self._hook(Probe(role, (piece,), op, is_whole), op.origin, op.args[0])
            yield op

    def _role(self, op: Op) -> ProbeRole | None:
        """The role of an op that is one of its message's accesses, or else None."""
        space = op.space
        if space is None or (space.kind is SpaceKind.REGISTERS and space.name not in self._scratch):
            return None
        if op.opcode is lir.SIZE or (space.kind is SpaceKind.UNIFORM and space.name == DESCRIPTORS):
            return None
        if self._is_lifted and op.opcode is lir.ATOMIC_LOAD:
            return None  # half of an atomic that the IR lacks; the other half counts
        if space.kind is SpaceKind.REGISTERS:
            return ProbeRole.SCRATCH
        return _ROLES.get(space.kind, ProbeRole.GLOBAL)


_plans: weakref.WeakKeyDictionary[Prepared, ProbePlan] = weakref.WeakKeyDictionary()


def plan_for(launch: Launch) -> ProbePlan:
    """The probes of a launch's kernel, which are placed once for each kernel."""
    if launch.prepared not in _plans:
        _plans[launch.prepared] = ProbePlan(launch)
    return _plans[launch.prepared]


# fmt: off
_MOVES = frozenset((
    "mov", "convert", "select", "undef", "parallel_copy", "uniform", "array_length", "flag_mov",
    "shuffle", "buffer_length", "buffer_address",
))
_MATH = frozenset((
    "quotient", "remainder", "div", "rcp", "sqrt", "rsqrt", "exp2", "log2", "pow", "sin", "cos",
))
# fmt: on
_MACHINE_MOVES = frozenset(("mov", "movi", "smov", "csel"))


class InstructionClass(NamedTuple):
    """What an instruction counts for each time that it is issued."""

    class_name: str
    barriers: int = 0
    spill_bytes: int = 0
    fill_bytes: int = 0


def _classify_ir(piece: ir.Instruction | Terminator) -> InstructionClass:
    if not isinstance(piece, ir.Instruction):
        return InstructionClass("branch")
    opcode = piece.opcode
    if opcode.has(Trait.ORDERS):
        return InstructionClass("sync", barriers=int(opcode is opcodes.BARRIER))
    if opcode.has(Trait.READS_MEMORY | Trait.WRITES_MEMORY):
        message = piece.sources[1]
        if isinstance(message, ir.Message) and message.moves_registers:
            return _transfer(message.registers * GRF_BYTES, message.kind is MessageKind.spill)
        return InstructionClass("memory")
    if opcode.name in _MOVES or opcode.has(Trait.SYSTEM_VALUE | Trait.IMAGE):
        return InstructionClass("move")
    if opcode.name in _MATH:
        return InstructionClass("math")
    # A comparison's result says nothing of what it compares.
    operands = piece.sources if opcode is opcodes.CMP else piece.results
    return _arithmetic(getattr(operand, "type", None) for operand in operands)


def _classify_machine_code(instruction: MachineInstruction, is_spill: bool) -> InstructionClass:
    opcode, form = instruction.opcode, FORMS[instruction.opcode]
    if instruction.send:
        message = message_of(instruction)
        assert message is not None  # or it would not have lifted
        if is_spill:
            return _transfer(message.size, message.writes)
        if message.accesses_memory:
            return InstructionClass("memory")
        return InstructionClass("branch" if message.kind is Kind.end_of_thread else "sync")
    if form is Form.BRANCH or opcode == "illegal":
        return InstructionClass("branch")
    if form in (Form.WAIT, Form.BARE):
        return InstructionClass("sync", barriers=int(form is Form.WAIT))
    if form is Form.MATH:
        return InstructionClass("math")
    if opcode in _MACHINE_MOVES or (opcode == "sel" and instruction.condition is None):
        return InstructionClass("move")
    result = None if opcode in ("cmp", "cmpn") else instruction.destination
    operands = (result, *instruction.sources)
    return _arithmetic(o.type for o in operands if o and not isinstance(o, VectorImm))


def _transfer(size: int, is_spill: bool) -> InstructionClass:
    return (
        InstructionClass("memory", spill_bytes=size)
        if is_spill
        else InstructionClass("memory", fill_bytes=size)
    )


def _arithmetic(types: Iterable[ir.Type | None]) -> InstructionClass:
    known = [type for type in types if type is not None]
    if any(type.size == ir.u64.size for type in known):
        return InstructionClass("64-bit")
    return InstructionClass("float" if any(type.is_float for type in known) else "integer")
