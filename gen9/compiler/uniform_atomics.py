"""Makes one lane do the work of an atomic whose lanes share an address.

The data port takes such lanes one after another, which is slower than a reduction in registers.
"""

from __future__ import annotations

import ir
from gen9.compiler.operands import Value, moved_type
from gen9.compiler.payload import Payload
from gen9.compiler.subgroups import SubgroupEditor, emit_scan, emit_totals
from ir.analysis.cfg import flow_graph
from ir.analysis.lanes import is_plain
from ir.blocks import Branch
from ir.declarations import surface_count
from ir.instruction import Condition, PredicateMode
from ir.message import DWORD_BYTES
from ir.opcodes import BARRIER, FENCE, OPCODES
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
    )


def _counter_buffer(program: ir.Program, step: ir.Instruction) -> str | None:
    """The name of the buffer in which an atomic adds to a fixed dword, if it does."""
    memory, offset, _ = step.sources
    is_fixed = isinstance(offset, ir.Imm) and not offset.bits % DWORD_BYTES
    if step.opcode.name == "atomic_add" and is_fixed and isinstance(memory, ir.Surface):
        bound = program.buffers[: surface_count(program.buffers)]
        return bound[memory.index].name if memory.index < len(bound) else None
    return None


def _add_for_all(e: SubgroupEditor, step: ir.Instruction, size: Value) -> None:
    """Adds the lanes' total, and gives each what it would have found after those below it."""
    (result,), (memory, offset, data), type = step.results, step.sources, moved_type(step)
    assert isinstance(data, Value) and isinstance(offset, ir.Imm)
    sums, old = emit_scan(e, "add", data), e.register(type, 1)
    e.use_lanes(1, no_mask=True)
    total = sums.view(offset=(e.width - 1) * type.size, region=SCALAR)
    e.emit("atomic_add", old, memory, offset, total)
    e.use_lanes_of(step)
    e.emit("add", result, e.op("sub", sums, data), old.view(region=SCALAR))
    strays = e.compare("le", size, offset.bits + DWORD_BYTES - 1)
    e.copy(result, ir.Imm(0, type), strays)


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
            tests: dict[Operand, Condition] = {
                s.modifier.flag: s.modifier.condition for s in block.instructions if s.modifier
            }
            if tests.get(end.predicate.flag) is (Condition.eq if is_set else Condition.ne):
                return True
        number = above
    return False


def _may_release(block: ir.Block) -> bool:
    """Whether a block has a fence that an atomic, rather than a barrier, may follow."""
    is_fenced = False
    for step in block.instructions:
        if is_fenced and step.opcode in _REDUCTIONS:
            break
        is_fenced = step.opcode is FENCE or (is_fenced and step.opcode is not BARRIER)
    return is_fenced


def _combine(program: ir.Program) -> ir.Program:
    if not any(step.opcode in _REDUCTIONS for step in program.instructions()):
        return program
    # An atomic after a fence publishes its own lane's writes, so each lane must make its own.
    if any(map(_may_release, program.blocks)):
        return program
    e = SubgroupEditor(program)
    payload = Payload(e)

    def expand(step: ir.Instruction) -> bool:
        if not _may_combine(step, e.width) or _has_few_lanes(program, e.block):
            return False
        if not all(isinstance(result, ir.Null) for result in step.results):
            if buffer := _counter_buffer(program, step):
                _add_for_all(e, step, payload.value("buffer_size", ir.u32, buffer))
            return buffer is not None
        (memory, offset, data), name = step.sources, _REDUCTIONS[step.opcode]
        assert isinstance(data, Value)
        if name in ("add", "xor") or not _is_scalar(data):
            data = emit_totals(e, name, data, e.width).view(region=SCALAR)
        e.use_lanes(1, no_mask=True)
        e.emit(step.opcode.name, step.results, memory, offset, data)
        return True

    blocks = e.rewrite_blocks(expand)
    return e.finish(blocks, payload=payload.layout)


combine_atomics = ir.Pass("combine-atomics", _combine, needs=ir.Property.BLOCK_PARAMETERS)
