"""`print` and `assert` become hooks, which `sim.runtime.printing` arms.

Their site numbers are negative, so they never meet those of a check or of the debugger.
"""

from __future__ import annotations

from ir import opcodes
from ir.instruction import Instruction
from sim.lir import opcodes as lir
from sim.lir.code import Op
from sim.lir.lower.lanes import Lanes

VALUES_PER_HOOK = 8  # as many as a site has arguments
_ORIGIN_BITS = 32


def is_debugging(op: Op) -> bool:
    return op.opcode is lir.HOOK and op.site < 0


def lower_debugging(instruction: Instruction, lanes: Lanes) -> None:
    """A hook for each few values. An assert's are enabled only in the lanes that fail."""
    emitter, enable = lanes.emitter, None
    emitter.width_matters = True  # threads decide the order of lines, and who fails first
    values = [*map(lanes.read, instruction.sources[len(instruction.opcode.sources) :])]
    if instruction.opcode is opcodes.ASSERT:
        fails = emitter.alu(lir.NOT, lanes.read(instruction.sources[0]))
        enable = emitter.alu(lir.AND, emitter.enabled(lanes.count), fails)
    for first in range(0, len(values) or 1, VALUES_PER_HOOK):
        site = ~(first << _ORIGIN_BITS | emitter.origin)
        emitter.effect(lir.HOOK, *values[first:][:VALUES_PER_HOOK], enable=enable, site=site)
