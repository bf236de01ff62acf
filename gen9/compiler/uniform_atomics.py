"""Makes one lane do the work of an atomic whose lanes share an address.

The data port takes such lanes one after another, which is slower than a reduction in registers.
"""

from __future__ import annotations

import ir
from gen9.compiler.operands import Value, moved_type
from gen9.compiler.subgroups import SubgroupEditor, emit_totals
from ir.analysis.cfg import flow_graph
from ir.analysis.lanes import is_plain
from ir.blocks import Branch
from ir.instruction import Condition, PredicateMode
from ir.message import DWORD_BYTES
from ir.opcodes import OPCODES
from ir.operands import SCALAR, Operand

_REDUCTIONS = {
    OPCODES[f"atomic_{name}"]: "add" if name == "sub" else name
    for name in ("add", "sub", "min", "max", "and", "or", "xor")
}
_MOST_BRANCHES = 8  # above an atomic, that are searched for one that few lanes pass


def _is_scalar(operand: Operand) -> bool:
    return isinstance(operand, ir.Imm) or getattr(operand, "region", None) == SCALAR


def _may_combine(step: ir.Instruction, width: int) -> bool:
    if step.opcode not in _REDUCTIONS or step.volatile or step.predicate:
        return False
    type = moved_type(step)
    return (
        type.is_integer
        and type.size == DWORD_BYTES
        and is_plain(step, width)
        and _is_scalar(step.sources[1])
        and all(isinstance(result, ir.Null) for result in step.results)
    )


def _has_few_lanes(program: ir.Program, number: int) -> bool:
    """Whether only lanes that find two values equal reach a block, as after `if (id == 0)`."""
    graph = flow_graph(program.blocks)
    for _ in range(_MOST_BRANCHES):
        if (above := graph.immediate.get(number)) is None:
            break
        block, end = program.blocks[above], program.blocks[above].terminator
        is_fork = isinstance(end, Branch) and end.predicate.mode is not PredicateMode.first
        if is_fork and len(graph.predecessors[number]) == 1:
            assert isinstance(end, Branch)
            is_set = (end.edges[0].target == program.blocks[number].name) != end.predicate.invert
            tests = {
                s.modifier.flag: s.modifier.condition for s in block.instructions if s.modifier
            }
            if tests.get(end.predicate.flag) is (Condition.eq if is_set else Condition.ne):
                return True
        number = above
    return False


def _combine(program: ir.Program) -> ir.Program:
    if not any(step.opcode in _REDUCTIONS for step in program.instructions()):
        return program
    e = SubgroupEditor(program)

    def expand(step: ir.Instruction) -> bool:
        if not _may_combine(step, e.width) or _has_few_lanes(program, e.block):
            return False
        (memory, offset, data), name = step.sources, _REDUCTIONS[step.opcode]
        assert isinstance(data, Value)
        if name in ("add", "xor") or not _is_scalar(data):
            data = emit_totals(e, name, data, e.width).view(region=SCALAR)
        e.use_lanes(1, no_mask=True)
        e.emit(step.opcode.name, step.results, memory, offset, data)
        return True

    return e.rewrite(expand)


combine_atomics = ir.Pass("combine-atomics", _combine, needs=ir.Property.BLOCK_PARAMETERS)
