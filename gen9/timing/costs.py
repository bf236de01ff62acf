"""What a machine instruction costs its thread and the shared units, cache misses included."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import ir
from gen9.machine.instruction import GRF_BYTES, Instruction, Register
from gen9.machine.messages import Kind, Message, lengths, message_of
from gen9.machine.opcodes import FORMS, INTEGER_FUNCTIONS, Form
from gen9.timing import constants
from gen9.timing.activity import Activity, Executed
from gen9.timing.latencies import Timing
from ir.operands import SHARED_SURFACE

_MATH_TIMINGS = {
    **dict.fromkeys(("pow", "fdiv"), constants.POW),
    **dict.fromkeys(INTEGER_FUNCTIONS, constants.INTEGER_DIVISION),
}
_BANK_BITS = 0x41  # of a register's number


class Cost(NamedTuple):
    """The cycles that one execution takes. `units` says for how long it keeps each one busy."""

    issue: float
    latency: float
    units: dict[str, float]


def cost(instruction: Instruction, counts: Executed, miss_share: float) -> Cost:
    """An instruction's cost. `miss_share` is the share of a message's lines that L3 lacks."""
    form = FORMS[instruction.opcode]
    if instruction.send:
        return _message_cost(instruction, counts, miss_share)
    if form is Form.BRANCH:
        return Cost(constants.BRANCH, 0, {"branches": constants.BRANCH_UNIT})
    if form in (Form.BARE, Form.WAIT):
        return Cost(constants.ALU.issue, 0, {})
    operands = [
        operand
        for operand in (instruction.destination, *instruction.sources)
        if isinstance(operand, Register) and not operand.is_null
    ]
    size = max((operand.type.size for operand in operands), default=4)
    if form is Form.MATH:
        timing = _MATH_TIMINGS.get(instruction.function, constants.MATH)
        busy = _busy(timing, instruction, size)
        return Cost(busy, timing.latency, {"math": busy})
    timing = constants.ALU_64_BIT if size == 8 else constants.ALU
    busy = _busy(timing, instruction, size)
    if size == 4 and _multiplies_dwords(instruction):
        busy *= constants.DWORD_MULTIPLY
    conflict = _bank_conflict(instruction) if form is Form.TERNARY else 0
    issue = constants.INDIRECT_MOVE if any(o.per_row for o in operands) else busy + conflict
    units = {"ALU": busy / constants.FPUS, "register banks": conflict / constants.FPUS}
    return Cost(issue, timing.latency, units)


def _busy(timing: Timing, instruction: Instruction, size: int) -> int:
    registers = -(-instruction.exec_size * size // GRF_BYTES)
    return timing.issue * (registers if timing.per_register else 1)


def _multiplies_dwords(instruction: Instruction) -> bool:
    return instruction.opcode in ("mul", "mach") and all(
        isinstance(source, Register | ir.Imm) and source.type.is_integer and source.type.size == 4
        for source in instruction.sources
    )


def _bank_conflict(instruction: Instruction) -> int:
    numbers = [source.number for source in instruction.sources if isinstance(source, Register)]
    if len(set(numbers)) < 3 or (numbers[1] ^ numbers[2]) & _BANK_BITS:
        return 0
    return constants.REGISTER_BANK_CONFLICT * -(-instruction.exec_size // 8)


def _message_cost(instruction: Instruction, counts: Executed, miss_share: float) -> Cost:
    message, stated = message_of(instruction), lengths(instruction)
    issue = constants.SEND_ISSUE * (stated.payload + stated.second_payload if stated else 1)
    if message is None or not message.accesses_memory:
        return Cost(issue, constants.L3_LATENCY, {})
    passes = -(-_bytes_of(message, instruction.exec_size) // constants.LINE_BYTES)
    latency: float
    if message.kind is Kind.sampler:
        lines = max(passes, counts.cache_lines / counts.issued) * constants.LINE_CYCLES
        busy = max(message.lanes / constants.SAMPLER_LANES, lines)
        missing = (constants.DRAM_LATENCY - constants.L3_LATENCY) * miss_share
        return Cost(issue, constants.SAMPLER_LATENCY + missing + busy, {"sampler": busy})
    if _is_shared(message):
        unit, latency = "shared memory", constants.SHARED_LATENCY
        requests = passes + counts.bank_conflicts / counts.issued
    else:
        unit = "scratch" if _is_scratch(message, counts) else "data port"
        latency = constants.L3_LATENCY * (1 - miss_share) + constants.DRAM_LATENCY * miss_share
        requests = max(passes, counts.cache_lines / counts.issued)
    units = {unit: requests * constants.LINE_CYCLES}
    if message.atomic:
        collisions = counts.atomic_collisions / counts.issued
        units["atomics"] = (requests + collisions) * constants.ATOMIC_CYCLES
    return Cost(issue, latency + sum(units.values()), units)


def _is_shared(message: Message) -> bool:
    return message.kind is not Kind.scratch and message.surface == SHARED_SURFACE


def _is_scratch(message: Message, counts: Executed) -> bool:
    return message.kind is Kind.scratch or counts.scratch_bytes > 0


def _bytes_of(message: Message, lanes: float) -> float:
    return message.size if message.is_block else lanes * message.size * len(message.components)


def _bytes_asked(instruction: Instruction, message: Message, counts: Executed, width: int) -> float:
    """The bytes that a message's lanes asked for over the run, at most the lines that held them."""
    running = 1 if instruction.no_mask else counts.active_lanes / counts.issued / width
    asked = counts.issued * _bytes_of(message, running * instruction.exec_size)
    return min(asked, counts.cache_lines * constants.LINE_BYTES) if counts.cache_lines else asked


