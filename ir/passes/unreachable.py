"""Removes unreachable blocks, and keeps the program valid without them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import attrs

from ir.analysis.cfg import flow_graph
from ir.analysis.lanes import storage_key
from ir.analysis.values import Values
from ir.bit_sets import members
from ir.blocks import Block, Branch, LoopMerge, SelectionMerge
from ir.declarations import RegisterClass
from ir.operands import FlagImm, Imm, Operand, VFlag, VReg
from ir.passes.editor import Editor
from ir.passes.rewrite import same
from ir.program import Program


def with_valid_merges(blocks: Sequence[Block], moved: Mapping[str, str]) -> list[Block]:
    """The blocks with their merge annotations mended, or dropped where they no longer fit.

    `moved` says where the lanes of a removed block now go.
    """
    place = {block.name: number for number, block in enumerate(blocks)}

    def followed(name: str) -> str:
        seen = set()
        while name in moved and name not in place and name not in seen:
            seen.add(name)
            name = moved[name]
        return name

    def mended(block: Block, head: int) -> Block:
        if block.merge is None:
            return block
        merge: SelectionMerge | LoopMerge | None = None
        end = followed(block.merge.merge)
        if isinstance(block.merge, LoopMerge):
            again = followed(block.merge.continue_at)
            if block.merge.unroll is not None and end not in place:
                # Lanes leave only by ending, and the request must outlive the merge block.
                end = blocks[-1].name
            if head <= place.get(again, -1) < place.get(end, -1):
                merge = LoopMerge(end, again, unroll=block.merge.unroll)
        elif head < place.get(end, -1) and isinstance(block.terminator, Branch):
            merge = SelectionMerge(end)
        return block if merge == block.merge else attrs.evolve(block, merge=merge)

    return [mended(block, number) for number, block in enumerate(blocks)]


def finish_reachable(editor: Editor, blocks: Sequence[Block]) -> Program:
    """The editor's program with those of `blocks` that the entry leads to."""
    graph = flow_graph(blocks)
    if graph.unreachable:
        kept = [block for block, rank in zip(blocks, graph.rank, strict=True) if rank >= 0]
        blocks = with_valid_merges(kept, {})
    if not same(blocks, editor.program.blocks):
        _zero_unwritten(editor, blocks)
    return editor.finish(blocks)


def _zero_unwritten(editor: Editor, blocks: Sequence[Block]) -> None:
    """Writes zero, on entry, to what is read but no longer written.

    Such a read would be invalid, though zero is what it finds.
    """
    values, registers = Values(editor.program), editor.registers
    keys = [
        key
        for key in sorted(values.variables | values.memory)
        if key < 0 or registers[key].kind is not RegisterClass.payload
    ]
    if not keys:
        return
    editor.code, editor.location = editor.prologue, editor.program.location
    for key in _unwritten(blocks, keys):
        editor.use_lanes(editor.width)
        if key < 0:
            editor.emit("flag_mov", VFlag(~key), FlagImm(False))
            continue
        if key in values.memory:
            editor.use_lanes(1, no_mask=True)
        editor.emit("mov", VReg(key, registers[key].type), Imm(0, registers[key].type))


def _unwritten(blocks: Sequence[Block], keys: list[int]) -> list[int]:
    bits = {key: 1 << at for at, key in enumerate(keys)}

    def mask(operands: Iterable[Operand]) -> int:
        found = 0
        for operand in operands:
            found |= bits.get(storage_key(operand), 0)
        return found

    exposed, written = [], []
    for block in blocks:
        reads, writes = 0, mask(block.parameters)
        for step in block.instructions:
            reads |= mask(step.reads()) & ~writes
            writes |= mask(step.writes())
        exposed.append(reads | mask(block.terminator.reads() if block.terminator else ()) & ~writes)
        written.append(writes)
    # Edges that close a cycle are left out: to zero too much does no harm.
    graph, missing = flow_graph(blocks), 0
    for number in graph.order:
        arriving = 0
        for before in graph.predecessors[number]:
            arriving |= written[before] if graph.rank[before] < graph.rank[number] else 0
        missing |= exposed[number] & ~arriving
        written[number] |= arriving
    return [keys[at] for at in members(missing)]