class Misses(NamedTuple):
    """The L3 misses of one message instruction, over the run."""

    share: float  # of its accesses
    bytes: float
    writes: bool


def find_misses(
    code: Mapping[int, Instruction],
    activity: Activity,
    width: int,
    l3_bytes: int,
    resident_share: float,
    resident_scratch_bytes: int,
) -> dict[int, Misses]:
    """How much of each message's traffic L3 cannot serve, judged by the run's footprint.

    A first touch hits if the whole footprint fits, as it does when a kernel is run again. A later
    touch hits if the part of it that belongs to the resident workgroups fits.
    """
    footprint = activity.bytes_read + activity.bytes_written
    first = _overflow(footprint + resident_scratch_bytes, l3_bytes)
    again = _overflow(footprint * resident_share + resident_scratch_bytes, l3_bytes)
    messages = {
        at: message
        for at, instruction in code.items()
        if instruction.send
        and (message := message_of(instruction))
        and message.accesses_memory
        and not (_is_shared(message) or message.operation == "resinfo")
    }
    asked = {
        at: _bytes_asked(code[at], message, activity.instructions[at], width)
        for at, message in messages.items()
    }
    found = {
        at: Misses(again, again * asked[at], message.writes)
        for at, message in messages.items()
        if _is_scratch(message, activity.instructions[at])
    }
    to_buffers = {at: message for at, message in messages.items() if at not in found}
    for writes, distinct in ((False, activity.bytes_read), (True, activity.bytes_written)):
        alike = [at for at, message in to_buffers.items() if _moves(message, writes)]
        if total := sum(asked[at] for at in alike):
            missed = (first * distinct + again * max(total - distinct, 0)) / total
            for at in alike:
                earlier = found[at].bytes if at in found else 0  # an atomic goes both ways
                found[at] = Misses(min(missed, 1), earlier + missed * asked[at], writes)
    return found


def _moves(message: Message, writes: bool) -> bool:
    return message.writes == writes or bool(message.atomic)


def _overflow(size: float, room: int) -> float:
    return 1 - room / size if size > room else 0
